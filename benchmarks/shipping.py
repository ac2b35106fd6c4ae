"""What it costs to use a saved model, and to find the columns that matter."""

import compileall
import statistics
import sys
import time
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import cvms
from benchmarks.harness import markdown
from benchmarks.speed.shell import CVMS, write_table
from benchmarks.speed.shell import run as execute
from cvms.report import TrainingRows
from cvms.report._columns import importances

IMPORT = [sys.executable, "-c", "import sklearn.neural_network, pandas"]
PREDICT = [*CVMS, "predict", "model.cvms", "new.csv", "--out", "out.csv"]
METHOD = """\
Simulated tables of 20 columns. `cvms predict` runs on ten rows, from start to exit,
with its kernels compiled already, in turn with `import sklearn.neural_network, pandas`;
the times are medians. The report's test of the columns is timed beside the default
search."""


def predicting(words, repeats):
    execute([*CVMS, "select", "train.csv", "--save", "model.cvms", *words])
    execute(PREDICT)
    pairs = [(execute(PREDICT)[0], execute(IMPORT)[0]) for _ in range(repeats)]
    ours, bare = map(statistics.median, zip(*pairs, strict=True))
    size = Path("model.cvms").stat().st_size / 1000
    return [f"{size:.0f}", f"{ours:.2f}", f"{bare:.2f}", f"{ours / bare:.2f}"]


def columns(n_rows):
    write_table("rows.csv", n_rows)
    data = cvms.io.read_dataset("rows.csv")
    start = time.process_time()
    selector = cvms.CVArchitectureSelector(random_state=0).fit(data.X, data.y)
    search = time.process_time() - start
    importances(selector, TrainingRows(data.X, data.y))
    test = time.process_time() - start - search
    return [f"{n_rows:,}", f"{search:.2f}", f"{test:.2f}", f"{test / search:.0%}"]


def run(quick):
    compileall.compile_dir(Path(cvms.__file__).parent, quiet=1)  # as installing does
    with TemporaryDirectory() as folder, chdir(folder):
        write_table("train.csv", 1000)
        write_table("new.csv", 10, seed=1)
        saved = [
            [name, *predicting(words, 3 if quick else 7)]
            for name, words in {"one network": [], "blend": ["--blend"]}.items()
        ]
        columns(100)  # to load the kernels
        tests = [columns(n) for n in ([1000] if quick else [1000, 20_000])]
    return "\n\n".join(
        [
            METHOD,
            markdown(["model", "file, kB", "predict, s", "import, s", "ratio"], saved),
            markdown(["rows", "search, CPU s", "columns, CPU s", "share"], tests),
        ]
    )
