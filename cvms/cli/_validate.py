"""``cvms validate``: map proximities, and test the map."""

from collections.abc import Hashable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from cvms.cli import _options as options
from cvms.cli._messages import tell
from cvms.cli._options import Reading, Run, misuse, option

if TYPE_CHECKING:
    from cvms._description import Description
    from cvms.order import OrderHypothesis

DEMO = "Fisher's eye and hair colours"
_TABLES = "counts", "features"
_OF_MAPS = "dimensions", "scale", "folds", "variables", "out"
Input = Literal["dissimilarity", "similarity", "sorts", "counts", "features"]
Model = Literal["smacof", "indscal", "correspondence", "none"]


def validate(
    files: Annotated[
        list[Path] | None,
        typer.Argument(
            help="A matrix, a triangle or a list of pairs; or a file for each "
            f"subject. By default, {DEMO}.",
            metavar="FILE...",
        ),
    ] = None,
    *,
    input: Annotated[
        Input | None,
        option(
            "dissimilarity (the default), similarity, sorts, counts or features.",
            "KIND",
        ),
    ] = None,
    metric: Annotated[
        str | None,
        option("The distance between rows of features, as braycurtis.", "NAME"),
    ] = None,
    rescale: Annotated[
        str | None,
        option("Of features: standardize, sqrt, hellinger or wisconsin.", "LIST"),
    ] = None,
    symmetrize: Annotated[
        bool, option("Average each cell with its mirror image.", "", "--symmetrize")
    ] = False,
    columns: Annotated[
        str,
        option(
            "In a list of pairs: subject (if any), object, object, value.",
            "LIST",
            show_default=False,
        ),
    ] = "",
    same_person: Annotated[
        list[str] | None,
        option("Subjects who are one person, as N6a,N6b. Repeatable.", "LIST"),
    ] = None,
    model: Annotated[
        Model | None,
        option("smacof, indscal, correspondence; none for hypotheses alone.", "NAME"),
    ] = None,
    hypothesis: Annotated[
        list[Path] | None,
        option("Predicted distances, coordinates or clusters. Repeatable.", "FILE"),
    ] = None,
    dimensions: Annotated[
        str | None,
        option("As 2 or 1-3. By default 1-5; for features, 2.", "LIST"),
    ] = None,
    scale: Annotated[
        str | None,
        option("smooth (the default), ratio, interval or ordinal.", "LIST"),
    ] = None,
    classes: Annotated[
        int, option("Classes of distance in the test.", "N", min=2)
    ] = 20,
    strategy: options.Strategy = "auto",
    folds: Annotated[
        int | None,
        option(
            "Folds; of subjects, if there are several. By default, of pairs.",
            "N",
            min=2,
        ),
    ] = None,
    permutations: Annotated[
        int | None, option("By default, enough for p to reach 0.001.", "N", min=1)
    ] = None,
    variables: Annotated[
        Path | None,
        option("The objects' labels, then variables to fit to the map.", "FILE"),
    ] = None,
    out: Annotated[
        Path | None, option("Where to write the coordinates.", "FILE")
    ] = None,
    run: Run,
    reading: Reading,
) -> None:
    """Map proximities, choose the number of dimensions and test the map."""
    files, hypothesis = files or [], hypothesis or []
    kind = input or _usual_input(files, bool(metric or rescale), model)
    _check_usage(files, kind, symmetrize or bool(same_person))
    _check_model(model, kind, run.options)
    grid = _grid(dimensions, scale, model, kind)
    methods = ["standardize", "sqrt", "hellinger", "wisconsin"]
    steps = options.choices(rescale, "--rescale", methods) if rescale else None
    rules = options.strategies(strategy)
    run.check_outputs([*files, *hypothesis, variables], out)

    import cvms
    from cvms import io, report

    signed = model == "none" or grid.get("scale") == ["ordinal"]
    used = options.words(columns)
    own = replace(reading, text=None, numeric=None) if variables else reading
    data = _read(files, kind, used, own, symmetrize=symmetrize, signed=signed)
    people = _people(data, same_person) if same_person else None
    theories = _hypotheses(hypothesis, classes)
    outside = _outside(variables, data, kind, reading) if variables else None
    names, written = [str(file) for file in files] or [DEMO], ""
    tests: dict[str, Any] = {
        "n_permutations": permutations or cvms.validation.AUTO_PERMUTATIONS,
        "random_state": run.seed,
    }
    if model == "none":
        compared = cvms.compare_hypotheses(theories, data, groups=people, **tests)
        result = report.describe_hypotheses(compared)
    else:
        validator = cvms.OrderHypothesisValidator(
            _estimator(model, kind),
            grid or None,
            hypotheses=theories,
            input=kind,
            metric=metric or "euclidean",
            rescale=steps,
            n_classes=classes,
            cv=folds or "auto",
            strategy=rules,
            n_permutations=permutations or "auto",
            **run.search(),
        )
        with run.workers():
            validator.fit(data, groups=people)
        if kind == "dissimilarity" and not input and validator.pvalue_ > 0.05:
            tell("Note", "if large values mean alike, give --input similarity.")
        fit = species = None
        if outside is not None:
            fit = cvms.fit_variables(validator, outside, **tests)
            if kind == "features" and data.min(axis=None) == 0:  # so they are amounts
                species = cvms.weighted_averages(validator, data, expand=True)
        result = report.describe_validation(validator, fit, species)
    _introduce(result, names, kind, data)
    if out:
        io.write_table(out, report.coordinates(validator).reset_index())
        result.data["out"] = str(out)
        written = f"Wrote the coordinates to {out}."
    run.show(result, written, files=names, input=kind)


