"""Hold out individuals of a contingency table, as Heiser and Meulman's section 5."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
from scipy.spatial.distance import squareform
from sklearn.base import BaseEstimator

from cvms._messages import argument
from cvms.order import Observations
from cvms.proximity import (
    Counts,
    Proximities,
    chi_square_distances,
    pair_index,
)
from cvms.scaling import SMACOF, CorrespondenceAnalysis, steps_of, takes
from cvms.validation._design import (
    CV,
    MOST_DIMENSIONS,
    Design,
    Fold,
    Grid,
    LearningSample,
    Options,
    Pool,
    Rival,
    Split,
    adapt_to_dissimilarities,
    coordinates,
    count_folds,
    split_units,
)
from cvms.validation._pvalues import against_independence

REPLICATES = 6
MIN_INDIVIDUALS = 4 * REPLICATES  # two in each replicate of the held-out half
MAX_INDIVIDUALS = 10**9 - 1  # NumPy's limit for drawing without replacement
MAX_LISTED = 10**7  # a splitter needs a row for each individual
_MOST_SHOWN = 2_000  # categories whose distances are all kept


def count_design(
    counts: Counts,
    options: Options,
    estimators: Sequence[BaseEstimator],
    tuned: set[str],
) -> "Individuals":
    """Score the association, unless some candidate can only map distances."""
    if estimators:
        tables = all(
            isinstance(steps_of(each)[-1], CorrespondenceAnalysis)
            and takes(each) == "counts"
            for each in estimators
        )
    else:
        tables = tuned <= {"n_components"}
    return (Association if tables else ChiSquare)(counts, options)


class Individuals(Design):
    """A contingency table; a split is a pair of flattened tables."""

    unit = "individuals"
    null = "tables with the same margins and no association"

    def __init__(self, counts: Counts, options: Options) -> None:
        self.counts, self.options, self.labels = counts, options, counts.labels
        self.n_objects, self.n_rows = len(self.labels), len(counts.rows)
        filled = counts.values.any(axis=1), counts.values.any(axis=0)
        self.absent = tuple(compress(self.labels, ~np.concatenate(filled)))
        self.rank = int(min(side.sum() for side in filled)) - 1

    def split(self, cv: CV, seed: int, quick: bool) -> list[Split]:
        cells = self.counts.values.ravel().astype(np.int64)
        total, halvings = int(cells.sum()), count_folds(cv, auto=10, least=1)
        most = MAX_INDIVIDUALS if halvings else MAX_LISTED
        if not MIN_INDIVIDUALS <= total <= most:
            raise ValueError(
                f"The table counts {total:,} individuals, and "
                + argument("cv", cv)
                + f" can split {MIN_INDIVIDUALS} to {most:,}. CorrespondenceAnalysis "
                "maps any table."
            )
        if self.rank < 1:
            raise ValueError("The table needs 2 rows and 2 columns that are not empty.")
        rng = np.random.default_rng(seed)
        if halvings:
            halves = rng.multivariate_hypergeometric(cells, total // 2, halvings)
            return [(half, cells - half) for half in halves]
        # Shuffled, or a splitter that cuts in order would hold out whole cells.
        people, size = rng.permutation(np.arange(len(cells)).repeat(cells)), len(cells)
        return [
            (
                np.bincount(people[train], None, size),
                np.bincount(people[test], None, size),
            )
            for train, test in split_units(cv, None, seed, total, total, self.unit)
        ]

    def overlap(self, splits: list[Split]) -> dict[str, Any]:
        trained, held_out = np.sum(splits, axis=0)
        return {
            "test_train_ratio": held_out.sum() / trained.sum(),
            "overlapping": bool((held_out > self.counts.values.ravel()).any()),
        }

    def pvalues(self, seed: int) -> tuple[float, None]:
        count = self.options.n_permutations
        return against_independence(self.counts.values, count, seed), None

    def dissimilarities(self) -> np.ndarray | None:
        few = self.n_objects <= _MOST_SHOWN
        return _distances(self.counts.values) if few else None

    def _table(self, cells: np.ndarray) -> Counts:
        return replace(self.counts, values=cells.reshape(self.counts.values.shape))

    def _replicates(self, left: np.ndarray, seed: int) -> list[np.ndarray]:
        """Cut the held-out individuals into tables of equal size."""
        rng, tables = np.random.default_rng(seed), []
        for to_come in range(min(REPLICATES, left.sum()), 0, -1):
            part = rng.multivariate_hypergeometric(left, left.sum() // to_come)
            tables.append(self._table(part).values)
            left = left - part
        return tables


class Association(Individuals):
    """The pairs are a row and a column, and are close if they meet more than expected.

    Their dissimilarity is minus Pearson's residual, ``(expected - count) /
    sqrt(expected)``, which the margins alone cannot predict.
    """

    def __init__(self, counts: Counts, options: Options) -> None:
        super().__init__(counts, options)
        self.most_dimensions = self.rank

    @property
    def rivals(self) -> dict[str, Rival]:
        return {"margins only": lambda fold: np.zeros(fold.scored.sum())}

    def default(self, tuned: set[str]) -> tuple[BaseEstimator, Grid]:
        most = max(min(self.rank, MOST_DIMENSIONS), 1)
        return CorrespondenceAnalysis(), {"n_components": list(range(1, most + 1))}

    def adapt(self, models: Sequence[BaseEstimator]) -> None:
        """They all take a table."""

    def fold(self, split: Split, seed: int) -> Fold:
        train, test = map(self._table, split)
        return _CountsToFit(train, _expected(test.values) > 0)

    def pools(self, splits: list[Split], seeds: list[int]) -> Iterable[Pool]:
        for number, ((_, test), seed) in enumerate(zip(splits, seeds, strict=True)):
            yield Pool.of_split(number, self._residuals(self._replicates(test, seed)))

    def observations(self) -> Observations:
        return self._residuals([self.counts.values])

    def _residuals(self, tables: list[np.ndarray]) -> Observations:
        expected = _expected(np.sum(tables, axis=0))
        rows, columns = cells = np.nonzero(expected)
        pairs = pair_index(rows, len(expected) + columns, self.n_objects)
        shares = expected[cells] / expected.sum()
        listed = [
            (pairs, (shares * each.sum() - each[cells]) / np.sqrt(shares * each.sum()))
            for each in tables
        ]
        return Observations(self.n_objects, listed)

    def fit(self, model: BaseEstimator) -> np.ndarray:
        return _CountsToFit(self.counts, np.empty(0)).fit(model)

    def stress(self, model: BaseEstimator, points: np.ndarray) -> float:
        """Return the root of the share of the inertia that the axes leave out."""
        fitted = steps_of(model)[-1]
        left = np.linalg.norm(fitted.singular_values_[fitted.n_components :])
        return float(left / (np.sqrt(fitted.total_inertia_) or 1.0))

    def predicted(self, model: BaseEstimator, points: np.ndarray) -> np.ndarray:
        residuals = _residuals_of(model)
        placed = np.flatnonzero(~np.isnan(points[:, 0]))
        square = np.full((len(points),) * 2, np.nan)
        square[np.ix_(*np.split(placed, [len(residuals)]))] = (
            residuals - residuals.min()
        )
        return squareform(square, checks=False)


@dataclass(frozen=True, eq=False)
class _CountsToFit:
    counts: Counts
    scored: np.ndarray  # a mask of the cells to predict

    def fit(self, model: BaseEstimator) -> np.ndarray:
        values, (rows, columns) = self.counts.values, self._filled()
        table = Counts(
            values[np.ix_(rows, columns)],
            tuple(compress(self.counts.rows, rows)),
            tuple(compress(self.counts.columns, columns)),
        )
        present = np.concatenate([rows, columns])
        points = coordinates(model, table, present.sum())
        padded = np.full((len(present), points.shape[1]), np.nan)
        padded[present] = points
        return padded

    def predict(self, model: BaseEstimator) -> np.ndarray:
        self.fit(model)
        rebuilt = np.zeros(self.counts.values.shape)  # also for an unseen category
        rebuilt[np.ix_(*self._filled())] = _residuals_of(model)
        return (rebuilt - rebuilt.min())[self.scored]  # not negative, like distances

    def _filled(self) -> tuple[np.ndarray, np.ndarray]:
        values = self.counts.values
        return values.sum(axis=1) > 0, values.sum(axis=0) > 0


def _residuals_of(model: BaseEstimator) -> np.ndarray:
    """Rebuild minus Pearson's residuals from a fitted model's axes, up to a factor."""
    fitted = steps_of(model)[-1]
    rows = fitted.row_coordinates_ * np.sqrt(fitted.row_masses_)[:, None]
    columns = fitted.column_coordinates_ * np.sqrt(fitted.column_masses_)[:, None]
    singular_values = np.linalg.norm(rows, axis=0).clip(1e-300)
    return -(rows / singular_values) @ columns.T


class ChiSquare(Individuals):
    """The paper's design: the chi-square distances between all categories.

    They mostly show how rare each category is, so the margins are a strong rival.
    """

    @property
    def rivals(self) -> dict[str, Rival]:
        return {"margins only": _margins_only}

    def default(self, tuned: set[str]) -> tuple[BaseEstimator, Grid]:
        return SMACOF(), {"n_components": [2], "scale": ["ratio"]}

    def adapt(self, models: Sequence[BaseEstimator]) -> None:
        for model in models:
            if takes(model) != "counts":
                adapt_to_dissimilarities(model)

    def fold(self, split: Split, seed: int) -> LearningSample:
        return self._training(split[0], self._held_out(split[1], seed).pairs)

    def pools(self, splits: list[Split], seeds: list[int]) -> Iterable[Pool]:
        for number, ((_, test), seed) in enumerate(zip(splits, seeds, strict=True)):
            yield Pool.of_split(number, self._held_out(test, seed))

    def fit(self, model: BaseEstimator) -> np.ndarray:
        return self._training(self.counts.values, np.empty(0, int)).fit(model)

    def observations(self) -> Observations:
        data = Proximities([_distances(self.counts.values)])
        return Observations.of(data, self.options.normalize)

    def _training(self, cells: np.ndarray, pairs: np.ndarray) -> LearningSample:
        table = self._table(cells)
        data = Proximities([_distances(table.values)], self.labels)
        return LearningSample(data, pairs, table=table)

    def _held_out(self, cells: np.ndarray, seed: int) -> Observations:
        data = Proximities(map(_distances, self._replicates(cells, seed)))
        return Observations.of(data, self.options.normalize)


def _margins_only(training: LearningSample) -> np.ndarray:
    assert training.table is not None
    return _distances(_expected(training.table.values))[training.pairs]


def _distances(table: np.ndarray) -> np.ndarray:
    return squareform(chi_square_distances(table), checks=False)


def _expected(table: np.ndarray) -> np.ndarray:
    return np.outer(table.sum(axis=1), table.sum(axis=0) / table.sum())
