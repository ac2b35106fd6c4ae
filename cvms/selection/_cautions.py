"""Say what a person should know before trusting a selector's estimate."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace

from sklearn.base import BaseEstimator

from cvms._description import counted, digits, in_words
from cvms._messages import argument, phrase
from cvms.selection._data import Data
from cvms.selection._ensemble import preprocessor_of
from cvms.selection._estimate import Estimate
from cvms.selection._survey import (
    find_date_order,
    find_leaks,
    find_repeated_id,
    is_named_like_an_id,
)

_MANY_COPIES = 0.01  # of the rows; fewer cannot move a score by more than that


@dataclass(frozen=True, repr=False)
class Caution:
    """Something to know before trusting a score; ``str()`` explains it.

    Attributes
    ----------
    kind : str
        "copies", "counter", "groups", "time", "leak", "no_signal" or "unused".
    columns : list
        The columns that it is about, if any.
    message : str
    estimate : Estimate or None
        For "groups" and "time", the chosen candidate's score on the other question.

    Examples
    --------
    >>> import numpy as np
    >>> from cvms import CVArchitectureSelector
    >>> noise = np.random.default_rng(0).normal(size=(60, 5)).repeat(2, axis=0)
    >>> y = np.arange(120) % 4 < 2
    >>> CVArchitectureSelector(random_state=0).fit(noise, y).cautions_[0].kind
    'copies'
    """

    kind: str
    columns: list[Hashable]
    message: str
    estimate: Estimate | None = None

    def __str__(self) -> str:
        return self.message

    def __repr__(self) -> str:
        return f"Caution({self.kind!r}, {str.__str__(self.message)!r})"


def _named(columns: Sequence[Hashable]) -> str:
    more = f" and {len(columns) - 5} more" if len(columns) > 5 else ""
    return ", ".join(map(repr, columns[:5])) + more


def about_rows(data: Data, estimate: Estimate, own_folds: bool) -> Iterator[Caution]:
    """Yield the cautions on copies, leaks and a model that learned nothing."""
    n_copies = 0 if data.copies is None else len(data) - data.copies.max() - 1
    if n_copies >= _MANY_COPIES * len(data):
        if not own_folds:
            remedy = (
                "Where the splitter parts one from its original, the score is too "
                "high; an integer cv keeps them together."
            )
        elif data.times is not None:
            remedy = "Where one is later than its original, the score is too high."
        else:
            remedy = (
                "Each was kept on the same side of every split as its original, so the "
                "scores are for rows that the model has not seen."
            )
        found = f"The table repeats {counted(n_copies, 'row')}, more than chance would."
        yield Caution("copies", [], f"{found} {remedy}")
    if leaks := _leaks(data):
        yield Caution(
            "leak",
            leaks,
            f"The target can be read almost perfectly from {_named(leaks)} alone. If "
            "that is a copy of the answer, or is known only afterwards, it is a leak: "
            "drop it and fit again.",
        )
    if not estimate.beats_a_constant():
        yield Caution(
            "no_signal",
            [],
            "Nothing was learned that holds on new rows: the model is not clearly "
            "better than a constant guess.",
        )


def _leaks(data: Data) -> list[Hashable]:
    if data.table is None or data.target is None or data.target.size != len(data):
        return []
    if len(data.table.names) == 1:  # which is then simply the cause
        return []
    return find_leaks(data.table, data.target.ravel(), not data.is_quantity)


def about_the_question(
    data: Data, estimate: Estimate, rescore: Callable[..., Estimate | None]
) -> Iterator[Caution]:
    """Score the choice another way, if shuffled folds may ask the wrong question.

    ``rescore(data, **metadata)`` cross-validates the chosen candidate anew.
    """
    if data.table is None:
        return
    name, sign = in_words(estimate.metric)

    def both(other: Estimate) -> list[str]:
        write = digits([estimate.score], 3)
        return [f"{name} {write(sign * each.score)}" for each in (estimate, other)]

    if found := find_date_order(data.table):
        column, times = found
        if other := rescore(replace(data, times=times)):
            mixed, later = both(other)
            message = (
                f"The rows are in order of {column!r}. For dates among those seen, "
                f"expect {mixed}. For later dates, trained only on earlier ones, "
                f"expect {later}. To forecast, give " + argument("time", column) + "."
            )
            yield Caution("time", [column], message, other)
    if found := find_repeated_id(data.table):
        column, groups = found
        other = rescore(data, groups=groups)
        # A file may be sorted by any column, so the order alone needs a clear drop too.
        if other and (is_named_like_an_id(column) or other.high < estimate.low):
            known, new = both(other)
            message = (
                f"{column!r} looks like the ID of someone or something with several "
                f"rows. For further rows of the same ones, expect {known}. For new "
                f"ones, expect {new}. To predict for new ones, give "
                + phrase(
                    python=f"groups=X[{column!r}] to fit",
                    shell=argument("groups", column),
                )
                + "."
            )
            yield Caution("groups", [column], message, other)


def about_columns(model: BaseEstimator) -> Iterator[Caution]:
    """Yield the cautions on columns that vary, but that the preprocessor left out."""
    if preprocessor := preprocessor_of(model):
        unused = preprocessor.unused_
        if counters := [name for name, why in unused.items() if why == "counter"]:
            yield Caution(
                "counter",
                counters,
                f"{_named(counters)} only numbers the rows, which would give away the "
                "order of the file, so it was left out.",
            )
        if texts := [name for name, why in unused.items() if why == "unique"]:
            yield Caution(
                "unused",
                texts,
                f"The values of {_named(texts)} do not repeat, so nothing can be "
                "learned from them. They were left out.",
            )
