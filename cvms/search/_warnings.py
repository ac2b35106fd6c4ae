"""Boil the warnings of many fits down to one of each kind."""

import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

_TALLY = re.compile(r" \(([\d,]+) such warnings in all\)$")


@contextmanager
def recorded_warnings() -> Iterator[list[warnings.WarningMessage]]:
    """Hold back every warning, from any thread, in the list that this yields."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield caught


@contextmanager
def summarized_warnings() -> Iterator[None]:
    """Give one warning per category for the block: its commonest text, and a count."""
    with recorded_warnings() as caught:
        yield
    texts: defaultdict[type[Warning], Counter[str]] = defaultdict(Counter)
    for warning in caught:
        text = str(warning.message)
        inner = _TALLY.search(text)  # a nested search has already summed its own
        count = int(inner[1].replace(",", "")) if inner else 1
        texts[warning.category][_TALLY.sub("", text)] += count
    for category, counts in texts.items():
        total = counts.total()
        tally = f" ({total:,} such warnings in all)" if total > 1 else ""
        warnings.warn(counts.most_common(1)[0][0] + tally, category, stacklevel=4)
