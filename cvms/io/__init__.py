"""Read files as people save them, and write results safely."""

from cvms.io._files import StrPath, check_output, write_table, write_text
from cvms.io._proximities import (
    read_counts,
    read_hypotheses,
    read_proximities,
    read_variables,
)
from cvms.io._source import FileWarning, Format
from cvms.io._tables import (
    Dataset,
    NewRows,
    Schema,
    read_dataset,
    read_features,
    read_table,
)

__all__ = [
    "Dataset",
    "FileWarning",
    "Format",
    "NewRows",
    "Schema",
    "StrPath",
    "check_output",
    "read_counts",
    "read_dataset",
    "read_features",
    "read_hypotheses",
    "read_proximities",
    "read_table",
    "read_variables",
    "write_table",
    "write_text",
]
