"""Turn a raw table into numbers that a network can learn from."""

from cvms.preprocessing._preprocessor import TablePreprocessor
from cvms.preprocessing._table import Table, as_table
from cvms.preprocessing._target import infer_task

__all__ = ["Table", "TablePreprocessor", "as_table", "infer_task"]
