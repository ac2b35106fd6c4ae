"""The usual picks, for cvms to be compared with."""

from typing import Any

from sklearn import ensemble, linear_model, neural_network
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from cvms.network import CGMLPRegressor
from cvms.preprocessing import TablePreprocessor
from cvms.selection import CVArchitectureSelector


def standard_learners(task: str = "classification") -> dict[str, Any]:
    """Return cvms's default selector and four of scikit-learn's learners, by name.

    Each takes a raw table, through `TablePreprocessor`.

    Parameters
    ----------
    task : {"classification", "regression"}, default="classification"

    Returns
    -------
    dict

    Examples
    --------
    >>> from cvms.studies import standard_learners
    >>> list(standard_learners())
    ['cvms', 'linear', 'MLP', 'boosting', 'forest']
    """
    if task == "classification":
        ours = CVArchitectureSelector()
        theirs = {
            "linear": _logistic(),
            "MLP": neural_network.MLPClassifier(),
            "boosting": ensemble.HistGradientBoostingClassifier(),
            "forest": ensemble.RandomForestClassifier(200),
        }
    elif task == "regression":
        ours = CVArchitectureSelector(
            make_pipeline(TablePreprocessor(), CGMLPRegressor())
        )
        theirs = {
            "linear": linear_model.RidgeCV(),
            "MLP": TransformedTargetRegressor(
                neural_network.MLPRegressor(), transformer=StandardScaler()
            ),
            "boosting": ensemble.HistGradientBoostingRegressor(),
            "forest": ensemble.RandomForestRegressor(200),
        }
    else:
        raise ValueError(
            f"task={task!r} is unknown; use 'classification' or 'regression'."
        )
    piped = {
        name: make_pipeline(TablePreprocessor(n_steps=0), each)
        for name, each in theirs.items()
    }
    return {"cvms": ours, **piped}


def _logistic() -> Any:
    model = linear_model.LogisticRegressionCV(l1_ratios=(0,), scoring="neg_log_loss")
    if model.use_legacy_attributes == "warn":  # later releases warn if it is set
        model.use_legacy_attributes = False
    return model
