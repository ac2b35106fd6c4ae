"""Fit and score one candidate on one fold: the selector's side of the search."""

import copy
from dataclasses import dataclass, field, replace
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from cvms.network import CGNetwork
from cvms.preprocessing import Table, TablePreprocessor, as_table
from cvms.search import Outcome, configure
from cvms.selection._candidates import Candidate, last_step
from cvms.selection._scoring import HeldOut, Scoring
from cvms.selection._splits import n_rows, take, take_inputs
from cvms.selection._steps import Steps, cut, is_idle, join, lone_step, share_out


class Split(NamedTuple):
    """Rows to fit on, rows to choose by and, in a nested study, rows to report on.

    Examples
    --------
    >>> from cvms.selection import Split
    >>> Split(train=[0, 1], test=[2])
    Split(train=[0, 1], test=[2], outer=None)
    """

    train: np.ndarray
    test: np.ndarray | None
    outer: np.ndarray | None = None


class Extra(NamedTuple):
    """What comes back from a fit beside its scores."""

    n_inputs: int | None  # of the network, if there is one
    undertrained: bool
    model: Any
    outer_score: float


@dataclass
class Metric:
    """A scoring, and the metadata for all rows that each of its scorers takes."""

    scoring: Scoring
    metadata: dict[str, dict[str, Any]]


@dataclass
class _Fold:
    head: Steps
    training: Any = None  # a network's packed rows, or (features, y, fit parameters)
    held_out: dict[str, HeldOut] = field(default_factory=dict)


