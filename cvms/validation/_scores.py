"""Score held-out predictions: pool them, cut them into classes, and regress."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from cvms.order import (
    Observations,
    OrderTestResult,
    beta_mixture,
    classify,
)
from cvms.search import Outcome, Params, SearchResults, Status
from cvms.strategies import ScoreTable, Selection, describe, paired_pvalues
from cvms.validation._design import Design, Options, Pool, Split, among
from cvms.validation._pvalues import PValues

if TYPE_CHECKING:
    import pandas as pd

OBSERVATIONS_PER_CLASS = 3  # fewer, and a class mean mostly fits noise
MIN_OBSERVATIONS = 2 * OBSERVATIONS_PER_CLASS
METRIC = "E-bar-squared"
_AVERAGED = ("null_mean", "aic", "n_observations", "n_classes", "n_levels")
_COLUMNS = (
    "name",
    "kind",
    "e_bar_squared",
    "std_error",
    "stress",
    *_AVERAGED,
    "pvalue",
    "pvalue_vs_best",
    "chosen",
)


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Held-out observations and their classes, as Heiser and Meulman's Figure 4 shows.

    If pairs were held out these are all of them, and otherwise the first split.

    Attributes
    ----------
    classes, values : ndarray of shape (n_observations,)
        Each observation's predicted class, and its dissimilarity as it was scored.
    result : OrderTestResult
        The isotonic regression of the values on the classes.

    Examples
    --------
    >>> from cvms import OrderHypothesisValidator
    >>> table = [[90, 30, 10], [40, 80, 30], [10, 20, 70]]
    >>> validator = OrderHypothesisValidator(input="counts", random_state=0).fit(table)
    >>> validator.held_out_.values.shape  # 9 cells in 6 replicate tables
    (54,)
    """

    classes: np.ndarray = field(repr=False)
    values: np.ndarray = field(repr=False)
    result: OrderTestResult


