"""How people spell numbers, dates, times, names and missing values."""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from cvms._messages import abridged

BLANK = frozenset({"", "?"})
# These may also be real categories: North America, or a house with no garage.
UNKNOWN = frozenset({"NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"})
NO_VALUE = BLANK | UNKNOWN | {"na", "NAN", "NaT", "None", "none", "."}
DASHES = frozenset({"-", "--", "\u2013", "\u2014"})  # as printed on a diagonal
TOTALS = frozenset({"total", "totals", "grand total", "sum", "all", "gesamt", "summe"})

PLAIN = {
    mark: re.compile(
        rf"[-+]?(?!0\d)(?:\d+[{mark}]?\d*|[{mark}]\d+)(?:[eE][-+]?\d+)?", re.A
    )
    for mark in ".,"
}
# Any word may follow a number, but only money leads one: "Week 3" is a name.
_CURRENCY = r"""[A-Z]{0,2}[$£¥฿\u20a0-\u20c0] | Rs\.? | Rp | kr\.? | Fr\.
    | USD|EUR|GBP|JPY|CNY|INR|CHF|CAD|AUD|NZD|BRL|MXN|SEK|NOK|DKK|PLN|CZK|ZAR|KRW|SGD"""
_NUMBER = {
    mark: re.compile(
        rf"""(?P<sign>[-+(]?) (?P<currency>{_CURRENCY})? \s? (?P<minus>-?)
        (?=[{mark}]?\d)
        (?P<whole> [1-9]\d?\d? (?:[{group}\s'\u2019]\d\d\d?)* [{group}\s'\u2019]\d\d\d
                 | \d*)
        (?:[{mark}] (?:[-\u2014]-? | (?P<fraction>\d*)))?  # 34,- is a round price
        (?P<exponent>[eE][-+]?\d+)? (?P<closing>[-)]?)
        (?P<unit> \s?(?:[%‰]|{_CURRENCY}|°[CF]?) | \s[^\W\d][\w/]*
                | (?<=\d)[^\W\d_]+[23]?(?:/[^\W\d]+)? )?""",
        re.VERBOSE,
    )
    for mark, group in (".,", ",.")
}
_TWO_GROUPS = {".": re.compile(r",\d\d\d?,\d"), ",": re.compile(r"\.\d\d\d?\.\d")}
_SIGNS = {"": 1, "+": 1, "-": -1, "()": -1}
_TYPOGRAPHY = str.maketrans("\u2212\u2013\uff0d\uff0e\uff0c", "---.,")

_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec"
_MONTH = r"""(?P<name>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?
    |aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?|(?:nov|dec)(?:ember)?)\.?"""
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s)?"
_TIME = re.compile(
    r"(?:T|,?\s)(\d\d?:\d\d[\d:.]*\s?(?:[AP]M|Z|UTC|GMT|[-+]\d\d:?(?:\d\d)?)?)\Z", re.I
)
_YEAR, _DAY = r"(?P<year>\d{4}|\d\d)", r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_DATES = [
    re.compile(_WEEKDAY + form, re.IGNORECASE | re.VERBOSE)
    for form in (
        r"(?P<year>\d{4}) [-/.] (?P<month>\d\d?) [-/.] (?P<day>\d\d?)",
        r"(?P<first>\d\d?) (?P<mark>[-/.]) (?P<second>\d\d?) (?P=mark) (?P<year>\d{4})",
        r"(?P<first>\d\d?) / (?P<second>\d\d?) / (?P<year>\d\d)",
        # 1.2.10 is a version, and 10-02-11 may start with its year.
        r"(?P<first>\d\d) (?P<mark>\.) (?P<second>\d\d) \. (?P<year>\d\d)",
        rf"{_DAY} [-/\s]? {_MONTH} [-/\s]? {_YEAR}",
        rf"{_MONTH} (?:\s{_DAY},?)? [-\s] (?P<year>\d{{4}})",
        r"(?P<year>(?:19|20)\d\d) [-/] (?P<month>0[1-9]|1[0-2])",
        r"(?P<month>0?[1-9]|1[0-2]) / (?P<year>(?:19|20)\d\d)",
    )
]
_CLOCK = re.compile(
    r"(?:(\d+) days?,? )?(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?(?: ?([AP])M)?", re.I
)
_YES = {"1", "1.0", "+1", "+", "true", "t", "yes", "y", "positive", "pos"}
# Case tells letters and genotypes apart: a from A, and aa from Aa.
_CASE_MATTERS = re.compile(r"[^\W\d]|(?:([^\W\d])\1)+")
_TRUTHS = {"false": "0", "true": "1"}
_FULL_STOP = re.compile(r"(?<=[\w)])[.:]$")
_WHOLE_WITH_POINT = re.compile(r"(-?\d+)[.,]0")


class Number(NamedTuple):
    """A number, and the currency or unit written beside it."""

    value: float
    unit: str


def parse_number(cell: str, decimal: str) -> Number | None:
    """Read a finite number such as ``1,234.5``, ``(12)`` or ``3 kg``."""
    if PLAIN[decimal].fullmatch(cell):
        value, unit = float(cell.replace(",", ".")), ""
    elif match := _NUMBER[decimal].fullmatch(cell.translate(_TYPOGRAPHY)):
        sign, money, minus, whole, fraction, exponent, closing, unit = match.groups("")
        digits = "".join(filter(str.isdecimal, whole))
        value = float(f"{digits}.{fraction}{exponent}")
        value *= _SIGNS.get(sign + minus + closing, math.nan)
        unit = money + unit.strip()
    else:
        return None
    return Number(value, unit) if math.isfinite(value) else None


def any_number(cell: str) -> Number | None:
    """Read a number under whichever decimal mark fits, where its value is not kept."""
    return parse_number(cell, ".") or parse_number(cell, ",")


