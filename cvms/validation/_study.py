"""Cross-validate the candidate maps on a design, choose one, and give a verdict."""

import time
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from cvms._caution import Caution
from cvms.order import assess
from cvms.scaling import COLLAPSE, can_nest, nested_predictions, steps_of, takes
from cvms.search import (
    Outcome,
    Params,
    Problem,
    Search,
    SearchResults,
    configure,
    draw_seeds,
    expand_grid,
    is_auto,
)
from cvms.strategies import Complexity, Plan, Strategy, Tiers, complexities
from cvms.validation._baselines import is_horseshoe
from cvms.validation._design import (
    CV,
    LEVEL,
    SOME_OBJECTS,
    Design,
    Fold,
    PValues,
    Split,
    TrainingPairs,
)
from cvms.validation._scores import HeldOut, Scores
from cvms.validation._verdict import Fits, Parsimony, Verdict, find

Estimators: TypeAlias = BaseEstimator | Mapping[str, BaseEstimator] | None
ParamGrid: TypeAlias = Mapping | Sequence[Mapping] | None

_HORSESHOE = (
    "The objects lie along a curve. That may be one long gradient, bent into a "
    "horseshoe because its far ends have nothing in common."
)


class Settings(NamedTuple):
    """The validator's parameters that say what to try, and how."""

    estimator: Estimators = None
    param_grid: ParamGrid = None
    cv: CV = "auto"
    strategy: Strategy = "auto"
    complexity: Complexity = None
    n_jobs: int | None = None
    memory: object = None
    verbose: int = 0


class Evidence(NamedTuple):
    """The p-values of a study, and the results that hold them."""

    tests: PValues
    of_hypotheses: list[float]
    summary: pd.DataFrame
    held_out: HeldOut


