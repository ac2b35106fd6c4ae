"""What a map can carry besides its points."""

from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist

from cvms import INDSCAL, SMACOF, MapBootstrap, fit_variables, weighted_averages
from cvms.plotting import MapDisplay, SubjectWeightsDisplay

POINTS = np.random.default_rng(0).normal(size=(12, 2))
MAP = SimpleNamespace(embedding_=POINTS, labels_=tuple("abcdefghijkl"))
KNOWN = pd.DataFrame({"x": POINTS[:, 0], "use": ["$y$", "_z"] * 6}, list(MAP.labels_))
SUBJECTS = {k: pdist(POINTS * [1, 1 + k]) for k in range(1, 6)}


@pytest.fixture
def ax():
    return Figure((5, 3.8)).subplots()


def rims(ax):
    areas = (each for each in ax.collections if isinstance(each, PolyCollection))
    return [path.vertices for each in areas for path in each.get_paths()]


def test_groups_are_matched_by_label_and_outlined(ax):
    MapDisplay.from_estimator(MAP, color=KNOWN["use"][::-1], outline="hull", ax=ax)
    assert [text.get_text() for text in ax.get_legend().texts] == [r"\$y\$", "_z"]
    assert_allclose(ax.collections[0].get_offsets(), POINTS[::2])
    assert_allclose(np.ptp(rims(ax)[1], axis=0), np.ptp(POINTS[1::2], axis=0))


def test_a_number_gets_a_colour_bar_and_a_gap_is_still_drawn(ax):
    MapDisplay.from_estimator(MAP, color=KNOWN["x"].mask(KNOWN.index == "a"), ax=ax)
    assert ax.figure.axes[1].get_ylabel() == "x"
    assert_allclose(ax.collections[1].get_offsets(), POINTS[:1])


@pytest.mark.parametrize("size", [1, 2])
def test_arrows_centres_and_columns_are_named(ax, size):
    model = SimpleNamespace(embedding_=POINTS[:, :size], labels_=MAP.labels_)
    fit = fit_variables(model, KNOWN, random_state=0)
    reed = weighted_averages(model, pd.DataFrame({"reed": range(12)}))
    options = {"labels": False, "variables": fit, "columns": reed}
    MapDisplay.from_estimator(model, **options, max_pvalue=0.001, ax=ax)
    assert [text.get_text() for text in ax.texts] == ["x", "reed"]
    assert ax.texts[0].xy[0] > POINTS[:, 0].mean() + 1
    MapDisplay.from_estimator(model, **options, ax=ax)
    assert "use: _z" in [text.get_text() for text in ax.texts]


def test_confidence_ellipses_are_drawn_as_computed(ax):
    model = MapBootstrap(SMACOF(3), n_resamples=20, random_state=0).fit(SUBJECTS)
    MapDisplay.from_estimator(model, dimensions=(1, 0), level=0.8, ax=ax)
    offsets = rims(ax)[3] - model.embedding_[3, [1, 0]]
    inverse = np.linalg.inv(model.ellipses(0.8, (1, 0))[3])
    assert_allclose(np.einsum("ij,jk,ik->i", offsets, inverse, offsets), 1)


def test_a_crowded_map_labels_what_finds_room(ax):
    points = np.r_[np.random.default_rng(0).normal(size=(199, 2)), [[5, 5]]]
    MapDisplay(points, [f"point {i}" for i in range(200)]).plot(ax)
    ax.figure.draw_without_rendering()
    shown = {text.get_text(): text for text in ax.texts if text.get_visible()}
    boxes = [Text.get_window_extent(text).padded(-1) for text in shown.values()]
    assert "point 199" in shown
    assert len(shown) > 10
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))


def test_subject_weights(ax):
    model = INDSCAL().fit(SUBJECTS)
    SubjectWeightsDisplay.from_estimator(model, ax=ax)
    assert_allclose(ax.collections[0].get_offsets(), model.subject_weights_)
    assert [text.get_text() for text in ax.texts] == [*"12345"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"color": KNOWN}, "one variable, not 2"),
        ({"color": KNOWN["x"], "outline": "hull"}, "needs categories"),
        ({"columns": KNOWN[["x"]]}, "fit them to this map"),
    ],
)
def test_errors_name_the_cause(ax, options, message):
    with pytest.raises(ValueError, match=message):
        MapDisplay.from_estimator(MAP, **options, ax=ax)