def classes_of(
    predicted: np.ndarray, data: Observations, options: Options
) -> np.ndarray:
    """Cut predictions into as many classes as the observations can fill."""
    if data.size < MIN_OBSERVATIONS:
        raise ValueError(
            f"A test needs at least {MIN_OBSERVATIONS} held-out dissimilarities and "
            f"has {data.size}; use fewer splits or more objects."
        )
    most = min(options.n_classes, data.size // OBSERVATIONS_PER_CLASS)
    return classify(predicted, most, options.binning)


def coarsened(classes: np.ndarray, data: Observations) -> np.ndarray:
    """Merge a hypothesis's classes if the observations cannot fill them."""
    most = max(data.size // OBSERVATIONS_PER_CLASS, 2)
    return classify(np.where(classes > 0, classes, np.nan), most, "quantile")


class Row:
    """One map, rival or hypothesis, scored pool by pool."""

    def __init__(self, n_splits: int) -> None:
        self.scores = np.full(n_splits, np.nan)
        self.results: list[OrderTestResult] = []
        self.first: tuple[Observations, np.ndarray] | None = None

    def add(self, pool: Pool, classes: np.ndarray, options: Options) -> None:
        """Regress once, and give each split the errors of its own pairs.

        The splits' mean, weighted by their observations, is then the pooled score.
        """
        data = pool.observations
        result = _tested(data.fit(classes), data.cells[:, classes > 0], options)
        self.results.append(result)
        self.first = self.first or (data, classes)
        self.scores[list(pool.places)] = result.statistic
        if len(pool.places) > 1 and (
            spread := data.cells[2].mean() / data.cells[0].mean()
        ):
            errors, counts = data.errors(classes, result), data.cells[0]
            each = np.array(
                [(errors[p].sum(), counts[p].sum()) for p in pool.places.values()]
            )
            excess = each[:, 0] / each[:, 1] - each[:, 0].sum() / each[:, 1].sum()
            self.scores[list(pool.places)] -= excess / spread

    def held_out(self, pvalue: float) -> HeldOut:
        """List the observations of the first pool."""
        assert self.first is not None
        data, by_pair = self.first
        pairs, values = map(np.concatenate, zip(*data.replications, strict=True))
        classes = by_pair[data.pairs.searchsorted(pairs)]
        result = replace(self.results[0], pvalue=pvalue)
        return HeldOut(classes[classes > 0], values[classes > 0], result)

    @property
    def unexplained(self) -> float:
        """The share of the first pool's variance that a perfect order would add."""
        assert self.first is not None
        return _between_pairs(self.first[0].cells) - self.results[0].statistic

    @property
    def pvalue(self) -> float:
        """The first pool's test of the order, as if its pairs were independent."""
        return self.results[0].pvalue if self.results else np.nan


def _tested(
    fit: OrderTestResult, cells: np.ndarray, options: Options
) -> OrderTestResult:
    """Compare a fit with chance; the units are pairs, since subjects repeat them."""
    if options.method == "beta":
        return fit.against_beta_mixture()
    if not fit.statistic:
        return replace(fit, pvalue=1.0, null_mean=0.0)
    between = _between_pairs(cells)
    share, equal = min(fit.statistic / between, 1.0), np.ones(fit.n_classes)
    pvalue, null_mean = beta_mixture(share, equal, cells.shape[1])
    return replace(fit, pvalue=pvalue, null_mean=float(null_mean * between))


def _between_pairs(cells: np.ndarray) -> float:
    """Return the share of the variance that the pairs' own means explain."""
    counts, sums, squares = cells
    centre = sums.sum() ** 2 / counts.sum()
    return ((sums**2 / counts).sum() - centre) / (squares.sum() - centre)


class Scores:
    """A finished search with its predictions scored, and any hypotheses beside it."""

    def __init__(
        self,
        design: Design,
        search: SearchResults,
        splits: list[Split],
        seeds: list[int],
        hypotheses: Mapping[Hashable, np.ndarray],
    ) -> None:
        options, n_maps = design.options, len(search.params) - len(design.rivals)
        rows = [Row(len(splits)) for _ in search.params]
        self.maps, self.rivals = (
            rows[:n_maps],
            dict(zip(design.rivals, rows[n_maps:], strict=True)),
        )
        for outcome in chain.from_iterable(search.outcomes[n_maps:]):
            if outcome.error:  # no fault of a candidate's, and no rival may be missed
                raise outcome.error
        self.hypotheses = {name: Row(len(splits)) for name in hypotheses}
        self.overlap, weights = design.overlap(splits), np.ones(len(splits))
        for pool in design.pools(splits, seeds):
            data = pool.observations
            if len(pool.places) > 1:
                weights = np.array(
                    [data.cells[0, p].sum() for p in pool.places.values()]
                )
            for row, outcomes in zip(rows, search.outcomes, strict=True):
                if (predicted := _pooled(pool, outcomes)) is not None:
                    row.add(pool, classes_of(predicted, data, options), options)
            for name, classes in hypotheses.items():
                if pool.objects is not None:
                    classes = among(classes, pool.objects, design.n_objects)
                self.hypotheses[name].add(
                    pool, coarsened(classes[data.pairs], data), options
                )
        scored = [
            [
                replace(each, scores={"score": score})
                if each.status is Status.DONE
                else each
                for each, score in zip(outcomes, row.scores, strict=True)
            ]
            for row, outcomes in zip(self.maps, search.outcomes, strict=False)
        ]
        self.search = SearchResults(search.params[:n_maps], scored, weights=weights)

    def table(self, complexity: np.ndarray | None) -> ScoreTable:
        """Return the maps' scores, for a strategy to choose from."""
        found = self.search
        return ScoreTable(
            found.scores(),
            found.params,
            complexity,
            METRIC,
            weights=found.weights,
            **self.overlap,
        )

    def summary(self, selection: Selection, tests: PValues) -> "pd.DataFrame":
        """Return a row for each map, hypothesis and rival."""
        import pandas as pd

        table = selection.tiers.table
        correction = selection.tiers.correction(selection.corrected)
        winner = selection.tiers.scores[selection.tier]
        listed = [
            *(
                ("map", _name(p), row)
                for p, row in zip(table.params, self.maps, strict=True)
            ),
            *(("hypothesis", *each) for each in self.hypotheses.items()),
            *(("baseline", *each) for each in self.rivals.items()),
        ]
        records = []
        for i, (kind, name, row) in enumerate(listed):
            record = {"name": name, "kind": kind, "chosen": i == selection.index}
            scores = table.balanced(row.scores[None])[0]
            if np.isfinite(scores).all() and not (kind == "map" and table.failed[i]):
                spread = scores.std(ddof=1) if len(scores) > 1 else np.nan
                record |= {
                    "e_bar_squared": scores.mean(),
                    "std_error": spread * np.sqrt(1 / len(scores) + correction),
                    "pvalue": tests.of_hypothesis(name)
                    if kind == "hypothesis"
                    else tests.of_map(row.pvalue),
                    "pvalue_vs_best": float(paired_pvalues(winner, scores, correction)),
                }
                for column in _AVERAGED:
                    record[column] = np.mean([getattr(r, column) for r in row.results])
            records.append(record)
        return pd.DataFrame(records, columns=_COLUMNS).set_index("name")


def _pooled(pool: Pool, outcomes: list[Outcome]) -> np.ndarray | None:
    """Average each pair's predictions; None if the pool has none at all."""
    totals, counts = np.zeros((2, len(pool.observations.pairs)))
    for split, places in pool.places.items():
        if (predictions := outcomes[split].predictions) is not None:
            totals[places] += predictions
            counts[places] += 1
    return totals / np.where(counts, counts, np.nan) if counts.any() else None


def _name(params: Params) -> str:
    """Write a candidate as its name in a dict of estimators, then its parameters."""
    settings = {key: value for key, value in params.items() if key != "estimator"}
    if "estimator" not in params:
        return describe(params)
    name = str(params["estimator"])
    return f"{name}: {describe(settings)}" if settings else name
