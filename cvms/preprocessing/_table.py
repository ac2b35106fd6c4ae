"""Sort the columns of any array or frame into numbers and categories."""

from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from sklearn.utils import check_array

# Text that spells numbers or dates is a measurement once it has more values than this;
# with fewer, one-hot coding loses nothing.
_FEW_VALUES = 12
_STRAY_SHARE = 0.1  # of a number column's distinct values, at most, are words


@dataclass(frozen=True)
class Table:
    """A table that has been read once, so that its folds cost next to nothing.

    Attributes
    ----------
    columns : list or None
        The columns' names, if it was a frame.
    is_number : ndarray of bool, shape (n_columns,)
    numbers : ndarray of shape (n_rows, n_number_columns)
        NaN is missing.
    codes : ndarray of shape (n_category_columns, n_rows)
        Positions in `levels`.
    levels : list of list
        The values of each category column; the last, None, is missing.
    words : list
        For each number column, its stray words, such as "?", which count as missing;
        None if its dtype was numeric.
    settled : bool
        Whether any subset of the rows would get the same column types.
    rows : ndarray of int
        The rows in view.
    """

    columns: list[Any] | None
    is_number: np.ndarray
    numbers: np.ndarray
    codes: np.ndarray
    levels: list[list[Any]]
    words: list[frozenset[str] | None]
    settled: bool
    rows: np.ndarray

    def take(self, rows: np.ndarray) -> "Table":
        """Return a view of some rows."""
        return replace(self, rows=self.rows[rows])

    @property
    def names(self) -> list[Any]:
        """The columns' names, or their positions."""
        return self.columns or list(range(len(self.is_number)))


def as_table(X: Any, is_number: np.ndarray | None = None) -> Table:
    """Read an array or a frame.

    Parameters
    ----------
    X : array-like, pandas or polars frame
    is_number : ndarray of bool, optional
        Each column's type, as settled on the training data; by default, inferred.

    Returns
    -------
    Table

    Examples
    --------
    >>> from cvms.preprocessing import as_table
    >>> table = as_table([[1.5, "red"], [None, "blue"]])
    >>> table.is_number, table.levels
    (array([ True, False]), [['red', 'blue', None]])
    """
    source = as_grid(X)
    dtypes = set(source.dtypes) if hasattr(source, "dtypes") else {source.dtype}
    plain = all(isinstance(each, np.dtype) and each.kind in "fiu" for each in dtypes)
    if plain and (is_number is None or is_number.all()):  # no copy is needed
        numbers = np.asarray(
            source, np.float32 if dtypes == {np.dtype("f4")} else float
        )
        table = _assemble(source, numbers, [_Column(numbers)] * source.shape[1])
    else:
        columns = [
            _read(name, column, None if is_number is None else is_number[j])
            for j, (name, column) in enumerate(pd.DataFrame(source).items())
        ]
        numbers = np.array([each.values for each in columns if each.levels is None])
        table = _assemble(source, numbers.reshape(-1, len(source)).T, columns)
    if np.isinf(table.numbers).any():
        row, j = np.argwhere(np.isinf(table.numbers))[0]
        name = table.names[np.flatnonzero(table.is_number)[j]]
        raise ValueError(
            f"Column {name!r} holds an infinite value in row {row}; replace infinity "
            "with a number, or with NaN if it is missing."
        )
    return table


@dataclass(frozen=True)
class _Column:
    values: np.ndarray  # numbers, or positions in `levels`
    levels: list[Any] | None = None
    words: frozenset[str] | None = None
    settled: bool = True


def _assemble(source: Any, numbers: np.ndarray, columns: list[_Column]) -> Table:
    codes = [each.values for each in columns if each.levels is not None]
    return Table(
        list(source.columns) if isinstance(source, pd.DataFrame) else None,
        np.array([each.levels is None for each in columns]),
        numbers,
        np.array(codes, dtype=np.int32).reshape(-1, len(source)),
        [each.levels for each in columns if each.levels is not None],
        [each.words for each in columns if each.levels is None],
        all(each.settled for each in columns),
        np.arange(len(source)),
    )


def as_grid(X: Any) -> Any:
    """Return `X` as a two-dimensional array or pandas frame that is not empty."""
    if isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(float if X.dtype.kind in "fiu" else object), np.nan)
    elif isinstance(X, list | tuple):
        X = np.array(X, dtype=object)  # or one string would turn the numbers to text
    elif not isinstance(X, np.ndarray | pd.DataFrame):
        frame = nw.from_native(X, pass_through=True)
        if isinstance(frame, nw.DataFrame):
            X = pd.DataFrame({c.name: _to_pandas(c) for c in frame.iter_columns()})
    if type(X) in (np.ndarray, pd.DataFrame) and X.ndim == 2 and X.size:
        complex_array = isinstance(X, np.ndarray) and X.dtype.kind == "c"
        if not complex_array:
            return X
    checked = check_array(X, dtype=None, ensure_all_finite=False)  # raises, as a rule
    return X if isinstance(X, pd.DataFrame) else checked


def _to_pandas(column: Any) -> Any:
    if column.dtype in (nw.Categorical, nw.Enum):
        return pd.Categorical(column.to_list())
    return column.to_numpy()


def _read(name: Any, column: pd.Series, is_number: bool | None) -> _Column:
    inferred = is_number is None
    kind = column.dtype.kind
    if inferred or is_number:
        if kind in "fiu":
            return _Column(column.to_numpy(float, na_value=np.nan))
        if kind in "Mm":
            moments = column.to_numpy(f"{kind}8[us]")
            return _Column(
                (moments - moments.dtype.type(0, "s")) / np.timedelta64(1, "s")
            )
    try:
        codes, uniques = pd.factorize(column)
    except TypeError as error:
        raise TypeError(
            f"Column {name!r} holds an {error}; each argument must be a string, a "
            "number, a boolean or a date."
        ) from None
    levels, settled = uniques.tolist(), True
    if inferred and not isinstance(column.dtype, pd.CategoricalDtype):
        is_number, settled = _holds_numbers(levels, len(codes))
    if not is_number:
        return _Column(codes % (len(levels) + 1), [*levels, None], None, settled)
    numbers = [_number(level) for level in levels]
    words = (
        str(w) for w, number in zip(levels, numbers, strict=True) if number is None
    )
    values = np.array([*numbers, None], dtype=float)[codes]
    return _Column(values, None, frozenset(words), settled)


def _holds_numbers(levels: list[Any], n_rows: int) -> tuple[bool, bool]:
    """Say if Python objects are measurements, and if fewer rows would say the same."""
    sample = levels[:1000]
    numbers = [number for number in map(_number, sample) if number is not None]
    n_words = len(sample) - len(numbers)
    if not numbers or all(isinstance(level, bool | np.bool_) for level in sample):
        return False, True
    if n_words:
        return len(numbers) > 2 and n_words <= max(1, _STRAY_SHARE * len(sample)), False
    if not any(isinstance(level, str | bytes) for level in sample):
        return True, True
    if len(levels) <= _FEW_VALUES:
        return False, True
    # Whole numbers kept as text are codes, unless too many are unique to be of use so.
    whole = all(number.is_integer() and abs(number) < 1e8 for number in numbers)
    return not whole or len(levels) > n_rows / 10, False


def _number(value: Any) -> float | None:
    """Return a value as a number, with times in seconds; None if it is not one."""
    if isinstance(value, Real | Decimal | np.bool_):
        return float(value)
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, pd.Period):
        value = value.start_time
    with suppress(ValueError):
        return float(str(value))
    with suppress(ValueError):
        moment = datetime.fromisoformat(str(value))
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return None
