"""Nested cross-validation: Andersen and Martinez's equations 1 to 11."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn import get_config

from cvms.search import SearchResults, draw_seeds, summarized_warnings
from cvms.selection import (
    CVArchitectureSelector,
    Experiment,
    Scoring,
    Split,
    make_splits,
    take,
)
from cvms.strategies import Plan, Strategy, Tiers
from cvms.studies._nested_result import NestedResult

_ESTIMATES = ("refit", "ensemble", "members")


def nested_cv(
    selector: Any,
    X: Any,
    y: Any,
    *,
    cv: Any = 10,
    groups: Any = None,
    sample_weight: Any = None,
    strategies: Sequence[Strategy] | Mapping[str, Strategy] | None = None,
    estimate: str = "refit",
    scoring: Any = None,
    n_jobs: int | None = None,
    memory: Any = None,
    random_state: Any = None,
    verbose: int | str = 0,
) -> NestedResult:
    """Estimate how well the model that a selector chooses does on new rows.

    The selector's own ``best_score_`` is optimistic, since the choice saw it. Here the
    choice is made anew within each outer training set and scored on the rest. Each
    candidate is trained once, and all `strategies` are judged on those fits.

    Parameters
    ----------
    selector : CVArchitectureSelector
        Gives the candidates, the inner folds and the score to choose by.
    X, y
        The data.
    cv : int, splitter or iterable, default=10
        The outer folds; an integer means what it does to the selector.
    groups, sample_weight : array-like of shape (n_rows,), optional
        They reach both levels.
    strategies : list, or dict by name, optional
        The strategies to judge; by default, the selector's.
    estimate : {"refit", "ensemble", "members"}, default="refit"
        What is scored on an outer fold: the choice refitted on the outer training
        set, the vote of its inner models, or their mean score (equation 11). A
        selector with ``ensemble=True`` never refits, so its vote is scored instead.
    scoring : str or callable, optional
        The outer score; by default, ``estimator.score``.
    n_jobs, memory, random_state : optional
        As in the selector, whose own are the defaults.
    verbose : int or str, default=0
        Show a progress bar; a string is its label.

    Returns
    -------
    NestedResult

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from cvms import CVArchitectureSelector, nested_cv
    >>> result = nested_cv(
    ...     CVArchitectureSelector(cv=5),
    ...     *load_wine(return_X_y=True),
    ...     cv=5,
    ...     strategies=["significance", "one_se"],
    ...     random_state=0,
    ... )
    >>> list(result.table)
    ['simplest', 'significance', 'one_se', 'best', 'worst', 'average']
    >>> result.scores.mean().round(1).tolist()
    [1.0, 1.0]
    """
    if not isinstance(selector, CVArchitectureSelector):
        raise TypeError(f"selector must be a CVArchitectureSelector, not {selector!r}.")
    if estimate not in _ESTIMATES:
        raise ValueError(f"estimate={estimate!r} is unknown; use one of {_ESTIMATES}.")
    plans = _plans([selector.strategy] if strategies is None else strategies)
    memory = selector.memory if memory is None else memory
    seed = selector.random_state if random_state is None else random_state
    with summarized_warnings():
        study = _Study(selector, X, y, groups, sample_weight, scoring, estimate)
        for plan in plans.values():  # a strategy that cannot work fails before the fits
            plan.shortlist(
                study.experiment.complexity, len(study.experiment.candidates)
            )
        folds = study.run(
            cv,
            draw_seeds(seed, 3, memory),
            n_jobs=selector.n_jobs if n_jobs is None else n_jobs,
            memory=memory,
            verbose=bool(verbose),
            title=verbose if isinstance(verbose, str) else "Nested fits",
        )
        rows = [study.judge(*fold, plans) for fold in folds]
    scores, chosen, inner, outer = (
        pd.DataFrame(list(part)).rename_axis("fold") for part in zip(*rows, strict=True)
    )
    inner, outer = inner.sort_index(axis=1), outer.sort_index(axis=1)
    n_fits = sum(len(row) for _, results in folds for row in results.outcomes)
    return NestedResult(scores, chosen, inner, outer, study.scoring.name, n_fits)


def _plans(strategies: Any) -> dict[str, Plan]:
    if not isinstance(strategies, Mapping):
        listed = strategies if isinstance(strategies, list | tuple) else [strategies]
        strategies = {_name(each): each for each in listed}
    return {name: Plan(strategy) for name, strategy in strategies.items()}


def _name(strategy: Any) -> str:
    return "+".join(
        map(str, strategy if isinstance(strategy, list | tuple) else [strategy])
    )


class _Study:
    """All the inner fits of all the outer folds, as one search."""

    def __init__(
        self,
        selector: Any,
        X: Any,
        y: Any,
        groups: Any,
        weights: Any,
        scoring: Any,
        estimate: str,
    ) -> None:
        params = {"sample_weight": weights, "groups": groups}
        routing = get_config()["enable_metadata_routing"]
        if routing and not selector.get_metadata_routing().consumes("fit", ["groups"]):
            del params["groups"]  # only the outer folds want them
        self.experiment = Experiment(selector, X, y, params)
        self.scoring = Scoring(scoring, self.experiment.estimator)
        if self.scoring.several or callable(selector.refit):
            raise ValueError(
                "A nested study needs one metric as its scoring, and a selector that "
                "chooses by a strategy, not by a refit function."
            )
        votes = estimate == "refit" and selector.ensemble
        self.estimate = "ensemble" if votes else estimate
        self.complexity = self.experiment.complexity
        self.groups = {} if groups is None else {"groups": groups}
        self.weights = {} if weights is None else {"sample_weight": np.asarray(weights)}

    def run(
        self, cv: Any, seeds: list[int], **options: Any
    ) -> list[tuple[list[Split], SearchResults]]:
        """Return each outer fold's splits and outcomes; a refit comes last."""
        experiment, (outer_seed, inner_seed, fit_seed) = self.experiment, seeds
        data = experiment.X, experiment.y, experiment.labels
        outer = make_splits(cv, *data, outer_seed, **self.groups)
        blocks = []
        for (train, test), seed in zip(
            outer, draw_seeds(inner_seed, len(outer)), strict=True
        ):
            block = experiment.splits(seed, train)
            if self.estimate == "members":
                blocks.append([split._replace(outer=test) for split in block])
            else:
                blocks.append([*block, Split(train, None, test)])
        # An ensemble needs no refit, only the outer rows that the last split names.
        fitted = [
            block[:-1] if self.estimate == "ensemble" else block for block in blocks
        ]
        splits = [split for block in fitted for split in block]
        results = experiment.search(
            splits,
            draw_seeds(fit_seed, len(splits)),
            keep_models=self.estimate == "ensemble",
            outer=(self.scoring, self.weights),
            **options,
        )
        self.complexity = experiment.measured_complexity(results)
        ends = np.cumsum([0, *map(len, fitted)])
        return [
            (block, replace(results, outcomes=[row[a:b] for row in results.outcomes]))
            for block, a, b in zip(blocks, ends, ends[1:], strict=False)
        ]

    def judge(
        self, splits: list[Split], results: SearchResults, plans: dict[str, Plan]
    ) -> tuple[dict[Any, Any], ...]:
        """Return one outer fold's row of scores, chosen, inner and outer."""
        inner_splits = [split for split in splits if split.test is not None]
        inner = replace(
            results, outcomes=[r[: len(inner_splits)] for r in results.outcomes]
        )
        metric = self.experiment.metric(inner.metrics) or inner.metrics[0]
        inner.check(metric)
        table = self.experiment.table(inner, inner_splits, metric, self.complexity)
        tiers = Tiers(table)
        outer = {
            row: self._outer_score(results, row, splits[-1].outer)
            for row in tiers.candidates
        }

        scores, chosen = {}, {}
        for name, plan in plans.items():
            among = plan.shortlist(self.experiment.complexity, len(table.params))
            row = plan.choose(table, among).index
            scores[name], chosen[name] = outer[row], table.params[row]
        ranks = np.arange(len(table.params))
        if table.complexity is not None:
            ranks = np.unique(table.complexity, return_inverse=True)[1]
        return (
            scores,
            chosen,
            dict(zip(ranks[tiers.candidates], tiers.means, strict=True)),
            {ranks[row]: score for row, score in outer.items()},
        )

    def _outer_score(self, results: SearchResults, row: int, rows: Any) -> float:
        outcomes, experiment = results.outcomes[row], self.experiment
        if self.estimate == "ensemble":
            weights = {name: value[rows] for name, value in self.weights.items()}
            data = take(experiment.X, rows), take(experiment.y, rows)
            score = self.scoring.of(experiment.ensemble(outcomes), *data, weights)[
                "score"
            ]
        elif self.estimate == "members":
            score = np.mean([each.extra.outer_score for each in outcomes if each.extra])
        elif (error := outcomes[-1].error) is not None:
            raise ValueError(
                f"An outer fold failed for {results.params[row]}: {error}"
            ) from error
        else:
            score = outcomes[-1].extra.outer_score
        if not np.isfinite(score):
            raise ValueError(
                f"The outer {self.scoring.name} of {results.params[row]} is {score} "
                f"on a fold of {len(rows)} rows; use fewer folds or another scoring."
            )
        return float(score)
