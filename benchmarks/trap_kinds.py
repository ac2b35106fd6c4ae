"""Ways to make a real table into a trap for cross-validation."""

from typing import NamedTuple

import numpy as np
import pandas as pd

NAMES = ["MRN", "cow", "ref", "Name", "site", "v17", "batch", "Kunde", "k"]


class Trap(NamedTuple):
    """Rows to fit, the rows that will come, and the caution that would be right."""

    X: pd.DataFrame
    y: np.ndarray
    new: pd.DataFrame
    new_y: np.ndarray
    kinds: tuple[str, ...] = ()
    column: str | None = None


def draw(X, y, rng, most=1000):
    """Split off a random number of rows, and hide a random share of their signal."""
    order = rng.permutation(len(y))
    X, y = X.iloc[order].reset_index(drop=True), y[order]
    hidden = np.flatnonzero(rng.random(len(y)) < rng.choice([0, 0.3, 0.6, 1]))
    y[hidden] = y[rng.permutation(hidden)]
    n = int(rng.uniform(0.6, 1) * min(most, len(y) // 2))
    return X[:n], y[:n], X[n : n + 3000], y[n : n + 3000]


def noisy(X, size, rng):
    """Add noise to each number, in standard deviations, and redraw some categories."""
    X = X.reset_index(drop=True)
    for name, values in X.items():
        if values.dtype.kind in "fi":
            X[name] = values + size * values.std() * rng.normal(size=len(X))
        else:
            others = values.to_numpy()[rng.permutation(len(X))]
            X[name] = values.mask(rng.random(len(X)) < size / 2, others)
    return X


def stack(parts, y, rng):
    X, y = pd.concat(parts, ignore_index=True), np.tile(y, len(parts))
    order = rng.permutation(len(y)) if rng.random() < 0.5 else np.arange(len(y))
    return X.iloc[order].reset_index(drop=True), y[order]


def stacked(X, y, new, new_y, rng):
    name = rng.choice(NAMES)
    sources = ["jan", "feb", "mar"][: rng.integers(2, 4)]
    if rng.random() < 0.5:
        parts = [X.assign(**{name: each}) for each in sources]
        new = new.assign(**{name: sources[0]})
    else:
        parts = [X.assign(**{name: rng.normal(size=len(X))}) for _ in sources]
        new = new.assign(**{name: rng.normal(size=len(new))})
    return Trap(*stack(parts, y, rng), new, new_y)


def resampled(X, y, new, new_y, rng):
    """Draw the rarest class, or the highest targets, again and again."""

    def repeat(X, y, rare, times):
        rows = np.flatnonzero(rare(y))
        rows = np.r_[: len(y), rng.choice(rows, int(times * len(rows)))]
        return X.iloc[rows].reset_index(drop=True), y[rows]

    if y.dtype == object:
        label = pd.Series(np.intersect1d(y, new_y)).map(pd.Series(y).value_counts())
        rare = np.intersect1d(y, new_y)[label.argmin()].__eq__
        rare = np.vectorize(rare)
    else:
        rare = np.quantile(y, rng.uniform(0.6, 0.9)).__le__
    times = max(rng.uniform(0.3, 1) / rare(y).mean() - 1, 1)
    return Trap(*repeat(X, y, rare, times), *repeat(new, new_y, rare, times))


def rounded(X, y, new, new_y, rng):
    copy, digits = X.copy(), rng.integers(1, 4)
    for name, values in X.select_dtypes("number").items():
        unit = (values.std() or 1) / 10**digits
        copy[name] = ((values / unit).round() * unit).astype("float32")
    return Trap(*stack([X, copy], y, rng), new, new_y)


def jittered(X, y, new, new_y, rng):
    size = rng.uniform(0.01, 0.2)
    parts = [noisy(X, size, rng) for _ in range(rng.integers(2, 6))]
    return Trap(*stack(parts, y, rng), noisy(new, size, rng), new_y)


def visits(X, y, rng, size, name, first=0):
    person = np.arange(len(y)).repeat(rng.integers(3, 12, len(y)))
    person = person[rng.permutation(len(person))]
    X = noisy(X.iloc[person], size, rng)
    return X.assign(**{name: first + person}), y[person]


def unnamed_id(X, y, new, new_y, rng):
    name, size, n = rng.choice(NAMES), rng.uniform(0.1, 1), rng.integers(60, 200)
    X, y = visits(X[:n], y[:n], rng, size, name)
    new, new_y = visits(new[:600], new_y[:600], rng, size, name, first=n)
    codes = 1000 + 7 * rng.permutation(n + 600)
    if rng.random() < 0.6:
        codes = np.char.add("K", codes.astype(str))
    X[name], new[name] = codes[X[name]], codes[new[name]]
    return Trap(X, y, new, new_y, ("groups",), name)


def panel(X, y, new, new_y, rng):
    """Follow each row for some years, in which it drifts, with or without its ID."""
    name, size, n_years = rng.choice(NAMES), rng.uniform(0.03, 0.3), rng.integers(4, 16)
    is_named = rng.random() < 0.5

    def follow(X, y, prefix):
        years = []
        for year in range(n_years):
            X = noisy(X, size, rng)
            ids = {name: [f"{prefix}{i}" for i in range(len(X))]} if is_named else {}
            years.append(X.assign(**ids, wave=2001 + year))
        y = np.tile(y, n_years)
        if y.dtype != object:
            y = y + 0.15 * y.std() * rng.normal(size=len(y))
        return pd.concat(years, ignore_index=True), y

    n = rng.integers(60, 150)
    parts = *follow(X[:n], y[:n], "a"), *follow(new[:400], new_y[:400], "b")
    return Trap(*parts, ("groups",), name)


def gapped_counter(X, y, new, new_y, rng):
    name, order = rng.choice(NAMES), np.argsort(y, kind="stable")
    step = np.exp(rng.uniform(0, 4))
    numbers = rng.integers(10**5) + rng.geometric(1 / step, len(y)).cumsum()
    X = X.iloc[order].assign(**{name: numbers}).reset_index(drop=True)
    new = new.assign(**{name: rng.integers(numbers[0], numbers[-1], len(new))})
    return Trap(X, y[order], new, new_y, ("leak",), name)


def imperfect_leak(X, y, new, new_y, rng):
    name, is_wrong = rng.choice(NAMES), rng.random(len(y)) < rng.uniform(0, 0.04)
    copied = np.where(is_wrong, rng.permutation(y), y)
    if y.dtype != object:
        values = 3 * y + rng.uniform(0.02, 0.5) * y.std() * rng.normal(size=len(y))
    elif len(set(y)) == 2 and rng.random() < 0.6:
        values = np.where(copied == y[0], rng.exponential(size=len(y)), np.nan)
    else:
        values = np.char.add("state ", pd.factorize(copied)[0].astype(str))
    new = new.assign(**{name: rng.choice(values, len(new))})
    return Trap(X.assign(**{name: values}), y, new, new_y, ("leak",), name)


KINDS = {
    "stacked on a copy that differs in one column": stacked,
    "rare rows resampled": resampled,
    "stacked on a rounded copy": rounded,
    "jittered copies": jittered,
    "visits, with an ID under any name": unnamed_id,
    "a panel, with or without its ID": panel,
    "a gapped counter in a sorted file": gapped_counter,
    "an imperfect leak": imperfect_leak,
}
