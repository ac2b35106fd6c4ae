"""From a table of objects by features to the distances between its rows."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from cvms._messages import argument, check_choice
from cvms.proximity._layouts import Layout

Metric: TypeAlias = str | Callable[[np.ndarray, np.ndarray], float]
Rescaling: TypeAlias = str | Sequence[str] | None

_ALIASES: dict[Metric, Metric] = {
    "bray": "braycurtis",
    "manhattan": "cityblock",
    "l1": "cityblock",
    "l2": "euclidean",
}


def check_metric(metric: Metric) -> Metric:
    """Return SciPy's name for a distance that depends on two rows alone."""
    if metric in ("precomputed", "seuclidean", "mahalanobis"):
        raise ValueError(
            argument("metric", metric)
            + " is no function of two rows alone. Pass distances with "
            + argument("input", "dissimilarity")
            + ", or standardise the features first."
        )
    return _ALIASES.get(metric, metric)


def check_not_distances(X: np.ndarray, cure: str) -> None:
    """Refuse a matrix of distances that was passed as features."""
    square = len(X) == X.shape[1] > 2 and not X.diagonal().any()
    if square and np.allclose(X, X.T, atol=0):
        raise ValueError(
            "X is symmetric with a zero diagonal, like distances and unlike features; "
            "use " + cure + "."
        )


def row_distances(
    X: np.ndarray, metric: Metric, others: np.ndarray | None = None
) -> np.ndarray:
    """Return the rows' condensed distances, or a table of those to other rows."""
    from scipy.spatial.distance import cdist, pdist

    metric = check_metric(metric)
    if metric == "braycurtis" and X.min() < 0:
        raise ValueError(
            argument("metric", metric)
            + f" is for amounts, but the table holds {X.min():g}; do not centre it."
        )
    distances = pdist(X, metric) if others is None else cdist(X, others, metric)
    if not np.isfinite(distances).all():
        raise ValueError(
            argument("metric", metric)
            + " is undefined for some rows, such as empty or constant ones; drop them, "
            "or use another metric."
        )
    return distances


def rescale(X: Layout, method: Rescaling, *, like: Layout = None) -> Layout:
    """Transform a table of objects by features, before distances are taken.

    Parameters
    ----------
    X : array-like or data frame of shape (n_objects, n_features)
    method : {"standardize", "sqrt", "hellinger", "wisconsin"}, or a list of them
        "standardize" gives each column a mean of 0 and a standard deviation of 1.
        The others are for amounts. "hellinger" is the square root of each cell's share
        of its row. "wisconsin" divides each column by its largest value, and then each
        row by its total. A constant column, or an empty row, stays harmless.
    like : array-like of shape (n, n_features), optional
        The table whose columns set the scale, if X holds new objects.

    Returns
    -------
    ndarray, or a pandas frame if X is one

    Examples
    --------
    >>> rescale([[1, 30], [2, 10]], "wisconsin").round(2)
    array([[0.33, 0.67],
           [0.75, 0.25]])
    """
    import pandas as pd
    from sklearn.utils import check_array

    values = check_array(X, dtype=np.float64, input_name="X")
    reference = None if like is None else check_array(like, dtype=np.float64)
    values = rescaled(values, method, reference)
    labelled = isinstance(X, pd.DataFrame)
    return pd.DataFrame(values, X.index, X.columns) if labelled else values


def rescaled(
    X: np.ndarray, method: Rescaling, like: np.ndarray | None = None
) -> np.ndarray:
    """Do as `rescale`, to a checked table or to a stack of them."""
    for step in [method] if isinstance(method, str) else method or ():
        check_choice("rescale", step, ["standardize", "sqrt", "hellinger", "wisconsin"])
        if step != "standardize" and X.min() < 0:
            raise ValueError(
                argument("rescale", step)
                + f" is for amounts, but the table holds {X.min():g}."
            )
        X = _step(X, step, X if like is None else like)
        like = None if like is None else _step(like, step, like)
    return X


def _step(X: np.ndarray, step: str, like: np.ndarray) -> np.ndarray:
    def over(values: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        return values / np.where(sizes > 0, sizes, np.inf)

    if step == "standardize":  # by way of the range, so that the squares stay finite
        mean = like.mean(axis=-2, keepdims=True)
        spans = np.ptp(like, axis=-2, keepdims=True)
        spreads = over(like - mean, spans).std(axis=-2, keepdims=True)
        return over(over(X - mean, spans), spreads)
    if step == "sqrt":
        return np.sqrt(X)
    if step == "wisconsin":
        X = over(X, like.max(axis=-2, keepdims=True))
    shares = over(X, X.sum(axis=-1, keepdims=True))
    return np.sqrt(shares) if step == "hellinger" else shares
