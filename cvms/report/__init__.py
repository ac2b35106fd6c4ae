"""Finished results as self-contained HTML pages."""

from cvms.report._selection import selection_report
from cvms.report._studies import comparison_report, paper_report
from cvms.report._validation import validation_report

__all__ = [
    "comparison_report",
    "paper_report",
    "selection_report",
    "validation_report",
]
