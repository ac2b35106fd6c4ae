"""``cvms validate``: map proximities, and test the map."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from cvms.cli import _options as options
from cvms.cli._messages import tell
from cvms.cli._options import Reading, Run, misuse, option

if TYPE_CHECKING:
    from cvms._description import Description

DEMO = "Fisher's eye and hair colours"
Input = Literal["dissimilarity", "similarity", "counts", "features"]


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
        option("dissimilarity (the default), similarity, counts or features.", "KIND"),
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
    out: Annotated[
        Path | None, option("Where to write the coordinates.", "FILE")
    ] = None,
    run: Run,
    reading: Reading,
) -> None:
    """Map proximities, choose the number of dimensions and test the map."""
    files = files or []
    kind = input or ("dissimilarity" if files else "counts")
    _check_usage(files, kind, symmetrize or bool(same_person))
    grid: dict[str, list[Any]] = {}
    if dimensions:
        grid["n_components"] = options.whole_numbers(
            dimensions, "--dimensions", "2 or 1-3"
        )
        if 0 in grid["n_components"]:
            raise misuse("--dimensions", "a map has at least 1.")
    if scale:
        grid["scale"] = options.choices(
            scale, "--scale", ["smooth", "ratio", "interval", "ordinal"]
        )
    rules = options.strategies(strategy)
    run.check_outputs(files, out)

    from cvms import OrderHypothesisValidator, io, report

    data = _read(files, kind, symmetrize, options.words(columns), reading)
    validator = OrderHypothesisValidator(
        param_grid=grid or None,
        input=kind,
        n_classes=classes,
        cv=folds or "auto",
        strategy=rules,
        n_permutations=permutations or "auto",
        **run.search(),
    )
    with run.workers():
        validator.fit(data, groups=_people(data, same_person) if same_person else None)
    if files and not input and validator.pvalue_ > 0.05:
        tell("Note", "if large values mean alike, give --input similarity.")
    names = [str(file) for file in files] or [DEMO]
    result, written = report.describe_validation(validator), ""
    _introduce(result, names, kind, data)
    if out:
        io.write_table(out, report.coordinates(validator).reset_index())
        result.data["out"] = str(out)
        written = f"Wrote the coordinates to {out}."
    run.show(result, written, files=names, input=kind)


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
    result.subject = [files, f"{kind.capitalize()} data: {sizes}"]
    result.data = {"data": names, "size": size, **result.data}


def _check_usage(files: list[Path], kind: str, needs_pairs: bool) -> None:
    if not files and kind != "counts":
        raise misuse("FILE", f"--input {kind} needs one.")
    if kind in ("counts", "features"):
        if len(files) > 1:
            raise misuse("FILE", f"--input {kind} takes only one.")
        if needs_pairs:
            raise misuse(
                "--input", "--symmetrize and --same-person are for proximities."
            )


def _read(
    files: list[Path], kind: str, symmetrize: bool, columns: list[str], reading: Reading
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
        symmetrize=symmetrize,
        columns=columns,
        format=reading.format(),
    )


def _people(data: Any, same_person: list[str]) -> list[str]:
    """Return a group for each matrix: its subject, or the first of that person's."""
    person = {str(subject): str(subject) for subject in data.subjects or ()}
    if not person:
        raise misuse("--same-person", "the data have no named subjects.")
    for listed in same_person:
        together = {person[s] for s in options.choices(listed, "--same-person", person)}
        person = {s: min(together) if p in together else p for s, p in person.items()}
    return list(person.values())
