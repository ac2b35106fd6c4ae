"""One description gives the same words and digits as text, JSON and HTML."""

import json
import re
from html import unescape

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.neighbors import KNeighborsClassifier

from cvms import CVArchitectureSelector, nested_cv
from cvms._description import MAX_ROWS, Description, TableSection, digits
from tests.plotting import results

HOSTILE = [
    "<b>x</b>",
    "[red]",
    ":smile:",
    "{0}",
    "a&amp;",
    "\x1b[2J",
    "\u202eab",
]


def words(html):
    return unescape(re.sub(r"<[^>]*>", " ", html)).split()


def nested():
    return nested_cv(clone(results.selector()), *results.IRIS, cv=3, random_state=0)


@pytest.mark.parametrize(
    ("values", "texts"),
    [
        ([0.5, 0.25, -1e-9], ["0.5000", "0.2500", "0.0000"]),
        ([1200.0, 3000.4, np.inf], ["1,200", "3,000", "inf"]),
        ([2e-7, 3e-8], ["2.000e-07", "3.000e-08"]),
        ([0.9, 0.8, -4e29], ["0.9000", "0.8000", "-4.000e+29"]),
        ([0.0], ["0.000"]),
    ],
)
def test_a_column_has_one_number_of_decimals(values, texts):
    assert list(map(digits(values), values)) == texts


@pytest.mark.parametrize("text", HOSTILE)
def test_the_users_text_stays_text(text):
    frame = pd.DataFrame({text: [text]}, pd.Index([text], name=text))
    table = TableSection(text, frame, text, marked=True)
    description = Description("", [text, table], {text: text}, subject=[text])
    spelled = ascii(text)[1:-1]
    assert description.text().split().count(spelled) == 8
    assert words(description.html()) == 8 * [spelled]
    assert json.loads(description.json()) == {text: text}


@pytest.mark.parametrize(
    "result", [lambda: results.selector().selection_, nested, results.comparison]
)
def test_a_notebook_shows_all_that_print_does(result):
    found = result()
    printed = {word for word in str(found).split() if word.strip("-")}
    assert printed <= set(words(found._repr_html_()))
    assert str(found).isascii()


def test_options_of_pandas_and_the_terminal_change_nothing(monkeypatch):
    study = results.study()
    plain = repr(study), study._repr_html_()
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("COLUMNS", "20")
    with pd.option_context("display.max_colwidth", 4, "display.max_rows", 2):
        assert (repr(study), study._repr_html_()) == plain


def test_a_narrow_terminal_breaks_no_number(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    Description("", [TableSection("", pd.DataFrame([[0.12345] * 12]))]).show()
    assert capsys.readouterr().out.count("0.1235") == 12


def test_a_long_table_is_cut_but_keeps_the_choice():
    frame = pd.DataFrame({"n": range(999)})
    lines = Description("", [TableSection("", frame, marked=frame == 900)]).text()
    *_, before, last, note = lines.splitlines()
    assert (int(before), int(last)) == (MAX_ROWS - 2, 900)
    assert note == "Only 200 of 999 rows are shown."


def test_json_is_strict():
    data = {"a": np.array([1.5, np.nan]), 2: (np.int64(3), -np.inf, True)}
    expected = {"a": [1.5, None], "2": [3, None, True]}
    assert json.loads(Description("", [], data).json()) == expected


def test_a_file_name_that_is_not_unicode_can_be_written():
    assert Description("", ["caf\udce9.csv"]).text() == r"caf\udce9.csv"


def test_a_parameter_may_share_a_heading():
    selector = CVArchitectureSelector(
        KNeighborsClassifier(), {"p": [1, 2]}, complexity="p", cv=3, random_state=0
    )
    printed = str(selector.fit(*results.IRIS).selection_)
    assert re.search(r"^p +\w+ +std. error +p +verdict\n-+\n1 ", printed, re.M)
