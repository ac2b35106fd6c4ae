"""Two further traps for cross-validation, which arise while a table is prepared."""

import numpy as np
import pandas as pd

from benchmarks.trap_kinds import NAMES, Trap


def target_means(X, y, new, new_y, rng):
    """Add the mean target of small groups, computed once on all the rows to fit."""
    name, n_groups = rng.choice(NAMES), int(len(y) / rng.uniform(1.2, 6))
    target = y == rng.choice(y) if y.dtype == object else y
    target = target.astype(float)
    group, prior = rng.integers(n_groups, size=len(y)), rng.uniform(0.01, 5)
    totals = np.bincount(group, target, n_groups) + prior * target.mean()
    means = totals / (np.bincount(group, minlength=n_groups) + prior)
    X = X.assign(**{name: means[group]})
    new = new.assign(**{name: means[rng.integers(n_groups, size=len(new))]})
    return Trap(X, y, new, new_y, ("leak",), name)


def overlapping_windows(X, y, new, new_y, rng):
    """Summarise sliding windows of rows, so that neighbours share most of them."""
    width = int(rng.integers(4, np.clip(len(y) // 10, 5, 21)))
    step = int(rng.integers(1, max(width // 4, 1) + 1))
    is_shuffled = rng.random() < 0.5

    def summarise(values, windows):
        if values.dtype.kind in "fi":
            means = pd.Series(values).rolling(width, min_periods=1).mean()
            return means.to_numpy()[windows[:, -1]]
        # The value most above its usual count; a majority could leave only one class.
        codes = pd.factorize(values, use_na_sentinel=False)[0]
        usual, codes = width * np.bincount(codes) / len(codes), codes[windows]
        votes = (codes[:, :, None] == codes[:, None, :]).sum(axis=2) - usual[codes]
        return np.asarray(values)[windows[:, 0] + votes.argmax(axis=1)]

    def slide(X, y):
        starts = np.arange(0, len(y) - width + 1, step)
        if is_shuffled:
            starts = rng.permutation(starts)
        windows = starts[:, None] + np.arange(width)
        columns = {name: summarise(values, windows) for name, values in X.items()}
        return pd.DataFrame(columns), summarise(y, windows)

    return Trap(*slide(X, y), *slide(new, new_y), ("groups", "time"))


KINDS = {
    "group means of the target, computed before the split": target_means,
    "overlapping windows": overlapping_windows,
}
