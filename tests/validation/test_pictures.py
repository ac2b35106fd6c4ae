"""Pictures of tables, fitted to some columns and scored on the others."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import isotonic_regression
from scipy.spatial.distance import cdist
from scipy.stats import ortho_group, rankdata
from sklearn.base import BaseEstimator
from sklearn.datasets import load_digits, make_blobs, make_s_curve, make_swiss_roll
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE, Isomap
from sklearn.metrics import roc_auc_score

from cvms import OrderHypothesisValidator
from cvms.validation._columns import originals
from cvms.validation._neighbours import Neighbourhoods
from tests.validation.simulated import cloud, subjects

DIGITS = load_digits().data[:200]


def validate(model, X, **options):
    options = {"input": "features", "random_state": 0, "n_permutations": 39} | options
    return OrderHypothesisValidator(model, **options).fit(X)


def words(validator):
    return " ".join(validator.verdict_.split())


def plane(n, n_columns=20, noise=0.1):
    signal = cloud(n) @ ortho_group.rvs(n_columns, random_state=0)[:2]
    return np.random.default_rng(0).normal(signal, noise)


class Spoilt(BaseEstimator):
    """PCA, with a share of the rows in each other's places."""

    def __init__(self, share=0.0):
        self.share = share

    def fit(self, X):
        rng, self.embedding_ = np.random.default_rng(X.shape), PCA(2).fit_transform(X)
        self.moved_ = rng.permutation(len(X))[: round(self.share * len(X))]
        self.embedding_[self.moved_] = self.embedding_[np.roll(self.moved_, 1)]
        return self


def test_the_score_is_a_weighted_isotonic_regression_of_log_ranks():
    points, rows = cloud(128), np.arange(128)
    noisy = points + 0.3 * cloud(128, seed=1)
    drawn, held_out = cdist(points, points), cdist(noisy, noisy)
    part = Neighbourhoods(0, rows, rows, held_out, drawn)
    x, y = (rankdata(D, axis=1)[D > 0] - 1 for D in (drawn, held_out))
    classes, y = np.log2(x).astype(int), np.log(y)
    means = [y[classes == k].mean() for k in range(7)]
    variance = np.cov(y, aweights=0.5**classes, ddof=0)
    expected = isotonic_regression(means).x.var() / variance
    assert part.score(part.in_map(points)) == pytest.approx(expected, abs=0.02)


def test_tsne_keeps_the_digits_and_finds_nothing_in_noise():
    methods = {"pca": PCA(2), "tsne": TSNE(perplexity=10, max_iter=300)}
    real = validate(methods, DIGITS, cv=2)
    assert real.best_params_ == {"estimator": "tsne"}
    assert real.best_score_ > 0.8 * real.ceiling_ > 0.4
    assert real.scales_["readable"].tolist()[:2] == [True, True]
    assert "of the table's repeatable structure" in words(real)
    placed = real.transform(DIGITS[:50] + 0.01)
    assert np.median(cdist(placed, real.embedding_).diagonal()) < placed.std() / 5
    shuffled = np.random.default_rng(0).permuted(DIGITS, axis=0)
    noise = validate(methods["tsne"], shuffled, cv=2)
    assert (noise.structure_, noise.scales_["readable"].any()) == ("none", False)
    assert noise.best_score_ < 0.02
    assert noise.reliability_.mean() < 0.15 < 0.7 < real.reliability_.mean()


def test_no_held_out_column_is_fitted_and_copies_stay_together():
    X = np.hstack([plane(50), 1 - plane(50)[:, :4]])
    design = OrderHypothesisValidator(input="features")._design(X)
    for train, test in design.split("auto", 0, quick=False):
        assert sorted([*train, *test]) == list(range(24))
        np.testing.assert_equal(np.isin(range(4), train), np.isin(range(20, 24), train))
        np.testing.assert_equal(design.fold((train, test), 0).X, X[:, train])


@pytest.mark.parametrize("make", [make_swiss_roll, make_s_curve])
@pytest.mark.parametrize("n_columns", [3, 20])
def test_the_unrolled_isomap_wins(make, n_columns):
    X = make(500, random_state=0)[0] @ ortho_group.rvs(n_columns, random_state=0)[:3]
    fitted = validate(
        Isomap(), X, param_grid={"n_neighbors": [6, 150]}, cv=2, refit=False
    )
    assert fitted.best_params_ == {"n_neighbors": 6}


