"""How many levels the isotonic regression of pure noise has."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import toeplitz
from scipy.special import sici

MAX_UNEQUAL_WEIGHTS = 300  # memory grows as K^2 and time as K^3
_MAX_RATIO = 1e15  # the grid grows with its logarithm
_STEP = 0.05  # halving it changes nothing beyond rounding
_REACH = 9.0  # standard deviations; the normal density is 1e-18 there


def level_probabilities(weights: ArrayLike) -> np.ndarray:
    """Return the chance that an isotonic regression of noise has 1, ..., K levels.

    These are the P(l, K) that weight the Beta distributions in the null distribution
    of E-bar-squared. They are exact: Stirling numbers of the first kind if the
    weights are equal, and else a recursion over one-dimensional integrals.

    Parameters
    ----------
    weights : array-like of shape (K,)
        The positive weights of K ordered normal means, usually the class sizes.
        Unequal weights are limited to K = 300.

    Returns
    -------
    ndarray of shape (K,)
        P(l, K) for l = 1, ..., K.

    Examples
    --------
    >>> from cvms import level_probabilities
    >>> level_probabilities([1, 2, 3]).round(4)
    array([0.3238, 0.5   , 0.1762])
    """
    w = np.asarray(weights, dtype=np.float64)
    if w.ndim != 1 or not w.size or not (np.isfinite(w) & (w > 0)).all():
        raise ValueError(
            "weights must list one positive, finite number per class, such as "
            f"[3, 5, 2]; got {weights!r}."
        )
    if (w == w[0]).all():
        return _stirling(len(w))
    if len(w) > MAX_UNEQUAL_WEIGHTS:
        raise ValueError(
            f"Level probabilities are limited to {MAX_UNEQUAL_WEIGHTS} classes of "
            f"unequal size; got {len(w)}. Merge neighbouring classes."
        )
    if w.max() / _MAX_RATIO > w.min():
        raise ValueError(
            f"The largest weight may be at most {_MAX_RATIO:g} times the smallest; "
            "drop the classes whose weight is negligible."
        )
    return _integrate(w / w.max())


def _stirling(n_classes: int) -> np.ndarray:
    probabilities = np.ones(1)
    for k in range(2, n_classes + 1):
        probabilities = np.convolve(probabilities, [(k - 1) / k, 1 / k])
    return probabilities


def _integrate(weights: np.ndarray) -> np.ndarray:
    """Sum over all cuts into blocks that each pool whole and whose means rise.

    Whether a block pools is independent of its mean. So `blocks[i, j]`, the density
    of the mean of classes i..j times the chance that they pool, chains from left to
    right. That chance is what the cuts of i..j into several blocks leave of 1.
    """
    size = len(weights)
    x, dx, cumulate = _quadrature(weights.sum() ** -0.5, weights.min() ** -0.5)
    blocks = np.zeros((size, size, len(x)))
    below = np.zeros((size, len(x)))  # [j]: classes first..j end at a level under x
    for first in reversed(range(size)):
        precision = np.cumsum(weights[first:])[:, None]
        normal = np.sqrt(precision / (2 * np.pi)) * np.exp(-precision * x**2 / 2) * dx
        for last in range(first, size):
            several = (below[first:last] * blocks[first + 1 : last + 1, last]).sum(0)
            blocks[first, last] = (1 - several.sum()) * normal[last - first]
            below[last] = (several + blocks[first, last]) @ cumulate

    probabilities = np.empty(size)
    top = blocks[0]  # [j]: density of the top level of classes 0..j, by level count
    for level in range(size):
        probabilities[level] = top[-1].sum()
        top = np.einsum("ix,ijx->jx", top[level:-1] @ cumulate, blocks[level + 1 :])
    return probabilities.clip(0)


def _quadrature(narrow: float, wide: float) -> tuple[np.ndarray, ...]:
    """Return nodes, weights and a running-integral matrix for all widths between.

    The nodes are evenly spaced in asinh(x), and integrating the sinc series through
    them converges exponentially.
    """
    half = np.ceil(np.arcsinh(_REACH * wide / narrow) / _STEP)
    t = _STEP * np.arange(-half, half + 1)
    sine_integral = sici(np.pi * np.arange(len(t)))[0] / np.pi
    cumulate = toeplitz(0.5 - sine_integral, 0.5 + sine_integral)
    return narrow * np.sinh(t), narrow * np.cosh(t) * _STEP, cumulate
