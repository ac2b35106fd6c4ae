"""The stress of one matrix of dissimilarities, as a function of the map."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial.distance import pdist, squareform

from cvms.scaling._descent import Terms, evaluate
from cvms.scaling._pairs import condense, rescale
from cvms.scaling._placement import Conversion
from cvms.scaling._ranking import Ranking


@dataclass(frozen=True, eq=False)
class Outcome:
    """A fitted map of one matrix, in the units of the data."""

    embedding: np.ndarray
    stress: float
    targets: np.ndarray  # condensed disparities, as multiples of `unit`
    unit: float
    weights: np.ndarray | None
    conversion: Conversion

    def disparities(self) -> np.ndarray:
        """Return the disparities as a square matrix."""
        square = squareform(self.targets)
        square *= self.unit
        return square

    def errors(self) -> np.ndarray:
        """Return each object's part of the squared stress."""
        squares = pdist(self.embedding / self.unit)
        squares -= self.targets
        squares *= squares
        if self.weights is not None:
            squares *= self.weights
        squares[np.isnan(squares)] = 0
        return shares(sum_by_object(squares)) * self.stress**2


class Stress:
    """One matrix, condensed and divided by its mean, `unit`.

    A pair that is missing or has no weight is NaN in `values`, which an ordinal or
    interval scale goes on to overwrite with disparities.
    """

    def __init__(self, D: np.ndarray, weights: np.ndarray | None) -> None:
        self.n = n = len(D)
        self.values = np.empty(n * (n - 1) // 2)
        frozen = D.view()
        frozen.flags.writeable = False  # one compiled version serves every input
        total, self.count = condense(frozen, self.values)
        if weights is not None:
            self.values[weights == 0] = np.nan
            known = ~np.isnan(self.values)
            total, self.count = self.values.sum(where=known), int(known.sum())
            weights = np.where(known, weights, 0.0)
            weights /= weights.max() or 1.0
        if not 0 < total < np.inf:
            raise ValueError(
                "There is nothing to map: every dissimilarity is zero, missing or "
                "without weight, or their sum is too large for a float."
            )
        self.weights, self.unit = weights, total / self.count
        self.norm = rescale(self.values, weights, 1 / self.unit)
        self.terms = Terms(self.values, weights, self.norm)
        self._ranking: Ranking | None = None

    @cached_property
    def degrees(self) -> np.ndarray:
        """Each object's sum of weights."""
        if self.weights is not None:
            return sum_by_object(self.weights)
        if self.count < len(self.values):
            return self.observed().sum(axis=1, dtype=np.float64)
        return np.full(self.n, self.n - 1.0)

    @cached_property
    def curvature(self) -> float:
        """A bound on the largest eigenvalue of V, so its inverse is a safe step."""
        return min(self.n, 2 * self.degrees.max())

    @property
    def size(self) -> float:
        """The weighted root mean square of the data."""
        return self.unit * np.sqrt(2 * self.norm / self.degrees.sum())

    def observed(self) -> np.ndarray:
        """Return a square matrix that is true for the pairs that count."""
        return squareform(self.values == self.values)

    def set_scale(self, scale: str, ties: str) -> None:
        """Let the disparities be any rising line or function of the values."""
        if scale == "ordinal":
            self._ranking = ranking = Ranking(
                self.values, self.count, ties == "secondary"
            )
            self.terms = self.terms._replace(
                sequence=ranking.sequence, categories=ranking.categories
            )
        elif scale == "interval":
            self._ends = np.array(
                [np.nanargmin(self.values), np.nanargmax(self.values)]
            )
            self._range = self.values[self._ends]
            self.terms = self.terms._replace(line=self._standardized())

    def _standardized(self) -> np.ndarray:
        mass = self.degrees.sum() / 2
        weighted = self.values if self.weights is None else self.values * self.weights
        z = self.values - weighted.sum(where=~np.isnan(weighted)) / mass
        spread = np.sqrt(rescale(z, self.weights, 1.0) / mass)
        rescale(z, self.weights, 1 / spread if spread > 1e-12 else 0.0)
        return z

    def evaluate(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the raw stress of a map and half its gradient; update `values`."""
        gradient = np.empty(x.shape)
        return evaluate(np.ascontiguousarray(x), gradient, *self.terms), gradient

    def majorize(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the squared stress of a map, and the Guttman step from it."""
        raw, gradient = self.evaluate(x)
        return raw / self.norm, x - gradient / self.curvature

    def finish(self, x: np.ndarray, raw: float, gradient: np.ndarray) -> Outcome:
        """Sum up the map that was evaluated last, at its best size."""
        # By Euler's theorem this is sum w d (d - disparity), which gives sum w d^2.
        excess = np.vdot(x, gradient)
        squares = self.norm - raw + 2 * excess
        stress = np.sqrt(max(raw - excess**2 / squares, 0.0) / self.norm)
        embedding = np.multiply(x.T, self.unit * (1 - excess / squares), order="C")
        unit = self.unit * np.sqrt(self.norm / rescale(self.values, self.weights, 1.0))
        levels, low, high = self._knots()
        conversion = Conversion(levels * self.unit, low * unit, high * unit)
        return Outcome(
            embedding, float(stress), self.values, unit, self.weights, conversion
        )

    def _knots(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return some values, with the lowest and highest disparity of each."""
        if self._ranking is not None:
            return self._ranking.levels, *self._ranking.ranges(self.values)
        levels = line = np.array([0.0, 1.0])
        if self.terms.line is not None and np.ptp(self._range) > 0:
            low, high = self.values[self._ends]
            line = low + (levels - self._range[0]) * (high - low) / np.ptp(self._range)
        return levels, line, line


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
