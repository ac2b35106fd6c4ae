import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.calibration import calibration_curve
from sklearn.cluster import KMeans
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.metrics import confusion_matrix, precision_score, recall_score
from sklearn.model_selection import TimeSeriesSplit
from sklearn.tree import DecisionTreeRegressor

from cvms import CVArchitectureSelector
from cvms.report import TrainingRows, describe_selection, selection_report
from cvms.report._columns import _last_splits, effect, importances
from tests.report.test_pages import Page

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(300, 3)), columns=["big", "small", "$noise$"])
Y = 2 * X["big"] + X["small"]
QUICK = {"architectures": [2], "param_grid": {}, "cv": 3, "random_state": 0}
TWO = ["Confusion matrix", "Finding 'True'", "Can the probabilities be believed?"]
NUMBERS, COLUMNS = ["Predicted and true", "The errors"], "Which columns matter"


EFFECTS = "Which way they act"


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


@pytest.mark.parametrize("time", [None, False, True])
def test_a_model_that_only_memorises_has_no_important_column(time):
    noise = np.random.default_rng(1).normal(size=300)
    selector = only(DecisionTreeRegressor(), time=time).fit(X, noise)
    table = importances(selector, TrainingRows(X, noise))
    assert (table["mean"] < 3 * table["error"]).all()


@pytest.mark.parametrize(
    ("selector", "y", "plots"),
    [
        (
            CVArchitectureSelector(**QUICK, ensemble="blend"),
            Y > 0,
            [*TWO, COLUMNS, EFFECTS],
        ),
        (CVArchitectureSelector(**QUICK, refit=False), Y > 3.5, TWO),
        (only(RidgeClassifier()), np.arange(300) % 20, [TWO[0], COLUMNS]),
        (only(LinearRegression()), Y, [*NUMBERS, COLUMNS, EFFECTS]),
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
    assert {*map(str, counts.ravel()), "<b>", "$a_b$"} <= page.plots["Confusion matrix"]
    assert "Hidden units" in page.plots["Does a larger model help?"]
    assert "What became of each column" in page.texts


def drawn(description, title):
    (plot,) = (x for x in description.sections if getattr(x, "title", "") == title)
    return plot.draw(ax=Figure().subplots()).ax_


def test_a_weight_counts_as_that_many_rows():
    y = Y + 2 * X["$noise$"] > 2
    weights = np.where(y, 1, 6) * (np.arange(300) % 3)  # they make True rare
    selector = only(LogisticRegression())
    selector.fit(X[["big", "small"]], y, sample_weight=weights)
    found = describe_selection(selector, estimate=selector.estimate_.at_threshold(0.2))
    rows = selector.predictions_
    rows = rows.loc[rows.index.repeat(weights[rows.index])]
    truth, chances = rows["target"], rows["probability_True"]
    pair = truth, chances >= 0.2
    cells = [text.get_text() for text in drawn(found, "Confusion matrix").texts]
    assert cells == [f"{count:,}" for count in confusion_matrix(*pair).flat]
    point = recall_score(*pair), precision_score(*pair)
    rule = found.data["threshold"]
    assert (rule["recall"], rule["precision"]) == pytest.approx(point)
    _, dot, guess = drawn(found, TWO[1]).lines
    assert_allclose(dot.get_xydata(), [point])
    assert_allclose(guess.get_ydata(), truth.mean())
    curve = drawn(found, TWO[2]).lines[0].get_xydata()
    expected = calibration_curve(truth, chances, n_bins=4, strategy="quantile")
    assert_allclose(curve.T[::-1], expected, rtol=1e-6)


def test_rows_without_weight_are_neither_drawn_nor_shuffled_in():
    weights = np.arange(300) % 3
    wild = X.mul(np.where(weights, 1, 100), axis=0)
    y = Y.where(weights > 0, 1000)
    selector = only(LinearRegression()).fit(wild, y, sample_weight=weights)
    (dots,) = drawn(describe_selection(selector), "The errors").collections
    assert_allclose(dots.get_offsets()[:, 1], np.zeros(200), atol=1e-9)
    assert_allclose(dots.get_sizes() / dots.get_sizes().min(), weights[weights > 0])
    found = importances(selector, TrainingRows(wild, y, weights))["mean"]
    assert_allclose(found, [1.6, 0.4, 0], rtol=0.3, atol=1e-9)


def test_a_parameter_left_alone_shows_its_value():
    grid = [{"max_depth": [1]}, {"max_depth": [2], "splitter": ["random"]}]
    selector = CVArchitectureSelector(
        DecisionTreeRegressor(), grid, complexity="max_depth", cv=3, random_state=0
    ).fit(X, Y)
    assert " default " in str(selector.selection_)
    tables = describe_selection(selector).tables[-2:]
    assert [list(x.frame["splitter"]) for x in tables] == 2 * [["best", "random"]]


def test_a_report_names_the_loss_that_a_candidate_leaves_unset():
    fitted = CVArchitectureSelector(task="regression", cv=2, random_state=0)
    candidates = describe_selection(fitted.fit(X, np.exp(Y / 2))).tables[-1].frame
    assert set(candidates["loss"]) == {"squared_error", "poisson"}


@pytest.mark.parametrize(
    "options", [{"cv": TimeSeriesSplit(4)}, {"cv": 4, "time": True}]
)
def test_a_forecasts_importances_come_from_models_of_earlier_rows(options):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 2)))
    selector = CVArchitectureSelector(LinearRegression(), {}, **options).fit(X, X[0])
    splits = _last_splits(selector, X.index)
    assert len(splits) > 1
    assert all(train.max() < test.min() for train, test in splits)


def test_the_direction_of_an_effect_is_the_model_s_slope():
    selector = only(LinearRegression()).fit(X, Y)
    values, means = effect(selector, X, 0)
    slope = selector.best_estimator_.coef_[0]
    assert np.polyfit(values, means, 1)[0] == pytest.approx(slope)


def test_a_forecast_is_drawn_against_time():
    selector = only(LinearRegression(), time=True).fit(X, Y)
    true, forecast = drawn(describe_selection(selector), "Forecasts over time").lines
    assert_allclose(true.get_xydata(), np.column_stack([range(300), Y])[150:])
    assert_allclose(forecast.get_ydata(), selector.predictions_["prediction"])
