"""The options that every command has, and the lists that some options take."""

import inspect
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, field, is_dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

if TYPE_CHECKING:
    from numpy import ndarray

    from cvms._description import Description
    from cvms.io import Dataset, Format

MAX_LISTED = 1000  # numbers in one option
CONNECT_SECONDS = 10
_NO_BEARING = ("jobs", "cache", "scheduler", "json", "report", "predict", "out", "save")
# Scorers that need a positive class, and those that do only if there are two classes.
_AVERAGED = ("f1", "precision", "recall", "jaccard")
_TWO_CLASSES = (
    *_AVERAGED,
    "positive_likelihood_ratio",
    "neg_negative_likelihood_ratio",
)
_ANY_CLASSES = ("average_precision", "neg_brier_score", "d2_brier_score")
_UNSET: tuple[Any, ...] = (None, "", [])


def option(
    help: str, metavar: str = "", *names: str, panel: str = "", **more: Any
) -> Any:
    """Declare an option; a flag gives its name, so that it gets no --no- twin."""
    return typer.Option(
        *names,
        help=help,
        metavar=metavar or None,
        rich_help_panel=panel or None,
        **more,
    )


def _file(help: str, metavar: str, **more: Any) -> Any:
    return option(help, metavar, panel="If a file is ambiguous", **more)


def _run(help: str, metavar: str = "", *names: str, **more: Any) -> Any:
    return option(help, metavar, *names, panel="Running and output", **more)


def _probability(value: float | None) -> float | None:
    if value is not None and not 0 <= value <= 1:
        raise misuse("--threshold", "it must be a probability, from 0 to 1.")
    return value


Task = Literal["classification", "regression"]
Folds = Annotated[int, option("Cross-validation folds.", "N", min=2)]
Json = Annotated[bool, _run("Print the result as JSON.", "", "--json")]
Threshold = Annotated[
    float | None,
    option(
        "Predict the positive class from this probability up.",
        "P",
        callback=_probability,
    ),
]
Strategy = Annotated[
    str,
    option(
        "How to choose: auto, significance, one_se or best. Put dissimilar or simplest "
        "first to try fewer candidates.",
        "LIST",
    ),
]


@dataclass
class Roles:
    """What the columns of a table are for."""

    target: Annotated[
        str | None,
        option(
            "The column to predict. By default class, target or label, else the last.",
            "COLUMN",
        ),
    ] = None
    task: Annotated[
        Task | None,
        option("classification or regression, if the guess is wrong.", "TASK"),
    ] = None
    positive: Annotated[
        str | None,
        option(
            "The class to look for, as f1 does. By default yes, 1 or the rarer.",
            "CLASS",
        ),
    ] = None
    groups: Annotated[
        str | None, option("Keep rows with the same value here in one fold.", "COLUMN")
    ] = None
    weights: Annotated[
        str | None,
        option("How much each row counts, in training and scoring.", "COLUMN"),
    ] = None
    drop_unlabelled: Annotated[
        bool, option("Leave out rows that have no target.", "", "--drop-unlabelled")
    ] = False

    def need(self, argument: str) -> None:
        """Refuse these options, since the file that they are about was not given."""
        if given := [
            name for name, value in asdict(self).items() if value and name != "positive"
        ]:
            raise misuse(argument, f"--{given[0].replace('_', '-')} needs one.")

    def read(self, file: Path, reading: "Reading") -> "Dataset":
        """Read a table to learn from."""
        from cvms.io import read_dataset

        roles = {k: v for k, v in asdict(self).items() if k != "positive"}
        return read_dataset(file, format=reading.format(), **roles)

    def poles(self, data: "Dataset", scoring: str | None) -> tuple[str, str] | None:
        """Return the negative and the positive class, if they need telling apart.

        scikit-learn's scorers take 1 for the positive class, whatever the labels are.
        """
        from cvms._spelling import positive_class, quoted, respell

        if self.positive is None and scoring not in (*_TWO_CLASSES, *_ANY_CLASSES):
            return None
        counts = Counter(data.y.tolist() if data.task == "classification" else ())
        if self.positive is None and scoring in _ANY_CLASSES and len(counts) != 2:
            return None
        hint = f" Try --scoring {scoring}_macro." * bool(
            counts and scoring in _AVERAGED
        )
        asked = f"--scoring {scoring}" if self.positive is None else "--positive"
        check_two_classes(data, asked, hint)
        if self.positive is None:
            chosen = positive_class(data.y.tolist())
        elif (chosen := respell([self.positive], counts)[0]) not in counts:
            raise ValueError(
                f"--positive {chosen!r} is not a class of {data.target!r}, which has "
                f"{quoted(counts)}."
            )
        return min(counts.keys() - {chosen}), chosen


