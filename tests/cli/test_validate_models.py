from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist, squareform

from cvms import INDSCAL, SMACOF, OrderHypothesis, order_test
from cvms.proximity import rescale
from tests.scaling.helpers import kruskal

POINTS = np.random.default_rng(0).normal(size=(12, 2))
SCANS = np.random.default_rng(1).normal(pdist(POINTS), 0.2, (3, 66)) + 0.5
NAMES = list("abcdefghijkl")
WIDE = "scans.csv --columns first,second"


def write_pairs(name, columns, labels=NAMES):
    first, second = np.array(labels)[np.array(np.triu_indices(12, 1))]
    pd.DataFrame({"first": first, "second": second, **columns}).to_csv(
        name, index=False
    )


@pytest.mark.parametrize("labels", [NAMES, range(1, 13)])
def test_hypotheses_alone_from_each_kind_of_file(cvms, labels):
    write_pairs("scans.csv", dict(zip("xyz", SCANS - 1, strict=True)), labels)
    widths, heights = pdist(POINTS[:, :1]), pdist(POINTS[:, 1:])
    write_pairs("models.csv", {"width": widths, "height": heights}, labels)
    write_pairs("lone.csv", {"distance": widths}, labels)
    pd.DataFrame(squareform(heights), labels, labels).to_csv("square.csv")
    pd.DataFrame(POINTS, labels, ["x", "y"])[::-1].to_csv("plane.csv")
    sides = np.where(POINTS[:, 0] > 0, "right", "left")
    pd.DataFrame({"side": sides}, labels).to_csv("sides.csv")
    files = "models", "lone", "square", "plane", "sides"
    words = " ".join(f"--hypothesis {name}.csv" for name in files)
    found = cvms(f"validate {WIDE} {words} --model none --json").json["hypotheses"]
    distances = {"width": widths, "lone": widths, "height": heights, "square": heights}
    theories = {k: OrderHypothesis.from_distances(d) for k, d in distances.items()}
    theories["plane"] = OrderHypothesis.from_configuration(POINTS)
    theories["sides"] = OrderHypothesis.from_clusters(sides)
    assert {name: row["e_bar_squared"] for name, row in found.items()} == pytest.approx(
        {name: order_test(h, SCANS - 1).statistic for name, h in theories.items()}
    )


def test_a_hypothesis_is_read_in_the_encoding_that_was_given(cvms):
    labels = [f"thé {name}" for name in NAMES]
    saved = {"encoding": "cp1252", "sep": ";", "decimal": ","}
    pd.DataFrame(squareform(SCANS[0]), labels, labels).to_csv("teas.csv", **saved)
    pd.DataFrame(POINTS, labels, ["x", "y"]).to_csv("plane.csv", **saved)
    words = "--encoding cp1252 --hypothesis plane.csv --model none --json"
    found = cvms(f"validate teas.csv {words}").json["hypotheses"]["plane"]
    expected = order_test(OrderHypothesis.from_configuration(POINTS), SCANS[0])
    assert found["e_bar_squared"] == pytest.approx(expected.statistic)


def test_indscal_beside_hypotheses(cvms):
    write_pairs("scans.csv", dict(zip("xyz", SCANS, strict=True)))
    write_pairs("models.csv", {"true": pdist(POINTS), "other": pdist(POINTS[::-1])})
    assert "list only the two objects" in cvms("validate scans.csv").error
    words = "--model indscal --dimensions 1-2 --folds 3 --hypothesis models.csv"
    result = cvms(f"validate {WIDE} {words} --json --report map.html").json
    expected = kruskal(np.mean(SCANS, axis=0), INDSCAL().fit(list(SCANS)).embedding_)
    assert result["stress"] == pytest.approx(expected, abs=5e-3)
    assert result["hypotheses"]["true"]["beats"] == ["other"]
    assert "Stress against dimension" in Path("map.html").read_text(encoding="utf-8")


def test_from_a_table_to_a_map(cvms):
    table = pd.DataFrame(
        np.random.default_rng(0).poisson(4, (12, 5)), NAMES, list("vwxyz")
    )
    table.to_csv("sites.csv")
    words = "--metric braycurtis --rescale sqrt,wisconsin --scale ratio"
    result = cvms(f"validate sites.csv {words} --json").json
    values = pdist(rescale(table, ["sqrt", "wisconsin"]), "braycurtis")
    expected = kruskal(values, SMACOF().fit_transform(values))
    assert result["stress"] == pytest.approx(expected, abs=1e-3)
    result = cvms("validate sites.csv --model correspondence --json").json
    assert (result["input"], len(result["labels"])) == ("counts", 17)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--model none", "needs a --hypothesis"),
        ("--model none --hypothesis h.csv --out m.csv", "there is no map"),
        ("--input counts --metric cosine", "for features"),
        ("--model indscal --metric cosine", "for proximities"),
        ("--model correspondence --scale ratio", "neither"),
        ("--rescale log", "hellinger"),
    ],
)
def test_options_that_do_not_go_together(cvms, words, message):
    assert message in cvms(f"validate data.csv {words}").error


def test_coordinates_are_not_taken_for_labels(cvms):
    np.savetxt("bare.csv", squareform(SCANS[0]), delimiter=",")
    pd.DataFrame(POINTS, columns=["x", "y"]).to_csv("plane.csv", index=False)
    assert "object's label" in cvms("validate bare.csv --hypothesis plane.csv").error
