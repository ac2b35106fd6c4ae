"""Test whether learners differ, by the test that fits the shape of the comparison."""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from cvms.strategies import paired_pvalues

POSTHOCS = ("wilcoxon", "nemenyi")


class Test(NamedTuple):
    """A test of the hypothesis that all the learners do equally well."""

    name: str
    statistic: float
    pvalue: float


def across_datasets(
    scores: pd.DataFrame, posthoc: str
) -> tuple[Test, pd.DataFrame, str]:
    """Return Demšar's (2006) overall test, the pairwise p-values and their method."""
    import scikit_posthocs

    columns = list(scores.to_numpy().T)
    with warnings.catch_warnings():  # of ties and few data sets, both allowed for
        warnings.simplefilter("ignore")
        if len(columns) == 2:
            name, result = "Wilcoxon", stats.wilcoxon(*columns, zero_method="zsplit")
        else:
            name, result = "Friedman", stats.friedmanchisquare(*columns)
        if posthoc == "nemenyi":
            method = "Nemenyi"
            pairwise = scikit_posthocs.posthoc_nemenyi_friedman(scores.to_numpy())
        else:
            method = "Wilcoxon with Holm's correction"
            long = pd.DataFrame(scores.to_numpy()).melt()
            pairwise = scikit_posthocs.posthoc_wilcoxon(
                long, "value", "variable", zero_method="zsplit", p_adjust="holm"
            )
    # Only ties throughout give NaN, and they are no evidence.
    tied = np.isnan(result.pvalue)
    test = Test(name, 0.0, 1.0) if tied else Test(name, *map(float, result))
    return test, _labelled(pairwise.fillna(1.0).to_numpy(), scores), method


def across_folds(scores: pd.DataFrame, ratio: float) -> tuple[Test, pd.DataFrame, str]:
    """Return the same for one data set, whose folds share their training rows."""
    rows = scores.to_numpy().T
    one_sided = np.array([paired_pvalues(row, rows, ratio) for row in rows])
    upper = np.triu_indices(len(rows), 1)
    raw = 2 * np.minimum(one_sided, one_sided.T)[upper]
    order = np.argsort(raw)
    holm = np.empty_like(raw)
    holm[order] = np.maximum.accumulate(raw[order] * np.arange(len(raw), 0, -1)).clip(
        max=1
    )
    pairwise = np.ones_like(one_sided)
    pairwise[upper] = pairwise.T[upper] = holm
    largest_t = stats.t.isf(min(raw.min(), 1) / 2, len(scores) - 1)
    test = Test("Corrected paired t", float(largest_t), float(holm.min()))
    return (
        test,
        _labelled(pairwise, scores),
        "corrected paired t with Holm's correction",
    )


def _labelled(pairwise: np.ndarray, scores: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(pairwise, scores.columns, scores.columns)
