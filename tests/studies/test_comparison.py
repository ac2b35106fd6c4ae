"""The tests and tables of a comparison, on scores that are given."""

import itertools

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.exceptions import FitFailedWarning

from cvms.plotting import CriticalDifferenceDisplay
from cvms.studies import compare_scores
from cvms.studies._ranking import signed_rank
from tests.studies.test_compare import holm

OLD = np.array([61, 72, 55, 90, 83, 77, 68, 94, 59, 81])
NEW = np.array([64, 71, 58, 90, 84, 80, 70, 92, 60, 85])


def simulate(n_sets, means, spreads=1.0, seed=0):
    noise = np.random.default_rng(seed).normal(size=(n_sets, len(means)))
    return pd.DataFrame(means + noise * spreads, columns=list("abcdef"[: len(means)]))


def by_every_sign(gains):
    sizes = stats.rankdata(abs(gains)) * (gains != 0)
    signs = np.array(list(itertools.product([-1, 1], repeat=len(gains))))
    return np.mean(abs(signs @ sizes) >= abs(np.sign(gains) @ sizes))


@pytest.mark.parametrize("unit", [1, 0.01, 1 / 3, 1e-20, 1e20])
def test_ties_hold_in_any_unit(unit):
    result = compare_scores({"old": OLD * unit, "new": (NEW / 7) * (7 * unit)})
    assert result.test.pvalue == by_every_sign(NEW - OLD)
    assert result.summary.loc["old", ["wins", "ties", "losses"]].tolist() == [2, 1, 7]


@pytest.mark.parametrize("seed", range(10))
def test_wilcoxon_is_exact_with_ties_and_zeros(seed):
    first, second = np.random.default_rng(seed).integers(70, 75, (2, 9))
    found = signed_rank(first / 100, second / 100).pvalue
    assert found == pytest.approx(by_every_sign(first - second))


@pytest.mark.parametrize(("n_sets", "method"), [(40, "exact"), (300, "approx")])
def test_wilcoxon_agrees_with_scipy_without_ties(n_sets, method):
    first, second = simulate(n_sets, [0, 0.2]).to_numpy().T
    expected = stats.wilcoxon(first, second, method=method)
    assert signed_rank(first, second)[1:] == pytest.approx(tuple(expected))


def test_too_few_data_sets_are_named_as_the_cause():
    scores = simulate(10, [0, 0, 0, 0, 0, -50])
    assert "needs at least 10 data sets for 6 learners, and there are 8" in (
        compare_scores(scores[:8]).verdict
    )
    assert "differs from f (" in compare_scores(scores).verdict
    assert "differs from f (" in compare_scores(scores[:8], control="best").verdict
    assert "cannot be told apart" in compare_scores(scores.drop(columns="f")).verdict


def test_a_control_is_corrected_for_its_own_pairs_only():
    scores = simulate(12, [0, 2, 0.5, -2])
    result = compare_scores(scores, control="a")
    raw = [stats.wilcoxon(scores["a"], scores[name]).pvalue for name in "bcd"]
    assert_allclose(result.pairwise["a"][1:], holm(raw))
    assert np.isnan(result.pairwise.loc["b", "c"])
    assert "the control, a, differs from b, c, d" in result.verdict


def test_nemenyi_with_a_control_is_a_z_test_of_mean_ranks():
    result = compare_scores(simulate(12, [0, 2, 1]), control="a", posthoc="nemenyi")
    z = abs(result.ranks[1:] - result.ranks["a"]) / np.sqrt(3 * 4 / (6 * 12))
    assert_allclose(result.pairwise["a"][1:], holm(list(2 * stats.norm.sf(z))))


def test_the_best_is_found_by_dropping_the_last_in_turn():
    scores = simulate(9, [3, 2, 0])
    result = compare_scores(scores, control="best")
    first = stats.friedmanchisquare(*scores.to_numpy().T).pvalue
    second = max(first, stats.wilcoxon(scores["a"], scores["b"]).pvalue)
    assert result.reference == "a"
    assert_allclose(result.pairwise["a"], [1, second, first])


@pytest.mark.parametrize("control", [None, "best", "b"])
def test_losses_give_what_their_negatives_do(control):
    scores = simulate(9, [3, 2, 0])
    ours = compare_scores(-scores, greater_is_better=False, control=control)
    theirs = compare_scores(scores, control=control)
    pd.testing.assert_frame_equal(ours.summary, theirs.summary)
    pd.testing.assert_frame_equal(ours.bayesian(0.5), theirs.bayesian(0.5))


@pytest.mark.parametrize("unit", [1, 0.01])
@pytest.mark.parametrize(("rope", "better"), [(1, 0.842), (1.6, 0.385), (2.2, 0.103)])
def test_the_bayesian_test_agrees_with_baycomp(rope, better, unit):
    # baycomp 1.0.3: SignedRankTest.probs(new, old, rope), from 50,000 draws.
    old, new = [84, 70, 80, 82, 76, 74, 94, 95], [86, 74, 81, 86, 75, 76, 93, 97]
    result = compare_scores(unit * pd.DataFrame({"old": old, "new": new}))
    found = result.bayesian(rope * unit, against="old").loc["new"]
    assert_allclose(found, [better, 1 - better, 0], atol=0.01)


def test_identical_learners_are_equivalent_or_a_toss_up():
    result = compare_scores({"a": OLD, "b": OLD})
    assert result.bayesian(1).loc["b"].tolist() == [0, 1, 0]
    assert result.bayesian(0).loc["b"].tolist() == [0.5, 0, 0.5]


