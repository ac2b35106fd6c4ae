"""The score to expect on new rows, with its interval and a baseline."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer_names
from sklearn.utils.metaestimators import available_if

from cvms._description import Described, Description, TableSection, digits, in_words
from cvms.search import held_warnings
from cvms.selection._data import Data, take
from cvms.selection._predictions import Responses
from cvms.selection._scoring import Metric, Scoring

_JACKKNIFE_GROUPS = 30
# Folds share their training rows, which about doubles the variance of a cross-validated
# score (Nadeau and Bengio 2003).
_INFLATION = 2.0


class _StoredClassifier(ClassifierMixin, BaseEstimator):
    def __init__(self, packed: np.ndarray, classes: np.ndarray) -> None:
        self.packed, self.classes_ = packed, classes

    def predict(self, X: None) -> np.ndarray:
        return self.classes_[self.packed[:, 0].astype(np.intp)]

    @available_if(lambda self: self.packed.shape[1] > 1)
    def predict_proba(self, X: None) -> np.ndarray:
        return self.packed[:, 1:]


class _StoredRegressor(RegressorMixin, BaseEstimator):
    def __init__(self, packed: np.ndarray) -> None:
        self.packed = packed

    def predict(self, X: None) -> np.ndarray:
        return self.packed[:, 0] if self.packed.shape[1] == 1 else self.packed


def stored_scoring(spec: Any) -> Scoring:
    """Return a metric as `Evidence` takes it."""
    return Scoring(spec, _StoredRegressor(np.empty(0)))


@dataclass(frozen=True, eq=False)
class Evidence:
    """Held-out predictions, packed, beside what they should have been."""

    packed: np.ndarray
    y: np.ndarray
    classes: np.ndarray | None  # if there are any, `y` holds positions in them
    weights: np.ndarray | None
    units: np.ndarray  # rows of one unit are not independent

    def __getitem__(self, rows: np.ndarray) -> "Evidence":
        by_row = self.packed, self.y, self.weights, self.units
        packed, y, weights, units = (take(each, rows) for each in by_row)
        return Evidence(packed, y, self.classes, weights, units)

    def score(self, scoring: Scoring) -> float:
        """Apply a scoring to the predictions; NaN if it needs more, or is undefined."""
        rows = Data(None, self.y)
        model: BaseEstimator = _StoredRegressor(self.packed)
        if self.classes is not None:
            rows = Data(None, self.classes[self.y], self.classes, self.y)
            model = _StoredClassifier(self.packed, self.classes)
        weights = {} if self.weights is None else {"sample_weight": self.weights}
        responses = Responses(model, lambda: None, self.classes)
        with held_warnings(), suppress(AttributeError, ValueError, Warning):
            metric = Metric(scoring, {"score": weights})
            return metric(responses, rows, lambda: model)["score"]
        return np.nan

    def constant(self) -> "Evidence":
        """Predict the mean instead, or the commonest class and all classes' shares."""
        if self.classes is None:
            row = np.average(self.y.reshape(len(self.y), -1), 0, self.weights)
        else:
            counts = np.bincount(self.y, self.weights, len(self.classes))
            row = np.append(counts.argmax(), counts / counts.sum())
        return replace(self, packed=np.broadcast_to(row, (len(self.y), len(row))))

    def standard_error(self, scoring: Scoring) -> tuple[float, int]:
        """Return a grouped jackknife's, over whole units, and its number of groups."""
        units = np.unique(self.units, return_inverse=True)[1]
        size = min(units.max() + 1, _JACKKNIFE_GROUPS)
        groups = np.random.default_rng(0).permutation(units.max() + 1)[units] % size
        scores = np.array([self[groups != k].score(scoring) for k in range(size)])
        return float(np.sqrt((size - 1) * scores.var())), int(size)


class _Figures(NamedTuple):
    score: float
    low: float
    high: float
    baseline: float


