"""Keep finished cells on disk, so that a search that was killed resumes."""

import pickle
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import joblib

import cvms
from cvms.search._fingerprint import fingerprint


class Journal:
    """A file of records that only grows, named after all that they depend on."""

    def __init__(self, memory: Any, *inputs: Any) -> None:
        location = memory.location if isinstance(memory, joblib.Memory) else memory
        self.path = None
        if location is not None:
            folder = Path(location).expanduser() / "cvms"
            folder.mkdir(parents=True, exist_ok=True)
            self.path = folder / fingerprint((cvms.__version__, inputs))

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
        """Add a record, even if it holds a lambda."""
        if self.path is not None:
            portable = joblib.wrap_non_picklable_objects(record, keep_wrapper=False)
            with self.path.open("ab") as file:
                file.write(pickle.dumps(portable))
