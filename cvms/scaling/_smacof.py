"""Least-squares multidimensional scaling of one matrix."""

from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from cvms.constraints import Constraint
from cvms.proximity import as_dissimilarity, by_object, check_connected, split_labels
from cvms.scaling._base import StressMap, read_weights
from cvms.scaling._descent import Descent, descend, descend_within
from cvms.scaling._placement import place
from cvms.scaling._start import classical_starts
from cvms.scaling._stress import Stress, shares


class SMACOF(ClassNamePrefixFeaturesOutMixin, TransformerMixin, StressMap):
    """Map objects so that their distances follow their dissimilarities.

    The map minimises Kruskal's stress-1, ``sqrt(sum w (d - t)^2 / sum w d^2)`` over
    the pairs, where d is a distance and the disparities t are the regression of the
    distances on the dissimilarities. NaN is missing; zero is data.

    Parameters
    ----------
    n_components : int, default=2
        The number of dimensions.
    scale : {"ratio", "interval", "ordinal"}, default="ratio"
        The regression: a line through the origin, any rising line, or any rising
        function. Interval disparities may be negative.
    ties : {"primary", "secondary"}, default="primary"
        On an ordinal scale, equal dissimilarities may have different disparities
        (primary) or must have the same one (secondary).
    constraint : Linear, Direction or Shape, optional
        A restriction on the map, from `cvms.constraints`.
    init : {"classical", "random"} or array-like of shape (n, n_components)
        The first start; by default Torgerson's classical scaling. If missing cells
        could mislead that, it is tried with two ways of filling them.
    n_init : int, default=1
        The number of starts. Those after the first are random; the lowest stress wins.
    max_iter : int, default=1000
        The most iterations from one start.
    tol : float, default=1e-6
        Stop when an iteration lowers stress-1 by less than this, and the next one
        promises no more.
    random_state : int, RandomState or None, default=None
        Seeds the random starts.

    Attributes
    ----------
    embedding_ : ndarray of shape (n, n_components)
        The map, in the units of the dissimilarities.
    labels_ : tuple of length n
        The names of the objects, or their positions.
    stress_ : float
        Stress-1, from 0 to 1.
    n_iter_ : int
        The iterations that the best start took.
    n_features_in_ : int
        The number of objects.

    References
    ----------
    De Leeuw and Heiser (1977, 1980) introduced the majorisation and its constraints.

    Examples
    --------
    >>> nan = float("nan")
    >>> D = [[0, 3, 4, 5], [3, 0, 5, 4], [4, 5, 0, 3], [5, 4, 3, 0]]
    >>> model = SMACOF().fit(D)
    >>> round(model.stress_, 6)
    0.0
    >>> np.abs(model.embedding_[0]).round(3)
    array([2. , 1.5])
    >>> np.abs(model.transform([[2.5, 2.5, 2.5, nan]])).round(3)
    array([[0., 0.]])
    """

    takes = "matrix"

    def __init__(
        self,
        n_components: int = 2,
        *,
        scale: str = "ratio",
        ties: str = "primary",
        constraint: Constraint | None = None,
        init: Any = "classical",
        n_init: int = 1,
        max_iter: int = 1000,
        tol: float = 1e-6,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.scale = scale
        self.ties = ties
        self.constraint = constraint
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, *, weights: Any = None) -> Self:
        """Find the map.

        Parameters
        ----------
        X : array-like or data frame of shape (n, n)
            Dissimilarities, in any layout that `cvms.proximity.as_dissimilarity` takes.
        y : None
            Ignored.
        weights : array-like or data frame of shape (n, n), optional
            The weight of each pair, square or condensed. The diagonal is ignored, and
            a pair without weight is missing.

        Returns
        -------
        self
        """
        D, labels = as_dissimilarity(X)
        labels = labels or tuple(range(len(D)))
        self._check_parameters(len(D))
        stress = Stress(D, read_weights(weights, labels, D))
        if 2 * stress.counts.min() < len(D) - 1:  # else any two share a neighbour
            check_connected(stress.observed(), labels)
        starts = self._starts(
            labels,
            lambda: classical_starts(stress.values, stress.counts, self.n_components),
        )
        stress.set_scale(self.scale, self.ties)
        best = self._best(self._descend(start, stress, labels) for start in starts)
        self._outcome = stress.finish(best.x, best.value if len(starts) == 1 else None)
        self.embedding_, self.stress_ = self._outcome.embedding, self._outcome.stress
        self.labels_, self.n_features_in_ = labels, len(D)
        self._n_features_out = self.n_components
        return self

    def _descend(self, start: np.ndarray, stress: Stress, labels: tuple) -> Descent:
        if self.constraint is None:
            return descend(start, stress, self.max_iter, self.tol)
        if not isinstance(self.constraint, Constraint):
            raise ValueError(
                f"constraint={self.constraint!r} is unknown; use None, or Linear, "
                "Direction or Shape from cvms.constraints."
            )
        start, project = self.constraint.prepare(start, labels)
        return descend_within(start, stress.majorize, project, self.max_iter, self.tol)

    def fit_transform(
        self, X: Any, y: Any = None, *, weights: Any = None
    ) -> np.ndarray:
        """Find the map as `fit` does, and return `embedding_`."""
        return self.fit(X, weights=weights).embedding_.copy()

    def transform(self, X: Any) -> np.ndarray:
        """Place new objects in the map, which stays as it is.

        The fitted scale turns an object's dissimilarities into distances, and the
        object goes where those fit best, free of any constraint. To fix its place, it
        needs at least ``n_components + 1`` of them.

        Parameters
        ----------
        X : array-like or data frame of shape (n_new, n)
            Dissimilarities to the fitted objects, NaN where unknown. The columns of a
            frame are matched by label, and those of other objects are ignored.

        Returns
        -------
        ndarray of shape (n_new, n_components)
        """
        check_is_fitted(self)
        return place(self._read_new(X), self.embedding_, self._outcome.conversion)

    def _read_new(self, X: Any) -> np.ndarray:
        if issparse(X) or (new := split_labels(X, "X")).values.ndim != 2:
            raise ValueError(
                "Reshape your data to a dense table, with a row for each new object "
                "and a column for each fitted one."
            )
        if new.columns is None and new.values.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {new.values.shape[1]} features, but SMACOF is expecting "
                f"{self.n_features_in_} features as input: the dissimilarity to each "
                "fitted object, NaN where unknown."
            )
        rows = by_object(new, self.labels_, "X", axes=(1,))
        for i, j in np.argwhere((rows < 0) | (rows == np.inf))[:1]:
            raise ValueError(
                f"New object {i} has the dissimilarity {rows[i, j]:g} to "
                f"{self.labels_[j]!r}; it must be finite and not negative, or NaN."
            )
        for i in np.flatnonzero(np.isnan(rows).all(axis=1))[:1]:
            raise ValueError(f"New object {i} has no dissimilarity to place it by.")
        return rows

    @property
    def disparities_(self) -> np.ndarray:
        """The (n, n) distances that the map aims at, NaN where missing.

        They have the weighted sum of squares of the data, and are built on each access.
        """
        check_is_fitted(self)
        return self._outcome.disparities()

    @property
    def stress_per_object_(self) -> np.ndarray:
        """Each object's share of the squared stress; the n shares add up to 1."""
        check_is_fitted(self)
        return shares(self._outcome.errors())
