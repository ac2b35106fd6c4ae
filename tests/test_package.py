import ast
import os
import re
import runpy
import shutil
import subprocess
import sys
from collections import Counter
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


def test_a_star_import_hides_no_module_of_the_users():
    assert python("import io; from cvms import *; print(io.__name__, SMACOF())") == (
        "io SMACOF()"
    )


def test_packages_load_on_first_use():
    assert python("import cvms; print(cvms.datasets.UCI_TAGS[0])") == "bc"


@pytest.mark.parametrize(("flags", "code"), [([], 0), (["--no-skips"], 1)])
def test_ci_can_refuse_a_skip(flags, code, tmp_path, monkeypatch):
    monkeypatch.delenv("CVMS_SHARED", raising=False)
    monkeypatch.delenv("PYTEST_ADDOPTS", raising=False)
    shutil.copy(ROOT / "conftest.py", tmp_path)
    (tmp_path / "test_it.py").write_text("def test_it(shared): assert shared.is_dir()")
    command = [sys.executable, "-m", "pytest", *flags]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True)
    assert done.returncode == code


def test_no_two_classes_share_a_name():
    trees = (ast.parse(path.read_bytes()) for path in (ROOT / "cvms").rglob("*.py"))
    names = Counter(
        node.name.lstrip("_")
        for tree in trees
        for node in ast.walk(tree)
        if isinstance(node, ast.ClassDef)
    )
    assert [name for name, count in names.items() if count > 1] == []
