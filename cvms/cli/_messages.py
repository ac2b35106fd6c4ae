"""Errors and notes on standard error, in the shell's words rather than Python's."""

import ast
import re
import shlex
import sys
from typing import Any

import typer

from cvms._messages import Message, printable, reword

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
_ALIKE = (
    "architectures|control|columns|dates|decimal|drop|drop_unlabelled|encoding|groups|"
    "header_line|input|missing|numeric|scale|scoring|separator|sheet|strategy|target|"
    "task|text|time|threshold|positive"
)
_STRING = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_VALUE = rf"{_STRING}|\[(?:{_STRING}|, )*\]|-?\d+(?:\.\d+)?|True"
# Quoted text is matched first and left alone, since it is the user's own.
_ARGUMENT = re.compile(
    rf"(?<!\w)(?:{_STRING})|(?<![\w(])({'|'.join(_RENAMED)}|{_ALIKE})=({_VALUE})?"
)
_PHRASES = {
    r"cvms\.proximity\.symmetrize": "--symmetrize",
    r" or cvms\.proximity\.to_dissimilarity": "",
    r", or give cvms\.proximity\.to_dissimilarity a maximum": "",
    r"\b([Uu]se) NaN\b": r"\1 an empty cell",
    r"; for a single split, pass a splitter.*": ".",
    r"Use sklearn.metrics.get_scorer_names.*": "Try --scoring accuracy, roc_auc, "
    "neg_log_loss, r2 or another of scikit-learn's scorers.",
    r"(Every candidate failed)\. With .*?: ValueError:": r"\1:",
    r"pass PCA, or a sample": "leave out --scale, or use a sample",
    r"use CGMLPRegressor": "give --task regression",
    r"must be None or ": "must be ",
    r"smaller hidden_layer_sizes": "smaller --architectures",
    r"\bThe target y\b": "The target",
}


def tell(heading: str, message: str) -> None:
    """Write one line to standard error."""
    colour = "red" if heading == "Error" else "yellow"
    line = printable(" ".join(message.splitlines()))
    typer.echo(f"{typer.style(f'{heading}:', fg=colour, bold=True)} {line}", sys.stderr)


def show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    """Stand in for `warnings.showwarning`."""
    tell("Note", in_shell_terms(str(message)))


def explain(error: Exception) -> str:
    """Say what went wrong, for someone who is not looking at any Python."""
    if hasattr(error, "format_message"):  # typer's own
        return error.format_message()
    if isinstance(error, MemoryError):
        return "The memory ran out. Use fewer rows or objects, or --jobs 1."
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, ValueError | OSError):
        return in_shell_terms(str(error))
    return f"{type(error).__name__}: {error} (set CVMS_TRACEBACK=1 to see where)"


def in_shell_terms(message: str) -> str:
    """Name options where a message of the library names arguments.

    Examples
    --------
    >>> in_shell_terms("'cv=1' is odd; give missing=['n. d.'] or cv=5.")
    "'cv=1' is odd; give --missing 'n. d.' or --folds 5."
    """
    if isinstance(message, Message):
        message = reword(message, _spell)
    for phrase, replacement in _PHRASES.items():
        message = re.sub(phrase, replacement, message)
    return _ARGUMENT.sub(_as_option, message)


def _as_option(match: re.Match[str]) -> str:
    if not match[1]:
        return match[0]
    value = ast.literal_eval(match[2]) if match[2] else ...
    return _spell(match[1], value) or match[0]


def _spell(name: str, value: object) -> str | None:
    if name not in _RENAMED and name not in _ALIKE.split("|"):
        return None
    option = "--" + _RENAMED.get(name, name).replace("_", "-")
    if value is ... or value is True:
        return option
    values = value if isinstance(value, list) else [value]
    return " ".join(f"{option} {_shell_word(str(each))}" for each in values)


def _shell_word(word: str) -> str:
    # A bare mark would be lost in the punctuation of the sentence.
    return f"'{word}'" if word in (".", ",") else shlex.quote(word)
