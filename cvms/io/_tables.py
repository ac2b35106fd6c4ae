"""Tables with a row for each case and a named column for each variable."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from cvms.io._cells import is_text, read_cells, without_total
from cvms.io._columns import Column, Meaning
from cvms.io._format import Format, note
from cvms.io._header import Header, table_header
from cvms.io._source import Source, StrPath

_NAMES_OBJECTS = re.compile(r"|object|(.*[ _.])?id", re.IGNORECASE)


class Table:
    """A file's cells under their names, before any column is given a type."""

    def __init__(
        self, source: Source, header: Header, as_spelled: Iterable[int] = ()
    ) -> None:
        self.source, self.header = source, header
        self.dropped, text, numeric = (
            [i for name in names if (i := header.find(name)) is not None]
            for names in (source.format.drop, source.format.text, source.format.numeric)
        )
        self.declared = dict.fromkeys(text, "text") | dict.fromkeys(numeric, "number")
        cells = read_cells(source, header, text={*as_spelled, *text})
        self.cells = without_total(cells, source)

    def check_options(self) -> None:
        """Refuse an option that names a column which is not there."""
        format = self.source.format
        for name in (*format.drop, *format.text, *format.numeric):
            self.header.position(name, self.source)

    def column(self, position: int) -> Column:
        """Return the column at a position."""
        return Column(self.cells[position], self.header.names[position], self.source)

    def kind(self, position: int) -> str:
        """Return what a column is declared to hold, or else seems to."""
        return self.declared.get(position) or self.column(position).kind()

    def variables(self) -> list[int]:
        """Return the columns that have a name and are wanted."""
        named = [i for i, name in enumerate(self.header.names) if name]
        for i in self.cells.columns.difference(named):
            cells = self.cells[i]
            if (cells.ne("") if is_text(cells) else cells.notna()).any():
                note(f"{self.source.path}: column {i + 1} has no name and is left out.")
        return [i for i in named if i not in self.dropped]

    def read(self, positions: Sequence[int]) -> tuple[pd.DataFrame, dict[str, Meaning]]:
        """Give some columns their types."""
        values, meanings = {}, {}
        for i in positions:
            column = self.column(i)
            values[column.name], meanings[column.name] = column.read(
                Meaning(self.kind(i))
            )
        return pd.DataFrame(values, copy=False), meanings


def read_table(path: StrPath, format: Format | None = None) -> pd.DataFrame:
    r"""Read a text file or an Excel workbook as people save them.

    Parameters
    ----------
    path : str or path
    format : Format, optional
        Settles what the file leaves open.

    Returns
    -------
    DataFrame
        Each column is float64, datetime64 or categorical.

    Raises
    ------
    ValueError
        If the file is ambiguous. The message names the line, the value and the field
        of `Format` that settles it.

    Warns
    -----
    FileWarning
        For whatever is left out, such as a title or a row of totals.

    Examples
    --------
    >>> from pathlib import Path
    >>> from cvms.io import read_table
    >>> _ = Path("people.csv").write_text("height;eyes\n1,75;blue\nNA; brown\n")
    >>> read_table("people.csv")
       height   eyes
    0    1.75   blue
    1     NaN  brown
    """
    source = Source(path, format)
    table = Table(source, table_header(source))
    table.check_options()
    return table.read(table.variables())[0]


def read_features(path: StrPath, format: Format | None = None) -> pd.DataFrame:
    r"""Read objects by numeric features, with a column of names if there is one.

    Parameters
    ----------
    path : str or path
    format : Format, optional

    Returns
    -------
    DataFrame
        Float64, indexed by a first column that has no name or is called an ID, or
        else by the first that holds distinct text.

    Examples
    --------
    >>> from pathlib import Path
    >>> from cvms.io import read_features
    >>> _ = Path("boxes.csv").write_text("box,width,height\nA,3,1\nB,2,4\n")
    >>> read_features("boxes.csv")
       width  height
    A    3.0     1.0
    B    2.0     4.0
    """
    source = Source(path, format)
    header = table_header(source)
    rows = source.below(header.record).values()
    first, *others = header.names
    indexed = bool(_NAMES_OBJECTS.fullmatch(first)) and any(row[0] for row in rows)
    if indexed:
        header = replace(header, names=[first or "row names", *others])
    table = Table(source, header, as_spelled=[0] if indexed else [])
    table.check_options()
    values, labels = {}, None
    for i in table.variables():
        column = table.column(i)
        if (i or not indexed) and table.kind(i) == "number":
            values[column.name] = column.numbers()[0]
        elif labels is None and is_text(column.cells) and column.cells.is_unique:
            labels = column.cells.tolist()
        else:
            raise ValueError(
                f"{source.path}: the column {column.name!r} does not hold numbers, as "
                f"features must. Give drop=[{column.name!r}]."
            )
    frame = pd.DataFrame(values, labels)
    for row, i in np.argwhere(frame.isna())[:1]:
        raise ValueError(
            f"{source.where(table.cells.index[row])}: {frame.columns[i]!r} has no "
            f"value. Fill it in, remove the line, or give drop=[{frame.columns[i]!r}]."
        )
    return frame
