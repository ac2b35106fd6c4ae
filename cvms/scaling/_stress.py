"""The stress of one matrix of dissimilarities, as a function of the map.

Raw stress is ``sum w (d - t)^2`` over the pairs, for distances d and disparities t that
keep the sum of squares of the data. At the map's best size, its share of that sum is
the square of Kruskal's (1964) stress-1.
"""

from dataclasses import dataclass
from functools import cached_property
from math import sqrt

import numpy as np
from scipy.spatial.distance import pdist, squareform

from cvms.scaling._ordinal import ordinal
from cvms.scaling._pairs import raw_stress, rescale, tally, write_distances
from cvms.scaling._placement import Conversion
from cvms.scaling._scales import Interval, Scale, Smooth

_ONE = np.ones(1)  # the one knot of a ratio scale
_STEEPEST = 2  # the slope of a smooth scale that a Guttman step allows for


class Evaluation:
    """The squared stress of a map as it is, and after resizing it by `best_size`.

    `loss` and `excess` are the sums that `raw_stress` returns, for disparities whose
    weighted sum of squares is 1. `best_loss` is the square of stress-1.
    """

    __slots__ = "best_loss", "best_size", "loss"

    def __init__(self, loss: float, excess: float) -> None:
        squares = max(1 - loss + 2 * excess, 1e-300)  # of the distances
        self.loss, self.best_size = loss, 1 - excess / squares
        self.best_loss = max(loss - excess * excess / squares, 0.0)


@dataclass(frozen=True, eq=False)
class Solution:
    """A fitted map of one matrix, in the units of the data."""

    embedding: np.ndarray
    stress: float
    targets: np.ndarray  # condensed disparities, as multiples of `unit`
    unit: float
    weights: np.ndarray | None
    conversion: Conversion

    def disparities(self) -> np.ndarray:
        """Return the disparities as a square matrix."""
        radius = np.abs(self.embedding).max() / self.unit
        square = squareform(self.conversion.straighten(self.targets / radius))
        square *= self.unit * radius
        return square

    def errors(self) -> np.ndarray:
        """Return each object's part of the squared stress."""
        radius = np.abs(self.embedding).max()
        squares = self.conversion.bent(pdist(self.embedding / radius))
        squares *= radius / self.unit
        squares -= self.targets
        squares *= squares
        if self.weights is not None:
            squares *= self.weights
        squares[np.isnan(squares)] = 0
        return shares(sum_by_object(squares)) * self.stress**2


class Stress:
    """One matrix, condensed and divided by its mean, `unit`.

    A pair that is missing or has no weight is NaN in `values`, which any scale but
    the ratio one goes on to overwrite with disparities. Each object has `counts` other
    pairs, whose weights add up to its `degrees`.
    """

    def __init__(self, values: np.ndarray, weights: np.ndarray | None = None) -> None:
        self.n = n = int(sqrt(2 * len(values))) + 1
        self.values = values.copy()
        total, self.count = tally(self.values)
        if weights is not None:
            self.values[weights == 0] = np.nan
            known = ~np.isnan(self.values)
            total, self.count = self.values.sum(where=known), int(known.sum())
            weights = weights * known
            weights /= weights.max() or 1.0
        if not 0 < total < np.inf:
            raise ValueError(
                "There is nothing to map: every dissimilarity is zero, missing or "
                "without weight, or their sum is too large for a float."
            )
        self.weights, self.unit = weights, total / self.count
        self.norm = rescale(self.values, weights, 1 / self.unit)
        self.scale: Scale | Smooth | None = None  # None is the ratio scale
        if self.count < len(self.values):
            self.counts = self.observed().sum(axis=1)
        else:
            self.counts = np.full(n, n - 1)
        self.degrees = self.counts if weights is None else sum_by_object(weights)

    @cached_property
    def curvature(self) -> float:
        """A bound on the largest eigenvalue of V, so its inverse is a safe step."""
        steepest = _STEEPEST if isinstance(self.scale, Smooth) else 1
        return steepest**2 * min(self.n, 2 * self.degrees.max())

    @property
    def size(self) -> float:
        """The weighted root mean square of the data."""
        return self.unit * np.sqrt(2 * self.norm / self.degrees.sum())

    def observed(self) -> np.ndarray:
        """Return a square matrix that is true for the pairs that count."""
        return squareform(self.values == self.values, checks=False)

    def set_scale(self, scale: str, ties: str) -> None:
        """Let the disparities be any rising line, curve or function of the values."""
        if scale == "ordinal":
            keep_ties = ties == "secondary"
            self.scale = ordinal(self.values, self.weights, self.count, keep_ties)
        elif scale == "interval":
            self.scale = Interval(self.values, self.weights, self.degrees.sum() / 2)
        elif scale == "smooth":
            self.scale = Smooth(self.values, self.weights)

    def evaluate(self, x: np.ndarray, gradient: np.ndarray) -> Evaluation:
        """Judge a map by its best disparities; write half the raw stress's gradient."""
        factor = 1.0
        if self.scale is not None:
            write_distances(x, self.values)
        if isinstance(self.scale, Smooth):  # its errors are in the units of the data
            loss = self.scale.fit(self.values)
            raw_stress(x, self.values, factor, self.weights, gradient)
            return Evaluation(loss / self.norm, 0.0)
        if self.scale is not None:
            factor = sqrt(self.norm / self.scale.fit(self.values))
        raw, excess = raw_stress(x, self.values, factor, self.weights, gradient)
        return Evaluation(raw / self.norm, excess / self.norm)

    def majorize(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the squared stress of a map, and the Guttman step from it."""
        gradient = np.empty(x.shape)
        value = self.evaluate(np.ascontiguousarray(x), gradient)
        return value.loss, x - gradient / self.curvature

    def finish(self, x: np.ndarray, value: Evaluation | None = None) -> Solution:
        """Sum up a map at its best size. Give its `value` if it was evaluated last."""
        value = value or self.evaluate(np.ascontiguousarray(x), np.empty(x.shape))
        embedding = np.multiply(x.T, self.unit * value.best_size, order="C")
        unit, levels, disparities, curvature = self.unit, _ONE, _ONE, 0.0
        if isinstance(self.scale, Smooth):
            offset, c = self.scale.curve
            np.subtract(self.scale.values, offset, out=self.values)
            disparities = np.array([0.0, 1e6])  # a line of slope 1, beyond any value
            levels, curvature = offset + disparities, c * np.abs(x).max() ** 2
        elif self.scale is not None:
            unit *= sqrt(self.norm / rescale(self.values, self.weights, 1.0))
            levels, disparities = self.scale.knots(self.values)
        conversion = Conversion(levels * self.unit, disparities * unit, curvature)
        stress = sqrt(value.best_loss)
        return Solution(embedding, stress, self.values, unit, self.weights, conversion)


def sum_by_object(values: np.ndarray) -> np.ndarray:
    """Add condensed values up by row, without making the square matrix."""
    n = int(np.ceil(np.sqrt(2 * len(values))))
    totals = np.zeros(n)
    for i in range(n - 1):
        row, values = values[: n - i - 1], values[n - i - 1 :]
        totals[i] += row.sum()
        totals[i + 1 :] += row
    return totals


def shares(parts: np.ndarray) -> np.ndarray:
    """Divide by the sum, unless that is zero."""
    return parts / (parts.sum() or 1.0)
