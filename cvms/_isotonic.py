"""The one isotonic regression, for ordinal maps and for order tests."""

import numpy as np

from cvms._compile import kernel


@kernel()
def pool_violators(
    sums: np.ndarray, weights: np.ndarray, ends: np.ndarray, count: int
) -> int:
    """Pool adjacent blocks, in place, until their means rise; return how many remain.

    Each of the first `count` entries is a block: its weighted sum, its positive weight,
    and the position after its last member (1, 2, 3, ... for single values). Afterwards
    the fit is ``sums[b] / weights[b]`` from ``ends[b - 1]`` up to ``ends[b]``. Equal
    means are pooled, so the result is also the number of distinct levels.
    """
    top = 0
    for block in range(count):
        total, weight = sums[block], weights[block]
        while top > 0 and sums[top - 1] * weight >= total * weights[top - 1]:
            top -= 1
            total += sums[top]
            weight += weights[top]
        sums[top], weights[top], ends[top] = total, weight, ends[block]
        top += 1
    return top
