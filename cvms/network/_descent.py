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

from cvms.network._curvature import Curvature, precondition
from cvms.network._simd import part

RUNNING, CONVERGED, EXHAUSTED = range(3)
WINDOW = 10  # progress is judged over this many iterations, since single ones vary

_STALLED = 50  # times tol: a gain this small in a window changes no held-out loss
_TRUSTED = (0.2, 4.0)  # interpolate to a minimum within these multiples of the step
_PATIENCE = 3  # trials on one line after which any improvement will do
_MAX_TRIALS = 12  # the step has then shrunk a thousandfold at least

_STATE = np.dtype(
    [
        ("loss", float),  # the lowest so far
        ("steepness", float),  # the origin's gradient times its preconditioned self
        ("curvature", float),  # along the last line, relative to the preconditioner
        ("tol", float),
        ("null_loss", float),  # of a constant prediction
        ("max_iter", int),
        ("n_iter", int),
        ("status", int),
        ("step", float),  # from the origin to the trial, in directions
        ("slope", float),  # at the origin, along the direction
        ("length", float),  # of the direction, squared, in the preconditioner's metric
        ("n_trials", int),  # on this line
        ("improved", bool),  # on this line
        ("estimated", bool),  # whether the origin's gradient was interpolated
        ("restarted", bool),  # whether this line began afresh from the best point
        ("block", int),  # for the caller: the next block of the pass
        ("next_refresh", int),  # for the caller: when the preconditioner is due
    ],
    align=True,
)


class Vectors(NamedTuple):
    """The optimiser's vectors, each with an entry for every weight."""

    trial: Any
    trial_gradient: Any
    best: Any
    best_gradient: Any
    origin: Any
    origin_gradient: Any
    direction: Any
    preconditioned: Any  # the origin's gradient, preconditioned
    change: Any  # in the origin's gradient, since the previous origin


def new_state(max_iter: int, tol: float, null_loss: float) -> np.ndarray:
    """Return an array of one record, whose other fields start at zero."""
    start = np.inf, 1, 1, tol, null_loss, min(max_iter, 2**62)
    return np.array([start + (0,) * (len(_STATE) - len(start))], _STATE)


@part
def advance(
    state: Any, vectors: Vectors, metric: Curvature, curve: np.ndarray, loss: float
) -> None:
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
        _turn(state, vectors, metric, 1.0, True)
    elif is_better and not is_near and state.n_trials < _PATIENCE:
        state.step *= min(max(ratio, 0.1), _TRUSTED[1])
    elif state.improved:
        _record(state, vectors, curve)
        if rise > 0:
            state.curvature = rise / (state.step * state.length)
        _turn(state, vectors, metric, ratio if is_near else 1.0, False)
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
    n_steep = 0
    for slope in vectors.best_gradient:
        n_steep += abs(slope) > state.tol
    gain = (
        curve[state.n_iter - WINDOW] - state.loss if state.n_iter >= WINDOW else np.inf
    )
    # Weighed against what is explained too, a plateau at the start is not the end.
    stake = min(state.loss, state.null_loss - state.loss)
    if n_steep == 0 or gain < _STALLED * state.tol * stake:
        state.status = CONVERGED
    elif state.n_iter == state.max_iter:
        state.status = EXHAUSTED


@part
def _turn(
    state: Any, vectors: Vectors, metric: Curvature, ratio: float, restart: bool
) -> None:
    """Move the origin `ratio` of the way to the best point and pick a direction."""
    origin, gradient = vectors.origin, vectors.origin_gradient
    direction, preconditioned = vectors.direction, vectors.preconditioned
    real = origin.dtype.type
    beyond = real(ratio - 1)
    for i in range(len(origin)):
        origin[i] = vectors.best[i] + beyond * (vectors.best[i] - origin[i])
    for i in range(len(origin)):
        new = vectors.best_gradient[i]
        new += beyond * (new - gradient[i])
        vectors.change[i], gradient[i] = new - gradient[i], new
    precondition(metric, gradient, preconditioned)
    steepness, carried = _dot(gradient, preconditioned), _dot(gradient, direction)
    beta = real(max(_dot(vectors.change, preconditioned) / state.steepness, 0))
    if restart or not beta * carried < 0.99 * steepness:  # else it would not descend
        beta = real(0)
    for i in range(len(origin)):
        direction[i] = beta * direction[i] - preconditioned[i]
    # The direction's squared length in the preconditioner's metric follows by recursion.
    length = beta * (beta * state.length - 2 * carried) + steepness
    state.steepness, state.length = steepness, max(length, steepness / 100)
    state.slope = beta * carried - steepness
    # The curvature along one direction is the best guess at the next one's.
    state.step = -state.slope / (state.curvature * state.length)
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
