import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist, squareform
from sklearn.datasets import load_iris, make_s_curve
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.manifold import Isomap
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from cvms import INDSCAL, SMACOF, OrderHypothesis, OrderHypothesisValidator
from tests.validation.simulated import cloud, features


def validator(*args, **options):
    options = {"input": "features", "random_state": 0} | options
    return OrderHypothesisValidator(*args, **options)


@parametrize_with_checks([validator(n_permutations=3, cv=2)])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_works_in_a_pipeline():
    X, y = load_iris(return_X_y=True, as_frame=True)
    steps = StandardScaler(), validator(n_permutations=9), LogisticRegression()
    pipeline = make_pipeline(*steps).set_output(transform="pandas")
    assert cross_val_score(pipeline, X, y, cv=3).mean() > 0.85
    mapped = pipeline.fit(X, y)[:-1].transform(X)
    assert list(mapped) == ["orderhypothesisvalidator0", "orderhypothesisvalidator1"]


@pytest.mark.parametrize(
    "model", [None, Isomap(n_neighbors=15), SMACOF(), make_pipeline(PCA(4), PCA(2))]
)
def test_structure_is_significant(model):
    X = features(60)
    fitted = validator(model, n_permutations=49).fit(X[:40])
    assert fitted.best_score_ > 0.85 * fitted.ceiling_ > 0.8
    assert fitted.pvalue_ <= 0.05
    assert fitted.score(X[40:]) > 0.85 * fitted.ceiling_
    np.testing.assert_allclose(fitted.transform(X[:40]), fitted.embedding_, atol=0.05)


def test_noise_in_few_columns_scores_well_and_is_not_significant():
    rng = np.random.default_rng(0)
    noise = [rng.normal(size=(40, 4)) * [5, 3, 1, 1] for _ in range(20)]
    fits = [validator(n_permutations=49).fit(X) for X in noise]
    assert min(fit.best_score_ for fit in fits) > 0.6
    assert sum(fit.pvalue_ <= 0.05 for fit in fits) <= 3


@pytest.mark.parametrize("n_factors", [1, 2, 4])
@pytest.mark.parametrize("noise", [0.5, np.linspace(0.2, 1.5, 12)])
def test_the_factors_are_counted_and_the_output_keeps_two_columns(n_factors, noise):
    rng = np.random.default_rng(0)
    X = rng.normal(cloud(150, n_factors) @ rng.normal(size=(n_factors, 12)), noise)
    fitted = validator(n_permutations=39).fit(X)
    assert fitted.dimensions_ == (n_factors, n_factors)
    assert fitted.transform(X).shape == (150, 2)
    assert ("keeps 100%" in " ".join(fitted.verdict_.split())) == (n_factors <= 2)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_standardized_features_may_have_any_units(unit):
    model = validator(rescale="standardize", n_permutations=39)
    assert model.fit(features()).verdict_ == model.fit(unit * features()).verdict_


def test_a_far_origin_loses_no_precision():
    X = features(100)
    near, far = (
        validator(n_permutations=39).fit(X + at) for at in (0, [1.7e9, *[0] * 5])
    )
    np.testing.assert_allclose(far.embedding_, near.embedding_, atol=1e-5)
    assert far.verdict_ == near.verdict_


def test_a_small_table_of_species_against_its_shuffled_copy():
    rng, sites, species = (
        np.random.default_rng(0),
        np.linspace(0, 1, 14),
        np.linspace(0, 1, 20),
    )
    X = rng.poisson(6 * np.exp(-12 * np.subtract.outer(sites, species) ** 2))
    fitted = validator(metric="braycurtis", n_permutations=99).fit(X)
    assert (fitted.pvalue_, fitted.dimensions_[0]) == (0.01, 1)
    assert list(fitted.cv_results_["param_scale"]) == ["smooth", "ordinal"]
    assert fitted.fit(rng.permuted(X, axis=0)).structure_ == "none"


def test_estimators_compete_beside_a_hypothesis():
    X = make_s_curve(80, random_state=0)[0]
    methods = {"pca": PCA(2), "isomap": Isomap(n_neighbors=8)}
    truth = {"truth": OrderHypothesis.from_configuration(X)}
    fitted = validator(methods, hypotheses=truth, n_permutations=9).fit(X)
    assert fitted.best_params_ == {"estimator": "pca"}
    assert fitted.summary_["e_bar_squared"].idxmax() == "truth"


def test_the_default_follows_the_metric_and_the_grid():
    X = pd.DataFrame(features(), index=[f"item {i}" for i in range(40)])
    fitted = validator(metric="manhattan", n_permutations=1).fit(X)
    expected = squareform(pdist(X, "cityblock"))
    np.testing.assert_allclose(fitted.dissimilarities_, expected)
    assert isinstance(fitted.best_estimator_, SMACOF)
    assert fitted.labels_[0] == "item 0"
    ordinal = validator(None, {"scale": ["ordinal"]}, n_permutations=1).fit(X)
    assert ordinal.best_estimator_.scale == "ordinal"


def test_many_objects_need_no_square_matrix():
    fitted = validator(n_permutations=1).fit(features(30_000))
    assert fitted.embedding_.shape == (30_000, 2)
    assert fitted.dissimilarities_ is None
    with pytest.raises(ValueError, match="pass PCA"):
        validator(SMACOF()).fit(features(30_000))


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (features(), {"estimator": INDSCAL()}, "cannot map a table"),
        (features(), {"metric": "precomputed"}, "input='dissimilarity'"),
        (features(), {"metric": "nearness"}, "nearness"),
        (np.vstack([features(), [0] * 6]), {"metric": "cosine"}, "undefined"),
        (cloud(7), {}, "at least 8"),
        (features() * 1e200, {}, "rescale='standardize'"),
        (features() * 1e-200, {"metric": "cityblock"}, "rescale='standardize'"),
        (np.ones((20, 3)), {}, "rows are the same"),
        (squareform(pdist(cloud(20))), {}, "input='dissimilarity'"),
    ],
)
def test_bad_input(X, options, message):
    with pytest.raises(ValueError, match=message):
        validator(**options).fit(X)
