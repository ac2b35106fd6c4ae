"""Blocks of numbers with labels above them, beside them, both or neither."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cvms.io._cells import read_cells
from cvms.io._columns import Column
from cvms.io._format import note, quoted
from cvms.io._header import Header, first_wide_record, head_columns, mostly_words
from cvms.io._labels import label_key
from cvms.io._source import Source
from cvms.io._spelling import (
    DASHES,
    NO_VALUE,
    TOTALS,
    any_number,
    is_number,
    is_word,
    name_key,
)


@dataclass(frozen=True)
class Block:
    """The numbers of a matrix as they stand in the file, and their labels."""

    values: np.ndarray
    rows: list[str] | None
    columns: list[str] | None
    start: int  # the record of the labels above, or else of the first numbers


def block_header(source: Source, square: bool) -> Header:
    """Find the labels above the numbers; a `Header` without names if there are none."""
    record, line = first_wide_record(source), source.format.header_line
    if line or (line is None and _holds_labels(source, record, square)):
        return Header(source.head[record], record)
    numeric = [n for n, row in source.head.items() if any(map(is_number, row))]
    return Header([], min(numeric or source.head) - 1)


def read_block(source: Source, header: Header, square: bool) -> Block:
    """Read the numbers below a header, and the column that labels them if one does."""
    columns = head_columns(source, header.record)
    beside = _label_position(columns, header.names, square)
    if beside == 0 and _lacks_corner(header.names, columns):
        header = Header(["", *header.names], header.record)
    text = [] if beside is None else [beside]
    cells = read_cells(source, header, text=text, missing=DASHES, triangle=square)
    rows = None if beside is None else _row_labels(cells.pop(beside), source)
    dropped = [header.position(name, source) for name in source.format.drop]
    names = {
        i: n for i, n in enumerate(header.names) if n and i not in (beside, *dropped)
    }
    cells = _as_numbers(cells.drop(columns=dropped, errors="ignore"), names, source)
    if not header.names:
        return Block(cells.to_numpy(dtype=float), rows, None, cells.index[0])
    for i in cells.dropna(axis=1, how="all").columns.difference(list(names))[:1]:
        raise ValueError(
            f"{source.where(header.record)}: column {i + 1} has values but no label. "
            "Label it; or, if the labels are on another line, give header_line=."
        )
    values = cells.reindex(columns=list(names)).to_numpy(dtype=float)
    above = list(names.values())
    if rows:
        values, rows = _without_totals(values, rows, source, "row")
        across, above = _without_totals(values.T, above, source, "column")
        values = across.T
    return Block(values, rows, above, header.record)


def _as_numbers(
    cells: pd.DataFrame, names: dict[int, str], source: Source
) -> pd.DataFrame:
    for i in cells.select_dtypes("category"):
        column = Column(cells[i], names.get(i, f"column {i + 1}"), source, DASHES)
        if i in names and all(map(is_word, column.spellings)):
            raise ValueError(
                f"{source.path}: the column {column.name!r} holds no numbers. Remove "
                f"it, or give drop=[{column.name!r}]."
            )
        cells[i] = column.numbers()[0]
    return cells


def _without_totals(
    values: np.ndarray, labels: list[str], source: Source, side: str
) -> tuple[np.ndarray, list[str]]:
    """Leave out a row that is called a total and is one."""
    for i, label in enumerate(labels):
        if name_key(label) not in TOTALS:
            continue
        rest, given = np.delete(values, i, axis=0), ~np.isnan(values[i])
        sums = np.nansum(rest, axis=0)[given]
        if len(sums) > 1 and np.allclose(sums, values[i, given], rtol=1e-3):
            note(f"{source.path}: the {side} {label!r} holds totals and is left out.")
            return rest, labels[:i] + labels[i + 1 :]
    return values, labels


def _holds_labels(source: Source, record: int, square: bool) -> bool:
    corner, *across = source.head[record]
    filled = [cell for cell in across if cell not in NO_VALUE and cell not in DASHES]
    if 2 * sum(map(is_word, filled)) >= len(filled):
        return bool(filled)
    below = list(source.below(record).values())
    if is_number(corner) or not below:
        return False
    if not square:
        if corner and is_word(below[0][0]):
            return _numbers_are_labels(source, record, filled)
        return True
    down = {label_key(row[0]) for row in below}
    if 2 * len(down.intersection(map(label_key, filled))) <= len(down):
        return False
    if is_word(corner):
        return _counts_up(filled) or all(map(str.isdecimal, filled))
    if is_numbering(filled) or not _fills_both_triangles(below):
        return True
    # Bare numbers with an empty corner also run down as they run across.
    increasing = _counts_up(filled)
    if increasing != is_number(below[0][1]):  # labels would stand beside a diagonal
        raise _labels_or_values(source, record, filled)
    return increasing


def _numbers_are_labels(source: Source, record: int, cells: list[str]) -> bool:
    """Judge the first line of a table of counts, if it looks like all the others."""
    steps = np.diff([number.value for number in map(any_number, cells) if number])
    if not ((steps > 0).all() or (steps < 0).all()):
        note(
            f"{source.where(record)} is read as counts. If it holds labels, give "
            f"header_line={source.line(record)}."
        )
        return False
    if len(set(steps)) == 1 and (len(steps) > 1 or abs(steps[0]) == 1):
        return True
    raise _labels_or_values(source, record, cells)


def _labels_or_values(source: Source, record: int, cells: list[str]) -> ValueError:
    return ValueError(
        f"{source.where(record)}: {quoted(cells, 3)} could be labels or values. "
        f"Give header_line={source.line(record)} for labels, or header_line=0."
    )


def _fills_both_triangles(rows: list[list[str]]) -> bool:
    mirrored = rows[0][2:3] + [row[1] for row in rows[1:2] if len(row) > 1]
    return sum(map(is_number, mirrored)) == 2


def _counts_up(cells: Sequence[str]) -> bool:
    """Say whether cells could be years, wavelengths or the numbers of objects."""
    numbers = [number.value for number in map(any_number, cells) if number]
    return len(numbers) == len(cells) and numbers == sorted(set(numbers))


def is_numbering(cells: Sequence[str]) -> bool:
    """Say whether cells count up from 0 or from 1."""
    return any(
        list(cells) == [str(i + first) for i in range(len(cells))] for first in (0, 1)
    )


def _label_position(
    columns: list[tuple[str, ...]], names: list[str], square: bool
) -> int | None:
    used = [i for i, cells in enumerate(columns) if any(cells)]
    for i in used[:1] + used[-1:]:
        if mostly_words(columns[i]):
            return i
    if not (used and names):
        return None
    first = used[0]
    unnamed = not any(names[: first + 1]) or len(names) < len(used)
    numbered = is_numbering(columns[first])
    if square:  # numbers label the rows if they also label the columns, or only count
        above = set(map(label_key, filter(None, names)))
        matches = sum(label_key(cell) in above for cell in set(columns[first]))
        shared = 2 * matches > len(columns[first])
        return first if shared or (numbered and not names[0]) else None
    return first if unnamed or numbered else None


def _lacks_corner(names: list[str], columns: list[tuple[str, ...]]) -> bool:
    """Say whether the labels above start at the margin, over the labels beside."""
    if not names or not names[0]:
        return False
    corner, *others = map(name_key, names)
    is_first_object = corner == name_key(columns[0][0]) and corner not in others
    return is_first_object or len(names) < sum(map(any, columns))


def _row_labels(cells: pd.Series, source: Source) -> list[str]:
    for record in cells.index[cells.eq("") | cells.duplicated()][:1]:
        label = cells[record]
        problem = (
            f"{quoted([label])} labels two rows" if label else "the row has no label"
        )
        raise ValueError(
            f"{source.where(record)}: {problem}. Give each row a label of its own, or "
            "remove the line."
        )
    return cells.tolist()
