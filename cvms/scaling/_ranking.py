"""Sort the pairs once for an ordinal fit, and find their ties."""

import numpy as np
from numpy import uint32, uint64

from cvms._compile import kernel
from cvms.scaling._regression import Blocks, Categories, Sequence, sort_run

# Values this close differ by rounding alone, as 0.1 + 0.2 and 0.3 do, and are tied.
_ROUNDING = 1 + 1e-14
_LONG_TIE = 24  # where clipping to limits becomes cheaper than sorting
_MOST_LEVELS = 1024


class Ranking:
    """The order of the `count` condensed values that are not missing.

    Attributes
    ----------
    sequence, categories
        The regression that suits the ties; the other is None.
    levels : ndarray
        A rising sample of the distinct values, with both extremes.
    """

    def __init__(self, values: np.ndarray, count: int, keep_ties: bool) -> None:
        # NumPy sorts integers several times faster than it finds the order of floats,
        # so each value gives up its last bits to its position.
        bits = uint64(len(values).bit_length())
        keys = np.empty(len(values), uint64)
        _make_keys(values.view(uint64), bits, keys)
        keys.sort()
        order, bounds = np.empty(count, uint32), np.empty(count + 1, uint32)
        y = keys[:count].view(np.float64)
        n_runs, n_ties, n_long = _read_keys(values, keys, bits, y, order, bounds)
        bounds = bounds[: n_runs + 1]

        n_levels = min(n_runs, _MOST_LEVELS)
        runs = np.arange(n_levels) * (n_runs - 1) // max(n_levels - 1, 1)
        self._order, self._runs = order, runs
        self._firsts, self._lasts = bounds[runs], bounds[runs + 1] - 1
        self.levels = y[self._firsts]

        self.sequence = self.categories = None
        if keep_ties or n_long <= count // 8:
            ties = np.empty((n_ties + 1, 2), uint32)
            _list_ties(bounds, ties)
            self.sequence = Sequence(order, ties[:-1], keep_ties, Blocks.reserve(y))
        else:
            middles = (y[bounds[1:-1] - 1] + y[bounds[1:-1]]) / 2
            limits = np.concatenate([[0.0], middles, [np.inf]])
            blocks = Blocks.reserve(middles)
            self.categories = Categories(order, bounds, limits, y, blocks)

    def ranges(self, disparities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the lowest and highest disparity that each of `levels` may take."""
        if self.categories is None:
            low, high = self._order[self._firsts], self._order[self._lasts]
            return disparities[low], disparities[high]
        limits = self.categories.limits
        lowest, highest = np.fmin.reduce(disparities), np.fmax.reduce(disparities)
        low, high = limits[self._runs], limits[self._runs + 1]
        return np.maximum(low, lowest), np.minimum(high, highest)


@kernel()
def _make_keys(patterns: np.ndarray, bits: uint64, keys: np.ndarray) -> None:
    """Drop the sign, after which floats rise with their bits and NaN comes last."""
    for pair in range(len(patterns)):
        keys[pair] = (patterns[pair] << uint64(1)) >> bits << bits | uint64(pair)


@kernel()
def _read_keys(
    values: np.ndarray,
    keys: np.ndarray,
    bits: uint64,
    y: np.ndarray,
    order: np.ndarray,
    bounds: np.ndarray,
) -> tuple[int, int, int]:
    """Finish the sort where the dropped bits matter; `y` may share memory with `keys`.

    Count the runs of equal values, those that are ties, and the pairs in long ties.
    """
    start, head, unsorted = 0, keys[0] >> bits, False
    for p in range(len(order) + 1):
        if p == len(order) or keys[p] >> bits != head:
            if unsorted:
                sort_run(y, order, uint32(start), uint32(p))
            if p == len(order):
                break
            start, head, unsorted = p, keys[p] >> bits, False
        order[p] = keys[p] ^ (head << bits)
        y[p] = values[order[p]]
        unsorted |= p > start and y[p - 1] > y[p] * _ROUNDING
    n_runs = n_ties = n_long = start = bounds[0] = 0
    for p in range(1, len(order) + 1):
        if p == len(order) or y[p] > y[p - 1] * _ROUNDING:
            n_runs += 1
            n_ties += p - start > 1
            n_long += p - start if p - start > _LONG_TIE else 0
            start = bounds[n_runs] = p
    return n_runs, n_ties, n_long


@kernel()
def _list_ties(bounds: np.ndarray, ties: np.ndarray) -> None:
    count = 0
    for run in range(len(bounds) - 1):
        ties[count, 0], ties[count, 1] = bounds[run], bounds[run + 1]
        count += bounds[run + 1] - bounds[run] > 1
