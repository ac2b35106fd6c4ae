"""Starting weights, and conversion between the data's units and training's."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from cvms.network._hashing import draw_weights
from cvms.network._layout import FIRST_WEIGHT, Layout
from cvms.network._training_set import TrainingSet


def random_weights(
    layout: Layout, activation: str, alpha: float, random_state: Any
) -> np.ndarray:
    """Draw from Glorot's uniform distribution."""
    seed = random_state  # seeding a NumPy generator would take as long as a small fit
    if not isinstance(seed, int | np.integer):
        seed = check_random_state(random_state).randint(2**31 - 1)
    weights = np.empty(layout.n_weights)
    factor = 2.0 if activation == "logistic" else 6.0
    draw_weights(layout.layers, factor, np.uint64(int(seed) % 2**64), weights)
    # Only decay makes a network forget its random start. Without it, a fainter start
    # leaves less noise in the predictions; with it, a bold one trains faster.
    weights[layout.layers[-1, FIRST_WEIGHT] :] *= min(0.1 + 10 * alpha, 1)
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
        last *= np.where(
            data.outputs.gain < 1e299, data.outputs.gain, 0
        )  # or y is constant
    first[-1] += _project(data.features.mean, first[:-1])
    first[:-1] /= data.features.gain[:, None]
    return weights


def _project(vector: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    # Not `@`: BLAS may round differently with the number of threads.
    return np.einsum("i,ij->j", vector, matrix)
