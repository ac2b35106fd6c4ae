"""Choose and test a map by the order that it predicts for held-out data."""

from cvms.validation._folds import HeldOut
from cvms.validation._validator import OrderHypothesisValidator

__all__ = ["HeldOut", "OrderHypothesisValidator"]
