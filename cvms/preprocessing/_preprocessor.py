"""The scikit-learn transformer around the two encoders."""

import re
import warnings
from itertools import compress
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.preprocessing import MaxAbsScaler
from sklearn.utils import Tags, check_scalar
from sklearn.utils.validation import check_is_fitted

from cvms.preprocessing._categories import CategoryEncoder
from cvms.preprocessing._numbers import NumberEncoder
from cvms.preprocessing._table import Table, as_grid, as_table

_IDENTIFIER = re.compile(
    r"(?i:(.*[\W_])?id|id[\W_].*|index|row|unnamed: 0)|.*[a-z]I[Dd]|"
)


class TablePreprocessor(TransformerMixin, BaseEstimator):
    """Turn a raw table into numbers that a network can learn from.

    Numbers and dates are centred, scaled and smoothly squashed into (-3, 3); a missing
    one takes the centre and sets a flag. Text, categories and booleans are one-hot
    coded, with missing as a level, rare levels pooled and unseen ones accepted.
    Constant and empty columns give no feature, and nor do identifiers: text that never
    repeats, or whole numbers that never repeat under a name such as ``id``.

    It takes NumPy arrays and pandas and polars frames, whose columns it matches by
    name. A sparse matrix stays sparse, and is only scaled into [-1, 1].

    Parameters
    ----------
    n_steps : int or "auto", default="auto"
        Further features for each number: smooth steps between its quantiles, with
        which a small network can bend it. "auto" gives 4, and fades them out between
        1,000 and 2,000 rows, or 25,000 and 50,000 numbers.
    min_count : int, default=2
        Levels seen fewer times than this are pooled.
    max_levels : int, default=100
        In each column, levels beyond this many of the commonest are pooled.

    Attributes
    ----------
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if the columns had names.

    Examples
    --------
    >>> import pandas as pd
    >>> from cvms import TablePreprocessor
    >>> frame = pd.DataFrame({"age": [20, 30, None, 40], "pet": list("cdcd")})
    >>> encoder = TablePreprocessor(n_steps=0).set_output(transform="pandas")
    >>> encoder.fit_transform(frame).round(1)
       age  age_missing  pet_d
    0 -1.1          0.0   -0.7
    1  0.0          0.0    0.7
    2  0.0          1.0   -0.7
    3  1.1          0.0    0.7
    """

    def __init__(
        self, *, n_steps: int | str = "auto", min_count: int = 2, max_levels: int = 100
    ) -> None:
        self.n_steps = n_steps
        self.min_count = min_count
        self.max_levels = max_levels

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn each column's encoding from `X`; `y` is ignored."""
        if self.n_steps != "auto":
            check_scalar(self.n_steps, "n_steps", Integral, min_val=0, max_val=100)
        check_scalar(self.min_count, "min_count", Integral, min_val=1)
        check_scalar(self.max_levels, "max_levels", Integral, min_val=1)
        self.__dict__.pop("feature_names_in_", None)
        self._scaler = MaxAbsScaler().fit(X) if sparse.issparse(X) else None
        if self._scaler is not None:
            self.n_features_in_ = X.shape[1]
            return self

        table = X if isinstance(X, Table) else as_table(X)
        self._columns = table.columns or []
        self._is_number, self._words = table.is_number, table.words
        self._numbers = NumberEncoder(table, _identifiers(table), self.n_steps)
        self._categories = CategoryEncoder(table, self.min_count, self.max_levels)
        self.n_features_in_ = len(table.is_number)
        if table.columns and all(isinstance(name, str) for name in table.columns):
            self.feature_names_in_ = np.array(table.columns, dtype=object)
        return self

    def transform(self, X: Any) -> Any:
        """Return the features as float32, shape (n_rows, n_features)."""
        check_is_fitted(self)
        return self._encode(X)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fit to `X` and return its features, reading it only once."""
        table = X if isinstance(X, Table) or sparse.issparse(X) else as_table(X)
        return self.fit(table)._encode(table)

    def _encode(self, X: Any) -> Any:
        if self._scaler is not None:
            return self._scaler.transform(X)
        table = X if isinstance(X, Table) else self._read(X)
        n_numbers, n_categories = len(self._numbers), len(self._categories)
        # Features by rows, as a network wants them; with none, it learns the prior.
        out = np.zeros((max(n_numbers + n_categories, 1), len(table.rows)), np.float32)
        if n_numbers:
            self._numbers.write(table, out[:n_numbers])
        if n_categories:
            self._categories.write(table, out[n_numbers:])
        return out.T

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the features' names, built from `input_features` or the columns'."""
        check_is_fitted(self)
        fitted = getattr(self, "feature_names_in_", None)
        names = fitted if input_features is None else input_features
        if names is None:
            names = [f"x{j}" for j in range(self.n_features_in_)]
        if fitted is not None and list(names) != list(fitted):
            raise ValueError("input_features is not equal to feature_names_in_.")
        if len(names) != self.n_features_in_:
            raise ValueError(
                f"input_features should have length equal to {self.n_features_in_}."
            )
        if self._scaler is None:
            numbers = self._numbers.names(list(compress(names, self._is_number)))
            categories = self._categories.names(list(compress(names, ~self._is_number)))
            names = numbers + categories or ["constant"]
        return np.array(names, dtype=object)

    def _read(self, X: Any) -> Table:
        """Read new rows as the training rows were read."""
        grid = as_grid(X.toarray() if sparse.issparse(X) else X)
        if self._columns and isinstance(grid, pd.DataFrame):
            grid = self._in_fitted_order(grid)
        if grid.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {grid.shape[1]} features, but TablePreprocessor is expecting "
                f"{self.n_features_in_} features as input."
            )
        table = as_table(grid, self._is_number)
        if any(table.words):
            self._report_new_words(table)
        return table

    def _in_fitted_order(self, frame: pd.DataFrame) -> pd.DataFrame:
        if list(frame.columns) == self._columns:
            return frame
        missing = [name for name in self._columns if name not in frame.columns]
        if missing and hasattr(self, "feature_names_in_"):
            raise ValueError(
                "The feature names should match those that were passed during fit, "
                f"but X lacks {', '.join(map(repr, missing))}."
            )
        return frame if missing else frame[self._columns]

    def _report_new_words(self, table: Table) -> None:
        """Refuse a word among true numbers; among text, it is one more stray."""
        names = list(compress(table.names, self._is_number))
        for j in np.unique(self._numbers.columns):
            if new := (table.words[j] or frozenset()) - (self._words[j] or frozenset()):
                found = (
                    f"Column {names[j]!r} held numbers or dates in training, but now "
                    f"holds {min(new)!r}"
                )
                if self._words[j] is None:
                    raise ValueError(f"{found}; correct it or leave it empty.")
                warnings.warn(f"{found}, which counts as missing.", stacklevel=4)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


def _identifiers(table: Table) -> np.ndarray:
    """Mark row numbers, which give away the labels of a file sorted by class."""
    marks = np.zeros(table.numbers.shape[1], dtype=bool)
    for j, name in enumerate(compress(table.columns or [], table.is_number)):
        if _IDENTIFIER.fullmatch(str(name)):
            values = table.numbers[table.rows, j]
            marks[j] = (values % 1 == 0).all() and len(np.unique(values)) == len(values)
    return marks
