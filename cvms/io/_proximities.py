"""Proximities and contingency tables: which cells are labels, and which values."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from cvms import proximity
from cvms._messages import argument, check_choice
from cvms._spelling import NO_VALUE, is_number, is_word, quoted, respell
from cvms.io._format import Format, StrPath, note
from cvms.io._sheet import Header, Sheet, first_wide_line, note_skipped, table_header
from cvms.io._source import Source, open_source
from cvms.order import OrderHypothesis
from cvms.proximity import Labelled, typed

_PAIRS = ("subject", "object", "object", "value")
_TALLY = ("row", "column", "count")


def read_proximities(
    paths: StrPath | Sequence[StrPath],
    *,
    kind: str = "dissimilarity",
    symmetrize: bool = False,
    signed: bool = False,
    columns: Sequence[str] = (),
    format: Format | None = None,
) -> proximity.Proximities:
    r"""Read square matrices, triangles or lists of pairs.

    Parameters
    ----------
    paths : path or sequence of paths
        Several files are a subject each, named after the file. Objects are matched by
        label.
    kind : {"dissimilarity", "similarity", "sorts"}, default="dissimilarity"
        Sorts are one file: the objects' labels, then a column of piles for each judge.
    symmetrize : bool, default=False
        Average each cell with its mirror image, instead of refusing a difference.
    signed : bool, default=False
        Accept negative dissimilarities, for uses in which only their order matters.
    columns : sequence of str, default=()
        For a list of pairs whose columns are not evident: those of the subject (if
        any), the two objects and the value. If only the two objects' are named, every
        other column is a subject.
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
    check_choice("kind", kind, ["dissimilarity", "similarity", "sorts"])
    files = [Path(p) for p in ([paths] if isinstance(paths, str | PathLike) else paths)]
    if len({file.resolve() for file in files}) < len(files):
        raise ValueError("A file is listed twice, and so would be tested on itself.")
    if kind == "sorts":
        if len(files) > 1:
            raise ValueError("Sorts must be in one file, with a column for each judge.")
        sheet, labels, judges = _open_labelled(files[0], format, measured=False)
        piles = pd.DataFrame(
            {sheet.name(i): sheet.spellings(i) for i in judges}, labels
        )
        unsorted = piles.isin([*NO_VALUE, *sheet.missing])
        return proximity.as_proximities(piles.mask(unsorted), kind=kind)
    read = [_read_one(open_source(file, format), columns, kind) for file in files]
    data = read[0] if len(files) == 1 else _by_subject(files, read)
    with _blaming(files[0]) if len(files) == 1 else nullcontext():
        return proximity.as_proximities(
            data, kind=kind, symmetrize=symmetrize, signed=signed
        )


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
    source = open_source(path, format)
    header = _block_header(source, square=False)
    if columns or typed.is_long(header.names, header.head, square=False):
        sheet, used = _open_list(source, columns, _TALLY)
        counts = sheet.amounts(used[2]) if used[2:] else np.ones(len(sheet.lines))
        sides = sheet.labels(used[0]), sheet.labels(used[1])
        with _blaming(source.path):
            if used[2:] and not columns:
                typed.check_counts(sheet.name(used[2]), *sides)
            return proximity.as_counts(proximity.tally(*sides, counts))
    table = _read_block(header, square=False)
    note_skipped(source, header.line + (not header.names))
    if table.columns and not table.rows:
        raise ValueError(
            f"{source.path}: it is not clear whether {table.columns[0]!r} holds counts "
            "or labels. Start each row with its label, and leave the cell above the "
            "labels empty."
        )
    with _blaming(source.path):
        return proximity.as_counts(table)


def read_variables(path: StrPath, format: Format | None = None) -> pd.DataFrame:
    r"""Read what else is known of the objects, for `cvms.fit_variables`.

    Parameters
    ----------
    path : str or path
        A table whose first column holds the objects' labels.
    format : Format, optional

    Returns
    -------
    DataFrame
        Indexed by the labels, with columns as `read_table` gives them.

    Examples
    --------
    >>> from pathlib import Path
    >>> from cvms.io import read_variables
    >>> _ = Path("sites.csv").write_text("site,depth,use\n07,1.5,hay\n12,3,sheep\n")
    >>> read_variables("sites.csv")
        depth    use
    07    1.5    hay
    12    3.0  sheep
    """
    sheet, labels, used = _open_labelled(path, format, measured=True)
    return pd.DataFrame({sheet.name(i): sheet.read(i)[0] for i in used}, labels)


