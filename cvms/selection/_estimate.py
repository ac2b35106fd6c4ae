"""The score to expect on new rows, with its interval, from held-out predictions."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from cvms._description import Described, Description, TableSection, digits, in_words
from cvms._messages import argument
from cvms.selection._held_out import HeldOut
from cvms.selection._intervals import (
    has_long_tail,
    interval,
    plain_interval,
    range_of_periods,
)
from cvms.selection._scoring import Scoring
from cvms.selection._target import positive_position
from cvms.strategies import standard_error

_LAST_VALUE = "Repeating each one's last known value"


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
        A 95% interval. For a forecast, it is for the score of one period.
    baseline : float
        The score of a constant prediction or, in a panel, of each unit's last value.
        NaN if the metric needs the model itself.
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
    held_out: HeldOut | None
    _by_split: np.ndarray  # for a metric that is not
    positive: object = None
    horizon: str = ""  # how far ahead a forecast was scored, such as "7 days"
    last_values: np.ndarray | None = None  # in a panel, for each of `held_out`
    remarks: tuple[str, ...] = ()  # what to expect of other kinds of new rows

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
        """The score without a model."""
        return self._figures.baseline

    @cached_property
    def table(self) -> pd.DataFrame:
        """The figures of this metric, and of the usual ones of the task."""
        rows = {self.metric: self._figures}
        for name in self._usual_metrics():
            rows[name] = rows.get(name) or self.figures(name)
        table = pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="metric"))
        return table.dropna(subset="score")

    def figures(self, metric: str | None = None) -> _Figures:
        """Return score, low, high and baseline, for any of scikit-learn's metrics."""
        return self._figures if metric is None else self._from_predictions(metric)

    def _usual_metrics(self) -> list[str]:
        if self.held_out is None:
            return []
        if (classes := self.held_out.classes) is None:
            return ["r2", "neg_root_mean_squared_error", "neg_mean_absolute_error"]
        names = ["accuracy", "balanced_accuracy", "f1_macro", "neg_log_loss"]
        return [*names, "roc_auc"] if len(classes) == 2 else names

    @cached_property
    def _figures(self) -> _Figures:
        figures = self._from_predictions(self._spec)
        if not np.isnan(figures.score):
            return figures
        scores, size = self._by_split, len(self._by_split)
        error = float(standard_error(scores))
        low, high = plain_interval(scores.mean(), error, size)
        return _Figures(float(scores.mean()), low, high, figures.baseline)

    def _from_predictions(self, spec: Any) -> _Figures:
        held_out = self.held_out
        if held_out is None or spec is None:
            return _Figures(np.nan, np.nan, np.nan, np.nan)
        scoring = Scoring.of_stored(spec, self.positive)
        naive = held_out.constant()
        if self.last_values is not None:
            naive = held_out.predicting(self.last_values)
        if np.isnan(score := held_out.score(scoring)):
            return _Figures(np.nan, np.nan, np.nan, naive.score(scoring))
        twice = (
            held_out[np.tile(np.arange(len(held_out)), 2)] if callable(spec) else None
        )
        if twice and not np.isclose(twice.score(scoring), score):
            return _Figures(np.nan, np.nan, np.nan, np.nan)  # a total, so for one fold
        low, high = interval(held_out, scoring, score)
        if self.horizon and (periods := range_of_periods(held_out, scoring, score)):
            low, high = min(low, periods[0]), max(high, periods[1])
        return _Figures(score, low, high, naive.score(scoring))

    def at_threshold(self, threshold: float, positive: object = None) -> Self:
        """Return the estimate if the `positive` class is predicted from `threshold` up.

        That is by default the selector's ``positive_``.
        """
        held_out = self.held_out
        if not held_out or self.positive is None or held_out.predictions.proba is None:
            raise ValueError("A threshold needs the probabilities of two classes.")
        if not 0 <= threshold <= 1:
            raise ValueError(argument("threshold", threshold) + " is no probability.")
        classes = np.asarray(held_out.classes)
        j = positive_position(classes, self.positive if positive is None else positive)
        decided = replace(
            held_out, predictions=held_out.predictions.decided(threshold, j)
        )
        return replace(self, held_out=decided, positive=classes.tolist()[j])

    @cached_property
    def has_long_tail(self) -> bool:
        """Whether errors of a size not yet seen could decide the score."""
        return self.held_out is not None and has_long_tail(self.held_out)

    def worded(self, other: "Estimate | None" = None) -> str:
        """Write the score, such as "accuracy 0.951"; or another's in the same way."""
        name, sign = in_words(self.metric)
        return f"{name} {digits([self.score], 3)(sign * (other or self).score)}"

    @property
    def sentence(self) -> str:
        """The estimate, its interval and the baseline, in words."""
        sign, write = in_words(self.metric)[1], digits([self.score], 3)
        text = f"On new rows, expect {self.worded()}"
        if self.horizon:
            text += f" up to {self.horizon} ahead"
        if not np.isnan(self.low):
            low, high = map(write, sorted([sign * self.low, sign * self.high]))
            what = "95% interval for one period" if self.horizon else "95% interval"
            text += f" ({what} {low} to {high})"
        sentences = [f"{text}."]
        if not np.isnan(self.baseline):
            naive = "A constant guess" if self.last_values is None else _LAST_VALUE
            sentences.append(f"{naive} gets {write(sign * self.baseline)}.")
        if self.has_long_tail:
            sentences.append(
                "With so long a tail, one extreme new row could make the score worse "
                "than the interval says."
            )
        return " ".join([*sentences, *self.remarks])

    @property
    def description(self) -> Description:
        """The sentence, and the table with its losses as positive numbers."""
        rows = {}
        for metric, (score, low, high, baseline) in self.table.iterrows():
            name, sign = in_words(metric)
            figures = sign * score, *sorted([sign * low, sign * high]), sign * baseline
            rows[name] = list(map(digits([score], 3), figures))
        naive = "constant guess" if self.last_values is None else "last value"
        columns = ["expected", "95% low", "95% high", naive]
        frame = pd.DataFrame.from_dict(rows, "index", columns=columns)
        table = TableSection(
            "How good it is",
            frame.replace("nan", "-").rename_axis("measure"),
            formats=dict.fromkeys(columns, str),
        )
        data = {"metric": self.metric, **self._figures._asdict()}
        data["table"] = self.table.to_dict("index")
        return Description("Estimate", [self.sentence, table], data)
