"""What the validator needs to know of each kind of input, and of each kind of map.

A `Design` holds the checked data. It splits them, prepares the training part of each
split, arranges the held-out part for scoring, and tests the data against its own null.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.spatial.distance import pdist, squareform
from sklearn.base import BaseEstimator
from sklearn.model_selection import BaseCrossValidator, GroupKFold, KFold, check_cv
from sklearn.utils import get_tags

from cvms._caution import Caution
from cvms._messages import argument, phrase
from cvms.order import Observations, classify
from cvms.proximity import (
    Counts,
    Labels,
    Proximities,
    check_size,
    pair_index,
    pair_objects,
)
from cvms.scaling import (
    INDSCAL,
    SMACOF,
    CorrespondenceAnalysis,
    collapse_unreported,
    kruskal_stress,
    steps_of,
    takes,
)
from cvms.search import is_auto, listed_splits, split_overlap

if TYPE_CHECKING:
    from cvms.validation._neighbours import Neighbourhoods
    from cvms.validation._verdict import Fits

Grid: TypeAlias = dict[str, list]
Split: TypeAlias = tuple[np.ndarray, np.ndarray]
CV: TypeAlias = int | str | BaseCrossValidator | Iterable[tuple[ArrayLike, ArrayLike]]
Groups: TypeAlias = ArrayLike | Mapping | None
Baseline: TypeAlias = Callable[..., np.ndarray]  # predicts from a design's own fold

MOST_DIMENSIONS = 5
LEVEL = 0.05  # of significance, in every verdict
BEYOND_DOUBT = 0.001  # the level for a finding that the main test does not back
OBSERVATIONS_PER_CLASS = 3  # fewer, and a class mean mostly fits noise
# Large data are sampled: for a costly step, for a cheap one, and for all distances.
SOME_OBJECTS, MANY_OBJECTS, MOST_SCORED = 150, 300, 2_000
MOST_VALUES = 100_000  # held out or shuffled; more would not change a third digit
FOLDS, MOST_REPEATS = 6, 8
REPEATED_VALUES = 5_000  # the folds repeat until they have held out so many


@dataclass(frozen=True)
class Options:
    """The settings that turn predictions and held-out data into scores and p-values."""

    n_classes: int
    binning: str
    normalize: bool
    method: str
    n_permutations: int

    @property
    def can_test(self) -> bool:
        """Whether there are enough permutations for a p-value to reach `LEVEL`."""
        return 1 / (self.n_permutations + 1) <= LEVEL

    def classes(self, predicted: np.ndarray, data: Observations) -> np.ndarray:
        """Cut predictions into as many classes as the observations can fill."""
        if data.size < 2 * OBSERVATIONS_PER_CLASS:
            raise ValueError(
                f"A test needs at least {2 * OBSERVATIONS_PER_CLASS} held-out "
                f"values and has {data.size}; use fewer splits or more objects."
            )
        most = min(self.n_classes, data.size // OBSERVATIONS_PER_CLASS)
        return classify(predicted, most, self.binning)


class PValues(NamedTuple):
    """How the data compare with a design's null."""

    pvalue: float
    null: str  # what they were compared with, in words
    agreement: float | None = None  # the p-value of the subjects' agreement
    lesser: str = ""  # a structure that a test of its own finds, where a map's fails
    cautions: Sequence[Caution] = ()
    of_correlations: bool = False


class HeldOutPart(NamedTuple):
    """Held-out observations that are scored together, from one split or from all."""

    observations: Observations
    places: dict[int, np.ndarray]  # by split: where its predictions lie among the pairs

    @classmethod
    def of_split(cls, number: int, observations: Observations) -> Self:
        """Return the part of a split that is scored alone."""
        return cls(observations, {number: np.arange(len(observations.pairs))})


class Fold(Protocol):
    """The training part of a split."""

    def predict(self, model: BaseEstimator) -> np.ndarray:
        """Fit `model`; return a map, or values that should rise with held-out ones."""


