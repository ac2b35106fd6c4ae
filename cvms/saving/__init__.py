"""Keep a fitted model in a file of plain arrays and JSON, and open it again."""

from cvms.prediction import FinalModel
from cvms.saving._file import load, save

__all__ = ["FinalModel", "load", "save"]
