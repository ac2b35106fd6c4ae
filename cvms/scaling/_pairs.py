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
_LANES = 8  # float64 in a cache line, and in the widest vector
_POWER_STEPS, _GUTTMAN_STEPS, _RELAXATION = 20, 12, 1.8


@kernel(fastmath=REORDER)
def tally(values: np.ndarray) -> tuple[float, int]:
    """Sum and count the values that are not NaN."""
    total, count = 0.0, 0
    for pair in range(len(values)):
        known = values[pair] == values[pair]
        total += values[pair] if known else 0.0
        count += known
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


@kernel()
def _workspace(x: np.ndarray) -> np.ndarray:
    """Return x above as many rows of zeros and one more, all in whole cache lines.

    Loops over such rows have no scalar remainder, and no vector straddles two lines.
    """
    n_rows, width = 2 * len(x) + 1, -(-x.shape[1] // _LANES) * _LANES
    room = np.zeros(n_rows * width + _LANES)
    offset = -(np.intp(room.ctypes.data) // room.itemsize) % _LANES
    rows = room[offset : offset + n_rows * width].reshape(n_rows, width)
    _copy(x, rows, len(x), x.shape[1])
    return rows


@kernel()
def _copy(source: np.ndarray, target: np.ndarray, n_rows: int, n_columns: int) -> None:
    for i in range(n_rows):
        for j in range(n_columns):
            target[i, j] = source[i, j]


@kernel(fastmath=REORDER, forceinline=True, _nrt=False)
def _squared_distances(x: np.ndarray, i: int, start: uintp, out: np.ndarray) -> None:
    """Write the squared distances from object i to those from `start` on."""
    here, stop = x[0, i], uintp(len(out))
    for j in range(start, stop):
        out[j] = (x[0, j] - here) * (x[0, j] - here) + _TINY
    for axis in range(1, len(x)):
        here = x[axis, i]
        for j in range(start, stop):
            out[j] += (x[axis, j] - here) * (x[axis, j] - here)


@kernel(forceinline=True, _nrt=False)
def _cell(values: np.ndarray, n: int, i: int, j: uintp, otherwise: float) -> float:
    """Return the value of objects i and j, if ``i < j < n``."""
    column = j - uintp(i + 1)
    row = uintp(i * (2 * n - i - 1) // 2)
    return values[row + column] if column < uintp(n - i - 1) else otherwise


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
        _squared_distances(x, i, uintp(i + 1), row)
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
) -> tuple[float, float]:
    """Return ``sum w e^2`` and ``sum w e d``, for errors ``e = d - factor * target``.

    Write half the gradient of the first: ``(V - B(X)) X`` in the notation of SMACOF.
    """
    k, n = x.shape
    work = _workspace(x)
    x, forces, row = work[:k], work[k:], work[-1]
    total, excess, stop = 0.0, 0.0, uintp(len(row))
    for i in range(n - 1):
        start = uintp((i + 1) // _LANES * _LANES)
        _squared_distances(x, i, start, row)
        for j in range(start, stop):
            inverse = _inverse_root(row[j])
            distance = row[j] * inverse
            error = distance - factor * _cell(targets, n, i, j, np.nan)
            error = error if error == error else 0.0
            force = error if weights is None else error * _cell(weights, n, i, j, 0.0)
            total += force * error
            excess += force * distance
            row[j] = force * inverse
        for axis in range(k):
            here, reaction = x[axis, i], 0.0
            for j in range(start, stop):
                push = row[j] * (x[axis, j] - here)
                forces[axis, j] += push
                reaction += push
            forces[axis, i] -= reaction
    _copy(forces, gradient, k, n)
    return total, excess


@kernel(fastmath=REORDER)
def multiply_squares(values: np.ndarray, x: np.ndarray, product: np.ndarray) -> None:
    """Multiply x by the matrix of squared values, with 1 for a missing one."""
    k, n = x.shape
    work = _workspace(x)
    x, sums, row = work[:k], work[k:], work[-1]
    stop = uintp(len(row))
    for i in range(n - 1):
        start = uintp((i + 1) // _LANES * _LANES)
        for j in range(start, stop):
            value = _cell(values, n, i, j, 0.0)
            row[j] = value * value if value == value else 1.0
        for axis in range(k):
            here, total = x[axis, i], 0.0
            for j in range(start, stop):
                sums[axis, j] += row[j] * here
                total += row[j] * x[axis, j]
            sums[axis, i] += total
    _copy(sums, product, k, n)


@kernel()
def quick_stress(
    rows: np.ndarray, noise: np.ndarray, curvature: np.ndarray
) -> np.ndarray:
    """Return the squared stress-1 of a rough map of each row of values with mean 1.

    A permutation test needs the same effort for every row, not the minimum. So `noise`
    is turned towards the classical axes by a fixed number of power iterations, and then
    takes a fixed number of over-relaxed Guttman steps (de Leeuw and Heiser 1980).
    `curvature` bounds each object's part of the Laplacian V.
    """
    k, n = noise.shape
    stresses, change = np.empty(len(rows)), np.empty((k, n))
    for row in range(len(rows)):
        x = noise.copy()
        for _ in range(_POWER_STEPS):
            _orthonormalize(x)
            multiply_squares(rows[row], x, change)
            for axis in range(k):
                for i in range(n):  # the shift keeps negative roots from winning
                    x[axis, i] = x[axis, i] * np.sqrt(n) - change[axis, i] / 2
        _orthonormalize(x)
        rescale(x.reshape(-1), None, np.sqrt(n / k / 2))
        for _ in range(_GUTTMAN_STEPS):
            loss, excess = raw_stress(x, rows[row], 1.0, None, change)
            for axis in range(k):
                for i in range(n):
                    x[axis, i] -= _RELAXATION * change[axis, i] / curvature[i]
        norm = rescale(rows[row], None, 1.0)
        stresses[row] = (loss - excess * excess / (norm - loss + 2 * excess)) / norm
    return stresses


@kernel(fastmath=REORDER)
def _orthonormalize(x: np.ndarray) -> None:
    """Centre the axes of a map, and make them orthogonal and of length 1."""
    k, n = x.shape
    for axis in range(k):
        mean = tally(x[axis])[0] / n
        for i in range(n):
            x[axis, i] -= mean
        for other in range(axis):
            overlap = 0.0
            for i in range(n):
                overlap += x[axis, i] * x[other, i]
            for i in range(n):
                x[axis, i] -= overlap * x[other, i]
        rescale(x[axis], None, 1 / np.sqrt(rescale(x[axis], None, 1.0) + _TINY))
