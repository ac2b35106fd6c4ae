"""The default selector and the blend against CatBoost, on 25 real tables."""

import time
import warnings

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.metrics import accuracy_score, r2_score, root_mean_squared_error

from benchmarks.harness import markdown, shared_folder
from cvms import CVArchitectureSelector

ONE_FOLD_FROM = 2500  # rows
LEAST_PROBABILITY = 1e-6
LOG_LOSS_OFFSET = 0.02  # or tables that everyone nearly solves would rule the ratios
OURS = {"one network": {}, "blend": {"ensemble": "blend"}}

METHOD = """\
The tables have up to 8,000 rows and three fixed folds. Each fold is held out in turn,
or only the first from 2,500 rows up. The loss is log loss with 0.02 added, or the root
mean squared error. Ratios are to CatBoost's, and averaged geometrically over tables.
CatBoost {version} runs at its defaults with `one_hot_max_size=15`. All learners use one
thread and one seed, and CPU time covers fitting and predicting.
**The default grids were chosen on these tables** and the 14 UCI sets.

It needs `pip install ".[benchmarks]"`. With `--quick` it takes CatBoost's stored
losses and gives no ratio of times."""


def read(path):
    """Return a table's features, target, task and the masks of its held-out rows."""
    X = pd.read_csv(path)
    fold, y = X.pop("fold"), X.pop("target").to_numpy()
    task = "regression" if y.dtype.kind in "fi" else "classification"
    return X, y, task, [fold == k for k in range(1 if len(y) >= ONE_FOLD_FROM else 3)]


def learner(name, X, task):
    """Return a new model, and the table as that model wants it."""
    if name in OURS:
        return CVArchitectureSelector(task=task, random_state=0, **OURS[name]), X
    from catboost import CatBoostClassifier, CatBoostRegressor

    text = list(X.select_dtypes(exclude="number"))
    model = (CatBoostRegressor if task == "regression" else CatBoostClassifier)(
        cat_features=text,
        one_hot_max_size=15,
        thread_count=1,
        random_seed=0,
        verbose=False,
        allow_writing_files=False,
    )
    return model, X.fillna(dict.fromkeys(text, "missing"))


def evaluate(name, X, y, task, test):
    model, X = learner(name, X, task)
    start = time.process_time()
    model.fit(X[~test], y[~test])
    answer = (model.predict if task == "regression" else model.predict_proba)(X[test])
    seconds, truth = time.process_time() - start, y[test]
    if task == "regression":
        loss = root_mean_squared_error(truth, answer) / y.std()
        return r2_score(truth, answer), loss, seconds
    right = (answer * (truth[:, None] == model.classes_)).sum(axis=1)
    loss = -np.log(right.clip(LEAST_PROBABILITY)).mean()
    return accuracy_score(truth, model.classes_[answer.argmax(axis=1)]), loss, seconds


def measure(names):
    """Return the score, loss and seconds of each learner on each table."""
    warnings.simplefilter("ignore")
    paths = sorted((shared_folder() / "data" / "suite").glob("*.csv"))
    X, y, task, tests = read(paths[0])
    evaluate("blend", X[:300], y[:300], task, tests[0][:300])  # compile
    rows = []
    for path in paths:
        X, y, task, tests = read(path)
        for name in names:
            means = np.mean([evaluate(name, X, y, task, t) for t in tests], axis=0)
            rows.append([path.stem, task, name, *means])
    columns = ["table", "task", "learner", "score", "loss", "seconds"]
    return pd.DataFrame(rows, columns=columns)


def stored_catboost():
    peers = pd.read_csv(shared_folder() / "reference" / "suite_peers.csv")
    return peers[peers["learner"] == "catboost"].assign(learner="CatBoost")


def tables(results):
    wide = results.pivot(index=["task", "table"], columns="learner")
    loss, score, seconds = wide["loss"].copy(), wide["score"], wide["seconds"]
    loss.loc[["classification"]] += LOG_LOSS_OFFSET
    ratio = loss.div(loss["CatBoost"], axis=0)
    cost = seconds.div(seconds["CatBoost"], axis=0)
    summary = {
        "loss ratio, classes": ratio.loc["classification"].apply(gmean).round(3),
        "loss ratio, numbers": ratio.loc["regression"].apply(gmean).round(3),
        "accuracy": (100 * score.loc["classification"].mean()).round(1),
        "R-squared": (100 * score.loc["regression"].mean()).round(1),
        "beats CatBoost on": (ratio < 1).sum(),
        "CPU seconds in all": seconds.sum(min_count=1).round(1),
        "CPU ratio": cost.apply(gmean).round(2),
    }
    overall = pd.DataFrame(summary).loc[["CatBoost", *OURS]]
    by_table = ratio[list(OURS)].droplevel("task").round(3)
    return [
        markdown(["learner", *overall], overall.itertuples()),
        markdown(["loss ratio", *by_table], by_table.itertuples()),
    ]


def run(quick=False):
    if quick:
        return "\n\n".join(tables(pd.concat([measure(OURS), stored_catboost()])))
    from catboost import __version__

    results = measure([*OURS, "CatBoost"])
    return "\n\n".join([METHOD.format(version=__version__), *tables(results)])