@dataclass(frozen=True, eq=False)
class TrainingPairs:
    """Dissimilarities to fit to, in whichever form an estimator takes.

    An object without any observed pair is left out of the fit, and has NaN coordinates.
    """

    data: Proximities
    pairs: np.ndarray  # those to predict
    scales: np.ndarray | None = None  # a factor for each subject
    table: Counts | None = None  # from which the dissimilarities were computed

    @cached_property
    def mean(self) -> np.ndarray:
        """The condensed mean over the subjects, NaN for a pair that nobody judged."""
        lone = self.data.n_subjects == 1
        return self.data.condensed() if lone else self.data.mean(self.scales)

    @cached_property
    def present(self) -> np.ndarray:
        """A mask of the objects that have an observed pair."""
        return squareform(~np.isnan(self.mean)).any(axis=1)

    def fit(self, model: BaseEstimator) -> np.ndarray:
        """Fit `model`, and return its coordinates for every object."""
        return coordinates(model, self._input(model), self.present)

    def predict(self, model: BaseEstimator) -> np.ndarray:
        """Fit `model`, and return its distances for the held-out pairs."""
        return _distances(self.fit(model), self.pairs)

    def _input(self, model: BaseEstimator) -> object:
        kind, data = takes(model), self.data
        if kind == "counts" and (table := self.table):
            frame = pd.DataFrame(table.values, list(table.rows), list(table.columns))
            return frame.loc[table.values.any(axis=1), table.values.any(axis=0)]
        rows = [self.mean]
        if kind == "subjects":
            check_size(data.n_objects, data.n_subjects)
            scales = np.ones(data.n_subjects) if self.scales is None else self.scales
            rows = [data.condensed(k) * scale for k, scale in enumerate(scales)]
        objects = np.flatnonzero(self.present)
        rows = [among(row, objects, data.n_objects) for row in rows]
        labels = data.labels and tuple(data.labels[i] for i in objects)
        if type(model) in (SMACOF, INDSCAL, CorrespondenceAnalysis):
            return Proximities(rows, labels)  # which they need not check again
        squares = [squareform(row, checks=False) for row in rows]
        if kind and labels:  # by which constraints name the objects
            names = pd.Index(labels, tupleize_cols=False)
            frames = [pd.DataFrame(square, names, names) for square in squares]
            return frames if kind == "subjects" else frames[0]
        return np.array(squares) if kind == "subjects" else squares[0]


