import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import isotonic_regression
from scipy.spatial.distance import pdist, squareform
from sklearn.decomposition import PCA, KernelPCA
from sklearn.manifold import MDS, ClassicalMDS
from sklearn.model_selection import KFold, ShuffleSplit, cross_val_score
from sklearn.pipeline import make_pipeline

from cvms import (
    INDSCAL,
    SMACOF,
    CorrespondenceAnalysis,
    OrderHypothesis,
    OrderHypothesisValidator,
    order_test,
)
from cvms.constraints import Direction, Shape
from cvms.proximity import _proximities
from tests.validation.simulated import cloud, judgements, subjects

NAMES = list("abcdefghijklmno")


def words(validator):
    return " ".join(validator.verdict_.split())


def validate(X, *args, groups=None, **options):
    validator = OrderHypothesisValidator(*args, **{"random_state": 0} | options)
    return validator.fit(X, groups=groups)


@pytest.mark.parametrize("n_dimensions", [1, 2, 3])
@pytest.mark.parametrize("size", [(20, 10, 0.7), (30, 1, 0.3)])
def test_finds_the_true_dimension(size, n_dimensions):
    for seed in range(2):
        validator = validate(subjects(*size, n_dimensions, seed), n_permutations=39)
        assert validator.embedding_.shape[1] == validator.dimensions_[0] == n_dimensions
        assert validator.structure_ == "map"


def test_a_saturating_scale_does_not_invent_dimensions():
    ratings = 4 * np.tanh(pdist(cloud(20)) / 2)
    stack = [
        squareform(ratings + row)
        for row in np.random.default_rng(0).random((10, 190)) / 2
    ]
    assert validate(stack).dimensions_ == (2, 2)
    ratio = validate(stack, param_grid={"scale": ["ratio"]})
    assert ratio.best_params_["n_components"] > 2


def test_ones_own_estimator_gets_the_same_procedure():
    own = validate(
        subjects(), SMACOF(scale="smooth"), {"n_components": [1, 2, 3, 4, 5]}
    )
    np.testing.assert_array_equal(
        own.summary_["e_bar_squared"], validate(subjects()).summary_["e_bar_squared"]
    )
    alone = validate(subjects(), SMACOF())
    assert alone.dimensions_ == (1, None)
    assert "only one number of dimensions was tried" in words(alone)


@pytest.mark.parametrize(
    ("file", "kind"),
    [
        ("uscities", "dissimilarity"),
        ("eurodist", "dissimilarity"),
        ("ekman_similarity", "similarity"),
    ],
)
def test_classic_matrices_are_planes(shared, file, kind):
    D = pd.read_csv(shared / f"data/proximity/{file}.csv", index_col=0)
    validator = validate(D, input=kind)
    assert (validator.dimensions_, validator.pvalue_) == ((2, 2), 0.001)
    assert "The data support 2 dimensions" in words(validator)
    assert "(p ≤ 0.001)" in validator.verdict_
    assert "good enough to publish" in words(validator)


def test_wishs_nations_are_no_noise(shared):
    S = pd.read_csv(shared / "data/proximity/wish_similarity.csv", index_col=0)
    validator = validate(S, input="similarity")
    assert 0.005 < validator.pvalue_ < 0.05
    assert validator.dimensions_[0] != validator.dimensions_[1]
    assert "give them as similarities" in words(validate(S, refit=False))


def test_helms_colours_have_two_dimensions(shared):
    frame = pd.read_csv(shared / "data/proximity/helm_colours.csv")
    people = [name.rstrip("ab") for name in frame["subject"].unique()]
    validator = validate(frame, groups=people)
    assert validator.dimensions_ == (2, 2)
    assert validator.pvalue_ == validator.agreement_pvalue_ == 0.001
    assert validator.labels_[:3] == ("RPur", "Red", "Yel")
    assert validator.hypothesis_.labels == validator.best_estimator_.labels_


