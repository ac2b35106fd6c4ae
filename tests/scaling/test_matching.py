import numpy as np
import pandas as pd
import pytest
from scipy.spatial import procrustes

from cvms import SMACOF
from cvms.scaling import match
from tests.scaling.helpers import simulate


def test_residual_is_scipys_and_inputs_are_kept():
    a, b = 5 * simulate(10)[0] + 3, simulate(10, seed=1)[0]
    residual = ((match(a, b) - a) ** 2).sum() / ((a - a.mean(axis=0)) ** 2).sum()
    assert residual == pytest.approx(procrustes(a, b)[2])
    np.testing.assert_array_equal(b, simulate(10, seed=1)[0])


def test_fitted_maps_are_matched_by_label():
    D = pd.DataFrame(simulate(6)[1], list("abcdef"), list("abcdef"))
    first, second = SMACOF().fit(D), SMACOF().fit(9 * D.iloc[::-1, ::-1])
    np.testing.assert_allclose(match(first, second), first.embedding_, atol=1e-6)


def test_missing_points_and_missing_axes():
    found = match([[0, 0], [1, 1], [5, 9], [2, 2]], [[4], [2], [np.nan], [0]])
    np.testing.assert_allclose(
        found, [[0, 0], [1, 1], [np.nan] * 2, [2, 2]], atol=1e-12
    )


def test_maps_of_different_objects_are_refused():
    with pytest.raises(ValueError, match="3 and 4 points"):
        match(np.eye(3), np.eye(4))
