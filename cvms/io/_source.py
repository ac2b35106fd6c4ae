"""A file as cells that know their line."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

import numpy as np
import pandas as pd

from cvms._messages import argument
from cvms._spelling import tidied
from cvms.preprocessing import Context

# The layout is judged on the head of the file; every value is checked later.
_HEAD_ROWS, _HEAD_CELLS = 12, 600


@dataclass(frozen=True, kw_only=True)
class Format:
    r"""How to read a file, where its contents do not show it. All fields are optional.

    Parameters
    ----------
    encoding : str, default="utf-8"
        The encoding of a text file. It is never guessed.
    separator : str, optional
        The character between fields.
    decimal : {".", ","}, optional
        The decimal mark. The other one may then group thousands.
    dates : {"day-first", "month-first", "year-first"}, optional
        How to read 01/02/2024 or 21/05/10.
    header_line : int, optional
        The line that holds the column names, counted from 1; 0 if there is none.
    sheet : str, optional
        The sheet of a workbook.
    missing : sequence of str, default=()
        Further spellings of a missing value, such as ``"-999"``.
    text, numeric : sequence of str, default=()
        Columns to read as categories, or as numbers, whatever they look like.
    drop : sequence of str, default=()
        Columns to leave out.

    Examples
    --------
    >>> from pathlib import Path
    >>> from cvms.io import Format, read_table
    >>> _ = Path("towns.csv").write_text("town;people\nUlm;1.234\nHof;-9")
    >>> read_table("towns.csv", Format(decimal=",", missing=["-9"]))
      town  people
    0  Ulm  1234.0
    1  Hof     NaN
    """

    encoding: str = "utf-8"
    separator: str | None = None
    decimal: str | None = None
    dates: str | None = None
    header_line: int | None = None
    sheet: str | None = None
    missing: Sequence[str] = ()
    text: Sequence[str] = ()
    numeric: Sequence[str] = ()
    drop: Sequence[str] = ()

    def __post_init__(self) -> None:
        Context(self.decimal, self.dates)  # which checks them
        if self.separator is not None and len(self.separator.encode()) != 1:
            raise ValueError(
                argument("separator", self.separator) + " must be one character."
            )
        for name in ("missing", "text", "numeric", "drop"):
            if isinstance(word := getattr(self, name), str):
                object.__setattr__(self, name, (word,))


class FileWarning(UserWarning):
    """The reader left out part of a file, or chose one of several ways to read it."""


def note(message: str) -> None:
    """Tell the user what the reader decided."""
    warnings.warn(message, FileWarning, stacklevel=2)


@contextmanager
def reading(path: Path, what: str) -> Iterator[None]:
    """Turn whatever a library raises on a damaged or unusual file into our error."""
    path.stat()  # a file that is not there is no such case
    try:
        yield
    except (MemoryError, PermissionError, IsADirectoryError):
        raise
    except Exception as error:
        raise ValueError(
            f"{path} is not a readable {what} ({error}). Save it again, as CSV or as "
            "an ordinary .xlsx workbook."
        ) from error


def is_exact(column: pd.Series) -> bool:
    """Say whether a column holds no infinity, and no digits that a float would lose."""
    if column.dtype.kind not in "fiu":
        return pd.api.types.infer_dtype(column) not in ("integer", "boolean")
    return not (abs(column.to_numpy(float, na_value=np.nan)) >= 2**53).any()


class Source:
    """One file. `head` holds the cells of its first non-empty lines, by number."""

    unit, separator = "row", ","

    def __init__(
        self, path: Path, format: Format, rows: Iterable[tuple[int, Sequence[str]]]
    ) -> None:
        self.path, self.format = path, format
        self.head: dict[int, list[str]] = {}
        self.widths: dict[int, int] = {}  # of empty records too
        n_cells, first = 0, format.header_line or 0
        for line, fields in rows:
            self.widths[line] = len(fields)
            if line >= first and any(row := tidied(fields)):
                self.head[line] = row
                n_cells += len(row)
            if len(self.head) >= _HEAD_ROWS and n_cells > _HEAD_CELLS:
                break
        if not self.head:
            since = f" from line {first}" if first else ""
            raise ValueError(f"{path} is empty{since}.")

    def where(self, line: int) -> str:
        """Name the file and the line, to begin a message."""
        return f"{self.path}, {self.unit} {line}"

    def below(self, line: int) -> dict[int, list[str]]:
        """Return the part of the head that follows a line."""
        return {number: row for number, row in self.head.items() if number > line}

    def columns(self, line: int) -> list[tuple[str, ...]]:
        """Return the head's cells below a line, column by column."""
        return list(zip_longest(*self.below(line).values(), fillvalue=""))
