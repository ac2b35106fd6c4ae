"""Numbers with labelled rows and columns, and the one rule for matching labels."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from narwhals.dependencies import is_into_dataframe, is_pandas_dataframe
from numpy.typing import ArrayLike

from cvms._messages import phrase
from cvms._spelling import spell

GAP = phrase(python="NaN", shell="an empty cell")
Labels = tuple[Hashable, ...]
Frame = nw.DataFrame[Any]
label_key = spell  # what labels are compared by: a file may give 7, 7.0 or "7" for one


class Labelled(NamedTuple):
    """Numbers, and the names of their rows and columns where they have any."""

    values: np.ndarray
    rows: Sequence[Hashable] | None = None
    columns: Sequence[Hashable] | None = None

    def cell(self, row: int, column: int) -> str:
        """Name a cell as the user knows it."""
        first = self.rows[row] if self.rows else int(row)
        second = self.columns[column] if self.columns else int(column)
        return f"cell ({first!r}, {second!r})"

    def floats(self) -> np.ndarray:
        """Return C-ordered float64 with NaN for the gaps, copying only if needed."""
        values = self.values
        if isinstance(values, np.ma.MaskedArray):
            values = np.where(values.mask, np.nan, values.data)
        try:
            return np.ascontiguousarray(values, dtype=np.float64)
        except (TypeError, ValueError):
            floats = np.empty(values.shape)
        for (row, column), value in np.ndenumerate(values):
            try:
                floats[row, column] = np.nan if _is_missing(value) else value
            except (TypeError, ValueError) as error:
                raise type(error)(
                    f"The {self.cell(row, column)} is not a number ({error}); "
                    "correct it, or use " + GAP + " for a missing value."
                ) from None
        return floats


def locate(wanted: Iterable[Hashable], found: Iterable[Hashable]) -> list[int | None]:
    """Return where each wanted label stands among those found, or None."""
    place = {label_key(label): i for i, label in enumerate(found)}
    return [place.get(label_key(label)) for label in wanted]


def encode(labels: Sequence[Hashable]) -> tuple[Labels, np.ndarray]:
    """Code labels in order of appearance."""
    distinct: dict[str, tuple[int, Hashable]] = {}
    codes = {
        label: distinct.setdefault(label_key(label), (len(distinct), label))[0]
        for label in dict.fromkeys(labels)
    }
    coded = np.fromiter(map(codes.__getitem__, labels), np.intp, len(labels))
    return tuple(label for _, label in distinct.values()), coded


def are_positions(labels: Iterable[Hashable]) -> bool:
    """Spot the numbering that pandas and polars give by default."""
    keys = (label_key(label).removeprefix("column_") for label in labels)
    return all(key == str(i) for i, key in enumerate(keys))


def as_labels(names: Sequence[Hashable] | None) -> Labels | None:
    """Return names that tell objects apart; None if they repeat or only count."""
    if names is None or are_positions(names) or _repeated(names):
        return None
    return tuple(names)


def index_labels(table: object) -> Labels | None:
    """Return the index of a pandas frame or series, if it labels the rows."""
    frame = nw.from_native(table, allow_series=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame | nw.Series):
        return None
    return as_labels(_index(frame))


def positions(
    wanted: Sequence[Hashable], found: Sequence[Hashable], name: str
) -> list[int]:
    """Return where each wanted label is found; if a side has no names, in its place."""
    places = locate(wanted, found)
    if None not in places:
        return [place for place in places if place is not None]
    if are_positions(wanted) or are_positions(found):
        return list(range(len(wanted)))
    raise ValueError(
        f"Object {wanted[places.index(None)]!r} is not among the labels of {name}. "
        "Spell them alike, or pass an array in the order of the objects."
    )


def same_objects(
    wanted: Sequence[Hashable], found: Sequence[Hashable], names: tuple[str, str]
) -> list[int]:
    """Return `positions` for two sides, with these names, that must hold the same."""
    for own, other, (has, lacks) in (
        (wanted, found, names),
        (found, wanted, names[::-1]),
    ):
        if None in (places := locate(own, other)):
            raise ValueError(
                f"Object {label_key(own[places.index(None)])!r} is in {has} but not in "
                f"{lacks}. Objects are matched by label: spell them alike, and use "
                + GAP
                + " for pairs that were not judged."
            )
    return positions(wanted, found, names[1])


def by_object(
    data: object, labels: Sequence[Hashable], name: str, axes: tuple[int, ...] = (0,)
) -> np.ndarray:
    """Copy data to floats, with the given axes in the order of `labels`.

    If both sides have labels they are matched, and the data may have further objects.
    Otherwise positions correspond.
    """
    values, *names = split_labels(data, name)
    for axis in axes:
        found = names[axis]
        size = values.shape[axis] if axis < values.ndim else 0
        among = as_labels(labels) and None not in locate(labels, as_labels(found) or ())
        if size != len(labels) and not among:
            raise ValueError(
                f"{name} needs a {('row', 'column')[axis]} for each of the "
                f"{len(labels)} objects, but its shape is {values.shape}."
            )
        if found is not None:
            values = values.take(positions(labels, found, name), axis)
    return values


def labelled_frame(table: object, among: Sequence[Hashable] = ()) -> pd.DataFrame:
    """Return a table of any types, indexed by the labels of its rows.

    They are in the index, or in a first column that does not repeat: whichever holds
    all of `among`, with text before numbers and otherwise the index first.
    """
    if isinstance(table, Mapping) and not any(map(np.ndim, table.values())):
        table = pd.Series(table)
    other = None if isinstance(table, pd.DataFrame) else as_frame(table)
    frame = pd.DataFrame(table if other is None else other.to_dict(as_series=False))
    check_unique(frame.index.tolist(), "rows")
    check_unique(frame.columns.tolist(), "columns")
    if frame.shape[1] < 2 or not (first := as_labels(frame.iloc[:, 0].tolist())):
        return frame

    def merit(names: Labels | None) -> tuple[bool, bool]:
        if not names:
            return False, False
        text = isinstance(names[0], str)
        numbered = not text and len(among) > 0 and are_positions(among)
        return not numbered and None not in locate(among, names), text

    leads = merit(first) > merit(as_labels(frame.index.tolist()))
    return frame.set_index(frame.columns[0]) if leads else frame


def rows_by_object(
    table: object, labels: Sequence[Hashable], name: str
) -> pd.DataFrame:
    """Put the rows of a table of any types in the order that `by_object` would."""
    frame = labelled_frame(table, labels)
    found = frame.index.tolist()
    if are_positions(found) and not isinstance(
        table, pd.DataFrame | pd.Series | Mapping
    ):
        found = None
    elif found:
        positions(labels, found, name)  # which names an object that is absent
    return frame.iloc[by_object(Labelled(np.arange(len(frame)), found), labels, name)]


def as_coordinates(points: ArrayLike, names: object, n_components: int) -> pd.DataFrame:
    """Return points as a frame, with a column for each dimension."""
    columns = [f"dimension_{k + 1}" for k in range(n_components)]
    return pd.DataFrame(np.reshape(points, (-1, n_components)), names, columns)


def split_labels(data: object, name: str) -> Labelled:
    """Copy an array, frame, series, dict or fitted map to floats, and keep its labels.

    A frame's rows are named by its index or, if only that is text, its first column.
    """
    if isinstance(data, Labelled):
        return data
    rows = columns = None
    frame = nw.from_native(data, eager_only=True, allow_series=True, pass_through=True)
    if isinstance(frame, nw.Series):
        data, rows = frame.to_numpy(), _index(frame)
    elif isinstance(frame, nw.DataFrame):
        rows = _index(frame)
        if _labels_lead(frame) and not _repeated(first := column(frame, 0).to_list()):
            rows, frame = first, frame[:, 1:]
        data, columns = frame.to_numpy(), frame.columns
    elif isinstance(data, Mapping):
        data, rows = list(data.values()), list(data)
    elif hasattr(data, "embedding_"):
        data, rows = data.embedding_, getattr(data, "labels_", None)
    values: np.ma.MaskedArray = np.ma.asanyarray(data)
    if np.iscomplexobj(values):
        raise ValueError(f"Complex data not supported in {name}.")
    try:
        return Labelled(np.ma.filled(values.astype(np.float64), np.nan), rows, columns)
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"{name} must hold numbers ({error}). Give each category a column of 0 "
            "and 1, and put the objects' labels in the index or the first column."
        ) from None


def split_frame(frame: Frame, square: bool) -> Labelled:
    """Split a matrix or a table of counts into its cells and its checked labels."""
    rows = _complete(_index(frame) or [], "the index")
    spare = square and frame.shape[1] == len(frame) + 1 and are_positions(rows)
    if spare or _labels_lead(frame):  # a spare column may hold numeric labels
        rows, frame = column_labels(frame, 0), frame[:, 1:]
    cure = "keep only the columns subject, object, object and value"
    cure = cure if square else "cross-tabulate them"
    check_unique(rows, "rows", f", or, if the rows list pairs, {cure}")
    cells = as_array(frame.to_numpy())
    return Labelled(cells, as_labels(rows), as_labels(frame.columns))


def as_array(data: ArrayLike) -> np.ndarray:
    """Return an array of any real dtype, without a copy where there is one already."""
    if hasattr(data, "toarray"):
        raise TypeError(
            "Sparse input is not supported, since an absent cell could be zero or "
            "missing; pass a dense array with NaN in the missing cells."
        )
    try:
        array = data if isinstance(data, np.ma.MaskedArray) else np.asarray(data)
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


def as_frame(data: object) -> Frame | None:
    """Wrap a pandas, polars or Arrow frame in one interface; None for anything else."""
    if isinstance(data, np.ndarray) or not is_into_dataframe(data):
        return None
    if is_pandas_dataframe(data):
        check_unique(list(data.columns), "columns")
    return nw.from_native(data, eager_only=True)


def column(frame: Frame, position: int) -> nw.Series[Any]:
    """Return a column by position, whatever type its name has."""
    return frame.get_column(frame.columns[position])


def column_labels(frame: Frame, position: int) -> Labels:
    """Return a column of labels, none of which may be missing."""
    labels = column(frame, position)
    return _complete(labels.to_list(), f"column {labels.name!r}")


def holds_text(frame: Frame, position: int) -> bool:
    """Tell a column of labels from one of numbers, whatever its dtype."""
    cells = column(frame, position)
    if cells.dtype.is_numeric():
        return False
    return any(isinstance(cell, str) for cell in cells.to_list())


def _labels_lead(frame: Frame) -> bool:
    """Say whether the first column, and not the index, labels the rows."""
    indexed = any(isinstance(label, str) for label in _index(frame) or [])
    return not indexed and frame.shape[1] > 1 and holds_text(frame, 0)


def _index(frame: Frame | nw.Series[Any]) -> list[Hashable] | None:
    index = nw.maybe_get_index(frame)
    return None if index is None else index.tolist()


def _is_missing(value: object) -> bool:
    return value is None or type(value).__name__ == "NAType"


def _complete(labels: list[Hashable], place: str) -> Labels:
    for label in dict.fromkeys(labels):
        if _is_missing(label) or label != label:
            row = next(i for i, each in enumerate(labels) if each is label)
            raise ValueError(
                f"Row {row} has no label in {place}; fill it in or drop the row."
            )
    return tuple(labels)


def _repeated(labels: Iterable[Hashable]) -> list[tuple[str, int]]:
    return [(key, n) for key, n in Counter(map(label_key, labels)).items() if n > 1]


def check_unique(labels: Iterable[Hashable], what: str, otherwise: str = "") -> None:
    """Refuse labels that cannot tell their bearers apart."""
    if repeated := _repeated(labels):
        label, count = repeated[0]
        raise ValueError(
            f"{count} {what} are labelled {label!r}; give each its own label"
            f"{otherwise}."
        )