class Study:
    """The shortlisted candidates, their scores and the choice among them."""

    def __init__(
        self,
        design: Design,
        settings: Settings,
        hypotheses: Mapping[Hashable, np.ndarray],
        seed: int,
    ) -> None:
        self.design, self.settings = design, settings
        self.hypotheses, self.seed = hypotheses, seed
        params, models = _candidates(settings.estimator, settings.param_grid, design)
        complexity = _measure(settings.complexity, params, models)
        if complexity is None and len(models) > 1 and is_auto(settings.strategy):
            self.settings = settings = settings._replace(strategy="best")
        plan = Plan(settings.strategy, auto=Parsimony())
        kept = np.flatnonzero(plan.shortlist(complexity, len(params)))
        self.models = [models[i] for i in kept]
        problem = _Predicting(design, self.models, [params[i] for i in kept])
        splits = design.split(settings.cv, seed, problem.quick)
        if complexity is not None:
            complexity = complexity[kept]
            if len(set(complexity)) > 1:
                plan.check_splits(len(splits))
        seeds = draw_seeds(seed, len(splits))
        search = self._search(problem, splits, seeds)
        self.scores = Scores(design, search, splits, seeds, hypotheses)
        self.scores.search.check()
        self.parsimony = Parsimony(self.scores.rounding)
        self._table = self.scores.table(complexity)
        self._choose()
        self._favourite = self.selection.index

    def _choose(self, but: Sequence[int] = ()) -> None:
        among = ~np.isin(np.arange(len(self.models)), but)
        plan = Plan(self.settings.strategy, auto=self.parsimony)
        self.selection = plan.choose(self._table, among)
        self.chosen = self.models[self.selection.index]

    def refit(self) -> tuple[BaseEstimator, np.ndarray]:
        """Fit the chosen map to all the data; if it collapses, prefer a sound one."""
        collapsed: dict[int, tuple[BaseEstimator, np.ndarray]] = {}
        while len(collapsed) < np.count_nonzero(~self._table.failed):
            self._choose(but=list(collapsed))
            model = configure(self.chosen, {}, self.seed)
            collapsed[self.selection.index] = fitted = model, self.design.fit(model)
            if not _has_collapsed(model):
                return fitted
        self._choose()
        return collapsed[self.selection.index]

    def _search(
        self, problem: Problem, splits: Sequence[Split | None], seeds: list[int]
    ) -> SearchResults:
        options = {
            k: getattr(self.settings, k) for k in ("n_jobs", "memory", "verbose")
        }
        return Search(problem, splits, seeds, **options, title="Validating").run()

    def test(self) -> Evidence:
        """Test the data for structure, and each row of the summary against chance."""
        design, options = self.design, self.design.options
        tests = design.pvalues(self.seed)
        pvalue = tests.pvalue
        # On counts any order beats chance by knowing the margins, so there must also be
        # association. A fitted model must pass the test of structure on any data.
        least = pvalue if design.n_rows else 0.0
        least_fitted = least if options.method == "beta" else pvalue
        pvalues = {}
        if self.hypotheses:  # on all the data, since they were fitted to none
            data, test = design.observations(), (options.method, options.n_permutations)
            for name, classes in self.hypotheses.items():
                pvalues[name] = max(
                    assess(data, classes, *test, self.seed).pvalue, least
                )
        chosen = self.scores.maps[self.selection.index]
        own = max(chosen.pvalue, least_fitted)
        if options.method == "beta":  # with Bonferroni's correction for the choice
            pvalue = min(len(self.models) * own, 1.0)
        summary = self.scores.summary(self.selection, least_fitted, pvalues)
        tests = tests._replace(pvalue=pvalue)
        return Evidence(tests, [*pvalues.values()], summary, chosen.held_out(own))

    def stresses(self, candidates: Sequence[int]) -> np.ndarray:
        """Fit some candidates to all the data, and return their stress."""
        problem = _Refitting(self.design, [self.models[k] for k in candidates])
        return self._search(problem, [None], [self.seed]).scores()[:, 0]

    def fits(self) -> Fits:
        """Return the scores of the maps by their dimension, and of the baselines."""
        sizes, index = _dimensions_of(self.models), self.selection.index
        tiers, row = Tiers(self.scores.table(sizes)), self.scores.maps[index]
        ranks = np.arange(len(self.models)) if sizes is None else sizes
        baselines = {
            name: float(tiers.table.balanced(each.scores[None]).mean())
            for name, each in self.scores.baselines.items()
            if each.pvalue <= LEVEL
        }
        return Fits(
            tiers,
            int(ranks[tiers.candidates].searchsorted(ranks[index])),
            self.parsimony.margin(tiers),
            max(row.unexplained - self.scores.rounding, 0) / self.design.n_objects,
            row.pvalue <= LEVEL,
            baselines,
            self.design.most_dimensions,
        )

    def verdict(self, evidence: Evidence, final: BaseEstimator | None) -> Verdict:
        """Find what the data support, and gather all that is to be said of it."""
        design, tests, own = self.design, evidence.tests, self.fits()
        plain = Settings(n_jobs=self.settings.n_jobs, memory=self.settings.memory)
        fits = own
        if tests.pvalue <= LEVEL:
            fits = design.fits(own, lambda d: Study(d, plain, {}, self.seed).fits())
        finding, cautions = find(fits, tests), [*design.cautions, *tests.cautions]
        if not design.options.can_test and tests.pvalue > LEVEL:
            count = design.options.n_permutations
            message = f"With only {count} permutations, p cannot reach {LEVEL}."
            cautions.append(Caution("permutations", [], message))
        bent = finding.kind in ("map", "tree") and finding.dimensions != (1, 1)
        if bent and is_horseshoe(design.distances(SOME_OBJECTS // 2)[1]):
            cautions.append(Caution("horseshoe", [], _HORSESHOE))
        if final is not None and _has_collapsed(final):
            message = f"{COLLAPSE} Read only the clusters from it."
            cautions.append(Caution("collapsed", [], message))
        elif self.selection.index != self._favourite:
            name = evidence.summary.index[self._favourite]
            message = f"The map with {name} was passed over, since it collapses."
            cautions.append(Caution("collapsed", [], message))
        # The picture is the chosen map or else the best in a plane, or on a line.
        rows = dict(zip(own.tried, own.tiers.candidates, strict=False))
        size = own.tried[own.chosen] if rows else None
        rows[size or 0] = self.selection.index
        plane = rows.get(2, rows.get(1, rows.get(0)))
        summary, row = evidence.summary, evidence.summary.iloc[self.selection.index]
        stress = None if plane is None else summary["stress"].iloc[plane]
        ceiling = design.ceiling
        if reading := self.scores.reading(self.selection.index):
            is_real = finding.structure in ("map", "tree")
            ceiling, kept = reading.ceiling, None
            reading.scales[["repeatable", "readable"]] &= is_real
            scores = summary["e_bar_squared"].iloc[: len(self.models)]
            if is_real and plane is not None and (best := max(scores.max(), ceiling)):
                kept = scores.iloc[plane] / best
            finding = replace(finding, kept=kept)
        figures = size, row["e_bar_squared"], row["null_mean"], ceiling, stress
        return Verdict(
            finding,
            fits,
            tests,
            design.options,
            design.unit,
            *figures,
            cautions,
            reading,
        )


def _has_collapsed(model: BaseEstimator) -> bool:
    return getattr(steps_of(model)[-1], "collapsed_", False)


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


def _candidates(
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


def _dimensions_of(models: Sequence[BaseEstimator]) -> np.ndarray | None:
    """Return each candidate's number of dimensions, if all state it."""
    sizes = [getattr(steps_of(m)[-1], "n_components", "unknown") for m in models]
    if any(isinstance(size, str) for size in sizes):
        return None
    return complexities("n_components", [{"n_components": n} for n in sizes])


def _measure(
    complexity: Complexity, params: list[Params], models: list[BaseEstimator]
) -> np.ndarray | None:
    """Return each candidate's complexity; by default, its number of dimensions."""
    if complexity is None:
        return _dimensions_of(models)
    settings = [m.get_params() | p for m, p in zip(models, params, strict=True)]
    return complexities(complexity, settings)


@dataclass(frozen=True, eq=False)
class _Maps(Problem):
    design: Design
    models: list[BaseEstimator]

    @property
    def releases_gil(self) -> bool:
        return all(map(takes, self.models))  # which are the compiled ones

    def shared_identity(self) -> object:
        return self.design


class _Refitting(_Maps):
    """Maps that are fitted to all the data, as the chosen one is, for their stress."""

    @property
    def params(self) -> list[Params]:
        return [{"stress of": model} for model in self.models]

    def evaluate(
        self, fold: None, chain: Sequence[int], seed: int
    ) -> Iterator[Outcome]:
        model = configure(self.models[chain[0]], {}, seed)
        yield Outcome({"score": self.design.trial_stress(model)})


@dataclass(frozen=True, eq=False)
class _Predicting(_Maps):
    """The maps and then the baselines. Each predicts, and the scoring comes later."""

    map_params: list[Params]

    @property
    def params(self) -> list[Params]:
        return self.map_params + [{"baseline": name} for name in self.design.baselines]

    @property
    def quick(self) -> bool:
        """Whether every map is fitted by `nested_predictions`."""
        return all(
            map(self._nests, self.chains()[: -len(self.design.baselines) or None])
        )

    def _nests(self, chain: Sequence[int]) -> bool:
        """Tell so of a chain. On pairs, a map scores alike alone and beside others."""
        alone = self.design.unit == "pairs"
        model = self.models[chain[0]]
        return len(chain) > 1 or (alone and can_nest(model, self.design.n_objects))

    def chains(self) -> list[list[int]]:
        """Chain the plain SMACOF maps that differ only in dimensions, most first."""
        families: dict[object, list[int]] = {}
        for row, model in enumerate(self.models):
            nests = self.design.fits_pairs and can_nest(model, self.design.n_objects)
            family = (model.scale, model.ties) if nests else row
            families.setdefault(family, []).append(row)
        for rows in families.values():
            if len(rows) > 1:
                rows.sort(key=lambda row: -self.models[row].n_components)
        baselines = range(len(self.models), len(self.params))
        return [*families.values(), *([row] for row in baselines)]

    def identity(self, candidate: int) -> object:
        """Return the map, and whether it is fitted alone; or a baseline's name."""
        if candidate >= len(self.models):
            return self.params[candidate]
        return self.models[candidate], [candidate] in self.chains()

    def prepare(self, split: Split, seed: int) -> Fold:
        return self.design.fold(split, seed)

    def evaluate(
        self, fold: Fold, chain: Sequence[int], seed: int
    ) -> Iterator[Outcome]:
        start = time.perf_counter()
        for predictions in self._predict(fold, chain, seed):
            yield Outcome(fit_time=time.perf_counter() - start, predictions=predictions)
            start = time.perf_counter()

    def _predict(
        self, fold: Fold, chain: Sequence[int], seed: int
    ) -> Iterator[np.ndarray]:
        if chain[0] >= len(self.models):
            baseline = self.design.baselines[self.params[chain[0]]["baseline"]]
            return iter([baseline(fold)])
        models = [self.models[row] for row in chain]
        if (
            self._nests(chain)
            and isinstance(fold, TrainingPairs)
            and fold.present.all()
        ):
            return nested_predictions(fold.mean, fold.pairs, models)
        return (fold.predict(configure(model, {}, seed)) for model in models)
