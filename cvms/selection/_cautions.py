"""Look for what would flatter a cross-validation, and say what was found."""

import re
import warnings
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from cvms._caution import Caution
from cvms._description import counted, digits, in_words
from cvms._messages import abridged, argument, phrase
from cvms.preprocessing import Table
from cvms.selection._data import Data, are_whole, columns_of, index_times, is_identifier
from cvms.selection._ensemble import preprocessor_of
from cvms.selection._estimate import Estimate
from cvms.selection._experiment import Experiment
from cvms.selection._splits import is_number_of_folds
from cvms.selection._trials import Trials
from cvms.strategies import standard_error

_MANY_COPIES = 0.01  # of the rows; fewer cannot move a score by more than that
_SAMPLE = 2_000  # rows, enough to tell what one column predicts
_LEAK_ERROR = 0.01  # of a constant's error, at most, is left by a column that leaks
_OUTLIER_SHARE = 0.75  # of the target's variance, which then decides any score
_OUTLIER_ROWS = 0.05  # of the rows, at most, have an outlier's value
_FEWEST_VALUES = 10  # in a column of dates or IDs
_IN_ORDER = 0.9  # of the steps from one date to the next go the same way
_OTHER_FOLDS = 5  # for the score on later dates or new IDs
_TIME_NAME = re.compile(r"(.*[\W_])?(date|datetime|timestamp|year)", re.IGNORECASE)
_WHO = (
    "patient|subject|subj|participant|person|respondent|user|customer|client|speaker|"
    "student|household|animal|store|shop|school|hospital|device"
)
_ID_NAME = re.compile(
    rf"(?i:(.*[\W_])?((p|s|u|pt|pat|usubj)?id|{_WHO})([\W_]?(id|no|nr|number|code))?)"
    r"|.*[a-z]I[Dd]"
)


def find_cautions(
    chosen: Experiment,
    trials: Trials,
    key: str,
    estimate: Estimate,
    model: BaseEstimator | None,
    seed: int,
) -> list[Caution]:
    """List the cautions on a search, whose choice is the one candidate of `chosen`.

    `trials` holds the held-out predictions of that choice, or of the blend.
    """
    data, own_folds = chosen.data, is_number_of_folds(chosen.cv)
    weights = trials.metric.row_weights(key)
    weights = np.ones(len(data)) if weights is None else weights
    cautions = [
        *_about_copies(data, own_folds),
        *_about_leaks(data),
        *_about_outliers(data, weights),
    ]
    if not estimate.beats_a_constant():
        cautions.append(_no_signal("a constant guess"))
    elif chosen.is_forecast and not _beats_the_last_value(trials, weights):
        cautions.append(_no_signal("repeating the last known value"))
    if own_folds and data.times is None and not chosen.split_params:
        cautions += _about_shuffling(chosen, key, estimate, seed)
    return [*cautions, *_about_unused_columns(model)]


def _no_signal(rival: str) -> Caution:
    message = (
        "Nothing was learned that holds on new rows: the model is not clearly better "
        f"than {rival}."
    )
    return Caution("no_signal", [], message)


def _beats_the_last_value(trials: Trials, weights: np.ndarray) -> bool:
    """Tell whether a forecast gains more than one standard error on the naive one.

    A random walk cannot be forecast, yet its last value explains most of its variance.
    """
    data, gains = trials.data, []
    if not data.is_quantity:
        return True
    y = np.asarray(data.target).reshape(len(data), -1)
    times = np.arange(len(data)) if data.times is None else data.times
    for (train, test), fit in zip(trials.splits, *trials.results.outcomes, strict=True):
        if fit.predictions is not None:
            last = y[train[times[train] == times[train].max()]].mean(axis=0)
            by_row = (y[test] - last) ** 2 - (y[test] - fit.predictions) ** 2
            gains.append(weights[test] @ by_row.sum(axis=1))
    return len(gains) < 2 or bool(np.mean(gains) > standard_error(np.array(gains)))


