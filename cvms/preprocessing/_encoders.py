"""Features from the columns of a `Table`.

Each encoder is plain data, learned by `fit`. Its `write` fills an array of features by
rows, and its `features` name the column and the suffix of each.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import ndtri

from cvms._compile import kernel
from cvms.preprocessing._table import Table

Features = list[tuple[int, str]]

_SQUASH = 3.0  # no feature goes beyond this many standard deviations
_TAIL = 0.01  # this share at each end is winsorised before measuring a column
_FAR = 4.0  # standard deviations, which a normal column hardly ever reaches
_BY_CHANCE = 0.015  # with more rows, the bar rises so that this few pass it on a side
_HEADROOM = 1.5  # new values may be this much farther out than any in training
# Narrow steps let a small network bend each input. With many rows it learns to anyway,
# and they would only cost time and memory.
_N_STEPS, _STEP_HEIGHT = 4, 0.6
_SMALL_ROWS, _SMALL_CELLS = 1000, 25_000
_BLOCK = 256  # rows gathered at a time, so that either memory order reads well
_SORTED_CELLS = 2**22  # bounds the memory that fitting takes
# Two levels need one feature, not two. At this height a weight penalty sees no change.
_BINARY = 0.5**0.5
_DAY = 86_400.0
# For each cycle: its period and its tick in seconds, and its number of harmonics.
_CYCLES = {
    "hour": (_DAY, 1.0, 3),
    "weekday": (7 * _DAY, _DAY, 2),
    "season": (365.2425 * _DAY, _DAY, 1),
}


@dataclass(frozen=True)
class NumberEncoder:
    """Smooth steps along each number column, and flags for its missing values.

    A step is ``height * s(z)``, where ``s(z) = z / sqrt(1 + z**2)`` and
    ``z = (x - centre) / width``; it is zero where x is missing. Each column gets a wide
    one, which is nearly linear (the smooth clipping of Holzmüller et al., "Better by
    default", 2024), and narrow ones between its quantiles. A column with far values
    also gets ``z - s(z)``, the tail that its wide step cuts off, so that a sum of the
    two is linear throughout. Columns are counted among the number columns.
    """

    columns: np.ndarray  # (n_steps,)
    ranks: np.ndarray  # (n_steps,); 0 for a wide step
    steps: np.ndarray  # (n_steps, 3): centre, width, height
    flagged: np.ndarray  # the columns that have gaps
    tails: np.ndarray  # the wide steps that have one
    reaches: np.ndarray  # the z at which each tail stops

    @classmethod
    def fit(cls, table: Table, skip: np.ndarray, n_steps: int | str) -> Self:
        """Place the steps; columns that are constant or in `skip` get none."""
        n_rows, n_columns = len(table.rows), table.numbers.shape[1]
        height = _STEP_HEIGHT
        if isinstance(n_steps, str):  # they fade out, so that folds and refit agree
            size = max(n_rows / _SMALL_ROWS, n_rows * n_columns / _SMALL_CELLS)
            height *= min(2 - size, 1)
            n_steps = _N_STEPS if height > 0 else 0
        else:  # the more steps, the less each should count
            height *= (_N_STEPS / max(n_steps, 1)) ** 0.25
        present, extents = np.zeros(n_columns, dtype=int), np.zeros(n_columns)
        steps = np.zeros((n_columns, 1 + n_steps, 3))
        steps[:, :, 2] = [_SQUASH] + [height] * n_steps
        group = max(1, _SORTED_CELLS // n_rows)
        for j in range(0, n_columns, group):
            part = slice(j, j + group)
            values = np.array(table.numbers[table.rows, part].T, float, order="C")
            values.sort()
            _place(values, present[part], steps[part], extents[part])
        used = (steps[:, :, 1] > 0) & ~skip[:, None]
        columns, ranks = map(np.array, np.nonzero(used))
        flagged = np.flatnonzero((present > 0) & (present < n_rows) & ~skip)
        far = max(_FAR, -ndtri(_BY_CHANCE / len(table.rows)))
        tails = np.flatnonzero((ranks == 0) & (extents[columns] > far / _SQUASH))
        reaches = _HEADROOM * np.minimum(extents[columns[tails]], 1e9)
        return cls(columns, ranks, steps[used], flagged, tails, reaches)

    def __len__(self) -> int:
        return len(self.columns) + len(self.flagged) + len(self.tails)

    @property
    def features(self) -> Features:
        """The steps, the flags and the tails."""
        steps = zip(self.columns, self.ranks, strict=True)
        return [
            *((j, f"_step{rank}" if rank else "") for j, rank in steps),
            *((j, "_missing") for j in self.flagged),
            *((j, "_tail") for j in self.columns[self.tails]),
        ]

    def write(self, table: Table, out: np.ndarray) -> None:
        """Fill `out`."""
        numbers, rows = table.numbers, table.rows
        _write_steps(numbers, rows, self.columns, self.steps, self.flagged, out)
        if n_tails := len(self.tails):
            columns, steps = self.columns[self.tails], self.steps[self.tails]
            _write_tails(numbers, rows, columns, steps, self.reaches, out[-n_tails:])


@dataclass(frozen=True)
class CycleEncoder:
    """Sines and cosines of the hour, weekday and season of each date or time.

    A cycle is used if the training rows go nearly once round it, and differ along it.
    """

    waves: list[tuple[int, str, int]]  # column among the numbers, cycle, harmonic

    @classmethod
    def fit(cls, table: Table) -> Self:
        """Choose the cycles."""
        waves = []
        kinds = (meaning.kind for meaning in table.meanings if meaning.kind != "text")
        for j, kind in enumerate(kinds):
            if kind == "number":
                continue
            seconds = table.numbers[table.rows, j]
            seconds = seconds[~np.isnan(seconds)]
            if not len(seconds) or (kind == "time" and seconds.max() >= _DAY):
                continue  # a duration goes round nothing
            for cycle, (period, tick, n_harmonics) in _CYCLES.items():
                if np.ptp(seconds) >= 0.9 * period:
                    places = np.floor(seconds / tick).astype(int) % int(period / tick)
                    n_places = int(np.count_nonzero(np.bincount(places)))
                    harmonics = range(1, min(n_harmonics, n_places // 2) + 1)
                    waves += [(j, cycle, harmonic) for harmonic in harmonics]
        return cls(waves)

    def __len__(self) -> int:
        return 2 * len(self.waves)

    @property
    def features(self) -> Features:
        """A sine and a cosine for each wave."""
        return [
            (j, f"_{cycle}_{part}{harmonic}")
            for j, cycle, harmonic in self.waves
            for part in ("sin", "cos")
        ]

    def write(self, table: Table, out: np.ndarray) -> None:
        """Fill `out`."""
        for k, (j, cycle, harmonic) in enumerate(self.waves):
            period, tick, _ = _CYCLES[cycle]
            ticks = np.floor(table.numbers[table.rows, j] / tick)
            turns = ticks * (harmonic * tick / period)
            angles = (2 * np.pi * (turns - np.floor(turns))).astype(np.float32)
            out[2 * k], out[2 * k + 1] = np.sin(angles), np.cos(angles)
        out[np.isnan(out)] = 0


@dataclass(frozen=True)
class CategoryEncoder:
    """A feature for each common level, and one that pools the rest.

    A level never seen counts as rare; where nothing was rare, it sets no feature.
    Columns are counted among the category columns.
    """

    common: list[list[str | None]]
    n_rare: list[int]  # which they were is not kept, since they may be private
    rare_shares: list[float]  # of the rows

    @classmethod
    def fit(
        cls, table: Table, skip: np.ndarray, min_count: int, max_levels: int
    ) -> Self:
        """Count the levels; columns in `skip` get no feature."""
        encoder = cls([], [], [])
        limits = np.where(skip, 0, max_levels).tolist()
        for codes, levels, most in zip(table.codes, table.levels, limits, strict=True):
            counts = np.bincount(codes.take(table.rows))
            order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
            n_common = min(most, int(np.count_nonzero(counts >= min_count)))
            common = [levels[k] for k in order[:n_common].tolist()]
            encoder.common.append(sorted(common, key=str))
            encoder.n_rare.append(len(order) - n_common if n_common else 0)
            encoder.rare_shares.append(
                float(counts[order[n_common:]].sum() / len(table.rows))
            )
        return encoder

    def __len__(self) -> int:
        return len(self.features)

    @cached_property
    def features(self) -> Features:
        """One for each level, but one in all for two levels, and none for one."""
        features = []
        for j, (levels, share) in enumerate(
            zip(self.common, self.rare_shares, strict=True)
        ):
            names = ["missing" if level is None else level for level in levels]
            if share > 0:
                names.append("rare")
            if len(names) < 3:
                names = names[1:]
            features += [(j, f"_{name}") for name in names]
        return features

    def write(self, table: Table, out: np.ndarray) -> None:
        """Fill `out`, which starts as zeros."""
        slots, first = [], 0  # the feature and the value of each level in the table
        for found, common, share in zip(
            table.levels, self.common, self.rare_shares, strict=True
        ):
            size = len(common) + 1 if share > 0 else len(common)
            if size == 1:
                own, n_features = [(first, 0.0)], 0
            elif size == 2:
                own, n_features = [(first, -_BINARY), (first, _BINARY)], 1
            else:
                own, n_features = [(first + k, 1.0) for k in range(size)], size
            slot_of = dict(zip(common, own, strict=False))
            other = own[-1] if share else (0, 0.0)
            slots += [slot_of.get(level, other) for level in found]
            first += n_features
        features, values = map(np.array, zip(*slots, strict=True))
        offsets = np.cumsum([0, *map(len, table.levels)])
        _write_levels(table.codes, table.rows, offsets, features, values, out)


@kernel(_nrt=False)
def _place(
    values: np.ndarray, present: np.ndarray, steps: np.ndarray, extents: np.ndarray
) -> None:
    """Count each sorted row of `values`, place its steps, and find how far it goes."""
    for j in range(len(values)):
        row, n = values[j], values.shape[1]
        while n and np.isnan(row[n - 1]):
            n -= 1
        present[j] = n
        n_distinct = 1
        for i in range(1, n):
            n_distinct += row[i] > row[i - 1]
        if n_distinct == 1:
            continue
        centre, deviation = _winsorised_moments(row[:n])
        width = _SQUASH * deviation
        steps[j, 0, 0], steps[j, 0, 1] = centre, width
        if n_distinct > 2 and width > 0:  # two values are on a line already
            extents[j] = max(row[n - 1] - centre, centre - row[0]) / width
        if steps.shape[1] > 1:
            _place_narrow(row[:n], n_distinct, steps[j, 1:])


@kernel(_nrt=False, no_cpython_wrapper=True)
def _winsorised_moments(values: np.ndarray) -> tuple[float, float]:
    """Return the mean and standard deviation of sorted values, their ends drawn in."""
    n = len(values)
    tail = int(_TAIL * n) + 1 if n >= 20 else 0
    if values[tail] == values[n - 1 - tail]:  # the tails are all there is
        tail = 0
    low, high = values[tail], values[n - 1 - tail]
    total = squares = 0.0
    for value in values:
        share = (min(max(value, low), high) - low) / (high - low)
        total += share
        squares += share * share
    mean = total / n
    return low + (high - low) * mean, (high - low) * np.sqrt(squares / n - mean * mean)


@kernel(_nrt=False, no_cpython_wrapper=True)
def _place_narrow(values: np.ndarray, n_distinct: int, steps: np.ndarray) -> None:
    """Lay steps end to end between the quantiles of sorted `values`.

    Half of a value's share is by its rows and half is the same for all, so that a very
    common value, such as 0, does not use up the steps.
    """
    n, n_steps = len(values), len(steps)
    i, rank = 0, 0
    first = start = values[0]
    for k in range(n_steps + 1):
        share = min(max(k / n_steps, _TAIL), 1 - _TAIL)
        while (i + 1) / n + (rank + 1) / n_distinct < 2 * share and i < n - 1:
            i += 1
            rank += values[i] > values[i - 1]
        end = values[i]
        if k == 0:
            first = end
        else:
            steps[k - 1, 0] = start / 2 + end / 2
            steps[k - 1, 1] = end / 2 - start / 2
        start = end
    for k in range(n_steps):
        if steps[k, 1] == end / 2 - first / 2:  # one over the whole range adds nothing
            steps[k, 1] = 0


@kernel(_nrt=False)
def _write_steps(
    numbers: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    steps: np.ndarray,
    flagged: np.ndarray,
    out: np.ndarray,
) -> None:
    for start in range(0, len(rows), _BLOCK):
        block = rows[start : start + _BLOCK]
        for k in range(len(columns)):
            centre, inverse, height = (
                steps[k, 0],
                1 / steps[k, 1],
                np.float32(steps[k, 2]),
            )
            feature = out[k, start : start + _BLOCK]
            for i in range(len(block)):
                feature[i] = (numbers[block[i], columns[k]] - centre) * inverse
            for i in range(len(block)):  # apart from the gather, this vectorises
                z = np.float32(0) if np.isnan(feature[i]) else feature[i]
                z = min(max(z, np.float32(-1e9)), np.float32(1e9))
                feature[i] = height * z / np.sqrt(np.float32(1) + z * z)
        for k in range(len(flagged)):
            for i in range(len(block)):
                out[len(columns) + k, start + i] = np.isnan(
                    numbers[block[i], flagged[k]]
                )


@kernel(_nrt=False)
def _write_tails(
    numbers: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    steps: np.ndarray,
    reaches: np.ndarray,
    out: np.ndarray,
) -> None:
    for start in range(0, len(rows), _BLOCK):
        block = rows[start : start + _BLOCK]
        for k, far in enumerate(reaches):
            centre, inverse, reach = steps[k, 0], 1 / steps[k, 1], np.float32(far)
            height = np.float32(_SQUASH / (far - far / np.sqrt(1 + far * far)))
            feature = out[k, start : start + _BLOCK]
            for i in range(len(block)):
                feature[i] = (numbers[block[i], columns[k]] - centre) * inverse
            for i in range(len(block)):
                z = np.float32(0) if np.isnan(feature[i]) else feature[i]
                z = min(max(z, -reach), reach)
                feature[i] = height * (z - z / np.sqrt(np.float32(1) + z * z))


@kernel(_nrt=False)
def _write_levels(
    codes: np.ndarray,
    rows: np.ndarray,
    offsets: np.ndarray,
    features: np.ndarray,
    values: np.ndarray,
    out: np.ndarray,
) -> None:
    for j in range(len(codes)):
        for i in range(len(rows)):
            level = offsets[j] + codes[j, rows[i]]
            if values[level]:
                out[features[level], i] = values[level]
