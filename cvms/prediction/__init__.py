"""Ask a fitted model of any library for predictions, and for more about them."""

from cvms.prediction._ensemble import FoldEnsemble, check_can_vote, preprocessor_of
from cvms.prediction._mixing import shuffled_predictions
from cvms.prediction._pipelines import is_idle, opened, own_metric
from cvms.prediction._predictions import Predictions, Responses

__all__ = [
    "FoldEnsemble",
    "Predictions",
    "Responses",
    "check_can_vote",
    "is_idle",
    "opened",
    "own_metric",
    "preprocessor_of",
    "shuffled_predictions",
]
