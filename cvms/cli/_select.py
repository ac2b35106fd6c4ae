"""``cvms select``: choose a network for a table."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cvms.cli import _options as options
from cvms.cli._options import Reading, Roles, Run, misuse, option

if TYPE_CHECKING:
    from pandas import DataFrame

    from cvms._description import Description
    from cvms.io import Dataset
    from cvms.selection import CVArchitectureSelector
    from cvms.studies import NestedResult

DEMO = "scikit-learn's breast cancer data"
SHOWN_CLASSES = 6
Poles = tuple[str, str] | None  # the classes that the selector knows as 0 and 1


def select(
    file: Annotated[
        Path | None,
        typer.Argument(
            help=f"A CSV, Excel or Parquet table. By default, {DEMO}.", metavar="FILE"
        ),
    ] = None,
    *,
    roles: Roles,
    architectures: Annotated[
        str | None,
        option("Hidden units, as 2,6,20 or 2-20. 10x5 is two layers; 0, none.", "LIST"),
    ] = None,
    alpha: Annotated[str | None, option("Weight decays, as 0.1,1,10.", "LIST")] = None,
    strategy: options.Strategy = "auto",
    folds: options.Folds = 10,
    scoring: Annotated[
        str | None,
        option("A scikit-learn scorer. By default log loss, or R-squared.", "NAME"),
    ] = None,
    ensemble: Annotated[
        bool, option("Predict by a vote of the folds' networks.", "", "--ensemble")
    ] = False,
    nested: Annotated[
        bool, option("Also estimate the score on new rows.", "", "--nested")
    ] = False,
    predict: Annotated[Path | None, option("New rows to predict.", "FILE")] = None,
    out: Annotated[
        Path | None, option("Where to write the predictions.", "FILE")
    ] = None,
    run: Run,
    reading: Reading,
) -> None:
    """Choose and train a neural network for a table, and say why it won."""
    if bool(predict) != bool(out):
        raise misuse("--predict and --out", "each needs the other.")
    if not file:
        roles.need("FILE")
    if predict and not file:
        raise misuse("FILE", "--predict needs one.")
    search: dict[str, Any] = {
        "architectures": _architectures(architectures) if architectures else None,
        "strategy": options.strategies(strategy),
        "scoring": scoring or "auto",
        "cv": folds,
        "ensemble": ensemble,
    }
    decays = _decays(alpha) if alpha else None
    run.check_outputs([file, predict], out)

    from cvms import CVArchitectureSelector, io
    from cvms._description import counted
    from cvms.report import describe_selection

    data = roles.read(file, reading) if file else _demo()
    poles = roles.poles(data, scoring)
    y, metadata = options.coded(data, poles), options.row_metadata(data)
    new = data.read_new(predict) if predict else None  # fail before the work
    grid = {"alpha": decays} if decays else None
    selector = CVArchitectureSelector(
        None, grid, task=data.task, **search, **run.search()
    )
    with run.workers():
        selector.fit(data.X, y, **metadata)
        estimate = _estimate(selector, replace(data, y=y), scoring) if nested else None
    result = describe_selection(selector, estimate)
    name, written = str(file or DEMO), ""
    _introduce(result, name, data, poles)
    if out and new:
        io.write_table(out, _predictions(selector, data.task, poles, *new))
        result.data["predictions"] = {"file": str(out), "rows": len(new[0])}
        written = f"Wrote {counted(len(new[0]), 'prediction')} to {out}."
    run.show(result, written, file=name, target=data.target, task=data.task)


def _introduce(result: "Description", name: str, data: "Dataset", poles: Poles) -> None:
    """Put what was read before what was found."""
    import pandas as pd

    from cvms import TablePreprocessor
    from cvms._description import counted
    from cvms._spelling import quoted

    columns = TablePreprocessor().fit(data.X).columns_
    used, unused = columns[columns["features"] > 0], columns[columns["features"] == 0]
    kinds = used["kind"].replace("number", "numeric").to_dict()
    mix = ", ".join(f"{n} {kind}" for kind, n in Counter(kinds.values()).most_common())
    size = f"{counted(len(data.X), 'row')}, {counted(len(kinds), 'feature')}"
    task, classes = f"{data.task.capitalize()} of {data.target!r}", None
    if data.task == "classification":
        classes = pd.Series(data.y).value_counts().to_dict()
        listed = [f"{label} ({count:,})" for label, count in classes.items()]
        task += f": {', '.join(listed[:SHOWN_CLASSES])}"
        if len(listed) > SHOWN_CLASSES:
            task += f" and {len(listed) - SHOWN_CLASSES} more"
    result.subject = [
        name,
        f"{size} ({mix})" if mix else size,
        *(
            f"Not used: {quoted(same.index)} ({why})"
            for why, same in unused.groupby("note")
        ),
        task,
    ]
    if poles:
        result.subject.append(f"The positive class is {poles[1]!r} (--positive).")
    result.data = {
        "data": name,
        "rows": len(data.X),
        "features": kinds,
        "unused": unused["note"].to_dict(),
        "target": data.target,
        "task": data.task,
        "classes": classes,
        "positive": poles and poles[1],
        **result.data,
    }


def _architectures(text: str) -> list[tuple[int, ...]]:
    sizes: list[tuple[int, ...]] = []
    for word in options.words(text) or [text]:
        if re.fullmatch(r"[1-9]\d*(x[1-9]\d*)+", word):
            sizes.append(tuple(map(int, word.split("x"))))
        else:
            widths = options.whole_numbers(
                word, "--architectures", "2,6,20 or 2-20 or 10x5"
            )
            sizes += [(width,) if width else () for width in widths]
    return list(dict.fromkeys(sizes))


def _decays(text: str) -> list[float]:
    try:
        decays = [float(word) for word in options.words(text)]
    except ValueError:
        decays = []
    if not decays or not all(0 <= decay < float("inf") for decay in decays):
        raise misuse("--alpha", f"{text!r} is not a list of numbers from 0 up.")
    return decays


def _demo() -> "Dataset":
    from sklearn.datasets import load_breast_cancer

    from cvms.io import Dataset

    cancer = load_breast_cancer(as_frame=True)
    diagnosis = cancer.target_names[cancer.target]
    return Dataset(cancer.data, diagnosis, None, "diagnosis", "classification")


def _estimate(
    selector: "CVArchitectureSelector", data: "Dataset", scoring: str | None
) -> "NestedResult":
    from cvms.studies import nested_cv

    return nested_cv(
        selector,
        data.X,
        data.y,
        cv=selector.cv,
        groups=data.groups,
        sample_weight=data.weights,
        scoring=scoring,
        verbose=selector.verbose,
    )


def _predictions(
    selector: "CVArchitectureSelector",
    task: str,
    poles: Poles,
    X: "DataFrame",
    rest: "DataFrame",
) -> "DataFrame":
    """Put the predictions after the new file's other columns, such as its IDs."""
    import pandas as pd

    predicted = selector.predict(X)
    ours = {"prediction": pd.Index(poles)[predicted] if poles else predicted}
    if task == "classification":
        names = (f"probability_{label}" for label in poles or selector.classes_)
        ours |= zip(names, selector.predict_proba(X).T.astype("float32"), strict=True)
    kept = rest.rename(columns=lambda name: f"{name} (input)" if name in ours else name)
    return kept.join(pd.DataFrame(ours))
