"""Redraw the pictures in docs/images: ``python -m benchmarks.pictures``."""

import doctest
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.spatial.distance import pdist, squareform
from sklearn import datasets
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from cvms import CVArchitectureSelector, OrderHypothesisValidator, compare
from cvms.plotting import (
    CriticalDifferenceDisplay,
    DimensionDisplay,
    MapDisplay,
    OrderDisplay,
    SelectionDisplay,
)

IMAGES = Path(__file__).parents[1] / "docs" / "images"
FLAGS = doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS
HUES = "red orange yellow lime green teal cyan azure blue violet magenta rose"


def selection():
    """Choose among widths 4 to 48 on scikit-learn's digits."""
    selector = CVArchitectureSelector(
        param_grid={"alpha": [1.0]},
        architectures=[4, 6, 8, 12, 16, 24, 32, 48],
        scoring="accuracy",
        random_state=0,
    ).fit(*datasets.load_digits(return_X_y=True))
    figure = Figure((6, 3.6), layout="constrained")
    SelectionDisplay.from_estimator(selector, ax=figure.subplots())
    return figure


def validation():
    """Map simulated ratings of twelve hues on a circle, by ten subjects."""
    rng, names = np.random.default_rng(0), HUES.split()
    angles = np.linspace(0, 2 * np.pi, 12, endpoint=False) + rng.normal(0, 0.1, 12)
    distances = pdist(np.column_stack([np.cos(angles), np.sin(angles)]))
    subjects = [
        pd.DataFrame(squareform(np.abs(rng.normal(distances, 0.3))), names, names)
        for _ in range(10)
    ]
    validator = OrderHypothesisValidator(random_state=0).fit(subjects)
    figure = Figure((12, 3.7), layout="constrained")
    axes = figure.subplots(1, 3, width_ratios=[1, 1, 1.25])
    for display, ax in zip(
        [MapDisplay, DimensionDisplay, OrderDisplay], axes, strict=True
    ):
        display.from_estimator(validator, ax=ax)
    return figure


def comparison():
    """Rank five quick learners on scikit-learn's bundled sets and on simulated ones."""
    tables = {
        name: getattr(datasets, f"load_{name}")(return_X_y=True)
        for name in ("iris", "wine", "breast_cancer")
    }
    for k in range(2, 11):
        tables[f"simulated {k}"] = datasets.make_classification(
            400, n_informative=k, random_state=k
        )
    learners = {
        "SVM": SVC(),
        "nearest neighbours": KNeighborsClassifier(),
        "discriminant analysis": LinearDiscriminantAnalysis(),
        "naive Bayes": GaussianNB(),
        "decision tree": DecisionTreeClassifier(),
    }
    scaled = {k: make_pipeline(StandardScaler(), v) for k, v in learners.items()}
    result = compare(scaled, tables, cv=5, random_state=0)
    figure = Figure((7.5, 2.1), layout="constrained")
    CriticalDifferenceDisplay.from_result(result, ax=figure.subplots())
    return figure


if __name__ == "__main__":
    IMAGES.mkdir(exist_ok=True)
    for picture in (selection, validation, comparison):
        path = IMAGES / f"{picture.__name__}.png"
        picture().savefig(path, dpi=120, bbox_inches="tight", pad_inches=0.15)
    with chdir(IMAGES):  # the worked examples save their own figures
        for page in ("interpreting-a-map", "testing-hypotheses", "pictures"):
            doctest.testfile(f"../{page}.md", module_relative=False, optionflags=FLAGS)
