"""Turn every layout of proximities into square matrices with one order of objects."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from math import isqrt
from os import PathLike
from typing import Any

import narwhals.stable.v2 as nw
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
from cvms.proximity._long import is_long, read_long


def read_matrices(data: Any, kind: str | None = None) -> list[Grid]:
    """Return a square grid per subject; a lone matrix has no ``subject``."""
    if _is_indexed_by_pair(data):
        return read_long(as_frame(data.reset_index()), kind)
    if isinstance(data, str | PathLike):
        raise TypeError("To read a file, use cvms.io.read_proximities.")
    if is_frame(data):
        frame = as_frame(data)
        return read_long(frame, kind) if is_long(frame) else [_square_frame(frame)]
    if isinstance(data, Mapping) and not hasattr(data, "toarray"):  # DOK is a dict
        return _read_subjects(data, kind)
    if isinstance(data, list | tuple) and data and _lists_subjects(data):
        return _read_subjects(dict(enumerate(data)), kind)
    array = as_array(data)
    if array.ndim == 3:
        check_size(array.shape[1], len(array))
        return _read_subjects(dict(enumerate(array)), kind)
    return [Grid(_expand(array) if array.ndim == 1 else _check_square(array))]


def _is_indexed_by_pair(data: Any) -> bool:
    """Spot one column under a pandas index of pairs, as ``groupby`` leaves it."""
    levels = getattr(getattr(data, "index", None), "nlevels", 1)
    return levels in (2, 3) and data.shape[1:] in ((), (1,))


def _lists_subjects(items: Sequence[Any]) -> bool:
    """Tell a list of matrices, or of what `pdist` returns, from a list of rows."""
    first = items[0]
    if is_frame(first) or _is_indexed_by_pair(first) or as_array(first).ndim == 2:
        return True
    vectors = all(isinstance(x, np.ndarray) and x.shape == first.shape for x in items)
    return vectors and first.size != len(items) and _count_objects(first.size) > 2


def _count_objects(n_pairs: int) -> int:
    """Return how many objects have that many pairs, or 0 if no number has."""
    n = (1 + isqrt(1 + 8 * n_pairs)) // 2
    return n if n * (n - 1) // 2 == n_pairs else 0


def _check_square(array: np.ndarray) -> np.ndarray:
    if array.ndim != 2 or array.shape[0] != array.shape[1]:
        raise ValueError(
            f"Proximities must form a square matrix, but the shape is {array.shape}. "
            "For objects by features, pass their distances or use input='features'; "
            "for a contingency table, use input='counts'."
        )
    if len(array) < 2:
        raise ValueError(
            f"Proximities need at least 2 objects; got n_samples={len(array)}."
        )
    check_size(len(array))
    return array


def _expand(condensed: np.ndarray) -> np.ndarray:
    """Unfold a vector of pairs in SciPy's order, leaving the diagonal empty."""
    if (n := _count_objects(len(condensed))) < 2:
        raise ValueError(
            f"A vector of {len(condensed)} values cannot hold all pairs of any number "
            "of objects; pass n (n - 1) / 2 values, or a square matrix."
        )
    check_size(n)
    pairs = as_floats(Grid(condensed[None]))[0]
    matrix = np.full((n, n), np.nan)
    for row in range(n - 1):
        matrix[row, row + 1 :], pairs = np.split(pairs, [n - row - 1])
        matrix[row + 1 :, row] = matrix[row, row + 1 :]
    return matrix


def _square_frame(frame: nw.DataFrame[Any]) -> Grid:
    """Read a square frame, putting its columns in the order of its rows."""
    check_size(min(frame.shape))
    grid = frame_grid(frame, square=True)
    if grid.rows and grid.columns and _lacks_diagonal(grid.rows, grid.columns):
        return _pad_triangle(grid, grid.rows, grid.columns)
    values = _check_square(grid.values)
    rows, columns = _name_both_sides(grid.rows, grid.columns)
    if rows and columns and _spell(rows) != _spell(columns):
        values = values[:, _match(rows, columns, "the rows", "the columns")]
    return Grid(values, rows, rows)


