"""Open a file, and find its table's names."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property
from itertools import chain, compress, count
from pathlib import Path

from cvms._messages import argument
from cvms._spelling import (
    DASHES,
    NO_VALUE,
    is_number,
    is_word,
    mostly_numbers,
    name_key,
    quoted,
)
from cvms.io._files import WORKBOOKS, StrPath, file_type
from cvms.io._source import Format, note
from cvms.io._text import Text
from cvms.io._typed import Typed, read_parquet, read_workbook

File = Text | Typed
OR_HEADER_LINE = "; or, if the line is wrong, give " + argument("header_line") + "."


def open_source(path: StrPath, format: Format | None) -> File:
    """Open a file as its extension says."""
    path, format = Path(path), format or Format()
    suffix, compression = file_type(path)
    if suffix in WORKBOOKS:
        return read_workbook(path, format)
    if suffix == ".parquet":
        return read_parquet(path, format)
    return Text(path, format, compression)


@dataclass(frozen=True)
class Header:
    """The name of each column ("" if it has none), and the line above the data."""

    source: File
    names: list[str]
    line: int
    units: tuple[str, ...] = ()  # from a row of them below the names

    def find(self, name: str) -> int | None:
        """Match exactly or, if only one column fits, whatever the case and spacing."""
        key = name_key(name)
        found = [i for i, own in enumerate(self._keys) if own == key and name]
        found = [i for i in found if self.names[i] == name] or found
        return found[0] if len(found) == 1 else None

    def position(self, name: str) -> int:
        """Return the column with this name, or raise."""
        if (found := self.find(name)) is not None:
            return found
        known = list(filter(None, self.names))
        close = get_close_matches(name, known, n=1)
        hint = f"Did you mean {close[0]!r}?" if close else f"It has {quoted(known)}."
        raise ValueError(f"{self.source.path} has no column {name!r}. {hint}")

    @cached_property
    def wanted(self) -> list[int]:
        """The columns that have a name and are not dropped."""
        dropped = set(map(self.position, self.source.format.drop))
        return [i for i, name in enumerate(self.names) if name and i not in dropped]

    @cached_property
    def head(self) -> list[tuple[str, ...]]:
        """The first cells of each column."""
        return self.source.columns(self.line)

    @cached_property
    def _keys(self) -> list[str]:
        return list(map(name_key, self.names))


def table_header(
    source: File, expected: Sequence[str] = (), units: Collection[str] | None = None
) -> Header:
    """Find the column names; a row that has all the `expected` ones comes first.

    If the `units` are known, no other words make a row of units.
    """
    line = first_wide_line(source)
    if source.format.header_line == 0:
        names = [f"column{i + 1}" for i in range(len(source.head[line]))]
        return Header(source, names, min(source.head) - 1)
    keys = set(map(name_key, expected))
    rows = source.head.items() if keys else ()
    found = [n for n, row in rows if keys <= set(map(name_key, row))]
    line = found[0] if found else line
    header = Header(source, source.head[line], line)
    if not found and source.format.header_line is None:
        _refuse_data_as_names(header)
    note_skipped(source, header.line)
    names, head = header.names, header.head
    if twice := [name for name, n in Counter(names).items() if name and n > 1]:
        raise ValueError(
            f"{source.where(header.line)}: the column name {quoted(twice)} is used "
            "twice. Rename one" + OR_HEADER_LINE
        )
    # R's write.table puts no field above the row names.
    one_short = len(head) == len(names) + 1 and any(head[-1])
    if one_short and source.separator != "," and len(set(head[0])) == len(head[0]):
        header = replace(header, names=["", *names])
    return _skip_units(header, units)


def first_wide_line(source: File) -> int:
    """Return the first line that is more than a title or a row of group names."""
    if source.format.header_line:
        return min(source.head)
    filled = {k: set(compress(count(), row)) for k, row in source.head.items()}
    widest = max(map(len, filled.values()))
    # Saved data frames leave the first column, their index, without a name.
    used = set(sorted(set().union(*filled.values()))[1:])
    wide = [line for line in filled if 2 * len(filled[line]) > widest]
    complete = next((line for line in wide if used <= filled[line]), wide[0])
    # A gap in the first row is an unnamed column, unless a later row has every name.
    if complete == wide[0] or any(map(is_number, source.head[complete])):
        return wide[0]
    columns = zip(source.head[complete], source.columns(complete), strict=False)
    is_data = any(cell in below for cell, below in columns if cell)
    return wide[0] if is_data else complete


def note_skipped(source: File, first: int) -> None:
    """Say so if any text stands above the table."""
    above = (row for line, row in source.head.items() if line < first)
    if word := next(filter(is_word, chain.from_iterable(above)), None):
        title = quoted([word])
        note(f"{source.where(first)} starts the table; {title} above it is left out.")


def _refuse_data_as_names(header: Header) -> None:
    """Refuse names that are numbers above numbers, or that recur below themselves."""
    columns = list(zip(header.names, header.head, strict=False))
    if any(is_word(name) and mostly_numbers(below) for name, below in columns):
        return
    named = [x for x in columns if x[0] not in NO_VALUE and not mostly_numbers(x[1])]
    recur = 2 * sum(name in below for name, below in named) >= len(named)
    if recur and (named or any(map(mostly_numbers, header.head))):
        raise unclear_names(header, "looks like data, not column names")


def unclear_names(header: Header, problem: str) -> ValueError:
    """Return the error that asks whether a line holds names."""
    yes, no = argument("header_line", header.line), argument("header_line", 0)
    return ValueError(
        f"{header.source.where(header.line)} {problem}: {quoted(header.names, 4)}. "
        "Give " + yes + " for labels, or " + no + " if the file has none."
    )


def _skip_units(header: Header, known: Collection[str] | None) -> Header:
    """Skip a row that has no numbers, but words above several numeric columns."""
    first = [cells[0] for cells in header.head]
    if any(cell[:1].isdecimal() or is_number(cell) for cell in first):
        return header
    absent = NO_VALUE.union(header.source.format.missing)
    units = [
        cell
        for cell, *below in header.head
        if cell not in absent and cell not in below and mostly_numbers(below)
    ]
    # One word throughout, beside a name, stands for values that are yet to come.
    is_data = len(set(units)) < 2 and set(first).difference(units, absent, DASHES)
    if len(units) < 2 or is_data or not (known is None or set(units) <= set(known)):
        return header
    line = min(header.source.below(header.line))
    where = header.source.where(line)
    note(f"{where} is left out as a row of units: {quoted(units, 4)}.")
    return replace(header, line=line, units=tuple(units))
