"""Assemble a verdict, plots and tables into one page that needs no other file."""

import platform
import warnings
from base64 import b64encode
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from io import BytesIO
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib import style
from matplotlib.figure import Figure

from cvms import __version__
from cvms.plotting import Display
from cvms.report._tables import Table

Settings = Mapping[str, Any] | None

_LIBRARIES = ("scikit-learn", "numpy", "scipy", "numba", "pandas", "matplotlib")
# Text stays text, so the browser finds fonts for any script; a salt fixes the ids.
_SVG = {"svg.fonttype": "none", "svg.hashsalt": "cvms"}


@dataclass(frozen=True)
class Plot:
    """A titled picture, as a data URL."""

    title: str
    caption: str
    url: str
    wide: bool


def plot(
    title: str, caption: str, draw: Callable[..., Display], *args: Any, **kwargs: Any
) -> Plot:
    """Call a Display's constructor, away from pyplot and from the user's style."""
    svg = BytesIO()
    with style.context(["default", _SVG]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does")
        figure = Figure(layout="constrained")
        display = draw(*args, ax=figure.subplots(), **kwargs)
        figure.set_size_inches(display.figsize)
        figure.savefig(svg, format="svg", dpi=180, metadata={"Date": None})
    url = "data:image/svg+xml;base64," + b64encode(svg.getvalue()).decode()
    return Plot(title, caption, url, wide=display.figsize[0] > 6)


def page(
    title: str,
    verdict: Sequence[str],
    facts: Mapping[str, str],
    plots: Sequence[Plot],
    tables: Sequence[Table],
    settings: Settings,
) -> str:
    """Return the HTML, with every piece of text escaped."""
    environment = Environment(
        loader=PackageLoader("cvms.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    versions = {"cvms": __version__, "Python": platform.python_version()}
    return environment.get_template("page.html").render(
        title=title,
        verdict=verdict,
        facts=facts,
        plots=plots,
        tables=tables,
        settings={name: _setting(value) for name, value in (settings or {}).items()},
        versions=versions | {name: version(name) for name in _LIBRARIES},
    )


def _setting(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return str(value)
