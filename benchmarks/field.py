"""The default selector and the blend on business tables, and on large ones."""

import warnings

import pandas as pd
from scipy.stats import gmean

from benchmarks.harness import FRESH_SEEDS, markdown, shared_folder
from benchmarks.suite import LOG_LOSS_OFFSET, OURS, evaluate, read

SEEDS = {"field": FRESH_SEEDS[:2], "large": FRESH_SEEDS[:1]}

METHOD = """\
The field is 18 business, survey and laboratory tables of up to 8,000 rows, four of them
simulated; the 6 large tables have 20,000 to 100,000. A third of each is held out, and
loss is as in [the suite](suite.md). cvms ran with two seeds on the field and one on the
large tables, on one thread. **The defaults were chosen on these tables**, with another
seed. CatBoost's losses and CPU times are stored ones, from one seed on a busy machine,
so the CPU ratios may flatter cvms. Two nearly noiseless tables, `credit` and `meats`,
flatter the field's mean."""


def measure(folder, seeds):
    """Return each learner's loss and CPU time on each table, as ratios to CatBoost."""
    peers = pd.read_csv(shared_folder() / "reference" / "field_peers.csv")
    peers = peers.set_index(["set", "table", "learner"]).sort_index()
    rows = []
    for path in sorted((shared_folder() / "data" / folder).glob("*.csv")):
        X, y, task, (test, *_) = read(path)
        offset = LOG_LOSS_OFFSET * (task == "classification")
        peer = peers.loc[folder, path.stem, "catboost"]
        for name in OURS:
            runs = pd.DataFrame(evaluate(name, X, y, task, test, x) for x in seeds)
            _, loss, seconds = runs.mean()
            ratio = (loss + offset) / (peer["loss"] + offset)
            rows.append([folder, name, path.stem, ratio, seconds / peer["cpu_s"]])
    return pd.DataFrame(rows, columns=["set", "learner", "table", "loss", "cpu"])


def run(quick=False):
    warnings.simplefilter("ignore")
    X, y, task, tests = read(shared_folder() / "data" / "field" / "oj.csv")
    evaluate("blend", X, y, task, tests[0], 0)  # compile
    seeds = {"field": FRESH_SEEDS[:1]} if quick else SEEDS
    results = pd.concat(measure(*each) for each in seeds.items())
    summary = [
        [
            ", ".join(key),
            f"{gmean(x.loss):.3f}",
            f"{x.loss.max():.3f}",
            f"{(x.loss < 1).sum()} of {len(x)}",
            f"{gmean(x.cpu):.2f}",
        ]
        for key, x in results.groupby(["set", "learner"], sort=False)
    ]
    header = ["", "loss ratio", "worst", "beats CatBoost on", "CPU ratio"]
    ratios = results.pivot_table("loss", "table", "learner", sort=False).round(4)
    by_table = markdown(["loss ratio", *ratios], ratios.itertuples())
    return "\n\n".join([METHOD, markdown(header, summary), by_table])
