"""Card sorts."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from cvms.io import read_proximities
from cvms.proximity import as_proximities

PILES = pd.DataFrame({"ann": ["x", "x", "y"], "bo": [1, np.nan, 1]}, [11, 12, 13])
APART = [[0, 1, 1], [np.nan, 0, np.nan]]


@pytest.mark.parametrize("table", [PILES, PILES.reset_index()])
def test_a_pair_is_apart_or_together_or_unsorted(table):
    data = as_proximities(table, kind="sorts")
    assert (data.labels, data.subjects) == ((11, 12, 13), ("ann", "bo"))
    assert_array_equal([data.condensed(0), data.condensed(1)], APART)
    assert_array_equal(data.averaged().condensed(), [0, 0.5, 1])


def test_a_file_of_sorts(tmp_path):
    PILES.to_csv(path := tmp_path / "piles.csv")
    data = read_proximities(path, kind="sorts")
    assert data.labels == ("11", "12", "13")
    assert_array_equal([data.condensed(0), data.condensed(1)], APART)
