"""What is said about a validated map."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd

from cvms._description import (
    Description,
    PlotSection,
    TableSection,
    counted,
    digits,
    figure,
    probability,
    unprefixed,
)
from cvms.plotting import (
    DimensionDisplay,
    MapDisplay,
    MethodsDisplay,
    OrderDisplay,
    ShepardDisplay,
    SubjectWeightsDisplay,
)
from cvms.report._page import Settings, page
from cvms.scaling import INDSCAL, CorrespondenceAnalysis, VariableFit
from cvms.validation import (
    AUTO_PERMUTATIONS,
    HypothesisComparison,
    OrderHypothesisValidator,
)

_MOST_HULLS = 12
_COLUMNS = {
    "stress": "stress",
    "e_bar_squared": "held-out fit",
    "std_error": "std. error",
    "pvalue": "p",
}
_DETAILS = {
    "null_mean": "by chance",
    "pvalue_vs_best": "p against chosen",
    "aic": "AIC (at equal N)",
    "n_observations": "N",
    "n_classes": "classes",
    "n_levels": "levels",
}


def validation_report(
    validator: OrderHypothesisValidator,
    *,
    variables: VariableFit | None = None,
    columns: pd.DataFrame | None = None,
    settings: Settings = None,
    title: str | None = None,
) -> str:
    """Return a page on the map that an `OrderHypothesisValidator` chose and tested.

    Parameters
    ----------
    validator : OrderHypothesisValidator
        Fitted.
    variables : VariableFit, optional
        What `cvms.fit_variables` found on its map; it adds a table and pictures.
    columns : DataFrame, optional
        What `cvms.weighted_averages` found; it adds a picture.
    settings, title : optional
        As in `selection_report`.

    Returns
    -------
    str

    Examples
    --------
    >>> from cvms import OrderHypothesisValidator
    >>> from cvms.datasets import load_fisher
    >>> validator = OrderHypothesisValidator(input="counts").fit(load_fisher())
    >>> "medium (row)" in validation_report(validator)
    True
    """
    return page(describe_validation(validator, variables, columns), settings, title)


def describe_validation(
    validator: OrderHypothesisValidator,
    variables: VariableFit | None = None,
    columns: pd.DataFrame | None = None,
) -> Description:
    """Say which maps a fitted validator tried, which won and whether it holds up."""
    best, selection = _chosen(validator), validator.selection_
    name = _name(validator, validator.best_params_)
    choice = f"Chose {name}. {selection.reason}" if name else selection.explanation
    verdict = " ".join(validator.verdict_.split())
    rows = validator.summary_.reset_index().to_dict("records")
    for row, params in zip(rows, validator.cv_results_["params"], strict=False):
        row["params"] = best | unprefixed(params)
    description = Description(
        "Map validation",
        [*_plots(validator), _scores(validator), choice, verdict],
        data={
            "input": validator.input,
            "folds": validator.n_splits_,
            "seed": validator.random_state,
            "best_params": best,
            "best_score": validator.best_score_,
            "stress": rows[validator.best_index_]["stress"],
            "structure": validator.structure_,
            "dimensions": validator.dimensions_,
            "pvalue": validator.pvalue_,
            "agreement_pvalue": validator.agreement_pvalue_,
            "ceiling": validator.ceiling_,
            "reason": selection.reason,
            "verdict": verdict,
            "summary": rows,
            "labels": validator.labels_,
        },
        facts={
            "structure": validator.structure_,
            "dimensions": _span(validator.dimensions_),
            "held-out Ē²": figure(validator.best_score_, 3),
            "p-value": _probability(validator)(validator.pvalue_),
            "objects": f"{len(validator.labels_):,}",
        },
    )
    if (comparison := validator.comparison_) and len(comparison.summary) > 1:
        compared = describe_hypotheses(comparison)
        description.sections += compared.sections
        description.data |= compared.data
    if columns is not None:
        caption = "Each column lies amid the objects that have much of it."
        draw = partial(MapDisplay.from_estimator, validator, columns=columns)
        description.sections.insert(1, PlotSection("The columns", caption, draw))
        description.data["columns"] = dict(columns.iterrows())
    if variables is not None:
        plots = _variable_plots(validator, variables)
        description.sections[1:1] = plots  # beside the map
        description.sections += variables.description.sections
        description.data |= variables.description.data
    if hasattr(validator, "embedding_"):  # not without a refit
        description.facts["stress"] = digits([0.5], 3)(description.data["stress"])
        points = np.asarray(validator.embedding_)
        frame = coordinates(validator)
        formats = dict.fromkeys(frame, digits(points.flat, 3))
        table = TableSection("Coordinates", frame, formats=formats, only="html")
        description.sections.append(table)
        description.data["coordinates"] = points
    return description


def describe_hypotheses(comparison: HypothesisComparison) -> Description:
    """Say how well each hypothesis does, and which beats which."""
    description = comparison.description
    plot = PlotSection(
        "The hypotheses",
        "How much of all the data each explains, without a map.",
        partial(MethodsDisplay.from_result, comparison),
    )
    description.sections.insert(0, plot)
    return description


def coordinates(validator: OrderHypothesisValidator) -> pd.DataFrame:
    """Return the final map, with a row for each object."""
    objects = pd.Index(map(str, validator.labels_), name="object")
    frame = pd.DataFrame(np.asarray(validator.embedding_), objects)
    return frame.rename(columns=lambda k: f"dimension_{k + 1}")


def _is_plain(validator: OrderHypothesisValidator) -> bool:
    """Tell whether the candidates are maps of a kind that the shell offers."""
    return type(validator.estimator) in (type(None), INDSCAL, CorrespondenceAnalysis)


def _chosen(validator: OrderHypothesisValidator) -> dict[str, Any]:
    """Return the winner's parameters; for cvms's own maps, those left unset too."""
    best = unprefixed(validator.best_params_)
    if not _is_plain(validator) or not hasattr(validator, "best_estimator_"):
        return best
    model = validator.best_estimator_
    # PCA is classical scaling.
    plain = "correspondence" if type(model) is CorrespondenceAnalysis else "classical"
    scale = getattr(model, "scale", plain)
    return {"n_components": model.n_components, "scale": scale} | best


def _name(validator: OrderHypothesisValidator, params: dict[str, Any] | None) -> str:
    """Write "2 dimensions, ratio scale", if that says all about a candidate."""
    if params is None or not _is_plain(validator):
        return ""
    full = _chosen(validator) | params
    if full.keys() != {"n_components", "scale"}:
        return ""
    size, scale = counted(full["n_components"], "dimension"), full["scale"]
    return size if scale == "correspondence" else f"{size}, {scale} scale"


def _span(dimensions: tuple[int, int | None] | None) -> str:
    if dimensions is None:
        return "-"
    low, high = dimensions
    return (
        f"{low} or more"
        if high is None
        else f"{low} to {high}"
        if high > low
        else str(low)
    )


def _probability(validator: OrderHypothesisValidator) -> Callable[[float], str]:
    """Return a writer that marks the least p-value that the permutations can give."""
    count = validator.n_permutations
    floor = 1 / (1 + (AUTO_PERMUTATIONS if isinstance(count, str) else count))
    return lambda p: f"≤{floor:.2g}" if p == floor else probability(p)


def _scores(validator: OrderHypothesisValidator) -> TableSection:
    summary, headings = validator.summary_, _COLUMNS | _DETAILS
    chosen = summary["chosen"].to_numpy()
    names = [
        _name(validator, params) or name
        for name, params in zip_longest(summary.index, validator.cv_results_["params"])
    ]
    frame = summary[list(headings)].rename(columns=headings)
    frame.index = pd.Index(map(str, names), name="map")
    frame.loc[chosen, "p against chosen"] = np.nan
    failed = summary["e_bar_squared"].isna()
    frame[""] = np.select([chosen, failed], ["chosen", "failed"], "")
    fit = digits([0.5], 3)
    return TableSection(
        "Held-out scores",
        frame,
        f"Fit is E-bar-squared, from 0 to 1, over {validator.n_splits_} splits: the "
        "share of the held-out variance that the predicted order explains. A small p "
        "means that a row beats chance. Stress is a map's misfit to all the data, "
        "and falls with every dimension.",
        marked=chosen[:, None],
        formats=dict.fromkeys(
            ["stress", "held-out fit", "std. error", "by chance"], fit
        )
        | {"p": _probability(validator), "p against chosen": probability}
        | dict.fromkeys([_DETAILS["aic"], "N", "classes", "levels"], "{:,.0f}".format),
        details=_DETAILS.values(),
    )


def _plots(validator: OrderHypothesisValidator) -> list[PlotSection]:
    order = PlotSection(
        "The predicted order",
        "The map sorts the held-out pairs into classes; if it is right, their values "
        "rise from class to class.",
        partial(OrderDisplay.from_estimator, validator),
    )
    plots = [*_fit_plots(validator), order]
    if not hasattr(validator, "embedding_"):
        return plots
    inner_products = _chosen(validator).get("scale") == "correspondence"
    if validator.dissimilarities_ is not None and not inner_products:
        shepard = PlotSection(
            "Shepard diagram",
            "The fit to the data that made the map. A few flat steps mean a collapse.",
            partial(ShepardDisplay.from_estimator, validator),
        )
        plots.append(shepard)
    if hasattr(validator.best_estimator_, "subject_weights_"):
        weights = PlotSection(
            "Subject weights",
            "How much each subject stretches the first two axes.",
            partial(SubjectWeightsDisplay.from_estimator, validator),
        )
        plots.insert(0, weights)
    return _map_plots(validator) + plots


def _map_plots(validator: OrderHypothesisValidator) -> list[PlotSection]:
    """Show the first six dimensions, two at a time."""
    n_components = validator.embedding_.shape[1]
    views = [(x, x + 1) for x in range(0, min(n_components, 6), 2)]
    views = [(0, x) if x and y == n_components else (x, y) for x, y in views]
    return [
        PlotSection(
            "The map" if len(views) == 1 else f"Dimensions {x + 1} and {y + 1}",
            "The chosen map, fitted to all the data.",
            partial(MapDisplay.from_estimator, validator, dimensions=(x, y)),
        )
        for x, y in views
    ]


def _variable_plots(
    validator: OrderHypothesisValidator, fit: VariableFit
) -> list[PlotSection]:
    """Show the arrows, and the groups of the three categories that fit best."""
    draw = partial(MapDisplay.from_estimator, validator)
    plots = []
    if len(fit.arrows):
        caption = "An arrow points where its variable rises; a long one fits well."
        arrows = partial(draw, variables=replace(fit, centres=fit.centres[:0]))
        plots.append(PlotSection("Outside variables", caption, arrows))
    few = [name for name, own in fit.values.items() if own.nunique() <= _MOST_HULLS]
    tests = fit.table.loc[few].query("kind == 'category'").dropna()
    for name in tests.nlargest(3, "r_squared").index:
        hulls = partial(draw, color=fit.values[name], outline="hull")
        plots.append(PlotSection(f"By {name}", "Each group within its hull.", hulls))
    return plots


def _fit_plots(validator: OrderHypothesisValidator) -> list[PlotSection]:
    candidates = validator.cv_results_["params"]
    dimensions = {params.get("n_components") for params in candidates}
    if len(dimensions) == 1 or None in dimensions:
        caption = "Means over the splits, with one standard error each way."
        draw = partial(MethodsDisplay.from_estimator, validator)
        return [PlotSection("Held-out fit", caption, draw)]
    fit = PlotSection(
        "Fit against dimension",
        "How well each map predicts data that it was not fitted to.",
        partial(DimensionDisplay.from_estimator, validator),
    )
    stress = PlotSection(
        "Stress against dimension",
        "Each map's misfit to all the data. It falls even where a dimension is noise.",
        partial(DimensionDisplay.from_estimator, validator, stress=True),
    )
    return [fit, stress] if hasattr(validator, "embedding_") else [fit]