class FitProblem:
    """Candidates of one estimator on one table; see `cvms.search.Problem`.

    The steps that no candidate varies are fitted once for each fold. If only a cvms
    network is left, the fold is also checked and packed for it once.
    """

    def __init__(
        self,
        estimator: Any,
        candidates: list[Candidate],
        data: tuple[Any, Any, np.ndarray | None],
        fit_params: dict[str, Any],
        metrics: dict[str, Metric],
        keep_models: bool,
    ) -> None:
        X, self.y, labels = data
        varied = {name for each in candidates for name in each.settings}
        self.head, self.tail = cut(estimator, varied, fit_params)
        self.head_params, self.tail_params = share_out(self.head, self.tail, fit_params)
        self.params = [each.params for each in candidates]
        self.settings = [each.settings for each in candidates]
        self.metrics, self.keep_models = metrics, keep_models
        self.n_rows, self.pairwise = n_rows(X), get_tags(estimator).input_tags.pairwise
        self.releases_gil = isinstance(last_step(estimator)[1], CGNetwork)
        self.network = self._lone_network(varied)

        self.classes, self.codes = None, None
        if labels is not None:
            self.classes, self.codes = np.unique(labels, return_inverse=True)
            self.y = labels if self.network is not None else self.y
        self.X = self._read_once(X)
        self.raw = (
            X if any(m.scoring.needs_pipeline for m in metrics.values()) else None
        )

    def _lone_network(self, varied: set[str]) -> CGNetwork | None:
        """Return the network, if all candidates can share one packed fold."""
        prefix, step = lone_step(self.tail)
        if not isinstance(step, CGNetwork) or type(step).fit is not CGNetwork.fit:
            return None
        network = configure(step, {})
        free = {
            prefix + name for name in network.get_params().keys() - {*step.PREPARED_BY}
        }
        metadata = [each for m in self.metrics.values() for each in m.metadata.values()]
        passed = {name for each in (self.tail_params, *metadata) for name in each}
        weights = {"sample_weight", f"{prefix}sample_weight"}
        return network if varied <= free and passed <= weights else None

    def _read_once(self, X: Any) -> Any:
        """Spare each fold the reading of a raw table, where that changes nothing."""
        kinds = [type(step) for _, step in self.head]
        if kinds != [TablePreprocessor] or self.network is None or sparse.issparse(X):
            return X
        table = as_table(X)
        return table if table.settled else X

    def prepare(self, split: Split, seed: int) -> _Fold:
        """Fit the shared steps on the training rows alone, and transform the rest."""
        fold = _Fold([])
        features, y = self._rows(self.X, split.train, split), take(self.y, split.train)
        for (name, step), params in zip(self.head, self.head_params, strict=True):
            if not is_idle(step):
                step = configure(step, {}, seed)
                features = _fit_transform(
                    step, features, y, self._cut(params, split.train)
                )
            fold.head.append((name, step))
        params = self._cut(self.tail_params, split.train)
        if self.network is None:
            fold.training = features, y, params
        else:
            fold.training = self.network.prepare(features, y, *params.values())
        del features
        for part in self.metrics:
            if (rows := getattr(split, part)) is not None:
                fold.held_out[part] = self._hold_out(fold.head, rows, split, part)
        return fold

    def _hold_out(
        self, head: Steps, rows: np.ndarray, split: Split, part: str
    ) -> HeldOut:
        features = self._rows(self.X, rows, split)
        for _, step in head:
            features = features if is_idle(step) else step.transform(features)
        metadata = self.metrics[part].metadata
        return HeldOut(
            self._rows(self.raw, rows, split),
            features if self.network is None else self.network.prepare_inputs(features),
            take(self.y, rows),
            self.classes,
            take(self.codes, rows),
            {name: self._cut(params, rows) for name, params in metadata.items()},
        )

    def _rows(self, X: Any, rows: np.ndarray, split: Split) -> Any:
        if isinstance(X, Table):
            return X.take(rows)
        return take_inputs(X, rows, split.train if self.pairwise else None)

    def _cut(self, params: dict[str, Any], rows: np.ndarray) -> dict[str, Any]:
        return {name: take(value, rows, self.n_rows) for name, value in params.items()}

    def evaluate(self, fold: _Fold, candidate: int, seed: int) -> Outcome:
        """Fit the remaining steps and score them."""
        start = perf_counter()
        model = self._fit(fold, self.settings[candidate], seed)
        fitted = perf_counter()

        def whole() -> Any:
            bare = self.network is not None and isinstance(self.tail, Pipeline)
            tail = Pipeline([(self.tail.steps[0][0], model)]) if bare else model
            return join(fold.head, tail)

        scores = {
            part: self.metrics[part].scoring(model, whole, self._private(rows))
            for part, rows in fold.held_out.items()
        }
        extra = Extra(
            getattr(last_step(model)[1], "n_features_in_", None),
            getattr(model, "undertrained_", False),
            whole() if self.keep_models else None,
            scores.get("outer", {}).get("score", np.nan),
        )
        times = fitted - start, perf_counter() - fitted
        return Outcome(scores.get("test", {}), *times, scores.get("train", {}), extra)

    def _fit(self, fold: _Fold, settings: dict[str, Any], seed: int) -> Any:
        if self.network is None:
            features, y, params = copy.deepcopy(
                fold.training
            )  # a step may overwrite it
            model = configure(self.tail, settings, seed)
            model.fit(features, *(() if y is None else (y,)), **params)
            return model
        network = copy.copy(self.network)
        for name, value in settings.items():
            setattr(network, name.rpartition("__")[2], value)
        if network.random_state is None:
            network.random_state = seed
        elif not isinstance(network.random_state, int):
            network.random_state = copy.deepcopy(network.random_state)  # its own stream
        network.check_params()
        return network.fit_prepared(fold.training)

    def _private(self, rows: HeldOut) -> HeldOut:
        if self.network is not None:
            return rows
        return replace(rows, features=copy.deepcopy(rows.features))


def _fit_transform(step: Any, X: Any, y: Any, params: dict[str, Any]) -> Any:
    if hasattr(step, "fit_transform"):
        return step.fit_transform(X, y, **params)
    return step.fit(X, y, **params).transform(X)
