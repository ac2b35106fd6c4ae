"""Compare learners across data sets."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn import get_config
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.exceptions import FitFailedWarning
from sklearn.utils import check_consistent_length
from sklearn.utils.metadata_routing import get_routing_for_object

from cvms._description import (
    Described,
    Description,
    Section,
    TableSection,
    digits,
    probability,
)
from cvms._messages import check_choice
from cvms.search import (
    Outcome,
    Params,
    Problem,
    SearchResults,
    draw_seeds,
    run_search,
    split_overlap,
    summarized_warnings,
)
from cvms.selection import (
    Candidate,
    CVArchitectureSelector,
    Data,
    FitProblem,
    Scoring,
    Split,
    last_step,
    make_splits,
    own_metric,
)
from cvms.strategies import linearized
from cvms.studies._ranking import POSTHOCS, Test, across_datasets, across_folds


@dataclass(frozen=True, repr=False)
class Comparison(Described):
    """What `compare` found; ``str()`` shows the verdict and the scores.

    Attributes
    ----------
    scores, times : DataFrame, data sets by learners
        The mean held-out score, NaN if any fold failed, and the mean seconds per fit.
    fold_scores : DataFrame, (data set, fold) by learners
    ranks : Series
        Each learner's mean rank; 1 is the best.
    test : named tuple (name, statistic, pvalue)
        Friedman's test that all do equally well; Wilcoxon's for two learners; for one
        data set, Nadeau and Bengio's corrected t-test over its folds.
    pairwise : DataFrame, learners by learners
        Two-sided p-values that allow for the number of pairs, by `posthoc`.
    posthoc, metric : str
    failures : dict
        The cause for each (data set, learner) that failed. Those data sets are left
        out of `ranks` and the tests.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.dummy import DummyClassifier
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from cvms import compare
    >>> learners = {"guess": DummyClassifier(), "bayes": GaussianNB()}
    >>> compare(learners, {"iris": load_iris(return_X_y=True)}).test.name
    'Corrected paired t'
    """

    scores: pd.DataFrame
    times: pd.DataFrame
    fold_scores: pd.DataFrame
    ranks: pd.Series
    test: Test
    pairwise: pd.DataFrame
    posthoc: str
    metric: str
    failures: dict[tuple[str, str], str]

    @property
    def verdict(self) -> str:
        """Who leads, and whether the lead is more than chance."""
        leader = self.ranks.idxmin()
        beaten = [str(name) for name in self.ranks.index[self.pairwise[leader] < 0.05]]
        text = (
            f"{leader} has the best mean rank ({self.ranks[leader]:.2f}). "
            f"{self.test.name} test: p = {self.test.pvalue:.2g}. "
        )
        if self.test.pvalue < 0.05 and beaten:
            text += (
                f"At the 5% level it differs from {', '.join(beaten)} ({self.posthoc})."
            )
        else:
            text += "At the 5% level it cannot be told apart from any other learner."
        if left_out := dict.fromkeys(str(dataset) for dataset, _ in self.failures):
            text += f" Left out, because a learner failed: {', '.join(left_out)}."
        return text

    @property
    def description(self) -> Description:
        """Each learner's scores, rank and time, and who leads."""
        scores, pairwise = self.scores, self.pairwise
        # Scores can be in other units on each data set.
        written = scores.apply(lambda row: row.map(digits(row), "ignore"), axis=1)
        learners = {"mean rank": self.ranks, "seconds a fit": self.times.mean()}
        sections: list[Section] = [
            TableSection(
                f"Mean held-out {self.metric}",
                written.rename_axis("data set"),
                marked=scores.eq(scores.max(axis=1), axis=0),
                formats=dict.fromkeys(scores, str),
            ),
            TableSection(
                "The learners",
                pd.DataFrame(learners).rename_axis("learner"),
                formats={name: digits(each, 3) for name, each in learners.items()},
            ),
            TableSection(
                "Pairwise p-values",
                pairwise.mask(np.eye(len(pairwise), dtype=bool)).rename_axis(""),
                f"Two-sided, by {self.posthoc}. Those under 0.05 are marked.",
                marked=pairwise < 0.05,
                formats=dict.fromkeys(pairwise, probability),
                only="html",
            ),
            self.verdict,
        ]
        failures = [
            {"dataset": name, "learner": learner, "cause": " ".join(cause.split())}
            for (name, learner), cause in self.failures.items()
        ]
        if failures:
            note = "These data sets are left out of the ranks and tests."
            causes = TableSection("Failures", pd.DataFrame(failures), note, only="html")
            sections.insert(0, causes)
        data = {
            "metric": self.metric,
            "scores": scores.to_dict("index"),
            "seconds": self.times.to_dict("index"),
            "ranks": self.ranks.to_dict(),
            "test": self.test._asdict(),
            "pairwise": pairwise.to_dict("index"),
            "failures": failures,
            "verdict": self.verdict,
        }
        facts = {
            f"{self.test.name} p-value": probability(self.test.pvalue),
            "learners": str(scores.shape[1]),
            "data sets": str(scores.shape[0]),
        }
        return Description("Comparison of learners", sections, data, facts)


