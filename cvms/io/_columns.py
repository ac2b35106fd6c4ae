"""Decide what a column holds, and read it as that."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cvms.io._cells import is_text
from cvms.io._format import note, quoted
from cvms.io._labels import merge_spellings, respell
from cvms.io._source import Source
from cvms.io._spelling import (
    BLANK,
    LEADING_ZERO,
    NO_VALUE,
    UNKNOWN,
    any_number,
    day_and_month,
    evident_decimal,
    is_date,
    is_number,
    name_key,
    parse_dates,
    parse_number,
)

# Numbers among more kinds of word than this are codes, such as ticket numbers.
MAX_STRAY_WORDS = 10
MAX_CATEGORIES = 50  # with more, a new one is no surprise
SAMPLE = 2000  # distinct spellings that decide a column's kind


@dataclass(frozen=True)
class Meaning:
    """How a column was read, so that a second file can be read in the same way."""

    kind: str  # "number", "date", "text" or "empty"
    unit: str | None = None
    decimal: str | None = None
    dates: str | None = None
    levels: Sequence[str] = ()


class Column:
    """One column of a file's cells. The methods return values and their `Meaning`."""

    def __init__(
        self, cells: pd.Series, name: str, source: Source, missing: Collection[str] = ()
    ) -> None:
        self.cells, self.name, self.source = cells, name, source
        self.spellings: list[str] = (
            cells.cat.categories.tolist() if is_text(cells) else []
        )
        self.absent = NO_VALUE.union(missing, source.format.missing)
        self.present = [cell for cell in self.spellings if cell not in self.absent]

    @property
    def filled(self) -> bool:
        """Whether any cell has a value."""
        if is_text(self.cells):
            return bool(self.present)
        return not np.isnan(self.cells.to_numpy()).all()

    def read(self, like: Meaning) -> tuple[Any, Meaning]:
        """Read the column as one kind, following the habits of an earlier file."""
        if like.kind == "empty":
            return np.full(len(self.cells), np.nan), like
        readers = {"number": self.numbers, "date": self.dates, "text": self.categories}
        return readers[like.kind](like)

    def kind(self) -> str:
        """Judge the column by most of its cells; reading it then refuses the rest."""
        if not is_text(self.cells):
            return "number" if self.filled else "empty"
        if not self.present:
            return "text" if set(self.spellings) - BLANK - UNKNOWN else "empty"
        sample = self.present[:SAMPLE]
        if self._prevail([cell for cell in sample if is_date(cell)], sample):
            return "date"
        parsed = {c: any_number(c) for c in sample}
        unit = _usual(number.unit for number in parsed.values() if number)
        numbers = [c for c, number in parsed.items() if number and number.unit == unit]
        if not self._prevail(numbers, sample):
            return "text"
        n_words = len(sample) - len(numbers)
        if n_words > max(MAX_STRAY_WORDS, len(sample) / 10) and not unit:
            word = next(cell for cell in sample if cell not in set(numbers))
            return self._codes(word, "is one of many words among the numbers")
        if padded := next(filter(LEADING_ZERO.fullmatch, numbers), None):
            hint = f"; for numbers, give numeric=[{self.name!r}]"
            return self._codes(padded, "has leading zeros", hint)
        return "number"

    def numbers(self, like: Meaning | None = None) -> tuple[np.ndarray, Meaning]:
        """Read every cell as a finite number or as missing, or raise."""
        if not is_text(self.cells):
            self._check_unit("", like)
            return self.cells.to_numpy(), Meaning("number", "", self.source.decimal)
        decimal = self._decimal(like)
        parsed = {cell: parse_number(cell, decimal or ".") for cell in self.present}
        unit = _usual(number.unit for number in parsed.values() if number)
        values = {c: n.value for c, n in parsed.items() if n and n.unit == unit}
        if strays := [cell for cell in self.present if cell not in values]:
            self._refuse_number(strays, decimal or ".", unit, like)
        self._check_unit(unit, like)
        # "-999" also stands for "-999.0", as it does in a column of plain numbers.
        codes = [parse_number(word, ".") for word in self.source.format.missing]
        spelled = np.array([values.get(cell, np.nan) for cell in self.spellings])
        spelled[np.isin(spelled, [code.value for code in codes if code])] = np.nan
        return self._spread(spelled), Meaning("number", unit, decimal)

    def dates(self, like: Meaning | None = None) -> tuple[np.ndarray, Meaning]:
        """Read every cell as a date or as missing, or raise."""
        order = self._date_order(like)
        dates = parse_dates(self.spellings, order)
        strays = [
            cell
            for cell, failed in zip(self.spellings, dates.isna(), strict=True)
            if failed and cell not in self.absent
        ]
        if strays:
            cure = self._cure(strays, like)
            raise ValueError(f"{self.point_at(strays[0])} is not a date. {cure}")
        return self._spread(dates.to_numpy()), Meaning("date", dates=order)

    def categories(
        self, like: Meaning | None = None, unknown: Collection[str] = UNKNOWN
    ) -> tuple[pd.Categorical, Meaning]:
        """Keep each cell's spelling, or take that of the same level in `like`."""
        known = like.levels if like else ()
        # A file that leaves its gaps empty means something else by "NA".
        if "" in self.spellings and not known:
            unknown = ()
        absent = BLANK.union(unknown, self.source.format.missing).difference(known)
        present = [cell for cell in self.spellings if cell not in absent]
        level_of = self._as_known(present, known) if known else self._merged(present)
        levels = sorted(set(level_of.values()))
        code = {level: i for i, level in enumerate(levels)}
        codes = np.array([code.get(level_of.get(c, ""), -1) for c in self.spellings])
        values = pd.Categorical.from_codes(self._spread(codes), levels)
        return values, Meaning("text", levels=levels)

    def point_at(self, spelling: str) -> str:
        """Name the first cell with this spelling, to begin a message."""
        record = (self.cells == spelling).idxmax()
        return f"{self.source.where(record)}: {quoted([spelling])} in {self.name!r}"

    def _merged(self, present: list[str]) -> dict[str, str]:
        """Read YES and "Yes." as yes, if that is the commoner spelling."""
        if name_key(self.name) in map(name_key, self.source.format.text):
            return {cell: cell for cell in present}
        level_of = merge_spellings(present, self.cells)
        for cell in [c for c, level in level_of.items() if c != level][:1]:
            note(
                f"{self.point_at(cell)} is read as {level_of[cell]!r}; to keep such "
                f"spellings apart, give text=[{self.name!r}]."
            )
        return level_of

    def _as_known(self, present: list[str], known: Sequence[str]) -> dict[str, str]:
        level_of = dict(zip(present, respell(present, known), strict=True))
        unseen = sorted(set(level_of.values()).difference(known))
        if unseen and len(known) <= MAX_CATEGORIES:
            note(f"{self.point_at(unseen[0])} does not occur in the training file.")
        return level_of

    def _spread(self, per_spelling: np.ndarray) -> np.ndarray:
        return per_spelling[self.cells.cat.codes.to_numpy()]

    def _prevail(self, some: list[str], sample: list[str]) -> bool:
        """Say whether `some` are most of the spellings, or fill most of the cells."""
        if not some or 2 * len(some) > len(sample):
            return bool(some)
        counts = self.cells.value_counts()
        return 2 * counts.loc[some].sum() > counts.loc[sample].sum()

    def _codes(self, cell: str, reason: str, hint: str = "") -> str:
        note(f"{self.point_at(cell)} {reason}, so the column is read as text{hint}.")
        return "text"

    def _decimal(self, like: Meaning | None) -> str | None:
        if decimal := self.source.decimal or evident_decimal(self.present):
            return decimal
        for cell in self.present:
            if "," in cell or ("." in cell and self.source.points_may_group):
                point, comma = parse_number(cell, "."), parse_number(cell, ",")
                if like and like.decimal:
                    return like.decimal
                if point and comma:
                    raise ValueError(
                        f"{self.point_at(cell)} is ambiguous. Give decimal='.' if it "
                        f"means {point.value:g}, or decimal=',' for {comma.value:g}."
                    )
        return None

    def _date_order(self, like: Meaning | None) -> str | None:
        if self.source.format.dates:
            return self.source.format.dates
        pairs = {c: pair for c in self.present if (pair := day_and_month(c))}
        if any(first > 12 or "." in c[:3] for c, (first, _) in pairs.items()):
            return "day-first"
        if any(second > 12 for _, second in pairs.values()):
            return "month-first"
        order = like.dates if like else None
        for cell, (first, second) in ({} if order else pairs).items():
            if first != second:
                raise ValueError(
                    f"{self.point_at(cell)} is ambiguous. Give dates='day-first' or "
                    "dates='month-first'."
                )
        return order

    def _check_unit(self, unit: str, like: Meaning | None) -> None:
        if like and like.unit not in (None, unit) and self.filled:
            now, before = (repr(u) if u else "no unit" for u in (unit, like.unit))
            raise ValueError(
                f"{self.source.path}: the column {self.name!r} has {now}, but had "
                f"{before} in the training file. Write both in the same way."
            )

    def _refuse_number(
        self, strays: list[str], decimal: str, unit: str, like: Meaning | None
    ) -> None:
        where, other = self.point_at(strays[0]), "," if decimal == "." else "."
        if is_number(strays[0]) and not unit:
            raise ValueError(
                f"{where} has {other!r} for a decimal mark, but the file is read with "
                f"decimal={decimal!r}. Use one mark throughout, or give "
                f"text=[{self.name!r}] if the column holds categories."
            )
        what = f"a number of {unit!r}" if unit else "a finite number"
        raise ValueError(f"{where} is not {what}. {self._cure(strays, like)}")

    def _cure(self, strays: list[str], like: Meaning | None) -> str:
        words = strays if len(strays) < 4 else strays[:1]
        cure = f"Correct it, or give missing={words!r} if it stands for no value"
        if like is None:  # the file cannot hold categories here
            return f"{cure}."
        return f"{cure}, or text=[{self.name!r}] if the column holds categories."


def _usual(units: Iterable[str]) -> str:
    return next(iter(Counter(units).most_common(1)), ("",))[0]
