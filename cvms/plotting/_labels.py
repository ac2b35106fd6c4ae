"""Place labels beside their points so that they cover as little as possible."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.text import Text
from scipy.spatial import KDTree

from cvms.plotting._display import GREY

# The spots around a point, best first: eight directions at each of four gaps.
_COMPASS = [(1, 0), (0, 1), (-1, 0), (0, -1), (1, 1), (-1, 1), (1, -1), (-1, -1)]
_DIRECTIONS = np.tile(_COMPASS, (4, 1))
_GAPS = np.repeat([4.5, 13, 24, 36], 8) / np.linalg.norm(_DIRECTIONS, axis=1)  # points
_HAS_LINE = np.arange(len(_GAPS)) >= len(_COMPASS)
_BEADS = np.arange(6, 60, 5)  # where a line is checked for crossings
_MARKER_RADIUS = 3.5
_SWEEPS = 4
_ALL_FIT = 60  # of more labels, only those that find a free spot are shown
_MOST_TRIED = 300


class Label(NamedTuple):
    """A text, the point that it names, and options of ``annotate``."""

    text: str
    point: np.ndarray
    style: dict[str, Any]


class PointLabels(Artist):
    """Moves its labels just before each drawing, when sizes are finally known.

    In a crowd, the first `n_needed` are always shown, and then the most isolated that
    find room. All keep off the `obstacles`, which are points too.
    """

    zorder = 0

    def __init__(
        self, ax: Axes, labels: Sequence[Label], n_needed: int, obstacles: np.ndarray
    ) -> None:
        super().__init__()
        points = np.array([label.point for label in labels])
        self.crowded = len(labels) > _ALL_FIT
        if self.crowded:
            room = KDTree(points).query(points, [2, 3])[0].sum(axis=1)
            room[:n_needed] = np.inf
            order = np.argsort(-room, kind="stable")[:_MOST_TRIED]
            points, labels = points[order], [labels[i] for i in order]
        self.ax, self.points = ax, points
        self.n_needed, self.obstacles = n_needed, obstacles
        long = sum(len(label.text) for label in labels) >= 120
        self.texts = [
            ax.annotate(
                label.text,
                tuple(label.point),
                xytext=(0, 0),
                textcoords="offset points",
                ha="center",
                va="center",
                fontsize="x-small" if long else "small",
                in_layout=False,
                arrowprops={"arrowstyle": "-", "color": GREY, "lw": 0.6, "shrinkA": 0},
                zorder=5,
                **label.style,
            )
            for label in labels
        ]
        self.set_in_layout(False)
        ax.add_artist(self)

    def draw(self, renderer: RendererBase) -> None:
        """Move every label to its best spot."""
        pixels = np.asarray(renderer.points_to_pixels(1.0), dtype=float)
        for text in self.texts:
            text.set_visible(True)  # or it has no size
        sizes = [Text.get_window_extent(text, renderer).size for text in self.texts]
        halves = np.array(sizes) / (2 * pixels) + 0.5
        offsets = _DIRECTIONS * (halves[:, None] + _GAPS[:, None])  # (n, spots, 2)
        anchors = self.ax.transData.transform(self.points) / pixels
        frame = self.ax.bbox.get_points() / pixels
        places = self.ax.transData.transform(self.obstacles) / pixels
        markers = _boxes(places, _MARKER_RADIUS)
        if self.crowded:
            boxes = _boxes(anchors[:, None] + offsets, halves[:, None])
            spots = _thin(boxes[:, : len(_COMPASS)], markers, frame, self.n_needed)
        else:
            spots = _choose(_inks(anchors, offsets, halves), markers, frame)
        for text, choices, spot in zip(self.texts, offsets, spots, strict=True):
            text.xyann = tuple(choices[spot])
            text.set_visible(spot >= 0)
            if text.arrow_patch:
                text.arrow_patch.set_visible(_HAS_LINE[spot])


def _thin(
    boxes: np.ndarray, taken: np.ndarray, frame: np.ndarray, n_needed: int
) -> np.ndarray:
    """Give each label in turn a free spot, or -1 if it has none."""
    spots = np.full(len(boxes), -1)
    for i, own in enumerate(boxes):
        costs = (_overlap(own, taken) + _outside(own, frame)).round()
        if i < n_needed or costs.min() <= 1:
            spots[i] = costs.argmin()
            taken = np.vstack([taken, own[spots[i], None]])
    return spots


def _outside(boxes: np.ndarray, frame: np.ndarray) -> np.ndarray:
    areas = (boxes[..., 1, :] - boxes[..., 0, :]).prod(axis=-1)
    return areas - _overlap(boxes, frame[None])


def _choose(inks: np.ndarray, markers: np.ndarray, frame: np.ndarray) -> np.ndarray:
    """Give each label in turn the spot that is cheapest while the others stay put."""
    n, n_spots = inks.shape[:2]  # then boxes, corner and axis
    # Costs are in square points, so any real overlap outweighs a worse spot.
    covered = np.array([_overlap(ink, markers).sum(axis=1) for ink in inks])
    fixed = np.arange(n_spots) / 2 + 3 * covered + _outside(inks[:, :, 0], frame)
    spots = fixed.argmin(axis=1)
    for _ in range(_SWEEPS):
        for i in range(n):
            others = np.delete(inks[np.arange(n), spots], i, axis=0).reshape(-1, 2, 2)
            others = others[(others[:, 1] > others[:, 0]).all(axis=1)]
            spots[i] = (fixed[i] + 2 * _overlap(inks[i], others).sum(axis=1)).argmin()
    return spots


def _inks(anchors: np.ndarray, offsets: np.ndarray, halves: np.ndarray) -> np.ndarray:
    """Cover each spot with boxes: the label's, then small ones along its line."""
    anchors, halves = anchors[:, None, None], halves[:, None, None]
    offsets = offsets[:, :, None]
    lengths = np.linalg.norm(offsets, axis=-1, keepdims=True)
    beads = anchors + offsets / lengths * _BEADS[:, None]
    outside = (np.abs(beads - anchors - offsets) > halves).any(axis=-1, keepdims=True)
    drawn = outside & (_BEADS[:, None] < lengths) & _HAS_LINE[:, None, None]
    return np.concatenate(
        [_boxes(anchors + offsets, halves), _boxes(beads, 1.5 * drawn)], axis=2
    )


def _boxes(centres: np.ndarray, halves: np.ndarray | float) -> np.ndarray:
    return np.stack([centres - halves, centres + halves], axis=-2)


def _overlap(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Total the area that each box shares with `others`; both end in (corner, axis)."""
    low = np.maximum(boxes[..., None, 0, :], others[:, 0])
    high = np.minimum(boxes[..., None, 1, :], others[:, 1])
    return (high - low).clip(0).prod(axis=-1).sum(axis=-1)
