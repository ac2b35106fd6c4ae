import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import squareform

from cvms.proximity import (
    Proximities,
    as_dissimilarity,
    as_proximities,
    check_connected,
    pair_objects,
    symmetrize,
    to_dissimilarity,
)
from tests.proximity.test_layouts import distances, framed, lower


def read(shared, name):
    return pd.read_csv(shared / f"data/proximity/{name}.csv", index_col=0)


def changed(D, value, *cells):
    D = D.copy()
    for cell in cells:
        D[cell] = value
    return D


def test_zero_is_data_and_nan_is_missing():
    D = changed(changed(distances(5), 0, (0, 1), (1, 0)), np.nan, (2, 3), (3, 2))
    for layout in (D, lower(D), np.tril(D), np.ma.masked_invalid(D)):
        assert_array_equal(as_dissimilarity(layout)[0], D)


def test_a_triangle_of_zeros_facing_an_empty_one_is_data():
    assert_array_equal(as_dissimilarity(lower(np.zeros((3, 3))))[0], np.zeros((3, 3)))


def test_a_clean_matrix_is_neither_copied_nor_doubled_in_memory():
    D = changed(distances(1500), np.nan, (7, 900), (900, 7))
    tracemalloc.start()
    values, _ = as_dissimilarity(D)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.shares_memory(values, D)
    assert peak < D.nbytes / 20


@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
def test_float32_rounding_is_mended_in_any_unit(unit):
    D = distances(300) * unit
    rounded = D.astype(np.float32)
    rounded = np.triu(rounded) + np.tril(np.nextafter(rounded, np.inf))
    values, _ = as_dissimilarity(rounded)
    assert_array_equal(values, values.T)
    assert_allclose(values, D, rtol=1e-6)


def test_a_negative_rounding_error_becomes_zero():
    values, _ = as_dissimilarity(changed(distances(4), -2e-16, (0, 1), (1, 0), (2, 2)))
    assert values[0, 1] == values[2, 2] == 0


@pytest.mark.parametrize(
    ("value", "cell", "message"),
    [
        (np.inf, (1, 2), r"\('b', 'c'\) of subject 'y' is infinite"),
        (-1, (1, 2), r"\('b', 'c'\) of subject 'y' is -1\. Use NaN"),
        (0, (1, 2), r"not symmetric.*\('b', 'c'\) of subject 'y' is 0 .*symmetrize"),
        (1, (3, 3), r"\('d', 'd'\) of subject 'y' is 1.*input='similarity'"),
        (np.nan, ..., "Every cell of subject 'y' is missing"),
    ],
)
def test_errors_name_the_cell_and_the_way_out(value, cell, message):
    D = distances(5)
    with pytest.raises(ValueError, match=message):
        as_proximities({"x": framed(D), "y": framed(changed(D, value, cell))})


def test_asymmetry_is_found_in_any_tile():
    with pytest.raises(ValueError, match=r"cell \(300, 590\)"):
        as_dissimilarity(changed(distances(600), 99, (590, 300)))


def test_data_of_the_wrong_kind(shared):
    with pytest.raises(ValueError, match=r"\(434, 434\) is 1.*input='similarity'"):
        as_proximities(read(shared, "ekman_similarity"))
    with pytest.raises(ValueError, match=r"'Barcelona'\) is 3313.*'dissimilarity'"):
        as_proximities(read(shared, "eurodist") + np.eye(21), kind="similarity")


def test_similarities_may_have_a_zero_diagonal_or_be_read_already():
    S = squareform([0.8, -0.2, 0.1])
    for each in (S, as_proximities(S, signed=True)):
        found = as_proximities(each, kind="similarity").condensed()
        np.testing.assert_allclose(found, [0, 1, 0.7])


def test_morse_confusions_need_symmetrising(shared):
    morse = read(shared, "morse_confusions")
    with pytest.raises(ValueError, match=r"\('A', 'B'\) is 4 .* 5\..*symmetrize"):
        as_proximities(morse, kind="similarity")
    S = morse.to_numpy()
    expected = (S.diagonal().max() - (S + S.T) / 2) * (1 - np.eye(36))
    D = to_dissimilarity(symmetrize(morse))
    assert_array_equal(D, expected)
    assert list(D.index) == list(D.columns) == list(morse.index)


def test_symmetrize_does_not_halve_a_triangle():
    D = distances(4)
    assert_array_equal(symmetrize([np.tril(D), lower(D, 0)]), [D, D])


@pytest.mark.parametrize("name", ["wish_similarity", "ekman_similarity"])
def test_hidden_similarities_leave_no_trace(shared, name):
    S = read(shared, name).to_numpy()
    hidden = np.triu(np.nanquantile(S, 0.7) < S, 1)
    other = np.where(hidden | hidden.T, 0.1, S)
    first, second = (as_proximities(x, kind="similarity") for x in (S, other))
    assert_array_equal(first.without(hidden).values, second.without(hidden).values)
    assert_array_equal(np.isnan(first.without(hidden).values[0]), hidden | hidden.T)


