"""Matrices and lists as people type them: labels anywhere, bare triangles, totals."""

from collections.abc import Hashable, Sequence
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np

from cvms._messages import argument
from cvms._spelling import (
    any_number,
    is_number,
    is_word,
    loose_key,
    mostly_numbers,
    name_key,
)
from cvms.proximity._counts import find_totals
from cvms.proximity._labels import Labelled, check_unique, label_key
from cvms.proximity._layouts import add_diagonal

if TYPE_CHECKING:
    import pandas as pd

_SUBJECTS = {"subject", "participant", "person", "judge", "rater", "respondent"}
_VALUES = {"value", "dissimilarity", "similarity", "distance", "rating", "score"}
_VALUES |= {"count", "n", "freq", "frequency"}
_MOST_COLUMNS = 12  # beyond this, repeats in a first column mean something else

Head = list[tuple[str, ...]]  # the first cells of each column


def is_long(names: list[str], head: Head, square: bool) -> bool:
    """Tell a list of pairs from a matrix: its labels fill two columns, or repeat."""
    columns = [cells for cells in head if any(cells)]
    if not 2 <= len(columns) <= _MOST_COLUMNS:
        return False
    text = [c for c in columns if _mostly_words(c) and 2 * c.count("") < len(c)]
    n_rows = len(columns[0])

    def repeat(labels: tuple[str, ...]) -> bool:
        return n_rows > len(columns) and len(set(labels)) < 0.7 * n_rows

    if text:
        above = set(map(name_key, names))
        if 2 * len(above.intersection(map(name_key, text[0]))) > n_rows:
            return False
        varied = [cells for cells in text if len(set(cells)) > 1]
        return len(varied) > 1 or repeat(text[0])
    codes = [cells for cells in columns if all(map(str.isdecimal, cells))]
    # A tall block of codes is no square, but it could be a bare table of counts.
    named = square or any(map(is_word, names))
    coded = len(columns) - 1 <= len(codes) <= (4 if square else 3)
    return named and coded and repeat(columns[0])


def starts_with_pairs(head: Head) -> bool:
    """Spot a line for each pair: two columns of labels that never repeat together."""
    if not 2 < len(head) < len(head[0]) - 1:
        return False
    first, second = head[:2]
    labels = all(cell.isdecimal() or is_word(cell) for cell in first + second)
    return labels and len(set(first)) < len(first) == len(
        {*zip(first, second, strict=True)}
    )


def holds_labels(first: list[str], below: list[list[str]], square: bool) -> bool | None:
    """Say whether a block's first line holds labels; None if it could be values too."""
    corner, *across = first
    words, numbers = list(filter(is_word, across)), list(filter(is_number, across))
    if len(words) >= len(numbers):
        return bool(words)
    if is_number(corner) or not below:
        return False
    steps = np.diff([number.value for number in map(any_number, numbers) if number])
    rising = bool((steps > 0).all())
    if not square:  # evenly spaced years are labels, and unordered numbers are counts
        even = len(set(steps)) == 1 and (len(steps) > 1 or abs(steps[0]) == 1)
        if not (corner and is_word(below[0][0])) or (even and steps[0]):
            return True
        return None if rising or (steps < 0).all() else False
    down = {loose_key(row[0]) for row in below}
    if 2 * len(down.intersection(map(loose_key, words + numbers))) <= len(down):
        return False
    if is_word(corner):
        return rising or all(map(str.isdecimal, numbers))
    # Bare numbers with an empty corner also run down as they run across.
    mirrored = below[0][2:3] + [row[1] for row in below[1:2] if len(row) > 1]
    if _is_numbering(numbers) or sum(map(is_number, mirrored)) < 2:
        return True
    return rising if rising == is_number(below[0][1]) else None  # is it a diagonal?


