"""How often the estimate's interval holds the truth, on samples of real tables."""

import warnings

import numpy as np
import pandas as pd

from benchmarks.harness import markdown, shared_folder
from benchmarks.tables import real_tables
from cvms import CVArchitectureSelector
from cvms._description import in_words
from cvms.selection import Scoring

METRICS = {
    "classification": [
        "accuracy",
        "f1",
        "precision",
        "recall",
        "roc_auc",
        "neg_log_loss",
    ],
    "regression": ["r2", "neg_root_mean_squared_error"],
}
LONG_TAIL = 10  # kurtosis of the target
METHOD = """\
Each run fits the default search to a random sample of a real table, and scores the
final model on the other rows. Samples have 100 to 600 rows, or 100 for the blends. Rare
classes are thinned to 3%, and a long tail is a kurtosis over 10. A forecast is fitted
up to a random date, and scored on the period that follows. "Covered" is how often the
95% interval holds that score; in brackets, how often it does or the sentence says that
it may not. The width is the median; for a loss, it is relative to the true loss."""


def everyday(name, target):
    X = pd.read_csv(shared_folder() / "data" / "tables" / f"{name}.csv")
    y = X.pop(target)
    return X, y.to_numpy(float if y.dtype.kind in "fi" else object)


def thinned(X, y, rng):
    """Keep so many rows of the rarer class that they make 3%."""
    is_rare = y == pd.Series(y).value_counts().idxmin()
    share = 0.03 * (~is_rare).sum() / (0.97 * is_rare.sum())
    kept = ~is_rare | (rng.random(len(y)) < share)
    return X[kept], y[kept]


def cases():
    tables = [each for each in real_tables().values() if len(each[1]) > 1400]
    tables += [everyday("default", "default"), everyday("diamonds", "price")]
    tables += [everyday("taxi_total", "total")]
    binary = [(X, y) for X, y in tables if y.dtype == object and len(set(y)) == 2]
    numbers = [(X, y) for X, y in tables if y.dtype != object]
    is_long = [pd.Series(y).kurtosis() > LONG_TAIL for _, y in numbers]
    return {
        "two classes": binary,
        "3% positives": [(X, y) for X, y in binary if len(y) > 4000],
        "numbers": [x for x, long in zip(numbers, is_long, strict=True) if not long],
        "long tails": [x for x, long in zip(numbers, is_long, strict=True) if long],
        "blends, classes": binary,
        "blends, numbers": numbers,
    }


def sampled(case, X, y, rng):
    if case == "3% positives":
        X, y = thinned(X, y, rng)
    blends = case.startswith("blends")
    while True:
        order = rng.permutation(len(y))
        train, test = np.split(order, [100 if blends else rng.integers(100, 601)])
        if y.dtype != object or 2 <= np.sum(y[train] == y[train[0]]) <= len(train) - 2:
            options = {"ensemble": "blend"} if blends else {}
            return X.iloc[train], y[train], X.iloc[test], y[test], options


def next_period(X, y, time, rng):
    """Cut a series at a random date; the period is as long as the search's own."""
    times = np.sort(X[time].unique())
    end = int(rng.uniform(0.5, 0.94) * len(times))
    is_past = (X[time] < times[end]).to_numpy()
    n_folds = 5 if is_past.sum() >= 2000 else 10
    last = times[min(end + max(end // (2 * n_folds), 1), len(times)) - 1]
    is_next = ~is_past & (X[time] <= last).to_numpy()
    return X[is_past], y[is_past], X[is_next], y[is_next], {"time": time}


def trial(X, y, new, new_y, options, seed):
    task = "classification" if y.dtype == object else "regression"
    fitted = CVArchitectureSelector(task=task, random_state=seed, **options).fit(X, y)
    for metric in METRICS[task]:
        (scorer,) = Scoring(metric, fitted, fitted.positive_).scorers.values()
        yield metric, fitted.estimate_, scorer(fitted, new, new_y)


def trials(n_runs, first_seed):
    series = [
        (*everyday("bike_days", "cnt"), "dteday"),
        (*everyday("bike_hours", "cnt"), "datetime"),
        (*everyday("drinks", "sales"), "date"),
        (*everyday("guns", "violent"), "year"),
    ]
    for case, tables in (cases() | {"the next period": series}).items():
        for seed in range(first_seed, first_seed + n_runs):
            rng, table = np.random.default_rng(seed), tables[seed % len(tables)]
            is_series = tables is series
            parts = (
                next_period(*table, rng) if is_series else sampled(case, *table, rng)
            )
            yield from ((case, *each) for each in trial(*parts, seed))


def summary(found):
    rows = []
    for case, metric, estimate, truth in found:
        _, low, high, _ = estimate.figures(metric)
        width = (high - low) / (-truth if metric.startswith("neg_") else 1)
        covered = low <= truth <= high
        is_told = covered or estimate.has_long_tail
        rows.append([case, in_words(metric)[0], covered, is_told, width])
    frame = pd.DataFrame(rows, columns=["case", "metric", "covered", "told", "width"])
    lines = [
        [
            *names,
            len(part),
            f"{part['covered'].mean():.0%}"
            + f" ({part['told'].mean():.0%})"
            * bool((part["told"] > part["covered"]).any()),
            f"{part['width'].median():.2f}",
        ]
        for names, part in frame.groupby(["case", "metric"], sort=False)
    ]
    return markdown(["samples", "metric", "runs", "covered", "width"], lines)


def run(quick=False):
    warnings.simplefilter("ignore")
    return f"{METHOD}\n\n{summary(trials(10 if quick else 200, first_seed=1000))}"
