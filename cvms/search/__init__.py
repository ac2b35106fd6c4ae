"""Score every candidate on every split: the core of both meta-estimators.

A meta-estimator describes its work as a `Problem`, and `run_search` brings the
rest: joblib dispatch, failures, progress and the cache. Nothing here knows of labels,
networks or maps.
"""

from cvms.search._candidates import configure, draw_seeds, expand_grid, forget_fit
from cvms.search._problem import Outcome, Problem
from cvms.search._results import SearchResults, split_overlap
from cvms.search._run import run_search
from cvms.search._warnings import summarized_warnings

__all__ = [
    "Outcome",
    "Problem",
    "SearchResults",
    "configure",
    "draw_seeds",
    "expand_grid",
    "forget_fit",
    "run_search",
    "split_overlap",
    "summarized_warnings",
]
