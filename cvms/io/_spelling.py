"""How people spell names, numbers, dates and missing values."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import pandas as pd

BLANK = frozenset({"", "?"})
# These may also be real categories: North America, or a house with no garage.
UNKNOWN = frozenset({"NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"})
NO_VALUE = BLANK | UNKNOWN | {"na", "NAN", "NaT", "None", "none", "."}
DASHES = frozenset({"-", "--", "\u2013", "\u2014"})  # as printed on a diagonal
TOTALS = frozenset({"total", "totals", "grand total", "sum", "all", "gesamt", "summe"})

LEADING_ZERO = re.compile(r"0\d+")
PLAIN = {
    mark: re.compile(rf"[-+]?(?!0\d)(\d+[{mark}]?\d*|[{mark}]\d+)([eE][-+]?\d+)?", re.A)
    for mark in ".,"
}
_NUMBER = {
    mark: re.compile(
        rf"""(?P<sign>[-+(]?) (?P<currency>[$€£¥]?) \s? (?P<minus>-?) (?=[{mark}]?\d)
        (?P<whole> [1-9]\d?\d? (?:[{group}\s'\u2019]\d\d\d?)* [{group}\s'\u2019]\d\d\d
                 | \d*)
        (?:[{mark}] (?P<fraction>\d*))? (?P<exponent>[eE][-+]?\d+)? (?P<closing>[-)]?)
        (?P<unit> \s?[%$€£¥] | \s?°[CF]? | \s[^\W\d][\w/]*)?""",
        re.VERBOSE,
    )
    for mark, group in (".,", ",.")
}
_CONVINCING = 50  # cells
_SIGNS = {"": 1, "+": 1, "-": -1, "()": -1}
_TYPOGRAPHY = str.maketrans("\u2212\u2013\uff0d\uff0e\uff0c", "---.,")

_TIME = r"(?:(?:T|,? )\d\d?:\d\d[\d:.]* ?(?:[AP]M|Z|UTC|[-+]\d\d:?(?:\d\d)?)?)?"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_EITHER_ORDER = re.compile(
    rf"(\d\d?)(?:/(\d\d?)/(?:\d\d)?|[-.](\d\d?)[-.]\d\d)\d\d{_TIME}", re.I
)
_ONE_ORDER = re.compile(
    rf"""(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?
          | \d\d?[-\s]{_MONTH}[-\s](?:\d\d)?\d\d
          | {_MONTH}\s\d\d?,?\s\d{{4}})"""
    + _TIME.replace(" ", r"\s"),
    re.I | re.VERBOSE,
)


class Number(NamedTuple):
    """A number, and the currency or unit written beside it."""

    value: float
    unit: str


def tidy(cell: str) -> str:
    """Drop the spaces around a cell, and store its accents in one way."""
    return unicodedata.normalize("NFC", cell.strip())


def name_key(name: str) -> str:
    """Return what two spellings of one name have in common."""
    plain = unicodedata.normalize("NFKC", name).casefold().replace("_", " ")
    return " ".join(plain.split()).rstrip(".:") or name


def parse_number(cell: str, decimal: str) -> Number | None:
    """Read a finite number such as ``1,234.5``, ``(12)`` or ``3 kg``."""
    match = _NUMBER[decimal].fullmatch(
        cell if cell.isascii() else cell.translate(_TYPOGRAPHY)
    )
    if not match:
        return None
    sign, currency, minus, whole, fraction, exponent, closing, unit = match.groups("")
    digits = "".join(filter(str.isdecimal, whole))
    value = float(f"{digits}.{fraction}{exponent}")
    value *= _SIGNS.get(sign + minus + closing, math.nan)
    return Number(value, currency + unit.strip()) if math.isfinite(value) else None


def any_number(cell: str) -> Number | None:
    """Read a number under whichever decimal mark fits, where its value is not kept."""
    return parse_number(cell, ".") or parse_number(cell, ",")


def is_number(cell: str) -> bool:
    """Say whether a cell is a bare number under either decimal mark."""
    if PLAIN["."].fullmatch(cell):
        return True
    number = any_number(cell)
    return number is not None and not number.unit


def is_word(cell: str) -> bool:
    """Say whether a cell is neither a number nor a mark for the lack of one."""
    return cell not in NO_VALUE and cell not in DASHES and not is_number(cell)


def evident_decimal(cells: Iterable[str]) -> str | None:
    """Return the decimal mark that most cells demand: 1,5 does, 1,500 does not."""
    lead = 0
    for cell in cells:
        if "." in cell or "," in cell:
            lead += bool(parse_number(cell, ".")) - bool(parse_number(cell, ","))
            if abs(lead) >= _CONVINCING:
                break
    return "." if lead > 0 else "," if lead < 0 else None


def is_date(cell: str) -> bool:
    """Say whether a cell is laid out like a date."""
    return bool(_ONE_ORDER.fullmatch(cell) or _EITHER_ORDER.fullmatch(cell))


def day_and_month(cell: str) -> tuple[int, int] | None:
    """Return the two leading numbers of a date such as 01/02/2024, as written."""
    match = _EITHER_ORDER.fullmatch(cell)
    return (int(match[1]), int(match[2] or match[3])) if match else None


def parse_dates(cells: Sequence[str], order: str | None) -> pd.DatetimeIndex:
    """Read dates in UTC; what is no date in this order becomes NaT."""

    def month_first(cell: str) -> str | None:
        if not (pair := day_and_month(cell)):
            return cell if is_date(cell) else None
        day, month = pair if order == "day-first" else pair[::-1]
        year_and_time = re.split("[-/.]", cell, maxsplit=2)[2]
        # pandas would quietly swap the two rather than refuse a 13th month.
        return f"{month}/{day}/{year_and_time}" if month <= 12 else None

    spelled = [month_first(cell) for cell in cells]
    return pd.to_datetime(
        spelled, format="mixed", errors="coerce", utc=True
    ).tz_convert(None)
