"""Encode the category columns: one-hot, with rare levels pooled."""

from contextlib import suppress
from typing import Any

import numpy as np

from cvms._compile import kernel
from cvms.preprocessing._table import Table

# Two levels need one feature, not two. At this height a weight penalty sees no change.
_BINARY = 0.5**0.5


class CategoryEncoder:
    """A feature for each common level, and one that pools the rest.

    A level never seen counts as rare; where nothing was rare, it sets no feature.
    """

    def __init__(self, table: Table, min_count: int, max_levels: int) -> None:
        # For each column: the (feature, value) of its common levels, and of any other.
        self.common: list[dict[Any, tuple[int, float]]] = []
        self.other: list[tuple[int, float]] = []
        self.features: list[tuple[int, str]] = []
        for j, levels in enumerate(table.levels):
            counts = np.bincount(table.codes[j].take(table.rows)).tolist()
            seen = zip(levels, counts, strict=False)
            common = {level: count for level, count in seen if count >= min_count}
            kept = sorted(common, key=lambda level: (-common[level], str(level)))[
                :max_levels
            ]
            pooled = sum(map(common.__getitem__, kept)) < len(table.rows)
            self._add(j, sorted(kept, key=str), pooled)

    def _add(self, column: int, levels: list[Any], pooled: bool) -> None:
        names = ["missing" if level is None else str(level) for level in levels]
        names += ["rare"] * pooled
        first = len(self.features)
        if len(names) == 1:
            slots, names = [(0, 0.0)], []
        elif len(names) == 2:
            slots, names = [(first, -_BINARY), (first, _BINARY)], names[1:]
        else:
            slots = [(first + k, 1.0) for k in range(len(names))]
        common = dict(zip(levels, slots, strict=False))
        self.common.append({_respelled(k): v for k, v in common.items()} | common)
        self.other.append(slots[-1] if pooled else (0, 0.0))
        self.features += [(column, name) for name in names]

    def __len__(self) -> int:
        return len(self.features)

    def names(self, columns: list[Any]) -> list[str]:
        """Name the features after `columns`."""
        return [f"{columns[j]}_{level}" for j, level in self.features]

    def write(self, table: Table, out: np.ndarray) -> None:
        """Fill `out`, features by rows, which starts as zeros."""
        slots = [
            common.get(level, other)
            for levels, common, other in zip(
                table.levels, self.common, self.other, strict=True
            )
            for level in levels
        ]
        features, values = map(np.array, zip(*slots, strict=True))
        offsets = np.cumsum([0, *map(len, table.levels)])
        _write(table.codes, table.rows, offsets, features, values, out)


def _respelled(level: Any) -> Any:
    """Return a number as text or the reverse, as another file may be read."""
    if level is None:
        return None
    if isinstance(level, str):
        with suppress(ValueError):
            return float(level)
        return {"True": True, "False": False}.get(level, level)
    return str(level).removesuffix(".0")


@kernel()
def _write(
    codes: np.ndarray,
    rows: np.ndarray,
    offsets: np.ndarray,
    features: np.ndarray,
    values: np.ndarray,
    out: np.ndarray,
) -> None:
    for j in range(len(codes)):
        for i in range(len(rows)):
            level = offsets[j] + codes[j, rows[i]]
            if values[level]:
                out[features[level], i] = values[level]
