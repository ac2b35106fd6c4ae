"""Run the cells of a search here, on threads, on processes or on a cluster."""

import os
import pickle
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, field
from math import ceil
from typing import NamedTuple, TypeAlias

from joblib import Parallel, delayed, parallel_config
from joblib.parallel import get_active_backend
from sklearn import config_context, get_config

from cvms.search._problem import Outcome, Problem, Status
from cvms.search._process import (
    HeldWarning,
    held_warnings,
    one_blas_thread,
    show_warnings,
)

Cell: TypeAlias = tuple[int, int]  # (split, candidate)
Finished: TypeAlias = tuple[Cell, Outcome]


class Task(NamedTuple):
    """Chains of candidates on one split, which is prepared once for them all."""

    split: int
    chains: Sequence[Sequence[int]]


@dataclass
class Job:
    """All that a worker needs, so that a task is only a few numbers."""

    problem: Problem
    splits: Sequence[object]
    seeds: Sequence[int]
    raises: bool
    abandoned: bool = False
    caller: int = field(default_factory=os.getpid)
    config: dict[str, object] = field(default_factory=get_config)

    def run(self, task: Task) -> Iterator[Finished]:
        """Yield the outcome of each cell of `task`."""
        split, seed = task.split, self.seeds[task.split]
        try:
            fold = self.problem.prepare(self.splits[split], seed)
        except Exception as error:
            failure = self._failure(error)
            yield from (((split, c), failure) for chain in task.chains for c in chain)
            return
        for chain in task.chains:
            outcomes = self.problem.evaluate(fold, chain, seed)
            for position, candidate in enumerate(chain, start=1):
                if self.abandoned:  # threads cannot be killed, so they look themselves
                    return
                try:
                    outcome = next(outcomes)
                except Exception as error:
                    outcome = self._failure(error)
                    outcomes = self.problem.evaluate(fold, chain[position:], seed)
                yield (split, candidate), outcome

    def _failure(self, error: Exception) -> Outcome:
        if self.raises or isinstance(error, Warning):  # the user's filter raised that
            raise error
        try:  # the copy can travel, and has no traceback to keep the fold alive
            error = pickle.loads(pickle.dumps(error))
        except Exception:
            error = RuntimeError(f"{type(error).__name__}: {error}")
        return Outcome(status=Status.FAILED, error=error)


def dispatch(job: Job, tasks: Sequence[Task], n_jobs: int | None) -> Iterator[Finished]:
    """Yield the outcome of each cell of `tasks`, as it arrives."""
    prefer = "threads" if job.problem.releases_gil else None
    backend, configured = get_active_backend(prefer=prefer)
    n_jobs = n_jobs or configured or backend.default_n_jobs
    n_workers = backend.effective_n_jobs(n_jobs)
    # One BLAS thread even when alone, so that sums round the same way for any n_jobs.
    with one_blas_thread if job.problem.releases_gil else nullcontext():
        if n_workers == 1 or not tasks:
            for task in tasks:
                yield from job.run(task)
            return
        client = getattr(backend, "client", None)
        # On Dask every worker gets the data once, and keeps it if another is lost.
        sent = client.scatter([job], broadcast=True, hash=False)[0] if client else job
        streams = backend.supports_return_generator
        parallel = Parallel(
            n_jobs,
            prefer=prefer,
            return_as="generator_unordered" if streams else "list",
        )
        filters = list(warnings.filters)
        calls = (
            delayed(_work)(sent, task, filters, client is not None)
            for task in _balanced(tasks, n_workers)
        )
        try:
            for finished, held in parallel(calls):
                show_warnings(held)
                yield from finished
        finally:
            job.abandoned = True


def _balanced(tasks: Sequence[Task], n_workers: int) -> Iterator[Task]:
    """Cut the last tasks finer, so that no worker idles (guided self-scheduling)."""
    total = left = sum(len(task.chains) for task in tasks)
    for split, chains in tasks:
        chains = chains[::-1]  # grids tend to list their slowest candidates last
        smallest = min(len(chains) / 4, total / (2 * n_workers))
        while chains:
            size = ceil(max(left / n_workers, smallest))
            part, chains = chains[:size], chains[size:]
            left -= len(part)
            yield Task(split, part)


def _work(
    job: Job, task: Task, filters: list, on_cluster: bool
) -> tuple[list[Finished], list[HeldWarning]]:
    """Run one task in a worker, as it would have run in the calling process."""
    with ExitStack() as stack:
        stack.enter_context(config_context(**job.config))
        held = stack.enter_context(held_warnings())
        if os.getpid() != job.caller:
            warnings.filters[:] = filters  # type: ignore[index]
        if job.problem.releases_gil:
            stack.enter_context(one_blas_thread)
        if on_cluster:  # or each nested search would send its data out again
            stack.enter_context(parallel_config(backend="sequential"))
        return list(job.run(task)), list(held)
