"""The scales, which turn distances into disparities: the closest values they allow."""

from typing import Protocol

import numpy as np

from cvms._compile import REORDER, kernel
from cvms.scaling._pairs import rescale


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
