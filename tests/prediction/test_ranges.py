import numpy as np
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge

from cvms.prediction import Ranges
from tests.prediction.simulated import flats, selector


@pytest.mark.parametrize("coverage", [0.5, 0.9])
def test_ranges_cover_cheap_and_dear_flats_alike(pricer, coverage):
    X, y, _ = flats(6000, 1)
    low, high = pricer.predict_interval(X, coverage).T
    inside, is_dear = (low <= y) & (y <= high), low > np.median(low)
    assert inside[is_dear].mean() == pytest.approx(coverage, abs=0.06)
    assert inside[~is_dear].mean() == pytest.approx(coverage, abs=0.06)
    assert np.mean((high - low)[is_dear]) > 1.8 * np.mean((high - low)[~is_dear])


def test_the_ends_are_the_conformal_ranks_worked_by_hand():
    residuals = np.arange(-9.0, 10)  # the k-th of 19 is at k / 20
    ranges = Ranges.fit(np.zeros(19), residuals, np.ones(19), 19)
    assert ranges.around(np.zeros(1), 0.8)[0] == pytest.approx([-8, 8])
    with pytest.raises(ValueError, match=r"coverage=0\.95 needs more rows"):
        ranges.around(np.zeros(1), 0.95)


def test_a_positive_target_keeps_positive_ranges():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 1))
    fitted = selector(Ridge()).fit(X, np.exp(X[:, 0] + rng.normal(size=400)))
    assert fitted.predict(X).min() < 0 < fitted.predict_interval(X).min()


def test_ranges_follow_the_weights():
    rng = np.random.default_rng(0)
    is_wild = np.arange(2000) % 2
    X, y = rng.normal(size=(2000, 1)), rng.normal(size=2000) * (1 + 9 * is_wild)
    fitted = selector(Ridge()).fit(X, y, sample_weight=1 - is_wild)
    assert fitted.predict_interval(X).mean(axis=0) == pytest.approx([-1.64, 1.64], 0.1)


def test_ranges_are_for_new_groups_and_for_later_rows():
    rng, person = np.random.default_rng(0), np.arange(100).repeat(10)
    X, y = np.eye(100)[person], 5 * rng.normal(size=100)[person] + rng.normal(size=1000)
    X += rng.normal(0, 0.01, X.shape)
    assert (
        np.ptp(selector(Ridge()).fit(X, y, groups=person).predict_interval(X[:1])) > 14
    )
    rising = np.arange(1000.0)
    fitted = selector(DummyRegressor(), time=True).fit(X, rising)
    assert fitted.predict_interval(X[:1])[0, 1] > fitted.predict(X[:1])[0] + 450


def test_a_classifier_has_no_range(spotter):
    with pytest.raises(ValueError, match="for classes, use the probabilities"):
        spotter.predict_interval(flats(5, 1)[0])
