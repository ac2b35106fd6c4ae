"""Where each layer lies in a network's flat weights and among its units."""

from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

# The columns of `Layout.layers`.
N_INPUTS, N_UNITS, FIRST_WEIGHT, FIRST_UNIT = range(4)


class Layout(NamedTuple):
    """Each layer is a matrix of inputs x units, whose last input is a constant one."""

    layers: np.ndarray  # a row for each layer
    n_weights: int
    n_units: int  # with the constant that follows each layer

    def split(self, flat: np.ndarray) -> list[np.ndarray]:
        """Return a view of each layer's matrix."""
        return [
            flat[first : first + n_inputs * n_units].reshape(n_inputs, n_units)
            for n_inputs, n_units, first, _ in self.layers.tolist()
        ]


@lru_cache(maxsize=256)
def layout_of(widths: tuple[int, ...]) -> Layout:
    """Lay out a network of these widths, from its features to its outputs."""
    layers, n_weights, n_units = [], 0, 0
    for below, above in pairwise(widths):
        layers.append((below + 1, above, n_weights, n_units))
        n_weights += (below + 1) * above
        n_units += above + 1
    return Layout(np.array(layers, np.int64), n_weights, n_units)
