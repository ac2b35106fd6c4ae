"""The ordinal scale: disparities are any function of the data that does not fall.

This is Kruskal's (1964) monotone regression, ``min sum w (d - t)^2`` over the t that
follow the order of the data. The pairs are sorted once. Each regression then pools
adjacent violators, starting from the blocks of the last, since distances change little.
"""

import numpy as np
from numpy import uint32, uintp

from cvms._compile import REORDER, kernel
from cvms._isotonic import pool_violators
from cvms.scaling._scales import Scale

_LONG_TIE = 24  # where clipping to limits becomes cheaper than sorting
_MOST_KNOTS = 1024
_NEWTON_STEPS = 40
_CHUNK = 16  # the shortest stretch that is worth screening as one
# Values this close differ by rounding alone, as 0.1 + 0.2 and 0.3 do, and are tied.
ROUNDING = 1 + 1e-14
_FEW = 32  # so few values are sorted faster by insertion
_MOST_BUCKETS = 2048  # the places being written stay in the cache
_VALUES_PER_CALL = 5_000_000  # then Python gets its turn, and sees Ctrl-C


def ordinal(
    values: np.ndarray, weights: np.ndarray | None, count: int, keep_ties: bool
) -> Scale:
    """Return the regression that suits the ties among `count` known values."""
    y, order = sort_known(values, count)
    starts, stops = np.empty((2, count // 2), uint32)
    n_ties, n_long = _find_ties(y, starts, stops)
    if keep_ties or n_long <= count // 8:
        return _Sequence(y, order, weights, starts[:n_ties], stops[:n_ties], keep_ties)
    return _Categories(y, order, weights)


class _Sequence:
    """Regress on the order, after averaging or sorting the distances in each tie."""

    def __init__(
        self,
        y: np.ndarray,
        order: np.ndarray,
        weights: np.ndarray | None,
        starts: np.ndarray,
        stops: np.ndarray,
        keep_ties: bool,
    ) -> None:
        self._order, self._weights, self._keep_ties = order, weights, keep_ties
        self._starts, self._stops = starts, stops
        self._sample = _sample(len(y))
        self._levels, self._blocks = y[self._sample], Blocks(y)

    def fit(self, distances: np.ndarray) -> float:
        order, weights, blocks = self._order, self._weights, self._blocks
        _gather(distances, order, blocks.sums)
        if self._keep_ties:
            _average_runs(blocks.sums, weights, order, self._starts, self._stops)
        elif len(self._starts):
            sort_runs(blocks.sums, order, self._starts, self._stops)
        if weights is not None:
            _gather(weights, order, blocks.masses)
        count = blocks.pool(weights is not None)
        return _scatter(
            blocks.sums, blocks.masses, blocks.ends, count, order, distances
        )

    def knots(self, disparities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._levels, disparities[self._order[self._sample]]


class _Categories:
    """Regress with long primary ties, without sorting within them.

    Category c is ``order[bounds[c] : bounds[c + 1]]``, and its fit is each distance
    clipped to ``limits[c : c + 2]``. Newton's method finds the limits from the last.
    """

    def __init__(
        self, y: np.ndarray, order: np.ndarray, weights: np.ndarray | None
    ) -> None:
        self._y, self._order, self._bounds = y, order, _find_bounds(y)
        self._weights = None if weights is None else weights[order]
        self._mean_weight = 1.0 if weights is None else weights.sum() / len(y)
        levels = y[self._bounds[:-1]]
        self._sample = _sample(len(levels))
        self._levels = levels[self._sample]
        middles = (levels[:-1] + levels[1:]) / 2
        self._limits = np.concatenate([[0.0], middles, [np.inf]])
        self._blocks = Blocks(middles)

    def fit(self, distances: np.ndarray) -> float:
        y, limits, blocks = self._y, self._limits, self._blocks
        weights, bounds = self._weights, self._bounds
        hold = 1e-6 * self._mean_weight  # keeps a limit that clips nothing in its place
        _gather(distances, self._order, y)
        for step in range(_NEWTON_STEPS):
            _propose(y, weights, bounds, limits, hold, blocks.sums, blocks.masses)
            count = blocks.pool(weighted=True)
            # Whole steps could cycle, in principle; half steps break the cycle.
            share = 1.0 if 2 * step < _NEWTON_STEPS else 0.5
            moved = _move(blocks.sums, blocks.masses, blocks.ends, count, share, limits)
            if moved < 1e-13 * self._mean_weight * len(y):
                break
        return _clip(y, weights, bounds, limits, self._order, distances)

    def knots(self, disparities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        limits = self._limits[self._sample[:, None] + [0, 1]].ravel()
        lowest, highest = np.fmin.reduce(disparities), np.fmax.reduce(disparities)
        return self._levels.repeat(2), limits.clip(lowest, highest)


def _sample(size: int) -> np.ndarray:
    """Spread indices evenly, from the first to the last."""
    count = min(size, _MOST_KNOTS)
    return np.arange(count) * (size - 1) // max(count - 1, 1)


@kernel()
def _find_ties(y: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> tuple[int, int]:
    """List where ties start and stop; count them, and the values in long ones."""
    n_ties = n_long = start = 0
    for p in range(1, len(y) + 1):
        if p == len(y) or y[p] > y[p - 1] * ROUNDING:
            if p - start > 1:
                starts[n_ties], stops[n_ties] = start, p
                n_ties += 1
                n_long += p - start if p - start > _LONG_TIE else 0
            start = p
    return n_ties, n_long


@kernel()
def _find_bounds(y: np.ndarray) -> np.ndarray:
    """Return where each distinct value starts, and where the last one stops."""
    bounds, count = np.empty(len(y) + 1, uint32), 1
    for p in range(1, len(y)):
        bounds[count] = p
        count += y[p] > y[p - 1] * ROUNDING
    bounds[0], bounds[count] = 0, len(y)
    return bounds[: count + 1]


@kernel()
def _gather(values: np.ndarray, order: np.ndarray, y: np.ndarray) -> None:
    """Do as `numpy.take`, which would first copy the order to wider integers."""
    for p in range(len(order)):
        y[p] = values[order[p]]


@kernel(fastmath=REORDER)
def _average_runs(
    y: np.ndarray,
    weights: np.ndarray | None,
    order: np.ndarray,
    starts: np.ndarray,
    stops: np.ndarray,
) -> None:
    for run in range(len(starts)):
        total = mass = 0.0
        for p in range(starts[run], stops[run]):
            weight = 1.0 if weights is None else weights[order[p]]
            total += weight * y[p]
            mass += weight
        for p in range(starts[run], stops[run]):
            y[p] = total / mass


@kernel()
def _scatter(
    sums: np.ndarray,
    masses: np.ndarray,
    ends: np.ndarray,
    count: int,
    order: np.ndarray,
    out: np.ndarray,
) -> float:
    """Give each pair the level of its block; return the weighted sum of squares."""
    total, start = 0.0, uint32(0)
    for block in range(count):
        level = sums[block] / masses[block]
        total += level * sums[block]
        for p in range(start, ends[block]):
            out[order[p]] = level
        start = ends[block]
    return total


@kernel(fastmath=REORDER)
def _propose(
    y: np.ndarray,
    weights: np.ndarray | None,
    bounds: np.ndarray,
    limits: np.ndarray,
    hold: float,
    means: np.ndarray,
    masses: np.ndarray,
) -> None:
    """Write the mean and the weight of the distances that each inner limit clips."""
    total = mass = 0.0
    for c in range(len(bounds) - 1):
        low, high = limits[c], limits[c + 1]
        above = mass_above = 0.0
        for p in range(bounds[c], bounds[c + 1]):
            weight = 1.0 if weights is None else weights[p]
            total += weight * min(y[p] - low, 0.0)
            mass += weight if y[p] < low else 0.0
            above += weight * max(y[p] - high, 0.0)
            mass_above += weight if y[p] > high else 0.0
        if c > 0:
            mass += hold
            means[c - 1], masses[c - 1] = low + total / mass, mass
        total, mass = above, mass_above


@kernel(fastmath=REORDER)
def _move(
    sums: np.ndarray,
    masses: np.ndarray,
    ends: np.ndarray,
    count: int,
    share: float,
    limits: np.ndarray,
) -> float:
    """Move the inner limits towards their blocks; return the weighted squared gaps."""
    moved, start = 0.0, 0
    for block in range(count):
        level, stop = sums[block] / masses[block], ends[block]
        mass = masses[block] / (stop - start)
        for c in range(start + 1, stop + 1):
            moved += mass * (level - limits[c]) * (level - limits[c])
            limits[c] += share * (level - limits[c])
        start = stop
    return moved


@kernel(fastmath=REORDER)
def _clip(
    y: np.ndarray,
    weights: np.ndarray | None,
    bounds: np.ndarray,
    limits: np.ndarray,
    order: np.ndarray,
    out: np.ndarray,
) -> float:
    """Give each pair its clipped distance; return the weighted sum of squares."""
    total = 0.0
    for c in range(len(bounds) - 1):
        low, high = limits[c], limits[c + 1]
        for p in range(bounds[c], bounds[c + 1]):
            fit = out[order[p]] = min(max(y[p], low), high)
            total += fit * fit * (1.0 if weights is None else weights[p])
    return total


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


def sort_known(values: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the `count` values that are not NaN, rising, and their positions.

    Dealing them into buckets takes about a third of the time of NumPy's `argsort`.
    """
    y, order = np.empty(count), np.empty(count, uint32)
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    bounds = _deal(values, None, low, high, y, order)
    starts, stops = bounds[:-1], bounds[1:]
    first = 0
    while first < len(starts):
        last = starts.searchsorted(starts[first] + uint32(_VALUES_PER_CALL))
        sort_runs(y, order, starts[first:last], stops[first:last])
        first = int(last)
    return y, order


@kernel()
def _deal(
    values: np.ndarray,
    positions: np.ndarray | None,
    low: float,
    high: float,
    y: np.ndarray,
    order: np.ndarray,
) -> np.ndarray:
    """Copy values into buckets of equal width; return the bounds of the buckets."""
    n_buckets = min(len(y), _MOST_BUCKETS)
    factor = (n_buckets - 0.5) / max(high - low, 1e-300)
    bounds = np.zeros(n_buckets + 2, uint32)
    for value in values:
        if value == value:
            bounds[uint32((value - low) * factor) + uintp(2)] += 1
    for bucket in range(2, len(bounds)):
        bounds[bucket] += bounds[bucket - 1]
    for p in range(len(values)):
        if values[p] == values[p]:
            after = uint32((values[p] - low) * factor) + uintp(1)
            place = bounds[after]
            y[place], order[place] = values[p], p if positions is None else positions[p]
            bounds[after] = place + 1
    return bounds[:-1]


@kernel()
def sort_runs(
    y: np.ndarray, order: np.ndarray, starts: np.ndarray, stops: np.ndarray
) -> None:
    """Sort some stretches of `y`, and `order` with it; ties keep their order."""
    one = uintp(1)
    for run in range(len(starts)):
        start, stop = uintp(starts[run]), uintp(stops[run])
        if stop - start > _FEW and not _spread(y[start:stop], order[start:stop]):
            continue
        for p in range(start + one, stop):
            value, position, q = y[p], order[p], uintp(p)
            while q > start and y[q - one] > value * ROUNDING:
                y[q], order[q] = y[q - one], order[q - one]
                q -= one
            y[q], order[q] = value, position


@kernel()
def _spread(y: np.ndarray, order: np.ndarray) -> bool:
    """Deal and deal again until each bucket is small; return False if all are tied."""
    crowded, dealt = [(0, len(y))], False
    while crowded:
        start, stop = crowded.pop()
        part, positions = y[start:stop], order[start:stop]
        low = high = part[0]
        for value in part:
            low, high = min(low, value), max(high, value)
        if high > low * ROUNDING + 1e-300:
            dealt = True
            bounds = _deal(part.copy(), positions.copy(), low, high, part, positions)
            for bucket in range(len(bounds) - 1):
                if bounds[bucket + 1] - bounds[bucket] > _FEW:
                    crowded.append((start + bounds[bucket], start + bounds[bucket + 1]))
    return dealt
