"""SMACOF on simulated points, beside scikit-learn's MDS and vegan's monoMDS.

Every side starts from classical scaling and keeps its default stopping rule. The
quality is stress-1, recomputed from each map by one function. Two real tables are also
mapped as vegan's metaMDS maps them by default, with its restarts.
"""

import os
import shutil
import subprocess
import tempfile
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.spatial.distance import pdist, squareform

from benchmarks.harness import Case, Measurement, shared_folder

# R's own classical scaling takes cubic time, so monoMDS is handed its start for free.
MONO_MDS = """
arguments <- commandArgs(TRUE)
n <- as.integer(arguments[2]); k <- as.integer(arguments[3])
numbers <- readBin(arguments[1], "double", n * k + choose(n, 2))
start <- matrix(numbers[seq_len(n * k)], n, k, byrow = TRUE)
d <- structure(numbers[-seq_len(n * k)], Size = n, class = "dist")
invisible(vegan::monoMDS(dist(1:9), k = 1))
seconds <- c()
while (sum(seconds) < 1) {
  begin <- Sys.time()
  fit <- vegan::monoMDS(d, start, k, weakties = arguments[4] == "primary")
  seconds <- c(seconds, as.numeric(Sys.time() - begin, units = "secs"))
}
writeBin(c(median(seconds), t(fit$points)), arguments[1])
"""
META_MDS = """
table <- read.csv(commandArgs(TRUE)[1], row.names = 1)
invisible(vegan::metaMDS(table, trace = 0))
runs <- sapply(1:9, function(seed) {
  set.seed(seed)
  begin <- Sys.time()
  fit <- vegan::metaMDS(table, trace = 0)
  c(as.numeric(Sys.time() - begin, units = "secs"), fit$stress)
})
cat(apply(runs, 1, median))
"""
# The transforms are those that metaMDS picks for each table.
TABLES = {
    "dune, 20 sites x 30 species": ("dune.csv", []),
    "BCI, 50 plots x 225 species": ("bci.csv", ["sqrt", "wisconsin"]),
}


@dataclass(frozen=True)
class Job:
    scale: str
    n: int
    dimensions: int = 2
    noise: float = 0.2  # standard deviation of the log of each dissimilarity
    levels: int = 0  # round to this many values
    ties: str = "primary"
    missing: float = 0.0
    weighted: bool = False

    def __str__(self):
        parts = [self.scale, f"{self.n:,} objects", f"{self.dimensions}-D"]
        parts += [f"noise {self.noise}"]
        parts += [f"{self.levels} levels, {self.ties} ties"] * bool(self.levels)
        parts += [f"{self.missing:.0%} missing"] * bool(self.missing)
        return ", ".join(parts + ["weighted"] * self.weighted)

    def data(self):
        """Return the dissimilarities and weights, built with few temporaries."""
        rng = np.random.default_rng(self.n)
        d = pdist(rng.normal(size=(self.n, self.dimensions)))
        d *= rng.lognormal(sigma=self.noise, size=len(d))
        if self.levels:
            d = np.ceil(self.levels * np.minimum(d / np.quantile(d, 0.99), 1))
        if self.missing:
            d[rng.random(len(d)) < self.missing] = np.nan
        return squareform(d), squareform(1 / d) if self.weighted else None

    def stress(self, D, weights, points):
        delta = squareform(D, checks=False)
        known = ~np.isnan(delta)
        w = np.ones(len(delta)) if weights is None else squareform(weights)
        delta, w, d = delta[known], w[known], pdist(points)[known]
        if self.scale == "ratio":
            fit = delta * (w @ (d * delta)) / (w @ delta**2)
        elif self.ties == "secondary":
            _, tie = np.unique(delta, return_inverse=True)
            mass = np.bincount(tie, w)
            fit = isotonic_regression(np.bincount(tie, w * d) / mass, weights=mass).x
            fit = fit[tie]
        else:
            order = np.lexsort([d, delta]) if self.levels else np.argsort(delta)
            d, w = d[order], w[order]
            fit = isotonic_regression(d, weights=w).x
        return float(np.sqrt(w @ (d - fit) ** 2 / (w @ d**2)))


