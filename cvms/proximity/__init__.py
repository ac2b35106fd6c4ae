"""Proximities and contingency tables in memory: checks, labels and conversions."""

from cvms.proximity._checks import check_connected
from cvms.proximity._counts import Counts, as_counts, chi_square_distances
from cvms.proximity._grid import MAX_CELLS, MAX_OBJECTS
from cvms.proximity._proximities import (
    Proximities,
    as_dissimilarity,
    as_proximities,
    symmetrize,
    to_dissimilarity,
)

__all__ = [
    "MAX_CELLS",
    "MAX_OBJECTS",
    "Counts",
    "Proximities",
    "as_counts",
    "as_dissimilarity",
    "as_proximities",
    "check_connected",
    "chi_square_distances",
    "symmetrize",
    "to_dissimilarity",
]
