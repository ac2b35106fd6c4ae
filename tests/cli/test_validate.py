from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist, squareform
from sklearn.datasets import load_digits

from cvms import OrderHypothesisValidator, fit_variables
from cvms.datasets import load_fisher

QUICK = "--dimensions 2 --scale ratio"


def test_the_demo_is_fisher_s_table(cvms):
    outcome = cvms("validate")
    assert "5,387 individuals" in outcome.text
    assert "The data support 2 dimensions" in outcome.text
    assert "p ≤ 0.001" in outcome.text
    assert outcome.err == ""
    load_fisher().to_csv("fisher.csv")
    from_file = cvms("validate fisher.csv --input counts --json").json
    assert from_file["summary"] == cvms("validate --json").json["summary"]


def test_the_result_is_the_library_s(cvms, plane):
    words = "--dimensions 1-3 --scale ratio --classes 4 --folds 4 --permutations 49"
    result = cvms(f"validate plane.csv {words} --seed 3 --json").json
    validator = OrderHypothesisValidator(
        param_grid={"n_components": [1, 2, 3], "scale": ["ratio"]},
        n_classes=4,
        cv=4,
        n_permutations=49,
        random_state=3,
    ).fit(plane)
    assert result["best_params"] == validator.best_params_
    assert result["pvalue"] == validator.pvalue_
    assert_allclose(result["coordinates"], validator.embedding_)


def test_coordinates_keep_labels_and_distances(cvms, plane):
    outcome = cvms(f"validate plane.csv {QUICK} --out map.csv --report map.html")
    assert "2 dimensions, ratio scale" in outcome.text
    assert "Chose" not in outcome.text  # there was no other
    out = pd.read_csv("map.csv", index_col="object")
    assert out.index[:5].tolist() == ["<b>x</b>", "[red]", "$a_b$", "'=1+1", "007"]
    assert_allclose(np.corrcoef(pdist(out), squareform(plane))[0, 1], 1, atol=1e-4)
    page = Path("map.html").read_text()
    assert "&lt;b&gt;x&lt;/b&gt;" in page
    assert "<b>x</b>" not in page
    assert all(f">{name}<" in page for name in ["input", "classes", "seed"])


def test_subjects_and_their_repeats(cvms, plane):
    rng = np.random.default_rng(1)
    for name in ["ann", "ann2", "bo", "cy"]:
        (plane * squareform(rng.uniform(0.8, 1.2, 66))).to_csv(f"{name}.csv")
    words = f"validate ann.csv ann2.csv bo.csv cy.csv {QUICK} --folds 5 --json"
    assert cvms(words).json["folds"] == 4
    assert cvms(words, "--same-person", "ann,ann2").json["folds"] == 3
    assert "'an' is unknown" in cvms(words, "--same-person", "an,ann2").error


def test_similarities_and_asymmetry_name_their_options(cvms, plane):
    alike = 10 - plane
    alike.iloc[0, 1] += 0.1
    alike.to_csv("alike.csv")
    assert "--input similarity" in cvms(f"validate alike.csv {QUICK}").error
    words = f"validate alike.csv {QUICK} --input similarity"
    assert cvms(words).error.endswith("with --symmetrize.")
    assert cvms(f"{words} --symmetrize --json").json["pvalue"] < 0.05


def test_similarities_without_a_diagonal_get_a_hint(cvms, plane):
    (10 - plane).mask(np.eye(12, dtype=bool)).to_csv("alike.csv")
    assert "--input similarity" in cvms(f"validate alike.csv {QUICK}").err
    noise = squareform(np.random.default_rng(0).uniform(1, 2, 66))
    pd.DataFrame(noise, plane.index, plane.index).to_csv("noise.csv")
    outcome = cvms("validate noise.csv --dimensions 1-2")
    assert "no clear evidence" in outcome.text
    assert "Chose" not in outcome.text
    assert outcome.err == ""


