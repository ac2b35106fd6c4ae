import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.spatial.distance import pdist, squareform
from sklearn.base import clone

from cvms import SMACOF
from cvms.constraints import Direction, Linear, Shape
from tests.scaling.helpers import (
    SCALES,
    assert_same_map,
    every_scale,
    simulate,
    stress_1,
)


def off_circle(points):
    design = np.column_stack([2 * points, np.ones(len(points))])
    centre = np.linalg.lstsq(design, (points**2).sum(axis=1))[0][:-1]
    return np.ptp(np.linalg.norm(points - centre, axis=1))


def off_flat(points, rank):
    return np.linalg.svd(points - points.mean(axis=0), compute_uv=False)[rank:].sum()


def letter_q(angles, along, tilt):
    """Return a ring, and a tail through its first point."""
    ring = np.column_stack([np.cos(angles), np.sin(angles)])
    return np.vstack([ring, ring[0] + np.outer(along, [np.cos(tilt), np.sin(tilt)])])


def noisy(points):
    d = pdist(points)
    return squareform(d * np.random.default_rng(0).lognormal(sigma=0.15, size=len(d)))


@every_scale
def test_linear_map_lies_in_the_span_of_its_variables(scale):
    points, D = simulate(20, 3, missing=0.1)
    Z = np.column_stack([points * [1e-6, 1, 1e6] + 3, points[:, 1], np.ones(20)])
    model = clone(SMACOF(constraint=Linear(Z), **SCALES[scale])).fit(D)
    assert off_flat(np.hstack([points, model.embedding_]), 3) < 1e-7
    assert model.stress_ == pytest.approx(stress_1(model.embedding_, D, scale))


@pytest.mark.parametrize("weighted", [False, True])
def test_direction_reaches_the_minimum_that_scipy_finds(weighted):
    points, D = simulate(12)
    W = 1 / (D + np.eye(12)) ** (2 * weighted)
    z = points @ [1, 2] + np.sin(np.arange(12))
    model = SMACOF(constraint=Direction(z), n_init=10, random_state=0).fit(D, weights=W)
    assert np.corrcoef(model.embedding_[:, 0], z)[0, 1] == pytest.approx(1)
    best = minimize(
        lambda p: stress_1(np.column_stack([z, p]), D, weights=W), points @ [2, -1]
    )
    assert model.stress_ < best.fun + 1e-5


def test_direction_frees_objects_without_a_value_and_matches_labels():
    points, D = simulate(8, noise=0)
    names = list("abcdefgh")
    z = pd.Series(points @ [1, -1], names).drop("c").reindex(names[::-1])
    model = SMACOF(constraint=Direction(z)).fit(pd.DataFrame(D, names, names))
    assert_same_map(model.embedding_, points, 1e-4)


@pytest.mark.parametrize("n_components", [2, 3])
def test_a_q_whose_ring_and_tail_share_a_point(n_components):
    truth = np.concatenate([np.linspace(0, 5.6, 12), [-0.6, -0.3, 0.4, 0.8, 0.3]])
    D = noisy(letter_q(truth[:12], truth[12:16], truth[16]))
    ring, tail = list(range(12)), [0, 12, 13, 14, 15]
    model = SMACOF(n_components, constraint=Shape([ring], [tail])).fit(D)
    assert (
        off_circle(model.embedding_[ring]) + off_flat(model.embedding_[ring], 2) < 1e-7
    )
    assert off_flat(model.embedding_[tail], 1) < 1e-7
    best = minimize(lambda p: stress_1(letter_q(p[:12], p[12:16], p[16]), D), truth)
    assert model.stress_ < best.fun + 1e-4


def test_points_are_named_by_label_or_by_position():
    _, D = simulate(7)
    expected = SMACOF(constraint=Shape(circles=[[0, 1, 2, 3, 4]])).fit_transform(D)
    assert off_circle(expected[:5]) < 1e-9
    for labels, points in [
        (list("abcdefg"), list("abcde")),
        (list("abcdefg"), range(5)),
        (range(1, 8), range(1, 6)),
    ]:
        model = SMACOF(constraint=Shape(circles=[points]))
        assert_same_map(model.fit_transform(pd.DataFrame(D, labels, labels)), expected)


def test_a_circle_through_points_on_a_line_stays_finite():
    D = pdist(np.arange(6.0)[:, None])
    assert SMACOF(constraint=Shape(circles=[range(6)])).fit(D).stress_ < 0.01


@pytest.mark.parametrize(
    ("constraint", "message"),
    [
        (Linear(np.eye(4)), "a row for each of the 5 objects"),
        (Linear([1, 2, 3, 4, np.nan]), "missing or infinite"),
        (Direction([2] * 5), "the same for all objects"),
        (Direction([np.nan] * 5), "the same for all objects"),
        (Direction(np.eye(5)), "one variable"),
        (Shape(), "at least 3 points"),
        (Shape(lines=[0, 1, 2]), "a list of at least 3 points for each figure"),
        (Shape(lines=[[0, 1, 5]]), "names 5"),
        (Shape(circles=[[0, 1, 2, 3]]), "n_components of at least 2"),
    ],
)
def test_bad_constraints_are_explained(constraint, message):
    with pytest.raises(ValueError, match=message):
        SMACOF(1, constraint=constraint).fit(simulate(5)[1])
