"""Look inside an estimator: its steps, and what its `score` and `predict` do."""

from collections.abc import Collection, Iterable
from typing import Any, TypeAlias

from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object

Steps: TypeAlias = list[tuple[str, Any]]

_METRICS = {
    "ClassifierMixin": "accuracy",
    "DummyClassifier": "accuracy",
    "KNeighborsClassifier": "accuracy",
    "RegressorMixin": "r2",
    "DummyRegressor": "r2",
}
# Their `predict` is documented as the class of highest probability.
_PREDICT_LIKELIEST = {
    "BaggingClassifier",
    "BaseDecisionTree",
    "CGMLPClassifier",
    "ForestClassifier",
    "KNeighborsClassifier",
    "LGBMClassifier",
}


def is_idle(step: object) -> bool:
    """Whether a pipeline skips `step`."""
    return step is None or isinstance(step, str)


def last_step(estimator: BaseEstimator) -> tuple[str, Any]:
    """Return the prefix of the parameters of the step that predicts, and that step."""
    prefix = ""
    while isinstance(estimator, Pipeline):
        name, estimator = estimator.steps[-1]
        prefix += f"{name}__"
    return prefix, estimator


def unwrap(estimator: BaseEstimator) -> tuple[list[Any], Any]:
    """Return the transformers, and the estimator whose `score` and `predict` follow.

    A subclass of `Pipeline` that has its own of either is not looked into.
    """
    transformers = []
    while isinstance(estimator, Pipeline) and all(
        _author(estimator, method) == "Pipeline" for method in ("score", "predict")
    ):
        *leading, estimator = (step for _, step in estimator.steps)
        transformers += [step for step in leading if not is_idle(step)]
    return transformers, estimator


def own_metric(estimator: BaseEstimator) -> str | None:
    """Name the metric behind `estimator.score`, if it is scikit-learn's default."""
    return _METRICS.get(_author(unwrap(estimator)[1], "score"))


def predicts_likeliest(estimator: BaseEstimator) -> bool:
    """Whether `predict` is known to follow from `predict_proba`."""
    return _author(unwrap(estimator)[1], "predict") in _PREDICT_LIKELIEST


def _author(estimator: object, method: str) -> str:
    """Name the class that defines a method."""
    bases = type(estimator).__mro__
    return next((base.__name__ for base in bases if method in vars(base)), "")


def cut(
    estimator: BaseEstimator, varied: Iterable[str], metadata: Collection[str]
) -> tuple[Steps, BaseEstimator]:
    """Return the leading steps that all candidates can share, and the rest.

    Those are the steps that no name in `varied` touches, and that take no `metadata`.
    The rest is a pipeline that answers to the same names. A subclass of `Pipeline` may
    fit its steps in its own way, so it stays whole, as does one that must transform
    some of the metadata.
    """
    if type(estimator) is not Pipeline:
        return [], estimator
    names = [name for name, _ in estimator.steps]
    touched = {name.partition("__")[0] for name in varied}
    if touched - set(names) or set(metadata) & set(estimator.transform_input or ()):
        return [], estimator
    touched |= {name for name, step in estimator.steps if _takes(name, step, metadata)}
    first = min(map(names.index, touched), default=len(names) - 1)
    return estimator.steps[:first], estimator[first:]


def _takes(name: str, step: object, metadata: Collection[str]) -> bool:
    if not metadata or not get_config()["enable_metadata_routing"]:
        return any(key.startswith(f"{name}__") for key in metadata)
    requests = get_routing_for_object(step)
    methods = ("fit", "transform", "fit_transform")
    return any(requests.consumes(method, metadata) for method in methods)


def join(head: Steps, tail: BaseEstimator) -> BaseEstimator:
    """Undo `cut`."""
    return Pipeline([*head, *tail.steps]) if head else tail


def fit_transform(step: BaseEstimator, X: Any, y: Any) -> Any:
    """Fit a step and transform its training rows, as a pipeline would."""
    if hasattr(step, "fit_transform"):
        return step.fit_transform(X, y)
    return step.fit(X, y).transform(X)
