"""Find a map's objects among the rows or columns of something else."""

from collections.abc import Hashable, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np


def by_object(
    data: Any, labels: Sequence[Hashable], name: str, axes: tuple[int, ...] = (0,)
) -> np.ndarray:
    """Copy data to floats, with the given axes in the order of `labels`.

    A frame or series is matched by label if both sides have labels, else by position.
    """
    frame = nw.from_native(data, eager_only=True, allow_series=True, pass_through=True)
    names: dict[int, Any] = {}
    if isinstance(frame, nw.DataFrame | nw.Series):
        names = {0: nw.maybe_get_index(frame), 1: getattr(frame, "columns", None)}
        data = frame.to_numpy()
    if np.iscomplexobj(data := np.ma.asanyarray(data)):
        raise ValueError(f"Complex data not supported in {name}.")
    values = data.astype(np.float64).filled(np.nan)
    for axis in axes:
        if values.ndim <= axis or values.shape[axis] != len(labels):
            raise ValueError(
                f"{name} needs a {('row', 'column')[axis]} for each of the "
                f"{len(labels)} objects, but its shape is {values.shape}."
            )
        if names.get(axis) is not None:
            values = values.take(positions(labels, names[axis], name), axis)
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
