"""``cvms benchmark``: compare learners, or rerun Andersen and Martinez's study."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cvms.cli import _options as options
from cvms.cli._messages import tell
from cvms.cli._options import Reading, Roles, Run, misuse, option

if TYPE_CHECKING:
    from cvms.io import Dataset

TABLES = (".csv", ".tsv", ".xlsx", ".parquet")
COMPRESSED = (".gz", ".bz2", ".xz", ".zip")


def benchmark(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            help="CSV, Excel or Parquet tables, or a folder of them. By "
            "default three of scikit-learn's; with --paper, the paper's 14 from UCI.",
            metavar="FOLDER...",
        ),
    ] = None,
    *,
    paper: Annotated[
        bool, option("Rerun the study of Andersen and Martinez.", "", "--paper")
    ] = False,
    roles: Roles,
    learners: Annotated[
        str | None,
        option("Some of cvms, blend, linear, MLP, boosting and forest.", "LIST"),
    ] = None,
    blend: Annotated[
        bool, option("Add cvms's blend to the learners.", "", "--blend")
    ] = False,
    folds: options.Folds = 10,
    scoring: Annotated[
        str | None,
        option("A scikit-learn scorer. By default accuracy, or R-squared.", "NAME"),
    ] = None,
    control: Annotated[
        str | None, option("Test only against this learner, or the best.", "NAME|best")
    ] = None,
    rope: Annotated[
        float | None,
        option("Add a Bayesian test, in which scores this close are equal.", "GAP"),
    ] = None,
    out: Annotated[
        Path | None, option("Where to write the scores; .tex for LaTeX.", "FILE")
    ] = None,
    run: Run,
    reading: Reading,
) -> None:
    """Compare cvms with standard learners on a folder of tables."""
    own = any([learners, blend, scoring, roles.groups, roles.weights, roles.positive])
    if paper and (own or roles.task == "regression"):
        raise misuse("--paper", "the study has its own learners, score and folds.")
    if paper and (control or out or rope is not None):
        raise misuse("--paper", "--control, --rope and --out are for comparisons.")
    if rope is not None and not 0 <= rope < float("inf"):
        raise misuse("--rope", "it must be a number, at least 0.")
    if not paths:
        roles.need("FOLDER")
    files = [file for path in paths or [] for file in _tables(path)]
    run.check_outputs(files, out)

    from cvms import report, studies
    from cvms._description import counted

    read = {file: roles.read(file, reading) for file in files}
    datasets = _of_one_task(read, paper) if files else _uci() if paper else _bundled()
    if rope is not None and len(datasets) < 2:
        raise misuse("--rope", "the Bayesian test needs 2 or more tables.")
    poles = {name: roles.poles(data, scoring) for name, data in datasets.items()}
    arrays: dict[str, tuple[Any, ...]] = {
        name: (data.X, options.coded(data, poles[name]), options.row_metadata(data))
        for name, data in datasets.items()
    }
    search = {"cv": folds, **run.search()}
    job = next(iter(datasets.values())).task
    with run.workers():
        if paper:
            result = report.describe_paper(
                studies.paper_study({k: v[:2] for k, v in arrays.items()}, **search)
            )
        else:
            rivals = _learners(job, learners, blend)
            comparison = studies.compare(
                rivals, arrays, scoring=scoring, control=control, **search
            )
            result = report.describe_comparison(comparison, rope)
            if out:
                is_latex = out.suffix.lower() == ".tex"
                (comparison.to_latex if is_latex else comparison.to_csv)(out)
    size = counted(len(datasets), "data set")
    targets = ", ".join(f"{name} ({data.target})" for name, data in datasets.items())
    result.subject = [f"{job.capitalize()} of {size}, over {folds} folds", targets]
    if positive := [f"{name} ({pair[1]})" for name, pair in poles.items() if pair]:
        result.subject.append(f"Positive classes: {', '.join(positive)}")
    described = {
        name: {"rows": len(data.X), "target": data.target, "task": data.task}
        for name, data in datasets.items()
    }
    result.data = {
        "folds": folds,
        "seed": run.seed,
        "datasets": described,
    } | result.data
    run.show(result, f"Wrote the scores to {out}." if out else "")


def _learners(task: str, listed: str | None, blend: bool) -> dict[str, Any]:
    from cvms import CVArchitectureSelector
    from cvms.studies import standard_learners

    usual = standard_learners(task)
    learners = usual | {"blend": CVArchitectureSelector(task=task, ensemble="blend")}
    names = options.choices(listed, "--learners", learners) if listed else list(usual)
    names += ["blend"] * (blend and "blend" not in names)
    if len(names) < 2:
        raise misuse("--learners", "a comparison needs at least two.")
    return {name: learners[name] for name in names}


def _tables(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    found = [
        file
        for file in sorted(path.iterdir())
        # Those with these starts belong to the system, or to an open spreadsheet.
        if _unpacked(file).suffix.lower() in TABLES
        and not file.name.startswith((".", "~$"))
    ]
    if not found:
        raise ValueError(f"{path} holds no {', '.join(TABLES)} file.")
    return found


def _unpacked(file: Path) -> Path:
    return file.with_suffix("") if file.suffix.lower() in COMPRESSED else file


def _of_one_task(read: dict[Path, "Dataset"], paper: bool) -> dict[str, "Dataset"]:
    """Keep the tables whose scores can be ranked together, under their names."""
    tasks = Counter(data.task for data in read.values())
    task = "classification" if paper else tasks.most_common(1)[0][0]
    for file, data in read.items():
        if data.task != task:
            reason = f"its target {data.target!r} looks like one for {data.task}"
            tell("Note", f"{file} is left out: {reason}. --task {task} includes it.")
    kept = {file: data for file, data in read.items() if data.task == task}
    stems = {file: _unpacked(file).stem for file in kept}
    counts = Counter(stems.values())
    return {x if counts[x] == 1 else str(file): kept[file] for file, x in stems.items()}


def _classes(X: Any, y: Any) -> "Dataset":
    from cvms.io import Dataset

    return Dataset(X, y.astype(str).to_numpy(), None, y.name, "classification")


def _uci() -> dict[str, "Dataset"]:
    from cvms.datasets import UCI_TAGS, fetch_uci

    return {tag: _classes(*fetch_uci(tag)) for tag in UCI_TAGS}


def _bundled() -> dict[str, "Dataset"]:
    from sklearn.datasets import load_breast_cancer, load_iris, load_wine

    loaders = {
        "iris": load_iris,
        "wine": load_wine,
        "breast cancer": load_breast_cancer,
    }
    return {
        name: _classes(*load(return_X_y=True, as_frame=True))
        for name, load in loaders.items()
    }
