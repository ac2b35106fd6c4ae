"""Run a trained network, to get its outputs' values before their activation."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from cvms.network._blocks import (
    DenseBlocks,
    Inputs,
    Selection,
    any_order,
    block_size,
    empty_blocks,
    fill,
    pack,
    unusable_values,
)
from cvms.network._layout import FIRST_UNIT, N_UNITS, Layout
from cvms.network._objective import VALUES, Network, forward, new_network
from cvms.network._simd import entry

_CHUNK_SCORES = 2**15  # they stay in cache while the caller finishes them
_CHUNK_WORK = 10**10  # weights x rows, after which Ctrl-C gets a turn


def score_chunks(
    X: Any, layout: Layout, activation: str, weights: np.ndarray
) -> Iterator[np.ndarray]:
    """Yield float64 scores for one run of rows after another.

    They are rows x outputs in Fortran order, so that NumPy too works along the rows.
    """
    (n_rows, n_features), dtype = X.shape, weights.dtype
    n_outputs = int(layout.layers[-1, N_UNITS])
    if isinstance(X, Inputs):
        yield _packed_scores(X.astype(dtype), layout, activation, weights)
        return
    chunk = max(min(_CHUNK_SCORES // n_outputs, _CHUNK_WORK // layout.n_weights), 1)
    for start in range(0, n_rows, chunk):
        selection = Selection.unchanged(start, min(start + chunk, n_rows), n_features)
        if sparse.issparse(X):
            yield _packed_scores(pack(X, selection, dtype), layout, activation, weights)
        else:
            yield _dense_scores(X, selection, layout, activation, weights)


def _packed_scores(
    inputs: Inputs, layout: Layout, activation: str, weights: np.ndarray
) -> np.ndarray:
    out = np.empty((layout.layers[-1, N_UNITS], inputs.shape[0]))
    network = new_network(layout, activation, inputs)
    if not _run(network, weights, inputs.blocks, out, 0):
        raise ValueError(
            "X is too large to compute with. Rescale it, as TablePreprocessor does."
        )
    return out.T


def _dense_scores(
    X: np.ndarray,
    selection: Selection,
    layout: Layout,
    activation: str,
    weights: np.ndarray,
) -> np.ndarray:
    out = np.empty((layout.layers[-1, N_UNITS], len(selection.rows)))
    room = empty_blocks(block_size(len(selection.rows)), X.shape[1], weights.dtype)
    inputs = Inputs(room, X.shape[1])
    network = new_network(layout, activation, inputs)
    if not _pack_and_run(
        network, weights, any_order(X), selection, room, inputs.blocks, out
    ):
        raise unusable_values(X)
    return out.T


@entry
def _run(
    network: Network, weights: np.ndarray, inputs: Any, out: np.ndarray, skip: int
) -> bool:
    """Write the scores from row `skip` of `out` on, and say whether all are finite."""
    size, first = network.units.shape[2], network.layers[-1, FIRST_UNIT]
    magnitude = 0.0
    for start in range(0, inputs.n_rows, size):
        forward(network, weights, inputs, start // size)
        for unit in range(len(out)):
            rows = out[unit, skip + start : skip + start + size]
            for row in range(len(rows)):
                rows[row] = value = network.units[VALUES, first + unit, row]
                magnitude += abs(value)
    return magnitude < np.inf


@entry
def _pack_and_run(
    network: Network,
    weights: np.ndarray,
    source: np.ndarray,
    selection: Selection,
    room: DenseBlocks,
    inputs: DenseBlocks,
    out: np.ndarray,
) -> bool:
    """Pass the rows through one block, of which `inputs` is the read-only view."""
    is_finite = True
    for skip in range(0, len(selection.rows), room.n_rows):
        is_finite &= fill(source, selection, skip, room)
        is_finite &= _run(network, weights, inputs, out, skip)
    return is_finite
