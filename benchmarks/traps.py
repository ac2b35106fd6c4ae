"""How often a trap fools the estimate, and what the checks cost a clean table."""

import time
import tracemalloc
import warnings
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.metrics import log_loss, root_mean_squared_error

from benchmarks import more_traps
from benchmarks.harness import markdown
from benchmarks.suite import LOG_LOSS_OFFSET
from benchmarks.tables import real_tables
from benchmarks.trap_kinds import KINDS, Trap, draw
from cvms import CVArchitectureSelector
from cvms.selection import Data
from cvms.selection._twins import Likeness

TOO_HIGH = 0.15  # of the gain that is possible over a constant
FEWEST_ROWS = 800
METHOD = """\
Each run takes 240 to 1,000 random rows of a real table, hides a random share of their
signal, makes them into a trap of random strength, and fits the default search. The
truth is the final model's score on rows that the trap does not reach. A run is *fooled*
if the estimate is too high by over 15% of the possible gain, and no caution names the
cause. Small samples do that by luck too, so the last column counts only runs whose
truth is also below the 95% interval. The two kinds marked * were written without sight
of the rules."""


def search_for(y, seed):
    task = "classification" if y.dtype == object else "regression"
    return CVArchitectureSelector(task=task, random_state=seed)


def spring(make, X, y, seed):
    """Say how much too high the estimate is, and whether a caution says why."""
    rng = np.random.default_rng(seed)
    trap = make(*draw(X, y, rng), rng)
    fitted = search_for(y, int(rng.integers(1000))).fit(trap.X, trap.y)
    estimate = fitted.estimate_
    # A model that does worse than a constant on new rows would be replaced by one.
    constant = (
        0 if y.dtype != object else pd.Series(trap.new_y).value_counts(True).max()
    )
    truth = max(fitted.score(trap.new, trap.new_y), constant)
    gain = (estimate.score - estimate.baseline) / (1 - estimate.baseline)
    excess = gain - (truth - constant) / (1 - constant)
    is_told = any(
        each.kind in trap.kinds
        and (trap.column in each.columns or trap.column not in trap.X)
        for each in fitted.cautions_
    )
    return {
        "high": excess > TOO_HIGH,
        "fooled": excess > TOO_HIGH and not is_told,
        "outside": excess > TOO_HIGH and not is_told and estimate.low > truth,
    }


def traps(tables, n_tables):
    kinds = KINDS | {f"{name} *": make for name, make in more_traps.KINDS.items()}
    large = [each for each in tables.values() if len(each[1]) >= FEWEST_ROWS]
    rng, lines = np.random.default_rng(2), []
    for k, (name, make) in enumerate(
        [*kinds.items(), ("no trap", lambda *x: Trap(*x[:4]))]
    ):
        drawn = rng.permutation(len(large))[:n_tables]
        runs = pd.DataFrame(spring(make, *large[i], [100, k, i]) for i in drawn)
        lines.append([name, len(runs), *runs[["high", "fooled", "outside"]].sum()])
    lines.insert(-1, ["all traps", *np.sum([each[1:] for each in lines[:-1]], axis=0)])
    header = ["trap", "tables", "too high", "fooled", "and outside the interval"]
    return markdown(header, lines)


@contextmanager
def without_checks():
    with ExitStack() as stack:
        stack.enter_context(patch.object(Data, "likeness", Likeness()))
        skipped = lambda search, model: (search.estimate, [])  # noqa: E731
        stack.enter_context(patch("cvms.selection._selector.find_cautions", skipped))
        yield


def loss(X, y, test):
    fitted = search_for(y, 1).fit(X[~test], y[~test])
    if y.dtype != object:
        return root_mean_squared_error(y[test], fitted.predict(X[test]))
    known = test & np.isin(y, fitted.classes_)
    proba = fitted.predict_proba(X[known])
    return log_loss(y[known], proba, labels=fitted.classes_) + LOG_LOSS_OFFSET


def clean(tables):
    lines, ratios = [], []
    for name, (X, y) in tables.items():
        fitted = search_for(y, 1).fit(X, y)
        lines += [[name, each.kind, each] for each in fitted.cautions_]
        test = np.random.default_rng(1).random(len(y)) < 1 / 3
        ratios.append(1)  # unless twins change the folds
        if Data.checked(fitted, X[~test], y[~test]).twins is not None:
            checked = loss(X, y, test)
            with without_checks():
                ratios[-1] = checked / loss(X, y, test)
    return (
        f"Keeping twins together changes the loss on a third of the rows by "
        f"{gmean(ratios) - 1:+.2%}, on average over the {len(tables)} tables as they "
        f"are. These are all their cautions:\n\n"
        + markdown(["table", "kind", "caution"], lines)
    )


def simulated(n_rows, rng):
    X = pd.DataFrame(rng.normal(size=(n_rows, 16))).add_prefix("x")
    X["age"], X["visits"] = rng.integers(18, 90, n_rows), rng.poisson(3, n_rows)
    X["town"] = rng.choice([*"abcdefghijklmnopqrstuvwxyz"], n_rows)
    signal = X["x0"] * X["x1"] + np.sin(X["x2"]) + X["age"] / 30
    return X, (signal + rng.normal(size=n_rows)).to_numpy()


def cost(sizes):
    def seconds(X, y):
        times = []
        while sum(times) < 3:
            start = time.process_time()
            search_for(y, 0).fit(X, y)
            times.append(time.process_time() - start)
        return min(times)

    lines = []
    for n_rows in sizes:
        X, y = simulated(n_rows, np.random.default_rng(0))
        whole = seconds(X, y)
        with without_checks():
            bare = seconds(X, y)
        tracemalloc.start()
        data = Data.checked(search_for(y, 0), X, y)
        assert data.twins is None
        peak = tracemalloc.get_traced_memory()[1] / 2**20
        tracemalloc.stop()
        lines.append(
            [f"{n_rows:,}", f"{bare:.2f}", f"{whole / bare - 1:+.0%}", f"{peak:.1f}"]
        )
    header = ["rows", "seconds without checks", "with them", "MB to look for twins"]
    return (
        "The CPU time of a default fit, on a clean simulated table of 19 columns. A "
        "caution on groups or time repeats the search, and so doubles it.\n\n"
        + markdown(header, lines)
    )


def run(quick=False):
    warnings.simplefilter("ignore")
    tables = real_tables()
    if quick:
        return "\n\n".join([traps(tables, 2), cost([500])])
    parts = traps(tables, 24), clean(tables), cost([500, 10_000, 100_000])
    return "\n\n".join([METHOD, *parts])