def test_groups_by_matrix_by_subject_or_by_row():
    rows = [
        (f"s{k}", NAMES[i], NAMES[j], D[i, j])
        for k, D in enumerate(subjects())
        for i, j in zip(*np.triu_indices(15, 1), strict=True)
    ]
    frame, people = pd.DataFrame(rows), {f"s{k}": "abcabc"[k] for k in range(5, -1, -1)}
    expected = validate(frame, SMACOF(), groups=list("abcabc"), cv=5)
    assert expected.n_splits_ == 3
    for groups in (people, pd.Series(people), frame[0].map(people)):
        assert (
            validate(frame, SMACOF(), groups=groups, cv=5).best_score_
            == expected.best_score_
        )
    with pytest.raises(ValueError, match="rows of one subject"):
        validate(frame, groups=frame[1])
    with pytest.raises(ValueError, match="no label for subject 's1'"):
        validate(frame, groups={"s0": "a"})


def test_similarities(shared):
    ekman = pd.read_csv(shared / "data/proximity/ekman_similarity.csv", index_col=0)
    validator = validate(ekman, input="similarity")
    assert validator.best_params_ == {"n_components": 2, "scale": "smooth"}
    np.testing.assert_allclose(validator.dissimilarities_, 1 - ekman)
    placed = validator.transform(ekman.iloc[:3, ::-1])
    np.testing.assert_allclose(placed, validator.embedding_[:3], atol=0.02)
    with pytest.raises(ValueError, match="input='similarity'"):
        validate(ekman)


def test_scores_equal_a_plain_loop():
    stack, model = subjects(n_objects=16), ClassicalMDS(metric="precomputed")
    rows = np.array([squareform(matrix) for matrix in stack])
    rows /= np.sqrt((rows**2).mean(axis=1, keepdims=True))
    results = validate(stack, model, cv=KFold(3)).cv_results_
    for i, (train, test) in enumerate(KFold(3).split(rows)):
        order = pdist(model.fit_transform(squareform(rows[train].mean(0)))).argsort()
        means = rows[test][:, order].reshape(2, 20, 6).mean(axis=(0, 2))
        expected = isotonic_regression(means).x.var() / rows[test].var()
        assert results[f"split{i}_test_score"][0] == pytest.approx(expected)


def test_the_pooled_score_equals_a_plain_loop():
    values, folds = squareform(subjects(16)[0]), KFold(4, shuffle=True, random_state=0)
    predicted = np.empty(120)
    for _, test in folds.split(values):
        d = pdist(
            SMACOF(n_init=5, random_state=0).fit_transform(
                np.where(np.isin(range(120), test), np.nan, values)
            )
        )
        predicted[test] = d[test] / np.sqrt(np.mean(d**2))
    means = values[predicted.argsort()].reshape(20, 6).mean(axis=1)
    expected = isotonic_regression(means).x.var() / values.var()
    found = validate(values, SMACOF(n_init=5, random_state=0), cv=folds).best_score_
    assert found == pytest.approx(expected)


def test_a_map_scores_alike_alone_and_beside_others():
    D = subjects(20, 1, 0.6)
    alone, beside = (
        validate(D, None, {"n_components": sizes}, refit=False, n_permutations=1)
        for sizes in ([2], [1, 2, 3])
    )
    scores = beside.cv_results_["mean_test_score"]
    assert alone.best_score_ == pytest.approx(scores[1], abs=0.01)


def test_no_seed_or_order_of_the_objects_changes_the_default_scores():
    D, order = subjects(13, 1, 0.6)[0], np.random.default_rng(0).permutation(13)
    options = {"refit": False, "n_permutations": 1}
    first = validate(D, **options).cv_results_["mean_test_score"]
    moved = validate(D[np.ix_(order, order)], random_state=1, **options)
    np.testing.assert_allclose(moved.cv_results_["mean_test_score"], first, atol=0.01)


def test_an_integer_cv_holds_out_subjects():
    validator = validate(subjects(20, 3), cv=5)
    assert (validator.n_splits_, validator.best_params_["n_components"]) == (3, 2)
    assert "held-out subjects" in words(validator)


def clusters(seed):
    return np.repeat([[0, 0], [10, 0]], 12, axis=0) + cloud(24, seed=seed)


def tightness(points):
    return pdist(points[:12]).mean() / pdist(points).mean()


@pytest.mark.parametrize("n_subjects", [1, 8])
def test_the_default_keeps_the_members_of_clusters_apart(n_subjects):
    for seed in range(2):
        stack = judgements(clusters(seed), n_subjects, 0.3, seed)
        assert tightness(validate(stack, n_permutations=1).embedding_) > 0.1


