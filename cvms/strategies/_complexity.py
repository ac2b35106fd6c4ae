"""Turn the `complexity=` argument into a number for each candidate."""

from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

Complexity: TypeAlias = str | Sequence[str] | Callable[[dict[str, Any]], Any] | None


def complexities(
    complexity: Complexity,
    params: Sequence[dict[str, Any]],
    defaults: Mapping[str, Any] | None = None,
) -> np.ndarray | None:
    """Measure each candidate's complexity.

    Parameters
    ----------
    complexity : str, list of str, callable or None
        A parameter name (``"-name"`` if smaller values are more complex),
        ``"listed"`` for the order of `params`, or a function of one candidate's
        parameters. "No limit" (None, or -1 for a ``max_`` parameter) is the most
        complex; a tuple of layer sizes counts as their sum. A list of names orders
        by the first, then by the next, and gives each candidate its rank.
    params : sequence of dict
        The candidates.
    defaults : mapping, optional
        The estimator's own parameters, for candidates that leave the name unset.

    Returns
    -------
    ndarray of shape (n_candidates,), or None if `complexity` is None

    Examples
    --------
    >>> from cvms.strategies import complexities
    >>> complexities("max_depth", [{"max_depth": 2}, {"max_depth": None}])
    array([ 2., inf])
    """
    if complexity is None:
        return None
    if callable(complexity):
        return _numbers([complexity(dict(each)) for each in params], "complexity")
    if isinstance(complexity, list | tuple) and complexity:
        columns: list[Any] = [
            complexities(each, params, defaults) for each in complexity
        ]
        ranks = np.unique(np.column_stack(columns), axis=0, return_inverse=True)[1]
        return ranks.ravel().astype(float)
    if not isinstance(complexity, str):
        raise TypeError(
            f"complexity={complexity!r} must be a parameter name, a list of them, "
            "'listed' or a function of the parameters."
        )
    if complexity == "listed":
        return np.arange(len(params), dtype=float)

    name = _full_name(complexity.removeprefix("-"), params)
    settings = [{**(defaults or {}), **each} for each in params]
    for each, setting in zip(params, settings, strict=True):
        if name not in setting:
            raise ValueError(
                f"complexity={complexity!r}, but candidate {each} has no {name!r}; "
                "use 'listed' or a function of the parameters."
            )
    values = [None if _is_unlimited(name, s[name]) else s[name] for s in settings]
    sign = -1 if complexity.startswith("-") else 1
    return _numbers(values, f"complexity={complexity!r}", sign)


def binned(complexity: np.ndarray, n_tiers: int = 5) -> np.ndarray:
    """Merge neighbouring complexities into tiers of about equally many candidates.

    Values that were drawn from a distribution all differ, and among tiers of one each,
    none could beat all the simpler ones. A tier takes the value of its middle member.
    """
    order = np.sort(complexity)
    if len(np.unique(order)) <= n_tiers:
        return complexity
    tiers = np.searchsorted(order, complexity) * n_tiers // len(order)
    middles = {
        t: np.quantile(complexity[tiers == t], 0.5, method="lower") for t in set(tiers)
    }
    return np.array([middles[tier] for tier in tiers])


def _is_unlimited(name: str, value: object) -> bool:
    """Spot "no limit" as libraries without None spell it, such as LightGBM."""
    name = name.rpartition("__")[2]
    if not name.startswith("max_") or not isinstance(value, Real):
        return False
    return value == -1 or (value == 0 and name in ("max_depth", "max_leaves"))


def _full_name(name: str, params: Sequence[dict[str, Any]]) -> str:
    """Find the varied parameter that `name` means, with or without a step's prefix."""
    varied = sorted({key for each in params for key in each})
    if name in varied or not varied:
        return name
    matches = [key for key in varied if key.endswith(f"__{name}")]
    if len(matches) != 1:
        raise ValueError(
            f"complexity={name!r} must name one parameter that the candidates vary: "
            f"{', '.join(varied)}."
        )
    return matches[0]


def _numbers(values: list[Any], source: str, sign: int = 1) -> np.ndarray:
    numbers = np.full(len(values), np.inf)
    for i, value in enumerate(values):
        if value is None:
            continue
        parts = value if isinstance(value, tuple | list) else [value]
        if not all(isinstance(part, Real) and part == part for part in parts):
            raise ValueError(
                f"{source} gave {value!r}, which has no place in an order; it must "
                "give numbers. complexity='listed' takes the order of the grid."
            )
        numbers[i] = sign * sum(parts)
    return numbers
