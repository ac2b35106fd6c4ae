import numpy as np
import pytest

from cvms.strategies import Plan, ScoreTable
from cvms.validation._rule import DimensionSignificance

PARAMS = [{"scale": "ratio"}, {"scale": "ordinal"}] * 2


@pytest.mark.parametrize(
    ("means", "chosen"),
    [
        ([0.75, 0.80, 0.79, 0.81], 1),  # a bent scale, and a small gain
        ([0.70, 0.80, 0.79, 0.83], 3),  # a bent scale, and a large gain
        ([0.798, 0.80, 0.79, 0.81], 3),  # a nearly straight scale
        ([0.80, 0.75, 0.81, 0.79], 2),  # ratio leads
        ([np.nan, 0.80, 0.79, 0.81], 3),  # nothing to measure the bend by
    ],
)
def test_only_a_bent_scale_explains_a_small_gain(means, chosen):
    scores = np.add.outer(means, [0.0, 0.01, -0.01])
    table = ScoreTable(scores, PARAMS, np.array([2, 2, 3, 3]))
    assert Plan(DimensionSignificance()).choose(table).index == chosen
