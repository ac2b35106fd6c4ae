import pickle

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.cluster import KMeans
from sklearn.datasets import load_iris
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import (
    balanced_accuracy_score,
    f1_score,
    get_scorer,
    make_scorer,
    r2_score,
    roc_auc_score,
)
from sklearn.model_selection import KFold, RepeatedKFold, ShuffleSplit, cross_val_score
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from cvms import CVArchitectureSelector, Significance

X, Y = load_iris(return_X_y=True)


class Sign(ClassifierMixin, BaseEstimator):
    """Predicts whether one column is positive, so its true accuracy is known."""

    def __init__(self, j=0):
        self.j = j

    def fit(self, X, y):
        self.classes_ = np.array([False, True])
        return self

    def predict(self, X):
        return X[:, self.j] > 0


def signs(n, **options):
    options = {"strategy": "best", "random_state": 0} | options
    return CVArchitectureSelector(Sign(), {"j": range(n)}, **options)


@pytest.mark.parametrize(
    "cv",
    [
        5,
        2,
        RepeatedKFold(n_splits=3, n_repeats=2, random_state=0),
        ShuffleSplit(1, test_size=0.8, random_state=0),
        ShuffleSplit(3, test_size=0.5, random_state=0),
    ],
)
def test_the_luck_of_the_choice_is_taken_out(cv):
    rng, found = np.random.default_rng(0), []
    for _ in range(12):
        fitted = signs(24, cv=cv).fit(rng.normal(size=(60, 24)), rng.random(60) < 0.5)
        found.append((fitted.best_score_, fitted.estimate_.score))
    best, estimate = np.mean(found, axis=0)
    assert best > 0.58
    assert estimate == pytest.approx(0.5, abs=0.06)


def test_the_luck_of_finishing_a_race_is_taken_out():
    rng, search = np.random.default_rng(0), signs(40, race=True)
    tables = [(rng.normal(size=(60, 40)), rng.random(60) < 0.5) for _ in range(10)]
    found = [search.fit(*each).estimate_.score for each in tables]
    assert np.mean(found) == pytest.approx(0.5, abs=0.045)


def test_it_replays_the_strategy_in_use():
    tree, grid = DecisionTreeClassifier(), {"max_depth": [1, 2]}
    search = CVArchitectureSelector(tree, grid, complexity="max_depth", random_state=0)
    assert search.fit(X, Y).estimate_.score > 0.9
    search.set_params(strategy=Significance(min_gain=0.5))
    assert search.fit(X, Y).estimate_.score == pytest.approx(2 / 3)


def test_the_interval_is_wilsons_at_half_the_rows_and_counts_groups_not_rows():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(400, 1))
    y = (features[:, 0] > 0) ^ (rng.random(400) < 0.2)
    alone = signs(1).fit(features, y).estimate_
    wilson = binomtest(round(200 * alone.score), 200).proportion_ci(method="wilson")
    assert (alone.low, alone.high) == pytest.approx(wilson, abs=0.02)
    groups = np.arange(400).repeat(9)
    visits = features[groups] * rng.uniform(1, 2, (3600, 1))
    grouped = signs(1).fit(visits, y[groups], groups=groups).estimate_
    assert grouped.high - grouped.low == pytest.approx(alone.high - alone.low, 0.01)


def test_a_perfect_score_is_not_a_certain_one():
    features = np.random.default_rng(0).normal(size=(40, 1))
    estimate = signs(1).fit(features, features[:, 0] > 0).estimate_
    assert estimate.score == estimate.high == pytest.approx(1)
    assert 0.75 < estimate.low < 0.92


def test_the_table_holds_scikit_learns_metrics_and_a_constants():
    y = np.where(Y == 1, "yes", "no")
    fitted = CVArchitectureSelector(LogisticRegression(), random_state=0).fit(X, y)
    table, held_out = fitted.estimate_.table, fitted.predictions_
    assert table.loc["roc_auc", "score"] == pytest.approx(
        roc_auc_score(y, held_out["probability_yes"])
    )
    guess = DummyClassifier().fit(X, y)
    for name, row in table.iterrows():
        assert row["low"] < row["score"] < row["high"]
        assert row["baseline"] == pytest.approx(get_scorer(name)(guess, X, y))
    assert len(table) == 5
    assert "log loss" in str(pickle.loads(pickle.dumps(fitted)).estimate_)


