"""A file as cells, with the line that each row came from."""

import csv
import io
import re
import statistics
import warnings
import zlib
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import zip_longest
from lzma import LZMAError
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from zipfile import BadZipFile

import numpy as np
import pandas as pd
from pandas.io.common import get_handle

from cvms._messages import argument
from cvms._spelling import name_key, quoted, tidied
from cvms.io._format import WORKBOOKS, Format, StrPath, file_type, note

if TYPE_CHECKING:
    import openpyxl
    from openpyxl.cell import Cell
    from openpyxl.worksheet.worksheet import Worksheet

# The layout is judged on the head of the file; every value is checked later.
_HEAD_ROWS, _HEAD_CELLS = 12, 600
_SHORT = 3000  # lines


def open_source(path: StrPath, format: Format | None) -> "Source":
    """Open a file as its extension says."""
    path, format = Path(path), format or Format()
    suffix, compression = file_type(path)
    if suffix in WORKBOOKS:
        return Workbook(path, format)
    if suffix == ".parquet":
        return Parquet(path, format)
    return Text(path, format, compression)


class ParsePlan(NamedTuple):
    """What the head shows about how to parse the rest."""

    names: list[str]
    numeric: Collection[int]  # the columns that pandas may take for numbers
    decimal: str
    absent: Collection[str]
    triangle: bool  # whether the lines may differ in length


class Body(NamedTuple):
    """The rows below a header."""

    columns: list[np.ndarray]  # numbers, or else objects as they were found
    lines: np.ndarray
    blank: np.ndarray  # true for a row that is there, but has nothing in it


class Source(ABC):
    """One file. `head` maps its first lines with anything in them to their cells."""

    unit, separator = "row", ","

    def __init__(
        self, path: Path, format: Format, rows: Iterable[tuple[int, Sequence[str]]]
    ) -> None:
        self.path, self.format = path, format
        self.head: dict[int, list[str]] = {}
        self.starts: list[int] = []  # of the blank rows too
        n_cells, first = 0, format.header_line or 0
        for line, fields in rows:
            self.starts.append(line)
            if line >= first and any(row := tidied(fields)):
                self.head[line] = row
                n_cells += len(row)
            if len(self.head) >= _HEAD_ROWS and n_cells > _HEAD_CELLS:
                break
        if not self.head:
            raise ValueError(f"{path} is empty{f' from line {first}' * bool(first)}.")

    def where(self, line: int) -> str:
        """Name the file and the line, to begin a message."""
        return f"{self.path}, {self.unit} {line}"

    def below(self, line: int) -> dict[int, list[str]]:
        """Return the part of the head that follows a line."""
        return {number: row for number, row in self.head.items() if number > line}

    def columns(self, line: int) -> list[tuple[str, ...]]:
        """Return the head's cells below a line, column by column."""
        return list(zip_longest(*self.below(line).values(), fillvalue=""))

    @abstractmethod
    def body(self, line: int, plan: ParsePlan) -> Body:
        """Return the rows below a line."""


