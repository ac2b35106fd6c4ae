"""Cut the rows into folds."""

import warnings
from collections.abc import Iterable, Iterator
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.model_selection import (
    KFold,
    PredefinedSplit,
    StratifiedKFold,
    TimeSeriesSplit,
    check_cv,
)

from cvms._messages import argument
from cvms.search import is_auto, listed_splits
from cvms.selection._data import Data
from cvms.selection._twins import FEWEST_UNITS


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
        # Sorted rows are kept as bits, or leave-one-out would hold n * n integers.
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
    """Tell whether `cv` leaves the splitting to cvms."""
    return cv is None or isinstance(cv, Integral) or is_auto(cv)


def is_forecast(cv: object, has_times: bool) -> bool:
    """Tell whether each split trains on earlier rows and is scored on later ones."""
    return has_times or isinstance(cv, TimeSeriesSplit)


def make_splits(cv: Any, data: Data, seed: int, **metadata: Any) -> list[Split]:
    """List the splits of `cv`.

    An integer `cv` is shuffled by `seed`, is stratified if the data have classes, keeps
    the ``groups`` in `metadata` and any twins together, and shrinks to what
    the data allow. If the data have times, it trains only on earlier rows instead,
    and a splitter gets the rows in order of time.
    """
    if is_number_of_folds(cv):
        wanted = int(cv) if isinstance(cv, Integral) else 5
        pairs = _own_folds(wanted, data, metadata.get("groups"), seed)
    elif data.times is not None:
        pairs = _in_time_order(cv, data, data.times.values, metadata)
    else:
        pairs = check_cv(cv).split(data.X, data.y, **metadata)
    rows = np.arange(len(data))  # a split may be masks or lists
    return listed_splits(
        Split(rows[np.asarray(train)], rows[np.asarray(test)], number=number)
        for number, (train, test) in enumerate(pairs)
    )


def _own_folds(
    wanted: int, data: Data, groups: Any, seed: int
) -> Iterable[tuple[np.ndarray, np.ndarray]]:
    if wanted < 2:
        raise ValueError(argument("cv", wanted) + " is too few folds; use at least 2.")
    n_folds = min(wanted, _most_folds(data))
    if data.times is not None:
        return _forward_folds(data.times.values, n_folds)
    if (groups := independent_units(data, groups)) is not None:
        n_folds = min(n_folds, groups.max() + 1)
        folds = _assign_groups(groups, data.codes, n_folds, seed)[groups]
        return ((folds != fold, folds == fold) for fold in range(n_folds))
    splitter = KFold if data.codes is None else StratifiedKFold
    with warnings.catch_warnings():  # a class may be rarer than the folds
        warnings.filterwarnings("ignore", "The least populated|The number of unique")
        shuffled = splitter(n_folds, shuffle=True, random_state=seed)
        return list(shuffled.split(np.empty((len(data), 0)), data.codes))


def _forward_folds(
    times: np.ndarray, n_folds: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Cut the later half into periods, and train for each on all that came before.

    This is evaluation on a rolling origin (Tashman 2000). Equal times stay together.
    """
    order = np.sort(times)
    n_folds = min(n_folds, len(times) // 4)
    positions = np.linspace(len(times) / 2, len(times), n_folds, endpoint=False)
    starts = np.unique(order[positions.astype(int)])
    edges = [*starts[starts > order[0]], np.inf]
    if len(edges) < 2:
        raise ValueError(argument("time") + " has too few different values to split.")
    return [(times < a, (times >= a) & (times < b)) for a, b in pairwise(edges)]


def _in_time_order(
    cv: Any, data: Data, times: np.ndarray, metadata: dict[str, Any]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Split by the user's `cv`, and refuse to train on later rows."""
    order = np.argsort(times, kind="stable")
    if isinstance(cv, PredefinedSplit) or not hasattr(cv, "split"):
        order = np.arange(len(times))  # these name rows by where they stand
    rows, metadata = data[order], data.cut(metadata, order)
    for pair in check_cv(cv).split(rows.X, rows.y, **metadata):
        train, test = (order[np.asarray(each)] for each in pair)
        start = times[test].min()
        if times[train].max() > start or times[train].min() == start:
            raise ValueError(
                argument("time") + " asks for a forecast, but cv does not train on "
                "rows from before those that it tests. Give a number of folds, or a "
                "splitter such as TimeSeriesSplit."
            )
        yield train[times[train] < start], test  # a cut may fall within one date


def independent_units(data: Data, groups: Any) -> np.ndarray | None:
    """Return one code for rows that must stay together; None if no rows must."""
    twins = data.twins
    if groups is None:
        return twins
    groups = group_codes(groups, len(data))
    if twins is None:
        return groups
    n_groups = groups.max() + 1
    size = n_groups + twins.max() + 1
    links = np.ones(len(data)), (groups, n_groups + twins)
    joined = connected_components(sparse.coo_array(links, shape=(size, size)))[1]
    # If twins chain nearly all groups together, the user's own grouping stands.
    units = np.unique(joined[groups], return_inverse=True)[1]
    return units if units.max() + 1 >= min(n_groups, FEWEST_UNITS) else groups


def _assign_groups(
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


def group_codes(groups: Any, n: int) -> np.ndarray:
    if isinstance(groups, str):
        raise ValueError(
            f"groups needs a value for each row, not a name. Give "
            f"groups=X[{groups!r}], and drop that column from X."
        )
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
