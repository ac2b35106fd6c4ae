"""The null for correlations, and for distances that were computed from a table.

Such values beat any shuffle, even if the table was noise. So they are compared with
those of a round cloud of points, which are spread as widely.
"""

import numpy as np
from scipy.linalg import helmert
from scipy.spatial.distance import squareform
from scipy.stats import skew

from cvms.order import sequential_pvalue
from cvms.validation._baselines import relative
from cvms.validation._design import LEVEL, MOST_DIMENSIONS

FEW_OBJECTS = 20  # with fewer, a noisy map often fails a test
_LEVELS_OFF = 0.9  # distances of noise are skewed by over twice their spread less this


class Cloud:
    """Noise in more columns than any map has, with values as spread as the data's.

    Correlations are squared distances on a sphere, and other values are taken as
    distances. The rule and its statistic are cvms's own.
    """

    def __init__(
        self, values: np.ndarray, on_sphere: bool, rng: np.random.Generator
    ) -> None:
        self.on_sphere, self.rng = on_sphere, rng
        values = np.nan_to_num(values, nan=np.nanmean(values))
        self.values = relative(values)
        self.n = n = len(squareform(values))
        self.axes, self.cells = helmert(n), squareform(1 + np.arange(len(values)))
        roots = self._roots(self._squares(self.values[None]))
        self.columns = (n - 1) * roots.mean() ** 2 / max(roots.var(), 1e-9)

    def _roots(self, squares: np.ndarray) -> np.ndarray:
        """Return the eigenvalues of classical scaling, rising, for each row."""
        matrices = np.pad(squares, [(0, 0), (1, 0)]).take(self.cells, axis=1)
        return np.linalg.eigvalsh(-self.axes @ matrices @ self.axes.T)

    def is_plausible(self) -> bool:
        """Tell whether the values can have been computed from a table.

        Nearly all such values are of negative type (Schoenberg 1938), which errors of
        judgement soon destroy. Ratings that level off can stay so, but they crowd
        below the top, where an index such as Jaccard's ties at it. And values that are
        spread as in a plane are a map, however they were made.
        """
        values, roots = self.values, self._roots(self.values[None])[0]
        if (
            self.on_sphere
        ):  # correlations are often rounded, or come from data with gaps
            return bool(-roots[roots < 0].sum() < LEVEL * roots.sum())
        crowded = skew(values) < 2 * values.std() - _LEVELS_OFF
        levels_off = crowded and np.mean(values == values.max()) < LEVEL
        is_flat = round(self.columns) <= 2
        return bool(roots[0] > -LEVEL * roots.mean() and not (levels_off or is_flat))

    def draw(self, size: int) -> np.ndarray:
        """Return the condensed values of some clouds, by Bartlett's decomposition."""
        n, columns = self.n, max(round(self.columns), MOST_DIMENSIONS + 1)
        axes = np.arange(min(n, columns))
        points = np.tril(self.rng.normal(size=(size, n, len(axes))))
        points[:, axes, axes] = (
            self.rng.chisquare(columns - axes, (size, len(axes))) ** 0.5
        )
        if self.on_sphere:
            points /= np.linalg.norm(points, axis=2, keepdims=True)
        products, (i, j) = points @ points.mT, np.triu_indices(n, 1)
        squares = products[:, i, i] + products[:, j, j] - 2 * products[:, i, j]
        return squares if self.on_sphere else np.sqrt(squares)

    def _squares(self, values: np.ndarray) -> np.ndarray:
        return values if self.on_sphere else values * values

    def pvalue(self, count: int) -> float:
        """Test how little the best few axes and a constant leave unexplained.

        That is tried on the squares. Of a few objects they can show too little if the
        values are bent, so their ranks are tried as well.
        """

        def fit(rows: np.ndarray) -> np.ndarray:
            forms = [self._squares(rows)]
            if self.n <= FEW_OBJECTS:
                forms.append(rows.argsort(axis=1).argsort(axis=1))
            roots = np.array([self._roots(form) for form in forms])
            sizes = range(1, min(MOST_DIMENSIONS, (self.n - 1) // 2) + 1)
            left = np.array([roots[..., :-k].var(axis=2) for k in sizes])
            return -np.log(np.vstack(left / roots.var(axis=2).clip(1e-30)) + 1e-12).T

        pilot = fit(self.draw(50))  # which puts the numbers of axes on one scale

        def best(rows: np.ndarray) -> np.ndarray:
            return ((fit(rows) - pilot.mean(axis=0)) / pilot.std(axis=0)).max(axis=1)

        ties = self.rng.normal(0, 1e-9, (1, len(self.values)))  # broken at random
        observed = best(self.values + ties)[0]
        return sequential_pvalue(observed, lambda size: best(self.draw(size)), count)
