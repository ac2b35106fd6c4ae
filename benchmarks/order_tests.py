"""How often the tests of ordered means and between hypotheses reject."""

from functools import partial

import numpy as np
from scipy.spatial.distance import pdist

from benchmarks.harness import markdown
from cvms import (
    OrderHypothesis,
    OrderHypothesisValidator,
    compare_hypotheses,
    ordered_means_test,
)

SIZES = [4, 10, 6, 12, 5]
METHOD = """\
Each figure is the share of simulated runs with p at most 0.05: {runs:,} runs for false
alarms, and a fifth as many for power. A test at exactly its level would show 5%, give
or take {error:.1%}.

- **Means.** Five groups of 4 to 12 standard normal values. For power, the means follow
  the order and span one standard deviation.
- **Hypotheses.** Each of two is the distances of its own random points in a plane, and
  the data are their sum plus noise with a standard deviation of 1. People who differ
  have lognormal weights on the two (0.3). For power, the first counts 1.5 times.
  A binary one puts the objects in two equal groups, 2 apart.
  Between two hypotheses that both explain nothing, the test is cautious.
- **Tables.** 60 rows of 6 independent lognormal columns, with the `rescale` shown.
  For power, half of the columns share a factor."""


def means(shape, rng, effect, **options):
    shifted = zip(np.multiply(shape, effect), SIZES, strict=True)
    samples = [rng.normal(mean, size=n) for mean, n in shifted]
    return ordered_means_test(*samples, **options).pvalue


def between(n, people, differ, rng, effect, *, sessions=1, share=1, binary=False):
    points = rng.normal(size=(2, n, 2))
    if binary:
        points = 2.0 * (points[..., :1].argsort(axis=1) % 2)
    weights = rng.lognormal(0, differ, (people, 2)) * [share + effect / 2, share]
    own = (weights @ [pdist(each) for each in points]).repeat(sessions, axis=0)
    theories = dict(enumerate(map(OrderHypothesis.from_configuration, points)))
    groups = np.arange(people).repeat(sessions) if sessions > 1 else None
    data = list(rng.normal(own))
    found = compare_hypotheses(theories, data, groups=groups, n_permutations=1)
    return found.pvalues[0][1]


def rescaled(method, rng, effect):
    factor = effect * rng.normal(size=(60, 1)) * [1, 1, 1, 0, 0, 0]
    table = rng.lognormal(factor)
    validator = OrderHypothesisValidator(input="features", rescale=method)
    return validator._design(table).pvalues(int(rng.integers(2**31)))[0]


HILL = [0, 0.5, 1, 0.5, 0]
SETTINGS = {
    "means, decreasing": partial(means, np.linspace(1, 0, 5), order="decreasing"),
    "means, umbrella with a known peak": partial(means, HILL, order="umbrella", peak=2),
    "means, umbrella with any peak": partial(means, HILL, order="umbrella"),
    "means, tree": partial(means, [0, 1, 1, 1, 1], order="tree"),
    "hypotheses, one matrix of 12 objects": partial(between, 12, 1, 0),
    "hypotheses, one matrix of 40 objects": partial(between, 40, 1, 0),
    "hypotheses, 20 objects x 10 people alike": partial(between, 20, 10, 0),
    "hypotheses, 20 objects x 10 people who differ": partial(between, 20, 10, 0.3),
    "hypotheses, 92 objects x 4 people who differ x 2 sessions": partial(
        between, 92, 4, 0.3, sessions=2
    ),
    "hypotheses that explain nothing, 20 objects x 10 people": partial(
        between, 20, 10, 0, share=0
    ),
    "table, Hellinger": partial(rescaled, "hellinger"),
    "table, Wisconsin": partial(rescaled, "wisconsin"),
    **{
        f"binary hypotheses, {n} objects x {people}": partial(
            between, n, people, 0, binary=True
        )
        for n, people in [(12, 1), (30, 1), (16, 6)]
    },
}


def run(quick=False):
    runs, rows = 20 if quick else 1000, []
    for number, (name, pvalue) in enumerate(SETTINGS.items()):
        rows.append([name])
        for effect, count in enumerate([runs, runs // 5]):
            rngs = (np.random.default_rng([number, effect, i]) for i in range(count))
            rows[-1].append(f"{np.mean([pvalue(r, effect) <= 0.05 for r in rngs]):.1%}")
    method = METHOD.format(runs=runs, error=np.sqrt(0.05 * 0.95 / runs))
    return f"{method}\n\n{markdown(['test', 'false alarms', 'power'], rows)}"
