"""A finished search, as scores to choose from and as ``cv_results_``."""

import warnings
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from sklearn.exceptions import FitFailedWarning

from cvms.search._problem import Outcome
from cvms.strategies import ScoreTable, describe


def split_overlap(splits: Iterable[tuple[Any, Any]]) -> dict[str, Any]:
    """Return `ScoreTable`'s ``test_train_ratio`` and ``overlapping`` for `splits`."""
    trains, tests = zip(*splits, strict=True)
    held_out = np.concatenate(tests)
    return {
        "test_train_ratio": len(held_out) / max(sum(map(len, trains)), 1),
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
    """

    params: list[dict[str, Any]]
    outcomes: list[list[Outcome]]
    error_score: float = np.nan

    @property
    def metrics(self) -> list[str]:
        """The names of the scores."""
        scored = (each.scores for row in self.outcomes for each in row if each.scores)
        return list(next(scored, ["score"]))

    def collect(self, field: str) -> np.ndarray:
        """Return a field of `Outcome`, shape (n_candidates, n_splits)."""
        return np.array([[getattr(each, field) for each in r] for r in self.outcomes])

    def scores(self, metric: str = "score", field: str = "scores") -> np.ndarray:
        """Return a metric, shape (n_candidates, n_splits), NaN where a fit raised."""
        rows = self.collect(field)
        return np.array([[cell.get(metric, np.nan) for cell in row] for row in rows])

    def check(self, metric: str = "score") -> None:
        """Raise with the cause if every candidate failed; warn once if some did."""
        table = ScoreTable(self.scores(metric), self.params)
        missing = np.argwhere(~np.isfinite(table.scores))
        if not len(missing):
            return
        errors = [self.outcomes[row][split].error for row, split in missing]
        causes = [
            f"{type(error).__name__}: {error}" if error else "the score is not finite."
            for error in errors
        ]
        first = causes.index(Counter(causes).most_common(1)[0][0])
        cause = f"With {describe(self.params[missing[first, 0]])}: {causes[first]}"
        if table.failed.all():
            kind = TypeError if type(errors[first]) is TypeError else ValueError
            raise kind(f"Every candidate failed. {cause}") from errors[first]
        losses = {
            "candidate(s) cannot be chosen": table.failed.sum(),
            "split(s) are left out": (~table.usable_splits).sum(),
        }
        lost = " and ".join(
            f"{count} {text}" for text, count in losses.items() if count
        )
        warnings.warn(
            f"{len(missing)} of {table.scores.size} fits failed, so {lost}. {cause}",
            FitFailedWarning,
            stacklevel=3,
        )

    def cv_results(self) -> dict[str, Any]:
        """Return the columns of ``GridSearchCV.cv_results_``."""
        results: dict[str, Any] = {}
        for name in ("fit_time", "score_time"):
            times = self.collect(name)
            results[f"mean_{name}"] = times.mean(axis=1)
            results[f"std_{name}"] = times.std(axis=1)
        for name in dict.fromkeys(name for each in self.params for name in each):
            results[f"param_{name}"] = self._param_column(name)
        results["params"] = self.params
        for metric in self.metrics:
            table = ScoreTable(self.scores(metric), self.params)
            results |= self._score_columns(f"test_{metric}", table.scores)
            means = np.where(table.failed, -np.inf, results[f"mean_test_{metric}"])
            better = len(means) - np.searchsorted(np.sort(means), means, side="right")
            results[f"rank_test_{metric}"] = (better + 1).astype(np.int32)
            if any(each.train_scores for row in self.outcomes for each in row):
                scores = self.scores(metric, "train_scores")
                results |= self._score_columns(f"train_{metric}", scores)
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

    def _score_columns(self, name: str, scores: np.ndarray) -> dict[str, np.ndarray]:
        shown = np.where(self.collect("error").astype(bool), self.error_score, scores)
        usable = ScoreTable(scores, self.params).usable_splits
        counted = np.ascontiguousarray(shown[:, usable]) if usable.any() else shown
        columns = {f"split{i}_{name}": column for i, column in enumerate(shown.T)}
        with np.errstate(invalid="ignore"):  # an infinite score has no spread
            columns[f"mean_{name}"] = counted.mean(axis=1)
            columns[f"std_{name}"] = counted.std(axis=1)
        return columns
