"""Contingency tables, and the chi-square distances between their categories."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from cvms._spelling import TOTALS, name_key
from cvms.proximity._labels import (
    Labelled,
    Labels,
    as_array,
    as_frame,
    check_unique,
    encode,
    label_key,
    split_frame,
)
from cvms.proximity._layouts import Layout
from cvms.proximity._pairs import check_size

_MAX_COUNTS = 25_000_000


@dataclass(frozen=True, eq=False)
class Counts:
    """A checked contingency table, as `as_counts` returns it.

    Attributes
    ----------
    values : ndarray of shape (n_rows, n_columns)
        Finite float64, none negative.
    rows, columns : tuple
        The categories of each variable; "row 0", "column 0" and so on by default.

    Examples
    --------
    >>> Counts(np.eye(2), ("blue", "dark"), ("fair", "dark")).labels
    ('blue', 'dark (row)', 'fair', 'dark (column)')
    """

    values: np.ndarray
    rows: Labels
    columns: Labels

    @property
    def labels(self) -> Labels:
        """The rows and then the columns, with shared names told apart."""
        shared = set(map(label_key, self.rows)) & set(map(label_key, self.columns))
        return tuple(
            f"{label} ({side})" if label_key(label) in shared else label
            for side, labels in [("row", self.rows), ("column", self.columns)]
            for label in labels
        )


def as_counts(table: Layout, *, whole: bool = False) -> Counts:
    """Check a contingency table.

    Parameters
    ----------
    table : array-like or data frame of shape (n_rows, n_columns)
        A frame's row labels are its index or, if only that is text, its first column.
    whole : bool, default=False
        Refuse fractions, for uses that split the table into individuals.

    Returns
    -------
    Counts

    Examples
    --------
    >>> as_counts([[10, 2], [3, 12]]).labels
    ('row 0', 'row 1', 'column 0', 'column 1')
    """
    cells = _read_table(table)
    values = cells.floats()
    if (wrong := ~np.isfinite(values) | (values < 0)).any():
        i, j = np.argwhere(wrong)[0]
        kind = "Negative" if values[i, j] < 0 else "NaN or infinite"
        raise ValueError(
            f"{kind} values in data: the {cells.cell(i, j)} is {values[i, j]:g}, but a "
            "count is finite and not negative; write 0 where nobody was counted."
        )
    if whole and (fractions := values % 1).any():
        i, j = np.argwhere(fractions)[0]
        raise ValueError(
            f"The {cells.cell(i, j)} is {values[i, j]:g}; pass whole numbers of "
            "individuals, not shares or weights."
        )
    if not values.any():
        raise ValueError("Every count is 0; there is nothing to map.")
    rows = tuple(cells.rows or (f"row {i}" for i in range(values.shape[0])))
    columns = tuple(cells.columns or (f"column {j}" for j in range(values.shape[1])))
    for side, lines, labels in ("row", values, rows), ("column", values.T, columns):
        if (i := find_totals(lines, labels)) is not None:
            raise ValueError(f"The {side} {labels[i]!r} holds totals; drop it.")
    return Counts(values, rows, columns)


def _read_table(table: Layout) -> Labelled:
    if isinstance(table, Counts):
        cells = Labelled(table.values, table.rows, table.columns)
    elif isinstance(table, Labelled):
        cells = table
        check_unique(cells.columns or (), "columns")
    elif (frame := as_frame(table)) is not None:
        cells = split_frame(frame, square=False)
    else:
        cells = Labelled(as_array(table))
    shape = cells.values.shape
    if len(shape) != 2 or min(shape) < 2:
        sizes = zip(("n_samples", "n_features"), shape, strict=False)
        raise ValueError(
            "A contingency table needs at least 2 rows and 2 columns of counts, but "
            f"the shape is {shape}"
            + "".join(f", so {name}={size}" for name, size in sizes if size < 2)
            + "."
        )
    _check_cells(*shape)
    return cells


def _check_cells(n_rows: int, n_columns: int) -> None:
    if n_rows * n_columns > _MAX_COUNTS:
        raise ValueError(
            f"The table has {n_rows:,} by {n_columns:,} categories and the limit is "
            f"{_MAX_COUNTS:,} cells; pool the rare ones."
        )


def tally(rows: np.ndarray, columns: np.ndarray, counts: np.ndarray) -> Labelled:
    """Add up counts by their two categories, which stand in order of appearance."""
    (down, i), (across, j) = encode(rows.tolist()), encode(columns.tolist())
    _check_cells(len(down), len(across))
    table = np.zeros((len(down), len(across)))
    np.add.at(table, (i, j), counts)
    return Labelled(table, down, across)


def find_totals(values: np.ndarray, labels: Sequence[Hashable]) -> int | None:
    """Return the row that is called a total and, up to its rounding, is one."""
    for i, label in enumerate(labels):
        if name_key(str(label)) in TOTALS:
            given = ~np.isnan(values[i])
            sums = np.nansum(values, axis=0) - values[i]
            if given.sum() > 1 and np.allclose(
                sums[given], values[i, given], rtol=1e-3
            ):
                return i
    return None


def chi_square_distances(table: Layout) -> np.ndarray:
    """Return the distances between all categories, rows and columns alike.

    The distance is ``sqrt(N (n_a + n_b - 2 n_ab) / (n_a n_b))``, where ``n_ab`` counts
    the individuals in both categories, and so is 0 within one variable.

    Parameters
    ----------
    table : array-like, data frame or Counts, of shape (n_rows, n_columns)
        The counts.

    Returns
    -------
    ndarray of shape (n_rows + n_columns, n_rows + n_columns)
        Rows come first. Distances from an empty category are NaN.

    Examples
    --------
    >>> chi_square_distances([[8, 0], [0, 8]])
    array([[0., 2., 0., 2.],
           [2., 0., 2., 0.],
           [0., 2., 0., 2.],
           [2., 0., 2., 0.]])
    """
    counts = as_counts(table).values
    check_size(sum(counts.shape))
    n_rows, total = len(counts), counts.sum()
    margins = np.concatenate([counts.sum(axis=1), counts.sum(axis=0)])
    margins[margins == 0] = np.nan
    D = np.add.outer(margins, margins)
    D[:n_rows, n_rows:] -= 2 * counts
    D[n_rows:, :n_rows] -= 2 * counts.T
    for row, margin in zip(D, margins, strict=True):  # the products stay symmetric
        row /= margin * margins / total
    np.fill_diagonal(D, 0)
    return np.sqrt(D, out=D)
