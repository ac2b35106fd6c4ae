"""Hold out individuals of a contingency table, as Heiser and Meulman's section 5."""

from dataclasses import replace
from itertools import compress
from numbers import Integral
from typing import Any

import numpy as np
from scipy.special import chdtrc

from cvms.order import classify, condense, share_at_least
from cvms.proximity import as_counts, chi_square_distances
from cvms.scaling import SMACOF
from cvms.validation._design import Design, Grid, check_folds, split_units
from cvms.validation._estimators import adapt_to_dissimilarities
from cvms.validation._folds import Fold, Judge, Scoring, Training, takes_counts

REPLICATES = 6
MIN_INDIVIDUALS = 4 * REPLICATES  # two in each replicate of the held-out half
MAX_INDIVIDUALS = 10**9 - 1  # NumPy's limit for drawing without replacement
MAX_LISTED = 10**7  # a splitter needs a row for each individual
_SPARSE = 5  # Cochran's least expected count for the chi-square approximation


class Individuals(Design):
    """A contingency table; a split is a pair of flattened tables."""

    unit = "individuals"
    baseline = "margins only"

    def __init__(self, X: Any) -> None:
        self.counts = as_counts(X, whole=True)
        self.labels = self.counts.labels
        self.n_objects, self.n_rows = len(self.labels), len(self.counts.rows)
        margins = [*self.counts.values.sum(axis=1), *self.counts.values.sum(axis=0)]
        self.absent = tuple(compress(self.labels, np.equal(margins, 0)))

    def split(self, cv: Any, groups: Any, seed: int) -> list[Any]:
        self.refuse_groups(groups)
        table = self.counts.values
        total = int(table.sum())
        most = MAX_INDIVIDUALS if isinstance(cv, Integral) else MAX_LISTED
        if not MIN_INDIVIDUALS <= total <= most:
            raise ValueError(
                f"The table counts {total:,} individuals, and cv={cv!r} can split "
                f"{MIN_INDIVIDUALS} to {most:,}. CorrespondenceAnalysis maps any table."
            )
        if min(table.any(axis=0).sum(), table.any(axis=1).sum()) < 2:
            raise ValueError("The table needs 2 rows and 2 columns that are not empty.")
        cells = table.ravel().astype(np.int64)
        if isinstance(cv, Integral):
            rng, size = np.random.default_rng(seed), check_folds(cv, least=1)
            halves = rng.multivariate_hypergeometric(cells, total // 2, size)
            return [(half, cells - half) for half in halves]
        # Shuffled, or a splitter that cuts in order would hold out whole cells.
        people = np.random.default_rng(seed).permutation(
            np.arange(table.size).repeat(cells)
        )
        return [
            tuple(np.bincount(people[part], minlength=table.size) for part in split)
            for split in split_units(cv, None, seed, total, total, self.unit)
        ]

    def overlap(self, splits: list[Any]) -> dict[str, Any]:
        trained, held_out = np.sum(splits, axis=0)
        return {
            "test_train_ratio": held_out.sum() / trained.sum(),
            "overlapping": bool((held_out > self.counts.values.ravel()).any()),
        }

    def fold(self, split: Any, scoring: Scoring, seed: int) -> Fold:
        (train, left), rng = split, np.random.default_rng(seed)
        replicates = []
        for to_come in range(min(REPLICATES, left.sum()), 0, -1):
            part = rng.multivariate_hypergeometric(left, left.sum() // to_come)
            replicates.append(self._distances(part))
            left = left - part
        judge = Judge(np.vstack(replicates), scoring)
        margins = self._distances(_expected(train.reshape(self.counts.values.shape)))[0]
        baseline = classify(margins, judge.n_classes, scoring.binning)
        return Fold(self._training(train), judge, baseline=baseline)

    def training(self, scoring: Scoring) -> Training:
        return self._training(self.counts.values)

    def _training(self, cells: np.ndarray) -> Training:
        table = replace(self.counts, values=cells.reshape(self.counts.values.shape))
        return Training(self._distances(cells), self.labels, table)

    def _distances(self, cells: np.ndarray) -> np.ndarray:
        table = cells.reshape(self.counts.values.shape)
        return condense(chi_square_distances(table)[None])

    def dissimilarities(self) -> np.ndarray:
        return self._distances(self.counts.values)

    def default(self, splits: list[Any], tuned: set[str]) -> tuple[Any, Grid]:
        return SMACOF(), {"n_components": [2], "scale": ["ratio", "ordinal"]}

    def adapt(self, model: Any) -> None:
        if not takes_counts(model):
            adapt_to_dissimilarities(model)

    def least_pvalue(self, scoring: Scoring, seed: int) -> float:
        """Test independence: margins alone make chi-square distances replicate."""
        table = self.counts.values
        table = table[np.ix_(table.any(axis=1), table.any(axis=0))]
        expected = _expected(table)

        def pearson(counts: np.ndarray) -> float:
            return ((counts - expected) ** 2 / expected).sum()

        pvalue = chdtrc(np.prod(np.subtract(table.shape, 1)), pearson(table))
        if expected.min() >= _SPARSE:
            return float(pvalue)
        from scipy.stats import random_table

        alike = random_table(table.sum(axis=1), table.sum(axis=0), seed=seed)
        null = np.array([pearson(alike.rvs()) for _ in range(scoring.n_permutations)])
        return max(float(pvalue), share_at_least(pearson(table), null))


def _expected(table: np.ndarray) -> np.ndarray:
    return np.outer(table.sum(axis=1), table.sum(axis=0) / table.sum())
