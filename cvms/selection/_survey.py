"""Look over a table for what would flatter a cross-validation."""

import re
from collections.abc import Hashable, Iterator

import numpy as np
import pandas as pd
from scipy import sparse

from cvms.preprocessing import Table

_FEW_KINDS = 30  # distinct rows; fewer than this are a table of categories
_SAMPLE = 2_000  # rows, enough to tell what one column predicts
_GIVEAWAY = 0.01  # of a constant's error, at most, is left by a column that leaks
_FEW_IDS = 10
_IN_ORDER = 0.9  # of the steps from one date to the next go the same way
_WHO = (
    "patient|subject|subj|participant|person|respondent|user|customer|client|speaker|"
    "student|household|animal|store|shop|school|hospital|device"
)
_ID_NAME = re.compile(
    rf"(?i:(.*[\W_])?((p|s|u|pt|pat|usubj)?id|{_WHO})([\W_]?(id|no|nr|number|code))?)"
    r"|.*[a-z]I[Dd]"
)


def _columns(table: Table, rows: np.ndarray) -> Iterator[tuple[Hashable, np.ndarray]]:
    """Yield each column's name and its numbers or codes."""
    numbers, codes = iter(table.numbers.T), iter(table.codes)
    for name, is_number in zip(table.names, table.is_number, strict=True):
        yield name, next(numbers if is_number else codes)[rows]


def _are_whole(values: np.ndarray) -> bool:
    return not np.nan_to_num(values[:_SAMPLE] % 1).any()


def _names_each_row(values: np.ndarray) -> bool:
    """Spot a counter, a name or a time stamp, in which even copies of a row differ."""
    return _are_whole(values) and len(pd.unique(values)) > 0.95 * len(values)


def find_copies(X: Table | sparse.csr_array, targets: np.ndarray) -> np.ndarray | None:
    """Return one code for equal rows, if more rows repeat than chance would give.

    Chance does not favour exact repeats: where it makes them, it makes even more rows
    that differ from another in a single cell. Copying makes only the exact ones.
    """
    n_rows = targets.shape[1]
    hashes = np.zeros(n_rows, np.uint64)
    for count, (rows, cells) in enumerate(_hashed_cells(X, targets), start=1):
        np.add.at(hashes, rows, cells)
        # Measurements soon tell all rows apart, so look now and then.
        if count.bit_count() == 1 and len(pd.unique(hashes)) == n_rows:
            return None
    kinds, distinct = pd.factorize(hashes)
    n_repeated = np.count_nonzero(np.bincount(kinds) > 1)
    if not n_repeated or len(distinct) < _FEW_KINDS:
        return None
    is_first = ~pd.Index(kinds).duplicated()
    nearly_repeated = np.zeros(len(distinct), dtype=bool)
    for rows, cells in _hashed_cells(X, targets):
        owners, cells = kinds[rows[is_first[rows]]], cells[is_first[rows]]
        # Each row with one of these cells taken out, and each as it is.
        shared = pd.Index(np.r_[distinct[owners] - cells, distinct]).duplicated(False)
        nearly_repeated[np.r_[owners, : len(distinct)][shared]] = True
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
    for column, (_, values) in enumerate(_columns(X, X.rows)):
        if ((values == 0) | (values == 1)).all():
            ones = np.flatnonzero(values)
            flags.append((ones, hashed(values[ones], column)))
        elif not _names_each_row(values):
            yield everyone, hashed(values, column)
    if flags:
        rows, cells = map(np.concatenate, zip(*flags, strict=True))
        yield rows, cells


def find_leaks(table: Table, y: np.ndarray, are_classes: bool) -> list[Hashable]:
    """Name the columns from which alone the target can all but be read off.

    With the rows sorted by such a column, neighbours have the same target (von
    Neumann's ratio is near zero).
    """
    rng = np.random.default_rng(0)
    rows = rng.permutation(len(y))[:_SAMPLE]  # a sorted file must not order the ties
    y, leaks = y[rows], []
    if are_classes:
        shares = np.bincount(y) / len(y)
        by_chance, unavoidable = 1 - shares @ shares, int(np.count_nonzero(shares)) - 1
    else:
        by_chance, unavoidable = 2 * y.var(), 0
    limit = _GIVEAWAY * by_chance * len(y) + unavoidable
    if limit > by_chance * len(y) / 10:  # so few rows could agree by luck
        return []
    for name, values in _columns(table, table.rows[rows]):
        steps = np.diff(y[np.argsort(values, kind="stable")])
        error = np.count_nonzero(steps) if are_classes else steps @ steps
        if error < limit and not (are_classes and _names_each_row(values)):
            leaks.append(name)
    return leaks


def find_date_order(table: Table) -> tuple[Hashable, np.ndarray] | None:
    """Return the name and values of a column of dates by which the rows are sorted.

    A few may be missing or out of place, as where each store's days start again.
    """
    columns = zip(_columns(table, table.rows), table.meanings, strict=True)
    for (name, times), meaning in columns:
        if meaning.kind == "date":
            times = pd.Series(times).ffill().bfill().to_numpy()
            steps = np.diff(times)
            n_alike = max(np.count_nonzero(steps > 0), np.count_nonzero(steps < 0))
            if n_alike >= max(_FEW_IDS, _IN_ORDER * np.count_nonzero(steps)):
                return name, times
    return None


def is_named_like_an_id(name: Hashable) -> bool:
    """Spot `patient`, `user_id`, `pid` and the like."""
    return bool(_ID_NAME.fullmatch(str(name)))


def find_repeated_id(table: Table) -> tuple[Hashable, np.ndarray] | None:
    """Return the name and codes of a column that may identify people who recur.

    It holds many whole numbers or words, and most rows share theirs with another. It is
    named like an ID or, failing that, sorts the rows into many short runs.
    """
    unnamed = None
    columns = zip(_columns(table, table.rows), table.meanings, strict=True)
    for (name, values), meaning in columns:
        if meaning.kind == "date" or not _are_whole(values):
            continue
        codes = pd.factorize(values, use_na_sentinel=False)[0]
        sizes = np.bincount(codes)
        if len(sizes) >= _FEW_IDS and np.mean(sizes[codes] > 1) > 0.5:
            if is_named_like_an_id(name):
                return name, codes
            are_many = len(sizes) >= sizes.mean()  # unlike years or regions
            if unnamed is None and are_many and (np.diff(codes) >= 0).all():
                unnamed = name, codes
    return unnamed
