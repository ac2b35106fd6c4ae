"""How often the default validator finds the true number of dimensions."""

from collections import Counter

import numpy as np

from benchmarks.harness import markdown
from benchmarks.judgements import helm, simulate
from cvms import Best, OrderHypothesisValidator, Significance
from cvms.strategies import Plan

# Objects, subjects, noise, and whether ratings saturate.
SETTINGS = [
    (20, 10, 0.7, False),
    (30, 1, 0.3, False),
    (20, 10, 0.3, True),
    (20, 10, 0.7, True),
    (20, 3, 0.3, False),
    (20, 2, 0.3, False),
    (10, 10, 0.7, False),
    (20, 1, 0.3, False),
    (10, 1, 0.3, False),
]
METHOD = """\
Simulated standard normal points, {runs} runs in 2 dimensions and {runs} in 3, with
normal noise added to each distance `d`, or to the saturating rating `4 tanh(d/2)`. The
last four columns choose again from the same fits, and count both dimensions: the plain
significance rule with and without the corrected t-test, the best mean, and ratio maps
alone."""


def validate(X, seed, groups=None):
    # Permutations give the p-value, and have no part in the choice.
    validator = OrderHypothesisValidator(n_permutations=1, random_state=seed)
    return validator.fit(X, groups=groups)


def choices(validator):
    """Return the dimension that the default picks, then those of four other rules."""
    table = validator.selection_.tiers.table
    ratio = np.array([params["scale"] == "ratio" for params in table.params])
    others = [
        Plan(Significance(corrected=True)).choose(table),
        Plan(Significance(corrected=False)).choose(table),
        Plan(Best()).choose(table),
        Plan(Significance(corrected=validator.selection_.corrected)).choose(
            table, ratio
        ),
    ]
    return [table.complexity[each.index] for each in [validator.selection_, *others]]


def row(number, runs):
    n_objects, n_subjects, noise, saturating = SETTINGS[number]
    errors = np.empty((2, runs, 5))  # (true dimension, run, rule)
    for true in (2, 3):
        for i in range(runs):
            rng = np.random.default_rng([number, true, i])
            X = simulate(rng, n_objects, n_subjects, noise, true, saturating)
            errors[true - 2, i] = np.subtract(choices(validate(X, i)), true)
    right, default = errors == 0, errors[..., 0]
    shares = [default == 0, *right[..., 0], default < 0, default > 0, *right.T[1:]]
    scale = "saturating" if saturating else "linear"
    return [n_objects, n_subjects, noise, scale, *(f"{s.mean():.0%}" for s in shares)]


def run(quick=False):
    runs, seeds = (5, 5) if quick else (200, 100)
    header = ["objects", "subjects", "noise", "ratings", "right", "if 2", "if 3"]
    header += [
        "too few",
        "too many",
        "corrected",
        "uncorrected",
        "best mean",
        "ratio only",
    ]
    table = markdown(header, [row(number, runs) for number in range(len(SETTINGS))])
    frame, people = helm()
    found = Counter(
        validate(frame, s, people).embedding_.shape[1] for s in range(seeds)
    )
    real = (
        f"On Helm's (1959) colours, with each person's repeats kept together, it picks "
        f"2 dimensions\nwith {found[2]} of {seeds} seeds."
    )
    return "\n\n".join([METHOD.format(runs=runs), table, real])
