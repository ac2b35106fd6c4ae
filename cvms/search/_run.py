"""Fill the table of candidates by splits."""

from collections.abc import Iterable, Sequence
from itertools import product
from numbers import Integral, Real
from typing import Any

from cvms.search._cache import Journal
from cvms.search._dispatch import Finished, Job, dispatch
from cvms.search._problem import Problem
from cvms.search._results import SearchResults
from cvms.search._warnings import summarized_warnings


def run_search(
    problem: Problem,
    splits: Sequence[Any],
    seeds: Sequence[int],
    *,
    n_jobs: int | None = None,
    memory: Any = None,
    error_score: float | str = float("nan"),
    verbose: int = 0,
    title: str = "Fitting",
) -> SearchResults:
    """Evaluate every candidate of `problem` on every split.

    Parameters
    ----------
    problem : Problem
    splits : sequence
        Whatever ``problem.prepare`` takes.
    seeds : sequence of int
        One for each split, from `draw_seeds`; its candidates share it.
    n_jobs : int, optional
        As in joblib, whose configured backend is used.
    memory : path or joblib.Memory, optional
        A folder in which finished cells are kept.
    error_score : float or "raise", default=nan
        What ``cv_results_`` shows for a fit that raised.
    verbose : int, default=0
        Show a progress bar, labelled `title`, on standard error.

    Returns
    -------
    SearchResults
        Call its ``check`` to report failures.
    """
    if error_score != "raise" and not isinstance(error_score, Real):
        raise ValueError(f"error_score={error_score!r} must be a number or 'raise'.")
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs={n_jobs!r} must be None or a whole number but 0.")
    if not len(splits):
        raise ValueError("cv gave no splits; is it an iterator that was already used?")

    candidates, folds = range(len(problem.params)), range(len(splits))
    journal = Journal(memory, problem, splits, seeds)
    outcomes = dict(journal.read())
    cells = [cell for cell in product(folds, candidates) if cell not in outcomes]
    job = Job(problem, splits, seeds, raises=error_score == "raise")
    with summarized_warnings():
        arrivals: Iterable[Finished] = dispatch(job, cells, n_jobs)
        if verbose:
            arrivals = _with_progress(arrivals, title, len(outcomes), len(cells))
        for cell, outcome in arrivals:
            outcomes[cell] = outcome
            if outcome.error is None:  # the cause may have passed by the next run
                journal.append((cell, outcome))
    return SearchResults(
        list(problem.params),
        [[outcomes[split, candidate] for split in folds] for candidate in candidates],
        float("nan") if isinstance(error_score, str) else error_score,
    )


def _with_progress(
    arrivals: Iterable[Finished], title: str, done: int, left: int
) -> Iterable[Finished]:
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
        console=Console(stderr=True),
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(title, total=done + left, completed=done)
        for finished in arrivals:
            bar.advance(task)
            yield finished
