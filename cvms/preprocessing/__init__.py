"""Decide what the columns of a raw table mean, and turn them into numbers."""

from cvms.preprocessing._columns import Cells, Context, Meaning, infer_task
from cvms.preprocessing._preprocessor import (
    TablePreprocessor,
    kept_columns,
    names_rows,
    read_for_all,
)
from cvms.preprocessing._table import Table, as_grid, as_table, collected

__all__ = [
    "Cells",
    "Context",
    "Meaning",
    "Table",
    "TablePreprocessor",
    "as_grid",
    "as_table",
    "collected",
    "infer_task",
    "kept_columns",
    "names_rows",
    "read_for_all",
]
