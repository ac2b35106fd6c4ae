"""What a file's name and a user can say about it, and how the reader answers."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from os import PathLike
from pathlib import Path

from cvms._messages import argument, check_choice

StrPath = str | PathLike[str]
WORKBOOKS = (".xlsx", ".xlsm")
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz", ".zip": "zip"}
_FOREIGN = {
    "an SPSS": (".sav", ".zsav"),
    "a Stata": (".dta",),
    "a SAS": (".sas7bdat", ".xpt"),
    "an R": (".rds", ".rda", ".rdata"),
    "an old Excel": (".xls",),
    "an OpenDocument": (".ods",),
    "an ARFF": (".arff",),
    "a JSON": (".json",),
    "a JSON Lines": (".jsonl", ".ndjson"),
    "a binary": (".feather", ".pkl", ".npy", ".npz", ".mat", ".h5", ".xlsb", ".zst"),
}


@dataclass(frozen=True, kw_only=True)
class Format:
    r"""Settle what a file leaves open; every field may be left alone.

    Parameters
    ----------
    encoding : str, default="utf-8"
        The encoding of a text file. It is never guessed.
    separator : str, optional
        The character between fields.
    decimal : {".", ","}, optional
        The decimal mark. The other one may then group thousands.
    dates : {"day-first", "month-first"}, optional
        How to read 01/02/2024.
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
        if self.decimal is not None:
            check_choice("decimal", self.decimal, [".", ","])
        if self.dates is not None:
            check_choice("dates", self.dates, ["day-first", "month-first"])
        if self.separator is not None and len(self.separator.encode()) != 1:
            raise ValueError(
                argument("separator", self.separator) + " must be one character."
            )
        for name in ("missing", "text", "numeric", "drop"):
            if isinstance(word := getattr(self, name), str):
                object.__setattr__(self, name, (word,))


class FileWarning(UserWarning):
    """The reader left something out, or chose one reading of it."""


def note(message: str) -> None:
    """Tell the user what the reader decided."""
    warnings.warn(message, FileWarning, stacklevel=2)


def file_type(path: Path) -> tuple[str, str | None]:
    """Return a file's extension and its compression; refuse other programs' formats."""
    compression = COMPRESSIONS.get(path.suffix.lower())
    suffix = (path.with_suffix("") if compression else path).suffix.lower()
    for name, suffixes in _FOREIGN.items():
        if suffix in suffixes:
            raise ValueError(f"{path} names {name} file. Use CSV, .xlsx or .parquet.")
    if compression and suffix in (*WORKBOOKS, ".parquet"):
        raise ValueError(f"{path}: only text is compressed. Use a plain {suffix} file.")
    if suffix == ".parquet" and not find_spec("pyarrow"):
        raise ValueError(f"{path}: Parquet needs pyarrow. Run: pip install pyarrow")
    return suffix, compression
