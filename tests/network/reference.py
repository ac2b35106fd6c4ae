"""Data for the tests, and the objective in plain NumPy."""

import numpy as np
from scipy.special import expit, logsumexp

from cvms import CGMLPClassifier, CGMLPRegressor

FUNCTIONS = {
    "identity": lambda z: z,
    "logistic": expit,
    "relu": lambda z: np.maximum(z, 0),
    "tanh": np.tanh,
}
TASKS = ["binary", "multiclass", "multilabel", "regression", "multi-output"]


def problem(task, n_rows=300, n_features=6, seed=0):
    """Return an estimator class, and rows with a signal and some rare 0/1 columns."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features))
    X[:, 3:5] = X[:, 3:5] > 1.5
    signal = 2 * np.tanh(X[:, :3] @ rng.normal(size=(3, 3))) + X[:, 3:4]
    signal += rng.normal(size=signal.shape) / 2
    y = {
        "binary": (signal[:, 0] > 0).astype(int),
        "multiclass": signal.argmax(axis=1),
        "multilabel": (signal > 0).astype(int),
        "regression": signal[:, 0],
        "multi-output": signal,
    }[task]
    return CGMLPRegressor if y.dtype.kind == "f" else CGMLPClassifier, X, y


def scores(matrices, activation, X):
    """Each matrix holds a layer's weights, with its intercepts as the last row."""
    for matrix in matrices[:-1]:
        X = FUNCTIONS[activation](X @ matrix[:-1] + matrix[-1])
    return X @ matrices[-1][:-1] + matrices[-1][-1]


def objective(matrices, activation, alpha, task, X, y, weights):
    z, y = scores(matrices, activation, X), y.reshape(len(y), -1)
    if task == "multiclass":
        losses = logsumexp(z, axis=1) - np.take_along_axis(z, y, axis=1)[:, 0]
    elif task in ("binary", "multilabel"):
        losses = (np.logaddexp(0, z) - y * z).sum(axis=1)
    else:
        mean = np.average(y, axis=0, weights=weights)
        variance = np.average((y - mean) ** 2, axis=0, weights=weights)
        losses = ((z - y) ** 2 / variance).sum(axis=1) / 2
        matrices = [*matrices[:-1], matrices[-1] / np.sqrt(variance)]
    penalty = sum((matrix[:-1] ** 2).sum() for matrix in matrices)
    return (weights @ losses + alpha * penalty / 2) / weights.sum()


def matrices_of(net):
    layers = zip(net.coefs_, net.intercepts_, strict=True)
    return [np.vstack(layer).astype(float) for layer in layers]


def outputs(net, X):
    return getattr(net, "predict_proba", net.predict)(X)
