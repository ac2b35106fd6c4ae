"""The ``cvms`` command. It reads files, calls the library and prints what it found."""

from cvms.cli._app import main

__all__ = ["main"]
