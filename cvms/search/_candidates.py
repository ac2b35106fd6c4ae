"""List the candidates, seed them and build them."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid
from sklearn.utils import check_random_state

MAX_CANDIDATES = 100_000


def expand_grid(param_grid: Any) -> list[dict[str, Any]]:
    """List a grid's candidates in ``GridSearchCV``'s order; None is one, unchanged."""
    grid = ParameterGrid({} if param_grid is None else param_grid)
    if not 1 <= len(grid) <= MAX_CANDIDATES:
        raise ValueError(
            f"param_grid holds {len(grid):,} candidates; it must hold 1 to "
            f"{MAX_CANDIDATES:,}."
        )
    return list(grid)


def draw_seeds(random_state: Any, n: int, memory: Any = None) -> list[int]:
    """Draw `n` seeds ahead of any dispatch, so that `n_jobs` cannot change them.

    With a cache, None counts as 0: a run can only resume if it splits as before.
    """
    if random_state is None and memory is not None:
        random_state = 0
    rng = check_random_state(random_state)
    return rng.randint(np.iinfo(np.int32).max, size=n).tolist()


def configure(estimator: Any, params: dict[str, Any], seed: int | None = None) -> Any:
    """Clone `estimator`, set `params`, and seed each `random_state` left at None."""
    model = clone(estimator)
    if params:
        model.set_params(**clone(params, safe=False))
    unseeded = [
        name
        for name, value in model.get_params().items()
        if value is None and name.rpartition("__")[2] == "random_state"
    ]
    return model.set_params(**dict.fromkeys(unseeded, seed)) if unseeded else model


def forget_fit(estimator: Any) -> None:
    """Drop what an earlier fit learned, since the next may not set all of it again."""
    for name in [name for name in vars(estimator) if name.endswith("_")]:
        delattr(estimator, name)
