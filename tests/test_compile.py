"""Kernels compile, or say why not, whatever befalls the compiler and its cache."""

import os
import runpy
import signal
import subprocess
import sys

import pytest
from numba import config
from numba.core.caching import IndexDataCacheFile
from numba.core.codegen import JITCodeLibrary
from numba.core.typed_passes import NopythonTypeInference

SOURCE = """
from cvms._compile import kernel

@kernel()
def double(x):
    return 2 * x
"""


@pytest.fixture
def fresh(tmp_path, monkeypatch):
    """Return a function that defines one kernel anew, as a new process would."""
    monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path))
    script = tmp_path / "doubling.py"
    script.write_text(SOURCE)
    return lambda: runpy.run_path(script, run_name="__main__")["double"]


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("share", [0, 0.5])
def test_a_truncated_cache_is_replaced(fresh, tmp_path, suffix, share):
    fresh()(1)
    (path,) = tmp_path.rglob(f"*.{suffix}")
    os.truncate(path, int(share * path.stat().st_size))
    assert fresh()(2) == 4
    again = fresh()
    assert again(3) == 6
    assert again.stats.cache_hits


def test_a_full_disk_costs_only_the_cache(fresh, monkeypatch):
    def refuse(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(IndexDataCacheFile, "_open_for_write", refuse)
    assert fresh()(2) == 4


def test_a_disabled_compiler_is_named():
    code = "import cvms; cvms.CGMLPRegressor().fit([[0], [1]], [0, 1])"
    env = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    run = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True)
    assert b"NUMBA_DISABLE_JIT" in run.stderr.splitlines()[-1]


class PressedInDestructor:
    """Python drops an exception here, as it does in LLVM's callbacks."""

    def __del__(self):
        signal.raise_signal(signal.SIGINT)


@pytest.mark.parametrize(
    ("owner", "name"),
    [(NopythonTypeInference, "run_pass"), (JITCodeLibrary, "_finalize_specific")],
)
def test_ctrl_c_in_the_compiler_is_a_keyboard_interrupt(
    fresh, monkeypatch, owner, name
):
    double, usual = fresh(), getattr(owner, name)

    def pressing(*arguments):
        PressedInDestructor()
        return usual(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(owner, name, pressing)
        with pytest.raises(KeyboardInterrupt):
            double(1)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert double(2) == 4
