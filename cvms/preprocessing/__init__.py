"""Decide what the columns of a raw table mean, and turn them into numbers."""

from cvms.preprocessing._columns import Cells, Context, Meaning, infer_task
from cvms.preprocessing._preprocessor import (
    TablePreprocessor,
    names_rows,
    read_for_all,
)
from cvms.preprocessing._roles import (
    are_dates,
    are_whole,
    column_of,
    find_identifiers,
    is_sorted,
    named_columns,
)
from cvms.preprocessing._table import Table, as_grid, as_table, collected

__all__ = [
    "Cells",
    "Context",
    "Meaning",
    "Table",
    "TablePreprocessor",
    "are_dates",
    "are_whole",
    "as_grid",
    "as_table",
    "collected",
    "column_of",
    "find_identifiers",
    "infer_task",
    "is_sorted",
    "named_columns",
    "names_rows",
    "read_for_all",
]
