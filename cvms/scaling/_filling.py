"""Guess missing dissimilarities from chains of known ones, for a start."""

import numpy as np

from cvms._compile import kernel
from cvms.scaling._pairs import multiply_squares

_LANDMARKS = 16
_MAX_SWEEPS = 100  # each extends every chain by at least one link


def fill_by_paths(values: np.ndarray, n: int) -> np.ndarray:
    """Copy condensed values, with each missing one midway between its bounds.

    The bounds are the triangle inequality's, through the shortest paths to a few
    landmarks, so the time grows with the pairs and not with the triples.
    """
    remoteness = np.empty((1, n))
    multiply_squares(values, np.ones((1, n)), remoteness)
    landmarks = remoteness[0].argsort()[np.arange(_LANDMARKS) * n // _LANDMARKS]
    objects = np.arange(n)[:, None]
    i, j = np.minimum(objects, landmarks), np.maximum(objects, landmarks)
    direct = np.where(i == j, 0, values[i * (2 * n - i - 3) // 2 + j - 1])
    paths = np.fmin(direct, np.inf)
    for _ in range(_MAX_SWEEPS):
        before = paths.copy()
        _shorten(values, paths)
        if (paths >= 0.95 * before).all():
            break
    # Among noisy values some chain is always shorter than the truth.
    paths = np.where(np.isnan(direct), paths, direct)
    filled = values.copy()
    _fill(filled, paths)
    return filled


@kernel()
def _shorten(values: np.ndarray, paths: np.ndarray) -> None:
    """Try every known pair as the last link of the (n, n_landmarks) paths."""
    pair = 0
    for i in range(len(paths)):
        for j in range(i + 1, len(paths)):
            link = values[pair]
            pair += 1
            if link == link:
                for k in range(paths.shape[1]):
                    a, b = paths[i, k], paths[j, k]
                    paths[i, k], paths[j, k] = min(a, b + link), min(b, a + link)


@kernel()
def _fill(values: np.ndarray, paths: np.ndarray) -> None:
    pair = 0
    for i in range(len(paths)):
        for j in range(i + 1, len(paths)):
            if values[pair] != values[pair]:
                low, high = 0.0, np.inf
                for k in range(paths.shape[1]):
                    if paths[i, k] + paths[j, k] < np.inf:
                        low = max(low, abs(paths[i, k] - paths[j, k]))
                        high = min(high, paths[i, k] + paths[j, k])
                values[pair] = (low + high) / 2 if high < np.inf else np.nan
            pair += 1
