"""Run the cells of a search here, on threads, on processes or on a cluster."""

import os
import pickle
import time
import warnings
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from math import ceil
from multiprocessing import active_children
from typing import Any, TypeAlias

from joblib import Parallel, delayed, parallel_config
from joblib.parallel import get_active_backend
from sklearn import config_context, get_config
from threadpoolctl import ThreadpoolController

from cvms.search._problem import Outcome, Problem
from cvms.search._warnings import recorded_warnings

Cell: TypeAlias = tuple[int, int]  # (split, candidate)
Finished: TypeAlias = tuple[Cell, Outcome]

# Seconds of work below which handing it out costs more than it saves.
_WORTH_THREADS, _WORTH_PROCESSES, _WORTH_NEW_PROCESSES = 0.06, 0.3, 3.0


@dataclass
class Job:
    """All that a worker needs, so that a task is only a list of cells."""

    problem: Problem
    splits: Sequence[Any]
    seeds: Sequence[int]
    raises: bool
    abandoned: bool = False

    def run(self, cells: Sequence[Cell]) -> Generator[Finished, None, None]:
        """Evaluate `cells` in order, holding one prepared fold at a time."""
        for split, group in groupby(cells, key=lambda cell: cell[0]):
            yield from self._run_split(split, list(group))

    def _run_split(self, split: int, cells: list[Cell]) -> Iterator[Finished]:
        seed = self.seeds[split]
        try:
            fold = self.problem.prepare(self.splits[split], seed)
        except Exception as error:
            failure = self._failure(error)
            yield from ((cell, failure) for cell in cells)
            return
        for cell in cells:
            if self.abandoned:  # threads cannot be killed, so they look for themselves
                return
            try:
                outcome = self.problem.evaluate(fold, cell[1], seed)
            except Exception as error:
                outcome = self._failure(error)
            yield cell, outcome

    def _failure(self, error: Exception) -> Outcome:
        if self.raises:
            raise error
        try:  # the copy can travel, and has no traceback to keep the fold alive
            return Outcome(error=pickle.loads(pickle.dumps(error)))
        except Exception:
            return Outcome(error=RuntimeError(f"{type(error).__name__}: {error}"))


def dispatch(job: Job, cells: list[Cell], n_jobs: int | None) -> Iterator[Finished]:
    """Yield the outcome of each of `cells`, as it arrives."""
    prefer = "threads" if job.problem.releases_gil else "processes"
    backend, configured = get_active_backend(prefer=prefer)
    n_jobs = n_jobs or configured or backend.default_n_jobs
    n_workers = backend.effective_n_jobs(n_jobs)
    with ExitStack() as stack:
        if job.problem.releases_gil:  # also alone, so that sums round the same way
            stack.enter_context(_thread_pools().limit(limits=1))
        if n_workers == 1:
            yield from job.run(cells)
            return
        if len(cells) >= 10 * n_workers and not _user_chose_backend():
            done = yield from _while_small(job, cells, _worth_sharing(job))
            cells = cells[done:]
        if cells:
            yield from _share(job, _tasks(cells, n_workers), n_jobs, prefer)


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()  # finding them takes longer than a small search


def _user_chose_backend() -> bool:
    threads, processes = (
        get_active_backend(prefer=p)[0] for p in ("threads", "processes")
    )
    return type(threads) is type(processes)


def _worth_sharing(job: Job) -> float:
    if job.problem.releases_gil:
        return _WORTH_THREADS
    return _WORTH_PROCESSES if active_children() else _WORTH_NEW_PROCESSES


def _while_small(
    job: Job, cells: list[Cell], seconds: float
) -> Generator[Finished, None, int]:
    """Work alone while the rest looks quicker than `seconds`; return the count done."""
    start, done = time.perf_counter(), 0
    with closing(job.run(cells)) as outcomes:
        for done, finished in enumerate(outcomes, start=1):
            yield finished
            elapsed = time.perf_counter() - start
            # The first cells carry the fold's preparation, so they earn some patience.
            if (
                elapsed > seconds / 10
                and elapsed / done * (len(cells) - done) > seconds
            ):
                break
    return done


def _tasks(cells: list[Cell], n_workers: int) -> Iterator[list[Cell]]:
    """Cut the cells into whole splits, and finer at the end so that no worker idles."""
    left = len(cells)
    for _, group in groupby(cells, key=lambda cell: cell[0]):
        split = list(group)[::-1]  # grids tend to list their slowest candidates last
        smallest = min(len(split) / 4, len(cells) / (2 * n_workers))
        while split:
            size = ceil(max(left / n_workers, smallest))
            task, split = split[:size], split[size:]
            left -= len(task)
            yield task


def _share(
    job: Job, tasks: Iterator[list[Cell]], n_jobs: int, prefer: str
) -> Iterator[Finished]:
    backend, _ = get_active_backend(prefer=prefer)
    client = getattr(backend, "client", None)
    # On Dask, every worker gets the data once, and keeps it if another worker is lost.
    sent = client.scatter([job], broadcast=True, hash=False)[0] if client else job
    streams = backend.supports_return_generator
    parallel = Parallel(
        n_jobs, prefer=prefer, return_as="generator_unordered" if streams else "list"
    )
    context = (os.getpid(), get_config(), client is not None)
    try:
        for finished, caught in parallel(
            delayed(_work)(sent, t, *context) for t in tasks
        ):
            for category, text in caught:
                warnings.warn(text, category, stacklevel=1)
            yield from finished
    finally:
        job.abandoned = True


def _work(
    job: Job, cells: list[Cell], caller: int, config: dict[str, Any], on_cluster: bool
) -> tuple[list[Finished], list[tuple[type[Warning], str]]]:
    """Run one task in a worker, as it would have run in the calling process."""
    caught: list[warnings.WarningMessage] = []
    with ExitStack() as stack:
        stack.enter_context(config_context(**config))
        if os.getpid() != caller:
            caught = stack.enter_context(recorded_warnings())
            if job.problem.releases_gil:
                stack.enter_context(_thread_pools().limit(limits=1))
        if on_cluster:  # or each nested search would send its data out again
            stack.enter_context(parallel_config(backend="sequential"))
        finished = list(job.run(cells))
    return finished, [(each.category, str(each.message)) for each in caught]
