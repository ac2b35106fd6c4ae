"""The rows of one search: their target, their times and their twins."""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.utils import _safe_indexing, get_tags, indexable

from cvms.prediction import choose_positive, opened
from cvms.preprocessing import Table, TablePreprocessor, collected, find_identifiers
from cvms.selection._neighbours import as_points, sketch
from cvms.selection._target import (
    NUMBERS,
    check_units,
    complete_target,
    encode,
)
from cvms.selection._times import Times
from cvms.selection._twins import Likeness, find_likeness


def n_rows(X: Any) -> int:
    """Count the rows of anything that scikit-learn can index."""
    return X.shape[0] if hasattr(X, "shape") else len(X)


def take(data: Any, rows: np.ndarray) -> Any:
    """Select `rows` of an array, a frame or a list; None stays None."""
    if data is None:
        return None
    if type(data) in (np.ndarray, Times):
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
    times: Times | None = None  # if the folds must respect them
    is_quantity: bool = False  # whether the target is numbers for a regressor
    positive: object = None  # the class that is looked for, if there are two

    @classmethod
    def checked(
        cls,
        estimator: BaseEstimator,
        X: Any,
        y: Any,
        time: Hashable = None,
        positive: object = None,
    ) -> Self:
        """Check that `estimator` can learn `y`, find its classes, and read `X`."""
        data = cls._read(estimator, X, y, time)
        positive = choose_positive(data.classes, data.codes, positive)
        return replace(data, positive=positive)

    @classmethod
    def _read(cls, estimator: BaseEstimator, X: Any, y: Any, time: Hashable) -> Self:
        X, y = indexable(collected(X), y)
        table, reader = None, opened(estimator).preprocessor or TablePreprocessor()
        if not (sparse.issparse(X) or get_tags(estimator).input_tags.pairwise):
            with suppress(ValueError, TypeError):  # the estimator may know what it is
                table = reader.as_table(X)
        data = cls(X, y, table=table, times=Times.of(time, X, n_rows(X), reader))
        if y is None and get_tags(estimator).target_tags.required:
            raise ValueError("fit requires y to be passed, but the target y is None.")
        if y is None or sparse.issparse(y):
            return data
        values = complete_target(y)
        if is_regressor(estimator):
            numeric = pd.api.types.infer_dtype(values.ravel()) in NUMBERS
            if numeric:
                check_units(values.astype(float))
            return replace(data, is_quantity=numeric)
        if not is_classifier(estimator) or values.size != len(values):
            return data
        codes, classes = encode(values.ravel())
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
        return replace(self, X=X, y=y, codes=codes, table=table, times=times)

    @cached_property
    def likeness(self) -> Likeness:
        """Which rows are copies of each other, or nearly so."""
        if self.target is None or (points := self.points()) is None:
            return Likeness()
        return find_likeness(points, self.outcomes, self.codes)

    @property
    def twins(self) -> np.ndarray | None:
        """A code for each row that its near copies share; None if there are none."""
        return self.likeness.twins

    def points(self, *without: Hashable) -> np.ndarray | None:
        """Return the rows as `nearest` compares them, if they have any columns."""
        table = sketch(self.X) if self.table is None else self.table
        if table is None:
            return None
        points = as_points(table, [*find_identifiers(table, None, "auto"), *without])
        return points if len(points) else None

    @cached_property
    def outcomes(self) -> np.ndarray:
        """The target as a column for each output or class, of total variance 1."""
        y = np.asarray(self.target).reshape(len(self), -1)
        if self.classes is not None:
            y = (y == np.arange(len(self.classes))).astype(np.float32)
        y = y - y.mean(axis=0)
        return y / (np.sqrt(y.var(axis=0).sum()) or 1)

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
