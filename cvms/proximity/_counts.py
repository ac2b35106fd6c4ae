"""Contingency tables, and the chi-square distances between their categories."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cvms.proximity._grid import (
    Grid,
    Labels,
    as_array,
    as_floats,
    as_frame,
    check_size,
    frame_grid,
    is_frame,
)

_TOTALS = {"all", "sum", "total", "totals", "grand total"}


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
        shared = set(map(str, self.rows)) & set(map(str, self.columns))
        return tuple(
            f"{label} ({side})" if str(label) in shared else label
            for side, labels in [("row", self.rows), ("column", self.columns)]
            for label in labels
        )


def as_counts(table: Any, *, whole: bool = False) -> Counts:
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
    grid = _read_table(table)
    values = as_floats(grid)
    for i, j in np.argwhere(~np.isfinite(values) | (values < 0))[:1]:
        kind = "Negative" if values[i, j] < 0 else "NaN or infinite"
        raise ValueError(
            f"{kind} values in data: the {grid.cell(i, j)} is {values[i, j]:g}, but a "
            "count is finite and not negative; write 0 where nobody was counted."
        )
    for i, j in np.argwhere(values % 1 if whole else [])[:1]:
        raise ValueError(
            f"The {grid.cell(i, j)} is {values[i, j]:g}; pass whole numbers of "
            "individuals, not shares or weights."
        )
    if not values.any():
        raise ValueError("Every count is 0; there is nothing to map.")
    rows = grid.rows or tuple(f"row {i}" for i in range(values.shape[0]))
    columns = grid.columns or tuple(f"column {j}" for j in range(values.shape[1]))
    _check_no_totals(values, rows, "row")
    _check_no_totals(values.T, columns, "column")
    return Counts(values, rows, columns)


def _read_table(table: Any) -> Grid:
    if isinstance(table, Counts):
        grid = Grid(table.values, table.rows, table.columns)
    elif is_frame(table):
        grid = frame_grid(as_frame(table), square=False)
    else:
        grid = Grid(as_array(table))
    if grid.values.ndim != 2 or min(grid.values.shape) < 2:
        sizes = zip(("n_samples", "n_features"), grid.values.shape, strict=False)
        raise ValueError(
            "A contingency table needs at least 2 rows and 2 columns of counts, but "
            f"the shape is {grid.values.shape}"
            + "".join(f", so {name}={size}" for name, size in sizes if size < 2)
            + "."
        )
    check_size(sum(grid.values.shape))
    return grid


def _check_no_totals(values: np.ndarray, labels: Labels, side: str) -> None:
    for line, label in zip(values, labels, strict=True):
        named = str(label).strip().lower() in _TOTALS
        if named and np.allclose(2 * line, values.sum(axis=0)):
            raise ValueError(f"The {side} {label!r} holds totals; drop it.")


def chi_square_distances(table: Any) -> np.ndarray:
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
    n_rows = len(counts)
    margins = np.concatenate([counts.sum(axis=1), counts.sum(axis=0)])
    margins[margins == 0] = np.nan
    D = np.add.outer(margins, margins)
    D[:n_rows, n_rows:] -= 2 * counts
    D[n_rows:, :n_rows] -= 2 * counts.T
    D /= np.outer(margins, margins) / counts.sum()
    np.fill_diagonal(D, 0)
    return np.sqrt(D, out=D)
