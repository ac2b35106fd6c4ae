from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import pdist, squareform

from cvms import SMACOF, OrderHypothesis
from cvms.order import classify

# Heiser and Meulman (1984), Table 2: the pairs of each class.
TABLE_2 = {
    1: "12 15 16 25 26 37 48",
    2: "56",
    3: "49",
    4: "27 36 67 89",
    5: "13 17 18 23 28 38 46 57 68 78",
    6: "14 24 34 35 47 58",
    7: "45",
    8: "19 29 39 69 79",
    9: "59",
}
POINTS = np.random.default_rng(0).normal(size=(16, 2))


def test_table_1_turns_into_table_2(shared):
    table = pd.read_csv(
        shared / "data/proximity/heiser_meulman_table1.csv", index_col=0
    )
    hypothesis = OrderHypothesis.from_classes(table)
    np.testing.assert_array_equal(hypothesis.classes, table)
    found = {
        k: " ".join(f"{a}{b}" for a, b in rows[["object_a", "object_b"]].to_numpy())
        for k, rows in hypothesis.to_frame().groupby("class")
    }
    assert found == TABLE_2


def test_quantile_classes_are_equal_in_size_and_follow_the_distances():
    classes = squareform(OrderHypothesis.from_configuration(POINTS).classes)
    assert np.bincount(classes).tolist() == [0] + [6] * 20
    assert (np.diff(classes[np.argsort(pdist(POINTS))]) >= 0).all()


@pytest.mark.parametrize("binning", ["quantile", "kmeans"])
@pytest.mark.parametrize("n_classes", [2, 4, 50])
def test_equal_distances_share_a_class_despite_rounding(binning, n_classes):
    angles = np.arange(12) * np.pi / 6
    clock = np.column_stack([np.cos(angles), np.sin(angles)])
    found = OrderHypothesis.from_configuration(clock, n_classes, binning)
    assert found.n_classes == min(n_classes, 6)
    np.testing.assert_array_equal(np.roll(found.classes, 1, (0, 1)), found.classes)


@given(st.lists(st.integers(0, 40), min_size=3, max_size=14), st.integers(2, 5))
def test_kmeans_classes_are_the_best_possible(values, n_classes):
    values = np.sort(values).astype(float)

    def spread(parts):
        return sum(len(part) * part.var() for part in parts)

    size = min(n_classes, len(set(values)))
    cuts = combinations(range(1, len(values)), size - 1)
    best = min(spread(np.split(values, list(cut))) for cut in cuts)
    classes = classify(values, n_classes, "kmeans")
    found = spread(values[classes == k + 1] for k in range(size))
    assert found == pytest.approx(best)


@given(
    st.permutations(range(16)),
    st.floats(1e-9, 1e9),
    st.sampled_from(["quantile", "kmeans"]),
)
def test_object_order_and_units_change_nothing(order, unit, binning):
    plain = OrderHypothesis.from_configuration(POINTS, 7, binning).classes
    moved = OrderHypothesis.from_distances(unit * pdist(POINTS[order]), 7, binning)
    np.testing.assert_array_equal(moved.classes, plain[np.ix_(order, order)])


def test_missing_distances_make_no_prediction():
    found = OrderHypothesis.from_distances([3.0, np.nan, 0.0])
    assert squareform(found.classes).tolist() == [2, 0, 1]
    assert len(found.to_frame()) == 2


def test_gaps_between_class_numbers_are_closed():
    found = OrderHypothesis.from_classes([10**9, 0, 5])
    assert squareform(found.classes).tolist() == [2, 0, 1]


def test_a_tree_has_a_class_for_each_height():
    tree = linkage([[0], [1], [5], [20]])
    found = OrderHypothesis.from_linkage(tree, labels="abcd")
    assert squareform(found.classes).tolist() == [1, 2, 3, 2, 3, 3]
    assert found.labels == tuple("abcd")


def test_clusters():
    found = OrderHypothesis.from_clusters({"a": "x", "b": "y", "c": "x", "d": None})
    assert squareform(found.classes).tolist() == [2, 1, 0, 2, 0, 0]
    assert found.labels == tuple("abcd")
    assert OrderHypothesis.from_clusters([0, 1, 0]).labels is None


def test_random_classes_are_balanced_and_seeded():
    first, again, other = (
        OrderHypothesis.random(9, 6, random_state=seed).classes for seed in (0, 0, 1)
    )
    assert np.bincount(squareform(first)).tolist() == [0] + [6] * 6
    assert (first == again).all()
    assert (first != other).any()


def test_a_frame_labels_the_objects():
    frame = pd.DataFrame(POINTS[:3], index=list("xyz"))
    fitted = SMACOF().fit(pd.DataFrame(squareform(pdist(frame)), *[list("xyz")] * 2))
    expected = OrderHypothesis.from_configuration(POINTS[:3]).classes
    for source in (frame, frame.reset_index(), fitted):
        found = OrderHypothesis.from_configuration(source)
        assert found.labels == tuple("xyz")
        np.testing.assert_array_equal(found.classes, expected)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda H: H.from_configuration(POINTS, 1), "n_classes=1"),
        (lambda H: H.from_configuration(POINTS, binning="even"), "'quantile' or"),
        (lambda H: H.from_configuration(POINTS, labels="ab"), "one label each"),
        (lambda H: H.from_configuration([[0], [np.inf]]), "finite coordinates"),
        (lambda H: H.from_classes([1, 1.5, 2]), "from_distances"),
        (lambda H: H.from_classes([[0, 1], [2, 0]]), "not symmetric"),
        (lambda H: H.random(10**6), "2 to 10,000 objects"),
    ],
)
def test_bad_input(build, message):
    with pytest.raises(ValueError, match=message):
        build(OrderHypothesis)
