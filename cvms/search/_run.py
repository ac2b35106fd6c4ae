"""Fill the table of candidates by splits, all at once or in rounds."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from cvms._messages import argument, phrase
from cvms.search._cache import Cache, cache_location, fingerprint
from cvms.search._dispatch import Cell, Job, Task, dispatch
from cvms.search._problem import Outcome, Problem, Status
from cvms.search._process import summarized_warnings
from cvms.search._results import SearchResults

_DROPPED = Outcome(status=Status.DROPPED)


class Search:
    """The cells of one problem: each is a candidate on a split.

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
    stride : int, default=1
        To save memory, hold only one in so many of each cell's predictions.
    verbose : int, default=0
        Show a progress bar, labelled `title`, on standard error.
    """

    def __init__(
        self,
        problem: Problem,
        splits: Sequence[object],
        seeds: Sequence[int],
        *,
        n_jobs: int | None = None,
        memory: object = None,
        error_score: float | str = np.nan,
        stride: int = 1,
        verbose: int = 0,
        title: str = "Fitting",
    ) -> None:
        if error_score != "raise" and not isinstance(error_score, Real):
            raise ValueError(
                f"error_score={error_score!r} must be a number or 'raise'."
            )
        if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
            raise ValueError(
                argument("n_jobs", n_jobs)
                + " must be "
                + phrase(python="None or ")
                + "a whole number but 0."
            )
        if not len(splits):
            raise ValueError(
                "cv gave no splits; is it an iterator that was already used?"
            )
        self.problem, self.splits, self.seeds = problem, splits, seeds
        self.n_jobs, self.error_score, self.stride = n_jobs, error_score, stride
        self.title = title if verbose else None
        self._tick: Callable[[int], None] | None = None
        self.outcomes: dict[Cell, Outcome] = {}
        self._cache = None
        if (location := cache_location(memory)) is not None:
            self._cache = Cache(location, problem.shared_identity())
            candidates = map(problem.identity, range(len(problem.params)))
            self._candidate_keys = list(map(fingerprint, candidates))

    def run(
        self,
        splits: Iterable[int] | None = None,
        candidates: Collection[int] | None = None,
    ) -> SearchResults:
        """Run one round, by default of everything, and return all rounds so far."""
        chains = [
            [each for each in chain if candidates is None or each in candidates]
            for chain in self.problem.chains()
        ]
        tasks: list[Task] = []
        keys: dict[Cell, str] = {}
        for split in range(len(self.splits)) if splits is None else splits:
            keys |= self._recall(split, chains)
            missing = [part for chain in chains if (part := self._to_run(split, chain))]
            if missing:
                tasks.append(Task(split, missing))

        job = Job(self.problem, self.splits, self.seeds, self.error_score == "raise")
        with summarized_warnings(), self.progress():
            for cell, outcome in dispatch(job, tasks, self.n_jobs):
                # A failure is not kept, since its cause may have passed by next time.
                if self._cache and outcome.status is Status.DONE:
                    self._cache.store(keys[cell], outcome)
                self._hold(cell, outcome)
        return self.results()

    def _to_run(self, split: int, chain: list[int]) -> list[int]:
        missing = [each for each in chain if (split, each) not in self.outcomes]
        # Where later fits build on earlier ones, a chain resumes from its start.
        return chain if missing and not self.problem.chains_are_exact else missing

    def results(self) -> SearchResults:
        """Return the table so far; cells that no round has run count as dropped."""
        splits, params = range(len(self.splits)), list(self.problem.params)
        outcomes = [
            [self.outcomes.get((split, candidate), _DROPPED) for split in splits]
            for candidate in range(len(params))
        ]
        shown = np.nan if isinstance(self.error_score, str) else self.error_score
        return SearchResults(params, outcomes, shown)

    def _recall(self, split: int, chains: list[list[int]]) -> dict[Cell, str]:
        """Take what the cache has of one split, and return the keys of its cells."""
        if self._cache is None:
            return {}
        start, keys = fingerprint((self.splits[split], self.seeds[split])), {}
        for chain in chains:
            key = start
            for candidate in chain:
                before = start if self.problem.chains_are_exact else key
                key = fingerprint(before + self._candidate_keys[candidate])
                keys[split, candidate] = key
                if outcome := self._cache.load(key):
                    self._hold((split, candidate), outcome)
        return keys

    def _hold(self, cell: Cell, outcome: Outcome) -> None:
        if self.stride > 1 and outcome.predictions is not None:
            thinned = outcome.predictions[:: self.stride].copy()
            outcome = replace(outcome, predictions=thinned)
        self.outcomes[cell] = outcome
        if self._tick:
            self._tick(len(self.outcomes))

    @contextmanager
    def progress(self) -> Iterator[None]:
        """Show one bar, if any, for all the rounds of the block."""
        if self.title is None or self._tick:
            yield
            return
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
            total = len(self.splits) * len(self.problem.params)
            line = bar.add_task(self.title, total=total, completed=len(self.outcomes))
            self._tick = lambda done: bar.update(line, completed=done)
            try:
                yield
            finally:
                self._tick = None
            bar.update(line, total=len(self.outcomes))  # the rest were dropped


def run_search(
    problem: Problem, splits: Sequence[object], seeds: Sequence[int], **options: Any
) -> SearchResults:
    """Evaluate every candidate on every split; `options` are those of `Search`."""
    return Search(problem, splits, seeds, **options).run()
