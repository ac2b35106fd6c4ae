"""Say in plain words what the validation found."""

from textwrap import fill

import numpy as np

from cvms.order import OrderTestResult
from cvms.strategies import Selection
from cvms.validation._design import Design
from cvms.validation._pvalues import Row, combine

LEVEL = 0.05
_FEW_TO_PERMUTE = 5  # objects; a few of their 120 orders fit as well by symmetry


def verdict(
    design: Design,
    selection: Selection,
    rows: list[Row],
    dimensions: dict[int, int],
    pvalue: float,
    collapsed: bool,
) -> str:
    """Write the finding and its caveats; `dimensions` lists the eligible maps."""
    chosen, size = rows[selection.index], dimensions[selection.index]
    tried = sorted(set(dimensions.values()))
    allowing = f", allowing for {len(dimensions)} candidates" * (len(dimensions) > 1)
    figures = (
        f"E-bar-squared is {_mean(chosen, 'statistic'):.3f}, against "
        f"{_mean(chosen, 'null_mean'):.3f} by chance (p = {pvalue:.2g}{allowing})."
    )
    claim = f"in {_plural(size)} predicts the order of dissimilarities in held-out"
    if pvalue <= LEVEL:
        sentences = [f"The map {claim} {design.unit}:", figures]
        sentences += _on_dimension(design, size, tried)
    else:
        sentences = [f"There is no clear evidence that the map {claim} {design.unit}:"]
        sentences += [figures, _why_not(design, chosen)]
    if design.baseline and rows[-1]:
        sentences.append(
            f"The margins alone score {_mean(rows[-1], 'statistic'):.3f}, so the "
            "p-value is never below that of the test of independence."
        )
    if design.absent:
        names = ", ".join(map(repr, design.absent))
        sentences.append(f"Nobody was counted in {names}, which the map leaves out.")
    if collapsed:
        sentences.append(
            "The map collapses distinct objects into single points, so read only the "
            "clusters from it; a ratio or interval scale keeps them apart."
        )
    if _is_beta(chosen[0]):
        sentences.append(
            "The Beta mixture takes the cells as independent, and is often far too "
            "hopeful; method='permutation' is not."
        )
    return fill(" ".join(sentences), 84, break_on_hyphens=False)


def _why_not(design: Design, chosen: Row) -> str:
    draws = len(chosen[0].null_distribution)
    if draws and combine([1 / (draws + 1)] * len(chosen)) > LEVEL:
        return f"With n_permutations={draws}, no map could reach {LEVEL}."
    if draws and design.n_objects <= _FEW_TO_PERMUTE:
        return f"{design.n_objects} objects have too few orders for a strong test."
    if design.scarcity:
        return f"With only {design.scarcity}, a real map can fail this test too."
    return "Do not interpret it."


def _on_dimension(design: Design, size: int, tried: list[int]) -> list[str]:
    if design.unit == "objects":
        return [
            "Held-out objects are placed from their own values, so this shows how well "
            "distances are kept, and more dimensions nearly always score higher."
        ]
    if len(tried) == 1:
        return ["No other number of dimensions was tried."]
    if size == tried[-1]:
        return ["No more dimensions were tried, and the data may support more."]
    sentences = [
        f"The data support {_plural(size)}, of {tried[0]} to {tried[-1]} tried."
    ]
    if design.scarcity:
        sentences.append(
            f"With only {design.scarcity}, the data cannot tell more dimensions apart, "
            f"so take {size} as a lower bound."
        )
    return sentences


def _is_beta(result: OrderTestResult) -> bool:
    return not len(result.null_distribution)


def _mean(row: Row, name: str) -> float:
    return float(np.mean([getattr(result, name) for result in row]))


def _plural(size: int) -> str:
    return f"{size} dimension{'s' * (size != 1)}"
