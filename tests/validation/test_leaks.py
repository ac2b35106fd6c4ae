"""Changing held-out values changes nothing that a map is fitted to."""

import numpy as np
import pytest
from scipy.spatial.distance import squareform
from sklearn.decomposition import PCA

from cvms import INDSCAL, SMACOF, CorrespondenceAnalysis, OrderHypothesisValidator
from tests.validation.simulated import TABLE, features, subjects


@pytest.fixture
def fits(monkeypatch):
    """Return a function that validates, and lists each fit's input and map."""

    def run(model, X, groups=None, **options):
        seen, original = [], type(model).fit_transform

        def spy(self, data):
            seen.append(
                (
                    np.array(data.values if hasattr(data, "labels") else data),
                    original(self, data),
                )
            )
            return seen[-1][1]

        with monkeypatch.context() as patch:
            patch.setattr(type(model), "fit_transform", spy)
            validator = OrderHypothesisValidator(
                model, refit=False, n_permutations=1, random_state=0, **options
            )
            return seen, validator.fit(X, groups=groups).best_score_

    return run


def assert_same_fits(first, second):
    np.testing.assert_equal(first[0], second[0])
    assert len(first[0]) == 1
    assert first[1] != second[1]


@pytest.mark.parametrize("kind", ["dissimilarity", "similarity"])
@pytest.mark.parametrize(
    "model", [SMACOF(), INDSCAL(), CorrespondenceAnalysis(input="dissimilarity")]
)
def test_subjects(fits, model, kind):
    stack = subjects()
    stack[0, 1, 2] = stack[0, 2, 1] = np.nan
    if kind == "similarity":
        stack = np.where(np.eye(15), np.nan, 9 - stack)
    changed = np.concatenate([stack[:4], 50 * stack[4:] ** 2])
    options = {"input": kind, "cv": [([0, 1, 2, 3], [4, 5])]}
    assert_same_fits(fits(model, stack, **options), fits(model, changed, **options))


@pytest.mark.parametrize("kind", ["dissimilarity", "similarity"])
@pytest.mark.parametrize("scale", ["ratio", "ordinal"])
def test_pairs(fits, kind, scale):
    values, model = squareform(subjects()[0]), SMACOF(scale=scale, n_init=1)
    test = np.arange(0, 105, 4)
    changed = values.copy()
    changed[test] = 100 + values[test][::-1]
    options = {"input": kind, "cv": [(np.delete(np.arange(105), test), test)]}
    assert_same_fits(fits(model, values, **options), fits(model, changed, **options))


def test_pairs_are_hidden_from_every_subject_and_from_their_scaling():
    stack, validator = subjects(), OrderHypothesisValidator()
    split = validator._design(stack).split("auto", 0, quick=True)[0]
    hidden = squareform(np.isin(range(105), split[0]))
    changed = np.where(hidden, stack * np.linspace(0.5, 1, 6)[:, None, None], stack)
    before, after = (validator._design(X).fold(split, 0) for X in (stack, changed))
    np.testing.assert_equal(after.data.values, before.data.values)
    np.testing.assert_equal(after.mean, before.mean)


def test_hidden_cells_play_no_part_in_a_fit():
    table = np.random.default_rng(0).poisson(3, (15, 12))
    validator = OrderHypothesisValidator(input="counts")
    split = validator._design(table).split("auto", 0, quick=True)[0]
    changed = table.copy()
    changed.flat[split[0]] += 50
    before, after = (validator._design(X).fold(split, 0) for X in (table, changed))
    np.testing.assert_equal(after.counts.values, before.counts.values)


@pytest.mark.parametrize("model", [PCA(2), SMACOF()])
def test_features(fits, model):
    X = features()
    changed = np.vstack([X[:30], X[30:] ** 3])
    options = {"input": "features", "cv": [(np.arange(30), np.arange(30, 40))]}
    assert_same_fits(fits(model, X, **options), fits(model, changed, **options))


def test_counts_are_halved(fits):
    tables = [
        data for data, _ in fits(CorrespondenceAnalysis(), TABLE, input="counts")[0]
    ]
    assert [table.sum() for table in tables] == [TABLE.sum() // 2] * 10
    assert all((table <= TABLE).all() for table in tables)
    assert len({table.tobytes() for table in tables}) == 10


def test_every_pair_is_held_out_once_a_repeat_and_every_object_evenly(fits):
    hidden = np.isnan(
        [data[0] for data, _ in fits(SMACOF(n_init=1), subjects(20)[0])[0]]
    )
    np.testing.assert_array_equal(hidden.sum(axis=0), 2 - 2 * np.eye(20))
    assert hidden.sum(axis=2).max() <= 5


def test_groups_keep_a_persons_repeats_together(fits):
    stack = subjects(n_subjects=3).repeat(2, axis=0)
    seen, _ = fits(INDSCAL(), stack, groups=list("aabbcc"), normalize=False, cv=5)
    assert len(seen) == 3
    for data, _ in seen:
        np.testing.assert_array_equal(data[0::2], data[1::2])
