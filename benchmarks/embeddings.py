"""Is the picture real? False alarms, agreement with labels, moved points and time."""

import time
import tracemalloc
import warnings

import numpy as np
import pandas as pd
from scipy.stats import ortho_group, spearmanr
from sklearn import datasets
from sklearn.base import BaseEstimator, clone
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE, Isomap, SpectralEmbedding, trustworthiness
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import scale
from sklearn.random_projection import GaussianRandomProjection

from benchmarks.harness import markdown, shared_folder
from cvms import OrderHypothesisValidator

ROWS = 400
LABELLED = {
    "suite": ["optdigits", "vowel", "dermatology", "waveform5000", "splice"],
    "field": ["leaf_id_flavia", "ad_data", "oj"],
    "large": ["letter"],
}
NOISE = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "uniform, of unequal spreads": lambda rng, shape: (
        rng.random(shape) * rng.uniform(1, 3, shape[1])
    ),
    "heavy tails": lambda rng, shape: rng.standard_t(3, shape),
    "sparse counts, of unequal depth": lambda rng, shape: rng.poisson(
        np.outer(rng.lognormal(0, 0.5, shape[0]), rng.uniform(0.2, 1, shape[1]))
    ),
    "0 and 1": lambda rng, shape: rng.random(shape) < 0.3,
    "normal, each column twice": lambda rng, shape: rng.normal(size=shape).repeat(2, 1),
    "principal components of normal": lambda rng, shape: PCA(10).fit_transform(
        rng.normal(size=shape)
    ),
}


def validate(estimator, X, seed=0, **options):
    options = {"input": "features", "random_state": seed} | options
    return OrderHypothesisValidator(estimator, **options).fit(X)


def umap(n_neighbors, **options):
    from umap import UMAP

    return UMAP(n_neighbors=n_neighbors, **options)


class Watched(BaseEstimator):
    """An embedding that logs its CPU time and its last map, and may move some rows."""

    seconds, maps = [], {}

    def __init__(self, estimator, name="", moved=0.0):
        self.estimator, self.name, self.moved = estimator, name, moved

    def fit(self, X):
        start = time.process_time()
        points = self.embedding_ = clone(self.estimator).fit_transform(X)
        self.seconds.append(time.process_time() - start)
        rng = np.random.default_rng(len(self.seconds))
        self.moved_ = rng.permutation(len(X)) < self.moved * len(X)
        size = self.moved_.sum(), points.shape[1]
        points[self.moved_] = rng.uniform(points.min(0), points.max(0), size)
        self.maps[self.name, X.shape] = points
        return self


def false_alarms(quick):
    runs, drawn = (20, 1) if quick else (400, 3)
    methods = [TSNE(perplexity=p, max_iter=300) for p in (5, 30)]
    methods += [umap(k, n_epochs=100) for k in (5, 50)]
    rows = []
    for number, (name, make) in enumerate(NOISE.items()):
        rng = np.random.default_rng([number, 24])
        tables = [make(rng, (100, 20)) for _ in range(runs)]
        fits = [validate(None, X, k, refit=False) for k, X in enumerate(tables)]
        claims = [fit.structure_ in ("map", "tree") for fit in fits]
        same = [
            validate(method, tables[k], k, cv=2, refit=False).structure_
            == fits[k].structure_
            for k in range(drawn)
            for method in methods
        ]
        read = np.mean([fit.scales_["readable"].any() for fit in fits])
        alarms = np.mean([fit.pvalue_ <= 0.05 for fit in fits])
        shares = (f"{share:.1%}" for share in (alarms, np.mean(claims), read))
        rows.append([name, *shares, f"{sum(same)} of {len(same)}"])
    header = ["noise", "p ≤ 0.05", "map or tree", "scale readable", "t-SNE, UMAP alike"]
    return (
        f"**Noise.** {runs} simulated tables of 100 x 20 of each kind, under PCA. The "
        "test does not depend on the embedding: the last column counts equal findings "
        f"on the first {drawn} under t-SNE (perplexity 5 and 30) and UMAP (5 and 50 "
        "neighbours).\n\n" + markdown(header, rows)
    )


def labelled(folder, name):
    frame = pd.read_csv(shared_folder() / "data" / folder / f"{name}.csv")
    frame = frame.sample(min(len(frame), ROWS), random_state=0).drop(columns="fold")
    y = pd.factorize(frame.pop("target"))[0]
    X = pd.get_dummies(frame).astype(float)
    return scale(X.fillna(X.median()).loc[:, X.std() > 0]), y


def accuracy(points, y):
    near = NearestNeighbors(n_neighbors=5).fit(points).kneighbors()[1]
    return np.mean(y[near] == y[:, None])


