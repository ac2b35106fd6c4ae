"""The one way that cvms compiles a loop."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba import njit

# These let sums vectorise; the other fast-math flags would erase NaN checks.
REORDER = {"reassoc", "contract"}


def kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Compile a function on its first call, without the GIL, and cache it on disk."""

    def decorate(function: Callable[..., Any]) -> Any:
        compiled = njit(nogil=True, error_model="numpy", **options)(function)
        with suppress(RuntimeError):  # a read-only install has nowhere to cache
            compiled.enable_caching()
        return compiled

    return decorate
