"""Score the held-out predictions of a search."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, repeat

import numpy as np
import pandas as pd

from cvms.order import Observations, OrderTestResult, beta_mixture, classify
from cvms.search import Outcome, Params, SearchResults, Status
from cvms.strategies import (
    ScoreTable,
    Selection,
    describe,
    paired_pvalues,
    standard_error,
)
from cvms.validation._design import (
    OBSERVATIONS_PER_CLASS,
    Design,
    HeldOutPart,
    Split,
)
from cvms.validation._neighbours import Neighbourhoods, PictureReading, read

_AVERAGED = ["null_mean", "aic", "n_observations", "n_classes", "n_levels"]
_COLUMNS = ["name", "kind", "e_bar_squared", "std_error", "stress", *_AVERAGED]
_COLUMNS += ["pvalue", "pvalue_vs_best", "chosen"]


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Held-out observations and their classes, as Heiser and Meulman's Figure 4 shows.

    If pairs were held out these are all of them, and otherwise the first split.

    Attributes
    ----------
    classes, values : ndarray of shape (n_observations,)
        Each observation's predicted class, and its dissimilarity as it was scored; for
        a table of features, that is the log of its rank.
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


class Scored:
    """One map, baseline or hypothesis, with its fit to each held-out part."""

    first: tuple[Observations, np.ndarray]  # the first part, and its pairs' classes

    def __init__(self, n_splits: int, method: str) -> None:
        self.scores, self.method = np.full(n_splits, np.nan), method
        self.results: list[OrderTestResult] = []

    def add(self, part: HeldOutPart, classes: np.ndarray) -> None:
        """Regress once, and give each split the errors of its own pairs.

        The splits' mean, weighted by their observations, is then the pooled score.
        """
        data, splits = part.observations, list(part.places)
        if not self.results:
            self.first = data, classes
        result = self._tested(data.fit(classes), data.cells[:, classes > 0])
        self.results.append(result)
        self.scores[splits] = result.statistic
        counts, _, squares = data.cells
        if len(splits) > 1 and squares.any():
            errors = _by_split(part, data.errors(classes, result))
            sizes = _by_split(part, counts)
            excess = errors / sizes - errors.sum() / sizes.sum()
            self.scores[splits] -= excess / (squares.mean() / counts.mean())

    def _tested(self, fit: OrderTestResult, cells: np.ndarray) -> OrderTestResult:
        """Compare a fit with chance; the units are pairs, as subjects repeat them."""
        if self.method == "beta":
            return fit.against_beta_mixture()
        if not fit.statistic:
            return replace(fit, pvalue=1.0, null_mean=0.0)
        between = _between_pairs(cells)
        share, equal = min(fit.statistic / between, 1.0), np.ones(fit.n_classes)
        pvalue, null_mean = beta_mixture(share, equal, cells.shape[1])
        return replace(fit, pvalue=pvalue, null_mean=float(null_mean * between))

    def held_out(self, pvalue: float) -> HeldOut:
        """List the observations of the first part."""
        data, by_pair = self.first
        pairs, values = map(np.concatenate, zip(*data.replications, strict=True))
        classes = by_pair[data.pairs.searchsorted(pairs)]
        result = replace(self.results[0], pvalue=pvalue)
        return HeldOut(classes[classes > 0], values[classes > 0], result)

    @property
    def unexplained(self) -> float:
        """The share of the first part's variance that a perfect order would add."""
        return _between_pairs(self.first[0].cells) - self.results[0].statistic

    @property
    def pvalue(self) -> float:
        """The first part's test of the order, as if its pairs were independent."""
        return self.results[0].pvalue if self.results else np.nan


