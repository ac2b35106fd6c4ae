"""Lower the stress of a map: freely, or within a constraint.

SMACOF's Guttman transform (de Leeuw 1977) is the step ``X - V^+ G``, where G is half
the gradient of raw stress and V the Laplacian of the weights.

A free map takes L-BFGS steps (Nocedal 1980) with the diagonal of V as preconditioner,
and backtracks until Armijo's condition holds. It stops when a step gains at most `tol`
in stress and the next promises no more.

A constrained map projects each Guttman step (de Leeuw and Heiser 1980), with Nesterov's
momentum, restarted when it stops helping (O'Donoghue and Candes 2015). It stops when a
step without momentum gains at most ``tol / 100``.

These loops stay in Python, at a few microseconds an iteration. Compiled, they would be
optimised again with every kernel that they call, which doubles the first fit's wait.
"""

from collections.abc import Callable
from math import inf, sqrt
from typing import NamedTuple

import numpy as np

from cvms._compile import REORDER, kernel
from cvms.scaling._stress import Evaluation, Stress

_MEMORY = 8  # steps from which the curvature is estimated


class Minimum(NamedTuple):
    """Where a descent ended."""

    x: np.ndarray
    loss: float  # squared stress
    n_iter: int
    converged: bool
    value: Evaluation | None = None  # given if x was the last map to be evaluated


def descend(start: np.ndarray, stress: Stress, max_iter: int, tol: float) -> Minimum:
    """Take Guttman steps, corrected by L-BFGS for the curvature that they miss."""
    solver = _LBFGS(start, stress)
    for n_iter in range(1, max_iter + 1):
        before = solver.value.loss
        stuck = not solver.advance(n_iter)
        now = solver.value.loss
        promised = max(now + solver.slope, 0)
        gain = max(sqrt(before) - sqrt(now), sqrt(now) - sqrt(promised))
        if converged := stuck or gain <= tol:
            break
    return Minimum(solver.x, solver.value.best_loss, n_iter, converged, solver.value)


class _LBFGS:
    """The state of L-BFGS. Neither the loss nor stress-1 ever rises."""

    value: Evaluation  # at x
    slope: float  # half the rate at which the loss changes along the direction

    def __init__(self, start: np.ndarray, stress: Stress) -> None:
        self.stress = stress
        state = np.zeros((6, *start.shape))
        self.x, _, self.trial, self.trial_gradient, self.direction = state[:5]
        state[5] = (1 - 1 / stress.n) / stress.degrees  # the preconditioner
        self.state = state.reshape(6, -1)
        self.history = np.zeros((2, _MEMORY, start.size))
        self.trial[:] = start
        self._accept(stress.evaluate(self.trial, self.trial_gradient), 0)

    def advance(self, n_iter: int) -> bool:
        """Move along the direction; return False if no step helps."""
        step = 1.0
        while step > 1e-6:
            new = self.stress.evaluate(self.trial, self.trial_gradient)
            rise = new.loss - self.value.loss
            if rise <= 1e-4 * step * self.slope:
                if new.best_loss > self.value.best_loss + 1e-14:
                    # A better size hid a worse shape, which it cannot once it is best.
                    new = self._try(self.value.best_size * self.x)
                self._accept(new, n_iter)
                return True
            bend = rise - 2 * step * self.slope
            vertex = -self.slope * step / bend if 0 < bend < inf else 0.0
            step *= min(max(vertex, 0.1), 0.5)  # towards the bottom of a parabola
            self.trial[:] = self.x + step * self.direction
        self.value = self._try(self.x)
        return False

    def _try(self, x: np.ndarray) -> Evaluation:
        self.trial[:] = x
        return self.stress.evaluate(self.trial, self.trial_gradient)

    def _accept(self, value: Evaluation, n_iter: int) -> None:
        self.value = value
        self.slope = _two_loop(self.state, self.history, n_iter) / self.stress.norm


@kernel(fastmath=REORDER)
def _two_loop(state: np.ndarray, history: np.ndarray, n_iter: int) -> float:
    """Move to the trial and set the next; return gradient times the new direction.

    `history` holds the last changes s of the map, and y of the gradient.
    """
    x, gradient, trial, trial_gradient = state[0], state[1], state[2], state[3]
    direction, preconditioner = state[4], state[5]
    s, y = history[0], history[1]
    size, depth, slot = len(x), min(n_iter, _MEMORY), n_iter % _MEMORY
    for p in range(size):
        s[slot, p], x[p] = trial[p] - x[p], trial[p]
    for p in range(size):
        y[slot, p], gradient[p] = trial_gradient[p] - gradient[p], trial_gradient[p]
        direction[p] = -gradient[p]

    rho, alpha, gamma = np.empty(_MEMORY), np.empty(_MEMORY), 0.0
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
    """Project Guttman steps, with Nesterov's momentum for as long as it helps.

    `majorize` returns the squared stress of a map and the step from there.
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
            return Minimum(x, loss, n_iter, True)
    return Minimum(x, loss, max_iter, abs(gain) <= tol)
