"""Train a network on a training set, and run it on packed rows."""

import zlib
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cvms._compile import REORDER, kernel
from cvms.network._blocks import Inputs, aligned_empty
from cvms.network._descent import CONVERGED, RUNNING, STATE, Vectors, advance, part
from cvms.network._objective import ACTIVATIONS, OUTPUTS, Network, backward, forward
from cvms.network._training_set import TrainingSet

# Python, and so Ctrl-C, gets a turn after this many weights x rows: about 0.1 s.
_WORK_PER_CALL = 10**9
# Typical curvature of the mean loss per unit variance of an input.
_CURVATURE = 0.05


class Layout(NamedTuple):
    """Where each layer lies in the flat weights: inputs x units, intercepts last."""

    layers: np.ndarray  # see `Network`
    n_weights: int
    n_values: int

    def split(self, flat: np.ndarray) -> list[np.ndarray]:
        """Return a view of each layer's matrix."""
        return [
            flat[first : first + n_inputs * n_units].reshape(n_inputs, n_units)
            for n_inputs, n_units, first, _ in self.layers.tolist()
        ]


class Result(NamedTuple):
    """A trained network's weights, and the loss at the start and after each step."""

    weights: np.ndarray
    curve: list[float]
    converged: bool


class _Objective(NamedTuple):
    inputs: Any
    targets: Any
    output: int  # a position in OUTPUTS
    centres: Any
    penalties: Any  # for each weight
    weights: Any  # the trial point, as it applies to features that are not centred
    deltas: Any
    loss: Any  # one number: the sum over the blocks so far


