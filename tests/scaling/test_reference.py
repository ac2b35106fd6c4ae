"""Default settings against values computed with R's smacof and ca."""

import json

import numpy as np
import pandas as pd
import pytest

from cvms import INDSCAL, SMACOF, CorrespondenceAnalysis
from cvms.constraints import Linear
from tests.scaling.helpers import SCALES, every_scale

SETS = "ekman morse rectangles_width_height rectangles_size_shape eurodist wish"


def reference(shared, name):
    return json.loads((shared / "reference" / f"{name}.json").read_text())


def table(shared, file, **options):
    return pd.read_csv(shared / "data/proximity" / file, **{"index_col": 0} | options)


def dissimilarities(shared, case):
    M = table(shared, case["file"])
    match case["dissimilarity"]:
        case "as given":
            return M.to_numpy(float, copy=True)
        case "1 - s":
            return 1 - M.to_numpy()
        case "7 - s":
            return 7 - M.to_numpy()
        case "1 - (s_ij + s_ji) / 200":
            return (1 - (M.to_numpy() + M.to_numpy().T) / 200) * (1 - np.eye(len(M)))
    return M.groupby(["object_a", "object_b"]).mean().reset_index()


@every_scale
@pytest.mark.parametrize("name", [*SETS.split(), "helm_mean"])
def test_stress(shared, name, scale):
    case = reference(shared, "mds_stress")[name]
    model = SMACOF(**SCALES[scale]).fit(dissimilarities(shared, case))
    assert model.stress_ < case[scale]["stress1"] + 1e-4


@every_scale
def test_missing_pairs(shared, scale):
    case = reference(shared, "mds_weighted")["ekman_missing"]
    D, names = dissimilarities(shared, case), list(table(shared, case["file"]))
    for i, j in (map(names.index, pair) for pair in case["missing_pairs"]):
        D[i, j] = D[j, i] = np.nan
    assert SMACOF(**SCALES[scale]).fit(D).stress_ < case[scale]["stress1"] + 1e-4


@every_scale
def test_weights(shared, scale):
    case = reference(shared, "mds_weighted")["eurodist_weighted"]
    D = table(shared, case["file"])
    model = SMACOF(**SCALES[scale]).fit(D, weights=1000 / D)
    assert model.stress_ == pytest.approx(case[scale]["stress1"], abs=1e-4)


@every_scale
def test_linear_constraint(shared, scale):
    case = reference(shared, "mds_constrained")
    constraint = Linear(table(shared, case["external_file"]))
    model = SMACOF(constraint=constraint, **SCALES[scale])
    model.fit(table(shared, case["file"]))
    assert model.stress_ == pytest.approx(case[scale]["stress1"], abs=1e-4)


@every_scale
def test_indscal(shared, scale):
    case = reference(shared, "indscal_helm")
    model = INDSCAL(**SCALES[scale]).fit(table(shared, case["file"], index_col=None))
    assert model.stress_ == pytest.approx(case[scale]["stress1"], abs=1e-4)
    assert model.subjects_ == tuple(case["subjects"])
    theirs = np.array(case[scale]["subject_weights"])
    agreement = np.corrcoef(model.subject_weights_.T, theirs.T)[:2, 2:]
    assert (agreement.max(axis=1) > 0.999).all()


def test_correspondence_analysis(shared):
    case = reference(shared, "ca_caithness")
    model = CorrespondenceAnalysis(3).fit(table(shared, case["file"]))
    signs = np.sign(model.row_coordinates_[0] * case["row_principal"][0])
    for name, ours in {
        "singular_values": model.singular_values_,
        "total_inertia": model.total_inertia_,
        "row_masses": model.row_masses_,
        "column_masses": model.column_masses_,
        "row_principal": model.row_coordinates_ * signs,
        "column_principal": model.column_coordinates_ * signs,
    }.items():
        np.testing.assert_allclose(ours, case[name], rtol=0, atol=1e-9)
