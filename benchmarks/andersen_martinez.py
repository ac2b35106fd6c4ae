"""The paper's study over several seeds, to tell its findings from seed noise."""

import pandas as pd

from benchmarks.harness import markdown
from benchmarks.tables import uci
from cvms.datasets import UCI_TAGS
from cvms.studies import paper_study

METHOD = """\
Widths 2 to 20, 10 x 10 folds, no weight decay, the literal rule and equation 11, on the
14 sets, with {n} seeds. Accuracies are in per cent. A CART tree stands in for c4.5 and
one nearest neighbour for ib1. A claim holds for a seed if a one-sided paired t-test
over the 14 sets reaches 90% confidence."""


def spread(values, style=".2f"):
    return f"{values.mean():{style}} ({values.min():{style}} to {values.max():{style}})"


def run(quick=False):
    tags, seeds = (["echo", "sthear"], range(2)) if quick else (UCI_TAGS, range(5))
    datasets = {tag: uci(tag) for tag in tags}
    studies = [paper_study(datasets, n_jobs=-1, random_state=seed) for seed in seeds]

    first = studies[0]
    yardsticks = first.table2.loc["AVG", "published"][["best", "worst", "avg"]]
    rivals = first.table4.loc[["c4.5", "ib1"], "published"]
    published = pd.concat([first.table3["published"], yardsticks, rivals])
    means = pd.DataFrame([study.means.mean() for study in studies])
    rules = [
        [name, spread(means[name]), f"{value:.2f}"] for name, value in published.items()
    ]

    tests = pd.concat([study.tests for study in studies]).groupby("claim", sort=False)
    claims = [
        [
            claim,
            spread(t["gain"], "+.2f"),
            f"{(t['confidence'] >= 0.9).sum()} of {len(t)}",
        ]
        for claim, t in tests
    ]
    widths = pd.DataFrame([study.figure1 for study in studies]).mean()[
        [2, 3, 4, 5, 7, 10, 15, 20]
    ]
    return "\n\n".join(
        [
            METHOD.format(n=len(studies)),
            markdown(["method", "mean (range over seeds)", "published"], rules),
            markdown(
                ["claim", "gain (range over seeds)", "seeds for which it holds"], claims
            ),
            markdown(
                ["hidden units", *widths.index],
                [["accuracy", *widths.map("{:.2f}".format)]],
            ),
        ]
    )
