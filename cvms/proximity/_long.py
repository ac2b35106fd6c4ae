"""Read long frames, which have a row for each judged pair."""

from collections.abc import Hashable, Sequence
from itertools import chain
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from cvms.proximity._grid import (
    Grid,
    Labels,
    as_array,
    as_floats,
    check_size,
    column,
    column_labels,
    holds_text,
    unless_positions,
)

_LAYOUT = "(subject, object, object, value), where the subject is optional"
_KIND_OF_HEADER = {
    "similarity": "similarity",
    "dissimilarity": "dissimilarity",
    "distance": "dissimilarity",
}


def is_long(frame: nw.DataFrame[Any]) -> bool:
    """Tell a long frame from a matrix so small that it too has 3 or 4 columns."""
    n_rows, n_columns = frame.shape
    if n_columns not in (3, 4) or n_rows == 0:
        return False
    first, header = column(frame, 0), set(map(str, frame.columns[1:]))
    if n_rows <= n_columns and header & set(map(str, first.to_list())):
        return False
    objects = column(frame, -3), column(frame, -2)
    if all(map(holds_text, objects)):
        return True
    return n_rows != n_columns and all(map(_holds_codes, objects))


def _holds_codes(series: nw.Series[Any]) -> bool:
    if series.dtype.is_float():
        return not np.nan_to_num(np.modf(series.to_numpy())[0]).any()
    return True


def read_long(frame: nw.DataFrame[Any], kind: str | None) -> list[Grid]:
    """Return a grid per subject, in order of first appearance."""
    _check_header(str(frame.columns[-1]), kind)
    *owners, first, second = (
        column_labels(column(frame, i)) for i in range(frame.shape[1] - 1)
    )
    if owners:
        _check_roles(owners[0], first, second, frame.columns)
    subjects, layer = _encode(owners[0] if owners else [None] * len(first))
    labels, pairs = _encode([*chain.from_iterable(zip(first, second, strict=True))])
    labels, pairs = _in_rising_order(labels, pairs)
    if len(labels) < 2:
        raise ValueError("Proximities need at least 2 objects; got 1.")
    check_size(len(labels), len(subjects))

    cells = layer, pairs[0::2], pairs[1::2]
    judged = as_array(column(frame, -1).to_numpy())[:, None]
    values = as_floats(Grid(judged, columns=(frame.columns[-1],)))[:, 0]
    stack = np.full((len(subjects), len(labels), len(labels)), np.nan)
    known = ~np.isnan(values)
    stack[tuple(axis[known] for axis in cells)] = values[known]

    names = unless_positions(labels)
    grids = [Grid(M, names, names, s) for M, s in zip(stack, subjects, strict=True)]
    for row in np.flatnonzero(known & (stack[cells] != values))[:1]:
        k, i, j = (axis[row] for axis in cells)
        raise ValueError(
            f"The {grids[k].cell(i, j)} is given twice, as {values[row]:g} and "
            f"{stack[k, i, j]:g}; give each repeat its own subject, or average them."
        )
    return grids


def _encode(labels: Sequence[Hashable]) -> tuple[Labels, np.ndarray]:
    """Code labels in order of appearance; 7, 7.0 and '7' are one label."""
    distinct: dict[str, tuple[int, Hashable]] = {}
    codes = {
        label: distinct.setdefault(_key(label), (len(distinct), label))[0]
        for label in dict.fromkeys(labels)
    }
    coded = np.fromiter(map(codes.__getitem__, labels), np.intp, len(labels))
    return tuple(label for _, label in distinct.values()), coded


def _in_rising_order(labels: Labels, codes: np.ndarray) -> tuple[Labels, np.ndarray]:
    """Sort objects that are numbered, since arrays about them follow their numbers."""
    if not all(_key(label).isdecimal() for label in labels):
        return labels, codes
    order = sorted(range(len(labels)), key=lambda i: int(_key(labels[i])))
    return tuple(labels[i] for i in order), np.argsort(order)[codes]


def _key(label: Hashable) -> str:
    return str(label).removesuffix(".0") if isinstance(label, float) else str(label)


def _check_header(header: str, kind: str | None) -> None:
    stated = _KIND_OF_HEADER.get(header.strip().lower(), kind)
    if kind and stated != kind:
        raise ValueError(
            f"The values are headed {header!r} but were passed as {kind!r}; use "
            f"input={stated!r}, or rename the column."
        )


def _check_roles(owners: Labels, first: Labels, second: Labels, names: list) -> None:
    """Catch a subject column that stands where an object column should."""
    if set(first).isdisjoint(second) and set(owners) & {*first, *second}:
        raise ValueError(
            f"Columns {names[1]!r} and {names[2]!r} name no object in common; put the "
            f"columns in the order {_LAYOUT}."
        )
