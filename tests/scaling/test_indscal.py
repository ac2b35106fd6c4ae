import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist, squareform

from cvms import INDSCAL, SMACOF
from tests.scaling.helpers import (
    SCALES,
    assert_same_map,
    every_scale,
    simulate,
    stress_1,
)


def subjects(noise):
    rng = np.random.default_rng(0)
    points, weights = rng.normal(size=(12, 2)), rng.uniform(0.4, 1.5, (5, 2))
    own = [pdist(points * w) * rng.lognormal(sigma=noise, size=66) for w in weights]
    return points, np.array([squareform(d) for d in own])


def test_axes_are_recovered_though_a_subject_skips_an_object():
    points, stack = subjects(0)
    stack[0, 3] = stack[0, :, 3] = np.nan
    model = INDSCAL().fit(stack)
    agreement = np.abs(np.corrcoef(model.embedding_.T, points.T)[:2, 2:])
    np.testing.assert_allclose(agreement.max(axis=1), 1, atol=1e-6)
    np.testing.assert_allclose(np.mean(model.subject_weights_**2, axis=0), 1)


@every_scale
def test_results_describe_the_returned_maps(scale):
    _, stack = subjects(0.1)
    model = INDSCAL(**SCALES[scale]).fit(stack, weights=1 + stack)
    errors = 0
    for k, D in enumerate(stack):
        own, T = model.embedding_ * model.subject_weights_[k], model.disparities_[k]
        stress = stress_1(own, D, scale, 1 + D)
        assert model.stress_per_subject_[k] == pytest.approx(stress)
        part = ((1 + D) * (squareform(pdist(own)) - T) ** 2).sum(axis=1)
        errors += part / ((1 + D) * T**2).sum()
    assert errors.sum() / 5 == pytest.approx(model.stress_**2)
    np.testing.assert_allclose(model.stress_per_object_, errors / errors.sum())


def test_one_subject_gives_the_plain_map():
    _, D = simulate(15)
    assert_same_map(INDSCAL().fit_transform(D), SMACOF().fit_transform(D), 1e-3)


def test_each_subject_has_an_order_and_a_unit_of_their_own():
    _, stack = subjects(0.1)
    names = list("abcdefghijkl")
    frames = {k: pd.DataFrame(D, names, names) for k, D in enumerate(stack)}
    frames[2] = 1000 * frames[2].iloc[::-1, ::-1]
    first, second = INDSCAL().fit(stack), INDSCAL().fit(frames)
    assert second.labels_ == tuple(names)
    np.testing.assert_allclose(second.subject_weights_, first.subject_weights_, 1e-6)


def test_a_subject_without_data_is_named():
    with pytest.raises(ValueError, match="Subject 'bo': There is nothing to map"):
        INDSCAL().fit({"ann": [3, 4, 5], "bo": [0, 0, 0]})
