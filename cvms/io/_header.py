"""Where a table starts, below any titles, and what its columns are called."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, zip_longest

from cvms.io._format import note, quoted, suggestion
from cvms.io._source import Source
from cvms.io._spelling import DASHES, NO_VALUE, is_number, is_word, name_key


@dataclass(frozen=True)
class Header:
    """The name of each column ("" if it has none), and the record above the data."""

    names: list[str]
    record: int

    def position(self, name: str, source: Source) -> int:
        """Return the column with this name, or raise."""
        found = self.find(name)
        if found is None:
            known = [name for name in self.names if name]
            raise ValueError(
                f"{source.path} has no column {name!r}. {suggestion(name, known)}"
            )
        return found

    def find(self, name: str) -> int | None:
        """Match exactly or, if only one column fits, whatever the case and spacing."""
        found = self._positions.get(name_key(name), [])
        found = [i for i in found if self.names[i] == name] or found
        return found[0] if len(found) == 1 else None

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions = defaultdict(list)
        for i, name in enumerate(self.names):
            if name:
                positions[name_key(name)].append(i)
        return positions


def table_header(source: Source, expected: Sequence[str] = ()) -> Header:
    """Find the column names; a row with all the `expected` ones is beyond doubt."""
    record = first_wide_record(source)
    if source.format.header_line == 0:
        width = len(source.head[record])
        return Header([f"column{i + 1}" for i in range(width)], min(source.head) - 1)
    keys = set(map(name_key, expected))
    rows = source.head.items() if keys else ()
    sure = next((n for n, row in rows if keys <= set(map(name_key, row))), None)
    if sure is not None:
        record = sure
    elif source.format.header_line is None:
        _refuse_data_as_names(source, record)
    note_skipped(source, record)
    names = _line_up(source, record)
    if twice := [name for name, count in Counter(names).items() if name and count > 1]:
        raise ValueError(
            f"{source.where(record)}: the column name {quoted(twice)} is used twice. "
            "Rename one; or, if the names are on another line, give header_line=."
        )
    return Header(names, _skip_units(source, record))


def first_wide_record(source: Source) -> int:
    """Return the first record that is more than a title or a row of group names."""
    if source.format.header_line:
        return min(source.head)
    filled = {
        record: {i for i, cell in enumerate(row) if cell}
        for record, row in source.head.items()
    }
    widest = max(map(len, filled.values()))
    # Saved data frames leave the first column, their index, without a name.
    used = set(sorted(set().union(*filled.values()))[1:])
    wide = [record for record in filled if 2 * len(filled[record]) > widest]
    complete = next((record for record in wide if used <= filled[record]), wide[0])
    # A gap in the first row is an unnamed column, unless a later row has every name.
    has_names = not any(map(is_number, source.head[complete]))
    return complete if has_names and _is_unlike_below(source, complete) else wide[0]


def note_skipped(source: Source, first: int) -> None:
    """Say so if any text stands above the table."""
    above = (row for record, row in source.head.items() if record < first)
    if word := next(filter(is_word, chain.from_iterable(above)), None):
        title = quoted([word])
        note(f"{source.where(first)} starts the table; {title} above it is left out.")


def head_columns(source: Source, record: int) -> list[tuple[str, ...]]:
    """Return the head's cells below a record, column by column."""
    return list(zip_longest(*source.below(record).values(), fillvalue=""))


def mostly_numbers(cells: Sequence[str]) -> bool:
    """Say whether numbers outnumber words."""
    return sum(map(is_number, cells[:30])) > sum(map(is_word, cells[:30]))


def mostly_words(cells: Sequence[str]) -> bool:
    """Say whether there are words, and numbers do not outnumber them."""
    return any(map(is_word, cells[:30])) and not mostly_numbers(cells)


def _is_unlike_below(source: Source, record: int) -> bool:
    """Say whether none of a record's cells recurs in its column."""
    columns = zip(source.head[record], head_columns(source, record), strict=False)
    return not any(cell in below for cell, below in columns if cell)


def _refuse_data_as_names(source: Source, record: int) -> None:
    n_numeric, repeated = 0, []
    for name, below in zip(
        source.head[record], head_columns(source, record), strict=False
    ):
        if not mostly_numbers(below):
            repeated += [name in below] * (name not in NO_VALUE)
        elif is_word(name):
            return
        else:
            n_numeric += 1
    if (n_numeric or repeated) and 2 * sum(repeated) >= len(repeated):
        raise ValueError(
            f"{source.where(record)} looks like data, not column names: "
            f"{quoted(source.head[record], 4)}. If the file has no names, give "
            f"header_line=0; if these are the names, header_line={source.line(record)}."
        )


def _line_up(source: Source, record: int) -> list[str]:
    """Allow for R, which writes no field above its row names."""
    names, columns = source.head[record], head_columns(source, record)
    row_names = (
        source.separator != ","
        and len(columns) == len(names) + 1
        and any(columns[-1])
        and len(set(columns[0])) == len(columns[0])
    )
    return ["", *names] if row_names else names


def _skip_units(source: Source, record: int) -> int:
    """Step over a row that has no numbers, but words above several numeric columns."""
    rows = source.below(record)
    first = min(rows, default=None)
    if first is None or any(c[:1].isdecimal() or is_number(c) for c in rows[first]):
        return record
    units = [
        cell
        for cell, below in zip(rows[first], head_columns(source, first), strict=False)
        if (is_word(cell) or cell in DASHES)
        and cell not in below
        and mostly_numbers(below)
    ]
    if len(units) < 2:
        return record
    note(f"{source.where(first)} is left out as a row of units: {quoted(units, 4)}.")
    return first
