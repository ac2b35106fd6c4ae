"""Share out the difference between two predictions among the columns.

These are Shapley values against one baseline row (Sundararajan and Najmi 2020). Each
is a fixed weighted sum of the predictions for rows that mix the two.
"""

import numpy as np
from scipy import sparse
from scipy.special import comb

_MIXES = 1024  # for each row; all that there are, with up to ten columns


def coalitions(n_columns: int) -> tuple[np.ndarray, sparse.csr_array]:
    """Return masks of the columns that keep their values, and the weights of those.

    The first mask keeps none. The weights have a row for each column.
    """
    if 2**n_columns <= _MIXES:
        masks = (np.arange(2**n_columns)[:, None] >> np.arange(n_columns)) % 2 == 1
        n_others = masks.sum(axis=1, keepdims=True) - masks
        shares = 1 / (n_columns * comb(n_columns - 1, n_others))
        return masks, sparse.csr_array(np.where(masks, shares, -shares).T)
    # Random orders and their reverses, which are exact for interactions of two columns
    # (Mitchell et al. 2022). Along each, the changes sum to the whole.
    n_pairs = max(_MIXES // (3 * n_columns), 2)
    places = np.random.default_rng(0).random((n_pairs, n_columns)).argsort(axis=1)
    places = np.vstack([places, n_columns - 1 - places])
    masks = places[:, None, :] < np.arange(n_columns + 1)[:, None]
    before = (places + (n_columns + 1) * np.arange(len(places))[:, None]).ravel()
    columns = np.tile(np.arange(n_columns), 2 * len(places))
    signs = np.repeat([-1, 1], len(before)) / len(places)
    weights = sparse.csr_array((signs, (columns, np.r_[before, before + 1])))
    return masks.reshape(-1, n_columns), weights
