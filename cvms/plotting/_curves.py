"""Held-out scores by complexity, by dimension and by method."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from cvms.plotting._display import (
    BLUE,
    GREY,
    MARKERS,
    PALE,
    SERIES,
    Display,
    fitted,
    legend,
    literal,
    ring,
)
from cvms.strategies import describe

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

_MAX_TICKS = 10


@dataclass(eq=False)
class SelectionDisplay(Display):
    """Each tier's mean score against its complexity, with the choice circled.

    Parameters
    ----------
    table : DataFrame
        A ``selection_.table``. The bars span one standard error each way.
    metric : str, default="score"
        The name of the score.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from cvms import CVArchitectureSelector
    >>> selector = CVArchitectureSelector(
    ...     DecisionTreeClassifier(), {"max_depth": [1, 2, 4]}, complexity="max_depth"
    ... ).fit(*load_iris(return_X_y=True))
    >>> SelectionDisplay.from_estimator(selector).figure_.savefig("selection.png")
    """

    table: pd.DataFrame
    metric: str = "score"

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Axes | None = None) -> Self:
        """Plot the ``selection_`` of a fitted selector or validator."""
        selection = fitted(estimator, "selection_")
        return cls(selection.table, selection.metric).plot(ax)

    def _draw(self, ax: Axes) -> None:
        x, means = self._positions(ax), self.table["mean"].to_numpy()
        verdicts = self.table["verdict"].to_numpy()
        line = "-" if self.table["complexity"].notna().all() else "none"
        errors = self.table["standard_error"].to_numpy()
        bars = ax.errorbar(x, means, errors, **_bar_style(BLUE, "o", line))
        entries: list[tuple[Any, str]] = [(bars, "mean ± standard error")]
        for tier in np.flatnonzero(verdicts == "chosen"):
            ax.axhline(means[tier], color=GREY, lw=0.7, ls=":")
            entries.append(ring(ax, x[tier], means[tier]))
        if (failed := x[verdicts == "failed"]).size:
            along = ax.get_xaxis_transform()
            (marks,) = ax.plot(failed, 0 * failed + 0.04, "x", c=GREY, transform=along)
            entries.append((marks, "failed"))
        ax.set_ylabel(f"Held-out {literal(self.metric)}")
        _finish(ax, entries)

    def _positions(self, ax: Axes) -> np.ndarray:
        """Lay the tiers along the x axis: by size if they have one, else in turn."""
        sizes = self.table["complexity"].to_numpy(dtype=float)
        if np.isfinite(sizes).all() and (sizes > 0).all():
            ax.set_xlabel("Complexity")
            if sizes.max() > 5 * sizes.min():
                ax.set_xscale("log")
            if len(sizes) <= _MAX_TICKS:
                ax.set_xticks(sizes, [f"{size:g}" for size in sizes])
                ax.set_xticks([], minor=True)
            return sizes
        turns = np.arange(len(sizes))
        step = -(-len(sizes) // (2 * _MAX_TICKS))
        names = [literal(params) for params in self.table["params"]]
        ax.set_xticks(turns[::step], names[::step], rotation=30, ha="right")
        return turns


@dataclass(eq=False)
class DimensionDisplay(Display):
    """Held-out fit against the number of dimensions, with a line for each kind of map.

    Parameters
    ----------
    table : DataFrame
        A row per map: the ``series`` that it belongs to, its ``n_components``,
        ``e_bar_squared`` and ``std_error``, and whether it was ``chosen``.
    references : dict of str to float
        The scores of hypotheses and baselines, drawn as level lines.

    Examples
    --------
    >>> from cvms import OrderHypothesisValidator
    >>> from cvms.datasets import load_fisher
    >>> grid = {"n_components": [1, 2, 3]}
    >>> validator = OrderHypothesisValidator(param_grid=grid, input="counts")
    >>> display = DimensionDisplay.from_estimator(validator.fit(load_fisher()))
    >>> display.ax_.get_xticks().tolist()
    [1, 2, 3]
    """

    table: pd.DataFrame
    references: dict[str, float]

    @classmethod
    def from_estimator(cls, validator: Any, *, ax: Axes | None = None) -> Self:
        """Plot a fitted validator whose candidates set ``n_components``."""
        summary = fitted(validator, "summary_")
        is_map = summary["kind"] == "map"
        parts = [_split_dimension(p) for p in validator.cv_results_["params"]]
        dimensions, series = zip(*parts, strict=True)
        if None in dimensions:
            raise ValueError(
                "Not every candidate sets n_components; put it in param_grid, or use "
                "MethodsDisplay."
            )
        table = summary[is_map].assign(n_components=dimensions, series=series)
        return cls(table, summary["e_bar_squared"][~is_map].to_dict()).plot(ax)

    def _draw(self, ax: Axes) -> None:
        entries: list[tuple[Any, str]] = []
        lines = self.table.sort_values("n_components", kind="stable").groupby(
            "series", sort=False
        )
        for k, (name, rows) in enumerate(lines):
            dodge = 0.16 * ((k + 0.5) / len(lines) - 0.5)  # so bars hide no others
            x, y = rows["n_components"] + dodge, rows["e_bar_squared"]
            style = _bar_style(SERIES[k % len(SERIES)], MARKERS[k % len(MARKERS)], "-")
            bars = ax.errorbar(x, y, rows["std_error"], **style)
            entries.insert(k, (bars, literal(name)))
            if (chosen := rows["chosen"]).any():
                entries.append(ring(ax, x[chosen].item(), y[chosen].item()))
        for k, (name, score) in enumerate(self.references.items()):
            level = ax.axhline(score, color=GREY, lw=1, dashes=(1 + 3 * k, 2))
            entries.append((level, literal(name)))
        dimensions = np.unique(self.table["n_components"])
        ax.set_xticks(dimensions)
        ax.set_xlim(dimensions[0] - 0.4, dimensions[-1] + 0.4)
        ax.set(xlabel="Dimensions", ylabel="Held-out Ē²")
        _finish(ax, entries)


@dataclass(eq=False)
class MethodsDisplay(Display):
    """The held-out fit of each map and hypothesis: Heiser and Meulman's Tables 3 to 5.

    Parameters
    ----------
    summary : DataFrame
        A validator's ``summary_``. The bars span one standard error each way.

    Examples
    --------
    >>> from cvms import OrderHypothesisValidator
    >>> from cvms.datasets import load_fisher
    >>> validator = OrderHypothesisValidator(input="counts").fit(load_fisher())
    >>> MethodsDisplay.from_estimator(validator).ax_.get_yticklabels()[-1].get_text()
    'margins only'
    """

    summary: pd.DataFrame

    @classmethod
    def from_estimator(cls, validator: Any, *, ax: Axes | None = None) -> Self:
        """Plot a fitted validator."""
        return cls(fitted(validator, "summary_")).plot(ax)

    def _draw(self, ax: Axes) -> None:
        table = self.summary.assign(line=range(len(self.summary)))
        entries: list[tuple[Any, str]] = []
        for k, (kind, rows) in enumerate(table.groupby("kind", sort=False)):
            style = _bar_style(GREY if k else BLUE, MARKERS[k], "none")
            x, errors = rows["e_bar_squared"], rows["std_error"]
            entries.append((ax.errorbar(x, rows["line"], xerr=errors, **style), kind))
        chosen = table[table["chosen"]].iloc[0]
        entries.append(ring(ax, chosen["e_bar_squared"], chosen["line"]))
        names = [literal(name).replace(", ", ",\n", 1) for name in table.index]
        ax.set_yticks(table["line"], names)
        ax.set(xlabel="Held-out Ē²", ylim=(len(table) - 0.4, -0.6))
        ax.grid(axis="x", color=PALE)
        legend(ax, entries)


def _split_dimension(params: dict[str, Any]) -> tuple[int | None, str]:
    """Separate a candidate's dimension from a description of the rest."""
    rest = {k: v for k, v in params.items() if not k.endswith("n_components")}
    dimension = next((params[k] for k in params if k not in rest), None)
    words = all(isinstance(value, str) for value in rest.values())
    name = ", ".join(rest.values()) if words else describe(rest)
    return dimension, name or "map"


def _bar_style(color: str, marker: str, line: str) -> dict[str, Any]:
    return {
        "color": color,
        "marker": marker,
        "ls": line,
        "ms": 5,
        "lw": 1.6,
        "elinewidth": 1,
        "capsize": 2.5,
    }


def _finish(ax: Axes, entries: list[tuple[Any, str]]) -> None:
    ax.margins(0.08)
    ax.grid(axis="y", color=PALE)
    legend(ax, entries)
