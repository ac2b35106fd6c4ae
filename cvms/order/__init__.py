"""Predictions of the order of pairs, and Heiser and Meulman's test of them."""

from cvms.order._binning import check_binning, classify
from cvms.order._hypothesis import OrderHypothesis
from cvms.order._levels import level_probabilities
from cvms.order._observations import Observations, condense
from cvms.order._statistic import OrderTestResult, e_bar_squared, share_at_least
from cvms.order._tests import check_test, order_test, ordered_means_test

__all__ = [
    "Observations",
    "OrderHypothesis",
    "OrderTestResult",
    "check_binning",
    "check_test",
    "classify",
    "condense",
    "e_bar_squared",
    "level_probabilities",
    "order_test",
    "ordered_means_test",
    "share_at_least",
]
