"""See any estimator as steps, so that those no candidate varies are fitted once."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from sklearn import get_config
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import process_routing

Steps: TypeAlias = list[tuple[str, Any]]


def is_idle(step: Any) -> bool:
    """Whether a pipeline skips `step`."""
    return step is None or isinstance(step, str)


def cut(
    estimator: Any, varied: Iterable[str], params: Mapping[str, Any]
) -> tuple[Steps, Any]:
    """Return the leading steps that no name in `varied` touches, and the rest.

    The rest is a pipeline that answers to the same names. A subclass of `Pipeline`
    may fit its steps in its own way, so it stays whole, as does one that must
    transform some of the fit's `params`.
    """
    if type(estimator) is not Pipeline or params.keys() & (
        estimator.transform_input or ()
    ):
        return [], estimator
    names = [name for name, _ in estimator.steps]
    touched = {name.partition("__")[0] for name in varied}
    if not touched <= set(names):
        return [], estimator
    first = min(map(names.index, touched), default=len(names) - 1)
    return estimator.steps[:first], estimator[first:]


def join(head: Steps, tail: Any) -> Any:
    """Undo `cut`."""
    return Pipeline([*head, *tail.steps]) if head else tail


def share_out(
    head: Steps, tail: Any, params: Mapping[str, Any]
) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """Divide a pipeline's fit parameters: some for each of `head`, and `tail`'s."""
    if not head or not params:
        return [{} for _ in head], dict(params)
    if get_config()["enable_metadata_routing"]:
        routed = process_routing(join(head, tail), "fit", **params)
        wanted = tail.get_metadata_routing().consumes("fit", params)
        return [
            dict(routed[name].get("fit_transform") or routed[name].get("fit") or {})
            if name in routed
            else {}
            for name, _ in head
        ], {name: params[name] for name in wanted}
    shares: dict[str, dict[str, Any]] = {name: {} for name, _ in head}
    rest = {}
    for key, value in params.items():
        step, _, name = key.partition("__")
        if step in shares:
            shares[step][name] = value
        else:
            rest[key] = value
    return list(shares.values()), rest


def lone_step(tail: Any) -> tuple[str, Any]:
    """Unwrap a pipeline of one step: return the prefix of its names, and the step."""
    if type(tail) is Pipeline and len(tail.steps) == 1:
        return f"{tail.steps[0][0]}__", tail.steps[0][1]
    return "", tail