class Design(ABC):
    """Checked data, and the way in which part of them is held out."""

    unit: str  # what is held out, in the plural
    labels: Labels | None
    n_objects: int
    options: Options
    n_rows: int | None = None  # of a contingency table
    fits_pairs = True  # whether the maps of a fold are fitted to `TrainingPairs`
    most_dimensions = np.inf  # that the data can have
    baselines: ClassVar[dict[str, Baseline]] = {}  # simpler models than a map, by name
    cautions: Sequence[Caution] = ()  # about the data, whatever the tests find

    @property
    def ceiling(self) -> float | None:
        """The best score that the subjects' disagreement allows."""
        return None

    def check(self, input: str, doubt_direction: bool) -> None:  # noqa: B027
        """Refuse data that can be scored, but not fitted."""

    @abstractmethod
    def default(self, tuned: set[str]) -> tuple[BaseEstimator, Grid]:
        """Return the default estimator and grid; the user's grid sets `tuned`."""

    @abstractmethod
    def adapt(self, models: Sequence[BaseEstimator]) -> None:
        """Set the candidates up for this input, or refuse one and name the fix."""

    @abstractmethod
    def split(self, cv: CV, seed: int, quick: bool) -> list[Split]:
        """Return the splits; there can be more if the candidates are `quick` to fit."""

    @abstractmethod
    def fold(self, split: Split, seed: int) -> Fold:
        """Prepare the training part of one split."""

    @abstractmethod
    def held_out(
        self, splits: list[Split], seeds: list[int]
    ) -> Iterable["HeldOutPart | Neighbourhoods"]:
        """Arrange the held-out parts."""

    @abstractmethod
    def fit(self, model: BaseEstimator) -> np.ndarray:
        """Fit `model` to all the data, and return its coordinates."""

    @abstractmethod
    def dissimilarities(self) -> np.ndarray | None:
        """Return the condensed values behind the final map, if they are few enough."""

    @abstractmethod
    def observations(self) -> Observations:
        """Return all the data, to test on them what was not fitted to them."""

    @abstractmethod
    def pvalues(self, seed: int) -> PValues:
        """Test the data against a null that keeps how they were made."""

    @abstractmethod
    def distances(self, most: int) -> tuple[np.ndarray, np.ndarray]:
        """Return a fixed sample of the objects, and their condensed dissimilarities."""

    def fits(self, own: "Fits", validate: Callable[["Design"], "Fits"]) -> "Fits":
        """Return the scores that show the dimension: the candidates' `own`, if fair."""
        return own

    def predicted(self, model: BaseEstimator, points: np.ndarray) -> np.ndarray:
        """Return what the final map predicts for all pairs, condensed."""
        return pdist(shrunk(points))

    def stress(self, model: BaseEstimator, points: np.ndarray) -> float:
        """Return a fitted map's non-metric stress-1, which suits any kind of map."""
        objects, values = self.distances(MANY_OBJECTS)
        return kruskal_stress(values, points[objects])

    def trial_stress(self, model: BaseEstimator) -> float:
        """Fit a map that was not chosen, only to return its stress."""
        return self.stress(model, self.fit(model))

    def overlap(self, splits: list[Split]) -> dict[str, Any]:
        """Describe the splits for the paired t-tests."""
        return split_overlap(splits)


def pooled_overlap(splits: list[Split], n_values: int) -> dict[str, Any]:
    """Describe splits that each score some of so many values, and are pooled."""
    tested = np.concatenate([test for _, test in splits])
    share = min(len(tested) / len(splits) / min(n_values, MOST_VALUES), 0.9)
    overlapping = len(np.unique(tested)) < len(tested)
    return {"test_train_ratio": share / (1 - share), "overlapping": overlapping}


