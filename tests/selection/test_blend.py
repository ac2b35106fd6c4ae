import pickle

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.datasets import load_iris
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import log_loss, r2_score
from sklearn.model_selection import KFold, TimeSeriesSplit, cross_val_score
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from cvms import CVArchitectureSelector, nested_cv

X, Y = load_iris(return_X_y=True)
CV = KFold(3, shuffle=True, random_state=0)


class Column(RegressorMixin, BaseEstimator):
    """Predicts one column as it stands."""

    def __init__(self, j=0):
        self.j = j

    def fit(self, X, y):
        self.is_fitted_ = True
        return self

    def predict(self, X):
        return X[:, self.j]


def blend(estimator=None, grid=None, **options):
    defaults = {"ensemble": "blend", "cv": CV, "random_state": 0}
    return CVArchitectureSelector(estimator, grid, **defaults | options)


def columns(n, **options):
    return blend(Column(), {"j": range(n)}, strategy="best", **options)


def of_learners(*learners):
    grid = {"model": list(learners)}
    return blend(Pipeline([("model", None)]), grid, complexity="listed")


def test_weights_recover_a_known_mixture_and_the_rest_is_not_kept():
    features = np.random.default_rng(0).normal(size=(600, 3))
    y = features @ [0.75, 0, 0.25]
    fitted = columns(3).fit(features, y)
    assert {model.j for model in fitted.best_estimator_.estimators_} == {0, 2}
    assert_allclose(fitted.predict(features), y, atol=1e-12)
    assert fitted.best_params_ == fitted.selection_.params == {"j": 0}
    assert fitted.best_score_ == pytest.approx(1)


def test_sample_weights_steer_the_blend():
    features = np.random.default_rng(0).normal(size=(200, 2))
    first = np.arange(200) < 100
    y = np.where(first, *features.T)

    class Weighted(Column):
        def fit(self, X, y, sample_weight=None):
            return super().fit(X, y)

    search = blend(Weighted(), {"j": [0, 1]}, strategy="best")
    fitted = search.fit(features, y, sample_weight=1.0 * first)
    assert_allclose(fitted.predict(features), features[:, 0])


def test_the_score_is_not_the_one_that_the_weights_were_fitted_to():
    rng = np.random.default_rng(0)
    noise, y = rng.normal(size=(30, 300)), rng.normal(size=30)
    fitted = columns(300, cv=3).fit(noise, y)
    assert fitted.score(noise, y) > 0.5 > 0 > fitted.best_score_
    assert r2_score(y, fitted.predictions_["prediction"]) == pytest.approx(
        fitted.best_score_
    )
    assert fitted.estimate_.score == pytest.approx(fitted.best_score_)


@pytest.mark.parametrize("options", [{"time": True}, {"cv": TimeSeriesSplit(4)}])
def test_a_forecast_is_not_scored_by_weights_from_later_rows(options):
    features = np.random.default_rng(0).normal(size=(80, 2))
    y = features[:, 0].copy()
    search = columns(2, **{"cv": 4} | options)
    before = search.fit(features, y).predictions_.query("split < 3")
    y[-10:] = 9 * features[-10:, 1]  # within the last period
    after = search.fit(features, y).predictions_.query("split < 3")
    assert_array_equal(after["prediction"], before["prediction"])


def test_the_same_periods_give_the_same_interval_however_they_were_asked_for():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(80, 2))
    y = 3 * features[:, 0] + 0.2 * rng.normal(size=80).cumsum()
    ours = columns(2, time=True, cv=4).fit(3 * features, y).estimate_
    splitter = TimeSeriesSplit(4, test_size=10)
    theirs = columns(2, cv=splitter).fit(3 * features, y).estimate_
    assert (theirs.low, theirs.high) == pytest.approx((ours.low, ours.high))


def test_networks_blend_as_their_pipelines_would_for_any_jobs():
    search = blend(None, {"alpha": [0.01, 3]}, architectures=[(), 4])
    fitted = clone(search).fit(X, Y)
    model = fitted.best_estimator_
    members = [each.predict_proba(X) for each in model.estimators_]
    assert_allclose(
        fitted.predict_proba(X), np.average(members, 0, model.weights), 1e-5
    )
    held_out = fitted.predictions_.filter(like="probability")
    assert fitted.best_score_ == pytest.approx(-log_loss(Y, held_out))
    with joblib.parallel_config("threading"):
        shared = search.set_params(n_jobs=2).fit(X, Y)
    for other in (shared, pickle.loads(pickle.dumps(fitted))):
        assert_array_equal(other.predict_proba(X), fitted.predict_proba(X))


def test_different_learners_blend():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(400, 6))
    logit = features[:, 1:].sum(axis=1) + 5 * (abs(features[:, 0]) > 1) - 1.5
    y = logit + rng.logistic(size=400) > 0
    tree = DecisionTreeClassifier(max_depth=2, min_samples_leaf=20)
    fitted = of_learners(LogisticRegression(), tree).fit(features, y)
    assert len({type(each[-1]) for each in fitted.best_estimator_.estimators_}) == 2
    assert not hasattr(fitted, "decision_function")
    assert fitted.score(features, y) == np.mean(fitted.predict(features) == y)


def test_a_nested_study_scores_the_blend():
    search = of_learners(DummyRegressor(), LinearRegression())
    result = nested_cv(search, X[:, :2], X[:, 3], cv=CV, scoring="r2")
    assert list(result.scores) == ["blend"]
    assert_allclose(
        result.scores["blend"], cross_val_score(search, X[:, :2], X[:, 3], cv=CV)
    )


@pytest.mark.parametrize(
    ("search", "y", "message"),
    [
        (blend(SVC()), Y, "needs probabilities or numbers"),
        (blend(), np.c_[Y == 0, Y == 1], "one class a row"),
        (blend(ensemble="mix"), Y, "'mix' is unknown"),
        (columns(2, cv=[next(CV.split(X))]), Y, "at least 2 splits"),
    ],
)
def test_errors_name_the_cause(search, y, message):
    with pytest.raises(ValueError, match=message):
        search.fit(X, y)


class AsColumn(LogisticRegression):
    """Predicts classes as a column, as CatBoost does."""

    def predict(self, X):
        return super().predict(X)[:, None]


@pytest.mark.parametrize("ensemble", [True, "blend"])
def test_members_that_predict_a_column_of_classes(ensemble):
    rows, y = load_iris(return_X_y=True)
    search = CVArchitectureSelector(AsColumn(max_iter=500), cv=3, ensemble=ensemble)
    assert np.mean(search.fit(rows, y).predict(rows) == y) > 0.9


@pytest.mark.parametrize("n_classes", [2, 3])
def test_decision_values_of_members_that_never_saw_a_class(n_classes):
    rows, y = load_iris(return_X_y=True)
    rows, y = rows[: 50 * n_classes], np.append(y[: 50 * n_classes - 1], 9)
    search = CVArchitectureSelector(SVC(), cv=3, ensemble=True).fit(rows, y)
    values = search.decision_function(rows)
    assert values.shape == (len(y), n_classes + 1)
    assert np.mean(search.classes_[values.argmax(axis=1)] == y) > 0.9
