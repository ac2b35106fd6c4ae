import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist, pdist, squareform
from scipy.stats import zscore

from cvms import SMACOF, OrderHypothesisValidator
from cvms.proximity import rescale

AMOUNTS = np.random.default_rng(0).poisson(3, (14, 6)).astype(float)


def test_a_metric_gives_the_map_of_its_distances():
    table = pd.DataFrame(AMOUNTS[:10], list("abcdefghij"))
    direct = SMACOF(metric="braycurtis").fit(table)
    plain = SMACOF().fit(pdist(table, "braycurtis"))
    np.testing.assert_allclose(direct.embedding_, plain.embedding_)
    assert (direct.labels_, direct.n_features_in_) == (tuple("abcdefghij"), 6)
    expected = plain.transform(cdist(AMOUNTS[10:], table, "braycurtis"))
    np.testing.assert_allclose(direct.transform(AMOUNTS[10:]), expected)


@pytest.mark.parametrize(
    ("metric", "X", "message"),
    [
        ("euclidean", squareform(pdist(AMOUNTS)), "metric='precomputed'"),
        ("braycurtis", AMOUNTS - 3, "for amounts"),
        ("braycurtis", np.pad(AMOUNTS, 2), "undefined"),
        ("mahalanobis", AMOUNTS, "two rows alone"),
    ],
)
def test_tables_that_do_not_suit_the_metric(metric, X, message):
    with pytest.raises(ValueError, match=message):
        SMACOF(metric=metric).fit(X)


def test_rescaling():
    np.testing.assert_allclose(rescale(AMOUNTS, "standardize"), zscore(AMOUNTS))
    assert rescale([[9, 16, 0], [0, 0, 0]], "hellinger").tolist() == [
        [0.6, 0.8, 0],
        [0, 0, 0],
    ]
    steps = ["sqrt", "wisconsin"]
    np.testing.assert_allclose(
        rescale([[1, 9, 0], [4, 1, 0]], steps), [[1 / 3, 2 / 3, 0], [0.75, 0.25, 0]]
    )
    np.testing.assert_allclose(
        rescale(AMOUNTS[:2], steps, like=AMOUNTS), rescale(AMOUNTS, steps)[:2]
    )
    with pytest.raises(ValueError, match="for amounts"):
        rescale(AMOUNTS, ["standardize", "sqrt"])


def test_the_validator_tests_the_table_before_it_is_rescaled():
    noise = np.random.default_rng(0).lognormal(size=(60, 4))
    validator = OrderHypothesisValidator(input="features", random_state=0)
    points = validator.fit(rescale(noise, "wisconsin")).embedding_
    plain = validator.fit(noise).pvalue_
    assert validator.set_params(rescale="wisconsin").fit(noise).pvalue_ == plain > 0.05
    np.testing.assert_allclose(validator.transform(noise[:3]), points[:3])


def test_the_validator_scores_the_distances_that_are_mapped():
    validator = OrderHypothesisValidator(SMACOF(metric="bray"), input="features")
    with pytest.raises(ValueError, match="same metric"):
        validator.fit(AMOUNTS)
    with pytest.raises(ValueError, match="metric='precomputed'"):
        validator.set_params(input="dissimilarity").fit(pdist(AMOUNTS))
