"""Dissimilarities, arranged once so that many hypotheses can be tested on them."""

from typing import Any

import numpy as np
from scipy.spatial.distance import squareform

from cvms.order._statistic import OrderTestResult, centre, permuted_statistics, regress

_PAIRS_PER_CALL = 50_000_000  # a tenth of a second, so that Ctrl-C gets through
_FEW_VALUES = 10  # scaling fewer by their own size would erase much of their order


def condense(stack: np.ndarray) -> np.ndarray:
    """Return a row of pairs, in SciPy's order, for each matrix of a stack.

    Examples
    --------
    >>> import numpy as np
    >>> from cvms.order import condense
    >>> condense(np.array([[[0, 1, 2], [1, 0, 3], [2, 3, 0]]]))
    array([[1, 2, 3]])
    """
    return np.array([squareform(matrix, checks=False) for matrix in stack])


def _sizes(values: np.ndarray) -> np.ndarray:
    """Return the root mean square of each row's observed values, or 1 if it is 0."""
    seen = ~np.isnan(values)
    squares, counts = np.sum(values**2, axis=1, where=seen), seen.sum(axis=1)
    few = counts < min(_FEW_VALUES, values.shape[1])
    squares[few], counts[few] = squares.sum(), counts.sum()
    return np.sqrt(np.where(squares > 0, squares / counts.clip(1), 1.0))


class Observations:
    """Replicated dissimilarities, ready for order tests.

    Parameters
    ----------
    values : ndarray of shape (n_replications, n_pairs)
        Condensed, in SciPy's order; NaN is missing.
    normalize : bool, default=True
        Scale each replication to a mean square of 1.

    Attributes
    ----------
    pairs : ndarray of shape (n_observed_pairs,)
        The pairs that some replication has a value for.
    values : ndarray of shape (n_replications, n_observed_pairs)
    size : int
        The number of observations.

    Examples
    --------
    >>> import numpy as np
    >>> from cvms.order import Observations
    >>> data = Observations(np.array([[1.0, 4.0, 2.0], [2.0, 4.0, 1.0]]))
    >>> round(data.fit(np.array([1, 2, 1])).statistic, 2)
    0.89
    """

    def __init__(self, values: np.ndarray, normalize: bool = True) -> None:
        self.n_objects = n = int(np.sqrt(2 * values.shape[1])) + 1
        self.pairs = np.flatnonzero(~np.isnan(values).all(axis=0))
        if not len(self.pairs):
            raise ValueError("The data to test on hold no observed dissimilarity.")
        self.values = values[:, self.pairs]
        if normalize:
            self.values /= _sizes(self.values)[:, None]

        seen = ~np.isnan(self.values)
        centred = np.zeros_like(self.values)
        centred[seen], self._mean = centre(self.values[seen])
        moments = [seen.sum(axis=0), centred.sum(axis=0), (centred**2).sum(axis=0)]
        self._cells = np.array(moments)
        self.size = int(moments[0].sum())
        self._even = len(self.pairs) == values.shape[1] and not np.ptp(moments[0])

        objects = np.arange(n + 1)
        offsets = objects * (2 * n - objects - 1) // 2  # where each row's pairs begin
        starts = np.searchsorted(self.pairs, offsets)
        shifts = np.repeat((objects + 1 - offsets)[:-1], np.diff(starts))
        self._starts = starts.astype(np.uint32)
        self._partners = (self.pairs + shifts).astype(np.uint32)

    def fit(self, classes: np.ndarray) -> OrderTestResult:
        """Regress the data on condensed `classes`, without a p-value."""
        return regress(classes[self.pairs], self._cells, self._mean)

    def test(
        self, classes: np.ndarray, method: str, n_permutations: int, seed: Any
    ) -> OrderTestResult:
        """Test condensed `classes`; one seed gives all hypotheses the same draws."""
        result = self.fit(classes)
        if method == "beta":
            return result.against_beta_mixture()
        return result.against(self._permuted(classes, n_permutations, seed))

    def _permuted(self, classes: np.ndarray, count: int, seed: Any) -> np.ndarray:
        rng, n = np.random.default_rng(seed), self.n_objects
        square = squareform(classes.astype(np.uint32), checks=False)
        batch = max(_PAIRS_PER_CALL // (len(self.pairs) + 100 * n), 1)
        counts = np.bincount(classes[self.pairs], self._cells[0], classes.max() + 1)
        totals = counts, bool(counts[0] or not self._even), self._cells[2].sum()
        null = np.empty(count)
        for part in np.split(null, range(batch, count, batch)):
            orders = np.tile(np.arange(n, dtype=np.uint32), (len(part), 1))
            rng.permuted(orders, axis=1, out=orders)
            data = self._starts, self._partners, self._cells
            permuted_statistics(square, *data, orders, *totals, part)
        return null
