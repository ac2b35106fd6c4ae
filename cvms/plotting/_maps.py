"""Labelled maps, alone and matched side by side."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from cvms.plotting._display import (
    BLUE,
    ORANGE,
    Display,
    figure_of,
    fitted,
    literal,
    new_figure,
)
from cvms.proximity import Labelled, as_labels

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from sklearn.base import BaseEstimator

MAX_LABELS = 60  # more would bury the points


@dataclass(eq=False)
class MapDisplay(Display):
    """A map on equal axes, with each label set where it covers least.

    A map of one dimension is drawn as a ranked list.

    Parameters
    ----------
    embedding : ndarray of shape (n_objects, n_components)
        The coordinates. Objects with a NaN are left out.
    labels : sequence of length n_objects, optional
        Drawn for up to 60 objects.
    dimensions : pair of int, default=(0, 1)
        The columns of `embedding` to show.
    n_rows : int, optional
        In the map of a contingency table, the objects after the first `n_rows` are
        its columns, and get their own marker.

    Examples
    --------
    >>> from cvms import CorrespondenceAnalysis
    >>> from cvms.datasets import load_fisher
    >>> fitted = CorrespondenceAnalysis().fit(load_fisher())
    >>> MapDisplay.from_estimator(fitted).ax_.texts[0].get_text()
    'blue'
    """

    embedding: np.ndarray
    labels: Sequence[Hashable] | None = None
    dimensions: tuple[int, int] = (0, 1)
    n_rows: int | None = None

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        *,
        labels: Sequence[Hashable] | None = None,
        dimensions: tuple[int, int] = (0, 1),
        ax: Axes | None = None,
    ) -> Self:
        """Plot the ``embedding_`` of a fitted map or validator.

        The default `labels` are the estimator's ``labels_``.
        """
        labels = getattr(estimator, "labels_", None) if labels is None else labels
        rows = getattr(estimator, "row_coordinates_", None)
        n_rows = getattr(estimator, "n_rows_", None) if rows is None else len(rows)
        return cls(fitted(estimator, "embedding_"), labels, dimensions, n_rows).plot(ax)

    def _draw(self, ax: Axes) -> None:
        from cvms.plotting._labels import PointLabels

        points = self._points(ax)
        size = 26 if len(points) <= MAX_LABELS else max(2, 1500 / len(points))
        rows, columns = np.split(points, [self.n_rows or len(points)])
        for part, color, marker in [(rows, BLUE, "o"), (columns, ORANGE, "s")]:
            ax.scatter(
                part[:, 0], part[:, 1], size, color, marker=marker, lw=0, zorder=3
            )
        ax.margins(0.1)
        if self.labels is not None and len(points) <= MAX_LABELS:
            shown = np.isfinite(points).all(axis=1)
            names = np.array([literal(label, 24) for label in self.labels])
            PointLabels(ax, points[shown], names[shown].tolist())

    def _points(self, ax: Axes) -> np.ndarray:
        """Pick the two columns to show, and name the axes after them."""
        embedding = np.asarray(self.embedding, dtype=float)
        n_objects, n_components = embedding.shape
        if self.labels is not None and len(self.labels) != n_objects:
            raise ValueError(f"Got {len(self.labels)} labels for {n_objects} objects.")
        if n_components == 1:
            ax.set(xlabel="Dimension 1", ylabel="Objects, in order", yticks=[])
            ax.spines["left"].set_visible(False)
            return np.column_stack([embedding, embedding[:, 0].argsort().argsort()])
        x, y = self.dimensions
        if not {x, y} <= set(range(n_components)):
            raise ValueError(
                f"dimensions={self.dimensions!r} must be from 0 to {n_components - 1}."
            )
        ax.set(xlabel=f"Dimension {x + 1}", ylabel=f"Dimension {y + 1}")
        ax.set_aspect("equal", adjustable="datalim")
        return embedding[:, [x, y]]


@dataclass(eq=False)
class MatchedMapsDisplay:
    """Several maps of the same objects, side by side on one scale.

    This is Heiser and Meulman's Figure 2.

    Parameters
    ----------
    embeddings : dict of str to ndarray of shape (n_objects, n_components)
        Maps that have been matched already, by title.
    labels : sequence of length n_objects, optional
        Drawn for up to 60 objects.

    Attributes
    ----------
    axes_ : list of Axes
    figure_ : Figure

    Examples
    --------
    >>> from cvms import SMACOF
    >>> D = [3, 4, 5, 5, 4, 3]
    >>> maps = {scale: SMACOF(scale=scale).fit(D) for scale in ("ratio", "ordinal")}
    >>> [ax.get_title() for ax in MatchedMapsDisplay.from_estimators(maps).axes_]
    ['ratio', 'ordinal']
    """

    embeddings: Mapping[str, np.ndarray]
    labels: Sequence[Hashable] | None = None

    @classmethod
    def from_estimators(
        cls,
        estimators: Mapping[str, BaseEstimator],
        *,
        labels: Sequence[Hashable] | None = None,
        axes: Sequence[Axes] | None = None,
    ) -> Self:
        """Turn, scale and move each fitted map onto the first, and plot them all.

        Objects are matched by their ``labels_``, where the estimators have them.
        """
        from cvms.scaling import match

        if not estimators:
            raise ValueError("There are no maps; pass a dict of fitted estimators.")
        points = [fitted(each, "embedding_") for each in estimators.values()]
        # The first map may have no names, and the others must still agree on an order.
        named = (tuple(getattr(each, "labels_", ())) for each in estimators.values())
        order = next(filter(None, map(as_labels, named)), None)
        first = Labelled(np.asarray(points[0]), order, None)
        maps = {name: match(first, each) for name, each in estimators.items()}
        width = max(points.shape[1] for points in maps.values())
        maps = {
            k: np.pad(v, [(0, 0), (0, width - v.shape[1])]) for k, v in maps.items()
        }
        if labels is None:
            labels = order or range(len(points[0]))
        return cls(maps, labels).plot(axes)

    def plot(self, axes: Sequence[Axes] | None = None) -> Self:
        """Draw on one Axes per map, or on a new figure."""
        n_maps = len(self.embeddings)
        self.axes_ = (
            _new_panels(n_maps) if axes is None else list(np.asarray(axes).flat)
        )
        if len(self.axes_) != n_maps:
            raise ValueError(f"Got {len(self.axes_)} axes for {n_maps} maps.")
        self.figure_ = figure_of(self.axes_[0])
        for ax, (name, points) in zip(self.axes_, self.embeddings.items(), strict=True):
            MapDisplay(points, self.labels).plot(ax)
            ax.set_title(literal(name))
        extent = np.vstack([ax.dataLim.get_points() for ax in self.axes_])
        for ax in self.axes_:
            ax.update_datalim(extent)
            ax.autoscale_view()
        return self


def _new_panels(n_panels: int) -> list[Axes]:
    n_columns = 2 if n_panels == 4 else min(n_panels, 3)
    n_rows = -(-n_panels // n_columns)
    figure = new_figure((4.4 * n_columns, 4.2 * n_rows))
    return [figure.add_subplot(n_rows, n_columns, k + 1) for k in range(n_panels)]
