"""Maps of proximities and of contingency tables."""

from cvms.scaling._base import MapTags, steps_of, takes
from cvms.scaling._correspondence import CorrespondenceAnalysis
from cvms.scaling._indscal import INDSCAL
from cvms.scaling._pairs import quick_stress
from cvms.scaling._placement import match
from cvms.scaling._smacof import (
    COLLAPSE,
    SMACOF,
    can_nest,
    collapse_unreported,
    nested_predictions,
)

__all__ = [
    "COLLAPSE",
    "INDSCAL",
    "SMACOF",
    "CorrespondenceAnalysis",
    "MapTags",
    "can_nest",
    "collapse_unreported",
    "match",
    "nested_predictions",
    "quick_stress",
    "steps_of",
    "takes",
]
