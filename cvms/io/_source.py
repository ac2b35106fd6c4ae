"""A file as records of fields, with the line that each one came from."""

import csv
import io
import re
from collections.abc import Iterator
from functools import cached_property
from itertools import chain, islice
from os import PathLike
from pathlib import Path

import numpy as np

from cvms.io._format import Format
from cvms.io._spelling import evident_decimal, tidy
from cvms.io._workbook import sheet_as_csv

StrPath = str | PathLike[str]
WORKBOOKS = (".xlsx", ".xlsm")
# The layout is judged on the head of the file; every value is checked later.
HEAD_RECORDS = (12, 300)
HEAD_CELLS = 10_000


class Source:
    """The text of one file, and what its head shows about the layout.

    Records are numbered from 0, blank ones included. `head` maps the first records
    that are not blank to their tidied cells.
    """

    def __init__(self, path: StrPath, format: Format | None) -> None:
        self.path, self.format = Path(path), format or Format()
        if self.path.suffix.lower() in WORKBOOKS:
            text, self.separator = sheet_as_csv(self.path, self.format.sheet), ","
        else:
            text = _decode(self.path, self.format.encoding).replace("\0", "")
            self.separator = self.format.separator or _find_separator(text)
        if self.separator == " ":
            text = re.sub(" +$", "", text, flags=re.MULTILINE)
        self.data = text.rstrip("\n").encode()
        self.head = self._read_head()
        if not self.head:
            line = self.format.header_line
            raise ValueError(
                f"{self.path} is empty{f' from line {line}' * bool(line)}."
            )
        cells = dict.fromkeys(chain.from_iterable(self.head.values()))
        self.decimal = self.format.decimal or evident_decimal(cells)
        # Those who write 1.234 for a thousand do not part their fields with commas.
        self.points_may_group = self.separator not in ", "

    def records(self, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
        """Yield each record's first line and its fields."""
        reader = csv.reader(
            io.TextIOWrapper(io.BytesIO(self.data), "utf-8"),
            delimiter=self.separator,
            skipinitialspace=True,
            strict=strict,
        )
        line = 1
        try:
            for fields in reader:
                yield line, fields
                line = reader.line_num + 1
        except csv.Error as error:
            raise ValueError(
                f'{self.path}, line {line}: a quotation mark (") opens a field and '
                "does not close it. Remove it, or close it."
            ) from error

    @cached_property
    def widths(self) -> np.ndarray:
        """The number of fields in each record, or 0 if it is blank."""
        return np.array(
            [len(row) * any(map(str.strip, row)) for _, row in self.records()]
        )

    def line(self, record: int) -> int:
        """Return the line on which a record starts, counted from 1."""
        return next(islice(self.records(), record, None))[0]

    def where(self, record: int) -> str:
        """Name the file and the line, to begin a message."""
        unit = "row" if self.path.suffix.lower() in WORKBOOKS else "line"
        return f"{self.path}, {unit} {self.line(record)}"

    def below(self, record: int) -> dict[int, list[str]]:
        """Return the part of the head that follows a record."""
        return {number: row for number, row in self.head.items() if number > record}

    def _read_head(self) -> dict[int, list[str]]:
        head: dict[int, list[str]] = {}
        (fewest, most), n_cells = HEAD_RECORDS, 0
        for record, (line, fields) in enumerate(self.records()):
            row = list(map(tidy, fields))
            if any(row) and line >= (self.format.header_line or 0):
                head[record] = row
                n_cells += len(row)
            if len(head) >= (fewest if n_cells > HEAD_CELLS else most):
                break
        return head


def _decode(path: Path, encoding: str) -> str:
    try:
        return path.read_text(encoding=encoding).removeprefix("\ufeff")
    except LookupError:
        raise ValueError(f"encoding={encoding!r} is unknown.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(
            f"{path}, line {line}: byte {error.object[error.start]:#04x} is not "
            f"{encoding} text. Save the file as UTF-8 CSV or as .xlsx, or name its "
            "encoding, such as encoding='cp1252' or encoding='utf-16'."
        ) from None


def _find_separator(text: str) -> str:
    """Return the character that parts the most lines, the rarest in prose first."""
    start = re.sub('"[^"]*"', "_", text[:200_000])
    lines = [line for line in start.split("\n") if line.strip()][: HEAD_RECORDS[1]]
    counts = {mark: sum(mark in line for line in lines) for mark in "\t;|,"}
    best = max(counts, key=counts.__getitem__)
    if 2 * counts[best] <= len(lines) < 2 * sum(" " in line for line in lines):
        return best if best in lines[-1] else " "
    return best if counts[best] else ","
