"""Choose a candidate and fit it to all the data, passing over maps that collapse."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial.distance import pdist, squareform

from cvms.search import configure
from cvms.strategies import Plan, ScoreTable, Selection, describe
from cvms.validation._problem import MapProblem

# Two points coincide below this share of the typical distance. In a sound map on a
# line, under 1% of the pairs do so by chance, and in more dimensions hardly any.
_COINCIDENT = 0.01
_COLLAPSED = 0.03  # the share of pairs that coincide, though the data keep them apart


@dataclass(frozen=True, eq=False)
class FinalMap:
    """A candidate, fitted to all the data."""

    model: Any
    points: np.ndarray
    training: Any

    @cached_property
    def collapsed(self) -> bool:
        """Whether many objects share a spot though the data set them well apart."""
        if self.training.matrix is None:
            return False
        data = squareform(self.training.matrix, checks=False)
        known = ~np.isnan(data)
        data, mapped = data[known], pdist(self.points)[known]
        with np.errstate(invalid="ignore"):
            data, mapped = (x / np.sqrt(np.mean(x**2)) for x in (data, mapped))
        lost = np.count_nonzero(mapped < np.minimum(_COINCIDENT, data / 10))
        return bool(lost > max(_COLLAPSED * len(data), 2))


def refit(problem: MapProblem, index: int, seed: int) -> FinalMap:
    """Fit one candidate to all the data."""
    training = problem.design.training(problem.scoring)
    model = configure(problem.models[index], {}, seed)
    return FinalMap(model, training.fit(model), training)


def choose_sound_map(
    problem: MapProblem, table: ScoreTable, plan: Plan, seed: int
) -> tuple[Selection, FinalMap]:
    """Choose, and choose again while the map collapses and its tier has another.

    An ordinal map can shrink each cluster to a point and still predict well, since
    most of the variance lies between clusters. The score alone cannot rule it out.
    """
    among = ~table.failed
    tiers = np.zeros(len(among)) if table.complexity is None else table.complexity
    while True:
        selection = plan.choose(table, among)
        final = refit(problem, selection.index, seed)
        if np.sum(among & (tiers == tiers[selection.index])) < 2 or not final.collapsed:
            break
        among[selection.index] = False
    passed = [describe(table.params[i]) for i in np.flatnonzero(~among & ~table.failed)]
    if passed:
        reason = (
            f"The map with {' or with '.join(passed)} would have won, but was passed "
            "over: it collapses distinct objects into single points. Among the rest, "
            f"{selection.reason[0].lower()}{selection.reason[1:]}"
        )
        selection = replace(selection, reason=reason)
    return selection, final