def test_features(cvms):
    points = np.random.default_rng(0).normal(size=(30, 2)) @ [[1, 0, 1], [0, 1, 1]]
    frame = pd.DataFrame(points, [f"p{i}" for i in range(30)], list("xyz"))
    frame.to_csv("points.csv")
    result = cvms("validate points.csv --input features --permutations 9 --json").json
    assert result["labels"] == frame.index.tolist()
    assert result["best_score"] > 0.9


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("plane.csv --dimensions 30", "--dimensions 30 is more than the 12 objects"),
        ("plane.csv --dimensions 0-2", "a map has at least 1"),
        ("plane.csv --scale nominal", "use smooth, ratio, interval, ordinal"),
        ("plane.csv --input distances", "--input"),
        ("plane.csv --out plane.csv", "would be overwritten"),
        ("plane.csv --same-person a,b", "no named subjects"),
        ("plane.csv plane.csv --input counts", "takes only one"),
        ("--input similarity", "needs a FILE"),
    ],
)
def test_errors(cvms, plane, words, message):
    assert message in cvms(f"validate {words}").error


def test_too_many_objects_are_refused_at_once(cvms):
    pairs = "".join(f"o{i},o{i + 1},1\n" for i in range(30_000))
    Path("chain.csv").write_text("a,b,distance\n" + pairs)
    assert "30,001 objects and the limit is" in cvms("validate chain.csv").error


def test_helm_s_colours_are_a_plane(cvms, shared):
    path = shared / "data" / "proximity" / "helm_colours.csv"
    result = cvms(
        "validate --json --same-person N6a,N6b --same-person CD2a,CD2b", path
    ).json
    assert result["best_params"]["n_components"] == 2
    assert (result["structure"], result["dimensions"]) == ("map", [2, 2])
    assert result["size"] == {"objects": 10, "subjects": 16}


def test_variables_reach_the_text_the_json_and_the_report(cvms, plane):
    known = pd.DataFrame({"far": plane["a"], "<i>": [1, 2] * 6})[::-1]
    known.to_csv("known.csv")
    words = f"validate plane.csv {QUICK} --variables known.csv --text <i>"
    result = cvms(words, "--json", "--report", "page.html").json
    expected = fit_variables(result["coordinates"], plane["a"].to_numpy())
    assert_allclose(result["variables"]["far"]["arrow"], expected.arrows.iloc[0])
    assert list(result["variables"]["<i>"]["centres"]) == ["1", "2"]
    assert "By &lt;i&gt;" in Path("page.html").read_text(encoding="utf-8")
    assert "far number 12" in cvms(words).text
    known[1:].to_csv("known.csv")
    assert "'g' is not among the labels of known.csv" in cvms(words).error


def test_sorts_are_the_library_s(cvms):
    rng = np.random.default_rng(0)
    piles = pd.DataFrame(rng.normal(range(9), 1, (8, 9)).T // 3, [*"abcdefghi"])
    piles.add_prefix("judge ").to_csv("piles.csv")
    result = cvms(f"validate piles.csv --input sorts {QUICK} --seed 0 --json").json
    grid = {"n_components": [2], "scale": ["ratio"]}
    validator = OrderHypothesisValidator(param_grid=grid, input="sorts", random_state=0)
    assert result["size"] == {"objects": 9, "subjects": 8}
    assert_allclose(result["coordinates"], validator.fit(piles).embedding_)


def test_methods_compete_on_a_table(cvms, monkeypatch):
    pd.DataFrame(load_digits().data[:60]).add_prefix("x").to_csv("t.csv", index=False)
    monkeypatch.setattr("cvms.cli._validate.find_spec", lambda name: None)
    monkeypatch.setattr("cvms.cli._validate._MOST_ROWS", 40)
    outcome = cvms("validate t.csv --methods all --folds 2 --json")
    assert "40 of the 60 rows" in outcome.err
    result = outcome.json
    names = [row["name"].split(",")[0] for row in result["summary"]]
    assert names == ["isomap", "mds", "pca", "tsne"]
    assert result["scales"]["clusters"]["readable"]
    assert len(result["reliability"]) == 40
