"""The scales, which say how the distances in a map may relate to the data."""

from typing import Protocol

import numpy as np

from cvms._compile import REORDER, kernel
from cvms.scaling._pairs import rescale, tally

# Bounds on c times the variance of the data.
_MOST_CONVEX, _MOST_CONCAVE = -1.0, 2.0
_GAUSS_NEWTON_STEPS = 20


class Scale(Protocol):
    """A regression of condensed distances on the values that it was made from."""

    def fit(self, distances: np.ndarray) -> float:
        """Overwrite distances with their fit; return its weighted sum of squares."""

    def knots(self, disparities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return rising values, and their disparities in the last fit."""


class Interval:
    """Any line that does not fall."""

    def __init__(
        self, values: np.ndarray, weights: np.ndarray | None, mass: float
    ) -> None:
        self._weights = weights
        self._ends = np.array([np.nanargmin(values), np.nanargmax(values)])
        self._lowest, self._highest = values[self._ends]
        weighted = values if weights is None else values * weights
        self._z = values - weighted.sum(where=~np.isnan(values)) / mass
        spread = np.sqrt(rescale(self._z, weights, 1.0) / mass)
        rescale(self._z, weights, 1 / spread if spread > 1e-12 else 0.0)

    def fit(self, distances: np.ndarray) -> float:
        return _fit_line(distances, self._weights, self._z)

    def knots(self, disparities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        low, high = disparities[self._ends]
        slope = (high - low) / (self._highest - self._lowest or 1.0)
        levels = np.array([0.0, 1.0])
        return levels, low + slope * (levels - self._lowest)


@kernel(fastmath=REORDER)
def _fit_line(values: np.ndarray, weights: np.ndarray | None, z: np.ndarray) -> float:
    """Regress on `z`, which has the weighted mean 0 and variance 1."""
    mass = level = slope = 0.0
    for pair in range(len(values)):
        weight = 1.0 if weights is None else weights[pair]
        seen = z[pair] == z[pair]
        mass += weight if seen else 0.0
        level += weight * values[pair] if seen else 0.0
        slope += weight * values[pair] * z[pair] if seen else 0.0
    level, slope = level / mass, max(slope / mass, 0.0)
    for pair in range(len(values)):
        values[pair] = level + slope * z[pair]
    return mass * (level * level + slope * slope)


class Smooth:
    """The curve ``y = a + bend(d, c)``, from distances d to values y.

    Unlike the other scales it is fitted in the units of the data, where the noise is.
    The offset a lies between 0 and the smallest value. Each map gets its own best a and
    c, so the gradient needs no terms for them (variable projection; Golub and Pereyra
    1973).
    """

    def __init__(self, values: np.ndarray, weights: np.ndarray | None) -> None:
        self.values, self._weights = values.copy(), weights
        self.curve = np.zeros(2)  # a and c
        total, count = tally(values)
        variance = rescale(values, None, 1.0) / count - (total / count) ** 2
        bounds = np.divide([_MOST_CONVEX, _MOST_CONCAVE], max(variance, 1e-6))
        self._bounds = np.array([[0.0, np.fmin.reduce(values)], bounds])

    def fit(self, distances: np.ndarray) -> float:
        """Return the sum of squared errors; leave targets that have its gradient."""
        _fit_curve(distances, self.values, self._weights, self._bounds, self.curve)
        return _linearize(distances, self.values, self._weights, self.curve)


@kernel(fastmath=REORDER, forceinline=True, _nrt=False)
def bend(d: float, c: float) -> tuple[float, float, float]:
    """Return ``d / sqrt(1 + c d^2)``, and its derivatives by d and by c.

    For negative c, which bends upwards, it is ``d sqrt(1 - c d^2)``.
    """
    square = 1 + abs(c) * d * d
    root = 1 / np.sqrt(square)
    if c >= 0:
        return d * root, root * root * root, -0.5 * (d * root) ** 3
    return d * square * root, (2 * square - 1) * root, -0.5 * d * d * d * root


@kernel()
def bend_all(distances: np.ndarray, c: float) -> np.ndarray:
    """Return the value of `bend` for each distance."""
    bent = np.empty(len(distances))
    for p in range(len(distances)):
        bent[p] = bend(distances[p], c)[0]
    return bent


@kernel(fastmath=REORDER)
def _fit_curve(
    d: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray | None,
    bounds: np.ndarray,
    curve: np.ndarray,
) -> None:
    """Solve for a, and take Gauss-Newton steps in c from its last value."""
    c = curve[1]
    for _ in range(_GAUSS_NEWTON_STEPS):
        mass = e = ee = q = qq = qe = 0.0  # sums of errors e and derivatives q
        for p in range(len(d)):
            value, _, by_c = bend(d[p], c)
            error, weight = y[p] - value, 1.0 if weights is None else weights[p]
            if error == error:
                mass += weight
                e, ee = e + weight * error, ee + weight * error * error
                q, qq = q + weight * by_c, qq + weight * by_c * by_c
                qe += weight * by_c * error
        a = min(max(e / mass, bounds[0, 0]), bounds[0, 1])
        curve[0], curve[1] = a, c
        step = (qe - a * q) / (qq - (q * q / mass if a == e / mass else 0.0) + 1e-30)
        reach = 0.2 + abs(c) / 2
        c = min(max(c + min(max(step, -reach), reach), bounds[1, 0]), bounds[1, 1])
        gain = (c - curve[1]) * (qe - a * q)
        if gain <= 1e-8 * (ee - 2 * a * e + mass * a * a) + 1e-20:
            break


@kernel(fastmath=REORDER)
def _linearize(
    d: np.ndarray, y: np.ndarray, weights: np.ndarray | None, curve: np.ndarray
) -> float:
    a, c, total = curve[0], curve[1], 0.0
    for p in range(len(d)):
        value, slope, _ = bend(d[p], c)
        error, weight = a + value - y[p], 1.0 if weights is None else weights[p]
        total += weight * error * error if error == error else 0.0
        d[p] -= slope * error
    return total
