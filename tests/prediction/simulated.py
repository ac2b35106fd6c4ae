"""A simulated table of flats, with a price and whether each sold quickly."""

import numpy as np
import pandas as pd

from cvms import CVArchitectureSelector


def flats(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "area": rng.uniform(30, 120, n_rows),
            "floor": rng.poisson(2, n_rows),
            "lift": rng.choice(["yes", "no"], n_rows, p=[0.1, 0.9]),
            "town": rng.choice(["Bonn", "Graz", "Ulm"], n_rows),
            "noise": rng.normal(size=n_rows),
        }
    )
    mean = 3 * X["area"] + 10 * X["floor"] + 80 * (X["lift"] == "yes")
    mean += 40 * (X["town"] == "Graz")
    price = mean + 0.004 * X["area"] ** 2 * rng.normal(size=n_rows)
    is_quick = (mean - 380) / 40 + rng.logistic(size=n_rows) > 1.5
    return X, price.to_numpy(), np.where(is_quick, "quick", "slow")


def selector(estimator=None, **options):
    return CVArchitectureSelector(estimator, **{"cv": 3, "random_state": 0} | options)
