"""The page of an architecture selection."""

from typing import Any

import numpy as np
import pandas as pd

from cvms.plotting import (
    SelectionDisplay,
)
from cvms.report._page import Plot, Settings, page, plot
from cvms.report._tables import Table, table
from cvms.strategies import Selection, describe

_HEADINGS = {
    "standard_error": "standard error",
    "p_value": "p",
    "picked_best": "picked best",
}


def selection_report(
    selector: Any,
    *,
    nested: Any = None,
    settings: Settings = None,
    title: str | None = None,
) -> str:
    """Return a page on the choice that a `CVArchitectureSelector` made.

    Parameters
    ----------
    selector : CVArchitectureSelector
        Fitted.
    nested : NestedResult, optional
        What `nested_cv` found for the same selector and data.
    settings : dict, optional
        Shown at the foot of the page.
    title : str, optional
        The heading.

    Returns
    -------
    str
        HTML that needs no other file.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from cvms import CVArchitectureSelector
    >>> selector = CVArchitectureSelector(cv=3).fit(*load_iris(return_X_y=True))
    >>> selection_report(selector, settings={"data": "iris"})[:15]
    '<!doctype html>'
    """
    selection = selector.selection_
    facts = {
        f"mean {selection.metric}": f"{selection.table['mean'][selection.index]:.4g}",
        "candidates": str(len(selector.cv_results_["params"])),
        "splits": str(selector.n_splits_),
    }
    tables = [_tiers(selection), _candidates(selector)]
    if nested is not None:
        facts[f"nested {nested.metric}"] = f"{nested.scores.iloc[:, 0].mean():.4g}"
        tables.insert(1, _nested(nested))
    return page(
        title or "Model selection",
        [selection.explanation],
        facts,
        [_selection_plot(selector)],
        tables,
        settings,
    )


def _selection_plot(selector: Any) -> Plot:
    caption = "Each point is the best candidate of its tier. Higher is better."
    draw = SelectionDisplay.from_estimator
    return plot("Score against complexity", caption, draw, selector)


def _tiers(selection: Selection) -> Table:
    tiers = selection.table.dropna(axis=1, how="all").set_index("params")
    return table(
        "Tiers",
        tiers.rename(columns=_HEADINGS).rename_axis("best candidate"),
        "Candidates of equal complexity form a tier. Its p is the largest from "
        "one-sided paired t-tests against the simpler tiers; it guides the choice and "
        "is not a finding.",
        marked=tiers[["verdict"]] == "chosen",
        formats={"p": "p", "mean": "#.4g"},
    )


def _candidates(selector: Any) -> Table:
    results = selector.cv_results_
    names = pd.Index(map(describe, results["params"]), name="candidate")
    columns = {
        key.removeprefix("mean_test_"): np.asarray(values)
        for key, values in results.items()
        if key.startswith("mean_test_")
    }
    if list(columns) == ["score"]:
        columns = {selector.selection_.metric: columns["score"]}
    return table(
        "All candidates",
        pd.DataFrame(columns | {"seconds per fit": results["mean_fit_time"]}, names),
        "Means over the splits. A dash marks a failure.",
        marked=np.arange(len(names))[:, None] == selector.selection_.index,
        formats=dict.fromkeys(columns, "#.4g"),
    )


def _nested(nested: Any) -> Table:
    return table(
        "Nested estimate",
        nested.table.T.rename(columns=_HEADINGS).dropna(axis=1, how="all"),
        f"The {nested.metric} on {len(nested.scores)} outer folds that no choice saw. "
        "Best, worst and average are over the tiers, in hindsight.",
    )
