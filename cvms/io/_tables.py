"""Tables with a row for each case and a named column for each variable."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from cvms._messages import argument, check_choice
from cvms._spelling import NO_VALUE, decimal_marks, name_key, quoted
from cvms.io._format import Format, StrPath
from cvms.io._schema import Schema
from cvms.io._sheet import Header, Sheet, table_header
from cvms.io._source import open_source
from cvms.preprocessing import Meaning, names_rows

_USUAL_TARGETS = ("class", "target", "label")
_MOST_CODES = 20  # a target with more values is no class code


def read_table(path: StrPath, format: Format | None = None) -> pd.DataFrame:
    r"""Read text, an Excel workbook or Parquet, as people save them.

    Parameters
    ----------
    path : str or path
    format : Format, optional
        Settles what the file leaves open.

    Returns
    -------
    DataFrame
        Each column is float64, datetime64, timedelta64 or categorical.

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
    header = table_header(open_source(path, format))
    return _read_columns(Sheet(header, header.wanted), header.wanted)[0]


def read_features(path: StrPath, format: Format | None = None) -> pd.DataFrame:
    r"""Read objects by numeric features, with a column of names if there is one.

    Parameters
    ----------
    path : str or path
    format : Format, optional

    Returns
    -------
    DataFrame
        Float64, indexed by a first column that has no name or is called an ID or index,
        or else by the first that holds distinct text.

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
    header = table_header(open_source(path, format))
    first, *others = header.names
    indexed = names_rows(first) or name_key(first) == "object"
    cells = [cell for column in header.head[:1] for cell in column if cell]
    if name_key(first) == "index" and decimal_marks(cells):  # as of prices
        indexed = False
    if indexed := indexed and bool(cells):
        header = replace(header, names=[first or "row names", *others])
    sheet = Sheet(header, [i for i in header.wanted if i or not indexed])
    _note_unnamed(sheet)
    values, labels = {}, None
    for i in header.wanted:
        name = header.names[i]
        if (i or not indexed) and sheet.kind(i) == "number":
            values[name] = sheet.numbers(i)
            cure = "Fill it in, remove the line, or give " + argument("drop", [name])
            sheet.refuse(i, np.isnan(values[name]), "has no value. " + cure)
        elif labels is None and len(sheet.cells(i).values) == len(sheet.lines):
            labels = sheet.spellings(i).tolist()
        else:
            raise ValueError(
                f"{header.source.path}: the column {name!r} does not hold numbers, as "
                "features must. Give " + argument("drop", [name]) + "."
            )
    return pd.DataFrame(values, labels)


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
    weights : ndarray or None
    """

    X: pd.DataFrame
    y: np.ndarray
    groups: np.ndarray | None
    target: str
    task: str
    weights: np.ndarray | None = None
    schema: Schema | None = field(default=None, repr=False)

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
        if self.schema is None:
            raise ValueError("Only a table that read_dataset read can read another.")
        X, rest, _ = self.schema.read(path)
        features = set(map(name_key, X))
        return X, rest[[name for name in rest if name_key(name) not in features]]


def read_dataset(
    path: StrPath,
    target: str | None = None,
    *,
    task: str | None = None,
    groups: str | None = None,
    weights: str | None = None,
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
    weights : str, optional
        A column that says how much each row counts. It is not a feature.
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
    check_choice("task", task, ["classification", "regression", None])
    header = table_header(source := open_source(path, format))
    named = {"groups": groups, "weights": weights}
    roles = {role: header.position(name) for role, name in named.items() if name}
    outcome = _target_position(header, target, taken=roles.values())
    for role, i in roles.items():
        if i == outcome:
            raise ValueError(
                argument(role, named[role]) + " is the target; name another column."
            )
    features = [i for i in header.wanted if i not in (outcome, *roles.values())]
    if not features:
        raise ValueError(
            f"{source.path} has no column to learn from, only {quoted(header.names)}. "
            "If its fields were not told apart, give " + argument("separator") + "."
        )
    # Class codes and groups keep their spelling.
    values = set().union(*header.head[outcome : outcome + 1]) - NO_VALUE
    quantity = task != "classification" and len(values) > _MOST_CODES
    measured = features + [outcome] * quantity + ([roles["weights"]] if weights else [])
    sheet = Sheet(header, measured)
    y, task = sheet.target(outcome, task, drop_unlabelled)
    X, meanings = _read_columns(sheet, features)
    return Dataset(
        X,
        y,
        sheet.labels(roles["groups"]) if groups else None,
        header.names[outcome],
        task,
        sheet.amounts(roles["weights"]) if weights else None,
        Schema(meanings, header.names[outcome], task, source.format, source.separator),
    )


def _read_columns(
    sheet: Sheet, wanted: list[int]
) -> tuple[pd.DataFrame, dict[str, Meaning]]:
    _note_unnamed(sheet)
    values, meanings = {}, {}
    for i in wanted:
        name = sheet.header.names[i]
        values[name], meanings[name] = sheet.read(i)
    if {meaning.kind for meaning in meanings.values()} == {"number"}:  # as one block
        block = np.array(list(values.values())).T
        return pd.DataFrame(block, columns=list(values), copy=False), meanings
    return pd.DataFrame(values, copy=False), meanings


def _note_unnamed(sheet: Sheet) -> None:
    for i in sheet.unnamed():
        sheet.note(f"column {i + 1} has no name and is left out.")


def _target_position(header: Header, target: str | None, taken: Iterable[int]) -> int:
    if target is not None:
        return header.position(target)
    usual = [i for name in _USUAL_TARGETS if (i := header.find(name)) is not None]
    free = [i for i in header.wanted if i not in taken]
    return (usual or free[::-1] or [0])[0]