def _about_copies(data: Data, own_folds: bool) -> Iterator[Caution]:
    n_copies = 0 if data.copies is None else len(data) - data.copies.max() - 1
    if n_copies < _MANY_COPIES * len(data):
        return
    if not own_folds:
        effect = (
            "If the splitter separates a copy from its original, the score is too "
            "high; an integer cv keeps them together."
        )
    elif data.times is not None:
        effect = "If a copy is later than its original, the score is too high."
    else:
        effect = (
            "Each copy was kept in the same fold as its original, so the scores are "
            "for rows that the model has not seen."
        )
    found = f"The table repeats {counted(n_copies, 'row')}, more than chance would."
    yield Caution("copies", [], f"{found} {effect}")


def _about_leaks(data: Data) -> Iterator[Caution]:
    if data.table is None or data.target is None or data.target.size != len(data):
        return
    if len(data.table.names) == 1:  # a model's only input is meant to predict
        return
    if leaks := _find_leaks(data.table, data.target.ravel(), not data.is_quantity):
        message = (
            f"The target can be read almost perfectly from {_named(leaks)} alone. If "
            "that is a copy of the answer, or is known only afterwards, it is a leak: "
            "drop it and fit again."
        )
        yield Caution("leak", leaks, message)


def _about_outliers(data: Data, weights: np.ndarray) -> Iterator[Caution]:
    """Point at a typing error, or a code such as 99999 for a missing target."""
    if not data.is_quantity or data.target is None or data.target.size != len(data):
        return
    rows = np.flatnonzero(weights > 0)
    y, weights = data.target.ravel()[rows], weights[rows]
    distances = abs(y - np.average(y, weights=weights))
    farthest = distances.argmax()
    is_far = y == y[farthest]
    if is_far.mean() > _OUTLIER_ROWS or not np.ptp(y[~is_far]):
        return
    squares = weights * (distances / distances[farthest]) ** 2
    if (share := squares[is_far].sum() / squares.sum()) > _OUTLIER_SHARE:
        message = (
            f"The target is {y[farthest]:,.10g} in {counted(is_far.sum(), 'row')} "
            f"(first in row {rows[farthest]}, counted from 0). That makes {share:.0%} "
            "of its variance, and sways both the model and its score. If it is a "
            "mistake, or stands for no value, correct or drop it and fit again."
        )
        yield Caution("outlier", [], message)


def _about_shuffling(
    chosen: Experiment, key: str, estimate: Estimate, seed: int
) -> Iterator[Caution]:
    """Score the choice on later dates or new IDs too, if the table has such."""
    data, (name, sign) = chosen.data, in_words(estimate.metric)
    if data.table is None:
        return

    def rescore(data: Data, **metadata: np.ndarray) -> Estimate | None:
        other = replace(chosen, data=data, cv=_OTHER_FOLDS, split_params=metadata)
        # Nobody asked for these folds, so their warnings and failures stay here.
        with warnings.catch_warnings(action="ignore"), suppress(ValueError):
            return other.estimate(other.run(other.splits(seed), seed), key)
        return None

    def score(of: Estimate) -> str:
        return f"{name} {digits([estimate.score], 3)(sign * of.score)}"

    if found := _find_date_order(data.table, index_times(data.X)):
        columns, times = found
        if later := rescore(replace(data, times=times)):
            order = _named(columns) or "the dates in their index"
            message = (
                f"The rows are in order of {order}. For dates among those seen, expect "
                f"{score(estimate)}. For later dates, trained only on earlier ones, "
                f"expect {score(later)}. To forecast, give "
            ) + argument("time", columns[0] if columns else True)
            yield Caution("time", columns, message + ".", later)
    if repeated := _find_repeated_id(data.table):
        column, groups = repeated
        new = rescore(data, groups=groups)
        # A file may be sorted by any column, so the order alone needs a clear drop too.
        if new and (_ID_NAME.fullmatch(str(column)) or new.high < estimate.low):
            message = (
                f"{column!r} looks like the ID of someone or something with several "
                f"rows. For further rows of the same ones, expect {score(estimate)}. "
                f"For new ones, expect {score(new)}. To predict for new ones, give "
            ) + phrase(
                python=f"groups=X[{column!r}] to fit, and drop that column from X",
                shell=argument("groups", column),
            )
            yield Caution("groups", [column], message + ".", new)


