"""Find a map's objects among the rows or columns of something else."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np


class Labelled(NamedTuple):
    """Numbers, and the names of their rows and columns where they have any."""

    values: np.ndarray
    rows: Sequence[Hashable] | None
    columns: Sequence[Hashable] | None


def split_labels(data: Any, name: str) -> Labelled:
    """Copy an array, frame, series, dict or fitted map to floats, and keep its labels.

    A frame's rows are named by its index or, if only that is text, its first column.
    """
    if isinstance(data, Labelled):
        return data
    rows = columns = None
    frame = nw.from_native(data, eager_only=True, allow_series=True, pass_through=True)
    if isinstance(frame, nw.DataFrame | nw.Series):
        index = nw.maybe_get_index(frame)
        rows = None if index is None else index.tolist()
        if isinstance(frame, nw.DataFrame):
            if frame.shape[1] > 1 and not _are_names(rows or []):
                first = frame.get_column(frame.columns[0]).to_list()
                if _are_names(first):
                    rows, frame = first, frame[:, 1:]
            columns = frame.columns
        data = frame.to_numpy()
    elif isinstance(data, Mapping):
        data, rows = list(data.values()), list(data)
    elif hasattr(data, "embedding_"):
        data, rows = data.embedding_, getattr(data, "labels_", None)
    if np.iscomplexobj(data := np.ma.asanyarray(data)):
        raise ValueError(f"Complex data not supported in {name}.")
    try:
        return Labelled(data.astype(np.float64).filled(np.nan), rows, columns)
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"{name} must hold numbers ({error}). Give each category a column of 0 "
            "and 1, and put the objects' labels in the index or the first column."
        ) from None


def by_object(
    data: Any, labels: Sequence[Hashable], name: str, axes: tuple[int, ...] = (0,)
) -> np.ndarray:
    """Copy data to floats, with the given axes in the order of `labels`.

    If both sides have labels they are matched, and the data may have further objects.
    Otherwise positions correspond.
    """
    values, *names = split_labels(data, name)
    for axis in axes:
        found = names[axis]
        size = values.shape[axis] if axis < values.ndim else 0
        if size != len(labels) and not _are_among(labels, found or ()):
            raise ValueError(
                f"{name} needs a {('row', 'column')[axis]} for each of the "
                f"{len(labels)} objects, but its shape is {values.shape}."
            )
        if found is not None:
            values = values.take(positions(labels, found, name), axis)
    return values


def positions(
    wanted: Sequence[Hashable], found: Sequence[Hashable], name: str
) -> list[int]:
    """Return where each wanted label is found; if a side has no names, in its place."""
    place = {str(label): i for i, label in enumerate(found)}
    absent = [label for label in wanted if str(label) not in place]
    if not absent:
        return [place[str(label)] for label in wanted]
    if _are_positions(wanted) or _are_positions(found):
        return list(range(len(wanted)))
    raise ValueError(
        f"Object {absent[0]!r} is not among the labels of {name}. Spell them alike, "
        "or pass an array in the order of the objects."
    )


def _are_positions(labels: Sequence[Hashable]) -> bool:
    """Spot the numbering that pandas and polars give by default."""
    return all(str(x).removeprefix("column_") == str(i) for i, x in enumerate(labels))


def _are_names(cells: Sequence[Hashable]) -> bool:
    """Tell labels, which are text and all differ, from the values of a variable."""
    return all(isinstance(x, str) for x in cells) and 0 < len(cells) == len(set(cells))


def _are_among(wanted: Sequence[Hashable], found: Sequence[Hashable]) -> bool:
    spelled = set(map(str, found))
    named = not (_are_positions(wanted) or _are_positions(found))
    return named and len(spelled) == len(found) and spelled >= set(map(str, wanted))
