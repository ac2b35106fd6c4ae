"""Pictures of a selector's held-out predictions, and of the columns that they need."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import get_config, metrics
from sklearn.base import BaseEstimator, clone

from cvms._description import PlotSection
from cvms.plotting import Display
from cvms.plotting._display import BLUE, GREY, ORANGE, legend, literal
from cvms.preprocessing import as_grid
from cvms.selection import FoldEnsemble, Responses, last_step, take

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from numpy.typing import ArrayLike

    from cvms.selection import CVArchitectureSelector

_MOST_SHOWN = 15  # classes or columns
_MOST_POINTS = 2000
_RARE = 0.1  # ROC curves flatter a model of a class with a smaller share
# The columns' test is kept small beside the search: few fits, and few cells to predict.
_MOST_FITS, _MOST_CELLS, _MOST_COLUMNS = 5, 20_000_000, 500


class TrainingRows(NamedTuple):
    """What a selector was fitted on."""

    X: ArrayLike
    y: ArrayLike
    weights: ArrayLike | None = None


@dataclass(eq=False)
class _Drawing(Display):
    draw: Callable[[Axes], None]

    def _draw(self, ax: Axes) -> None:
        self.draw(ax)


def _section(title: str, caption: str, draw: Callable[[Axes], None]) -> PlotSection:
    return PlotSection(title, caption, _Drawing(draw).plot)


def class_plots(
    truth: np.ndarray, predicted: np.ndarray, positive: str, chances: np.ndarray | None
) -> Iterator[PlotSection]:
    """Yield the plots of labels, given the `chances` of the positive one of two."""
    yield _section(
        "Right and wrong",
        "Held-out rows, by their true and their predicted class. Those on the diagonal "
        "are right, and the shade is the share of the true class.",
        partial(_confusion, truth, predicted),
    )
    is_positive = truth == positive
    if chances is None or is_positive.all() or not is_positive.any():
        return
    is_rare = is_positive.mean() < _RARE
    yield _section(
        f"Finding {positive!r}",
        "Each point is one threshold on the probability. A lower one finds more, with "
        "more false alarms. The dot is the model as it decides now.",
        partial(_trade_off, is_positive, predicted == positive, chances, is_rare),
    )
    yield _section(
        "Can the probabilities be believed?",
        f"Held-out rows, grouped by their probability of {positive!r}. On the dotted "
        "line, what is given 30% happens 30% of the time.",
        partial(_calibration, is_positive, chances, is_rare),
    )


def _confusion(truth: np.ndarray, predicted: np.ndarray, ax: Axes) -> None:
    counts = pd.Series(np.append(truth, predicted)).value_counts()
    shown = pd.Index(sorted(counts.index[:_MOST_SHOWN]))
    names = [literal(each, 20) for each in shown]
    names += ["(others)"] * (len(counts) > len(shown))
    codes = [shown.get_indexer(each) % (len(shown) + 1) for each in (truth, predicted)]
    table = pd.crosstab(*codes).reindex(range(len(names)), fill_value=0)
    cells = table.reindex(columns=range(len(names)), fill_value=0).to_numpy()
    shares = cells / cells.sum(axis=1, keepdims=True).clip(1)
    display = metrics.ConfusionMatrixDisplay(shares, display_labels=names).plot(
        ax=ax,
        cmap="Blues",
        colorbar=False,
        im_kw={"vmin": 0, "vmax": 1},
        text_kw={"size": "medium" if len(names) < 7 else "x-small"},
    )
    for cell, text in np.ndenumerate(display.text_):
        text.set(text=f"{cells[cell]:,}", color="w" if shares[cell] > 0.6 else "k")
    if sum(map(len, names)) > 24:
        ax.set_xticks(range(len(names)), names, rotation=40, ha="right")
    ax.set(xlabel="Predicted", ylabel="True")


def _trade_off(
    truth: np.ndarray, flagged: np.ndarray, chances: np.ndarray, is_rare: bool, ax: Axes
) -> None:
    kind = metrics.PrecisionRecallDisplay if is_rare else metrics.RocCurveDisplay
    display = kind.from_predictions(
        truth,
        chances,
        ax=ax,
        curve_kwargs={"color": BLUE},
        plot_chance_level=True,
        chance_level_kw={"color": GREY, "ls": ":"},
    )
    found, recall = flagged[truth].mean(), "Share found (recall)"
    if is_rare:
        point = found, truth[flagged].mean() if flagged.any() else 1.0
        ax.set(xlabel=recall, ylabel="Share of alarms that are right (precision)")
    else:
        point = flagged[~truth].mean(), found
        ax.set(xlabel="Share of the others that raise an alarm", ylabel=recall)
    ax.plot(*point, "o", color=ORANGE)
    curve = "precision and recall" if is_rare else "ROC curve"
    legend(ax, [(display.line_, curve), (display.chance_level_, "guessing")])


def _calibration(
    truth: np.ndarray, chances: np.ndarray, is_rare: bool, ax: Axes
) -> None:
    from sklearn.calibration import CalibrationDisplay

    # Groups of equal size would hide a rare class's high probabilities in the last.
    n_bins = 5 if is_rare else int(np.clip(len(truth) // 50, 3, 10))
    strategy = "uniform" if is_rare else "quantile"
    CalibrationDisplay.from_predictions(
        truth, chances, n_bins=n_bins, strategy=strategy, ax=ax, c=BLUE, marker="o"
    )
    ax.set(xlabel="Probability given", ylabel="How often it happened")
    ax.legend().remove()


def number_plots(truth: np.ndarray, predicted: np.ndarray) -> Iterator[PlotSection]:
    """Yield the plots of a quantity."""

    def draw(kind: str, ylabel: str, ax: Axes) -> None:
        from matplotlib.ticker import MaxNLocator

        metrics.PredictionErrorDisplay.from_predictions(
            truth,
            predicted,
            kind=kind,
            subsample=_MOST_POINTS,
            random_state=0,
            ax=ax,
            scatter_kwargs={"color": BLUE, "s": 10, "alpha": 0.4, "linewidths": 0},
            line_kwargs={"color": GREY},
        )
        ax.set(xlabel="Predicted", ylabel=ylabel)
        for axis in (ax.xaxis, ax.yaxis):  # round numbers, not the data's extremes
            axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))

    rows = "Held-out rows" + f" ({_MOST_POINTS:,} at random)" * (
        len(truth) > _MOST_POINTS
    )
    yield _section(
        "Predicted and true",
        f"{rows}. Perfect predictions would lie on the dashed line.",
        partial(draw, "actual_vs_predicted", "True"),
    )
    yield _section(
        "The errors",
        "The residuals of the same rows. Above the line the model guessed too low. A "
        "funnel means that some predictions are surer than others.",
        partial(draw, "residual_vs_predicted", "True minus predicted"),
    )


def column_plots(
    selector: CVArchitectureSelector, rows: TrainingRows
) -> Iterator[PlotSection]:
    """Yield the plot of the columns that matter, if there is a table to shuffle."""
    if sparse.issparse(rows.X) or selector.__sklearn_tags__().input_tags.pairwise:
        return
    width = getattr(selector, "n_features_in_", 0)
    if not 1 < width <= _MOST_COLUMNS or len(getattr(rows.X, "shape", ())) > 2:
        return
    if _positions(selector, pd.DataFrame(as_grid(rows.X)).index) is None:
        return

    def draw(ax: Axes) -> None:
        table = importances(selector, rows)
        top = table[table["mean"] != 0][:_MOST_SHOWN][::-1]
        error = {"xerr": 2 * top["error"], "ecolor": GREY, "error_kw": {"lw": 1}}
        ax.barh(range(len(top)), top["mean"], 0.7, color=BLUE, **error)
        ax.set_yticks(range(len(top)), [literal(name, 24) for name in top.index])
        ax.axvline(0, color=GREY, lw=0.8)
        ax.set_xlabel(f"{table.columns.name} when shuffled")

    yield _section(
        "Which columns matter",
        "How much worse held-out predictions get when one column is shuffled, with two "
        "standard errors. This is what the model leans on, not what causes the target; "
        "columns that say the same thing share the credit.",
        draw,
    )


def importances(selector: CVArchitectureSelector, rows: TrainingRows) -> pd.DataFrame:
    """Return each column's permutation importance (Breiman 2001), the largest first.

    The chosen candidate, or a blend's weightiest, is trained again for a few splits. A
    column of their held-out rows then takes its values from other rows.
    """
    grid, y = as_grid(rows.X), np.ravel(rows.y)
    frame, rng = pd.DataFrame(grid), np.random.default_rng(0)
    weights = np.ones(len(y)) if rows.weights is None else np.asarray(rows.weights)
    weights = weights / weights[weights > 0].mean()
    classes = getattr(selector, "classes_", None)
    model = selector.best_estimator_
    if isinstance(model, FoldEnsemble):
        model = model.estimators[0 if model.weights is None else model.weights.argmax()]
    prefix = "" if get_config()["enable_metadata_routing"] else last_step(model)[0]
    room = min(_MOST_POINTS, _MOST_CELLS // frame.shape[1] ** 2)
    rises, used = [], []
    for train, held_out in _last_splits(selector, frame.index):
        test = rng.permutation(held_out)[:room]
        X = _shuffled(frame, test, rng)
        X = X if isinstance(grid, pd.DataFrame) else X.to_numpy()
        given = {f"{prefix}sample_weight": weights[train]}
        with warnings.catch_warnings(action="ignore"):  # the search has given them
            fitted = clone(model).fit(
                take(grid, train), y[train], **({} if rows.weights is None else given)
            )
            truth = np.tile(y[test], 1 + frame.shape[1])
            name, losses = _losses(fitted, X, truth, classes, y)
        losses = losses.reshape(-1, len(test))
        rises.append(losses[1:] - losses[0])
        used.append(test)
        if not (room := room - len(test)):
            break
    shares = weights[np.concatenate(used)]
    rise = np.hstack(rises) * shares / shares.mean()
    error = rise.std(axis=1) / np.sqrt(len(shares))
    table = pd.DataFrame({"mean": rise.mean(axis=1), "error": error}, frame.columns)
    return table.rename_axis(columns=name).sort_values("mean", ascending=False)


def _positions(selector: CVArchitectureSelector, index: pd.Index) -> np.ndarray | None:
    """Return the row of each held-out prediction, if an index can tell."""
    labels = pd.DataFrame(selector.predictions_).index
    if not index.is_unique:  # but the predictions are in the order of the rows
        return np.arange(len(index)) if index.equals(labels) else None
    if ((positions := index.get_indexer(labels)) < 0).any():
        raise ValueError("X must be the rows that the selector was fitted on.")
    return positions


def _last_splits(
    selector: CVArchitectureSelector, index: pd.Index
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Recover training and held-out rows from the predictions."""
    positions = np.asarray(_positions(selector, index))
    numbers = pd.DataFrame(selector.predictions_)["split"].to_numpy()
    for number in np.unique(numbers)[::-1][:_MOST_FITS]:
        hidden = numbers >= number if selector.time is not None else numbers == number
        train = np.setdiff1d(np.arange(len(index)), positions[hidden])
        yield train, positions[numbers == number]


