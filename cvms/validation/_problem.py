"""The validator's work, as the shared search sees it."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cvms.order import OrderTestResult
from cvms.search import Outcome, Problem, configure
from cvms.validation._design import Design
from cvms.validation._folds import Fold, Scoring


@dataclass(frozen=True, eq=False)
class Trial:
    """One prediction on one split."""

    result: OrderTestResult
    points: Any = None  # a map's coordinates for the objects that were scored


@dataclass(frozen=True, eq=False)
class MapProblem(Problem):
    """The maps, then the hypotheses, then any baseline, on the same held-out data."""

    design: Design
    scoring: Scoring
    map_params: list[dict[str, Any]]
    models: list[Any]
    hypotheses: dict[Any, np.ndarray]  # condensed classes, by name

    @property
    def params(self) -> list[dict[str, Any]]:
        """Name every row of the search."""
        baseline = [{"baseline": self.design.baseline}] if self.design.baseline else []
        return self.map_params + [{"hypothesis": h} for h in self.hypotheses] + baseline

    @property
    def releases_gil(self) -> bool:
        """Whether all maps are compiled ones."""
        return all(hasattr(model, "takes") for model in self.models)

    def prepare(self, split: Any, seed: int) -> Fold:
        """Cut the data in two."""
        return self.design.fold(split, self.scoring, seed)

    def evaluate(
        self, fold: Fold, chain: Sequence[int], seed: int
    ) -> Iterator[Outcome]:
        """Score and test some rows of the search on one fold."""
        return (self._outcome(fold, candidate, seed) for candidate in chain)

    def _outcome(self, fold: Fold, candidate: int, seed: int) -> Outcome:
        if candidate >= len(self.models):
            given: list[Any] = [*self.hypotheses.values(), fold.baseline]
            result = fold.test_hypothesis(given[candidate - len(self.models)], seed)
            return Outcome({"score": result.statistic}, extra=Trial(result))
        model = configure(self.models[candidate], {}, seed)
        start = time.perf_counter()
        points = fold.fit(model)
        fitted = time.perf_counter()
        result = fold.test_map(model, points, seed)
        times = fitted - start, time.perf_counter() - fitted
        return Outcome({"score": result.statistic}, *times, extra=Trial(result, points))
