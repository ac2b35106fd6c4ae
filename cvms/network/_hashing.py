"""Pseudo-random bits from SplitMix64, to identify rows and to draw weights."""

from typing import Any

import numpy as np

from cvms._compile import kernel


@kernel()
def hash_dense(X: np.ndarray, keys: np.ndarray) -> None:
    """Add 64 bits to each row's key, which in practice only equal rows share."""
    for row in range(len(X)):
        key = keys[row]
        for column in range(X.shape[1]):
            key += _hash_cell(X[row, column], column)
        keys[row] = key


@kernel()
def hash_sparse(
    data: np.ndarray, indices: np.ndarray, indptr: np.ndarray, keys: np.ndarray
) -> None:
    """Do as `hash_dense` for a CSR matrix."""
    for row in range(len(keys)):
        for entry in range(indptr[row], indptr[row + 1]):
            keys[row] += _hash_cell(data[entry], indices[entry])


@kernel()
def draw_weights(layers: np.ndarray, factor: float, seed: Any, out: np.ndarray) -> None:
    """Fill each layer uniformly, within sqrt(factor / (inputs + units)) of zero."""
    for layer in range(len(layers)):
        n_inputs, n_units, first, _ = layers[layer]
        bound = np.sqrt(factor / (n_inputs - 1 + n_units))
        for i in range(first, first + n_inputs * n_units):
            out[i] = bound * (_mix(seed, i + 1) / 2.0**63 - 1)


@kernel()
def _hash_cell(value: float, column: int) -> Any:
    return _mix(np.float64(value).view(np.uint64), column) * np.uint64(value != 0)


@kernel()
def _mix(seed: Any, position: int) -> Any:
    bits = seed + np.uint64(position) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))
