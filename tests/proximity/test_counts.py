import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist, squareform

from cvms.proximity import as_counts, chi_square_distances


@given(st.integers(0, 999))
def test_distances_are_those_between_profiles_of_individuals(seed):
    table = np.random.default_rng(seed).integers(1, 9, size=(3, 4))
    row, column = np.divmod(np.repeat(np.arange(12), table.ravel()), 4)
    members = np.hstack([np.eye(3)[row], np.eye(4)[column]]).T
    profiles = members / members.sum(axis=1, keepdims=True)
    expected = squareform(pdist(profiles)) * np.sqrt(table.sum())
    assert_allclose(chi_square_distances(table), expected)
    assert_allclose(chi_square_distances(table * 0.37), expected)


def test_an_empty_category_is_missing():
    D = chi_square_distances([[3, 1], [0, 0], [2, 5]])
    assert np.isnan(D[1]).tolist() == [True, False, True, True, True]
    rest = np.delete(np.delete(D, 1, 0), 1, 1)
    assert_allclose(rest, chi_square_distances([[3, 1], [2, 5]]))


@pytest.mark.parametrize(
    "read", [pd.read_csv, pl.read_csv, lambda path: pd.read_csv(path, index_col=0)]
)
def test_a_name_may_be_both_a_row_and_a_column(shared, read):
    counts = as_counts(read(shared / "data/proximity/caithness_eye_hair.csv"))
    assert counts.values.sum() == 5387
    assert counts.rows == ("blue", "light", "medium", "dark")
    assert len(set(counts.labels)) == 9
    assert counts.labels[3:5] == ("dark (row)", "fair")
    assert as_counts(counts).labels == counts.labels


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ([[1, -2], [3, 4]], r"cell \(0, 1\) is -2"),
        ([[1, 2], [np.nan, 4]], r"cell \(1, 0\) is nan.*write 0"),
        ([[1, 2], [3, 0.5]], r"cell \(1, 1\) is 0.5; pass whole numbers"),
        ([[0, 0], [0, 0]], "Every count is 0"),
        ([[1, 2, 3]], "at least 2 rows and 2 columns"),
        (np.broadcast_to(1, (30_000, 30_000)), "limit"),
        (pd.crosstab([*"aab"], [*"xyy"], margins=True), "row 'All' holds totals"),
    ],
)
def test_errors_name_the_cause(table, message):
    with pytest.raises(ValueError, match=message):
        as_counts(table, whole=True)