def ours(job):
    from cvms import SMACOF

    def fit(D, weights):
        model = SMACOF(job.dimensions, scale=job.scale, ties=job.ties)
        return partial(job.stress, D, weights, model.fit_transform(D, weights=weights))

    fit(*replace(job, n=min(job.n, 300)).data())
    return partial(fit, *job.data())


def scikit_learn(job):
    from sklearn.manifold import MDS

    D, _ = job.data()
    model = MDS(
        job.dimensions,
        metric_mds=job.scale == "ratio",
        metric="precomputed",
        init="classical_mds",
        n_init=1,
    )
    return lambda: partial(job.stress, D, None, model.fit(D).embedding_)


def mono_mds(job):
    from scipy.sparse.linalg import eigsh

    D, _ = job.data()
    B = -0.5 * np.where(np.isnan(D), np.nanmean(D), D) ** 2
    B -= B.mean(axis=0)
    B -= B.mean(axis=1, keepdims=True)
    roots, vectors = eigsh(B, job.dimensions, which="LA", v0=D[0] > 0)
    numbers = np.append(vectors * np.sqrt(roots), squareform(D, checks=False))

    def run():
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "numbers")
            numbers.tofile(file)
            arguments = map(str, [file, job.n, job.dimensions, job.ties])
            subprocess.run(["Rscript", "-e", MONO_MDS, *arguments], check=True)
            seconds, *points = np.fromfile(file)
        return Measurement(
            seconds, job.stress(D, None, np.reshape(points, (job.n, -1)))
        )

    return run


def from_table(name, transforms):
    import pandas as pd

    from cvms import SMACOF, weighted_averages
    from cvms.proximity import rescale

    table = pd.read_csv(shared_folder() / "data/proximity" / name, index_col=0)

    def run():
        amounts = rescale(table, transforms) if transforms else table
        model = SMACOF(scale="ordinal", metric="braycurtis").fit(amounts)
        weighted_averages(model, amounts, expand=True)
        return model.stress_

    run()
    return run


def meta_mds(name):
    command = ["Rscript", "-e", META_MDS, shared_folder() / "data/proximity" / name]
    return lambda: Measurement(*map(float, subprocess.check_output(command).split()))


@cache
def has_vegan():
    found = ["Rscript", "-e", "quit(status = !nzchar(system.file(package = 'vegan')))"]
    return bool(shutil.which("Rscript")) and not subprocess.run(found).returncode


def case(group, job):
    peers = {}
    if job.n <= 3000 and not job.weighted:
        if not job.missing:
            peers["scikit-learn"] = partial(scikit_learn, job)
        if job.scale == "ordinal" and has_vegan():
            peers["monoMDS"] = partial(mono_mds, job)
    return Case(
        group, str(job), partial(ours, job), peers, "stress-1", large=job.n > 1000
    )


GROUPS = {
    "Ratio SMACOF": [
        *(Job("ratio", n) for n in (100, 500, 1000, 3000)),
        Job("ratio", 500, noise=0.05),
        Job("ratio", 500, noise=0.5),
        Job("ratio", 500, dimensions=3),
        Job("ratio", 1000, dimensions=5),
    ],
    "Ordinal SMACOF": [
        *(Job("ordinal", n) for n in (100, 500, 1000, 2000)),
        Job("ordinal", 500, noise=0.05),
        Job("ordinal", 500, noise=0.5),
        Job("ordinal", 500, dimensions=5),
        Job("ordinal", 500, levels=7),
        Job("ordinal", 500, levels=7, ties="secondary"),
        Job("ordinal", 500, dimensions=3, levels=1000),
    ],
    "SMACOF with missing cells or weights": [
        Job("ordinal", 200, missing=0.2),
        Job("ordinal", 1000, missing=0.2),
        Job("ordinal", 1000, weighted=True),
        Job("ratio", 1000, missing=0.2),
        Job("ratio", 1000, weighted=True),
    ],
    "SMACOF at ten times the objects": [
        Job("ratio", 10_000),
        Job("ordinal", 10_000),
    ],
}
CASES = [case(group, job) for group, jobs in GROUPS.items() for job in jobs]
CASES += [
    Case(
        "From a table of species to a map, with restarts",
        title,
        partial(from_table, name, transforms),
        {"metaMDS": partial(meta_mds, name)} if has_vegan() else {},
        "stress-1",
    )
    for title, (name, transforms) in TABLES.items()
    if "CVMS_SHARED" in os.environ
]
