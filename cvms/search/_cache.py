"""Keep finished cells on disk, so that a search that was killed resumes."""

import pickle
import sys
from collections.abc import Iterator
from contextlib import suppress
from inspect import iscode, isfunction
from io import IOBase
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import joblib
from joblib.hashing import NumpyHasher

import cvms


class Journal:
    """A file of records that only grows, named after all that they depend on."""

    def __init__(self, memory: Any, *inputs: Any) -> None:
        location = memory.location if isinstance(memory, joblib.Memory) else memory
        self.path = None
        if location is not None:
            folder = Path(location).expanduser() / "cvms"
            folder.mkdir(parents=True, exist_ok=True)
            self.path = folder / _Hasher(coerce_mmap=True).hash(
                (cvms.__version__, inputs)
            )

    def read(self) -> Iterator[Any]:
        """Yield the whole records, and cut off a half-written one."""
        if self.path is None or not self.path.exists():
            return
        with self.path.open("r+b") as file:
            whole = 0
            with suppress(Exception):  # a torn pickle can raise nearly anything
                while True:
                    yield pickle.load(file)
                    whole = file.tell()
            file.truncate(whole)

    def append(self, record: Any) -> None:
        """Add a record, unless pickle cannot hold it; that cell is then recomputed."""
        if self.path is not None:
            with suppress(pickle.PicklingError, AttributeError, TypeError):
                data = pickle.dumps(record)
                with self.path.open("ab") as file:
                    file.write(data)


class _Hasher(NumpyHasher):
    """Hash code by what it does: joblib goes by name, which outlives an edit."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._seen: set[Any] = set()

    def save(self, obj: Any) -> None:
        if isinstance(obj, CodeType):
            obj = (obj.co_code, obj.co_consts, obj.co_names)
        elif isinstance(obj, frozenset):
            obj = set(obj)  # joblib sorts only these
        elif isinstance(obj, FunctionType | type):
            obj = (obj.__qualname__, self._release(obj) or self._definition(obj))
        super().save(obj)

    @staticmethod
    def _release(code: Any) -> str:
        """Name the library version that fixes `code`, or "" if it may be edited."""
        module = code.__module__ or ""
        package = module.partition(".")[0]
        if package in sys.stdlib_module_names:
            return f"{module} {sys.version}"
        version = getattr(sys.modules.get(package), "__version__", "")
        local = isinstance(code, FunctionType) and "<" in code.__qualname__
        return f"{module} {version}" if version and not local else ""

    def _definition(self, code: Any) -> Any:
        if code in self._seen:
            return None
        self._seen.add(code)
        if isinstance(code, type):  # its state is in the instance's parameters
            methods = [each for each in vars(code).values() if isfunction(each)]
            return code.__bases__, [(m.__code__, m.__defaults__) for m in methods]
        used = [code.__globals__.get(name) for name in _names(code.__code__)]
        used += [cell.cell_contents for cell in code.__closure__ or ()]
        settings = [each for each in used if not isinstance(each, ModuleType | IOBase)]
        return code.__code__, code.__defaults__, code.__kwdefaults__, settings


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in filter(iscode, code.co_consts):
        yield from _names(inner)
