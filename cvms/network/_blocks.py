"""Lay rows out in the blocks that the kernels read."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from cvms._compile import REORDER, kernel
from cvms.network._simd import TILE, VECTOR_BYTES

# Long enough to repay summing across lanes, short enough to stay near the core.
_BLOCK_ROWS = 192


class DenseBlocks(NamedTuple):
    """Blocks of features x rows, without the features that are zero in the block."""

    data: Any  # (features kept in all blocks, rows in a block)
    names: Any  # the feature in each row of `data`; a block ends with a constant one
    starts: Any  # where each block begins in `data`
    n_rows: Any


class SparseRows(NamedTuple):
    """A CSR matrix, padded with empty rows to whole blocks."""

    data: Any
    indices: Any
    indptr: Any
    n_rows: Any


class Inputs:
    """Rows packed for a network, as `prepare_inputs` returns them; read-only."""

    def __init__(self, blocks: DenseBlocks | SparseRows, n_features: int) -> None:
        self.blocks = blocks._make([*map(read_only, blocks[:-1]), blocks.n_rows])
        self.shape = (blocks.n_rows, n_features)
        self.dtype = blocks.data.dtype
        self.block_size = block_size(blocks.n_rows)

    def __reduce__(self) -> tuple:
        return Inputs, (self.blocks, self.shape[1])

    def astype(self, dtype: Any) -> "Inputs":
        """Return the same rows in a wider type."""
        blocks = self.blocks._replace(data=self.blocks.data.astype(dtype))
        return Inputs(blocks, self.shape[1])


def block_size(n_rows: int) -> int:
    """Return the rows in a block: whole tiles in either precision."""
    strip = TILE * VECTOR_BYTES // 4
    return min(_BLOCK_ROWS, -(-n_rows // strip) * strip)


def aligned_zeros(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Return zeros whose vectors do not straddle cache lines."""
    memory = np.zeros(math.prod(shape) * dtype.itemsize + VECTOR_BYTES, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % VECTOR_BYTES)


def read_only(array: np.ndarray) -> np.ndarray:
    """Return a view that cannot be written, so that kernels see one type of array."""
    view = np.asarray(array).view()
    view.setflags(write=False)
    return view


def pack(
    X: Any, rows: np.ndarray, shift: np.ndarray, gain: np.ndarray, dtype: np.dtype
) -> Inputs:
    """Pack `(X[rows] - shift) * gain`; a sparse matrix is not shifted."""
    size = block_size(len(rows))
    n_blocks, n_features = -(-len(rows) // size), X.shape[1]
    if sparse.issparse(X):
        part = X[rows]
        data = (part.data * gain[part.indices]).astype(dtype)
        indptr = np.full(n_blocks * size + 1, part.nnz, np.int64)
        indptr[: len(rows) + 1] = part.indptr
        indices = part.indices.astype(np.int32, copy=False)
        blocks: Any = SparseRows(data, indices, indptr, len(rows))
        is_finite = np.isfinite(data).all()
    else:
        # Pages that stay unwritten, as where features are left out, take no memory.
        data = aligned_zeros((n_blocks * (n_features + 1), size), dtype)
        names, starts = np.empty(len(data), np.int32), np.empty(n_blocks + 1, np.int64)
        is_finite = _fill(read_only(X), rows, shift, gain, data, names, starts)
        blocks = DenseBlocks(data[: starts[-1]], names[: starts[-1]], starts, len(rows))
    if not is_finite:
        raise unusable_values(X)
    return Inputs(blocks, n_features)


def pack_targets(columns: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Turn (rows, columns) into (blocks, columns, rows in a block), padded with 0."""
    size = block_size(len(columns))
    padded = np.zeros((-(-len(columns) // size), size, columns.shape[1]), dtype)
    padded.reshape(-1, columns.shape[1])[: len(columns)] = columns
    return np.ascontiguousarray(padded.transpose(0, 2, 1))


def unusable_values(X: Any) -> ValueError:
    """Return the error for a matrix that made the arithmetic NaN or infinite."""
    values = X.data if sparse.issparse(X) else X
    worst = int(np.argmax(np.abs(values)))  # the first NaN, if there is one
    value = values.flat[worst]
    column = X.indices[worst] if sparse.issparse(X) else worst % X.shape[1]
    if np.isnan(value):
        advice = "Fill in missing values first, for example with TablePreprocessor."
        return ValueError(f"X contains NaN in column {column}. {advice}")
    if np.isinf(value):
        advice = "Replace it with a finite value."
        return ValueError(f"X contains infinity in column {column}. {advice}")
    return ValueError(
        f"X contains {value:.3g} in column {column}, too large to compute with. "
        "Rescale it, for example with TablePreprocessor."
    )


@kernel(fastmath=REORDER)
def _fill(
    X: np.ndarray,
    rows: np.ndarray,
    shift: np.ndarray,
    gain: np.ndarray,
    data: np.ndarray,
    names: np.ndarray,
    starts: np.ndarray,
) -> bool:
    """Write the dense blocks, and say whether every value is finite."""
    n_features, size = X.shape[1], data.shape[1]
    kept, magnitude = 0, 0.0
    for block in range(len(starts) - 1):
        starts[block] = kept
        members = rows[block * size : (block + 1) * size]
        for feature in range(n_features):
            origin, factor = shift[feature], gain[feature]
            for i in range(len(members)):
                data[kept, i] = (X[members[i], feature] - origin) * factor
            for i in range(len(members), size):
                data[kept, i] = 0
            total = 0.0
            for i in range(size):
                total += abs(data[kept, i])
            names[kept] = feature
            kept += total != 0
            magnitude += total
        for i in range(size):
            data[kept, i] = 1
        names[kept] = n_features
        kept += 1
    starts[-1] = kept
    return magnitude < np.inf
