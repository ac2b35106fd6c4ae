"""What a user can say about a file, and how the reader answers."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches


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
        check_choice("decimal", self.decimal, [".", ","])
        check_choice("dates", self.dates, ["day-first", "month-first"])
        if self.separator is not None and len(self.separator.encode()) != 1:
            raise ValueError(f"separator={self.separator!r} must be one character.")
        for name in ("missing", "text", "numeric", "drop"):
            if isinstance(word := getattr(self, name), str):
                object.__setattr__(self, name, (word,))


class FileWarning(UserWarning):
    """The reader left something out, or chose one reading of it."""


def note(message: str) -> None:
    """Tell the user what the reader decided."""
    warnings.warn(message, FileWarning, stacklevel=2)


def check_choice(name: str, value: str | None, choices: Sequence[str]) -> None:
    """Refuse a value that is neither None nor one of the choices."""
    if value is not None and value not in choices:
        valid = " or ".join(map(repr, choices))
        raise ValueError(f"{name}={value!r} is unknown; use {valid}.")


def quoted(words: Iterable[str], limit: int = 8) -> str:
    """List the first few words for a message."""
    shown = [repr(word[:60]) for word in words]
    rest = f" and {len(shown) - limit} more" if len(shown) > limit else ""
    return ", ".join(shown[:limit]) + rest


def suggestion(word: str, known: Sequence[str]) -> str:
    """Name the likeliest thing that was meant, or else what there is."""
    if close := get_close_matches(word, known, n=1):
        return f"Did you mean {close[0]!r}?"
    return f"It has {quoted(known)}."
