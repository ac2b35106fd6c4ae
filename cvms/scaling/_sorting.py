"""Sort values together with their positions, by dealing them into buckets.

This takes about a third of the time of NumPy's `argsort`, and much less with ties.
"""

import numpy as np
from numpy import uint32, uintp

from cvms._compile import kernel

# Values this close differ by rounding alone, as 0.1 + 0.2 and 0.3 do, and are tied.
ROUNDING = 1 + 1e-14
_FEW = 32  # so few values are sorted faster by insertion
_MOST_BUCKETS = 2048  # the places being written stay in the cache
_VALUES_PER_CALL = 5_000_000  # then Python gets its turn, and sees Ctrl-C


def sort_known(values: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the `count` values that are not NaN, rising, and their positions."""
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
