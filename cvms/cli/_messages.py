"""Errors and notes on standard error, in the shell's words rather than Python's."""

import shlex
import sys
from collections.abc import Mapping
from dataclasses import dataclass

import typer

from cvms._messages import printable, reword

# Parameters whose option has another name.
_RENAMED = {
    "cv": "folds",
    "kind": "input",
    "memory": "cache",
    "n_classes": "classes",
    "n_components": "dimensions",
    "n_jobs": "jobs",
    "n_permutations": "permutations",
    "random_state": "seed",
}


def tell(heading: str, message: str) -> None:
    """Write one line to standard error."""
    colour = "red" if heading == "Error" else "yellow"
    line = printable(" ".join(message.splitlines()))
    typer.echo(f"{typer.style(f'{heading}:', fg=colour, bold=True)} {line}", sys.stderr)


@dataclass
class Translator:
    """Names one command's options where the library's messages name parameters."""

    repeatable: Mapping[str, bool]  # for each of the options

    def word(self, message: str) -> str:
        """Put a message in the shell's words."""
        return reword(message, self._spell)

    def show_warning(self, message: Warning | str, *_: object, **__: object) -> None:
        """Stand in for `warnings.showwarning`."""
        tell("Note", self.word(str(message)))

    def explain(self, error: Exception) -> str:
        """Say what went wrong, for someone who is not looking at any Python."""
        if hasattr(error, "format_message"):  # typer's own
            return error.format_message()
        if isinstance(error, MemoryError):
            return "The memory ran out. Use fewer rows or objects, or --jobs 1."
        if isinstance(error, OSError) and error.filename:
            return f"{error.filename}: {error.strerror}."
        if isinstance(error, ValueError | OSError):
            return self.word(str(error))
        return f"{type(error).__name__}: {error} (set CVMS_TRACEBACK=1 to see where)"

    def _spell(self, name: str, value: object) -> str | None:
        option = "--" + _RENAMED.get(name, name).replace("_", "-")
        if option not in self.repeatable:
            return None
        if value is ... or value is True:
            return option
        words = list(map(str, value if isinstance(value, list | tuple) else [value]))
        if not self.repeatable[option]:
            words = [",".join(words)]
        return " ".join(f"{option} {_quoted(word)}" for word in words)


def _quoted(word: str) -> str:
    # A bare mark would be lost in the punctuation of the sentence.
    return f"'{word}'" if word in (".", ",") else shlex.quote(word)
