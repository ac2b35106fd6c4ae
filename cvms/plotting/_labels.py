"""Place labels beside their points so that they cover as little as possible."""

from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.text import Text

from cvms.plotting._display import GREY

# The spots around a point, best first: eight directions at each of four gaps.
_COMPASS = [(1, 0), (0, 1), (-1, 0), (0, -1), (1, 1), (-1, 1), (1, -1), (-1, -1)]
_DIRECTIONS = np.tile(_COMPASS, (4, 1))
_GAPS = np.repeat([4.5, 13, 24, 36], 8) / np.linalg.norm(_DIRECTIONS, axis=1)  # points
_HAS_LINE = np.arange(len(_GAPS)) >= len(_COMPASS)
_BEADS = np.arange(6, 60, 5)  # where a line is checked for crossings
_MARKER_RADIUS = 3.5
_SWEEPS = 4


class PointLabels(Artist):
    """Moves its labels just before each drawing, when sizes are finally known."""

    zorder = 0

    def __init__(self, ax: Axes, points: np.ndarray, labels: Sequence[str]) -> None:
        super().__init__()
        self.ax, self.points = ax, points
        self.texts = [
            ax.annotate(
                label,
                point,
                xytext=(0, 0),
                textcoords="offset points",
                ha="center",
                va="center",
                fontsize="small" if sum(map(len, labels)) < 120 else "x-small",
                in_layout=False,
                arrowprops={"arrowstyle": "-", "color": GREY, "lw": 0.6, "shrinkA": 0},
            )
            for label, point in zip(labels, points, strict=True)
        ]
        self.set_in_layout(False)
        ax.add_artist(self)

    def draw(self, renderer: RendererBase) -> None:
        """Move every label to its best spot."""
        pixels = np.asarray(renderer.points_to_pixels(1.0), dtype=float)
        sizes = [Text.get_window_extent(text, renderer).size for text in self.texts]
        halves = np.array(sizes) / (2 * pixels) + 0.5
        offsets = _DIRECTIONS * (halves[:, None] + _GAPS[:, None])  # (n, spots, 2)
        anchors = self.ax.transData.transform(self.points) / pixels
        spots = _choose(anchors, offsets, halves, self.ax.bbox.get_points() / pixels)
        for text, choices, spot in zip(self.texts, offsets, spots, strict=True):
            text.xyann = tuple(choices[spot])
            if text.arrow_patch:
                text.arrow_patch.set_visible(_HAS_LINE[spot])


def _choose(
    anchors: np.ndarray, offsets: np.ndarray, halves: np.ndarray, frame: np.ndarray
) -> np.ndarray:
    """Give each label in turn the spot that is cheapest while the others stay put."""
    n, n_spots, _ = offsets.shape
    inks = _inks(anchors, offsets, halves)  # (n, spots, boxes, corner, axis)
    markers = _boxes(anchors, _MARKER_RADIUS)
    # Costs are in square points, so any real overlap outweighs a worse spot.
    covered = np.array([_overlap(ink, markers).sum(axis=1) for ink in inks])
    outside = 4 * halves.prod(axis=1)[:, None] - _overlap(inks[:, :, 0], frame[None])
    fixed = np.arange(n_spots) / 2 + 3 * covered + outside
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
