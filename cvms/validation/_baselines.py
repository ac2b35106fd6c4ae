"""What a map of proximities has to beat: simpler models, and noise.

Remoteness and a tree can both pass for a map, so they predict the held-out pairs too.

Each permutation test is exact. It computes one statistic, fit included, on the data and
on shuffled copies, and stops at the 20th copy that does as well (Besag and Clifford
1991). None depends on the candidates, so choosing among those needs no correction.

A map's statistic is the stress of a plane map of the ranks. Shuffling after the
cross-validation, without refitting, would give too many false alarms, since the folds
train on each other's pairs. Large data are tested on a sample of their objects.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import squareform
from scipy.stats import rankdata

from cvms._compile import kernel
from cvms.order import Observations, sequential_pvalue
from cvms.proximity import pair_objects
from cvms.scaling import from_zero, quick_stress
from cvms.validation._design import (
    BEYOND_DOUBT,
    MANY_OBJECTS,
    MOST_VALUES,
    TrainingPairs,
    among,
    sample,
)

_SWEEPS = 12
PAIRS = 3000  # that a sample of objects should hold
_LEAST_FOR_PLANE = 6  # objects; a plane fits almost any order of the pairs of fewer
_CURVED = 0.7  # the share of an axis that a place along a curve must predict


def remoteness(training: TrainingPairs) -> np.ndarray:
    """Predict ``a_i + a_j``: some objects are unlike all others, and that is all.

    The effects a are fitted by least squares, in damped Jacobi steps.
    """
    n = training.data.n_objects
    values, effects = relative(training.mean), np.full(n, 0.5)
    for _ in range(_SWEEPS):
        errors, counts = np.zeros((2, n))
        _add_errors(values, effects, errors, counts)
        effects += errors / np.maximum(2 * counts, 1)
    first, second = pair_objects(training.pairs, n)
    return effects[first] + effects[second]


@kernel(_nrt=False)
def _add_errors(
    values: np.ndarray, effects: np.ndarray, errors: np.ndarray, counts: np.ndarray
) -> None:
    pair = 0
    for i in range(len(effects)):
        for j in range(i + 1, len(effects)):
            error = values[pair] - effects[i] - effects[j]
            pair += 1
            if error == error:
                errors[i], errors[j] = errors[i] + error, errors[j] + error
                counts[i], counts[j] = counts[i] + 1, counts[j] + 1


def tree(training: TrainingPairs) -> np.ndarray:
    """Predict the height at which a pair joins an average-linkage tree."""
    n = training.data.n_objects
    return _cophenetic(relative(training.mean), n, training.pairs)


def relative(values: np.ndarray) -> np.ndarray:
    """Return values that are not negative and have the mean 1, in the same order."""
    values, _ = from_zero(values, "ordinal")
    return values / (np.nanmean(values) or 1.0)


def _cophenetic(values: np.ndarray, n: int, pairs: np.ndarray) -> np.ndarray:
    """Return the heights at which some pairs join the tree of condensed values."""
    known = ~np.isnan(values)
    means, counts = np.where(known, values, np.inf), known.astype(np.float32)
    parents, heights, joins = np.arange(n), np.full(n, np.inf), np.zeros(len(pairs))
    _average_linkage(means, counts, parents, heights, np.zeros(n, np.intp))
    _climb(parents, heights, *pair_objects(pairs, n), joins)
    return np.where(joins < np.inf, joins, np.nan)


@kernel(forceinline=True, _nrt=False)
def _place(i: int, j: int, n: int) -> int:
    """Do as `cvms.proximity.pair_index`, inside a kernel."""
    low, high = (i, j) if i < j else (j, i)
    return low * (2 * n - low - 3) // 2 + high - 1


@kernel(_nrt=False)
def _average_linkage(
    means: np.ndarray,
    counts: np.ndarray,
    parents: np.ndarray,
    heights: np.ndarray,
    chain: np.ndarray,
) -> None:
    """Merge clusters by the nearest-neighbour chain (Murtagh 1983), in place.

    Unlike SciPy's, it averages over only the `counts` of pairs that are known. Object
    i's cluster joins that of ``parents[i]`` at ``heights[i]``.
    """
    n, length = len(parents), 1  # the chain starts at object 0, which has no parent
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
        kept, gone = (last, nearest) if last < nearest else (nearest, last)
        parents[gone], heights[gone], length = kept, least, max(length - 2, 1)
        for k in range(n):
            a, b = _place(kept, k, n), _place(gone, k, n)
            if k != kept and parents[k] == k and counts[b] > 0:
                before = means[a] * counts[a] if counts[a] > 0 else 0.0
                counts[a] += counts[b]
                means[a] = (before + means[b] * counts[b]) / counts[a]


@kernel(_nrt=False)
def _climb(
    parents: np.ndarray,
    heights: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    joins: np.ndarray,
) -> None:
    for pair in range(len(first)):
        i, j = first[pair], second[pair]
        while i != j:
            i, j = (i, j) if i < j else (j, i)  # a parent always has the lower number
            joins[pair], j = max(joins[pair], heights[j]), parents[j]


def is_horseshoe(values: np.ndarray) -> bool:
    """Tell whether a plane map of condensed values is one bent, unbroken curve.

    Paths through near neighbours straighten a gradient (De'ath 1999). In a horseshoe,
    an object's place along them predicts both of its coordinates, when it is left out.
    """
    D = squareform(np.nan_to_num(values := relative(values), nan=np.nanmax(values)))
    if (n := len(D)) < 2 * _LEAST_FOR_PLANE:
        return False
    reach = np.sort(D, axis=1)[:, int(np.sqrt(n)), None]
    links = np.where(reach >= D, D + 1e-6, 0)
    if np.isinf(paths := shortest_path(links, directed=False)).any():
        return False
    places, axes = (np.linalg.eigh(_centred(x * x))[1][:, ::-1] for x in (paths, D))
    basis = np.linalg.qr(np.vander(rankdata(places[:, 0]) / n, 5)).Q
    errors = axes[:, :2] - basis @ (basis.T @ axes[:, :2])
    errors /= (1 - np.square(basis).sum(axis=1, keepdims=True)).clip(1e-9)
    return bool((np.square(errors).sum(axis=0) < 1 - _CURVED).all())


def _centred(squares: np.ndarray) -> np.ndarray:
    """Turn squared distances into inner products about the centre."""
    squares = squares - squares.mean(axis=-1, keepdims=True)
    return (squares.mean(axis=-2, keepdims=True) - squares) / 2


def _ranks(rows: np.ndarray) -> np.ndarray:
    """Rank each row from 0 to 2, so that its mean is 1; NaN stays."""
    ranks = rankdata(rows, axis=1, nan_policy="omit")
    return 2 * ranks / (1 + np.count_nonzero(ranks == ranks, axis=1, keepdims=True))


class MapTest:
    """How well the condensed values of some objects can be mapped, against chance."""

    def __init__(
        self, values: np.ndarray, n: int, count: int, seed: int, pairs: int = PAIRS
    ) -> None:
        self.count, self.rng = count, np.random.default_rng(seed)
        density = np.count_nonzero(values == values) / len(values)
        size = min(int(np.sqrt(2 * pairs / density)), MANY_OBJECTS)
        self.objects = sample(np.arange(n), size, seed=0)
        self.values, self.n = among(values, self.objects, n), len(self.objects)
        self.known = ~np.isnan(self.values)
        self.degrees = squareform(self.known).sum(axis=1)
        n_components = 2 if self.n >= _LEAST_FOR_PLANE else 1
        self.noise = self.rng.normal(size=(n_components, self.n))

    def fit(self, rows: np.ndarray) -> np.ndarray:
        """Return minus the squared stress of a map of each row's ranks."""
        return self._fit_ranks(_ranks(rows))

    def _fit_ranks(self, ranks: np.ndarray) -> np.ndarray:
        return -quick_stress(np.ascontiguousarray(ranks), self.noise, self.degrees)

    def _shuffled(self, values: np.ndarray, size: int) -> np.ndarray:
        rows = np.tile(values, (size, 1))
        rows[:, self.known] = self.rng.permuted(rows[:, self.known], axis=1)
        return rows

    def _null(self, ranks: np.ndarray, size: int) -> np.ndarray:
        return self._fit_ranks(self._shuffled(ranks, size))

    def against_pairs(self, reverse: bool = False, count: int | None = None) -> float:
        """Test a map against the same values, shuffled among the pairs."""
        ranks = _ranks(-self.values[None] if reverse else self.values[None])
        draw = partial(self._null, ranks)
        return sequential_pvalue(self._fit_ranks(ranks)[0], draw, count or self.count)

    def prefers_reversal(self) -> bool:
        """Tell whether the values map far better upside down, beyond any chance."""
        as_given, reversed_ = self.fit(np.array([self.values, -self.values]))
        if reversed_ < as_given / 2:
            return False
        null = self._null(_ranks(-self.values[None]), 100)
        return bool(reversed_ > null.mean() + 5 * null.std())

    def finds_tree(self, noise: Callable[[int], np.ndarray] | None = None) -> bool:
        """Tell whether a tree fits better than to `noise` or shuffles, beyond doubt.

        A few tight clusters that are equally far apart fit no plane, and too few pairs
        lie within them to show in a cross-validation.
        """
        values, pairs = relative(self.values), np.flatnonzero(self.known)

        def fit(row: np.ndarray) -> float:
            errors = row[pairs] - _cophenetic(row, self.n, pairs)
            return -np.square(errors).mean() / (row[pairs].var() or 1.0)

        def draw(size: int) -> np.ndarray:
            rows = noise(size) if noise else self._shuffled(values, size)
            return np.array([fit(row) for row in rows])

        count = round(1 / BEYOND_DOUBT) - 1
        return sequential_pvalue(fit(values), draw, count, enough=1) <= BEYOND_DOUBT

    def against_subjects(self, people: Observations) -> tuple[float, float | None]:
        """Test the map and the agreement, against people whose objects are shuffled.

        Agreement is the sum of the products of different people's values for one pair.
        People who each have a map of their own have a mean that maps well, so unless
        their agreement is beyond doubt, the map must beat that null too.
        """
        panel = _Panel(people, self.objects, self.rng)
        agreement, means = panel.as_given()
        if np.isnan(agreement[0]):  # no two people share a pair
            return self.against_pairs(), None
        agreed = sequential_pvalue(
            agreement[0], lambda size: panel.shuffled(size)[0], self.count
        )
        if agreed <= max(1 / (self.count + 1), BEYOND_DOUBT):
            return self.against_pairs(), agreed

        def draw(size: int) -> np.ndarray:
            return self.fit(panel.shuffled(size)[1])

        shared = sequential_pvalue(self.fit(means)[0], draw, self.count)
        return max(self.against_pairs(), shared), agreed


class _Panel:
    """People's centred values for the pairs among some objects."""

    def __init__(
        self, people: Observations, objects: np.ndarray, rng: np.random.Generator
    ) -> None:
        self.rng, self.n = rng, len(objects)
        places = np.full(people.n_objects, -1)
        places[objects] = np.arange(self.n)
        listed, cost = [], 0
        for k, person in enumerate(rng.permutation(len(people.replications))):
            pairs, values = people.replications[person]
            first, second = places[np.array(pair_objects(pairs, people.n_objects))]
            kept = (first >= 0) & (second >= 0)
            owner = np.full(kept.sum(), k)
            listed.append((owner, first[kept], second[kept], values[kept]))
            cost += kept.sum() + self.n
            if cost > MOST_VALUES:
                break
        *self.entries, values = map(np.concatenate, zip(*listed, strict=True))
        self.values = values - values.sum() / max(len(values), 1)
        self.orders = np.tile(np.arange(self.n), (1, len(listed), 1))

    def as_given(self) -> tuple[np.ndarray, np.ndarray]:
        return _combine(self.orders, *self.entries, self.values)

    def shuffled(self, size: int) -> tuple[np.ndarray, np.ndarray]:
        orders = self.rng.permuted(self.orders.repeat(size, axis=0), axis=2)
        return _combine(orders, *self.entries, self.values)


@kernel()
def _combine(
    orders: np.ndarray,
    people: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    values: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the agreement and the mean matrix, for each way to order people's objects.

    The sum of products is divided by the root of their number, which can vary.
    """
    size, _, n = orders.shape
    agreement, means = np.empty(size), np.zeros((size, n * (n - 1) // 2))
    for draw in range(size):
        sums, counts = means[draw], np.zeros(means.shape[1])
        products = overlap = 0.0
        for e in range(len(values)):
            i, j = orders[draw, people[e], first[e]], orders[draw, people[e], second[e]]
            pair = np.uintp(_place(i, j, n))
            products += sums[pair] * values[e]
            overlap += counts[pair]
            sums[pair] += values[e]
            counts[pair] += 1
        for k in range(len(sums)):
            sums[k] /= counts[k]
        agreement[draw] = products / np.sqrt(overlap)
    return agreement, means
