"""Check a target, and find its classes and which of them is looked for."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from cvms._messages import phrase
from cvms.preprocessing import FEW_VALUES, infer_task

_TARGET = "The target" + phrase(python=" y")
_REGRESSION = phrase(python='task="regression"', shell="--task regression")
_LABELS = (str, Real | np.bool_)
NUMBERS = ("floating", "integer", "mixed-integer-float", "boolean")
_LONGEST_PADDED = 50  # characters; NumPy pads every row's text to the longest
_LARGEST_TARGET = 1e140


def complete_target(y: Any) -> np.ndarray:
    """Return `y` as an array, or raise if any of it is missing."""
    # As objects, a NaN among strings is not yet the string "nan".
    values = np.asarray(y, dtype=object if isinstance(y, list) else None)
    bad = pd.isna(values) | (np.isinf(values) if values.dtype.kind == "f" else False)
    if bad.any():
        raise ValueError(
            _TARGET + f" has {bad.sum()} missing (NaN) or infinite value(s), first in "
            f"row {np.argwhere(bad)[0, 0]}; drop those rows or fill them in."
        )
    return values


def check_units(y: np.ndarray) -> None:
    """Refuse a target whose squared errors a float could not hold."""
    size = np.abs(y).max(initial=0)
    if size > _LARGEST_TARGET or 0 < size < 1 / _LARGEST_TARGET:
        raise ValueError(
            _TARGET + f" has values of about {size:.0e}, whose squared errors cannot "
            "be computed. Express it in other units."
        )


def encode(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each label's code, and the sorted classes."""
    codes, distinct = pd.factorize(labels)
    if len(distinct) < 2:
        raise ValueError(
            _TARGET + f" has only one class, {distinct.tolist()}; a classifier needs "
            "at least two."
        )
    if distinct.dtype == object:
        if not any(all(isinstance(v, kind) for v in distinct) for kind in _LABELS):
            raise ValueError(
                "Unknown label type: the target y must be all text or all numbers, "
                "which y.astype(str) would make it."
            )
        if max(len(str(value)) for value in distinct) <= _LONGEST_PADDED:
            distinct = np.array(distinct.tolist())  # which sorts many times faster
    if distinct.dtype.kind == "f" and (distinct % 1).any():
        raise ValueError(
            "Unknown label type: continuous. To predict a number, give "
            + _REGRESSION
            + phrase(python=", or a regressor such as CGMLPRegressor")
            + "."
        )
    classes, ranks = np.unique(distinct, return_inverse=True)
    return ranks[codes], classes


def check_classes(classes: np.ndarray, codes: np.ndarray, assumed: bool) -> None:
    """Refuse free text as classes, and a quantity if the task was only assumed."""
    found = _TARGET + f" has {len(classes):,} values in {len(codes):,} rows"
    if classes.dtype.kind in "UO":
        n_unique = np.count_nonzero(np.bincount(codes) == 1)
        if n_unique > max(len(classes) / 2, FEW_VALUES):
            raise ValueError(
                found + ", and most occur once, as free text or an ID would. "
                "Predict another column, or merge the values into classes."
            )
    elif assumed and infer_task(classes[codes]) == "regression":
        raise ValueError(
            found
            + ", like a quantity. To predict it as a number, give "
            + _REGRESSION
            + "; if the values are classes, "
            + phrase(python='task="classification"', shell="--task classification")
            + "."
        )
