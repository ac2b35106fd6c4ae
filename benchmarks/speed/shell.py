"""Each command from start to exit on simulated files, and the reader beside pandas.

The commands run once beforehand on a small file, so nothing is compiled on the clock.
"""

import json
import os
import statistics
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import Case, Measurement

CVMS = [sys.executable, "-m", "cvms"]
# What `cvms select` replaces: 12 networks by 10 folds, in scikit-learn alone.
GRID_SEARCH = """
import json, sys, pandas as pd
from sklearn.compose import make_column_selector as columns, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

X = pd.read_csv(sys.argv[1])
y = X.pop("class")
table = make_column_transformer(
    (make_pipeline(SimpleImputer(), StandardScaler()), columns(dtype_include="number")),
    remainder=OneHotEncoder(handle_unknown="ignore"),
)
grid = {
    "mlpclassifier__hidden_layer_sizes": [2, 6, 20],
    "mlpclassifier__alpha": [0.1, 1, 3, 10],
}
network = MLPClassifier(solver="lbfgs", activation="tanh", random_state=0)
model = make_pipeline(table, network)
search = GridSearchCV(model, grid, scoring="neg_log_loss", cv=10)
print(json.dumps({"best_score": search.fit(X, y).best_score_}))
"""


def write_table(path, n_rows, seed=0, numbers=15, words=5):
    import numpy as np
    import pandas as pd

    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, numbers)).round(3)
    odds = X[:, 0] * X[:, 1] + X[:, 2] + rng.logistic(size=n_rows) / 2
    X[rng.random(X.shape) < 0.02] = np.nan
    table = pd.DataFrame(X).add_prefix("x")
    for i in range(words):
        table[f"word{i}"] = rng.choice(["north", "east", "south", "west"], n_rows)
    table.assign(**{"class": np.where(odds > 0, "yes", "no")}).to_csv(path, index=False)


def write_folder(path, n_rows):
    path.mkdir()
    for seed in range(3):
        write_table(path / f"table{seed}.csv", n_rows, seed)


def write_ratings(path, n_objects, n_subjects=10):
    import numpy as np
    import pandas as pd
    from scipy.spatial.distance import pdist

    rng = np.random.default_rng(0)
    distances = pdist(rng.normal(size=(n_objects, 2)))
    judged = distances * rng.lognormal(0, 0.3, (n_subjects, len(distances)))
    first, second = (np.tile(i, n_subjects) for i in np.triu_indices(n_objects, 1))
    subjects = np.repeat(range(n_subjects), len(distances))
    columns = {"subject": subjects, "a": first, "b": second, "value": judged.ravel()}
    pd.DataFrame(columns).round(2).to_csv(path, index=False)


def write_numbers(path, n):
    import numpy as np
    import pandas as pd

    values = np.random.default_rng(0).normal(size=(n, 21)).round(4)
    pd.DataFrame(values).add_prefix("x").to_csv(path, index=False)


def write_matrix(path, n_objects):
    import numpy as np
    import pandas as pd
    from scipy.spatial.distance import pdist, squareform

    distances = pdist(np.random.default_rng(0).normal(size=(n_objects, 2))).round(3)
    labels = [f"object{i}" for i in range(n_objects)]
    pd.DataFrame(squareform(distances), labels, labels).to_csv(path)


def run(command):
    """Return a process's seconds, peak megabytes and standard output."""
    start = time.perf_counter()
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as process:
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024, printed


def help_text():
    times = [run([*CVMS, "--help"])[0] for _ in range(9)]
    return partial(Measurement, statistics.median(times))


def command(words, write, size, warm_up=None):
    def job():
        with TemporaryDirectory() as folder:
            small, path = Path(folder, "small.csv"), Path(folder, "data.csv")
            write(path, size)
            if warm_up:
                write(small, warm_up)
                run([*words, small, "--folds", "2"])
            seconds, peak, printed = run([*words, path])
        return Measurement(seconds, json.loads(printed).get("best_score"), peak)

    return job


def reading(reader, write, size):
    import pandas as pd

    from cvms import io

    folder = TemporaryDirectory()
    write(Path(folder.name, "data.csv"), size)
    read = getattr(pd if reader == "read_csv" else io, reader)

    def job():
        read(Path(folder.name, "data.csv"))

    return job


def command_case(name, write, size, unit, sizes, **more):
    words = [*CVMS, name, "--json"]
    ours = partial(command, words, write, size, warm_up=sizes[0])
    return Case(
        "The shell, start to exit",
        f"cvms {name}, {size:,} {unit}",
        ours,
        large=size == sizes[-1],
        **more,
    )


def grid_search(n_rows):
    script = [sys.executable, "-c", GRID_SEARCH]
    return {"GridSearchCV script": partial(command, script, write_table, n_rows)}


def reading_case(name, reader, write, size):
    peers = {"pandas.read_csv": partial(reading, "read_csv", write, size)}
    return Case("Reading a file", name, partial(reading, reader, write, size), peers)


ROWS, OBJECTS, FOLDER_ROWS = (100, 1000, 10_000), (10, 30, 300), (30, 100, 1000)
CASES = [
    Case("The shell, start to exit", "cvms --help", help_text),
    *(
        command_case(
            "select",
            write_table,
            n,
            "rows",
            ROWS,
            peers=grid_search(n) if n < ROWS[-1] else {},
            quality="negative log loss",
        )
        for n in ROWS
    ),
    *(
        command_case(
            "validate",
            write_ratings,
            n,
            "objects x 10 subjects",
            OBJECTS,
            quality="E-bar-squared",
        )
        for n in OBJECTS
    ),
    *(
        command_case(
            "benchmark", write_folder, n, "rows x 3 tables", FOLDER_ROWS, cores=2
        )
        for n in FOLDER_ROWS
    ),
    reading_case("200,000 x 21, numbers", "read_dataset", write_numbers, 200_000),
    reading_case("1,000 x 21, numbers", "read_dataset", write_numbers, 1000),
    reading_case("200,000 x 21, mixed", "read_dataset", write_table, 200_000),
    reading_case("1,000 x 21, mixed", "read_dataset", write_table, 1000),
    reading_case("matrix of 2,000 objects", "read_proximities", write_matrix, 2000),
]
