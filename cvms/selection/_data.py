"""The rows and the checked target of one search."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import _safe_indexing, get_tags, indexable

from cvms._messages import phrase
from cvms.preprocessing import Table, infer_task

_TARGET = "The target" + phrase(python=" y")
_LABELS = (str, Real | np.bool_)
_LONGEST_PADDED = 50  # characters; NumPy pads every row's text to the longest
_FEW_CLASSES = 20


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
    """Inputs and a target, as the user's estimator takes them.

    Attributes
    ----------
    X, y
    classes : ndarray or None
        Sorted, if the target is one class a row.
    codes : ndarray or None
        Each row's position in `classes`.
    """

    X: Any
    y: Any
    classes: np.ndarray | None = None
    codes: np.ndarray | None = None

    @classmethod
    def checked(cls, estimator: BaseEstimator, X: Any, y: Any) -> Self:
        """Check that `estimator` can learn `y`, and find its classes."""
        X, y = indexable(X, y)
        if y is None and get_tags(estimator).target_tags.required:
            raise ValueError("fit requires y to be passed, but the target y is None.")
        if y is None or sparse.issparse(y):
            return cls(X, y)
        values = complete_target(y)
        if not is_classifier(estimator) or values.size != len(values):
            return cls(X, y)
        codes, classes = _encode(values.ravel())
        # Classifiers refuse numbers boxed as objects, and pad a list of long text.
        boxed = values.dtype == object and classes.dtype.kind not in "UO"
        if classes.dtype == object or (boxed and np.asarray(y).dtype == object):
            y = classes[codes]
        return cls(X, y, classes, codes)

    def __len__(self) -> int:
        return n_rows(self.X)

    def __getitem__(self, rows: np.ndarray) -> "Data":
        X, y, codes = (take(each, rows) for each in (self.X, self.y, self.codes))
        return Data(X, y, self.classes, codes)

    def cut(self, metadata: dict[str, Any], rows: np.ndarray) -> dict[str, Any]:
        """Select `rows` of whatever has a value for each row; the rest stays whole."""

        def is_by_row(value: object) -> bool:
            has_axes = len(getattr(value, "shape", ())) > 0
            return (has_axes or isinstance(value, list | tuple)) and n_rows(
                value
            ) == len(self)

        return {k: take(v, rows) if is_by_row(v) else v for k, v in metadata.items()}

    def check_classes(self, assumed: bool) -> None:
        """Refuse free text as classes; and a quantity too, if that was only assumed."""
        if self.classes is None or self.codes is None:
            return
        found = _TARGET + f" has {len(self.classes):,} values in {len(self):,} rows"
        if self.classes.dtype.kind in "UO":
            n_unique = np.count_nonzero(np.bincount(self.codes) == 1)
            if n_unique > max(len(self) / 2, _FEW_CLASSES):
                raise ValueError(
                    found + ", and most occur once, as free text or an ID would. "
                    "Predict another column, or merge the values into classes."
                )
        elif assumed and infer_task(self.classes[self.codes]) == "regression":
            raise ValueError(
                found
                + ", like a quantity. To predict it as a number, give "
                + phrase(python='task="regression"', shell="--task regression")
                + "; if the values are classes, "
                + phrase(python='task="classification"', shell="--task classification")
                + "."
            )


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
            + phrase(python='task="regression"', shell="--task regression")
            + phrase(python=", or a regressor such as CGMLPRegressor")
            + "."
        )
    classes, ranks = np.unique(distinct, return_inverse=True)
    return ranks[codes], classes
