from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris
from sklearn.linear_model import LinearRegression
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeRegressor

from tests.prediction.simulated import flats, selector


def test_the_shares_sum_to_the_price_and_find_its_parts(pricer):
    X = flats(300, 1)[0].set_axis(range(5, 305))
    shares = pricer.explain(X)
    assert list(shares) == ["base", *X]
    assert shares.index.equals(X.index)
    assert shares.sum(axis=1).to_numpy() == pytest.approx(pricer.predict(X), rel=1e-4)
    assert shares["lift"][X["lift"] == "yes"].mean() == pytest.approx(80, abs=12)
    assert (shares["lift"][X["lift"] == "no"].abs() < 1e-3).all()
    assert np.polyfit(X["area"], shares["area"], 1)[0] == pytest.approx(3, abs=0.2)


def test_they_are_the_mean_over_all_orders_of_the_columns():
    X = np.random.default_rng(0).integers(0, 3, (900, 4)).astype(float)
    tree = selector(DecisionTreeRegressor()).fit(X, X.prod(axis=1) + X[:, 0] ** 2)
    row, by_hand = np.array([2.0, 0, 2, 2]), np.zeros(4)
    for order in permutations(range(4)):
        mixed = np.ones((5, 4))  # the typical row, and each column in turn
        for step, j in enumerate(order, start=1):
            mixed[step:, j] = row[j]
        by_hand[list(order)] += np.diff(tree.predict(mixed)) / 24
    assert tree.explain([row]).to_numpy()[0, 1:] == pytest.approx(by_hand)


def test_many_columns_of_a_linear_model_get_their_own_terms():
    rng = np.random.default_rng(0)
    X, slopes = rng.integers(-1, 2, (900, 40)), rng.normal(size=40)
    shares = selector(LinearRegression()).fit(X, X @ slopes).explain(X[:9])
    assert shares.to_numpy()[:, 1:] == pytest.approx(X[:9] * slopes, abs=1e-9)


def test_two_classes_sum_to_the_positive_one_s_probability(spotter):
    X = flats(20, 1)[0]
    assert spotter.positive_ == "quick"
    sums = spotter.explain(X).sum(axis=1).to_numpy()
    assert sums == pytest.approx(spotter.predict_proba(X)[:, 0], abs=1e-5)


def test_more_classes_sum_to_the_predicted_one_s_probability():
    X, y = load_iris(return_X_y=True)
    fitted = selector().fit(X, y)
    sums = fitted.explain(X).sum(axis=1).to_numpy()
    assert sums == pytest.approx(fitted.predict_proba(X).max(axis=1), abs=1e-5)
    with pytest.raises(ValueError, match="must give probabilities"):
        selector(SVC()).fit(X, y).explain(X)


def test_a_column_named_base_keeps_its_own_share():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)), None, ["base", "x"])
    shares = selector(LinearRegression()).fit(X, X["base"] + X["x"]).explain(X)
    assert list(shares) == ["base", "base (input)", "x"]
