import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.tree import DecisionTreeClassifier

from cvms import CVArchitectureSelector, Dissimilar, Significance, Simplest, refit_rule
from cvms.strategies import Plan, ScoreTable, complexities

WIDTHS = np.arange(2, 21)


@pytest.mark.parametrize("n_inputs", [1, 4, 60])
@pytest.mark.parametrize("n_outputs", [1, 3, 26])
def test_dissimilar_widths_do_not_depend_on_the_data(n_inputs, n_outputs):
    weights = WIDTHS * (n_inputs + 1 + n_outputs) + n_outputs
    assert WIDTHS[Plan("dissimilar").shortlist(weights, 19)].tolist() == [2, 6, 20]
    assert WIDTHS[Plan(Dissimilar(2)).shortlist(weights, 19)].tolist() == [2, 20]


@given(st.sets(st.integers(1, 500), min_size=1), st.integers(1, 6), st.floats(1, 5))
def test_dissimilar_keeps_its_promises(levels, n, ratio):
    kept = Dissimilar(n, ratio).keep(np.array(sorted(levels)))
    assert kept[0] == min(levels)
    assert len(kept) <= n
    assert (kept[1:] / kept[:-1] >= ratio * (1 - 1e-8)).all()


def test_dissimilar_goes_by_rank_without_positive_numbers():
    assert Dissimilar().keep(np.array([1, 2, 3, 4, np.inf])).tolist() == [1, 3, np.inf]
    assert Dissimilar(2).keep(np.array([-3, -2, -1])).tolist() == [-3, -1]


def test_a_shortlist_keeps_whole_tiers():
    kept = Plan(Simplest(2)).shortlist(np.array([5, 1, 9, 1, 5]), 5)
    assert kept.tolist() == [True, True, False, True, True]


@pytest.mark.parametrize(
    ("complexity", "expected"),
    [
        ("depth", [3, np.inf]),
        ("-depth", [-3, np.inf]),
        ("tree__depth", [3, np.inf]),
        ("sizes", [9, 2]),
        ("listed", [0, 1]),
        (lambda params: len(params["sizes"]), [2, 1]),
    ],
)
def test_complexities(complexity, expected):
    params = [{"tree__depth": 3, "sizes": (5, 4)}, {"tree__depth": None, "sizes": (2,)}]
    assert complexities(complexity, params).tolist() == expected


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Plan("simple"), "'simple' is unknown; use 'significance'"),
        (lambda: Plan(["best", "one_se"]), "only one can choose"),
        (lambda: Plan("one_se").shortlist(None, 2), 'complexity=.*strategy="best"'),
        (lambda: Significance(confidence=90), "confidence=90"),
        (lambda: Simplest(0), "n=0"),
        (lambda: complexities("dept", [{"depth": 1}]), "candidates vary: depth"),
        (lambda: complexities("k", [{"k": "rbf"}]), "'rbf', but it must give numbers"),
    ],
)
def test_errors_name_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("strategy", ["significance", "one_se", ["simplest", "best"]])
def test_refit_rule_chooses_as_the_selector_does(strategy):
    X, y = load_iris(return_X_y=True)
    setup = DecisionTreeClassifier(random_state=0), {"max_depth": [None, 4, 3, 2, 1]}
    cv = StratifiedKFold(4, shuffle=True, random_state=0)
    rule = refit_rule(strategy, complexity="max_depth", metric="accuracy")
    theirs = GridSearchCV(
        *setup,
        cv=cv,
        scoring=["accuracy", "f1_macro"],
        refit=pickle.loads(pickle.dumps(rule)),
    )
    ours = CVArchitectureSelector(
        *setup, cv=cv, strategy=strategy, complexity="max_depth"
    )
    assert theirs.fit(X, y).best_params_ == ours.fit(X, y).best_params_


def test_no_limit_is_the_most_complex_however_it_is_spelled():
    depths = [{"m__max_depth": depth} for depth in (-1, 0, None, 3)]
    assert complexities("max_depth", depths).tolist() == [np.inf] * 3 + [3]
    assert complexities("power", [{"power": -1}, {"power": 0}]).tolist() == [-1, 0]


def test_a_tier_that_is_behind_with_less_than_95_percent_confidence_is_close():
    gains = np.array([0.5, 0.0, 0.3, -0.05, 0.25])  # a p-value of 0.06
    table = ScoreTable(np.array([np.zeros(5), gains]), [{}, {}], np.array([1, 2]))
    tiers = Plan("significance").choose(table).table
    assert 0.05 < tiers["p_value"][1] < 0.1
    assert tiers["verdict"].tolist() == ["close", "chosen"]
