"""How often ellipses cover the truth, and outside variables raise false alarms."""

from functools import partial

import numpy as np
from scipy.spatial.distance import pdist

from benchmarks.harness import markdown
from cvms import INDSCAL, SMACOF, MapBootstrap, fit_variables
from cvms.scaling import match

METHOD = """\
All data are simulated. Coverage is the share of true points inside their 95% ellipses,
over {runs} runs of 100 resamples, after matching the true map to the fitted one. Raters
add normal noise (sd 0.4) to the distances among standard normal points, and round
negative values up to 0. Features are noisy linear functions of such points.
Species are Poisson counts with Gaussian responses to two gradients; their true map is
that of 2,000 species from the same pool."""
ALARMS = """\
False alarms of `fit_variables` at the 5% level, in {runs:,} runs of 199 permutations
with variables that have nothing to do with a skewed map:"""


def raters(rng, n, count, stretch=0.0):
    points = rng.normal(size=(n, 2))
    own = (pdist(points * rng.lognormal(0, stretch, 2)) for _ in range(count))
    return [rng.normal(each, 0.4).clip(0) for each in own], points


def features(rng, n, count):
    points = rng.normal(size=(n, 2))
    return rng.normal(points @ rng.normal(size=(2, count)), 0.5), points


def species(rng, n, count):
    sites = rng.uniform(-1, 1, (n, 1, 2))
    gaps = np.square(sites - rng.uniform(-1.5, 1.5, (2000, 2))).sum(axis=2)
    pool = rng.poisson(rng.lognormal(1.5, 0.5, 2000) * np.exp(-gaps))
    return pool[:, :count], SMACOF(scale="ordinal", metric="bray").fit_transform(pool)


SETTINGS = {
    "ratio, 12 objects, 6 raters": (SMACOF(), partial(raters, n=12, count=6)),
    "ratio, 12 objects, 15 raters": (SMACOF(), partial(raters, n=12, count=15)),
    "ratio, 25 objects, 40 raters": (SMACOF(), partial(raters, n=25, count=40)),
    "ordinal, 15 objects, 15 raters": (
        SMACOF(scale="ordinal"),
        partial(raters, n=15, count=15),
    ),
    "INDSCAL, 12 objects, 10 raters who stretch the axes": (
        INDSCAL(),
        partial(raters, n=12, count=10, stretch=0.2),
    ),
    "Euclidean, 20 objects, 30 features": (
        SMACOF(metric="euclidean"),
        partial(features, n=20, count=30),
    ),
    "ordinal Bray-Curtis, 20 sites, 40 species": (
        SMACOF(scale="ordinal", metric="bray"),
        partial(species, n=20, count=40),
    ),
}


def coverage(model, simulate, seed):
    data, truth = simulate(np.random.default_rng(seed))
    fitted = MapBootstrap(model, n_resamples=100, random_state=seed).fit(data)
    errors = (match(fitted.embedding_, truth) - fitted.embedding_)[:, :, None]
    return np.mean(errors.mT @ np.linalg.solve(fitted.ellipses(), errors) <= 1)


def false_alarms(n, runs):
    """Return the shares for a normal and a skewed number, and for a category."""
    rng, pvalues = np.random.default_rng(n), []
    for seed in range(runs // 20):
        known = {f"a{k}": rng.normal(size=n) for k in range(20)}
        known |= {f"b{k}": rng.lognormal(0, 1.5, n) for k in range(20)}
        known |= {f"c{k}": rng.choice([*"aaabbc"], n) for k in range(20)}
        points = rng.exponential(size=(n, 2))
        fit = fit_variables(points, known, n_permutations=199, random_state=seed)
        pvalues.append(fit.table["pvalue"].to_numpy().reshape(3, 20))
    return np.mean(np.hstack(pvalues) <= 0.05, axis=1)


def run(quick=False):
    runs, tests = (4, 200) if quick else (40, 2000)
    covered = []
    for name, setting in SETTINGS.items():
        shares = [coverage(*setting, seed) for seed in range(runs)]
        error = np.std(shares, ddof=1) / runs**0.5
        covered.append([name, f"{np.mean(shares):.1%}", f"{error:.1%}"])
    alarms = [[n, *map("{:.1%}".format, false_alarms(n, tests))] for n in (12, 60)]
    return "\n\n".join(
        [
            METHOD.format(runs=runs),
            markdown(["map", "coverage", "standard error"], covered),
            ALARMS.format(runs=tests),
            markdown(["objects", "normal", "log-normal", "3 uneven levels"], alarms),
        ]
    )
