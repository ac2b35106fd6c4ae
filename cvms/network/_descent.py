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
from cvms.network._simd import Array, Value, Variable, along, part, vectorized, where

RUNNING, CONVERGED, EXHAUSTED = range(3)
WINDOW = 10  # progress is judged over this many iterations, since single ones vary

_FLAT = 0.1  # times tol: weak decay pulls on the starting noise about this hard
_STALLED = 50  # times tol: a gain this small in a window changes no held-out loss
_TRUSTED = (0.2, 4.0)  # interpolate to a minimum within these multiples of the step
# A step is at most this share of the weights' norm. Longer ones would saturate the
# units on data that can be separated, and such a network predicts worse.
_REACH = 0.3
_PATIENCE = 3  # trials on one line after which any improvement will do
_MAX_TRIALS = 12  # the step has then shrunk a thousandfold at least

_FIELDS = [
    ("loss", float),  # the lowest so far
    ("steepness", float),  # the origin's gradient times its preconditioned self
    ("curvature", float),  # along the last line, relative to the preconditioner
    ("tol", float),
    ("null_loss", float),  # of a constant prediction
    ("least_stake", float),  # a lower loss counts as this when progress is judged
    ("max_iter", int),
    ("n_iter", int),
    ("status", int),
    ("step", float),  # from the origin to the trial, in directions
    ("longest", float),  # the step that this line may not exceed
    ("slope", float),  # at the origin, along the direction
    ("length", float),  # of the direction, squared, in the preconditioner's metric
    ("n_trials", int),  # on this line
    ("improved", bool),  # on this line
    ("estimated", bool),  # whether the origin's gradient was interpolated
    ("restarted", bool),  # whether this line began afresh from the best point
    ("block", int),  # for the caller: the next block of the pass
    ("next_refresh", int),  # for the caller: when the preconditioner is due
]
_STATE = np.dtype(_FIELDS, align=True)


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


def new_state(
    max_iter: int, tol: float, null_loss: float, least_stake: float
) -> np.ndarray:
    """Return an array of one record, whose other fields start at zero."""
    start = np.inf, 1, 1, tol, null_loss, least_stake, min(max_iter, 2**62)
    return np.array([start + (0,) * (len(_FIELDS) - len(start))], _STATE)


@part
def advance(
    state: Any, vectors: Vectors, metric: Curvature, curve: np.ndarray, loss: float
) -> None:
    """Take in the loss and gradient at the trial point, and choose the next one."""
    is_first, is_better = state.loss == np.inf, loss < state.loss
    if is_better:
        state.loss, state.improved = loss, True
        _keep_trial(vectors)
    state.n_trials += 1
    rise = _dot(vectors.trial_gradient, vectors.direction) - state.slope
    ratio = -state.slope / rise if rise > 0 else np.inf  # the minimum, in steps
    ratio = min(ratio, state.longest / state.step)
    is_near = is_better and not is_first and _TRUSTED[0] < ratio < _TRUSTED[1]
    is_stuck = state.n_trials >= (2 if state.estimated else _MAX_TRIALS)
    restart = is_first or (is_stuck and not state.improved)
    try_again = is_better and not is_near and state.n_trials < _PATIENCE
    if restart or (state.improved and not try_again):
        if is_first:
            curve[0] = loss
        elif not restart:
            n_steep = _count_steep(vectors.best_gradient, _FLAT * state.tol)
            _record(state, curve, n_steep)
            if rise > 0:
                state.curvature = rise / (state.step * state.length)
        elif state.restarted:  # rounding hides any further descent
            state.status = CONVERGED
        _turn(state, vectors, metric, ratio - 1 if is_near else 0.0, restart)
    else:
        state.step *= min(max(ratio, 0.1), _TRUSTED[1] if is_better else 0.5)
    _place_trial(vectors, state.step)


@part
def _record(state: Any, curve: np.ndarray, n_steep: float) -> None:
    """Count an iteration, and apply the stopping rule."""
    state.n_iter += 1
    curve[state.n_iter] = state.loss
    gain = (
        curve[state.n_iter - WINDOW] - state.loss if state.n_iter >= WINDOW else np.inf
    )
    # Weighed against what is explained too, a plateau at the start is not the end.
    stake = min(max(state.loss, state.least_stake), state.null_loss - state.loss)
    if n_steep == 0 or gain < _STALLED * state.tol * stake:
        state.status = CONVERGED
    elif state.n_iter == state.max_iter:
        state.status = EXHAUSTED


@part
def _turn(
    state: Any, vectors: Vectors, metric: Curvature, beyond: float, restart: bool
) -> None:
    """Start a new line at the best point, or `beyond` times the last step past it."""
    gradient, direction = vectors.origin_gradient, vectors.direction
    _move_origin(vectors, beyond)
    precondition(metric, gradient, vectors.preconditioned)
    steepness = _dot(gradient, vectors.preconditioned)
    carried = _dot(gradient, direction)
    beta = max(_dot(vectors.change, vectors.preconditioned) / state.steepness, 0.0)
    if restart or not beta * carried < 0.99 * steepness:  # else it would not descend
        beta = 0.0
    _redirect(vectors, beta)

    length = beta * (beta * state.length - 2 * carried) + steepness
    state.steepness, state.length = steepness, max(length, steepness / 100)
    state.slope = beta * carried - steepness
    size = max(_dot(vectors.origin, vectors.origin), 1.0)
    state.longest = _REACH * np.sqrt(size / _dot(direction, direction))
    # The curvature along one line is the best guess at the next one's.
    state.step = min(-state.slope / (state.curvature * state.length), state.longest)
    state.n_trials, state.improved = 0, False
    state.estimated, state.restarted = beyond != 0, restart
    if not steepness > 0:
        state.status = CONVERGED


@vectorized
def _keep_trial(vectors: Vectors) -> None:
    for i in along(vectors.trial):
        vectors.best[i] = vectors.trial[i]
        vectors.best_gradient[i] = vectors.trial_gradient[i]


@vectorized
def _move_origin(vectors: Vectors, beyond: Value) -> None:
    """Move to the best point, and on by this multiple of the way there."""
    for i in along(vectors.origin):
        point, gradient = vectors.best[i], vectors.best_gradient[i]
        vectors.origin[i] = point + (point - vectors.origin[i]) * beyond
        gradient += (gradient - vectors.origin_gradient[i]) * beyond
        vectors.change[i] = gradient - vectors.origin_gradient[i]
        vectors.origin_gradient[i] = gradient


@vectorized
def _redirect(vectors: Vectors, beta: Value) -> None:
    for i in along(vectors.direction):
        vectors.direction[i] = vectors.direction[i] * beta - vectors.preconditioned[i]


@vectorized
def _place_trial(vectors: Vectors, step: Value) -> None:
    for i in along(vectors.trial):
        vectors.trial[i] = vectors.origin[i] + vectors.direction[i] * step


@vectorized
def _dot(a: Array, b: Array) -> Value:
    total = Variable(a.zeros())
    for i in along(a):
        total.add(a[i] * b[i])
    return total.sum()


@vectorized
def _count_steep(gradient: Array, tol: Value) -> Value:
    count = Variable(gradient.zeros())
    for i in along(gradient):
        count.add(where(abs(gradient[i]) > tol, count.like(1), 0))
    return count.sum()
