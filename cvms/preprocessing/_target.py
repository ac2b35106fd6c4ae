"""Tell a target of classes from a quantity."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

_FEW_CLASSES, _MANY_CLASSES = 20, 100
_LONE_SHARE = 0.1  # a quantity thins out into values that occur once; classes do not


def infer_task(y: ArrayLike) -> str | None:
    """Say whether a target holds classes or a quantity, if its values show that.

    Parameters
    ----------
    y : array-like of shape (n_rows,) or (n_rows, n_targets)

    Returns
    -------
    {"classification", "regression"} or None
        Text, categories and up to 20 whole numbers that repeat are classes. Fractions
        are a quantity, and so are whole numbers if there are over 100 of them, or over
        20 of which a tenth occur once. Other whole numbers could be either.

    Examples
    --------
    >>> from cvms.preprocessing import infer_task
    >>> infer_task([0, 1, 1, 0]), infer_task(range(50)), infer_task([*range(26)] * 9)
    ('classification', 'regression', None)
    """
    if isinstance(getattr(y, "dtype", None), pd.CategoricalDtype):
        return "classification"
    values = pd.Series(np.ravel(y)).infer_objects()
    if values.dtype.kind not in "fiu":
        return "classification"
    counts = values.value_counts()
    if (counts.index.to_numpy() != np.round(counts.index.to_numpy())).any():
        return "regression"
    if len(counts) <= _FEW_CLASSES:
        return "classification" if len(counts) <= max(2, len(values) / 2) else None
    thin = len(counts) > _MANY_CLASSES or (counts == 1).mean() >= _LONE_SHARE
    return "regression" if thin else None