@lru_cache(maxsize=256)
def layout_of(widths: tuple[int, ...]) -> Layout:
    """Lay out a network of these widths, from its inputs to its outputs."""
    layers, n_weights, n_values = [], 0, 0
    for n_inputs, n_units in pairwise(widths):
        layers.append((n_inputs + 1, n_units, n_weights, n_values))
        n_weights += (n_inputs + 1) * n_units
        n_values += n_units + 1
    return Layout(np.array(layers, np.int64), n_weights, n_values)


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
    network = _network(layout, activation, data.inputs)
    *rows, penalties, weights = np.zeros((10, layout.n_weights), data.inputs.dtype)
    vectors = Vectors(*rows)
    vectors.trial[:] = start
    decay = alpha / data.total_weight
    _weigh(
        layout.layers, data.features.gain, data.variances, decay, penalties, rows[-1]
    )
    objective = _Objective(
        data.inputs.blocks,
        data.targets,
        OUTPUTS.index(data.out_activation),
        data.centres,
        penalties,
        weights,
        aligned_empty(network.values.shape, weights.dtype),
        np.zeros(1),
    )
    states = np.zeros(1, STATE)
    state = states[0]
    state["loss"], state["curvature"], state["steepness"] = np.inf, 1, 1
    state["tol"], state["max_iter"] = tol, min(max_iter, 2**62)
    budget = max(_WORK_PER_CALL // (layout.n_weights * data.inputs.block_size), 1)
    curve = np.empty(256)
    while _descend(network, objective, states, vectors, curve, budget) == RUNNING:
        if state["n_iter"] + 1 == len(curve):
            curve = np.resize(curve, 2 * len(curve))
    losses = curve[: state["n_iter"] + 1].tolist()
    return Result(vectors.best, losses, bool(state["status"] == CONVERGED))


def scores(
    inputs: Inputs, layout: Layout, activation: str, weights: np.ndarray
) -> np.ndarray:
    """Return the output units' values before their activation, in float64."""
    out = np.empty((inputs.shape[0], layout.layers[-1, 1]))
    network = _network(layout, activation, inputs)
    if not _run(network, weights, inputs.blocks, out):
        raise ValueError(
            "The network's output overflowed: X is far outside the range that it was "
            "trained on. Rescale X, for example with TablePreprocessor."
        )
    return out


def _network(layout: Layout, activation: str, inputs: Inputs) -> Network:
    values = aligned_empty((layout.n_values, inputs.block_size), inputs.dtype)
    values.fill(1)
    return Network(layout.layers, list(ACTIVATIONS).index(activation), values)


@kernel()
def _weigh(
    layers: np.ndarray,
    gain: np.ndarray,
    variances: np.ndarray,
    decay: float,
    penalties: np.ndarray,
    mobility: np.ndarray,
) -> None:
    """Give each weight its penalty, and a mobility inverse to its likely curvature."""
    typical = 0.0
    for variance in variances:
        typical += variance / len(variances)
    for layer in range(len(layers)):
        n_inputs, n_units, first = layers[layer, 0], layers[layer, 1], layers[layer, 2]
        for source in range(n_inputs):
            penalty, variance = decay, 1.0
            if source == n_inputs - 1:
                penalty = 0.0
            elif layer == 0:
                penalty = decay * gain[source] ** 2
                variance = (variances[source] + typical) / 2
            ease = 1 / max(variance + penalty / _CURVATURE, 1e-12)
            for i in range(first + source * n_units, first + (source + 1) * n_units):
                penalties[i], mobility[i] = penalty, ease


@part
def _begin_pass(objective: _Objective, vectors: Vectors, n_units: int) -> None:
    """Move the centring of the features into the intercepts, and clear the sums."""
    weights, centres = objective.weights, objective.centres
    for i in range(len(weights)):
        weights[i], vectors.trial_gradient[i] = vectors.trial[i], 0
    intercepts = weights[len(centres) * n_units :]
    for feature in range(len(centres)):
        row = vectors.trial[feature * n_units :]
        for unit in range(n_units):
            intercepts[unit] -= centres[feature] * row[unit]
    objective.loss[0] = 0


@part
def _end_pass(objective: _Objective, vectors: Vectors, n_units: int) -> float:
    """Turn the sums over rows into the objective's gradient, and return its value."""
    gradient, centres = vectors.trial_gradient, objective.centres
    intercepts = gradient[len(centres) * n_units :]
    for feature in range(len(centres)):
        row = gradient[feature * n_units :]
        for unit in range(n_units):
            row[unit] -= centres[feature] * intercepts[unit]
    share, penalty = gradient.dtype.type(1 / objective.inputs.n_rows), 0.0
    for i in range(len(gradient)):
        pull = objective.penalties[i] * vectors.trial[i]
        gradient[i] = gradient[i] * share + pull
        penalty += pull * vectors.trial[i]
    return objective.loss[0] / objective.inputs.n_rows + penalty / 2


def _kernels(checksum: int) -> tuple[Any, Any]:
    """Define the kernels that take in code from this package's other files.

    Numba's disk cache watches only a kernel's own file and its closure, so the closure
    holds a checksum of the rest.
    """

    @kernel(_nrt=False)
    def descend(
        network: Network,
        objective: _Objective,
        states: np.ndarray,
        vectors: Vectors,
        curve: np.ndarray,
        budget: int,
    ) -> int:
        """Train for at most `budget` blocks, and return the optimiser's status."""
        _ = checksum
        inputs, targets, output, _, _, weights, deltas, loss = objective
        state, n_units = states[0], network.layers[0, 1]
        for _ in range(budget):
            if state.block == 0:
                _begin_pass(objective, vectors, n_units)
            place = network, weights, inputs, state.block
            forward(*place)
            backward(*place, targets, output, deltas, vectors.trial_gradient, loss)
            state.block = (state.block + 1) % len(targets)
            if state.block == 0:
                advance(state, vectors, curve, _end_pass(objective, vectors, n_units))
                if state.status != RUNNING or state.n_iter + 1 == len(curve):
                    break
        return state.status

    @kernel(_nrt=False, fastmath=REORDER)
    def run(
        network: Network, weights: np.ndarray, inputs: Any, out: np.ndarray
    ) -> bool:
        """Write the output units' values, and say whether they are all finite."""
        _ = checksum
        size, first, magnitude = network.values.shape[1], network.layers[-1, 3], 0.0
        for start in range(0, len(out), size):
            forward(network, weights, inputs, start // size)
            rows = out[start : start + size]
            for unit in range(out.shape[1]):
                for row in range(len(rows)):
                    rows[row, unit] = value = network.values[first + unit, row]
                    magnitude += abs(value)
        return magnitude < np.inf

    return descend, run


_sources = b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py"))))
_descend, _run = _kernels(zlib.crc32(_sources))
