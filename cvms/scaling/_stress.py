"""The stress of one matrix of dissimilarities, and how to minimise it.

Raw stress is ``sum w (d - t)^2`` over the pairs, for distances d and disparities t that
keep the sum of squares of the data. At the map's best size, its share of that sum is
the square of Kruskal's (1964) stress-1.

SMACOF's Guttman transform (de Leeuw 1977) is the step ``X - V^+ G``, where G is half
the gradient of raw stress and V the Laplacian of the weights. A free map corrects such
steps by L-BFGS, and a constrained one projects them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import inf, sqrt
from typing import Any, NamedTuple, Self

import numpy as np
from numba.extending import overload
from scipy.optimize import isotonic_regression
from scipy.spatial.distance import pdist, squareform

from cvms._compile import REORDER, kernel
from cvms.proximity import count_objects, pair_objects
from cvms.scaling._ordinal import ordinal
from cvms.scaling._pairs import Evaluation, evaluate, rescale, tally, workspace
from cvms.scaling._scales import (
    Interval,
    PairTargets,
    Ratio,
    Scale,
    Smooth,
    Transformation,
)

_MOST_COMPILED = 20_000  # pairs, as 200 objects have
_MOST_SORTED = 200_000  # pairs; more would not change the third digit of a stress
_MEMORY = 8  # steps from which L-BFGS estimates the curvature
_STEEPEST = 2  # the slope of a smooth scale that a Guttman step allows for


class Minimum(NamedTuple):
    """Where a descent ended."""

    x: np.ndarray
    stress: float
    n_iter: int
    converged: bool
    value: Evaluation | None = None  # given if x was the last map to be evaluated


class _State(NamedTuple):
    """The arrays of L-BFGS."""

    # Flat: the map, its gradient, the trial, its gradient, the direction of the search,
    # and the preconditioner.
    vectors: np.ndarray
    trial: np.ndarray  # that row and the next again, in the shape of a map
    gradient: np.ndarray
    history: np.ndarray  # the last changes s of the map, and y of the gradient
    coefficients: np.ndarray  # rho and alpha for each of those

    @classmethod
    def of(cls, n_components: int, preconditioner: np.ndarray) -> Self:
        maps = np.zeros((6, n_components, len(preconditioner)))
        maps[5] = preconditioner
        history = np.zeros((2, _MEMORY, maps[0].size))
        coefficients = np.zeros((2, _MEMORY))
        return cls(maps.reshape(6, -1), maps[2], maps[3], history, coefficients)


@dataclass(frozen=True, eq=False)
class Solution:
    """A fitted map of one matrix, in the units of the data."""

    embedding: np.ndarray
    stress: float
    targets: np.ndarray  # condensed disparities, as multiples of `unit`
    unit: float
    weights: np.ndarray | None
    transformation: Transformation

    def disparities(self) -> np.ndarray:
        """Return the disparities as a square matrix."""
        radius = np.abs(self.embedding).max() / self.unit
        square = squareform(self.transformation.straighten(self.targets / radius))
        square *= self.unit * radius
        return square

    def errors(self) -> np.ndarray:
        """Return each object's part of the squared stress."""
        radius = np.abs(self.embedding).max()
        squares = self.transformation.bent(pdist(self.embedding / radius))
        squares *= radius / self.unit
        squares -= self.targets
        squares *= squares
        if self.weights is not None:
            squares *= self.weights
        squares[np.isnan(squares)] = 0
        return shares(_sum_by_object(squares)) * self.stress**2


