"""Hold out pairs of objects or, for maps that need every pair, whole subjects."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain
from math import comb
from typing import Any, ClassVar, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import squareform
from sklearn.base import BaseEstimator

from cvms._caution import Caution
from cvms._messages import argument
from cvms.order import Observations
from cvms.proximity import (
    Layout,
    Proximities,
    check_connected,
    index_labels,
    locate,
    look_up,
    pair_index,
    pair_objects,
)
from cvms.scaling import SMACOF, kruskal_stress, steps_of, takes
from cvms.search import is_auto
from cvms.validation._baselines import (
    PAIRS,
    MapTest,
    remoteness,
    tree,
)
from cvms.validation._cloud import FEW_OBJECTS, Cloud
from cvms.validation._design import (
    CV,
    FOLDS,
    LEVEL,
    MOST_DIMENSIONS,
    MOST_REPEATS,
    MOST_VALUES,
    REPEATED_VALUES,
    Baseline,
    Design,
    Grid,
    Groups,
    HeldOutPart,
    Options,
    PValues,
    Split,
    TrainingPairs,
    adapt_to_dissimilarities,
    among,
    check_groups,
    count_folds,
    pooled_overlap,
    refuse_groups,
    sample,
    seats,
    split_units,
)
from cvms.validation._wild import without_wild_pairs

_Matrix: TypeAlias = tuple[np.ndarray, np.ndarray]  # the known pairs, and their values

_SLOW_REPEATS = 2  # of the folds, for candidates that are not quick to fit
_LEAST_PAIRS = 12  # to hold pairs out of one matrix
LEAST_OBJECTS = 8  # with fewer, nearly all pairs have an object in common
_SCALING_ROUNDS = 200


def proximity_design(
    data: Proximities,
    groups: Groups,
    options: Options,
    cv: CV,
    estimators: Iterable[BaseEstimator],
) -> "ProximityDesign":
    """Choose what to hold out."""
    if data.n_subjects == 1:
        refuse_groups(groups, "pairs")
    people = check_groups(groups, data.n_subjects, "matrices")
    data, cautions = without_wild_pairs(data)
    design: ProximityDesign = PairDesign(data, people, options)
    allow_gaps = all(takes(steps_of(each)[0]) for each in estimators)
    enough = design.n_known >= comb(LEAST_OBJECTS, 2)
    if data.n_subjects > 1 and not (is_auto(cv) and allow_gaps and enough):
        design = SubjectDesign(data, people, options)
    design.cautions = cautions
    return design


def groups_by_matrix(groups: Any, X: Layout, data: Proximities) -> Groups:
    """Read groups that are given by subject, or by row of a long frame."""
    if groups is None or data.n_subjects == 1:
        return groups
    subjects = data.subjects or tuple(range(data.n_subjects))
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame) and len(groups) == len(frame) != len(subjects):
        owners = frame[:, 0].to_list()
        pairs = set(zip(owners, np.asarray(groups).tolist(), strict=True))
        groups = dict(pairs)
        if len(groups) < len(pairs):
            raise ValueError(
                "groups differs between the rows of one subject; give all of a "
                "subject's rows the same label."
            )
    elif (names := index_labels(groups)) and None not in locate(subjects, names):
        groups = dict(zip(names, groups, strict=True))
    if not isinstance(groups, Mapping):
        return groups
    return look_up(subjects, groups, "groups has no label for subject {}.")


class ProximityDesign(Design):
    """One matrix, or one for each subject; `groups` says whose each is."""

    baselines: ClassVar[dict[str, Baseline]] = {"tree": tree, "remoteness": remoteness}
    trained_share = 1.0  # of the known pairs, in a fold

    def __init__(
        self, data: Proximities, groups: np.ndarray | None, options: Options
    ) -> None:
        self.data, self.groups, self.options = data, groups, options
        self.labels, self.n_objects = data.labels, data.n_objects
        self.whole = self._training(data, np.empty(0, int))
        self.known = ~np.isnan(self.whole.mean)
        self.n_known = int(self.known.sum())
        self.most_dimensions = self.n_objects - 1

    def check(self, input: str, doubt_direction: bool) -> None:
        """Refuse data that no map can be fitted to, or that look upside down."""
        if self.n_objects < 3:
            raise ValueError("An order of pairs needs at least 3 objects; got 2.")
        check_connected(self.known, self.labels)
        mean = self.whole.mean
        if np.fmin.reduce(mean) == np.fmax.reduce(mean):
            raise ValueError(
                "All dissimilarities are equal, so they have no order to predict."
            )
        if doubt_direction and input != "sorts" and self._test(0).prefers_reversal():
            said = ("alike", "similarity"), ("unlike", "dissimilarity")
            meaning, kind = said[input == "similarity"]
            raise ValueError(
                "These values map far better upside down, so large ones seem to mean "
                f"{meaning}. Give " + argument("input", kind) + "."
            )

    def _test(self, seed: int, pairs: int = PAIRS) -> MapTest:
        """Return the tests of the mean matrix."""
        count = self.options.n_permutations
        return MapTest(self.whole.mean, self.n_objects, count, seed, pairs)

    def _training(self, data: Proximities, pairs: np.ndarray) -> TrainingPairs:
        if data.n_subjects == 1 or not self.options.normalize:
            return TrainingPairs(data, pairs)
        sizes = _subject_sizes(data)  # scaled to their mean, so the map keeps the unit
        return TrainingPairs(data, pairs, sizes.mean() / sizes)

    def default(self, tuned: set[str]) -> tuple[BaseEstimator, Grid]:
        """Try the dimensions whose maps have fewer free coordinates than pairs."""
        n, n_trained = self.n_objects, self.n_known * self.trained_share
        tried = range(2, min(MOST_DIMENSIONS, n - 2) + 1)
        carried = [d for d in tried if n * d - d * (d + 1) // 2 < n_trained]
        return SMACOF(), {"n_components": [1, *carried], "scale": ["smooth"]}

    def fit(self, model: BaseEstimator) -> np.ndarray:
        return self.whole.fit(model)

    def dissimilarities(self) -> np.ndarray:
        return self.whole.mean

    def stress(self, model: BaseEstimator, points: np.ndarray) -> float:
        return kruskal_stress(self.whole.mean, points)

    def distances(self, most: int) -> tuple[np.ndarray, np.ndarray]:
        objects = sample(np.arange(self.n_objects), most, seed=0)
        return objects, among(self.whole.mean, objects, self.n_objects)

    def observations(self) -> Observations:
        return Observations.of(self.data, self.options.normalize)

    def _scaled(self, held_out: np.ndarray | None = None) -> Observations:
        """Return the subjects' values on their common scale, for a mask of pairs."""
        scales, listed, unit = self.whole.scales, [], 1.0
        if self.options.normalize:
            unit = np.nanmean(abs(self.whole.mean)) or 1.0
        for k in range(self.data.n_subjects):
            pairs, values = self.data.observed(k)
            kept = slice(None) if held_out is None else held_out[pairs]
            factor = 1.0 if scales is None else scales[k]
            listed.append((pairs[kept], values[kept] * factor / unit))
        return Observations(self.n_objects, listed)

    @cached_property
    def everyone(self) -> Observations:
        """All the values, on the subjects' common scale."""
        return self._scaled()

    @cached_property
    def by_person(self) -> list[list[_Matrix]]:
        """Each person's matrices, scaled to at most 1; a copy is no other person."""
        each = self.everyone.replications
        unit = max(np.abs(values).max(initial=0) for _, values in each) or 1.0
        labels = range(self.data.n_subjects) if self.groups is None else self.groups
        first_owner: dict[object, object] = {}
        owned: dict[object, list[_Matrix]] = {}
        for label, (pairs, values) in zip(labels, each, strict=True):
            values = values / unit
            content = hash((pairs.tobytes(), values.round(9).tobytes()))
            owner = first_owner.setdefault(content, label)
            owned.setdefault(owner, []).append((pairs, values))
        return list(owned.values())

    @cached_property
    def _people(self) -> Observations | None:
        """Each person's mean, if there are several."""
        if self.data.n_subjects == 1 or len(self.by_person) < 2:
            return None
        return Observations(self.n_objects, map(_merged, self.by_person))

    @property
    def ceiling(self) -> float | None:
        """The correlation between two people's values for the same pair."""
        if self._people is None:
            return None
        counts, sums, squares = self._people.cells
        if not (counts > 1).any() or not squares.any():
            return None
        covariance = (sums @ sums - squares.sum()) / (counts @ (counts - 1))
        of_means = _variance(self._people.replications)
        of_all = _variance(chain(*self.by_person))
        variance = squares.sum() / counts.sum() * of_all / of_means
        return float(np.clip(covariance / variance, 0, 1))

    def pvalues(self, seed: int) -> PValues:
        test = self._test(seed, PAIRS // 2)  # since a cloud takes longer than a shuffle
        cloud = self._cloud(test) if self._people is None else None
        test = test if cloud else self._test(seed)
        null, agreement = "shuffled data", None
        if self._people is not None:
            pvalue, agreement = test.against_subjects(self._people)
        elif cloud is None:
            pvalue = test.against_pairs()
        else:  # a few shuffles show whether the stricter test is needed at all
            pvalue = test.against_pairs(count=min(test.count, round(5 / LEVEL) - 1))
            if pvalue <= LEVEL:
                values = "correlations" if cloud.on_sphere else "distances"
                pvalue = cloud.pvalue(test.count)
                null = f"the {values} in a table of pure noise"
        may_be_tree = pvalue > LEVEL >= (agreement or 0) and self.options.can_test
        nulls = [None, cloud.draw] if cloud else [None]
        is_tree = may_be_tree and all(map(test.finds_tree, nulls))
        tests = PValues(pvalue, null, agreement, "tree" if is_tree else "")
        cautions = list(self._doubts(test, tests, cloud))
        on_sphere = cloud is not None and cloud.on_sphere
        return tests._replace(cautions=cautions, of_correlations=on_sphere)

    def _cloud(self, test: MapTest) -> Cloud | None:
        """Return the noise to compare with, if the values may come from a table."""
        tops, values = self.data.tops, test.values
        if test.n <= MOST_DIMENSIONS:  # any so few are a map
            return None
        on_sphere = tops is not None and np.nanmax(values) - 1 <= tops[0] <= 1
        if tops is not None and on_sphere:  # correlations, perhaps without a diagonal
            values = values + 1 - tops[0]
        cloud = Cloud(values, on_sphere, test.rng)
        return cloud if cloud.is_plausible() else None

    def _doubts(
        self, test: MapTest, tests: PValues, cloud: Cloud | None
    ) -> Iterator[Caution]:
        if self.data.n_subjects > 1 and self._people is None:
            message = "The matrices are copies or one person's, and count as one."
            yield Caution("copies", [], message)
        if tests.pvalue <= LEVEL:
            if cloud and not cloud.on_sphere:
                message = (
                    "If these distances were computed from a table, give the table "
                    "itself, as features: even noise can pass, if it is uneven."
                )
                yield Caution("computed", [], message)
        elif tests.null != "shuffled data":
            message = (
                "They do map better than shuffled data, which is evidence only if each "
                "value was judged on its own. If they come from a table, give the "
                "table itself, as features, for a sharper test."
            )
            yield Caution("computed", [], message)
        elif self.data.tops is None and test.against_pairs(reverse=True) <= LEVEL:
            message = (
                "Upside down, the values do make a map. If large ones mean alike, give "
                "them as similarities."
            )
            yield Caution("reversed", [], message)
        elif self.n_objects < FEW_OBJECTS and self.options.can_test:
            message = f"With only {self.n_objects} objects, the test can miss a map."
            yield Caution("few", [], message)


def _variance(matrices: Iterable[_Matrix]) -> float:
    return np.concatenate([values for _, values in matrices]).var()


def _merged(own: list[_Matrix]) -> _Matrix:
    """Average one person's repeats."""
    if len(own) == 1:
        return own[0]
    places, values = map(np.concatenate, zip(*own, strict=True))
    pairs, where = np.unique(places, return_inverse=True)
    return pairs, np.bincount(where, values) / np.bincount(where)


def _subject_sizes(data: Proximities) -> np.ndarray:
    """Return each subject's root mean square, up to one factor, given the pairs judged.

    Someone who was shown only close pairs gives small numbers on a normal scale. So
    the squares are fitted as subject times pair; complete data need one round.
    """
    each = [data.observed(k) for k in range(data.n_subjects)]
    pairs, values = map(np.concatenate, zip(*each, strict=True))
    owners = np.arange(len(each)).repeat([len(own) for own, _ in each])
    squares = np.square(values / (abs(values).max(initial=0) or 1.0))
    by_subject = np.bincount(owners, squares, len(each))
    by_pair = np.bincount(pairs, squares)
    sizes = np.ones(len(each))
    for _ in range(_SCALING_ROUNDS):
        levels = by_pair / np.bincount(pairs, sizes[owners]).clip(1e-300)
        expected = np.bincount(owners, levels[pairs], len(each))
        before = sizes
        sizes = np.divide(by_subject, expected, out=sizes.copy(), where=by_subject > 0)
        if (abs(sizes - before) <= 1e-9 * sizes).all():
            break
    return np.sqrt(sizes)


class SubjectDesign(ProximityDesign):
    """Hold out matrices, as Heiser and Meulman do; each split is scored alone."""

    unit = "subjects"

    def adapt(self, models: Sequence[BaseEstimator]) -> None:
        for model in models:
            why = "" if self.known.all() else "Some pairs have no value"
            adapt_to_dissimilarities(model, why)

    def split(self, cv: CV, seed: int, quick: bool) -> list[Split]:
        return split_units(cv, self.data.n_subjects, "matrices", seed, self.groups)

    def fold(self, split: Split, seed: int) -> TrainingPairs:
        train, test = (self.data.take(part) for part in split)
        return self._training(train, np.flatnonzero(~np.isnan(test.mean())))

    def held_out(self, splits: list[Split], seeds: list[int]) -> Iterable[HeldOutPart]:
        for number, (_, test) in enumerate(splits):
            held_out = Observations.of(self.data.take(test), self.options.normalize)
            yield HeldOutPart.of_split(number, held_out)

    def overlap(self, splits: list[Split]) -> dict[str, Any]:
        """Each fold tests the same pairs on nearly the same map, unless there are 2."""
        found = super().overlap(splits)
        return found | {"overlapping": found["overlapping"] or len(splits) > 2}


class PairDesign(ProximityDesign):
    """A split is the pairs hidden from all subjects, and those of them to score.

    All splits are pooled: a pair's prediction is the mean over the folds that held it
    out, which also averages over their local minima.
    """

    unit = "pairs"
    trained_share = 1 - 1 / FOLDS

    def adapt(self, models: Sequence[BaseEstimator]) -> None:
        for model in models:
            adapt_to_dissimilarities(model, "With one matrix, pairs are held out")

    def split(self, cv: CV, seed: int, quick: bool) -> list[Split]:
        if self.n_known < _LEAST_PAIRS:
            raise ValueError(
                f"One matrix needs at least {_LEAST_PAIRS} observed pairs (6 objects) "
                f"to hold some out, and this has {self.n_known}. Add objects or "
                "subjects, or fit SMACOF without validation."
            )
        known = np.flatnonzero(self.known)
        if n_folds := count_folds(cv, FOLDS):
            most = MOST_REPEATS if quick else _SLOW_REPEATS
            repeats = int(np.clip(REPEATED_VALUES // len(known), 1, most))
            rng = np.random.default_rng(0 if is_auto(cv) else seed)
            known = sample(known, MOST_VALUES, rng)
            sums = np.nansum(squareform(self.whole.mean), axis=1)
            folds = (self._balanced(known, n_folds, sums, rng) for _ in range(repeats))
            splits = [(test, test) for each in folds for test in each]
        else:
            parts = split_units(cv, len(known), "pairs", seed)
            splits = [(np.delete(known, train), known[test]) for train, test in parts]
        degrees = squareform(self.known).sum(axis=1)
        splits = [self._keep_connected(*split, degrees) for split in splits]
        if not any(len(test) for _, test in splits):
            raise ValueError("No pair can be held out without cutting the map in two.")
        return [split for split in splits if len(split[1])]

    def _balanced(
        self,
        pairs: np.ndarray,
        n_folds: int,
        sums: np.ndarray,
        rng: np.random.Generator,
    ) -> list[np.ndarray]:
        """Make folds of the rounds of a round robin, so all objects lose alike."""
        n = self.n_objects
        places, shuffled = seats(sums, rng), rng.permutation(n)
        first, second = (places[each] for each in pair_objects(pairs, n))
        order = np.lexsort((np.minimum(first, second), shuffled[(first + second) % n]))
        return [np.sort(part) for part in np.array_split(pairs[order], n_folds)]

    def _keep_connected(
        self, hidden: np.ndarray, test: np.ndarray, degrees: np.ndarray
    ) -> Split:
        """Give back the fewest hidden pairs that join all objects into one map."""
        n = self.n_objects
        lost = np.bincount(np.concatenate(pair_objects(hidden, n)), minlength=n)
        if 2 * (degrees - lost).min() >= n - 1:  # any two objects share a neighbour
            return hidden, test
        costs = squareform(np.where(self._mask(hidden), 2.0, 1.0) * self.known)
        links = minimum_spanning_tree(np.triu(costs)).nonzero()
        bridges = pair_index(links[0].astype(int), links[1].astype(int), n)
        return np.setdiff1d(hidden, bridges), np.setdiff1d(test, bridges)

    def fold(self, split: Split, seed: int) -> TrainingPairs:
        hidden, test = split
        return self._training(self.data.without(self._mask(hidden)), test)

    def held_out(self, splits: list[Split], seeds: list[int]) -> Iterable[HeldOutPart]:
        tested = np.concatenate([test for _, test in splits])
        held_out = self._scaled(self._mask(tested))
        places = (held_out.pairs.searchsorted(test) for _, test in splits)
        return [HeldOutPart(held_out, dict(enumerate(places)))]

    def _mask(self, pairs: np.ndarray) -> np.ndarray:
        mask = np.zeros(self.data.n_pairs, dtype=bool)
        mask[pairs] = True
        return mask

    def overlap(self, splits: list[Split]) -> dict[str, Any]:
        return pooled_overlap(splits, self.n_known)