def label_column(names: list[str], columns: Head, square: bool) -> int | None:
    """Return the column that labels the rows of a block of numbers, if one does."""
    used = [i for i, cells in enumerate(columns) if any(cells)]
    for i in used[:1] + used[-1:]:
        if _mostly_words(columns[i]):
            return i
    if not (used and names):
        return None
    first = used[0]
    unnamed = not any(names[: first + 1]) or len(names) < len(used)
    numbered = _is_numbering(columns[first])
    if square:  # numbers label the rows if they also label the columns, or only count
        above = set(map(loose_key, filter(None, names)))
        matches = sum(loose_key(cell) in above for cell in set(columns[first]))
        shared = 2 * matches > len(columns[first])
        return first if shared or (numbered and not names[0]) else None
    return first if unnamed or numbered else None


def lacks_corner(names: list[str], head: Head) -> bool:
    """Say whether the labels above start at the margin, over the labels beside."""
    if not names or not names[0]:
        return False
    corner, *others = map(name_key, names)
    is_first_object = corner == name_key(head[0][0]) and corner not in others
    return is_first_object or len(names) < sum(map(any, head))


def _mostly_words(cells: Sequence[str]) -> bool:
    return any(map(is_word, cells[:30])) and not mostly_numbers(cells)


def values_last(names: list[str], columns: Head, used: list[int]) -> list[int]:
    """Return the columns with that of the values last, or none if that is unclear."""
    head = dict(enumerate(columns))
    numeric = [i for i in used if mostly_numbers(head.get(i, ()))]
    named = [i for i in numeric if name_key(names[i]) in _VALUES]
    if len(used) == 2:  # a line for each individual, unless a column is missing
        return [] if named else used
    fractional = [i for i in numeric if not all(map(str.isdecimal, head[i]))]
    values = (named or fractional or numeric)[-1:]
    return values and [i for i in used if i not in values] + values


def as_square(block: Labelled, kind: str, first_label: str | None = None) -> Labelled:
    """Put the cells of a square or of either triangle in their places.

    `first_label` is one that stands alone above a triangle, if anything does.
    """
    check_unique(block.columns or (), "columns")
    if block.rows and block.columns:
        return _labelled_twice(block, list(block.rows), list(block.columns))
    labels = block.rows or block.columns
    values = _trim(_align_right(_trim(block.values)))
    if values.shape[0] != values.shape[1] or not values.size:
        raise _not_square(block)
    if labels and len(labels) == len(values) + 1 and _is_triangle(values):
        values = add_diagonal(values, _is_lower(values))
    elif not block.columns and _edge_holds_pairs(values, kind):
        if labels and not (first_label and _is_lower(values)):
            raise ValueError(
                "This is a triangle without a diagonal, so one object has no label. "
                "Give that label a line of its own."
            )
        labels = labels and [first_label, *labels]
        values = add_diagonal(values, _is_lower(values))
    if labels and len(labels) != len(values):
        raise _not_square(block)
    return Labelled(values, labels, labels)


def without_totals(block: Labelled) -> tuple[Labelled, list[str]]:
    """Leave out a row and a column that are called totals and are; name them too."""
    if not (block.rows and block.columns):
        return block, []
    values, sides, found = block.values, [list(block.rows), list(block.columns)], []
    for axis, side in enumerate(["row", "column"]):
        if (i := find_totals(values.swapaxes(0, axis), sides[axis])) is not None:
            values = np.delete(values, i, axis)
            found.append(f"{side} {sides[axis].pop(i)!r}")
    return Labelled(values, *sides), found


def subject_first(frame: "pd.DataFrame") -> list[str]:
    """Order a list's three columns of labels; the two of objects share theirs."""
    names = list(frame)
    named = [name for name in names if name_key(name) in _SUBJECTS]
    apart = [
        name
        for pair in reversed(list(combinations(names, 2)))
        if not set(frame[pair[0]].unique()).isdisjoint(frame[pair[1]].unique())
        for name in names
        if name not in pair
    ]
    subject = (named or apart or names)[0]
    objects, subjects = [x for x in names if x != subject], frame[subject].unique()
    numeric = not named and len(subjects) > 1 and all(map(is_number, subjects))
    if numeric and not frame.duplicated(objects).any():
        raise ValueError(
            f"{subject!r} could hold subjects or values. Give each subject a line for "
            "each pair; or list the columns to use with "
            + argument("columns")
            + ", in the order subject, object, object, value."
        )
    return [subject, *objects]


