"""Turn a square matrix or either triangle, however it was typed, into a square."""

import numpy as np
import pandas as pd

from cvms.io._block import Block, is_numbering
from cvms.io._format import quoted
from cvms.io._header import note_skipped
from cvms.io._labels import respell
from cvms.io._source import Source
from cvms.io._spelling import is_word


def as_square(block: Block, source: Source, kind: str) -> pd.DataFrame | np.ndarray:
    """Return the matrix with its cells in place, as a frame if it has labels."""
    if block.rows and block.columns:
        note_skipped(source, block.start)
        return _labelled_twice(block, block.rows, block.columns, source)
    labels, start = block.rows or block.columns, block.start
    values = _trim(_align_right(_trim(block.values)))
    if values.shape[0] != values.shape[1] or not values.size:
        raise _not_square(block, source)
    if labels and len(labels) == len(values) + 1 and _is_triangle(values):
        values = _add_diagonal(values)
    elif not block.columns and _lacks_diagonal(values, source, kind):
        if labels:
            start = _first_object(source, start, values)
            labels = [source.head[start][0], *labels]
        values = _add_diagonal(values)
    if labels and len(labels) != len(values):
        raise _not_square(block, source)
    note_skipped(source, start)
    return pd.DataFrame(values, labels, labels) if labels else values


def _labelled_twice(
    block: Block, rows: list[str], columns: list[str], source: Source
) -> pd.DataFrame:
    columns = respell(columns, rows)
    if len(rows) == len(columns) and is_numbering(rows) and all(map(is_word, columns)):
        rows = columns  # R and pandas number the rows that have no names
    same_order = columns[0] in rows[:2]
    values = _align_right(block.values) if same_order else block.values
    frame = pd.DataFrame(values, rows, columns)
    if len(rows) == len(columns):
        return frame
    # One side of a triangle may leave out the object that would have no cells.
    fewer, labels = sorted([rows, columns], key=len)
    if fewer in (labels[1:], labels[:-1]) and len(set(columns)) == len(columns):
        frame = frame.reindex(index=labels, columns=labels)
        filled = frame.notna()
        if _is_triangle(frame.to_numpy()) and (filled | filled.T).any().all():
            return frame
    raise _not_square(block, source)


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


def _lacks_diagonal(values: np.ndarray, source: Source, kind: str) -> bool:
    """Say whether a triangle's long edge holds pairs, not objects with themselves."""
    edge = values.diagonal()
    if not _is_triangle(values) or 2 * np.count_nonzero(edge) <= len(edge):
        return False
    if len(edge) > 2 and (edge == np.nanmax(values)).all():
        return False
    highest = np.fmax(np.fmax.reduce(values, axis=0), np.fmax.reduce(values, axis=1))
    if kind == "similarity" and 2 * np.sum(edge == highest) > len(edge):
        raise ValueError(
            f"{source.path}: it is not clear whether the long edge of this triangle is "
            "its diagonal. Put a line with the objects' labels above it."
        )
    return True


def _add_diagonal(values: np.ndarray) -> np.ndarray:
    padding = ((1, 0), (0, 1)) if _is_lower(values) else ((0, 1), (1, 0))
    return np.pad(values, padding, constant_values=np.nan)


def _first_object(source: Source, start: int, values: np.ndarray) -> int:
    """Return the record on which a lower triangle's first label stands alone."""
    above = [record for record, row in source.head.items() if record < start and row[0]]
    if not above or not _is_lower(values):
        raise ValueError(
            f"{source.path} is a triangle without a diagonal, so one object has no "
            "label. Give that label a line of its own."
        )
    return above[-1]


def _not_square(block: Block, source: Source) -> ValueError:
    n_rows, n_columns = block.values.shape
    rows, columns = block.rows or [], block.columns or []
    lone = sorted(set(rows) ^ set(respell(columns, rows))) if rows and columns else []
    if 0 < len(lone) < 3:
        cure = f"Only one side has {quoted(lone)}; add or remove it."
    elif not columns and n_rows == n_columns + 1:
        line = source.line(block.start)
        cure = f"If line {line} holds labels, give header_line={line}."
    else:
        cure = (
            "For a contingency table give input='counts'; for objects by features, "
            "input='features'."
        )
    return ValueError(
        f"{source.path} is not a square matrix: its numbers fill {n_rows:,} rows and "
        f"{n_columns:,} columns. {cure}"
    )
