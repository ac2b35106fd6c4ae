"""Tell another spelling of a label from another label."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

import pandas as pd

from cvms.io._spelling import any_number, name_key

# Case tells letters and genotypes apart: a from A, and aa from Aa.
_CASE_MATTERS = re.compile(r"[^\W\d]|(?:([^\W\d])\1)+")
_WHOLE_WITH_POINT = re.compile(r"(-?\d+)[.,]0")


def merge_spellings(spellings: Iterable[str], cells: pd.Series) -> dict[str, str]:
    """Map each spelling to the commonest of those that mean the same."""
    alike = defaultdict(list)
    for spelling in spellings:
        key = name_key(spelling)
        if whole := _WHOLE_WITH_POINT.fullmatch(key):
            key = whole[1]
        alike[spelling if _CASE_MATTERS.fullmatch(key) else key].append(spelling)
    level_of = {group[0]: group[0] for group in alike.values()}
    if groups := [group for group in alike.values() if len(group) > 1]:
        counts = cells.value_counts().to_dict()
        for group in groups:
            level_of |= dict.fromkeys(group, max(group, key=counts.__getitem__))
    return level_of


def respell(labels: Sequence[str], known: Sequence[str]) -> list[str]:
    """Spell labels as they are known, such as red for RED, or 007 for 7.

    A label stays as it is unless exactly one of the known ones is like it.
    """
    exact = set(known)
    if exact.issuperset(labels):
        return list(labels)
    alike = defaultdict(list)
    for label in exact:
        alike[label_key(label)].append(label)
    matches = ([] if label in exact else alike[label_key(label)] for label in labels)
    return [
        m[0] if len(m) == 1 else own for own, m in zip(labels, matches, strict=True)
    ]


def label_key(label: str) -> object:
    """Return what a label keeps when a spreadsheet respells it."""
    return any_number(label) or name_key(label)
