"""Data against what a map predicts: by class on held-out data, and pair by pair."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from cvms.plotting._display import BLUE, ORANGE, Display, fitted, legend
from cvms.proximity import as_proximities, positions

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from cvms.order import OrderTestResult

MAX_POINTS = 20_000  # more add weight to the file and nothing to the picture


@dataclass(eq=False)
class OrderDisplay(Display):
    """Held-out observations against their predicted classes, with the isotonic fit.

    This is Heiser and Meulman's Figure 4. A map that predicts well gives a steep
    staircase with the observations close around it.

    Parameters
    ----------
    classes : ndarray of shape (n_observations,)
        The class of each observation's pair.
    values : ndarray of shape (n_observations,)
        The observations. Of more than 20,000, a random sample is drawn.
    result : OrderTestResult
        The test of those classes on those values.

    Examples
    --------
    >>> from cvms import OrderHypothesisValidator
    >>> from cvms.datasets import load_fisher
    >>> validator = OrderHypothesisValidator(input="counts").fit(load_fisher())
    >>> OrderDisplay.from_estimator(validator).figure_.savefig("order.png")
    """

    classes: np.ndarray
    values: np.ndarray
    result: OrderTestResult

    @classmethod
    def from_estimator(cls, validator: Any, *, ax: Axes | None = None) -> Self:
        """Plot the chosen map of a fitted validator on its first split."""
        held_out = fitted(validator, "held_out_")
        return cls(held_out.classes, held_out.values, held_out.result).plot(ax)

    def _draw(self, ax: Axes) -> None:
        shown, result = _sample(len(self.values)), self.result
        jitter = np.random.default_rng(0).uniform(-0.28, 0.28, len(shown))
        dots = _scatter(ax, self.classes[shown] + jitter, self.values[shown])
        classes = np.asarray(result.classes)
        between = (classes[1:] + classes[:-1]) / 2
        edges = np.r_[classes[0] - 0.5, between, classes[-1] + 0.5]
        steps = ax.stairs(
            result.fitted_means, edges, baseline=None, color=ORANGE, lw=2, zorder=3
        )
        (means,) = ax.plot(classes, result.observed_means, "Dk", ms=3, zorder=4)
        ax.locator_params(axis="x", integer=True)
        ax.set_xlim(edges[0], edges[-1])
        ax.set_xlabel("Predicted class, closest pairs first")
        ax.set_ylabel("Held-out dissimilarity")
        fit = f"isotonic fit, Ē² = {result.statistic:.2f}"
        legend(ax, [(dots, "observed"), (means, "class mean"), (steps, fit)])


@dataclass(eq=False)
class ShepardDisplay(Display):
    """A map's distances against the dissimilarities that it was fitted to.

    Parameters
    ----------
    dissimilarities, distances : ndarray of shape (n_pairs,)
        The data and the map's distances, pair by pair.
    disparities : ndarray of shape (n_pairs,), optional
        The transformed data that the map aimed at, drawn as a line.

    Examples
    --------
    >>> from cvms import SMACOF
    >>> D = [3, 4, 5, 5, 4, 3]
    >>> ShepardDisplay.from_estimator(SMACOF().fit(D), D).distances.round(2)
    array([3., 4., 5., 5., 4., 3.])
    """

    dissimilarities: np.ndarray
    distances: np.ndarray
    disparities: np.ndarray | None = None

    @classmethod
    def from_estimator(
        cls, estimator: Any, D: Any = None, *, ax: Axes | None = None
    ) -> Self:
        """Plot a fitted map against `D`, or a fitted validator against its own data.

        Objects are matched by label, and several matrices are averaged. Of more than
        20,000 pairs, a random sample is drawn.
        """
        points = np.asarray(fitted(estimator, "embedding_"))
        if D is None and (D := getattr(estimator, "dissimilarities_", None)) is None:
            raise ValueError("The estimator does not keep its data; pass them as D.")
        matrix = _in_map_order(D, estimator)
        i, j = _observed_pairs(matrix)
        distances = np.linalg.norm(points[i] - points[j], axis=1)
        chosen = getattr(estimator, "best_estimator_", estimator)
        aims, disparities = np.asarray(getattr(chosen, "disparities_", [])), None
        if aims.ndim == 2:  # a validator leaves empty categories out of the fit
            row = np.isfinite(points).all(axis=1).cumsum() - 1
            disparities = aims[row[i], row[j]]
        return cls(matrix[i, j], distances, disparities).plot(ax)

    def _draw(self, ax: Axes) -> None:
        entries = [(_scatter(ax, self.dissimilarities, self.distances), "pairs")]
        if self.disparities is not None:
            order = np.lexsort((self.disparities, self.dissimilarities))
            x, y = self.dissimilarities[order], self.disparities[order]
            entries.append((ax.plot(x, y, color=ORANGE, lw=2)[0], "disparities"))
        ax.set(xlabel="Dissimilarity", ylabel="Distance in the map")
        legend(ax, entries)


def _in_map_order(D: Any, estimator: Any) -> np.ndarray:
    data, n_objects = as_proximities(D), len(estimator.embedding_)
    stack = data.values
    if stack.shape[1] != n_objects:
        raise ValueError(f"D has {stack.shape[1]} objects and the map {n_objects}.")
    matrix = stack[0]
    if len(stack) > 1:
        matrix = np.ma.masked_invalid(stack).mean(axis=0).filled(np.nan)
    if data.labels is None:
        return matrix
    order = positions(getattr(estimator, "labels_", data.labels), data.labels, "D")
    return matrix if order == sorted(order) else matrix[np.ix_(order, order)]


def _sample(n: int) -> np.ndarray:
    if n <= MAX_POINTS:
        return np.arange(n)
    return np.random.default_rng(0).choice(n, MAX_POINTS, replace=False)


def _observed_pairs(D: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sample the pairs that have a value, without listing the indices of them all."""
    seen = [~np.isnan(row[i + 1 :]) for i, row in enumerate(D)]
    starts = np.cumsum([0, *map(np.count_nonzero, seen)])
    picks = np.sort(_sample(starts[-1]))
    by_row = np.split(picks, picks.searchsorted(starts[1:-1]))
    columns = [
        i + 1 + np.flatnonzero(seen[i])[picked - starts[i]]
        for i, picked in enumerate(by_row)
    ]
    return starts.searchsorted(picks, side="right") - 1, np.concatenate(columns)


def _scatter(ax: Axes, x: np.ndarray, y: np.ndarray) -> Any:
    """Draw dots that shrink and fade as they crowd; return a key for the legend."""
    crowding = np.sqrt(max(len(x), 100) / 100)
    size, alpha = max(18 / crowding, 3), max(0.7 / np.sqrt(crowding), 0.2)
    ax.scatter(x, y, size, BLUE, alpha=alpha, lw=0, rasterized=len(x) > 1000)
    return ax.scatter([], [], 18, BLUE, alpha=0.7, lw=0)
