"""Starting weights, and conversion between the data's units and training's."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from cvms.network._engine import Layout, layout_of
from cvms.network._training_set import TrainingSet


def random_weights(widths: tuple[int, ...], activation: str, random_state: Any) -> Any:
    """Draw from Glorot's uniform distribution."""
    # A Generator is seeded twenty times faster than a RandomState.
    is_seed = isinstance(random_state, int | np.integer)
    source = (np.random.default_rng if is_seed else check_random_state)(random_state)
    layout = layout_of(widths)
    weights = source.uniform(-1, 1, layout.n_weights)
    factor = 2 if activation == "logistic" else 6
    for matrix in layout.split(weights):
        matrix *= (factor / (sum(matrix.shape) - 1)) ** 0.5
    return weights


def to_data_units(weights: np.ndarray, layout: Layout, data: TrainingSet) -> list:
    """Return each layer's matrix, changed to take raw features and give raw targets."""
    weights = weights.astype(np.float64)
    matrices = layout.split(weights)
    first, last = matrices[0], matrices[-1]
    first[:-1] *= data.features.gain[:, None]
    first[-1] -= _project(data.features.mean, first[:-1])
    if data.outputs is not None:
        last /= data.outputs.gain
        last[-1] += data.outputs.mean
    return layout.split(weights.astype(data.coef_dtype, copy=False))


def to_training_units(weights: np.ndarray, layout: Layout, data: TrainingSet) -> Any:
    """Undo `to_data_units` on flat weights."""
    weights = weights.astype(np.float64)
    matrices = layout.split(weights)
    first, last = matrices[0], matrices[-1]
    if data.outputs is not None:
        last[-1] -= data.outputs.mean
        last *= np.nan_to_num(data.outputs.gain, posinf=0)  # a constant target
    first[-1] += _project(data.features.mean, first[:-1])
    first[:-1] /= data.features.gain[:, None]
    return weights


def _project(vector: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    # Not `@`: BLAS may round differently with the number of threads.
    return np.einsum("i,ij->j", vector, matrix)
