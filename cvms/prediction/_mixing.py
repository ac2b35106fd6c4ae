"""Ask a model about rows whose cells come from different rows."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from cvms.prediction._predictions import Predictions, Responses
from cvms.preprocessing import as_grid


def recombined(X: Any, sources: np.ndarray) -> np.ndarray | pd.DataFrame:
    """Return rows whose cell in column j is that of the row ``sources[:, j]``."""
    grid = as_grid(X)
    if isinstance(grid, np.ndarray):
        return np.take_along_axis(grid, sources, axis=0)
    columns = {
        j: values.iloc[sources[:, j]].reset_index(drop=True)
        for j, (_, values) in enumerate(grid.items())
    }
    return pd.DataFrame(columns).set_axis(grid.columns, axis=1)


def shuffled_predictions(
    model: BaseEstimator,
    X: Any,
    rows: np.ndarray,
    donors: np.ndarray,
    classes: np.ndarray | None,
) -> Predictions:
    """Predict `rows` as they are, then with each column in turn from its `donors`."""
    n_columns = len(donors)
    sources = np.tile(rows[:, None], (1 + n_columns, 1, n_columns))
    sources[1 + np.arange(n_columns), :, np.arange(n_columns)] = donors
    mixed = recombined(X, sources.reshape(-1, n_columns))
    return Responses(model, lambda: mixed, classes).predictions(len(mixed))
