"""A preconditioner from Kronecker factors of each layer's curvature.

A layer's Hessian is roughly the Kronecker product of two small matrices: the second
moments of its inputs and those of its deltas. Their inverses, applied on either side
of the layer's gradient, undo the correlation between units that slows conjugate
gradient most. Only units within a group are correlated, and the features not at all,
so the cost stays linear in the number of weights.
"""

from typing import Any, NamedTuple

import numpy as np

from cvms.network._blocks import aligned
from cvms.network._layout import FIRST_UNIT, N_INPUTS, N_UNITS, Layout
from cvms.network._objective import DELTAS, VALUES, Block, Network, layer_matrix
from cvms.network._products import accumulate, multiply, runs
from cvms.network._simd import Array, Value, loop, minimum, part, vectorized, when
from cvms.network._training_set import TrainingSet

GROUP = 32

# Shares of a factor's mean diagonal that are added to it: the factors are rough.
_VALUE_DAMPING, _DELTA_DAMPING = 0.3, 0.05
# Without decay, directions that the data hardly constrain would take huge steps.
_LEAST_ALPHA = 0.01


class Curvature(NamedTuple):
    """The factors. Each unit has a row: its entries for the units of its group."""

    layers: Any
    moments: Any  # (2, units, GROUP), of values and of deltas, summed over rows
    inverses: Any  # the same shape
    variances: Any  # of the features
    decays: Any  # the features' penalties
    feature_inverses: Any  # with one more entry, for the constant
    scratch: Any  # (2, GROUP, GROUP)
    exact: Any  # (GROUP, GROUP) in float64, which keeps an inverse positive definite
    decay: float
    n_rows: int


def new_curvature(
    layout: Layout, data: TrainingSet, decay: float, decays: np.ndarray
) -> Curvature:
    """Allocate the factors, which `observe` and `refresh` then fill."""
    dtype = data.inputs.dtype
    moments, inverses = aligned((2, 2, layout.n_units, GROUP), dtype)
    return Curvature(
        layers=layout.layers,
        moments=moments,
        inverses=inverses,
        variances=data.variances,
        decays=decays,
        feature_inverses=np.zeros(len(decays) + 1, dtype),
        scratch=aligned((2, GROUP, GROUP), dtype),
        exact=np.zeros((GROUP, GROUP)),
        decay=decay,
        n_rows=data.inputs.shape[0],
    )


@vectorized
def observe(
    network: Network, inputs: Any, index: Value, moments: Array, anew: Value
) -> None:
    """After `backward`, add the block's values and deltas to their moments."""
    block = Block(network, inputs, index)
    for side in loop(0, moments.shape[0]):
        with when(anew):
            for unit in loop(0, moments.shape[1]):
                for column in range(0, GROUP, moments.lanes):
                    moments[side, unit, column] = moments.zeros()
        # The output units' values feed no layer, and the constants have no deltas.
        for layer in loop(0, block.last + side):
            units = block.units(side, layer, extra=1 - side)
            first = network.layers.item(layer, FIRST_UNIT)
            for start, size in _groups(units.shape[0]):
                group = units.window(start, size, block.n_rows)
                sums = moments.part(side).window(first + start, size, size)
                accumulate(group, group, sums)


@part
def refresh(curvature: Curvature, output_curvature: float) -> None:
    """Damp and invert the moments, given the loss's curvature in the outputs."""
    layers = curvature.layers
    # Squared deltas have the curvature's shape but not its size.
    outputs = _trace(curvature, DELTAS, layers[-1, FIRST_UNIT], layers[-1, N_UNITS])
    for layer in range(len(layers)):
        _refresh_layer(curvature, layer, output_curvature / max(outputs, 1e-30))