class Text(Source):
    """Fields between separators."""

    unit = "line"

    def __init__(self, path: Path, format: Format, compression: str | None) -> None:
        self.path, data = path, _as_utf8(path, format.encoding, compression)
        if re.match(rb'\s*(\[\s*)?{\s*"', data):
            raise ValueError(f"{path} holds JSON. Use CSV, .xlsx or .parquet.")
        self.separator = format.separator or _find_separator(data)
        self.data = re.sub(b"(?m) +$", b"", data) if self.separator == " " else data
        self.n_lines = self.data.count(b"\n") + (not self.data.endswith(b"\n"))
        super().__init__(path, format, self._records(strict=False))

    def body(self, line: int, plan: ParsePlan) -> Body:
        lengths = [len(row) for row in self.below(line).values()]
        ragged = plan.triangle and _is_staircase(lengths)
        width = self._fields[:, 1].max() if ragged else self._width(line, plan.names)
        first = next(start for start in self.starts if start > line)
        try:
            columns = self._parse(first, width, plan)
        except pd.errors.ParserError as error:
            self._check_lengths(first, width)
            raise ValueError(f"{self.path} cannot be read: {error}") from None
        # pandas passes over short lines and runaway quotation marks. The first leave a
        # gap in the last column, and the second leave fewer rows than lines.
        lines, last = np.arange(first, self.n_lines + 1), columns[-1]
        if len(lines) == len(last) and not (pd.isna(last) | (last == "")).any():
            return Body(columns, lines, np.zeros(len(lines), bool))
        if not ragged:
            self._check_lengths(first, width)
        lines, n_fields, filled = self._fields[self._fields[:, 0] >= first].T
        kept = (filled > 0) | (np.maximum(n_fields, 1) == width)
        return Body([each[kept] for each in columns], lines[kept], filled[kept] == 0)

    def _width(self, line: int, names: list[str]) -> int:
        """Check that the head's rows fill the named columns and spill past none."""
        rows = self.below(line)
        width = statistics.mode(map(len, rows.values()))
        n_named = max((i + 1 for i, name in enumerate(names) if name), default=0)
        for number, row in rows.items():
            if len(row) < n_named or (names and any(row[len(names) :])):
                raise self._wrong_length(number, len(row), len(names))
            if len(row) != width:
                raise self._wrong_length(number, len(row), width)
        return width

    def _parse(self, first: int, width: int, plan: ParsePlan) -> list[np.ndarray]:
        body = io.BytesIO(self.data)
        for _ in range(first - 1):
            body.readline()
        text = dict.fromkeys(set(range(width)).difference(plan.numeric), object)
        gaps, short = set(plan.absent), self.n_lines < _SHORT
        if short:  # each word costs by the column, and the typer knows them all anyway
            gaps &= {""}.union(*self.head.values())
        # pandas warns of a column with a late word, which the typer then deals with.
        with warnings.catch_warnings(action="ignore"):
            frame = pd.read_csv(
                body,
                sep=self.separator,
                decimal=plan.decimal,
                names=range(width),
                index_col=False,
                keep_default_na=False,
                skipinitialspace=True,
                skip_blank_lines=False,
                dtype=text or None,
                na_values=dict.fromkeys(plan.numeric, gaps) if text else gaps,
            )
        if short and all(dtype.kind in "fi" for dtype in frame.dtypes):
            return list(frame.to_numpy(float).T)
        return _arrays(frame)

    @cached_property
    def has_leading_zeros(self) -> bool:
        """Whether some field starts like 007."""
        data = np.frombuffer(self.data, np.uint8)
        padded = (data[1:-1] == ord("0")) & (data[2:] - ord("0") < 10)
        return bool(
            np.isin(data[:-2][padded], [*f'{self.separator}\n"'.encode()]).any()
        )

    def _records(self, strict: bool) -> Iterator[tuple[int, list[str]]]:
        """Yield each record's first line and its fields."""
        lines = io.TextIOWrapper(io.BytesIO(self.data), "utf-8")
        reader = csv.reader(
            lines, delimiter=self.separator, skipinitialspace=True, strict=strict
        )
        line = 1
        try:
            for fields in reader:
                if reader.line_num > line and self._holds_dittos(fields):
                    raise ValueError(
                        f'{self.where(line)}: a lone " joins the lines that follow '
                        "into one cell. If it is a ditto mark, write the value out."
                    )
                yield line, fields
                line = reader.line_num + 1
        except csv.Error as error:
            raise ValueError(
                f'{self.where(line)}: a quotation mark (") opens a field and does not '
                "close it. Remove it, or close it."
            ) from error

    def _holds_dittos(self, fields: list[str]) -> bool:
        """Spot whole lines of the table between two lone quotation marks."""
        marks = (self.separator, "\n")
        cells = [cell for cell in fields if "\n" in cell and cell.startswith(marks)]
        full = len(fields) - 1
        return any(
            cell.endswith(marks)
            and cell.count(self.separator) == full * cell.count("\n")
            for cell in cells
        )

    @cached_property
    def _fields(self) -> np.ndarray:
        """For each record: its line, its number of fields, and if any is filled."""
        records = list(map(_summary, self._records(strict=False)))
        if len(records) < self.n_lines:
            records = list(map(_summary, self._records(strict=True)))
        return np.array(records)

    def _check_lengths(self, first: int, width: int) -> None:
        lines, n_fields, filled = self._fields.T
        if (wrong := (lines >= first) & (n_fields != width) & (filled > 0)).any():
            raise self._wrong_length(lines[wrong][0], int(n_fields[wrong][0]), width)

    def _wrong_length(self, line: int, found: int, width: int) -> ValueError:
        cure = "Complete the line or remove it"
        if found > width:
            cure = f"Put quotation marks around a value with {self.separator!r} in it"
        return ValueError(
            f"{self.where(line)} has {found} field{'s' * (found != 1)} where the table "
            f"has {width}. {cure}; or, if the layout was misjudged, give "
            + argument("separator")
            + " or "
            + argument("header_line")
            + "."
        )


