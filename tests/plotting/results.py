"""Small finished results, fitted once for the tests of plots and pages."""

import warnings
from functools import cache

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist, squareform
from sklearn.datasets import load_iris, load_wine
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import FitFailedWarning
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

from cvms import (
    CVArchitectureSelector,
    OrderHypothesis,
    OrderHypothesisValidator,
    compare,
)
from cvms.studies import paper_study

AWKWARD = ["<b>x</b>", "$a_b$", "[red]", "=1+1", r"$\oops{$", "_under", "{{ 7 }}"]
LABELS = [*AWKWARD, *"pqrst"]
IRIS = load_iris(return_X_y=True)


def ratings(n_components=2, n_subjects=6):
    rng = np.random.default_rng(0)
    distances = pdist(rng.normal(size=(len(LABELS), n_components)))
    noisy = np.abs(rng.normal(distances, 0.1, (n_subjects, len(distances))))
    return [pd.DataFrame(squareform(row), LABELS, LABELS) for row in noisy]


@cache
def selector(depths=(1, 2, 8)):
    search = CVArchitectureSelector(
        DecisionTreeClassifier(),
        {"max_depth": list(depths)},
        complexity="max_depth",
        cv=5,
        random_state=0,
    )
    with warnings.catch_warnings(action="ignore", category=FitFailedWarning):
        return search.fit(*IRIS)


@cache
def validator():
    return OrderHypothesisValidator(
        param_grid={"n_components": [1, 2, 3], "scale": ["ratio", "ordinal"]},
        hypotheses={"_$h$": OrderHypothesis.random(len(LABELS), random_state=0)},
        cv=3,
        random_state=0,
    ).fit(ratings())


@cache
def comparison():
    learners = {
        "<b>x</b>": GaussianNB(),
        "$a_b$": DecisionTreeClassifier(),
        "{{ 7 }}": DummyClassifier(),
    }
    holed = np.where(IRIS[0] == 3, np.nan, IRIS[0]), IRIS[1]  # naive Bayes fails
    tables = {"<i>": IRIS, "wine": load_wine(return_X_y=True), "holed": holed}
    with warnings.catch_warnings(action="ignore", category=FitFailedWarning):
        return compare(learners, tables, cv=3, random_state=0)


@cache
def study():
    return paper_study({"<b>x</b>": IRIS, "echo": IRIS}, cv=2, random_state=0)
