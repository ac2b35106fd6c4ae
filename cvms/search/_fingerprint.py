"""Hash all that a search depends on, the user's own code included."""

import inspect
import sys
from collections.abc import Iterator
from contextlib import suppress
from io import IOBase
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
import pandas as pd
from joblib.hashing import NumpyHasher


def fingerprint(value: Any) -> str:
    """Return a digest that is the same in any process, and changes with `value`."""
    return _Hasher().hash(value)


class _Hasher(NumpyHasher):
    """joblib's hash, but of what code does: its name would outlive an edit."""

    def __init__(self) -> None:
        super().__init__(coerce_mmap=True)
        self._seen: set[Any] = set()

    def save(self, obj: Any) -> None:
        if isinstance(obj, CodeType):
            obj = obj.co_code, obj.co_consts, obj.co_names
        elif isinstance(obj, frozenset):
            obj = set(obj)  # joblib sorts only these
        elif isinstance(obj, pd.DataFrame):  # its pickle shows its caches and blocks
            obj = [(name, _values(column)) for name, column in obj.items()], obj.index
        elif isinstance(obj, pd.Series | pd.Index):
            obj = _values(obj), getattr(obj, "index", None)
        elif _is_code(obj):
            code = obj if isinstance(obj, type) else inspect.unwrap(obj)
            name = getattr(code, "__qualname__", None)
            obj = name, _release(code) or self._definition(code)
        super().save(obj)

    def _definition(self, code: Any) -> Any:
        if code in self._seen:
            return None
        self._seen.add(code)
        if isinstance(code, FunctionType):
            return _function(code, with_data=True)
        if not isinstance(code, type):
            return type(code)
        # An estimator's state is in its parameters; other data are tallies and logs.
        members = [getattr(each, "fget", each) for each in vars(code).values()]
        methods = [inspect.unwrap(each) for each in filter(_is_code, members)]
        functions = filter(inspect.isfunction, methods)
        bodies = [_function(each, with_data=False) for each in functions]
        return code.__bases__, _constants(code), bodies


def _values(column: Any) -> Any:
    """Return a column's contents, with the order of any categories."""
    levels = [getattr(column.dtype, name, None) for name in ("categories", "ordered")]
    return str(column.dtype), levels, np.array(column)


def _constants(kind: type) -> Any:
    """Return a class's source, which holds its constants as written, or else those."""
    with suppress(OSError, TypeError):  # a notebook's classes have no source
        if f"class {kind.__name__}" in (source := inspect.getsource(kind)):
            return source
    return [each for each in vars(kind).values() if isinstance(each, int | float | str)]


def _is_code(obj: Any) -> bool:
    cached = hasattr(type(obj), "cache_info")
    return cached or isinstance(obj, FunctionType | type | staticmethod | classmethod)


def _release(code: Any) -> str:
    """Name the library version that fixes `code`, or "" if it may be edited."""
    if "<" in getattr(code, "__qualname__", "") and not isinstance(code, type):
        return ""  # a closure, which holds values of its own
    module = code.__name__ if isinstance(code, ModuleType) else code.__module__ or ""
    package = module.partition(".")[0]
    if package in sys.stdlib_module_names:
        return f"{module} {sys.version}"
    version = getattr(sys.modules.get(package), "__version__", "")
    return f"{module} {version}" if version else ""


def _function(function: Any, with_data: bool) -> Any:
    """Return a function's code and defaults, and what it refers to."""
    names = list(_names(function.__code__))
    used = [function.__globals__.get(name) for name in names]
    used += [cell.cell_contents for cell in function.__closure__ or ()]
    own_modules = [m for m in used if isinstance(m, ModuleType) and not _release(m)]
    used += [vars(module).get(name) for module in own_modules for name in names]
    kept = [
        each
        for each in used
        if _is_code(each) or (with_data and not isinstance(each, ModuleType | IOBase))
    ]
    return function.__code__, function.__defaults__, function.__kwdefaults__, kept


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in filter(inspect.iscode, code.co_consts):
        yield from _names(inner)
