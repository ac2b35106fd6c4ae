"""A selector's arguments, resolved against one data set."""

import warnings
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import indexable
from sklearn.utils.metadata_routing import process_routing

from cvms.search import Outcome, SearchResults, run_search, split_overlap
from cvms.selection._candidates import default_estimator, last_step, list_candidates
from cvms.selection._ensemble import FoldEnsemble, check_can_vote
from cvms.selection._problem import FitProblem, Metric, Split
from cvms.selection._scoring import Scoring
from cvms.selection._splits import check_target, make_splits, n_rows, take
from cvms.strategies import Plan, ScoreTable, complexities


class Experiment:
    """What a `CVArchitectureSelector` would try on one data set.

    The selector and `cvms.nested_cv` both work through it, so that a study measures
    the very procedure that the selector follows.

    Parameters
    ----------
    selector : CVArchitectureSelector
    X, y
        The data.
    params : dict
        Metadata, as passed to the selector's ``fit``.

    Attributes
    ----------
    estimator : estimator
    candidates : list
        Each has ``params`` as the user names them and ``settings`` for `estimator`.
    complexity : ndarray or None
    scoring : Scoring
    labels : ndarray or None
        The target, if it is one class a row.
    fit_params : dict
        The metadata for ``estimator.fit``.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from cvms import CVArchitectureSelector
    >>> from cvms.selection import Experiment
    >>> selector = CVArchitectureSelector(param_grid={}, architectures=[1, 2])
    >>> Experiment(selector, *load_iris(return_X_y=True), {}).complexity
    array([11., 19.])
    """

    def __init__(self, selector: Any, X: Any, y: Any, params: dict[str, Any]) -> None:
        default = selector.estimator is None
        self.selector = selector
        self.estimator = default_estimator() if default else selector.estimator
        self.X, self.y = indexable(X, y)
        self.labels = check_target(self.estimator, self.y)
        if self.labels is not None and self.labels.dtype.kind != "U":
            boxed = np.asarray(self.y).dtype == object  # which classifiers refuse
            self.y = self.labels if boxed else self.y
        self.candidates = list_candidates(
            self.estimator, selector.param_grid, selector.architectures, default
        )
        self.scoring = Scoring(selector.scoring, self.estimator)
        self.fit_params, self._split_params, self._score_params = self._route(params)
        self.complexity = complexities(
            selector.complexity,
            [each.params for each in self.candidates],
            last_step(self.estimator)[1].get_params() | self.estimator.get_params(),
        )
        self._counts_weights = self.complexity is None and all(
            each.sizes is not None for each in self.candidates
        )
        if self._counts_weights:  # nothing is fitted yet, so count on the raw columns
            listed = isinstance(self.X, list | tuple)
            width = np.size(self.X[0]) if listed else (*np.shape(self.X), 1)[1]
            self.complexity = self._weights([width] * len(self.candidates))

    def _route(self, params: dict[str, Any]) -> tuple[dict[str, Any], ...]:
        """Divide the metadata among the estimator, the splitter and the scorers."""
        params = {name: value for name, value in params.items() if value is not None}
        if "sample_weight" in params:
            params["sample_weight"] = _checked_weights(params["sample_weight"], self.X)
        if get_config()["enable_metadata_routing"]:
            routed = process_routing(self.selector, "fit", **params)
            parts = routed.estimator.fit, routed.splitter.split, routed.scorer.score
            return tuple(map(dict, parts))
        split = {"groups": params.pop("groups")} if "groups" in params else {}
        if "sample_weight" not in params:
            return params, split, {}
        weights = params.pop("sample_weight")
        name = last_step(self.estimator)[0] + "sample_weight"
        return params | {name: weights}, split, {"sample_weight": weights}

    def _weights(self, widths: Sequence[int]) -> np.ndarray:
        if self.labels is None:
            n_outputs = (*np.shape(self.y), 1, 1)[1]
        else:
            n_outputs = len(set(self.labels.tolist()))
            n_outputs -= n_outputs == 2
        pairs = zip(self.candidates, widths, strict=True)
        return np.array(
            [each.n_weights(n, n_outputs) for each, n in pairs], dtype=float
        )

    def shortlist(self, plan: Plan) -> None:
        """Drop the candidates that `plan` would never choose."""
        keep = plan.shortlist(self.complexity, len(self.candidates))
        self.candidates = [self.candidates[row] for row in np.flatnonzero(keep)]
        self.complexity = None if self.complexity is None else self.complexity[keep]

    def splits(self, seed: int, rows: np.ndarray | None = None) -> list[Split]:
        """Split all the data, or only `rows`, by the selector's ``cv``."""
        cv = self.selector.cv
        data, metadata = (self.X, self.y, self.labels), self._split_params
        if rows is None:
            return [Split(*pair) for pair in make_splits(cv, *data, seed, **metadata)]
        if not (cv is None or isinstance(cv, Integral) or hasattr(cv, "split")):
            raise ValueError(
                "The selector's cv lists fixed rows, which cannot split each outer "
                "training set anew; give it a number or a splitter."
            )
        metadata = {k: take(v, rows, n_rows(self.X)) for k, v in metadata.items()}
        X, y, labels = (take(each, rows) for each in data)
        pairs = make_splits(cv, X, y, labels, seed, **metadata)
        return [Split(rows[train], rows[test]) for train, test in pairs]

    def search(
        self,
        splits: Sequence[Split],
        seeds: Sequence[int],
        *,
        keep_models: bool = False,
        outer: tuple[Scoring, dict[str, Any]] | None = None,
        **options: Any,
    ) -> SearchResults:
        """Fit each candidate on each split; `options` go to `run_search`.

        `outer` is the scoring of each split's outer rows, and its metadata.
        """
        if keep_models:
            check_can_vote(self.estimator)
        metrics = {"test": Metric(self.scoring, self.scoring.route(self._score_params))}
        if self.selector.return_train_score:
            metrics["train"] = metrics["test"]
        if outer is not None:
            metrics["outer"] = Metric(outer[0], {"score": outer[1]})
        data = self.X, self.y, self.labels
        problem = FitProblem(
            self.estimator, self.candidates, data, self.fit_params, metrics, keep_models
        )
        error_score = self.selector.error_score
        results = run_search(problem, splits, seeds, error_score=error_score, **options)
        _warn_if_undertrained(results)
        return results

    def metric(self, metrics: Sequence[str]) -> str | None:
        """Name the one of `metrics` to choose by; None if ``refit`` leaves it open."""
        refit = self.selector.refit
        if list(metrics) == ["score"]:
            return "score"
        if refit in metrics:
            return refit
        if refit is False or callable(refit):
            return None
        raise ValueError(
            f"With several metrics, refit must name the one to choose by, one of "
            f"{list(metrics)}, or be False; it is {refit!r}."
        )

    def measured_complexity(self, results: SearchResults) -> np.ndarray | None:
        """Return `complexity`, with weights counted on the widest fold's inputs."""
        if not self._counts_weights:
            return self.complexity
        seen = [
            max((each.extra.n_inputs or 0 for each in row if each.extra), default=0)
            for row in results.outcomes
        ]
        return self._weights([width or max(seen) for width in seen])

    def table(
        self,
        results: SearchResults,
        splits: Sequence[Split],
        metric: str,
        complexity: np.ndarray | None,
    ) -> ScoreTable:
        """Return what a strategy chooses from."""
        return ScoreTable(
            results.scores(metric),
            results.params,
            complexity,
            self.scoring.name if metric == "score" else metric,
            **split_overlap((split.train, split.test) for split in splits),
        )

    def ensemble(self, outcomes: Sequence[Outcome]) -> FoldEnsemble:
        """Gather one candidate's kept models."""
        classes = None if self.labels is None else np.unique(np.ravel(self.y))
        return FoldEnsemble(
            [each.extra.model for each in outcomes if each.extra], classes
        )


def _warn_if_undertrained(results: SearchResults) -> None:
    """Warn if enough fits were cut short to sway the choice; the odd one is normal."""
    fits = [each.extra for row in results.outcomes for each in row if each.extra]
    if (count := sum(each.undertrained for each in fits)) > len(fits) / 4:
        warnings.warn(
            f"{count} of {len(fits)} fits reached max_iter while the loss was still "
            "falling fast. Raise max_iter.",
            ConvergenceWarning,
            stacklevel=2,
        )


def _checked_weights(sample_weight: Any, X: Any) -> np.ndarray:
    weights = np.asarray(sample_weight, dtype=float)
    if weights.shape != (n_rows(X),):
        raise ValueError(
            f"sample_weight has shape {weights.shape}; it needs one value for each of "
            f"{n_rows(X)} rows."
        )
    if not np.isfinite(weights).all():
        raise ValueError("sample_weight holds NaN or infinity.")
    return weights