def check_two_classes(data: "Dataset", asked: str, hint: str = "") -> None:
    """Refuse an option that needs a positive class, if there cannot be one."""
    size = len(set(data.y.tolist())) if data.task == "classification" else 0
    if size != 2:
        has = f"has {size:,}" if size else "is a quantity"
        raise ValueError(
            f"{asked} is for two classes, but {data.target!r} {has}.{hint}"
        )


def row_metadata(data: "Dataset") -> dict[str, "ndarray"]:
    """Return a table's groups and weights, as `fit` takes them."""
    given = {"groups": data.groups, "sample_weight": data.weights}
    return {name: values for name, values in given.items() if values is not None}


def coded(data: "Dataset", poles: tuple[str, str] | None) -> "ndarray":
    """Return the target, as 0 and 1 if it has a positive class."""
    return (data.y.astype(object) == poles[1]).astype(int) if poles else data.y


@dataclass
class FileOptions:
    """The fields of `cvms.io.Format` that a file to predict may need, as options."""

    encoding: Annotated[
        str | None, _file("The encoding of text files, if not UTF-8.", "NAME")
    ] = None
    separator: Annotated[
        str | None, _file("Between fields; 'tab' for a tab.", "MARK")
    ] = None
    decimal: Annotated[str | None, _file("The decimal mark: '.' or ','.", "MARK")] = (
        None
    )
    dates: Annotated[str | None, _file("day-first or month-first.", "ORDER")] = None
    header_line: Annotated[
        int | None, _file("The line with the names; 0 for none.", "N", min=0)
    ] = None
    sheet: Annotated[str | None, _file("The sheet of a workbook.", "NAME")] = None
    missing: Annotated[
        list[str] | None, _file("Another spelling of 'no value'. Repeatable.", "WORD")
    ] = None

    def given(self) -> dict[str, Any]:
        """Return those that were given, as the reader takes them."""
        given = {
            name: value for name, value in asdict(self).items() if value is not None
        }
        if self.separator in ("tab", r"\t"):
            given["separator"] = "\t"
        return given


@dataclass
class Reading(FileOptions):
    """All the fields of `cvms.io.Format`."""

    text: Annotated[
        list[str] | None, _file("Read as categories. Repeatable.", "COLUMN")
    ] = None
    numeric: Annotated[
        list[str] | None, _file("Read as numbers. Repeatable.", "COLUMN")
    ] = None
    drop: Annotated[list[str] | None, _file("Leave out. Repeatable.", "COLUMN")] = None

    def format(self) -> "Format":
        """Return these options as the reader takes them."""
        from cvms.io import Format

        return Format(**self.given())


