"""Lower the stress of a map: freely, or within a constraint."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cvms._compile import REORDER, kernel
from cvms.scaling._pairs import raw_stress, write_distances
from cvms.scaling._regression import (
    Categories,
    Sequence,
    fit_categories,
    fit_line,
    fit_sequence,
)

_MEMORY = 8  # steps from which the curvature is estimated
_WORK_PER_CALL = 20_000_000  # pairs; then Python gets its turn, and sees Ctrl-C


class Terms(NamedTuple):
    """The arguments of `evaluate` that define a stress; None compiles a part away."""

    targets: np.ndarray  # the dissimilarities, or the latest disparities
    weights: np.ndarray | None
    norm: float  # the weighted sum of squares to which disparities are held
    line: np.ndarray | None = None
    sequence: Sequence | None = None
    categories: Categories | None = None


class Descent(NamedTuple):
    """Where a descent ended."""

    x: np.ndarray
    loss: float
    n_iter: int
    converged: bool
    gradient: np.ndarray | None = None  # given if x was the last to be evaluated


@kernel()
def evaluate(
    x: np.ndarray,
    gradient: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray | None,
    norm: float,
    line: np.ndarray | None,
    sequence: Sequence | None,
    categories: Categories | None,
) -> float:
    """Return the raw stress under the best disparities, and write half its gradient."""
    size = norm
    if line is not None:
        write_distances(x, targets)
        size = fit_line(targets, weights, line)
    if sequence is not None:
        write_distances(x, targets)
        size = fit_sequence(targets, weights, sequence)
    if categories is not None:
        write_distances(x, targets)
        size = fit_categories(targets, weights, categories)
    return raw_stress(x, targets, np.sqrt(norm / size), weights, gradient)


def descend(
    start: np.ndarray, terms: Terms, degrees: np.ndarray, max_iter: int, tol: float
) -> Descent:
    """Take Guttman steps, corrected by L-BFGS for the curvature that they miss.

    `degrees` holds each object's sum of weights, which stands in for the matrix V.
    """
    state = np.zeros((5, *start.shape))  # x, gradient, the same on trial, direction
    state[0] = start
    history = np.zeros((2, _MEMORY, start.size))
    mobility = np.divide(1 - 1 / len(degrees), degrees, out=np.empty(start.shape))
    batch = max(1, _WORK_PER_CALL // (len(terms.targets) * (1 + len(start) // 4)))
    loss, n_iter, converged = np.inf, 0, False
    while n_iter < max_iter and not converged:
        stop = min(n_iter + batch, int(max_iter))
        loss, n_iter, converged = _iterate(
            state, history, mobility.ravel(), loss, n_iter, stop, float(tol), *terms
        )
    return Descent(state[0], loss, n_iter, converged, state[1])


@kernel()
def _iterate(
    state: np.ndarray,
    history: np.ndarray,
    mobility: np.ndarray,
    loss: float,
    n_iter: int,
    stop: int,
    tol: float,
    targets: np.ndarray,
    weights: np.ndarray | None,
    norm: float,
    line: np.ndarray | None,
    sequence: Sequence | None,
    categories: Categories | None,
) -> tuple[float, int, bool]:
    """Continue a descent up to iteration `stop`. An infinite `loss` begins one."""
    flat = state.reshape(len(state), -1)
    x, gradient, trial, direction = flat[0], flat[1], flat[2], flat[4]
    step, slope = 0.0 if n_iter == 0 else 1.0, _dot(gradient, direction)
    while n_iter < stop:
        for p in range(len(x)):
            trial[p] = x[p] + step * direction[p]
        new = evaluate(
            state[2], state[3], targets, weights, norm, line, sequence, categories
        )
        if step > 0 and not new <= loss + 1e-4 * step * slope:
            # Back to the lowest point of a parabola; in the end, all the way back.
            shorter = -slope * step * step / (new - loss - 2 * slope * step)
            step = max(shorter, step / 10) if step > 1e-6 else 0.0
            continue
        n_iter += loss < np.inf
        _remember(history, n_iter, x, gradient, trial, flat[3])
        _choose_direction(history, n_iter, mobility, gradient, direction)
        slope = _dot(gradient, direction)
        gained = np.sqrt(loss / norm) - np.sqrt(new / norm)
        expected = np.sqrt(new / norm) - np.sqrt(max(new + slope, 0.0) / norm)
        if gained <= tol and (expected <= tol or step == 0):
            return new, n_iter, True
        loss, step = new, 1.0
    return loss, n_iter, False


@kernel(fastmath=REORDER)
def _dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for p in range(len(a)):
        total += a[p] * b[p]
    return total


@kernel()
def _remember(
    history: np.ndarray,
    n_iter: int,
    x: np.ndarray,
    gradient: np.ndarray,
    trial: np.ndarray,
    trial_gradient: np.ndarray,
) -> None:
    """Move to the trial, and record the changes of position and gradient."""
    moved, turned = history[0, n_iter % _MEMORY], history[1, n_iter % _MEMORY]
    for p in range(len(x)):
        moved[p], turned[p] = trial[p] - x[p], trial_gradient[p] - gradient[p]
        x[p], gradient[p] = trial[p], trial_gradient[p]


@kernel(fastmath=REORDER)
def _choose_direction(
    history: np.ndarray,
    n_iter: int,
    mobility: np.ndarray,
    gradient: np.ndarray,
    direction: np.ndarray,
) -> None:
    """Apply L-BFGS's two loops to the gradient, with the Guttman step between them."""
    inverse, share = np.empty(_MEMORY), np.empty(_MEMORY)
    size, stride = len(gradient), 0.0
    for p in range(size):
        direction[p] = -gradient[p]
    for age in range(_MEMORY):
        slot = (n_iter - age) % _MEMORY
        moved, turned = history[0, slot], history[1, slot]
        curvature = _dot(moved, turned)
        inverse[age] = 1 / curvature if curvature > 1e-100 else 0.0
        share[age] = inverse[age] * _dot(moved, direction)
        spread = 0.0
        for p in range(size):
            direction[p] -= share[age] * turned[p]
            spread += turned[p] * turned[p] * mobility[p]
        if stride == 0 and inverse[age] > 0:
            stride = curvature / spread
    for p in range(size):
        direction[p] *= (stride if stride > 0 else 1.0) * mobility[p]
    for age in range(_MEMORY - 1, -1, -1):
        slot = (n_iter - age) % _MEMORY
        moved, turned = history[0, slot], history[1, slot]
        correction = share[age] - inverse[age] * _dot(turned, direction)
        for p in range(size):
            direction[p] += correction * moved[p]


def descend_within(
    start: np.ndarray,
    majorize: Callable[[np.ndarray], tuple[float, np.ndarray]],
    project: Callable[[np.ndarray], np.ndarray],
    max_iter: int,
    tol: float,
) -> Descent:
    """Project Guttman steps, with Nesterov's momentum for as long as it helps.

    `majorize` returns the squared stress of a map and the step from there.
    """
    x = project(start)
    loss, goal = majorize(x)
    last_goal, streak = goal, 0
    for n_iter in range(1, max_iter + 1):
        trial = project(goal + streak / (streak + 3) * (goal - last_goal))
        new, new_goal = majorize(trial)
        gain = np.sqrt(loss) - np.sqrt(new)
        if gain > 0:
            x, loss, last_goal, goal = trial, new, goal, new_goal
        # These steps are far shorter than a free descent's, so they must gain less.
        if gain > tol / 100:
            streak += 1
        elif streak > 0:
            streak = 0
        else:
            return Descent(x, loss, n_iter, True)
    return Descent(x, loss, max_iter, False)
