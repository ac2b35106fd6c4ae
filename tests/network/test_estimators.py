"""The estimators' interface: scikit-learn's contract, prediction and errors."""

import copy
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.model_selection import cross_validate
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

from cvms import CGMLPClassifier, CGMLPRegressor
from cvms.network import predict_together
from tests.network.reference import TASKS, matrices_of, outputs, problem, scores


@parametrize_with_checks(
    [
        CGMLPClassifier(),
        CGMLPRegressor(relevance=True, keep_sign=True),
        CGMLPRegressor(),
    ]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("kind", "parent"),
    [(CGMLPClassifier, MLPClassifier), (CGMLPRegressor, MLPRegressor)],
)
def test_is_a_subclass_without_partial_fit(kind, parent):
    assert isinstance(kind(), parent)
    assert not hasattr(kind(), "partial_fit")


@pytest.mark.parametrize("task", TASKS)
def test_the_parents_forward_pass_agrees(task):
    kind, X, y = problem(task)
    net = kind((9, 4), random_state=0).fit(X, y)
    if kind is CGMLPRegressor:
        assert_allclose(net.predict(X), MLPRegressor.predict(net, X), atol=1e-12)
    else:
        theirs = MLPClassifier.predict_proba(net, X)
        assert_allclose(net.predict_proba(X), theirs, atol=1e-12)
        assert_allclose(np.exp(net.predict_log_proba(X)), theirs, atol=1e-12)
        best = theirs > 0.5 if task == "multilabel" else theirs.argmax(axis=1)
        assert_array_equal(net.predict(X), best)
    assert net.n_weights(X.shape[1], net.n_outputs_) == sum(
        map(np.size, matrices_of(net))
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16])
@pytest.mark.parametrize("shape", [(1, 3), (200, 8), (40_001, 19)])
def test_any_memory_layout_predicts_alike(shape, dtype):
    X = np.random.default_rng(0).integers(-3, 4, shape).astype(dtype)
    net = CGMLPRegressor(random_state=0).fit(X[:50], X[:50, 0] + X[:50, -1])
    expected = scores(matrices_of(net), "tanh", X)[:, 0]
    strided = np.repeat(X, 2, axis=1)[::-1, ::2][::-1]
    for rows in (X, np.asfortranarray(X), strided, X[::-1].copy()[::-1]):
        rows.setflags(write=False)
        assert_allclose(net.predict(rows), expected, atol=1e-5)
        assert_array_equal(net.predict(net.prepare_inputs(rows)), net.predict(rows))


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_probabilities_do_not_saturate_through_float32(task):
    kind, X, y = problem(task)
    X = X.astype(np.float32)
    net = kind((), random_state=0).fit(X, y)
    net.coefs_[0] *= 15 / np.abs(scores(matrices_of(net), "", X)).max()
    net.coefs_[0] *= 2 if task == "binary" else 1
    probabilities = net.predict_proba(X)
    assert probabilities.dtype == np.float64
    assert 0 < probabilities.min() < 1e-9
    assert probabilities.max() < 1
    assert_allclose(probabilities.sum(axis=1), 1, rtol=1e-15)
    assert np.isfinite(net.predict_log_proba(X * 1e6)).all()


