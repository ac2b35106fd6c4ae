"""Held-out predictions, and the scores and choices that come from them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.datasets import load_iris
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import log_loss, r2_score
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneOut,
    RepeatedKFold,
    TimeSeriesSplit,
    cross_val_predict,
)
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from cvms import CVArchitectureSelector, Simplest, compare, nested_cv
from cvms.selection import _trials

X, Y = load_iris(return_X_y=True)
NAMES = np.array(["a", "b", "c"])[Y]
CV = KFold(3, shuffle=True, random_state=0)
RIDGES = {"estimator": Ridge(), "param_grid": {"alpha": [1e4, 0.1]}}


def patients(n=12, seed=0):
    """Simulate unequal numbers of visits, with one target for each patient."""
    rng = np.random.default_rng(seed)
    groups = np.repeat(np.arange(n), rng.integers(1, 9, n))
    features = rng.normal(size=(n, 2))[groups]
    y = features @ [2, 1] + rng.normal(0, 0.3, n)[groups]
    return features + rng.normal(0, 0.05, features.shape), y, groups


def ridges(**options):
    return CVArchitectureSelector(**RIDGES, complexity="-alpha", **options)


@pytest.mark.parametrize(
    "learner",
    [
        LogisticRegression(max_iter=500),
        KNeighborsClassifier(4),
        DecisionTreeClassifier(max_depth=2, random_state=0),
        make_pipeline(StandardScaler(copy=False), LogisticRegression()),
        SVC(),
    ],
)
def test_predictions_are_cross_val_predicts(learner):
    frame = pd.DataFrame(X, index=np.arange(150)[::-1] + 1000)
    grid = {"standardscaler__with_std": [True]} if hasattr(learner, "steps") else None
    ours = CVArchitectureSelector(learner, grid, cv=CV).fit(frame.copy(), NAMES)
    ours = ours.predictions_
    assert ours.index.equals(frame.index)
    assert_array_equal(ours["target"], NAMES)
    assert_array_equal(ours["prediction"], cross_val_predict(learner, X, NAMES, cv=CV))
    for number, (_, test) in enumerate(CV.split(X)):
        assert (ours["split"].iloc[test] == number).all()
    if hasattr(learner, "predict_proba"):
        expected = cross_val_predict(learner, X, NAMES, cv=CV, method="predict_proba")
        assert_allclose(ours[[f"probability_{c}" for c in "abc"]], expected, atol=1e-9)


def test_the_default_networks_predictions_give_its_score():
    selector = CVArchitectureSelector(cv=3, random_state=0).fit(X, NAMES)
    proba = selector.predictions_.filter(like="probability")
    assert -log_loss(NAMES, proba) == pytest.approx(selector.best_score_)


def test_a_row_is_listed_each_time_it_is_held_out():
    twice = ridges(cv=RepeatedKFold(n_splits=2, n_repeats=2)).fit(X, Y)
    assert_array_equal(twice.predictions_.index, np.arange(150).repeat(2))
    later = ridges(cv=TimeSeriesSplit(2)).fit(X, Y)
    assert_array_equal(later.predictions_.index, np.arange(50, 150))


def test_other_shapes_of_prediction():
    two = ridges().fit(X[:, :2], X[:, 2:]).predictions_
    assert list(two) == [
        "split",
        "target_0",
        "target_1",
        "prediction_0",
        "prediction_1",
    ]
    clusters = CVArchitectureSelector(KMeans(2), cv=2).fit(X).predictions_
    assert list(clusters) == ["split", "prediction"]


class Counting(LogisticRegression):
    calls = []  # noqa: RUF012

    def predict(self, X):
        self.calls.append("predict")
        return super().predict(X)

    def predict_proba(self, X):
        self.calls.append("predict_proba")
        return super().predict_proba(X)


def test_a_fit_predicts_once_however_many_metrics_ask():
    metrics = ["accuracy", "f1_macro", "neg_log_loss", "roc_auc_ovr"]
    options = {"scoring": metrics, "refit": "accuracy", "cv": CV}
    CVArchitectureSelector(Counting(max_iter=500), **options).fit(X, Y)
    assert Counting.calls == ["predict", "predict_proba"] * 3


def test_over_the_budget_fewer_are_kept_but_the_choices_are_whole(monkeypatch):
    selector = CVArchitectureSelector(architectures=[2, 6, 20], cv=3, random_state=0)
    expected = clone(selector).fit(X, Y).predictions_
    held, choose = [], CVArchitectureSelector._choose

    def spy(self, experiment, trials):
        held.append(sum(trials.results.pooled(i).nbytes for i in range(12)))
        choose(self, experiment, trials)

    monkeypatch.setattr(_trials, "BUDGET", 12_000)
    monkeypatch.setattr(CVArchitectureSelector, "_choose", spy)
    pd.testing.assert_frame_equal(selector.fit(X, Y).predictions_, expected)
    assert held[0] <= 12_000


@pytest.mark.parametrize("strategy", ["best", "one_se", [Simplest(2), "significance"]])
def test_reselect_chooses_as_a_new_search_would(strategy):
    grid = {"max_depth": [1, 2, 3, 5]}
    selector = CVArchitectureSelector(
        DecisionTreeClassifier(), grid, complexity="max_depth", random_state=0
    )
    chosen = selector.fit(X, Y).best_params_
    expected = clone(selector).set_params(strategy=strategy).fit(X, Y)
    assert selector.reselect(strategy).params == expected.best_params_
    assert selector.best_params_ == chosen


def test_reselect_by_another_metric():
    metrics = {"fit": "accuracy", "small": lambda model, X, y: -model.get_depth()}
    selector = CVArchitectureSelector(
        DecisionTreeClassifier(), {"max_depth": [1, 3]}, scoring=metrics, refit=False
    )
    selector.set_params(strategy="best").fit(X, Y)
    assert [selector.reselect("best", name).index for name in metrics] == [1, 0]
    with pytest.raises(ValueError, match="use 'fit' or 'small'"):
        selector.reselect("best")


@pytest.mark.parametrize("cv", [12, GroupKFold(12)])
@pytest.mark.parametrize("weighted", [False, True])
def test_the_default_r_squared_is_that_of_all_held_out_rows(cv, weighted):
    features, y, groups = patients()
    weights = np.random.default_rng(0).exponential(size=len(y)) if weighted else None
    selector = ridges(cv=cv).fit(features, y, groups=groups, sample_weight=weights)
    pooled = r2_score(y, selector.predictions_["prediction"], sample_weight=weights)
    assert selector.best_score_ == pytest.approx(pooled)
    assert selector.selection_.table["mean"].max() == pytest.approx(pooled)
    assert pooled > 0.9


@pytest.mark.parametrize("strategy", ["auto", "best"])
def test_regression_can_leave_one_out(strategy):
    features, y, _ = patients()
    expected = cross_val_predict(Ridge(0.1), features, y, cv=LeaveOneOut())
    selector = ridges(cv=LeaveOneOut(), strategy=strategy).fit(features, y)
    assert selector.best_score_ == pytest.approx(r2_score(y, expected))


@pytest.mark.parametrize("options", [{"scoring": "r2"}, {"strategy": "best"}])
def test_r_squared_by_name_or_as_grid_search_is_each_folds_own(options):
    features, y, _ = patients()
    ours = ridges(cv=KFold(6), **options).fit(features, y).cv_results_
    theirs = GridSearchCV(**RIDGES, cv=KFold(6)).fit(features, y).cv_results_
    assert_allclose(ours["mean_test_score"], theirs["mean_test_score"])


@pytest.mark.parametrize("estimate", ["refit", "ensemble", "members"])
def test_a_nested_study_pools_too(estimate):
    features, y, groups = patients()
    outer = GroupKFold(12)
    result = nested_cv(
        ridges(), features, y, cv=outer, groups=groups, estimate=estimate
    )
    held_out = cross_val_predict(Ridge(0.1), features, y, cv=outer, groups=groups)
    tolerance = 1e-9 if estimate == "refit" else 0.01
    assert result.table.loc["mean", "auto"] == pytest.approx(
        r2_score(y, held_out), abs=tolerance
    )


def test_a_comparison_pools_too():
    features, y, groups = patients()
    learners = {"line": LinearRegression(), "cvms": ridges()}
    data = {"patients": (features, y, {"groups": groups})}
    scores = compare(learners, data, cv=GroupKFold(12)).scores.loc["patients"]
    held_out = cross_val_predict(
        LinearRegression(), features, y, cv=GroupKFold(12), groups=groups
    )
    assert scores["line"] == pytest.approx(r2_score(y, held_out))
    assert scores["cvms"] > 0.9


def test_repeats_do_not_shrink_a_nested_standard_error():
    errors = [
        nested_cv(
            CVArchitectureSelector(Ridge(), cv=2),
            X[:, :2],
            X[:, 3],
            cv=RepeatedKFold(n_splits=10, n_repeats=repeats, random_state=0),
        ).table.loc["standard_error", "auto"]
        for repeats in (1, 9)
    ]
    assert errors[1] == pytest.approx(errors[0], rel=0.4)
