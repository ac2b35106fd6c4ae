"""Hold out objects that are described by features, and place them on the map."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import pdist, squareform
from sklearn.base import BaseEstimator

from cvms._caution import Caution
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
from cvms.scaling import SMACOF, takes
from cvms.search import is_auto
from cvms.strategies import ScoreTable, Tiers
from cvms.validation._columns import (
    ONLY_TOTALS,
    UNRELATED,
    against_totals,
    against_unrelated,
    are_shares,
    has_gap,
    rise_together,
)
from cvms.validation._design import (
    CV,
    LEVEL,
    MOST_SCORED,
    SOME_OBJECTS,
    Design,
    Fold,
    Grid,
    Groups,
    HeldOutPart,
    Options,
    PValues,
    Split,
    check_groups,
    coordinates,
    count_folds,
    is_precomputed,
    sample,
    split_units,
)
from cvms.validation._proximities import LEAST_OBJECTS, PairDesign
from cvms.validation._verdict import Fits, Parsimony
from cvms.validation._wild import without_wild_cells

_MIN_HELD_OUT = LEAST_OBJECTS // 2  # their 6 pairs fill two classes
_MOST_FACTORS, _MOST_COLUMNS = 8, 60  # in the factor analysis
_FACTOR_ROUNDS = 12
_CELLS_PER_BATCH = 2_000_000
_LARGEST_SPAN = 1e140  # of a column; sums of squares must stay within a float's range


@dataclass(frozen=True, eq=False)
class Rows:
    """Training objects, as features or as distances, whichever an estimator takes."""

    X: np.ndarray
    metric: Metric

    def between(self, X: np.ndarray) -> np.ndarray:
        """Return the condensed distances between the rows of `X`."""
        return row_distances(X, self.metric)

    def observations(self, X: np.ndarray, options: Options) -> Observations:
        """Return the distances between the rows of `X`, to be scored."""
        return Observations.of(Proximities([self.between(X)]), options.normalize)

    def fit(self, model: BaseEstimator) -> np.ndarray:
        """Fit `model`, and return its coordinates for the training objects."""
        present = np.ones(len(self.X), bool)
        if not is_precomputed(model):
            return coordinates(model, self.X.copy(), present)
        values = self.between(self.X)
        data = Proximities([values]) if type(model) is SMACOF else squareform(values)
        return coordinates(model, data, present)

    def anchors(self, model: BaseEstimator) -> "Rows":
        """Return a copy of as much as `place` needs for `model`."""
        kept = self.X if is_precomputed(model) else self.X[:0]
        return Rows(kept.copy(), self.metric)

    def place(self, model: BaseEstimator, X: np.ndarray) -> np.ndarray:
        """Return a fitted model's coordinates for new objects."""
        if not is_precomputed(model):
            return np.asarray(model.transform(X.copy()), dtype=np.float64)
        step = max(_CELLS_PER_BATCH // len(self.X), 1)
        batches = np.split(X, range(step, len(X), step))
        return np.vstack(
            [model.transform(row_distances(b, self.metric, self.X)) for b in batches]
        )


@dataclass(frozen=True, eq=False)
class _Placement:
    training: Rows
    held_out: np.ndarray

    def predict(self, model: BaseEstimator) -> np.ndarray:
        self.training.fit(model)
        return pdist(self.training.place(model, self.held_out))


class FeatureDesign(Design):
    """A table of objects by features; a split numbers the rows, and is scored alone."""

    unit = "objects"

    def __init__(
        self,
        X: np.ndarray,
        labels: Labels | None,
        columns: np.ndarray | None,
        groups: Groups,
        metric: Metric,
        rescale: Rescaling,
        options: Options,
    ) -> None:
        names = labels or range(len(X))
        self.columns = list(range(X.shape[1]) if columns is None else columns)
        if len(gaps := np.argwhere(~np.isfinite(X))):
            i, j = gaps[0]
            raise ValueError(
                f"The table has NaN or infinite values in {len(set(gaps[:, 0])):,} of "
                f"its {len(X):,} rows, first in row {names[i]!r}, column "
                f"{self.columns[j]!r}. Drop those rows, or fill the gaps."
            )
        X, cautions = without_wild_cells(X, names, self.columns)
        self.table, self.rescale, self.options = X, rescale, options
        self.rows = Rows(rescaled(X, rescale), check_metric(metric))
        self.labels, self.n_objects = labels, len(X)
        self.groups = check_groups(groups, len(X), self.unit)
        self.euclidean = self.rows.metric == "euclidean"
        self._check_rows()
        self.amounts = X.min() >= 0
        # In a few columns of 0 and 1, a row of zeros is as ordinary as any other.
        empty = np.flatnonzero(~X.any(axis=1)).tolist()
        self.filled = np.arange(len(X))
        if self.amounts and empty and (rescale or not self.euclidean or X.max() > 1):
            listed = abridged([repr(names[i]) for i in empty], 5)
            if np.isnan(pdist(self.rows.X[empty[:2]], self.rows.metric)).any():
                raise ValueError(
                    argument("metric", metric)
                    + f" is undefined between empty rows; drop these: {listed}."
                )
            message = f"Some rows are empty, so their places mean little: {listed}."
            cautions.append(Caution("empty", [], message, rows=empty))
            self.filled = np.delete(self.filled, empty)
        self.cautions = cautions

    def _check_rows(self) -> None:
        X = self.rows.X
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
        far = (np.abs(X[0]) > 1e4 * np.ptp(X, axis=0).max()).any()
        model = PCA(svd_solver="full" if far else "auto")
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
            if not hasattr(model, "transform") or takes(model) not in (None, "matrix"):
                raise ValueError(
                    "With input='features', held-out objects are placed by transform, "
                    f"which {name} cannot do; use SMACOF, PCA or Isomap."
                )
            if is_precomputed(model) and self.n_objects > MAX_OBJECTS:
                raise ValueError(
                    f"{name} needs all distances, and {self.n_objects:,} objects "
                    f"exceed the limit of {MAX_OBJECTS:,}; "
                    + phrase(python="pass PCA, or", shell="leave out --scale, or use")
                    + " a sample."
                )

    def split(self, cv: CV, seed: int, quick: bool) -> list[Split]:
        n = self.n_objects
        if n_folds := count_folds(cv, auto=min(5, max(n // LEAST_OBJECTS, 2))):
            n_folds = min(n_folds, n // _MIN_HELD_OUT)
        repeats = 3 if is_auto(cv) and n < 5 * LEAST_OBJECTS else 1  # five fair folds
        return [
            split
            for k in range(repeats)
            for split in split_units(n_folds or cv, n, self.unit, seed + k, self.groups)
        ]

    def fold(self, split: Split, seed: int) -> Fold:
        X, (train, test) = self.rows.X, split
        held_out = X[sample(test, SOME_OBJECTS, seed)]
        return _Placement(Rows(X[train], self.rows.metric), held_out)

    def held_out(self, splits: list[Split], seeds: list[int]) -> Iterable[HeldOutPart]:
        for number, ((_, test), seed) in enumerate(zip(splits, seeds, strict=True)):
            objects = sample(test, SOME_OBJECTS, seed)
            held_out = self.rows.observations(self.rows.X[objects], self.options)
            yield HeldOutPart.of_split(number, held_out, objects)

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
        return self.rows.observations(self.rows.X, self.options)

    def pvalues(self, seed: int) -> PValues:
        """Test what the columns share; any map keeps some distances of noise."""
        X, count = self.table, self.options.n_permutations
        some = X[sample(np.arange(len(X)), MOST_SCORED, seed=0)]
        some = some / (np.abs(some).max() or 1.0)
        shares = self.amounts and X.shape[1] > 1 and are_shares(some[some.any(axis=1)])
        if shares or (self.amounts and rise_together(some)):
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
        """Placed objects score better in every further dimension, so hold out cells.

        Factors need correlations. Without those, the distances are held out instead.
        """
        X = self.rows.X[sample(self.filled, MOST_SCORED, seed=0)]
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