def spell(value: object) -> str:
    """Write a value as a level: 7 and 7.0 are "7", as a file would have it."""
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def missing_codes(missing: Collection[str]) -> list[float]:
    """Return the numbers among some spellings of a missing value."""
    return [number.value for number in map(any_number, missing) if number]


def is_number(cell: str) -> bool:
    """Say whether a cell is a bare number under either decimal mark."""
    if PLAIN["."].fullmatch(cell):
        return True
    number = any_number(cell)
    return number is not None and not number.unit


def is_word(cell: str) -> bool:
    """Say whether a cell is neither a number nor a mark for the lack of one."""
    return cell not in NO_VALUE and cell not in DASHES and not is_number(cell)


def mostly_numbers(cells: Sequence[str]) -> bool:
    """Say whether numbers outnumber words."""
    return sum(map(is_number, cells[:30])) > sum(map(is_word, cells[:30]))


def demands(cell: str, decimal: str) -> bool:
    """Say whether a cell is a number under this mark alone: 1,5 is, 1,500 is not."""
    other = ".,".replace(decimal, "")
    if decimal not in cell and cell.count(other) < 2:
        return False
    return bool(parse_number(cell, decimal)) and not parse_number(cell, other)


def decimal_marks(cells: Collection[str]) -> set[str]:
    """Return the decimal marks that some cell demands."""
    text = "\n".join(cells)
    marks = [mark for mark in ".," if mark in text or _TWO_GROUPS[mark].search(text)]
    return {mark for mark in marks if any(demands(cell, mark) for cell in cells)}


def shared_mark(marks: set[str], separator: str) -> str | None:
    """Return a file's one decimal mark. Between commas, "1,2" may well be a list."""
    return min(marks) if len(marks) == 1 and marks != {separator} else None


def split_timestamp(cell: str) -> tuple[str, str]:
    """Return what comes before a time of day, and that time or ""."""
    match = _TIME.search(cell)
    return (cell[: match.start()], match[1]) if match else (cell, "")


def date_parts(cell: str) -> dict[str, str]:
    """Split a date; 01/02/2024 has a first and a second in place of a day and month."""
    match = next(filter(None, (form.fullmatch(cell) for form in _DATES)), None)
    return match.groupdict("") if match else {}


def as_iso(parts: dict[str, str], order: str | None, last_year: int) -> str | None:
    """Join a date's parts; a year of two digits is in the century to `last_year`."""
    if not parts:
        return None
    year, month, day = int(parts["year"]), parts.get("month"), parts.get("day")
    if len(parts["year"]) == 2:
        year = last_year - (last_year - year) % 100
    if "first" in parts:
        month, day = parts["first"], parts["second"]
        if order == "day-first":
            month, day = day, month
        elif order is None and int(month) != int(day):
            return None
    if "name" in parts:
        month = str(_MONTHS.index(parts["name"][:3].lower()) // 4 + 1)
    if not 1 <= int(month or 0) <= 12:  # pandas would quietly swap it with the day
        return None
    return f"{year:04}-{month:0>2}-{day or 1:0>2}"


def parse_time(cell: str, minutes_first: bool = False) -> float | None:
    """Read a time of day or a duration, such as ``9:05 PM``, in seconds."""
    if not (match := _CLOCK.fullmatch(cell)):
        return None
    days, hours, minutes, seconds, half = match.groups("")
    if minutes_first and not seconds:
        return 60 * int(hours) + int(minutes)
    hour = int(hours) % 12 + 12 * (half in "pP") if half else int(hours)
    return 60 * (60 * (24 * int(days or 0) + hour) + int(minutes)) + float(seconds or 0)


def quoted(words: Iterable[str], limit: int = 8) -> str:
    """List the first few words for a message."""
    return abridged([repr(word[:60]) for word in words], limit)


def tidy(cell: str) -> str:
    """Drop the spaces around a cell, and store its accents in one way."""
    return unicodedata.normalize("NFC", cell.strip())


def tidied(cells: Sequence[str]) -> list[str]:
    """Tidy a row of cells."""
    return list(map(str.strip if "".join(cells).isascii() else tidy, cells))


def name_key(name: str) -> str:
    """Return what two spellings of one name have in common."""
    plain = unicodedata.normalize("NFKC", name).casefold().replace("_", " ")
    return _FULL_STOP.sub("", " ".join(plain.split())) or name


def level_key(level: str) -> str:
    """Return what spellings of one category have in common within a column."""
    key = name_key(level)
    if whole := _WHOLE_WITH_POINT.fullmatch(key):
        return whole[1]
    return level if _CASE_MATTERS.fullmatch(key) else key


def positive_class(labels: Iterable[str]) -> str:
    """Return the class that people look for: a yes or a 1, or else the rarest."""
    counts = Counter(labels)
    return max(counts, key=lambda c: (name_key(c) in _YES, -counts[c], c))


def loose_key(label: str) -> Number | str:
    """Return what a label keeps when a spreadsheet respells it."""
    key = name_key(label)
    number = any_number(_TRUTHS.get(key, label))
    return number if number and not number.unit else key


def respell(labels: Sequence[str], known: Collection[str]) -> list[str]:
    """Spell labels as they are known, such as red for RED, 007 for 7, True for 1.

    A label stays as it is unless exactly one of the known ones is like it.
    """
    exact = set(known)
    if exact.issuperset(labels):
        return list(labels)
    alike = defaultdict(list)
    for label in exact:
        alike[loose_key(label)].append(label)
    matches = ([] if label in exact else alike[loose_key(label)] for label in labels)
    return [
        m[0] if len(m) == 1 else own for own, m in zip(labels, matches, strict=True)
    ]
