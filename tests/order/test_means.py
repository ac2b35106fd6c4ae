import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.optimize import nnls

from cvms import ordered_means_test

SIZES = [3, 6, 2, 5, 4]
TABLE = pd.DataFrame(
    {"dose": [10, 2, 0] * 3, "len": [9.0, 5, 1, 7, 6, 3, 8, np.nan, 2.5]}
)


def projected(means, steps):
    """Fit means under ``means[low] <= means[high]``, through the dual problem."""
    roots, unit = np.sqrt(SIZES), np.eye(len(SIZES))
    normals = np.array([unit[low] - unit[high] for low, high in steps]).T
    normals /= roots[:, None]
    return means - normals @ nnls(normals, means * roots)[0] / roots


def umbrella(peak):
    return [(k, k + 1) if k < peak else (k + 1, k) for k in range(4)]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("options", "cones"),
    [
        ({"order": "decreasing"}, [umbrella(0)]),
        ({"order": "umbrella", "peak": 2}, [umbrella(2)]),
        ({"order": "umbrella"}, [umbrella(peak) for peak in range(5)]),
        ({"order": "tree"}, [[(0, k) for k in range(1, 5)]]),
    ],
)
def test_the_fit_is_least_squares(seed, options, cones):
    rng = np.random.default_rng(seed)
    samples = [rng.normal(size=n) for n in SIZES]
    means, values = np.array([s.mean() for s in samples]), np.concatenate(samples)
    fits = [projected(means, steps) for steps in cones]
    best = min(fits, key=lambda fit: (fit - means) ** 2 @ SIZES)
    result = ordered_means_test(*samples, **options)
    np.testing.assert_allclose(result.fitted_means, best, atol=1e-10)
    explained = 1 - np.mean((values - best.repeat(SIZES)) ** 2) / values.var()
    assert result.statistic == pytest.approx(explained, abs=1e-10)


def test_simulation_agrees_with_exact_tests():
    rng = np.random.default_rng(0)
    samples = [rng.normal(0.4 * k, size=n) for k, n in enumerate(SIZES)]
    exact = ordered_means_test(*samples)
    simulated = ordered_means_test(*samples, order="umbrella", peak=4)
    assert simulated.pvalue == pytest.approx(exact.pvalue, rel=0.05)
    assert simulated.null_mean == pytest.approx(exact.null_mean, rel=0.02)
    either_way = ordered_means_test(*samples[:2], order="umbrella")
    assert either_way.pvalue == pytest.approx(stats.ttest_ind(*samples[:2]).pvalue)
    assert ordered_means_test([1, 1], [1, 1], order="tree").pvalue == 1


def test_groups_are_put_in_their_order():
    expected = ordered_means_test([1, 3, 2.5], [5, 6], [9, 7, 8]).pvalue
    order = ["none", "low", "high"]
    words = TABLE["dose"].map(dict(zip([0, 2, 10], order, strict=True)))
    for options in (
        {"groups": TABLE["dose"]},
        {"groups": TABLE["dose"].sort_values()},
        {"groups": words, "levels": order},
        {"groups": pd.Categorical(words, order, ordered=True)},
    ):
        result = ordered_means_test(TABLE["len"], **options)
        assert result.pvalue == pytest.approx(expected)
    assert result.groups == tuple(order)


@pytest.mark.parametrize(
    ("samples", "options", "message"),
    [
        ((TABLE["dose"], TABLE["len"]), {}, "'dose' as groups="),
        ((TABLE["len"], TABLE["dose"]), {}, "'dose' as groups="),
        ((list("aab"), [1, 2, 3]), {}, "labels belong in groups="),
        (([1, 2, 3],), {"groups": list("aab")}, "levels="),
        (([1, 2, 3],), {"groups": list("aab"), "levels": ["a"]}, "lacks the group 'b'"),
        (([1, 2, 3],), {"groups": [1, 2]}, "a value for each label"),
        (([1, 2], [3]), {"peak": 1}, "needs order='umbrella'"),
        (([1, 2], [3]), {"order": "umbrella", "peak": 2}, r"none of \[0, 1\]"),
        (([1, 2], [3]), {"order": "up"}, "'increasing'"),
    ],
)
def test_refusals(samples, options, message):
    with pytest.raises(ValueError, match=message):
        ordered_means_test(*samples, **options)
