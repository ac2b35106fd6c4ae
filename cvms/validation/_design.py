"""What the validator needs to know of each kind of input."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import GroupKFold, KFold, check_cv

from cvms.search import split_overlap
from cvms.validation._folds import Fold, Scoring

Grid = dict[str, list[Any]]


class Design(ABC):
    """Checked data, and the way in which part of them is held out."""

    unit: str  # what is held out, in the plural
    baseline = ""  # the name of the folds' baseline, if they have one
    scarcity = ""  # what is too scarce to tell dimensions apart, if anything is
    absent: tuple[Hashable, ...] = ()  # objects without any data
    top: float | None = None  # of the scale, if the input was similarities
    n_rows: int | None = None  # of a contingency table
    labels: tuple[Hashable, ...] | None
    n_objects: int

    @abstractmethod
    def split(self, cv: Any, groups: Any, seed: int) -> list[Any]:
        """Return the (training, held-out) parts that `fold` takes."""

    @abstractmethod
    def fold(self, split: Any, scoring: Scoring, seed: int) -> Fold:
        """Prepare one split."""

    @abstractmethod
    def training(self, scoring: Scoring) -> Any:
        """Return all the data, to fit the final map to."""

    @abstractmethod
    def dissimilarities(self) -> np.ndarray:
        """Return all the data as condensed replications, to test hypotheses on."""

    @abstractmethod
    def default(self, splits: list[Any], tuned: set[str]) -> tuple[Any, Grid]:
        """Return the default estimator and grid; the user's grid sets `tuned`."""

    @abstractmethod
    def adapt(self, model: Any) -> None:
        """Set a candidate up for this input, or refuse it and name the fix."""

    def overlap(self, splits: list[Any]) -> dict[str, Any]:
        """Describe the splits for the paired t-tests."""
        return split_overlap(splits)

    def folds_share_errors(self, splits: list[Any]) -> bool:
        """Tell whether even disjoint splits need the corrected t-test."""
        return False

    def least_pvalue(self, scoring: Scoring, seed: int) -> float:
        """Return the p-value of any other null that a map must also overcome."""
        return 0.0

    def refuse_groups(self, groups: Any) -> None:
        """Raise if `groups` would be ignored."""
        if groups is not None:
            raise ValueError(
                f"This input holds out {self.unit}, so groups has nothing to keep "
                "together; it applies to several matrices or to features."
            )


def split_units(
    cv: Any, groups: Any, seed: int, n_units: int, most: int, unit: str
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Split numbered units; an integer `cv` is shuffled and shrinks to `most` folds."""
    units = np.arange(n_units)
    if groups is not None:
        groups = np.asarray(groups)
        if groups.shape != units.shape:
            raise ValueError(
                f"groups must hold one label for each of the {n_units} {unit}, but "
                f"its shape is {groups.shape}."
            )
    if isinstance(cv, Integral):
        splitter = KFold if groups is None else GroupKFold
        n_groups = n_units if groups is None else len(set(groups.tolist()))
        if n_groups < 2:
            raise ValueError(
                f"All {unit} are in one group, so none can be held out; drop groups."
            )
        n_folds = min(check_folds(cv), most, n_groups)
        cv = splitter(n_folds, shuffle=True, random_state=seed)
    parts = check_cv(cv).split(units, None, groups)
    splits = [(units[train], units[test]) for train, test in parts]
    if not splits:
        raise ValueError("cv gave no splits; is it an iterator that was already used?")
    if any(np.isin(test, train).any() for train, test in splits):
        raise ValueError(
            f"cv puts some {unit} on both sides of a split; keep them apart."
        )
    return splits


def check_folds(cv: Any, least: int = 2) -> int:
    """Return an integer `cv`, if it is large enough."""
    if cv < least:
        raise ValueError(
            f"cv={cv} must be at least {least}; for a single split, pass a splitter "
            "such as ShuffleSplit(1, test_size=0.5)."
        )
    return int(cv)