def compare(
    estimators: Mapping[str, BaseEstimator],
    datasets: Mapping[str, Any],
    *,
    cv: Any = 10,
    scoring: Any = None,
    posthoc: str = "wilcoxon",
    n_jobs: int | None = None,
    memory: object = None,
    random_state: object = None,
    verbose: int = 0,
) -> Comparison:
    """Cross-validate learners on data sets, on the same folds, and test the ranking.

    Parameters
    ----------
    estimators : dict
        Two or more learners, by name.
    datasets : dict
        ``(X, y)`` by name. A third item may be a dict of ``groups`` and
        ``sample_weight``, which reach the folds, the scores and the learners.
    cv : int or splitter, default=10
        An integer means what it does to `CVArchitectureSelector`.
    scoring : str or callable, optional
        By default, ``estimator.score``; but accuracy or R-squared for all if some
        learner has a ``scoring`` of its own, which would not be comparable. The
        default R-squared is that of all held-out rows together.
    posthoc : {"wilcoxon", "nemenyi"}, default="wilcoxon"
        The pairwise test across data sets; Wilcoxon's has Holm's correction.
    n_jobs, memory, random_state, verbose
        As in `CVArchitectureSelector`.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> from sklearn.datasets import load_iris, load_wine
    >>> from sklearn.dummy import DummyClassifier
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from cvms import compare
    >>> result = compare(
    ...     {"guess": DummyClassifier(), "bayes": GaussianNB()},
    ...     {"iris": load_iris(return_X_y=True), "wine": load_wine(return_X_y=True)},
    ... )
    >>> result.ranks.to_dict()
    {'guess': 2.0, 'bayes': 1.0}
    """
    check_choice("posthoc", posthoc, POSTHOCS)
    if not (isinstance(estimators, Mapping) and isinstance(datasets, Mapping)):
        raise TypeError("estimators and datasets must be dicts, by name.")
    if len(estimators) < 2 or not datasets:
        raise ValueError("A comparison needs at least two estimators and one data set.")
    split_seed, fit_seed = draw_seeds(random_state, 2, memory)
    options = {"n_jobs": n_jobs, "memory": memory, "verbose": verbose}
    contests, results = {}, {}
    with summarized_warnings():
        for name, data in datasets.items():  # bad data should fail before the first fit
            if isinstance(name, tuple) or not isinstance(data, tuple | list):
                raise TypeError(f"Data set {name!r} must be (X, y) under a plain name.")
            try:
                contests[name] = _Contest(estimators, scoring, cv, split_seed, *data)
            except ValueError as error:
                raise ValueError(f"Data set {name!r}: " + str(error)) from error
        for name, contest in contests.items():
            seeds = draw_seeds(fit_seed, len(contest.splits))
            found = run_search(
                contest, contest.splits, seeds, title=str(name), **options
            )
            results[name] = replace(found, weights=contest.weights)
    return _summarize(contests, results, posthoc)


def _common_scoring(estimators: Mapping[str, BaseEstimator]) -> str | None:
    """Name the default metric of all learners; None leaves each to its own `score`."""
    learners = list(estimators.values())
    steps = [last_step(each)[1] for each in learners]
    usual = "accuracy" if is_classifier(steps[0]) else "r2"
    if any(getattr(step, "scoring", None) not in (None, "auto") for step in steps):
        return usual
    # A search's own score is that of the estimator in it.
    is_usual = [
        own_metric(each) == usual or (_predicts(each) and hasattr(step, "scoring"))
        for each, step in zip(learners, steps, strict=True)
    ]
    return usual if all(is_usual) else None


def _predicts(estimator: BaseEstimator) -> bool:
    return is_classifier(estimator) or is_regressor(estimator)