def test_subjects_are_converted_alone():
    quiet, loud = ({"x": [1, 2, 3], "y": [1, 2, top]} for top in (3, 9))
    assert_array_equal(to_dissimilarity(quiet)["x"], to_dissimilarity(loud)["x"])


def test_correlations_may_be_negative():
    R = np.corrcoef(np.random.default_rng(0).normal(size=(6, 9)))
    assert_allclose(to_dissimilarity(R), 1 - R, atol=1e-15)


def test_a_stated_maximum_overrides_the_diagonal_and_is_checked():
    assert to_dissimilarity([[0, 4], [4, 0]], maximum=9)[0, 1] == 5
    with pytest.raises(ValueError, match="is 4, above maximum=3"):
        to_dissimilarity([[0, 4], [4, 0]], maximum=3)
    with pytest.raises(ValueError, match="finite"):
        to_dissimilarity([4], maximum=np.nan)


def test_unknown_kind():
    with pytest.raises(ValueError, match="kind='distance' is unknown"):
        as_proximities([1], kind="distance")


@given(
    st.sampled_from([np.float64, np.float32, np.int64, np.uint8]),
    st.sampled_from("CF"),
    st.sampled_from([np.asarray, lambda M: pd.DataFrame(M, copy=False)]),
    st.booleans(),
)
def test_inputs_are_never_modified(dtype, order, wrap, writeable):
    D = (distances(5) * 10).round()
    M = np.array(np.tril(D), dtype=dtype, order=order)
    M.flags.writeable = writeable
    assert_array_equal(as_dissimilarity(wrap(M))[0], D)
    assert_array_equal(symmetrize(wrap(M)), D)
    assert np.isfinite(to_dissimilarity(wrap(M), maximum=99)).all()
    assert_array_equal(M, np.tril(D))


@given(st.integers(0, 999))
def test_connectedness_agrees_with_scipy(seed):
    observed = np.random.default_rng(seed).random((12, 12)) < 0.12
    observed |= observed.T
    n_groups, _ = connected_components(observed)
    if n_groups == 1:
        assert check_connected(observed) is None
    else:
        with pytest.raises(ValueError, match=f"into {n_groups} groups"):
            check_connected(observed)


def test_large_groups_are_abridged():
    observed = np.kron(np.eye(2), np.ones((50, 50)))
    with pytest.raises(
        ValueError, match=r"\[0, 1, 2, 3, 4, 5 and 44 more\] and \[50, "
    ):
        check_connected(observed)


def sparse_list(n_subjects, n_objects, n_each, seed=0):
    rng, n_pairs = np.random.default_rng(seed), n_objects * (n_objects - 1) // 2
    pairs = [rng.choice(n_pairs, n_each, replace=False) for _ in range(n_subjects)]
    i, j = (side[np.ravel(pairs)] for side in np.triu_indices(n_objects, 1))
    turned = rng.random(len(i)) < 0.5
    who, value = np.repeat(range(n_subjects), n_each), rng.integers(0, 9, len(i))
    first, second = np.where(turned, j, i), np.where(turned, i, j)
    return pd.DataFrame({"who": who, "a": first, "b": second, "value": value})


def test_a_long_list_is_held_as_a_list():
    frame = sparse_list(300, 1000, 15)
    tracemalloc.start()
    data = as_proximities(frame, kind="similarity", symmetrize=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3e6
    assert (data.n_subjects, len(data.observed(7)[0])) == (300, 15)
    assert_array_equal(data.tops, frame.groupby("who")["value"].max())
    with pytest.raises(ValueError, match="exceed the limit"):
        _ = data.values


@given(st.integers(0, 99))
def test_every_view_of_a_list_agrees_with_its_squares(seed):
    frame, squares = sparse_list(4, 7, 16, seed), np.full((4, 7, 7), np.nan)
    for who, a, b, value in frame.to_numpy():
        squares[who, [a, b], [b, a]] = value
    squares[:, range(7), range(7)] = 0
    data = as_proximities(frame.sample(frac=1, random_state=seed).sort_values("who"))
    assert_array_equal(data.values, squares)
    assert_array_equal(data.take([3, 1]).values, squares[[3, 1]])
    rows = np.array([squareform(square, checks=False) for square in squares])
    scaled = np.ma.masked_invalid(rows * [[1], [2], [3], [4]])
    assert_allclose(data.mean([1, 2, 3, 4]), scaled.mean(axis=0).filled(np.nan))
    pairs, values = data.observed(2)
    assert_array_equal(squares[2][pair_objects(pairs, 7)], values)
    hidden = np.arange(21) % 3 == 0
    assert_array_equal(
        data.without(hidden).condensed(1), np.where(hidden, np.nan, rows[1])
    )
    assert_array_equal(Proximities(rows).values, Proximities(squares).values)


def test_lists_and_matrices_of_subjects_are_matched_by_label():
    frame = framed(distances(5))
    listed = frame.iloc[::-1, ::-1].stack().reset_index()
    listed = listed[(listed.level_0 + listed.level_1).isin(["ba", "ab"]) == 0]
    data = as_proximities({"x": frame, "y": listed})
    assert_array_equal(data.square(1), changed(distances(5), np.nan, (0, 1), (1, 0)))
