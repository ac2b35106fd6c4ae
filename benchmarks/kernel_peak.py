"""How near training comes to one core's float32 peak, and what holds it back."""

import time
from functools import partial

import numpy as np

from benchmarks.harness import markdown
from benchmarks.speed.networks import teacher
from cvms import CGMLPClassifier
from cvms.network._kernels._arithmetic import tanh
from cvms.network._kernels._blocks import aligned
from cvms.network._kernels._simd import (
    VECTOR_BYTES,
    Variable,
    along,
    entry,
    loop,
    vectorized,
)

SHAPES = [
    (300, 15, 6),
    (3_000, 50, 2),
    (3_000, 50, 6),
    (3_000, 50, 20),
    (3_000, 50, 64),
    (100_000, 50, 20),
    (1_000_000, 50, 20),
]
CHAINS = 12  # independent sums, enough to hide a multiply-add's latency
STEPS = 30

METHOD = """\
The peak is a loop of multiply-adds on registers alone: **{peak:.0f} GFLOP/s** with
{bits}-bit vectors. Each row times a whole fit of {steps} steps on simulated data, and
counts as useful only the matrix products of one pass per step. The last three columns
split the time: those products at the peak, `tanh` at its own best rate
({tanh:.2f} ns a value), and the rest. The rest is the loss, sums across lanes,
loads that a thin layer cannot hide behind arithmetic, the preconditioner, extra trials
in the line search, Python (on the smallest fits) and memory (on the largest).
"""


@vectorized
def _chains(values, n_rounds) -> None:
    sums = [Variable(values[0] + i) for i in range(CHAINS)]
    factor = values[0]
    for _ in loop(0, n_rounds):
        for total in sums:
            total.set(total * factor + factor)
    values[0] = sum(sums)


@vectorized
def _squash(values, n_rounds) -> None:
    for _ in loop(0, n_rounds):
        for i in along(values):
            values[i] = tanh(values[i])


@entry
def multiply_add(values, n_rounds):
    _chains(values, n_rounds)


@entry
def squash(values, n_rounds):
    _squash(values, n_rounds)


def seconds(job, repeats=5):
    times = []
    for _ in range(repeats):
        start = time.process_time()
        job()
        times.append(time.process_time() - start)
    return min(times)


def limits():
    """Return the core's operations per second, and the seconds that a tanh takes."""
    values, n_rounds = aligned((4096,), np.dtype(np.float32)), 10**7
    operations = 2 * CHAINS * VECTOR_BYTES // 4 * n_rounds
    peak = operations / seconds(partial(multiply_add, values, n_rounds))
    values[:] = 1
    return peak, seconds(partial(squash, values, 10**4)) / (10**4 * len(values))


def row(n_rows, n_features, width, peak, tanh_seconds):
    X, y = teacher(n_rows, n_features)
    net = CGMLPClassifier((width,), max_iter=STEPS, tol=0, random_state=0)
    job = partial(net.fit_prepared, net.prepare(X[:n_rows], y[:n_rows]))
    per_row = seconds(job, 2 if n_rows > 10**4 else 20) / (net.n_iter_ + 1) / n_rows
    # Each layer multiplies forward and for its gradient; the last also backward.
    operations = 2 * (2 * (n_features + 1) * width + 3 * (width + 1))
    shares = operations / peak / per_row, width * tanh_seconds / per_row
    return [
        f"{n_rows:,} x {n_features}",
        width,
        f"{operations / per_row / 1e9:.0f}",
        *(f"{share:.0%}" for share in (*shares, 1 - sum(shares))),
    ]


def run(quick: bool = False) -> str:
    peak, tanh_seconds = limits()
    rows = [row(*shape, peak, tanh_seconds) for shape in SHAPES[: 5 if quick else None]]
    header = ["data", "hidden units", "GFLOP/s", "share of peak", "tanh", "the rest"]
    method = METHOD.format(
        peak=peak / 1e9, bits=8 * VECTOR_BYTES, steps=STEPS, tanh=tanh_seconds * 1e9
    )
    return f"{method}\n{markdown(header, rows)}"
