"""Ways to choose from a table of held-out scores, candidates by splits."""

from cvms.strategies._complexity import Complexity, binned, complexities
from cvms.strategies._plan import Plan, Strategy, refit_rule
from cvms.strategies._rules import (
    Best,
    Dissimilar,
    OneStandardError,
    Rule,
    Shortlist,
    Significance,
    Simplest,
)
from cvms.strategies._selection import Selection, describe
from cvms.strategies._tiers import ScoreTable, Tiers, linearized, paired_pvalues

__all__ = [
    "Best",
    "Complexity",
    "Dissimilar",
    "OneStandardError",
    "Plan",
    "Rule",
    "ScoreTable",
    "Selection",
    "Shortlist",
    "Significance",
    "Simplest",
    "Strategy",
    "Tiers",
    "binned",
    "complexities",
    "describe",
    "linearized",
    "paired_pvalues",
    "refit_rule",
]