@pytest.mark.parametrize("y", [Y, Y == 1])
def test_the_weighted_table_is_scikit_learns_even_with_tied_probabilities(y):
    weights = np.random.default_rng(0).exponential(size=150)
    search = CVArchitectureSelector(DecisionTreeClassifier(max_depth=2), random_state=0)
    fitted = search.fit(X[:, :2], y, sample_weight=weights)
    held_out, scores = fitted.predictions_, fitted.estimate_.table["score"]
    pair, weighted = (y, held_out["prediction"]), {"sample_weight": weights}
    expected = {
        "balanced_accuracy": balanced_accuracy_score(*pair, **weighted),
        "f1_macro": f1_score(*pair, average="macro", **weighted),
    }
    if y.dtype == bool:
        expected["roc_auc"] = roc_auc_score(y, held_out["probability_True"], **weighted)
    assert scores[list(expected)].to_dict() == pytest.approx(expected)


@pytest.mark.parametrize("labels", [("no", "yes"), ("no", "Yes"), (2, 1), ("a", "b")])
def test_a_threshold_is_for_the_class_with_that_label(labels):
    y = np.array(labels)[(Y == 1).astype(int)]
    fitted = CVArchitectureSelector(LogisticRegression(), random_state=0).fit(X, y)
    for label in labels:
        called = fitted.predictions_[f"probability_{label}"] >= 0.3
        score = fitted.estimate_.at_threshold(0.3, label).score
        assert score == pytest.approx(np.mean(called == (y == label)))
    assert fitted.estimate_.at_threshold(0.3).score == score
    with pytest.raises(ValueError, match="'maybe' is not a class"):
        fitted.estimate_.at_threshold(0.3, "maybe")
    with pytest.raises(ValueError, match="threshold=30 is no probability"):
        fitted.estimate_.at_threshold(30)


def test_weighted_regression():
    weights = np.random.default_rng(0).exponential(size=150)
    fitted = CVArchitectureSelector(Ridge()).fit(
        X[:, :2], X[:, 3], sample_weight=weights
    )
    estimate, predicted = fitted.estimate_, fitted.predictions_["prediction"]
    assert estimate.metric == "r2"
    assert (fitted.predictions_["weight"] == weights).all()
    assert estimate.score == pytest.approx(
        r2_score(X[:, 3], predicted, sample_weight=weights)
    )
    assert estimate.baseline == pytest.approx(0)
    assert estimate.low < estimate.score < estimate.high < 1


@pytest.mark.parametrize(
    ("search", "y", "baseline"),
    [
        (CVArchitectureSelector(SVC(), scoring="roc_auc"), Y == 1, 0.5),
        (
            CVArchitectureSelector(SVC(), scoring=lambda m, X, y: m.score(X, y)),
            Y,
            np.nan,
        ),
        (CVArchitectureSelector(KMeans(3)), None, np.nan),
    ],
)
def test_a_metric_that_needs_the_model_is_estimated_from_the_folds(search, y, baseline):
    fitted = (
        clone(search).set_params(cv=KFold(5, shuffle=True, random_state=0)).fit(X, y)
    )
    estimate = fitted.estimate_
    assert estimate.score == pytest.approx(fitted.best_score_)
    assert estimate.low < estimate.score < estimate.high
    assert estimate.baseline == pytest.approx(baseline, nan_ok=True)
    assert str(estimate).startswith("On new rows")


