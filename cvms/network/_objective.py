"""The forward pass, the loss and backpropagation, on one block of rows.

All three run on a block while it is in cache, so a fit needs no memory per row.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from llvmlite import ir

from cvms.network import _products as products
from cvms.network._blocks import SparseRows
from cvms.network._functions import exp, log, tanh
from cvms.network._simd import (
    TILE,
    Array,
    Value,
    Variable,
    lane_sums,
    loop,
    maximum,
    minimum,
    vectorized,
    when,
    where,
)

# Each activation, and its derivative in terms of its output.
ACTIVATIONS: dict[str, tuple[Callable, Callable]] = {
    "identity": (lambda z: z, lambda a: a.like(1)),
    "logistic": (lambda z: 1 / (1 + exp(-z)), lambda a: a * (1 - a)),
    "relu": (lambda z: maximum(z, 0), lambda a: where(a > 0, a.like(1), 0)),
    "tanh": (tanh, lambda a: 1 - a * a),
}
OUTPUTS = ("identity", "logistic", "softmax")


class Network(NamedTuple):
    """A network's shape, and room for its units' values on one block."""

    layers: Any  # per layer: inputs with the constant, units, first weight, first unit
    activation: Any  # a position in ACTIVATIONS
    values: Any  # (units, rows); a row of ones follows each layer


class _Block:
    """Views of one block of rows, layer by layer."""

    def __init__(self, network: Network, inputs: Any, index: Value) -> None:
        self.network, self.last = network, network.layers.shape[0] - 1
        size, strip = network.values.shape[1], TILE * network.values.lanes
        padded = inputs.n_rows - index * size + (strip - 1)
        self.n_rows = minimum(padded - padded % strip, size)
        if isinstance(inputs, SparseRows):
            indptr = inputs.indptr.window(index * size, self.n_rows + 1)
            rows = inputs._replace(indptr=indptr)
            self.multiply = partial(products.multiply_sparse, inputs=rows)
            self.accumulate = partial(products.accumulate_sparse, rows)
        else:
            first = inputs.starts.item(index)
            count = inputs.starts.item(index + 1) - first
            columns = inputs.data.window(first, count, self.n_rows)
            names = inputs.names.window(first, count)
            self.multiply = partial(products.multiply, inputs=columns, names=names)
            self.accumulate = partial(products.accumulate, columns, names=names)

    def matrix(self, flat: Array, layer: Value | int) -> Array:
        n_inputs, n_units, first = (
            self.network.layers.item(layer, i) for i in range(3)
        )
        return flat.matrix(first, n_inputs, n_units)

    def units(self, array: Array, layer: Value | int, extra: int = 0) -> Array:
        n_units, first = (self.network.layers.item(layer, i) for i in (1, 3))
        return array.window(first, n_units + extra, self.n_rows)


@vectorized
def forward(network: Network, weights: Array, inputs: Any, index: Value) -> None:
    """Fill `network.values`, stopping short of the output activation."""
    block, values = _Block(network, inputs, index), network.values
    block.multiply(block.matrix(weights, 0), out=block.units(values, 0))
    for layer in loop(0, block.last):
        _activate(network.activation, block.units(values, layer))
        products.multiply(
            block.matrix(weights, layer + 1),
            block.units(values, layer, extra=1),
            block.units(values, layer + 1),
        )


@vectorized
def backward(
    network: Network,
    weights: Array,
    inputs: Any,
    index: Value,
    targets: Array,
    output: Value,
    deltas: Array,
    gradient: Array,
    loss: Array,
) -> None:
    """After `forward`, add the block's loss and gradient to the running sums."""
    block, values = _Block(network, inputs, index), network.values
    total = Variable(values.zeros())
    for code, add_loss in enumerate((_squared_error, _binary_entropy, _cross_entropy)):
        with when(output.equals(code)):
            scores, errors = (block.units(a, block.last) for a in (values, deltas))
            add_loss(scores, targets.part(index), errors, total)
    wide = total.to_real(ir.VectorType(loss.element, total.lanes))
    loss[0] = loss.read(0, 1) + lane_sums([wide])

    for step in loop(0, block.last):
        layer = block.last - step
        above, below = block.units(deltas, layer), block.units(deltas, layer - 1)
        sources = block.units(values, layer - 1, extra=1)
        products.accumulate(sources, above, block.matrix(gradient, layer))
        products.multiply(block.matrix(weights, layer).transposed(), above, below)
        _differentiate(network.activation, sources, below)
    block.accumulate(block.units(deltas, 0), block.matrix(gradient, 0))


def _activate(activation: Value, values: Array) -> None:
    for code, (function, _) in enumerate(ACTIVATIONS.values()):
        with when(activation.equals(code)):
            for unit in loop(0, values.shape[0]):
                for row in loop(0, values.shape[1], values.lanes):
                    values[unit, row] = function(values[unit, row])


def _differentiate(activation: Value, values: Array, deltas: Array) -> None:
    for code, (_, derivative) in enumerate(ACTIVATIONS.values()):
        with when(activation.equals(code)):
            for unit in loop(0, deltas.shape[0]):
                for row in loop(0, deltas.shape[1], deltas.lanes):
                    deltas[unit, row] *= derivative(values[unit, row])


# In `targets`, the rows' weights come first and what to predict follows.


def _squared_error(
    scores: Array, targets: Array, deltas: Array, loss: Variable
) -> None:
    for unit in loop(0, scores.shape[0]):
        for row in loop(0, scores.shape[1], scores.lanes):
            error = scores[unit, row] - targets[unit + 1, row]
            deltas[unit, row] = delta = targets[0, row] * error
            loss.add(delta * error * 0.5)


def _binary_entropy(
    scores: Array, targets: Array, deltas: Array, loss: Variable
) -> None:
    for unit in loop(0, scores.shape[0]):
        for row in loop(0, scores.shape[1], scores.lanes):
            weight, sign = targets[0, row], 1 - 2 * targets[unit + 1, row]
            against = sign * scores[unit, row]  # the log odds of the wrong answer
            odds = exp(minimum(against, -against))
            wrong = where(against < 0, odds, 1) / (1 + odds)
            deltas[unit, row] = weight * sign * wrong
            loss.add(weight * (maximum(against, 0) + log(1 + odds)))


def _cross_entropy(
    scores: Array, targets: Array, deltas: Array, loss: Variable
) -> None:
    n_classes, n_rows = scores.shape
    for row in loop(0, n_rows, scores.lanes):
        weight, label = targets[0, row], targets[1, row]
        top, total = Variable(scores[0, row]), Variable(scores.zeros())
        for unit in loop(1, n_classes):
            top.set(maximum(scores[unit, row], top))
        for unit in loop(0, n_classes):
            deltas[unit, row] = odds = exp(scores[unit, row] - top)
            total.add(odds)
        share = weight / total
        loss.add(weight * log(total))
        for unit in loop(0, n_classes):
            hit = where(label.equals(unit.to_real(scores.element)), weight, 0)
            deltas[unit, row] = deltas[unit, row] * share - hit
            loss.add(hit * (top - scores[unit, row]))
