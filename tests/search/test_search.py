import os
import threading
import time
import warnings
from dataclasses import dataclass, field

import joblib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.exceptions import FitFailedWarning

import cvms
from cvms.search import Outcome, run_search
from cvms.search._cache import Journal
from cvms.search._dispatch import _tasks

CALLS = []
INTERRUPT_AT = []


@dataclass
class Sums:
    """A problem with no labels and no estimator."""

    data: np.ndarray = field(default_factory=lambda: np.arange(3.0))
    params: list = field(default_factory=lambda: [{"a": 1}, {"a": 2}])
    releases_gil: bool = True
    pause: float = 0.0

    def prepare(self, split, seed):
        return self.data.sum() * split

    def evaluate(self, fold, candidate, seed):
        if len(CALLS) in INTERRUPT_AT:
            raise KeyboardInterrupt
        CALLS.append(candidate)
        time.sleep(self.pause)
        a = self.params[candidate]["a"]
        if a == 7:
            warnings.warn(f"Unlucky {fold}", UserWarning, stacklevel=1)
        worker = os.getpid(), threading.get_ident()
        return Outcome({"score": fold + seed + 1 / a}, extra=worker)


def search(problem=None, **options):
    return run_search(problem or Sums(), [1, 2, 3], [10, 20, 30], **options)


@pytest.fixture(autouse=True)
def _fresh():
    CALLS.clear()
    INTERRUPT_AT.clear()


@pytest.mark.parametrize("backend", ["sequential", "threading", "loky"])
def test_every_backend_fills_the_table_and_warns_once(backend):
    with (
        joblib.parallel_config(backend),
        pytest.warns(UserWarning, match="3 such") as caught,
    ):
        results = search(Sums(params=[{"a": 1}, {"a": 7}]), n_jobs=2)
    np.testing.assert_allclose(results.scores(), np.add.outer([1, 1 / 7], [13, 26, 39]))
    assert len(caught) == 1


def test_long_work_is_shared():
    results = search(Sums(params=[{"a": 1}] * 8, pause=0.01), n_jobs=2)
    assert len({each.extra for row in results.outcomes for each in row}) > 1


@given(st.integers(1, 12), st.integers(1, 30), st.integers(2, 40))
def test_tasks_hold_each_cell_once_and_one_split_each(n_splits, n_candidates, workers):
    cells = [(s, c) for s in range(n_splits) for c in range(n_candidates)]
    tasks = list(_tasks(cells, workers))
    assert sorted(cell for task in tasks for cell in task) == cells
    assert all(len({split for split, _ in task}) == 1 for task in tasks)
    assert len(tasks) >= min(workers, len(cells))


def test_failures_warn_once_or_raise_with_the_cause():
    with pytest.warns(FitFailedWarning, match="3 of 6 fits.*a=0: ZeroDivisionError"):
        search(Sums(params=[{"a": 0}, {"a": 1}])).check()
    with pytest.raises(ValueError, match="Every candidate failed") as info:
        search(Sums(params=[{"a": 0}])).check()
    assert isinstance(info.value.__cause__, ZeroDivisionError)
    with pytest.raises(ZeroDivisionError):
        search(Sums(params=[{"a": 0}]), error_score="raise")


def test_progress_goes_to_standard_error(capsys):
    search(verbose=1, title="[red]x")
    out, err = capsys.readouterr()
    assert not out
    assert "[red]x" in err
    assert "6/6" in err


def test_an_interrupted_search_resumes(tmp_path):
    INTERRUPT_AT.append(4)
    with pytest.raises(KeyboardInterrupt):
        search(memory=tmp_path)
    INTERRUPT_AT.clear()
    resumed = search(memory=joblib.Memory(tmp_path, verbose=0))
    assert len(CALLS) == 6
    np.testing.assert_array_equal(resumed.scores(), search().scores())


def test_a_half_written_entry_is_recomputed(tmp_path):
    expected = search(memory=tmp_path).scores()
    [path] = (tmp_path / "cvms").iterdir()
    path.write_bytes(path.read_bytes()[:-20])
    for _ in range(2):
        np.testing.assert_array_equal(search(memory=tmp_path).scores(), expected)
        assert len(CALLS) == 7


def test_changes_never_hit_a_stale_entry(tmp_path, monkeypatch):
    search(memory=tmp_path)
    search(Sums(data=np.ones(3)), memory=tmp_path)
    search(Sums(params=[{"a": 1}, {"a": 3}]), memory=tmp_path)
    monkeypatch.setattr(cvms, "__version__", "99")
    search(memory=tmp_path)
    assert len(CALLS) == 4 * 6


@pytest.mark.parametrize(
    "source",
    [
        "class Thing: depth = {}\nthing = Thing()",
        "def thing(x): return x + {}",
        "K = {}\nthing = lambda x: x + K",
        "K = dict(a={})\nthing = lambda x: [x + K['a'] for _ in 'ab']",
        "class Thing:\n    def fit(self): return {}\nthing = Thing()",
        "from sklearn.base import TransformerMixin\n"
        "class Thing(TransformerMixin):\n    def transform(self, X): return {}\n"
        "thing = Thing()",
        "import functools\n@functools.cache\ndef helper(): return {}\n"
        "class Thing:\n    @staticmethod\n    def fit(): return helper()\n"
        "thing = Thing()",
    ],
)
def test_the_key_follows_edits_to_a_users_code(tmp_path, source):
    def key(value):
        namespace = {"__name__": "__main__"}
        exec(source.format(value), namespace)
        return Journal(tmp_path, namespace["thing"]).path

    assert key(1) == key(1) != key(2)


def test_equal_frames_have_one_key(tmp_path):
    frame = pd.DataFrame({"a": [1.0, 2.0], "b": ["x", "y"]})
    frame["c"] = 3.0
    keys = [Journal(tmp_path, each).path for each in (frame, frame.copy(), frame[::-1])]
    assert keys[0] == keys[1] != keys[2]


def test_the_order_of_categories_is_in_the_key(tmp_path):
    def key(levels):
        return Journal(
            tmp_path, pd.DataFrame({"a": pd.Categorical(["x"], levels)})
        ).path

    assert key(["x", "y"]) == key(["x", "y"]) != key(["y", "x"])
