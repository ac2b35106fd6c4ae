"""The estimator and the candidates that the selector's arguments ask for."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from sklearn import config_context
from sklearn.pipeline import Pipeline

from cvms.network import CGMLPClassifier, CGNetwork, count_weights
from cvms.preprocessing import TablePreprocessor
from cvms.search import configure, expand_grid

SIZES = "hidden_layer_sizes"
DEFAULT_SIZES = (2, 6, 20)
DEFAULT_ALPHAS = (0.1, 1.0, 3.0, 10.0)


def default_estimator() -> Pipeline:
    """Return what ``estimator=None`` stands for, asking for any weights."""
    with config_context(enable_metadata_routing=True):
        network = CGMLPClassifier().set_fit_request(sample_weight=True)
        network.set_score_request(sample_weight=True)
    return Pipeline([("preprocessor", TablePreprocessor()), ("network", network)])


def last_step(estimator: Any) -> tuple[str, Any]:
    """Return the prefix of the parameters of the step that predicts, and that step."""
    prefix = ""
    while isinstance(estimator, Pipeline):
        name, estimator = estimator.steps[-1]
        prefix += f"{name}__"
    return prefix, estimator


@dataclass(frozen=True)
class Candidate:
    """One setting of the estimator."""

    params: dict[str, Any]  # as the user names them
    settings: dict[str, Any]  # as the estimator names them
    sizes: Any  # the hidden layers of its network; None if it has none

    def n_weights(self, n_inputs: int, n_outputs: int) -> float:
        """Count its network's weights and biases; nonsense sizes count as the most."""
        try:
            return count_weights((n_inputs, *_layers(self.sizes), n_outputs))
        except ValueError:
            return float("inf")


def list_candidates(
    estimator: Any, param_grid: Any, architectures: Any, unprefixed: bool
) -> list[Candidate]:
    """Cross `param_grid` with `architectures`, filling in a cvms network's defaults.

    With `unprefixed`, a name belongs to whichever step of `estimator` has it.
    """
    known = estimator.get_params()
    full = {name.partition("__")[2]: name for name in known} if unprefixed else {}
    short = {long: name for name, long in full.items()}

    path, network = _find_network(estimator, known)
    ours = isinstance(network, CGNetwork)
    if param_grid is None and ours:
        param_grid = {short.get(f"{path}alpha", f"{path}alpha"): DEFAULT_ALPHAS}
    grid = expand_grid(param_grid)
    names_sizes = any(name.endswith(SIZES) for params in grid for name in params)
    if architectures is not None and names_sizes:
        raise ValueError(f"architectures and param_grid both set {SIZES}; keep one.")
    if unprefixed and (wrong := {n for each in grid for n in each} - {*full, *known}):
        raise ValueError(
            f"Invalid parameter {min(wrong)!r} for the default estimator; use "
            f"{', '.join(sorted(filter(None, full)))}."
        )
    sizes = [_layers(each) for each in _listed(architectures)]

    candidates = []
    for params in grid:
        settings = {full.get(name, name): value for name, value in params.items()}
        where, found = path, network
        if any(
            name not in known or _is_step(known[name], v)
            for name, v in settings.items()
        ):
            varied = configure(estimator, settings)  # raises on a name that is wrong
            where, found = _find_network(varied, varied.get_params())
        key = where + SIZES
        if found is None:
            candidates.append(Candidate(params, settings, None))
        elif architectures is not None or (
            ours and found is network and not names_sizes
        ):
            candidates += [
                Candidate(params | {short.get(key, key): s}, settings | {key: s}, s)
                for s in sizes
            ]
        else:
            own = settings.get(key, found.hidden_layer_sizes)
            candidates.append(Candidate(params, settings, own))
    if architectures is not None and all(each.sizes is None for each in candidates):
        raise ValueError(
            f"architectures needs one network, a step with {SIZES}, in the estimator; "
            "for other learners use param_grid."
        )
    return candidates


def _is_step(*values: Any) -> bool:
    return any(hasattr(value, "fit") for value in values)


def _find_network(estimator: Any, params: dict[str, Any]) -> tuple[str, Any]:
    """Return the prefix of the only network's parameters, and that network or None."""
    paths = [name.removesuffix(SIZES) for name in params if name.endswith(SIZES)]
    if len(paths) != 1:
        return "", None
    return paths[0], params.get(paths[0].removesuffix("__"), estimator)


def _listed(architectures: Any) -> list[Any]:
    if architectures is None:
        return list(DEFAULT_SIZES)
    listed = (
        list(architectures) if isinstance(architectures, Iterable) else [architectures]
    )
    if not listed:
        raise ValueError("architectures is empty; list sizes, such as [2, 6, (10, 5)].")
    return listed


def _layers(sizes: Any) -> tuple[int, ...]:
    layers = tuple(sizes) if isinstance(sizes, Iterable) else (sizes,)
    if not all(isinstance(width, Integral) and int(width) > 0 for width in layers):
        raise ValueError(
            f"architectures holds {sizes!r}; each must be a positive whole number, or "
            "a tuple of them with one for each hidden layer."
        )
    return tuple(map(int, layers))
