"""Check what is read from a model file, since the compiled code trusts its input."""

from typing import Any, Protocol

import numpy as np

Json = dict[str, Any]
NULL = type(None)


class Shelf(Protocol):
    """The arrays of a model file, which its JSON refers to by name."""

    def put(self, name: str, array: np.ndarray) -> str:
        """Store an array, and return the name that it got."""

    def get(self, name: str) -> np.ndarray:
        """Return an array; each can be had once."""


def check(is_sound: object, part: str) -> None:
    """Raise unless a part of the file is sound."""
    if not is_sound:
        raise ValueError(f"wrong {part}")


def typed(value: Any, *types: type) -> Any:
    """Return a value that is of one of these types."""
    if type(value) not in types:
        raise TypeError(f"{value!r:.40} stands where a {types[0].__name__} belongs")
    return value


def list_of(values: Any, *types: type) -> list[Any]:
    """Return a list whose items are of these types."""
    return [typed(each, *types) for each in typed(values, list)]


def finite(values: Any, part: str, positive: bool = False) -> np.ndarray:
    """Return a list of finite numbers as an array."""
    numbers = np.array(list_of(values, float, int), float)
    check(np.isfinite(numbers).all() and (not positive or (numbers > 0).all()), part)
    return numbers
