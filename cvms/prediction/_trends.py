"""Let a predicted number go on in a straight line, far outside the training range.

The features do so, but tanh units level off on them, and a Poisson output explodes.
"""

from dataclasses import replace

import numpy as np
from sklearn.base import BaseEstimator

from cvms.network import CGMLPRegressor
from cvms.prediction._ensemble import members_of
from cvms.prediction._pipelines import opened
from cvms.prediction._profile import Profile
from cvms.preprocessing import REACH, Table


def straightened(
    predicted: np.ndarray,
    model: BaseEstimator,
    table: Table,
    profile: Profile,
    is_far: np.ndarray,
) -> np.ndarray:
    """Mend the rows that have a far cell, by the slope in the range's nearer half."""
    if not is_far.any():
        return predicted
    lasts = (opened(each).last for each in members_of(model))
    network = next((each for each in lasts if isinstance(each, CGMLPRegressor)), None)
    if network is None:  # another learner keeps its own ways
        return predicted
    lower, upper = profile.far_limits()
    (rows,) = is_far.nonzero()
    places, columns = np.nonzero(
        (table.numbers[rows] < lower) | (table.numbers[rows] > upper)
    )
    rows = rows[places]
    cells, (low, high) = (
        table.numbers[rows, columns],
        profile.edges[columns][:, [0, -1]].T,
    )
    ends, middles = np.where(cells < low, low, high), low / 2 + high / 2
    # For each far cell: its row within the limits, with it at the end, and midway.
    within = table.numbers[rows].clip(np.fmax(lower, -np.inf), np.fmin(upper, np.inf))
    numbers, own = np.tile(within, (3, 1, 1)), (np.arange(len(rows)), columns)
    numbers[1][own], numbers[2][own] = ends, middles
    tried = replace(
        table,
        numbers=np.concatenate(list(numbers)),
        codes=np.tile(table.codes[:, rows], 3),
        rows=np.arange(3 * len(rows)),
    )
    start, at_end, midway = model.predict(tried).reshape(3, len(rows), -1)
    reach = REACH * (high - low)
    beyond = cells.clip(ends - reach, ends + reach) - within[own]
    straight = predicted.reshape(len(predicted), -1).astype(float)
    straight[rows] = start
    np.add.at(straight, rows, (at_end - midway) * (beyond / (ends - middles))[:, None])
    if network.loss == "poisson":
        straight = straight.clip(0)
    elif network.keep_sign:
        straight = straight.clip(*network.bounds_)
    return straight.reshape(predicted.shape)
