"""Let the fold models of one candidate vote."""

from typing import Any

import numpy as np
from scipy.stats import mode
from sklearn.base import BaseEstimator
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if


def aligned_proba(model: Any, X: Any, classes: Any) -> np.ndarray:
    """Return a column for each of `classes`, zero for those that `model` never saw."""
    proba = model.predict_proba(X)
    if classes is None or proba.shape[1] == len(classes):
        return proba
    aligned = np.zeros((len(proba), len(classes)), proba.dtype)
    aligned[:, np.searchsorted(classes, model.classes_)] = proba
    return aligned


def check_can_vote(estimator: Any) -> None:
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


def _members_have(method: str) -> Any:
    return available_if(lambda self: hasattr(self.estimators_[0], method))


class FoldEnsemble(BaseEstimator):
    """Fitted models that predict as one: Andersen and Martinez's section 5.

    Regressors average their predictions. Classifiers average their probabilities if
    they have any, and vote if not.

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
        self, estimators: list[Any], classes: np.ndarray | None = None
    ) -> None:
        self.estimators = estimators
        self.classes = classes

    @property
    def estimators_(self) -> list[Any]:
        """The fold models."""
        return self.estimators

    @property
    def classes_(self) -> np.ndarray:
        """The classes, in the order of `predict_proba`'s columns."""
        return self.estimators[0].classes_ if self.classes is None else self.classes

    def predict(self, X: Any) -> np.ndarray:
        """Return the members' mean prediction, or the class that they favour."""
        if not self._classifies:
            return self._average(lambda model: model.predict(X))
        if self.classes is not None and hasattr(self, "predict_proba"):
            return self.classes[self.predict_proba(X).argmax(axis=1)]
        votes = np.array([model.predict(X) for model in self.estimators])
        labels, codes = np.unique(votes, return_inverse=True)
        return labels[mode(codes.reshape(votes.shape)).mode]

    @_members_have("decision_function")
    def decision_function(self, X: Any) -> np.ndarray:
        """Return the members' mean decision values."""
        return self._average(lambda model: model.decision_function(X))

    @_members_have("predict_proba")
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the members' mean probabilities."""
        return self._average(lambda model: aligned_proba(model, X, self.classes))

    @_members_have("predict_proba")
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Return the logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy of classifiers, or the R-squared of regressors."""
        metric = accuracy_score if self._classifies else r2_score
        return metric(y, self.predict(X), sample_weight=sample_weight)

    @property
    def _classifies(self) -> bool:
        return get_tags(self).estimator_type == "classifier"

    def _average(self, output: Any) -> Any:
        return sum(np.asarray(output(m)) for m in self.estimators) / len(
            self.estimators
        )

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.estimators[0])
