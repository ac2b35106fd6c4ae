"""A search's outcomes, as scores to choose from, predictions and ``cv_results_``."""

import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.exceptions import FitFailedWarning

from cvms._messages import phrase
from cvms.search._problem import Outcome, Params, Status
from cvms.strategies import ScoreTable, describe


def split_overlap(splits: Iterable[Iterable[np.ndarray]]) -> dict[str, Any]:
    """Return `ScoreTable`'s ``test_train_ratio`` and ``overlapping`` for `splits`."""
    tests, n_trained = [], 0
    for train, test in splits:
        tests.append(test)
        n_trained += len(train)
    held_out = np.concatenate(tests)
    return {
        "test_train_ratio": len(held_out) / max(n_trained, 1),
        "overlapping": bool(np.bincount(held_out, minlength=1).max() > 1),
    }


@dataclass(frozen=True)
class SearchResults:
    """The outcome of every candidate on every split.

    Attributes
    ----------
    params : list of dict
    outcomes : list of list of Outcome
        Indexed by candidate, then split.
    error_score : float
        What `cv_results` shows for a fit that raised.
    weights : ndarray of shape (n_splits,) or None
        Each split's share in the mean test score, if that is pooled over the units.
    """

    params: list[Params]
    outcomes: list[list[Outcome]]
    error_score: float = np.nan
    weights: np.ndarray | None = None

    @property
    def metrics(self) -> list[str]:
        """The names of the scores."""
        scored = (each.scores for row in self.outcomes for each in row if each.scores)
        return list(next(scored, ["score"]))

    @property
    def tried(self) -> np.ndarray:
        """Which cells were run, shape (n_candidates, n_splits)."""
        return np.array(
            [[o.status is not Status.DROPPED for o in r] for r in self.outcomes]
        )

    def on(self, splits: Sequence[int]) -> Self:
        """Return the results of some of the splits."""
        return replace(
            self,
            outcomes=[[row[split] for split in splits] for row in self.outcomes],
            weights=None if self.weights is None else self.weights[list(splits)],
        )

    def collect(self, field: str) -> np.ndarray:
        """Return a field of `Outcome`, shape (n_candidates, n_splits)."""
        return np.array([[getattr(each, field) for each in r] for r in self.outcomes])

    def scores(self, metric: str = "score", field: str = "scores") -> np.ndarray:
        """Return a metric, shape (n_candidates, n_splits); NaN unless it is done."""
        rows = self.collect(field)
        return np.array([[cell.get(metric, np.nan) for cell in row] for row in rows])

    def pooled(self, candidate: int) -> np.ndarray:
        """Join a candidate's predictions, in the order of the splits that have any."""
        parts = [each.predictions for each in self.outcomes[candidate]]
        return np.concatenate([part for part in parts if part is not None])

    def cause(self, candidate: int, split: int) -> str:
        """Say why a cell that was run has no score."""
        error = self.outcomes[candidate][split].error
        if error is None:
            return "the score is not finite."
        kind = f"{type(error).__name__}: "
        return phrase(
            python=kind, shell="" if type(error) is ValueError else kind
        ) + str(error)

    def check(self, metric: str = "score") -> None:
        """Raise with the cause if every candidate failed; warn once if some did."""
        table = ScoreTable(self.scores(metric), self.params)
        tried = self.tried
        missing = np.argwhere(tried & ~np.isfinite(table.scores))
        if not len(missing):
            return
        causes = [self.cause(*cell) for cell in missing]
        commonest = causes.index(Counter(causes).most_common(1)[0][0])
        candidate, split = missing[commonest]
        culprit = f"With {describe(self.params[candidate])}: "
        if table.failed.all():
            error = self.outcomes[candidate][split].error
            kind = TypeError if type(error) is TypeError else ValueError
            message = "Every candidate failed. " + phrase(python=culprit)
            raise kind(message + causes[commonest]) from error
        losses = {
            "candidate(s) cannot be chosen": table.failed[
                np.unique(missing[:, 0])
            ].sum(),
            "split(s) are left out": (tried.any(axis=0) & ~table.usable_splits).sum(),
        }
        lost = " and ".join(f"{n} {text}" for text, n in losses.items() if n)
        warnings.warn(
            f"{len(missing)} of {tried.sum()} fits failed, so {lost}. {culprit}"
            + causes[commonest],
            FitFailedWarning,
            stacklevel=3,
        )

    def cv_results(self) -> dict[str, Any]:
        """Return the columns of ``GridSearchCV.cv_results_``."""
        results: dict[str, Any] = {}
        tried = self.tried
        for name in ("fit_time", "score_time"):
            times = np.ma.masked_array(self.collect(name), ~tried)
            results[f"mean_{name}"] = np.ma.filled(times.mean(axis=1), np.nan)
            results[f"std_{name}"] = np.ma.filled(times.std(axis=1), np.nan)
        for name in dict.fromkeys(name for each in self.params for name in each):
            results[f"param_{name}"] = self._param_column(name)
        results["params"] = self.params
        for metric in self.metrics:
            table = ScoreTable(self.scores(metric), self.params, weights=self.weights)
            results |= self._score_columns(f"test_{metric}", table)
            means = np.where(table.failed, -np.inf, results[f"mean_test_{metric}"])
            better = len(means) - np.searchsorted(np.sort(means), means, side="right")
            results[f"rank_test_{metric}"] = (better + 1).astype(np.int32)
            if any(each.train_scores for row in self.outcomes for each in row):
                table = ScoreTable(self.scores(metric, "train_scores"), self.params)
                results |= self._score_columns(f"train_{metric}", table)
        return results

    def _param_column(self, name: str) -> np.ma.MaskedArray:
        values = [each[name] for each in self.params if name in each]
        numeric = all(isinstance(value, Real) for value in values)
        dtype = np.array(values).dtype if numeric else object
        column = np.ma.masked_all(len(self.params), dtype)
        for row, each in enumerate(self.params):
            if name in each:
                column.data[row], column.mask[row] = each[name], False
        return column

    def _score_columns(self, name: str, table: ScoreTable) -> dict[str, np.ndarray]:
        failed = self.collect("error").astype(bool)
        shown = np.where(failed, self.error_score, table.scores)
        counted = table.balanced(shown) if table.usable_splits.any() else shown
        columns = {f"split{i}_{name}": column for i, column in enumerate(shown.T)}
        with np.errstate(invalid="ignore"):  # an infinite score has no spread
            columns[f"mean_{name}"] = counted.mean(axis=1)
            columns[f"std_{name}"] = counted.std(axis=1)
        return columns