def test_a_collapsed_map_that_was_asked_for_comes_with_a_caveat():
    stack = judgements(clusters(0), 8, 0.3)
    assert "collapsed" in validate(stack, SMACOF(scale="ordinal")).verdict_
    assert "collapsed" not in validate(stack, SMACOF()).verdict_


def test_objects_that_really_coincide_are_no_collapse():
    twins = np.repeat(cloud(5), 3, axis=0)
    assert "collapsed" not in validate(pdist(twins), SMACOF()).verdict_


def test_every_method_of_the_paper_can_compete():
    angles = np.linspace(0, 2 * np.pi, 15, endpoint=False)
    circle = 2 * np.column_stack([np.cos(angles), np.sin(angles)])
    stack = [pd.DataFrame(D, NAMES, NAMES) for D in judgements(circle, 6, 0.3)]
    methods = {
        "correspondence": CorrespondenceAnalysis(),
        "classical": ClassicalMDS(metric="precomputed"),
        "sklearn": MDS(metric="precomputed", init="classical_mds", n_init=1),
        "indscal": INDSCAL(),
        "ordinal": SMACOF(scale="ordinal"),
        "circle": SMACOF(constraint=Shape(circles=[NAMES])),
        "direction": SMACOF(constraint=Direction(np.arange(15) % 4)),
    }
    hypotheses = {
        "truth": OrderHypothesis.from_configuration(circle[::-1], labels=NAMES[::-1]),
        "random": OrderHypothesis.random(15, random_state=0),
    }
    validator = validate(stack, methods, hypotheses=hypotheses)
    summary = validator.summary_
    assert list(summary.index) == [*methods, *hypotheses, "tree", "remoteness"]
    assert (
        summary["e_bar_squared"].drop(["direction", "random", "tree", "remoteness"])
        > 0.85
    ).all()
    assert (summary.loc[["direction", "random"], "pvalue_vs_best"] < 0.01).all()
    assert (
        summary.loc["truth", "pvalue"] == 0.001 < 0.05 < summary.loc["random", "pvalue"]
    )
    assert methods["correspondence"].input == "counts"
    assert summary["chosen"].idxmax() == validator.best_params_["estimator"] in methods
    assert len(validator.cv_results_["params"]) == len(methods)


def test_a_grid_applies_to_each_named_estimator():
    methods = {"classical": ClassicalMDS(metric="precomputed"), "ratio": SMACOF()}
    validator = validate(subjects(), methods, {"n_components": [1, 2, 3]})
    assert validator.summary_.index[1] == "classical: n_components=2"
    assert validator.selection_.table["complexity"].tolist() == [1, 2, 3]
    assert validator.best_params_["n_components"] == 2


def test_the_papers_single_half_split():
    half = ShuffleSplit(1, test_size=0.5, random_state=0)
    with pytest.raises(ValueError, match='strategy="best"'):
        validate(subjects(), cv=half)
    validator = validate(subjects(), cv=half, strategy="best")
    assert validator.pvalue_ == 0.001
    assert validator.best_score_ == validator.held_out_.result.statistic


@pytest.mark.parametrize(
    ("model", "n_subjects", "message"),
    [
        (MDS(), 4, r"MDS\(metric='precomputed'\)"),
        (ClassicalMDS(), 4, r"ClassicalMDS\(metric='precomputed'\)"),
        (PCA(2), 4, "input='features'"),
        (KernelPCA(2, kernel="precomputed"), 4, "does not take dissimilarities"),
        (ClassicalMDS(metric="precomputed"), 1, "does not accept NaN; use SMACOF"),
    ],
)
def test_an_estimator_that_would_misread_the_input_is_refused(
    model, n_subjects, message
):
    with pytest.raises(ValueError, match=message):
        validate(subjects(n_subjects=n_subjects), model)


@settings(max_examples=5)
@given(st.permutations(range(15)), st.floats(1e-6, 1e6))
def test_object_order_and_units_change_nothing(order, unit):
    stack, grid = subjects(), {"n_components": [2, 3]}
    plain = validate(stack, None, grid, cv=3)
    moved = validate(unit * stack[:, order][:, :, order], None, grid, cv=3)
    assert (moved.best_params_, moved.pvalue_) == (plain.best_params_, plain.pvalue_)
    scores = (each.cv_results_["mean_test_score"] for each in (moved, plain))
    np.testing.assert_allclose(*scores, atol=1e-3)
    expected = pdist(plain.embedding_[order])
    np.testing.assert_allclose(pdist(moved.embedding_) / unit, expected, atol=1e-2)


