"""Encode the number columns: impute, flag, scale and squash."""

from typing import Any

import numpy as np

from cvms._compile import kernel
from cvms.preprocessing._table import Table

_SQUASH = 3.0  # no feature goes beyond this many standard deviations
_TAIL = 0.01  # this share at each end is drawn in before measuring a column
# Narrow steps let a small network bend each input. With many rows it learns to anyway,
# and they would only cost time and memory.
_N_STEPS, _STEP_HEIGHT = 4, 0.6
_SMALL_ROWS, _SMALL_CELLS = 1000, 25_000
_BLOCK = 256  # rows gathered at a time, so that either memory order reads well
_SORTED_CELLS = 2**22  # bounds the memory that fitting takes


class NumberEncoder:
    """Smooth steps along each number column, and flags for its missing values.

    A step is ``height * z / sqrt(1 + z**2)`` with ``z = (x - centre) / width``, and
    zero where x is missing. Each column gets a wide one, which is nearly linear, and
    up to `n_steps` narrow ones between its quantiles. Columns that are constant or in
    `skip` get none.
    """

    def __init__(self, table: Table, skip: np.ndarray, n_steps: int | str) -> None:
        n_rows, n_columns = len(table.rows), table.numbers.shape[1]
        height = _STEP_HEIGHT
        if isinstance(n_steps, str):  # they fade out, so that folds and refit agree
            size = max(n_rows / _SMALL_ROWS, n_rows * n_columns / _SMALL_CELLS)
            height *= min(2 - size, 1)
            n_steps = _N_STEPS if height > 0 else 0
        present = np.zeros(n_columns, dtype=int)
        steps = np.zeros((n_columns, 1 + n_steps, 3))
        steps[:, :, 2] = [_SQUASH] + [height] * n_steps
        group = max(1, _SORTED_CELLS // n_rows)
        for j in range(0, n_columns, group):
            part = slice(j, j + group)
            values = np.array(table.numbers[table.rows, part].T, float, order="C")
            values.sort()
            _place(values, present[part], steps[part])
        used = (steps[:, :, 1] > 0) & ~skip[:, None]
        self.columns, self.ranks = map(np.array, np.nonzero(used))
        self.steps = steps[used]
        self.flagged = np.flatnonzero((present > 0) & (present < n_rows))

    def __len__(self) -> int:
        return len(self.columns) + len(self.flagged)

    def names(self, columns: list[Any]) -> list[str]:
        """Name the features after `columns`."""
        steps = [
            f"{columns[j]}_step{rank}" if rank else str(columns[j])
            for j, rank in zip(self.columns, self.ranks, strict=True)
        ]
        return steps + [f"{columns[j]}_missing" for j in self.flagged]

    def write(self, table: Table, out: np.ndarray) -> None:
        """Fill `out`, features by rows."""
        _write(table.numbers, table.rows, self.columns, self.steps, self.flagged, out)


@kernel()
def _place(values: np.ndarray, present: np.ndarray, steps: np.ndarray) -> None:
    """Count each sorted row of `values`, and set its steps' centres and widths."""
    n_steps = steps.shape[1] - 1
    for j in range(len(values)):
        row, n = values[j], values.shape[1]
        while n and np.isnan(row[n - 1]):
            n -= 1
        present[j] = n
        if n == 0 or row[0] == row[n - 1]:
            continue
        tail = int(_TAIL * n) + (n >= 20)
        if row[tail] == row[n - 1 - tail]:  # the tails are all there is
            tail = 0
        low, high = row[tail], row[n - 1 - tail]
        total = squares = 0.0
        for i in range(n):
            share = (min(max(row[i], low), high) - low) / (high - low)
            total += share
            squares += share * share
        steps[j, 0, 0] = low + (high - low) * (total / n)
        steps[j, 0, 1] = (
            _SQUASH * (high - low) * np.sqrt(squares / n - (total / n) ** 2)
        )

        start = low
        for k in range(1, n_steps + 1):
            end = min(max(row[k * (n - 1) // n_steps], low), high)
            if start > low or end < high:  # one step over the whole range adds nothing
                steps[j, k, 0], steps[j, k, 1] = (
                    start / 2 + end / 2,
                    end / 2 - start / 2,
                )
            start = end


@kernel()
def _write(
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
