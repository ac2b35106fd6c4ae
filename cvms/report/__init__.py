"""Finished results as self-contained HTML pages."""

from cvms.report._reports import (
    comparison_report,
    paper_report,
    selection_report,
    validation_report,
)

__all__ = [
    "comparison_report",
    "paper_report",
    "selection_report",
    "validation_report",
]
