"""A choice and the reason for it."""

from dataclasses import dataclass
from textwrap import fill
from typing import TYPE_CHECKING, Any

import numpy as np

from cvms.strategies._tiers import Tiers

if TYPE_CHECKING:
    import pandas as pd


def describe(params: dict[str, Any]) -> str:
    """Write a candidate's parameters on one line, without needless step prefixes.

    Examples
    --------
    >>> from cvms.strategies import describe
    >>> describe({"tree__max_depth": 3, "tree__criterion": "gini"})
    "max_depth=3, criterion='gini'"
    """
    short = [name.rpartition("__")[2] for name in params]
    names = short if len(set(short)) == len(short) else list(params)
    values = (v.item() if isinstance(v, np.generic) else v for v in params.values())
    text = ", ".join(f"{n}={v!r}" for n, v in zip(names, values, strict=True))
    return " ".join(text.split()) or "the estimator as given"


@dataclass(frozen=True, repr=False, eq=False)
class Selection:
    """Which candidate a strategy chose, and why; ``str()`` explains it.

    Attributes
    ----------
    index : int
        The chosen candidate's row in ``cv_results_``.
    metric : str
        The score that it was chosen on.
    reason : str
        Why it won, in a sentence or two.
    explanation : str
        The choice, its score and the reason.
    table : DataFrame
        A row per tier, simplest first: ``complexity``, the ``params`` of its best
        candidate, their ``mean`` score and ``standard_error``, the largest one-sided
        ``p_value`` against a simpler tier, and a ``verdict``, one of "chosen",
        "best mean", "worse" (than the choice), "no clear gain" and "failed". The
        index is that candidate's row in ``cv_results_``.

    Examples
    --------
    >>> import numpy as np
    >>> from cvms.strategies import Plan, ScoreTable
    >>> scores = np.array([[0.80, 0.85, 0.90], [0.83, 0.83, 0.92]])
    >>> table = ScoreTable(scores, [{"depth": 1}, {"depth": 2}], np.array([1, 2]))
    >>> print(Plan("significance").choose(table))
    Chose depth=1, with a mean score of 0.85. It is the simplest tier, and no other
    beats every simpler one at 90% confidence (paired t-test).
    <BLANKLINE>
     complexity  params  mean  standard_error  p_value   verdict
              1 depth=1  0.85         0.02887        -    chosen
              2 depth=2  0.86            0.03   0.29 best mean
    """

    tiers: Tiers
    tier: int
    reason: str
    corrected: bool | str

    @property
    def index(self) -> int:
        """The chosen candidate's row in ``cv_results_``."""
        return int(self.tiers.candidates[self.tier])

    @property
    def metric(self) -> str:
        """The score that the choice was made on."""
        return self.tiers.table.metric

    @property
    def explanation(self) -> str:
        """The choice, its score and the reason, without the table."""
        return (
            f"Chose {describe(self.tiers.table.params[self.index])}, with a mean "
            f"{self.metric} of {self.tiers.means[self.tier]:.4g}. {self.reason}"
        )

    @property
    def table(self) -> "pd.DataFrame":
        """A row per tier."""
        import pandas as pd

        tiers, source = self.tiers, self.tiers.table
        rows = np.arange(len(source.params))
        levels = rows if source.complexity is None else source.complexity
        table = pd.DataFrame(
            {
                "complexity": np.nan if source.complexity is None else levels,
                "params": [describe(params) for params in source.params],
            }
        )
        table.loc[tiers.candidates, "mean"] = tiers.means
        errors = tiers.standard_errors(self.corrected)
        table.loc[tiers.candidates, "standard_error"] = errors
        table.loc[tiers.candidates, "p_value"] = self._against_simpler()
        table["verdict"] = "failed"
        table.loc[tiers.candidates, "verdict"] = self._verdicts()

        # A tier without a score is shown by its first failure.
        shown = np.concatenate([tiers.candidates, rows[source.failed]])
        return table.loc[shown[np.unique(levels[shown], return_index=True)[1]]]

    def _against_simpler(self) -> np.ndarray:
        largest = np.full(len(self.tiers), np.nan)
        if self.tiers.table.complexity is not None:
            largest[1:] = np.tril(self.tiers.pvalues(self.corrected), -1)[1:].max(
                axis=1
            )
        return largest

    def _verdicts(self) -> list[str]:
        chosen = self.tiers.means[self.tier]
        verdicts = [
            "worse" if m < chosen else "no clear gain" for m in self.tiers.means
        ]
        if self.tiers.means[self.tiers.best] > chosen:
            verdicts[self.tiers.best] = "best mean"
        verdicts[self.tier] = "chosen"
        return verdicts

    def __str__(self) -> str:
        table = self.table.dropna(axis=1, how="all").to_string(
            index=False, na_rep="-", float_format=_figure
        )
        return f"{fill(self.explanation, 84)}\n\n{table}"

    __repr__ = __str__


def _figure(value: float) -> str:
    return f"{value:.0f}" if abs(value) >= 1e4 else f"{value:.4g}"
