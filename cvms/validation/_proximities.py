"""Hold out whole subjects, or pairs if there is only one matrix."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import squareform

from cvms.order import condense
from cvms.proximity import Proximities, as_proximities, check_connected, symmetrize
from cvms.scaling import SMACOF
from cvms.validation._design import Design, Grid, check_folds, split_units
from cvms.validation._estimators import adapt_to_dissimilarities
from cvms.validation._folds import MIN_OBSERVATIONS, Fold, Judge, Scoring, Training

MOST_DIMENSIONS = 5
_SCALING_ROUNDS = 200
# Below these, a true dimension is often missed; benchmarks/dimension.py measures it.
_FEW_SUBJECTS, _FEW_OBJECTS, _FEW_OBJECTS_ALONE = 5, 12, 20


def proximity_design(X: Any, kind: str) -> Design:
    """Check proximities, and choose what to hold out."""
    data = as_proximities(X, kind=kind)
    design = Subjects(data, _owners(X)) if len(data.values) > 1 else Pairs(data)
    if kind == "similarity" and data is not X:
        design.top = _top(X)
    return design


def _owners(X: Any) -> list[Any]:
    """Return the subject of each row of a long frame; other layouts have no rows."""
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    return frame[:, 0].to_list() if isinstance(frame, nw.DataFrame) else []


def _top(similarities: Any) -> float:
    """Return the mean of the values that the matrices were subtracted from."""
    raw = symmetrize(similarities)
    matrices = np.asarray(list(raw.values()) if isinstance(raw, dict) else raw)
    return float(np.nanmax(matrices, axis=(-2, -1)).mean())


class _Judgements(Design):
    """What one matrix and several have in common."""

    def __init__(self, data: Proximities) -> None:
        self.labels, self.n_objects = data.labels, data.values.shape[1]
        self.values = condense(data.values)
        self.observed = np.flatnonzero(~np.isnan(self.values).all(axis=0))

    def check(self) -> None:
        """Refuse data that no map can be fitted to."""
        if self.n_objects < 3:
            raise ValueError("An order of pairs needs at least 3 objects; got 2.")
        check_connected(self._mask(self.observed), self.labels)
        if np.nanmin(self.values) == np.nanmax(self.values):
            raise ValueError(
                "All dissimilarities are equal, so they have no order to predict."
            )

    def dissimilarities(self) -> np.ndarray:
        return self.values

    def _mask(self, pairs: np.ndarray) -> np.ndarray:
        mask = np.zeros(self.values.shape[1], dtype=bool)
        mask[pairs] = True
        return squareform(mask)

    def _grid(self, n_pairs: int) -> Grid:
        """Try the dimensions whose maps have fewer free coordinates than pairs."""
        n = self.n_objects
        tried = range(2, min(MOST_DIMENSIONS, n - 2) + 1)
        carried = [d for d in tried if n * d - d * (d + 1) // 2 < n_pairs]
        return {"n_components": [1, *carried], "scale": ["ratio", "ordinal"]}


class Subjects(_Judgements):
    """Several matrices over the same objects."""

    unit = "subjects"

    def __init__(self, data: Proximities, owners: list[Any]) -> None:
        super().__init__(data)
        self.subjects = data.subjects or tuple(range(len(self.values)))
        self.owners = owners
        if len(self.values) < _FEW_SUBJECTS:
            self.scarcity = f"{len(self.values)} subjects"
        elif self.n_objects < _FEW_OBJECTS:
            self.scarcity = f"{self.n_objects} objects"

    def split(self, cv: Any, groups: Any, seed: int) -> list[Any]:
        self.check()
        size = len(self.values)
        return split_units(cv, self._by_matrix(groups), seed, size, size, "matrices")

    def _by_matrix(self, groups: Any) -> Any:
        """Read groups that are given by subject, or by row of a long frame."""
        if groups is None:
            return None
        if len(groups) == len(self.owners) != len(self.subjects):
            pairs = set(zip(self.owners, np.asarray(groups).tolist(), strict=True))
            groups = dict(pairs)
            if len(groups) < len(pairs):
                raise ValueError(
                    "groups differs between the rows of one subject; give all of a "
                    "subject's rows the same label."
                )
        elif hasattr(groups, "iloc") and set(groups.index) == set(self.subjects):
            groups = groups.to_dict()
        if not isinstance(groups, Mapping):
            return groups
        if absent := [name for name in self.subjects if name not in groups]:
            raise ValueError(f"groups has no label for subject {absent[0]!r}.")
        return [groups[name] for name in self.subjects]

    def fold(self, split: Any, scoring: Scoring, seed: int) -> Fold:
        train, test = (self.values[part] for part in split)
        return Fold(self._training(train, scoring), Judge(test, scoring))

    def folds_share_errors(self, splits: list[Any]) -> bool:
        """Each fold tests the same pairs on nearly the same map, unless there are 2."""
        return len(splits) > 2

    def training(self, scoring: Scoring) -> Training:
        return self._training(self.values, scoring)

    def _training(self, values: np.ndarray, scoring: Scoring) -> Training:
        if scoring.normalize:  # to the subjects' mean size, so the map keeps the unit
            sizes = _subject_sizes(values)
            values = values * (sizes.mean() / sizes)[:, None]
        return Training(values, self.labels)

    def default(self, splits: list[Any], tuned: set[str]) -> tuple[Any, Grid]:
        return SMACOF(), self._grid(len(self.observed))

    def adapt(self, model: Any) -> None:
        gaps = len(self.observed) < self.values.shape[1]
        adapt_to_dissimilarities(model, "Some pairs have no value" if gaps else "")


def _subject_sizes(values: np.ndarray) -> np.ndarray:
    """Return each subject's root mean square, up to one factor, given the pairs judged.

    Someone who was shown only close pairs gives small numbers on a normal scale. So
    the squares are fitted as subject times pair; complete data need one round.
    """
    seen = (~np.isnan(values)).astype(np.float64)
    squares = np.nan_to_num(values) ** 2
    by_subject, by_pair = squares.sum(axis=1), squares.sum(axis=0)
    sizes = np.ones(len(values))
    for _ in range(_SCALING_ROUNDS):
        before = sizes
        pairs = np.divide(by_pair, sizes @ seen, out=0 * by_pair, where=by_pair > 0)
        sizes = np.divide(
            by_subject, seen @ pairs, out=sizes.copy(), where=by_subject > 0
        )
        if (abs(sizes - before) <= 1e-9 * sizes).all():
            break
    return np.sqrt(sizes)


class Pairs(_Judgements):
    """One matrix; the splits number its observed pairs in condensed order."""

    unit = "pairs"

    def __init__(self, data: Proximities) -> None:
        super().__init__(data)
        self.data = data
        if self.n_objects < _FEW_OBJECTS_ALONE:
            self.scarcity = f"one matrix of {self.n_objects} objects"

    def split(self, cv: Any, groups: Any, seed: int) -> list[Any]:
        self.check()
        self.refuse_groups(groups)
        size = len(self.observed)
        most = size // MIN_OBSERVATIONS
        if most < 2:
            raise ValueError(
                f"One matrix needs at least {2 * MIN_OBSERVATIONS} observed pairs (6 "
                f"objects) to hold some out, and this has {size}. Add objects or "
                "subjects, or fit SMACOF without validation."
            )
        if isinstance(cv, Integral):
            cv = self._balanced(min(check_folds(cv), most), seed)
        splits = split_units(cv, None, seed, size, most, "pairs")
        return [self._keep_connected(*split) for split in splits]

    def _balanced(self, n_folds: int, seed: int) -> list[tuple[np.ndarray, ...]]:
        """Deal out the rounds of a tournament, so each object loses an equal share."""
        rng, n = np.random.default_rng(seed), self.n_objects
        seats, shuffled = rng.permutation(n), rng.permutation(n)
        rounds = squareform(np.add.outer(seats, seats) % n, checks=False)
        order = np.argsort(shuffled[rounds[self.observed]], kind="stable")
        return [
            (np.delete(np.arange(len(order)), test), np.sort(test))
            for test in np.array_split(order, n_folds)
        ]

    def _keep_connected(self, train: np.ndarray, test: np.ndarray) -> tuple[Any, Any]:
        """Give back the fewest held-out pairs that join all objects into one map."""
        trained = self._mask(self.observed[train])
        if 2 * trained.sum(axis=1).min() >= self.n_objects:  # always connected
            return train, test
        tree = minimum_spanning_tree(trained + 2 * self._mask(self.observed[test]))
        bridges = squareform((tree + tree.T).toarray() > 0)[self.observed[test]]
        return np.union1d(train, test[bridges]), test[~bridges]

    def fold(self, split: Any, scoring: Scoring, seed: int) -> Fold:
        train, test = (self.observed[part] for part in split)
        kept = condense(self.data.without(~self._mask(train)).values)
        held_out = np.full_like(self.values, np.nan)
        held_out[:, test] = self.values[:, test]
        return Fold(Training(kept, self.labels), Judge(held_out, scoring))

    def training(self, scoring: Scoring) -> Training:
        return Training(self.values, self.labels)

    def default(self, splits: list[Any], tuned: set[str]) -> tuple[Any, Grid]:
        return SMACOF(), self._grid(min(len(train) for train, _ in splits))

    def adapt(self, model: Any) -> None:
        adapt_to_dissimilarities(model, "With one matrix, pairs are held out")
