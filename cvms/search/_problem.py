"""What a search asks of its caller."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol


@dataclass
class Outcome:
    """What came of one candidate on one split.

    Attributes
    ----------
    scores, train_scores : dict
        By metric; a lone metric is called "score". Higher is better.
    fit_time, score_time : float
        Seconds.
    extra : object
        Anything else that the caller wants back, such as the fitted model.
    error : Exception or None
        Set by the search if the candidate raised.
    """

    scores: dict[str, float] = field(default_factory=dict)
    fit_time: float = 0.0
    score_time: float = 0.0
    train_scores: dict[str, float] = field(default_factory=dict)
    extra: Any = None
    error: Exception | None = None


class Problem(Protocol):
    """The data and the candidates of one search.

    It is pickled to reach other processes and hashed to key the cache, and threads
    share it, so it holds all that a score depends on and its methods never change it.
    """

    @property
    def params(self) -> Sequence[dict[str, Any]]:
        """Each candidate's parameters, as ``cv_results_`` lists them."""

    @property
    def releases_gil(self) -> bool:
        """Whether threads run the candidates in parallel; if not, processes do."""

    def prepare(self, split: Any, seed: int) -> Any:
        """Do the work on `split` that all candidates share, and return the fold."""

    def evaluate(self, fold: Any, candidate: int, seed: int) -> Outcome:
        """Fit and score one candidate, leaving `fold` as it was."""
