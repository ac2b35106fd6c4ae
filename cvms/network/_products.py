"""The matrix products of one layer on one block of rows.

A block is laid out units x rows, so a vector holds one unit's values in neighbouring
rows and even a layer of two units fills every lane. Weights are inputs x units.
"""

from collections.abc import Iterator
from itertools import product

from cvms.network._blocks import SparseRows
from cvms.network._simd import TILE, Array, Value, Variable, lane_sums, loop

_UNIT_TILES = (4, 2, 1)


def multiply(
    weights: Array,
    inputs: Array,
    out: Array,
    names: Array | None = None,
    n_vectors: int = TILE,
) -> None:
    """Compute `out = weights[names].T @ inputs`; without names, use every weight."""
    n_units, n_rows = out.shape
    offsets = range(0, n_vectors * out.lanes, out.lanes)
    for row in loop(0, n_rows, offsets.stop):
        for units in _tiles(n_units, _UNIT_TILES):
            sums = [[Variable(out.zeros()) for _ in offsets] for _ in units]
            for source in loop(0, inputs.shape[0]):
                vectors = [inputs[source, row + offset] for offset in offsets]
                name = names.item(source) if names else source
                for unit, totals in zip(units, sums, strict=True):
                    weight = vectors[0].like(weights.item(name, unit))
                    for total, vector in zip(totals, vectors, strict=True):
                        total.add(vector * weight)
            for unit, totals in zip(units, sums, strict=True):
                for offset, total in zip(offsets, totals, strict=True):
                    out[unit, row + offset] = total


def accumulate(
    inputs: Array, deltas: Array, gradient: Array, names: Array | None = None
) -> None:
    """Compute `gradient[names] += inputs @ deltas.T`.

    Named inputs are a block of the data, so the next block is fetched meanwhile.
    """
    n_units, n_rows = deltas.shape
    ahead = Variable(inputs.shape[0] * n_rows)
    for sources in _tiles(inputs.shape[0], (TILE, 1)):
        for units in _tiles(n_units, _UNIT_TILES):
            pairs = list(product(sources, units))
            totals = [Variable(deltas.zeros()) for _ in pairs]
            for row in loop(0, n_rows, deltas.lanes):
                for total, (source, unit) in zip(totals, pairs, strict=True):
                    total.add(inputs[source, row] * deltas[unit, row])
                if names:
                    inputs.prefetch(ahead)
                    ahead.add(inputs.lanes)
            sums, width = lane_sums([*totals]), len(units)
            for i, source in enumerate(sources):
                share = sums.shuffled(sums, range(i * width, (i + 1) * width))
                corner = names.item(source) if names else source, units[0]
                gradient[corner] = gradient.read(corner, width) + share


def multiply_sparse(weights: Array, inputs: SparseRows, out: Array) -> None:
    """Do as `multiply`, with units along the lanes and the intercepts implied."""
    n_units, n_rows = out.shape
    for row in loop(0, n_rows):
        for unit, size in runs(n_units):
            total = Variable(weights.read((weights.shape[0] - 1, unit), size))
            for column, value in _entries(inputs, row):
                total.add(weights.read((column, unit), size) * value)
            for lane in range(size):
                out.put((unit + lane, row), total.lane(unit.like(lane)))


def accumulate_sparse(inputs: SparseRows, deltas: Array, gradient: Array) -> None:
    """Do as `accumulate`, with units along the lanes and the intercepts implied."""
    n_units, n_rows = deltas.shape
    for row in loop(0, n_rows):
        for unit, size in runs(n_units):
            intercepts = gradient.shape[0] - 1, unit
            delta = total = gradient.read(intercepts, size)
            for lane in range(size):
                delta = delta.with_lane(unit.like(lane), deltas.item(unit + lane, row))
            gradient[intercepts] = total + delta
            for column, value in _entries(inputs, row):
                gradient[column, unit] = (
                    gradient.read((column, unit), size) + delta * value
                )


def runs(count: Value) -> Iterator[tuple[Value, int]]:
    """Cover `range(count)` exactly with vectors; yield each one's start and lanes."""
    for indices in _tiles(count, (16, 4, 2, 1)):
        yield indices[0], len(indices)


def _entries(matrix: SparseRows, row: Value) -> Iterator[tuple[Value, Value]]:
    for entry in loop(matrix.indptr.item(row), matrix.indptr.item(row + 1)):
        yield matrix.indices.item(entry), matrix.data.item(entry)


def _tiles(count: Value, widths: tuple[int, ...]) -> Iterator[list[Value]]:
    """Cover `range(count)` with runs of indices, each as wide as still fits."""
    start = count.like(0)
    for width in widths:
        stop = count - count % width
        for first in loop(start, stop, width):
            yield [first + i for i in range(width)]
        start = stop
