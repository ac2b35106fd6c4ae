"""Excel workbooks, turned into the text that the one reader takes."""

import csv
import io
import re
import warnings
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

from cvms.io._format import note, quoted
from cvms.io._spelling import name_key


def sheet_as_csv(path: Path, sheet: str | None) -> str:
    """Return the workbook's table with one line per row, so that numbers agree."""
    sheets = _load(path)
    tables = [name for name, rows in sheets.items() if _holds_table(rows)]
    named = [name for name in sheets if sheet and name_key(name) == name_key(sheet)]
    if named or len(sheets) == 1:
        chosen = (named or list(sheets))[0]
    elif len(tables) == 1 and not sheet:
        chosen = tables[0]
        note(f"{path}: read the sheet {chosen!r}, the only one with a table.")
    else:
        raise ValueError(
            f"{path} has the sheets {quoted(sheets)}. "
            f"Choose one, as in sheet={(tables or list(sheets))[0]!r}."
        )
    rows, text = sheets[chosen], io.StringIO()
    width = max(map(len, rows), default=0)
    padded = (row + [""] * (width - len(row)) for row in rows)
    csv.writer(text, lineterminator="\n").writerows(padded)
    return text.getvalue()


def _load(path: Path) -> dict[str, list[list[str]]]:
    from openpyxl import load_workbook

    sheets = {}
    try:
        # openpyxl warns of styles and extensions, which change no value.
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            for sheet in load_workbook(file, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # some programs record a wrong size
                sheets[sheet.title] = [list(map(_spell, row)) for row in sheet.rows]
    except (BadZipFile, KeyError, SyntaxError) as error:
        raise ValueError(
            f"{path} is not a readable Excel workbook. Save it again as .xlsx or .csv."
        ) from error
    return sheets


def _spell(cell: Any) -> str:
    if cell.value is None:
        return ""
    if type(cell.value) is int and re.fullmatch("00+", cell.number_format):
        return str(cell.value).zfill(len(cell.number_format))  # shown as 007
    return " ".join(str(cell.value).splitlines())


def _holds_table(rows: list[list[str]]) -> bool:
    return sum(sum(map(bool, row)) > 1 for row in rows) > 1
