"""Cut distances into ordered classes."""

from numbers import Integral

import numpy as np

from cvms._compile import kernel

# Distances this close, relative to the largest, differ by rounding alone.
_TIE = 1e-9


def check_binning(n_classes: int, binning: str = "quantile") -> None:
    """Refuse settings that `classify` cannot work with."""
    if not isinstance(n_classes, Integral) or n_classes < 2:
        raise ValueError(f"n_classes={n_classes!r} must be a whole number, 2 or more.")
    if binning not in ("quantile", "kmeans"):
        raise ValueError(f"binning={binning!r} is unknown; use 'quantile' or 'kmeans'.")


def classify(distances: np.ndarray, n_classes: int, binning: str) -> np.ndarray:
    """Give each distance a class from 1 up, ties the same one, and NaN class 0."""
    missing = np.isnan(distances)
    ordered = np.sort(distances)[: len(distances) - np.count_nonzero(missing)]
    if not len(ordered):
        return np.zeros(len(distances), dtype=np.int32)
    cuts = np.flatnonzero(ordered[1:] - ordered[:-1] > _TIE * ordered[-1]) + 1
    if len(cuts) >= n_classes:
        choose = _quantile_cuts if binning == "quantile" else _kmeans_cuts
        cuts = choose(ordered, cuts, n_classes)
    classes = np.searchsorted(ordered[cuts], distances, side="right").astype(np.int32)
    classes += 1
    classes[missing] = 0
    return classes


def _quantile_cuts(ordered: np.ndarray, cuts: np.ndarray, n_classes: int) -> np.ndarray:
    """Pick the allowed cut nearest to each quantile."""
    quantiles = np.arange(1, n_classes) * len(ordered) / n_classes
    return cuts[np.unique(np.searchsorted((cuts[1:] + cuts[:-1]) / 2, quantiles))]


def _kmeans_cuts(ordered: np.ndarray, cuts: np.ndarray, n_classes: int) -> np.ndarray:
    """Pick the allowed cuts with the least sum of squares within classes."""
    edges = np.concatenate([[0], cuts, [len(ordered)]])
    sums = np.concatenate([[0], np.cumsum((ordered - ordered.mean()) / ordered[-1])])
    starts = np.zeros((n_classes, len(edges)), dtype=np.int32)
    _best_starts(edges, sums[edges], starts)
    chosen = [len(edges) - 1]
    for row in starts[:0:-1]:
        chosen.append(row[chosen[-1]])
    return edges[chosen[:0:-1]]


@kernel()
def _best_starts(edges: np.ndarray, sums: np.ndarray, starts: np.ndarray) -> None:
    """Find where class k best starts if it ends at edge j, as `starts[k, j]`.

    The best start never falls as the end moves right, so each end need only search
    between the answers of two ends that are already solved.
    """
    last = len(edges) - 1
    gain = sums**2 / np.maximum(edges, 1)  # sum of squares between classes
    for k in range(1, len(starts)):
        before = gain.copy()
        stride = 1 << int(np.log2(last))
        while stride:
            for end in range(stride, last + 1, 2 * stride):
                high = starts[k, end + stride] if end + stride <= last else last
                gain[end] = -np.inf
                for i in range(max(starts[k, end - stride], k), min(high + 1, end)):
                    added = (sums[end] - sums[i]) ** 2 / (edges[end] - edges[i])
                    if before[i] + added > gain[end]:
                        gain[end], starts[k, end] = before[i] + added, i
            stride //= 2