def test_the_dimension_is_chosen_and_wide_maps_hold_out_rows():
    X = np.random.default_rng(0).normal(cloud(200, 3) @ cloud(30, 3, seed=1).T, 0.7)
    fitted = validate(None, X, param_grid={"n_components": [1, 2, 3, 4, 5]})
    assert fitted.best_params_ == {"n_components": 3}
    assert "held-out rows" in words(validate(PCA(20), X))


def test_estimators_need_not_state_their_dimension():
    fitted = validate(Spoilt(), plane(100), param_grid={"share": [0.5, 0.0, 1.0]})
    assert fitted.best_params_ == {"share": 0.0}


def test_each_scale_is_read_apart():
    assert validate(None, plane(300, noise=0.03)).scales_["readable"].all()
    centres = 10 * plane(12, noise=0)
    blobs = validate(None, make_blobs(300, centers=centres, random_state=0)[0])
    assert blobs.scales_["readable"].tolist() == [False, True, True]
    assert "its neighbours, which held-out data do not bear out" in words(blobs)
    scrambled = validate(Spoilt(1), plane(300, noise=0.03))
    assert scrambled.scales_["repeatable"].all()
    assert "and distances between clusters, which it distorts" in words(scrambled)


@pytest.mark.parametrize("n", [400, 4000])
def test_reliability_finds_moved_rows(n):
    fitted = validate(Spoilt(0.05), plane(n), cv=2)
    moved = np.isin(range(n), fitted.best_estimator_.moved_)
    assert roc_auc_score(moved, -fitted.reliability_) > 0.9
    assert 0 <= fitted.reliability_.min() < fitted.reliability_.max() <= 1


def test_only_a_table_has_reliability_and_scales():
    fitted = validate(None, subjects()[0], input="dissimilarity")
    assert fitted.scales_ is None
    with pytest.raises(AttributeError, match="input='features'"):
        _ = fitted.reliability_


def test_copies_of_noise_are_no_structure():
    tables = (cloud(80, 10, seed) for seed in range(10))
    fits = [validate(None, np.hstack([X, (32 - 9 * X).round(1)])) for X in tables]
    assert sum(fit.structure_ != "none" for fit in fits) <= 2
    assert max(fit.best_score_ for fit in fits) < 0.03
    assert fits[0].cautions_[0].columns == list(range(10, 20))


def test_rare_species_and_one_gradient_are_no_copies():
    rare = np.hstack([cloud(40, 3), np.eye(40)[:, [0, 0]]])
    assert originals(rare).tolist() == [0, 1, 2, 3, 4]
    assert validate(None, cloud(40, 1) * [1, 2, -1]).structure_ == "map"


def test_principal_components_are_named_and_keep_their_clusters():
    fitted = validate(None, PCA(20).fit_transform(DIGITS))
    assert fitted.scales_["repeatable"].tolist()[:2] == [True, True]
    assert "components" in [caution.kind for caution in fitted.cautions_]
    noise = validate(None, PCA(20).fit_transform(cloud(200, 40)))
    assert (noise.structure_, noise.best_score_ < 0.02) == ("none", True)
    assert not validate(None, cloud(200, 40)).cautions_


@pytest.mark.parametrize("options", [{}, {"rescale": "hellinger"}, {"metric": "bray"}])
def test_the_ties_of_sparse_counts_are_no_structure(options):
    X = np.random.default_rng(0).poisson(0.1, (120, 40))
    X = X[X.any(axis=1)]
    fitted = validate(PCA(2), sparse.csr_matrix(X), **options)
    assert (fitted.structure_, fitted.best_score_ < 0.03) == ("none", True)
    assert fitted.verdict_ == validate(PCA(2), X, **options).verdict_


def test_a_large_sparse_table_is_sampled_and_stays_sparse():
    rng, n = np.random.default_rng(0), 30_000
    groups = rng.integers(3, size=n)
    columns = 100 * groups[:, None] + rng.integers(100, size=(n, 20))
    X = sparse.coo_array((np.ones(20 * n), (np.arange(n).repeat(20), columns.ravel())))
    tracemalloc.start()
    fitted = validate(None, X, cv=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * n * 300  # a dense copy
    assert fitted.scales_.loc["clusters", "readable"]
    np.testing.assert_allclose(fitted.transform(X.tocsr()[:9]), fitted.embedding_[:9])
