"""Preconditioned Polak-Ribiere+ conjugate gradient, at about one evaluation a step.

The caller evaluates the loss and gradient at `trial` and calls `advance`, which puts
the next point there. All state is in arrays, so the caller may pause at any time.

Conjugate directions need the minimum along each line, which usually takes several
evaluations. Here the slopes at the origin and at one trial locate it, and if it is
near the trial, the gradient there is interpolated rather than computed. That estimate
only steers: a step counts when a loss that was really evaluated is the lowest so far.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from cvms._compile import REORDER

RUNNING, CONVERGED, EXHAUSTED = range(3)
WINDOW = 10  # progress is judged over this many iterations, since single ones vary

_TRUSTED = (0.2, 4.0)  # interpolate to a minimum within these multiples of the step
_PATIENCE = 3  # trials on one line after which any improvement will do
_MAX_TRIALS = 12  # the step has then shrunk a thousandfold at least

STATE = np.dtype(
    [
        *[(name, np.float64) for name in ("tol", "loss", "step", "slope")],
        *[(name, np.float64) for name in ("length", "curvature", "steepness")],
        *[(name, np.int64) for name in ("max_iter", "n_iter", "n_trials", "status")],
        *[(name, np.int64) for name in ("improved", "estimated", "restarted", "block")],
    ]
)

part = register_jitable(_nrt=False, error_model="numpy", fastmath=REORDER)


class Vectors(NamedTuple):
    """The optimiser's vectors, each with an entry for every weight."""

    trial: Any
    trial_gradient: Any
    best: Any
    best_gradient: Any
    origin: Any
    origin_gradient: Any
    direction: Any
    mobility: Any  # the inverse of a diagonal preconditioner


@part
def advance(state: Any, vectors: Vectors, curve: np.ndarray, loss: float) -> None:
    """Take in the loss and gradient at the trial point, and choose the next one."""
    is_first, is_better = state.loss == np.inf, loss < state.loss
    if is_better:
        state.loss, state.improved = loss, True
        _copy(vectors.trial, vectors.best)
        _copy(vectors.trial_gradient, vectors.best_gradient)
    if is_first:
        curve[0] = loss
    state.n_trials += 1
    rise = _dot(vectors.trial_gradient, vectors.direction) - state.slope
    ratio = -state.slope / rise if rise > 0 else np.inf  # the minimum, in steps
    is_near = is_better and _TRUSTED[0] < ratio < _TRUSTED[1]
    is_stuck = state.n_trials >= (2 if state.estimated else _MAX_TRIALS)
    if is_first or (is_stuck and not state.improved):
        if state.restarted:  # rounding hides any further descent
            state.status = CONVERGED
        _turn(state, vectors, 1.0, True)
    elif is_better and not is_near and state.n_trials < _PATIENCE:
        state.step *= min(max(ratio, 0.1), _TRUSTED[1])
    elif state.improved:
        _record(state, vectors, curve)
        if rise > 0:
            measured = rise / (state.step * state.length)
            state.curvature = np.sqrt(state.curvature * measured)
        _turn(state, vectors, ratio if is_near else 1.0, False)
    else:
        state.step *= min(max(ratio, 0.1), 0.5)
    step = vectors.trial.dtype.type(state.step)
    for i in range(len(vectors.trial)):
        vectors.trial[i] = vectors.origin[i] + step * vectors.direction[i]


@part
def _record(state: Any, vectors: Vectors, curve: np.ndarray) -> None:
    """Count an iteration, and apply the stopping rule."""
    state.n_iter += 1
    curve[state.n_iter] = state.loss
    gain = (
        curve[state.n_iter - WINDOW] - state.loss if state.n_iter >= WINDOW else np.inf
    )
    steep = 0
    for slope in vectors.best_gradient:
        steep += abs(slope) > state.tol
    if steep == 0 or gain < 2 * WINDOW * state.tol * state.loss:
        state.status = CONVERGED
    elif state.n_iter == state.max_iter:
        state.status = EXHAUSTED


@part
def _turn(state: Any, vectors: Vectors, ratio: float, restart: bool) -> None:
    """Move the origin `ratio` of the way to the best point and pick a direction."""
    origin, gradient = vectors.origin, vectors.origin_gradient
    direction, mobility = vectors.direction, vectors.mobility
    real = origin.dtype.type
    beyond = real(ratio - 1)
    steepness = overlap = carried = real(0)
    for i in range(len(origin)):
        old, new = gradient[i], vectors.best_gradient[i]
        gradient[i] = new = new + beyond * (new - old)
        steepness += mobility[i] * new * new
        overlap += mobility[i] * new * old
        carried += direction[i] * new
    beta = real(max((steepness - overlap) / state.steepness, 0))
    if restart or not beta * carried < 0.99 * steepness:  # else it would not descend
        beta = real(0)
    length = real(0)
    for i in range(len(origin)):
        origin[i] = vectors.best[i] + beyond * (vectors.best[i] - origin[i])
        direction[i] = beta * direction[i] - mobility[i] * gradient[i]
        length += direction[i] * direction[i] / mobility[i]
    state.steepness, state.length = steepness, length
    state.slope = beta * carried - steepness
    # The curvature along one direction is the best guess at the next one's.
    state.step = -state.slope / (state.curvature * length)
    state.estimated, state.restarted = ratio != 1, restart
    state.n_trials, state.improved = 0, False
    if not state.step > 0:  # the gradient is zero
        state.status = CONVERGED


@part
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@part
def _dot(a: np.ndarray, b: np.ndarray) -> float:
    total = a.dtype.type(0)
    for i in range(len(a)):
        total += a[i] * b[i]
    return total
