"""Faults that users of other searches report."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.neural_network import MLPClassifier
from sklearn.tree import DecisionTreeClassifier

from cvms import CGMLPClassifier, CVArchitectureSelector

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
        (selector(scoring=["accuracy", "f1"]), (X, Y), "refit must name"),
    ],
)
def test_errors_name_the_cause(estimator, data, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(*data)