def _usual_input(files: list[Path], of_rows: bool, model: Model | None) -> Input:
    """Return the kind of data that the other options suggest."""
    if of_rows:
        return "features"
    return "dissimilarity" if files and model != "correspondence" else "counts"


def _grid(
    dimensions: str | None, scale: str | None, model: Model | None, kind: str
) -> dict[str, list[Any]]:
    grid: dict[str, list[Any]] = {}
    if model == "smacof" and kind in _TABLES:  # which have other maps by default
        grid["scale"] = ["ratio" if kind == "counts" else "smooth"]
    elif model == "indscal" or (model == "correspondence" and kind != "counts"):
        grid["n_components"] = [1, 2, 3]
    if dimensions:
        grid["n_components"] = options.whole_numbers(
            dimensions, "--dimensions", "2 or 1-3"
        )
        if 0 in grid["n_components"]:
            raise misuse("--dimensions", "a map has at least 1.")
    if scale:
        scales = ["smooth"] * (model != "indscal") + ["ratio", "interval", "ordinal"]
        grid["scale"] = options.choices(scale, "--scale", scales)
    return grid


def _introduce(result: "Description", names: list[str], kind: str, data: Any) -> None:
    """Put what was read before what was found."""
    if kind == "counts":
        size = dict(zip(["rows", "columns"], data.values.shape, strict=True))
        size["individuals"] = int(data.values.sum())
    elif kind == "features":
        size = dict(zip(["objects", "features"], data.shape, strict=True))
    else:
        size = {"objects": data.n_objects, "subjects": data.n_subjects}
    sizes = ", ".join(f"{n:,} {things}" for things, n in size.items() if n > 1)
    files = names[0] if len(names) == 1 else f"{names[0]} and {len(names) - 1} more"
    result.subject = [
        files,
        f"{'Sorting' if kind == 'sorts' else kind.capitalize()} data: {sizes}",
    ]
    result.data = {"data": names, "size": size, **result.data}


def _check_usage(files: list[Path], kind: str, needs_pairs: bool) -> None:
    if not files and kind != "counts":
        raise misuse("FILE", f"--input {kind} needs one.")
    if kind in _TABLES:
        if len(files) > 1:
            raise misuse("FILE", f"--input {kind} takes only one.")
        if needs_pairs:
            raise misuse(
                "--input", "--symmetrize and --same-person are for proximities."
            )


def _check_model(model: Model | None, kind: str, given: dict[str, Any]) -> None:
    """Refuse an option that the model or the input would ignore."""
    if kind != "features" and (given["metric"] or given["rescale"]):
        raise misuse("--input", "--metric and --rescale are for features.")
    if model in ("indscal", "none") and kind in _TABLES:
        raise misuse("--model", f"{model} is for proximities.")
    if model == "correspondence" and (kind == "features" or given["scale"]):
        raise misuse("--model", "correspondence takes neither features nor --scale.")
    if model == "none" and not given["hypothesis"]:
        raise misuse("--model", "none needs a --hypothesis to test.")
    if model == "none" and (idle := [name for name in _OF_MAPS if given[name]]):
        raise misuse(f"--{idle[0]}", "with --model none there is no map.")


def _estimator(model: Model | None, kind: str) -> Any:
    """Return the map to try, or None if it is the validator's own."""
    from cvms import INDSCAL, CorrespondenceAnalysis

    if model == "correspondence" and kind != "counts":
        return CorrespondenceAnalysis()
    return INDSCAL() if model == "indscal" else None


def _hypotheses(files: list[Path], n_classes: int) -> "dict[Hashable, OrderHypothesis]":
    from cvms.io import read_hypotheses

    found: dict[Hashable, OrderHypothesis] = {}
    for file in files:
        for name, each in read_hypotheses(file, n_classes=n_classes).items():
            found[f"{file}: {name}" if name in found else name] = each
    return found


def _read(
    files: list[Path], kind: str, columns: list[str], reading: Reading, **flags: bool
) -> Any:
    from cvms import datasets, io, proximity

    if not files:
        return proximity.as_counts(datasets.load_fisher())
    if kind == "counts":
        return io.read_counts(files[0], columns=columns, format=reading.format())
    if kind == "features":
        return io.read_features(files[0], reading.format())
    return io.read_proximities(
        files,
        kind=kind,
        columns=columns,
        format=reading.format(),
        **flags,
    )


def _outside(file: Path, data: Any, kind: str, reading: Reading) -> Any:
    """Read the variables, and match them to the objects before any time is spent."""
    from cvms import io, proximity

    shared = replace(reading, separator=None, header_line=None, sheet=None, drop=None)
    if kind == "features":
        labels = data.index.tolist()
    else:
        labels = data.rows if kind == "counts" else data.labels or range(data.n_objects)
    table = io.read_variables(file, shared.format())
    return proximity.rows_by_object(table, labels, str(file))


def _people(data: Any, same_person: list[str]) -> list[str]:
    """Return a group for each matrix: its subject, or the first of that person's."""
    person = {str(subject): str(subject) for subject in data.subjects or ()}
    if not person:
        raise misuse("--same-person", "the data have no named subjects.")
    for listed in same_person:
        together = {person[s] for s in options.choices(listed, "--same-person", person)}
        person = {s: min(together) if p in together else p for s, p in person.items()}
    return list(person.values())