def test_subjects_are_matched_by_label_and_freed_of_their_own_scale():
    rng, stack = np.random.default_rng(0), subjects()
    frames = [pd.DataFrame(D * 10**i, NAMES, NAMES) for i, D in enumerate(stack)]
    orders = [NAMES] + [rng.permutation(NAMES) for _ in frames[1:]]
    shuffled = [f.loc[order, order] for f, order in zip(frames, orders, strict=True)]
    expected = validate(stack, SMACOF()).best_score_
    assert validate(shuffled, SMACOF()).best_score_ == pytest.approx(expected)
    assert validate(shuffled, SMACOF(), normalize=False).best_score_ < expected - 0.01


def test_a_subject_who_saw_only_close_pairs_does_not_stretch_them():
    truth = squareform(pdist(cloud(15)))
    close = np.where(truth < 1.5, truth, np.nan)
    found = validate([truth, 2 * truth, truth, close, 3 * close]).dissimilarities_
    np.testing.assert_allclose(found / found.max(), truth / truth.max(), atol=1e-6)


def test_a_sparse_matrix_stays_connected_in_every_fold():
    D = subjects(20, 1, 0.05)[0]
    D[0, 2:] = D[2:, 0] = np.nan  # one pair alone ties object 0 to the rest
    validator = validate(D, SMACOF())
    assert validator.best_score_ > 0.9
    assert validator.summary_["n_observations"].iloc[0] == pytest.approx(171)
    D[0, 1] = D[1, 0] = np.nan
    with pytest.raises(ValueError, match=r"2 groups.*\[0\]"):
        validate(D)


def test_an_object_that_only_one_subject_judged():
    stack = subjects()
    stack[1:, 0, 1:] = stack[1:, 1:, 0] = np.nan
    validator = validate(stack)
    assert validator.best_params_["n_components"] == 2
    assert np.isfinite(validator.embedding_).all()


def test_few_objects_get_fewer_dimensions_and_classes():
    validator = validate(subjects(6, 1))
    assert validator.cv_results_["param_n_components"].max() == 3
    assert (validator.summary_["n_classes"] <= 5).all()
    assert validate(subjects(4, 10)).cv_results_["param_n_components"].max() == 2


def test_a_fine_hypothesis_is_coarsened_to_the_held_out_data():
    fine = OrderHypothesis.from_configuration(cloud(15), n_classes=105)
    summary = validate(subjects()[0], SMACOF(), hypotheses={"fine": fine}).summary_
    assert summary.loc["fine", "n_classes"] == 105 // 3


def test_score_and_transform_take_fresh_data():
    stack = subjects(n_subjects=8)
    frames = [pd.DataFrame(D, NAMES, NAMES) for D in stack]
    validator = validate(frames[:6])
    expected = order_test(validator.hypothesis_, stack[6:]).statistic
    backwards = [frame.iloc[::-1, ::-1] for frame in frames[6:]]
    assert validator.score(backwards) == pytest.approx(expected)
    placed = validator.transform(validator.dissimilarities_[:3])
    np.testing.assert_allclose(placed, validator.embedding_[:3], atol=0.05)
    assert (cross_val_score(validator, stack, cv=2) > 0.8).all()


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (np.ones(45), {}, "are equal"),
        (np.arange(10.0), {}, "at least 12 observed pairs"),
        (subjects(2, 9), {}, "at least 3 objects"),
        (subjects(3, 2), {}, "at least 6 held-out"),
        (subjects(), {"groups": [1, 2]}, "each of the 6 matrices"),
        (subjects(), {"groups": [1] * 6, "cv": 5}, "in one group"),
        (subjects()[0], {"groups": range(15)}, "holds out pairs"),
        (subjects()[0] + np.tri(15, k=-1), {}, "not symmetric"),
        (np.arange(560).reshape(20, 28) % 7, {}, r"input='counts'.*pass a list"),
        (subjects()[0], {"input": "similarity"}, "upside down.*'dissimilarity'"),
        (-subjects(), {}, "Negative values"),
        (subjects(), {"metric": "braycurtis"}, "metric= needs input='features'"),
    ],
)
def test_bad_data(X, options, message):
    with pytest.raises(ValueError, match=message):
        validate(X, **options)


