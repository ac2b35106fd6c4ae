"""What goes on the page of each kind of result."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from cvms.plotting import (
    CriticalDifferenceDisplay,
    DimensionDisplay,
    MapDisplay,
    OrderDisplay,
    SelectionDisplay,
    ShepardDisplay,
    WidthDisplay,
)
from cvms.report._page import Plot, page, plot
from cvms.report._tables import Table, spell, table
from cvms.strategies import Selection, describe

Settings = Mapping[str, Any] | None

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


def _selection_plot(estimator: Any) -> Plot:
    caption = "Each point is the best candidate of its tier. Higher is better."
    draw = SelectionDisplay.from_estimator
    return plot("Score against complexity", caption, draw, estimator)


def _tiers(selection: Selection) -> Table:
    tiers = selection.table.dropna(axis=1, how="all").set_index("params")
    return table(
        "Tiers",
        _headed(tiers.rename(columns={"p_value": "p"})).rename_axis("best candidate"),
        "Candidates of equal complexity form a tier. Its p is the largest from "
        "one-sided paired t-tests against the simpler tiers; it guides the choice and "
        "is not a finding.",
        marked=tiers[["verdict"]] == "chosen",
        formats={"p": "p"},
    )


def _candidates(selector: Any) -> Table:
    results = selector.cv_results_
    names = pd.Index(map(describe, results["params"]), name="candidate")
    columns = {
        key.removeprefix("mean_test_"): np.asarray(values)
        for key, values in results.items()
        if key.startswith("mean_test_")
    }
    return table(
        "All candidates",
        pd.DataFrame(columns | {"seconds per fit": results["mean_fit_time"]}, names),
        "Means over the splits. A dash marks a failure.",
        marked=np.arange(len(names))[:, None] == selector.selection_.index,
    )


def _nested(nested: Any) -> Table:
    return table(
        "Nested estimate",
        _headed(nested.table.T).dropna(axis=1, how="all"),
        f"The {nested.metric} on {len(nested.scores)} outer folds that no choice saw. "
        "Best, worst and average are over the tiers, in hindsight.",
    )


def _headed(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.rename(columns=lambda name: name.replace("_", " "))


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
    summary = validator.summary_
    facts = {
        "held-out Ē²": f"{validator.best_score_:.3f}",
        "p-value": spell(validator.pvalue_, "p"),
        "objects": f"{len(validator.labels_):,}",
        "splits": str(validator.n_splits_),
    }
    scores = table(
        "Held-out scores",
        summary[list(_SUMMARY_HEADINGS)].rename(columns=_SUMMARY_HEADINGS),
        "Ē² is the share of the held-out variance that the predicted order explains. "
        "AIC compares only rows of equal N.",
        marked=summary[["chosen"]],
        formats={"p": "p", "p against chosen": "p", "Ē²": ".3f"},
    )
    plots, tables = [_fit_plot(validator), _order_plot(validator)], [scores]
    if hasattr(validator, "embedding_"):  # not without a refit
        plots = _map_plots(validator) + plots + _shepard_plots(validator)
        tables.append(_coordinates(validator))
    verdict = [validator.selection_.explanation, validator.verdict_]
    return page(title or "Map validation", verdict, facts, plots, tables, settings)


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
    if not all(any(key.endswith("n_components") for key in p) for p in candidates):
        return _selection_plot(validator)
    caption = "A dimension is real if it helps to predict data that the map never saw."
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
    by_set = study.table2.dropna(axis=1, how="all").rename_axis("data set")
    by_set.columns = [
        name if source == "measured" else f"{name} {source}" for source, name in by_set
    ]
    quoted = "Accuracy in per cent. Published figures are means over the paper's sets."
    notes = {
        "The paper's claims": (
            _headed(study.tests),
            "The gain in points of accuracy, and the confidence that it is real by a "
            "one-sided t-test that pairs data sets or, more kindly, outer folds.",
        ),
        "Table 2: each data set": (
            by_set,
            "Accuracy in per cent with two hidden units, with plain CV, and of the "
            "best, worst and average width in hindsight.",
        ),
        "Table 3: rules for choosing": (study.table3.rename_axis("rule"), quoted),
        "Table 4: other learners": (
            study.table4.rename_axis("learner"),
            f"{quoted} A CART tree stands in for c4.5, and 1-NN for ib1.",
        ),
    }
    formats = {"The paper's claims": "z.3f"}
    return [
        table(title, frame, note, formats=formats.get(title, ".2f"))
        for title, (frame, note) in notes.items()
    ]
