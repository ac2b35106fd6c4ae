"""Plots of finished results, as scikit-learn-style Display objects.

A Display holds numbers. Its ``plot(ax=None)`` draws them, sets ``ax_`` and ``figure_``
and returns the Display; showing or saving the figure is up to the caller.
"""

from cvms.plotting._curves import DimensionDisplay, MethodsDisplay, SelectionDisplay
from cvms.plotting._display import Display
from cvms.plotting._maps import MapDisplay, MatchedMapsDisplay
from cvms.plotting._scatters import OrderDisplay, ShepardDisplay
from cvms.plotting._studies import CriticalDifferenceDisplay, WidthDisplay

__all__ = [
    "CriticalDifferenceDisplay",
    "DimensionDisplay",
    "Display",
    "MapDisplay",
    "MatchedMapsDisplay",
    "MethodsDisplay",
    "OrderDisplay",
    "SelectionDisplay",
    "ShepardDisplay",
    "WidthDisplay",
]
