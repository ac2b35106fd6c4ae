import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2_contingency
from sklearn.manifold import ClassicalMDS
from sklearn.model_selection import KFold

from cvms import SMACOF, CorrespondenceAnalysis, OrderHypothesisValidator
from tests.validation.simulated import TABLE

METHODS = {
    "correspondence": CorrespondenceAnalysis(),
    "numerical": SMACOF(),
    "ordinal": SMACOF(scale="ordinal"),
}


def validate(X, *args, **options):
    options = {"input": "counts", "random_state": 0} | options
    return OrderHypothesisValidator(*args, **options).fit(X)


@pytest.fixture
def fisher(shared):
    return pd.read_csv(shared / "data/proximity/caithness_eye_hair.csv", index_col=0)


def test_the_papers_table_5(fisher):
    validator = validate(fisher, METHODS, n_classes=9, binning="kmeans", cv=30)
    summary = validator.summary_
    found = summary["e_bar_squared"][list(METHODS)]
    np.testing.assert_allclose(found, [0.588, 0.893, 0.962], atol=0.06)
    assert (summary["n_observations"] == 6 * 36).all()
    # The ordinal map scores best only because it collapses.
    assert summary["chosen"].idxmax() == "numerical"
    assert [caution.kind for caution in validator.cautions_] == ["collapsed"]
    assert "ordinal was passed over" in str(validator.cautions_[0])


def test_a_map_that_loses_to_the_margins_is_not_said_to_predict(fisher):
    validator = validate(fisher, SMACOF())
    assert validator.summary_["e_bar_squared"].idxmax() == "margins only"
    assert (validator.structure_, validator.dimensions_) == ("remoteness", None)
    assert "do not interpret" in " ".join(validator.verdict_.split())


def test_the_default_shows_a_gradient_and_not_rarity():
    rng, sites, species = (
        np.random.default_rng(0),
        np.linspace(0, 1, 12),
        np.linspace(0, 1, 15),
    )
    rates = np.exp(-8 * np.subtract.outer(sites, species) ** 2) * rng.lognormal(
        2, 1, 15
    )
    axis = validate(rng.poisson(rates)).embedding_[12:, 0]
    assert abs(np.corrcoef(axis, species)[0, 1]) > 0.9


def test_the_default_maps_the_association_in_fishers_table(fisher):
    validator = validate(fisher)
    assert isinstance(validator.best_estimator_, CorrespondenceAnalysis)
    assert (validator.dimensions_, validator.pvalue_) == ((2, 2), 0.001)
    assert validator.best_score_ == pytest.approx(0.87, abs=0.05)
    assert {"dark (row)", "dark (column)"} < set(validator.labels_)
    assert validator.n_rows_ == 4


@pytest.mark.parametrize("total", [5000, 200])
def test_margins_alone_are_not_significant(total):
    shares = np.outer([0.5, 0.3, 0.15, 0.05], [0.45, 0.3, 0.15, 0.07, 0.03])
    table = np.random.default_rng(1).multinomial(total, shares.ravel()).reshape(4, 5)
    validator = validate(table)
    assert validator.structure_ == "none"
    assert validator.pvalue_ == pytest.approx(chi2_contingency(table).pvalue, abs=0.15)
    assert validate(table, SMACOF()).summary_.loc["margins only", "e_bar_squared"] > 0.3


def test_two_rare_categories_that_meet_once_prove_nothing():
    table = [[100, 30, 0], [40, 12, 0], [0, 0, 1]]
    assert chi2_contingency(table).pvalue < 1e-20
    assert validate(table, n_permutations=1999).pvalue_ > 0.002


@pytest.mark.parametrize(
    "model", [None, CorrespondenceAnalysis(), ClassicalMDS(metric="precomputed")]
)
def test_a_category_that_is_empty_in_a_subsample_is_missing_there(model):
    validator = validate(np.vstack([TABLE, [0, 1, 0, 0]]), model, cv=8)
    assert np.isfinite(validator.summary_["e_bar_squared"]).all()
    assert np.isfinite(validator.embedding_).all()
    assert validator.summary_["n_observations"].max() < 6 * 28


def test_a_category_that_is_empty_altogether_has_no_place():
    validator = validate(np.insert(TABLE, 1, 0, axis=0))
    assert np.isnan(validator.embedding_).any(axis=1).nonzero()[0].tolist() == [1]
    assert not validator.hypothesis_.classes[1].any()
    assert "'row 1'" in validator.verdict_


def test_a_splitter_divides_the_individuals():
    validator = validate(TABLE, cv=KFold(3))
    table = validator.selection_.tiers.table
    assert (table.test_train_ratio, table.overlapping) == (0.5, False)
    assert validate(TABLE).selection_.tiers.table.overlapping
    assert validator.score(TABLE) > validator.best_score_ > 0


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (TABLE / 7, "whole numbers"),
        ([[3, 2], [1, 4]], "counts 10 individuals"),
        (TABLE * 10**8, "999,999,999"),
        ([[30, 20], [0, 0]], "not empty"),
    ],
)
def test_bad_tables(table, message):
    with pytest.raises(ValueError, match=message):
        validate(table)