class Stress:
    """One matrix, condensed and divided by its mean, `unit`.

    A pair that is missing or has no weight is NaN in `values`, which any scale but
    the ratio one goes on to overwrite with disparities. Each object has `counts` other
    pairs, whose weights add up to its `degrees`.
    """

    def __init__(self, values: np.ndarray, weights: np.ndarray | None = None) -> None:
        self.n = n = count_objects(len(values))
        self.values = values.copy()
        total, self.count = tally(self.values)
        if weights is not None:
            self.values[weights == 0] = np.nan
            known = ~np.isnan(self.values)
            total, self.count = self.values.sum(where=known), int(known.sum())
            weights = weights * known
            weights /= weights.max() or 1.0
        if not 0 < total < np.inf:
            raise ValueError(
                "There is nothing to map: every dissimilarity is zero, missing or "
                "without weight, or their sum is too large for a float."
            )
        self.weights, self.unit = weights, total / self.count
        self.norm = rescale(self.values, weights, 1 / self.unit)
        self.scale: Scale = Ratio()
        self._rooms: dict[int, tuple[PairTargets, _State]] = {}
        if self.count < len(self.values):
            self.counts = self.observed().sum(axis=1)
        else:
            self.counts = np.full(n, n - 1)
        self.degrees = self.counts if weights is None else _sum_by_object(weights)

    @cached_property
    def curvature(self) -> float:
        """A bound on the largest eigenvalue of V, so its inverse is a safe step."""
        steepest = _STEEPEST if isinstance(self.scale, Smooth) else 1
        return steepest**2 * min(self.n, 2 * self.degrees.max())

    @property
    def size(self) -> float:
        """The weighted root mean square of the data."""
        return self.unit * np.sqrt(2 * self.norm / self.degrees.sum())

    def observed(self) -> np.ndarray:
        """Return a square matrix that is true for the pairs that count."""
        return squareform(self.values == self.values, checks=False)

    def set_scale(self, scale: str, ties: str) -> None:
        """Let the disparities be any rising line, curve or function of the values."""
        if scale == "ordinal":
            keep_ties = ties == "secondary"
            self.scale = ordinal(self.values, self.weights, self.count, keep_ties)
        elif scale == "interval":
            self.scale = Interval.of(self.values, self.weights, self.degrees.sum() / 2)
        elif scale == "smooth":
            self.scale = Smooth.of(self.values)

    def _room(self, k: int) -> tuple[PairTargets, _State]:
        """Return the arrays for a map in k dimensions, which all its starts share."""
        if k not in self._rooms:
            # The diagonal of V preconditions; an object without pairs never moves.
            diagonal = np.where(self.degrees > 0, self.degrees, np.inf)
            self._rooms[k] = (
                PairTargets(self.values, self.weights, self.norm, workspace(k, self.n)),
                _State.of(k, (1 - 1 / self.n) / diagonal),
            )
        return self._rooms[k]

    def evaluate(self, x: np.ndarray) -> tuple[Evaluation, np.ndarray]:
        """Return a map's stress at its best disparities, and half the raw gradient."""
        targets, gradient = self._room(len(x))[0], np.empty(x.shape)
        x = np.ascontiguousarray(x)
        return evaluate(x, gradient, self.scale.fit(x, targets), *targets), gradient

    def majorize(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the squared stress of a map, and the Guttman step from it."""
        value, gradient = self.evaluate(x)
        return value.loss, x - gradient / self.curvature

    def descend(self, start: np.ndarray, max_iter: int, tol: float) -> Minimum:
        """Minimise the stress of a free map."""
        targets, state = self._room(len(start))
        state.trial[:] = start
        # Each kind of fit takes seconds to compile, which pays only for the small and
        # common ones. Left to Python, the loop also lets Ctrl-C stop a large fit.
        compiled = len(self.values) <= _MOST_COMPILED and self.weights is None
        lbfgs = _lbfgs if compiled else _lbfgs.py_func
        limits = int(max_iter), float(tol)  # other types would be compiled anew
        value, n_iter, done = lbfgs(self.scale, targets, state, *limits)
        x = state.vectors[0].reshape(start.shape).copy()
        return Minimum(x, sqrt(value.best_loss), n_iter, done, value)

    def finish(self, x: np.ndarray, value: Evaluation | None = None) -> Solution:
        """Sum up a map at its best size. Give its `value` if it was evaluated last."""
        value = value or self.evaluate(x)[0]
        embedding = np.multiply(x.T, self.unit * value.best_size, order="C")
        unit, curvature = self.unit, 0.0
        if isinstance(self.scale, Smooth):
            offset, c = self.scale.curve
            np.subtract(self.scale.y, offset, out=self.values)
            curvature = c * np.abs(x).max() ** 2
        elif not isinstance(self.scale, Ratio):
            unit *= sqrt(self.norm / rescale(self.values, self.weights, 1.0))
        levels, disparities = self.scale.knots(self.values)
        fitted = Transformation(levels * self.unit, disparities * unit, curvature)
        stress = sqrt(value.best_loss)
        return Solution(embedding, stress, self.values, unit, self.weights, fitted)


def _fit(scale: Scale, x: np.ndarray, targets: PairTargets) -> tuple[float, float]:
    return scale.fit(x, targets)


@overload(_fit, strict=False)
def _(scale: Any, x: object, targets: object) -> Callable:
    """Tell numba, which knows no methods of named tuples, where to find that one."""
    return scale.instance_class.fit


@kernel(_nrt=False)
def _lbfgs(
    scale: Scale, targets: PairTargets, state: _State, max_iter: int, tol: float
) -> tuple[Evaluation, int, bool]:
    """Run L-BFGS (Nocedal 1980) from the trial, backtracking to Armijo's condition.

    Neither the loss nor stress-1 ever rises. It has converged when a step gains at
    most `tol` in stress and the next promises no more.
    """
    vectors, trial, gradient, _, _ = state
    given = targets.values, targets.weights, targets.norm, targets.work
    value = evaluate(trial, gradient, _fit(scale, trial, targets), *given)
    slope = _two_loop(state, np.intp(0)) / targets.norm
    for n_iter in range(1, max_iter + 1):
        step, stuck = 1.0, False
        while not stuck:
            new = evaluate(trial, gradient, _fit(scale, trial, targets), *given)
            rise = new.loss - value.loss
            if rise <= 1e-4 * step * slope:
                break
            bend = rise - 2 * step * slope
            vertex = -slope * step / bend if 0 < bend < inf else 0.0
            step *= min(max(vertex, 0.1), 0.5)  # towards the bottom of a parabola
            stuck = not step > 1e-6
            _set_trial(vectors, 1.0, step)
        if stuck or new.best_loss > value.best_loss + 1e-14:
            # A better size hid a worse shape, which it cannot do once it is the best.
            _set_trial(vectors, 1.0 if stuck else value.best_size, 0.0)
            new = evaluate(trial, gradient, _fit(scale, trial, targets), *given)
        before, now, value = sqrt(value.loss), sqrt(new.loss), new
        slope = _two_loop(state, n_iter) / targets.norm
        gain = max(before - now, now - sqrt(max(new.loss + slope, 0.0)))
        if stuck or gain <= tol:
            return value, n_iter, True
    return value, max_iter, False


@kernel(_nrt=False)
def _set_trial(vectors: np.ndarray, size: float, step: float) -> None:
    x, trial, direction = vectors[0], vectors[2], vectors[4]
    for p in range(len(x)):
        trial[p] = size * x[p] + (step * direction[p] if step else 0.0)


@kernel(fastmath=REORDER, _nrt=False)
def _two_loop(state: _State, n_iter: int) -> float:
    """Move to the trial and set the next; return gradient times the new direction."""
    vectors, _, _, history, coefficients = state
    x, gradient, trial, trial_gradient = vectors[0], vectors[1], vectors[2], vectors[3]
    direction, preconditioner = vectors[4], vectors[5]
    s, y, rho, alpha = history[0], history[1], coefficients[0], coefficients[1]
    size, depth, slot = len(x), min(n_iter, _MEMORY), n_iter % _MEMORY
    for p in range(size):
        s[slot, p], x[p] = trial[p] - x[p], trial[p]
    for p in range(size):
        y[slot, p], gradient[p] = trial_gradient[p] - gradient[p], trial_gradient[p]
        direction[p] = -gradient[p]

    gamma = 0.0
    for age in range(depth):
        slot = (n_iter - age) % _MEMORY
        curvature = along = spread = 0.0
        for p in range(size):
            curvature += s[slot, p] * y[slot, p]
            along += s[slot, p] * direction[p]
            spread += y[slot, p] * y[slot, p] * preconditioner[p]
        rho[age] = 1 / curvature if curvature > 1e-100 else 0.0
        alpha[age] = rho[age] * along
        for p in range(size):
            direction[p] -= alpha[age] * y[slot, p]
        if gamma == 0 and rho[age] > 0:
            gamma = curvature / spread
    for p in range(size):
        direction[p] *= (gamma if gamma > 0 else 1.0) * preconditioner[p]
    for age in range(depth - 1, -1, -1):
        slot, along = (n_iter - age) % _MEMORY, 0.0
        for p in range(size):
            along += y[slot, p] * direction[p]
        beta = rho[age] * along
        for p in range(size):
            direction[p] += (alpha[age] - beta) * s[slot, p]

    slope = 0.0
    for p in range(size):
        trial[p] = x[p] + direction[p]
        slope += gradient[p] * direction[p]
    return slope


def descend_within(
    start: np.ndarray,
    majorize: Callable[[np.ndarray], tuple[float, np.ndarray]],
    project: Callable[[np.ndarray], np.ndarray],
    max_iter: int,
    tol: float,
) -> Minimum:
    """Project Guttman steps onto a constraint (de Leeuw and Heiser 1980).

    They have Nesterov's momentum, restarted when it stops helping (O'Donoghue and
    Candes 2015). `majorize` returns the squared stress of a map and the step from it.
    """
    x = project(start)
    loss, goal = majorize(x)
    last_goal, streak = goal, 0
    for n_iter in range(1, max_iter + 1):
        trial = project(goal + streak / (streak + 3) * (goal - last_goal))
        new, new_goal = majorize(trial)
        gain = sqrt(loss) - sqrt(new)
        if gain > 0:
            x, loss, last_goal, goal = trial, new, goal, new_goal
        # These steps are far shorter than a free descent's, so they must gain less.
        if gain > tol / 100:
            streak += 1
        elif streak > 0:
            streak = 0
        else:
            return Minimum(x, sqrt(loss), n_iter, True)
    return Minimum(x, sqrt(loss), max_iter, abs(gain) <= tol)


def kruskal_stress(
    values: np.ndarray, points: np.ndarray, weights: np.ndarray | None = None
) -> float:
    """Return any map's stress-1 about the best rising function of condensed values.

    Ties may be broken, and pairs with a NaN or without weight are left out.
    """
    known = values == values if weights is None else weights > 0
    pairs = np.flatnonzero(known)
    pairs = pairs[:: 1 + len(pairs) // _MOST_SORTED]
    points = points / (np.nanmax(np.abs(points)) or 1.0)
    first, second = pair_objects(pairs, len(points))
    mapped = np.sqrt(sum((axis[first] - axis[second]) ** 2 for axis in points.T))
    order = np.argsort(mapped)[: np.count_nonzero(mapped == mapped)]
    order = order[np.argsort(values[pairs[order]], kind="stable")]
    d, w = (
        mapped[order],
        np.ones(len(order)) if weights is None else weights[pairs[order]],
    )
    if not d.any():
        return np.nan
    return sqrt(w @ (d - isotonic_regression(d, weights=w).x) ** 2 / (w @ d**2))


def _sum_by_object(values: np.ndarray) -> np.ndarray:
    """Add condensed values up by row, without making the square matrix."""
    n = count_objects(len(values))
    totals = np.zeros(n)
    for i in range(n - 1):
        row, values = values[: n - i - 1], values[n - i - 1 :]
        totals[i] += row.sum()
        totals[i + 1 :] += row
    return totals


def shares(parts: np.ndarray) -> np.ndarray:
    """Divide by the sum, unless that is zero."""
    return parts / (parts.sum() or 1.0)
