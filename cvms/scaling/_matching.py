"""Bring two maps of the same objects into one position, to compare them."""

from typing import Any

import numpy as np
from scipy.linalg import orthogonal_procrustes

from cvms.proximity import Labelled, positions, split_labels


def match(reference: Any, other: Any) -> np.ndarray:
    """Move, turn, reflect and resize a map to lie as close as it can to another.

    This is Procrustes matching. It changes no ratio of distances.

    Parameters
    ----------
    reference, other : fitted map, data frame or array-like of shape (n, n_components)
        If both have labels they are matched; otherwise rows correspond. A map with
        fewer dimensions gets more, of zeros. Points that are NaN are passed over.

    Returns
    -------
    ndarray of shape (n, n_components)
        `other` in the position, the units and the order of objects of `reference`.

    Examples
    --------
    >>> match([[1, 1], [3, 1], [1, 2]], [[0, 0], [0, 20], [10, 0]]).round(6)
    array([[1., 1.],
           [3., 1.],
           [1., 2.]])
    """
    (target, wanted, _), (source, found, _) = _read(reference), _read(other)
    if len(target) != len(source):
        raise ValueError(
            f"The maps have {len(target)} and {len(source)} points; matching needs the "
            "same objects in both."
        )
    if wanted and found:
        source = source[positions(wanted, found, "the other map")]
    width = max(target.shape[1], source.shape[1])
    target, source = (
        np.pad(each, ((0, 0), (0, width - each.shape[1]))) for each in (target, source)
    )
    both = ~np.isnan(target + source).any(axis=1)
    if not both.any():
        raise ValueError("No object has a place in both maps, so nothing matches them.")
    centre = target[both].mean(axis=0)
    source -= source[both].mean(axis=0)
    rotation, overlap = orthogonal_procrustes(source[both], target[both] - centre)
    return centre + source @ rotation * (overlap / (np.sum(source[both] ** 2) or 1.0))


def _read(map_: Any) -> Labelled:
    points = split_labels(map_, "A map")
    if len(shape := points.values.shape) == 2:
        return points
    raise ValueError(f"A map is (n_objects, n_components), but the shape is {shape}.")
