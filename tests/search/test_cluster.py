"""Both meta-estimators and both studies on a real cluster of processes, on loopback."""

import os
import time

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial.distance import pdist, squareform
from sklearn.datasets import load_iris
from sklearn.naive_bayes import GaussianNB

from cvms import CVArchitectureSelector, OrderHypothesisValidator, compare, nested_cv
from cvms.search import Outcome, Problem, Search

distributed = pytest.importorskip("distributed")
X, Y = load_iris(return_X_y=True)


@pytest.fixture(scope="module")
def client():
    options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "silence_logs": 50,
    }
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, **options
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def selector():
    return CVArchitectureSelector(architectures=[1, 3], cv=3, random_state=0)


def validation():
    rng = np.random.default_rng(0)
    distances = pdist(rng.normal(size=(9, 2)))
    subjects = [squareform(distances * rng.lognormal(0, 0.2, 36)) for _ in range(4)]
    validator = OrderHypothesisValidator(
        param_grid={"n_components": [1, 2]}, random_state=0
    )
    return validator.fit(subjects).summary_[["e_bar_squared", "pvalue"]]


@pytest.mark.parametrize(
    "run",
    [
        lambda: selector().fit(X, Y).cv_results_["mean_test_score"],
        validation,
        lambda: nested_cv(selector(), X, Y, cv=2).outer,
        lambda: (
            compare(
                {"cvms": selector(), "bayes": GaussianNB()},
                {"iris": (X, Y)},
                cv=2,
                random_state=0,
            ).fold_scores
        ),
    ],
)
def test_a_cluster_gives_the_local_result(client, run):
    local = run()  # first, so that the workers find the kernels compiled
    with (
        joblib.parallel_config("dask", client=client),
        distributed.get_task_stream(client) as stream,
    ):
        remote = run()
    assert stream.data
    assert_array_equal(remote, local)


class Fragile(Problem):
    """Counts its trips, and kills the first worker that reaches `fuse`."""

    params, releases_gil, trips = ({},) * 4, False, 0

    def __init__(self, fuse=None):
        self.fuse = fuse

    def __getstate__(self):
        Fragile.trips += 1
        return vars(self)

    def prepare(self, split, seed):
        if split == 5 and self.fuse and self.fuse.exists():
            self.fuse.unlink()
            os._exit(1)
        return split

    def evaluate(self, fold, chain, seed):
        time.sleep(0.01)
        yield Outcome({"score": 10 * chain[0] + fold})


def test_the_data_travel_once(client):
    Fragile.trips = 0
    with joblib.parallel_config("dask", client=client):
        Search(Fragile(), range(10), range(10)).run()
    assert Fragile.trips == 1


def test_the_data_travel_once_for_all_the_rounds_of_a_race(client):
    Fragile.trips, search = 0, Search(Fragile(), range(4), range(4))
    with joblib.parallel_config("dask", client=client):
        scores = [search.run([split]).scores() for split in range(4)][-1]
    assert Fragile.trips == 1
    assert_array_equal(scores, np.add.outer([0, 10, 20, 30], range(4)))


def test_losing_a_worker_changes_nothing(client, tmp_path):
    fuse = tmp_path / "fuse"
    fuse.touch()
    with joblib.parallel_config("dask", client=client):
        results = Search(Fragile(fuse), range(10), range(10)).run()
    assert not fuse.exists()
    assert_array_equal(results.scores(), np.arange(40).reshape(4, 10))
