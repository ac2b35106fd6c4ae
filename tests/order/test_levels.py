import json
from math import factorial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import isotonic_regression

from cvms import level_probabilities


def test_agrees_with_r(shared):
    cases = json.loads((shared / "reference/level_probabilities.json").read_text())
    for case in cases:
        found = level_probabilities(case["weights"])
        np.testing.assert_allclose(found, case["probabilities"], rtol=0, atol=1e-9)


def test_equal_weights_give_stirling_numbers():
    np.testing.assert_allclose(120 * level_probabilities([7] * 5), [24, 50, 35, 10, 1])
    assert level_probabilities([3]).tolist() == [1.0]


def test_the_integrals_keep_their_relative_precision_in_the_far_tail():
    found = level_probabilities([1 + 1e-12] + [1] * 29)
    np.testing.assert_allclose(found, level_probabilities([1] * 30), rtol=1e-7)
    assert found[-1] == pytest.approx(1 / factorial(30), rel=1e-7, abs=0)


def test_agrees_with_simulation():
    rng, weights = np.random.default_rng(0), np.array([40, 1, 2, 300, 5, 1, 9.0])
    means = rng.normal(size=(5000, 7)) / np.sqrt(weights)
    levels = [len(isotonic_regression(m, weights=weights).weights) for m in means]
    shares = np.bincount(levels, minlength=8)[1:] / len(means)
    np.testing.assert_allclose(level_probabilities(weights), shares, atol=0.02)


@given(st.lists(st.floats(1e-4, 1e4), min_size=2, max_size=20))
def test_identities_hold_for_any_weights(weights):
    found = level_probabilities(weights)
    assert found[::2].sum() == pytest.approx(0.5, abs=1e-10)
    assert found[1::2].sum() == pytest.approx(0.5, abs=1e-10)
    mirrored = level_probabilities(1e3 * np.array(weights[::-1]))
    np.testing.assert_allclose(mirrored, found, atol=1e-10)


@pytest.mark.parametrize("weights", [[], [1, 0], [1, -2], [1, np.nan], [[1, 2]], 4])
def test_bad_weights(weights):
    with pytest.raises(ValueError, match="one positive, finite number per class"):
        level_probabilities(weights)


def test_limits():
    with pytest.raises(ValueError, match="limited to 300 classes"):
        level_probabilities(np.arange(1, 302))
    with pytest.raises(ValueError, match="largest weight"):
        level_probabilities([1e-200, 1, 1e100])
