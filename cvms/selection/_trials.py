"""The finished fits of a search, their held-out predictions, and their blend."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import ceil, prod
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from cvms.prediction import FoldEnsemble, Predictions, Responses
from cvms.search import Outcome, SearchResults, split_overlap
from cvms.selection._data import Data, take
from cvms.selection._held_out import OutOfFold
from cvms.selection._scoring import Metric
from cvms.selection._splits import Split
from cvms.strategies import ScoreTable, describe

_BLEND_ROUNDS = 20
_BLEND_ROWS = 30_000  # more would not change a weight by one round's worth
BUDGET = 2**27  # bytes, for the predictions of all candidates together


@dataclass(frozen=True, eq=False)
class Trials:
    """The finished fits of an `Experiment`."""

    results: SearchResults
    splits: Sequence[Split]
    complexity: np.ndarray | None
    metric: Metric
    data: Data
    stride: int  # of the predictions that were kept
    is_forecast: bool
    places: np.ndarray  # of the candidates, in the experiment's pool
    implied: Sequence[str] = ()
    ending: str = ""

    def on(self, positions: Sequence[int]) -> Self:
        """Keep some of the splits."""
        splits = [self.splits[i] for i in positions]
        return replace(self, results=self.results.on(positions), splits=splits)

    def usable(self, metric: str) -> Self:
        """Keep the splits on which some candidate has a score."""
        return self.on(np.flatnonzero(self.table(metric).usable_splits).tolist())

    def raced(self, metric: str) -> bool:
        """Tell whether any candidate was stopped part of the way."""
        return bool(self.results.tried[self.table(metric).dropped].any())

    def only(self, rows: Sequence[int] | np.ndarray) -> Self:
        """Keep some of the candidates."""
        results = replace(
            self.results,
            params=[self.results.params[row] for row in rows],
            outcomes=[self.results.outcomes[row] for row in rows],
        )
        complexity, places = take(self.complexity, np.array(rows)), self.places[rows]
        return replace(self, results=results, complexity=complexity, places=places)

    def of(self, candidate: int) -> Self:
        """Keep one candidate."""
        return replace(self.only([candidate]), complexity=None)

    def table(self, metric: str) -> ScoreTable:
        """Return what a strategy chooses from."""
        scores, tried = self.results.scores(metric), self.results.tried
        # One that failed where another did not was not dropped, though it was stopped.
        finite = np.isfinite(scores)
        failed = (tried & ~finite & finite.any(axis=0)).any(axis=1)
        return ScoreTable(
            scores,
            self.results.params,
            self.complexity,
            self.metric.scoring.name if metric == "score" else metric,
            weights=self.results.weights,
            dropped=~tried.all(axis=1) & ~failed,
            implied=self.implied,
            ending=self.ending,
            fingerprints=np.array(
                [
                    [each.extra.fingerprint if each.extra else np.nan for each in row]
                    for row in self.results.outcomes
                ]
            ),
            **split_overlap(self.splits),
        )

    def warn_if_undertrained(self) -> None:
        """Warn if enough fits were cut short to sway the choice; a few are normal."""
        fits = [
            each.extra for row in self.results.outcomes for each in row if each.extra
        ]
        if (count := sum(each.undertrained for each in fits)) > len(fits) / 4:
            warnings.warn(
                f"{count} of {len(fits)} fits reached max_iter while the loss was "
                "still falling fast. Raise max_iter.",
                ConvergenceWarning,
                stacklevel=2,
            )

    def kept_rows(self, split: int) -> np.ndarray:
        """Return the rows whose predictions on one split were kept."""
        return np.asarray(self.splits[split].test)[:: self.stride]

    def held_out(
        self, metric: str, cells: Sequence[tuple[int, int]], units: np.ndarray
    ) -> OutOfFold | None:
        """Join the kept predictions of some (candidate, split), if all have any."""
        parts = [self.results.outcomes[c][split].predictions for c, split in cells]
        if self.data.target is None or any(each is None for each in parts):
            return None
        rows = np.concatenate([self.kept_rows(split) for _, split in cells])
        numbers = [self.splits[split].number for _, split in cells]
        weights = take(self.metric.row_weights(metric), rows)
        return OutOfFold(
            Predictions.joined(parts),
            self.data.target[rows],
            np.ones(len(rows)) if weights is None else weights,
            rows,
            np.repeat(numbers, list(map(len, parts))),
            units[rows],
        )

    def predictions(self, metric: str) -> pd.DataFrame | None:
        """Lay out a lone candidate's predictions in the order of the rows."""
        data, (outcomes,) = self.data, self.results.outcomes
        kept = [
            (split.test, np.full(len(x.predictions), split.number), x.predictions)
            for split, x in zip(self.splits, outcomes, strict=True)
            if x.predictions is not None
        ]
        if not kept:
            return None
        tests, splits, parts = zip(*kept, strict=True)
        rows, numbers = np.concatenate(tests), np.concatenate(splits)
        order = np.argsort(rows, kind="stable")
        rows, said = rows[order], Predictions.joined(parts)[order]
        columns = {"split": numbers[order]}
        if data.classes is not None and data.codes is not None:
            columns["target"] = data.classes[data.codes[rows]]
            columns["prediction"] = data.classes[said.values]
            if said.proba is not None:
                names = (f"probability_{label}" for label in data.classes)
                columns |= zip(names, said.proba.T, strict=True)
        else:
            if data.y is not None and not sparse.issparse(data.y):
                targets = np.asarray(data.y).reshape(len(data), -1)
                columns |= _numbered("target", targets[rows])
            columns |= _numbered("prediction", said.values)
        if (weights := self.metric.row_weights(metric)) is not None:
            columns["weight"] = weights[rows]
        is_pandas = isinstance(data.X, pd.DataFrame | pd.Series)
        return pd.DataFrame(columns, data.X.index[rows] if is_pandas else rows)

    def ensemble(self, shares: Mapping[int, float]) -> FoldEnsemble:
        """Gather the kept models of some candidates, each with its share."""
        members = [
            (each.extra.model, share)
            for candidate, share in shares.items()
            for each in self.results.outcomes[candidate]
            if each.extra
        ]
        models, weights = zip(*members, strict=True)
        balanced = np.array(weights) / sum(weights) if len(shares) > 1 else None
        return FoldEnsemble(list(models), self.data.classes, balanced)


