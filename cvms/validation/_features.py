"""Hold out objects that are described by features, and place them on the map."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist, pdist, squareform

from cvms.order import OrderTestResult, e_bar_squared
from cvms.proximity import MAX_OBJECTS
from cvms.scaling import SMACOF
from cvms.validation._design import Design, Grid, split_units
from cvms.validation._estimators import check_places_objects, is_precomputed
from cvms.validation._folds import Fold, Judge, Scoring, coordinates

MIN_HELD_OUT = 4  # objects; their 6 pairs fill two classes
MAX_HELD_OUT = 150  # each shuffle places them all again, and 11,175 pairs are plenty
MAX_SCORED = 2_000  # objects whose distances are all computed at once
_CELLS_PER_BATCH = 2_000_000
_ALIASES = {"manhattan": "cityblock", "l1": "cityblock", "l2": "euclidean"}


@dataclass(frozen=True, eq=False)
class Rows:
    """Training objects, as features or as distances, whichever an estimator takes."""

    X: np.ndarray
    metric: Any

    @cached_property
    def matrix(self) -> np.ndarray | None:
        """The distances between the objects, unless there are too many."""
        return squareform(self.between(self.X)) if len(self.X) <= MAX_SCORED else None

    def between(self, X: np.ndarray) -> np.ndarray:
        """Return the condensed distances between the rows of `X`."""
        return _check_defined(pdist(X, self.metric), self.metric)

    def fit(self, model: Any) -> np.ndarray:
        """Fit `model`, and return its coordinates for the training objects."""
        precomputed = is_precomputed(model)
        data = squareform(self.between(self.X)) if precomputed else self.X.copy()
        return coordinates(model, data, len(self.X))

    def anchors(self, model: Any) -> "Rows":
        """Return a copy of as much as `place` needs for `model`."""
        return Rows(
            (self.X if is_precomputed(model) else self.X[:0]).copy(), self.metric
        )

    def place(self, model: Any, X: np.ndarray) -> np.ndarray:
        """Return a fitted model's coordinates for new objects."""
        if not is_precomputed(model):
            return np.asarray(model.transform(X.copy()), dtype=np.float64)
        step = max(_CELLS_PER_BATCH // len(self.X), 1)
        batches = np.split(X, range(step, len(X), step))
        return np.vstack(
            [model.transform(cdist(b, self.X, self.metric)) for b in batches]
        )


@dataclass(frozen=True, eq=False)
class _ObjectFold(Fold):
    """A split in which only the held-out objects are scored."""

    objects: np.ndarray
    X: np.ndarray

    def fit(self, model: Any) -> np.ndarray:
        self.training.fit(model)
        return self.training.place(model, self.X)

    def test_map(self, model: Any, points: np.ndarray, seed: int) -> OrderTestResult:
        """Test against independent columns: any map keeps some distances of noise."""
        if self.judge.scoring.method == "beta":
            return super().test_map(model, points, seed)
        result = self.judge.observations.fit(self.judge.classes_of(points))
        null = []
        for shuffles in self._shuffles(seed):
            placed = self.training.place(model, np.concatenate(shuffles))
            for X, spots in zip(shuffles, np.split(placed, len(shuffles)), strict=True):
                distances = np.nan_to_num(pdist(X, self.training.metric))
                null.append(e_bar_squared(self.judge.classes_of(spots), distances))
        return result.against(np.array(null))

    def _shuffles(self, seed: int) -> Iterator[np.ndarray]:
        """Yield batches of the held-out rows, with each column shuffled on its own."""
        rng, count = np.random.default_rng(seed), self.judge.scoring.n_permutations
        step = max(_CELLS_PER_BATCH // self.X.size, 1)
        for done in range(0, count, step):
            yield rng.permuted(np.tile(self.X, (min(step, count - done), 1, 1)), axis=1)

    def test_hypothesis(self, classes: np.ndarray, seed: int) -> OrderTestResult:
        held_out = squareform(classes)[np.ix_(self.objects, self.objects)]
        return super().test_hypothesis(squareform(held_out), seed)


class Objects(Design):
    """A table of objects by features."""

    unit = "objects"

    def __init__(
        self, X: np.ndarray, labels: tuple[Hashable, ...] | None, metric: Any
    ) -> None:
        if metric in ("precomputed", "seuclidean", "mahalanobis"):
            raise ValueError(
                f"metric={metric!r} is no function of two rows alone. Pass distances "
                "with input='dissimilarity', or scale the features in a pipeline."
            )
        self.rows = Rows(X, _ALIASES.get(metric, metric))
        self.labels, self.n_objects = labels, len(X)

    def split(self, cv: Any, groups: Any, seed: int) -> list[Any]:
        n = self.n_objects
        if n < 2 * MIN_HELD_OUT:
            raise ValueError(
                f"Holding out objects needs at least {2 * MIN_HELD_OUT} of them; got "
                f"n_samples={n}."
            )
        self._check_rows()
        return split_units(cv, groups, seed, n, n // MIN_HELD_OUT, self.unit)

    def _check_rows(self) -> None:
        X = self.rows.X
        if not np.ptp(X, axis=0).any():
            raise ValueError("All rows are the same, so there is nothing to map.")
        square = len(X) == X.shape[1] and not X.diagonal().any()
        if square and np.allclose(X, X.T, atol=0):
            raise ValueError(
                "X is symmetric with a zero diagonal, like distances and unlike "
                "features; use input='dissimilarity'."
            )
        _check_defined(cdist(X, X[:1], self.rows.metric), self.rows.metric)

    def fold(self, split: Any, scoring: Scoring, seed: int) -> Fold:
        train, test = split
        test = _sample(test, MAX_HELD_OUT, seed)
        rows, X = Rows(self.rows.X[train], self.rows.metric), self.rows.X[test]
        return _ObjectFold(rows, Judge(rows.between(X)[None], scoring), test, X)

    def training(self, scoring: Scoring) -> Rows:
        return self.rows

    def dissimilarities(self) -> np.ndarray:
        return self.rows.between(self.rows.X)[None]

    def default(self, splits: list[Any], tuned: set[str]) -> tuple[Any, Grid]:
        """Prefer PCA: it is classical scaling, in time linear in the objects."""
        if self.rows.metric != "euclidean" or tuned - {"n_components"}:
            return SMACOF(), {"n_components": [2]}
        from sklearn.decomposition import PCA

        return PCA(), {"n_components": [min(2, self.rows.X.shape[1])]}

    def adapt(self, model: Any) -> None:
        check_places_objects(model)
        if is_precomputed(model) and self.n_objects > MAX_OBJECTS:
            raise ValueError(
                f"{type(model).__name__} needs all distances, and {self.n_objects:,} "
                f"objects exceed the limit of {MAX_OBJECTS:,}; pass PCA, or a sample."
            )


def score_features(rows: Rows, model: Any, X: np.ndarray, scoring: Scoring) -> float:
    """Return E-bar-squared for the distances between fresh objects."""
    X = X[_sample(np.arange(len(X)), MAX_SCORED, seed=0)]
    judge = Judge(rows.between(X)[None], scoring)
    return judge.observations.fit(judge.classes_of(rows.place(model, X))).statistic


def _check_defined(distances: np.ndarray, metric: Any) -> np.ndarray:
    if not np.isfinite(distances).all():
        raise ValueError(
            f"metric={metric!r} is undefined for some rows, such as constant ones; "
            "drop them, or use another metric."
        )
    return distances


def _sample(objects: np.ndarray, most: int, seed: int) -> np.ndarray:
    return np.sort(np.random.default_rng(seed).permutation(objects)[:most])