def read_hypotheses(
    path: StrPath, format: Format | None = None, *, n_classes: int = 20
) -> dict[Hashable, OrderHypothesis]:
    r"""Read one or more predictions of which objects are closer than which.

    Parameters
    ----------
    path : str or path
        Predicted distances, as a matrix, a triangle, or a line for each pair with a
        column for each hypothesis. Or a line for each object: its label, and then its
        coordinates or the name of its cluster.
    format : Format, optional
    n_classes : int, default=20
        The most classes of distance to form.

    Returns
    -------
    dict of OrderHypothesis
        Named after their columns if there are several, and else after the file.

    Examples
    --------
    >>> from pathlib import Path
    >>> from cvms.io import read_hypotheses
    >>> _ = Path("heat.csv").write_text("drink,served\ntea,hot\nsoup,hot\nmilk,cold\n")
    >>> read_hypotheses("heat.csv")
    {'heat': <OrderHypothesis: 3 objects, 2 classes>}
    """
    header = _block_header(open_source(path, format), square=True)
    name = _stem(Path(path))
    head = header.head
    wide = typed.starts_with_pairs(head) and len(header.names) > 3
    if len(head) < len(head[0]) == len(set(head[0])):
        if all(map(is_number, head[0])) and not all(map(str.isdecimal, head[0])):
            raise ValueError(f"{path}: start each line with the object's label.")
        table = read_variables(path, format)
        if table.shape == table.select_dtypes("number").shape:
            return {name: OrderHypothesis.from_configuration(table, n_classes)}
        if table.shape[1] > 1:
            raise ValueError(
                f"{path}: after its label, each object needs either coordinates or "
                "one cluster. Remove the other columns."
            )
        return {name: OrderHypothesis.from_clusters(table.iloc[:, 0])}
    columns = header.names[:2] if wide else ()
    data = read_proximities(path, signed=True, columns=columns, format=format)
    return {
        each: OrderHypothesis.from_distances(data.take([k]), n_classes)
        for k, each in enumerate(data.subjects or [name])
    }


def _stem(file: Path) -> str:
    return Path(file.name.removesuffix(".gz")).stem


def _open_labelled(
    path: StrPath, format: Format | None, measured: bool
) -> tuple[Sheet, list[str], list[int]]:
    """Return a table, the labels in its first column, and its other columns."""
    source = open_source(path, format)
    corner, *names = source.head[min(source.head)]
    # A saved series has its one name beside an empty corner, which is no title.
    header = table_header(source, names if len(names) == 1 and not corner else ())
    if not (used := [i for i in header.wanted if i]):
        raise ValueError(f"{path} needs the objects' labels, and then other columns.")
    sheet = Sheet(header, used if measured else ())
    return sheet, _row_labels(sheet, 0), used


def _read_one(
    source: Source, columns: Sequence[str], kind: str
) -> Labelled | pd.DataFrame:
    header = _block_header(source, square=True)
    if len(columns) == 2:
        return _read_wide(table_header(source, expected=columns), columns)
    listed = typed.is_long(header.names, header.head, square=True)
    if columns or listed or typed.starts_with_pairs(header.head):
        return _read_pairs(source, columns)
    proximity.check_size(len(header.head) - 1)
    block = _read_block(header, square=True)
    if not block.columns and len(block.values) == block.values.shape[1] + 1:
        line = header.line + 1
        if not np.isnan(block.values[:2]).any():
            raise ValueError(
                f"{source.path} has a row too many for a square matrix. If line {line} "
                "holds labels, give " + argument("header_line", line) + "."
            )
    # A lower triangle's first label may stand alone above the first value.
    above = [n for n, row in source.head.items() if n <= header.line and row[0]]
    first_label = source.head[above[-1]][0] if above else None
    with _blaming(source.path):
        square = typed.as_square(block, kind, first_label)
    took_label = not block.columns and len(square.rows or ()) > len(block.rows or ())
    note_skipped(source, above[-1] if took_label else header.line + (not header.names))
    return square


def _by_subject(
    files: list[Path], read: list[Labelled | pd.DataFrame]
) -> proximity.Layout:
    """Name each file's data after it; a file with subjects of its own keeps them."""
    stems = list(map(_stem, files))
    names = stems if len(set(stems)) == len(files) else list(map(str, files))
    named = dict(zip(names, read, strict=True))
    lists = {name: x for name, x in named.items() if isinstance(x, pd.DataFrame)}
    if len(lists) == len(named):
        frames = []
        for name, pairs in lists.items():
            *subject, first, second, values = (pairs[column] for column in pairs)
            owner = name + ": " + subject[0] if subject else name
            frames.append(pd.DataFrame(dict(enumerate([owner, first, second, values]))))
        headed = [0, 1, 2, values.name]  # which may say "similarity"
        return pd.concat(frames, ignore_index=True).set_axis(headed, axis=1)
    known: list[str] = []
    for name, matrix in named.items():
        if isinstance(matrix, Labelled) and matrix.rows and matrix.columns:
            known = known or list(map(str, matrix.rows))
            sides = (respell([*map(str, x)], known) for x in matrix[1:] if x)
            named[name] = Labelled(matrix.values, *sides)
    return named


