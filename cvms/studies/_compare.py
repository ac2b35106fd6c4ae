"""Compare learners across data sets."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
from sklearn import get_config
from sklearn.base import is_classifier
from sklearn.exceptions import FitFailedWarning
from sklearn.utils import get_tags, indexable
from sklearn.utils.metadata_routing import get_routing_for_object

from cvms._description import (
    Described,
    Description,
    Section,
    TableSection,
    digits,
    probability,
)
from cvms.search import (
    Outcome,
    SearchResults,
    configure,
    draw_seeds,
    run_search,
    split_overlap,
    summarized_warnings,
)
from cvms.selection import (
    CVArchitectureSelector,
    Scoring,
    check_target,
    last_step,
    make_splits,
    take,
    take_inputs,
)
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
    estimators: Mapping[str, Any],
    datasets: Mapping[str, Any],
    *,
    cv: Any = 10,
    scoring: Any = None,
    posthoc: str = "wilcoxon",
    n_jobs: int | None = None,
    memory: Any = None,
    random_state: Any = None,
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
        learner has a ``scoring`` of its own, which would not be comparable.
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
    if posthoc not in POSTHOCS:
        raise ValueError(f"posthoc={posthoc!r} is unknown; use one of {POSTHOCS}.")
    if not (isinstance(estimators, Mapping) and isinstance(datasets, Mapping)):
        raise TypeError("estimators and datasets must be dicts, by name.")
    if len(estimators) < 2 or not datasets:
        raise ValueError("A comparison needs at least two estimators and one data set.")
    split_seed, fit_seed = draw_seeds(random_state, 2, memory)
    options = {"n_jobs": n_jobs, "memory": memory, "verbose": verbose}
    contests, splits, results = {}, {}, {}
    scoring = _common_scoring(estimators) if scoring is None else scoring
    for name, data in datasets.items():  # bad data should fail before the first fit
        if isinstance(name, tuple) or not isinstance(data, tuple | list):
            raise TypeError(f"Data set {name!r} must be (X, y) under a plain name.")
        try:
            contests[name] = _Contest(estimators, scoring, *data)
            splits[name] = contests[name].splits(cv, split_seed)
        except ValueError as error:
            raise ValueError(f"Data set {name!r}: {error}") from error
    with summarized_warnings():
        for name, contest in contests.items():
            seeds = draw_seeds(fit_seed, len(splits[name]))
            results[name] = run_search(
                contest, splits[name], seeds, title=str(name), **options
            )
    metric = {each.name for each in next(iter(contests.values())).scorings} - {"score"}
    return _summarize(
        results, splits, list(estimators), posthoc, min(metric, default="score")
    )


def _common_scoring(estimators: Mapping[str, Any]) -> str | None:
    """Return None, for their own scores, unless a ``scoring`` redefines one."""
    steps = [last_step(each)[1] for each in estimators.values()]
    if all(getattr(step, "scoring", None) in (None, "auto") for step in steps):
        return None
    return "accuracy" if is_classifier(steps[0]) else "r2"


class _Contest:
    """Learners on one data set; see `cvms.search.Problem`."""

    releases_gil = False

    def __init__(
        self,
        estimators: Mapping[str, Any],
        scoring: Any,
        X: Any,
        y: Any,
        metadata: Mapping[str, Any] | None = None,
    ) -> None:
        self.params = [{"learner": name} for name in estimators]
        self.estimators = list(estimators.values())
        self.scorings = [Scoring(scoring, each) for each in self.estimators]
        if self.scorings[0].several or scoring == "auto":
            raise ValueError("scoring must be one metric, the same for all learners.")
        self.metadata = dict(metadata or {})
        if unknown := self.metadata.keys() - {"groups", "sample_weight"}:
            raise ValueError(f"{min(unknown)!r} is neither groups nor sample_weight.")
        self.X, self.y, *_ = indexable(X, y, *self.metadata.values())

    def splits(self, cv: Any, seed: int) -> list[Any]:
        labels = check_target(self.estimators[0], self.y)
        groups = {k: v for k, v in self.metadata.items() if k == "groups"}
        splits = make_splits(cv, self.X, self.y, labels, seed, **groups)
        if len(splits) < 2:
            raise ValueError("cv must give at least 2 splits.")
        return splits

    def prepare(self, split: Any, seed: int) -> Any:
        return split

    def evaluate(self, fold: Any, candidate: int, seed: int) -> Outcome:
        (train, test), start = fold, perf_counter()
        model = configure(self.estimators[candidate], {}, seed)
        params = {
            name: take(value, train) for name, value in self._fit_params(model).items()
        }
        columns = train if get_tags(model).input_tags.pairwise else None
        model.fit(take_inputs(self.X, train, columns), take(self.y, train), **params)
        fitted = perf_counter()
        weights = {k: take(v, test) for k, v in self.metadata.items() if k != "groups"}
        scores = self.scorings[candidate].of(
            model, take_inputs(self.X, test, columns), take(self.y, test), weights
        )
        return Outcome(scores, fitted - start, perf_counter() - fitted)

    def _fit_params(self, model: Any) -> dict[str, Any]:
        """Give all learners the weights, and the groups to those that split rows."""
        prefix, step = last_step(model)
        if get_config()["enable_metadata_routing"]:
            prefix, splits = (
                "",
                get_routing_for_object(model).consumes("fit", ["groups"]),
            )
        else:
            splitter = get_routing_for_object(getattr(step, "cv", None))
            ours = isinstance(step, CVArchitectureSelector)
            splits = ours or splitter.consumes("split", ["groups"])
        wanted = {k: v for k, v in self.metadata.items() if splits or k != "groups"}
        return {prefix + name: value for name, value in wanted.items()}


def _summarize(
    results: dict[str, SearchResults],
    splits: dict[str, list[Any]],
    learners: list[str],
    posthoc: str,
    metric: str,
) -> Comparison:
    def per_fold(values: dict[str, np.ndarray]) -> pd.DataFrame:
        frames = {
            name: pd.DataFrame(v.T, columns=learners) for name, v in values.items()
        }
        return pd.concat(frames, names=["dataset", "fold"])

    folds = per_fold({name: each.scores() for name, each in results.items()})
    folds = folds.where(np.isfinite(folds))
    times = per_fold({name: each.collect("fit_time") for name, each in results.items()})
    scores = folds.groupby("dataset", sort=False).agg(lambda s: s.mean(skipna=False))
    failures = {
        (name, learner): _cause(outcomes)
        for name, each in results.items()
        for learner, outcomes in zip(learners, each.outcomes, strict=True)
        if np.isnan(scores.loc[name, learner])
    }
    complete = scores.dropna()
    if failures:
        (name, learner), cause = next(iter(failures.items()))
        first = f"{learner!r} failed on {name!r}: {cause}"
        if complete.empty:
            raise ValueError(f"No data set has a score from every learner. {first}")
        left_out = len(scores) - len(complete)
        message = f"{left_out} data set(s) are left out of the ranks and tests. {first}"
        warnings.warn(message, FitFailedWarning, stacklevel=3)

    complete = complete.round(12)  # the order of a sum must not break a tie
    if len(complete) > 1:
        tests = across_datasets(complete, posthoc)
    else:
        ratio = split_overlap(splits[complete.index[0]])["test_train_ratio"]
        tests = across_folds(folds.loc[complete.index[0]], ratio)
    ranks = complete.rank(axis=1, ascending=False).mean()
    times = times.groupby("dataset", sort=False).mean()
    return Comparison(scores, times, folds, ranks, *tests, metric, failures)


def _cause(outcomes: list[Outcome]) -> str:
    errors = (f"{type(o.error).__name__}: {o.error}" for o in outcomes if o.error)
    return next(errors, "the score is not finite.")
