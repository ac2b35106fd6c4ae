"""Proximities and contingency tables, from files in any usual layout."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from cvms import proximity
from cvms.io._block import block_header, read_block
from cvms.io._format import Format, check_choice
from cvms.io._header import note_skipped
from cvms.io._labels import respell
from cvms.io._long import is_long, read_pairs, read_tally
from cvms.io._source import Source, StrPath
from cvms.io._square import as_square


def read_proximities(
    paths: StrPath | Sequence[StrPath],
    *,
    kind: str = "dissimilarity",
    symmetrize: bool = False,
    columns: Sequence[str] = (),
    format: Format | None = None,
) -> proximity.Proximities:
    r"""Read square matrices, triangles or lists of pairs.

    Parameters
    ----------
    paths : path or sequence of paths
        Several files are a subject each, named after the file. Objects are matched by
        label.
    kind : {"dissimilarity", "similarity"}, default="dissimilarity"
    symmetrize : bool, default=False
        Average each cell with its mirror image, instead of refusing a difference.
    columns : sequence of str, default=()
        For a list of pairs whose columns are not evident: those of the subject (if
        any), the two objects and the value.
    format : Format, optional

    Returns
    -------
    Proximities
        Checked, and converted to dissimilarities.

    Examples
    --------
    >>> from pathlib import Path
    >>> from cvms.io import read_proximities
    >>> _ = Path("drinks.csv").write_text("tea\ncoffee,2\nmilk,5,6\n")
    >>> data = read_proximities("drinks.csv")
    >>> data.labels
    ('tea', 'coffee', 'milk')
    >>> data.values[0]
    array([[0., 2., 5.],
           [2., 0., 6.],
           [5., 6., 0.]])
    """
    check_choice("kind", kind, ["dissimilarity", "similarity"])
    files = [Path(p) for p in ([paths] if isinstance(paths, str | PathLike) else paths)]
    if len({file.resolve() for file in files}) < len(files):
        raise ValueError("A file is listed twice, and so would be tested on itself.")
    read = [_read_one(Source(file, format), columns, kind) for file in files]
    data = read[0] if len(files) == 1 else _by_subject(files, read)
    with _blaming(files):
        return proximity.as_proximities(data, kind=kind, symmetrize=symmetrize)


def read_counts(
    path: StrPath, *, columns: Sequence[str] = (), format: Format | None = None
) -> proximity.Counts:
    r"""Read a contingency table, or lines that add up to one.

    Parameters
    ----------
    path : str or path
        A table, whose totals are left out; or a line for each cell (row, column,
        count); or a line for each individual (row, column).
    columns : sequence of str, default=()
        Those two or three columns, if the file has others.
    format : Format, optional

    Returns
    -------
    Counts

    Examples
    --------
    >>> from pathlib import Path
    >>> from cvms.io import read_counts
    >>> _ = Path("colours.csv").write_text("eyes,fair,red\nblue,32,3\nbrown,9,4\n")
    >>> read_counts("colours.csv").labels
    ('blue', 'brown', 'fair', 'red')
    """
    source = Source(path, format)
    header = block_header(source, square=False)
    if columns or is_long(source, header, square=False):
        table = read_tally(source, columns)
    else:
        block = read_block(source, header, square=False)
        note_skipped(source, block.start)
        table = pd.DataFrame(block.values, block.rows, block.columns)
        if block.columns and not block.rows:
            raise ValueError(
                f"{source.path}: it is not clear whether {block.columns[0]!r} holds "
                "counts or labels. Start each row with its label, and leave the cell "
                "above the labels empty."
            )
    with _blaming([source.path]):
        return proximity.as_counts(table)


def _read_one(source: Source, columns: Sequence[str], kind: str) -> Any:
    header = block_header(source, square=True)
    if columns or is_long(source, header, square=True):
        return read_pairs(source, columns)
    return as_square(read_block(source, header, square=True), source, kind)


def _by_subject(files: list[Path], read: list[Any]) -> Any:
    """Name each file's data after it; a file with subjects of its own keeps them."""
    stems = [file.stem for file in files]
    names = stems if len(set(stems)) == len(stems) else list(map(str, files))
    frames = [data for data in read if isinstance(data, pd.DataFrame)]
    matrices = [frame for frame in frames if not isinstance(frame.index, pd.RangeIndex)]
    if len(frames) == len(read) and not matrices:
        headed = [0, 1, 2, frames[0].columns[-1]]  # which may say "similarity"
        lists = map(_with_subject, frames, names)
        return pd.concat(lists, ignore_index=True).set_axis(headed, axis=1)
    for matrix in matrices[1:]:
        matrix.index = respell(matrix.index, matrices[0].index)
        matrix.columns = respell(matrix.columns, matrices[0].index)
    return dict(zip(names, read, strict=True))


def _with_subject(pairs: pd.DataFrame, name: str) -> pd.DataFrame:
    *subject, first, second, values = (pairs[column] for column in pairs)
    owner = name + ": " + subject[0] if subject else name
    return pd.DataFrame(dict(enumerate([owner, first, second, values])))


@contextmanager
def _blaming(files: list[Path]) -> Iterator[None]:
    """Name the file in a message about its values; several are named as subjects."""
    try:
        yield
    except ValueError as error:
        if len(files) > 1:
            raise
        raise ValueError(f"{files[0]}: " + str(error)) from None
