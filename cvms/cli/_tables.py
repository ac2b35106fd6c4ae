"""The commands for tables with a target: select, predict and benchmark."""

import warnings
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn import metrics
from sklearn.base import BaseEstimator

import cvms
from cvms import io, saving
from cvms._description import Description, counted, figure, in_words
from cvms._messages import abridged
from cvms._spelling import (
    NO_VALUE,
    is_number,
    name_key,
    quoted,
    respell,
    spell,
)
from cvms.cli._options import (
    Benchmark,
    Misuse,
    Predict,
    Select,
    Supervised,
    choices,
    unpacked,
)
from cvms.io._tables import NewRows
from cvms.selection import CVArchitectureSelector, Scoring, choose_positive

DEMO = "scikit-learn's breast cancer data"
SHOWN_CLASSES = 6


def select(options: Select) -> tuple[Description, list[str]]:
    """Choose a network, and save or apply it if asked."""
    data = read_dataset(options.file, options) if options.file else _demo()
    if options.threshold is not None:
        _check_two_classes(data, "--threshold")
    if options.file and options.time and options.groups:
        # In a panel the same ones come again, so their column is a feature too.
        data = replace(
            read_dataset(options.file, options, groups=None), groups=data.groups
        )
    X, y, metadata = fit_arguments(data)
    time = _time_column(options.time, X)
    keep = [_column(name, X) for name in options.keep]
    used = [*keep, time] if time in X else keep
    preprocessor = cvms.TablePreprocessor(keep=used).fit(X)
    unused, new = set(preprocessor.unused_), None
    if options.predict and data.schema:  # read it now, to fail before the work
        new = data.schema.read(options.predict, unused)

    selector = CVArchitectureSelector(
        param_grid=options.grid,
        architectures=options.sizes,
        task=data.task,
        time=time,
        keep=keep,
        strategy=options.rules,
        scoring=options.scoring or "auto",
        positive=options.positive,
        cv=options.folds or "auto",
        race=options.race,
        max_time=options.max_time,
        ensemble="blend" if options.blend else options.ensemble,
        **options.search(),
    ).fit(X, y, **metadata)
    result = cvms.report.describe_selection(
        selector,
        _nested(selector, data, options) if options.nested else None,
        cvms.report.TrainingRows(X, y, data.weights),
        threshold=options.threshold,
        reword=options.reword,
    )
    _introduce(result, options, data, preprocessor.columns_, selector.positive_)

    model, written = _final_model(selector, data, result), []
    if options.save:
        saving.save(model, options.save)
        result.data["model"] = str(options.save)
        written.append(f"Saved the model as {options.save}.")
    if options.predict and options.out and new:
        new = new if model.unused == unused else model.read(options.predict)
        written += _write_predictions(model, new, options.out, result)
    # A report lists these as they turned out.
    vars(options).update(target=data.target, task=data.task, folds=selector.n_splits_)
    return result, written


def predict(options: Predict) -> tuple[Description, list[str]]:
    """Apply a saved model, and repeat what was said of it."""
    model = saving.load(options.model)
    if not isinstance(model, saving.FinalModel):
        raise ValueError(
            f"{options.model} holds only a preprocessor, which predicts nothing."
        )
    if options.threshold is not None:
        positive: object = None
        if options.positive:
            classes = {spell(label): label for label in getattr(model, "classes_", ())}
            (name,) = respell([options.positive], classes)
            positive = classes.get(name, name)
        model = model.with_threshold(options.threshold, positive)
    data = {"model": str(options.model), "data": str(options.file)}
    said = {"estimate": model.estimate, "notes": model.notes}
    result = Description("Predictions", [*model.notes], data | said)
    new = model.read(options.file, options.target, **options.format())
    return result, _write_predictions(model, new, options.out, result)


def benchmark(options: Benchmark) -> tuple[Description, list[str]]:
    """Score each learner on each table, and test their differences."""
    tables = _read_tables(options) if options.tables else _examples(options.paper)
    if options.rope is not None and len(tables) < 2:
        raise Misuse("--rope needs 2 or more tables.")
    task = next(iter(tables.values())).task
    arrays = {
        name: fit_arguments(data, positive=options.positive)
        for name, data in tables.items()
    }
    search, written = {"cv": options.folds, **options.search()}, []
    if options.paper:
        pairs = {name: (X, y) for name, (X, y, _) in arrays.items()}
        result = cvms.report.describe_paper(cvms.studies.paper_study(pairs, **search))
    else:
        search |= {"scoring": options.scoring, "control": options.control}
        comparison = cvms.studies.compare(_learners(task, options), arrays, **search)
        result = cvms.report.describe_comparison(comparison, options.rope)
        if out := options.out:
            is_latex = out.suffix.lower() == ".tex"
            write = comparison.to_latex if is_latex else comparison.to_csv
            write(out)
            written.append(f"Wrote the scores to {out}.")

    size = counted(len(tables), "data set")
    result.subject = [
        f"{task.capitalize()} of {size}, over {options.folds} folds",
        ", ".join(f"{name} ({data.target})" for name, data in tables.items()),
    ]
    looked_for = []
    for name, data in tables.items():
        if options.scoring and len(_classes(data)) == 2:
            classes, codes = np.unique(data.y, return_inverse=True)
            positive = choose_positive(classes, codes, options.positive)
            looked_for.append(f"{name} ({positive})")
    if looked_for:
        result.subject.append(f"Positive classes: {', '.join(looked_for)}")
    described = {
        name: {"rows": len(data.X), "target": data.target, "task": data.task}
        for name, data in tables.items()
    }
    read = {"folds": options.folds, "seed": options.seed, "datasets": described}
    result.data = read | result.data
    return result, written


