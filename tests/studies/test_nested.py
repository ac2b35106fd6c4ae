import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.datasets import load_iris, load_wine
from sklearn.model_selection import KFold, cross_val_score
from sklearn.tree import DecisionTreeClassifier

from cvms import CVArchitectureSelector, nested_cv
from cvms.studies import paper_study

X, Y = load_wine(return_X_y=True)
OUTER, INNER = (KFold(3, shuffle=True, random_state=seed) for seed in (0, 1))
TREE = DecisionTreeClassifier(random_state=0)
SELECTOR = CVArchitectureSelector(
    TREE, {"max_depth": [4, 1, 2]}, complexity="max_depth", cv=INNER
)


class Spy(ClassifierMixin, BaseEstimator):
    """Notes each call. The first column is the row's group and its weight."""

    fits, scored = [], []

    def __init__(self, k=1):
        self.k = k

    def fit(self, X, y, sample_weight=None):
        assert_allclose(sample_weight, X[:, 0])
        self.groups_, self.classes_ = set(X[:, 0]), np.unique(y)
        self.fits.append(self.groups_)
        return self

    def score(self, X, y, sample_weight=None):
        assert_allclose(sample_weight, X[:, 0])
        self.scored.append(self.groups_ & set(X[:, 0]))
        return self.k


@pytest.mark.parametrize("estimate", ["refit", "ensemble"])
def test_scores_are_those_of_a_plain_nested_loop(estimate):
    strategies = ["best", "significance", ["simplest", "one_se"]]
    result = nested_cv(
        SELECTOR, X, Y, cv=OUTER, strategies=strategies, estimate=estimate
    )
    assert list(result.scores) == ["best", "significance", "simplest+one_se"]
    for name, strategy in zip(result.scores, strategies, strict=True):
        selector = clone(SELECTOR).set_params(
            strategy=strategy, ensemble=estimate != "refit"
        )
        assert_allclose(result.scores[name], cross_val_score(selector, X, Y, cv=OUTER))


def test_members_is_equation_11():
    expected = [
        [
            np.mean(
                [
                    clone(TREE)
                    .set_params(max_depth=depth)
                    .fit(X[train[rows]], Y[train[rows]])
                    .score(X[test], Y[test])
                    for rows, _ in INNER.split(train)
                ]
            )
            for depth in (1, 2, 4)
        ]
        for train, test in OUTER.split(X)
    ]
    result = nested_cv(
        SELECTOR, X, Y, cv=OUTER, estimate="members", strategies=["best"]
    )
    expected, means = np.array(expected), result.table.loc["mean"]
    assert_allclose(result.outer, expected)
    assert list(means.index) == [
        "simplest",
        "best strategy",
        "best",
        "worst",
        "average",
    ]
    assert_allclose(
        means.drop("best strategy"),
        [
            expected[:, 0].mean(),
            expected.max(1).mean(),
            expected.min(1).mean(),
            expected.mean(),
        ],
    )
    inner = result.inner.to_numpy()
    picked = expected[np.arange(3), inner.argmax(1)] == expected.max(1)
    assert result.table.loc["picked_best", "best strategy"] == picked.mean()
    correlations = [
        np.corrcoef(*pair)[0, 1] for pair in zip(inner, expected, strict=True)
    ]
    assert result.correlation == pytest.approx(np.mean(correlations))


@pytest.mark.parametrize("routing", [False, True])
def test_groups_and_weights_reach_both_levels_and_each_fit_happens_once(routing):
    Spy.fits.clear()
    Spy.scored.clear()
    groups = 1.0 + np.arange(len(Y)) % 6
    with config_context(enable_metadata_routing=routing):
        spy = Spy()
        if routing:
            spy.set_fit_request(sample_weight=True).set_score_request(
                sample_weight=True
            )
        selector = CVArchitectureSelector(spy, {"k": [1, 2]}, complexity="k", cv=2)
        options = {
            "groups": groups,
            "sample_weight": groups,
            "strategies": ["best", "one_se"],
        }
        result = nested_cv(
            selector, groups[:, None], Y, cv=3, random_state=0, **options
        )
    assert len(Spy.fits) == result.n_fits == 3 * (2 + 1) * 2
    assert Spy.scored == [set()] * len(Spy.fits)


def test_choosing_on_noise_looks_good_only_from_inside():
    rng = np.random.default_rng(0)
    noise, y = rng.normal(size=(100, 20)), np.arange(100) % 2
    stump = DecisionTreeClassifier(max_depth=2, max_features=1)
    selector = CVArchitectureSelector(
        stump, {"random_state": range(25)}, strategy="best", cv=3
    )
    result = nested_cv(selector, noise, y, cv=4, random_state=0)
    assert result.inner.max(axis=1).mean() > 0.58 > result.scores["best"].mean()


@pytest.mark.parametrize(
    ("selector", "options", "message"),
    [
        (SELECTOR, {"estimate": "mean"}, "'mean' is unknown"),
        (SELECTOR, {"scoring": ["accuracy", "f1_macro"]}, "one metric"),
        (CVArchitectureSelector(cv=list(INNER.split(X))), {}, "lists fixed rows"),
    ],
)
def test_errors_name_the_cause(selector, options, message):
    with pytest.raises(ValueError, match=message):
        nested_cv(selector, X, Y, **options)


def test_paper_study_sets_its_figures_beside_the_published():
    study = paper_study({"bc": load_iris(return_X_y=True)}, cv=3, random_state=0)
    measured, published = (
        study.table2.loc["bc", part] for part in ("measured", "published")
    )
    assert study.n_networks == 19 * 9
    assert published.tolist() == [69.14, 66.30, 70.90, 59.54, 64.65]
    assert 85 < measured["worst"] <= measured["CV"] <= measured["best"]
    assert measured["n=2"] == pytest.approx(study.figure1[2])
    assert measured["avg"] == pytest.approx(study.figure1.mean())
    chosen = {
        params["cgmlpclassifier__hidden_layer_sizes"]
        for params in study.nested["bc"].chosen["CV(2,20)"]
    }
    assert chosen <= {(2,), (20,)}
    assert study.table4["measured"].dropna().index.tolist() == [
        "c4.5",
        "ib1",
        "CV(2,20)",
    ]


def test_a_selector_that_votes_is_scored_by_its_vote():
    voting = clone(SELECTOR).set_params(ensemble=True)
    result = nested_cv(voting, X, Y, cv=OUTER)
    assert_allclose(result.scores["auto"], cross_val_score(voting, X, Y, cv=OUTER))