def test_rows_of_one_name_are_folds_and_a_gap_leaves_its_data_set_out():
    folds = simulate(9, [1, 0]).set_axis(list("xyz") * 3)
    folds.iloc[1, 1] = np.inf
    with pytest.warns(
        FitFailedWarning, match="leave out 1 data set. 'b' failed on 'y'"
    ):
        result = compare_scores(folds)
    assert_allclose(result.scores.loc["z"], folds.loc["z"].mean())
    assert_allclose(result.spreads.loc["z"], folds.loc["z"].std())
    assert result.summary.iloc[1][["wins", "ties", "losses"]].sum() == 2


def test_a_lone_data_set_needs_the_overlap_of_its_folds():
    folds = simulate(10, [1, 0]).set_axis(["x"] * 10)
    with pytest.raises(ValueError, match="test_train_ratio="):
        compare_scores(folds)
    gains = folds["a"] - folds["b"]
    t = gains.mean() / np.sqrt((1 / 10 + 1 / 9) * gains.var())
    result = compare_scores(folds, test_train_ratio=1 / 9)
    assert result.test.pvalue == pytest.approx(2 * stats.t.sf(abs(t), 9))
    with pytest.raises(ValueError, match="2 or more data sets"):
        result.bayesian(0.1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda s: compare_scores(s[["a"]]), "two or more learners"),
        (lambda s: compare_scores(s[["a", "a"]]), "its own name"),
        (lambda s: compare_scores(s[:0]), "a row for each data set"),
        (lambda s: compare_scores(s.assign(set="x")), r"set_index\('set'\)"),
        (lambda s: compare_scores(s.assign(a=np.nan)), "No data set has a score"),
        (lambda s: compare_scores(s, control="z"), "use 'best', 'a', 'b' or None"),
        (lambda s: compare_scores(s).bayesian(np.nan), "rope=nan must be a number"),
        (lambda s: compare_scores(s).bayesian(1, against="z"), "against='z' is unk"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(simulate(4, [0, 0]))


@pytest.fixture
def awkward():
    scores = {"a_b": [0.5, 0.7, 0.1, 0.3], "=1+1": [0.2, 0.2, 0.4, 0.6]}
    return compare_scores(pd.DataFrame(scores, ["[x]", "[x]", "5% & up", "5% & up"]))


def test_latex_escapes_names_and_marks_the_best(awkward, tmp_path):
    text = awkward.to_latex(tmp_path / "t.tex")
    assert (tmp_path / "t.tex").read_text() == text
    assert r" & a\_b & =1+1 \\" in text
    assert r"{[x]} & \textbf{0.6000 $\pm$ 0.1414} & 0.2000 $\pm$ 0.0000 \\" in text
    assert r"{5\% \& up} & 0.2000" in text
    assert r"{Wins/ties/losses} & -- & 1/0/1 \\" in text


def test_csv_has_every_cell_and_no_formula(awkward, tmp_path):
    awkward.to_csv(tmp_path / "t.csv")
    table = pd.read_csv(tmp_path / "t.csv")
    assert table["learner"].tolist() == ["a_b", "'=1+1"] * 2
    assert_allclose(table[["score", "rank"]].T, [[0.6, 0.2, 0.2, 0.5], [1, 2, 2, 1]])


def test_the_diagram_joins_just_the_pairs_that_do_not_differ():
    ax, n_dotted = Figure().subplots(), 0
    for seed in range(12):
        scores = simulate(12, np.arange(6) * 0.6, [1, 0.2, 0.2, 2, 1, 0.3], seed)
        result = compare_scores(scores)
        ranks, joined = result.ranks.to_numpy(), np.eye(6, dtype=bool)
        if len(set(ranks)) < 6:  # one point would stand for two learners
            continue
        ax.clear()
        CriticalDifferenceDisplay.from_result(result, ax=ax)
        for line in (each for each in ax.lines if len(each.get_xdata()) == 2):
            low, high = line.get_xdata()
            members = (low <= ranks) & (ranks <= high)
            if line.get_linestyle() == ":":
                members, n_dotted = np.isin(ranks, [low, high]), n_dotted + 1
            joined |= np.outer(members, members)
        assert (joined == (result.pairwise >= 0.05)).all(axis=None)
    assert n_dotted


def test_conover_is_a_t_test_of_rank_sums():
    # The rank sums are 5, 10 and 9, and the squared ranks add up to 56.
    scores = pd.DataFrame([[3, 2, 1], [3, 1, 2], [3, 2, 1], [2, 1, 3]])
    variance = 2 * (4 * 56 - (25 + 100 + 81)) / 6
    raw = 2 * stats.t.sf(np.array([5, 4, 1]) / np.sqrt(variance), 6)
    result = compare_scores(scores, posthoc="conover")
    assert_allclose(result.pairwise.to_numpy()[np.triu_indices(3, 1)], holm(raw))


@pytest.mark.parametrize("n_sets", [2, 3, 5])
def test_conover_gives_unanimous_data_sets_the_chance_of_a_coin(n_sets):
    result = compare_scores(simulate(n_sets, [100, 0]), posthoc="conover")
    assert result.pairwise.loc["a", "b"] == pytest.approx(2 / 2**n_sets)


def test_the_wilcoxon_test_of_scikit_posthocs_is_inexact_with_ties():
    from scikit_posthocs import posthoc_wilcoxon

    gains = np.array([1, 1, 1, 2, 2, 2, 2, 3, 3, 3, -1, -2, 1, 2], dtype=float)
    theirs = posthoc_wilcoxon([gains, 0 * gains]).iloc[0, 1]
    assert signed_rank(gains, 0 * gains).pvalue == pytest.approx(by_every_sign(gains))
    assert theirs != pytest.approx(by_every_sign(gains), rel=0.05)
