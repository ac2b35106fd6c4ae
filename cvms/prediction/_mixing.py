"""Ask a model about rows whose cells come from different rows."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from cvms.prediction._predictions import Predictions, Responses
from cvms.preprocessing import Table, as_grid


def recombined(X: Any, sources: np.ndarray) -> Any:
    """Return rows whose cell in column j is that of the row ``sources[:, j]``."""
    if isinstance(X, Table):
        sources = X.rows[sources]
        return replace(
            X,
            numbers=np.take_along_axis(X.numbers, sources[:, X.is_number], axis=0),
            codes=np.take_along_axis(X.codes, sources.T[~X.is_number], axis=1),
            rows=np.arange(len(sources)),
        )
    grid = as_grid(X)
    if isinstance(grid, np.ndarray):
        return np.take_along_axis(grid, sources, axis=0)
    columns = {
        j: values.iloc[sources[:, j]].reset_index(drop=True)
        for j, (_, values) in enumerate(grid.items())
    }
    return pd.DataFrame(columns).set_axis(grid.columns, axis=1)


def stacked(top: Any, rows: np.ndarray, bottom: Any) -> Any:
    """Return some `rows` of one table and then all of another, with its columns."""
    if isinstance(top, Table):
        rows, offsets = top.rows[rows], np.array(list(map(len, top.levels)), np.int32)
        return replace(
            top,
            numbers=np.vstack([top.numbers[rows], bottom.numbers]),
            codes=np.hstack([top.codes[:, rows], bottom.codes + offsets[:, None]]),
            levels=[a + b for a, b in zip(top.levels, bottom.levels, strict=True)],
            rows=np.arange(len(rows) + len(bottom.rows)),
        )
    grid = as_grid(top)
    if isinstance(grid, np.ndarray):
        return np.vstack([grid[rows], bottom])
    if set(grid) >= set(getattr(bottom, "columns", [None])):
        grid = grid[bottom.columns]
    bottom = pd.DataFrame(bottom).set_axis(grid.columns, axis=1)
    both = pd.concat([grid.iloc[rows], bottom], ignore_index=True)
    return both.astype(dict.fromkeys(grid.select_dtypes("category"), "category"))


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
    return mixed_predictions(model, X, sources.reshape(-1, n_columns), classes)


def mixed_predictions(
    model: BaseEstimator, X: Any, sources: np.ndarray, classes: np.ndarray | None
) -> Predictions:
    """Predict the rows that `recombined` makes."""
    mixed = recombined(X, sources)
    return Responses(model, lambda: mixed, classes).predictions(len(sources))
