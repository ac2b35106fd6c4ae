"""When each row happened, and what a forecast is measured against."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from cvms._description import counted
from cvms._messages import argument
from cvms.preprocessing import TablePreprocessor, as_grid

_SECONDS = {"day": 86_400, "hour": 3600, "minute": 60, "second": 1}


@dataclass(frozen=True, eq=False)
class Times:
    """A number for each row that rises with time."""

    values: np.ndarray
    unit: str = "row"  # "second" for dates; "step" for any other column
    column: Hashable = None

    @classmethod
    def of(
        cls, time: Hashable, X: Any, n_rows: int, reader: TablePreprocessor
    ) -> Self | None:
        """Read the `time=` argument."""
        if time is None or time is False:
            return None
        if time is True:
            return cls.of_index(X) or cls(np.arange(n_rows))
        if sparse.issparse(X) or not isinstance(time, Hashable):
            raise ValueError(
                "time must name a column of a dense table, or be True for rows in "
                "order."
            )
        frame = pd.DataFrame(as_grid(X))
        if time not in frame.columns:
            raise ValueError(argument("time", time) + " is not the name of a column.")
        column = reader.as_table(frame[[time]])
        if not column.is_number[0]:
            raise ValueError(argument("time", time) + " must hold dates or numbers.")
        if (missing := np.isnan(column.numbers[:, 0])).any():
            raise ValueError(
                argument("time", time) + f" is missing in row {missing.argmax()}; drop "
                "those rows or fill them in."
            )
        unit = "step" if column.meanings[0].kind == "number" else "second"
        return cls(column.numbers[:, 0], unit, time)

    @classmethod
    def of_index(cls, X: Any) -> Self | None:
        """Read a pandas index, if it has a date or a period for each row."""
        index = getattr(X, "index", None)
        if isinstance(index, pd.PeriodIndex):
            index = index.to_timestamp()
        if not isinstance(index, pd.DatetimeIndex) or index.hasnans:
            return None
        clock = index.tz_localize(None)
        return cls((clock - pd.Timestamp(0)).total_seconds().to_numpy(), "second")

    def __getitem__(self, rows: np.ndarray) -> Self:
        return replace(self, values=self.values[rows])

    @property
    def shown(self) -> np.ndarray:
        """The values, as dates if they are."""
        return self.values.astype("M8[s]") if self.unit == "second" else self.values

    def horizon(self, splits: Sequence[Any]) -> str:
        """Say how far beyond its training rows a typical split was scored."""
        ends = [[self.values[rows].max() for rows in split] for split in splits]
        reach = np.quantile(np.diff(ends), 0.5, method="higher")
        if self.unit == "second":
            unit = next((x for x, size in _SECONDS.items() if reach >= size), "second")
            return counted(round(reach / _SECONDS[unit]), unit)
        if self.unit == "row":
            return counted(int(reach), "row")
        return f"{reach:,.10g} (in {self.column!r})"

    def last_known(
        self, train: np.ndarray, test: np.ndarray, y: np.ndarray, series: np.ndarray
    ) -> np.ndarray:
        """Return the mean of `y` at the end of each test row's series in `train`.

        `y` has a column for each output or class. A new series takes the others' mean.
        """
        times = pd.Series(self.values[train])
        last = train[times == times.groupby(series[train]).transform("max")]
        means = pd.DataFrame(y[last]).groupby(series[last]).mean()
        return means.reindex(series[test]).fillna(means.mean()).to_numpy()