@contextmanager
def _blaming(file: Path) -> Iterator[None]:
    """Name the file in a message about its values."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{file}: " + str(error)) from None


def _open_list(
    source: Source, columns: Sequence[str], roles: tuple[str, ...]
) -> tuple[Sheet, list[int]]:
    """Return a list and its columns for all `roles` or all but one, values last."""
    header = table_header(source, expected=columns)
    used = list(map(header.position, columns))
    used = used or typed.values_last(header.names, header.head, header.wanted)
    if not len(roles) - 1 <= len(used) <= len(roles):
        raise ValueError(
            f"{source.path} has a line for each pair, but the roles of "
            f"{quoted(filter(None, header.names))} are not clear. List the columns to "
            f"use with "
            + argument("columns")
            + f", in the order {', '.join(roles)}."
            + " If the others are a subject each, list only the two objects."
            * (roles == _PAIRS)
        )
    return Sheet(header, used[2:][-1:]), used


def _read_pairs(source: Source, columns: Sequence[str]) -> pd.DataFrame:
    """Return the columns (subject, object, object, value); the subject is optional."""
    sheet, (*labelled, valued) = _open_list(source, columns, _PAIRS)
    frame = pd.DataFrame({sheet.name(i): sheet.labels(i) for i in labelled})
    if not columns and len(labelled) == 3:
        with _blaming(source.path):
            frame = frame[typed.subject_first(frame)]
    first, second = frame.columns[-2:]
    codes, spellings = pd.factorize(frame[second])
    frame[second] = np.array(respell(spellings, frame[first].unique()), object)[codes]
    frame[sheet.name(valued)] = sheet.numbers(valued)
    return frame


def _read_wide(header: Header, objects: Sequence[str]) -> pd.DataFrame:
    """Turn a column for each subject into (subject, object, object, value)."""
    sides = list(map(header.position, objects))
    if not (used := [i for i in header.wanted if i not in sides]):
        raise ValueError(f"{header.source.path} has no column of values.")
    sheet = Sheet(header, used)
    first, second = (pd.Series(sheet.labels(i)) for i in sides)
    second = pd.Series(respell(second.tolist(), first.unique()))
    pairs = pd.DataFrame({"first": first, "second": second})
    each = [pairs.assign(subject=sheet.name(i), value=sheet.numbers(i)) for i in used]
    return pd.concat(each, ignore_index=True)[["subject", *pairs, "value"]]


def _block_header(source: Source, square: bool) -> Header:
    """Find the labels above the numbers; a `Header` without names if there are none."""
    line, given = first_wide_line(source), source.format.header_line
    first = source.head[line]
    labelled: bool | None = given != 0
    if given is None:
        labelled = typed.holds_labels(first, [*source.below(line).values()], square)
        if labelled is None:
            raise ValueError(
                f"{source.where(line)}: {quoted(first[1:], 3)} could be labels or "
                "values. Give "
                + argument("header_line", line)
                + " for labels, or "
                + argument("header_line", 0)
                + "."
            )
        if not (labelled or square) and is_word(first[0]) and any(first[1:]):
            note(
                f"{source.where(line)} is read as counts. If it holds labels, give "
                + argument("header_line", line)
                + "."
            )
    if labelled:
        return Header(source, first, line)
    numeric = [n for n, row in source.head.items() if any(map(is_number, row))]
    return Header(source, [], min(numeric or source.head) - 1)


def _read_block(header: Header, square: bool) -> Labelled:
    """Read the numbers below a header, and the column that labels them if one does."""
    source, head = header.source, header.head
    beside = typed.label_column(header.names, head, square)
    if beside == 0 and typed.lacks_corner(header.names, head):
        header = replace(header, names=["", *header.names])
    sheet = Sheet(header, set(range(len(head))) - {beside}, matrix=True)
    if header.names and (unnamed := set(sheet.unnamed()) - {beside}):
        raise ValueError(
            f"{source.where(header.line)}: column {min(unnamed) + 1} has values but no "
            "label. Label it; or, if the labels are on another line, give "
            + argument("header_line")
            + "."
        )
    used = [i for i in header.wanted or range(len(sheet.columns)) if i != beside]
    values = np.full((len(used), len(sheet.lines)), np.nan)
    for k, i in enumerate(used):
        if header.names and i < len(head) and all(map(is_word, head[i])):
            raise ValueError(
                f"{source.path}: the column {sheet.name(i)!r} holds no numbers. "
                "Remove it, or give " + argument("drop", [sheet.name(i)]) + "."
            )
        if i < len(sheet.columns):  # a triangle may stop short of its last label
            values[k] = sheet.numbers(i)
    rows = None if beside is None else _row_labels(sheet, beside)
    above = [header.names[i] for i in used] if header.names else None
    above = respell(above, rows) if above and rows and square else above
    block, totals = typed.without_totals(Labelled(values.T, rows, above))
    for total in totals:
        note(f"{source.path}: the {total} holds totals and is left out.")
    return block


def _row_labels(sheet: Sheet, i: int) -> list[str]:
    labels = pd.Series(sheet.spellings(i))
    if (wrong := labels.eq("") | labels.duplicated()).any():
        label = labels[wrong.argmax()]
        problem = f"{label[:60]!r} labels two rows" if label else "the row has no label"
        raise ValueError(
            f"{sheet.where(wrong.argmax())}: {problem}. Give each row a label of its "
            "own, or remove the line."
        )
    return labels.tolist()
