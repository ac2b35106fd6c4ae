"""Long files, which have a line for each pair of objects or of categories."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from cvms.io._format import quoted
from cvms.io._header import (
    Header,
    head_columns,
    mostly_numbers,
    mostly_words,
    table_header,
)
from cvms.io._labels import respell
from cvms.io._source import Source
from cvms.io._spelling import is_number, is_word, name_key
from cvms.io._tables import Table
from cvms.proximity import MAX_OBJECTS

_PAIRS = ("subject", "object", "object", "value")
_TALLY = ("row", "column", "count")
_SUBJECTS = {"subject", "participant", "person", "judge", "rater", "respondent"}
_VALUES = {"value", "dissimilarity", "similarity", "distance", "rating", "score"}
_VALUES |= {"count", "n", "freq", "frequency"}
_MOST_COLUMNS = 12  # beyond this, repeats in a first column mean something else


def is_long(source: Source, header: Header, square: bool) -> bool:
    """Tell a list of pairs from a matrix: its labels fill two columns, or repeat."""
    columns = [cells for cells in head_columns(source, header.record) if any(cells)]
    if not 2 <= len(columns) <= _MOST_COLUMNS:
        return False
    text = [c for c in columns if mostly_words(c) and 2 * c.count("") < len(c)]
    n_rows = len(columns[0])

    def repeat(labels: tuple[str, ...]) -> bool:
        return n_rows > len(columns) and len(set(labels)) < 0.7 * n_rows

    if text:
        above = set(map(name_key, header.names))
        if 2 * len(above.intersection(map(name_key, text[0]))) > n_rows:
            return False
        varied = [cells for cells in text if len(set(cells)) > 1]
        return len(varied) > 1 or repeat(text[0])
    codes = [cells for cells in columns if all(map(str.isdecimal, cells))]
    # A tall block of codes is no square, but it could be a bare table of counts.
    named = square or any(map(is_word, header.names))
    coded = len(columns) - 1 <= len(codes) <= (4 if square else 3)
    return named and coded and repeat(columns[0])


def read_pairs(source: Source, columns: Sequence[str]) -> pd.DataFrame:
    """Return the columns (subject, object, object, value); the subject is optional."""
    table, used = _open(source, columns, _PAIRS)
    frame = _labels(table, used[:-1])
    if not columns and len(used) == 4:
        frame = frame[_subject_first(frame)]
        _check_subjects(frame, source)
    first, second = frame.columns[-2:]
    spellings = frame[second].unique()
    frame[second] = frame[second].map(
        dict(zip(spellings, respell(spellings, frame[first].unique()), strict=True))
    )
    values = table.column(used[-1])
    frame[values.name] = values.numbers()[0]
    return frame


def read_tally(source: Source, columns: Sequence[str]) -> pd.DataFrame:
    """Cross-tabulate lines of (row, column, count), or of one individual each."""
    table, used = _open(source, columns, _TALLY)
    frame = _labels(table, used[:2])
    counts = table.column(used[2]).numbers()[0] if used[2:] else np.ones(len(frame))
    for record in table.cells.index[~(counts >= 0)][:1]:
        raise ValueError(
            f"{source.where(record)}: a count is missing or negative. Write 0 where "
            "nobody was counted."
        )
    row, column = (frame[name] for name in frame)
    if (n_categories := row.nunique() + column.nunique()) > MAX_OBJECTS:
        raise ValueError(
            f"{source.path} has {n_categories:,} categories and the limit is "
            f"{MAX_OBJECTS:,}. Pool the rare ones, or name other columns with columns=."
        )
    crossed = pd.crosstab(row, column, counts, aggfunc="sum").fillna(0)
    return crossed.loc[row.unique(), column.unique()]


def _open(
    source: Source, columns: Sequence[str], roles: tuple[str, ...]
) -> tuple[Table, list[int]]:
    """Return the table and its columns for all `roles` or all but one, values last."""
    header = table_header(source, expected=columns)
    used = [header.position(name, source) for name in columns] or _guess(source, header)
    if not len(roles) - 1 <= len(used) <= len(roles):
        raise ValueError(
            f"{source.path} has a line for each pair, but the roles of "
            f"{quoted(filter(None, header.names))} are not clear. List the columns to "
            f"use with columns=, in the order {', '.join(roles)}."
        )
    table = Table(source, header, as_spelled=used[:-1] if len(used) > 2 else used)
    table.check_options()
    return table, used


def _guess(source: Source, header: Header) -> list[int]:
    """Return the columns with that of the values last, or none if that is unclear."""
    head = dict(enumerate(head_columns(source, header.record)))
    dropped = set(map(header.find, source.format.drop))
    used = [i for i, name in enumerate(header.names) if name and i not in dropped]
    numeric = [i for i in used if mostly_numbers(head.get(i, ()))]
    named = [i for i in numeric if name_key(header.names[i]) in _VALUES]
    if len(used) == 2:  # a line for each individual, unless a column is missing
        return [] if named else used
    fractional = [i for i in numeric if not all(map(str.isdecimal, head[i]))]
    values = (named or fractional or numeric)[-1:]
    return values and [i for i in used if i not in values] + values


def _labels(table: Table, positions: list[int]) -> pd.DataFrame:
    frame = {}
    for i in positions:
        column = table.column(i)
        frame[column.name] = np.asarray(column.categories(unknown=())[0], dtype=object)
        for record in table.cells.index[pd.isna(frame[column.name])][:1]:
            raise ValueError(
                f"{table.source.where(record)}: {column.name!r} has no label. Fill it "
                "in, or remove the line."
            )
    return pd.DataFrame(frame)


def _subject_first(frame: pd.DataFrame) -> list[str]:
    """Order three columns of labels; the two of objects share theirs."""
    names = list(frame)
    subjects = [name for name in names if name_key(name) in _SUBJECTS]
    for first, second in reversed(list(combinations(names, 2))):
        if not set(frame[first].unique()).isdisjoint(frame[second].unique()):
            subjects += [name for name in names if name not in (first, second)]
    subject = (subjects or names)[0]
    return [subject, *(name for name in names if name != subject)]


def _check_subjects(frame: pd.DataFrame, source: Source) -> None:
    """Refuse to take one subject's column of values for the subjects' names."""
    name, *objects = frame
    subjects = frame[name].unique()
    numeric = len(subjects) > 1 and all(map(is_number, subjects))
    if (
        numeric
        and name_key(name) not in _SUBJECTS
        and not frame.duplicated(objects).any()
    ):
        raise ValueError(
            f"{source.path}: {name!r} could hold subjects or values. Give each subject "
            "a line for each pair; or list the columns to use with columns=, in the "
            f"order {', '.join(_PAIRS)}."
        )
