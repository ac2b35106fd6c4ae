"""A prediction of which pairs of objects are closer than which."""

from collections.abc import Hashable, Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import pdist, squareform

from cvms.order._binning import check_binning, classify
from cvms.proximity import (
    MAX_OBJECTS,
    as_dissimilarity,
    as_labels,
    index_labels,
    positions,
    split_labels,
)

if TYPE_CHECKING:
    import pandas as pd

Labels = Sequence[Hashable] | None


class OrderHypothesis:
    """The pairs of objects, sorted into classes from closest to most distant.

    Build one with a ``from_*`` method or `random`. They take the objects' labels
    from a frame's index, or from ``labels=``.

    Attributes
    ----------
    classes : ndarray of shape (n_objects, n_objects)
        Each pair's class, from 1 to `n_classes`, as in Heiser and Meulman's Table 1.
        Class 0 makes no prediction.
    labels : tuple or None
        Labelled hypotheses are matched to labelled data by name.

    Examples
    --------
    >>> from cvms import OrderHypothesis
    >>> line = OrderHypothesis.from_configuration([[0], [1], [2]], labels="abc")
    >>> line.to_frame()
       class object_a object_b
    0      1        a        b
    1      1        b        c
    2      2        a        c
    """

    def __init__(self, pair_classes: np.ndarray, labels: Labels = None) -> None:
        self.classes = squareform(pair_classes, checks=False).astype(np.int32)
        self.labels = None if labels is None else tuple(labels)
        if self.labels is not None and not (
            len(self.labels) == len(set(self.labels)) == self.n_objects
        ):
            raise ValueError(
                f"The {self.n_objects} objects need one label each, all different; got "
                f"{len(self.labels)} labels, {len(set(self.labels))} of them different."
            )

    @classmethod
    def from_configuration(
        cls,
        X: Any,
        n_classes: int = 20,
        binning: str = "quantile",
        *,
        labels: Labels = None,
    ) -> Self:
        """Predict the order of the Euclidean distances in a map.

        Parameters
        ----------
        X : array-like of shape (n_objects, n_dimensions), frame, dict or fitted map
            An object with a NaN coordinate gets no predictions.
        n_classes : int, default=20
            The most classes to form. Equal distances always share a class.
        binning : {"quantile", "kmeans"}, default="quantile"
            Classes of equal size, or with the least spread of distances within them.
        labels : sequence, optional
        """
        check_binning(n_classes, binning)
        points, rows, _ = split_labels(X, "X")
        points = points[:, None] if points.ndim == 1 else points
        if points.ndim != 2 or np.isinf(points).any():
            raise ValueError("X must hold one row of finite coordinates per object.")
        _check_size(len(points))
        return cls(
            classify(pdist(points), n_classes, binning),
            as_labels(rows) if labels is None else labels,
        )

    @classmethod
    def from_distances(
        cls,
        D: ArrayLike,
        n_classes: int = 20,
        binning: str = "quantile",
        *,
        labels: Labels = None,
    ) -> Self:
        """Predict the order of a matrix of distances, in which NaN is no prediction.

        `D` is square, a triangle or condensed; see `from_configuration` for the rest.
        """
        check_binning(n_classes, binning)
        matrix, own = as_dissimilarity(D)
        classes = classify(squareform(matrix, checks=False), n_classes, binning)
        return cls(classes, own if labels is None else labels)

    @classmethod
    def from_classes(cls, M: ArrayLike, *, labels: Labels = None) -> Self:
        """Take a matrix of class numbers, in which 0 or NaN is no prediction.

        Only the order of the numbers counts, so gaps in them are closed.
        """
        matrix, own = as_dissimilarity(M)
        numbers = np.nan_to_num(squareform(matrix, checks=False))
        if (fractions := numbers[numbers % 1 != 0]).size:
            raise ValueError(
                f"Classes are whole numbers, but M holds {fractions[0]:g}; use "
                "OrderHypothesis.from_distances to cut distances into classes."
            )
        classes = np.searchsorted(np.union1d(numbers, [0]), numbers)
        return cls(classes, own if labels is None else labels)

    @classmethod
    def from_linkage(cls, Z: ArrayLike, *, labels: Labels = None) -> Self:
        """Predict that pairs which join earlier in a SciPy linkage tree are closer."""
        from scipy.cluster.hierarchy import cophenet, is_valid_linkage

        tree = np.array(Z, dtype=np.float64)
        is_valid_linkage(tree, throw=True, name="Z")
        _check_size(len(tree) + 1)
        return cls(classify(cophenet(tree), len(tree), "quantile"), labels)

    @classmethod
    def from_clusters(cls, labels: Any) -> Self:
        """Predict that pairs within a cluster are closer than pairs between clusters.

        Parameters
        ----------
        labels : sequence, Series or dict
            Each object's cluster; a missing one makes no predictions. A Series or a
            dict also names the objects.
        """
        import pandas as pd

        clusters = pd.Series(labels)
        _check_size(len(clusters))
        codes = pd.factorize(clusters)[0]
        gaps = pdist(np.where(codes < 0, np.nan, codes)[:, None])
        return cls(classify(np.sign(gaps), 2, "quantile"), index_labels(clusters))

    @classmethod
    def random(
        cls,
        n: int,
        n_classes: int = 20,
        *,
        labels: Labels = None,
        random_state: Any = None,
    ) -> Self:
        """Deal the pairs of `n` objects at random into classes of equal size."""
        check_binning(n_classes)
        _check_size(n)
        ranks = np.random.default_rng(seed_of(random_state)).permutation(
            n * (n - 1) // 2
        )
        return cls(ranks % n_classes + 1, labels)

    @property
    def n_objects(self) -> int:
        """The number of objects."""
        return len(self.classes)

    @property
    def n_classes(self) -> int:
        """The number of classes that make a prediction."""
        return int(self.classes.max())

    def to_frame(self) -> "pd.DataFrame":
        """List the pairs class by class, as in Heiser and Meulman's Table 2."""
        import pandas as pd

        first, second = np.nonzero(np.triu(self.classes))
        names = pd.Index(self.labels or range(self.n_objects), tupleize_cols=False)
        pairs = {
            "class": self.classes[first, second],
            "object_a": names[first],
            "object_b": names[second],
        }
        return pd.DataFrame(pairs).sort_values(
            "class", kind="stable", ignore_index=True
        )

    def classes_for(self, labels: Labels, n_objects: int) -> np.ndarray:
        """Return the condensed classes in the order of some data's objects.

        They are matched by label if both sides have labels, and else by position.
        """
        named = labels is not None and self.labels is not None
        if n_objects > self.n_objects or (n_objects < self.n_objects and not named):
            raise ValueError(
                f"The hypothesis is about {self.n_objects} objects, but the data have "
                f"{n_objects}. Give it all of theirs, and label both if it has more."
            )
        if labels is None or self.labels is None:
            return squareform(self.classes, checks=False)
        order = positions(labels, self.labels, "the hypothesis")
        return squareform(self.classes[np.ix_(order, order)], checks=False)

    def __repr__(self) -> str:
        return f"<OrderHypothesis: {self.n_objects} objects, {self.n_classes} classes>"


def seed_of(random_state: Any) -> Any:
    """Turn a legacy ``RandomState`` into a seed; ``default_rng`` takes all else."""
    legacy = isinstance(random_state, np.random.RandomState)
    return random_state.randint(2**31 - 1) if legacy else random_state


def _check_size(n_objects: int) -> None:
    if not isinstance(n_objects, Integral) or not 2 <= n_objects <= MAX_OBJECTS:
        raise ValueError(
            f"A hypothesis takes 2 to {MAX_OBJECTS:,} objects; got {n_objects!r}."
        )
