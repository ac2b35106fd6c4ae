"""Train a network on a training set."""

from typing import NamedTuple

import numpy as np

from cvms.network._blocks import aligned
from cvms.network._curvature import Curvature, new_curvature, observe, refresh
from cvms.network._descent import CONVERGED, RUNNING, Vectors, advance, new_state
from cvms.network._layout import N_UNITS, Layout
from cvms.network._objective import (
    OUTPUTS,
    Network,
    Objective,
    backward,
    begin_pass,
    end_pass,
    forward,
    new_network,
)
from cvms.network._simd import entry, part
from cvms.network._training_set import TrainingSet

# Python, and so Ctrl-C, gets a turn after this many weights x rows: about 0.1 s.
_WORK_PER_CALL = 10**9
# The preconditioner is renewed at doubling intervals, up to this many iterations.
_REFRESH_EVERY = 12
# When progress is judged, a log loss counts as at least this: with few rows and little
# decay, a small one is overfitted already. More of either lowers the floor.
_LEAST_STAKE, _FEW_ROWS, _LITTLE_DECAY = 0.35, 3000, 0.3
_SQUARED_ERROR = OUTPUTS.index("identity")


class Result(NamedTuple):
    """A trained network's weights, and the loss at the start and after each step."""

    weights: np.ndarray
    curve: list[float]
    converged: bool


def train(
    data: TrainingSet,
    layout: Layout,
    activation: str,
    start: np.ndarray,
    alpha: float,
    max_iter: int,
    tol: float,
) -> Result:
    """Minimise the objective over weights that apply to the scaled data."""
    # Zeros fill the vectors out, so that loops over them have no scalar remainder.
    shape = len(Vectors._fields) + 2, -(-layout.n_weights // 64) * 64
    penalties, weights, *rows = aligned(shape, data.inputs.dtype)
    vectors = Vectors(*rows)
    vectors.trial[: len(start)] = start
    decay = float(alpha) / data.total_weight
    decays = decay * data.features.gain**2  # of the weights on the scaled features
    for layer, matrix in enumerate(layout.split(penalties)):
        matrix[:-1] = decay if layer else decays[:, None]

    network = new_network(layout, activation, data.inputs)
    output, loss = OUTPUTS.index(data.out_activation), np.zeros(1)
    objective = Objective(
        data.inputs.blocks, data.targets, output, data.centres, penalties, weights, loss
    )
    curvature = new_curvature(layout, data, decay, decays)
    state = new_state(max_iter, tol, *_stakes(data, layout, alpha))
    row_work = layout.n_weights + 100  # the loss costs about as much as that many
    budget = max(_WORK_PER_CALL // (row_work * data.inputs.block_size), 1)
    curve, status = np.empty(256), RUNNING
    while status == RUNNING:
        status, n_iter = _descend(
            network, objective, curvature, state, vectors, curve, budget
        )
        if n_iter + 1 == len(curve):
            curve = np.resize(curve, 2 * len(curve))
    if not np.isfinite(curve[0]):
        raise ValueError(
            "The loss overflows at the start; lower alpha or turn warm_start off."
        )
    best = vectors.best[: layout.n_weights]
    return Result(best, curve[: n_iter + 1].tolist(), status == CONVERGED)


def _stakes(data: TrainingSet, layout: Layout, alpha: float) -> tuple[float, float]:
    """Return the two losses against which the optimiser judges its progress."""
    if len(layout.layers) == 1:  # there is one minimum: go until the gradient vanishes
        return 0, 0
    if data.out_activation == "identity":
        return data.null_loss, 0
    freedom = min(_FEW_ROWS / data.inputs.shape[0], 1) / (1 + alpha / _LITTLE_DECAY)
    return data.null_loss, _LEAST_STAKE * freedom


@entry
def _descend(
    network: Network,
    objective: Objective,
    curvature: Curvature,
    states: np.ndarray,
    vectors: Vectors,
    curve: np.ndarray,
    budget: int,
) -> tuple[int, int]:
    """Train for at most `budget` blocks; return the status and iterations done."""
    state, n_blocks = states[0], len(objective.targets)
    trial, gradient = vectors.trial, vectors.trial_gradient
    stride = max(int(np.sqrt(n_blocks / 2)), 1)  # curvature needs only a sample
    for _ in range(budget):
        is_due = state.n_iter >= state.next_refresh
        if state.block == 0:
            begin_pass(network, objective, trial, gradient)
        forward(network, objective.weights, objective.inputs, state.block)
        backward(network, objective, state.block, gradient)
        if is_due and state.block % stride == state.n_iter % stride:
            is_first = state.block < stride
            observe(network, objective.inputs, state.block, curvature.moments, is_first)
        state.block = (state.block + 1) % n_blocks
        if state.block > 0:
            continue
        loss = end_pass(network, objective, trial, gradient)
        if is_due and loss < state.loss:
            refresh(curvature, _output_curvature(network, objective))
            state.next_refresh += min(state.n_iter + 1, _REFRESH_EVERY)
        advance(state, vectors, curvature, curve, loss)
        if state.status != RUNNING or state.n_iter + 1 == len(curve):
            break
    return state.status, state.n_iter


@part
def _output_curvature(network: Network, objective: Objective) -> float:
    """Return the mean loss's second derivative in the scores, summed over outputs."""
    if objective.output == _SQUARED_ERROR:
        return float(network.layers[-1, N_UNITS])
    return objective.loss[0] / objective.inputs.n_rows  # log loss is of that order
