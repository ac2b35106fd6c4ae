"""Check the values of one square matrix, and mend what only rounding spoiled.

Every pass works on whole-array reductions or on tiles, so none needs a temporary as
large as the matrix.
"""

from collections.abc import Hashable, Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike

from cvms.proximity._grid import Grid, as_floats

# As a share of the largest value: about a hundred float32 rounding errors, and far
# below the last digit of anything that was measured or rated.
ROUNDING = 1e-5
_TILE = 256


def dissimilarities(grid: Grid) -> np.ndarray:
    """Return a symmetric matrix with a zero diagonal; the input itself if it is one."""
    M = as_floats(grid)
    lowest, tolerance = value_range(M, grid)
    if lowest < -tolerance:
        i, j = _first(np.less(M, -tolerance))
        raise ValueError(
            f"Negative values in data: the {grid.cell(i, j)} is {M[i, j]:g}. Use NaN "
            "for a missing value, input='similarity' for correlations, or add a "
            "constant to all pairs."
        )
    diagonal = M.diagonal()
    filled = diagonal.any()  # by NaN, too
    if filled and (wrong := np.abs(diagonal) > tolerance).any():
        i = int(wrong.argmax())
        raise ValueError(
            f"The {grid.cell(i, i)} is {M[i, i]:g}, but an object's dissimilarity to "
            "itself is 0. If these are similarities, use input='similarity' or "
            "cvms.proximity.to_dissimilarity; otherwise empty the diagonal."
        )
    symmetric = _is_symmetric(M)
    if filled or lowest < 0 or not symmetric:
        M = writable(M, grid)
        if not symmetric:
            fold(M, grid, tolerance)
        np.maximum(M, 0, out=M)
        np.fill_diagonal(M, 0)
    return M


def similarities(grid: Grid, maximum: float | None) -> tuple[np.ndarray, float | None]:
    """Return symmetric similarities, and the top of their scale where it is known."""
    S = writable(as_floats(grid), grid)
    _, tolerance = value_range(S, grid)
    fold(S, grid, tolerance)
    top = np.fmax.reduce(S.diagonal()) if maximum is None else maximum
    np.fill_diagonal(S, np.nan)
    if np.isnan(top):
        return S, None
    if np.fmax.reduce(S, axis=None) > top + tolerance:
        i, j = _first(np.greater(S, top + tolerance))
        problem = f"The {grid.cell(i, j)} is {S[i, j]:g}, above"
        if maximum is not None:
            raise ValueError(f"{problem} maximum={top:g}; correct one or the other.")
        raise ValueError(
            f"{problem} any object's similarity to itself ({top:g}). If these are "
            "dissimilarities, use input='dissimilarity'; otherwise empty the "
            "diagonal, or give cvms.proximity.to_dissimilarity a maximum."
        )
    return S, float(top)


def value_range(M: np.ndarray, grid: Grid) -> tuple[float, float]:
    """Return the lowest value and the size of a rounding error; refuse infinities."""
    lowest, highest = np.fmin.reduce(M, axis=None), np.fmax.reduce(M, axis=None)
    largest = max(-lowest, highest)
    if largest == np.inf:
        i, j = _first(np.isinf(M))
        raise ValueError(
            f"The {grid.cell(i, j)} is infinite; use a finite value, or NaN for a "
            "missing one."
        )
    if np.isnan(largest):
        raise ValueError(f"Every cell{grid.owner} is missing; there is nothing to map.")
    return lowest, ROUNDING * largest


def writable(M: np.ndarray, grid: Grid) -> np.ndarray:
    """Copy the floats of a grid, unless converting them has done so already."""
    return M.copy() if np.may_share_memory(M, grid.values) else M


def fold(M: np.ndarray, grid: Grid, tolerance: float) -> None:
    """Make M symmetric in place: average twin cells, or copy the one that is there."""
    _drop_padding(M)
    for rows, columns in _tiles(len(M)):
        upper, lower = M[rows, columns], M[columns, rows].T
        low, high = np.fmin(upper, lower), np.fmax(upper, lower)
        if (apart := high - low > tolerance).any():
            i, j = np.add(_first(apart), (rows.start, columns.start))
            raise ValueError(
                f"The matrix is not symmetric: the {grid.cell(i, j)} is {M[i, j]:g} "
                f"but its mirror image is {M[j, i]:g}. Correct it, or average the "
                "triangles with cvms.proximity.symmetrize."
            )
        upper[:] = lower[:] = low + (high - low) / 2


def _drop_padding(M: np.ndarray) -> None:
    """Empty a triangle of nothing but zeros that faces one with values.

    Zero is data, but no symmetric data look like this, and `numpy.tril` always does.
    """
    for padded in (M, M.T):
        rows = range(1, len(M))
        if any(padded[i, :i].any() for i in rows):
            continue
        if any(np.nan_to_num(padded[:i, i]).any() for i in rows):
            for i in rows:
                padded[i, :i] = np.nan


def _is_symmetric(M: np.ndarray) -> bool:
    bits = M.view(np.int64)  # so that NaN equals NaN
    return all((bits[a, b] == bits[b, a].T).all() for a, b in _tiles(len(M)))


def _tiles(n: int) -> Iterator[tuple[slice, slice]]:
    """Cover the upper triangle with squares that fit the cache beside their twins."""
    for row in range(0, n, _TILE):
        for column in range(row, n, _TILE):
            yield slice(row, row + _TILE), slice(column, column + _TILE)


def _first(wrong: np.ndarray) -> tuple[int, int]:
    return divmod(int(wrong.argmax()), wrong.shape[1])


def check_connected(
    observed: ArrayLike, labels: Sequence[Hashable] | None = None
) -> None:
    """Refuse missing cells that cut the objects into groups with nothing between.

    Parameters
    ----------
    observed : array-like of bool, shape (n, n)
        Symmetric; true where a pair has a value.
    labels : sequence of length n, optional
        Names for the message. The default is positions.

    Raises
    ------
    ValueError
        If no chain of observed pairs joins some two objects.

    Examples
    --------
    >>> check_connected([[1, 1, 0], [1, 1, 0], [0, 0, 1]], "abc")
    Traceback (most recent call last):
    ValueError: Missing cells cut the objects into 2 groups...['a', 'b'] and ['c']...
    """
    groups = _components(np.asarray(observed, dtype=bool))
    if len(groups) > 1:
        names = range(sum(map(len, groups))) if labels is None else list(labels)
        shown = [_abridge([repr(names[i]) for i in group], ", ") for group in groups]
        listed = _abridge([f"[{group}]" for group in shown], " and ")
        raise ValueError(
            f"Missing cells cut the objects into {len(groups)} groups that are not "
            f"connected: {listed}. Add a value between them, or map each alone."
        )


def _components(observed: np.ndarray) -> list[list[int]]:
    """Search breadth first; SciPy's search would first make a sparse float copy."""
    unseen = np.ones(len(observed), dtype=bool)
    groups = []
    while unseen.any():
        group = [int(unseen.argmax())]
        unseen[group] = False
        for member in group:
            found = np.flatnonzero(observed[member] & unseen)
            unseen[found] = False
            group += found.tolist()
            if not unseen.any():
                break
        groups.append(sorted(group))
    return groups


def _abridge(items: list[str], separator: str, limit: int = 6) -> str:
    rest = [f"{len(items) - limit} more"] if len(items) > limit else []
    return separator.join(items[:limit] + rest)
