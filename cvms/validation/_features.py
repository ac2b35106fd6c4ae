"""Fit a map to some columns of a table and score it on the others, or hold out rows."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from numbers import Integral

import numpy as np
from scipy.sparse import coo_array, issparse
from scipy.spatial.distance import pdist
from sklearn.base import BaseEstimator

from cvms._caution import Caution, listed
from cvms._messages import abridged, argument, phrase
from cvms.order import Observations
from cvms.proximity import (
    MAX_OBJECTS,
    Labels,
    Metric,
    Proximities,
    Rescaling,
    check_metric,
    check_not_distances,
    check_size,
    rescaled,
    row_distances,
)
from cvms.scaling import SMACOF, kruskal_stress, takes
from cvms.search import is_auto
from cvms.strategies import ScoreTable, Tiers
from cvms.validation._columns import (
    LEAST_PARTS,
    ONLY_TOTALS,
    UNRELATED,
    against_totals,
    against_unrelated,
    are_components,
    are_shares,
    even_halves,
    has_gap,
    originals,
    rise_together,
)
from cvms.validation._design import (
    CV,
    LEVEL,
    MANY_OBJECTS,
    MOST_SCORED,
    SOME_OBJECTS,
    Design,
    Fold,
    Grid,
    Groups,
    Options,
    PValues,
    Split,
    check_groups,
    count_folds,
    is_precomputed,
    sample,
    split_units,
)
from cvms.validation._neighbours import Neighbourhoods
from cvms.validation._proximities import LEAST_OBJECTS, PairDesign
from cvms.validation._rows import Placement, Rows, Table, dense
from cvms.validation._verdict import Fits, Parsimony
from cvms.validation._wild import without_wild_cells

_MIN_HELD_OUT = LEAST_OBJECTS // 2  # their 6 pairs fill two classes
_MOST_FACTORS, _MOST_COLUMNS = 8, 60  # in the factor analysis
_FACTOR_ROUNDS = 12
_LARGEST_SPAN = 1e140  # of a column; sums of squares must stay within a float's range
_COMPONENTS = (
    "The columns are uncorrelated, as principal components are. They can bear out "
    "clusters and curves, but to test a plain gradient pass the original table."
)


class FeatureDesign(Design):
    """A table of objects by features; `split` decides whether columns are held out."""

    unit, fits_pairs = "objects", False

    def __init__(
        self,
        X: Table,
        labels: Labels | None,
        columns: np.ndarray | None,
        groups: Groups,
        metric: Metric,
        rescale: Rescaling,
        options: Options,
    ) -> None:
        n, cautions = X.shape[0], list[Caution]()
        names = labels or range(n)
        self.columns = list(range(X.shape[1]) if columns is None else columns)
        if rescale or n <= MOST_SCORED:  # else only a sample is made dense
            X = dense(X)
        if not np.isfinite(X.data if issparse(X) else X).all():
            cells = coo_array(X)
            gaps = np.column_stack(cells.coords)[~np.isfinite(cells.data)]
            i, j = gaps[0]
            raise ValueError(
                f"The table has NaN or infinite values in {len(set(gaps[:, 0])):,} of "
                f"its {n:,} rows, first in row {names[i]!r}, column "
                f"{self.columns[j]!r}. Drop those rows, or fill the gaps."
            )
        if not issparse(X):
            X, cautions = without_wild_cells(X, names, self.columns)
        self.table, self.rescale, self.options = X, rescale, options
        self.rows = Rows(rescaled(X, rescale), check_metric(metric))
        self.labels, self.n_objects = labels, n
        self.groups = check_groups(groups, n, self.unit)
        self.euclidean = self.rows.metric == "euclidean"
        self.some = sample(np.arange(n), MOST_SCORED, seed=0)
        self._check_rows()
        self.amounts = X.min() >= 0
        # In a few columns of 0 and 1, a row of zeros is as ordinary as any other.
        empty = np.flatnonzero(X.sum(axis=1) == 0).tolist() if self.amounts else []
        self.filled = np.arange(n)
        if empty and (rescale or not self.euclidean or X.max() > 1):
            named = abridged([repr(names[i]) for i in empty], 5)
            if np.isnan(pdist(dense(self.rows.X[empty[:2]]), self.rows.metric)).any():
                raise ValueError(
                    argument("metric", metric)
                    + f" is undefined between empty rows; drop these: {named}."
                )
            message = f"Some rows are empty, so their places mean little: {named}."
            cautions.append(Caution("empty", [], message, rows=empty))
            self.filled = np.delete(self.filled, empty)
        self.originals, self.widest = originals(dense(X[self.some])), 1
        self.distinct = np.unique(self.originals)
        if copies := [self.columns[j] for j, i in enumerate(self.originals) if i != j]:
            message = (
                "Some columns all but repeat earlier ones, so they are no evidence for "
                f"them: {listed(copies)}."
            )
            cautions.append(Caution("copies", copies, message))
        if are_components(dense(X[:, :LEAST_PARTS])):
            cautions.append(Caution("components", [], _COMPONENTS))
        self.cautions = cautions

    def _check_rows(self) -> None:
        X = dense(self.rows.X[self.some]) if issparse(self.rows.X) else self.rows.X
        if len(X) < 2 * _MIN_HELD_OUT:
            raise ValueError(
                f"Holding out objects needs at least {2 * _MIN_HELD_OUT} of them; got "
                f"n_samples={len(X)}."
            )
        if not (span := np.ptp(X, axis=0).max()):
            raise ValueError("All rows are the same, so there is nothing to map.")
        if not 1 / _LARGEST_SPAN < span < _LARGEST_SPAN:
            raise ValueError(
                f"The features span {span:.0e}, which a float cannot square. Change "
                "their units, or give " + argument("rescale", "standardize") + "."
            )
        if not issparse(self.table):
            check_not_distances(self.table, argument("input", "dissimilarity"))
        # This raises if the metric is unknown, or undefined for some row.
        row_distances(X, self.rows.metric, X[X.any(axis=1)][:1])

    def default(self, tuned: set[str]) -> tuple[BaseEstimator, Grid]:
        """Prefer PCA: it is classical scaling, in time linear in the objects."""
        if not self.euclidean or tuned - {"n_components"}:
            return SMACOF(), {"n_components": [2], "scale": ["smooth", "ordinal"]}
        from sklearn.decomposition import PCA

        X = self.rows.X
        # PCA's quickest solver squares before it centres, which a far origin ruins.
        far = not issparse(X) and (np.abs(X[0]) > 1e4 * np.ptp(X, axis=0).max()).any()
        solver = "covariance_eigh" if issparse(X) and X.shape[1] <= 2 else "auto"
        model = PCA(svd_solver="full" if far else solver)
        return model, {"n_components": [min(2, X.shape[1])]}

    def adapt(self, models: Sequence[BaseEstimator]) -> None:
        metrics = {
            check_metric(m.metric) if type(m) is SMACOF and not takes(m) else None
            for m in models
        }
        if metrics.isdisjoint([None, self.rows.metric]):
            raise ValueError(
                f"SMACOF would map {metrics.pop()!r} distances and be scored on "
                f"{self.rows.metric!r} ones; give the validator the same metric=."
            )
        for model in models:
            name = type(model).__name__
            if takes(model) not in (None, "matrix"):
                raise ValueError(
                    f"{name} cannot map a table of features; use SMACOF, PCA or TSNE."
                )
            for key, size in model.get_params().items():
                if key.endswith("n_components") and isinstance(size, Integral):
                    self.widest = max(self.widest, int(size))
            if is_precomputed(model) and self.n_objects > MAX_OBJECTS:
                raise ValueError(
                    f"{name} needs all distances, and {self.n_objects:,} objects "
                    f"exceed the limit of {MAX_OBJECTS:,}; "
                    + phrase(python="pass PCA, or", shell="leave out --scale, or use")
                    + " a sample."
                )

    def split(self, cv: CV, seed: int, quick: bool) -> list[Split]:
        n = self.n_objects
        count = count_folds(cv, auto=LEAST_PARTS) if self.groups is None else None
        if count and (halves := self._halves(count, seed)):
            self.unit = "columns"
            return halves
        if n_folds := count_folds(cv, auto=min(5, max(n // LEAST_OBJECTS, 2))):
            n_folds = min(n_folds, n // _MIN_HELD_OUT)
        repeats = 3 if is_auto(cv) and n < 5 * LEAST_OBJECTS else 1  # five fair folds
        return [
            split
            for k in range(repeats)
            for split in split_units(n_folds or cv, n, self.unit, seed + k, self.groups)
        ]

    def _halves(self, count: int, seed: int) -> list[Split]:
        """Split the columns, if each half can stand for the table.

        That takes enough of them, and distances that no three or so dominate. Copies
        stay together.
        """
        variances = dense(self.rows.X[self.some]).var(axis=0)
        sizes = np.bincount(self.originals, variances / (variances.sum() or 1.0))
        units = np.flatnonzero(sizes)
        if (
            len(units) < 2 * max(LEAST_PARTS, self.widest)
            or sizes @ sizes > 1 / LEAST_PARTS
        ):
            return []
        rng, splits = np.random.default_rng(seed), list[Split]()
        while len(splits) < count:
            first, second = (
                np.flatnonzero(np.isin(self.originals, units[half]))
                for half in even_halves(sizes[units], rng)
            )
            splits += [(first, second), (second, first)]
        least = max(len(self.some) // 2, LEAST_OBJECTS)
        enough = all(len(self._in_both(split)) >= least for split in splits[::2])
        return splits[:count] if enough else []

    def _in_both(self, split: Split) -> np.ndarray:
        """Return the sampled rows to which each half of the columns gives distances."""
        if self.euclidean:
            return self.some
        X = dense(self.table[self.some])
        return self.some[np.all([np.ptp(X[:, half], axis=1) for half in split], axis=0)]

    def _sides(
        self, split: Split, seed: int
    ) -> tuple[np.ndarray, np.ndarray, Rows, Rows]:
        """Return a split's rows, its anchors, and the fitted and the held-out data."""
        metric = self.rows.metric
        if self.unit == "objects":
            train, test = map(sample, split, (MOST_SCORED, SOME_OBJECTS), (seed, seed))
            rows = np.concatenate([train, test])
            both = Rows(dense(self.rows.X[rows]), metric)
            return rows, np.arange(len(train), len(rows)), both, both
        rows = self._in_both(split)
        X = dense(self.table[rows])  # each half is rescaled alone, or totals would leak
        fitted, held_out = (
            Rows(rescaled(X.take(half, axis=1), self.rescale), metric) for half in split
        )
        return rows, sample(np.arange(len(rows)), SOME_OBJECTS, seed), fitted, held_out

    def fold(self, split: Split, seed: int) -> Fold:
        _, anchors, fitted, _ = self._sides(split, seed)
        if self.unit == "columns":
            return fitted
        return Placement(Rows(fitted.X[: anchors[0]], fitted.metric), fitted.X[anchors])

    def held_out(
        self, splits: list[Split], seeds: list[int]
    ) -> Iterable[Neighbourhoods]:
        for number, (split, seed) in enumerate(zip(splits, seeds, strict=True)):
            rows, anchors, *sides = self._sides(split, seed)
            fitted, held_out = (side.distances(anchors, slice(None)) for side in sides)
            yield Neighbourhoods(number, rows, anchors, held_out, fitted)

    def trial_stress(self, model: BaseEstimator) -> float:
        rows = sample(self.filled, MOST_SCORED, seed=0)
        if len(rows) == len(self.filled):
            return super().trial_stress(model)
        some = Rows(dense(self.rows.X[rows]), self.rows.metric)
        few = sample(np.arange(len(rows)), MANY_OBJECTS, seed=0)
        return kruskal_stress(some.between(some.X[few]), some.fit(model)[few])

    def fit(self, model: BaseEstimator) -> np.ndarray:
        return self.rows.fit(model)

    def dissimilarities(self) -> np.ndarray | None:
        few = self.n_objects <= MOST_SCORED
        return self.rows.between(self.rows.X) if few else None

    def distances(self, most: int) -> tuple[np.ndarray, np.ndarray]:
        objects = sample(self.filled, most, seed=0)
        return objects, self.rows.between(self.rows.X[objects])

    def observations(self) -> Observations:
        check_size(self.n_objects)
        return self.rows.observations(self.options)

    def pvalues(self, seed: int) -> PValues:
        """Test what the columns share; any map keeps some distances of noise."""
        count, some = self.options.n_permutations, dense(self.table[self.some])
        X = some if issparse(self.table) else self.table
        if len(self.distinct) < X.shape[1]:
            X = X[:, self.distinct]
        some = some / (np.abs(some).max() or 1.0)
        shares = self.amounts and X.shape[1] > 1 and are_shares(some[some.any(axis=1)])
        if shares or (self.amounts and rise_together(some[:, self.distinct])):
            tests = PValues(against_totals(X, count, seed), ONLY_TOTALS)
            lesser = "" if shares or not self.options.can_test else "totals"
            return tests._replace(lesser=lesser)
        tests = PValues(against_unrelated(X, count, seed), UNRELATED)
        if tests.pvalue > LEVEL and self.options.can_test:
            for name, column in zip(self.columns, some.T, strict=True):
                if has_gap(column, X.shape[1]):
                    message = (
                        f"The values of column {name!r} fall into separate groups."
                    )
                    cautions = [Caution("clusters", [name], message)]
                    return tests._replace(lesser="column", cautions=cautions)
        return tests

    def fits(self, own: Fits, validate: Callable[[Design], Fits]) -> Fits:
        """Hold out cells, since the candidates need not span the dimensions.

        Factors need correlations. Without those, the distances are held out instead.
        """
        X = dense(self.rows.X[sample(self.filled, MOST_SCORED, seed=0)])
        if self.euclidean and (fits := _factor_fits(X)):
            return fits
        values = self.rows.between(X[sample(np.arange(len(X)), SOME_OBJECTS, seed=0)])
        if not np.ptp(values) or len(values) < LEAST_OBJECTS * 2:
            return own
        fits = validate(PairDesign(Proximities([values]), None, self.options))
        basis = "cross-validation of the distances"
        return replace(fits, beats_chance=True, basis=basis)


