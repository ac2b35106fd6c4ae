import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import cvms

ROOT = Path(__file__).parents[1]


def python(code, **env):
    command = [sys.executable, "-W", "error", "-c", code]
    return subprocess.check_output(command, env=os.environ | env, text=True).strip()


@pytest.mark.parametrize("name", cvms.__all__)
def test_public_names_have_an_example(name):
    assert ">>>" in getattr(cvms, name).__doc__


def test_importing_cvms_loads_nothing_heavy():
    assert (
        python("import sys, cvms; print({'numba', 'sklearn'} & {*sys.modules})")
        == "set()"
    )


def test_importing_everything_compiles_nothing(tmp_path):
    python("from cvms import *", NUMBA_CACHE_DIR=str(tmp_path))
    assert not list(tmp_path.rglob("*.nbc"))


def test_kernels_run_with_nowhere_to_cache():
    code = """
import numba.core.caching
numba.core.caching.CacheImpl._locator_classes.clear()  # as if nothing were writable
import cvms
print(cvms.TablePreprocessor(n_steps=0).fit_transform([[0], [1], [2]])[1, 0])
"""
    assert python(code) == "0.0"


def test_the_api_reference_is_current():
    script = runpy.run_path(ROOT / "docs" / "make_api.py")
    assert script["PAGE"].read_text("utf-8") == script["render"](), (
        "run docs/make_api.py"
    )


def test_links_in_the_manual_lead_somewhere():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    links = [
        page.parent / target
        for page in pages
        for target in re.findall(r"\]\((?!https?:)([\w./-]+)", page.read_text("utf-8"))
    ]
    assert [link for link in links if not link.exists()] == []
    assert set(pages[1:]) <= set(links)
