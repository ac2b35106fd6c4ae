"""Encode the number columns: impute, flag, scale and squash."""

from typing import Any

import numpy as np

from cvms._compile import kernel
from cvms.preprocessing._table import Table

_SQUASH = 3.0  # no feature goes beyond this many standard deviations
_TAIL = 0.01  # this share at each end is drawn in before measuring a column
_BLOCK = 256  # rows gathered at a time, so that either memory order reads well
_SORTED_CELLS = 2**22  # bounds the memory that fitting takes


class NumberEncoder:
    """Smooth steps along each number column, and flags for its missing values.

    A step is ``height * z / sqrt(1 + z**2)`` with ``z = (x - centre) / width``, and
    zero where x is missing. Columns that are constant or in `skip` get none.
    """

    def __init__(self, table: Table, skip: np.ndarray) -> None:
        n_rows, n_columns = len(table.rows), table.numbers.shape[1]
        stats = np.zeros((n_columns, 3))
        group = max(1, _SORTED_CELLS // n_rows)
        for j in range(0, n_columns, group):
            values = np.array(
                table.numbers[table.rows, j : j + group].T, float, order="C"
            )
            values.sort()
            _describe(values, stats[j : j + group])
        present, centre, scale = stats.T
        steps = np.column_stack([centre, _SQUASH * scale, np.full(n_columns, _SQUASH)])
        self.columns = np.flatnonzero((scale > 0) & ~skip)
        self.steps = steps[self.columns]
        self.flagged = np.flatnonzero((present > 0) & (present < n_rows))

    def __len__(self) -> int:
        return len(self.columns) + len(self.flagged)

    def names(self, columns: list[Any]) -> list[str]:
        """Name the features after `columns`."""
        steps = [str(columns[j]) for j in self.columns]
        return steps + [f"{columns[j]}_missing" for j in self.flagged]

    def write(self, table: Table, out: np.ndarray) -> None:
        """Fill `out`, features by rows."""
        _write(table.numbers, table.rows, self.columns, self.steps, self.flagged, out)


@kernel()
def _describe(values: np.ndarray, stats: np.ndarray) -> None:
    """Store each sorted row's count, and a mean and spread that outliers cannot own."""
    for j in range(len(values)):
        row, n = values[j], values.shape[1]
        while n and np.isnan(row[n - 1]):
            n -= 1
        stats[j, 0] = n
        if n == 0 or row[0] == row[n - 1]:
            continue
        tail = int(_TAIL * n) + (n >= 20)
        low, high = row[tail], row[n - 1 - tail]
        if low == high:  # the tails are all there is
            low, high = row[0], row[n - 1]
        total = squares = 0.0
        for i in range(n):
            share = (min(max(row[i], low), high) - low) / (high - low)
            total += share
            squares += share * share
        stats[j, 1] = low + (high - low) * (total / n)
        stats[j, 2] = (high - low) * np.sqrt(squares / n - (total / n) ** 2)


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