@dataclass
class Run:
    """Where the work is done, and where its result goes."""

    seed: Annotated[int, _run("The same seed gives the same result.", "N", min=0)] = 0
    jobs: Annotated[int, _run("Cores to use; -1 for all.", "N")] = -1
    cache: Annotated[
        Path | None,
        _run(
            "Keep finished fits here, so that a stopped run resumes.",
            "FOLDER",
            file_okay=False,
        ),
    ] = None
    scheduler: Annotated[str | None, _run("Work on this Dask cluster.", "ADDRESS")] = (
        None
    )
    json: Json = False
    report: Annotated[
        Path | None, _run("Also write the result as one HTML page.", "FILE")
    ] = None

    options: dict[str, Any] = field(init=False)  # all of the command's, by name
    word: Callable[[str], str] = field(init=False)  # a message, in the shell's words

    def search(self) -> dict[str, Any]:
        """Return the arguments that every search and study takes."""
        return {
            "n_jobs": self.jobs,
            "memory": self.cache,
            "random_state": self.seed,
            "verbose": int(sys.stderr.isatty()),
        }

    def check_outputs(
        self, inputs: Iterable[Path | None], out: Path | None = None, *more: Path | None
    ) -> None:
        """Refuse now what could not be written at the end."""
        from cvms.io import check_output

        taken = [path for path in inputs if path]
        for path in filter(None, [out, self.report, *more]):
            check_output(path, taken, table=path is out)
            taken.append(path)

    def show(
        self, result: "Description", written: str = "", **resolved: object
    ) -> None:
        """Write the report and print the result, with a last line on what was written.

        The report lists the options that bear on the result, as given or `resolved`.
        """
        from cvms import io, report

        if self.report:
            settings = {
                name.replace("_", " "): value
                for name, value in (self.options | resolved).items()
                if name not in _NO_BEARING
                and value is not False
                and value not in _UNSET
            }
            io.write_text(self.report, report.page(result, settings))
        if self.json:
            print(result.json())
        else:
            result.sections += [written] if written else []
            result.show()

    @contextmanager
    def workers(self) -> Iterator[None]:
        """Send the block's searches to the cluster, if there is one."""
        from joblib import parallel_config

        with ExitStack() as stack:
            if self.scheduler:
                stack.enter_context(_connect(self.scheduler))
                stack.enter_context(parallel_config(backend="dask"))
            yield


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise ValueError("--scheduler needs Dask: pip install distributed") from None
    try:
        return Client(address, timeout=CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise OSError(f"No Dask scheduler answers at {address}: {error}") from None


def with_shared_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer the fields of a command's dataclass parameters as its own options."""
    own = inspect.signature(command).parameters
    bundles: dict[str, Any] = {
        n: p.annotation for n, p in own.items() if is_dataclass(p.annotation)
    }
    fields = {n: inspect.signature(bundle).parameters for n, bundle in bundles.items()}

    @wraps(command)
    def gathered(context: typer.Context, **options: Any) -> None:
        arguments: dict[str, Any] = {name: options.get(name) for name in own}
        for name, bundle in bundles.items():
            arguments[name] = bundle(**{key: options[key] for key in fields[name]})
        if run := arguments.get("run"):
            run.options, run.word = options, context.obj.word
        command(**arguments)

    flat = [
        each.replace(kind=each.KEYWORD_ONLY)
        for name, parameter in own.items()
        for each in fields.get(name, {name: parameter}).values()
    ]
    kind = inspect.Parameter.KEYWORD_ONLY
    flat.append(inspect.Parameter("context", kind, annotation=typer.Context))
    gathered.__annotations__ = {each.name: each.annotation for each in flat}
    gathered.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    return gathered


def words(text: str) -> list[str]:
    """Split a list at its commas, and drop what is repeated."""
    return list(dict.fromkeys(filter(None, map(str.strip, text.split(",")))))


def whole_numbers(text: str, name: str, example: str) -> list[int]:
    """Read numbers and ranges.

    Examples
    --------
    >>> whole_numbers("1-3,8", "--dimensions", "1-5")
    [1, 2, 3, 8]
    """
    numbers: list[int] = []
    for word in words(text) or [text]:
        match = re.fullmatch(r"(\d{1,9})(?:(?:-|\.\.)(\d{1,9}))?", word)
        span = range(int(match[1]), int(match[2] or match[1]) + 1) if match else ()
        if not span:
            raise misuse(name, f"{word!r} is not understood; write, say, {example}.")
        if len(numbers) + len(span) > MAX_LISTED:
            raise misuse(name, f"the limit is {MAX_LISTED:,} values.")
        numbers += span
    return list(dict.fromkeys(numbers))


def choices(text: str, name: str, valid: Iterable[str]) -> list[str]:
    """Read a list of names, each of which must be one of `valid`."""
    known = list(valid)
    for word in words(text) or [text]:
        if word not in known:
            raise misuse(name, f"{word!r} is unknown; use {', '.join(known)}.")
    return words(text)


def strategies(text: str) -> list[str]:
    """Read ``--strategy``."""
    names = ["significance", "one_se", "best", "auto", "dissimilar", "simplest"]
    return choices(text, "--strategy", names)


def misuse(name: str, problem: str) -> Exception:
    """Return the error for an option's value."""
    return typer.BadParameter(problem, param_hint=name)
