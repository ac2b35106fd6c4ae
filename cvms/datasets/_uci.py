"""Download, clean and cache the UCI data sets."""

import os
from http.client import HTTPException
from io import StringIO
from pathlib import Path
from urllib.request import urlopen

import pandas as pd

from cvms.datasets._catalogue import LABEL, SOURCES, Source
from cvms.io import write_text

UCI_TAGS = tuple(SOURCES)

_UCI_URL = "https://archive.ics.uci.edu/ml/machine-learning-databases"
_TIMEOUT_SECONDS = 30
_MAX_BYTES = 5_000_000  # the largest file has 0.3 MB


def fetch_uci(
    tag: str,
    *,
    data_home: str | os.PathLike[str] | None = None,
    base_url: str | None = None,
) -> tuple[pd.DataFrame, pd.Series]:
    """Return one of the 14 data sets of Andersen & Martinez, downloading it once.

    Parameters
    ----------
    tag : str
        The paper's name for the set; one of `UCI_TAGS`.
    data_home : path, optional
        The folder where ``<tag>.csv`` is kept. The default is the environment variable
        ``CVMS_DATA``, or else ``~/.cache/cvms``.
    base_url : str, optional
        A server that is laid out like UCI's. The default is the environment variable
        ``CVMS_UCI_URL``, or else the UCI Machine Learning Repository.

    Returns
    -------
    X : DataFrame
        Raw inputs: numbers and text, with NaN where a value is missing.
    y : Series
        One of two classes for each row.

    Raises
    ------
    OSError
        If the set is not cached and cannot be downloaded whole, or the cached file
        is something else.

    Examples
    --------
    >>> UCI_TAGS[:4]
    ('bc', 'bcw', 'bupa', 'credit')
    >>> X, y = fetch_uci("sonar")  # doctest: +SKIP
    >>> X.shape  # doctest: +SKIP
    (208, 60)
    """
    if tag not in SOURCES:
        raise ValueError(f"tag={tag!r} is unknown; use one of {', '.join(UCI_TAGS)}.")
    source = SOURCES[tag]
    folder = Path(data_home or os.environ.get("CVMS_DATA") or "~/.cache/cvms")
    path = folder.expanduser() / f"{tag}.csv"
    if not path.exists():
        _store(source, base_url or os.environ.get("CVMS_UCI_URL") or _UCI_URL, path)
    try:
        return _parse(path.read_text(encoding="utf-8"), source)
    except ValueError as error:  # it may be the user's own file, so it is not replaced
        raise OSError(
            f"{path} is not UCI's {tag!r} ({error}). Delete it to download the set "
            "again, or choose another folder."
        ) from error


def _store(source: Source, base_url: str, path: Path) -> None:
    """Download a set, and keep it only if it is whole."""
    try:
        raw = [_download(f"{base_url.rstrip('/')}/{name}") for name in source.paths]
        text = _clean("".join(raw), source)
        _parse(text, source)
    except (OSError, HTTPException, ValueError) as error:
        raise OSError(
            f"Could not download {path.stem!r} from {base_url} ({error}). Check the "
            f"connection, name a mirror in CVMS_UCI_URL, or put a copy at {path}."
        ) from error
    path.parent.mkdir(parents=True, exist_ok=True)
    write_text(path, text)


def _download(url: str) -> str:
    with urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
        content = response.read(_MAX_BYTES)
    if not content.endswith(b"\n"):
        raise ValueError("the file stops in the middle of a line")
    return content.decode("ascii")


def _clean(raw: str, source: Source) -> str:
    """Rewrite UCI's lines as CSV with a header, the class last and no row ids."""
    fields, header = source.fields.split(), [*source.inputs, LABEL]
    lines = [",".join(header)]
    for values in map(source.split, filter(None, raw.splitlines())):
        if len(values) == len(fields):  # echo has one broken line, with no class
            row = dict(zip(fields, values, strict=True))
            row[LABEL] = source.classes.get(row[LABEL], row[LABEL])
            lines.append(",".join(_tidy(row[name]) for name in header))
    return "\n".join(lines) + "\n"


def _tidy(value: str) -> str:
    return "" if value == "?" else value.removesuffix(".0")


def _parse(text: str, source: Source) -> tuple[pd.DataFrame, pd.Series]:
    """Read the CSV form, and check that it is the set that it should be."""
    frame = pd.read_csv(StringIO(text))
    if list(frame.columns) != [*source.inputs, LABEL]:
        raise ValueError("the columns are not those of this set")
    X, y = frame[source.inputs], frame[LABEL]
    found = len(X), int(frame.isna().sum().sum()), y.nunique()
    expected = source.n_rows, source.n_missing, 2
    if found != expected:
        raise ValueError(
            f"expected {expected} rows, missing cells and classes, but found {found}"
        )
    return X, y