def read_dataset(file: Path, options: Supervised, **roles: Any) -> io.Dataset:
    """Read a table to learn from."""
    format = io.Format(**options.format())
    return io.read_dataset(file, format=format, **options.roles() | roles)


def fit_arguments(data: io.Dataset, **more: object) -> tuple[Any, Any, dict]:
    """Return X, y, and any groups and weights under the names that `fit` gives them."""
    metadata = {"groups": data.groups, "sample_weight": data.weights, **more}
    return data.X, data.y, {k: v for k, v in metadata.items() if v is not None}


def _classes(data: io.Dataset) -> Counter[str]:
    return Counter(data.y.tolist() if data.task == "classification" else ())


def _check_two_classes(data: io.Dataset, option: str) -> None:
    if (size := len(_classes(data))) != 2:
        has = f"has {size:,}" if size else "is a quantity"
        raise ValueError(f"{option} is for two classes, but {data.target!r} {has}.")


def _demo() -> io.Dataset:
    from sklearn.datasets import load_breast_cancer

    cancer = load_breast_cancer(as_frame=True)
    diagnosis = cancer.target_names[cancer.target]
    return io.Dataset(cancer.data, diagnosis, None, "diagnosis", "classification")


def _column(name: str, X: pd.DataFrame) -> str:
    """Match a name to a column as loosely as the options for reading are matched."""
    alike = (column for column in X if name_key(column) == name_key(name))
    return name if name in X else next(alike, name)


def _time_column(name: str | None, X: pd.DataFrame) -> str | bool | None:
    column = name and _column(name, X)
    return True if name == "rows" and column not in X else column


def _nested(
    selector: CVArchitectureSelector,
    data: io.Dataset,
    options: Select,
) -> "cvms.studies.NestedResult":
    """Run nested cross-validation, deciding by the threshold if there is one."""
    X, y, metadata = fit_arguments(data)
    folds = options.folds or selector.n_splits_
    run = partial(cvms.nested_cv, selector, X, y, cv=folds, verbose=selector.verbose)
    if options.threshold is None:
        return run(scoring=options.scoring, **metadata)
    metric = options.scoring or "accuracy"
    scorer = partial(_score_at, metric, options.threshold, selector.positive_)
    return replace(run(scoring=scorer, **metadata), metric=metric)


def _score_at(
    metric: str,
    threshold: float,
    positive: object,
    model: BaseEstimator,
    X: pd.DataFrame,
    y: np.ndarray,
    sample_weight: np.ndarray | None = None,
) -> float:
    decided = saving.FinalModel.of(model).with_threshold(threshold, positive)
    (scorer,) = Scoring(metric, model, positive).scorers.values()
    return scorer(decided, X, y, sample_weight=sample_weight)


def _introduce(
    result: Description,
    options: Select,
    data: io.Dataset,
    columns: pd.DataFrame,
    positive: object,
) -> None:
    """Put what was read before what was found."""
    name, is_guessed = str(options.file or DEMO), options.task is None
    used, unused = columns[columns["features"] > 0], columns[columns["features"] == 0]
    kinds = used["kind"].replace("number", "numeric").to_dict()
    mix = ", ".join(f"{n} {kind}" for kind, n in Counter(kinds.values()).most_common())
    size = f"{counted(len(data.X), 'row')}, {counted(len(kinds), 'feature')}"
    result.subject = [name, f"{size} ({mix})" if mix else size]
    for why, same in unused.groupby("note"):
        result.subject.append(f"Not used: {quoted(same.index)} ({why})")
    task = f"{data.task.capitalize()} of {data.target!r}"
    if classes := dict(_classes(data).most_common()):
        listed = [f"{label} ({count:,})" for label, count in classes.items()]
        task += f": {abridged(listed, SHOWN_CLASSES)}"
    result.subject.append(task)
    if is_guessed and len(classes) > 2 and all(map(is_number, classes)):
        result.subject.append("If those are amounts, give --task regression.")
    if positive is not None and (options.positive or options.scoring):
        result.subject.append(f"The positive class is {positive!r} (--positive).")
    result.data = {
        "data": name,
        "rows": len(data.X),
        "features": kinds,
        "unused": unused["note"].to_dict(),
        "target": data.target,
        "task": data.task,
        "classes": classes or None,
        "positive": positive,
        **result.data,
    }


