"""A choice and the reason for it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from cvms._description import (
    Described,
    Description,
    TableSection,
    digits,
    figure,
    in_words,
    parameter_columns,
    probability,
)
from cvms.strategies._tiers import Tiers

if TYPE_CHECKING:
    import pandas as pd

_UNSURE = 0.1  # the default strategy's level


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
    values = (float(f"{v:.6g}") if isinstance(v, float) else v for v in values)
    text = ", ".join(f"{n}={v!r}" for n, v in zip(names, values, strict=True))
    return " ".join(text.split()) or "the estimator as given"


@dataclass(frozen=True, repr=False, eq=False)
class Selection(Described):
    """Which candidate a strategy chose, and why; ``str()`` explains it.

    Attributes
    ----------
    index : int
        The chosen candidate's row in ``cv_results_``.
    params : dict
        Its parameters.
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
        "best mean", "no clear gain", "close" (behind the choice, but by too little to
        matter or to be sure of), "worse", "dropped" (by a race or the clock) and
        "failed". The index is that candidate's row in ``cv_results_``.

    Examples
    --------
    >>> import numpy as np
    >>> from cvms.strategies import Plan, ScoreTable
    >>> scores = np.array([[0.80, 0.85, 0.90], [0.83, 0.83, 0.92]])
    >>> table = ScoreTable(scores, [{"depth": 1}, {"depth": 2}], np.array([1, 2]))
    >>> print(Plan("significance").choose(table))
    Chose depth=1, with a mean score of 0.8500. It is the simplest tier, and no other
    beats every simpler one at 90% confidence (paired t-test).
    <BLANKLINE>
    The best candidate of each tier
    depth   score  std. error      p  verdict
    -------------------------------------------
    1      0.8500      0.0289      -  chosen
    2      0.8600      0.0300  0.290  best mean
    A tier is the candidates of one complexity. Means over 3 splits; higher is better. A
    small p means that a tier beats all simpler ones.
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
    def params(self) -> dict[str, Any]:
        """The chosen candidate's parameters."""
        return self.tiers.table.params[self.index]

    @property
    def metric(self) -> str:
        """The score that the choice was made on."""
        return self.tiers.table.metric

    @property
    def explanation(self) -> str:
        """The choice, its score and the reason, without the table."""
        name, sign = in_words(self.metric)
        mean = figure(sign * self.tiers.means[self.tier])
        choice = describe(self.params)
        return f"Chose {choice}, with a mean {name} of {mean}. {self.reason}"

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
        stopped = False if source.dropped is None else source.dropped
        table["verdict"] = np.where(stopped, "dropped", "failed").tolist()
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
        tiers, chosen = self.tiers, self.tiers.means[self.tier]
        gaps, pvalues = chosen - tiers.means, tiers.pvalues(self.corrected)[self.tier]
        close = (gaps <= tiers.negligible_gain()) | (pvalues >= _UNSURE)
        verdicts = np.select(
            [gaps <= 0, close], ["no clear gain", "close"], "worse"
        ).tolist()
        if self.tiers.means[self.tiers.best] > chosen:
            verdicts[self.tiers.best] = "best mean"
        verdicts[self.tier] = "chosen"
        return verdicts

    @property
    def description(self) -> Description:
        """The explanation, then the tiers."""
        import pandas as pd

        tiers = self.table
        params = [self.tiers.table.params[row] for row in tiers.index]
        settings = parameter_columns(params).set_axis(tiers.index)
        name, sign = in_words(self.metric)
        tiers["mean"] *= sign
        headings = {"mean": name, "standard_error": "std. error", "p_value": "p"}
        figures = tiers.drop(columns="params").rename(columns=headings)
        sizes = figures["complexity"]
        if settings.eq(sizes.map("{:g}".format), axis=0).all().any():
            del figures["complexity"]  # a parameter says it already
        elif (sizes % 1 == 0).all():
            figures["complexity"] = sizes.astype(int)
        note = (
            "A tier is the candidates of one complexity. Means over "
            f"{self.tiers.scores.shape[1]} splits; "
            + ("higher is better." if sign > 0 else "lower is better.")
        )
        if tiers["p_value"].notna().any():
            note += " A small p means that a tier beats all simpler ones."
        score = digits(tiers["mean"])
        section = TableSection(
            "The best candidate of each tier",
            pd.concat([settings, figures], axis=1).dropna(axis=1, how="all"),
            note,
            marked=tiers[["verdict"]] == "chosen",
            formats={name: score, "std. error": score, "p": probability},
        )
        return Description("Model selection", [self.explanation, section])
