"""Shortlists: strategies that drop tiers before anything is trained."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from numbers import Integral

import numpy as np

_ROUNDING = 1e-9
# A tier this far below its target, in log complexity, still counts as on it. Counts
# of weights include output biases, which would otherwise tip 2, 6, 20 to 2, 7, 20.
_NEAR = 0.15


@dataclass(frozen=True)
class Shortlist(ABC):
    """Base of the strategies that keep at most `n` tiers.

    Examples
    --------
    >>> import numpy as np
    >>> from cvms.strategies import Plan, Shortlist
    >>> class Largest(Shortlist):
    ...     def keep(self, levels):
    ...         return levels[-self.n :]
    >>> Plan(Largest(n=1)).shortlist(np.array([1, 2, 3]), 3)
    array([False, False,  True])
    """

    n: int = 3

    def __post_init__(self) -> None:
        if not isinstance(self.n, Integral) or self.n < 1:
            raise ValueError(f"n={self.n!r} must be a whole number, at least 1.")

    @abstractmethod
    def keep(self, levels: np.ndarray) -> np.ndarray:
        """Return the complexities to keep, of the distinct and sorted `levels`."""


@dataclass(frozen=True)
class Simplest(Shortlist):
    """Keep only the simplest tiers: Andersen and Martinez's second strategy.

    Parameters
    ----------
    n : int, default=3
        How many tiers to keep.

    Examples
    --------
    >>> import numpy as np
    >>> from cvms import Simplest
    >>> Simplest().keep(np.arange(2, 21))
    array([2, 3, 4])
    """

    def keep(self, levels: np.ndarray) -> np.ndarray:
        """Return the first `n` levels."""
        return levels[: self.n]


@dataclass(frozen=True)
class Dissimilar(Shortlist):
    """Keep a few tiers that are far apart: Andersen and Martinez's third strategy.

    They are spread evenly in log complexity from the simplest up, or evenly in rank
    where complexity is not a positive number.

    Parameters
    ----------
    n : int, default=3
        The most tiers to keep.
    min_ratio : float, default=2.0
        The least ratio between the complexities of neighbours.

    Examples
    --------
    >>> import numpy as np
    >>> from cvms import Dissimilar
    >>> Dissimilar().keep(np.arange(2, 21))
    array([ 2,  6, 20])
    """

    min_ratio: float = 2.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.min_ratio >= 1:
            raise ValueError(f"min_ratio={self.min_ratio!r} must be at least 1.")

    def keep(self, levels: np.ndarray) -> np.ndarray:
        """Return as many levels, up to `n`, as can be spread far enough apart."""
        most = min(self.n, len(levels))
        if levels[0] <= 0 or np.isinf(levels[-1]):
            return levels[np.linspace(0, len(levels) - 1, most).astype(int)]
        logs = np.log(levels)
        gap = max(np.log(self.min_ratio) - _ROUNDING, _ROUNDING)
        for count in range(most, 1, -1):
            if kept := _spread(logs, count, gap):
                return levels[kept]
        return levels[:1]


def _spread(logs: np.ndarray, count: int, gap: float) -> list[int]:
    """Pick `count` positions, both ends among them, or none if they cannot be apart."""
    kept = [0]
    for target in np.linspace(logs[0], logs[-1], count)[1:-1]:
        free = np.flatnonzero((logs >= logs[kept[-1]] + gap) & (logs <= logs[-1] - gap))
        if not free.size:
            return []
        short = target - logs[free]
        near = free[(short >= -_ROUNDING) & (short <= _NEAR)]
        kept.append(near[-1] if near.size else free[np.argmin(np.abs(short))])
    return [*kept, len(logs) - 1] if logs[-1] - logs[kept[-1]] >= gap else []
