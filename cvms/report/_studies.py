"""The pages of a comparison and of the paper's study."""

from typing import Any

import numpy as np
import pandas as pd

from cvms.plotting import (
    CriticalDifferenceDisplay,
    WidthDisplay,
)
from cvms.report._page import Settings, page, plot
from cvms.report._tables import Table, spell, table


def comparison_report(
    result: Any, *, settings: Settings = None, title: str | None = None
) -> str:
    """Return a page on a comparison of learners.

    Parameters
    ----------
    result : Comparison
        What `compare` returned.
    settings, title : optional
        As in `selection_report`.

    Returns
    -------
    str

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.dummy import DummyClassifier
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from cvms import compare
    >>> learners = {"guess": DummyClassifier(), "bayes": GaussianNB()}
    >>> result = compare(learners, {"iris": load_iris(return_X_y=True)})
    >>> "bayes has the best mean rank" in comparison_report(result)
    True
    """
    facts = {
        f"{result.test.name} p-value": spell(result.test.pvalue, "p"),
        "learners": str(result.scores.shape[1]),
        "data sets": str(result.scores.shape[0]),
    }
    diagram = plot(
        "Critical-difference diagram",
        f"A bar joins learners that do not differ at the 5% level ({result.posthoc}).",
        CriticalDifferenceDisplay.from_result,
        result,
    )
    title = title or "Comparison of learners"
    tables = _comparison_tables(result)
    return page(title, [result.verdict], facts, [diagram], tables, settings)


def _comparison_tables(result: Any) -> list[Table]:
    scores, pairwise = result.scores.rename_axis("data set"), result.pairwise
    tables = [
        table(
            f"Mean held-out {result.metric}",
            scores,
            "The best in each row is marked.",
            marked=scores.eq(scores.max(axis=1), axis=0),
            formats="#.4g",
        ),
        table(
            "Pairwise p-values",
            pairwise.mask(np.eye(len(pairwise), dtype=bool)),
            f"Two-sided, by {result.posthoc}. Those under 0.05 are marked.",
            marked=pairwise < 0.05,
            formats="p",
        ),
        table("Seconds per fit", result.times.rename_axis("data set"), formats=",.3f"),
    ]
    if result.failures:
        rows = [(*where, cause) for where, cause in result.failures.items()]
        causes = pd.DataFrame(rows, columns=["data set", "learner", "cause"])
        note = "These data sets are left out of the ranks and tests."
        tables.insert(0, table("Failures", causes.set_index("data set"), note))
    return tables


def paper_report(
    result: Any, *, settings: Settings = None, title: str | None = None
) -> str:
    """Return a page that sets a rerun of the paper's study beside its figures.

    Parameters
    ----------
    result : PaperStudy
        What `cvms.studies.paper_study` returned.
    settings, title : optional
        As in `selection_report`.

    Returns
    -------
    str

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from cvms.studies import paper_study
    >>> study = paper_study({"iris": load_iris(return_X_y=True)}, cv=2)
    >>> "Table 3" in paper_report(study)
    True
    """
    rules = result.table3["measured"]
    facts = {name: f"{rules[name]:.2f}%" for name in ("n=2", "CV", "CV(2,20)")}
    figure = plot(
        "Figure 1: accuracy by width",
        "Means over the data sets. CV chooses among all widths; CV(2,20) between two.",
        WidthDisplay.from_result,
        result,
    )
    title = title or "Andersen and Martinez's study, rerun"
    tables = _paper_tables(result)
    return page(title, [result.verdict], facts, [figure], tables, settings)


def _paper_tables(study: Any) -> list[Table]:
    quoted = "Accuracy in per cent. Published figures are means over the paper's sets."
    rules = table(
        "Table 3: rules for choosing",
        study.table3.rename_axis("rule"),
        quoted,
        formats=".2f",
    )
    claims = table(
        "The paper's claims",
        study.tests.rename(columns=lambda name: name.replace("_", " ")),
        "The gain in points of accuracy, and the confidence that it is real by a "
        "one-sided t-test that pairs data sets or, more kindly, outer folds.",
        formats="z.3f",
    )
    by_set = table(
        "Table 2: each data set",
        _side_by_side(study.table2).rename_axis("data set"),
        "Accuracy in per cent with two hidden units, with plain CV, and of the best, "
        "worst and average width in hindsight. Published figures are in brackets.",
    )
    rivals = table(
        "Table 4: other learners",
        study.table4.rename_axis("learner"),
        f"{quoted} A CART tree stands in for c4.5, and 1-NN for ib1.",
        formats=".2f",
    )
    return [rules, claims, by_set, rivals]


def _side_by_side(figures: pd.DataFrame) -> pd.DataFrame:
    theirs = figures["published"].map(lambda x: "" if np.isnan(x) else f" ({x:.2f})")
    return figures["measured"].map("{:.2f}".format) + theirs
