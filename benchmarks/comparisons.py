"""How often a comparison of learners claims a difference that is not there."""

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from benchmarks.harness import markdown
from cvms import compare
from cvms.studies._ranking import BEST, LEVEL, across_datasets

TESTS = {
    "every pair (the default)": ("wilcoxon", None),
    "Nemenyi": ("nemenyi", None),
    "Conover": ("conover", None),
    "a named control": ("wilcoxon", 0),
    "the best": ("wilcoxon", BEST),
}
METHOD = """\
Each figure is a share of {runs:,} simulated studies of six learners. A false claim is
any p under 0.05 between two equal learners; a test at exactly its level would make one
in 5% of studies, give or take {error:.1%}.

The first table runs `compare` with 10 folds for one data set and 5 for several. Each
data set has 100 rows and six equally useful columns, and each learner sees one of them.

{fitted}

The second tests tables of scores: normal noise of 2 points about each data set's own
level, rounded to whole points so that there are ties. Where one learner is worse, it is
by 5 points, and the figure in brackets is how often it is told apart from the leader or
control.

{tables}"""


class NearestMean(ClassifierMixin, BaseEstimator):
    def __init__(self, column=0):
        self.column = column

    def fit(self, X, y):
        self.classes_ = np.arange(2)
        self.means_ = np.bincount(y, X[:, self.column]) / np.bincount(y)
        return self

    def predict(self, X):
        return np.abs(X[:, [self.column]] - self.means_).argmin(axis=1)


def fitted_study(n_sets, seed):
    """Return whether Friedman's test, and whether any pair, claims a difference."""
    rng, y = np.random.default_rng([n_sets, seed]), np.arange(100) % 2
    datasets = {
        name: (rng.normal(size=(100, 6)) + rng.uniform(0.5, 2) * y[:, None], y)
        for name in range(n_sets)
    }
    learners = {f"column {j}": NearestMean(j) for j in range(6)}
    result = compare(learners, datasets, cv=5 if n_sets > 1 else 10, random_state=seed)
    overall, pair = result.test.pvalue < LEVEL, result.pairwise.min(axis=None) < LEVEL
    return "differs from" in result.verdict, pair, overall, pair or overall


def table_study(n_sets, handicap, seed):
    """Yield, for each test, whether it claims falsely and finds the worse learner."""
    rng = np.random.default_rng([n_sets, handicap, seed])
    scores = rng.normal(rng.uniform(60, 90, (n_sets, 1)), 2, (n_sets, 6)).round() / 100
    scores[:, -1] -= handicap / 100
    equal = 5 if handicap else 6
    leader = scores.argsort(axis=1).argsort(axis=1).mean(axis=0).argmax()
    for posthoc, control in TESTS.values():
        apart = across_datasets(scores, posthoc, control).pairwise < LEVEL
        found = apart[-1, leader] if control is None else apart[-1].any()
        yield apart[:equal, :equal].any(), found


def run(quick=False):
    runs = 20 if quick else 1000
    fitted, tables = [], []
    for n_sets in (1, 12):
        shares = np.mean([fitted_study(n_sets, seed) for seed in range(runs)], axis=0)
        fitted.append([n_sets, *(f"{share:.1%}" for share in shares)])
    for handicap, learners in [(0, "six equal"), (5, "five equal, one worse")]:
        for n_sets in (8, 12, 30):
            studies = [list(table_study(n_sets, handicap, i)) for i in range(runs)]
            cells = [
                f"{false:.1%} ({found:.0%})" if handicap else f"{false:.1%}"
                for false, found in np.mean(studies, axis=0)
            ]
            tables.append([learners, n_sets, *cells])
    claims = ["in the verdict", "by any pair", "by the overall test", "by either"]
    return METHOD.format(
        runs=runs,
        error=np.sqrt(0.05 * 0.95 / runs),
        fitted=markdown(["data sets", *claims], fitted),
        tables=markdown(["learners", "data sets", *TESTS], tables),
    )
