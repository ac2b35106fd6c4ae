import numpy as np
import pandas as pd
import pytest
from sklearn.cluster import KMeans
from sklearn.linear_model import LinearRegression, RidgeClassifier
from sklearn.metrics import confusion_matrix
from sklearn.tree import DecisionTreeRegressor

from cvms import CVArchitectureSelector
from cvms.report import TrainingRows, selection_report
from cvms.report._held_out import importances
from tests.report.test_pages import Page

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(300, 3)), columns=["big", "small", "$noise$"])
Y = 2 * X["big"] + X["small"]
QUICK = {"architectures": [2], "param_grid": {}, "cv": 3, "random_state": 0}
TWO = ["Right and wrong", "Finding 'True'", "Can the probabilities be believed?"]
NUMBERS, COLUMNS = ["Predicted and true", "The errors"], "Which columns matter"


def only(estimator, **options):
    return CVArchitectureSelector(estimator, {}, cv=3, random_state=0, **options)


@pytest.mark.parametrize("index", [X.index[::-1], [0] * 300])
def test_importance_is_what_theory_gives(index):
    frame = X.set_axis(index)
    selector = only(LinearRegression()).fit(frame, Y.to_numpy())
    found = importances(selector, TrainingRows(frame, Y))["mean"]
    # Shuffling adds twice a term's variance to the error.
    truth = 2 * np.array([4, 1, 0]) * X.var() / Y.var()
    assert found.to_dict() == pytest.approx(truth.to_dict(), rel=0.2, abs=1e-9)


@pytest.mark.parametrize("time", [None, True])
def test_a_model_that_only_memorises_has_no_important_column(time):
    noise = np.random.default_rng(1).normal(size=300)
    selector = only(DecisionTreeRegressor(), time=time).fit(X, noise)
    table = importances(selector, TrainingRows(X, noise))
    assert (table["mean"] < 3 * table["error"]).all()


@pytest.mark.parametrize(
    ("selector", "y", "plots"),
    [
        (CVArchitectureSelector(**QUICK, ensemble="blend"), Y > 0, [*TWO, COLUMNS]),
        (CVArchitectureSelector(**QUICK, refit=False), Y > 3.5, TWO),
        (only(RidgeClassifier()), np.arange(300) % 20, [TWO[0], COLUMNS]),
        (only(LinearRegression()), Y, [*NUMBERS, COLUMNS]),
        (only(LinearRegression()), X, []),
        (only(KMeans(2)), Y, []),
    ],
)
def test_the_plots_suit_the_task(selector, y, plots):
    page = Page(selection_report(selector.fit(X, y), X, y))
    assert list(page.plots)[:-1] == plots


def test_the_confusion_matrix_counts_the_held_out_rows():
    y = np.where(Y + 2 * X["$noise$"] > 0, "<b>", "$a_b$")
    selector = CVArchitectureSelector(**QUICK).fit(X[["big", "small"]], y)
    page, held_out = Page(selection_report(selector)), selector.predictions_
    counts = confusion_matrix(held_out["target"], held_out["prediction"])
    assert {*map(str, counts.ravel()), "<b>", "$a_b$"} <= page.plots["Right and wrong"]
    assert "Hidden units" in page.plots["Does a larger model help?"]
    assert "What became of each column" in page.texts
