"""Borrow what the whole process shares, its warnings and BLAS, and give it back.

Python's own context managers restore what they found on entry, which is wrong when two
threads overlap in them. Here the first thread in makes the change, and the last one out
undoes it.
"""

import re
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache
from typing import NamedTuple

from threadpoolctl import ThreadpoolController

# Texts that differ only in a measurement or in their examples are one warning.
_DETAILS = re.compile(r"-?\d+\.\d+(e[-+]?\d+)?|such as .*")


class _WhileAnyThreadIsInside:
    def __init__(self, change: Callable[[], AbstractContextManager]) -> None:
        self._change, self._undo = change, ExitStack()
        self._lock, self._users = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._undo.enter_context(self._change())
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._undo.close()


class HeldWarning(NamedTuple):
    """A warning that passed the filters, in parts, since not all can be unpickled."""

    category: type[Warning]
    args: tuple[object, ...]
    attributes: dict[str, object]
    filename: str
    lineno: int


_held: ContextVar[dict[object, HeldWarning] | None] = ContextVar("held", default=None)


@contextmanager
def _diverted_warnings() -> Iterator[None]:
    show = warnings.showwarning

    def hold(message, category, filename, lineno, file=None, line=None):  # type: ignore[no-untyped-def]
        held = _held.get()
        if held is None or not isinstance(message, Warning):
            show(message, category, filename, lineno, file, line)
        else:
            parts = category, message.args, vars(message), filename, lineno
            key = category, _DETAILS.sub("", str(message))
            held.setdefault(key, HeldWarning(*parts))

    with warnings.catch_warnings():
        warnings.showwarning = hold
        yield


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()  # finding them takes longer than a small search


_diverted = _WhileAnyThreadIsInside(_diverted_warnings)
one_blas_thread = _WhileAnyThreadIsInside(
    lambda: _thread_pools().limit(limits=1, user_api="blas")
)


@contextmanager
def held_warnings() -> Iterator[Iterable[HeldWarning]]:
    """Hold back this thread's warnings, each distinct one once. Filters still apply."""
    held: dict[object, HeldWarning] = {}
    token = _held.set(held)
    try:
        with _diverted:
            yield held.values()
    finally:
        _held.reset(token)


def show_warnings(held: Iterable[HeldWarning]) -> None:
    """Pass on what was held back, without filtering it again."""
    for category, args, attributes, filename, lineno in held:
        message = category.__new__(category, *args)
        vars(message).update(attributes)
        warnings.showwarning(message, category, filename, lineno)


@contextmanager
def summarized_warnings() -> Iterator[None]:
    """Show each distinct warning of the block once, at its end."""
    held: Iterable[HeldWarning] = ()
    try:
        with held_warnings() as held:
            yield
    finally:
        show_warnings(held)
