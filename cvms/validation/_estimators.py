"""Build the candidate maps, and refuse those that would misread the input."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from cvms.search import configure, expand_grid
from cvms.strategies import Complexity, complexities
from cvms.validation._design import Design
from cvms.validation._folds import takes_counts


def list_candidates(
    estimator: Any, param_grid: Any, design: Design, splits: list[Any]
) -> tuple[list[dict[str, Any]], list[Any]]:
    """Return each candidate's parameters, and an unfitted estimator that has them."""
    if estimator is None:
        grids = param_grid if isinstance(param_grid, list | tuple) else [param_grid]
        tuned = {name for settings in expand_grid(param_grid) for name in settings}
        estimator, defaults = design.default(splits, tuned)
        param_grid = [{**defaults, **(grid or {})} for grid in grids]
    named = estimator if isinstance(estimator, Mapping) else {None: estimator}
    if not named or not all(hasattr(each, "fit") for each in named.values()):
        raise TypeError(
            f"estimator={estimator!r} must be None, an estimator, or a dict of them by "
            "name. An OrderHypothesis belongs in hypotheses=."
        )
    params, models = [], []
    for name, base in named.items():
        for settings in expand_grid(param_grid):
            params.append(settings if name is None else {"estimator": name, **settings})
            models.append(configure(base, settings))
            design.adapt(models[-1])
    return params, models


def measure(
    complexity: Complexity, params: list[dict[str, Any]], models: list[Any]
) -> np.ndarray | None:
    """Return each candidate's complexity; by default, its number of dimensions."""
    if complexity is None:
        sizes = [getattr(_step(m, -1), "n_components", "unknown") for m in models]
        if any(isinstance(size, str) for size in sizes):
            return None
        return complexities("n_components", [{"n_components": n} for n in sizes])
    settings = [m.get_params() | p for m, p in zip(models, params, strict=True)]
    return complexities(complexity, settings)


def _step(model: Any, position: int) -> Any:
    return _step(model[position], position) if isinstance(model, Pipeline) else model


def is_precomputed(model: Any) -> bool:
    """Tell whether `model` says that it takes dissimilarities."""
    first = _step(model, 0)
    options = (getattr(first, name, None) for name in ("metric", "dissimilarity"))
    return hasattr(first, "takes") or "precomputed" in options


def adapt_to_dissimilarities(model: Any, why_missing: str = "") -> None:
    """Have a model take dissimilarities; refuse one that would misread them.

    An estimator from outside scikit-learn that declares nothing is trusted.
    """
    first = _step(model, 0)
    name, from_sklearn = type(first).__name__, first.__module__.startswith("sklearn.")
    if takes_counts(first):
        first.set_params(input="dissimilarity")
    if not is_precomputed(first) and hasattr(first, "metric"):
        raise ValueError(
            f"{name} would read the dissimilarities as features; pass "
            f"{name}(metric='precomputed')."
        )
    if not is_precomputed(first) and from_sklearn:
        raise ValueError(
            f"{name} does not take dissimilarities; use SMACOF, or give the validator "
            "a table of objects by features with input='features'."
        )
    if why_missing and from_sklearn and not get_tags(first).input_tags.allow_nan:
        raise ValueError(
            f"{why_missing}, and {name} does not accept NaN; use SMACOF, or pass "
            "a complete matrix for each of several subjects."
        )


def check_places_objects(model: Any) -> None:
    """Refuse a model that cannot place held-out objects."""
    if not hasattr(model, "transform") or getattr(model, "takes", "matrix") != "matrix":
        raise ValueError(
            f"With input='features', held-out objects are placed by transform, which "
            f"{type(model).__name__} cannot do; use SMACOF, PCA or Isomap."
        )