def _about_unused_columns(model: BaseEstimator | None) -> Iterator[Caution]:
    preprocessor = preprocessor_of(model)
    unused = preprocessor.unused_ if preprocessor else {}
    if counters := [name for name, why in unused.items() if why == "counter"]:
        message = (
            f"{_named(counters)} only numbers the rows, which would give away the "
            "order of the file, so it was left out. If it is a measurement, give "
        )
        yield Caution("counter", counters, message + argument("keep", counters) + ".")
    if texts := [name for name, why in unused.items() if why == "unique"]:
        message = (
            f"The values of {_named(texts)} do not repeat, so nothing can be learned "
            "from them. They were left out."
        )
        yield Caution("unused", texts, message)


def _named(columns: Sequence[Hashable]) -> str:
    return abridged(list(map(repr, columns)), 5)


def _find_leaks(table: Table, y: np.ndarray, are_classes: bool) -> list[Hashable]:
    """Name the columns from which alone the target can be read almost perfectly.

    With the rows sorted by such a column, neighbours have the same target (von
    Neumann's ratio is near zero).
    """
    rng = np.random.default_rng(0)
    rows = rng.permutation(len(y))[:_SAMPLE]  # a sorted file must not order the ties
    y, leaks = y[rows], []
    if are_classes:
        shares = np.bincount(y) / len(y)
        by_chance = 1 - shares @ shares
        unavoidable = int(np.count_nonzero(shares)) - 1  # steps from class to class
    else:
        by_chance, unavoidable = 2 * y.var(), 0
    limit = _LEAK_ERROR * by_chance * len(y) + unavoidable
    if limit > by_chance * len(y) / 10:  # so few rows could agree by luck
        return []
    for name, values in columns_of(table, table.rows[rows]):
        steps = np.diff(y[np.argsort(values, kind="stable")])
        error = np.count_nonzero(steps) if are_classes else steps @ steps
        if error < limit and not (are_classes and is_identifier(values)):
            leaks.append(name)
    return leaks


def _find_date_order(
    table: Table, index: np.ndarray | None
) -> tuple[list[Hashable], np.ndarray] | None:
    """Return the column (none for the index) and the dates that sort the rows."""
    columns = zip(columns_of(table, table.rows), table.meanings, strict=True)
    for (name, values), meaning in columns:
        is_date = meaning.kind == "date" or (
            meaning.kind == "number"
            and (_TIME_NAME.fullmatch(str(name)) or _are_written_dates(values))
        )
        if is_date:
            times = pd.Series(values).ffill().bfill().to_numpy()
            if _is_nearly_sorted(times):
                return [name], times
    return ([], index) if index is not None and _is_nearly_sorted(index) else None


def _are_written_dates(values: np.ndarray) -> bool:
    """Spot numbers such as 20240131, or 202401 for a month."""
    if values[len(values) // 2] < 1800_00:  # as in nearly all columns, so decide early
        return False
    values = values[~np.isnan(values)]
    dates = np.where(values < 1e6, 100 * values + 1, values)
    years, months, days = dates // 10_000, dates // 100 % 100, dates % 100
    valid = (years >= 1800) & (years < 2200) & np.isin(months, range(1, 13))
    return bool((valid & np.isin(days, range(1, 32)) & (values % 1 == 0)).all())


def _is_nearly_sorted(times: np.ndarray) -> bool:
    """Allow a few steps the wrong way, as where each store's days start again."""
    steps = np.diff(times)
    n_alike = max(np.count_nonzero(steps > 0), np.count_nonzero(steps < 0))
    return bool(n_alike >= max(_FEWEST_VALUES, _IN_ORDER * np.count_nonzero(steps)))


def _find_repeated_id(table: Table) -> tuple[Hashable, np.ndarray] | None:
    """Return the name and codes of a column that may identify people who recur.

    It holds many whole numbers or words, and most rows share theirs with another. It is
    named like an ID or, failing that, sorts the rows into many short runs.
    """
    unnamed = None
    columns = zip(columns_of(table, table.rows), table.meanings, strict=True)
    for (name, values), meaning in columns:
        if meaning.kind == "date" or not are_whole(values):
            continue
        codes = pd.factorize(values, use_na_sentinel=False)[0]
        sizes = np.bincount(codes)
        if len(sizes) >= _FEWEST_VALUES and np.mean(sizes[codes] > 1) > 0.5:
            if _ID_NAME.fullmatch(str(name)):
                return name, codes
            are_many = len(sizes) >= sizes.mean()  # unlike years or regions
            if unnamed is None and are_many and (np.diff(codes) >= 0).all():
                unnamed = name, codes
    return unnamed
