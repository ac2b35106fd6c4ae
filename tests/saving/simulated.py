"""Simulated tables with a column of every sort."""

import numpy as np
import pandas as pd


def mixed_table(n_rows, seed):
    """Return a frame, and a positive quantity that several of its columns bear on."""
    rng = np.random.default_rng(seed)
    size, weight = rng.normal(size=n_rows).round(3), rng.integers(400, 999, n_rows) / 10
    when = pd.Timestamp("2021-01-01") + pd.to_timedelta(
        rng.integers(0, 6e7, n_rows), "s"
    )
    colour = rng.choice(["red", "green", "blå", None], n_rows)
    frame = pd.DataFrame(
        {
            "No": np.arange(n_rows),
            "name": [f"person {seed}-{i}x" for i in range(n_rows)],
            "size": np.where(rng.random(n_rows) < 0.1, np.nan, size),
            "income": rng.lognormal(0, 2, n_rows).round(2),
            "weight": [f"{x:.1f} kg".replace(".", ",") for x in weight],
            "level": [*map(str, rng.normal(size=n_rows - 1).round(2)), "lots"],
            "when": when,
            "born": (when - pd.Timedelta(days=9000)).strftime("%d/%m/%y"),
            "clock": when.strftime("%H:%M"),
            "colour": colour,
            "town": [f"town {k}" for k in rng.zipf(1.7, n_rows)],
            "member": rng.random(n_rows) < 0.5,
            "site": "Ulm",
        }
    )
    signal = size + (colour == "red") + (weight - 70) / 20 + np.sin(when.hour / 4)
    return frame, np.maximum(np.asarray(signal) + rng.normal(0, 0.3, n_rows), 0)
