"""How close ``estimate_`` comes to the truth, on simulated tables."""

import time
import warnings
from itertools import product

import numpy as np
import pandas as pd

from benchmarks.harness import markdown
from cvms import CVArchitectureSelector, nested_cv

RUNS = {100: 60, 500: 30, 5000: 30}
REGRESSION_RUNS = {150: 50, 1000: 12}
QUANTITIES = {
    "linear": lambda X: X[:, :3].sum(axis=1),
    "with an interaction": lambda X: 1.5 * X[:, 0] - X[:, 1] + X[:, 2] * X[:, 3],
}
SEARCHES = {
    12: {"param_grid": {"alpha": [0.1, 1, 3, 10]}, "architectures": [2, 6, 20]},
    50: {
        "param_grid": {"alpha": np.geomspace(0.03, 30, 10)},
        "architectures": [1, 2, 3, 4, 6],
        "strategy": "best",
    },
}
METHOD = """\
Simulated tables of 8 columns and two classes, with or without a signal, and with or
without groups of five rows that share most of their values and of their noise. Twelve
networks are chosen among by the default strategy, and fifty by `"best"`; both on
accuracy, so that `best_score_` is comparable. The truth is the final model's accuracy
on 20,000 new rows. Errors and widths are in points. Each line pools the four kinds of
table, and "worst" is the kind that is furthest off."""


def simulate(rng, n, signal, grouped):
    groups = np.arange(n) // 5 if grouped else np.arange(n)
    X = 0.9 * rng.normal(size=(n, 8))[groups] + 0.44 * rng.normal(size=(n, 8))
    logit = signal * (1.5 * X[:, 0] - X[:, 1] + X[:, 2] * X[:, 3])
    noise = 1.5 * rng.normal(size=n)[groups] + rng.normal(size=n)
    return X, logit + noise > 0, groups if grouped else None


def trial(n, size, signal, grouped, seed):
    rng = np.random.default_rng([n, size, signal, grouped, seed])
    X, y, groups = simulate(rng, n, signal, grouped)
    search = CVArchitectureSelector(
        **SEARCHES[size], scoring="accuracy", random_state=seed
    )
    estimate = search.fit(X, y, groups=groups).estimate_
    truth = search.score(*simulate(rng, 20_000, signal, grouped)[:2])
    return {
        "rows": n,
        "candidates": size,
        "kind": 2 * signal + grouped,
        "error": 100 * (estimate.score - truth),
        "optimism": 100 * (search.best_score_ - truth),
        "covered": 100 * (estimate.low <= truth <= estimate.high),
        "width": 100 * (estimate.high - estimate.low),
    }


def nested_cost(n, size):
    X, y, _ = simulate(np.random.default_rng(0), n, 1, False)
    search = CVArchitectureSelector(**SEARCHES[size], random_state=0)
    start = time.process_time()
    search.fit(X, y)
    fitted = time.process_time()
    nested_cv(search, X, y)
    return (time.process_time() - fitted) / (fitted - start)


def calibration(runs):
    settings = product(runs, SEARCHES, (0, 1), (0, 1))
    trials = pd.DataFrame(
        trial(*each, seed) for each in settings for seed in range(runs[each[0]])
    )
    rows = []
    for (n, size), part in trials.groupby(["rows", "candidates"]):
        by_kind, errors = part.groupby("kind").mean(), part["error"]
        worst = max(by_kind["error"], key=abs)
        rows.append(
            [
                f"{n:,}",
                size,
                len(part),
                f"{errors.mean():+.1f} ± {errors.sem():.1f} ({worst:+.1f})",
                f"{errors.abs().mean():.1f}",
                f"{part['covered'].mean():.0f}% ({by_kind['covered'].min():.0f}%)",
                f"{part['width'].mean():.1f}",
                f"{part['optimism'].mean():+.1f}",
            ]
        )
    header = ["rows", "candidates", "runs", "mean error (worst)", "mean absolute error"]
    header += ["covered (worst)", "width", "`best_score_`'s mean error"]
    cost = f"`nested_cv` takes {nested_cost(500, 12):.0f} times as long as a fit."
    return f"{markdown(header, rows)}\n\n{cost}"


def quantity(rng, n, kind):
    X = rng.normal(size=(n, 8))
    return X, QUANTITIES[kind](X) + 1.2 * rng.normal(size=n)


def regression(runs):
    rows = []
    for n, kind in product(runs, QUANTITIES):
        found = []
        for seed in range(runs[n]):
            rng = np.random.default_rng([n, seed])
            search = CVArchitectureSelector(task="regression", random_state=seed)
            estimate = search.fit(*quantity(rng, n, kind)).estimate_
            truth = search.score(*quantity(rng, 20_000, kind))
            low, high = estimate.low, estimate.high
            error, optimism = estimate.score - truth, search.best_score_ - truth
            found.append([truth, error, low <= truth <= high, high - low, optimism])
        found = 100 * pd.DataFrame(found, dtype=float)
        truth, error, covered, width, optimism = found.mean()
        error = f"{error:+.1f} ± {found[1].sem():.1f}"
        cells = [f"{truth:.0f}", error, f"{covered:.0f}%", f"{width:.1f}"]
        rows.append([f"{n:,}", kind, runs[n], *cells, f"{optimism:+.1f}"])
    header = ["rows", "target", "runs", "true R-squared", "mean error", "covered"]
    header += ["width", "`best_score_`'s mean error"]
    intro = "The default search for a simulated number, in points of R-squared:"
    return f"{intro}\n\n{markdown(header, rows)}"


def run(quick=False):
    warnings.simplefilter("ignore")
    classes = calibration({100: 10} if quick else RUNS)
    numbers = regression({150: 5} if quick else REGRESSION_RUNS)
    return "\n\n".join([METHOD, classes, numbers])
