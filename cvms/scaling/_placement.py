"""Place new objects in a finished map."""

from typing import NamedTuple

import numpy as np

from cvms._compile import REORDER, kernel

_MAX_STEPS = 2000
_SETTLED = 1e-8  # a step this short, as a share of the map's radius, ends the search


class Conversion(NamedTuple):
    """The fitted scale: rising dissimilarities, and the distances that each allows."""

    levels: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def __call__(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Interpolate from the origin to the last level; go on at the mean slope."""
        levels, low, high = np.pad(self, ((0, 0), (int(self.levels[0] > 0), 0)))
        slope = (high[-1] - low[0]) / levels[-1]
        beyond = slope * np.maximum(values - levels[-1], 0)
        lows = np.interp(values, levels, low) + beyond
        highs = np.interp(values, levels, high) + beyond
        # On any scale, an object may lie on one that it does not differ from.
        same = values == 0
        lows[same], highs[same] = 0, np.maximum(highs[same], 0)
        return lows, highs


def place(
    values: np.ndarray, embedding: np.ndarray, conversion: Conversion
) -> np.ndarray:
    """Return the point of least stress for one object's dissimilarities to the map."""
    known = ~np.isnan(values)
    values, centre = values[known], embedding[known].mean(axis=0)
    radius = np.ptp(embedding, axis=0).max() / 2
    anchors = (embedding[known] - centre) / radius
    low, high = np.divide(conversion(values), radius)
    starts = [anchors[values.argmin()].copy()]
    if values.min() > 0:
        # Exact distances make |p - a|^2 = d^2 linear in p, once the anchors are centred.
        excess = (anchors * anchors).sum(axis=1) - ((low + high) / 2) ** 2
        starts.append(np.linalg.lstsq(2 * anchors, excess - excess.mean())[0])
        starts[0] += 1e-3  # off the anchor, where no direction would be defined
    columns = np.ascontiguousarray(anchors.T)
    errors = [_settle(start, columns, low, high) for start in starts]
    return centre + radius * starts[np.argmin(errors)]


@kernel(fastmath=REORDER)
def _settle(
    point: np.ndarray, anchors: np.ndarray, low: np.ndarray, high: np.ndarray
) -> float:
    """Move `point` by Guttman steps with momentum; return the sum of squared errors."""
    n_axes, n = anchors.shape
    pull, last = np.empty(n), np.empty(n_axes)
    error, streak = np.inf, 0
    for _ in range(_MAX_STEPS):
        pull[:] = 1e-30
        for axis in range(n_axes):
            for j in range(n):
                pull[j] += (anchors[axis, j] - point[axis]) ** 2
        before, error = error, 0.0
        for j in range(n):
            distance = np.sqrt(pull[j])
            miss = distance - min(max(distance, low[j]), high[j])
            error += miss * miss
            pull[j] = miss / distance
        streak = streak + 1 if error < before < np.inf else 0
        length = 0.0
        for axis in range(n_axes):
            step = 0.0
            for j in range(n):
                step += pull[j] * (anchors[axis, j] - point[axis]) / n
            length += step * step
            goal = point[axis] + step
            momentum = streak / (streak + 3) * (goal - last[axis]) if streak else 0.0
            point[axis], last[axis] = goal + momentum, goal
        if length < _SETTLED**2 and streak == 0:
            break
    return error
