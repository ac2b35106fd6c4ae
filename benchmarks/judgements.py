"""Data for the validator's benchmarks: simulated judgements, and Helm's real ones."""

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist, squareform

from benchmarks.harness import shared_folder


def judge(rng, points, n_subjects, noise, saturating=False):
    """Simulate each subject's matrix: the distances, plus normal noise."""
    truth = 4 * np.tanh(pdist(points) / 2) if saturating else pdist(points)
    return stack(abs(rng.normal(truth, noise, (n_subjects, len(truth)))))


def stack(rows):
    return np.array([squareform(row) for row in rows])


def simulate(rng, n_objects, n_subjects, noise, n_dimensions=2, saturating=False):
    points = rng.normal(size=(n_objects, n_dimensions))
    return judge(rng, points, n_subjects, noise, saturating)


def factors(rng, n_objects, n_features, noise):
    """Simulate features with two common factors."""
    signal = rng.normal(size=(n_objects, 2)) @ rng.normal(size=(2, n_features))
    return rng.normal(signal, noise)


def helm():
    """Return Helm's (1959) long frame, and the person behind each matrix."""
    frame = pd.read_csv(shared_folder() / "data/proximity/helm_colours.csv")
    return frame, [name.rstrip("ab") for name in frame["subject"].unique()]