class Parquet(Source):
    """Columns that have their names and types already."""

    def __init__(self, path: Path, format: Format) -> None:
        with path.open("rb") as file:
            try:
                frame = pd.read_parquet(file)
            except (OSError, ValueError) as error:
                raise ValueError(f"{path} is not a readable Parquet file.") from error
        if any(frame.index.names) or frame.index.dtype.kind not in "iu":
            frame = frame.reset_index(names=[name or "" for name in frame.index.names])
        self.frame, head = frame, frame[:_HEAD_CELLS]
        cells = head.astype(object).where(head.notna(), "").to_numpy()
        rows = enumerate(([*map(str, row)] for row in [frame.columns, *cells]), start=1)
        text = [*format.text, *map(str, frame.select_dtypes("category"))]
        super().__init__(path, replace(format, header_line=1, text=text), rows)

    def body(self, line: int, plan: ParsePlan) -> Body:
        frame = self.frame.iloc[line - 1 :]
        rows = np.arange(len(frame)) + line  # the names are no row
        return Body(_arrays(frame), rows, frame.isna().all(axis=1).to_numpy())


class Workbook(Source):
    """The sheet of an Excel workbook that holds the table."""

    def __init__(self, path: Path, format: Format) -> None:
        sheet = _choose_sheet(_load_workbook(path, values=False), path, format.sheet)
        cells = [cell for row in sheet.rows for cell in row]
        formulas = [cell.coordinate for cell in cells if cell.data_type == "f"]
        if formulas:
            sheet = _load_workbook(path, values=True)[sheet.title]
        for place in formulas:
            if sheet[place].value is None and sheet[place].data_type == "n":
                raise ValueError(
                    f"{path}: the formula in cell {place} has no saved value. Open the "
                    "workbook in a spreadsheet program, and save it again."
                )
        self.grid = np.array([[*map(_cell_value, row)] for row in sheet.rows], object)
        self.merged = [
            np.s_[area.min_row - 1 : area.max_row, area.min_col - 1 : area.max_col]
            for area in sheet.merged_cells.ranges
        ]
        for area in self.merged:  # not yet sideways, or a title would look like names
            self.grid[area][:, 0] = self.grid[area][0, 0]
        rows = ([*map(str, row)] for row in self.grid)
        super().__init__(path, format, enumerate(rows, start=1))

    def body(self, line: int, plan: ParsePlan) -> Body:
        grid = self.grid.copy()
        for area in self.merged:
            grid[area] = grid[area][0, 0]
        rows = grid[line:]
        return Body(
            list(rows.T), np.arange(line, len(grid)) + 1, (rows == "").all(axis=1)
        )


