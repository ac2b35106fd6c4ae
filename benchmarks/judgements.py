"""Data for the validator's benchmarks: simulated judgements, and real ones."""

from functools import cache

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import cophenet, linkage
from scipy.spatial.distance import pdist, squareform

from benchmarks.harness import shared_folder
from cvms.proximity import symmetrize


def _rounded(d, e):
    return np.clip(np.round((d + e) * 7 / np.quantile(d, 0.9)), 1, 7)


# How a rating follows from a distance d and normal noise e.
RATINGS = {
    "linear": lambda d, e: abs(d + e),
    "saturating": lambda d, e: abs(4 * np.tanh(d / 2) + e),
    "1 to 7": _rounded,
    "logarithmic": lambda d, e: abs(2 * np.log1p(d) + e),
    "exponential": lambda d, e: abs(4 * (1 - np.exp(-d / 2)) + e),
    "S-shaped": lambda d, e: abs(4 * (1 - np.exp(-d * d / 5)) + e),
    "power 1.5": lambda d, e: abs(d + e) ** 1.5,
}


def _standardized(points):
    return (points - points.mean(axis=0)) / points.std(axis=0)


CLOUDS = {
    "normal": lambda rng, n, k: rng.normal(size=(n, k)),
    "uniform": lambda rng, n, k: rng.uniform(-(3**0.5), 3**0.5, (n, k)),
    "skewed": lambda rng, n, k: _standardized(rng.exponential(size=(n, k))),
    "unequal axes": lambda rng, n, k: (
        rng.normal(size=(n, k)) * 1.3 * 0.75 ** np.arange(k)
    ),
}


def judge(rng, points, n_subjects, noise, ratings="linear"):
    """Simulate each subject's matrix."""
    d = pdist(points)
    return stack(RATINGS[ratings](d, rng.normal(0, noise, (n_subjects, len(d)))))


def stack(rows):
    return np.array([squareform(row) for row in rows])


def simulate(
    rng, n_objects, n_subjects, noise, n_dimensions=2, ratings="linear", cloud="normal"
):
    points = CLOUDS[cloud](rng, n_objects, n_dimensions)
    return judge(rng, points, n_subjects, noise, ratings)


def factors(rng, n_objects, n_features, noise, n_factors=2):
    """Simulate features with common factors; `noise` may differ by column."""
    scores = rng.normal(size=(n_objects, n_factors))
    return rng.normal(scores @ rng.normal(size=(n_factors, n_features)), noise)


def _noisy(rng, values, noise):
    return abs(rng.normal(values, noise))


def _remoteness(rng, n):
    effects = rng.uniform(0.5, 2, n)
    return _noisy(rng, squareform(np.add.outer(effects, effects), checks=False), 0.3)


def _tree(rng, n):
    heights = cophenet(linkage(rng.random(n * (n - 1) // 2), "average"))
    levels = np.unique(heights, return_inverse=True)[1]
    return _noisy(rng, 1 + 3 * levels / levels.max(), 0.3)


def _clusters(rng, n):
    return _noisy(rng, 1 + 2 * np.sign(pdist(np.arange(n)[:, None] % 5)), 0.3)


# Matrices of n objects that have structure, but no map of few dimensions.
NO_MAPS = {
    "remoteness": _remoteness,
    "a tree": _tree,
    "five clusters": _clusters,
    "8 dimensions": lambda rng, n: simulate(rng, n, 1, 0.3, 8),
    "distances between rows of 20 noise columns": lambda rng, n: pdist(
        rng.normal(size=(n, 20))
    ),
}


@cache
def real(name, **options):
    file = shared_folder() / "data" / "proximity" / f"{name}.csv"
    return pd.read_csv(file, **{"index_col": 0} | options)


def brought(name, **options):
    file = shared_folder() / "data" / "maps" / f"{name}.csv"
    return pd.read_csv(file, **{"index_col": 0} | options)


def helm():
    """Return Helm's (1959) long frame, and the person behind each matrix."""
    frame = real("helm_colours", index_col=None)
    return frame, [name.rstrip("ab") for name in frame["subject"].unique()]


def real_matrices():
    """Return each real data set's matrices, their kind, and any groups."""
    piles = real("perfume_sorts").to_numpy().T
    brains = real("rsa92_hit", index_col=None).iloc[:, 2:]
    lone = {
        "US cities": "uscities",
        "European road distances": "eurodist",
        "facial expressions": "faceexp",
        "rectangles by width and height": "rectangles_width_height",
        "rectangles by size and shape": "rectangles_size_shape",
        "kinship terms": "kinship",
    }
    dissimilar = {name: (real(file), None) for name, file in lone.items()} | {
        "Helm's colours": helm(),
        "card sorts": (real("card_sorts", index_col=None), None),
        "perfume sorts": (1.0 * (piles[:, :, None] != piles[:, None]), None),
        "92 images in the brain": (stack(brains.to_numpy().T), np.arange(8) // 2),
        "dune meadows, Bray-Curtis": (pdist(real("dune"), "braycurtis"), None),
        "BCI forest, Bray-Curtis": (pdist(real("bci"), "braycurtis"), None),
    }
    similar = {
        "Ekman's colours": real("ekman_similarity"),
        "Wish's nations": real("wish_similarity"),
        "Morse signals": symmetrize(real("morse_confusions")),
    }
    return {name: (X, "dissimilarity", g) for name, (X, g) in dissimilar.items()} | {
        name: (X, "similarity", None) for name, X in similar.items()
    }
