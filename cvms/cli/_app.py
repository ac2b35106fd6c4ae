"""Start a command, and end it with an exit code and at most one line of error."""

import atexit
import gc
import io
import os
import sys
import warnings
from collections.abc import Sequence
from threading import Event
from typing import Annotated, Any

import typer

from cvms import __version__
from cvms.cli._benchmark import benchmark
from cvms.cli._messages import Translator, tell
from cvms.cli._options import with_shared_options
from cvms.cli._predict import predict
from cvms.cli._select import select
from cvms.cli._validate import validate

INTERRUPTED = 130  # as shells report a Ctrl-C

app = typer.Typer(
    add_completion=False, context_settings={"help_option_names": ["-h", "--help"]}
)
for command in (select, predict, validate, benchmark):
    app.command()(with_shared_options(command))


@app.callback(invoke_without_command=True)
def _start(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.")
    ] = False,
) -> None:
    """Choose models by cross-validation without fooling yourself.

    All but predict run on data of their own if you give them no file.
    """
    if version or context.invoked_subcommand is None:
        typer.echo(f"cvms {__version__}" if version else context.get_help())
        raise typer.Exit


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the ``cvms`` command.

    Parameters
    ----------
    arguments : sequence of str, optional
        By default, those of the process.

    Returns
    -------
    int
        The exit code: 0, 1 for an error, 2 for a misused option or 130 for Ctrl-C.

    Examples
    --------
    >>> from cvms.cli import main
    >>> main(["--version"])
    cvms ...
    0
    """
    interrupted = Event()
    if arguments is None:  # the process is ours
        # Collecting among the libraries' objects takes a fifth of a short command.
        gc.set_threshold(100_000)
        atexit.register(_leave, interrupted)  # first, so that it runs last
    if isinstance(sys.stdout, io.TextIOWrapper):  # a label may not fit the terminal
        sys.stdout.reconfigure(errors="backslashreplace")
    command = typer.main.get_command(app)
    translator = Translator(_options_of(command, arguments or sys.argv[1:]))
    with warnings.catch_warnings():
        warnings.simplefilter("default", UserWarning)
        warnings.showwarning = translator.show_warning
        try:
            code = (
                command.main(arguments, "cvms", standalone_mode=False, obj=translator)
                or 0
            )
        except Exception as error:
            if os.environ.get("CVMS_TRACEBACK"):
                raise
            tell("Error", translator.explain(error))
            return getattr(error, "exit_code", 1)
    if code == INTERRUPTED:
        tell("Stopped", "interrupted before the end.")
        interrupted.set()
    return code


def _leave(interrupted: Event) -> None:
    """Spare the exit a collection and, after Ctrl-C, the unloading of libraries.

    A thread may then still be computing in one, and would crash the process.
    """
    gc.freeze()
    if interrupted.is_set():
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(INTERRUPTED)


def _options_of(command: Any, arguments: Sequence[str]) -> dict[str, bool]:
    """Return the options of the command that is named, and whether each may repeat."""
    named = command.commands.get(next(iter(arguments), None), command)
    return {option: each.multiple for each in named.params for option in each.opts}
