"""Cut the rows into folds."""

import warnings
from collections.abc import Iterable, Iterator
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.model_selection import KFold, StratifiedKFold, check_cv

from cvms._messages import argument
from cvms.selection._data import Data


class Split:
    """Rows to fit on, rows to choose by and, in a nested study, rows to report on.

    It unpacks to (train, test), as scikit-learn's splits do.
    """

    def __init__(
        self,
        train: np.ndarray,
        test: np.ndarray | None,
        outer: np.ndarray | None = None,
        number: int = 0,
    ) -> None:
        self.test, self.outer, self.number = test, outer, number
        # A bit for each row, where that loses nothing: leave-one-out has n of these.
        self._is_packed = len(train) > 0 and bool((np.diff(train) > 0).all())
        self._train = np.packbits(np.bincount(train) > 0) if self._is_packed else train

    @property
    def train(self) -> np.ndarray:
        """The rows to fit on."""
        if self._is_packed:
            return np.flatnonzero(np.unpackbits(self._train).view(bool))
        return self._train

    def __iter__(self) -> Iterator[Any]:
        return iter((self.train, self.test))


def is_number_of_folds(cv: object) -> bool:
    """Tell whether `cv` leaves the folds to cvms."""
    return cv is None or isinstance(cv, Integral)


def make_splits(cv: Any, data: Data, seed: int, **metadata: Any) -> list[Split]:
    """List the splits of `cv`.

    An integer `cv` is shuffled by `seed`, is stratified if the data have classes, keeps
    the ``groups`` in `metadata` whole, and shrinks to what the data allow.
    """
    if is_number_of_folds(cv):
        pairs = _own_folds(5 if cv is None else cv, data, metadata.get("groups"), seed)
    else:
        pairs = check_cv(cv).split(data.X, data.y, **metadata)
    rows = np.arange(len(data))  # a split may be masks or lists
    splits = [
        Split(rows[np.asarray(train)], rows[np.asarray(test)], number=number)
        for number, (train, test) in enumerate(pairs)
    ]
    if not splits:
        raise ValueError("cv gave no splits; is it an iterator that was already used?")
    return splits


def _own_folds(
    wanted: int, data: Data, groups: Any, seed: int
) -> Iterable[tuple[np.ndarray, np.ndarray]]:
    if wanted < 2:
        raise ValueError(argument("cv", wanted) + " is too few folds; use at least 2.")
    n_folds = min(wanted, _most_folds(data))
    if groups is not None:
        groups = _group_codes(groups, len(data))
        n_folds = min(n_folds, groups.max() + 1)
        folds = _deal_groups(groups, data.codes, n_folds, seed)[groups]
        return ((folds != fold, folds == fold) for fold in range(n_folds))
    splitter = KFold if data.codes is None else StratifiedKFold
    with warnings.catch_warnings():  # a class may be rarer than the folds
        warnings.filterwarnings("ignore", "The least populated|The number of unique")
        shuffled = splitter(n_folds, shuffle=True, random_state=seed)
        return list(shuffled.split(np.empty((len(data), 0)), data.codes))


def _deal_groups(
    groups: np.ndarray, codes: np.ndarray | None, n_folds: int, seed: int
) -> np.ndarray:
    """Give each group, largest first, to the fold that has least of its classes.

    This is the greedy rule of ``StratifiedGroupKFold``, at a small share of its cost.
    """
    codes = np.zeros_like(groups) if codes is None else codes
    shares = sparse.csr_array((1 / np.bincount(codes)[codes], (groups, codes)))
    sizes = np.bincount(groups)
    order = np.random.default_rng(seed).permutation(len(sizes))
    order = order[np.argsort(-sizes[order], kind="stable")]
    held, filled = np.zeros((shares.shape[1], n_folds)), np.zeros(n_folds)
    folds = np.empty(len(sizes), np.intp)
    for group in order:
        span = slice(shares.indptr[group], shares.indptr[group + 1])
        classes, share = shares.indices[span], shares.data[span]
        folds[group] = fold = np.lexsort((filled, share @ held[classes]))[0]
        held[classes, fold] += share
        filled[fold] += sizes[group]
    return folds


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


def _most_folds(data: Data) -> int:
    """Count the folds in which each test set can hold two rows and two classes."""
    most = len(data) // 2
    if data.codes is not None:
        second, largest = np.sort(np.bincount(data.codes, minlength=2))[-2:]
        most = min(most, second if second > 1 else largest)
    if most < 2:
        raise ValueError(
            f"There are too few rows to split: n_samples={len(data)}, and "
            "cross-validation needs at least 4"
            + ("." if data.codes is None else ", with 2 in one class.")
        )
    return int(most)