def _by_split(part: HeldOutPart, values: np.ndarray) -> np.ndarray:
    """Add up a value for each pair, within each split."""
    return np.array([values[places].sum() for places in part.places.values()])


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
        n_maps = len(search.params) - len(design.baselines)
        for outcome in chain.from_iterable(search.outcomes[n_maps:]):
            if outcome.error:  # a baseline's, which is no fault of the user's
                raise outcome.error
        new = partial(Scored, len(splits), design.options.method)
        self.maps = [new() for _ in range(n_maps)]
        self.baselines = {name: new() for name in design.baselines}
        self.hypotheses = {name: new() for name in hypotheses}
        self.overlap, weights = design.overlap(splits), np.ones(len(splits))
        self.rounding = 0.0  # what even a perfect order loses by its coarse classes
        searched = [*self.maps, *self.baselines.values()]
        self.neighbourhoods: list[Neighbourhoods] = []
        for part in design.held_out(splits, seeds):
            if isinstance(part, Neighbourhoods):
                self._add_neighbourhoods(part, search, hypotheses, design.n_objects)
                continue
            data = part.observations
            if len(part.places) > 1:
                weights = _by_split(part, data.cells[0])
            if not self.rounding and data.cells[2].any():
                perfect = design.options.classes(data.cells[1] / data.cells[0], data)
                self.rounding = _between_pairs(data.cells) - data.fit(perfect).statistic
            for row, outcomes in zip(searched, search.outcomes, strict=True):
                if (predicted := _pooled(part, outcomes)) is not None:
                    row.add(part, design.options.classes(predicted, data))
            for name, classes in hypotheses.items():
                self.hypotheses[name].add(part, _coarsened(classes, part))
        scored = list(map(_with_scores, search.outcomes, self.maps))
        self.search = SearchResults(search.params[:n_maps], scored, weights=weights)

    def _add_neighbourhoods(
        self,
        part: Neighbourhoods,
        search: SearchResults,
        hypotheses: Mapping[Hashable, np.ndarray],
        n_objects: int,
    ) -> None:
        self.neighbourhoods.append(part)
        for row, outcomes in zip(self.maps, search.outcomes, strict=True):
            if (points := outcomes[part.split].predictions) is not None:
                row.add(*part.classified(part.in_map(points)))
        for name, classes in hypotheses.items():
            ranks = part.in_hypothesis(classes, n_objects)
            self.hypotheses[name].add(*part.classified(ranks))

    def reading(self, candidate: int) -> PictureReading | None:
        """Tell at which scales a candidate holds, if it is a picture of a table."""
        maps = [each.predictions for each in self.search.outcomes[candidate]]
        return read(self.neighbourhoods, maps) if self.neighbourhoods else None

    def table(self, complexity: np.ndarray | None) -> ScoreTable:
        """Return the maps' scores, for a strategy to choose from."""
        scores, params = self.search.scores(), self.search.params
        about = {"weights": self.search.weights, **self.overlap}
        return ScoreTable(scores, params, complexity, "E-bar-squared", **about)

    def summary(
        self,
        selection: Selection,
        least_pvalue: float,
        pvalues: Mapping[Hashable, float],
    ) -> pd.DataFrame:
        """Return a row for each map, hypothesis and baseline.

        The hypotheses have their own `pvalues`; no other is below `least_pvalue`.
        """
        table = selection.tiers.table
        correction = selection.tiers.correction(selection.corrected)
        winner = selection.tiers.scores[selection.tier]
        listed = [
            *zip(repeat("map"), map(_name, table.params), self.maps),
            *(("hypothesis", *each) for each in self.hypotheses.items()),
            *(("baseline", *each) for each in self.baselines.items()),
        ]
        records = []
        for i, (kind, name, row) in enumerate(listed):
            pvalue = max(row.pvalue, least_pvalue)
            record = {"name": name, "kind": kind, "chosen": i == selection.index}
            scores = table.balanced(row.scores[None])[0]
            if np.isfinite(scores).all() and not (kind == "map" and table.failed[i]):
                record |= {
                    "e_bar_squared": scores.mean(),
                    "std_error": float(standard_error(scores, correction)),
                    "pvalue": pvalues[name] if kind == "hypothesis" else pvalue,
                    "pvalue_vs_best": float(paired_pvalues(winner, scores, correction)),
                }
                for column in _AVERAGED:
                    record[column] = np.mean([getattr(r, column) for r in row.results])
            records.append(record)
        return pd.DataFrame(records, columns=_COLUMNS).set_index("name")


def _pooled(part: HeldOutPart, outcomes: list[Outcome]) -> np.ndarray | None:
    """Average each pair's predictions; None if there are none at all."""
    totals, counts = np.zeros((2, len(part.observations.pairs)))
    for split, places in part.places.items():
        if (predictions := outcomes[split].predictions) is not None:
            totals[places] += predictions
            counts[places] += 1
    return totals / np.where(counts, counts, np.nan) if counts.any() else None


def _coarsened(classes: np.ndarray, part: HeldOutPart) -> np.ndarray:
    """Take a hypothesis's classes for a part, merged if it cannot fill them."""
    classes = classes[part.observations.pairs]
    most = max(part.observations.size // OBSERVATIONS_PER_CLASS, 2)
    return classify(np.where(classes > 0, classes, np.nan), most, "quantile")


def _with_scores(outcomes: list[Outcome], row: Scored) -> list[Outcome]:
    return [
        replace(each, scores={"score": score}) if each.status is Status.DONE else each
        for each, score in zip(outcomes, row.scores, strict=True)
    ]


def _name(params: Params) -> str:
    """Write a candidate as its name in a dict of estimators, then its parameters."""
    settings = {key: value for key, value in params.items() if key != "estimator"}
    if "estimator" not in params:
        return describe(params)
    name = str(params["estimator"])
    return f"{name}: {describe(settings)}" if settings else name
