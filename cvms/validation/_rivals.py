"""Accounts of dissimilarities that are simpler than a map, and can pass for one."""

import numpy as np

from cvms._compile import kernel
from cvms.proximity import pair_objects
from cvms.scaling import from_zero
from cvms.validation._design import LearningSample

_SWEEPS = 12


def remoteness(training: LearningSample) -> np.ndarray:
    """Predict ``a_i + a_j``: some objects are unlike all others, and that is all."""
    n = training.data.n_objects
    effects, (first, second) = (
        _effects(_relative(training), n),
        pair_objects(training.pairs, n),
    )
    return effects[first] + effects[second]


def tree(training: LearningSample) -> np.ndarray:
    """Predict the height at which a pair joins an average-linkage tree."""
    n, values = training.data.n_objects, _relative(training)
    parents, heights = _average_linkage(values, n)
    return _cophenetic(parents, heights, *pair_objects(training.pairs, n))


def _relative(training: LearningSample) -> np.ndarray:
    values, _ = from_zero(training.mean, "ordinal")
    return values / np.nanmean(values)


@kernel()
def _effects(values: np.ndarray, n: int) -> np.ndarray:
    """Fit a by least squares to values with the mean 1, in damped Jacobi steps."""
    effects = np.full(n, 0.5)
    for _ in range(_SWEEPS):
        errors, counts, pair = np.zeros(n), np.zeros(n), 0
        for i in range(n):
            for j in range(i + 1, n):
                error = values[pair] - effects[i] - effects[j]
                pair += 1
                if error == error:
                    errors[i], errors[j] = errors[i] + error, errors[j] + error
                    counts[i], counts[j] = counts[i] + 1, counts[j] + 1
        for i in range(n):
            effects[i] += errors[i] / max(2 * counts[i], 1.0)
    return effects


@kernel(forceinline=True)
def _place(i: int, j: int, n: int) -> int:
    return min(i, j) * (2 * n - min(i, j) - 3) // 2 + max(i, j) - 1


@kernel()
def _average_linkage(means: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
    """Merge clusters by the nearest-neighbour chain (Murtagh 1983), in place.

    Unlike SciPy's, it averages over the pairs that are not NaN. Object i's cluster
    joins that of ``parents[i]`` at ``heights[i]``.
    """
    counts = np.empty(len(means), np.float32)
    for pair in range(len(means)):
        known = means[pair] == means[pair]
        means[pair], counts[pair] = (means[pair], 1.0) if known else (np.inf, 0.0)
    parents, heights = np.arange(n), np.full(n, np.inf)
    chain, length = (
        np.zeros(n, np.int64),
        1,
    )  # object 0 stands for its cluster to the end
    for _ in range(n - 1):
        while True:
            last = chain[length - 1]
            nearest = chain[length - 2] if length > 1 else -1
            least = means[_place(last, nearest, n)] if length > 1 else np.inf
            for k in range(n):
                other = k != last and parents[k] == k
                if other and (nearest < 0 or means[_place(last, k, n)] < least):
                    nearest, least = k, means[_place(last, k, n)]
            if length > 1 and nearest == chain[length - 2]:
                break
            chain[length], length = nearest, length + 1
        kept, gone = min(last, nearest), max(last, nearest)
        parents[gone], heights[gone], length = kept, least, max(length - 2, 1)
        for k in range(n):
            a, b = _place(kept, k, n), _place(gone, k, n)
            if k != kept and parents[k] == k and counts[b] > 0:
                before = means[a] * counts[a] if counts[a] > 0 else 0.0
                counts[a] += counts[b]
                means[a] = (before + means[b] * counts[b]) / counts[a]
    return parents, heights


@kernel()
def _cophenetic(
    parents: np.ndarray, heights: np.ndarray, first: np.ndarray, second: np.ndarray
) -> np.ndarray:
    joins = np.zeros(len(first))
    for pair in range(len(first)):
        i, j = first[pair], second[pair]
        while i != j:  # a parent always has the lower number
            i, j = min(i, j), max(i, j)
            joins[pair], j = max(joins[pair], heights[j]), parents[j]
        joins[pair] = joins[pair] if joins[pair] < np.inf else np.nan
    return joins
