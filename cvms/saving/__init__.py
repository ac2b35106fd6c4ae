"""Keep a fitted model in a file of plain arrays and JSON, and open it again."""

from cvms.saving._file import load, save
from cvms.saving._model import FinalModel

__all__ = ["FinalModel", "load", "save"]
