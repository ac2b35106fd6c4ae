"""The scikit-learn transformer that learns what each column becomes."""

import re
import warnings
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import compress
from numbers import Integral
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.preprocessing import MaxAbsScaler
from sklearn.utils import Tags, check_array, check_scalar
from sklearn.utils.sparsefuncs import inplace_column_scale
from sklearn.utils.validation import check_is_fitted

from cvms._description import counted
from cvms._spelling import quoted
from cvms.preprocessing._columns import Meaning, is_measurement
from cvms.preprocessing._encoders import (
    CategoryEncoder,
    CycleEncoder,
    Features,
    NumberEncoder,
)
from cvms.preprocessing._roles import find_identifiers, least_count, named_columns
from cvms.preprocessing._table import Rows, Table, as_grid, as_table

_IDENTIFIER = re.compile(
    r"(?i:(.*[\W_])?id|id[\W_].*|index|row|unnamed: 0)|.*[a-z]I[Dd]|"
)
_UNUSED = {
    "counter": "numbers the rows",
    "unique": "its values do not repeat",
    "constant": "constant or empty",
}


class TablePreprocessor(TransformerMixin, BaseEstimator):
    """Turn a raw table into numbers that a network can learn from.

    Numbers and dates are centred, scaled and smoothly squashed into (-3, 3), with a
    further feature for a long tail; a missing one takes the centre and sets a flag.
    Dates and times also give their hour, weekday and season. Text such as ``76.5kg``,
    ``$1,234.50`` or ``31.01.2024`` is read as in a file, and new rows are read as the
    training rows were. Other text, categories and booleans are one-hot
    coded, with missing as a level, rare levels pooled and unseen ones accepted.
    Constant and empty columns give no feature, and nor do identifiers: text that hardly
    repeats, or a frame's column that numbers the rows.

    It takes NumPy arrays and pandas and polars frames, whose columns it matches by
    name. A sparse matrix stays sparse, and is only scaled into [-1, 1].

    Parameters
    ----------
    n_steps : int or "auto", default="auto"
        Further features for each number: smooth steps between its quantiles, with
        which a small network can bend it. "auto" gives 4, and fades them out between
        1,000 and 2,000 rows, or 25,000 and 50,000 numbers.
    min_count : int or "auto", default="auto"
        Levels seen fewer times than this are pooled, and a saved model does not hold
        them. "auto" is 5, or in a table of under 50 rows a tenth of them, at least 2.
    max_levels : int, default=100
        In each column, levels beyond this many of the commonest are pooled.
    keep : column name or list of them, optional
        Columns to use although they look like row numbers, such as the day of a trial.
    identifiers : list of column names, optional
        The columns to leave out as identifiers. By default `fit` finds them. A selector
        finds them once in the whole table, so that all its fits use the same columns.
    decimal : {".", ","}, optional
        The decimal mark of text such as ``1,234``, if no cell of its column shows it.
    dates : {"day-first", "month-first", "year-first"}, optional
        Likewise, how to read ``01/02/2024`` or ``21/05/10``.

    Attributes
    ----------
    columns_ : DataFrame
        What became of each column: its ``kind`` (number, date, time or text), how many
        ``features`` it gives, and a ``note`` on how it is read or why it gives none.
    unused_ : dict
        Why each column that gives no feature does not: "counter", "unique" (text that
        does not repeat) or "constant".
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
    >>> more = frame.assign(weight=["4kg", "6kg", "5kg", "9kg"], id=range(4))
    >>> encoder.fit(more).columns_
              kind  features                note
    column
    age     number         2
    pet       text         1
    weight  number         1            unit 'kg'
    id      number         0  numbers the rows
    """

    def __init__(
        self,
        *,
        n_steps: int | str = "auto",
        min_count: int | str = "auto",
        max_levels: int = 100,
        keep: Hashable | Sequence[Hashable] = None,
        identifiers: Sequence[Hashable] | None = None,
        decimal: str | None = None,
        dates: str | None = None,
    ) -> None:
        self.n_steps = n_steps
        self.min_count = min_count
        self.max_levels = max_levels
        self.keep = keep
        self.identifiers = identifiers
        self.decimal = decimal
        self.dates = dates

    def as_table(self, X: Rows, meanings: list[Meaning] | None = None) -> Table:
        """Return `X` as a table, under this decimal mark and order of dates."""
        return as_table(X, meanings, decimal=self.decimal, dates=self.dates)

    def fit(self, X: Rows, y: object = None) -> Self:
        """Learn each column's meaning and encoding from `X`; `y` is ignored."""
        if self.n_steps != "auto":
            check_scalar(self.n_steps, "n_steps", Integral, min_val=0, max_val=100)
        if self.min_count != "auto":
            check_scalar(self.min_count, "min_count", Integral, min_val=1)
        check_scalar(self.max_levels, "max_levels", Integral, min_val=1)
        self.__dict__.pop("feature_names_in_", None)
        self._scales = MaxAbsScaler().fit(X).scale_ if sparse.issparse(X) else None
        if self._scales is not None:
            self.n_features_in_ = X.shape[1]
            return self

        table = X if isinstance(X, Table) else self.as_table(X)
        self._names, self._meanings = table.columns or [], table.meanings
        self._strays = table.strays
        self._cycles = CycleEncoder.fit(table)
        identifiers = self.identifiers
        if identifiers is None:
            identifiers = find_identifiers(table, self.keep, self.min_count)
        identifiers = named_columns("identifiers", identifiers, table.names)
        skip = np.array([name in identifiers for name in table.names])
        self._counters = skip[table.is_number]
        self._numbers = NumberEncoder.fit(table, self._counters, self.n_steps)
        least = least_count(self.min_count, len(table.rows))
        self._categories = CategoryEncoder.fit(
            table, skip[~table.is_number], least, self.max_levels
        )
        self.n_features_in_ = len(table.meanings)
        if table.columns and all(isinstance(name, str) for name in table.columns):
            self.feature_names_in_ = np.array(table.columns, dtype=object)
        for j, strays in table.strays.items():
            _warn_of_strays(table.names[j], table.meanings[j], strays)
        for doubt in table.doubts:
            warnings.warn(doubt, stacklevel=2)
        return self

    def transform(self, X: Rows) -> np.ndarray | sparse.sparray:
        """Return the features as float32, shape (n_rows, n_features)."""
        check_is_fitted(self)
        return self._encode(X)

    def fit_transform(self, X: Rows, y: object = None) -> np.ndarray | sparse.sparray:
        """Fit to `X` and return its features, reading it only once."""
        table = X if isinstance(X, Table) or sparse.issparse(X) else self.as_table(X)
        return self.fit(table)._encode(table)

    def get_feature_names_out(
        self, input_features: Sequence[str] | None = None
    ) -> np.ndarray:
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
        features = [f"{names[j]}{suffix}" for j, suffix in self._features()]
        return np.array(features or ["constant"], dtype=object)

    @property
    def columns_(self) -> pd.DataFrame:
        """What became of each column."""
        check_is_fitted(self)
        if self._scales is not None:
            rows = [("number", 1, "")] * self.n_features_in_
            names: Sequence[Hashable] = range(len(rows))
        else:
            counts = Counter(j for j, _ in self._features())
            notes = list(map("; ".join, self._notes()))
            rows = [(m.kind, counts[j], notes[j]) for j, m in enumerate(self._meanings)]
            names = self._names or range(len(rows))
        index = pd.Index(names, name="column", tupleize_cols=False)
        return pd.DataFrame(rows, index, ["kind", "features", "note"])

    @property
    def unused_(self) -> dict[Hashable, str]:
        """Why each column that gives no feature does not."""
        check_is_fitted(self)
        return {
            self._names[j] if self._names else j: x for j, x in self._unused().items()
        }

    def levels(self, column: int) -> list[str]:
        """Return the values of a text column, given by position, that are known."""
        texts = self._positions()[1]
        common = self._categories.common[texts.index(column)] if column in texts else []
        return [*filter(None, common), *self._meanings[column].levels]

    def _positions(self) -> tuple[list[int], list[int]]:
        """Return where the number columns stand, and the category columns."""
        is_text = np.array([meaning.kind == "text" for meaning in self._meanings])
        return np.flatnonzero(~is_text).tolist(), np.flatnonzero(is_text).tolist()

    def _features(self) -> Features:
        if self._scales is not None:
            return [(j, "") for j in range(self.n_features_in_)]
        numbers, texts = self._positions()
        measured = self._numbers.features + self._cycles.features
        return [(numbers[j], suffix) for j, suffix in measured] + [
            (texts[j], suffix) for j, suffix in self._categories.features
        ]

    def _notes(self) -> list[list[str]]:
        notes = [meaning.habits() for meaning in self._meanings]
        for j, strays in self._strays.items():
            if strays:
                notes[j].append(f"{quoted(strays, 3)} read as missing")
        for j, size in zip(self._positions()[1], self._categories.n_rare, strict=True):
            if size:
                notes[j].append(f"{counted(size, 'rare level')} pooled")
        for j, reason in self._unused().items():
            notes[j].insert(0, _UNUSED[reason])
        return notes

    def _unused(self) -> dict[int, str]:
        if self._scales is not None:
            return {}
        numbers, texts = self._positions()
        reasons = dict.fromkeys(compress(numbers, self._counters), "counter")
        reasons |= dict.fromkeys(
            compress(texts, self._categories.rare_shares), "unique"
        )
        unused = set(range(self.n_features_in_)).difference(
            j for j, _ in self._features()
        )
        return {j: reasons.get(j, "constant") for j in sorted(unused)}

    def _encode(self, X: Rows) -> np.ndarray | sparse.sparray:
        if self._scales is not None:
            return self._scale(X, self._scales)
        table = X if isinstance(X, Table) else self._read(X)
        encoders: list[NumberEncoder | CycleEncoder | CategoryEncoder]
        encoders = [self._numbers, self._cycles, self._categories]
        # Features by rows, as a network wants them; with none, it learns the prior.
        shape = max(sum(map(len, encoders)), 1), len(table.rows)
        out, start = np.zeros(shape, np.float32), 0
        for encoder in filter(len, encoders):
            encoder.write(table, out[start : start + len(encoder)])
            start += len(encoder)
        return out.T

    def _scale(self, X: Rows, scales: np.ndarray) -> np.ndarray | sparse.sparray:
        checks = {"dtype": ["f8", "f4"], "ensure_all_finite": "allow-nan"}
        X = check_array(X, accept_sparse=["csr", "csc"], copy=True, **checks)
        self._check_width(X.shape[1])
        if not sparse.issparse(X):
            return np.divide(X, scales, out=X)
        inplace_column_scale(X, 1 / scales)
        return X

    def _check_width(self, n_columns: int) -> None:
        if n_columns != self.n_features_in_:
            raise ValueError(
                f"X has {n_columns} features, but TablePreprocessor is expecting "
                f"{self.n_features_in_} features as input."
            )

    def _read(self, X: Rows, *others: "TablePreprocessor") -> Table:
        """Read new rows as the training rows were read, here and by `others`."""
        grid = as_grid(X.toarray() if sparse.issparse(X) else X)
        if self._names and isinstance(grid, pd.DataFrame):
            grid = self._in_fitted_order(grid)
        self._check_width(grid.shape[1])
        (numbers, texts), meanings = self._positions(), list(self._meanings)
        for k, j in enumerate(texts):
            seen = dict.fromkeys(
                level
                for each in (self, *others)
                for level in (*each._categories.common[k], *each._meanings[j].levels)
            )
            meanings[j] = replace(meanings[j], levels=tuple(filter(None, seen)))
        table = self.as_table(grid, meanings)
        if any(table.strays.values()):
            for k in np.unique(self._numbers.columns):
                self._check_strays(table, numbers[k], table.numbers[:, k])
        for k in {k for k, _ in self._categories.features}:
            self._check_levels(table, k, table.names[texts[k]])
        return table

    def _in_fitted_order(self, frame: pd.DataFrame) -> pd.DataFrame:
        if list(frame.columns) == self._names:
            return frame
        missing = [name for name in self._names if name not in frame.columns]
        if missing and hasattr(self, "feature_names_in_"):
            raise ValueError(
                "The feature names should match those that were passed during fit, "
                f"but X lacks {', '.join(map(repr, missing))}."
            )
        return frame if missing else frame[self._names]

    def _check_strays(self, table: Table, j: int, values: np.ndarray) -> None:
        """Refuse a word among true numbers; among text, it is one more stray."""
        known, meaning = self._strays.get(j), self._meanings[j]
        new = [word for word in table.strays.get(j, []) if word not in (known or ())]
        respelled = any(map(is_measurement, new)) and np.isnan(values).all()
        if new and (known is None or respelled):
            held = ", ".join([f"{meaning.kind}s", *meaning.habits()])
            raise ValueError(
                f"Column {table.names[j]!r} held {held} in training, but now holds "
                f"{new[0]!r}; correct it or leave it empty."
            )
        _warn_of_strays(table.names[j], meaning, new)

    def _check_levels(self, table: Table, k: int, name: Hashable) -> None:
        """Warn of far more unseen levels than the rare ones make likely."""
        seen = {None, *self._categories.common[k]}
        unseen = np.array([level not in seen for level in table.levels[k]])
        n_rows, n_unseen = len(table.rows), unseen[table.codes[k]].sum()
        expected = n_rows * self._categories.rare_shares[k]
        if n_unseen > 2 * expected + 3 * np.sqrt(expected) + max(4, n_rows / 10):
            levels = list(map(str, compress(table.levels[k], unseen)))
            warnings.warn(
                f"Column {name!r} holds levels that were not seen in training, such as "
                f"{quoted(levels, 3)}, in {n_unseen:,} of {n_rows:,} rows.",
                stacklevel=5,
            )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


def read_for_all(steps: Sequence[object], X: Rows) -> Rows:
    """Return `X` read once, if all `steps` are fitted preprocessors that read alike."""
    kept = [s for s in steps if type(s) is TablePreprocessor and s._scales is None]
    if len(kept) < len(steps) or isinstance(X, Table):
        return X
    first, *others = kept
    habits = first._meanings, first._strays
    if all((each._meanings, each._strays) == habits for each in others):
        return first._read(X, *others)
    return X


def names_rows(name: Hashable) -> bool:
    """Say whether a column is called what identifiers and saved indexes are called."""
    return bool(_IDENTIFIER.fullmatch(str(name)))


def _warn_of_strays(name: Hashable, meaning: Meaning, strays: list[str]) -> None:
    if strays:
        warnings.warn(
            f"Column {name!r} holds {meaning.kind}s, but also {quoted(strays, 3)}, "
            "which counts as missing.",
            stacklevel=4,
        )