def _name_both_sides(
    rows: Labels | None, columns: Labels | None
) -> tuple[Labels | None, Labels | None]:
    """Give a side without labels those of the other."""
    labels = rows or columns
    if labels is None:
        return None, None
    positions = tuple(range(len(labels)))
    # Shuffled positions on one side make the other side's positions labels too.
    default = positions if set(_spell(labels)) == set(_spell(positions)) else labels
    return rows or default, columns or default


def _spell(labels: Sequence[Hashable]) -> list[str]:
    """Compare labels as text: a CSV file gives 434 in a column, '434' in a header."""
    return [str(label) for label in labels]


def _lacks_diagonal(rows: Labels, columns: Labels) -> bool:
    """Spot a triangle as R prints it: rows B, C, D against columns A, B, C."""
    down, across = _spell(rows), _spell(columns)
    shifted = down[:-1] == across[1:] or down[1:] == across[:-1]
    return len(down) > 1 and shifted and set(down) != set(across)


def _pad_triangle(grid: Grid, rows: Labels, columns: Labels) -> Grid:
    lower = _spell(rows[:-1]) == _spell(columns[1:])
    labels = (columns[0], *rows) if lower else (*rows, columns[-1])
    padding = ((1, 0), (0, 1)) if lower else ((0, 1), (1, 0))
    values = np.pad(as_floats(grid), padding, constant_values=np.nan)
    return Grid(values, labels, labels)


def _match(wanted: Labels, found: Labels, first: str, second: str) -> list[int]:
    """Return where each wanted label stands among those found."""
    place = {label: i for i, label in enumerate(_spell(found))}
    if unmatched := set(_spell(wanted)).symmetric_difference(place):
        label = next(x for x in _spell(wanted + found) if x in unmatched)
        has, lacks = (second, first) if label in place else (first, second)
        raise ValueError(
            f"Object {label!r} is in {has} but not in {lacks}. Objects are matched by "
            "label: spell them alike, and use NaN for pairs that were not judged."
        )
    return [place[label] for label in _spell(wanted)]


def _read_subjects(matrices: Mapping[Hashable, Any], kind: str | None) -> list[Grid]:
    if not matrices:
        raise ValueError("There are no matrices; pass one for each subject.")
    grids: list[Grid] = []
    for subject, matrix in matrices.items():
        try:
            grid, *others = read_matrices(matrix, kind)
        except ValueError as error:
            raise ValueError(f"Subject {subject!r}: {error}") from None
        if others:
            raise ValueError(
                f"Subject {subject!r} holds {len(others) + 1} matrices; pass one each."
            )
        check_size(len(grid.values), len(matrices))
        grid = replace(grid, subject=subject)
        grids.append(_align(grid, grids[0]) if grids else grid)
    return grids


def _align(grid: Grid, first: Grid) -> Grid:
    """Put a subject's objects in the order of the first subject's."""
    names = f"subject {first.subject!r}", f"subject {grid.subject!r}"
    unlabelled = not (first.rows and grid.rows)
    if unlabelled and grid.values.shape != first.values.shape:
        raise ValueError(
            f"There are {len(first.values)} objects for {names[0]} but "
            f"{len(grid.values)} for {names[1]}; give all the same objects, with NaN "
            "for the pairs that were not judged."
        )
    if grid.rows == first.rows:
        return grid
    positions = tuple(range(len(grid.values)))
    if unlabelled and set(first.rows or grid.rows or ()) != set(positions):
        has, lacks = names if first.rows else names[::-1]
        raise ValueError(
            f"The objects have labels for {has}, but {lacks} has none; label all the "
            "matrices, or none."
        )
    order = _match(first.rows or positions, grid.rows or positions, *names)
    values = grid.values[np.ix_(order, order)]
    return Grid(values, first.rows, first.rows, grid.subject)