def check_counts(name: str, rows: np.ndarray, columns: np.ndarray) -> None:
    """Refuse to add up what may be the ID or the age of each individual in a list."""
    repeats = len(set(zip(rows, columns, strict=True))) < len(rows)
    if repeats and name_key(name) not in _VALUES:
        raise ValueError(
            f"{name!r} may not hold counts, since a cell has several lines. List the "
            "columns to use with "
            + argument("columns")
            + ": row, column and, unless each line is one individual, count."
        )


def _is_numbering(labels: Sequence[Hashable]) -> bool:
    """Say whether labels count up from 0 or from 1."""
    keys = list(map(label_key, labels))
    return any(keys == [str(i + first) for i in range(len(keys))] for first in (0, 1))


def _labelled_twice(
    block: Labelled, rows: list[Hashable], columns: list[Hashable]
) -> Labelled:
    if (
        len(rows) == len(columns)
        and _is_numbering(rows)
        and all(is_word(str(x)) for x in columns)
    ):
        rows = columns  # R and pandas number the rows that have no names
    values = _align_right(block.values) if columns[0] in rows[:2] else block.values
    if len(rows) == len(columns):
        return Labelled(values, rows, columns)
    # One side of a triangle may leave out the object that would have no cells.
    fewer, labels = sorted([rows, columns], key=len)
    if fewer in (labels[1:], labels[:-1]):
        padding = [(0, 0), (1, 0) if fewer == labels[1:] else (0, 1)]
        values = np.pad(
            values, padding[:: -1 if fewer is rows else 1], constant_values=np.nan
        )
        filled = ~np.isnan(values)
        if _is_triangle(values) and (filled | filled.T).any(axis=0).all():
            return Labelled(values, labels, labels)
    raise _not_square(block)


def _trim(values: np.ndarray) -> np.ndarray:
    """Cut off the empty rows and columns around a block."""
    filled = ~np.isnan(values)
    rows, columns = (np.flatnonzero(filled.any(axis=axis)) for axis in (1, 0))
    if not rows.size:
        return values[:0, :0]
    return values[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]


def _align_right(values: np.ndarray) -> np.ndarray:
    """Move an upper triangle whose rows were all typed from the margin."""
    if len(values) < 2 or not np.isnan(values[1:, -1:]).all():
        return values
    lengths = [np.flatnonzero(~np.isnan(row)).max(initial=-1) + 1 for row in values]
    if lengths[-1] > 1 or (np.diff(lengths) != -1).any():
        return values
    shifts = values.shape[1] - np.array(lengths)
    return np.array(list(map(np.roll, values, shifts)))


def _is_lower(values: np.ndarray) -> bool:
    return all(np.isnan(row[i + 1 :]).all() for i, row in enumerate(values))


def _is_triangle(values: np.ndarray) -> bool:
    return _is_lower(values) or _is_lower(values.T)


def _edge_holds_pairs(values: np.ndarray, kind: str) -> bool:
    """Say whether a triangle's long edge holds pairs, not objects with themselves."""
    edge = values.diagonal()
    if not _is_triangle(values) or 2 * np.count_nonzero(edge) <= len(edge):
        return False
    if len(edge) > 2 and (edge == np.nanmax(values)).all():
        return False
    highest = np.fmax(np.fmax.reduce(values, axis=0), np.fmax.reduce(values, axis=1))
    if kind == "similarity" and 2 * np.sum(edge == highest) > len(edge):
        raise ValueError(
            "It is not clear whether the long edge of this triangle is "
            "its diagonal. Put a line with the objects' labels above it."
        )
    return True


def _not_square(block: Labelled) -> ValueError:
    lone = set(block.rows or ()) ^ set(block.columns or ())
    if block.rows and block.columns and 0 < len(lone) < 3:
        cure = (
            f"Only one side has {', '.join(sorted(map(repr, lone)))}; add or remove it."
        )
    else:
        cure = (
            "For a contingency table give "
            + argument("input", "counts")
            + "; for objects by features, "
            + argument("input", "features")
            + "."
        )
    n_rows, n_columns = block.values.shape
    return ValueError(
        f"This is not a square matrix: its numbers fill {n_rows:,} rows and "
        f"{n_columns:,} columns. " + cure
    )
