"""The body of a file, parsed by pandas: plain numbers as floats, all else as text."""

import io
import warnings
from collections import Counter
from collections.abc import Collection, Iterable, Iterator

import numpy as np
import pandas as pd

from cvms.io._format import note
from cvms.io._header import Header, head_columns
from cvms.io._source import Source
from cvms.io._spelling import NO_VALUE, PLAIN, TOTALS, name_key, tidy


def read_cells(
    source: Source,
    header: Header,
    *,
    text: Collection[int] = (),
    missing: Collection[str] = (),
    triangle: bool = False,
) -> pd.DataFrame:
    """Return the records below the header, indexed by record and column number.

    A column is float64 if it holds nothing but plain numbers and missing values and is
    not listed in `text`; otherwise it is categorical, with the cells as they are
    spelled. Only a `triangle` may have records of several lengths.
    """
    rows = source.below(header.record)
    if not rows:
        raise ValueError(f"{source.path} has column names but no rows of data.")
    lengths = [len(row) for row in rows.values()]
    ragged = triangle and _is_staircase(lengths)
    width = max(source.widths) if ragged else Counter(lengths).most_common(1)[0][0]
    if not ragged:
        _check_width(source, header, width)

    absent = NO_VALUE.union(missing, source.format.missing)
    plain = PLAIN[source.decimal or "."].fullmatch
    words = {
        i
        for i, cells in enumerate(head_columns(source, header.record)[:width])
        if i in text or not all(plain(cell) or cell in absent for cell in set(cells))
    }
    cells = _parse(source, header, width, words, absent, range(width))
    if late := [i for i in _doubtful(cells, source) if i not in words]:
        cells[late] = _parse(source, header, width, late, absent, late)
        words.update(late)
    if whole := [i for i, dtype in cells.dtypes.items() if dtype.kind in "iu"]:
        cells[whole] = cells[whole].astype(float)
    for i in words:
        cells[i] = _categorical(cells[i])
    return _checked(cells, source, header, width, ragged)


def without_total(cells: pd.DataFrame, source: Source) -> pd.DataFrame:
    """Leave out a last row that is called a total and is one."""
    last = cells.iloc[-1]
    if len(cells) < 3 or not any(name_key(str(c)) in TOTALS for c in last):
        return cells
    numbers = cells.select_dtypes("number")
    sums = numbers.iloc[:-1].sum()
    if not np.any(np.isclose(sums, numbers.iloc[-1], rtol=1e-3) & (sums != 0)):
        return cells
    note(f"{source.where(cells.index[-1])} is left out as a row of totals.")
    return keep_rows(cells, cells.index[:-1])


def keep_rows(cells: pd.DataFrame, records: Iterable[int]) -> pd.DataFrame:
    """Keep some records, and forget the spellings that only the others had."""
    cells = cells.loc[records].copy()
    for i in cells.select_dtypes("category"):
        cells[i] = cells[i].cat.remove_unused_categories()
    return cells


def is_text(cells: pd.Series) -> bool:
    """Say whether a column was kept as it is spelled."""
    return isinstance(cells.dtype, pd.CategoricalDtype)


def _is_staircase(lengths: list[int]) -> bool:
    """Say whether records differ in length only as those of a triangle do."""
    # A lone label or value may stand at either end.
    steps = set(np.diff([length for length in lengths if length > 1]))
    return len(set(lengths)) > 1 and steps in (set(), {0}, {1}, {-1})


def _parse(
    source: Source,
    header: Header,
    width: int,
    words: Collection[int],
    absent: Collection[str],
    wanted: Collection[int],
) -> pd.DataFrame:
    first = min(source.below(header.record))
    body = io.BytesIO(source.data)
    for _ in range(source.line(first) - 1):
        body.readline()
    # pandas warns of a column with a late word, which is then read again as text.
    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        try:
            cells = pd.read_csv(
                body,
                sep=source.separator,
                decimal=source.decimal or ".",
                names=range(width),
                usecols=None if len(wanted) == width else wanted,
                dtype=dict.fromkeys(words, object),
                na_values={i: absent for i in wanted if i not in words},
                keep_default_na=False,
                skipinitialspace=True,
                skip_blank_lines=False,
            )
        except pd.errors.ParserError as error:
            _check_quotes(source)
            _check_records(source, header, width)
            raise ValueError(f"{source.path} cannot be read: {error}") from None
    return cells.set_axis(range(first, first + len(cells)))


def _doubtful(cells: pd.DataFrame, source: Source) -> Iterator[int]:
    """Yield the columns that pandas has not read as numbers beyond doubt."""
    # While the decimal mark is open, 1.234 and 1.000 may be thousands.
    ambiguous = not source.decimal and source.points_may_group and b"." in source.data
    for i, column in cells.items():
        if column.dtype.kind not in "iuf" or (
            column.dtype.kind == "f"
            and (ambiguous or np.isinf(column.to_numpy()).any())
        ):
            yield i


def _categorical(cells: pd.Series) -> pd.Categorical:
    codes, spellings = pd.factorize(cells.to_numpy())
    # A field that a short record lacks has the code -1, and so becomes "".
    tidied = [*map(tidy, spellings), *[""] * bool((codes < 0).any())]
    merged, values = pd.factorize(np.array(tidied, dtype=object))
    return pd.Categorical.from_codes(merged[codes], pd.Index(values, dtype=object))


def _checked(
    cells: pd.DataFrame, source: Source, header: Header, width: int, ragged: bool
) -> pd.DataFrame:
    """Catch what pandas passes over: short records and runaway quotation marks."""
    n_lines = source.data.count(b"\n") + 2 - source.line(cells.index[0])
    if n_lines != len(cells):
        _check_quotes(source)
    last = cells[width - 1]
    if not (last.eq("") if is_text(last) else last.isna()).any():
        return cells
    if not ragged:
        _check_records(source, header, width)
    filled = source.widths[cells.index] > 0
    return cells if filled.all() else keep_rows(cells, cells.index[filled])


def _check_quotes(source: Source) -> None:
    for _ in source.records(strict=True):
        pass


def _check_width(source: Source, header: Header, width: int) -> None:
    """Check the head: its records fill the named columns and spill past none."""
    n_named = max((i + 1 for i, name in enumerate(header.names) if name), default=0)
    for record, row in source.below(header.record).items():
        if len(row) < n_named or (header.names and any(row[len(header.names) :])):
            raise _wrong_length(source, record, len(row), len(header.names))
        if len(row) != width:
            raise _wrong_length(source, record, len(row), width)


def _check_records(source: Source, header: Header, width: int) -> None:
    widths = source.widths[header.record + 1 :]
    for offset in np.flatnonzero((widths != width) & (widths > 0))[:1]:
        raise _wrong_length(
            source, header.record + 1 + offset, int(widths[offset]), width
        )


def _wrong_length(source: Source, record: int, found: int, width: int) -> ValueError:
    cure = (
        f"Put quotation marks around a value that contains {source.separator!r}"
        if found > width
        else "Complete the line or remove it"
    )
    return ValueError(
        f"{source.where(record)} has {found} field{'s' * (found != 1)} where the table "
        f"has {width}. {cure}; or, if the layout was misjudged, give separator= or "
        "header_line=."
    )