@part
def _refresh_layer(curvature: Curvature, layer: int, delta_scale: float) -> None:
    layers = curvature.layers
    n_inputs, source = layers[layer, N_INPUTS], layers[layer - 1, FIRST_UNIT]
    n_units, first = layers[layer, N_UNITS], layers[layer, FIRST_UNIT]
    value_scale = value_size = 0.0  # a factor's size is its mean diagonal
    if layer == 0:
        for variance in curvature.variances:
            value_size += variance / (n_inputs - 1)
    else:  # the constant's square has counted the rows
        constant = n_inputs - 1
        value_scale = 1 / curvature.moments[VALUES, source + constant, constant % GROUP]
        value_size = (
            value_scale * _trace(curvature, VALUES, source, n_inputs) / n_inputs
        )
    value_size = max(value_size, 1e-20)
    delta_size = delta_scale * _trace(curvature, DELTAS, first, n_units) / n_units
    delta_size = max(delta_size, 1e-12)

    # The two factors' ridges multiply to the penalty's curvature.
    least = _LEAST_ALPHA * value_size / curvature.n_rows
    ridge = np.sqrt((curvature.decay + least) * delta_size / value_size)
    ridge = min(ridge, delta_size) + _DELTA_DAMPING * delta_size
    _invert(curvature, DELTAS, first, n_units, delta_scale, ridge, ridge)
    floor = least / ridge + _VALUE_DAMPING * value_size
    value_ridge = floor + curvature.decay / ridge
    # However strong the decay, the outputs' intercepts must stay free to move.
    last_ridge = floor if layer == len(layers) - 1 else value_ridge
    if layer == 0:
        for i in range(n_inputs - 1):
            size = curvature.variances[i] + floor + curvature.decays[i] / ridge
            curvature.feature_inverses[i] = 1 / size
        curvature.feature_inverses[-1] = 1 / (1 + last_ridge)
    else:
        _invert(
            curvature, VALUES, source, n_inputs, value_scale, value_ridge, last_ridge
        )


@vectorized
def precondition(curvature: Curvature, gradient: Array, out: Array) -> None:
    """Multiply each layer's gradient by its two inverse factors."""
    layers, scratch = curvature.layers, curvature.scratch
    values, deltas = (curvature.inverses.part(side) for side in (VALUES, DELTAS))
    for layer in loop(0, layers.shape[0]):
        source, target = (layer_matrix(layers, flat, layer) for flat in (gradient, out))
        for left, width in _groups(source.shape[1]):
            padded = width + (out.lanes - 1)
            padded -= padded % out.lanes
            right_factor = deltas.window(
                layers.item(layer, FIRST_UNIT) + left, width, padded
            )
            for top, height in _groups(source.shape[0]):
                half, whole = (
                    scratch.part(i).window(0, height, padded) for i in (0, 1)
                )
                tile = source.window((top, left), height, width)
                multiply(tile.transposed(), right_factor, half, n_vectors=1)
                with when(layer.equals(0)):
                    _scale(half, curvature.feature_inverses.window(top, height), whole)
                with when(layer > 0):
                    first = layers.item(layer - 1, FIRST_UNIT) + top
                    left_factor = values.window(first, height, height)
                    multiply(left_factor, half, whole, n_vectors=1)
                for column, size in runs(width):
                    for row in loop(0, height):
                        target[top + row, left + column] = whole.read(
                            (row, column), size
                        )


def _groups(count: Value) -> Any:
    for start in loop(0, count, GROUP):
        yield start, minimum(count - start, GROUP)


def _scale(matrix: Array, factors: Array, out: Array) -> None:
    for column in loop(0, matrix.shape[1], matrix.lanes):
        for row in loop(0, matrix.shape[0]):
            out[row, column] = matrix[row, column] * factors.item(row)


@part
def _trace(curvature: Curvature, side: int, first: int, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += curvature.moments[side, first + i, i % GROUP]
    return total


@part
def _invert(
    curvature: Curvature,
    side: int,
    first: int,
    count: int,
    scale: float,
    ridge: float,
    last_ridge: float,
) -> None:
    """Invert each group's scaled moments, with a ridge, by Gauss-Jordan elimination."""
    matrix = curvature.exact
    for start in range(0, count, GROUP):
        size = min(count - start, GROUP)
        for i in range(size):
            for j in range(GROUP):
                matrix[i, j] = scale * curvature.moments[side, first + start + i, j]
            matrix[i, i] += last_ridge if start + i == count - 1 else ridge
        _eliminate(matrix, size)
        for i in range(size):
            for j in range(GROUP):
                curvature.inverses[side, first + start + i, j] = matrix[i, j]


@vectorized
def _eliminate(matrix: Array, size: Value) -> None:
    columns = range(0, GROUP, matrix.lanes)
    for pivot in loop(0, size):
        reciprocal = 1 / matrix.item(pivot, pivot)
        matrix.put((pivot, pivot), reciprocal.like(1))
        pivot_row = [matrix[pivot, column] * reciprocal for column in columns]
        for row in loop(0, size):
            factor = matrix.item(row, pivot)
            for column, vector in zip(columns, pivot_row, strict=True):
                matrix[row, column] -= vector * factor
            matrix.put((row, pivot), -factor * reciprocal)
        for column, vector in zip(columns, pivot_row, strict=True):
            matrix[pivot, column] = vector