@dataclass(frozen=True, eq=False, repr=False)
class Estimate(Described):
    """The score to expect on new rows, corrected for the choice; ``str()`` says it.

    Attributes
    ----------
    metric : str
        The selector's `scoring`, or else accuracy or R-squared. Higher is better.
    score : float
    low, high : float
        A 95% interval.
    baseline : float
        The score of a constant prediction; NaN if the metric needs the model itself.
    table : DataFrame
        The same four figures for this metric and the usual ones of the task.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from cvms import CVArchitectureSelector
    >>> selector = CVArchitectureSelector(random_state=0)
    >>> estimate = selector.fit(*load_iris(return_X_y=True)).estimate_
    >>> estimate.metric, round(estimate.baseline, 2)
    ('accuracy', 0.33)
    >>> 0.8 < estimate.low < estimate.score < estimate.high < 1
    True
    """

    metric: str
    _spec: Any  # the metric as a scoring of predictions, if it is one
    _evidence: Evidence | None
    _by_split: np.ndarray  # for a metric that is not

    @property
    def score(self) -> float:
        """The score to expect."""
        return self._figures.score

    @property
    def low(self) -> float:
        """The lower end of a 95% interval."""
        return self._figures.low

    @property
    def high(self) -> float:
        """The upper end of a 95% interval."""
        return self._figures.high

    @property
    def baseline(self) -> float:
        """The score of a constant prediction."""
        return self._figures.baseline

    @cached_property
    def table(self) -> pd.DataFrame:
        """The figures of this metric, and of the usual ones of the task."""
        rows = {self.metric: self._figures}
        for name in self._usual_metrics():
            rows[name] = rows.get(name) or self._from_predictions(name, name)
        table = pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="metric"))
        return table.dropna(subset="score")

    def _usual_metrics(self) -> list[str]:
        if self._evidence is None:
            return []
        if (classes := self._evidence.classes) is None:
            return ["r2", "neg_root_mean_squared_error", "neg_mean_absolute_error"]
        names = ["accuracy", "balanced_accuracy", "f1_macro", "neg_log_loss"]
        return [*names, "roc_auc"] if len(classes) == 2 else names

    @cached_property
    def _figures(self) -> _Figures:
        figures = self._from_predictions(self.metric, self._spec)
        if not np.isnan(figures.score):
            return figures
        scores, size = self._by_split, len(self._by_split)
        error = scores.std(ddof=1) / np.sqrt(size) if size > 1 else np.nan
        low, high = _interval(self.metric, scores.mean(), error, size, size)
        return _Figures(float(scores.mean()), low, high, figures.baseline)

    def _from_predictions(self, name: str, spec: Any) -> _Figures:
        evidence = self._evidence
        if evidence is None or spec is None:
            return _Figures(*[np.nan] * 4)
        scoring = stored_scoring(spec)
        score, n_units = evidence.score(scoring), len(np.unique(evidence.units))
        low, high = _interval(name, score, *evidence.standard_error(scoring), n_units)
        return _Figures(score, low, high, evidence.constant().score(scoring))

    def at_threshold(self, threshold: float, positive: int = 1) -> "Estimate":
        """Return the estimate if ``classes_[positive]`` wins from `threshold` up."""
        evidence = self._evidence
        if (
            evidence is None
            or evidence.classes is None
            or evidence.packed.shape[1] != 3
        ):
            raise ValueError("A threshold needs the probabilities of two classes.")
        packed = evidence.packed.copy()
        packed[:, 0] = np.where(
            packed[:, 1 + positive] >= threshold, positive, 1 - positive
        )
        return replace(self, _evidence=replace(evidence, packed=packed))

    def beats_a_constant(self) -> bool:
        """Say whether the predictions gain more than one standard error on a constant.

        For classes, a gain in either accuracy or log loss will do. A useful model can
        lose on those, as when it favours a rare class; so it also passes if the
        interval of its own metric, or of balanced accuracy, lies above the baseline.
        """
        ours = self._evidence
        if ours is None:
            return not self.score <= self.baseline
        pairs = zip(_losses(ours.constant()), _losses(ours), strict=False)
        units = np.unique(ours.units, return_inverse=True)[1]
        weights = 1 if ours.weights is None else ours.weights
        totals = [np.bincount(units, weights * (guess - own)) for guess, own in pairs]
        if any(t.mean() > t.std() / np.sqrt(len(t)) for t in totals):
            return True
        if self.low > self.baseline or ours.classes is None:
            return self.low > self.baseline
        balanced = self._from_predictions("balanced_accuracy", "balanced_accuracy")
        return balanced.low > balanced.baseline

    @property
    def sentence(self) -> str:
        """The estimate, its interval and the baseline, in words."""
        name, sign = in_words(self.metric)
        write = digits([self.score], 3)
        text = f"On new rows, expect {name} {write(sign * self.score)}"
        if not np.isnan(self.low):
            low, high = map(write, sorted([sign * self.low, sign * self.high]))
            text += f" (95% interval {low} to {high})"
        if np.isnan(self.baseline):
            return f"{text}."
        return f"{text}. A constant guess gets {write(sign * self.baseline)}."

    @property
    def description(self) -> Description:
        """The sentence, and the table with its losses as positive numbers."""
        rows = {}
        for metric, (score, low, high, baseline) in self.table.iterrows():
            name, sign = in_words(metric)
            figures = sign * score, *sorted([sign * low, sign * high]), sign * baseline
            rows[name] = list(map(digits([score], 3), figures))
        columns = ["expected", "95% low", "95% high", "constant guess"]
        frame = pd.DataFrame.from_dict(rows, "index", columns=columns)
        table = TableSection(
            "How good it is",
            frame.replace("nan", "-").rename_axis("measure"),
            formats=dict.fromkeys(columns, str),
        )
        data = {"metric": self.metric, **self._figures._asdict()}
        data["table"] = self.table.to_dict("index")
        return Description("Estimate", [self.sentence, table], data)


def _losses(evidence: Evidence) -> list[np.ndarray]:
    """Return each row's squared error; or its error and, if there is one, log loss."""
    packed, y = evidence.packed, evidence.y
    if evidence.classes is None:
        return [((packed - y.reshape(len(y), -1)) ** 2).sum(axis=1)]
    losses = [(packed[:, 0] != y).astype(float)]
    if packed.shape[1] > 1:
        losses.append(-np.log(packed[np.arange(len(y)), 1 + y].clip(1e-15)))
    return losses


def _interval(
    metric: str, score: float, error: float, n_groups: int, n_units: int
) -> tuple[float, float]:
    """Return a 95% interval that respects the metric's range."""
    t = stdtrit(n_groups - 1, 0.975) * np.sqrt(_INFLATION)
    is_loss = metric.startswith("neg_") or metric == "r2"
    if is_loss and (loss := (metric == "r2") - score) > 0:  # skewed, so take logarithms
        factor = np.exp(min(t * error / loss, 100))
        return float(score + loss - loss * factor), float(score + loss - loss / factor)
    if not is_loss and 0 <= score <= 1 and metric in get_scorer_names():
        # Wilson's, at the effective sample size (Korn and Graubard 1998).
        variance = score * (1 - score)
        pull = t**2 * (error**2 / variance if variance and error else 1 / n_units)
        centre, half = score + pull / 2, np.sqrt(pull * variance + pull**2 / 4)
        low, high = (centre - half) / (1 + pull), (centre + half) / (1 + pull)
        return float(min(low, score)), float(max(high, score))
    return float(score - t * error), float(score + t * error)
