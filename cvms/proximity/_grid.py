"""A block of numbers with the names of its rows and columns, from arrays or frames."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import is_into_dataframe, is_pandas_dataframe

Labels = tuple[Hashable, ...]

MAX_OBJECTS = 20_000
MAX_CELLS = 500_000_000


@dataclass(frozen=True)
class Grid:
    """Numbers that may still be the caller's own array, and so are never written."""

    values: np.ndarray
    rows: Labels | None = None
    columns: Labels | None = None
    subject: Hashable | None = None

    def cell(self, row: int, column: int) -> str:
        """Name a cell as the user knows it."""
        first = self.rows[row] if self.rows else int(row)
        second = self.columns[column] if self.columns else int(column)
        return f"cell ({first!r}, {second!r}){self.owner}"

    @property
    def owner(self) -> str:
        """Name the subject, for the end of a phrase."""
        return "" if self.subject is None else f" of subject {self.subject!r}"


def check_size(n_objects: int, n_matrices: int = 1) -> None:
    """Refuse a job beyond the limits, before its matrices are allocated."""
    if n_objects > MAX_OBJECTS:
        raise ValueError(
            f"The data have {n_objects:,} objects and the limit is {MAX_OBJECTS:,}; "
            "map a sample of them."
        )
    if n_matrices * n_objects**2 > MAX_CELLS:
        raise ValueError(
            f"{n_matrices:,} matrices of {n_objects:,} objects exceed the limit of "
            f"{MAX_CELLS:,} cells; use fewer objects, or average groups of subjects."
        )


def check_unique(labels: Sequence[Hashable], what: str, otherwise: str = "") -> None:
    """Refuse labels that cannot tell their bearers apart."""
    for label, count in Counter(map(str, labels)).items():
        if count > 1:
            raise ValueError(
                f"{count} {what} are labelled {label!r}; give each its own label"
                f"{otherwise}."
            )


def as_array(data: Any) -> np.ndarray:
    """Return an array of any dtype, without a copy where there is one already."""
    if hasattr(data, "toarray"):
        raise TypeError(
            "Sparse input is not supported, since an absent cell could be zero or "
            "missing; pass a dense array with NaN in the missing cells."
        )
    try:
        array = data if np.ma.isMaskedArray(data) else np.asarray(data)
    except ValueError as error:
        raise ValueError(
            "The rows differ in length; fill the empty cells with NaN."
        ) from error
    if array.dtype.kind in "cmM":
        kind = "Complex" if array.dtype.kind == "c" else "Date and time"
        raise ValueError(f"{kind} data not supported; pass real numbers.")
    if array.ndim == 2 and len(array) and not array.size:
        raise ValueError(
            f"The data have 0 feature(s) (shape={array.shape}) while a minimum of 2 is "
            "required; pass a table with columns."
        )
    return array


def as_floats(grid: Grid) -> np.ndarray:
    """Return C-ordered float64 with NaN for masked cells, copying only if needed."""
    values = grid.values
    if isinstance(values, np.ma.MaskedArray):
        filled = np.where(values.mask, np.nan, values.data)
        return as_floats(Grid(filled, grid.rows, grid.columns, grid.subject))
    try:
        return np.ascontiguousarray(values, dtype=np.float64)
    except (TypeError, ValueError):
        floats = np.empty(values.shape)
        for (row, column), value in np.ndenumerate(values):
            try:
                floats[row, column] = np.nan if _is_missing(value) else value
            except (TypeError, ValueError) as error:
                raise type(error)(
                    f"The {grid.cell(row, column)} is not a number ({error}); "
                    "correct it, or use NaN for a missing value."
                ) from None
        return floats


def _is_missing(value: Any) -> bool:
    return value is None or type(value).__name__ == "NAType"


def is_frame(data: Any) -> bool:
    """Tell data frames of any library from other input."""
    return not isinstance(data, np.ndarray) and is_into_dataframe(data)


def as_frame(data: Any) -> nw.DataFrame[Any]:
    """Wrap a pandas, polars or Arrow frame in one interface."""
    if is_pandas_dataframe(data):
        check_unique(list(data.columns), "columns")
    return nw.from_native(data, eager_only=True)


def column(frame: nw.DataFrame[Any], position: int) -> nw.Series[Any]:
    """Return a column by position, whatever type its name has."""
    return frame.get_column(frame.columns[position])


def column_labels(series: nw.Series[Any]) -> Labels:
    """Return a column of labels, none of which may be missing."""
    return _complete(series.to_list(), f"column {series.name!r}")


def _complete(labels: list[Hashable], place: str) -> Labels:
    for label in dict.fromkeys(labels):
        if _is_missing(label) or label != label:
            row = next(i for i, each in enumerate(labels) if each is label)
            raise ValueError(
                f"Row {row} has no label in {place}; fill it in or drop the row."
            )
    return tuple(labels)


def index_labels(frame: nw.DataFrame[Any]) -> Labels | None:
    """Return a pandas index, unless it only numbers the rows."""
    index = nw.maybe_get_index(frame)
    if index is None:
        return None
    return unless_positions(_complete(index.tolist(), "the index"))


def header_labels(frame: nw.DataFrame[Any]) -> Labels | None:
    """Return the column names, unless they only number the columns."""
    names = tuple(frame.columns)
    unnamed = all(name == f"column_{i}" for i, name in enumerate(names))  # polars
    return None if unnamed else unless_positions(names)


def unless_positions(labels: Labels) -> Labels | None:
    """Treat 0, 1, 2, ... as no labels at all."""
    return None if labels == tuple(range(len(labels))) else labels


def holds_text(series: nw.Series[Any]) -> bool:
    """Tell a column of labels from one of numbers, whatever its dtype."""
    if series.dtype.is_numeric():
        return False
    return any(isinstance(value, str) for value in series.to_list())


def frame_grid(frame: nw.DataFrame[Any], square: bool) -> Grid:
    """Split a frame into its numbers and the labels around them."""
    (n_rows, n_columns), rows = frame.shape, index_labels(frame)
    indexed = rows is not None and isinstance(rows[0], str)
    spare = square and rows is None and n_columns == n_rows + 1  # for numeric labels
    if spare or (not indexed and n_columns > 1 and holds_text(column(frame, 0))):
        rows = column_labels(column(frame, 0))
        frame = frame[:, 1:]
    if rows:
        cure = "keep only the columns subject, object, object and value"
        cure = cure if square else "cross-tabulate them"
        check_unique(rows, "rows", f", or, if the rows list pairs, {cure}")
    return Grid(as_array(frame.to_numpy()), rows, header_labels(frame))
