"""Ranges, checks, reasons and thresholds, on the suite and the field."""

import time
import warnings
from itertools import combinations
from math import comb
from types import SimpleNamespace

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.datasets import make_friedman1
from sklearn.inspection import permutation_importance
from sklearn.metrics import recall_score, root_mean_squared_error

from benchmarks.harness import markdown, shared_folder
from benchmarks.suite import LEAST_PROBABILITY, LOG_LOSS_OFFSET, learner, read
from cvms import CVArchitectureSelector

COVERAGE = 0.9
METHOD = """\
The default search is fitted to each table of the suite and the field, without one of
its three fixed folds. Times are CPU times on one core."""


def fits(n_folds, seed=1):
    """Yield each table's name, fitted selector, seconds, and training and test rows."""
    for folder in ("suite", "field"):
        for path in sorted((shared_folder() / "data" / folder).glob("*.csv")):
            X, y, task, _ = read(path)
            folds = pd.read_csv(path, usecols=["fold"])["fold"]
            for test in (folds == k for k in range(n_folds)):
                start = time.process_time()
                fitted = CVArchitectureSelector(task=task, random_state=seed)
                fitted.fit(X[~test], y[~test])
                seconds = time.process_time() - start
                yield (
                    path.stem,
                    fitted,
                    seconds,
                    (X[~test], y[~test]),
                    (X[test], y[test]),
                )


def judged(ends, predicted, y):
    """Return the coverage, that of each fifth, and the interval score."""
    low, high = ends.T
    inside = pd.Series((low <= y) & (y <= high))
    missed = np.maximum(low - y, 0) + np.maximum(y - high, 0)
    score = np.mean(high - low + 2 / (1 - COVERAGE) * missed)
    fifths = 5 * np.argsort(np.argsort(predicted)) // len(y)
    return [inside.mean(), score, *inside.groupby(fifths).mean()]


