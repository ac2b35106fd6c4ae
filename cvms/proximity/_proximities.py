"""The checked form of proximities, and the conversions that lead to it."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cvms.proximity import _checks
from cvms.proximity._grid import Grid, Labels, as_floats, unless_positions
from cvms.proximity._layouts import read_matrices


@dataclass(frozen=True, eq=False)
class Proximities:
    """Checked dissimilarities, as `as_proximities` returns them.

    Attributes
    ----------
    values : ndarray of shape (n_matrices, n, n)
        Symmetric float64 with a zero diagonal. NaN is missing; zero is data.
    labels : tuple of length n, or None
        The names of the objects.
    subjects : tuple of length n_matrices, or None
        The names of the matrices.

    Examples
    --------
    >>> data = as_proximities({"ann": [3, 4, 5], "bo": [2, 4, 4]})
    >>> data.values.shape, data.subjects
    ((2, 3, 3), ('ann', 'bo'))
    """

    values: np.ndarray
    labels: Labels | None = None
    subjects: Labels | None = None
    # By position, the similarities of matrices whose scale has no known top.
    _open_ended: dict[int, np.ndarray] = field(default_factory=dict, repr=False)

    def without(self, pairs: ArrayLike) -> "Proximities":
        """Return the data as if some pairs had never been observed.

        Similarities that were subtracted from their own largest value are converted
        afresh, so the hidden values leave no trace in the others.

        Parameters
        ----------
        pairs : array-like of bool, shape (n, n)
            True, in either triangle, for the pairs to hide.

        Returns
        -------
        Proximities

        Examples
        --------
        >>> data = as_proximities([9, 4, 1], kind="similarity")
        >>> data.values[0, 2]
        array([5., 8., 0.])
        >>> data.without([[0, 1, 0], [0, 0, 0], [0, 0, 0]]).values[0, 2]
        array([0., 3., 0.])
        """
        hidden = np.logical_or(pairs, np.transpose(pairs))
        np.fill_diagonal(hidden, False)
        values = np.where(hidden, np.nan, self.values)
        kept = {k: np.where(hidden, np.nan, S) for k, S in self._open_ended.items()}
        for k, S in kept.items():
            values[k] = _subtract(S, None)
        return replace(self, values=values, _open_ended=kept)


def as_proximities(X: Any, *, kind: str = "dissimilarity") -> Proximities:
    """Check proximities in any layout, and return them as dissimilarities.

    Parameters
    ----------
    X : array-like, data frame, list or dict
        A square matrix, either of its triangles or SciPy's condensed vector; a stack,
        list or dict of those, one for each subject; or a long frame with the columns
        (subject, object, object, value), where the subject is optional. Objects are
        matched by label. NaN and masked cells are missing.
    kind : {"dissimilarity", "similarity"}, default="dissimilarity"
        What the values are. Similarities are converted as by `to_dissimilarity`.

    Returns
    -------
    Proximities
        It may share memory with `X`, which is never modified.

    Raises
    ------
    ValueError
        If the values do not look like their kind. The message names the cell.

    Examples
    --------
    >>> import pandas as pd
    >>> pairs = [("tea", "coffee", 2), ("tea", "milk", 5), ("milk", "coffee", 6)]
    >>> data = as_proximities(pd.DataFrame(pairs))
    >>> data.labels
    ('tea', 'coffee', 'milk')
    >>> data.values[0]
    array([[0., 2., 5.],
           [2., 0., 6.],
           [5., 6., 0.]])
    """
    if kind not in ("dissimilarity", "similarity"):
        raise ValueError(
            f"kind={kind!r} is unknown; use 'dissimilarity' or 'similarity'."
        )
    if isinstance(X, Proximities):
        return X
    grids = read_matrices(X, kind)
    n = len(grids[0].values)
    if len(grids) == 1 and kind == "dissimilarity":
        values = _checks.dissimilarities(grids[0])[None]
        return Proximities(values, grids[0].rows, _subjects(grids))

    values, open_ended = np.empty((len(grids), n, n)), {}
    for k, grid in enumerate(grids):
        if kind == "dissimilarity":
            values[k] = _checks.dissimilarities(grid)
        else:
            S, top = _checks.similarities(grid, None)
            values[k] = _subtract(S, top)
            if top is None:
                open_ended[k] = S
    return Proximities(values, grids[0].rows, _subjects(grids), open_ended)


def as_dissimilarity(D: Any) -> tuple[np.ndarray, Labels | None]:
    """Check one matrix of dissimilarities.

    Parameters
    ----------
    D : array-like or data frame
        One matrix, in any layout that `as_proximities` takes.

    Returns
    -------
    values : ndarray of shape (n, n)
        Symmetric C-ordered float64 with a zero diagonal. If `D` is that already, this
        is a view of it.
    labels : tuple of length n, or None

    Examples
    --------
    >>> as_dissimilarity([[0, None], [3, 0]])
    (array([[0., 3.],
           [3., 0.]]), None)
    """
    data = as_proximities(D)
    if len(data.values) > 1:
        raise ValueError(
            f"Expected one matrix but got {len(data.values)}; average them, or use "
            "INDSCAL or OrderHypothesisValidator, which take one for each subject."
        )
    return data.values[0], data.labels


def to_dissimilarity(S: Any, *, maximum: float | None = None) -> Any:
    """Subtract similarities from the top of their scale.

    Each matrix is converted alone, so no subject changes another's values.

    Parameters
    ----------
    S : array-like, data frame, list or dict
        Similarities, in any layout that `as_proximities` takes.
    maximum : float, optional
        The top of the scale, such as 9 for ratings from 1 to 9. The default is the
        largest value on the diagonal or, if that is empty, in the matrix.

    Returns
    -------
    ndarray, DataFrame or dict
        A square array, or a pandas frame if the objects have labels. Subjects come
        as a dict of those, or as one stack if nothing has a name.

    Examples
    --------
    >>> to_dissimilarity([8, 3, 1], maximum=9)
    array([[0., 1., 6.],
           [1., 0., 8.],
           [6., 8., 0.]])
    """
    if maximum is not None and not np.isfinite(maximum):
        raise ValueError(f"maximum={maximum!r} must be a finite number.")
    grids = read_matrices(S, "similarity")
    return _label([_subtract(*_checks.similarities(g, maximum)) for g in grids], grids)


def symmetrize(M: Any) -> Any:
    """Average each cell with its mirror image.

    Where one of the two is missing, the other stands. The diagonal is kept.

    Parameters
    ----------
    M : array-like, data frame, list or dict
        Similarities or dissimilarities, in any layout that `as_proximities` takes.

    Returns
    -------
    ndarray, DataFrame or dict
        In the form that `to_dissimilarity` returns.

    Examples
    --------
    >>> symmetrize([[92, 4], [6, 84]])
    array([[92.,  5.],
           [ 5., 84.]])
    """
    grids = read_matrices(M)
    matrices = [_checks.writable(as_floats(grid), grid) for grid in grids]
    for matrix, grid in zip(matrices, grids, strict=True):
        _checks.value_range(matrix, grid)
        _checks.fold(matrix, grid, tolerance=np.inf)
    return _label(matrices, grids)


def _subtract(S: np.ndarray, top: float | None) -> np.ndarray:
    D = (np.fmax.reduce(S, axis=None) if top is None else top) - S
    np.fill_diagonal(D, 0)
    return np.maximum(D, 0, out=D)


def _subjects(grids: list[Grid]) -> Labels | None:
    if grids[0].subject is None:
        return None
    return unless_positions(tuple(grid.subject for grid in grids))


def _label(matrices: list[Any], grids: list[Grid]) -> Any:
    """Give results the names that their input had."""
    if labels := grids[0].rows:
        import pandas as pd

        matrices = [pd.DataFrame(M, list(labels), list(labels)) for M in matrices]
    if grids[0].subject is None:
        return matrices[0]
    if labels or _subjects(grids):
        return {grid.subject: M for grid, M in zip(grids, matrices, strict=True)}
    return np.stack(matrices)