def _factor_fits(X: np.ndarray) -> Fits | None:
    """Cross-validate 1, 2, ... common factors; None if they predict nothing."""
    X = X[:, sample(np.flatnonzero(np.ptp(X, axis=0)), _MOST_COLUMNS, seed=0)]
    X, most = (
        rescaled(X, "standardize"),
        min(_MOST_FACTORS, X.shape[1] - 1, len(X) // 3),
    )
    if most < 1:
        return None
    # The rows are dealt out from the centre, so that no seed or order matters.
    folds = np.square(X).sum(axis=1).argsort().argsort() % LEAST_OBJECTS
    parts = [(X[folds != k], X[folds == k]) for k in range(LEAST_OBJECTS)]
    sizes = np.arange(1, most + 1)
    params = [{"n_components": size} for size in sizes]
    tiers = Tiers(ScoreTable(_factor_scores(parts, most), params, sizes))
    error = tiers.standard_errors()[tiers.best]
    if tiers.means.max() <= error:
        return None
    margin = max(error, Parsimony().margin(tiers))  # the one-standard-error rule
    chosen = int(np.argmax(tiers.means >= tiers.means.max() - margin))
    return Fits(tiers, chosen, margin, basis="cross-validated factor analysis")


def _factor_scores(parts: list[tuple[np.ndarray, np.ndarray]], most: int) -> np.ndarray:
    """Predict each held-out cell from the rest of its row, by 1, 2, ... common factors.

    The model is ``correlations = L L' + Psi`` with a diagonal Psi, so each column has
    noise of its own. It is fitted by Lawley's (1940) iteration for maximum likelihood,
    for a fixed number of rounds. A score is the share of the variance predicted, and
    there is a column of them for each of the training and test `parts`.
    """
    trained, tested = (
        np.array([x.T @ x / len(x) for x in side]) for side in zip(*parts, strict=True)
    )
    noise, errors, eye = np.ones(trained.shape[:2]), [], np.eye(trained.shape[1])
    variances = trained.diagonal(axis1=1, axis2=2)
    for k in range(1, most + 1):
        for _ in range(_FACTOR_ROUNDS):
            roots = np.sqrt(noise)[..., None]
            values, vectors = np.linalg.eigh(trained / roots / roots.mT)
            lengths = np.sqrt(np.maximum(values[:, None, -k:] - 1, 0))
            loadings = roots * vectors[..., -k:] * lengths
            noise = np.maximum(variances - np.square(loadings).sum(axis=2), 0.005)
        precision = np.linalg.inv(loadings @ loadings.mT + noise[..., None] * eye)
        weights = precision / precision.diagonal(axis1=1, axis2=2)[:, None]
        errors.append((weights * (tested @ weights)).sum(axis=(1, 2)))
    return 1 - np.array(errors) / np.trace(tested, axis1=1, axis2=2).clip(1e-300)
