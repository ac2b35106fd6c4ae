"""Recognise the layout of a file: matrix or list, and which cells are labels.

Most functions judge a file by its `head`, the first cells of each column as text, and
by the `names` above them. `square` is true for proximities, and false for counts.
"""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from cvms._messages import argument
from cvms._spelling import is_number, is_word, loose_key, mostly_numbers, name_key
from cvms.proximity._labels import Labelled, check_unique
from cvms.proximity._layouts import is_lower, is_triangle, not_square

Head = list[tuple[str, ...]]

_SUBJECT_NAMES = {"subject", "participant", "person", "judge", "rater", "respondent"}
_VALUE_NAMES = {"value", "dissimilarity", "similarity", "distance", "rating", "score"}
_VALUE_NAMES |= {"count", "n", "freq", "frequency"}


def is_list(names: list[str], head: Head, square: bool) -> bool:
    """Tell a list from a matrix: its labels fill two columns, or repeat down one."""
    columns = [cells for cells in head if any(cells)]
    text = [c for c in columns if _mostly_words(c) and 2 * c.count("") < len(c)]
    labels = text + [cells for cells in columns if all(map(str.isdecimal, cells))]
    if len(labels) < 2 or not (text or square or any(map(is_word, names))):
        return False
    first, n_rows = set(labels[0]), len(labels[0])
    if text and 2 * len({*map(name_key, names)} & {*map(name_key, first)}) > n_rows:
        return False  # the labels of a square, which may have a column of remarks
    # In a table of counts, a label that repeats once is more likely a mistake.
    repeats = len(first) < n_rows if square else 2 * len(first) <= n_rows + 1
    is_tall = n_rows > len(columns) + square and (square or text or len(columns) < 4)
    return bool(repeats and is_tall) or sum(len(set(cells)) > 1 for cells in text) > 1


def holds_labels(first: list[str], below: list[list[str]], square: bool) -> bool | None:
    """Say whether a matrix's first line holds labels; None if it could be either."""
    corner, *across = first
    words, numbers = list(filter(is_word, across)), list(filter(is_number, across))
    if len(words) >= len(numbers) or is_number(corner) or not below:
        return len(words) >= max(len(numbers), 1)
    values = [key.value for key in map(loose_key, numbers) if not isinstance(key, str)]
    steps = set(np.diff(values))
    if not square:  # labels such as 10, 20, 30 are too regular to be counts
        is_regular = len(steps) == 1 and steps != {0}
        if len(values) == 2:  # two counts often differ by 1, but are seldom 0 or years
            are_codes = min(values) <= 1 or 1900 <= values[0] <= 2100
            is_regular = steps <= {1, -1} and are_codes
        return not (corner and is_word(below[0][0])) or is_regular or None
    down = {loose_key(row[0]) for row in below}
    if 2 * len(down.intersection(map(loose_key, words + numbers))) <= len(down):
        return False
    # The values of a symmetric matrix with an empty diagonal also run down as across.
    mirrored = below[0][2:3] + [row[1] for row in below[1:2] if len(row) > 1]
    if is_word(corner) or _is_numbering(numbers) or sum(map(is_number, mirrored)) < 2:
        return True
    rising = bool(min(steps, default=1) > 0)
    return rising if rising == is_number(below[0][1]) else None


def label_column(names: list[str], head: Head, square: bool) -> int | None:
    """Return the column that labels the rows of a matrix, if one does."""
    used = [i for i, cells in enumerate(head) if any(cells)]
    worded = [i for i in used[:1] + used[-1:] if _mostly_words(head[i])]
    if worded or not (used and names):
        return next(iter(worded), None)
    first = used[0]
    numbered = _is_numbering(head[first])
    if square:  # numbers label the rows if they also label the columns, or only count
        above = set(map(loose_key, filter(None, names)))
        matches = sum(loose_key(cell) in above for cell in set(head[first]))
        also_above = 2 * matches > len(head[first])
        return first if also_above or (numbered and not names[0]) else None
    unnamed = not any(names[: first + 1]) or len(names) < len(used)
    return first if unnamed or numbered else None


def lacks_corner(names: list[str], head: Head) -> bool:
    """Say whether the column labels start above the row labels, as R writes them."""
    if not names or not names[0]:
        return False
    corner, *others = map(name_key, names)
    is_first_object = corner == name_key(head[0][0]) and corner not in others
    return is_first_object or len(names) < sum(map(any, head))


def values_last(names: list[str], head: Head, used: list[int]) -> list[int]:
    """Return a list's columns with the values last, or none if that is unclear."""
    numeric = [i for i in used if i < len(head) and mostly_numbers(head[i])]
    named = [i for i in numeric if name_key(names[i]) in _VALUE_NAMES]
    if len(used) == 2:  # a line for each individual, unless a column is missing
        return [] if named else used
    fractional = [i for i in numeric if not all(map(str.isdecimal, head[i]))]
    last = (named or fractional or numeric)[-1:]
    return [*(i for i in used if i not in last), *last] if last else []


