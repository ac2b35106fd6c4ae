"""Prose, many levels, collinear columns, and a million rows."""

import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
from sklearn.linear_model import RidgeCV
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.harness import Measurement, markdown, measure, peak_mb, shared_folder
from benchmarks.suite import read
from cvms import CVArchitectureSelector

N_COLUMNS = 50

METHOD = """\
Each figure is on a third of the rows, held out, with one seed. The last table is
simulated: two classes that depend on 5 of 50 normal columns, with one product and one
sine. Times are CPU seconds on one thread, and memory is the rise in the peak over the
size of the float64 table. LightGBM runs at its defaults."""


def signals():
    def fitted(path, target, **options):
        X = pd.read_csv(shared_folder() / path)
        y = X.pop(target)
        X, new, y, truth = train_test_split(X, y, test_size=1 / 3, random_state=1)
        return CVArchitectureSelector(random_state=1, **options).fit(X, y), new, truth

    model, new, truth = fitted("data/tables/food_reviews.csv", "score")
    auc = roc_auc_score(truth, model.predict_proba(new)[:, 1])
    yield "prose: `food_reviews`", f"AUC {auc:.3f}"
    model, new, truth = fitted("faults/files/levels300.csv", "y", task="regression")
    yield "300 levels, simulated", f"R-squared {model.score(new, truth):.3f}"
    X, y, task, (test, *_) = read(shared_folder() / "data" / "field" / "meats.csv")
    ridge = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-6, 2, 17)))
    ours, theirs = (
        root_mean_squared_error(y[test], each.fit(X[~test], y[~test]).predict(X[test]))
        for each in (CVArchitectureSelector(task=task, random_state=1), ridge)
    )
    yield "100 collinear columns: `meats`", f"RMSE {ours:.2f}; ridge {theirs:.2f}"


def simulated(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, N_COLUMNS))
    odds = X[:, 0] - X[:, 1] + X[:, 2] * X[:, 3] + np.sin(2 * X[:, 4])
    return X, odds > rng.logistic(size=n_rows)


def side(name, n_rows):
    from lightgbm import LGBMClassifier

    ours = CVArchitectureSelector(random_state=1)
    model = ours if name == "cvms" else LGBMClassifier(n_jobs=1, verbose=-1)
    model.fit(*simulated(500, 0))  # compile
    (new, truth), (X, y) = simulated(20_000, 1), simulated(n_rows, 2)

    def job():
        before, start = peak_mb(), time.process_time()
        model.fit(X, y)
        seconds, rise = time.process_time() - start, peak_mb() - before
        loss = log_loss(truth, model.predict_proba(new))
        return Measurement(seconds, loss, rise / (X.nbytes / 2**20))

    return job


def run(quick=False):
    warnings.simplefilter("ignore")
    rows = []
    for n_rows in [20_000] if quick else [100_000, 1_000_000]:
        for name in ("cvms", "LightGBM"):
            x = measure(partial(side, name, n_rows))
            figures = f"{x.seconds:.1f}", f"{x.quality:.4f}", f"{x.peak_mb:.1f}"
            rows.append([f"{name}, {n_rows:,} rows", *figures])
    growth = markdown(["", "seconds", "log loss", "memory"], rows)
    return "\n\n".join([METHOD, markdown(["table", "cvms"], signals()), growth])
