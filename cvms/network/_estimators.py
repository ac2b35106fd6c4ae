"""Multi-layer perceptrons trained by conjugate gradient."""

from typing import Any

import numpy as np
from scipy.special import log_expit, log_softmax
from sklearn.neural_network import MLPClassifier, MLPRegressor

from cvms.network._base import CGNetwork
from cvms.network._checks import class_targets, real_targets
from cvms.network._training_set import Targets

_AGAINST_AND_FOR = np.array([[-1.0], [1.0]])
_LARGEST_LOG_ODDS = 700  # its exponential is still a float


class CGMLPClassifier(CGNetwork, MLPClassifier):
    """An `MLPClassifier` trained by compiled, full-batch conjugate gradient.

    It minimises the parent's objective: the weighted mean log loss plus
    ``alpha * |W|^2 / (2 * sum of weights)``. The loss never rises. `y` holds a class
    for each row, or a 0/1 column for each of several labels.

    Parameters
    ----------
    hidden_layer_sizes : int or sequence of int, default=(20,)
        The units in each hidden layer; ``()`` gives logistic regression.
    activation : {"tanh", "relu", "logistic", "identity"}, default="tanh"
        The hidden units' function.
    alpha : float, default=1.0
        The strength of weight decay. Intercepts are free.
    max_iter : int, default=200
        The most steps to take.
    tol : float, default=1e-4
        Stop when the last ten steps lowered the loss by less than ``50 * tol`` of its
        value, or when no element of the gradient exceeds ``tol / 10``.
    class_weight : dict or "balanced", default=None
        Multiplies each row's weight according to its class.
    warm_start : bool, default=False
        Whether to start from the previous fit's weights.
    dtype : {np.float32, np.float64}, default=np.float32
        The precision of training.
    random_state : int, RandomState or None, default=None
        Draws the starting weights.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coefs_, intercepts_ : list of ndarray
        Each layer's weights, in the units of `X`.
    loss_ : float
        The objective at those weights.
    loss_curve_ : list of float
        The objective after each of the `n_iter_` steps.
    converged_ : bool
        False if `max_iter` ended training.
    undertrained_ : bool
        True if it did so while the loss was still falling fast. `fit` then warns.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> X, y = make_moons(400, noise=0.1, random_state=0)
    >>> net = CGMLPClassifier((6,), alpha=0.1, random_state=0).fit(X[:300], y[:300])
    >>> net.score(X[300:], y[300:]) > 0.95
    True
    """

    PREPARED_BY = ("class_weight", "dtype")

    def __init__(
        self,
        hidden_layer_sizes: Any = (20,),
        activation: str = "tanh",
        *,
        alpha: float = 1.0,
        max_iter: int = 200,
        tol: float = 1e-4,
        class_weight: Any = None,
        warm_start: bool = False,
        dtype: Any = np.float32,
        random_state: Any = None,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.alpha = alpha
        self.max_iter = max_iter
        self.tol = tol
        self.class_weight = class_weight
        self.warm_start = warm_start
        self.dtype = dtype
        self.random_state = random_state

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's likeliest class, or a 0/1 column for each label."""
        return self._outputs(X, self._decisions)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return float64 probabilities, a column for each class or label."""
        return self._outputs(X, self._probabilities)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Return the probabilities' logarithms, which are always finite."""
        return self._outputs(X, self._log_probabilities)

    def _targets(self, y: Any) -> Targets:
        return class_targets(y)

    def _decisions(self, scores: np.ndarray) -> np.ndarray:
        if self.out_activation_ == "softmax":
            return self.classes_[scores.argmax(axis=1)]
        is_on = (scores > 0).astype(np.intp)
        return self.classes_[is_on[:, 0]] if self.n_outputs_ == 1 else is_on

    def _probabilities(self, scores: np.ndarray) -> np.ndarray:
        if self.out_activation_ == "softmax":
            odds = np.exp(scores - scores.max(axis=1, keepdims=True))
            return odds / odds.sum(axis=1, keepdims=True)
        return 1 / (1 + np.exp(np.minimum(-self._log_odds(scores), _LARGEST_LOG_ODDS)))

    def _log_probabilities(self, scores: np.ndarray) -> np.ndarray:
        if self.out_activation_ == "softmax":
            return log_softmax(scores, axis=1)
        return log_expit(self._log_odds(scores))

    def _log_odds(self, scores: np.ndarray) -> np.ndarray:
        # Each of two classes gets its own, as 1 - p would round a small one to zero.
        return (_AGAINST_AND_FOR * scores.T).T if self.n_outputs_ == 1 else scores


class CGMLPRegressor(CGNetwork, MLPRegressor):
    """An `MLPRegressor` trained by compiled, full-batch conjugate gradient.

    It minimises half the weighted mean squared error, summed over the outputs, plus
    ``alpha * |W|^2 / (2 * sum of weights)``. Each output is standardised first, so
    neither the fit nor the meaning of `alpha` depends on the units of `y`.

    Parameters
    ----------
    hidden_layer_sizes : int or sequence of int, default=(20,)
        The units in each hidden layer; ``()`` gives ridge regression.
    activation, alpha, max_iter, tol, warm_start, dtype, random_state
        As in `CGMLPClassifier`.

    Attributes
    ----------
    coefs_, intercepts_ : list of ndarray
        Each layer's weights, in the units of `X` and `y`.
    loss_, loss_curve_, converged_, undertrained_
        As in `CGMLPClassifier`; the losses are those of the standardised `y`.

    Examples
    --------
    >>> X = np.linspace(-3, 3, 200)[:, None]
    >>> y = 5000 + 1000 * np.sin(X[:, 0])
    >>> CGMLPRegressor(alpha=0.01, random_state=0).fit(X, y).score(X, y) > 0.99
    True
    """

    def __init__(
        self,
        hidden_layer_sizes: Any = (20,),
        activation: str = "tanh",
        *,
        alpha: float = 1.0,
        max_iter: int = 200,
        tol: float = 1e-4,
        warm_start: bool = False,
        dtype: Any = np.float32,
        random_state: Any = None,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.alpha = alpha
        self.max_iter = max_iter
        self.tol = tol
        self.warm_start = warm_start
        self.dtype = dtype
        self.random_state = random_state

    def predict(self, X: Any) -> np.ndarray:
        """Return float64 predictions, with a column for each of several outputs."""
        return self._outputs(X, lambda y: y[:, 0] if self.n_outputs_ == 1 else y)

    def _targets(self, y: Any) -> Targets:
        return real_targets(y)
