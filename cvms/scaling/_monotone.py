"""Isotonic regression, repeated on values that change little."""

import numpy as np
from numpy import uint32, uintp

from cvms._compile import REORDER, kernel
from cvms._isotonic import pool_violators

_CHUNK = 16  # the shortest stretch that is worth screening as one


class Blocks:
    """Room to regress as many values as `sums` holds, in place.

    Before `pool`, `sums` holds the values and `masses` any weights. After it, block b
    has the level ``sums[b] / masses[b]`` and stops at ``ends[b]``.
    """

    def __init__(self, sums: np.ndarray) -> None:
        size = len(sums)
        self.sums, self.masses, self.ends = sums, np.empty(size), np.empty(size, uint32)
        self._stretches = np.arange(1, size // _CHUNK + 2, dtype=uint32)
        np.minimum(self._stretches * uint32(4 * _CHUNK), size, out=self._stretches)

    def pool(self, weighted: bool) -> int:
        """Regress, and return the number of blocks."""
        weights = self.masses if weighted else None
        return _pool(self.sums, weights, self.masses, self.ends, self._stretches)


@kernel(fastmath=REORDER)
def _pool(
    y: np.ndarray,
    weights: np.ndarray | None,
    masses: np.ndarray,
    ends: np.ndarray,
    stretches: np.ndarray,
) -> int:
    """Cut the values into few pieces, pool those, and keep the blocks as `stretches`.

    A block can end only where the running sum lies below every chord across it. The
    chords of the last blocks rule out most places, without a branch to mispredict.
    """
    one = uintp(1)
    count = start = stretch = uintp(0)
    while start < len(y):
        stop = uintp(stretches[stretch])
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
        stretches[kept] = end = ends[block]
        if end >= last + _CHUNK:
            kept, last = kept + 1, end
    return n_blocks