def subject_first(labels: pd.DataFrame) -> list[str]:
    """Order a list's three columns of labels; the two of objects share theirs."""
    found = {name: set(column.unique()) for name, column in labels.items()}
    named = [name for name in found if name_key(name) in _SUBJECT_NAMES]
    others = {name: [x for k, x in found.items() if k != name] for name in found}
    unshared = [name for name in found if set.intersection(*others[name])]
    subject = (named or unshared or list(found))[0]
    objects, subjects = [name for name in found if name != subject], found[subject]
    numeric = not named and len(subjects) > 1 and all(map(is_number, subjects))
    if numeric and not labels.duplicated(objects).any():
        problem = f"{subject!r} could hold subjects or values."
        raise ask_columns(problem, "subject, object, object, value")
    return [subject, *objects]


def check_counts(name: str, cells: pd.DataFrame) -> None:
    """Refuse to add up what may be the ID or the age of each individual in a list."""
    if name_key(name) not in _VALUE_NAMES and cells.duplicated().any():
        problem = f"{name!r} may not hold counts, since a cell has several lines."
        raise ask_columns(problem, "row, column and, unless a line is one case, count")


def ask_columns(problem: str, order: str) -> ValueError:
    """Return the error that asks what a list's columns are."""
    cure = " List the columns to use with " + argument("columns")
    return ValueError(problem + cure + f", in the order {order}.")


def place_cells(block: Labelled, kind: str, first_label: str | None) -> Labelled:
    """Move the cells of a square or of either triangle to their rows and columns.

    `first_label` is a label that stands alone above a triangle, if one does.
    """
    values, rows, columns = block
    check_unique(columns or (), "columns")
    if rows and columns:
        worded = all(is_word(str(label)) for label in columns)
        if worded and len(rows) == len(columns) and _is_numbering(rows):
            rows = columns  # R and pandas number the rows that have no names
        is_upper = columns[0] in rows[:2]
        return Labelled(_align_right(values) if is_upper else values, rows, columns)
    labels = rows or columns
    values = _trim(_align_right(_trim(values)))
    if values.shape[0] != values.shape[1] or not values.size:
        raise not_square(block)
    if labels and len(labels) == len(values) + 1 and is_triangle(values):
        values = _add_diagonal(values)
    elif not columns and _lacks_diagonal(values, kind):
        if labels and not (first_label and is_lower(values)):
            raise ValueError(
                "This is a triangle without a diagonal, so one object has no label. "
                "Give that label a line of its own."
            )
        labels = labels and [first_label, *labels]
        values = _add_diagonal(values)
    if labels and len(labels) != len(values):
        raise not_square(block)
    return Labelled(values, labels, labels)


def _mostly_words(cells: Sequence[str]) -> bool:
    return any(map(is_word, cells[:30])) and not mostly_numbers(cells)


def _is_numbering(labels: Sequence[Hashable]) -> bool:
    """Say whether labels count up from 0 or from 1."""
    keys = list(map(str, labels))
    return any(keys == [str(i + first) for i in range(len(keys))] for first in (0, 1))


def _trim(values: np.ndarray) -> np.ndarray:
    """Cut off the empty rows and columns around a block."""
    filled = ~np.isnan(values)
    rows, columns = (np.flatnonzero(filled.any(axis=axis)) for axis in (1, 0))
    if not rows.size:
        return values[:0, :0]
    return values[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]


def _align_right(values: np.ndarray) -> np.ndarray:
    """Shift an upper triangle whose rows were all typed from the left margin."""
    if len(values) < 2 or not np.isnan(values[1:, -1:]).all():
        return values
    lengths = [np.flatnonzero(~np.isnan(row)).max(initial=-1) + 1 for row in values]
    if lengths[-1] > 1 or (np.diff(lengths) != -1).any():
        return values
    shifts = values.shape[1] - np.array(lengths)
    return np.array(list(map(np.roll, values, shifts)))


def _add_diagonal(triangle: np.ndarray) -> np.ndarray:
    padding = ((1, 0), (0, 1)) if is_lower(triangle) else ((0, 1), (1, 0))
    return np.pad(triangle, padding, constant_values=np.nan)


def _lacks_diagonal(values: np.ndarray, kind: str) -> bool:
    """Say whether a triangle's long edge holds pairs, not objects with themselves."""
    edge = values.diagonal()
    if not is_triangle(values) or 2 * np.count_nonzero(edge) <= len(edge):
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
