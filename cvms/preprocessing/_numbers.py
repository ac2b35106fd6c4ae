"""Features from numbers: smooth steps, which go on as lines beyond the range."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import ndtri

from cvms._compile import kernel
from cvms._stored import Json, Shelf, check, finite, typed
from cvms.preprocessing._encoder import Encoder, EncoderSettings, Features
from cvms.preprocessing._roles import rounded
from cvms.preprocessing._table import Table

_SQUASH = 3.0  # no feature goes beyond this many standard deviations
_TAIL = 0.01  # this share at each end is winsorised before measuring a column
_FAR = 4.0  # standard deviations, which a normal column hardly ever reaches
_BY_CHANCE = 0.015  # with more rows, the bar rises so that this few pass it on a side
_HEADROOM = 1.5  # new values may be this much farther out than any in training
# Narrow steps let a small network bend each input. With many rows it learns to anyway,
# and they would only cost time and memory.
_N_STEPS, _STEP_HEIGHT = 4, 0.6
_SMALL_ROWS, _SMALL_CELLS = 1000, 25_000
_BLOCK = 64  # rows gathered at a time, so that either memory order reads well
_SORTED_CELLS = 2**22  # bounds the memory that fitting takes
REACH = 5  # a trend goes on for so many times the training range


@dataclass(frozen=True)
class NumberEncoder(Encoder):
    """Smooth steps along each number column, and flags for its missing values.

    A step is ``height * s(z)``, where ``s(z) = z / sqrt(1 + z**2)`` and
    ``z = (x - centre) / width``. Each column gets a wide
    one, which is nearly linear (the smooth clipping of Holzmüller et al., "Better by
    default", 2024), and narrow ones between its quantiles. A column with far values
    also gets ``z - s(z)``, the tail that its wide step cuts off, so that a sum of the
    two is linear throughout.

    A missing number counts as the median. Beyond the training range, each feature goes
    on with its mean slope in the nearer half of that range.
    """

    columns: np.ndarray  # (n_steps,)
    ranks: np.ndarray  # (n_steps,); 0 for a wide step
    steps: np.ndarray  # (n_steps, 3): centre, width, height
    flagged: np.ndarray  # the columns that have gaps
    tails: np.ndarray  # the wide steps that have one
    reaches: np.ndarray  # the z at which each tail stops
    bounds: np.ndarray  # (n_columns, 3): low, middle, high; NaN in older files

    @classmethod
    def fit(cls, table: Table, settings: EncoderSettings) -> Self:
        """Place the steps; columns that are constant get none."""
        skip, n_steps = settings.skip[table.is_number], settings.n_steps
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
        bounds = np.zeros((n_columns, 3))
        group = max(1, _SORTED_CELLS // n_rows)
        for j in range(0, n_columns, group):
            part = slice(j, j + group)
            values = np.array(table.numbers[table.rows, part].T, float, order="C")
            values.sort()
            _place(values, present[part], steps[part], extents[part])
            bounds[part] = list(map(_ends_and_middle, values, present[part]))
        used = (steps[:, :, 1] > 0) & (~skip & (present >= settings.min_count))[:, None]
        columns, ranks = map(np.array, np.nonzero(used))
        flagged = np.flatnonzero((present > 0) & (present < n_rows) & ~skip)
        far = max(_FAR, -ndtri(_BY_CHANCE / len(table.rows)))
        tails = np.flatnonzero((ranks == 0) & (extents[columns] > far / _SQUASH))
        reaches = _HEADROOM * np.minimum(extents[columns[tails]], 1e9)
        # Rounded, so that no row's own value is kept.
        for k, how in (0, np.floor), (2, np.ceil):
            spans = np.maximum(steps[:, 0, 1], abs(bounds[:, k] - bounds[:, 1]))
            bounds[:, k] = rounded(bounds[:, k], spans, how)
        bounds[~used.any(axis=1)] = np.nan
        reaches = rounded(reaches, reaches, np.ceil)
        return cls(columns, ranks, steps[used], flagged, tails, reaches, bounds)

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
        self._write_within(table.numbers, table.rows, out)
        _write_beyond(
            table.numbers,
            table.rows,
            self.bounds,
            *self._anchors,
            len(self.columns),
            out,
        )

    def _write_within(
        self, numbers: np.ndarray, rows: np.ndarray, out: np.ndarray
    ) -> None:
        _write_steps(numbers, rows, self.columns, self.steps, self.flagged, out)
        if n_tails := len(self.tails):
            columns, steps = self.columns[self.tails], self.steps[self.tails]
            _write_tails(numbers, rows, columns, steps, self.reaches, out[-n_tails:])

    @cached_property
    def _anchors(self) -> tuple[np.ndarray, np.ndarray]:
        """Each feature's column, and its values at the bounds and midway."""
        owners = np.r_[
            self.columns, np.full_like(self.flagged, -1), self.columns[self.tails]
        ]
        midway = self.bounds[:, 0] / 2 + self.bounds[:, 2] / 2
        anchors = np.zeros((len(self), 4), np.float32)
        self._write_within(np.vstack([self.bounds.T, midway]), np.arange(4), anchors)
        return owners, anchors

    def save(self, columns: list[Json], shelf: Shelf) -> None:
        """Add each column's steps, bounds, flag and tail."""
        for j, rank, step in zip(self.columns, self.ranks, self.steps, strict=True):
            columns[j].setdefault("steps", []).append([rank, *step])
        for j in np.flatnonzero(~np.isnan(self.bounds[:, 0])).tolist():
            columns[j]["bounds"] = self.bounds[j]
        for j in self.flagged:
            columns[j]["flag"] = True
        for j, reach in zip(self.columns[self.tails], self.reaches, strict=True):
            columns[j]["tail"] = reach

    @classmethod
    def load(cls, columns: list[Json], shelf: Shelf) -> Self:
        """Undo `save`."""
        owners: list[int] = []
        ranks, tails, reaches = [], [], []
        steps: list[float] = []
        bounds = np.full((len(columns), 3), np.nan)
        for j, column in enumerate(columns):
            if "bounds" in column:
                bounds[j] = finite(column["bounds"], "bounds")
                check(bounds[j, 0] < bounds[j, 2], "bounds")
            if "tail" in column:
                check(column["steps"], "tail")
                tails.append(len(owners))
                reaches.append(column["tail"])
            for rank, centre, width, height in column.get("steps", []):
                check(width > 0, "step")
                owners.append(j)
                ranks.append(typed(rank, int))
                steps += [centre, width, height]
        return cls(
            columns=np.array(owners, np.intp),
            ranks=np.array(ranks, np.intp),
            steps=finite(steps, "step").reshape(-1, 3),
            flagged=np.flatnonzero([bool(column.get("flag")) for column in columns]),
            tails=np.array(tails, np.intp),
            reaches=finite(reaches, "tail", positive=True),
            bounds=bounds,
        )


def _ends_and_middle(values: np.ndarray, n: int) -> tuple[float, float, float]:
    """Of `n` sorted values, the middle is the mean of those around the median."""
    n, outside = max(n, 1), min(n * 9 // 20, max(n - 2, 0) // 2)
    return (
        values[0],
        (values[outside : n - outside] / (n - 2 * outside)).sum(),
        values[n - 1],
    )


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
def _write_beyond(
    numbers: np.ndarray,
    rows: np.ndarray,
    bounds: np.ndarray,
    owners: np.ndarray,
    anchors: np.ndarray,
    n_steps: int,
    out: np.ndarray,
) -> None:
    """Write again the features of cells that are missing, or outside their range."""
    for first in range(n_steps):
        j = owners[first]
        if (first and owners[first - 1] == j) or np.isnan(bounds[j, 0]):
            continue
        # The wide step shows which cells those may be, and is quicker to go through.
        least, most = anchors[first, 0], anchors[first, 2]
        for start in range(0, len(rows), _BLOCK):
            wide, n_odd = out[first, start : start + _BLOCK], 0
            for i in range(len(wide)):
                n_odd += (wide[i] <= least) | (wide[i] >= most) | (wide[i] == 0)
            for row in range(start, start + len(wide) if n_odd else start):
                x, low, high = numbers[rows[row], j], bounds[j, 0], bounds[j, 2]
                if low <= x <= high:
                    continue
                end = 0 if x < low else 2
                ranges = min(abs(x - bounds[j, end]) / (high - low), REACH)
                for k in range(first, len(owners)):
                    if owners[k] == j:
                        rise = 2 * ranges * (anchors[k, end] - anchors[k, 3])
                        out[k, row] = (
                            anchors[k, 1] if np.isnan(x) else anchors[k, end] + rise
                        )
