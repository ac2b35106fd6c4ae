"""Values computed with R 4.5.3, on inputs that are published or made up.

They need no other file. The packages were smacof 2.1-7, ca 0.71.1 and ic.infer 1.1-7.
"""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import squareform

from cvms import SMACOF, CorrespondenceAnalysis, level_probabilities, ordered_means_test
from cvms.datasets import load_fisher

# Similarities of 14 colours, in hundredths, above the diagonal. Ekman (1954), Journal
# of Psychology 38, 467-474, as smacof's `ekman` has them.
WAVELENGTHS = [434, 445, 465, 472, 490, 504, 537, 555, 584, 600, 610, 628, 651, 674]
EKMAN = """
    86 42 42 18  6  7  4  2  7  9 12 13 16
    50 44 22  9  7  7  2  4  7 11 13 14
    81 47 17 10  8  2  1  2  1  5  3
    54 25 10  9  2  1  0  1  2  4
    61 31 26  7  2  2  1  2  0
    62 45 14  8  2  2  2  1
    73 22 14  5  2  2  0
    33 19  4  3  2  2
    58 37 27 20 23
    74 50 41 28
    76 62 55
    85 68
    76
"""
HIDDEN = "434-504 434-651 445-490 445-628 465-472 465-610 472-600 "
HIDDEN += "490-584 504-555 537-674 555-651 584-628 600-610"


# smacof: mds(1 - s, ndim=2, type, ties, init="torgerson", eps=1e-14)$stress. Its
# interval fit is left out, since there it lets disparities fall below 0.
@pytest.mark.parametrize(
    ("options", "whole", "with_gaps"),
    [
        ({"scale": "ratio"}, 0.131199, 0.127832),
        ({"scale": "ordinal"}, 0.023103, 0.014663),
        ({"scale": "ordinal", "ties": "secondary"}, 0.031586, 0.024684),
    ],
)
def test_the_stress_of_ekman_s_colours(options, whole, with_gaps):
    D = squareform(1 - np.array(EKMAN.split(), dtype=float) / 100)
    assert SMACOF(**options).fit(D).stress_ == pytest.approx(whole, abs=1e-4)
    for pair in HIDDEN.split():
        i, j = (WAVELENGTHS.index(int(colour)) for colour in pair.split("-"))
        D[i, j] = D[j, i] = np.nan
    assert SMACOF(**options).fit(D).stress_ < with_gaps + 1e-4


def test_correspondence_analysis_of_fisher_s_table():
    # ca: ca(caith), in principal coordinates.
    rows = [
        [0.400299845, 0.165410999, -0.064157519],
        [0.440707642, 0.088463031, 0.031773257],
        [-0.033614338, -0.245001898, -0.005552885],
        [-0.702738804, 0.133913825, 0.004345377],
    ]
    columns = [
        [0.543995331, 0.17384449, -0.012522082],
        [0.233260971, 0.048278948, 0.11805494],
        [0.042024117, -0.208304212, -0.003236468],
        [-0.588708529, 0.103950437, -0.010116315],
        [-1.094388275, 0.2864367, 0.046135954],
    ]
    model = CorrespondenceAnalysis(3).fit(load_fisher())
    signs = np.sign(model.row_coordinates_[0] * rows[0])
    assert_allclose(
        model.singular_values_, [0.446368404, 0.173455395, 0.029316912], atol=1e-9
    )
    assert model.total_inertia_ == pytest.approx(0.230191007, abs=1e-9)
    assert_allclose(model.row_coordinates_ * signs, rows, atol=1e-9)
    assert_allclose(model.column_coordinates_ * signs, columns, atol=1e-9)


# ic.infer: rev(ic.weights(A diag(1/w) A', algorithm=Miwa(steps=2048))), with A the
# matrix of first differences.
@pytest.mark.parametrize(
    ("weights", "expected"),
    [
        ([1, 2, 3], [0.32379181, 0.5, 0.17620819]),
        ([10, 1, 10], [0.43161117, 0.5, 0.06838883]),
        ([1, 2, 3, 4], [0.23432444, 0.45156372, 0.26567556, 0.04843628]),
        ([4, 7, 3, 5], [0.24804468, 0.45929993, 0.25195532, 0.04070007]),
        ([5, 1, 8, 2, 3], [0.21352634, 0.43074537, 0.28105064, 0.06925463, 0.00542301]),
        (
            [3, 6, 2, 5, 4, 3],
            [0.15382693, 0.37005289, 0.32285148, 0.12840637, 0.02332159, 0.00154074],
        ),
        (
            [1, 20, 1, 20, 1, 20],
            [0.16666667, 0.39862006, 0.32290043, 0.10105895, 0.01043291, 0.00032098],
        ),
    ],
)
def test_level_probabilities(weights, expected):
    assert_allclose(level_probabilities(weights), expected, rtol=0, atol=1e-8)


# ic.infer: the means are ic.est's, and the p-value mixes Beta tails by ic.weights.
@pytest.mark.parametrize(
    ("samples", "means", "statistic", "pvalue"),
    [
        (
            [
                [4.1, 5.3, 3.8],
                [5.9, 4.7, 6.2, 5.1, 5.6],
                [4.9, 5.4],
                [6.4, 5.2, 7.1, 6],
            ],
            [4.4, 5.4, 5.4, 6.175],
            0.52397284,
            0.007668727,
        ),
        (
            [
                [10.2, 12.1],
                [9.4, 11, 10.6, 12.3, 9.9, 10.8],
                [12.5],
                [11.1, 10.4, 12.9, 11.6],
                [12.2, 10.9, 11.4],
            ],
            [10.7875, 10.7875, 11.625, 11.625, 11.625],
            0.186676093,
            0.161006381,
        ),
    ],
)
def test_ordered_means(samples, means, statistic, pvalue):
    result = ordered_means_test(*samples)
    assert_allclose(result.fitted_means, means)
    assert (result.statistic, result.pvalue) == pytest.approx(
        (statistic, pvalue), abs=1e-9
    )
