import json
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist, squareform

from cvms.cli import main


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        """Parse standard output, and refuse NaN and Infinity as other readers do."""
        assert self.code == 0, self.err
        return json.loads(self.out, parse_constant=pytest.fail)

    @property
    def error(self):
        """Return the one line that a failed command leaves."""
        assert self.code != 0
        assert self.out == ""
        (line,) = self.err.splitlines()
        assert line.startswith("Error: ")
        return line

    @property
    def text(self):
        """Return standard output without its line breaks and padding."""
        assert self.code == 0, self.err
        return " ".join(self.out.split())


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.delenv("CVMS_TRACEBACK", raising=False)


@pytest.fixture
def cvms(capsys):
    """Run the command in this process; the first argument is split at its spaces."""

    def run(words, *more):
        code = main([*words.split(), *map(str, more)])
        return Outcome(code, *capsys.readouterr())

    return run


@pytest.fixture
def table():
    """Simulate train.csv, whose class and price both follow from its size."""
    rng = np.random.default_rng(0)
    size = rng.normal(size=60).round(2)
    frame = pd.DataFrame(
        {
            "size": size,
            "colour": rng.choice(["red", "blue"], 60),
            "class": np.where(size > 0, "large", "small"),
        }
    )
    frame.to_csv("train.csv", index=False)
    prices = frame.drop(columns="class").assign(price=(100 + 10 * size).round(1))
    prices.to_csv("prices.csv", index=False)
    return frame


@pytest.fixture
def plane():
    """Simulate plane.csv, the distances among twelve labelled points in a plane."""
    points = np.random.default_rng(0).normal(size=(12, 2))
    labels = ["<b>x</b>", "[red]", "$a_b$", "=1+1", "007", *"abcdefg"]
    frame = pd.DataFrame(squareform(pdist(points)).round(6), labels, labels)
    frame.to_csv("plane.csv")
    return frame
