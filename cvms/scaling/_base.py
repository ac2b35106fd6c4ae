"""What the estimators of maps have in common."""

import warnings
from collections.abc import Callable, Iterator
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy.spatial.distance import squareform
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state

from cvms.proximity import as_dissimilarity, by_object
from cvms.scaling._descent import Descent


def check_choice(name: str, value: Any, *choices: str) -> None:
    """Refuse a value that is not one of the choices."""
    if not (isinstance(value, str) and value in choices):
        listed = " or ".join(map(repr, choices))
        raise ValueError(f"{name}={value!r} is unknown; use {listed}.")


def check_count(name: str, value: Any) -> None:
    """Refuse anything but a positive integer."""
    if isinstance(value, bool) or not isinstance(value, int | Integral) or value < 1:
        raise ValueError(f"{name}={value!r} must be a whole number, at least 1.")


def check_components(n_components: Any, n_objects: int) -> None:
    """Refuse more axes than there are points."""
    check_count("n_components", n_components)
    if n_components > n_objects:
        raise ValueError(
            f"n_components={n_components} is more than the {n_objects} objects; they "
            f"need at most {n_objects - 1} dimensions."
        )


def read_weights(weights: Any, labels: tuple, D: np.ndarray) -> np.ndarray | None:
    """Check the weights of the pairs in D, and condense them."""
    if weights is None:
        return None
    if np.ndim(weights) == 1 and len(weights) == len(D) * (len(D) - 1) // 2:
        weights = squareform(weights)
    square = by_object(weights, labels, "weights", axes=(0, 1))
    np.fill_diagonal(square, 0)  # so that 1 / D will do
    square = np.where(np.isnan(square), square.T, square)  # one triangle will, too
    square[np.isnan(D)] = 0
    if not (np.isfinite(square).all() and square.min() >= 0):
        raise ValueError(
            "weights must be finite and not negative; use 0 to leave a pair out."
        )
    try:
        return squareform(as_dissimilarity(square)[0], checks=False)
    except ValueError as error:
        raise ValueError(f"weights: {error}") from None


class StressMap(BaseEstimator):
    """A map that is found by lowering stress from one or more starts."""

    metric = "precomputed"  # how scikit-learn asks whether X holds distances

    n_components: int
    scale: str
    ties: str
    init: Any
    n_init: int
    max_iter: int
    tol: float
    random_state: Any
    labels_: tuple

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = True
        tags.input_tags.allow_nan = True
        tags.input_tags.positive_only = True
        return tags

    def _check_parameters(self, n_objects: int) -> None:
        check_components(self.n_components, n_objects)
        check_choice("scale", self.scale, "ratio", "interval", "ordinal")
        check_choice("ties", self.ties, "primary", "secondary")
        check_count("n_init", self.n_init)
        check_count("max_iter", self.max_iter)
        if not (isinstance(self.tol, float | Real) and self.tol >= 0):
            raise ValueError(f"tol={self.tol!r} must be a number, at least 0.")
        if isinstance(self.init, str):
            check_choice("init", self.init, "classical", "random")

    def _starts(
        self, labels: tuple, classical: Callable[[], list[np.ndarray]]
    ) -> list[np.ndarray]:
        """Return the start that `init` names, then the random ones."""
        starts = []
        if not isinstance(self.init, str):
            starts.append(_standardize(self._given_start(labels)))
        elif self.init == "classical":
            starts += classical()
        if n_random := self.n_init - bool(starts):
            random = check_random_state(self.random_state)
            shape = n_random, self.n_components, len(labels)
            starts += map(_standardize, random.standard_normal(shape))
        return starts

    def _given_start(self, labels: tuple) -> np.ndarray:
        start = by_object(self.init, labels, "init")
        if start.shape != (len(labels), self.n_components):
            raise ValueError(
                f"init has the shape {start.shape}, but the map needs "
                f"{(len(labels), self.n_components)}; change it or n_components."
            )
        if not np.isfinite(start).all() or not np.ptp(start, axis=0).any():
            raise ValueError("init must be finite, and its points not all the same.")
        return start.T

    def _best(self, descents: Iterator[Descent]) -> Descent:
        best = min(descents, key=lambda descent: descent.loss)
        self.n_iter_ = best.n_iter
        if not best.converged:
            warnings.warn(
                f"The stress was still falling at max_iter={self.max_iter}; raise "
                "max_iter or tol.",
                ConvergenceWarning,
                stacklevel=3,
            )
        return best


def _standardize(x: np.ndarray) -> np.ndarray:
    """Centre a map, and give its distances a mean square near 1."""
    x = x - x.mean(axis=1, keepdims=True)
    x /= np.abs(x).max()
    return x / np.sqrt(2 * x.var(axis=1).sum())
