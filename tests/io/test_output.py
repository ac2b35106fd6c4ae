import errno
import os

import pandas as pd
import pytest
from openpyxl import load_workbook

from cvms.io import check_output, write_table, write_text

FORMULAS = ["=1+1", "+a", "-2+3", "@SUM(A1)", "\t=1"]
HARMLESS = ["+", "-", "-1", "+1", "007", "<b>x</b>", "[red]", "$a_b$", "a=b"]


def test_no_label_becomes_a_formula(tmp_path):
    table = pd.DataFrame({"=name": FORMULAS + HARMLESS, "x": -1.5})
    write_table(tmp_path / "out.csv", table)
    written = pd.read_csv(tmp_path / "out.csv", dtype=str)
    assert written["'=name"].tolist() == [f"'{text}" for text in FORMULAS] + HARMLESS
    assert set(written["x"]) == {"-1.5"}
    assert table["=name"][0] == "=1+1"

    write_table(tmp_path / "out.xlsx", table)
    cells = load_workbook(tmp_path / "out.xlsx").active["A"]
    assert [cell.value for cell in cells] == ["=name", *FORMULAS, *HARMLESS]
    assert {cell.data_type for cell in cells} == {"s"}


@pytest.mark.parametrize(
    "fault", [OSError(errno.ENOSPC, "Disk full"), KeyboardInterrupt()]
)
def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch, fault):
    def fail(_):
        raise fault

    path = tmp_path / "out.txt"
    path.write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(fault)):
        write_text(path, "new")
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_a_private_file_stays_private_and_a_link_stays_a_link(tmp_path):
    path, link = tmp_path / "out.txt", tmp_path / "link.txt"
    path.touch(0o600)
    link.symlink_to(path)
    write_text(link, "new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)
    assert link.is_symlink()


@pytest.mark.parametrize("link", ["symlink_to", "hardlink_to"])
def test_an_input_is_known_under_any_name(save, tmp_path, link):
    getattr(tmp_path / "other.csv", link)(path := save("x"))
    with pytest.raises(ValueError, match="would be overwritten"):
        check_output(tmp_path / "other.csv", [path])


def test_places_that_cannot_take_a_file(tmp_path):
    with pytest.raises(ValueError, match="folder does not exist"):
        check_output(tmp_path / "absent" / "out.csv")
    with pytest.raises(ValueError, match="not an ordinary file"):
        check_output(tmp_path)