def seats(sizes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Shuffle things along their sizes, so that their given order does not matter."""
    return rng.permutation(len(sizes))[sizes.argsort(kind="stable").argsort()]


def among(values: np.ndarray, objects: np.ndarray, n: int) -> np.ndarray:
    """Return the condensed values among some of n objects, which are listed rising."""
    if len(objects) == n:
        return values
    first, second = np.triu_indices(len(objects), 1)
    return values[pair_index(objects[first], objects[second], n)]


def sample(items: np.ndarray, most: int, seed: int | np.random.Generator) -> np.ndarray:
    """Draw at most so many items, in rising order."""
    if len(items) > most:
        items = np.random.default_rng(seed).choice(items, most, replace=False)
    return np.sort(items)


def shrunk(points: np.ndarray) -> np.ndarray:
    """Resize a map so that its squares stay finite, whatever its units."""
    return points / (np.nanmax(np.abs(points)) or 1.0)


def _distances(points: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Return the distances of some pairs, on a scale that all maps have in common."""
    points = shrunk(points)
    points /= np.sqrt(np.nanvar(points, axis=0).sum()) or 1.0
    first, second = pair_objects(pairs, len(points))
    return np.sqrt(sum((axis[first] - axis[second]) ** 2 for axis in points.T))


def coordinates(model: BaseEstimator, data: object, present: np.ndarray) -> np.ndarray:
    """Fit `model` to the objects that are `present`; the others' places are NaN."""
    n_objects = np.count_nonzero(present)
    with collapse_unreported():  # the verdict says so, if the map is chosen
        if hasattr(model, "fit_transform"):
            points = model.fit_transform(data)
        else:
            points = model.fit(data).embedding_
    points = np.asarray(points, dtype=np.float64)
    if points.ndim != 2 or len(points) != n_objects or not np.isfinite(points).all():
        raise ValueError(
            f"{type(model).__name__} must give finite coordinates for each of the "
            f"{n_objects} objects, but gave an array of shape {points.shape} with "
            f"{np.count_nonzero(~np.isfinite(points))} values that are not finite."
        )
    padded = np.full((len(present), points.shape[1]), np.nan)
    padded[present] = points
    return padded


def is_precomputed(model: BaseEstimator) -> bool:
    """Tell whether `model` says that it takes dissimilarities."""
    first = steps_of(model)[0]
    options = (getattr(first, name, None) for name in ("metric", "dissimilarity"))
    return takes(model) is not None or "precomputed" in options


def adapt_to_dissimilarities(model: BaseEstimator, why_missing: str = "") -> None:
    """Have a model take dissimilarities; refuse one that would misread them.

    An estimator from outside scikit-learn that declares nothing is trusted.
    """
    for step in steps_of(model):
        if takes(step) == "counts":
            step.set_params(input="dissimilarity")
    if takes(model):
        return
    first = steps_of(model)[0]
    name, from_sklearn = type(first).__name__, first.__module__.startswith("sklearn.")
    if not is_precomputed(first) and hasattr(first, "metric"):
        raise ValueError(
            f"{name} would read the dissimilarities as features; pass "
            f"{name}(metric='precomputed')."
        )
    if not is_precomputed(first) and from_sklearn:
        raise ValueError(
            f"{name} does not take dissimilarities; use SMACOF, or give the validator "
            "a table of objects by features with input='features'."
        )
    if why_missing and from_sklearn and not get_tags(first).input_tags.allow_nan:
        raise ValueError(
            f"{why_missing}, and {name} does not accept NaN; use SMACOF, or pass "
            "a complete matrix for each of several subjects."
        )


def count_folds(cv: CV, auto: int, least: int = 2) -> int | None:
    """Return the number of folds that `cv` asks for, or None if it gives splits."""
    if is_auto(cv):
        return auto
    if not isinstance(cv, Integral):
        return None
    if cv < least:
        cure = "; for a single split, pass ShuffleSplit(1, test_size=0.5)"
        problem = argument("cv", cv) + f" must be at least {least}"
        raise ValueError(problem + phrase(python=cure) + ".")
    return int(cv)


def split_units(
    cv: CV, n_units: int, unit: str, seed: int, groups: np.ndarray | None = None
) -> list[Split]:
    """Split numbered units; a number of folds is shuffled, and shrinks to the data."""
    units = np.arange(n_units)
    if n_folds := count_folds(cv, auto=5):
        splitter = KFold if groups is None else GroupKFold
        n_groups = n_units if groups is None else len(set(groups.tolist()))
        if n_groups < 2:
            raise ValueError(
                f"All {unit} are in one group, so none can be held out; drop groups."
            )
        cv = splitter(min(n_folds, n_groups), shuffle=True, random_state=seed)
    parts = listed_splits(check_cv(cv).split(units, None, groups))
    splits = [(units[train], units[test]) for train, test in parts]
    if any(np.isin(test, train).any() for train, test in splits):
        raise ValueError(
            f"cv puts some {unit} on both sides of a split; keep them apart."
        )
    return splits


def check_groups(groups: Groups, n_units: int, unit: str) -> np.ndarray | None:
    """Return a label for each unit, if there are any."""
    if groups is None:
        return None
    if (labels := np.asarray(groups)).shape != (n_units,):
        raise ValueError(
            f"groups must hold one label for each of the {n_units} {unit}, but its "
            f"shape is {labels.shape}."
        )
    return labels


def refuse_groups(groups: Groups, unit: str) -> None:
    """Raise if `groups` would be ignored."""
    if groups is not None:
        raise ValueError(
            f"This input holds out {unit}, so groups has nothing to keep together; it "
            "applies to several matrices or to features."
        )
