"""One split of the data: what a map is fitted to, and what it is tested on."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial.distance import pdist, squareform

from cvms.order import Observations, OrderTestResult, classify
from cvms.proximity import Counts

OBSERVATIONS_PER_CLASS = 3  # fewer, and a class mean mostly fits noise
MIN_OBSERVATIONS = 2 * OBSERVATIONS_PER_CLASS


@dataclass(frozen=True)
class Scoring:
    """The settings that turn a map and held-out data into a score and a p-value."""

    n_classes: int
    binning: str
    normalize: bool
    method: str
    n_permutations: int


@dataclass(frozen=True, eq=False)
class HeldOut:
    """The held-out observations of one split, as Heiser and Meulman's Figure 4 shows.

    Attributes
    ----------
    classes, values : ndarray of shape (n_observations,)
        Each observation's predicted class, and its dissimilarity as it was scored.
    result : OrderTestResult
        The test on this split alone.

    Examples
    --------
    >>> from cvms import OrderHypothesisValidator
    >>> table = [[90, 30, 10], [40, 80, 30], [10, 20, 70]]
    >>> validator = OrderHypothesisValidator(input="counts", random_state=0).fit(table)
    >>> validator.held_out_.values.shape  # 15 pairs in 6 replicate tables
    (90,)
    """

    classes: np.ndarray = field(repr=False)
    values: np.ndarray = field(repr=False)
    result: OrderTestResult


@dataclass(frozen=True, eq=False)
class Training:
    """Proximities, in whichever form an estimator takes.

    An object without any observed pair is left out of the fit, and has NaN coordinates.
    """

    values: np.ndarray  # (n_matrices, n_pairs)
    labels: tuple[Hashable, ...] | None
    table: Counts | None = None

    @cached_property
    def matrix(self) -> np.ndarray:
        """The mean dissimilarities, square, with NaN for pairs that nobody judged."""
        seen = ~np.isnan(self.values)
        with np.errstate(invalid="ignore"):
            return squareform(self.values.sum(axis=0, where=seen) / seen.sum(axis=0))

    @cached_property
    def _present(self) -> np.ndarray:
        return np.flatnonzero((~np.isnan(self.matrix)).sum(axis=1) > 1)

    def fit(self, model: Any) -> np.ndarray:
        """Fit `model`, and return its coordinates for every object."""
        points = coordinates(model, self._input(model), len(self._present))
        padded = np.full((len(self.matrix), points.shape[1]), np.nan)
        padded[self._present] = points
        return padded

    def _input(self, model: Any) -> Any:
        takes = getattr(model, "takes", None)
        if takes is None:
            return self.matrix[np.ix_(self._present, self._present)]
        if takes == "matrix":
            return self._labelled(self.matrix)
        if takes_counts(model) and self.table is not None:
            return _without_empty_categories(self.table)
        stack = [self._labelled(squareform(row)) for row in self.values]
        return np.array(stack) if self.labels is None else stack

    def _labelled(self, matrix: np.ndarray) -> Any:
        """Give a cvms map the labels, by which its constraints name the objects."""
        if len(self._present) < len(matrix):
            matrix = matrix[np.ix_(self._present, self._present)]
        if self.labels is None:
            return matrix
        import pandas as pd

        names = pd.Index([self.labels[i] for i in self._present], tupleize_cols=False)
        return pd.DataFrame(matrix, names, names, copy=False)


def takes_counts(model: Any) -> bool:
    """Tell whether `model` is set up for a contingency table."""
    return getattr(model, "takes", None) == "table" and model.input == "counts"


def _without_empty_categories(table: Counts) -> Any:
    import pandas as pd

    frame = pd.DataFrame(table.values, list(table.rows), list(table.columns))
    return frame.loc[table.values.any(axis=1), table.values.any(axis=0)]


def coordinates(model: Any, data: Any, n_objects: int) -> np.ndarray:
    """Fit `model` to `data`, and return its map."""
    if hasattr(model, "fit_transform"):
        points = model.fit_transform(data)
    else:
        points = model.fit(data).embedding_
    points = np.asarray(points, dtype=np.float64)
    if points.ndim != 2 or len(points) != n_objects or not np.isfinite(points).all():
        raise ValueError(
            f"{type(model).__name__} must give finite coordinates for each of the "
            f"{n_objects} objects, but gave an array of shape {points.shape} with "
            f"{np.count_nonzero(~np.isfinite(points))} values that are not finite."
        )
    return points


class Judge:
    """Held-out dissimilarities, which score any prediction of their order."""

    def __init__(self, values: np.ndarray, scoring: Scoring) -> None:
        self.scoring = scoring
        self.observations = Observations(values, scoring.normalize)
        size = self.observations.size
        if size < MIN_OBSERVATIONS:
            raise ValueError(
                f"A test needs at least {MIN_OBSERVATIONS} held-out dissimilarities "
                f"and has {size}; use fewer splits or more objects."
            )
        self.n_classes = min(scoring.n_classes, size // OBSERVATIONS_PER_CLASS)

    def classes_of(self, points: np.ndarray) -> np.ndarray:
        """Return the condensed classes that a map predicts."""
        return classify(pdist(points), self.n_classes, self.scoring.binning)

    def coarsen(self, classes: np.ndarray) -> np.ndarray:
        """Merge a given hypothesis's classes if the observations cannot fill them."""
        most = self.observations.size // OBSERVATIONS_PER_CLASS
        return classify(np.where(classes > 0, classes, np.nan), most, "quantile")

    def test(self, classes: np.ndarray, seed: int) -> OrderTestResult:
        """Test condensed classes; one seed gives all of them the same permutations."""
        method, count = self.scoring.method, self.scoring.n_permutations
        return self.observations.test(classes, method, count, seed)

    def held_out(self, points: np.ndarray, result: OrderTestResult) -> HeldOut:
        """List the observations with the classes that a map predicts for them."""
        classes = self.classes_of(points)[self.observations.pairs]
        values = self.observations.values
        shown = (classes > 0) & ~np.isnan(values)
        return HeldOut(classes[np.nonzero(shown)[1]], values[shown], result)


@dataclass(frozen=True, eq=False)
class Fold:
    """A split in which the same objects are on both sides."""

    training: Any
    judge: Judge
    baseline: np.ndarray | None = field(default=None, kw_only=True)  # classes

    def fit(self, model: Any) -> np.ndarray:
        """Fit `model`, and return its coordinates for the objects that are scored."""
        return self.training.fit(model)

    def test_map(self, model: Any, points: np.ndarray, seed: int) -> OrderTestResult:
        """Test the order of the distances between `points`."""
        return self.judge.test(self.judge.classes_of(points), seed)

    def test_hypothesis(self, classes: np.ndarray, seed: int) -> OrderTestResult:
        """Test condensed classes that were given in advance."""
        return self.judge.test(self.judge.coarsen(classes), seed)
