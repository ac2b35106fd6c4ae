"""Maps of proximities and of contingency tables."""

from cvms.scaling._correspondence import CorrespondenceAnalysis
from cvms.scaling._indscal import INDSCAL
from cvms.scaling._matching import match
from cvms.scaling._smacof import SMACOF

__all__ = ["INDSCAL", "SMACOF", "CorrespondenceAnalysis", "match"]
