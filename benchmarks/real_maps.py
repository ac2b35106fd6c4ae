"""The default validator's answers on real data, over several seeds."""

from collections import Counter

import numpy as np

from benchmarks.harness import markdown
from benchmarks.judgements import real, real_matrices
from cvms import OrderHypothesisValidator
from cvms.datasets import load_fisher

# The number of dimensions in which each is commonly drawn.
USUAL = {
    "US cities": 2,
    "European road distances": 2,
    "facial expressions": "2 or 3",
    "rectangles by width and height": 2,
    "rectangles by size and shape": 2,
    "kinship terms": 3,
    "Helm's colours": 2,
    "dune meadows, Bray-Curtis": 2,
    "Ekman's colours": 2,
    "Wish's nations": "2 or 3",
    "Morse signals": 2,
    "Fisher's eye and hair colours, as counts": 2,
    "dune meadows, as features with Bray-Curtis": 2,
}
METHOD = """\
Each data set is validated with {seeds} seeds. "Chosen" and "verdict" are the
commonest, with the share of seeds that gave them; the score is the median. "Usually
drawn in" is the custom, which is often a matter of what fits on a page. We differ
from it on the kinship terms, the Morse signals and the dune meadows, where further
dimensions predict held-out pairs better. The data are those of R's smacof, vegan,
SensoMineR and datasets packages, and of rsatoolbox."""
SUMMARY = """\
Over the {count} sets of matrices, the commonest number of dimensions came from
{share:.0%} of the seeds."""


def verdict(validator):
    if validator.dimensions_ is None:
        return validator.structure_
    low, high = validator.dimensions_
    if high is None:
        return f"{low} or more"
    return str(low) if low == high else f"{low} to {high}"


def commonest(values):
    value, count = Counter(values).most_common(1)[0]
    return value, count / len(values)


def run(quick=False):
    seeds = range(1000, 1002 if quick else 1012)
    matrices = real_matrices()
    sets = {name: (X, {"input": k}, g) for name, (X, k, g) in matrices.items()} | {
        "Fisher's eye and hair colours, as counts": (
            load_fisher(),
            {"input": "counts"},
            None,
        ),
        "dune meadows, as counts": (real("dune"), {"input": "counts"}, None),
        "dune meadows, as features with Bray-Curtis": (
            real("dune"),
            {"input": "features", "metric": "braycurtis"},
            None,
        ),
    }
    rows, shares = [], []
    for name, (X, options, groups) in sets.items():
        fits = [
            OrderHypothesisValidator(**options, random_state=seed).fit(X, groups=groups)
            for seed in seeds
        ]
        chosen = commonest([fit.embedding_.shape[1] for fit in fits])
        said = commonest(list(map(verdict, fits)))
        shares += [chosen[1]] * (name in matrices)
        rows.append(
            [
                name,
                len(fits[0].labels_),
                USUAL.get(name, ""),
                *("{} ({:.0%})".format(*each) for each in (chosen, said)),
                f"{np.median([fit.best_score_ for fit in fits]):.2f}",
                "" if fits[0].ceiling_ is None else f"{fits[0].ceiling_:.2f}",
                f"{max(fit.pvalue_ for fit in fits):.3f}",
            ]
        )
    header = ["data", "objects", "usually drawn in", "chosen", "verdict", "score"]
    table = markdown([*header, "ceiling", "largest p"], rows)
    summary = SUMMARY.format(count=len(shares), share=np.mean(shares))
    return "\n\n".join([METHOD.format(seeds=len(seeds)), table, summary])
