"""Read every layout of proximities as each subject's values for pairs of objects."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, pairwise
from os import PathLike
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy.spatial.distance import pdist

from cvms._messages import argument, phrase
from cvms.proximity._labels import (
    GAP,
    Frame,
    Labelled,
    are_positions,
    as_array,
    as_frame,
    as_labels,
    column,
    column_labels,
    encode,
    holds_text,
    label_key,
    labelled_frame,
    locate,
    same_objects,
    split_frame,
)
from cvms.proximity._pairs import (
    Judgements,
    check_size,
    count_objects,
    is_symmetric,
    pair_index,
    upper_triangle,
)

# Whatever `as_proximities` documents: arrays, frames of any library, lists and dicts.
Layout = Any
_LEAST_BY_PAIR = 6  # objects
_KIND_OF_HEADER = {
    "similarity": "similarity",
    "dissimilarity": "dissimilarity",
    "distance": "dissimilarity",
}


def read_subjects(
    data: Layout, kind: str | None, check: Callable[[Judgements], Judgements]
) -> list[Judgements]:
    """Return each subject's values, checked, with the objects in one order.

    Subjects are read one at a time, so no more than one is ever held as a square.
    """
    subjects: list[Judgements] = []
    for own in map(check, _read(data, kind)):
        subjects.append(_align(own, subjects[0]) if subjects else own)
    return subjects


def read_sorts(data: Layout) -> list[Judgements]:
    """Read objects by judges: 0 for a pair in one pile, and 1 for a pair apart."""
    piles = labelled_frame(data)
    n, labels = len(piles), as_labels(piles.index.tolist())
    if n < 2 or piles.empty:
        raise ValueError(
            "Sorts need a row for each object and a column for each judge, but the "
            f"shape is {piles.shape}."
        )
    check_size(n, piles.shape[1])
    judges = []
    for judge, own in piles.items():
        codes = np.where(own.isna(), np.nan, encode(own.tolist())[1])
        apart = np.minimum(pdist(codes[:, None]), 1)
        judges.append(Judgements(n, apart, labels=labels, subject=judge))
    return judges


def read_square(data: Layout) -> Labelled | None:
    """Return a lone square matrix as floats; None for any other layout."""
    if isinstance(data, Labelled):
        return _in_order(data)
    if isinstance(data, str | PathLike):
        raise TypeError("To read a file, use cvms.io.read_proximities.")
    if _is_indexed_by_pair(data) or _by_subject(data) is not None:
        return None
    if (frame := as_frame(data)) is None:
        array = as_array(data)
        return (
            None
            if array.ndim in (1, 3) or _is_by_pair(array)
            else _in_order(Labelled(array))
        )
    if _is_long(frame):
        return None
    check_size(min(frame.shape))
    return _in_order(split_frame(frame, square=True))


def _read(data: Layout, kind: str | None) -> Iterator[Judgements]:
    if (square := read_square(data)) is not None:
        M, labels = square.values, as_labels(square.rows)
        mirror = None if is_symmetric(M) else upper_triangle(M.T)
        yield Judgements(len(M), upper_triangle(M), None, mirror, M.diagonal(), labels)
    elif (matrices := _by_subject(data)) is not None:
        yield from _read_each(matrices, kind)
    elif _is_indexed_by_pair(data):
        yield from _read_long(nw.from_native(data.reset_index(), eager_only=True), kind)
    elif (frame := as_frame(data)) is not None:
        yield from _read_long(frame, kind)
    elif (array := as_array(data)).ndim > 1:
        yield from _read_each(dict(enumerate(array)), kind)
    else:
        yield _read_condensed(array)


def _is_by_pair(array: np.ndarray) -> bool:
    """Spot subjects by pairs. A tall or narrow array is more likely to be features."""
    wide = array.ndim == 2 and array.shape[1] > len(array)
    return wide and count_objects(array.shape[1]) >= _LEAST_BY_PAIR


def _is_indexed_by_pair(data: Layout) -> bool:
    """Spot one column under a pandas index of pairs, as ``groupby`` leaves it."""
    levels = getattr(getattr(data, "index", None), "nlevels", 1)
    return levels in (2, 3) and data.shape[1:] in ((), (1,))


def _by_subject(data: Layout) -> Mapping[Hashable, Layout] | None:
    """Tell a dict or list of matrices, or of what `pdist` returns, from rows."""
    if isinstance(data, Mapping) and not hasattr(data, "toarray"):  # DOK is a dict
        return data
    if not (isinstance(data, list | tuple) and data):
        return None
    first = data[0]
    framed = as_frame(first) is not None or _is_indexed_by_pair(first)
    if framed or as_array(first).ndim == 2:
        return dict(enumerate(data))
    vectors = all(isinstance(x, np.ndarray) and x.shape == first.shape for x in data)
    condensed = vectors and first.size != len(data) and count_objects(first.size) > 2
    return dict(enumerate(data)) if condensed else None


def _read_each(
    matrices: Mapping[Hashable, Layout], kind: str | None
) -> Iterator[Judgements]:
    if not matrices:
        raise ValueError("There are no matrices; pass one for each subject.")
    for subject, matrix in matrices.items():
        if isinstance(matrix, np.ndarray) and matrix.ndim == 2:  # before it is copied
            check_size(min(matrix.shape), len(matrices))
        try:
            own, *others = _read(matrix, kind)
        except ValueError as error:
            raise ValueError(f"Subject {subject!r}: " + str(error)) from None
        if others:
            raise ValueError(
                f"Subject {subject!r} holds {len(others) + 1} matrices; pass one each."
            )
        if own.pairs is None:
            check_size(own.n_objects, len(matrices))
        yield replace(own, subject=subject)


def _align(own: Judgements, first: Judgements) -> Judgements:
    """Put a subject's objects in the order of the first subject's."""
    names = f"subject {first.subject!r}", f"subject {own.subject!r}"
    unlabelled = not (first.labels and own.labels)
    if unlabelled and own.n_objects != first.n_objects:
        raise ValueError(
            f"There are {first.n_objects} objects for {names[0]} but {own.n_objects} "
            f"for {names[1]}; give all the same objects, with "
            + GAP
            + " for the pairs that were not judged."
        )
    if own.labels is first.labels or own.labels == first.labels:
        return own
    numbers = range(own.n_objects)
    if unlabelled and None in locate(first.labels or own.labels or (), numbers):
        has, lacks = names if first.labels else names[::-1]
        raise ValueError(
            f"The objects have labels for {has}, but {lacks} has none; label all the "
            "matrices, or none."
        )
    order = same_objects(first.labels or numbers, own.labels or numbers, names)
    return own.reordered(order, first.labels)


def _read_condensed(vector: np.ndarray) -> Judgements:
    if (n := count_objects(len(vector))) < 2:
        raise ValueError(
            f"A vector of {len(vector)} values cannot hold all pairs of any number "
            "of objects; pass n (n - 1) / 2 values, or a square matrix."
        )
    check_size(n)
    return Judgements(n, Labelled(vector[None]).floats()[0])


def _in_order(matrix: Labelled) -> Labelled:
    """Return a square of floats, with its columns in the order of its rows."""
    values, rows, columns = matrix
    if rows and columns and _lacks_diagonal(rows, columns):
        lower = label_key(rows[0]) == label_key(columns[1])
        labels = (columns[0], *rows) if lower else (*rows, columns[-1])
        return Labelled(add_diagonal(matrix.floats(), lower), labels, labels)
    _check_square(values)
    if not (named := rows or columns):
        return Labelled(matrix.floats())
    # Shuffled positions on one side make the other side's positions labels too.
    numbers = tuple(range(len(named)))
    default = named if None in locate(named, numbers) else numbers
    rows, columns = rows or default, columns or default
    order = same_objects(rows, columns, ("the rows", "the columns"))
    values = values if are_positions(order) else values[:, order]
    return Labelled(Labelled(values, rows, rows).floats(), rows, rows)


def _check_square(array: np.ndarray) -> None:
    if array.ndim != 2 or array.shape[0] != array.shape[1]:
        raise ValueError(
            f"Proximities must form a square matrix, but the shape is {array.shape}. "
            "For objects by features, pass their distances or use "
            + argument("input", "features")
            + "; for a contingency table, use "
            + argument("input", "counts")
            + phrase(python="; for subjects by pairs, pass a list of the rows")
            + "."
        )
    if len(array) < 2:
        raise ValueError(
            f"Proximities need at least 2 objects; got n_samples={len(array)}."
        )
    check_size(len(array))


def _lacks_diagonal(rows: Sequence[Hashable], columns: Sequence[Hashable]) -> bool:
    """Spot a triangle as R prints it: rows B, C, D against columns A, B, C."""
    down, across = list(map(label_key, rows)), list(map(label_key, columns))
    shifted = down[:-1] == across[1:] or down[1:] == across[:-1]
    return len(down) > 1 and shifted and set(down) != set(across)


def add_diagonal(triangle: np.ndarray, lower: bool) -> np.ndarray:
    """Pad a triangle whose long edge holds pairs to a square with an empty diagonal."""
    padding = ((1, 0), (0, 1)) if lower else ((0, 1), (1, 0))
    return np.pad(triangle, padding, constant_values=np.nan)


def _is_long(frame: Frame) -> bool:
    """Tell a long frame from a matrix so small that it too has 3 or 4 columns."""
    n_rows, n_columns = frame.shape
    if n_columns not in (3, 4) or n_rows == 0:
        return False
    if n_rows <= n_columns:
        beside = locate(column(frame, 0).to_list(), frame.columns[1:])
        if any(place is not None for place in beside):
            return False
    if holds_text(frame, -3) and holds_text(frame, -2):
        return True
    objects = column(frame, -3), column(frame, -2)
    floats = [each.to_numpy() for each in objects if each.dtype.is_float()]
    return n_rows != n_columns and not np.nan_to_num(np.modf(floats)[0]).any()


def _read_long(frame: Frame, kind: str | None) -> Iterator[Judgements]:
    """Read the columns (subject, object, object, value); the subject is optional."""
    *owners, first, second = (
        column_labels(frame, i) for i in range(frame.shape[1] - 1)
    )
    _check_columns(frame.columns, kind, set(chain(*owners)), set(first), set(second))
    subjects, owner = encode(owners[0] if owners else [None] * len(first))
    names, codes = encode([*chain.from_iterable(zip(first, second, strict=True))])
    if all(label_key(name).isdecimal() for name in names):  # arrays follow the numbers
        order = np.argsort([float(label_key(name)) for name in names])
        names, codes = tuple(names[i] for i in order), np.argsort(order)[codes]
    if len(names) < 2:
        raise ValueError("Proximities need at least 2 objects; got 1.")
    check_size(len(names))

    judged = as_array(column(frame, -1).to_numpy())[:, None]
    values = Labelled(judged, columns=frame.columns[-1:]).floats()[:, 0]
    i, j, labels = codes[0::2], codes[1::2], as_labels(names)
    known = np.flatnonzero(~np.isnan(values))
    known = known[np.lexsort((j[known], i[known], owner[known]))]
    starts = np.searchsorted(owner[known], range(len(subjects) + 1))
    for subject, (start, end) in zip(subjects, pairwise(starts), strict=True):
        rows = known[start:end]
        own = Judgements(len(names), values[rows], labels=labels, subject=subject)
        yield _by_pair(own, i[rows], j[rows])


def _by_pair(listed: Judgements, i: np.ndarray, j: np.ndarray) -> Judgements:
    """Sort values that are listed by cell, in rising order, into their triangles."""
    n, values = listed.n_objects, listed.values
    twice = (i[1:] == i[:-1]) & (j[1:] == j[:-1]) & (values[1:] != values[:-1])
    if twice.any():
        k = twice.argmax()
        raise ValueError(
            f"The {listed.cell(i[k], j[k])} is given twice, as {values[k]:g} and "
            f"{values[k + 1]:g}; give each repeat its own subject, or average them."
        )
    apart, diagonal = i != j, None
    if not apart.all():
        diagonal = np.full(n, np.nan)
        diagonal[i[~apart]] = values[~apart]
    pairs, place = np.unique(pair_index(i, j, n)[apart], return_inverse=True)
    sides = np.full((2, len(pairs)), np.nan)
    sides[(i > j)[apart].astype(int), place] = values[apart]
    return replace(
        listed,
        values=sides[0],
        mirror=sides[1],
        diagonal=diagonal,
        pairs=None if count_objects(len(pairs)) == n else pairs,
    )


def _check_columns(
    names: Sequence[Hashable], kind: str | None, owners: set, first: set, second: set
) -> None:
    stated = _KIND_OF_HEADER.get(str(names[-1]).strip().lower(), kind)
    if kind and stated != kind:
        raise ValueError(
            f"The values are headed {names[-1]!r} but were passed as {kind!r}; use "
            + argument("input", stated)
            + ", or rename the column."
        )
    if first.isdisjoint(second) and owners & (first | second):
        raise ValueError(
            f"Columns {names[1]!r} and {names[2]!r} name no object in common; put the "
            "columns in the order (subject, object, object, value), where the subject "
            "is optional."
        )
