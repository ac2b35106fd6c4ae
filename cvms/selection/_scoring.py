"""Read the `scoring=` argument, and score a model on held-out rows."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import config_context, get_config
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring, get_scorer
from sklearn.utils import check_consistent_length
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    process_routing,
)

from cvms.network import CGMLPClassifier
from cvms.selection._candidates import last_step
from cvms.selection._ensemble import aligned_proba
from cvms.selection._splits import complete_target


@dataclass(frozen=True)
class HeldOut:
    """Rows to score on.

    `features` is `X` after the steps that all candidates share; `X` is None unless a
    scorer must see the whole pipeline.
    """

    X: Any
    features: Any
    y: Any
    classes: np.ndarray | None  # of the whole target, if it is one class a row
    codes: np.ndarray | None  # positions in `classes`
    metadata: dict[str, dict[str, Any]]  # by metric


class Scoring:
    """The metrics that a `scoring=` argument names.

    The commonest are computed here, because scikit-learn's checks on their input take
    longer than training a small network, and because log loss must allow for classes
    that a fold never saw.

    Parameters
    ----------
    scoring : "auto", or anything that ``GridSearchCV`` accepts
    estimator : estimator

    Attributes
    ----------
    scorers : dict
        scikit-learn's scorer for each metric; a lone one is called "score".
    several : bool
    name : str
        What to call a lone metric.

    Examples
    --------
    >>> from cvms import CGMLPClassifier
    >>> from cvms.selection import Scoring
    >>> Scoring("auto", CGMLPClassifier()).name
    'neg_log_loss'
    """

    def __init__(self, scoring: Any, estimator: Any) -> None:
        model = last_step(estimator)[1]
        self._auto = isinstance(scoring, str) and scoring == "auto"
        if self._auto:
            scoring = "neg_log_loss" if isinstance(model, CGMLPClassifier) else None
        self.several = isinstance(scoring, list | tuple | set | dict)
        if self.several:
            check_scoring(estimator, scoring)  # for its errors
            listed = sorted(scoring) if isinstance(scoring, set) else scoring
            specs = (
                listed if isinstance(listed, dict) else {name: name for name in listed}
            )
        else:
            specs = {"score": scoring}
        self._specs = specs
        self.scorers = {name: _scorer(spec, estimator) for name, spec in specs.items()}
        self.name = scoring if isinstance(scoring, str) else "score"
        if scoring is None:
            self.name = _own_metric(model) or "score"

    @property
    def needs_pipeline(self) -> bool:
        """Whether a scorer may look at more than the last step's predictions."""
        return any(map(_needs_pipeline, self._specs.values()))

    def get_metadata_routing(self) -> MetadataRouter:
        """Return what the scorers ask for."""
        mapping = MethodMapping().add(caller="score", callee="score")
        return MetadataRouter(owner="scoring").add(
            method_mapping=mapping, **self.scorers
        )

    def route(self, metadata: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
        """Return each scorer's share of `metadata`."""
        if not metadata:
            return {name: {} for name in self.scorers}
        if get_config()["enable_metadata_routing"]:
            routed = process_routing(self, "score", **metadata)
            return {name: dict(routed[name]["score"]) for name in self.scorers}
        return {name: dict(metadata) for name in self.scorers}

    def __call__(
        self, model: Any, whole: Callable[[], Any], rows: HeldOut
    ) -> dict[str, float]:
        """Score `model`, the steps after the shared ones; `whole` adds those."""
        scores: dict[str, float] = {}
        for name, spec in self._specs.items():
            metadata = rows.metadata[name]
            if _needs_pipeline(spec):
                score = _call(self.scorers[name], whole(), rows.X, rows.y, metadata)
            elif metadata.keys() <= {"sample_weight"} and (
                metric := self._own_version(spec, model, rows)
            ):
                score = metric(model, rows, metadata.get("sample_weight"))
            else:
                score = _call(
                    self.scorers[name], model, rows.features, rows.y, metadata
                )
            scores |= score if isinstance(score, dict) else {name: score}
        return {name: float(score) for name, score in scores.items()}

    def of(
        self, model: Any, X: Any, y: Any, metadata: Mapping[str, Any]
    ) -> dict[str, float]:
        """Score a whole fitted estimator on new rows."""
        check_consistent_length(X, y, metadata.get("sample_weight"))
        if y is not None and not sparse.issparse(y):
            complete_target(y)
        classes = codes = None
        if (
            is_classifier(model)
            and np.ndim(y) == 1
            and "neg_log_loss" in self._specs.values()
        ):
            classes = np.union1d(model.classes_, y)
            codes = np.searchsorted(classes, y)
        return self(
            model, lambda: model, HeldOut(X, X, y, classes, codes, self.route(metadata))
        )

    def _own_version(self, spec: Any, model: Any, rows: HeldOut) -> Any:
        if spec is None:
            spec = _own_metric(last_step(model)[1])
        if not isinstance(spec, str):
            return None
        if rows.codes is not None:
            return {"neg_log_loss": _neg_log_loss, "accuracy": _accuracy}.get(spec)
        if spec == "neg_log_loss" and self._auto:
            return _neg_multilabel_log_loss
        return _r2 if spec == "r2" and np.ndim(rows.y) == 1 else None


def _scorer(spec: Any, estimator: Any) -> Any:
    if not isinstance(spec, str):
        return check_scoring(estimator, spec)
    # A name has nowhere to hold a request, so it takes the weights it is offered.
    with config_context(enable_metadata_routing=True):
        return get_scorer(spec).set_score_request(sample_weight=True)


def _own_metric(model: Any) -> str | None:
    """Name the metric behind `model.score`, if it is one of scikit-learn's defaults."""
    owner = getattr(getattr(type(model), "score", None), "__qualname__", "")
    return {"ClassifierMixin.score": "accuracy", "RegressorMixin.score": "r2"}.get(
        owner
    )


def _needs_pipeline(spec: Any) -> bool:
    return callable(spec) and not type(spec).__module__.startswith("sklearn.metrics")


def _call(scorer: Any, model: Any, X: Any, y: Any, metadata: dict[str, Any]) -> Any:
    try:
        return scorer(model, X, y, **metadata)
    except TypeError as error:
        if "unexpected keyword argument 'sample_weight'" not in str(error):
            raise
    warnings.warn(
        f"The scoring {scorer} does not support sample_weight, so it is unweighted.",
        stacklevel=2,
    )
    return scorer(model, X, y)


def _mean(values: np.ndarray, weights: Any) -> float:
    if weights is None:
        return values.sum() / len(values)
    return np.dot(weights, values) / np.sum(weights)


def _neg_log_loss(model: Any, rows: HeldOut, weights: Any) -> float:
    proba = aligned_proba(model, rows.features, rows.classes)
    eps = np.finfo(proba.dtype).eps
    true = proba[np.arange(len(proba)), rows.codes].astype(float, copy=False)
    return _mean(np.log(true.clip(eps, 1 - eps)), weights)


def _neg_multilabel_log_loss(model: Any, rows: HeldOut, weights: Any) -> float:
    proba = model.predict_proba(rows.features)
    true = np.where(rows.y, proba, 1 - proba).clip(np.finfo(float).eps)
    return _mean(np.log(true).sum(axis=1), weights)


def _accuracy(model: Any, rows: HeldOut, weights: Any) -> float:
    return _mean(np.ravel(model.predict(rows.features)) == np.ravel(rows.y), weights)


def _r2(model: Any, rows: HeldOut, weights: Any) -> float:
    y = np.asarray(rows.y, dtype=float)
    error = _mean((y - np.ravel(model.predict(rows.features))) ** 2, weights)
    variance = _mean((y - _mean(y, weights)) ** 2, weights)
    if len(y) < 2:
        return np.nan
    return 1 - error / variance if variance else float(error == 0)
