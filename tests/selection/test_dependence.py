"""Families of traps drawn at random, and their clean counterparts."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import PredefinedSplit, TimeSeriesSplit
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline

from cvms import CVArchitectureSelector, TablePreprocessor
from cvms.preprocessing import as_table, find_identifiers
from cvms.selection import Data, _neighbours, make_splits
from tests.selection.test_cautions import NEAREST, fit, kinds

SEEDS = range(12)


def table(rng, n_rows=None):
    """Return noise in columns of several kinds, and labels that owe it nothing."""
    n_rows = n_rows or rng.integers(150, 400)
    X = pd.DataFrame(rng.normal(size=(n_rows, rng.integers(4, 10)))).add_prefix("x")
    X["skewed"], X["count"] = rng.lognormal(size=n_rows), rng.poisson(3, n_rows)
    X["colour"] = rng.choice(["red", "green", "blue"], n_rows)
    return X, rng.random(n_rows) < rng.uniform(0.2, 0.5)


def jitter(X, size, rng):
    numbers = X.select_dtypes("number")
    return X.assign(**numbers + size * rng.normal(size=numbers.shape))


COPIES = {
    "another batch": lambda X, rng: [X.assign(batch="a"), X.assign(batch="b")],
    "another draw": lambda X, rng: [X, X.assign(x0=rng.normal(size=len(X)))],
    "single precision": lambda X, rng: [X, X.astype({"x0": "f4", "x1": "f4"})],
    "rounded": lambda X, rng: [X, X.round(1)],
    "jittered": lambda X, rng: [jitter(X, 0.1, rng) for _ in range(3)],
    "some drawn again": lambda X, rng: [
        X,
        X[:30].sample(600, replace=True, random_state=0),
    ],
}


@pytest.mark.parametrize("kind", COPIES)
def test_near_copies_are_never_parted(kind):
    parted = []
    for rng in map(np.random.default_rng, SEEDS):
        X, y = table(rng)
        X = pd.concat(COPIES[kind](X, rng))
        original = X.index.to_numpy()
        train, test = make_splits(5, Data.checked(NEAREST, X, y[original]), 0)[0]
        parted.append(np.isin(original[test], original[train]).mean())
    assert np.mean(parted) < 0.02


def test_clean_tables_have_no_twins_and_no_caution_of_dependence():
    for rng in map(np.random.default_rng, SEEDS):
        X, _ = table(rng)
        y = X["x0"] + X["x1"] + (X["colour"] == "red") + rng.normal(size=len(X))
        assert Data.checked(Ridge(), X, y).twins is None
        assert not fit(X, y, Ridge()).cautions_


def test_a_small_class_that_stands_apart_is_no_set_of_twins():
    rng, y = np.random.default_rng(0), np.arange(300) % 20
    X = 30 * rng.normal(size=(20, 5))[y] + rng.normal(size=(300, 5))
    assert fit(X, y).estimate_.score == 1


def test_the_nearest_rows_are_those_of_a_plain_search():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(6, 3000)).astype("f4")
    differences = abs(points[:, :40, None] - points[:, None]).clip(max=1)
    distances = differences.sum(axis=0) - 0.9 * differences.max(axis=0)
    found = _neighbours.nearest(points, np.arange(40))
    assert found.distances == pytest.approx(np.sort(distances)[:, 1:26], rel=1e-5)


def test_twins_are_found_without_comparing_all_pairs(monkeypatch):
    monkeypatch.setattr(_neighbours, "_BLOCK", 128)
    rng = np.random.default_rng(0)
    X, y = table(rng, 1500)
    X = pd.concat([X, X.assign(x2=rng.normal(size=1500))])
    twins = Data.checked(NEAREST, X, np.tile(y, 2)).twins
    assert np.mean(twins[:1500] == twins[1500:]) > 0.97


def test_counters_are_told_from_sorted_measurements_by_their_values():
    missed = false = 0
    for rng in map(np.random.default_rng, range(100)):
        n = rng.integers(100, 1000)
        X = pd.DataFrame(
            {
                "a": rng.integers(10**5)
                + rng.geometric(rng.uniform(0.02, 1), n).cumsum(),
                "b": np.sort(rng.lognormal(12, rng.uniform(0.3, 1), n).round()),
                "c": rng.permutation(10**6)[:n] if n < 110 else rng.normal(size=n),
            }
        )
        found = find_identifiers(as_table(X), None, "auto")
        missed, false = missed + ("a" not in found), false + (found[1:] != [])
    assert missed <= 3
    assert false <= 1


def test_the_folds_and_the_final_model_use_the_same_columns():
    rng = np.random.default_rng(0)
    X, _ = table(rng, 300)
    X["invoice"] = np.sort(rng.integers(0, 1130, 300))
    for estimator in None, make_pipeline(TablePreprocessor(), LogisticRegression()):
        search = CVArchitectureSelector(estimator, cv=3, ensemble=True, random_state=0)
        members = search.fit(X, np.arange(300) < 150).best_estimator_.estimators_
        assert [each[0].unused_ for each in members] == [{"invoice": "counter"}] * 3
        assert search.estimate_.score < 0.62


@pytest.mark.parametrize("as_gap", [False, True])
def test_an_imperfect_leak_is_named(as_gap):
    for rng in map(np.random.default_rng, SEEDS):
        X, y = table(rng, 500)
        seen = y ^ (rng.random(500) < rng.uniform(0, 0.025))
        closed = np.where(seen, rng.uniform(size=500), np.nan) if as_gap else seen
        fitted = fit(X.assign(closed=closed), y, LogisticRegression())
        assert kinds(fitted)["leak"].columns == ["closed"]


def test_a_nearly_perfect_score_names_the_columns_that_make_it():
    X, _ = table(np.random.default_rng(0), 400)
    search = CVArchitectureSelector(task="regression", cv=3, random_state=0)
    fitted = search.fit(X, (X["x1"] + 4) * (X["x3"] + 4))
    assert kinds(fitted)["leak"].columns == ["x1", "x3"]


def shops(n_days=120):
    """Return four stacked shops, each on a random walk from a level of its own."""
    rng, days = np.random.default_rng(0), pd.date_range("2024-01-01", periods=n_days)
    X = pd.DataFrame({"shop": np.repeat([*"abcd"], n_days), "day": np.tile(days, 4)})
    walks = rng.normal(size=(4, n_days)).cumsum(axis=1) + 50 * np.arange(4)[:, None]
    return X, walks.ravel()


@pytest.mark.parametrize("cv", [TimeSeriesSplit(3, gap=28), TimeSeriesSplit(6)])
def test_a_splitter_gets_the_rows_in_order_of_time(cv):
    X, y = shops()
    splits = make_splits(cv, Data.checked(Ridge(), X, y, time="day"), 0)
    for train, test in splits:
        assert (X["day"][test].min() - X["day"][train].max()).days == 1 + cv.gap // 4
        assert set(X["shop"][train]) == {*"abcd"}


def test_folds_that_are_given_by_row_stay_with_their_rows():
    X, y = shops()
    is_late = (X["day"] >= "2024-04-01").to_numpy()
    data = Data.checked(Ridge(), X, y, time="day")
    ((_, test),) = make_splits(PredefinedSplit(is_late - 1), data, 0)
    assert test.tolist() == np.flatnonzero(is_late).tolist()


@pytest.mark.parametrize("is_named", [False, True])
def test_a_panel_must_beat_each_one_s_last_value(is_named):
    X, y = shops()
    fitted = fit(X, y, Ridge(), X["shop"] if is_named else None, time="day")
    assert "last known value" in str(kinds(fitted)["no_signal"])
    assert "up to 12 days ahead" in fitted.estimate_.sentence
    if is_named:
        later = y.reshape(4, 120)[:, 60:]
        last = y.reshape(4, 120)[:, 59:-1:12].repeat(12, axis=1)
        by_hand = 1 - np.mean((later - last) ** 2) / later.var()
        assert fitted.estimate_.baseline == pytest.approx(by_hand)


def test_a_few_years_in_order_are_held_out_too():
    rng, year = np.random.default_rng(0), np.arange(2010, 2017).repeat(40)
    X = pd.DataFrame({"wave": year, "x": rng.normal(size=280)})
    y = (year - 2010) ** 2 + X["x"]
    assert kinds(fit(X, y, KNeighborsRegressor()))["time"].columns == ["wave"]
    assert "time" not in kinds(fit(X, X["x"] + rng.normal(size=280), Ridge()))


def test_few_cases_are_too_few_to_tell_and_many_show_that_nothing_was_learned():
    said = []
    for rng in map(np.random.default_rng, range(30)):
        y = np.arange(300) < 9
        X = rng.normal(size=(300, 4)) + 0.62 * np.outer(y, [1, 0, 0, 0])  # AUC 0.67
        search = CVArchitectureSelector(LogisticRegression(), cv=3, random_state=0)
        said += map(str, search.fit(X, y).cautions_)
    assert len(said) > 5
    assert all("too few to tell" in each for each in said)
    plenty = search.fit(rng.normal(size=(2000, 4)), np.arange(2000) % 2)
    assert str(kinds(plenty)["no_signal"]).startswith("Nothing was learned")


def test_overlapping_windows_are_held_out_in_their_order():
    series = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 6)))
    windows = series.rolling(20).mean().dropna()
    fitted = fit(windows.iloc[:, 1:], windows[0], KNeighborsRegressor(2))
    honest = min(x.estimate.score for x in fitted.cautions_ if x.estimate)
    assert honest < 0.2


def test_the_time_of_a_forecast_is_no_leak():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"day": pd.date_range("2024", periods=150), "x": rng.normal(size=150)}
    )
    fitted = fit(X, np.arange(150) + 3 * X["x"], Ridge(), time="day")
    assert "leak" not in kinds(fitted)
