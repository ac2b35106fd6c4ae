"""How often the default p-values reject, without structure and with some."""

from functools import partial

import numpy as np

from benchmarks.harness import markdown
from benchmarks.judgements import factors, judge, real, simulate, stack
from cvms import OrderHypothesis, OrderHypothesisValidator, order_test

MARGINS = np.outer([0.13, 0.29, 0.33, 0.25], [0.27, 0.05, 0.40, 0.26, 0.02])
METHOD = """\
Each figure is the share of simulated runs with p at most 0.05, under default
settings: {runs:,} runs for false alarms, and a fifth as many for power.
A test at exactly its level would show 5%, give or take {error:.1%}. Points
are standard normal in two dimensions, and noise is a standard deviation. The structured
data are deliberately weak, so that the power is informative."""


def validated(kind, make, rng, metric="euclidean"):
    """Return the default validator's `pvalue_`, which needs none of its maps."""
    seed = int(rng.integers(2**31))
    validator = OrderHypothesisValidator(input=kind, metric=metric)
    return validator._design(make(rng)).pvalues(seed)[0]


def quirks(rng):
    return stack(abs(rng.normal(rng.uniform(1, 4, 105), 1, (6, 105))))


def unrelated(rng):
    return np.vstack([simulate(rng, 15, 1, 0.3) for _ in range(5)])


def dune(rng):
    return rng.permuted(real("dune").to_numpy(), axis=0)


def tested(method, likeness, rng):
    """Test a hypothesis whose points correlate with the true ones by `likeness`."""
    points, other = rng.normal(size=(2, 21, 2))
    guess = likeness * points + np.sqrt(1 - likeness**2) * other
    hypothesis = OrderHypothesis.from_configuration(guess)
    data = judge(rng, points, 10, 0.7)
    return order_test(hypothesis, data, method=method, random_state=rng).pvalue


def table(total, strength, rng):
    shares = MARGINS * np.exp(strength * np.outer(np.arange(4) - 1.5, np.arange(5) - 2))
    return rng.multinomial(total, shares.ravel() / shares.sum()).reshape(4, 5)


def proximities(make):
    return partial(validated, "dissimilarity", make)


def counts(total, strength):
    return partial(validated, "counts", partial(table, total, strength))


def features(make, **options):
    return partial(validated, "features", make, **options)


# Data, then without structure, then with; each of those a description and a p-value.
SETTINGS = [
    (
        "20 objects x 10 subjects",
        ("uniform noise", proximities(lambda rng: stack(rng.random((10, 190))))),
        ("a map, noise 2", proximities(lambda rng: simulate(rng, 20, 10, 2.0))),
    ),
    (
        "15 objects x 6 subjects",
        ("agreement on single pairs only", proximities(quirks)),
        ("a map, noise 2", proximities(lambda rng: simulate(rng, 15, 6, 2.0))),
    ),
    (
        "15 objects x 5 subjects",
        ("an unrelated map for each", proximities(unrelated)),
        ("a map, noise 1.5", proximities(lambda rng: simulate(rng, 15, 5, 1.5))),
    ),
    (
        "one matrix of 12 objects",
        ("ratings from 1 to 7", proximities(lambda rng: rng.integers(1, 8, 66))),
        ("a map, noise 0.8", proximities(lambda rng: simulate(rng, 12, 1, 0.8))),
    ),
    (
        "one matrix of 30 objects",
        ("lognormal noise", proximities(lambda rng: rng.lognormal(size=435))),
        ("a map, noise 1", proximities(lambda rng: simulate(rng, 30, 1, 1.0))),
    ),
    (
        "100 objects x 6 features",
        (
            "independent columns of unequal spread",
            features(lambda rng: rng.normal(size=(100, 6)) * [4, 2, 1, 1, 1, 1]),
        ),
        ("two factors, noise 0.7", features(lambda rng: factors(rng, 100, 6, 0.7))),
    ),
    (
        "20 sites x 30 species, Bray-Curtis",
        ("the dune meadows, each column shuffled", features(dune, metric="braycurtis")),
        ("the dune meadows", features(lambda rng: real("dune"), metric="braycurtis")),
    ),
    (
        "4 x 5 table of 5,000",
        ("no association", counts(5000, 0)),
        ("log odds ratios of 0.05", counts(5000, 0.05)),
    ),
    (
        "4 x 5 table of 200",
        ("no association", counts(200, 0)),
        ("log odds ratios of 0.3", counts(200, 0.3)),
    ),
    *(
        (
            f"{name}, 21 objects x 10 subjects",
            ("a map, and an unrelated hypothesis", partial(tested, method, 0)),
            ("its points correlate 0.7 with the map's", partial(tested, method, 0.7)),
        )
        for name, method in [
            ("`order_test`", "permutation"),
            ('`order_test(method="beta")` (not the default)', "beta"),
        ]
    ),
]


def run(quick=False):
    runs, rows = 20 if quick else 1000, []
    for number, (data, *sides) in enumerate(SETTINGS):
        row = [data]
        for side, (description, pvalue) in enumerate(sides):
            count = runs // 5 if side else runs
            rngs = (np.random.default_rng([number, side, i]) for i in range(count))
            row += [description, f"{np.mean([pvalue(r) <= 0.05 for r in rngs]):.1%}"]
        rows.append(row)
    header = ["data", "null", "false alarms", "structure", "power"]
    method = METHOD.format(runs=runs, error=np.sqrt(0.05 * 0.95 / runs))
    return f"{method}\n\n{markdown(header, rows)}"
