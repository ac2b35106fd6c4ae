"""Standard output: a result as prose and tables, or as JSON."""

import json
import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from cvms.cli._messages import printable

WIDTH = 88  # prose is hard to read in longer lines
Formats = Mapping[str, tuple[str, Callable[[Any], str] | str]]


def prose(text: str, style: str = "") -> Text:
    """Return text in which nothing is markup."""
    return Text(printable(text), style=style)


def table(
    rows: Iterable[Mapping[str, Any]], columns: Formats, marked: Collection[int] = ()
) -> Table:
    """Lay out rows; `columns` gives each key's heading and format, "" being text."""
    grid = Table(
        box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True
    )
    for heading, form in columns.values():
        grid.add_column(
            prose(heading), justify="right" if form else "left", overflow="fold"
        )
    for i, row in enumerate(rows):
        cells = (_cell(row.get(key), form) for key, (_, form) in columns.items())
        grid.add_row(*map(prose, cells), style="bold green" if i in marked else "")
    return grid


def show(*parts: Text | Table | Sequence[Text]) -> None:
    """Print the parts of a result, with a blank line between them."""
    console = Console()
    for i, part in enumerate(parts):
        if i:
            console.line()
        if isinstance(part, Table):
            console.print(part)
        else:
            for line in [part] if isinstance(part, Text) else part:
                console.print(line, width=min(console.width, WIDTH))


def show_json(result: Mapping[str, Any]) -> None:
    """Print strict JSON, in which a figure that does not exist is null."""
    print(json.dumps(_plain(result), indent=2, allow_nan=False))


def counted(number: int, noun: str) -> str:
    """Write "1 row" or "1,000 rows"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def metric_name(name: str, task: str) -> str:
    """Call an estimator's own score by its name."""
    own = "accuracy" if task == "classification" else "r2"
    return own if name == "score" else name


def probability(p: float) -> str:
    """Write a p-value with no more digits than it deserves."""
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def score_format(scores: Iterable[float]) -> str:
    """Return one format for a column: about four digits, with the points in line."""
    largest = max((abs(score) for score in scores if math.isfinite(score)), default=1)
    digits = 3 - math.floor(math.log10(largest or 1))
    return ".3g" if abs(digits) > 7 else f",.{max(digits, 0)}f"


def _cell(value: Any, form: Callable[[Any], str] | str) -> str:
    if value is None or value != value:
        return "-" if form else ""
    return form(value) if callable(form) else format(value, form)


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if hasattr(value, "tolist"):  # NumPy's arrays and scalars
        value = value.tolist()
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
