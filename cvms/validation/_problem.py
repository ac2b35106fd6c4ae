"""The candidate maps and their rivals, as the shared search sees them."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from sklearn.base import BaseEstimator

from cvms.scaling import can_nest, nested_predictions, steps_of, takes
from cvms.search import Outcome, Params, Problem, configure, expand_grid
from cvms.strategies import Complexity, complexities
from cvms.validation._design import Design, Fold, LearningSample, Split

Estimators: TypeAlias = BaseEstimator | Mapping[str, BaseEstimator] | None
ParamGrid: TypeAlias = Mapping | Sequence[Mapping] | None


def by_name(estimator: Estimators) -> Mapping[str | None, BaseEstimator]:
    """Return the user's estimators; a lone one has no name."""
    if estimator is None:
        return {}
    named: Mapping = estimator if isinstance(estimator, Mapping) else {None: estimator}
    if not named or not all(hasattr(each, "fit") for each in named.values()):
        raise TypeError(
            f"estimator={estimator!r} must be None, an estimator, or a dict of them by "
            "name. An OrderHypothesis belongs in hypotheses=."
        )
    return named


def tuned_by(param_grid: ParamGrid) -> set[str]:
    """Return the names of the parameters that a grid sets."""
    return {name for settings in expand_grid(param_grid) for name in settings}


def list_candidates(
    estimator: Estimators, param_grid: ParamGrid, design: Design
) -> tuple[list[Params], list[BaseEstimator]]:
    """Return each candidate's parameters, and an unfitted estimator that has them."""
    if estimator is None:
        estimator, defaults = design.default(tuned_by(param_grid))
        grids = param_grid if isinstance(param_grid, Sequence) else [param_grid or {}]
        param_grid = [{**defaults, **grid} for grid in grids]
    params, models = [], []
    for name, base in by_name(estimator).items():
        for settings in expand_grid(param_grid):
            params.append(settings if name is None else {"estimator": name, **settings})
            models.append(configure(base, settings))
    design.adapt(models)
    return params, models


def dimensions_of(models: Sequence[BaseEstimator]) -> np.ndarray | None:
    """Return each candidate's number of dimensions, if all state it."""
    sizes = [getattr(steps_of(m)[-1], "n_components", "unknown") for m in models]
    if any(isinstance(size, str) for size in sizes):
        return None
    return complexities("n_components", [{"n_components": n} for n in sizes])


def measure(
    complexity: Complexity, params: list[Params], models: list[BaseEstimator]
) -> np.ndarray | None:
    """Return each candidate's complexity; by default, its number of dimensions."""
    if complexity is None:
        return dimensions_of(models)
    settings = [m.get_params() | p for m, p in zip(models, params, strict=True)]
    return complexities(complexity, settings)


@dataclass(frozen=True, eq=False)
class MapProblem(Problem):
    """The maps and then their rivals. Each predicts, and the scoring comes later."""

    design: Design
    map_params: list[Params]
    models: list[BaseEstimator]

    @property
    def params(self) -> list[Params]:
        """Name every row of the search."""
        return self.map_params + [{"rival": name} for name in self.design.rivals]

    @property
    def releases_gil(self) -> bool:
        """Whether all maps are compiled ones."""
        return all(map(takes, self.models))

    @property
    def quick(self) -> bool:
        """Whether every map is fitted along with others."""
        chains = self.chains()
        return sum(len(chain) for chain in chains if len(chain) > 1) == len(self.models)

    def chains(self) -> list[list[int]]:
        """Chain the plain SMACOF maps that differ only in dimensions, most first."""
        families: dict[object, list[int]] = {}
        for row in range(len(self.params)):
            families.setdefault(self._family(row), []).append(row)
        return [
            sorted(rows, key=lambda row: -self.models[row].n_components)
            if len(rows) > 1
            else rows
            for rows in families.values()
        ]

    def _family(self, row: int) -> object:
        if row >= len(self.models) or self.design.unit == "objects":
            return row
        model = self.models[row]
        return (
            (model.scale, model.ties) if can_nest(model, self.design.n_objects) else row
        )

    def shared_identity(self) -> object:
        """Return the data, and how they are held out."""
        return self.design

    def identity(self, candidate: int) -> object:
        """Return the map, and whether it is fitted alone; or a rival's name."""
        if candidate >= len(self.models):
            return self.params[candidate]
        return self.models[candidate], [candidate] in self.chains()

    def prepare(self, split: Split, seed: int) -> Fold:
        """Set the held-out part aside."""
        return self.design.fold(split, seed)

    def evaluate(
        self, fold: Fold, chain: Sequence[int], seed: int
    ) -> Iterator[Outcome]:
        """Predict the held-out pairs of one fold."""
        start = time.perf_counter()
        for predictions in self._predict(fold, chain, seed):
            yield Outcome(fit_time=time.perf_counter() - start, predictions=predictions)
            start = time.perf_counter()

    def _predict(
        self, fold: Fold, chain: Sequence[int], seed: int
    ) -> Iterator[np.ndarray]:
        if (rival := chain[0] - len(self.models)) >= 0:
            return iter([list(self.design.rivals.values())[rival](fold)])
        n = self.design.n_objects
        if (
            len(chain) > 1
            and isinstance(fold, LearningSample)
            and len(fold.present) == n
        ):
            sizes = [self.models[row].n_components for row in chain]
            scale, ties = self.models[chain[0]].scale, self.models[chain[0]].ties
            return nested_predictions(fold.mean, fold.pairs, sizes, scale, ties)
        return (fold.predict(configure(self.models[row], {}, seed)) for row in chain)


@dataclass(frozen=True, eq=False)
class StressProblem(Problem):
    """The maps that were not chosen, each fitted to all the data for its stress."""

    design: Design
    models: list[BaseEstimator]

    @property
    def params(self) -> list[Params]:
        """Name each map by itself."""
        return [{"stress of": model} for model in self.models]

    @property
    def releases_gil(self) -> bool:
        """Whether all maps are compiled ones."""
        return all(map(takes, self.models))

    def shared_identity(self) -> object:
        """Return the data."""
        return self.design

    def evaluate(
        self, fold: None, chain: Sequence[int], seed: int
    ) -> Iterator[Outcome]:
        """Fit one map, as it would be fitted if it were chosen."""
        model = configure(self.models[chain[0]], {}, seed)
        yield Outcome({"score": self.design.stress(model, self.design.fit(model))})
