"""Read rows to predict as the training file was read."""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from cvms._messages import argument, phrase
from cvms._spelling import missing_codes, name_key, quoted, spell
from cvms.io._format import Format, StrPath
from cvms.io._sheet import Header, Sheet, table_header
from cvms.io._source import open_source
from cvms.preprocessing import Cells, Meaning, names_rows


class NewRows(NamedTuple):
    """A file to predict."""

    X: pd.DataFrame
    rest: pd.DataFrame  # the other columns, and any ID or date, as they are spelled
    y: np.ndarray | None  # the target, if it is there: its spellings, or its numbers


@dataclass(frozen=True)
class Schema:
    """What reading a training file decided.

    A column whose meaning is None is handed on as text.
    """

    meanings: Mapping[str, Meaning | None]
    target: str | None
    task: str
    format: Format
    separator: str

    def read(self, path: StrPath, unused: Collection[Hashable] = ()) -> NewRows:
        """Read a file, which need not have the `unused` columns."""
        wanted = [name for name in self.meanings if name not in unused]
        header = self._header(path, wanted)
        places = {name: header.position(name) for name in wanted}
        like = {i: m for name, i in places.items() if (m := self.meanings[name])}
        numbers = [i for i, meaning in like.items() if meaning.kind == "number"]
        shown = [
            i
            for i, name in enumerate(header.names)
            if name
            and (i not in places.values() or _tells_rows_apart(name, like.get(i)))
        ]
        measured = [
            i for i in numbers if i not in shown
        ]  # the rest keep their spelling
        sheet = Sheet(header, measured, like=like, parted=self.separator)
        X = {
            name: sheet.read(i)[0] if i in like else sheet.spellings(i)
            for name, i in places.items()
        }
        rest = {header.names[i]: sheet.spellings(i) for i in shown}
        rows = pd.RangeIndex(len(sheet.lines))
        return NewRows(
            pd.DataFrame(X, rows).reindex(columns=list(self.meanings)),
            pd.DataFrame(rest, rows),
            self._target(sheet),
        )

    def _header(self, path: StrPath, wanted: list[str]) -> Header:
        # The names show where the new file starts, whatever line they were on before.
        line = 0 if self.format.header_line == 0 else None
        format = replace(self.format, header_line=line, text=(), numeric=())
        source = open_source(path, format)
        first = name_key(source.separator.join(source.head[min(source.head)]))
        if len(wanted) == 1 and first == name_key(wanted[0]):  # it shows no separator
            source = open_source(path, replace(format, separator=self.separator))
        header = table_header(source, expected=wanted)
        width = len({*self.meanings, self.target, *format.drop})
        if line == 0 and len(header.names) < width:
            # Without names, count the columns as if the target were there.
            names = [*header.names, f"column{len(header.names) + 1}"]
            header = replace(header, names=[x for x in names if x != self.target])
        if lacking := [name for name in wanted if header.find(name) is None]:
            raise ValueError(
                f"{header.source.path} lacks {quoted(lacking)}, which the training "
                "file has. Add what is lacking, or train without it: "
                + phrase(python=argument("drop", lacking[:3]), shell="use --drop")
                + "."
            )
        return header

    def _target(self, sheet: Sheet) -> np.ndarray | None:
        if self.target is None or (i := sheet.header.find(self.target)) is None:
            return None
        if self.task == "classification":
            return sheet.spellings(i)
        try:
            return sheet.numbers(i)
        except ValueError as error:  # which is no reason to withhold the predictions
            sheet.note(str(error) + " The predictions are not scored.")
            return None

    def conform(
        self, frame: pd.DataFrame, unused: Collection[Hashable] = ()
    ) -> pd.DataFrame:
        """Read a frame's cells as the file's were: units, dates and missing codes."""
        found = {name_key(str(x)): x for x in frame} | {x: x for x in frame}
        wanted = [name for name in self.meanings if name not in unused]
        places = {name: found.get(name, found.get(name_key(name))) for name in wanted}
        if lacking := [name for name, place in places.items() if place is None]:
            raise ValueError(f"X lacks {quoted(lacking)}, which the training file has.")
        X = {name: self._column(name, frame[place]) for name, place in places.items()}
        return pd.DataFrame(X, frame.index).reindex(columns=list(self.meanings))

    def _column(self, name: str, column: pd.Series) -> ArrayLike:
        meaning, missing = self.meanings[name], self.format.missing
        if meaning is None or meaning.kind == "empty":
            return column.array
        if meaning.kind == "number" and column.dtype.kind in "fiu":
            return column.mask(column.isin(missing_codes(missing))).array
        if meaning.kind != "text" and column.dtype.kind in "mM":
            return column.array
        cells = Cells(column, missing)
        if meaning.kind == "text":
            return pd.Categorical.from_codes(*cells.categories(meaning.levels)[:2])
        order = self.format.dates if meaning.kind == "date" else None
        values, strays = cells.read(replace(meaning, order=order or meaning.order))
        if strays:
            raise ValueError(
                f"Column {name!r} held {meaning.kind}s in training, but now holds "
                f"{spell(strays[0])!r}; correct it or leave it empty."
            )
        return values


def _tells_rows_apart(name: str, meaning: Meaning | None) -> bool:
    return names_rows(name) or (meaning is not None and meaning.kind == "date")
