"""Classical scaling from a small Krylov space, as the start of a descent."""

from functools import cache

import numpy as np
from numpy import uintp
from scipy.linalg.lapack import dsyevd

from cvms._compile import REORDER, kernel

_DEPTH = 6  # products with the matrix; the descent mends whatever error they leave
_LEAST_SIZE = 20  # so small problems, which have most local minima, start exactly


def classical_start(values: np.ndarray, n: int, n_components: int) -> np.ndarray:
    """Return Torgerson's map, (n_components, n), in time proportional to the pairs.

    `values` are condensed and have the mean 1, which stands in for the missing ones.
    """
    width = min(n_components, n - 1)
    size = n - 1 if n <= max(_LEAST_SIZE, _DEPTH * width) else _DEPTH * width
    basis, images = np.empty((2, size + 1, n))
    basis[0] = n**-0.5  # staying orthogonal to this does the double centring
    _multiply(values, basis, images, 0, 1)
    # Dealt by remoteness and not by position, so the order of objects does not matter.
    seeds = np.empty((size + 1, n))
    seeds[:, images[0].argsort()] = _noise(size + 1, n)
    for first in range(1, size + 1, width):
        last = min(first + width, size + 1)
        _extend(basis, images, seeds, first, last, width)
        _multiply(values, basis, images, first, last)
    roots, vectors, _ = dsyevd(basis[1:] @ images[1:].T)  # of -2 x the inner products
    x = np.zeros((n_components, n))
    # An axis with a root of the wrong sign is kept: a descent never leaves zeros.
    x[:width] = (vectors[:, :width] * np.sqrt(np.abs(roots[:width]) / 2)).T @ basis[1:]
    x *= np.copysign(1, (x * x * x).sum(axis=1, keepdims=True))
    return x


def _noise(rows: int, n: int) -> np.ndarray:
    return _fixed_noise((rows * n).bit_length())[: rows * n].reshape(rows, n)


@cache
def _fixed_noise(bits: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(2**bits)


@kernel(fastmath=REORDER)
def _multiply(
    values: np.ndarray, basis: np.ndarray, images: np.ndarray, first: int, last: int
) -> None:
    """Multiply some rows of `basis` by the matrix of squared values."""
    n, pair = uintp(basis.shape[1]), uintp(0)
    row = np.empty(basis.shape[1])
    images[first:last] = 0.0
    for i in range(basis.shape[1]):
        for j in range(uintp(i + 1), n):
            square = values[pair] * values[pair]
            row[j] = square if square == square else 1.0
            pair += uintp(1)
        for k in range(first, last):
            here, total = basis[k, i], 0.0
            for j in range(uintp(i + 1), n):
                images[k, j] += row[j] * here
                total += row[j] * basis[k, j]
            images[k, i] += total


@kernel(fastmath=REORDER)
def _extend(
    basis: np.ndarray,
    images: np.ndarray,
    seeds: np.ndarray,
    first: int,
    last: int,
    width: int,
) -> None:
    """Add the images of the previous block to an orthonormal basis."""
    n = basis.shape[1]
    for k in range(first, last):
        new = basis[k]
        source = images[k - width] if k > width else seeds[k]
        for j in range(n):
            # The trace of noise takes over once the images add no new direction.
            new[j] = source[j] + 1e-9 * seeds[k, j]
        for sweep in range(2 * k):  # a second round removes the rounding of the first
            old, overlap = basis[sweep % k], 0.0
            for j in range(n):
                overlap += new[j] * old[j]
            for j in range(n):
                new[j] -= overlap * old[j]
        length = 0.0
        for j in range(n):
            length += new[j] * new[j]
        for j in range(n):
            new[j] *= 1 / np.sqrt(length)
