"""What the encoders that learn from the target share."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.model_selection import KFold

from cvms._stored import Shelf, check
from cvms.preprocessing._columns import infer_task


def as_outcomes(y: Any, n_rows: int) -> np.ndarray | None:
    """Return a target as centred columns of total variance 1, if it varies.

    Each class gets a column, but two need only one.
    """
    if y is None:
        return None
    values = y.toarray() if sparse.issparse(y) else np.asarray(y)
    if len(values) != n_rows:
        raise ValueError(f"X has {n_rows:,} rows, but y has {len(values):,}.")
    parts = []
    for column in values.reshape(n_rows, -1).T:
        if infer_task(column) == "classification":
            codes, classes = pd.factorize(column)
            part = codes[:, None] == np.arange(int(len(classes) == 2), len(classes))
        else:
            part = column.astype(float)[:, None]
        part = part - part.mean(axis=0)
        if (spread := np.sqrt(part.var(axis=0).sum())) > 0:
            parts.append(part / spread)
    return np.hstack(parts) if parts else None


def cross_fitting(n_rows: int) -> KFold:
    """Return the folds by which each training row is coded without its own target."""
    return KFold(min(KFold().n_splits, n_rows), shuffle=True, random_state=0)


def stored_weights(shelf: Shelf, name: str, n_rows: int) -> np.ndarray:
    """Read a matrix of a model file, which has a row for each level or word."""
    weights = shelf.get(name)
    is_matrix = weights.ndim == 2 and weights.size and weights.dtype.char in "fd"
    check(
        is_matrix and len(weights) == n_rows and np.isfinite(weights).all(), "weights"
    )
    return weights
