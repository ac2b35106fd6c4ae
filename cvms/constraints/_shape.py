"""A constraint that puts named points on circles and lines."""

from collections.abc import Hashable, Sequence, Sized
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from cvms.constraints._base import Constraint, Projection

_MAX_SWEEPS = 500
_SETTLED = 1e-10  # of coordinates near 1


@dataclass(frozen=True)
class Shape(Constraint):
    """Some points lie on a circle or a line, freely spaced; the others are free.

    The position and size of each figure are fitted with the map. Figures may share
    points, as the ring and the tail of a Q do.

    Parameters
    ----------
    circles, lines : sequence of sequences
        The points of each figure, all by label or all by position from 0. Numbers
        count as labels if every one of them is a label.

    Examples
    --------
    >>> from cvms import SMACOF
    >>> from scipy.spatial.distance import pdist
    >>> D = pdist([[0, 0], [1, 0.2], [2, 0], [1, 2]])
    >>> a, b, c, _ = SMACOF(constraint=Shape(lines=[[0, 1, 2]])).fit_transform(D)
    >>> np.allclose(b, (a + c) / 2)
    True
    """

    circles: Sequence[Sequence[Hashable]] = ()
    lines: Sequence[Sequence[Hashable]] = ()

    def prepare(
        self, start: np.ndarray, labels: tuple
    ) -> tuple[np.ndarray, Projection]:
        """Return the start and the projection, as `Constraint.prepare` describes."""
        if len(self.circles) and len(start) < 2:
            raise ValueError("A circle needs n_components of at least 2.")
        members = _locate([*self.circles, *self.lines], labels)
        fits = [_onto_circle] * len(self.circles) + [_onto_line] * len(self.lines)
        named = np.concatenate(members)
        sweeps = _MAX_SWEEPS if len(set(named)) < len(named) else 1

        def project(x: np.ndarray) -> np.ndarray:
            points = x.T.copy()
            for _ in range(sweeps):  # a shared point goes to and fro until all agree
                moved = 0.0
                for fit, rows in zip(fits, members, strict=True):
                    new = fit(points[rows])
                    moved = max(moved, np.abs(new - points[rows]).max())
                    points[rows] = new
                if moved < _SETTLED:
                    break
            return (points - points.mean(axis=0)).T

        return start, project


def _locate(figures: list[Sequence[Hashable]], labels: tuple) -> list[np.ndarray]:
    """Turn the points of each figure into positions."""
    if not figures or not all(map(_is_figure, figures)):
        raise ValueError(
            "Shape needs a list of at least 3 points for each figure, as in "
            "Shape(circles=[['a', 'b', 'c', 'd']], lines=[['d', 'e', 'f']])."
        )
    points = [point for figure in figures for point in figure]
    place = {str(label): i for i, label in enumerate(labels)}
    unknown = [point for point in points if str(point) not in place]
    if unknown:
        if not all(isinstance(p, Integral) and 0 <= p < len(labels) for p in points):
            raise ValueError(
                f"Shape names {unknown[0]!r}, which is not an object. Name all points "
                f"by label, or all by position from 0 to {len(labels) - 1}."
            )
        place = {str(i): i for i in range(len(labels))}
    return [np.unique([place[str(point)] for point in each]) for each in figures]


def _is_figure(points: object) -> bool:
    return isinstance(points, Sized) and not isinstance(points, str) and len(points) > 2


def _flatten(points: np.ndarray, rank: int) -> tuple[np.ndarray, ...]:
    """Return the centre and axes of the closest flat, and the coordinates in it."""
    centre = points.mean(axis=0)
    centred = points - centre
    axes = np.linalg.eigh(centred.T @ centred)[1][:, -rank:].T
    return centre, axes, centred @ axes.T


def _onto_line(points: np.ndarray) -> np.ndarray:
    centre, axes, along = _flatten(points, 1)
    return centre + along @ axes


def _onto_circle(points: np.ndarray) -> np.ndarray:
    """Fit a circle algebraically, then refine its centre by Gauss-Newton."""
    centre, axes, flat = _flatten(points, 2)
    squares = (flat * flat).sum(axis=1)
    middle = np.linalg.lstsq(2 * flat, squares - squares.mean())[0]
    lowest, best = np.inf, flat
    for _ in range(20):
        radii = np.hypot(*(flat - middle).T)
        angles = np.arctan2(*(flat - middle).T)
        spokes = np.column_stack([np.sin(angles), np.cos(angles)])
        errors = radii - radii.mean()
        if errors @ errors >= lowest * (1 - 1e-9):
            break
        lowest, best = errors @ errors, flat - errors[:, None] * spokes
        if lowest < _SETTLED**2:
            break
        middle += np.linalg.lstsq(spokes - spokes.mean(axis=0), errors)[0]
    return centre + best @ axes