def test_a_crowd_in_which_each_person_judges_one_pair():
    rng, distances = np.random.default_rng(0), pdist(cloud(12))
    rows = np.full((400, 66), np.nan)
    pairs = rng.permutation(400) % 66
    rows[range(400), pairs] = abs(rng.normal(distances[pairs], 0.3))
    validator = validate([squareform(row) for row in rows])
    assert validator.best_params_["n_components"] == 2
    assert validator.best_score_ > 0.8


def test_the_verdict_says_when_the_test_had_no_chance():
    assert "With only 4 objects" in words(validate(subjects(4, 10)))
    assert "only 9 permutations" in words(validate(subjects(), n_permutations=9))


@pytest.mark.parametrize("unit", [1e-200, 1e200])
@pytest.mark.parametrize(
    ("n_subjects", "normalize"), [(1, True), (4, True), (4, False)]
)
def test_extreme_units_change_nothing(unit, n_subjects, normalize):
    stack, truth = (
        subjects(12, n_subjects),
        OrderHypothesis.from_configuration(unit * cloud(12)),
    )
    options = {
        "hypotheses": {"truth": truth},
        "normalize": normalize,
        "n_permutations": 99,
    }
    plain, extreme = (validate(X, SMACOF(), **options) for X in (stack, unit * stack))
    assert extreme.verdict_ == plain.verdict_
    columns = ["e_bar_squared", "pvalue"]
    np.testing.assert_allclose(extreme.summary_[columns], plain.summary_[columns], 1e-4)
    assert extreme.score(unit * stack) == pytest.approx(plain.score(stack))


def test_similarities_given_as_dissimilarities_are_stopped():
    ratings = [np.round(8 - squareform(D)) for D in subjects(12, 4)]
    with pytest.raises(ValueError, match=r"upside down.*input='similarity'"):
        validate(ratings)
    assert validate(ratings, input="similarity").best_params_["n_components"] == 2


def test_a_pipeline_passes_on_what_its_map_takes():
    frames = [pd.DataFrame(D, NAMES, NAMES) for D in subjects()]
    backwards = pd.Series(cloud(15)[:, 0], NAMES)[::-1]
    for model in (SMACOF(constraint=Direction(backwards)), INDSCAL()):
        bare, piped = (validate(frames, m, cv=2) for m in (model, make_pipeline(model)))
        assert piped.best_score_ == pytest.approx(bare.best_score_)
        np.testing.assert_allclose(piped.embedding_, bare.embedding_)
    assert len(piped.best_estimator_[-1].subject_weights_) == 6


def test_the_data_are_checked_once(monkeypatch):
    calls, read = [], _proximities.read_subjects
    monkeypatch.setattr(
        _proximities, "read_subjects", lambda *a: calls.append(1) or read(*a)
    )
    validate(subjects(), {"one": SMACOF(n_init=1), "each": INDSCAL()}, cv=2)
    validate(subjects(), param_grid={"n_components": [1, 2]})
    assert len(calls) == 2


def test_a_sparse_list_is_never_held_dense():
    rng, points = np.random.default_rng(0), cloud(100)
    first = rng.integers(100, size=(1000, 1))
    second = (
        first + [rng.choice(99, 10, replace=False) + 1 for _ in range(1000)]
    ) % 100
    values = abs(
        rng.normal(np.linalg.norm(points[first] - points[second], axis=2), 0.2)
    )
    columns = (
        np.arange(1000).repeat(10),
        first.repeat(10),
        second.ravel(),
        values.ravel(),
    )
    frame = pd.DataFrame(
        dict(zip(["subject", "a", "b", "value"], columns, strict=True))
    )
    options = {"param_grid": {"n_components": [1, 2]}, "n_permutations": 19}
    validate(subjects(), **options)  # so that compiling is not measured
    tracemalloc.start()
    validator = validate(frame, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert validator.best_params_["n_components"] == 2
    assert peak < 1000 * 4950 * 8