def mapie(train, test):
    from mapie.regression import SplitConformalRegressor

    model, both = learner("CatBoost", pd.concat([train[0], test[0]]), "regression", 1)
    X, new, y = both[: len(train[1])], both[len(train[1]) :], train[1]
    fit, calibrate = np.split(
        np.random.default_rng(0).permutation(len(y)), [len(y) * 4 // 5]
    )
    start = time.process_time()
    model.fit(X.iloc[fit], y[fit])
    # MAPIE probes a model with a row of zeros, which CatBoost's categories refuse.
    bare = SimpleNamespace(fit=model.fit, predict=model.predict, fitted_=True)
    conformal = SplitConformalRegressor(bare, COVERAGE)
    conformal.conformalize(X.iloc[calibrate], y[calibrate])
    predicted, ends = conformal.predict_interval(new)
    return [time.process_time() - start, *judged(ends[..., 0], predicted, test[1])]


def ranges(found, with_peer):
    rows, seen = [], set()
    for name, fitted, seconds, train, (X, y) in found:
        if fitted.task == "regression":
            start = time.process_time()
            ends = fitted.predict_interval(X, COVERAGE)
            seconds += time.process_time() - start
            ours = [seconds, *judged(ends, fitted.predict(X), y)]
            rows.append([name, "cvms", *ours])
            if with_peer and name not in seen:
                rows.append([name, "cvms, first fold", *ours])
                rows.append([name, "MAPIE, first fold", *mapie(train, (X, y))])
            seen.add(name)
    columns = ["table", "method", "seconds", "covered", "score", *range(5)]
    means = pd.DataFrame(rows, columns=columns).groupby(["method", "table"]).mean()
    peer, lines = means.loc["MAPIE, first fold" if with_peer else "cvms"], []
    for method, part in means.groupby("method"):
        part = part.droplevel(0)
        ratios = [f"{gmean(part[x] / peer[x]):.2f}" for x in ("score", "seconds")]
        worst_fifth = part[list(range(5))].min(axis=1).mean()
        shares = part["covered"].mean(), part["covered"].min(), worst_fifth
        lines.append(
            [
                method,
                *(f"{x:.1%}" for x in shares),
                *(ratios if "first" in method else "--"),
            ]
        )
    header = [
        "90% ranges",
        "covered",
        "worst table",
        "worst fifth",
        "interval score",
        "time",
    ]
    return (
        f"Ranges on the {len(peer)} tables of numbers. The peer is MAPIE's split "
        "conformal method around CatBoost, calibrated on a fifth of the rows. Scores "
        f"and times, with the training, are ratios to its own.\n\n"
        f"{markdown(header, lines)}"
    )


def spoiled(values, rng):
    """Yield the name of each fault that suits a column, and the column after it."""
    yield "blanked", values.mask(np.ones(len(values), bool))
    if values.dtype.kind in "fi":
        yield "in another unit", values * rng.choice([60, 1000, 2.54, 1 / 60, 0.001])
        is_hit = np.arange(len(values)) % rng.integers(3, 30) == 0
        yield "with a sentinel", values.mask(is_hit, rng.choice([-999, -9999, 999_999]))
    else:
        yield (
            "with recoded levels",
            "code " + pd.Series(pd.factorize(values)[0], values.index).astype(str),
        )


def checks(found):
    rng, rows = np.random.default_rng(0), []
    for _, fitted, _, _, (X, y) in found:
        rows.append(["a clean test fold", "silent", not fitted.check(X)])
        for row in rng.integers(len(X), size=10):
            rows.append(["one clean row", "silent", not fitted.check(X.iloc[[row]])])
        # A column matters if shuffling it takes a twentieth of the score.
        scoring = "r2" if fitted.task == "regression" else "d2_brier_score"
        if fitted.task != "regression" and fitted.positive_ is not None:
            scoring = "roc_auc"
        options = {"scoring": scoring, "n_repeats": 1, "max_samples": min(len(y), 500)}
        lost = permutation_importance(
            fitted.best_estimator_, X, y, **options, random_state=0
        )
        for name in X.columns[lost.importances_mean > 0.05][:3]:
            for fault, values in spoiled(X[name], rng):
                named = [
                    each.columns[0] for each in fitted.check(X.assign(**{name: values}))
                ]
                rows.append([f"a column {fault}", "named", name in named])
    frame = pd.DataFrame(rows, columns=["rows", "wanted", "met"])
    lines = [
        [*names, len(part), f"{part['met'].mean():.1%}"]
        for names, part in frame.groupby(["rows", "wanted"], sort=False)
    ]
    return (
        "`check`, with faults put into columns whose shuffling costs 0.05 of the score:"
        f"\n\n{markdown(['rows', 'wanted', 'runs', 'met'], lines)}"
    )


def exact_shapley(predict, row, typical):
    n, values = len(row), np.zeros(len(row))
    subsets = [each for size in range(n + 1) for each in combinations(range(n), size)]
    mixed = np.array([np.where(np.isin(range(n), x), row, typical) for x in subsets])
    worth = dict(zip(subsets, predict(mixed), strict=True))
    for subset in subsets:
        for j in set(range(n)) - set(subset):
            gain = worth[tuple(sorted([*subset, j]))] - worth[subset]
            values[j] += gain / (n * comb(n - 1, len(subset)))
    return values


def reasons():
    errors = {}
    for n_columns in 10, 13, 30:
        X, y = make_friedman1(2000, n_columns, noise=1, random_state=0)
        fitted = CVArchitectureSelector(task="regression", random_state=0).fit(X, y)
        if n_columns < 30:
            typical = fitted.final_model_.profile.examples(1).numbers[0]
            exact = np.array([exact_shapley(fitted.predict, x, typical) for x in X[:5]])
            ours = fitted.explain(X[:5]).to_numpy()[:, 1:]
            errors[n_columns] = abs(ours - exact).sum() / abs(exact).sum()
    start = time.process_time()
    fitted.explain(X[:1000])
    return (
        f"On Friedman's simulated problem, `explain` is off the exact Shapley values "
        f"by {errors[10]:.1%} with 10 columns and {errors[13]:.1%} with 13. It takes "
        f"{time.process_time() - start:.1f} s for 1,000 rows of 30 columns."
    )


def thresholds(found):
    recalls = [
        [
            recall_score(y, model.predict(X), pos_label=model.positive_),
            model.estimate["table"]["recall"]["score"],
        ]
        for _, fitted, _, _, (X, y) in found
        if fitted.positive_ is not None
        for model in [fitted.with_threshold(recall=0.8)]
    ]
    found, promised = np.transpose(recalls)
    return (
        f"Over {len(found)} fits, a threshold for 80% recall promises "
        f"{promised.mean():.1%} and delivers {found.mean():.1%} on average, with a "
        f"standard deviation of {100 * found.std():.0f} points."
    )


def trends(found):
    """Compare with the same models, for which a cell stops at the end of its range."""
    ratios = []
    for _, fitted, _, (train, _), (X, y) in found:
        numbers = train.select_dtypes("number")
        held = X.assign(**X[numbers.columns].clip(numbers.min(), numbers.max(), axis=1))
        if fitted.task == "regression":
            losses = [root_mean_squared_error(y, fitted.predict(x)) for x in (X, held)]
        else:
            is_true = y[:, None] == fitted.classes_
            chances = [
                (fitted.predict_proba(x) * is_true).sum(axis=1) for x in (X, held)
            ]
            losses = [
                LOG_LOSS_OFFSET - np.log(x.clip(LEAST_PROBABILITY)).mean()
                for x in chances
            ]
        ratios.append(losses[0] / losses[1])
    return (
        "Following a trend, against stopping at the end of the training range, changes "
        f"the loss by {gmean(ratios) - 1:+.2%} on average."
    )


def run(quick=False):
    warnings.simplefilter("ignore")
    found = list(fits(1 if quick else 3))
    parts = (
        ranges(found, not quick),
        checks(found),
        reasons(),
        thresholds(found),
        trends(found),
    )
    return "\n\n".join([METHOD, *parts])
