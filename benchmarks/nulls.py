"""How often the validator claims a map in data that were computed or counted."""

from functools import partial

import numpy as np
from scipy.spatial.distance import pdist

from benchmarks.harness import markdown
from cvms import OrderHypothesisValidator

SEED = 31415  # no rule was chosen on this seed, nor on these sizes
ITEMS = (12, 17, 26, 45, 60)
TABLES = ((18, 24), (35, 40), (70, 12))
METHOD = """\
Each figure is the share of simulated runs whose `structure_` is "map", with 99
permutations: {runs} runs of noise and {fewer} with a weak structure, spread evenly over
the sizes. Matrices have 12, 17, 26, 45 or 60 objects, and tables are 18 x 24, 35 x 40
or 70 x 12. Species have lognormal abundances, and effort is lognormal with a standard
deviation of 0.8. Clumped counts are negative binomial with a size of 0.7. A weak
structure is one factor or gradient with normal loadings, whose standard deviation (on
the log scale, for amounts) is in the last column. "Or a tree" adds the runs in which
it was called one."""
GRADIENT = """\
Of {runs} species tables along one long gradient, {share:.0%} were given one dimension
or a "horseshoe" caution, by Bray-Curtis, by Hellinger or as counts. Of as many on two
gradients, {wrong:.0%} were."""


def people(rng, run, effect, n_people):
    n = ITEMS[run % len(ITEMS)]
    factor = rng.normal(size=(n, 1)) * rng.normal(size=n_people)
    return rng.normal(effect * factor)


def correlations(n_people, rng, run, effect):
    return np.corrcoef(people(rng, run, effect, n_people))


def distances(metric, n_columns, rng, run, effect):
    X = people(rng, run, effect, n_columns)
    if metric == "braycurtis":
        X = rng.poisson(2 * np.exp(X / 3))
    return pdist(X > 0.3 if metric == "jaccard" else X, metric)


def community(rng, run, effect, *, effort=0.8, level=1.0, clumped=False):
    n, p = TABLES[run % len(TABLES)]
    logs = effect * rng.normal(size=(n, 1)) * rng.normal(size=p)
    means = np.exp(logs + rng.normal(level, 1, p) + rng.normal(0, effort, (n, 1)))
    counts = rng.poisson(means * (rng.gamma(0.7, 1 / 0.7, (n, p)) if clumped else 1))
    return counts[counts.any(axis=1)]


def presences(rng, run, effect):
    return 1 * (community(rng, run, effect, level=-0.5) > 0)


def shares(rng, run, effect):
    n, p = TABLES[run % len(TABLES)]
    amounts = rng.lognormal(effect * rng.normal(size=(n, 1)) * rng.normal(size=p))
    return 100 * amounts / amounts.sum(axis=1, keepdims=True)


def shares_of_counts(rng, run, effect):
    counts = community(rng, run, effect)
    return 100 * counts / counts.sum(axis=1, keepdims=True)


FEATURES, COUNTS = {"input": "features"}, {"input": "counts"}
BRAY = FEATURES | {"metric": "braycurtis"}
clumps = partial(community, clumped=True)
# The data, the validator's options, and the size of a weak effect.
SETTINGS = {
    **{
        f"correlations over {n} people": (
            partial(correlations, n),
            {"input": "similarity"},
            effect,
        )
        for n, effect in [(25, 0.8), (200, 0.4)]
    },
    **{
        f"{metric} distances in {p} columns": (partial(distances, metric, p), {}, size)
        for metric, p, size in [
            ("euclidean", 9, 1.5),
            ("euclidean", 50, 0.6),
            ("cityblock", 25, 0.8),
            ("braycurtis", 35, 1.6),
            ("jaccard", 40, 1.2),
        ]
    },
    "unequal effort, Bray-Curtis": (community, BRAY, 0.4),
    **{
        f"unequal effort, `{step}`": (community, FEATURES | {"rescale": step}, 0.4)
        for step in ("standardize", "sqrt", "hellinger", "wisconsin")
    },
    "independent amounts as percentages": (shares, FEATURES, 0.5),
    "unequal effort, as percentages": (shares_of_counts, FEATURES, 0.4),
    "clumps and unequal effort, Bray-Curtis": (clumps, BRAY, 0.9),
    "clumps and unequal effort, as counts": (clumps, COUNTS, 0.9),
    "clumps, as counts": (partial(clumps, effort=0), COUNTS, 0.9),
    "presences and unequal effort, as counts": (presences, COUNTS, 1.2),
}


def validate(X, options, seed):
    settings = {"n_permutations": 99, "refit": False, "random_state": seed}
    return OrderHypothesisValidator(**options, **settings).fit(X)


def called_one_gradient(run, n_gradients):
    """Validate species with bell-shaped responses, whose ranges are short."""
    rng = np.random.default_rng([SEED, n_gradients, run])
    n, width = (25, 40, 64)[run // 3 % 3], rng.uniform(0.08, 0.2) * n_gradients
    sites, optima = rng.random((n, 1, n_gradients)), rng.random((45, n_gradients))
    X = rng.poisson(15 * np.exp(-np.square((sites - optima) / width).sum(axis=2) / 2))
    options = (BRAY, FEATURES | {"rescale": "hellinger"}, COUNTS)[run % 3]
    found = validate(X, options, run)
    return found.dimensions_ == (1, 1) or "horseshoe" in [
        caution.kind for caution in found.cautions_
    ]


def run(quick=False):
    runs, fewer = (15, 15) if quick else (300, 60)
    rows = []
    for number, (name, (make, options, weak)) in enumerate(SETTINGS.items()):
        rows.append([name])
        for effect, count in [(0, runs), (weak, fewer)]:
            seeds = ([SEED, number, count, i, effect > 0] for i in range(count))
            rngs = enumerate(map(np.random.default_rng, seeds))
            found = [validate(make(rng, i, effect), options, i) for i, rng in rngs]
            rows[-1].append(f"{np.mean([f.structure_ == 'map' for f in found]):.1%}")
        either = np.mean([f.structure_ in ("map", "tree") for f in found])
        rows[-1] += [f"{either:.1%}", weak]
    share, wrong = (
        np.mean([called_one_gradient(i, k) for i in range(fewer)]) for k in (1, 2)
    )
    return "\n\n".join(
        [
            METHOD.format(runs=runs, fewer=fewer),
            markdown(["data", "noise", "weak structure", "or a tree", "size"], rows),
            GRADIENT.format(share=share, wrong=wrong, runs=fewer),
        ]
    )
