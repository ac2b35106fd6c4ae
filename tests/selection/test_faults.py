"""Faults that users of other searches report."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import config_context
from sklearn.base import clone, is_regressor
from sklearn.datasets import load_iris
from sklearn.ensemble import VotingClassifier
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss, median_absolute_error
from sklearn.model_selection import (
    FixedThresholdClassifier,
    KFold,
    LeaveOneOut,
    StratifiedGroupKFold,
)
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier

from cvms import CGMLPClassifier, CVArchitectureSelector, Simplest, nested_cv
from cvms.selection import Data, make_splits

X, Y = load_iris(return_X_y=True)
TREE = DecisionTreeClassifier()


def selector(*args, **options):
    return CVArchitectureSelector(*args, **{"cv": 3, "random_state": 0} | options)


@pytest.mark.parametrize("ensemble", [False, True])
def test_a_class_with_one_row(ensemble):
    y = np.r_[-1, Y[1:]]
    fitted = selector(None, {"alpha": [1e4, 1]}, ensemble=ensemble, cv=10).fit(X, y)
    assert fitted.n_splits_ == 10
    assert np.isfinite(fitted.cv_results_["mean_test_score"]).all()
    assert fitted.best_params_["alpha"] == 1
    assert fitted.predict_proba(X).shape == (150, 4)


def test_log_loss_is_aligned_to_all_classes():
    train, test = np.arange(50, 150, 2), np.arange(1, 150, 2)
    fitted = selector(
        LogisticRegression(max_iter=999), scoring="neg_log_loss", cv=[(train, test)]
    )
    proba = (
        LogisticRegression(max_iter=999).fit(X[train], Y[train]).predict_proba(X[test])
    )
    expected = -log_loss(Y[test], np.c_[np.zeros(75), proba])
    assert fitted.fit(X, Y).best_score_ == pytest.approx(expected)


def test_one_of_two_classes_has_one_row():
    with pytest.warns(FitFailedWarning, match="1 split.s. are left out"):
        fitted = selector().fit(X, np.arange(150) == 0)
    assert np.isfinite(fitted.best_score_)


@pytest.mark.parametrize("error_score", [np.nan, 99.0])
@pytest.mark.parametrize("strategy", ["best", "significance", "one_se"])
def test_a_failed_candidate_is_never_chosen(strategy, error_score):
    options = {
        "strategy": strategy,
        "complexity": "max_depth",
        "error_score": error_score,
    }
    with pytest.warns(FitFailedWarning, match="max_depth=-1") as caught:
        fitted = selector(TREE, {"max_depth": [-1, 2]}, **options).fit(X, Y)
    assert len(caught) == 1
    assert fitted.best_params_ == {"max_depth": 2}
    assert fitted.cv_results_["rank_test_score"].tolist() == [2, 1]


def test_identical_scores_choose_the_simplest():
    fitted = selector(TREE, {"max_depth": [50, 40]}, complexity="max_depth").fit(X, Y)
    assert fitted.best_params_ == {"max_depth": 40}
    assert fitted.selection_.table["p_value"].iloc[1] == 1


@pytest.mark.parametrize("network", [CGMLPClassifier, MLPClassifier])
def test_a_small_max_iter_gives_one_warning(network):
    with pytest.warns(ConvergenceWarning) as caught:
        selector(network(max_iter=2), architectures=[2, 3]).fit(X, Y)
    assert len(caught) == 1


def test_a_messy_frame():
    frame = pd.DataFrame(
        {
            "id": np.arange(150),
            "name": [f"plant {i}" for i in range(150)],
            "petal": X[:, 3],
            "note": pd.array(["a", pd.NA, "b"] * 50, dtype="string"),
            "empty": np.nan,
        }
    )
    fitted = selector().fit(frame, Y)
    new = frame.assign(id=0, name="new", note="unseen", empty="now filled")
    with pytest.warns(UserWarning, match="'note' holds levels that were not seen"):
        assert fitted.score(new, Y) > 0.9


def test_balanced_class_weight_finds_the_rare_class():
    rng = np.random.default_rng(0)
    y = np.arange(400) < 20
    points = rng.normal(size=(400, 1)) + y[:, None]
    recall = [
        selector(CGMLPClassifier(class_weight=w))
        .fit(points, y)
        .predict(points)[y]
        .mean()
        for w in (None, "balanced")
    ]
    assert recall[0] < 0.2 < 0.5 < recall[1]


@pytest.mark.parametrize(
    ("estimator", "data", "message"),
    [
        (selector(), (X, np.zeros(150)), "only one class"),
        (selector(), (X, [None, *Y[1:]]), "1 missing.*row 0"),
        (selector(), (X, ["a", "b", np.nan] * 50), "50 missing.*row 2"),
        (
            selector(),
            (X, pd.Series(["a", "b", None] * 50, dtype="string")),
            "50 missing",
        ),
        (selector(), (X, ["a", 1] * 75), "all text or all numbers"),
        (selector(), (X, X[:, 0]), "continuous.*CGMLPRegressor"),
        (selector(), (X, Y[1:]), "inconsistent numbers of samples"),
        (selector(), (np.where(X > 7.8, np.inf, X), Y), "Column 0.*infinite.*row 131"),
        (selector(), (X[:3], [0, 1, 0]), "too few rows"),
        (selector(cv=1), (X, Y), "at least 2"),
        (selector(strategy="bset"), (X, Y), "'bset' is unknown"),
        (selector(None, {"alpah": [1]}), (X, Y), "Invalid parameter 'alpah'"),
        (selector(architectures=[0]), (X, Y), "positive whole number"),
        (
            selector(None, {"hidden_layer_sizes": [2]}, architectures=[2]),
            (X, Y),
            "keep one",
        ),
        (selector(TREE, architectures=[2]), (X, Y), "needs one network"),
        (selector(TREE, {"max_depth": [1, 2]}), (X, Y), 'complexity=.*strategy="best"'),
        (
            selector(TREE, {"max_depth": [-1]}),
            (X, Y),
            "Every candidate failed.*max_depth",
        ),
        (selector(scoring=["accuracy", "f1_macro"]), (X, Y), "refit must name"),
        (selector(scoring="f1"), (X, Y), "has 3. Try scoring='f1_macro'"),
        (selector(positive=1), (X, Y), "positive= is for two classes"),
        (selector(positive=2), (X, Y > 0), "positive=2 is not a class"),
    ],
)
def test_errors_name_the_cause(estimator, data, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(*data)


def test_each_member_of_a_committee_gets_its_own_seed():
    committee = VotingClassifier([(f"t{i}", ExtraTreeClassifier()) for i in range(5)])
    trees = selector(committee).fit(X, Y).best_estimator_.estimators_
    assert len({tree.tree_.threshold.tobytes() for tree in trees}) == 5


def test_an_ensemble_keeps_its_members_threshold():
    rng = np.random.default_rng(0)
    y = rng.random(600) < 0.15
    points = rng.normal(size=(600, 1)) + y[:, None]
    eager = FixedThresholdClassifier(LogisticRegression(), threshold=0.08)
    fitted = selector(eager, scoring="recall", ensemble=True).fit(points, y)
    assert fitted.best_score_ > 0.8
    assert fitted.score(points, y) == pytest.approx(fitted.best_score_, abs=0.05)


class Median(Ridge):
    def score(self, X, y):
        return -median_absolute_error(y, self.predict(X))


def test_an_ensemble_is_scored_as_its_members_are():
    learner = make_pipeline(StandardScaler(), Median())
    fitted = selector(learner, ensemble=True).fit(X, Y)
    assert fitted.score(X, Y) == -median_absolute_error(Y, fitted.predict(X))


@pytest.mark.parametrize("unit", [1 / 150, 5000])
@pytest.mark.parametrize("estimator", [None, CGMLPClassifier()])
def test_the_default_search_ignores_the_unit_of_the_weights(estimator, unit):
    search = selector(estimator, architectures=[3])
    expected = search.fit(X, Y).predict_proba(X)
    weighted = search.fit(X, Y, sample_weight=np.full(150, unit))
    np.testing.assert_allclose(weighted.predict_proba(X), expected, atol=1e-6)


def test_the_default_score_honours_a_refusal_of_weights():
    weights = np.where(Y == 2, 9.0, 1.0)
    with config_context(enable_metadata_routing=True):
        network = CGMLPClassifier().set_fit_request(sample_weight=True)
        network.set_score_request(sample_weight=False)
        fitted = selector(network, architectures=[3]).fit(X, Y, sample_weight=weights)
    proba = fitted.predictions_.filter(like="probability")
    assert fitted.best_score_ == pytest.approx(-log_loss(Y, proba))


def test_a_shortlist_counts_the_weights_that_the_networks_have():
    options = {"architectures": [(3,), (2, 4)], "param_grid": {}}
    table = selector(**options).fit(X, Y == 1).selection_.table
    assert "(2, 4)" in table["params"].iloc[0]  # on the raw columns, it has more
    shortlisted = selector(**options, strategy=Simplest(1)).fit(X, Y == 1)
    assert shortlisted.selection_.table["complexity"].tolist() == [table.iloc[0, 0]]
    nested = nested_cv(selector(**options), X, Y == 1, cv=2, strategies=[Simplest(1)])
    assert {each["hidden_layer_sizes"] for each in nested.chosen.iloc[:, 0]} == {(2, 4)}


class Counted(DecisionTreeClassifier):
    depths = []  # noqa: RUF012

    def fit(self, X, y):
        self.depths.append(self.max_depth)
        return super().fit(X, y)


def test_a_candidate_added_to_a_cached_search_is_the_only_one_fitted(tmp_path):
    search = selector(Counted(), strategy="best", refit=False, memory=tmp_path)
    search.set_params(param_grid={"max_depth": [2, 4]}).fit(X, Y)
    Counted.depths.clear()
    cached = search.set_params(param_grid={"max_depth": [1, 2, 4]}).fit(X, Y)
    assert Counted.depths == [1, 1, 1]
    fresh = clone(search).set_params(memory=None).fit(X, Y)
    assert cached.predictions_.equals(fresh.predictions_)


def test_task_picks_the_default_estimator():
    prices = (1000 * X[:, 3] + np.arange(150)).round()
    with pytest.raises(ValueError, match=r'like a quantity.*task="regression"'):
        selector().fit(X, prices)
    fitted = selector(None, {"alpha": [1]}, task="regression").fit(X, prices)
    assert is_regressor(fitted)
    assert fitted.best_score_ > 0.9
    with pytest.raises(ValueError, match="is no regressor"):
        selector(TREE, task="regression").fit(X, Y)
    with pytest.raises(ValueError, match="most occur once, as free text"):
        selector().fit(X, [f"note {i}" for i in range(150)])


def test_one_long_label_is_not_copied_to_every_row():
    labels = ["x" * 5000] * 4 + ["a", "b"] * 5000
    points = np.arange(len(labels))[:, None] % 2
    search = selector(None, {}, architectures=[1]).fit(points[:12], labels[:12])
    tracemalloc.start()
    fitted = search.fit(points, labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert fitted.predict(points[4:6]).tolist() == ["a", "b"]
    assert peak < 20e6  # padding would take 200 MB


@given(st.integers(0, 10_000))
def test_groups_stay_whole_and_classes_spread_as_evenly_as_in_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    groups = rng.integers(0, 40, 400)
    y = (rng.random(400) < rng.beta(1, 3, 40)[groups]).astype(int)
    ours = make_splits(5, Data.checked(TREE, y[:, None], y), seed, groups=groups)
    assert sorted(np.concatenate([test for _, test in ours])) == list(range(400))
    assert not any(set(groups[train]) & set(groups[test]) for train, test in ours)

    def unevenness(splits):
        counts = [np.bincount(y[test], minlength=2) for _, test in splits]
        return (counts / np.bincount(y)).std(axis=0).mean()

    assert (
        unevenness(ours) < unevenness(StratifiedGroupKFold().split(y, y, groups)) + 0.01
    )


def test_leave_one_out_holds_a_bit_for_each_training_row():
    data = Data(np.zeros((2000, 1)), None)
    splits = make_splits(LeaveOneOut(), data, 0)
    assert splits[5].train.tolist() == [*range(5), *range(6, 2000)]
    assert len(pickle.dumps(splits)) < 2000 * 400


def test_a_fold_without_weight_is_left_out_and_the_warning_says_why():
    X, y = load_iris(return_X_y=True)
    search = CVArchitectureSelector(task="regression", architectures=2, cv=KFold(3))
    with pytest.warns(FitFailedWarning, match="1 split.*sample_weight is zero"):
        search.fit(X, X[:, 0], sample_weight=y < 2)


def test_an_ensemble_needs_one_metric():
    options = {"scoring": ["accuracy", "f1_macro"], "refit": False, "ensemble": True}
    with pytest.raises(ValueError, match="name it in refit"):
        CVArchitectureSelector(cv=2, **options).fit(*load_iris(return_X_y=True))
