"""Proximities and contingency tables in memory: checks, labels and conversions."""

from cvms.proximity._counts import (
    Counts,
    as_counts,
    chi_square_distances,
    tally,
)
from cvms.proximity._features import (
    Metric,
    Rescaling,
    check_metric,
    check_not_distances,
    rescale,
    rescaled,
    row_distances,
)
from cvms.proximity._labels import (
    Labelled,
    Labels,
    as_coordinates,
    as_labels,
    by_object,
    index_labels,
    label_key,
    locate,
    positions,
    rows_by_object,
    split_labels,
)
from cvms.proximity._layouts import Layout
from cvms.proximity._pairs import (
    MAX_CELLS,
    MAX_OBJECTS,
    check_connected,
    check_size,
    pair_index,
    pair_objects,
)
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
    "Labelled",
    "Labels",
    "Layout",
    "Metric",
    "Proximities",
    "Rescaling",
    "as_coordinates",
    "as_counts",
    "as_dissimilarity",
    "as_labels",
    "as_proximities",
    "by_object",
    "check_connected",
    "check_metric",
    "check_not_distances",
    "check_size",
    "chi_square_distances",
    "index_labels",
    "label_key",
    "locate",
    "pair_index",
    "pair_objects",
    "positions",
    "rescale",
    "rescaled",
    "row_distances",
    "rows_by_object",
    "split_labels",
    "symmetrize",
    "tally",
    "to_dissimilarity",
]
