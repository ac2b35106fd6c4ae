"""How often the default validator finds the true number of dimensions."""

from collections import Counter

import numpy as np

from benchmarks.harness import markdown
from benchmarks.judgements import NO_MAPS, factors, simulate
from cvms import OrderHypothesisValidator

SEED = 2718  # no rule or constant was chosen on runs from this seed

# Ratings, subjects, objects and noise.
SMALL = [
    *(("linear", 1, n, 0.3) for n in (10, 12, 15, 20)),
    *(("linear", 1, n, 0.6) for n in (15, 30)),
    ("linear", 10, 10, 0.7),
    ("saturating", 1, 12, 0.15),
    ("saturating", 1, 20, 0.3),
    ("saturating", 10, 15, 0.7),
    ("saturating", 10, 20, 0.3),
    ("1 to 7", 1, 12, 0.3),
    ("1 to 7", 1, 20, 0.3),
    ("1 to 7", 3, 12, 0.5),
]
LARGER = [
    ("linear", 10, 20, 0.7),
    ("linear", 1, 30, 0.3),
    ("saturating", 10, 20, 0.7),
    ("linear", 3, 20, 0.3),
    ("linear", 2, 20, 0.3),
]
BENDS = "logarithmic", "exponential", "S-shaped", "power 1.5"
UNSEEN = [
    *((ratings, 3, 16, 0.3) for ratings in BENDS),
    *(("linear", 3, 16, 0.3, cloud) for cloud in ("uniform", "skewed", "unequal axes")),
]
METHOD = """\
All data are simulated, and the validator's constants were chosen on other seeds.
Points are standard normal. A rating is a distance `d` plus normal noise (linear),
`4 tanh(d/2)` plus noise (saturating), or the first rounded to seven levels, with 7
at the 90th percentile of `d`. "Right" is about the chosen map. "Covered" means that
`dimensions_` holds the truth, and "width" is how many dimensions it holds, an open
range counting up to 6.

### Small matrices

{runs} runs in each true dimension: 1, 2 and 3, and 4 from 20 objects up."""
LARGER_TEXT = "### Easier data\n\n{runs} runs in 2 dimensions and {runs} in 3."
UNSEEN_TEXT = """\
### Other bends and clouds

{runs} runs in each of 1, 2 and 3 dimensions, of kinds on which nothing was chosen;
see `benchmarks/judgements.py`. With unequal axes, each is 0.75 times as long as the
last."""
NO_MAP_TEXT = """\
### Data that are no map of few dimensions

{runs} runs each of 12, 20 and 30 objects, in one matrix. The noise is 0.3."""
FEATURES_TEXT = """\
### The number of factors in features

{runs} runs with each of 1, 2 and 3 factors, with standard normal loadings. Unequal
noise is 0.3 to 2 times the figure shown, by column."""


def validate(X, seed, **options):
    # Few permutations: they decide only whether there is any structure.
    options |= {"n_permutations": 39, "refit": False, "random_state": seed}
    return OrderHypothesisValidator(**options).fit(X)


def trials(setting, key, truths, runs):
    """Return a row for each run: the truth, the choice, and the range's two ends."""
    ratings, n_subjects, n_objects, noise, *cloud = setting
    rows = []
    for true in truths:
        for i in range(runs):
            rng = np.random.default_rng([SEED, *key, true, i])
            X = simulate(rng, n_objects, n_subjects, noise, true, ratings, *cloud)
            found = validate(X, i)
            low, high = found.dimensions_ or (np.nan, np.nan)
            rows.append((true, found.best_params_["n_components"], low, high or 6))
    return np.array(rows)


def figures(rows):
    true, chosen, low, high = rows.T
    right = chosen == true
    shares = [right, *(right[true == k] for k in (1, 2, 3, 4)), chosen > true]
    shares.append((low <= true) & (true <= high))
    cells = [f"{share.mean():.0%}" if len(share) else "" for share in shares]
    return [*cells, f"{np.nanmean(high - low + 1):.1f}"]


def dimension_table(settings, part, truths, runs):
    found = [trials(s, (part, i), truths(s), runs) for i, s in enumerate(settings)]
    rows = [
        [", ".join([s[0], *s[4:]]), *s[1:4], *figures(each)]
        for s, each in zip(settings, found, strict=True)
    ]
    true, chosen, *_ = everything = np.vstack(found).T
    total = figures(everything.T)
    total[0], total[5] = (f"{s.mean():.1%}" for s in (chosen == true, chosen > true))
    header = ["ratings", "subjects", "objects", "noise", "right"]
    header += ["if 1", "if 2", "if 3", "if 4", "too many", "covered", "width"]
    return markdown(header, [*rows, ["all", "", "", "", *total]])


def verdict(validator):
    if validator.dimensions_ is None:
        return validator.structure_
    low, high = validator.dimensions_
    return "one dimension named" if low == high else "a range"


def no_map_table(runs):
    kinds = ["remoteness", "tree", "none", "a range", "one dimension named"]
    rows = []
    for number, (name, make) in enumerate(NO_MAPS.items()):
        found = Counter(
            verdict(
                validate(make(np.random.default_rng([SEED, 3, number, n, i]), n), i)
            )
            for n in (12, 20, 30)
            for i in range(runs)
        )
        rows.append([name, *(f"{found[kind] / found.total():.0%}" for kind in kinds)])
    return markdown(["data", *kinds], rows)


def factor_table(runs):
    rows = []
    for n, p, noise in [(40, 10, 0.5), (100, 10, 0.7), (300, 20, 1.0)]:
        right = np.zeros((2, 3, runs))
        for unequal, k, i in np.ndindex(right.shape):
            rng = np.random.default_rng([SEED, 4, n, unequal, k, i])
            spread = noise * rng.uniform(0.3, 2, p) if unequal else noise
            found = validate(factors(rng, n, p, spread, k + 1), i, input="features")
            right[unequal, k, i] = found.dimensions_ == (k + 1, k + 1)
        rows.append([n, p, noise, *(f"{each.mean():.0%}" for each in right)])
    return markdown(["rows", "columns", "noise", "right", "with unequal noise"], rows)


def run(quick=False):
    runs, fewer = (2, 2) if quick else (20, 10)
    parts = [
        METHOD.format(runs=runs),
        dimension_table(SMALL, 0, lambda s: range(1, 5 if s[2] >= 20 else 4), runs),
        LARGER_TEXT.format(runs=runs),
        dimension_table(LARGER, 1, lambda s: (2, 3), runs),
        UNSEEN_TEXT.format(runs=fewer),
        dimension_table(UNSEEN, 2, lambda s: (1, 2, 3), fewer),
        NO_MAP_TEXT.format(runs=fewer),
        no_map_table(fewer),
        FEATURES_TEXT.format(runs=fewer),
        factor_table(fewer),
    ]
    return "\n\n".join(parts)
