"""Compiled passes over all pairs of objects.

Values of pairs are condensed, as by SciPy's `squareform`, with NaN for a missing one.
A map is (n_components, n_objects), so that objects lie along the vector lanes. Indices
are unsigned because numba's test for a negative index keeps a loop from vectorising.
"""

import numpy as np
from numpy import uintp

from cvms._compile import REORDER, kernel

# Added to squared distances, which are near 1, so that coincident points divide safely.
_TINY = 1e-30


@kernel(fastmath=REORDER)
def condense(square: np.ndarray, values: np.ndarray) -> tuple[float, int]:
    """Copy the upper triangle to `values`; return the sum and count of what is there."""
    n, pair = uintp(len(square)), uintp(0)
    total, count = 0.0, 0
    for i in range(len(square)):
        for j in range(uintp(i + 1), n):
            value = values[pair] = square[i, j]
            total += value if value == value else 0.0
            count += value == value
            pair += uintp(1)
    return total, count


@kernel(fastmath=REORDER)
def rescale(values: np.ndarray, weights: np.ndarray | None, factor: float) -> float:
    """Multiply `values` in place; return their weighted sum of squares."""
    total = 0.0
    for pair in range(len(values)):
        value = values[pair] = values[pair] * factor
        weight = 1.0 if weights is None else weights[pair]
        total += weight * value * value if value == value else 0.0
    return total


@kernel(fastmath=REORDER, forceinline=True)
def _squared_distances(x: np.ndarray, i: int, out: np.ndarray) -> None:
    """Write the squared distances from object i to those after it."""
    first, n = uintp(i + 1), uintp(x.shape[1])
    here = x[0, i]
    for j in range(first, n):
        out[j] = (x[0, j] - here) * (x[0, j] - here) + _TINY
    for axis in range(1, len(x)):
        here = x[axis, i]
        for j in range(first, n):
            out[j] += (x[axis, j] - here) * (x[axis, j] - here)


@kernel(fastmath=REORDER, forceinline=True)
def _inverse_root(square: float) -> float:
    """Refine the float32 result to 1e-14, at a third of the cost of the float64 one."""
    guess = np.float64(np.float32(1) / np.sqrt(np.float32(square)))
    return guess * (1.5 - 0.5 * square * guess * guess)


@kernel(fastmath=REORDER)
def write_distances(x: np.ndarray, values: np.ndarray) -> None:
    """Overwrite `values` with the distances in a map, leaving missing pairs missing."""
    n, pair = uintp(x.shape[1]), uintp(0)
    row = np.empty(x.shape[1])
    for i in range(x.shape[1]):
        _squared_distances(x, i, row)
        for j in range(uintp(i + 1), n):
            values[pair] = row[j] * _inverse_root(row[j]) + 0.0 * values[pair]
            pair += uintp(1)


@kernel(fastmath=REORDER)
def raw_stress(
    x: np.ndarray,
    targets: np.ndarray,
    factor: float,
    weights: np.ndarray | None,
    gradient: np.ndarray,
) -> float:
    """Return ``sum w (d - factor * target)^2``, and write half of its gradient.

    That half is ``(V - B(X)) X`` in the notation of SMACOF.
    """
    n, pair = uintp(x.shape[1]), uintp(0)
    row = np.empty(x.shape[1])
    gradient[:] = 0.0
    total = 0.0
    for i in range(x.shape[1]):
        first = uintp(i + 1)
        _squared_distances(x, i, row)
        for j in range(first, n):
            inverse = _inverse_root(row[j])
            error = row[j] * inverse - factor * targets[pair]
            error = error if error == error else 0.0
            force = error if weights is None else error * weights[pair]
            total += force * error
            row[j] = force * inverse
            pair += uintp(1)
        for axis in range(len(x)):
            here, reaction = x[axis, i], 0.0
            for j in range(first, n):
                push = row[j] * (x[axis, j] - here)
                gradient[axis, j] += push
                reaction += push
            gradient[axis, i] -= reaction
    return total
