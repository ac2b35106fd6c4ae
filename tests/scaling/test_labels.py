"""Whatever describes the objects finds them by label, in every container."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist, squareform

from cvms import INDSCAL, SMACOF
from cvms.constraints import Direction, Linear
from cvms.scaling import match

NAMES = list("abcdefgh")
POINTS = pd.DataFrame(np.random.default_rng(0).normal(size=(8, 2)), NAMES, ["x", "y"])
D = pd.DataFrame(squareform(pdist(POINTS)), NAMES, NAMES)


def as_polars(frame):
    return pl.DataFrame(frame.reset_index().to_dict("list"))


containers = pytest.mark.parametrize(
    "container", [pd.DataFrame, pd.DataFrame.reset_index, as_polars]
)


@containers
def test_variables_may_be_reordered_and_cover_more_objects(container):
    model = SMACOF(constraint=Linear(container(POINTS[::-1]))).fit(D.iloc[:6, :6])
    assert_allclose(pdist(model.embedding_), pdist(POINTS[:6]), atol=1e-4)


@containers
def test_new_objects_find_their_columns(container):
    model = SMACOF().fit(D.iloc[:6, :6])
    placed = model.transform(container(D.iloc[6:, ::-1]))
    assert_allclose(pdist([*model.embedding_, *placed]), pdist(POINTS), atol=1e-5)


@containers
def test_weights_find_their_pairs(container):
    found = SMACOF().fit(D**2, weights=container(D.iloc[::-1]))
    assert found.stress_ == SMACOF().fit(D**2, weights=D.to_numpy()).stress_


@containers
def test_a_frame_is_matched_by_label(container):
    found = match(container(POINTS[::-1]), SMACOF().fit(D))
    assert_allclose(found, POINTS[::-1], atol=1e-6)


def test_a_dict_and_a_fitted_map_have_labels():
    direction = Direction(dict(POINTS["x"][::-1]))
    assert repr(direction) == "Direction(8 values)"
    assert SMACOF(constraint=direction).fit(D).stress_ < 1e-4
    first = SMACOF().fit(D)
    second = SMACOF(init=first).fit(D.iloc[::-1, ::-1])
    assert_allclose(second.embedding_[::-1], first.embedding_, atol=1e-6)


def test_a_column_of_categories_is_not_taken_for_labels():
    Z = pd.DataFrame({"kind": list("uv" * 4), "x": range(8)})
    with pytest.raises(ValueError, match="Z must hold numbers"):
        SMACOF(constraint=Linear(Z)).fit(D.to_numpy())


def test_one_triangle_of_weights_is_enough():
    found = SMACOF().fit(D**2, weights=np.where(np.tri(8), D, np.nan))
    assert found.stress_ == SMACOF().fit(D**2, weights=D).stress_


def test_subjects_have_their_own_weights_in_any_form():
    stack, W = {"p": D**2, "q": D**0.5}, [D.to_numpy(), 1 + D.to_numpy() ** 3]
    expected = INDSCAL().fit(stack, weights=np.array(W)).stress_
    for weights in {"q": W[1], "p": W[0]}, [squareform(w, checks=False) for w in W]:
        assert INDSCAL().fit(stack, weights=weights).stress_ == expected
    with pytest.raises(ValueError, match="'q' has no weights"):
        INDSCAL().fit(stack, weights={"p": D})


def test_maps_without_a_common_point_are_refused():
    with pytest.raises(ValueError, match="No object has a place in both"):
        match(POINTS, POINTS * np.nan)
