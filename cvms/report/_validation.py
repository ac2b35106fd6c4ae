"""The page of a validated map."""

from typing import Any

import numpy as np
import pandas as pd

from cvms.plotting import (
    DimensionDisplay,
    MapDisplay,
    MethodsDisplay,
    OrderDisplay,
    ShepardDisplay,
)
from cvms.report._page import Plot, Settings, page, plot
from cvms.report._tables import Table, spell, table

_SUMMARY_HEADINGS = {
    "kind": "kind",
    "e_bar_squared": "Ē²",
    "std_error": "standard error",
    "null_mean": "Ē² by chance",
    "aic": "AIC",
    "n_observations": "N",
    "n_classes": "classes",
    "n_levels": "levels",
    "pvalue": "p",
    "pvalue_vs_best": "p against chosen",
}


def validation_report(
    validator: Any, *, settings: Settings = None, title: str | None = None
) -> str:
    """Return a page on the map that an `OrderHypothesisValidator` chose and tested.

    Parameters
    ----------
    validator : OrderHypothesisValidator
        Fitted.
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
    facts = {
        "held-out Ē²": f"{validator.best_score_:.3f}",
        "p-value": spell(validator.pvalue_, "p"),
        "objects": f"{len(validator.labels_):,}",
        "splits": str(validator.n_splits_),
    }
    plots = [_fit_plot(validator), _order_plot(validator)]
    tables = [_summary(validator.summary_)]
    if hasattr(validator, "embedding_"):  # not without a refit
        plots = _map_plots(validator) + plots + _shepard_plots(validator)
        tables.append(_coordinates(validator))
    verdict = [validator.selection_.explanation, validator.verdict_]
    return page(title or "Map validation", verdict, facts, plots, tables, settings)


def _summary(summary: pd.DataFrame) -> Table:
    shown = summary[list(_SUMMARY_HEADINGS)].rename(columns=_SUMMARY_HEADINGS)
    shown.loc[summary["chosen"].to_numpy(), "p against chosen"] = np.nan
    return table(
        "Held-out scores",
        shown,
        "Ē² is the share of the held-out variance that the predicted order explains. "
        "AIC compares only rows of equal N.",
        marked=summary[["chosen"]],
        formats=dict.fromkeys(["Ē²", "standard error", "Ē² by chance"], ".3f")
        | dict.fromkeys(["p", "p against chosen"], "p"),
    )


def _map_plots(validator: Any) -> list[Plot]:
    """Show the first six dimensions, two at a time."""
    n_components = validator.embedding_.shape[1]
    views = [(x, x + 1) for x in range(0, min(n_components, 6), 2)]
    views = [(0, x) if x and y == n_components else (x, y) for x, y in views]
    return [
        plot(
            "The map" if len(views) == 1 else f"Dimensions {x + 1} and {y + 1}",
            "The chosen map, fitted to all the data.",
            MapDisplay.from_estimator,
            validator,
            dimensions=(x, y),
        )
        for x, y in views
    ]


def _fit_plot(validator: Any) -> Plot:
    candidates = validator.cv_results_["params"]
    dimensions = {params.get("n_components") for params in candidates}
    if len(dimensions) == 1 or None in dimensions:
        caption = "Means over the splits, with one standard error each way."
        return plot("Held-out fit", caption, MethodsDisplay.from_estimator, validator)
    caption = "How well each map predicts data that it was not fitted to."
    draw = DimensionDisplay.from_estimator
    return plot("Fit against dimension", caption, draw, validator)


def _order_plot(validator: Any) -> Plot:
    caption = (
        "The first split. The map sorts the pairs into classes; if it is right, the "
        "held-out values rise with them."
    )
    return plot("The predicted order", caption, OrderDisplay.from_estimator, validator)


def _shepard_plots(validator: Any) -> list[Plot]:
    if validator.dissimilarities_ is None:
        return []
    caption = "The fit to the data that made the map. A few flat steps mean a collapse."
    return [plot("Shepard diagram", caption, ShepardDisplay.from_estimator, validator)]


def _coordinates(validator: Any) -> Table:
    embedding = np.asarray(validator.embedding_)
    frame = pd.DataFrame(
        embedding, pd.Index(map(str, validator.labels_), name="object")
    )
    return table("Coordinates", frame.rename(columns=lambda k: f"dimension {k + 1}"))