def _shuffled(
    frame: pd.DataFrame, rows: np.ndarray, rng: np.random.Generator
) -> pd.DataFrame:
    """Stack the rows as they are, and then with each column in turn from others."""
    columns: dict[Hashable, pd.Series] = {}
    for j, (_, values) in enumerate(frame.items()):
        source = np.tile(rows, (1 + frame.shape[1], 1))
        source[1 + j] = rng.integers(len(frame), size=len(rows))
        columns[j] = values.iloc[source.ravel()].reset_index(drop=True)
    return pd.DataFrame(columns).set_axis(frame.columns, axis=1)


def _losses(
    model: BaseEstimator,
    X: ArrayLike,
    truth: np.ndarray,
    classes: np.ndarray | None,
    y: np.ndarray,
) -> tuple[str, np.ndarray]:
    """Return what a rise in each row's loss is called, and those losses."""
    responses = Responses(model, lambda: X, classes)
    if classes is None:
        errors = np.ravel(responses["predict"]) - truth
        return "R-squared lost", errors**2 / (y.var() or 1)
    if not hasattr(model, "predict_proba"):
        return "Accuracy lost", (responses["predict"] != truth).astype(float)
    true = np.arange(len(truth)), pd.Index(classes).get_indexer(truth)
    return "Rise in log loss", -np.log(responses.probabilities()[true].clip(1e-15))
