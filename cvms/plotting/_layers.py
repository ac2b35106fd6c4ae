"""What is drawn on a map: points, outlines, ellipses, arrows and their labels."""

from collections.abc import Hashable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection, PolyCollection
from matplotlib.colors import to_rgba_array
from matplotlib.patches import FancyArrowPatch
from scipy.spatial import ConvexHull, QhullError
from scipy.special import chdtri

from cvms.plotting._display import (
    BLUE,
    GOLD,
    GREEN,
    GREY,
    MARKERS,
    ORANGE,
    PINK,
    Entries,
    figure_of,
    legend,
    literal,
)
from cvms.plotting._labels import Label, PointLabels

_COLORS = (BLUE, ORANGE, GREEN, PINK, GOLD, "#56B4E9", "#5D3A9B")
_MOST_LEVELS = len(_COLORS) * len(MARKERS)  # which is how many pairs of them differ
_ANGLES = np.linspace(0, 2 * np.pi, 72)
_CIRCLE = np.array([np.cos(_ANGLES), np.sin(_ANGLES)])


class Layers:
    """Draws on one Axes, and keeps the labels until what they must avoid is known."""

    def __init__(self, ax: Axes, n_objects: int) -> None:
        self.ax, self.size = ax, np.clip(2500 / n_objects, 2, 26)
        self.needed: list[Label] = []
        self.optional: list[Label] = []
        self.obstacles: list[np.ndarray] = []

    def marks(self, points: np.ndarray, color: Any, marker: str) -> PathCollection:
        """Draw points."""
        self.obstacles.append(points[np.isfinite(points).all(axis=1)])
        x, y, width = *points.T, {"+": 0.7, "x": 1.5}.get(marker, 0)
        size = {"+": 14, "x": 26}.get(marker, self.size)
        return self.ax.scatter(x, y, size, color, marker=marker, lw=width, zorder=3)

    def objects(
        self, points: np.ndarray, values: pd.Series | None, outline: str | None
    ) -> np.ndarray:
        """Draw points in the colours of a variable, and return those."""
        colors = to_rgba_array([BLUE if values is None else GREY] * len(points))
        if values is None:
            self.marks(points, BLUE, "o")
            return colors
        known = values.notna().to_numpy()
        entries: Entries = []
        title = literal(values.name) if isinstance(values.name, str) else ""
        if values.dtype.kind == "f":
            dots = self.marks(points[known], values[known], "o")
            figure_of(self.ax).colorbar(dots, ax=self.ax, label=title, shrink=0.7)
            colors[known] = dots.to_rgba(values[known].to_numpy())
        elif (count := values.nunique()) > _MOST_LEVELS:
            raise ValueError(
                f"color has {count} categories, and only {_MOST_LEVELS} can be told "
                "apart; merge some."
            )
        else:
            groups = values.groupby(values, observed=True).indices
            for k, (level, rows) in enumerate(groups.items()):
                colors[rows] = to_rgba_array(color := _COLORS[k % len(_COLORS)])
                dots = self.marks(points[rows], color, MARKERS[k % len(MARKERS)])
                entries.append((dots, literal(level)))
                self._outline(points[rows], outline, color)
        if not known.all():
            entries.append((self.marks(points[~known], GREY, "."), "no value"))
        if entries:
            legend(self.ax, entries, title, markerscale=np.sqrt(26 / self.size))
        return colors

    def _outline(self, points: np.ndarray, outline: str | None, color: str) -> None:
        points = points[np.isfinite(points).all(axis=1)]
        if outline == "ellipse" and len(points) > 2:
            shape = np.cov(points.T) * chdtri(2, 0.05)
            self.ellipses(points.mean(axis=0)[None], shape[None], color)
        elif outline and len(points):
            with suppress(QhullError):  # points in a line are their own hull
                points = points[ConvexHull(points).vertices]
            self._areas([points], color)

    def ellipses(self, centres: np.ndarray, shapes: np.ndarray, colors: Any) -> None:
        """Draw the ellipse of each matrix; one of a single cell is an interval."""
        spare = (0, 2 - shapes.shape[1])
        squares, axes = np.linalg.eigh(np.pad(shapes, [(0, 0), spare, spare]))
        rims = axes * np.sqrt(squares.clip(0))[:, None] @ _CIRCLE
        self._areas(list(rims.mT + centres[:, None]), colors)

    def _areas(self, rims: list[np.ndarray], colors: Any) -> None:
        faces = to_rgba_array(colors, alpha=0.12)
        areas = PolyCollection(rims, facecolors=faces, edgecolors=colors, lw=0.8)
        self.ax.add_collection(areas)

    def arrows(
        self, names: Iterable[Hashable], vectors: np.ndarray, points: np.ndarray
    ) -> None:
        """Draw from the points' centre; a length of 1 reaches as far as they do."""
        centre = np.nanmean(points, axis=0)
        tails, spread = np.tile(centre, (len(vectors), 1)), points - centre
        if self.ax.get_aspect() == "auto":  # a ranked list, with a line for each arrow
            tails[:, 1], vectors, spread = (
                vectors[:, 1],
                vectors * [1, 0],
                spread[:, :1],
            )
        tips = tails + vectors * np.nanmax(np.linalg.norm(spread, axis=1))
        arrow = partial(FancyArrowPatch, arrowstyle="-|>", mutation_scale=11, color="k")
        for tail, tip in zip(tails, tips, strict=True):
            self.ax.add_artist(arrow(tail, tip, shrinkA=0, shrinkB=0, zorder=4))
            self.obstacles.append(np.linspace(tail, tip, 25))
        self.ax.update_datalim(tips)
        self.name(names, tips, needed=True, weight="bold")

    def name(
        self,
        names: Iterable[Hashable],
        points: np.ndarray,
        needed: bool = False,
        **style: Any,
    ) -> None:
        """Label some points; in a crowd, only `needed` labels are sure to be shown."""
        (self.needed if needed else self.optional).extend(
            Label(literal(name, 24), point, style)
            for name, point in zip(names, points, strict=True)
            if np.isfinite(point).all()
        )

    def finish(self) -> None:
        """Set the limits and the labels."""
        self.ax.margins(0.1)
        if labels := self.needed + self.optional:
            PointLabels(self.ax, labels, len(self.needed), np.vstack(self.obstacles))
