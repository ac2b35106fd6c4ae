"""``cvms select``: choose a network for a table."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cvms.cli import _options as options
from cvms.cli._options import Reading, Roles, Run, misuse, option
from cvms.cli._predict import write_predictions

if TYPE_CHECKING:
    from pandas import DataFrame

    from cvms._description import Description
    from cvms.io import Dataset
    from cvms.saving import FinalModel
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
    folds: Annotated[
        int | None,
        option("Cross-validation folds. By default 10 or 5.", "N", min=2),
    ] = None,
    time: Annotated[
        str | None,
        option(
            "To forecast: the column of dates, or 'rows' for their order.", "COLUMN"
        ),
    ] = None,
    scoring: Annotated[
        str | None,
        option("A scikit-learn scorer. By default log loss, or R-squared.", "NAME"),
    ] = None,
    ensemble: Annotated[
        bool, option("Predict by a vote of the folds' networks.", "", "--ensemble")
    ] = False,
    blend: Annotated[
        bool, option("Predict by a weighted mix of all the networks.", "", "--blend")
    ] = False,
    race: Annotated[
        bool, option("Stop the candidates that fall behind.", "", "--race")
    ] = False,
    max_time: Annotated[
        float | None, option("Choose among what has finished by then.", "SECONDS")
    ] = None,
    threshold: options.Threshold = None,
    nested: Annotated[
        bool, option("Check the estimate by nested cross-validation.", "", "--nested")
    ] = False,
    predict: Annotated[Path | None, option("New rows to predict.", "FILE")] = None,
    out: Annotated[
        Path | None, option("Where to write the predictions.", "FILE")
    ] = None,
    save: Annotated[
        Path | None, option("Keep the model here, for cvms predict.", "FILE")
    ] = None,
    run: Run,
    reading: Reading,
) -> None:
    """Choose and train a neural network for a table, and say how good it is."""
    if bool(predict) != bool(out):
        raise misuse("--predict and --out", "each needs the other.")
    if not file:
        roles.need("FILE")
    if predict and not file:
        raise misuse("FILE", "--predict needs one.")
    if ensemble and blend:
        raise misuse("--blend", "it replaces --ensemble; give one of them.")
    if max_time is not None and not max_time > 0:
        raise misuse("--max-time", "it must be a number of seconds above 0.")
    if time and not file:
        raise misuse("FILE", "--time needs one.")
    search: dict[str, Any] = {
        "architectures": _architectures(architectures) if architectures else None,
        "strategy": options.strategies(strategy),
        "scoring": scoring or "auto",
        "race": race,
        "max_time": max_time,
        "cv": folds or "auto",
        "ensemble": "blend" if blend else ensemble,
    }
    decays = _decays(alpha) if alpha else None
    run.check_outputs([file, predict], out, save)

    from cvms import CVArchitectureSelector, TablePreprocessor, saving
    from cvms.report import TrainingRows, describe_selection

    data = roles.read(file, reading) if file else _demo()
    if threshold is not None:
        options.check_two_classes(data, "--threshold")
    poles = roles.poles(data, scoring)
    y, metadata = options.coded(data, poles), options.row_metadata(data)
    preprocessor = TablePreprocessor().fit(data.X)
    unused = set(preprocessor.unused_)
    # Read it now, to fail before the work.
    new = data.schema.read(predict, unused) if predict and data.schema else None
    selector = CVArchitectureSelector(
        None,
        {"alpha": decays} if decays else None,
        task=data.task,
        time=_time(time, data),
        **search,
        **run.search(),
    )
    with run.workers():
        selector.fit(data.X, y, **metadata)
        checked = _nested(selector, replace(data, y=y), scoring) if nested else None
    result = describe_selection(
        selector,
        checked,
        TrainingRows(data.X, y, data.weights),
        poles=poles,
        threshold=threshold,
        word=run.word,
    )
    name = str(file or DEMO)
    _introduce(result, name, data, preprocessor.columns_, poles)
    model = _final(selector, data, poles, result)
    written = []
    if save:
        saving.save(model, save)
        result.data["model"] = str(save)
        written.append(f"Saved the model as {save}.")
    if predict and out and new:
        new = new if model.unused == unused else model.read(predict)
        written += write_predictions(model, new, out, result)
    resolved = {"target": data.target, "task": data.task, "folds": selector.n_splits_}
    run.show(result, " ".join(written), file=name, **resolved)


def _time(name: str | None, data: "Dataset") -> str | bool | None:
    """Match ``--time`` to a column, as other options are."""
    from cvms._spelling import name_key

    if name is None or name in data.X:
        return name
    alike = (column for column in data.X if name_key(column) == name_key(name))
    return next(alike, name == "rows" or name)


def _final(
    selector: "CVArchitectureSelector",
    data: "Dataset",
    poles: Poles,
    result: "Description",
) -> "FinalModel":
    """Return the model under the file's own labels, with what was said of it."""
    import numpy as np

    from cvms._spelling import positive_class
    from cvms.saving import FinalModel

    name, *facts = result.subject  # the folder is no business of a colleague
    read = ". ".join([Path(name).name, *(line.rstrip(".") for line in facts)])
    paragraphs = [str(each) for each in result.sections if isinstance(each, str)]
    model = replace(
        FinalModel.of(selector),
        schema=data.schema,
        notes=[f"Trained on {read}.", *paragraphs],
        estimate=result.data["estimate"],
    )
    if len(getattr(model, "classes_", ())) == 2:
        positive = poles[1] if poles else positive_class(data.y.tolist())
        labels = np.array(poles) if poles else model.labels
        model = replace(model, labels=labels, positive=positive)
    if rule := result.data.get("threshold"):
        return model.with_threshold(rule["value"])
    return model


def _introduce(
    result: "Description",
    name: str,
    data: "Dataset",
    columns: "DataFrame",
    poles: Poles,
) -> None:
    """Put what was read before what was found."""
    import pandas as pd

    from cvms._description import counted
    from cvms._spelling import quoted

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


def _nested(
    selector: "CVArchitectureSelector", data: "Dataset", scoring: str | None
) -> "NestedResult":
    from cvms.studies import nested_cv

    return nested_cv(
        selector,
        data.X,
        data.y,
        cv=selector.n_splits_ if selector.cv == "auto" else selector.cv,
        groups=data.groups,
        sample_weight=data.weights,
        scoring=scoring,
        verbose=selector.verbose,
    )
