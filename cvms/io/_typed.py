"""The sources whose cells have types: Parquet, and Excel workbooks."""

import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
import pandas as pd

from cvms._messages import argument
from cvms._spelling import name_key, quoted, spell
from cvms.io._source import Body, Format, Source, is_exact, note, reading

# openpyxl's quick reader shows neither merged cells nor which values are formulas'.
_MERGED = re.compile(rb'mergeCell ref="(\w+:\w+)"')
_FORMULA = re.compile(
    rb'r="(\w+)"([^<>]*)>\s*<(?:\w+:)?f\b[^<>]*(?:/>|>[^<]*<[^<>]*>)\s*'
    rb"(?:<(?:\w+:)?v>([^<]*))?"
)
_WARNING_FILTERS = threading.Lock()  # two threads would restore each other's


class Parquet(Source):
    """Columns that have their names and types already."""

    def __init__(self, path: Path, format: Format) -> None:
        from pyarrow import parquet, types

        with reading(path, "Parquet file"):
            table = parquet.read_table(path.resolve())
            frame = table.to_pandas(integer_object_nulls=True)
            described = (table.schema.pandas_metadata or {}).get("columns", [])
        for name in (x.name for x in table.schema if types.is_nested(x.type)):
            if name not in format.drop:
                raise ValueError(
                    f"{path}: {name!r} holds several values in a cell. Give "
                    + argument("drop", [name])
                    + "."
                )
            frame[name] = frame[name].map(str)
        if any(frame.index.names) or frame.index.dtype.kind not in "iu":
            index = frame.index.set_names([x or "" for x in frame.index.names])
            index = index.to_frame(index=False).drop(
                columns=frame.columns, errors="ignore"
            )
            frame = pd.concat([index, frame.reset_index(drop=True)], axis=1)
        self.frame = frame
        text = [x["name"] for x in described if x["pandas_type"] == "categorical"]
        text = [x for x in frame if str(x) in text or frame[x].dtype == "category"]
        format = replace(format, header_line=1, text=[*format.text, *map(str, text)])
        super().__init__(path, format, enumerate(self._rows(), start=1))

    def _rows(self) -> Iterator[list[str]]:
        yield list(map(str, self.frame))
        for row in self.frame.itertuples(index=False, name=None):
            yield ["" if pd.isna(x) is True else str(x) for x in row]

    def body(self, line: int) -> Body:
        """Return the rows below a line."""
        frame = self.frame.iloc[line - 1 :]
        columns = [
            x if is_exact(x) else x.astype(object).map(spell, na_action="ignore")
            for _, x in frame.items()
        ]
        rows = np.arange(len(frame)) + line  # the names are not counted
        return Body(columns, rows, frame.isna().all(axis=1).to_numpy())


class Workbook(Source):
    """The sheet of an Excel workbook that holds the table."""

    def __init__(self, path: Path, format: Format) -> None:
        from openpyxl import load_workbook
        from openpyxl.utils import range_boundaries

        with _WARNING_FILTERS, warnings.catch_warnings():
            # It warns of styles and extensions, which change no value.
            warnings.filterwarnings("ignore", module="openpyxl")
            with reading(path, "Excel workbook"):
                book = load_workbook(path, read_only=True, data_only=True)
            with closing(book):
                sheet = _choose_sheet(book.worksheets, path, format.sheet)
                with reading(path, "Excel workbook"):
                    merged, unsaved = _look_inside(sheet, path)
                    rows = dict(_filled_rows(sheet))
        if unsaved:
            raise ValueError(
                f"{path}: the formula in cell {unsaved} has no saved value. "
                "Recalculate the workbook in a spreadsheet program, and save it again."
            )
        width = max(map(len, rows.values()), default=0)
        self.lines = np.array(list(rows), int)
        self.grid = np.full((len(rows), width), "", object)
        for cells, row in zip(self.grid, rows.values(), strict=True):
            cells[: len(row)] = row
        self.merged = [
            self.grid[
                slice(*self.lines.searchsorted([top, bottom + 1])), left - 1 : right
            ]
            for left, top, right, bottom in map(range_boundaries, merged)
            if top in rows and left <= width
        ]
        for area in self.merged:  # not yet sideways, or a title would look like names
            area[:, 0] = area[0, 0]
        texts = ([*map(str, row)] for row in self.grid)
        super().__init__(path, format, zip(rows, texts, strict=True))

    def body(self, line: int) -> Body:
        """Return the rows below a line."""
        for area in self.merged:
            area[:] = area[0, 0]
        lines = np.arange(line, self.lines[-1]) + 1
        rows = pd.DataFrame(self.grid, self.lines, dtype=object).reindex(lines)
        return Body([x for _, x in rows.items()], lines, ~np.isin(lines, self.lines))


def _filled_rows(sheet: Any) -> Iterator[tuple[int, list[object]]]:
    """Yield the rows that have a value, by number, up to their last one."""
    sheet.reset_dimensions()  # they count cells that only have a colour
    for number, cells in enumerate(sheet.rows, start=1):
        row = list(map(_cell_value, cells))
        while row and row[-1] == "":
            row.pop()
        if row:
            yield number, row


def _cell_value(cell: Any) -> object:
    value = cell.value
    if type(value) is int and re.fullmatch("00+", cell.number_format):
        return str(value).zfill(len(cell.number_format))  # shown as 007
    if isinstance(value, str):
        return " ".join(value.splitlines()).strip()
    return "" if value is None else value


def _look_inside(sheet: Any, path: Path) -> tuple[list[str], str | None]:
    """Return the merged areas, and a cell whose formula was never calculated."""
    with sheet._get_source() as source, ZipFile(path) as archive:
        xml = source.read()
        books = (x for x in archive.namelist() if x.endswith("/workbook.xml"))
        is_stale = any(b'fullCalcOnLoad="1"' in archive.read(x) for x in books)
    formulas = _FORMULA.findall(xml) if b"f>" in xml else []
    # Programs that cannot calculate store nothing, or 0 and a request to recalculate.
    zeros = is_stale and all(value == b"0" for *_, value in formulas)
    unsaved = (at for at, kind, x in formulas if zeros or not (x or b'"str"' in kind))
    return [x.decode() for x in _MERGED.findall(xml)], next(unsaved, b"").decode()


def _choose_sheet(sheets: list[Any], path: Path, name: str | None) -> Any:
    if not sheets:
        raise ValueError(
            f"{path} has no sheet that can be read. If it is a Strict Open XML "
            "workbook, save it again as an ordinary .xlsx workbook."
        )
    named = [each for each in sheets if name and name_key(each.title) == name_key(name)]
    if named or (len(sheets) == 1 and not name):
        return (named or sheets)[0]
    with reading(path, "Excel workbook"):
        wide = [
            (1 for _, x in _filled_rows(s) if len(x) - x.count("") > 1) for s in sheets
        ]
        tables = [s for s, x in zip(sheets, wide, strict=True) if sum(islice(x, 2)) > 1]
    if name or len(tables) != 1:
        raise ValueError(
            f"{path} has the sheets {quoted(sheet.title for sheet in sheets)}. "
            "Choose one, as in " + argument("sheet", (tables or sheets)[0].title) + "."
        )
    note(f"{path}: read the sheet {tables[0].title!r}, the only one with a table.")
    return tables[0]
