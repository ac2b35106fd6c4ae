"""A table to learn from, and further tables to predict in the same terms."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from cvms.io._cells import keep_rows
from cvms.io._columns import Column, Meaning
from cvms.io._format import Format, check_choice, note, quoted
from cvms.io._header import Header, head_columns, table_header
from cvms.io._source import Source, StrPath
from cvms.io._spelling import BLANK, UNKNOWN
from cvms.io._tables import Table

# Whole numbers are class codes if there are at most this many, and they repeat.
MAX_CLASS_CODES = 20
USUAL_TARGETS = ("class", "target", "label")


@dataclass(frozen=True, eq=False)
class Dataset:
    """A table split for learning, as `read_dataset` returns it.

    Attributes
    ----------
    X : DataFrame
    y : ndarray
        Class labels as the file spells them, or float64.
    groups : ndarray or None
    target : str
        The name of the column that `y` came from.
    task : {"classification", "regression"}
    """

    X: pd.DataFrame
    y: np.ndarray
    groups: np.ndarray | None
    target: str
    task: str
    _meanings: dict[str, Meaning] = field(default_factory=dict, repr=False)
    _format: Format = field(default_factory=Format, repr=False)

    def read_new(self, path: StrPath) -> tuple[pd.DataFrame, pd.DataFrame]:
        r"""Read a file to predict, with this table's column types and spellings.

        Parameters
        ----------
        path : str or path
            Its columns are matched by name, whatever their order and letter case.

        Returns
        -------
        X : DataFrame
            With the columns of this table's ``X``.
        rest : DataFrame
            The file's other named columns, such as an ID, as they are spelled.

        Examples
        --------
        >>> from pathlib import Path
        >>> from cvms.io import read_dataset
        >>> _ = Path("old.csv").write_text("colour,size,class\nred,1,a\nblue,2,b\n")
        >>> _ = Path("new.csv").write_text("id;Size;Colour\n007;1,5;RED\n")
        >>> X, rest = read_dataset("old.csv").read_new("new.csv")
        >>> rest.join(X)
            id colour  size
        0  007    red   1.5
        """
        # The names show where the new file starts, whatever line they were on before.
        headerless = self._format.header_line == 0
        source = Source(
            path, replace(self._format, header_line=0 if headerless else None)
        )
        header = table_header(source, expected=list(self._meanings))
        if headerless:
            header = self._without_target(header)
        found = {name: header.find(name) for name in self._meanings}
        if lacking := [name for name, i in found.items() if i is None]:
            raise ValueError(
                f"{source.path} lacks {quoted(lacking)}, which the training file has. "
                f"Add what is lacking, or train without it: drop={lacking[:3]!r}."
            )
        typed = {
            i for n, i in found.items() if self._meanings[n].kind in ("number", "empty")
        }
        table = Table(source, header, set(range(len(header.names))) - typed)
        X = {
            name: table.column(header.position(name, source)).read(meaning)[0]
            for name, meaning in self._meanings.items()
        }
        features = set(found.values())
        rest = {
            name: table.cells[i].to_numpy()
            for i, name in enumerate(header.names)
            if name and i not in features
        }
        rows = pd.RangeIndex(len(table.cells))
        return pd.DataFrame(X, rows), pd.DataFrame(rest, rows)

    def _without_target(self, header: Header) -> Header:
        """Name the columns of a file without names as if the target were there."""
        before = {*self._meanings, self.target, *self._format.drop}
        if len(header.names) >= len(before):
            return header
        names = [*header.names, f"column{len(header.names) + 1}"]
        return Header([name for name in names if name != self.target], header.record)


def read_dataset(
    path: StrPath,
    target: str | None = None,
    *,
    task: str | None = None,
    groups: str | None = None,
    drop_unlabelled: bool = False,
    format: Format | None = None,
) -> Dataset:
    r"""Read a table and split off the column to predict.

    Parameters
    ----------
    path : str or path
    target : str, optional
        The default is a column called class, target or label, or else the last one.
    task : {"classification", "regression"}, optional
        By default the target holds classes if it is text, or at most 20 whole numbers
        that repeat.
    groups : str, optional
        A column that says which rows belong together. It is not a feature.
    drop_unlabelled : bool, default=False
        Leave out rows with no target, instead of refusing them.
    format : Format, optional

    Returns
    -------
    Dataset

    Examples
    --------
    >>> from pathlib import Path
    >>> from cvms.io import read_dataset
    >>> _ = Path("flats.csv").write_text("rooms,garage\n2,None\n5,double\n")
    >>> data = read_dataset("flats.csv", "Garage")
    >>> data.task, data.y.tolist()
    ('classification', ['None', 'double'])
    """
    check_choice("task", task, ["classification", "regression"])
    source = Source(path, format)
    header = table_header(source)
    outcome = _target_position(header, source, target)
    roles = [outcome] + ([header.position(groups, source)] if groups else [])
    if len(set(roles)) < len(roles):
        raise ValueError(f"groups={groups!r} is the target; name another column.")
    measured = task != "classification" and _is_measured(source, header, outcome)
    table = Table(source, header, roles[1:] if measured else roles)
    table.check_options()

    kind = table.kind(outcome)
    _drop_unlabelled(table, outcome, kind, drop_unlabelled)
    y, task = _read_target(table.column(outcome), kind, task)
    features = [i for i in table.variables() if i not in roles]
    if not features:
        raise ValueError(
            f"{source.path} has no column to learn from, only {quoted(header.names)}. "
            "If its fields were not told apart, give separator=."
        )
    X, meanings = table.read(features)
    members = _read_groups(table.column(roles[1])) if groups else None
    return Dataset(X, y, members, header.names[outcome], task, meanings, source.format)


def _target_position(header: Header, source: Source, target: str | None) -> int:
    if target is not None:
        return header.position(target, source)
    usual = [i for name in USUAL_TARGETS if (i := header.find(name)) is not None]
    dropped = set(map(header.find, source.format.drop))
    named = [i for i, name in enumerate(header.names) if name and i not in dropped]
    return (usual or named[::-1] or [0])[0]


def _is_measured(source: Source, header: Header, position: int) -> bool:
    """Say whether a target is plainly no class code, so that its spelling can go."""
    columns = head_columns(source, header.record)
    return any(
        len(set(cells)) > 2 * MAX_CLASS_CODES for cells in columns[position:][:1]
    )


def _drop_unlabelled(table: Table, outcome: int, kind: str, allowed: bool) -> None:
    column = table.column(outcome)
    absent = (
        BLANK.union(table.source.format.missing) if kind == "text" else column.absent
    )
    gaps = column.cells.isna() | column.cells.isin(absent)
    if not gaps.any():
        return
    if gaps.all():
        raise ValueError(
            f"{table.source.path}: the target {column.name!r} has no values. Name "
            "another with target=."
        )
    count = f"{gaps.sum():,} of {len(gaps):,} rows"
    if not allowed:
        spelled = column.cells[gaps.idxmax()]
        a_class = isinstance(spelled, str) and spelled not in BLANK and kind != "text"
        raise ValueError(
            f"{table.source.where(gaps.idxmax())}: the target {column.name!r} has no "
            f"value ({count}). Fill it in, or give drop_unlabelled=True to leave such "
            "rows out"
            + (
                f", or text=[{column.name!r}] if {spelled!r} is a class."
                if a_class
                else "."
            )
        )
    note(f"{table.source.path}: {count} have no {column.name!r} and are left out.")
    table.cells = keep_rows(table.cells, gaps.index[~gaps])


def _read_target(column: Column, kind: str, task: str | None) -> tuple[np.ndarray, str]:
    if task is None and kind == "date":
        raise ValueError(
            f"{column.source.path}: the target {column.name!r} holds dates. Name "
            "another with target=, or give task='classification'."
        )
    if task == "regression" or (task is None and kind == "number"):
        y = column.numbers(Meaning("number") if task is None else None)[0]
        n_values = len(np.unique(y))
        repeat = n_values <= min(MAX_CLASS_CODES, max(2, len(y) / 2))
        if task or not repeat or (y % 1).any():
            return y, "regression"
    for label in sorted(UNKNOWN.intersection(column.spellings)):
        note(
            f"{column.point_at(label)} is read as a class; if it stands for no value, "
            f"give missing=[{label!r}]."
        )
    return np.asarray(column.categories(unknown=())[0], dtype=object), "classification"


def _read_groups(column: Column) -> np.ndarray:
    members = column.categories(unknown=())[0]
    for record in column.cells.index[members.isna()][:1]:
        raise ValueError(
            f"{column.source.where(record)}: the group {column.name!r} has no value. "
            "Fill it in, or remove the line."
        )
    return np.asarray(members, dtype=object)
