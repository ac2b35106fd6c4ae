"""Simulated data, and plain NumPy versions of what the kernels compute."""

import numpy as np
import pytest
from scipy.optimize import isotonic_regression
from scipy.spatial.distance import pdist, squareform
from sklearn.isotonic import IsotonicRegression

SCALES = {
    "ratio": {},
    "interval": {"scale": "interval"},
    "ordinal_primary": {"scale": "ordinal"},
    "ordinal_secondary": {"scale": "ordinal", "ties": "secondary"},
}
every_scale = pytest.mark.parametrize("scale", SCALES)


def simulate(n, dimensions=2, noise=0.15, seed=0, step=0.0, missing=0.0):
    """Return points and their noisy distances, rounded up to multiples of `step`."""
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(n, dimensions))
    d = pdist(points) * rng.lognormal(sigma=noise, size=n * (n - 1) // 2)
    d = np.ceil(d / step) * step if step else d
    d[rng.random(len(d)) < missing] = np.nan
    return points, squareform(d)


def regress(d, delta, w, scale):
    if scale == "ratio":
        return delta * (w @ (d * delta)) / (w @ delta**2)
    if scale == "interval":
        return np.polyval(np.polyfit(delta, d, 1, w=np.sqrt(w)), delta)
    if scale == "ordinal_secondary":
        tie = np.unique(delta, return_inverse=True)[1]
        mass = np.bincount(tie, w)
        return isotonic_regression(np.bincount(tie, w * d) / mass, weights=mass).x[tie]
    order, fit = np.lexsort([d, delta]), np.empty(len(d))
    fit[order] = isotonic_regression(d[order], weights=w[order]).x
    return fit


def stress_1(points, D, scale="ratio", weights=None):
    delta = squareform(D, checks=False)
    known = ~np.isnan(delta)
    w = np.ones(len(delta)) if weights is None else squareform(weights, checks=False)
    d, w = pdist(points)[known], w[known]
    return np.sqrt(w @ (d - regress(d, delta[known], w, scale)) ** 2 / (w @ d**2))


def assert_same_map(a, b, tolerance=1e-6):
    np.testing.assert_allclose(pdist(a), pdist(b), atol=tolerance * pdist(b).max())


def kruskal(values, points, weights=None):
    """Return stress-1 about scikit-learn's isotonic regression, for untied values."""
    known = ~np.isnan(values)
    y, d = values[known], pdist(points)[known]
    w = np.ones(len(y)) if weights is None else weights[known]
    fitted = IsotonicRegression().fit_transform(y, d, sample_weight=w)
    return np.sqrt(w @ (d - fitted) ** 2 / (w @ d**2))
