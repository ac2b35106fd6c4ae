"""Turn distances into disparities: the closest values that a scale allows.

Each regression overwrites the condensed distances with its fit, and returns the
weighted sum of squares of that fit.
"""

from typing import NamedTuple

import numpy as np
from numpy import uint32, uintp

from cvms._compile import REORDER, kernel
from cvms._isotonic import pool_violators

_CHUNK = 16  # the shortest stretch that is worth screening as one
_NEWTON_STEPS = 40


class Blocks(NamedTuple):
    """Room for an isotonic regression that is repeated on slowly changing values."""

    sums: np.ndarray
    weights: np.ndarray
    ends: np.ndarray
    previous: np.ndarray  # some of the last regression's ends, up to the final one

    @classmethod
    def reserve(cls, room: np.ndarray) -> "Blocks":
        """Prepare to regress as many values as `room` holds."""
        size = len(room)
        previous = np.arange(1, size // _CHUNK + 2, dtype=uint32) * uint32(4 * _CHUNK)
        np.minimum(previous, size, out=previous)
        return cls(room, np.empty(size), np.empty(size, uint32), previous)


class Sequence(NamedTuple):
    """Pairs in rising order, for a regression that lines up every tied pair."""

    order: np.ndarray
    ties: np.ndarray  # (start, stop) in `order` of each run of equal dissimilarities
    keep_ties: bool
    blocks: Blocks


class Categories(NamedTuple):
    """Pairs in rising order, for primary ties too long to sort again and again."""

    order: np.ndarray
    bounds: np.ndarray  # category c is order[bounds[c] : bounds[c + 1]]
    limits: np.ndarray  # and its disparities lie from limits[c] to limits[c + 1]
    distances: np.ndarray
    blocks: Blocks


@kernel(fastmath=REORDER)
def fit_line(values: np.ndarray, weights: np.ndarray | None, z: np.ndarray) -> float:
    """Regress on a rising line in `z`, which has weighted mean 0 and variance 1."""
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


@kernel(fastmath=REORDER)
def fit_sequence(
    values: np.ndarray, weights: np.ndarray | None, sequence: Sequence
) -> float:
    """Regress on the order, after averaging or sorting the distances in each tie."""
    order, ties, keep_ties, blocks = sequence
    y = blocks.sums
    for p in range(len(order)):
        y[p] = values[order[p]]
    for tie in range(len(ties)):
        start, stop = ties[tie, 0], ties[tie, 1]
        if keep_ties:
            _average(y, weights, order, start, stop)
        else:
            sort_run(y, order, start, stop)
    if weights is not None:
        for p in range(len(order)):
            blocks.weights[p] = weights[order[p]]
    total, start = 0.0, uint32(0)
    for block in range(
        _fit_blocks(blocks, None if weights is None else blocks.weights)
    ):
        level = blocks.sums[block] / blocks.weights[block]
        total += level * blocks.sums[block]
        for p in range(start, blocks.ends[block]):
            values[order[p]] = level
        start = blocks.ends[block]
    return total


@kernel(fastmath=REORDER, forceinline=True)
def _average(
    y: np.ndarray, weights: np.ndarray | None, order: np.ndarray, start: int, stop: int
) -> None:
    total = mass = 0.0
    for p in range(start, stop):
        weight = 1.0 if weights is None else weights[order[p]]
        total += weight * y[p]
        mass += weight
    for p in range(start, stop):
        y[p] = total / mass


@kernel(forceinline=True)
def sort_run(y: np.ndarray, order: np.ndarray, start: int, stop: int) -> None:
    """Sort a stretch of `y`, and `order` with it, by Shell's method."""
    gap = 1
    while gap < (stop - start) // 24:
        gap = 3 * gap + 1
    while gap > 0:
        for p in range(start + gap, stop):
            value, pair = y[p], order[p]
            while p >= start + gap and y[p - gap] > value:
                y[p], order[p] = y[p - gap], order[p - gap]
                p -= gap
            y[p], order[p] = value, pair
        gap //= 3


@kernel(fastmath=REORDER)
def _fit_blocks(blocks: Blocks, weights: np.ndarray | None) -> int:
    """Regress the values in `blocks.sums`, in place; return the number of blocks.

    A block can end only where the running sum lies below every chord across it. The
    chords of the previous blocks rule out most places, without a branch to mispredict.
    """
    y, masses, ends, previous = blocks
    one = uintp(1)
    count = start = stretch = uintp(0)
    while start < len(y):
        stop = uintp(previous[stretch])
        total = mass = 0.0
        for p in range(start, stop):
            weight = 1.0 if weights is None else weights[p]
            total += weight * y[p]
            mass += weight
        mean = total / mass
        first, below, mass = count, 0.0, 0.0
        for p in range(start, stop):
            weight = 1.0 if weights is None else weights[p]
            below += weight * (y[p] - mean)
            mass += weight
            rising = y[p] < y[min(p + one, stop - one)]
            y[count], masses[count], ends[count] = below, mass, p + one
            count += uintp((below < 0) & rising)
        count += one
        below = mass = 0.0
        for p in range(first, count):  # from running sums to those of each piece
            weight, excess = masses[p] - mass, y[p] - below
            below, mass = y[p], masses[p]
            y[p], masses[p] = excess + mean * weight, weight
        start, stretch = stop, stretch + one
    n_blocks = pool_violators(y, masses, ends, np.intp(count))
    kept = last = 0
    for block in range(n_blocks):
        previous[kept] = end = ends[block]
        if end >= last + _CHUNK:
            kept, last = kept + 1, end
    return n_blocks


@kernel(fastmath=REORDER)
def fit_categories(
    values: np.ndarray, weights: np.ndarray | None, categories: Categories
) -> float:
    """Regress on the order with primary ties, without sorting within them.

    The fit is each distance clipped to the limits of its category. Newton's method
    finds the limits, starting from the last ones.
    """
    order, bounds, limits, y, _ = categories
    for p in range(len(order)):
        y[p] = values[order[p]]
    for step in range(_NEWTON_STEPS):
        # Whole steps could cycle, in principle; half steps break the cycle.
        if _move_limits(categories, weights, 1.0 if step < 20 else 0.5) < 1e-13:
            break
    total = 0.0
    for c in range(len(bounds) - 1):
        low, high = limits[c], limits[c + 1]
        for p in range(bounds[c], bounds[c + 1]):
            fit = values[order[p]] = min(max(y[p], low), high)
            total += fit * fit * (1.0 if weights is None else weights[order[p]])
    return total


@kernel(fastmath=REORDER)
def _move_limits(
    categories: Categories, weights: np.ndarray | None, share: float
) -> float:
    """Move each limit to the mean of the distances that it clips, keeping their order.

    Return the mean square by which the clipped values have moved.
    """
    order, bounds, limits, y, blocks = categories
    total = mass = 0.0
    for c in range(len(bounds) - 1):
        low, high = limits[c], limits[c + 1]
        above = mass_above = 0.0
        for p in range(bounds[c], bounds[c + 1]):
            weight = 1.0 if weights is None else weights[order[p]]
            under, over = weight * (y[p] < low), weight * (y[p] > high)
            total += under * (y[p] - low)
            mass += under
            above += over * (y[p] - high)
            mass_above += over
        if c > 0:
            mass += 1e-6  # holds a limit that clips nothing in its place
            blocks.sums[c - 1], blocks.weights[c - 1] = low + total / mass, mass
        total, mass = above, mass_above
    moved, start = 0.0, uint32(0)
    for block in range(_fit_blocks(blocks, blocks.weights)):
        level, stop = blocks.sums[block] / blocks.weights[block], blocks.ends[block]
        mass = blocks.weights[block] / (stop - start)
        for c in range(start + 1, stop + 1):
            moved += mass * (level - limits[c]) * (level - limits[c])
            limits[c] += share * (level - limits[c])
        start = stop
    return moved / len(y)
