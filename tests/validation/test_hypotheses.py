import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist, squareform
from sklearn.manifold import ClassicalMDS

from cvms import (
    INDSCAL,
    SMACOF,
    CorrespondenceAnalysis,
    OrderHypothesis,
    OrderHypothesisValidator,
    compare_hypotheses,
    order_test,
)
from cvms.proximity import as_proximities
from tests.scaling.helpers import kruskal

ORDINAL = {"scale": ["ordinal"], "n_components": [1, 2]}


def study(seed, n=20, people=6, weights=(1, 0.3)):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(2, n, 2))
    theories = dict(
        zip("ab", map(OrderHypothesis.from_configuration, points), strict=True)
    )
    truth = np.dot(weights, [pdist(each) for each in points])
    return theories, rng.normal(truth - 1, 0.7, (people, len(truth)))


def test_scores_are_those_of_order_test():
    theories, data = study(0)
    result = compare_hypotheses(theories | {"twin": theories["a"]}, data)
    expected = [order_test(each, data).statistic for each in theories.values()]
    assert_allclose(result.summary["e_bar_squared"][:2], expected)
    assert result.beats == {"a": ["b"], "twin": ["b"], "b": []}
    assert result.pvalues["a"]["twin"] == 1


def test_standard_errors_match_the_spread_between_studies():
    studies = (study(seed, people=4, weights=(1, 1)) for seed in range(80))
    results = [compare_hypotheses(*each, n_permutations=1) for each in studies]
    scores, errors, _ = np.array([each.summary.loc["a"] for each in results]).T
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(scores.std(), rel=0.25)
    assert np.mean([each.pvalues["a"]["b"] <= 0.05 for each in results]) <= 0.1


def test_a_person_s_sessions_are_no_replication():
    rng = np.random.default_rng(0)
    shared, own, noise = (rng.normal(size=(k, 1770)) for k in (1, 3, 6))
    sessions = shared + own.repeat(2, axis=0) + noise
    theories = {"a": OrderHypothesis.from_distances(shared[0])}
    result = compare_hypotheses(theories, sessions, groups=list("xxyyzz"))
    assert (result.n_people, result.ceiling) == (3, pytest.approx(1 / 3, abs=0.02))


def test_few_objects_are_scored_but_not_compared():
    result = compare_hypotheses(*study(0, n=7))
    assert result.beats == {"a": [], "b": []}
    assert "at least 8 objects" in " ".join(str(result).split())


def test_only_the_order_of_negative_values_matters():
    _, data = study(0, n=12)
    mean = data.mean(axis=0) - 2
    low, high = (SMACOF(scale="ordinal").fit(x) for x in (mean, mean - mean.min()))
    assert_allclose(low.embedding_, high.embedding_)
    rows = np.linspace(mean.min(), mean.max(), 12)[None]
    assert_allclose(low.transform(rows), high.transform(rows - mean.min()))
    shifted = INDSCAL(scale="ordinal").fit([row - row.min() for row in data])
    signed = INDSCAL(scale="ordinal").fit(list(data))
    assert signed.stress_ == pytest.approx(shifted.stress_)
    below, above = (OrderHypothesis.from_distances(mean + k) for k in (-9, 9))
    assert (below.classes == above.classes).all()
    validator = OrderHypothesisValidator(param_grid=ORDINAL, cv=4, random_state=0)
    scores = [validator.fit(mean + k).summary_["e_bar_squared"] for k in (-9, -5)]
    assert_allclose(*scores, atol=0.02)


def test_other_uses_refuse_negative_values():
    theories, data = study(0)
    for fit in (SMACOF().fit, OrderHypothesisValidator().fit):
        for given in (data[0], as_proximities(data[0], signed=True)):
            with pytest.raises(ValueError, match="scale='ordinal'"):
                fit(given)
    with pytest.raises(ValueError, match="is -99"):
        order_test(theories["a"], np.where(data < 0, -99, data))


def test_subjects_by_pairs():
    data = abs(study(0, n=6, people=3)[1])
    assert_allclose(as_proximities(list(data)).values, list(map(squareform, data)))
    with pytest.raises(ValueError, match="list of the rows"):
        as_proximities(data)


def test_the_validator_compares_its_hypotheses():
    theories, data = study(0, n=12)
    validator = OrderHypothesisValidator(SMACOF(scale="ordinal"), hypotheses=theories)
    expected = compare_hypotheses(theories, data).pvalues
    assert_allclose(validator.fit(list(data)).comparison_.pvalues, expected)


def test_every_candidate_has_the_non_metric_stress_of_its_own_fit():
    data = study(0, n=12)[1] + 3
    maps = {"smacof": SMACOF(), "classical": ClassicalMDS(metric="precomputed")}
    validator = OrderHypothesisValidator(
        maps, {"n_components": [1, 2]}, normalize=False, random_state=0
    )
    stress, mean = (
        validator.fit(list(data)).summary_["stress"].to_numpy(),
        data.mean(axis=0),
    )
    fits = SMACOF(1), SMACOF(2), maps["classical"]
    expected = [kruskal(mean, each.fit_transform(squareform(mean))) for each in fits]
    assert_allclose(stress[[0, 1, 3]], expected, atol=0.01)
    assert np.isnan(stress[4:]).all()


def test_the_stress_of_counts_is_that_of_the_rows_profiles():
    table = np.random.default_rng(0).poisson(20, (9, 6))
    profiles = table / table.sum(axis=1, keepdims=True) / np.sqrt(table.sum(axis=0))
    rows = CorrespondenceAnalysis(5).fit(table).row_coordinates_
    expected = [kruskal(pdist(profiles), rows[:, :k]) for k in range(1, 6)]
    summary = OrderHypothesisValidator(input="counts").fit(table).summary_
    assert_allclose(summary["stress"][:5], expected, atol=1e-6)


def test_the_adjusted_pvalues_are_benjamini_and_hochbergs():
    theories, data = study(3, people=3, weights=(1, 0.6))
    theories["c"] = OrderHypothesis.random(20, random_state=0)
    result = compare_hypotheses(theories, data, n_permutations=1)
    raw, adjusted = (
        np.sort(squareform(each.to_numpy(), checks=False))
        for each in (result.pvalues, result.adjusted)
    )
    middle = min(raw[1] * 3 / 2, raw[2])
    assert_allclose(adjusted, [min(raw[0] * 3, middle), middle, raw[2]])
    assert adjusted[0] > 1.4 * raw[0]


@pytest.mark.parametrize("binary", [False, True])
def test_a_comparison_on_12_objects_has_its_level(binary):
    rng, pvalues = np.random.default_rng(0), []
    for _ in range(400):
        points = rng.normal(size=(2, 12, 2))
        if binary:
            points = rng.permuted(np.tile(np.arange(12) % 2, (2, 1)), axis=1)[..., None]
        theories = dict(enumerate(map(OrderHypothesis.from_configuration, points)))
        data = rng.normal(pdist(points[0]) + pdist(points[1]))
        pvalues.append(
            compare_hypotheses(theories, data, n_permutations=1).pvalues[0][1]
        )
    assert 0.025 <= np.mean(np.less_equal(pvalues, 0.05)) <= 0.08
