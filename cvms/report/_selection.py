"""What is said about an architecture selection."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from cvms._description import (
    Description,
    PlotSection,
    TableSection,
    digits,
    figure,
    parameter_columns,
    unprefixed,
)
from cvms.plotting import SelectionDisplay
from cvms.report._page import Settings, page

if TYPE_CHECKING:
    from cvms.selection import CVArchitectureSelector
    from cvms.studies import NestedResult


def selection_report(
    selector: CVArchitectureSelector,
    *,
    nested: NestedResult | None = None,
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
    return page(describe_selection(selector, nested), settings, title)


def describe_selection(
    selector: CVArchitectureSelector, nested: NestedResult | None = None
) -> Description:
    """Say what a fitted selector tried, what it chose and why."""
    selection, candidates = selector.selection_, selector.cv_results_["params"]
    table = selection.table
    score = table["mean"][selection.index]
    explanation, (tiers,) = selection.explanation, selection.description.tables
    if selector.complexity is None and "hidden units" in tiers.frame:
        tiers = replace(
            tiers, frame=tiers.frame.rename(columns={"complexity": "weights"})
        )
        explanation = (
            f"Chose {_network(candidates[selection.index])}. {selection.reason}"
        )
    plot = PlotSection(
        "Score against complexity",
        "Each point is the best candidate of its tier. Higher is better.",
        partial(SelectionDisplay.from_estimator, selector),
    )
    description = Description(
        "Model selection",
        [plot, tiers, explanation],
        data={
            "folds": selector.n_splits_,
            "seed": selector.random_state,
            "metric": selection.metric,
            "best_params": unprefixed(candidates[selection.index]),
            "best_score": score,
            "reason": selection.reason,
            "tiers": [
                tier | {"params": unprefixed(candidates[index])}
                for index, tier in table.to_dict("index").items()
            ],
        },
        facts={
            f"mean {selection.metric}": figure(score),
            "candidates": str(len(candidates)),
            "splits": str(selector.n_splits_),
        },
    )
    if nested is not None:
        _add_estimate(description, nested)
    description.sections.append(_candidates(selector))
    return description


def _network(params: dict[str, object]) -> str:
    """Write "20 hidden units with alpha 1"."""
    settings = parameter_columns([params]).iloc[0].to_dict()
    units = settings.pop("hidden units", None)
    size = {None: "the network", "0": "no hidden layer", "1": "1 hidden unit"}
    rest = ", ".join(f"{name} {value}" for name, value in settings.items())
    return size.get(units, f"{units} hidden units") + (rest and f" with {rest}")


def _add_estimate(description: Description, nested: NestedResult) -> None:
    scores = nested.scores.iloc[:, 0]
    mean, error = nested.table.iloc[:2, 1]  # of the first strategy
    write = digits([mean])
    (table,) = nested.description.tables
    description.sections += [
        f"On new rows, expect {nested.metric} {write(mean)}, with a standard error of "
        f"{write(error)} (nested folds).",
        replace(table, only="html"),
    ]
    description.facts[f"nested {nested.metric}"] = write(mean)
    description.data["nested"] = {
        "metric": nested.metric,
        "mean": mean,
        "standard_error": error,
        "scores": scores.tolist(),
    }


def _candidates(selector: CVArchitectureSelector) -> TableSection:
    results, selection = selector.cv_results_, selector.selection_
    means = {
        key.removeprefix("mean_test_"): np.asarray(values)
        for key, values in results.items()
        if key.startswith("mean_test_")
    }
    if list(means) == ["score"]:
        means = {selection.metric: means["score"]}
    figures = pd.DataFrame(means | {"seconds a fit": results["mean_fit_time"]})
    return TableSection(
        "All candidates",
        pd.concat([parameter_columns(results["params"]), figures], axis=1),
        "Means over the splits. A dash for a score marks a failure.",
        marked=np.arange(len(figures))[:, None] == selection.index,
        formats={"seconds a fit": digits(results["mean_fit_time"], 3)},
        only="html",
    )