class _Contest(Problem):
    """Learners on one data set, each fitted and scored as a selector's candidate is."""

    def __init__(
        self,
        estimators: Mapping[str, BaseEstimator],
        scoring: Any,
        cv: Any,
        seed: int,
        X: Any,
        y: Any,
        metadata: Mapping[str, Any] | None = None,
    ) -> None:
        metadata = dict(metadata or {})
        if unknown := metadata.keys() - {"groups", "sample_weight"}:
            raise ValueError(f"{min(unknown)!r} is neither groups nor sample_weight.")
        check_consistent_length(X, *metadata.values())
        data = Data.checked(next(iter(estimators.values())), X, y)
        groups = {k: v for k, v in metadata.items() if k == "groups"}
        weights = {k: v for k, v in metadata.items() if k == "sample_weight"}
        self.splits = make_splits(cv, data, seed, **groups)
        if len(self.splits) < 2:
            raise ValueError("cv must give at least 2 splits.")

        self.names, self.entrants, self.metric = list(estimators), [], "score"
        tests = [test for _, test in self.splits]
        common = _common_scoring(estimators) if scoring is None else scoring
        for estimator in estimators.values():
            metric = Scoring(common, estimator).using(weights)
            if metric.scoring.several or metric.scoring.is_auto:
                raise ValueError(
                    "scoring must be one metric, the same for all learners."
                )
            if scoring is None and common == "r2":
                metric = metric.pooled(data, tests)
            if metric.scoring.name != "score":
                self.metric = metric.scoring.name
            fit_params, metrics = _fit_params(estimator, metadata), {"test": metric}
            self.entrants.append(
                FitProblem(
                    estimator,
                    [Candidate({}, {})],
                    data,
                    fit_params,
                    metrics,
                    share=False,
                )
            )
        self.weights = metric.weights(tests)

    @property
    def params(self) -> list[Params]:
        return [{"learner": name} for name in self.names]

    def shared_identity(self) -> None:
        return None

    def identity(self, candidate: int) -> object:
        return self.entrants[candidate].shared_identity()

    def evaluate(
        self, fold: Split, chain: Sequence[int], seed: int
    ) -> Iterator[Outcome]:
        for entrant in (self.entrants[each] for each in chain):
            yield from entrant.evaluate(entrant.prepare(fold, seed), [0], seed)


def _fit_params(model: BaseEstimator, metadata: Params) -> Params:
    """Give all learners the weights, and the groups to those that split rows."""
    prefix, step = last_step(model)
    if get_config()["enable_metadata_routing"]:
        prefix = ""
        splits = get_routing_for_object(model).consumes("fit", ["groups"])
    else:
        splitter = get_routing_for_object(getattr(step, "cv", None))
        ours = isinstance(step, CVArchitectureSelector)
        splits = ours or splitter.consumes("split", ["groups"])
    return {prefix + k: v for k, v in metadata.items() if splits or k != "groups"}


def _summarize(
    contests: dict[str, _Contest], results: dict[str, SearchResults], posthoc: str
) -> Comparison:
    first = next(iter(contests.values()))

    def per_fold(values: dict[str, np.ndarray]) -> pd.DataFrame:
        frames = {k: pd.DataFrame(v.T, columns=first.names) for k, v in values.items()}
        return pd.concat(frames, names=["dataset", "fold"])

    def means(folds: pd.DataFrame) -> pd.DataFrame:
        return folds.groupby("dataset", sort=False).agg(pd.Series.mean, skipna=False)

    raw = {name: each.scores() for name, each in results.items()}
    raw = {name: np.where(np.isfinite(v), v, np.nan) for name, v in raw.items()}
    balanced = per_fold({k: linearized(v, results[k].weights) for k, v in raw.items()})
    scores = means(balanced)
    failures = {
        (name, learner): results[name].cause(row, int(np.isnan(folds[row]).argmax()))
        for name, folds in raw.items()
        for row, learner in enumerate(first.names)
        if np.isnan(folds[row]).any()
    }
    complete = scores.dropna()
    if failures:
        (name, learner), cause = next(iter(failures.items()))
        cause = f"{learner!r} failed on {name!r}: " + cause
        if complete.empty:
            raise ValueError("No data set has a score from every learner. " + cause)
        left_out = len(scores) - len(complete)
        message = (
            f"{left_out} data set(s) are left out of the ranks and tests. " + cause
        )
        warnings.warn(message, FitFailedWarning, stacklevel=3)

    complete = complete.round(12)  # the order of a sum must not break a tie
    if len(complete) > 1:
        tests = across_datasets(complete, posthoc)
    else:
        ratio = split_overlap(contests[complete.index[0]].splits)["test_train_ratio"]
        tests = across_folds(balanced.loc[complete.index[0]], ratio)
    ranks = complete.rank(axis=1, ascending=False).mean()
    times = means(
        per_fold({k: each.collect("fit_time") for k, each in results.items()})
    )
    return Comparison(
        scores, times, per_fold(raw), ranks, *tests, first.metric, failures
    )
