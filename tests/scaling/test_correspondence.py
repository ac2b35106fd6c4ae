import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist, squareform
from scipy.stats import chi2_contingency, spearmanr

from cvms import CorrespondenceAnalysis
from cvms.proximity import chi_square_distances
from tests.scaling.helpers import assert_same_map, simulate

TABLE = np.random.default_rng(0).integers(1, 50, (4, 5))


def test_inertia_is_chi_square_over_n():
    expected = chi2_contingency(TABLE).statistic / TABLE.sum()
    assert CorrespondenceAnalysis().fit(TABLE).total_inertia_ == pytest.approx(expected)


def test_embedding_is_classical_scaling_of_chi_square_distances_by_mass():
    model = CorrespondenceAnalysis().fit(TABLE)
    mass = np.concatenate([model.row_masses_, model.column_masses_]) / 2
    centre = np.eye(9) - mass
    inner = -centre @ np.asarray(chi_square_distances(TABLE)) ** 2 @ centre.T / 2
    roots, vectors = np.linalg.eigh(np.sqrt(np.outer(mass, mass)) * inner)
    expected = vectors[:, -2:] * np.sqrt(roots[-2:]) / np.sqrt(mass)[:, None]
    assert_same_map(model.embedding_, expected)


def test_order_and_units_change_nothing():
    first = CorrespondenceAnalysis().fit_transform(TABLE)
    second = CorrespondenceAnalysis().fit_transform(1e-3 * TABLE[::-1, ::-1].T)
    np.testing.assert_allclose(second[::-1], first, atol=1e-10)


def test_an_empty_category_is_missing_and_moves_no_other():
    found = CorrespondenceAnalysis().fit_transform(np.insert(TABLE, 1, 0, axis=0))
    assert np.isnan(found[1]).all()
    expected = CorrespondenceAnalysis().fit_transform(TABLE)
    np.testing.assert_allclose(np.delete(found, 1, axis=0), expected)


def test_axes_that_the_table_lacks_are_zero():
    assert not CorrespondenceAnalysis().fit_transform(TABLE[:2])[:, 1].any()
    assert not CorrespondenceAnalysis().fit_transform(np.outer([1, 2], [3, 4])).any()


def test_a_name_may_be_both_a_row_and_a_column():
    table = pd.DataFrame(TABLE[:2, :2], ["blue", "dark"], ["fair", "dark"])
    assert len(set(CorrespondenceAnalysis().fit(table).labels_)) == 4


def test_dissimilarities_are_transformed_and_then_averaged():
    stack = [simulate(9, seed=seed)[1] * (1 + seed) for seed in range(3)]
    table = np.mean([np.exp(-D / squareform(D).mean()) for D in stack], axis=0)
    found = CorrespondenceAnalysis(input="dissimilarity").fit_transform(stack)
    assert_same_map(found, CorrespondenceAnalysis().fit(table).row_coordinates_)


def test_missing_dissimilarities_are_predicted():
    points, D = simulate(30, noise=0, missing=0.2)
    found = CorrespondenceAnalysis(input="dissimilarity").fit_transform(D)
    gaps = np.isnan(squareform(D, checks=False))
    assert spearmanr(pdist(found)[gaps], pdist(points)[gaps]).statistic > 0.9


def test_an_unknown_input_is_explained():
    with pytest.raises(ValueError, match="use 'counts' or 'dissimilarity'"):
        CorrespondenceAnalysis(input="table").fit(TABLE)
