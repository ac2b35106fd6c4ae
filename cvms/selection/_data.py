"""The rows of one search: their checked target, their times and their copies."""

from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.utils import _safe_indexing, get_tags, indexable

from cvms._messages import argument, phrase
from cvms.preprocessing import Table, as_grid, as_table, collected, infer_task

_TARGET = "The target" + phrase(python=" y")
_REGRESSION = phrase(python='task="regression"', shell="--task regression")
_LABELS = (str, Real | np.bool_)
_NUMBERS = ("floating", "integer", "mixed-integer-float", "boolean")
_LONGEST_PADDED = 50  # characters; NumPy pads every row's text to the longest
_FEW_CLASSES = 20
_LARGEST_TARGET = 1e140
_FEW_DISTINCT = 30  # rows; fewer than this are a table of categories, not copies


def n_rows(X: Any) -> int:
    """Count the rows of anything that scikit-learn can index."""
    return X.shape[0] if hasattr(X, "shape") else len(X)


def take(data: Any, rows: np.ndarray) -> Any:
    """Select `rows` of an array, a frame or a list; None stays None."""
    if data is None:
        return None
    if type(data) is np.ndarray:
        return data[rows]
    return data.take(rows) if isinstance(data, Table) else _safe_indexing(data, rows)


@dataclass(frozen=True, eq=False)
class Data:
    """Inputs and a target, as the user's estimator takes them."""

    X: Any
    y: Any
    classes: np.ndarray | None = None  # sorted, if the target is one class a row
    codes: np.ndarray | None = None  # each row's position in `classes`
    table: Table | None = None  # X as the preprocessor reads it, if it is a table
    times: np.ndarray | None = None  # of each row, if the folds must respect them
    is_quantity: bool = False  # whether the target is numbers for a regressor

    @classmethod
    def checked(
        cls, estimator: BaseEstimator, X: Any, y: Any, time: Hashable = None
    ) -> Self:
        """Check that `estimator` can learn `y`, find its classes, and read `X`."""
        X, y = indexable(collected(X), y)
        table, first = None, getattr(estimator, "steps", [(None, None)])[0][1]
        told = {name: getattr(first, name, None) for name in ("decimal", "dates")}
        if not (sparse.issparse(X) or get_tags(estimator).input_tags.pairwise):
            with suppress(ValueError, TypeError):  # the estimator may know what it is
                table = as_table(X, **told)
        data = cls(X, y, table=table, times=_times(time, X, told))
        if y is None and get_tags(estimator).target_tags.required:
            raise ValueError("fit requires y to be passed, but the target y is None.")
        if y is None or sparse.issparse(y):
            return data
        values = complete_target(y)
        if is_regressor(estimator):
            numeric = pd.api.types.infer_dtype(values.ravel()) in _NUMBERS
            if numeric:
                _check_units(values.astype(float))
            return replace(data, is_quantity=numeric)
        if not is_classifier(estimator) or values.size != len(values):
            return data
        codes, classes = _encode(values.ravel())
        # Classifiers refuse numbers held as objects, and pad a list of long texts.
        boxed = values.dtype == object and classes.dtype.kind not in "UO"
        if classes.dtype == object or (boxed and np.asarray(y).dtype == object):
            y = classes[codes]
        return replace(data, y=y, classes=classes, codes=codes)

    def __len__(self) -> int:
        return n_rows(self.X)

    def __getitem__(self, rows: np.ndarray) -> "Data":
        by_row = self.X, self.y, self.codes, self.table, self.times
        X, y, codes, table, times = (take(each, rows) for each in by_row)
        return Data(X, y, self.classes, codes, table, times, self.is_quantity)

    @cached_property
    def copies(self) -> np.ndarray | None:
        """A code for each row that its copies share; None if there are none."""
        cells = _as_sparse(self.X) if self.table is None else self.table
        if cells is None or self.target is None:
            return None
        return _find_copies(cells, self.target.reshape(len(self), -1).T)

    @cached_property
    def target(self) -> np.ndarray | None:
        """The classes' codes, or the numbers to predict; None for any other target."""
        return np.asarray(self.y, dtype=float) if self.is_quantity else self.codes

    def cut(self, metadata: dict[str, Any], rows: np.ndarray) -> dict[str, Any]:
        """Select `rows` of whatever has a value for each row; the rest stays whole."""

        def is_by_row(value: object) -> bool:
            has_axes = len(getattr(value, "shape", ())) > 0
            is_sequence = has_axes or isinstance(value, list | tuple)
            return is_sequence and n_rows(value) == len(self)

        return {k: take(v, rows) if is_by_row(v) else v for k, v in metadata.items()}

    def check_classes(self, assumed: bool) -> None:
        """Refuse free text as classes, and a quantity if the task was only assumed."""
        if self.classes is None or self.codes is None:
            return
        found = _TARGET + f" has {len(self.classes):,} values in {len(self):,} rows"
        if self.classes.dtype.kind in "UO":
            n_unique = np.count_nonzero(np.bincount(self.codes) == 1)
            if n_unique > max(len(self.classes) / 2, _FEW_CLASSES):
                raise ValueError(
                    found + ", and most occur once, as free text or an ID would. "
                    "Predict another column, or merge the values into classes."
                )
        elif assumed and infer_task(self.classes[self.codes]) == "regression":
            raise ValueError(
                found
                + ", like a quantity. To predict it as a number, give "
                + _REGRESSION
                + "; if the values are classes, "
                + phrase(python='task="classification"', shell="--task classification")
                + "."
            )


