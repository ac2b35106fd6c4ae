"""Held-out scores, their grouping into tiers, and the paired t-test."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtr

# Scores that agree to this share of their size differ only by a float32 fit's rounding.
_ROUNDING = 1e-6
_MATTERS = 0.01  # a gain of this share of the score is never too small


@dataclass(frozen=True)
class ScoreTable:
    """What a strategy chooses from.

    Attributes
    ----------
    scores : ndarray of shape (n_candidates, n_splits)
        Higher is better; NaN marks a failure.
    params : list of dict
        Each candidate's parameters.
    complexity : ndarray of shape (n_candidates,) or None
        None if the candidates have no order.
    metric : str
        The score's name.
    test_train_ratio : float or None
        Held-out units over training units. None assumes plain k-fold.
    overlapping : bool
        Whether any unit is in two test sets.
    weights : ndarray of shape (n_splits,) or None
        Each split's share in the mean, such as its number of units. None is equal.
    dropped : ndarray of bool or None
        The candidates that a race or the clock stopped. Like failures, they cannot win.

    Examples
    --------
    >>> import numpy as np
    >>> from cvms.strategies import ScoreTable
    >>> ScoreTable(np.array([[0.8, 0.9], [0.7, np.nan]]), [{"a": 1}, {"a": 2}]).failed
    array([False,  True])
    """

    scores: np.ndarray
    params: list[dict[str, Any]]
    complexity: np.ndarray | None = None
    metric: str = "score"
    test_train_ratio: float | None = None
    overlapping: bool = False
    weights: np.ndarray | None = None
    dropped: np.ndarray | None = None

    @property
    def usable_splits(self) -> np.ndarray:
        """Splits on which some candidate has a score; the rest compare nothing."""
        return np.isfinite(self.scores).any(axis=0)

    @property
    def failed(self) -> np.ndarray:
        """Candidates that lack a score on a usable split."""
        finite = np.isfinite(self.scores)
        return ~finite[:, self.usable_splits].all(axis=1) | ~finite.any(axis=1)

    def balanced(self, scores: np.ndarray | None = None) -> np.ndarray:
        """Return the usable splits' scores, restated so that all splits count alike."""
        usable = self.usable_splits
        kept = np.ascontiguousarray(
            (self.scores if scores is None else scores)[:, usable]
        )
        return linearized(kept, None if self.weights is None else self.weights[usable])


def linearized(scores: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Restate scores, splits last, so that their plain mean is the weighted one.

    Their plain standard error is then that of a ratio estimate from clusters of unequal
    size (Cochran 1977), so the usual t-tests apply.
    """
    if weights is None:
        return scores
    mean = np.average(scores, axis=-1, weights=weights, keepdims=True)
    return mean + (scores - mean) * (weights / weights.mean())


class Tiers:
    """The best candidate at each complexity, simplest first, without failures.

    Parameters
    ----------
    table : ScoreTable
        If it has no order, each candidate is a tier of its own.
    among : ndarray of bool, optional
        The candidates that are in the running; by default, all.

    Attributes
    ----------
    candidates : ndarray of shape (n_tiers,)
        The row of `table` that stands for each tier.
    scores : ndarray of shape (n_tiers, n_splits)
    means : ndarray of shape (n_tiers,)
    best : int
        The tier with the highest mean; ties go to the candidate listed first.

    Examples
    --------
    >>> import numpy as np
    >>> from cvms.strategies import ScoreTable, Tiers
    >>> scores = np.array([[0.6, 0.7], [0.8, 0.9], [0.5, 0.6]])
    >>> Tiers(ScoreTable(scores, [{}] * 3, np.array([5, 5, 2]))).candidates
    array([2, 1])
    """

    def __init__(self, table: ScoreTable, among: np.ndarray | None = None) -> None:
        rows = np.flatnonzero(~table.failed if among is None else among & ~table.failed)
        if not rows.size:
            raise ValueError(
                f"No candidate has a finite {table.metric} on every split."
            )
        scores = table.balanced()
        means = scores[rows].mean(axis=1)
        level = rows if table.complexity is None else table.complexity[rows]
        order = np.lexsort((-means, level))
        leaders = order[np.unique(level[order], return_index=True)[1]]

        self.table = table
        self.candidates = rows[leaders]
        self.scores = scores[self.candidates]
        self.means = means[leaders]
        self.best = int(np.lexsort((self.candidates, -self.means))[0])

    def __len__(self) -> int:
        return len(self.candidates)

    def correction(self, corrected: bool | str = "auto") -> float:
        """Return Nadeau and Bengio's addition to ``1 / n_splits``, or 0 without it."""
        if not (self.table.overlapping if corrected == "auto" else corrected):
            return 0.0
        return self.table.test_train_ratio or 1 / max(self.scores.shape[1] - 1, 1)

    def standard_errors(self, corrected: bool | str = "auto") -> np.ndarray:
        """Return the standard error of each tier's mean."""
        return _standard_error(self.scores, self.correction(corrected))

    def negligible_gain(self, shrinkage: float = 1.0) -> float:
        """Return the less of 1% of the best score and its (shrunken) standard error."""
        # 0.01 in log loss is 1% in the typical probability given to the true class.
        size = (
            1.0 if self.table.metric == "neg_log_loss" else abs(self.means[self.best])
        )
        return float(
            min(_MATTERS * size, shrinkage * self.standard_errors()[self.best])
        )

    def pvalues(self, corrected: bool | str = "auto") -> np.ndarray:
        """Return the one-sided p-value of "tier i beats tier j" at ``[i, j]``."""
        correction = self.correction(corrected)
        return np.array(
            [paired_pvalues(row, self.scores, correction) for row in self.scores]
        )


def paired_pvalues(
    scores: np.ndarray, rivals: np.ndarray, correction: float = 0.0
) -> np.ndarray:
    """Test whether `scores` beat each of `rivals`, by a one-sided paired t-test.

    Parameters
    ----------
    scores : ndarray of shape (n_splits,)
    rivals : ndarray of shape (..., n_splits)
    correction : float, default=0
        Held-out units over training units, for Nadeau and Bengio's (2003) variance.

    Returns
    -------
    ndarray of shape (...)
        1 where the scores are equal; NaN if there is only one split.

    Examples
    --------
    >>> import numpy as np
    >>> from cvms.strategies import paired_pvalues
    >>> ours = np.array([0.9, 0.8, 0.7])
    >>> paired_pvalues(ours, np.array([[0.8, 0.6, 0.6], ours])).round(3)
    array([0.029, 1.   ])
    """
    gains = scores - rivals
    size = np.maximum(np.abs(scores), np.abs(rivals))
    gains[np.abs(gains) <= _ROUNDING * size] = 0.0
    with np.errstate(divide="ignore", invalid="ignore"):
        t = gains.mean(axis=-1) / _standard_error(gains, correction)
    return np.where(gains.any(axis=-1), stdtr(gains.shape[-1] - 1, -t), 1.0)


def _standard_error(values: np.ndarray, correction: float) -> np.ndarray:
    n_splits = values.shape[-1]
    if n_splits < 2:
        return np.full(values.shape[:-1], np.nan)
    return values.std(axis=-1, ddof=1) * np.sqrt(1 / n_splits + correction)
