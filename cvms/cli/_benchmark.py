"""``cvms benchmark``: compare learners, or rerun Andersen and Martinez's study."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cvms.cli import _options as options
from cvms.cli._messages import tell
from cvms.cli._options import Reading, Run, misuse, option

if TYPE_CHECKING:
    from cvms.io import Dataset

TABLES = (".csv", ".tsv", ".xlsx")


def benchmark(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            help="A folder of CSV or Excel tables, or the tables themselves. By "
            "default three of scikit-learn's; with --paper, the paper's 14 from UCI.",
            metavar="FOLDER...",
        ),
    ] = None,
    *,
    paper: Annotated[
        bool, option("Rerun the study of Andersen and Martinez.", "", "--paper")
    ] = False,
    target: options.Target = None,
    task: options.TaskOption = None,
    groups: options.Groups = None,
    drop_unlabelled: options.DropUnlabelled = False,
    learners: Annotated[
        str | None, option("Some of cvms, linear, MLP, boosting and forest.", "LIST")
    ] = None,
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
    if paper and (learners or scoring or groups or task == "regression"):
        raise misuse("--paper", "the study has its own learners, score and folds.")
    if paper and (control or out or rope is not None):
        raise misuse("--paper", "--control, --rope and --out are for comparisons.")
    if rope is not None and not 0 <= rope < float("inf"):
        raise misuse("--rope", "it must be a number, at least 0.")
    if not paths and (target or task or groups):
        raise misuse("FOLDER", "--target, --task and --groups need one.")
    files = [file for path in paths or [] for file in _tables(path)]
    run.check_outputs(files, out)

    from cvms import io, report, studies
    from cvms._description import counted

    roles: dict[str, Any] = {"groups": groups, "drop_unlabelled": drop_unlabelled}
    read = {
        file: io.read_dataset(file, target, task=task, format=reading.format(), **roles)
        for file in files
    }
    datasets = _of_one_task(read, paper) if files else _uci() if paper else _bundled()
    if rope is not None and len(datasets) < 2:
        raise misuse("--rope", "the Bayesian test needs 2 or more tables.")
    arrays = {name: _arrays(data) for name, data in datasets.items()}
    search = {"cv": folds, **run.search()}
    job = next(iter(datasets.values())).task
    with run.workers():
        if paper:
            result = report.describe_paper(studies.paper_study(arrays, **search))
        else:
            rivals = _learners(job, learners)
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


def _learners(task: str, listed: str | None) -> dict[str, Any]:
    from cvms.studies import standard_learners

    learners = standard_learners(task)
    names = options.choices(listed, "--learners", learners) if listed else learners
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
        if file.suffix.lower() in TABLES and not file.name.startswith((".", "~$"))
    ]
    if not found:
        raise ValueError(f"{path} holds no {', '.join(TABLES)} file.")
    return found


def _of_one_task(read: dict[Path, "Dataset"], paper: bool) -> dict[str, "Dataset"]:
    """Keep the tables whose scores can be ranked together, under their names."""
    tasks = Counter(data.task for data in read.values())
    task = "classification" if paper else tasks.most_common(1)[0][0]
    for file, data in read.items():
        if data.task != task:
            reason = f"its target {data.target!r} looks like one for {data.task}"
            tell("Note", f"{file} is left out: {reason}. --task {task} includes it.")
    kept = {file: data for file, data in read.items() if data.task == task}
    stems = Counter(file.stem for file in kept)
    return {f.stem if stems[f.stem] == 1 else str(f): data for f, data in kept.items()}


def _arrays(data: "Dataset") -> tuple[Any, ...]:
    metadata = () if data.groups is None else ({"groups": data.groups},)
    return data.X, data.y, *metadata


def _classes(X: Any, y: Any) -> "Dataset":
    from cvms.io import Dataset

    return Dataset(X, y.to_numpy(), None, y.name, "classification")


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
