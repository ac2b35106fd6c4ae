"""Confidence ellipses."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist
from sklearn.decomposition import PCA

from cvms import INDSCAL, CorrespondenceAnalysis, MapBootstrap
from cvms.scaling import match

RNG = np.random.default_rng(0)
POINTS = RNG.normal(size=(20, 2))
SUBJECTS = [pdist(POINTS + RNG.normal(0, 0.1, POINTS.shape)) for _ in range(12)]


def test_an_ellipse_has_the_size_of_hotellings_for_a_mean():
    model = MapBootstrap(random_state=0).fit(SUBJECTS)
    # 9.03 is T-squared's 95% point; matching takes 4 of the 40 degrees of freedom.
    expected = 0.1**2 / 12 * 9.03 * 36 / 40
    assert np.trace(model.ellipses().mean(axis=0)) / 2 == pytest.approx(
        expected, rel=0.15
    )


def test_columns_are_resampled_and_the_ellipses_cover_the_truth():
    X = POINTS @ RNG.normal(size=(2, 40)) + RNG.normal(0, 0.5, (20, 40))
    model = MapBootstrap(PCA(2), n_resamples=50, random_state=0).fit(X)
    errors = (match(model, POINTS) - model.embedding_)[:, :, None]
    inside = errors.mT @ np.linalg.solve(model.ellipses(), errors) <= 1
    assert model.n_units_ == 40
    assert inside.mean() > 0.8


def test_repeats_of_one_person_are_drawn_together():
    options = {"n_resamples": 20, "random_state": 0}
    once = MapBootstrap(**options).fit(SUBJECTS)
    twice = MapBootstrap(**options).fit(SUBJECTS * 2, groups=[*range(12)] * 2)
    assert_allclose(twice.ellipses(), once.ellipses(), atol=1e-5)


def test_a_cache_gives_the_same_maps(tmp_path):
    model = MapBootstrap(INDSCAL(), n_resamples=20, memory=tmp_path)
    first = model.fit(SUBJECTS[:4]).resamples_
    assert_array_equal(model.fit(SUBJECTS[:4]).resamples_, first)
    assert model.estimator_.subject_weights_.shape == (4, 2)


def test_errors_name_the_cause():
    with pytest.raises(ValueError, match=r"at least 4 subjects.*got 1"):
        MapBootstrap().fit(SUBJECTS[0])
    with pytest.raises(ValueError, match="no subjects to resample"):
        MapBootstrap(CorrespondenceAnalysis()).fit([[1, 2], [3, 4]])
    with pytest.raises(ValueError, match="between 0 and 1"):
        MapBootstrap(n_resamples=20).fit(SUBJECTS).ellipses(95)


def test_an_ellipse_worked_by_hand():
    model = MapBootstrap(n_resamples=20, random_state=0).fit(SUBJECTS[:5])
    model.resamples_ = np.zeros((21, 20, 2))
    model.resamples_[:20, :, 0] = np.tile([[1.0], [-1.0]], (10, 20))  # a variance of 1
    # 5 subjects and 21 resamples have 1 / (1/4 + 1/20) degrees of freedom, for which
    # Student's t is 3.0098. A bootstrap's variance is too low by the factor 4 / 5.
    assert_allclose(model.ellipses(0.95, [0]), 3.0098**2 * 5 / 4, rtol=1e-3)
