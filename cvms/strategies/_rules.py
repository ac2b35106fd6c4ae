"""Rules: strategies that pick one tier once the scores are in."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from math import comb

import numpy as np

from cvms.strategies._tiers import Tiers


class Rule(ABC):
    """Base of the strategies that pick one tier.

    Examples
    --------
    >>> from cvms.strategies import Plan, Rule
    >>> class MostComplex(Rule):
    ...     def choose(self, tiers):
    ...         return len(tiers) - 1, "It is the most complex tier."
    >>> type(Plan(["simplest", MostComplex()]).rule).__name__
    'MostComplex'
    """

    corrected: bool | str = "auto"

    @abstractmethod
    def choose(self, tiers: Tiers) -> tuple[int, str]:
        """Return the chosen tier, of two or more, and the reason in a sentence."""


@dataclass(frozen=True)
class Best(Rule):
    """Take the highest mean score, as ``GridSearchCV`` does.

    Ties go to the candidate listed first, and no complexity is needed. This is
    Andersen and Martinez's equation 10.

    Examples
    --------
    >>> from cvms import Best, CVArchitectureSelector
    >>> CVArchitectureSelector(strategy=Best())
    CVArchitectureSelector(strategy=Best())
    """

    def choose(self, tiers: Tiers) -> tuple[int, str]:
        """Return the tier with the highest mean."""
        return tiers.best, "It has the best mean score."


@dataclass(frozen=True)
class OneStandardError(Rule):
    """Take the simplest tier within one standard error of the best.

    Examples
    --------
    >>> from cvms import CVArchitectureSelector, OneStandardError
    >>> CVArchitectureSelector(strategy=OneStandardError())
    CVArchitectureSelector(strategy=OneStandardError())
    """

    def choose(self, tiers: Tiers) -> tuple[int, str]:
        """Return the first tier that comes close enough."""
        best, error = tiers.means[tiers.best], tiers.standard_errors()[tiers.best]
        return int(np.argmax(tiers.means >= best - error)), (
            f"It is the simplest tier within one standard error ({error:.2g}) of the "
            f"best mean score ({best:.4g})."
        )


@dataclass(frozen=True)
class Significance(Rule):
    """Take the most complex tier that beats every simpler one, else the simplest.

    "Beats" is a paired one-sided t-test over the splits. This is Andersen and
    Martinez's first strategy. The p-values guide a choice; they are not inference.

    Parameters
    ----------
    confidence : float, default=0.9
        A tier beats another if the p-value is below ``1 - confidence``.
    corrected : bool or "auto", default="auto"
        Use Nadeau and Bengio's variance. "auto" does so when any unit is in two
        test sets, where more repeats would otherwise make everything significant.
    guard : bool, default=True
        The literal rule stalls when scores rise slowly over many tiers. With the
        guard, if the best tier beats the choice even after Bonferroni over all pairs
        of tiers, the choice moves up to the simplest tier that the best does not beat.

    Examples
    --------
    >>> from cvms import Significance
    >>> Significance(confidence=0.95)
    Significance(confidence=0.95, corrected='auto', guard=True)
    """

    confidence: float = 0.9
    corrected: bool | str = "auto"
    guard: bool = True

    def __post_init__(self) -> None:
        if not 0.5 <= self.confidence < 1:
            raise ValueError(
                f"confidence={self.confidence!r} must be at least 0.5 and below 1."
            )
        if self.corrected not in (True, False, "auto"):
            raise ValueError(
                f"corrected={self.corrected!r} is unknown; use True, False or 'auto'."
            )

    def choose(self, tiers: Tiers) -> tuple[int, str]:
        """Return the last tier that earned its complexity."""
        level = 1 - self.confidence
        pvalues = tiers.pvalues(self.corrected)
        beats = pvalues < level
        choice = max(tier for tier in range(len(tiers)) if beats[tier, :tier].all())
        kind = "corrected paired" if tiers.correction(self.corrected) else "paired"
        test = f"at {100 * self.confidence:g}% confidence ({kind} t-test)"

        if self.guard and pvalues[tiers.best, choice] < level / comb(len(tiers), 2):
            choice += int(np.argmin(beats[tiers.best, choice:]))
            return choice, (
                "Scores rise in steps too small to be significant one by one; this is "
                f"the simplest tier that the best one does not beat {test}."
            )
        if choice == 0:
            return choice, (
                f"It is the simplest tier, and no other beats every simpler one {test}."
            )
        return choice, (
            f"It is the most complex tier that beats every simpler one {test}."
        )