class First(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        return self

    def predict(self, X):
        return X[:, 0]


def test_the_interval_of_r_squared_worked_by_hand():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(30, 1))  # so few rows that the jackknife leaves out each
    y = x[:, 0] + rng.normal(0, 0.5, 30)
    estimate = CVArchitectureSelector(First(), cv=3).fit(x, y).estimate_

    def unexplained(weights):
        return 1 - r2_score(y, x[:, 0], sample_weight=weights)

    loss = unexplained(np.ones(30))
    variance = 29 * np.var([unexplained(each) for each in 1 - np.eye(30)])
    worse = unexplained(1 + 2 * np.eye(30)[abs(y - x[:, 0]).argmax()]) - loss
    factor = np.exp(2.04523 * np.sqrt(2 * variance + worse**2) / loss)
    assert estimate.low == pytest.approx(1 - loss * factor, abs=1e-5)
    assert estimate.high == pytest.approx(1 - loss / factor, abs=1e-5)


def test_five_cases_that_are_all_found_give_the_interval_of_five():
    y = np.arange(500) < 5
    features = (y - 0.5)[:, None] * np.linspace(1, 2, 500)[:, None]
    estimate = signs(1, scoring="recall").fit(features, y).estimate_
    # Wilson's lower end for n of n, with twice the variance and t on 29 degrees.
    assert estimate.score == 1
    assert estimate.low == pytest.approx(5 / (5 + 2 * 2.04523**2), abs=1e-4)


def test_a_forecast_s_interval_is_for_one_period():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(400, 1))
    sizes = np.array([1, 2, 0.5, 1.5, 3])  # of the errors in each period
    y = x[:, 0] + np.r_[np.ones(200), sizes.repeat(40)] * (-1) ** np.arange(400)
    search = CVArchitectureSelector(
        First(), cv=5, time=True, scoring="neg_root_mean_squared_error"
    )
    estimate = search.fit(x, y).estimate_
    half = 2.776445 * np.sqrt(1 + 1 / 5) * np.log(sizes).std(ddof=1)
    expected = -np.exp(np.log(sizes).mean() + np.array([half, -half]))
    assert (estimate.low, estimate.high) == pytest.approx(expected, rel=1e-5)
    assert "up to 40 rows ahead (95% interval for one period alone" in estimate.sentence


def test_a_long_tail_is_owned_up_to():
    rng = np.random.default_rng(0)
    x, search = rng.normal(size=(300, 1)), CVArchitectureSelector(Ridge(), cv=3)
    noise = rng.normal(size=300)
    assert "tail" in search.fit(x, np.exp(x[:, 0] + noise)).estimate_.sentence
    assert "tail" not in search.fit(x, x[:, 0] + noise).estimate_.sentence


def cost(y, predicted):
    return 5.0 * np.sum(y & ~predicted) + np.sum(~y & predicted)


@pytest.mark.parametrize(
    "scorer",
    [
        make_scorer(f1_score),
        get_scorer("roc_auc"),
        get_scorer("neg_log_loss"),
        make_scorer(cost, greater_is_better=False),
    ],
)
def test_any_scorer_object_has_an_estimate(scorer):
    search = CVArchitectureSelector(
        LogisticRegression(), scoring=scorer, random_state=0
    )
    estimate = search.fit(X, Y == 1).estimate_
    assert estimate.low < estimate.score < estimate.high
    assert estimate.score == pytest.approx(search.best_score_, rel=0.1)
    assert estimate.sentence.startswith("On new rows, expect")


@pytest.mark.parametrize(
    "metric", ["f1", "recall", "average_precision", "positive_likelihood_ratio"]
)
@pytest.mark.parametrize(("positive", "wanted"), [(None, "bad"), ("good", "good")])
def test_a_metric_of_one_class_is_of_the_positive_one(metric, positive, wanted):
    y, cv = np.where(Y == 1, "bad", "good"), KFold(3, shuffle=True, random_state=0)
    search = CVArchitectureSelector(
        LogisticRegression(), scoring=metric, positive=positive, cv=cv
    ).fit(X, y)
    assert search.positive_ == wanted
    expected = cross_val_score(
        LogisticRegression(), X, y == wanted, scoring=metric, cv=cv
    )
    assert search.best_score_ == pytest.approx(expected.mean(), abs=1e-3)
    called = search.predictions_[f"probability_{wanted}"] >= 0.3
    accuracy = search.estimate_.at_threshold(0.3).figures("accuracy").score
    assert accuracy == pytest.approx(np.mean(called == (y == wanted)))