def _final_model(
    selector: BaseEstimator, data: io.Dataset, result: Description
) -> saving.FinalModel:
    """Return the model under the file's own labels, with what was said of it."""
    name, *facts = result.subject
    read = ". ".join([Path(name).name, *(line.rstrip(".") for line in facts)])
    paragraphs = [str(each) for each in result.sections if isinstance(each, str)]
    model = replace(
        saving.FinalModel.of(selector),
        schema=data.schema,
        notes=[f"Trained on {read}.", *paragraphs],
        estimate=result.data["estimate"],
    )
    if rule := result.data.get("threshold"):  # the notes already allow for it
        return replace(model.with_threshold(rule["value"]), notes=model.notes)
    return model


def _write_predictions(
    model: saving.FinalModel, new: NewRows, out: Path, result: Description
) -> list[str]:
    """Write them after the file's other columns, and say so, in `result`'s data too."""
    predicted = model.predict(new.X)
    ours = pd.DataFrame(predicted).add_prefix("prediction_")
    if not model.has_several_outputs:
        ours.columns = ["prediction"]
    if model.labels is not None:
        chances = pd.DataFrame(model.predict_proba(new.X), columns=model.classes_)
        ours = ours.join(chances.astype("float32").add_prefix("probability_"))
    kept = new.rest.rename(columns=lambda x: f"{x} (input)" if x in ours else x)
    io.write_table(out, kept.join(ours))
    said = [f"Wrote {counted(len(ours), 'prediction')} to {out}."]
    result.data["predictions"] = {"file": str(out), "rows": len(ours)}
    if new.y is None or model.has_several_outputs:
        return said

    truth, predicted = _with_target(model, new.y, predicted)
    scores = _scores(truth, predicted) if len(truth) else {}
    result.data["predictions"] |= {"scored": len(truth), "scores": scores}
    figures = []
    for metric, score in scores.items():
        name, sign = in_words(metric)
        figures.append(f"{name} {figure(sign * score, 3)}")
    if figures:
        rows = counted(len(truth), "row")
        said.append(f"Against the target, in {rows}: {', '.join(figures)}.")
    return said


def _with_target(
    model: saving.FinalModel, y: np.ndarray, predicted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the true and the predicted values of the rows that have a target."""
    if model.labels is None:
        return y[~np.isnan(y)], predicted[~np.isnan(y)]
    classes = list(map(spell, model.classes_.tolist()))
    y = np.array(respell(y.tolist(), classes), object)
    predicted = np.array(list(map(spell, predicted.tolist())), object)
    missing = NO_VALUE.union(model.schema.format.missing if model.schema else ())
    known = ~np.isin(y, list(missing.difference(classes)))
    return y[known], predicted[known]


def _scores(y: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    if y.dtype == object:
        is_right = pd.Series(y == predicted)
        by_class = is_right.groupby(y).mean()
        return {"accuracy": is_right.mean(), "balanced_accuracy": by_class.mean()}
    scores = {"r2": metrics.r2_score(y, predicted)} if np.ptp(y) else {}
    return scores | {
        "neg_root_mean_squared_error": -metrics.root_mean_squared_error(y, predicted),
        "neg_mean_absolute_error": -metrics.mean_absolute_error(y, predicted),
    }


def _learners(task: str, options: Benchmark) -> dict[str, Any]:
    usual = cvms.studies.standard_learners(task)
    learners = usual | {"blend": CVArchitectureSelector(task=task, ensemble="blend")}
    names = list(usual)
    if options.learners:
        names = choices(options.learners, "--learners", learners)
    if options.blend and "blend" not in names:
        names.append("blend")
    if len(names) < 2:
        raise Misuse("--learners must name at least two.")
    return {name: learners[name] for name in names}


def _read_tables(options: Benchmark) -> dict[str, io.Dataset]:
    """Keep the tables of one task, since only their scores can be ranked together."""
    read = {file: read_dataset(file, options) for file in options.tables}
    tasks = Counter(data.task for data in read.values())
    task = "classification" if options.paper else tasks.most_common(1)[0][0]
    names = {}
    for file, data in read.items():
        if data.task == task:
            names[file] = unpacked(file).stem
        else:
            warnings.warn(
                f"{file} is left out: its target {data.target!r} looks like one for "
                f"{data.task}. --task {task} includes it.",
                stacklevel=1,
            )
    if not names:
        raise Misuse("--paper needs tables whose target holds classes.")
    counts = Counter(names.values())
    return {x if counts[x] == 1 else str(file): read[file] for file, x in names.items()}


def _examples(of_paper: bool) -> dict[str, io.Dataset]:
    from sklearn.datasets import load_breast_cancer, load_iris, load_wine

    def dataset(X: pd.DataFrame, y: pd.Series) -> io.Dataset:
        return io.Dataset(X, y.astype(str).to_numpy(), None, y.name, "classification")

    if of_paper:
        return {
            tag: dataset(*cvms.datasets.fetch_uci(tag))
            for tag in cvms.datasets.UCI_TAGS
        }
    loaders = {
        "iris": load_iris,
        "wine": load_wine,
        "breast cancer": load_breast_cancer,
    }
    return {
        name: dataset(*load(return_X_y=True, as_frame=True))
        for name, load in loaders.items()
    }
