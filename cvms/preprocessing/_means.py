"""Features from the levels that are too many to get one each."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from sklearn.preprocessing import TargetEncoder

from cvms._stored import NULL, Json, Shelf, check, list_of
from cvms.preprocessing._categories import ranked_levels
from cvms.preprocessing._encoder import Encoder, EncoderSettings, Features
from cvms.preprocessing._outcomes import cross_fitting, stored_weights
from cvms.preprocessing._table import Table


@dataclass(frozen=True)
class MeanEncoder(Encoder):
    """The shrunken mean target of each level beyond `max_levels` (Micci-Barreca 2001).

    Any other level counts as 0. Were the one-hot levels coded too, a model could work
    out a training row's own target from the two codings together.
    """

    takes_text = True

    levels: dict[int, list[str | None]]  # by column
    means: dict[int, np.ndarray]  # (n_levels, n_outcomes)

    @classmethod
    def fit(cls, table: Table, settings: EncoderSettings) -> Self:
        """Average the target over each level, if there is a target."""
        encoder = cls({}, {})
        for j, (codes, common, _) in enumerate(ranked_levels(table, settings)):
            coded = np.sort(common[settings.max_levels :])
            if len(coded) < 2 or (outcomes := settings.outcomes()) is None:
                continue
            rows = np.flatnonzero(np.isin(codes, coded))
            targets = outcomes[rows] - outcomes[rows].mean(axis=0)
            held_out = np.zeros(outcomes.shape, np.float32)
            means = np.zeros((len(coded), outcomes.shape[1]), np.float32)
            coder = TargetEncoder(target_type="continuous", cv=cross_fitting(len(rows)))
            for k, y in enumerate(targets.T):
                held_out[rows, k] = coder.fit_transform(codes[rows, None], y)[:, 0]
                means[:, k] = coder.encodings_[0]
            encoder.levels[j] = [table.levels[j][code] for code in coded]
            encoder.means[j] = means
            settings.cross_fitted.setdefault(cls, []).extend(held_out.T)
        return encoder

    @property
    def features(self) -> Features:
        """One for each outcome."""
        widths = ((j, each.shape[1]) for j, each in self.means.items())
        return [(j, f"_mean{k + 1}") for j, width in widths for k in range(width)]

    @cached_property
    def _places(self) -> dict[int, dict[str | None, int]]:
        return {j: {x: k for k, x in enumerate(xs)} for j, xs in self.levels.items()}

    def write(self, table: Table, out: np.ndarray) -> None:
        """Fill `out`."""
        for j, means in self.means.items():
            places = np.array([self._places[j].get(x, -1) for x in table.levels[j]])
            places = places[table.codes[j].take(table.rows)]
            own, out = np.split(out, [means.shape[1]])
            own[:, places >= 0] = means[places[places >= 0]].T

    def known(self, column: int) -> list[str | None]:
        """Return the levels that have a mean."""
        return self.levels.get(column, [])

    def notes(self) -> dict[int, str]:
        """Count the levels that have a mean."""
        told = "of them told apart by their mean target"
        return {j: f"{len(levels):,} {told}" for j, levels in self.levels.items()}

    def save(self, columns: list[Json], shelf: Shelf) -> None:
        """Add each column's levels and their means."""
        for j, levels in self.levels.items():
            columns[j]["averaged"] = levels
            columns[j]["means"] = shelf.put("means", self.means[j])

    @classmethod
    def load(cls, columns: list[Json], shelf: Shelf) -> Self:
        """Undo `save`."""
        encoder = cls({}, {})
        for j, column in enumerate(columns):
            if "averaged" in column:
                encoder.levels[j] = levels = list_of(column["averaged"], str, NULL)
                encoder.means[j] = stored_weights(shelf, column["means"], len(levels))
                check(len(set(levels)) == len(levels), "levels")
        return encoder
