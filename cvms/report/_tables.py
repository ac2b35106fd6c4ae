"""Turn data frames into the text of table cells."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

MAX_ROWS = 200
MISSING = "\N{EN DASH}"


@dataclass(frozen=True)
class Cell:
    """Plain text, which the template escapes."""

    text: str
    number: bool = False
    marked: bool = False


@dataclass(frozen=True)
class Table:
    """A titled table; the first cell of each row names it."""

    title: str
    note: str
    header: list[Cell]
    rows: list[list[Cell]]

    @property
    def wide(self) -> bool:
        """Whether it needs the whole width of the page."""
        return len(self.header) > 4


def table(
    title: str,
    frame: pd.DataFrame,
    note: str = "",
    *,
    marked: ArrayLike = False,
    formats: str | Mapping[str, str] = "",
) -> Table:
    """Lay out a frame and its index.

    `marked` picks cells to stress, and broadcasts to the frame. `formats` is a format
    specification or "p", for p-values: one for all columns, or some by name.
    """
    marks = np.broadcast_to(np.asarray(marked, dtype=bool), frame.shape)
    if len(frame) > MAX_ROWS:
        note += f" Only {MAX_ROWS} of {len(frame):,} rows are shown."
        kept = np.sort(np.argsort(~marks.all(axis=1), kind="stable")[:MAX_ROWS])
        frame, marks = frame.iloc[kept], marks[kept]
    names = zip(frame.index, map(all, marks), strict=True)
    header = [Cell(str(frame.index.name or ""))]
    columns = [[Cell(str(name), marked=mark) for name, mark in names]]
    for (name, values), stressed in zip(frame.items(), marks.T, strict=True):
        number = values.dtype.kind in "iuf"
        spec = formats if isinstance(formats, str) else formats.get(name, "")
        spec = (spec or _common_format(values.to_numpy())) if number else ""
        header.append(Cell(str(name), number))
        pairs = zip(values, stressed, strict=True)
        columns.append([Cell(spell(v, spec), number, mark) for v, mark in pairs])
    return Table(title, note, header, [list(row) for row in zip(*columns, strict=True)])


def spell(value: Any, spec: str) -> str:
    """Write one value by a format specification, or by "p"."""
    if pd.isna(value):
        return MISSING
    if spec == "p":
        return "< 0.001" if value < 0.001 else f"{value:.3f}"
    return format(value, spec)


def _common_format(values: np.ndarray) -> str:
    """Give a column one number of decimals, so that its digits line up."""
    finite = values[np.isfinite(values)]
    largest = np.abs(finite).max(initial=0)
    if largest >= 1e9 or 0 < largest < 1e-4:
        return ".2e"
    if not (finite % 1).any():
        return ",.0f"
    return f"z,.{np.clip(2 - int(np.floor(np.log10(largest))), 0, 6)}f"
