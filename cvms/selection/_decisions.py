"""Decide between two classes by a threshold, and score that without its luck."""

from dataclasses import replace

import numpy as np
import pandas as pd

from cvms._description import digits
from cvms._messages import argument
from cvms.prediction import Aim, Predictions, coarse
from cvms.preprocessing import rounded
from cvms.selection._held_out import OutOfFold

_BLOCKS = 10
_KEPT = 20_000  # predictions of each class, in a saved model


def decided(held_out: OutOfFold, aim: Aim, positive: int) -> tuple[float, OutOfFold]:
    """Return the threshold, and each row's decision by one chosen without it."""
    chances, is_real = (
        held_out.predictions.expected[:, positive],
        held_out.y == positive,
    )
    threshold = aim.choose(chances, is_real, held_out.weights)
    if aim.precision is not None:
        is_called = chances >= threshold
        best = np.average(is_real[is_called], weights=held_out.weights[is_called])
        if best < aim.precision * (1 - 1e-9):
            raise ValueError(
                "No threshold reaches "
                + argument("precision", aim.precision)
                + f"; the most on held-out rows is {best:.2f}."
            )
    blocks, cuts = held_out.groups(_BLOCKS), np.full(len(held_out), threshold)
    for block in np.unique(blocks):
        if is_real[rest := blocks != block].any():
            cuts[~rest] = aim.choose(
                chances[rest], is_real[rest], held_out.weights[rest]
            )
    decisions = np.where(chances >= cuts, positive, 1 - positive)
    return threshold, replace(
        held_out, predictions=replace(held_out.predictions, values=decisions)
    )


def rates(held_out: OutOfFold, positive: int) -> dict[str, float]:
    """Return the recall, the precision and the share of the rows that are flagged."""
    is_real, is_called = held_out.y == positive, held_out.predictions.values == positive
    hits, real, called = map(held_out.mean, (is_real & is_called, is_real, is_called))
    return {
        "recall": hits / real if real else np.nan,
        "precision": hits / called if called else np.nan,
        "flagged": called,
    }


def trade_offs(held_out: OutOfFold, positive: int) -> pd.DataFrame:
    """Return a few thresholds, each with its `rates`."""
    found = (decided(held_out, Aim(recall=x), positive) for x in (0.25, 0.5, 0.8, 0.95))
    rows = {threshold: rates(each, positive) for threshold, each in found}
    return pd.DataFrame(rows).T.rename_axis("threshold")


def condensed(held_out: OutOfFold, positive: int) -> np.ndarray:
    """Return what scoring a threshold takes, in a form that points at no row.

    The columns are the probability of the class at `positive`, whether that is the true
    class, a weight, and numbers for the unit and the split.
    """
    rng, parts = np.random.default_rng(0), []
    for label in 0, 1:
        own = np.flatnonzero(held_out.y == label)
        part = held_out[rng.permutation(own)[:_KEPT]]
        parts.append(
            [
                coarse(part.predictions.expected[:, positive]),
                part.y == positive,
                part.weights * len(own) / max(len(part), 1) / held_out.weights.max(),
                part.units,
                part.splits,
            ]
        )
    columns = np.hstack(parts)
    columns[2] = rounded(columns[2], columns[2], np.rint)
    columns = columns[:, np.lexsort(columns[2::-1])]
    columns[3] = pd.factorize(columns[3])[0]
    return columns.T


def expanded(rows: np.ndarray, classes: np.ndarray, positive: int) -> OutOfFold:
    """Undo `condensed`, as far as it can be."""
    chances, is_real, weights, units, splits = rows.T
    proba = np.column_stack([1 - chances, chances])[:, :: 1 if positive else -1]
    return OutOfFold(
        Predictions(proba.argmax(axis=1), proba, classes),
        np.where(is_real, positive, 1 - positive),
        weights,
        np.arange(len(rows)),
        splits.astype(np.intp),
        units.astype(np.intp),
    )


def about_threshold(
    held_out: OutOfFold, positive: int, threshold: float, aim: Aim | None
) -> str:
    """Say what a threshold achieves."""
    label, found = (
        str(np.asarray(held_out.classes)[positive]),
        rates(held_out, positive),
    )
    text = (
        f"A row is called {label!r} from a probability of {threshold:g} up. That flags "
        f"{found['flagged']:.0%} of the rows and finds {found['recall']:.0%} of the "
        f"{label!r} ones (recall)"
    )
    if found["flagged"]:
        text += f", and {found['precision']:.0%} of such calls are right (precision)"
    if aim is None or aim.costs is None:
        return f"{text}."
    stakes = np.where(held_out.y == positive, *aim.costs)
    cost = held_out.mean(stakes * (held_out.predictions.values != held_out.y))
    naive = min(held_out.mean(stakes * (held_out.y == each)) for each in (0, 1))
    write = digits([cost, naive], 3)
    return (
        f"{text}. The mistakes cost {write(cost)} a row, against {write(naive)} for "
        "the better of flagging all and none."
    )


def about_ranking(held_out: OutOfFold, positive: int) -> str:
    """Say how well the probabilities pick out a rare class."""
    label = str(np.asarray(held_out.classes)[positive])
    found = rates(decided(held_out, Aim(recall=0.5), positive)[1], positive)
    return (
        f"{held_out.mean(held_out.y == positive):.1%} of the rows are {label!r}. To "
        f"find half of those, look at the {found['flagged']:.1%} with the highest "
        "probability."
    )
