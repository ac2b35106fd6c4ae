"""Choose a network's size, or any learner's complexity, by cross-validation."""

from cvms.selection._candidates import last_step
from cvms.selection._ensemble import FoldEnsemble
from cvms.selection._experiment import Experiment
from cvms.selection._problem import Split
from cvms.selection._scoring import Scoring
from cvms.selection._selector import CVArchitectureSelector
from cvms.selection._splits import check_target, make_splits, take, take_inputs

__all__ = [
    "CVArchitectureSelector",
    "Experiment",
    "FoldEnsemble",
    "Scoring",
    "Split",
    "check_target",
    "last_step",
    "make_splits",
    "take",
    "take_inputs",
]
