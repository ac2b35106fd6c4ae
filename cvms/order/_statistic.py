"""E-bar-squared: the share of the variance that ordered class means explain."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import betaincc

from cvms._compile import kernel
from cvms._isotonic import pool_violators
from cvms.order._levels import level_probabilities

_ROUNDING = 1e-12  # shares of a sum of squares below this are not real


@dataclass(frozen=True, eq=False)
class OrderTestResult:
    """The test of "all class means are equal" against "they rise".

    Attributes
    ----------
    statistic : float
        E-bar-squared, from 0 to 1.
    pvalue : float
    aic : float
        ``N ln(residual sum of squares) + 2 n_levels``; comparable at equal N.
    n_levels : int
        The number of different fitted means.
    n_classes, n_observations : int
        K and N; classes without data do not count.
    null_mean : float
        The mean of the statistic under the null hypothesis.
    classes, counts, observed_means, fitted_means : ndarray of shape (n_classes,)
        Each class's number, observations, mean and isotonic fit.
    null_distribution : ndarray of shape (n_permutations,)
        Empty for the Beta mixture.

    Examples
    --------
    >>> from cvms import ordered_means_test
    >>> ordered_means_test([1, 2], [5, 7], [3, 5]).fitted_means
    array([1.5, 5. , 5. ])
    """

    statistic: float
    pvalue: float
    aic: float
    n_levels: int
    n_classes: int
    n_observations: int
    null_mean: float
    classes: np.ndarray = field(repr=False)
    counts: np.ndarray = field(repr=False)
    observed_means: np.ndarray = field(repr=False)
    fitted_means: np.ndarray = field(repr=False)
    null_distribution: np.ndarray = field(repr=False)

    def against(self, null: np.ndarray) -> "OrderTestResult":
        """Return this fit, tested against statistics drawn under the null."""
        return replace(
            self,
            pvalue=share_at_least(self.statistic, null),
            null_mean=float(null.mean()),
            null_distribution=null,
        )

    def against_beta_mixture(self) -> "OrderTestResult":
        """Return this fit, tested as if the observations were independent normals."""
        if not self.n_classes:
            return replace(self, pvalue=1.0, null_mean=0.0)
        chances = level_probabilities(self.counts)[1:]
        levels, total = np.arange(2, self.n_classes + 1), self.n_observations
        tails = betaincc((levels - 1) / 2, (total - levels) / 2, self.statistic)
        tails[levels == total] = 1.0  # a level per observation always fits perfectly
        return replace(
            self,
            pvalue=float(chances @ tails) if self.statistic > 0 else 1.0,
            null_mean=float(chances @ (levels - 1)) / max(total - 1, 1),
        )


def share_at_least(statistic: float, null: np.ndarray) -> float:
    """Return a Monte Carlo p-value, in which the statistic itself counts as a draw.

    Examples
    --------
    >>> import numpy as np
    >>> from cvms.order import share_at_least
    >>> share_at_least(0.5, np.array([0.1, 0.5, 0.2]))
    0.5
    """
    reached = int(np.count_nonzero(null >= statistic - 1e-9))  # ties, despite rounding
    return (1 + reached) / (1 + len(null))


def e_bar_squared(classes: np.ndarray, values: np.ndarray) -> float:
    """Return the statistic alone, for one value per pair and classes from 1 up.

    Examples
    --------
    >>> import numpy as np
    >>> from cvms.order import e_bar_squared
    >>> e_bar_squared(np.array([1, 1, 2, 2]), np.array([0.0, 2.0, 2.0, 4.0]))
    0.5
    """
    centred = centre(values)[0]
    counts = np.bincount(classes).astype(np.float64)
    return _explained(counts, np.bincount(classes, centred), centred @ centred, 0.0)


def centre(values: np.ndarray) -> tuple[np.ndarray, float]:
    """Subtract the mean; values that differ by rounding alone become exact zeros."""
    mean = values.mean()
    centred = values - mean
    return centred * (np.abs(centred).max() > _ROUNDING * abs(mean)), float(mean)


def regress(
    classes: np.ndarray, cells: np.ndarray, mean: float = 0.0
) -> OrderTestResult:
    """Fit rising means to the classes, and leave the test to the result's methods.

    `cells` has a column per entry of `classes`: the count, sum and sum of squares of
    its observations, taken about `mean`.
    """
    counts, sums, squares = (np.bincount(classes, row) for row in cells)
    numbers = np.flatnonzero(counts[1:]) + 1
    weights, total = counts[numbers], int(counts[1:].sum())
    observed = sums[numbers] / weights
    pooled, sizes, ends = sums[numbers], weights.copy(), np.arange(len(numbers)) + 1
    n_levels = pool_violators(pooled, sizes, ends, len(numbers))
    fitted = np.repeat((pooled / sizes)[:n_levels], np.diff(ends[:n_levels], prepend=0))
    statistic = _explained(counts, sums, squares.sum(), squares[0])
    spread = squares[1:].sum() - sums[1:].sum() ** 2 / max(total, 1)
    # The floor keeps the AIC of a perfect fit finite, and above rounding noise.
    residual = max(spread * max(1 - statistic, _ROUNDING), np.finfo(float).tiny)
    return OrderTestResult(
        statistic=statistic,
        pvalue=np.nan,
        aic=float(total * np.log(residual) + 2 * n_levels),
        n_levels=n_levels,
        n_classes=len(numbers),
        n_observations=total,
        null_mean=np.nan,
        classes=numbers,
        counts=weights.astype(np.int64),
        observed_means=observed + mean,
        fitted_means=fitted + mean,
        null_distribution=np.empty(0),
    )


@kernel()
def permuted_statistics(
    classes: np.ndarray,
    starts: np.ndarray,
    partners: np.ndarray,
    cells: np.ndarray,
    orders: np.ndarray,
    own_counts: np.ndarray,
    counts_vary: bool,
    squares: float,
    statistics: np.ndarray,
) -> None:
    """Store E-bar-squared with the rows and columns of `classes` in each order.

    Object i's observed pairs are entries ``starts[i]:starts[i + 1]`` of `partners` and
    of each row of `cells`. Indices are unsigned, which spares a test for negative ones.
    Unless `counts_vary`, each order gives the classes their `own_counts`.
    """
    pair_counts, pair_sums, pair_squares = cells[0], cells[1], cells[2]
    for draw in range(len(orders)):
        order, unpredicted = orders[draw], 0.0
        counts, sums = np.zeros(len(own_counts)), np.zeros(len(own_counts))
        for i in range(len(order)):
            row = classes[order[i]]
            for pair in range(starts[i], starts[i + 1]):
                k = row[order[partners[pair]]]
                sums[k] += pair_sums[pair]
                if counts_vary:
                    counts[k] += pair_counts[pair]
                    if not k:
                        unpredicted += pair_squares[pair]
        counts = counts if counts_vary else own_counts
        statistics[draw] = _explained(counts, sums, squares, unpredicted)


@kernel()
def _explained(
    counts: np.ndarray, sums: np.ndarray, squares: float, unpredicted: float
) -> float:
    """Return E-bar-squared from totals by class; class 0's squares are left out."""
    pooled, weights = np.empty(len(counts)), np.empty(len(counts))
    size, total, grand = 0, 0.0, 0.0
    for k in range(1, len(counts)):
        if counts[k]:
            pooled[size], weights[size] = sums[k], counts[k]
            size, total, grand = size + 1, total + counts[k], grand + sums[k]
    spread = squares - unpredicted - grand * grand / total
    if size < 2 or spread <= _ROUNDING * squares:
        return 0.0
    between = 0.0
    for level in range(pool_violators(pooled, weights, np.empty(size, np.int64), size)):
        rise = pooled[level] / weights[level] - grand / total
        between += weights[level] * rise * rise
    return min(between / spread, 1.0) if between > _ROUNDING * spread else 0.0
