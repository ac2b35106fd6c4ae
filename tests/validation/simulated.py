"""Simulated data with a known map."""

import numpy as np
from scipy.spatial.distance import pdist, squareform


def judgements(points, n_subjects, noise, seed=0):
    distances = pdist(points)
    rng = np.random.default_rng(seed)
    noisy = abs(rng.normal(distances, noise, (n_subjects, len(distances))))
    return np.array([squareform(row) for row in noisy])


def cloud(n_objects, n_dimensions=2, seed=0):
    return np.random.default_rng([seed, 1]).normal(size=(n_objects, n_dimensions))


def subjects(n_objects=15, n_subjects=6, noise=0.3, n_dimensions=2, seed=0):
    return judgements(cloud(n_objects, n_dimensions, seed), n_subjects, noise, seed)


def features(n_objects=40, seed=0):
    rng = np.random.default_rng(seed)
    signal = cloud(n_objects, 2, seed) @ rng.normal(size=(2, 6))
    return rng.normal(signal, 0.2)


TABLE = np.array([[90, 30, 10, 25], [40, 80, 30, 10], [10, 20, 70, 45]])
INPUTS = {
    "subjects": ("dissimilarity", subjects()),
    "pairs": ("dissimilarity", subjects()[0]),
    "counts": ("counts", TABLE),
    "features": ("features", features()),
}
