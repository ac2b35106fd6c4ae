"""The result of a nested study, and the paper's Table 2 from it."""

from dataclasses import dataclass

import pandas as pd

from cvms._description import Described, Description, TableSection, digits

_YARDSTICKS = ("simplest", "best", "worst", "average")


@dataclass(frozen=True, repr=False)
class NestedResult(Described):
    """What `nested_cv` found; ``str()`` shows the table.

    Attributes
    ----------
    scores : DataFrame, outer folds by strategies
        The outer score of what each strategy chose.
    chosen : DataFrame, outer folds by strategies
        The parameters that it chose.
    table : DataFrame
        The columns of the paper's Table 2: the ``simplest`` tier, each strategy, and
        the ``best``, ``worst`` and ``average`` tier in hindsight. A strategy that has
        one of those names is headed "best strategy" or "simplest strategy". The rows
        are the ``mean`` outer score, its ``standard_error`` over the outer folds,
        ``picked_best`` (the share of folds in which the pick was the best tier) and,
        under ``average``, the ``correlation``.
    correlation : float
        Between the tiers' inner and outer scores, averaged over the outer folds.
    inner, outer : DataFrame, outer folds by tiers, simplest first
        Each tier's mean inner score and its outer score.
    metric : str
        The name of the outer score.
    n_fits : int

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from cvms import CVArchitectureSelector, nested_cv
    >>> selector = CVArchitectureSelector(cv=3)
    >>> nested_cv(selector, *load_iris(return_X_y=True), cv=3).outer.shape
    (3, 3)
    """

    scores: pd.DataFrame
    chosen: pd.DataFrame
    inner: pd.DataFrame
    outer: pd.DataFrame
    metric: str
    n_fits: int

    @property
    def correlation(self) -> float:
        """Between the tiers' inner and outer scores, averaged over the outer folds."""
        varied = (self.inner.nunique(axis=1) > 1) & (self.outer.nunique(axis=1) > 1)
        return float(self.inner[varied].corrwith(self.outer[varied], axis=1).mean())

    @property
    def by_fold(self) -> pd.DataFrame:
        """The columns of `table`, for each outer fold."""
        strategies = {
            f"{name} strategy" if name in _YARDSTICKS else name: column
            for name, column in self.scores.items()
        }
        return pd.DataFrame(
            {
                "simplest": self.outer.iloc[:, 0],
                **strategies,
                "best": self.outer.max(axis=1),
                "worst": self.outer.min(axis=1),
                "average": self.outer.mean(axis=1),
            }
        )

    @property
    def table(self) -> pd.DataFrame:
        """The paper's Table 2, for one data set."""
        folds = self.by_fold
        picked_best = folds.ge(folds["best"], axis=0).mean()
        picked_best["average"] = self.outer.ge(folds["best"], axis=0).mean(axis=None)
        rows = {
            "mean": folds.mean(),
            "standard_error": folds.sem(),
            "picked_best": picked_best,
            "correlation": pd.Series({"average": self.correlation}),
        }
        return pd.DataFrame(rows, index=folds.columns).T

    @property
    def description(self) -> Description:
        """The table, with a row for each way of choosing."""
        headings = {"standard_error": "std. error", "picked_best": "picked best"}
        frame = self.table.T.rename(columns=headings).dropna(axis=1, how="all")
        shares = dict.fromkeys(["picked best", "correlation"], digits([1], 3))
        section = TableSection(
            f"Outer {self.metric} over {len(self.scores)} folds",
            frame.rename_axis("choice"),
            "No choice saw these folds. Best, worst and average are over the tiers, in "
            "hindsight.",
            formats=shares | {"std. error": digits(frame["mean"])},
        )
        return Description("Nested cross-validation", [section])
