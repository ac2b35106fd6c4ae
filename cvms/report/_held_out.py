"""Pictures of a selector's held-out predictions, and of the columns that they need."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import get_config, metrics
from sklearn.base import clone, is_classifier, is_regressor

from cvms._description import (
    PlotSection,
    digits,
)
from cvms.plotting import Display
from cvms.plotting._display import BLUE, GREY, ORANGE, legend, literal, sample
from cvms.prediction import opened, shuffled_predictions
from cvms.preprocessing import as_grid
from cvms.selection import FoldEnsemble, is_forecast, take

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from numpy.typing import ArrayLike

    from cvms.selection import CVArchitectureSelector

_MOST_SHOWN = 15  # classes or columns
_MOST_ROWS = 2000
_RARE = 0.1  # ROC curves flatter a model of a class with a smaller share
# These keep the test of the columns quick beside the search.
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


def _plot(title: str, caption: str, draw: Callable[[Axes], None]) -> PlotSection:
    return PlotSection(title, caption, _Drawing(draw).plot)


def held_out_rows(
    selector: CVArchitectureSelector,
    threshold: float | None,
) -> Classified | Regressed | None:
    """Return the held-out predictions, if a row has one class or one number."""
    frame, pair = selector.predictions_, ["target", "prediction"]
    if frame is None or not set(pair) <= set(frame):
        return None
    weights = np.asarray(frame.get("weight", np.ones(len(frame))), float)
    frame, weights = frame[weights > 0], weights[weights > 0]
    if is_regressor(selector):
        truth, predicted = frame[pair].to_numpy(float).T
        return Regressed(truth, predicted, weights)
    if not is_classifier(selector):
        return None
    truth, predicted = (frame[each].map(str).to_numpy(object) for each in pair)
    positive = str(selector.positive_)
    if (chances := frame.get(f"probability_{positive}")) is None:
        return Classified(truth, predicted, weights)
    if threshold is not None:
        (negative,) = set(map(str, selector.classes_)) - {positive}
        predicted = np.where(chances >= threshold, positive, negative).astype(object)
    return Classified(truth, predicted, weights, positive, chances.to_numpy())


@dataclass(eq=False)
class Classified:
    """Held-out rows' true and predicted classes, by name."""

    truth: np.ndarray
    predicted: np.ndarray
    weights: np.ndarray
    # The rest is known if there are two classes, with probabilities.
    positive: str = ""
    chances: np.ndarray | None = None

    def __post_init__(self) -> None:
        self.real = self.truth == self.positive
        self.flagged = self.predicted == self.positive
        self.is_rare = np.average(self.real, weights=self.weights) < _RARE

    def share(self, some: np.ndarray, among: np.ndarray) -> float:
        """Return how much of the weight of the rows `among` lies in `some`."""
        if not among.any():
            return np.nan
        return np.average(some[among], weights=self.weights[among])

    def plots(self) -> Iterator[PlotSection]:
        rows = "Held-out rows"
        if (self.weights != 1).any():
            rows += ", counted by weight"
        yield _plot(
            "Confusion matrix",
            f"{rows}. Those on the diagonal are right. The shade is the share of the "
            "true class.",
            self._confusion,
        )
        if self.chances is None or self.real.all() or not self.real.any():
            return
        yield _plot(
            f"Finding {self.positive!r}",
            "Each point is one threshold on the probability. A lower one finds more, "
            "with more false alarms. The dot is the model as it decides now.",
            self._trade_off,
        )
        yield _plot(
            "Can the probabilities be believed?",
            f"{rows}, grouped by their probability of {self.positive!r}. On the dotted "
            "line, what is given 30% happens 30% of the time (calibration).",
            self._calibration,
        )

    def _confusion(self, ax: Axes) -> None:
        both = self.truth, self.predicted
        counts = pd.Series(np.concatenate(both)).value_counts()
        shown = pd.Index(sorted(counts.index[:_MOST_SHOWN]))
        names = [literal(each, 20) for each in shown]
        if len(counts) > len(shown):
            names.append("(others)")  # which the position -1 then stands for
        cells = np.zeros((len(names), len(names)))
        np.add.at(cells, tuple(map(shown.get_indexer, both)), self.weights)
        totals = cells.sum(axis=1, keepdims=True)
        shares = cells / np.where(totals, totals, 1)
        ax.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        write = digits(cells.flat, 3) if (cells % 1).any() else "{:,.0f}".format
        size = "medium" if len(names) < 7 else "x-small"
        for (i, j), count in np.ndenumerate(cells):
            color = "white" if shares[i, j] > 0.6 else "black"
            ax.text(j, i, write(count), c=color, size=size, ha="center", va="center")
        ax.set_xticks(range(len(names)), names)
        ax.set_yticks(range(len(names)), names)
        if sum(map(len, names)) > 24:
            ax.set_xticks(range(len(names)), names, rotation=40, ha="right")
        ax.set(xlabel="Predicted", ylabel="True")

    def _trade_off(self, ax: Axes) -> None:
        real, flagged, rows = self.real, self.flagged, {"sample_weight": self.weights}
        recall, found = self.share(flagged, real), "Share found (recall)"
        if self.is_rare:
            y, x, _ = metrics.precision_recall_curve(real, self.chances, **rows)
            name, point = "precision and recall", (recall, self.share(real, flagged))
            guess, style = [y[0], y[0]], "steps-post"
            ax.set(xlabel=found, ylabel="Share of alarms that are right (precision)")
        else:
            x, y, _ = metrics.roc_curve(real, self.chances, **rows)
            name, point = "ROC curve", (self.share(flagged, ~real), recall)
            guess, style = [0, 1], "default"
            ax.set(xlabel="Share of the others that raise an alarm", ylabel=found)
        (curve,) = ax.plot(x, y, color=BLUE, drawstyle=style)
        ax.plot(*point, "o", color=ORANGE)
        (guessing,) = ax.plot([0, 1], guess, ":", color=GREY)
        legend(ax, [(curve, name), (guessing, "guessing")])

    def _calibration(self, ax: Axes) -> None:
        chances, weights = np.asarray(self.chances), self.weights
        # Groups of equal size would hide a rare class's high probabilities in the last.
        edges = np.linspace(0, 1, 6)
        if not self.is_rare:
            shares = np.linspace(0, 1, np.clip(len(chances) // 50, 3, 10) + 1)
            edges = np.quantile(chances, shares, weights=weights, method="inverted_cdf")
        groups = np.searchsorted(edges[1:-1], chances)
        points = [
            (self.share(chances, groups == k), self.share(self.real, groups == k))
            for k in np.unique(groups)
        ]
        ax.plot(*np.transpose(points), "o-", color=BLUE)
        ax.plot([0, 1], [0, 1], ":", color=GREY)
        ax.set(xlabel="Probability given", ylabel="How often it happened")


@dataclass(eq=False)
class Regressed:
    """Held-out rows' true and predicted numbers."""

    truth: np.ndarray
    predicted: np.ndarray
    weights: np.ndarray

    def plots(self) -> Iterator[PlotSection]:
        rows = "Held-out rows"
        if len(self.truth) > _MOST_ROWS:
            rows += f" ({_MOST_ROWS:,} at random)"
        if np.ptp(self.weights):
            rows += ", drawn larger the more they weigh"
        yield _plot(
            "Predicted and true",
            f"{rows}. Perfect predictions would lie on the dashed line.",
            partial(self._scatter, "True", self.truth, self.predicted),
        )
        errors = self.truth - self.predicted
        yield _plot(
            "The errors",
            "The residuals of the same rows. Above the line the model guessed too low. "
            "A funnel means that some predictions are surer than others.",
            partial(self._scatter, "True minus predicted", errors, 0 * errors),
        )

    def _scatter(self, name: str, y: np.ndarray, perfect: np.ndarray, ax: Axes) -> None:
        shown, x = sample(len(y), _MOST_ROWS), self.predicted
        sizes = np.minimum(10 * self.weights / self.weights.mean(), 300)
        ax.scatter(x[shown], y[shown], sizes[shown], BLUE, alpha=0.4, lw=0)
        ends = shown[[x[shown].argmin(), x[shown].argmax()]]
        ax.plot(x[ends], perfect[ends], "--", color=GREY)
        ax.set(xlabel="Predicted", ylabel=name)


def can_shuffle(selector: CVArchitectureSelector, rows: TrainingRows) -> bool:
    """Tell whether there is a model, and a table whose columns it could lean on."""
    return (
        hasattr(selector, "best_estimator_")
        and 1 < getattr(selector, "n_features_in_", 0) <= _MOST_COLUMNS
        and len(getattr(rows.X, "shape", ())) <= 2
        and not sparse.issparse(rows.X)
        and not selector.__sklearn_tags__().input_tags.pairwise
        and bool(_last_splits(selector, pd.DataFrame(as_grid(rows.X)).index))
    )


def importance_plot(
    selector: CVArchitectureSelector, rows: TrainingRows
) -> PlotSection:
    def draw(ax: Axes) -> None:
        table = importances(selector, rows)
        top = table[table["mean"] != 0][:_MOST_SHOWN][::-1]
        error = {"xerr": 2 * top["error"], "ecolor": GREY, "error_kw": {"lw": 1}}
        ax.barh(range(len(top)), top["mean"], 0.7, color=BLUE, **error)
        ax.set_yticks(range(len(top)), [literal(name, 24) for name in top.index])
        ax.axvline(0, color=GREY, lw=0.8)
        ax.set_xlabel(f"{table.columns.name} when shuffled")

    return _plot(
        "Which columns matter",
        "How much worse held-out predictions get when one column is shuffled, with two "
        "standard errors (permutation importance). This is what the model leans on, "
        "not what causes the target. Columns that say the same thing share the credit.",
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
    classes, model = getattr(selector, "classes_", None), selector.best_estimator_
    if isinstance(model, FoldEnsemble):
        model = model.estimators[0 if model.weights is None else model.weights.argmax()]
    prefix = "" if get_config()["enable_metadata_routing"] else opened(model).prefix
    room = min(_MOST_ROWS, _MOST_CELLS // frame.shape[1] ** 2)
    target = y if classes is None else pd.Index(classes).get_indexer(y)
    rises, tested = [], []
    for train, held_out in _last_splits(selector, frame.index):
        test = rng.permutation(held_out)[:room]
        shape = frame.shape[1], len(test)
        donors = rng.choice(len(y), shape, p=weights / weights.sum())
        given = (
            {} if rows.weights is None else {f"{prefix}sample_weight": weights[train]}
        )
        with warnings.catch_warnings(action="ignore"):  # the search has given them
            fitted = clone(model).fit(take(grid, train), y[train], **given)
            said = shuffled_predictions(fitted, grid, test, donors, classes)
        losses = said.losses(np.resize(target[test], len(said)))
        losses = losses.reshape(-1, len(test))  # (1 + n_columns, n_rows)
        rises.append(losses[1:] - losses[0])
        tested.append(test)
        room -= len(test)
        if room == 0:
            break
    shares = weights[np.concatenate(tested)]
    rise = np.hstack(rises) * shares / shares.mean()
    name = "Accuracy lost" if said.proba is None else "Rise in log loss"
    if classes is None:
        name = "R-squared lost"
        rise /= np.cov(y.astype(float), aweights=weights, bias=True) or 1
    error = rise.std(axis=1) / np.sqrt(len(shares))
    table = pd.DataFrame({"mean": rise.mean(axis=1), "error": error}, frame.columns)
    return table.rename_axis(columns=name).sort_values("mean", ascending=False)


def _last_splits(
    selector: CVArchitectureSelector, index: pd.Index
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Recover training and held-out rows from the predictions, if the index allows."""
    numbers = pd.DataFrame(selector.predictions_)["split"]
    if index.is_unique:
        positions = index.get_indexer(numbers.index)
    elif index.equals(numbers.index):  # each row was predicted once, in their order
        positions = np.arange(len(index))
    else:
        return []
    if (positions < 0).any():
        raise ValueError("X must be the rows that the selector was fitted on.")
    has_times = selector.time is not None and selector.time is not False
    in_order = is_forecast(selector.cv, has_times)
    splits = []
    for number in np.unique(numbers)[::-1][:_MOST_FITS]:
        hidden = numbers >= number if in_order else numbers == number
        train = np.setdiff1d(np.arange(len(index)), positions[hidden])
        splits.append((train, positions[numbers == number]))
    return splits
