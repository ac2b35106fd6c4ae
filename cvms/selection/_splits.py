"""Check the target, and cut the rows into folds."""

import warnings
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import model_selection
from sklearn.base import is_classifier
from sklearn.utils import _safe_indexing, get_tags
from sklearn.utils.multiclass import type_of_target

_LABELS = (str, Real | np.bool_)


def n_rows(X: Any) -> int:
    """Count the rows of anything that scikit-learn can index."""
    return X.shape[0] if hasattr(X, "shape") else len(X)


def take(data: Any, rows: np.ndarray, total: int | None = None) -> Any:
    """Select `rows`. Given `total`, anything of another length passes through whole.

    Examples
    --------
    >>> from cvms.selection import take
    >>> take(["a", "b", "c"], [2, 0]), take("fast", [2, 0], total=4)
    (['c', 'a'], 'fast')
    """
    if total is not None:
        sized = isinstance(data, list | tuple) or len(getattr(data, "shape", ())) > 0
        if not sized or n_rows(data) != total:
            return data
    if data is None or type(data) is np.ndarray:
        return None if data is None else data[rows]
    return _safe_indexing(data, rows)


def take_inputs(X: Any, rows: np.ndarray, columns: np.ndarray | None) -> Any:
    """Select `rows`; a precomputed kernel also keeps only the training `columns`."""
    part = take(X, rows)
    return part if columns is None or X is None else take(part.T, columns).T


def check_target(estimator: Any, y: Any) -> np.ndarray | None:
    """Check `y` for `estimator`; return it flat if it is one class a row.

    Examples
    --------
    >>> from cvms import CGMLPClassifier
    >>> from cvms.selection import check_target
    >>> check_target(CGMLPClassifier(), ["yes", "no"])
    array(['yes', 'no'], dtype='<U3')
    """
    if y is None:
        if get_tags(estimator).target_tags.required:
            raise ValueError("fit requires y to be passed, but the target y is None.")
        return None
    if sparse.issparse(y):
        return None
    values = complete_target(y)
    if not is_classifier(estimator) or values.size != len(values):
        return None
    labels = values.ravel()
    distinct = pd.unique(labels)
    if len(distinct) < 2:
        raise ValueError(
            f"The target y has only one class, {distinct.tolist()}; a classifier "
            "needs at least two."
        )
    if labels.dtype == object:
        if not any(all(isinstance(v, kind) for v in distinct) for kind in _LABELS):
            raise ValueError(
                "Unknown label type: the target y must be all text or all numbers, "
                "which y.astype(str) would make it."
            )
        labels = np.array(labels.tolist())  # which sorts many times faster
    if (
        labels.dtype.kind == "f"
        and type_of_target(distinct.astype(float)) == "continuous"
    ):
        raise ValueError(
            "Unknown label type: continuous. To predict a number, pass a regressor, "
            "such as make_pipeline(TablePreprocessor(), CGMLPRegressor())."
        )
    return labels


def complete_target(y: Any) -> np.ndarray:
    """Return `y` as an array, or raise if any of it is missing."""
    # As objects, a NaN among strings is not yet the string "nan".
    values = np.asarray(y, dtype=object if isinstance(y, list) else None)
    bad = pd.isna(values) | (np.isinf(values) if values.dtype.kind == "f" else False)
    if bad.any():
        raise ValueError(
            f"The target y has {bad.sum()} missing (NaN) or infinite value(s), first "
            f"in row {np.argwhere(bad)[0, 0]}; drop those rows or fill them in."
        )
    return values


def make_splits(
    cv: Any, X: Any, y: Any, labels: np.ndarray | None, seed: int, **metadata: Any
) -> list[tuple[np.ndarray, np.ndarray]]:
    """List the (train, test) rows of `cv`.

    An integer `cv` is shuffled by `seed`, is stratified by `labels` if there are any,
    keeps the ``groups`` in `metadata` whole, and shrinks to what the data allow.

    Examples
    --------
    >>> import numpy as np
    >>> from cvms.selection import make_splits
    >>> y = np.repeat([0, 1], [20, 4])
    >>> len(make_splits(10, np.zeros((24, 1)), y, labels=y, seed=0))
    4
    """
    if cv is not None and not isinstance(cv, Integral):
        splits = model_selection.check_cv(cv).split(X, y, **metadata)
        rows = np.arange(n_rows(X))  # a split may be masks or lists
        return [
            (rows[np.asarray(train)], rows[np.asarray(test)]) for train, test in splits
        ]
    wanted, groups = 5 if cv is None else int(cv), metadata.get("groups")
    if wanted < 2:
        raise ValueError(f"cv={cv!r} is too few folds; use at least 2.")
    if groups is not None:
        groups = _group_codes(groups, n_rows(X))
    codes = None if labels is None else pd.factorize(labels)[0]
    splitter = {
        (False, False): model_selection.KFold,
        (False, True): model_selection.GroupKFold,
        (True, False): model_selection.StratifiedKFold,
        (True, True): model_selection.StratifiedGroupKFold,
    }[codes is not None, groups is not None]
    n_splits = min(wanted, _most_folds(n_rows(X), codes, groups))
    with warnings.catch_warnings():  # a class may be rarer than the folds
        warnings.filterwarnings(
            "ignore", "The least populated class|The number of unique"
        )
        folds = splitter(n_splits, shuffle=True, random_state=seed)
        splits = list(folds.split(np.empty((n_rows(X), 0)), codes, groups))
    return [(train, test) for train, test in splits if len(train) and len(test)]


def _group_codes(groups: Any, n: int) -> np.ndarray:
    codes = pd.factorize(np.asarray(groups).ravel())[0]
    if len(codes) != n:
        raise ValueError(f"groups has {len(codes)} values for {n} rows.")
    if (codes < 0).any():
        raise ValueError(f"groups is missing in row {np.argmin(codes)}; fill it in.")
    if codes.max() == 0:
        raise ValueError(
            "groups has a single value; splitting needs at least 2 groups."
        )
    return codes


def _most_folds(n: int, codes: np.ndarray | None, groups: np.ndarray | None) -> int:
    """Count the folds in which each test set can hold two rows and two classes."""
    most = n // 2
    if codes is not None:
        second, largest = np.sort(np.bincount(codes))[-2:]
        most = min(most, second if second > 1 else largest)
    if most < 2:
        raise ValueError(
            f"There are too few rows to split: n_samples={n}, and cross-validation "
            "needs at least 4" + ("." if codes is None else ", with 2 in one class.")
        )
    return int(most if groups is None else min(most, groups.max() + 1))