def _as_sparse(X: Any) -> sparse.csr_array | None:
    """Return a sparse matrix, or the words of a list of texts; None for the rest."""
    if sparse.issparse(X):
        return sparse.csr_array(X)
    is_flat = isinstance(X, list | tuple) or len(getattr(X, "shape", ())) == 1
    if not (is_flat and all(isinstance(each, str) for each in X)):
        return None
    from sklearn.feature_extraction.text import HashingVectorizer

    return HashingVectorizer(analyzer=str.split, norm=None).transform(X)


def index_times(X: Any) -> np.ndarray | None:
    """Return the times in a pandas index, if it has a date or a period for each row."""
    index = getattr(X, "index", None)
    if isinstance(index, pd.DatetimeIndex | pd.PeriodIndex) and not index.hasnans:
        return pd.factorize(index, sort=True)[0]
    return None


def _times(time: Hashable, X: Any, told: dict[str, Any]) -> np.ndarray | None:
    """Read the `time=` argument."""
    if time is None or time is False:
        return None
    if time is True:
        times = index_times(X)
        return np.arange(n_rows(X)) if times is None else times
    if sparse.issparse(X) or not isinstance(time, Hashable):
        raise ValueError(
            "time must name a column of a dense table, or be True for rows in order."
        )
    frame = pd.DataFrame(as_grid(X))
    if time not in frame.columns:
        raise ValueError(argument("time", time) + " is not the name of a column.")
    column = as_table(frame[[time]], **told)
    if not column.is_number[0]:
        raise ValueError(argument("time", time) + " must hold dates or numbers.")
    if (missing := np.isnan(column.numbers[:, 0])).any():
        raise ValueError(
            argument("time", time) + f" is missing in row {missing.argmax()}; drop "
            "those rows or fill them in."
        )
    return column.numbers[:, 0]


def complete_target(y: Any) -> np.ndarray:
    """Return `y` as an array, or raise if any of it is missing."""
    # As objects, a NaN among strings is not yet the string "nan".
    values = np.asarray(y, dtype=object if isinstance(y, list) else None)
    bad = pd.isna(values) | (np.isinf(values) if values.dtype.kind == "f" else False)
    if bad.any():
        raise ValueError(
            _TARGET + f" has {bad.sum()} missing (NaN) or infinite value(s), first in "
            f"row {np.argwhere(bad)[0, 0]}; drop those rows or fill them in."
        )
    return values


def _check_units(y: np.ndarray) -> None:
    """Refuse a target whose squared errors a float could not hold."""
    size = np.abs(y).max(initial=0)
    if size > _LARGEST_TARGET or 0 < size < 1 / _LARGEST_TARGET:
        raise ValueError(
            _TARGET + f" has values of about {size:.0e}, whose squared errors cannot "
            "be computed. Express it in other units."
        )


