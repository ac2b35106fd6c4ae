"""Ask fitted models for their predictions: one alone, or several as an ensemble."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if

from cvms.network import CGMLPClassifier, CGMLPRegressor, predict_together
from cvms.preprocessing import TablePreprocessor, read_for_all
from cvms.selection._steps import is_idle, predicts_likeliest, unwrap

METHODS = ("predict", "predict_proba", "predict_log_proba", "decision_function")


class Responses:
    """A fitted model's predictions for some rows, each kind computed only once.

    ``responses["predict"]`` gives one. To a scorer, it looks like the model.

    Parameters
    ----------
    model : estimator
    features : callable
        Returns the rows; anew on each call, if the model may overwrite them.
    classes : ndarray, optional
        Of the whole target, if it is one class a row.
    """

    def __init__(
        self,
        model: BaseEstimator,
        features: Callable[[], Any],
        classes: np.ndarray | None = None,
    ) -> None:
        self.model, self.features, self.classes = model, features, classes
        self.given: dict[str, Any] = {}

    def __getitem__(self, method: str) -> Any:
        if method not in self.given:
            if method == "predict" and self._follows_from_proba():
                likeliest = self["predict_proba"].argmax(axis=1)
                self.given[method] = self.model.classes_[likeliest]
            else:
                self.given[method] = getattr(self.model, method)(self.features())
        return self.given[method]

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(self.model, name)
        if name not in METHODS:
            return attribute

        def respond(X: object) -> Any:
            return copy(self[name])

        respond.__name__ = name  # by which a scorer knows what it was given
        return respond

    def _follows_from_proba(self) -> bool:
        return self.classes is not None and predicts_likeliest(self.model)

    def probabilities(self) -> np.ndarray:
        """Return a column for each class, zero for those that the model never saw."""
        proba = self["predict_proba"]
        if self.classes is None or proba.shape[1] == len(self.classes):
            return proba
        aligned = np.zeros((len(proba), len(self.classes)), proba.dtype)
        aligned[:, np.searchsorted(self.classes, self.model.classes_)] = proba
        return aligned

    def packed(self, n_rows: int) -> np.ndarray | None:
        """Return the predictions as the search keeps them, or None if there are none.

        For classes, that is the predicted class's position and then any probabilities.
        """
        with suppress(Exception):  # a candidate that has its score has not failed
            predicted = np.asarray(self["predict"]).reshape(n_rows, -1)
            if self.classes is None:
                return predicted
            codes = np.searchsorted(self.classes, predicted)
            if (self.classes[codes] == predicted).all():
                if hasattr(self.model, "predict_proba"):
                    return np.hstack([codes, self.probabilities()])
                return codes
        return None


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


def preprocessor_of(model: BaseEstimator) -> TablePreprocessor | None:
    """Return the one that a fitted model, or an ensemble's first, begins with."""
    member = model.estimators[0] if isinstance(model, FoldEnsemble) else model
    first = next(iter(unwrap(member)[0]), None)
    return first if isinstance(first, TablePreprocessor) else None


def _members_have(method: str) -> Callable:
    return available_if(lambda self: all(hasattr(m, method) for m in self._kinds))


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
    weights : ndarray, optional
        Each model's share in an average or a vote; by default, equal.

    Examples
    --------
    >>> from sklearn.dummy import DummyRegressor
    >>> from cvms.selection import FoldEnsemble
    >>> members = [DummyRegressor().fit([[0]], [value]) for value in (1.0, 2.0)]
    >>> FoldEnsemble(members).predict([[0]])
    array([1.5])
    """

    def __init__(
        self,
        estimators: list[BaseEstimator],
        classes: np.ndarray | None = None,
        weights: np.ndarray | None = None,
    ) -> None:
        self.estimators = estimators
        self.classes = classes
        self.weights = weights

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
        if self.classes is None and not is_classifier(self):
            return self._mean([each["predict"] for each in members])
        if self.classes is None or not hasattr(self, "predict_proba"):
            return self._majority(np.array([each["predict"] for each in members]))
        proba = np.array([each.probabilities() for each in members])
        decisions = self.classes[self._mean(proba).argmax(axis=1)]
        if not self._folds and not all(map(predicts_likeliest, self.estimators)):
            votes = np.array([each["predict"] for each in members])
            own_rule = (votes != self.classes[proba.argmax(axis=2)]).any(axis=0)
            if own_rule.any():
                decisions[own_rule] = self._majority(votes[:, own_rule])
        return decisions

    @_members_have("decision_function")
    def decision_function(self, X: Any) -> np.ndarray:
        """Return the members' mean decision values."""
        return self._mean([each["decision_function"] for each in self._ask(X)])

    @_members_have("predict_proba")
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the members' mean probabilities."""
        return self._mean([each.probabilities() for each in self._ask(X)])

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
        return float(self._mean([m.score(X, y, **weights) for m in self.estimators]))

    @cached_property
    def _kinds(self) -> list[BaseEstimator]:
        """One member of each class, since a blend may mix learners."""
        return list({type(unwrap(m)[1]): m for m in self.estimators}.values())

    @cached_property
    def _folds(self) -> list[list[int]]:
        """The members of each transformer, if all are one and then a cvms network."""
        folds = defaultdict(list)
        for i, model in enumerate(self.estimators):
            if type(model) is not Pipeline or len(model) != 2 or is_idle(model[0]):
                return []
            if type(model[1]) not in (CGMLPClassifier, CGMLPRegressor):
                return []
            folds[id(model[0]), model[1].n_outputs_].append(i)
        return list(folds.values())

    def _ask(self, X: Any) -> list[Responses]:
        """Put `X` to each member; those that share a transformer answer together."""
        members = [Responses(m, lambda: X, self.classes) for m in self.estimators]
        if self._folds:
            firsts = [self.estimators[fold[0]].steps[0][1] for fold in self._folds]
            rows = read_for_all(firsts, X)
            for first, fold in zip(firsts, self._folds, strict=True):
                networks = [self.estimators[i].steps[1][1] for i in fold]
                method = (
                    "predict_proba" if hasattr(networks[0], "classes_") else "predict"
                )
                answers = predict_together(networks, first.transform(rows))
                for i, answer in zip(fold, answers, strict=True):
                    members[i].given[method] = answer
        return members

    def _mean(self, outputs: list | np.ndarray) -> np.ndarray:
        return np.average(outputs, axis=0, weights=self.weights)

    def _majority(self, votes: np.ndarray) -> np.ndarray:
        labels = np.unique(votes)
        return labels[np.argmax([self._mean(votes == each) for each in labels], axis=0)]

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.estimators[0])
