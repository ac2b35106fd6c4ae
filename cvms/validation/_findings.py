"""From a finished search to the p-value, the summary and the verdict."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from cvms.search import SearchResults
from cvms.strategies import Selection, describe, paired_pvalues
from cvms.validation._folds import HeldOut, Judge
from cvms.validation._problem import MapProblem, Trial
from cvms.validation._pvalues import Row, adjusted_pvalue, combine
from cvms.validation._verdict import verdict

if TYPE_CHECKING:
    import pandas as pd

_AVERAGED = ("null_mean", "aic", "n_observations", "n_classes", "n_levels")


class Findings:
    """The evidence for the chosen map."""

    def __init__(
        self,
        problem: MapProblem,
        search: SearchResults,
        selection: Selection,
        seed: int,
    ) -> None:
        self.problem, self.selection, self.seed = problem, selection, seed
        table = selection.tiers.table
        self.splits = np.flatnonzero(table.usable_splits)
        trials = (
            [row[split].extra for split in self.splits] for row in search.outcomes
        )
        self.trials: list[list[Trial]] = [row if all(row) else [] for row in trials]
        self.rows: list[Row] = [[each.result for each in row] for row in self.trials]
        self.running = np.flatnonzero(~table.failed).tolist()
        self.floor = problem.design.least_pvalue(problem.scoring, seed)
        rivals = [self.rows[i] for i in self.running]
        adjusted = adjusted_pvalue(self.rows[self.selection.index], rivals)
        self.pvalue = max(adjusted, self.floor)

    def held_out(self, splits: list[Any], seeds: list[int]) -> HeldOut:
        """Return the chosen map's observations on the first split that was scored."""
        first, trial = self.splits[0], self.trials[self.selection.index][0]
        judge = self.problem.prepare(splits[first], seeds[first]).judge
        return judge.held_out(trial.points, trial.result)

    def verdict(self, collapsed: bool) -> str:
        """Return the finding in plain words."""
        dimensions = {i: self.trials[i][0].points.shape[1] for i in self.running}
        design = self.problem.design
        return verdict(
            design, self.selection, self.rows, dimensions, self.pvalue, collapsed
        )

    def summary(self) -> "pd.DataFrame":
        """Return a row for each map, hypothesis and baseline."""
        import pandas as pd

        records = []
        for i, params in enumerate(self.problem.params):
            kind = "map" if i < len(self.problem.models) else next(iter(params))
            name = _name(params) if kind == "map" else params[kind]
            records.append(
                {
                    "name": name,
                    "kind": kind,
                    **self._figures(self.rows[i]),
                    "pvalue": self._own_pvalue(kind, name, self.rows[i]),
                    "pvalue_vs_best": self._against_winner(self.rows[i]),
                    "chosen": i == self.selection.index,
                }
            )
        return pd.DataFrame(records).set_index("name")

    def _own_pvalue(self, kind: str, name: Any, row: Row) -> float:
        """Return a row's p-value as if it had been the only one."""
        if (
            kind == "hypothesis"
        ):  # it was fitted to nothing, so all the data can test it
            classes = self.problem.hypotheses[name]
            return max(self._everything.test(classes, self.seed).pvalue, self.floor)
        if not row:
            return np.nan
        pvalue = combine([result.pvalue for result in row])
        return pvalue if kind == "baseline" else max(pvalue, self.floor)

    @cached_property
    def _everything(self) -> Judge:
        return Judge(self.problem.design.dissimilarities(), self.problem.scoring)

    def _figures(self, row: Row) -> dict[str, float]:
        """Average the splits; a failed row is all NaN."""
        if not row:
            return dict.fromkeys(("e_bar_squared", "std_error", *_AVERAGED), np.nan)
        scores = np.array([result.statistic for result in row])
        spread = scores.std(ddof=1) if len(row) > 1 else np.nan
        return {
            "e_bar_squared": scores.mean(),
            "std_error": spread * np.sqrt(1 / len(row) + self._correction()),
            **{
                name: sum(getattr(r, name) for r in row) / len(row)
                for name in _AVERAGED
            },
        }

    def _against_winner(self, row: Row) -> float:
        if not row:
            return np.nan
        winner = self.selection.tiers.scores[self.selection.tier]
        scores = np.array([[result.statistic for result in row]])
        return float(paired_pvalues(winner, scores, self._correction())[0])

    def _correction(self) -> float:
        return self.selection.tiers.correction(self.selection.corrected)


def _name(params: dict[str, Any]) -> str:
    """Write a candidate as its name in a dict of estimators, then its parameters."""
    settings = {key: value for key, value in params.items() if key != "estimator"}
    if "estimator" not in params:
        return describe(params)
    return (
        f"{params['estimator']}: {describe(settings)}"
        if settings
        else str(params["estimator"])
    )