def _summary(record: tuple[int, list[str]]) -> tuple[int, int, bool]:
    line, fields = record
    return line, len(fields), any(map(str.strip, fields))


def _arrays(frame: pd.DataFrame) -> list[np.ndarray]:
    arrays = []
    for _, column in frame.items():
        plain = isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiu"
        arrays.append(column.to_numpy(None if plain else object))
    return arrays


def _as_utf8(path: Path, encoding: str, compression: str | None) -> bytes:
    with path.open("rb") as file:
        try:
            with get_handle(
                file, "rb", compression=compression, is_text=False
            ) as opened:
                data = opened.handle.read()
        except (
            OSError,
            ValueError,
            EOFError,
            BadZipFile,
            LZMAError,
            zlib.error,
        ) as error:
            raise ValueError(f"{path} cannot be read: {error}") from None
    try:
        if encoding != "utf-8" or not data.isascii():
            data = data.decode(encoding).removeprefix("\ufeff").encode()
    except LookupError:
        raise ValueError(argument("encoding", encoding) + " is unknown.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(
            f"{path}, line {line}: byte {error.object[error.start]:#04x} is not "
            f"{encoding} text. Save the file as UTF-8 CSV or as .xlsx, or name its "
            "encoding, such as "
            + argument("encoding", "cp1252")
            + " or "
            + argument("encoding", "utf-16")
            + "."
        ) from None
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return data.replace(b"\0", b"")


def _find_separator(data: bytes) -> str:
    """Return the character that parts the most lines, the rarest in prose first."""
    start = b"\n".join(data[:200_000].split(b"\n", 100)[:100]).decode(errors="replace")
    lines = [line for line in re.sub('"[^"]*"', "_", start).split("\n") if line.strip()]
    counts = {mark: sum(mark in line for line in lines) for mark in "\t;|,"}
    best = max(counts, key=counts.__getitem__)
    if 2 * counts[best] <= len(lines) < 2 * sum(" " in line for line in lines):
        return best if best in lines[-1] else " "
    return best if counts[best] else ","


def _is_staircase(lengths: list[int]) -> bool:
    """Say whether records differ in length only as those of a triangle do."""
    # A lone label or value may stand at either end.
    steps = set(np.diff([length for length in lengths if length > 1]))
    return len(set(lengths)) > 1 and steps in (set(), {0}, {1}, {-1})


def _load_workbook(path: Path, values: bool) -> "openpyxl.Workbook":
    from openpyxl import load_workbook

    try:
        # openpyxl warns of styles and extensions, which change no value.
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            return load_workbook(file, data_only=values)
    except (BadZipFile, KeyError, SyntaxError) as error:
        raise ValueError(
            f"{path} is not a readable Excel workbook. Save it again as .xlsx or .csv."
        ) from error


def _choose_sheet(
    book: "openpyxl.Workbook", path: Path, name: str | None
) -> "Worksheet":
    sheets = book.worksheets
    named = [each for each in sheets if name and name_key(each.title) == name_key(name)]
    if named or len(sheets) == 1:
        return (named or sheets)[0]
    tables = [
        sheet
        for sheet in sheets
        if sum(len(row) - row.count(None) > 1 for row in sheet.values) > 1
    ]
    if name or len(tables) != 1:
        raise ValueError(
            f"{path} has the sheets {quoted(sheet.title for sheet in sheets)}. "
            "Choose one, as in " + argument("sheet", (tables or sheets)[0].title) + "."
        )
    note(f"{path}: read the sheet {tables[0].title!r}, the only one with a table.")
    return tables[0]


def _cell_value(cell: "Cell") -> object:
    if type(cell.value) is int and re.fullmatch("00+", cell.number_format):
        return str(cell.value).zfill(len(cell.number_format))  # shown as 007
    if isinstance(cell.value, str):
        return " ".join(cell.value.splitlines()).strip()
    return "" if cell.value is None else cell.value