def stride_within_budget(data: Data, splits: Sequence[Split], n_candidates: int) -> int:
    """Return k, such that every k-th prediction of all candidates fits the budget."""
    if n_candidates == 1:  # whose predictions the user gets whole in any case
        return 1
    if data.classes is not None:
        width = 1 + len(data.classes)
    else:
        width = prod(getattr(data.y, "shape", ())[1:])
    n_held_out = sum(len(split.test) for split in splits if split.test is not None)
    return max(ceil(8 * width * n_held_out * n_candidates / BUDGET), 1)


def _numbered(name: str, values: np.ndarray) -> dict[str, np.ndarray]:
    if values.shape[1] == 1:
        return {name: values[:, 0]}
    return {f"{name}_{i}": column for i, column in enumerate(values.T)}


class Blender:
    """Weighs the candidates by ensemble selection (Caruana et al. 2004).

    Each round adds the candidate, perhaps again, that most lowers the average's log
    loss or squared error on the pooled held-out predictions. `among` is a mask of the
    candidates that may take part.
    """

    def __init__(
        self, trials: Trials, metric: str, among: np.ndarray | bool = True
    ) -> None:
        self.trials, self.metric, data = trials.usable(metric), metric, trials.data
        self.candidates = np.flatnonzero(among & ~trials.table(metric).failed)
        if len(self.trials.splits) < 2:
            raise ValueError("A blend needs at least 2 splits with scores.")
        splits = range(len(self.trials.splits))
        rows = np.concatenate([self.trials.kept_rows(split) for split in splits])
        sample = slice(None, None, ceil(len(rows) / _BLEND_ROWS))
        self.rows = rows[sample]
        outputs = [self._outputs(each)[sample] for each in self.candidates.tolist()]
        weights = trials.metric.row_weights(metric)
        self.weights = (
            np.ones(len(self.rows)) if weights is None else weights[self.rows]
        )
        # (n_candidates, n_rows, n_outputs): errors, or the true class's probability.
        if data.codes is None:
            y = np.asarray(data.target).reshape(len(data), -1)[self.rows]
            self.terms = (np.array([x.values for x in outputs]) - y) / np.where(
                np.ptp(y, 0), y.std(0), 1
            )
        else:
            chances = [each.chances(data.codes[self.rows]) for each in outputs]
            self.terms = np.array(chances)[..., None]

    def _outputs(self, candidate: int) -> Predictions:
        results, classes = self.trials.results, self.trials.data.classes
        parts = [each.predictions for each in results.outcomes[candidate]]
        if all(each is not None for each in parts):
            pooled = Predictions.joined(parts)
            if classes is None or pooled.proba is not None:
                return pooled
        raise ValueError(
            "A blend needs probabilities or numbers, and "
            f"{describe(results.params[candidate])} gives none; ensemble=True can vote."
        )

    def shares(
        self, without: np.ndarray | None = None, bagged: bool = True
    ) -> dict[int, float]:
        """Return the share of each candidate that has one, ignoring some rows.

        Few rows would let one lucky candidate take all. So the selection is `bagged`:
        averaged over as many reweightings of the rows as there is time for.
        """
        weights = self.weights[None]
        if without is not None:
            weights = weights * ~np.isin(self.rows, without)
        n_bags = min(_BLEND_ROWS // len(self.rows), _BLEND_ROUNDS)
        if bagged and n_bags > 1:  # Rubin's (1981) bootstrap, which leaves no row out
            shape = n_bags, len(self.rows)
            weights = weights * np.random.default_rng(0).exponential(size=shape)
        shares = np.mean(list(map(self._selected, weights)), axis=0)
        # One that is not worth a round is not worth its models.
        is_kept = shares >= min(1 / _BLEND_ROUNDS, shares.max())
        shares = shares[is_kept] / shares[is_kept].sum()
        return dict(
            zip(self.candidates[is_kept].tolist(), shares.tolist(), strict=True)
        )

    def _selected(self, weights: np.ndarray) -> np.ndarray:
        total, picks, losses = np.zeros(self.terms.shape[1:]), [], []
        for size in range(1, _BLEND_ROUNDS + 1):
            means = (total + self.terms) / size
            by_row = means**2 if self.trials.data.codes is None else -np.log(means)
            tried = by_row.sum(axis=2) @ weights
            picks.append(tried.argmin())
            losses.append(tried.min())
            total += self.terms[picks[-1]]
        best = picks[: np.argmin(losses) + 1]
        return np.bincount(best, minlength=len(self.terms)) / len(best)

    def cross_fitted(self) -> Trials:
        """Score the blend as a lone candidate, on each split by the others' weights.

        Who finished a race depends on every split, so each is then scored by a blend of
        those that had come so far, weighted on the splits before it. So is a forecast.
        """
        trials, outcomes = self.trials, []
        in_order = trials.raced(self.metric) or trials.is_forecast
        for split in range(len(trials.splits)):
            so_far = trials.on(range(max(split + 1, 2)))
            blender = Blender(so_far, self.metric) if in_order else self
            outcomes.append(blender._held_out(split))
        results = replace(trials.results, params=[{}], outcomes=[outcomes])
        return replace(trials, results=results, complexity=None, stride=1)

    def _held_out(self, split: int) -> Outcome:
        data, (_, test) = self.trials.data, self.trials.splits[split]
        model = self.trials.on([split]).ensemble(self.shares(without=test))
        rows = data[test]
        responses = Responses(model, lambda: rows.X, rows.classes)
        scores = self.trials.metric.on(data, test)(responses, rows, lambda: model)
        return Outcome(scores, predictions=responses.predictions(len(test)))
