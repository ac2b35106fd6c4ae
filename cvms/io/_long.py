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
from cvms.io._spelling import is_word, name_key
from cvms.io._tables import Table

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
    most = (
        0.7 * n_rows if n_rows > len(columns) else 0
    )  # distinct labels, if they repeat
    if text:
        above = set(map(name_key, header.names))
        if 2 * len(above.intersection(map(name_key, text[0]))) > n_rows:
            return False
        varied = [cells for cells in text if len(set(cells)) > 1]
        return len(varied) > 1 or len(set(text[0])) < most
    codes = [cells for cells in columns if all(map(str.isdecimal, cells))]
    # A tall block of codes is no square, but it could be a bare table of counts.
    named = square or any(map(is_word, header.names))
    repeats = len(set(columns[0])) < most
    return named and repeats and len(columns) - 1 <= len(codes) <= (4 if square else 3)


def read_pairs(source: Source, columns: Sequence[str]) -> pd.DataFrame:
    """Return the columns (subject, object, object, value); the subject is optional."""
    table, labels, value = _open(source, columns, (3, 4))
    frame = _labels(table, labels)
    if not columns and len(labels) == 3:
        frame = frame[_subject_first(frame)]
    assert value is not None
    frame[table.header.names[value]] = table.column(value).numbers()[0]
    first, second = frame.columns[-3:-1]
    spellings = frame[second].unique()
    frame[second] = frame[second].map(
        dict(zip(spellings, respell(spellings, frame[first].unique()), strict=True))
    )
    return frame


def read_tally(source: Source, columns: Sequence[str]) -> pd.DataFrame:
    """Cross-tabulate lines of (row, column, count), or of one individual each."""
    table, labels, value = _open(source, columns, (2, 3))
    frame = _labels(table, labels)
    counts = np.ones(len(frame)) if value is None else table.column(value).numbers()[0]
    for record in table.cells.index[~(counts >= 0)][:1]:
        raise ValueError(
            f"{source.where(record)}: a count is missing or negative. Write 0 where "
            "nobody was counted."
        )
    row, column = (frame[name] for name in frame)
    crossed = pd.crosstab(row, column, counts, aggfunc="sum").fillna(0)
    return crossed.loc[row.unique(), column.unique()]


def _open(
    source: Source, columns: Sequence[str], sizes: tuple[int, int]
) -> tuple[Table, list[int], int | None]:
    """Return the table, its columns of labels, and that of its values if it has one."""
    header = table_header(source, expected=columns)
    head = head_columns(source, header.record)
    if columns:
        used = [header.position(name, source) for name in columns]
    else:
        dropped = set(map(header.find, source.format.drop))
        used = [i for i, name in enumerate(header.names) if name and i not in dropped]
    numeric = [i for i in used if i < len(head) and mostly_numbers(head[i])]
    counted = any(name_key(header.names[i]) in _VALUES for i in numeric)
    if len(used) not in sizes or (
        not numeric if len(used) > 2 else counted and not columns
    ):
        example = (
            "row, column, count" if 2 in sizes else "subject, object, object, value"
        )
        raise ValueError(
            f"{source.path} has a line for each pair, but the roles of "
            f"{quoted(header.names[i] for i in used)} are not clear. List the columns "
            f"to use with columns=, in the order {example}."
        )
    value = None
    if len(used) > 2:
        value = used[-1] if columns else _value_position(header, head, numeric)
    labels = [i for i in used if i != value]
    table = Table(source, header, labels)
    table.check_options()
    return table, labels, value


def _value_position(
    header: Header, head: list[tuple[str, ...]], numeric: list[int]
) -> int:
    named = [i for i in numeric if name_key(header.names[i]) in _VALUES]
    fractional = [i for i in numeric if not all(map(str.isdecimal, head[i]))]
    return (named or fractional or numeric)[-1]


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
