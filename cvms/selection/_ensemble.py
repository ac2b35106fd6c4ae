"""Let the fold models of one candidate vote."""

from collections.abc import Callable
from copy import copy
from typing import Any

import numpy as np
from scipy.stats import mode
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if

from cvms.selection._predictions import METHODS, Responses
from cvms.selection._steps import unwrap


def check_can_vote(estimator: BaseEstimator) -> None:
    """Raise unless the fold models of `estimator` predict comparable things."""
    tags = get_tags(estimator)
    if (
        tags.estimator_type not in ("classifier", "regressor")
        or tags.input_tags.pairwise
    ):
        raise ValueError(
            "An ensemble needs a classifier or a regressor on features, not on a "
            "precomputed kernel; refit the choice instead."
        )


def _majority(votes: np.ndarray) -> np.ndarray:
    labels, codes = np.unique(votes, return_inverse=True)
    return labels[mode(codes.reshape(votes.shape)).mode]


def _members_have(method: str) -> Callable:
    return available_if(lambda self: hasattr(self.estimators_[0], method))


class FoldEnsemble(BaseEstimator):
    """Fitted models that predict as one: Andersen and Martinez's section 5.

    Regressors average their predictions. Classifiers average their probabilities.
    They vote instead if they have none, and on any row where a member does not predict
    its likeliest class, as with a tuned threshold.

    Parameters
    ----------
    estimators : list of fitted estimators
    classes : ndarray, optional
        All the classes, sorted, if the target is one class a row.

    Examples
    --------
    >>> from sklearn.dummy import DummyRegressor
    >>> from cvms.selection import FoldEnsemble
    >>> members = [DummyRegressor().fit([[0]], [value]) for value in (1.0, 2.0)]
    >>> FoldEnsemble(members).predict([[0]])
    array([1.5])
    """

    def __init__(
        self, estimators: list[BaseEstimator], classes: np.ndarray | None = None
    ) -> None:
        self.estimators = estimators
        self.classes = classes

    @property
    def estimators_(self) -> list[BaseEstimator]:
        """The fold models."""
        return self.estimators

    @property
    def classes_(self) -> np.ndarray:
        """The classes, in the order of `predict_proba`'s columns."""
        return self.estimators[0].classes_ if self.classes is None else self.classes

    def predict(self, X: Any) -> np.ndarray:
        """Return the members' mean prediction, or the class that they favour."""
        members = self._ask(X)
        votes = np.array([each["predict"] for each in members])
        if not is_classifier(self):
            return votes.mean(axis=0)
        if self.classes is None or not hasattr(self, "predict_proba"):
            return _majority(votes)
        proba = np.array([each.probabilities() for each in members])
        decisions = self.classes[proba.mean(axis=0).argmax(axis=1)]
        own_rule = (votes != self.classes[proba.argmax(axis=2)]).any(axis=0)
        if own_rule.any():
            decisions[own_rule] = _majority(votes[:, own_rule])
        return decisions

    @_members_have("decision_function")
    def decision_function(self, X: Any) -> np.ndarray:
        """Return the members' mean decision values."""
        return np.mean([each["decision_function"] for each in self._ask(X)], axis=0)

    @_members_have("predict_proba")
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the members' mean probabilities."""
        return np.mean([each.probabilities() for each in self._ask(X)], axis=0)

    @_members_have("predict_proba")
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Return the logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Score the joint predictions as the members score their own.

        If their score does not use predictions, it is the mean of their scores.
        """
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        (transformers, member), features = unwrap(self.estimators[0]), X
        for step in transformers:
            features = step.transform(features)
        joint, stand_in = Responses(self, lambda: X), copy(member)
        for method in METHODS:
            if hasattr(self, method):
                setattr(stand_in, method, getattr(joint, method))
        score = stand_in.score(features, y, **weights)
        if joint.given:
            return score
        return float(np.mean([each.score(X, y, **weights) for each in self.estimators]))

    def _ask(self, X: Any) -> list[Responses]:
        return [Responses(model, lambda: X, self.classes) for model in self.estimators]

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.estimators[0])