def against_labels(quick):
    methods = {
        "random": GaussianRandomProjection(2),
        "PCA": PCA(2),
        "Isomap 7": Isomap(n_neighbors=7),
        "Isomap 50": Isomap(n_neighbors=50),
        "spectral": SpectralEmbedding(n_neighbors=10),
        "t-SNE 5": TSNE(perplexity=5, max_iter=400),
        "t-SNE 30": TSNE(perplexity=30, max_iter=400),
        "UMAP 15": umap(15, n_epochs=200),
    }
    watched = {name: Watched(method, name) for name, method in methods.items()}
    tables = [(folder, name) for folder, names in LABELLED.items() for name in names]
    rows = {}
    for folder, name in tables[: 1 if quick else None]:
        X, y = labelled(folder, name)
        ours = validate(watched, X).summary_["e_bar_squared"]
        maps = [Watched.maps[method, X.shape] for method in methods]
        truth = [accuracy(points, y) for points in maps]
        theirs = [trustworthiness(X, points) for points in maps]
        rows[name] = [spearmanr(truth, each).statistic for each in (ours, theirs)]
    behind = sum(round(theirs - ours, 2) > 0 for ours, theirs in rows.values())
    rows["mean"] = np.mean([*rows.values()], axis=0)
    lines = [[name, *(f"{r:.2f}" for r in each)] for name, each in rows.items()]
    return (
        f"**Labels.** Up to {ROWS} standardised rows, one run each, and eight maps: "
        f"{', '.join(methods)}. The figures are rank correlations with the share of "
        "each row's five nearest neighbours that have its label, which no score saw. "
        f"Trustworthiness does better on {behind} of the {len(rows) - 1} tables.\n\n"
        + markdown(["table", "held-out score", "trustworthiness"], lines)
    )


def sheets(quick):
    methods = {"PCA": PCA(2)} | {f"Isomap {k}": Isomap(n_neighbors=k) for k in (7, 100)}
    rows, runs = [], 1 if quick else 3
    for make in (datasets.make_swiss_roll, datasets.make_s_curve):
        for width in (3, 20):
            scores, wins = [], 0
            for seed in range(runs):
                X = make(800, random_state=seed)[0]
                X = X @ ortho_group.rvs(width, random_state=seed)[:3]
                X = np.random.default_rng(seed).normal(X, 0.03 * X.std())
                fit = validate(methods, X, seed, refit=False)
                scores.append(fit.summary_["e_bar_squared"])
                wins += fit.best_params_["estimator"] == "Isomap 7"
            means = (f"{score:.2f}" for score in np.mean(scores, axis=0))
            name = make.__name__.removeprefix("make_").replace("_", " ")
            rows.append([name, width, *means, f"{wins} of {runs}"])
    return (
        "**Curved sheets.** 800 simulated rows, turned at random, with 3% noise. With "
        "7 neighbours Isomap unrolls them.\n\n"
        + markdown(["sheet", "columns", *methods, "Isomap 7 chosen"], rows)
    )


def moved_points(quick):
    cases = {
        "digits, t-SNE": (datasets.load_digits().data[:600], TSNE(max_iter=400)),
        "leaves, UMAP": (labelled("field", "leaf_id_flavia")[0], umap(15)),
        "swiss roll, Isomap": (
            datasets.make_swiss_roll(800, random_state=0)[0],
            Isomap(n_neighbors=7),
        ),
    }
    rows = []
    Watched.seconds.clear()  # their count seeds the moves
    for name, (X, method) in cases.items():
        fit = validate(Watched(method, moved=0.05), X)
        auc = roc_auc_score(fit.best_estimator_.moved_, -fit.reliability_)
        rows.append([name, f"{auc:.2f}"])
    return (
        "**Moved points.** In every map, 5% of the rows go to random places. One run "
        "each.\n\n" + markdown(["map", "AUC of `reliability_`"], rows)
    )


def overhead(quick):
    rows = []
    for n in [1000] if quick else [1000, 20_000]:
        X = datasets.make_blobs(n, 50, centers=10, cluster_std=6, random_state=0)[0]
        validate(umap(15), X[:200])  # compiles
        Watched.seconds.clear()
        start = time.process_time()
        validate(Watched(umap(15)), X).reliability_.sum()
        fits = sum(Watched.seconds)
        ours = time.process_time() - start - fits
        tracemalloc.start()
        validate(None, X).reliability_.sum()
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        times = f"{fits:.1f}", f"{ours:.2f}", f"{ours / fits:.0%}"
        rows.append([f"{n:,}", *times, f"{peak:.0f}"])
    header = ["rows", "UMAP (s)", "cvms (s)", "added", "peak with PCA (MB)"]
    return (
        "**Time.** CPU seconds of one run on 50 simulated columns, with "
        "`reliability_`.\n\n" + markdown(header, rows)
    )


def run(quick=False):
    with warnings.catch_warnings(action="ignore"):
        parts = false_alarms, against_labels, sheets, moved_points, overhead
        return "\n\n".join(part(quick) for part in parts)