def test_prediction_takes_little_more_memory_than_its_result():
    kind, X, y = problem("binary", n_rows=400_000)
    net = kind((100,), random_state=0).fit(X[:99], y[:99])
    net.predict(X[:1])
    tracemalloc.start()
    result = net.predict_proba(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < result.nbytes + 4e6


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_weights_have_the_type_asked_for(dtype):
    kind, X, y = problem("regression")
    net = kind(dtype=dtype, random_state=0).fit(X, y)
    assert {each.dtype for each in net.coefs_ + net.intercepts_} == {np.dtype(dtype)}
    rows = X.astype(np.float32)
    assert_allclose(net.predict(net.prepare_inputs(rows)), net.predict(X), atol=1e-4)


@pytest.mark.parametrize("task", TASKS)
def test_threads_share_a_training_set_and_match_plain_fits(task):
    kind, X, y = problem(task)
    X = pd.DataFrame(X, columns=list("abcdef"))
    template = kind(random_state=0)
    before = dict(vars(template))
    training_set, inputs = template.prepare(X, y), template.prepare_inputs(X)
    assert vars(template) == before
    training_set, inputs = pickle.loads(pickle.dumps((training_set, inputs)))

    def fit(width):
        net = copy.copy(template).set_params(hidden_layer_sizes=width)
        return net.fit_prepared(training_set)

    with ThreadPoolExecutor(3) as pool:
        nets = list(pool.map(fit, [2, 6, 20]))
    for net in nets:
        alone = sklearn.clone(net).fit(X, y)
        assert vars(alone).keys() == vars(net).keys()
        assert_array_equal(outputs(net, inputs), outputs(alone, X))


@pytest.mark.parametrize("n_rows", [1, 250])
@pytest.mark.parametrize("task", TASKS)
def test_networks_predict_together_as_they_do_alone(task, n_rows):
    kind, X, y = problem(task)
    shapes = [((3,), "tanh"), ((9, 4), "relu"), ((), "tanh"), ((5,), "logistic")]
    nets = [kind(*shape, random_state=0).fit(X, y) for shape in shapes]
    for net, answer in zip(nets, predict_together(nets, X[:n_rows]), strict=True):
        assert_allclose(answer, outputs(net, X[:n_rows]), rtol=1e-12)


def test_columns_are_checked_by_name_and_number():
    kind, X, y = problem("binary")
    frame = pd.DataFrame(X, columns=list("abcdef"))
    net = kind(random_state=0).fit(frame, y)
    with pytest.raises(ValueError, match="feature names should match"):
        net.predict(frame[list("fedcba")])
    with pytest.raises(ValueError, match="X has 2 features"):
        net.predict(kind().prepare_inputs(X[:, :2]))
    assert not hasattr(net.fit(X, y), "feature_names_in_")


def test_metadata_routing_delivers_sample_weight():
    kind, X, y = problem("binary")
    weights, rows = np.arange(len(y)) % 5, np.arange(200)
    with sklearn.config_context(enable_metadata_routing=True):
        net = kind(random_state=0).set_fit_request(sample_weight=True)
        (routed,) = cross_validate(
            net.set_score_request(sample_weight=False),
            X,
            y,
            cv=[(rows, rows)],
            params={"sample_weight": weights},
            return_estimator=True,
        )["estimator"]
    assert routed.loss_ == net.fit(X[rows], y[rows], weights[rows]).loss_


def test_keep_sign_clips_only_on_a_side_that_no_target_is_on():
    x = np.arange(11.0)[:, None]
    y, new = np.hstack([x, -x, x - 5]), [[-20.0], [20.0]]
    y[10], weights = -y[10], np.arange(11) < 10  # a row without weight has no say
    net = CGMLPRegressor((), alpha=0, random_state=0)
    free = net.fit(x, y, weights).predict(new)
    assert_allclose(free, [[-20, 20, -25], [20, -20, 15]], atol=0.01)
    kept = net.set_params(keep_sign=True).fit(x, y, weights).predict(new)
    assert_array_equal(kept, free * [[0, 0, 1], [1, 1, 1]])


ROWS = np.arange(8.0).reshape(4, 2)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"activation": "tan"}, "activation='tan' is invalid; use one of .*'tanh'"),
        ({"hidden_layer_sizes": (4, 0)}, "positive integers"),
        ({"hidden_layer_sizes": 2.5}, "positive integers"),
        ({"alpha": -1}, "alpha=-1 is invalid"),
        ({"tol": np.nan}, "tol=nan is invalid"),
        ({"relevance": "yes"}, "relevance='yes' is invalid; use True or False"),
        ({"max_iter": 0}, "max_iter=0 is invalid"),
        ({"dtype": np.float16}, "np.float32 or np.float64"),
        ({"random_state": "a"}, "cannot be used to seed"),
        ({"class_weight": {0: -1}}, "class_weight must be"),
        ({"class_weight": "equal"}, "class_weight"),
        ({"hidden_layer_sizes": 10**12}, "units, and the limit is 100,000"),
        ({"hidden_layer_sizes": (9000, 9000)}, "weights, and the limit is 50,000,000"),
    ],
)
def test_bad_parameters_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        CGMLPClassifier(**settings).fit(ROWS, [0, 1, 0, 1])


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (["a"] * 4, "only one class, 'a'"),
        ([0, 1, np.nan, 1], "1 missing labels"),
        (["a", "b", np.nan, "a"], "1 missing labels"),
        (["a", None, None, "b"], "2 missing labels"),
        (pd.array(["a", "b", pd.NA, "a"]), "1 missing labels"),
        ([0, 1, np.inf, 1], "infinity"),
        ([0.5, 1, 2, 3], "continuous"),
        (np.array(["a", 1, "a", 1], object), "mixes text and numbers"),
        ([[0, 1], [2, 0], [1, 1], [0, 0]], "only 0 and 1"),
        ([0, 1, 0], "inconsistent numbers of samples: 4 and 3"),
    ],
)
def test_bad_labels_are_explained(y, message):
    with pytest.raises(ValueError, match=message):
        CGMLPClassifier().fit(ROWS, y)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("value", "name"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_unusable_values_are_located(container, value, name):
    X = ROWS.copy()
    X[2, 1] = value
    net = CGMLPRegressor(random_state=0).fit(ROWS, [0, 1, 2, 3])
    for call in (net.predict, net.prepare_inputs, lambda X: net.fit(X, [0, 1, 2, 3])):
        with pytest.raises(ValueError, match=f"X contains {name} in column 1"):
            call(container(X))


@pytest.mark.parametrize("weights", [[1, -1, 1, 1], [0] * 4, [1, np.nan, 1, 1], [1, 1]])
def test_bad_sample_weights_are_refused(weights):
    with pytest.raises(ValueError, match="sample_weight"):
        CGMLPRegressor().fit(ROWS, [0, 1, 2, 3], weights)


def test_sizes_that_depend_on_the_data_are_refused():
    with pytest.raises(ValueError, match="10,001 classes"):
        CGMLPClassifier().fit(np.zeros((10_001, 1)), np.arange(10_001))
    tracemalloc.start()
    for n_features in (3 * 10**6, 10**11):
        with pytest.raises(ValueError, match="weights, and the limit"):
            CGMLPClassifier().fit(sparse.csr_array((2, n_features)), [0, 1])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6


def test_warm_start_refuses_another_problem():
    net = CGMLPClassifier(warm_start=True, random_state=0).fit(ROWS, [0, 1, 0, 1])
    with pytest.raises(ValueError, match="same classes"):
        net.fit(ROWS, [0, 2, 0, 2])
    with pytest.raises(ValueError, match="layers of the previous fit"):
        net.set_params(hidden_layer_sizes=3).fit(ROWS, [0, 1, 0, 1])
