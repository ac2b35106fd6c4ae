"""The scales at which a picture of a table can be read."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from cvms.plotting._display import BLUE, GREY, PALE, Display, fitted, legend

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

    from cvms.validation import OrderHypothesisValidator


@dataclass(eq=False)
class ScalesDisplay(Display):
    """How well held-out data bear out a picture's neighbours, clusters and layout.

    At each scale, a pale bar shows what the table predicts with no map, and a narrow
    one what the picture does, with one standard error each way.

    Parameters
    ----------
    scales : DataFrame
        A validator's ``scales_``.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from cvms import OrderHypothesisValidator
    >>> validator = OrderHypothesisValidator(input="features", random_state=0)
    >>> display = ScalesDisplay.from_estimator(validator.fit(load_digits().data[:300]))
    >>> display.ax_.get_xticklabels()[1].get_text().splitlines()
    ['Clusters', '(can be read)']
    """

    scales: pd.DataFrame

    @classmethod
    def from_estimator(
        cls, validator: OrderHypothesisValidator, *, ax: Axes | None = None
    ) -> Self:
        """Plot the chosen map of a validator that was fitted to features."""
        if (scales := fitted(validator, "scales_")) is None:
            raise ValueError("This plot needs a validator with input='features'.")
        return cls(scales).plot(ax)

    def _draw(self, ax: Axes) -> None:
        scales, x = self.scales, np.arange(len(self.scales))
        table = ax.bar(x, scales["table"], 0.7, color=PALE, ec=GREY, lw=0.6)
        picture = ax.bar(x, scales["picture"], 0.35, color=BLUE)
        ax.errorbar(x, scales["picture"], scales["std_error"], fmt="none", c="k", lw=1)
        ax.axhline(0, color=GREY, lw=0.8)
        found = [scales["readable"], scales["repeatable"]]
        notes = np.select(found, ["can be read", "distorted"], "not borne out")
        names = (name.capitalize().replace(" ", "\n", 1) for name in scales.index)
        ax.set_xticks(x, list(map("{}\n({})".format, names, notes)))
        ax.set(ylabel="Held-out correlation", ylim=(None, 1.03))
        legend(ax, [(picture, "the picture"), (table, "the table, with no map")])
