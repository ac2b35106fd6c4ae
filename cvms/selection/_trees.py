"""Fit the most trees once, and cut the smaller forests or boosters out of that model.

These learners add their members one after another from one stream of random numbers, so
the first n members of a fit are exactly the fit with n.
"""

import inspect
from collections.abc import Hashable, Sequence
from copy import copy
from numbers import Integral

import numpy as np
from sklearn import ensemble
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from cvms.search import Params, configure
from cvms.selection._steps import last_step

_HISTOGRAM = (
    ensemble.HistGradientBoostingClassifier,
    ensemble.HistGradientBoostingRegressor,
)
# The fitted attributes that have an entry for each member.
_MEMBERS = {
    ensemble.AdaBoostClassifier: (
        "estimators_",
        "estimator_weights_",
        "estimator_errors_",
    ),
    ensemble.AdaBoostRegressor: (
        "estimators_",
        "estimator_weights_",
        "estimator_errors_",
    ),
    ensemble.ExtraTreesClassifier: ("estimators_",),
    ensemble.ExtraTreesRegressor: ("estimators_",),
    ensemble.GradientBoostingClassifier: ("estimators_", "train_score_"),
    ensemble.GradientBoostingRegressor: ("estimators_", "train_score_"),
    ensemble.RandomForestClassifier: ("estimators_",),
    ensemble.RandomForestRegressor: ("estimators_",),
    **dict.fromkeys(_HISTOGRAM, ("_predictors",)),
}
_COUNTS = ("n_estimators", "max_iter")
# LightGBM's other names for the count or the method, which override the usual ones.
_ALIASES = ("num_", "n_iter", "nround", "max_iter", "boost", "early_stop")


def _count_name(model: BaseEstimator) -> str | None:
    """Name the parameter that counts the trees, if smaller models can be cut out."""
    prefix, step = last_step(model)
    if type(step) in _MEMBERS and not getattr(step, "oob_score", False):
        return prefix + ("max_iter" if type(step) in _HISTOGRAM else "n_estimators")
    if type(step).__module__ == "lightgbm.sklearn" and step.boosting_type == "gbdt":
        usual = inspect.signature(type(step)).parameters
        others = step.get_params().keys() - usual.keys()
        if not any(name.startswith(_ALIASES) for name in others):
            return prefix + "n_estimators"
    return None


def tree_chains(
    estimator: BaseEstimator, settings: Sequence[Params]
) -> list[list[int]]:
    """Group the candidates that can be cut out of one model, the largest first."""
    groups: dict[tuple[str | None, Hashable], list[int]] = {}
    for candidate, each in enumerate(settings):
        counts = [name for name in each if name.rpartition("__")[2] in _COUNTS]
        if (
            len(counts) == 1
            and isinstance(each[counts[0]], Integral)
            and each[counts[0]] > 0
        ):
            others = frozenset((k, _key(v)) for k, v in each.items() if k != counts[0])
            groups.setdefault((counts[0], others), []).append(candidate)
        else:
            groups[None, candidate] = [candidate]

    chains = []
    for (count, _), group in groups.items():
        if len(group) > 1 and count == _count_name(
            configure(estimator, settings[group[0]])
        ):
            chains.append(sorted(group, key=lambda each: -settings[each][str(count)]))
        else:
            chains += [[candidate] for candidate in group]
    return sorted(chains, key=min)


def _key(value: object) -> Hashable:
    return repr(value) if np.isscalar(value) else id(value)


def first_trees(
    largest: BaseEstimator, settings: Params
) -> tuple[BaseEstimator, float]:
    """Return the model with `settings` that is inside `largest`, and its share."""
    name = str(_count_name(largest))
    return _cut(largest, name.rpartition("__")[2], settings[name])


def _cut(largest: BaseEstimator, name: str, count: int) -> tuple[BaseEstimator, float]:
    model = copy(largest)
    if isinstance(model, Pipeline):
        *leading, (label, step) = model.steps
        step, share = _cut(step, name, count)
        model.steps = [*leading, (label, step)]
        return model, share
    setattr(model, name, count)
    if type(model) in _MEMBERS:
        for attribute in _MEMBERS[type(model)]:
            setattr(model, attribute, getattr(model, attribute)[:count])
        if hasattr(model, "n_estimators_"):
            model.n_estimators_ = len(model.estimators_)
    else:
        booster = largest.booster_
        model._Booster = type(booster)(model_str=booster.model_to_string(count))
    return model, count / getattr(largest, name)