def _encode(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each label's code, and the sorted classes."""
    codes, distinct = pd.factorize(labels)
    if len(distinct) < 2:
        raise ValueError(
            _TARGET + f" has only one class, {distinct.tolist()}; a classifier needs "
            "at least two."
        )
    if distinct.dtype == object:
        if not any(all(isinstance(v, kind) for v in distinct) for kind in _LABELS):
            raise ValueError(
                "Unknown label type: the target y must be all text or all numbers, "
                "which y.astype(str) would make it."
            )
        if max(len(str(value)) for value in distinct) <= _LONGEST_PADDED:
            distinct = np.array(distinct.tolist())  # which sorts many times faster
    if distinct.dtype.kind == "f" and (distinct % 1).any():
        raise ValueError(
            "Unknown label type: continuous. To predict a number, give "
            + _REGRESSION
            + phrase(python=", or a regressor such as CGMLPRegressor")
            + "."
        )
    classes, ranks = np.unique(distinct, return_inverse=True)
    return ranks[codes], classes


def columns_of(table: Table, rows: np.ndarray) -> Iterator[tuple[Hashable, np.ndarray]]:
    """Yield each column's name and its numbers or codes."""
    numbers, codes = iter(table.numbers.T), iter(table.codes)
    for name, is_number in zip(table.names, table.is_number, strict=True):
        yield name, next(numbers if is_number else codes)[rows]


def are_whole(values: np.ndarray) -> bool:
    """Tell whether the first values, at least, are whole numbers or missing."""
    return not np.nan_to_num(values[:2000] % 1).any()


def is_identifier(values: np.ndarray) -> bool:
    """Spot a counter, a name or a time stamp, in which even copies of a row differ."""
    return are_whole(values) and len(pd.unique(values)) > 0.95 * len(values)


def _find_copies(X: Table | sparse.csr_array, targets: np.ndarray) -> np.ndarray | None:
    """Return one code for equal rows, if more rows repeat than chance would give.

    In a table of a few categories, rows repeat by chance, but then even more rows
    differ from another in a single cell. Copying makes only the exact repeats. A row's
    hash is the sum of its cells' hashes, so a subtraction takes one cell out.
    """
    n_rows = targets.shape[1]
    hashes = np.zeros(n_rows, np.uint64)
    for count, (rows, cells) in enumerate(_hashed_cells(X, targets), start=1):
        np.add.at(hashes, rows, cells)
        # Measurements soon tell all rows apart, so check after 1, 2, 4, ... columns.
        if count.bit_count() == 1 and len(pd.unique(hashes)) == n_rows:
            return None
    kinds, distinct = pd.factorize(hashes)
    n_repeated = np.count_nonzero(np.bincount(kinds) > 1)
    if not n_repeated or len(distinct) < _FEW_DISTINCT:
        return None
    is_first = ~pd.Index(kinds).duplicated()
    nearly_repeated = np.zeros(len(distinct), dtype=bool)
    for rows, cells in _hashed_cells(X, targets):
        owners, cells = kinds[rows[is_first[rows]]], cells[is_first[rows]]
        # Each row with one of these cells taken out, and each as it is.
        variants = np.concatenate([distinct[owners] - cells, distinct])
        owners = np.concatenate([owners, np.arange(len(distinct))])
        nearly_repeated[owners[pd.Index(variants).duplicated(keep=False)]] = True
    return kinds if n_repeated > nearly_repeated.sum() else None


def _hashed_cells(
    X: Table | sparse.csr_array, targets: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the row and a hash of each cell, a column at a time.

    The ones of all 0/1 columns come together, as do a sparse matrix's entries, since a
    change of category moves a one from column to column.
    """

    def hashed(values: np.ndarray, columns: int | np.ndarray) -> np.ndarray:
        # Inverted, since zero hashes to zero, and such a cell would not count.
        salts = ~pd.util.hash_array(np.atleast_1d(columns).astype(np.uint64))
        return pd.util.hash_array(pd.util.hash_array(values) + salts)

    everyone, flags = np.arange(targets.shape[1]), []
    for column, values in enumerate(targets, start=-len(targets)):
        yield everyone, hashed(values, column)
    if not isinstance(X, Table):
        entries = X.tocoo()
        yield entries.row, hashed(entries.data, entries.col)
        return
    for column, (_, values) in enumerate(columns_of(X, X.rows)):
        if ((values == 0) | (values == 1)).all():
            ones = np.flatnonzero(values)
            flags.append((ones, hashed(values[ones], column)))
        elif not is_identifier(values):
            yield everyone, hashed(values, column)
    if flags:
        rows, cells = map(np.concatenate, zip(*flags, strict=True))
        yield rows, cells
