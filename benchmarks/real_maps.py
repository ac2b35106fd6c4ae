"""The default validator's answers on real data, over several seeds."""

import re
from collections import Counter

import numpy as np
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA

from benchmarks.harness import markdown
from benchmarks.judgements import brought, real, real_matrices
from cvms import OrderHypothesisValidator
from cvms.datasets import load_fisher
from cvms.proximity import symmetrize

# What the literature says; a star marks what is quoted from memory.
USUAL = {
    "US cities": 2,
    "European road distances": 2,
    "facial expressions": "2 or 3",
    "rectangles by width and height": 2,
    "rectangles by size and shape": 2,
    "kinship terms": "3, or a tree*",
    "Helm's colours": 2,
    "dune meadows, Bray-Curtis": 2,
    "Ekman's colours": 2,
    "Wish's nations": "2 or 3",
    "Morse signals": 2,
}
METHOD = """\
Each data set is validated with {seeds} seeds. The verdict is the commonest, with the
share of seeds that gave it; "p" is the largest, and the other figures are the first
seed's. "2-D keeps" is the share of the best held-out score (for a table, with or
without a map), and "stress" is the 2-D map's. The literature's number is often a matter
of what fits on a page, and a star marks one quoted from memory.
The data are those of R's smacof, vegan, ade4, psych,
SensoMineR and datasets packages, of rsatoolbox and of scikit-learn."""
SUMMARY = """\
Over the {count} rows, the commonest verdict came from {share:.0%} of the seeds, and
the ranges of all seeds overlapped in {overlapping}. The default folds do not depend on
the seed, so only a p-value near 0.05 can change a verdict."""


def tables():
    """Return each further data set, the validator's options and the literature."""
    similar, counts = {"input": "similarity"}, {"input": "counts"}
    plain = {"input": "features"}
    bray, scaled = plain | {"metric": "bray"}, plain | {"rescale": "standardize"}
    hellinger = plain | {"rescale": "hellinger"}
    aravo, digits = brought("aravo_spe"), load_digits().data
    alpine = "snowmelt, then disturbance*"
    return {
        "8 intelligence tests": (brought("intelligence_cor"), similar, "a circle*"),
        "21 tests": (symmetrize(brought("guttman1965_cor")), similar, "a radex in 2*"),
        "13 work values": (brought("ew_west_cor"), similar, "a radex in 2*"),
        "54 organisational values": (brought("ocp_cor"), similar, "regions in 2"),
        "Thurstone's abilities": (brought("thurstone_cor"), similar, "3 clusters*"),
        "40 values, correlations": (brought("pvq40_raw").corr(), similar, "a circle*"),
        "40 values, people": (brought("pvq40_raw").dropna(), plain, ""),
        "Big Five, correlations": (brought("bfi_raw").corr(), similar, "5 or 6*"),
        "Big Five, people": (brought("bfi_raw").dropna(), plain, "5 or 6*"),
        "words in the news": (brought("canadanews_cooc"), similar, "a word map*"),
        "roads between capitals": (brought("capitales"), {}, 2),
        "stars": (brought("stardist"), {}, "exactly 2"),
        "breads": (brought("bread", index_col=None), {}, "five levels of salt"),
        "Doubs fish, Bray-Curtis": (brought("doubs_fish"), bray, "one gradient*"),
        "Doubs water, standardised": (brought("doubs_env"), scaled, 2),
        "Aravo plants, Hellinger": (aravo, hellinger, alpine),
        "Aravo plants, presences as counts": (1 * (aravo > 0), counts, alpine),
        "Aravo plots, standardised": (
            brought("aravo_env").select_dtypes("number"),
            scaled,
            "",
        ),
        "household tasks, as counts": (brought("housetasks"), counts, "2 hold 89%"),
        "eye and hair colours, as counts": (load_fisher(), counts, 2),
        "dune meadows, as counts": (real("dune"), counts, 2),
        "dune meadows, as features with Bray-Curtis": (real("dune"), bray, 2),
        "BCI forest, Hellinger": (real("bci"), hellinger, ""),
        "digits": (digits, plain, "ten clusters"),
        "digits after `PCA(30)`": (
            PCA(30, svd_solver="full").fit_transform(digits),
            plain,
            "ten clusters",
        ),
    }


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
    sets = {
        name: (X, {"input": kind}, USUAL.get(name, ""), groups)
        for name, (X, kind, groups) in real_matrices().items()
    } | {name: (*each, None) for name, each in tables().items()}
    rows, shares, overlapping = [], [], 0
    for name, (X, options, usual, groups) in sets.items():
        fits = [
            OrderHypothesisValidator(**options, random_state=seed).fit(X, groups=groups)
            for seed in seeds
        ]
        said, share = commonest(list(map(verdict, fits)))
        ranges = [fit.dimensions_ or (0, 0) for fit in fits]
        overlapping += max(r[0] for r in ranges) <= min(r[1] or 9 for r in ranges)
        shares.append(share)
        words = " ".join(fits[0].verdict_.split())
        picture = [re.search(x, words) for x in (r"keeps (\d+%)", r"-1 of ([\d.]+)")]
        rows.append(
            [
                name,
                len(fits[0].labels_),
                usual,
                f"{said} ({share:.0%})",
                f"{fits[0].best_score_:.2f}",
                f"{max(fit.pvalue_ for fit in fits):.3f}",
                *(found[1] if found else "" for found in picture),
                ", ".join(caution.kind for caution in fits[0].cautions_),
            ]
        )
    header = ["data", "objects", "the literature", "verdict", "score", "p"]
    table = markdown([*header, "2-D keeps", "stress", "cautions"], rows)
    summary = SUMMARY.format(
        count=len(shares), share=np.mean(shares), overlapping=overlapping
    )
    return "\n\n".join([METHOD.format(seeds=len(seeds)), table, summary])
