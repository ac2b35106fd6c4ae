"""Combine the tests of several splits and candidates into one p-value."""

import numpy as np

from cvms.order import OrderTestResult, share_at_least

Row = list[OrderTestResult]  # one prediction, by split; empty if it failed


def combine(pvalues: list[float]) -> float:
    """Return twice the median, which is a p-value however the splits depend.

    So is twice the mean, but there one split with p = 1 outweighs any other evidence.
    """
    return min(min(len(pvalues), 2) * float(np.median(pvalues)), 1.0)


def adjusted_pvalue(chosen: Row, rivals: list[Row]) -> float:
    """Return the p-value of `chosen`, allowing for its choice among `rivals`.

    All rivals, itself included, saw the same permutations, so each permutation shows
    how far the luckiest would have got (Westfall and Young's min-P). Unlike Bonferroni,
    this costs little power when the candidates are alike, and no more permutations.
    """
    if not len(chosen[0].null_distribution):
        return min(len(rivals) * combine([each.pvalue for each in chosen]), 1.0)
    pvalues = []
    for ours, *others in zip(chosen, *rivals, strict=True):
        luckiest = np.max([_ranks(each)[1:] for each in others], axis=0)
        pvalues.append(share_at_least(_ranks(ours)[0], luckiest))
    return combine(pvalues)


def _ranks(result: OrderTestResult) -> np.ndarray:
    """Rank the statistic and its null draws; size breaks ties between candidates."""
    draws = np.append(result.statistic, result.null_distribution)
    return np.searchsorted(np.sort(draws), draws - 1e-9) + draws / 2
