"""Heiser and Meulman's (1984) Tables 3 to 5, beside the published figures."""

import numpy as np
import pandas as pd
from sklearn.manifold import ClassicalMDS
from sklearn.model_selection import GroupShuffleSplit, ShuffleSplit

from benchmarks.harness import markdown
from benchmarks.judgements import helm, judge
from cvms import (
    SMACOF,
    CorrespondenceAnalysis,
    OrderHypothesis,
    OrderHypothesisValidator,
)
from cvms.constraints import Direction, Shape
from cvms.datasets import load_fisher

TABLES_3_AND_4 = {
    "correspondence analysis": 0.617,
    "classical": 0.606,
    "numerical": 0.641,
    "ordinal": 0.641,
    "Q-constrained": 0.636,
    "direction-constrained": 0.471,
    "a priori": 0.633,
    "random": 0.013,
}
TABLE_5 = {"correspondence analysis": 0.588, "numerical": 0.893, "ordinal": 0.962}
LEAST_SQUARES = {"numerical": SMACOF(), "ordinal": SMACOF(scale="ordinal")}
UNCONSTRAINED = {
    "correspondence analysis": CorrespondenceAnalysis(input="dissimilarity"),
    "classical": ClassicalMDS(metric="precomputed"),
    **LEAST_SQUARES,
}
METHOD = """\
Each figure is the mean held-out E-bar-squared of a two-dimensional map over {halvings}
random halvings; the paper used one. "SD" is the spread between halvings, and "p against
best" the corrected paired t-test. AIC holds an arbitrary constant: compare it only
within a table."""
FISHER = """\
### Table 5: Fisher's (1940) eye and hair colours

Nine k-means classes, and six replicate tables from the held-out half. The paper does
not say how it formed its classes; their sizes in its Table 1 are far from equal."""
RAMSAY = """\
### Tables 3 and 4: a simulated Q

We found no public copy of Ramsay's colour data, so this is the paper's design on
simulated data: 20 subjects judge 21 points, 16 on a unit circle and 5 on a tail, with
noise {noise}. The noise was set to give scores of the published size, so compare only
the pattern. The a priori hypothesis is the true Q, and the direction is the angle
around the circle, as wavelength is for hue."""
HELM = """\
### The four unconstrained methods on Helm's (1959) colours

Ten colours, with the 14 people halved and each person's repeats kept together."""
NOISE = 0.5


def table(validator, published=None, **more):
    summary = validator.summary_
    splits = validator.n_splits_
    correction = validator.selection_.tiers.correction()
    columns = {
        "published": pd.Series(published, dtype=float),
        "E-bar-squared": summary["e_bar_squared"],
        "SD": summary["std_error"] / np.sqrt(1 / splits + correction),
        "AIC": summary["aic"],
        "p against best": summary["pvalue_vs_best"].mask(summary["chosen"]),
        "p": summary["pvalue"],
        **more,
    }
    frame = pd.DataFrame(columns, summary.index).dropna(axis=1, how="all")
    rows = [[name, *map(cell, frame, row)] for name, row in frame.iterrows()]
    return markdown(["method", *frame], rows)


def cell(column, value):
    return "" if np.isnan(value) else format(value, ".0f" if column == "AIC" else ".3f")


def fisher(halvings):
    methods = {"correspondence analysis": CorrespondenceAnalysis(), **LEAST_SQUARES}
    kmeans, quantile = (
        OrderHypothesisValidator(
            methods,
            input="counts",
            refit=False,
            n_classes=9,
            binning=b,
            cv=halvings,
            random_state=0,
        ).fit(load_fisher())
        for b in ("kmeans", "quantile")
    )
    more = {"with quantile classes": quantile.summary_["e_bar_squared"]}
    return table(kmeans, TABLE_5, **more)


def simulated_q(halvings):
    angles = 2 * np.pi * np.arange(16) / 16
    tail = np.outer([0.4, 0.7, 1.3, 1.6, 1.9], [1, 0])
    points = np.vstack([np.column_stack([np.cos(angles), np.sin(angles)]), tail])
    shape = Shape(circles=[range(16)], lines=[range(16, 21)])
    methods = UNCONSTRAINED | {
        "Q-constrained": SMACOF(constraint=shape),
        "direction-constrained": SMACOF(constraint=Direction([*angles, *[0] * 5])),
    }
    hypotheses = {
        "a priori": OrderHypothesis.from_configuration(points),
        "random": OrderHypothesis.random(21, random_state=0),
    }
    halves = ShuffleSplit(halvings, test_size=0.5, random_state=0)
    validator = OrderHypothesisValidator(
        methods, hypotheses=hypotheses, cv=halves, random_state=0
    )
    validator.fit(judge(np.random.default_rng(0), points, 20, NOISE))
    return table(validator, TABLES_3_AND_4)


def colours(halvings):
    frame, people = helm()
    halves = GroupShuffleSplit(halvings, test_size=0.5, random_state=0)
    validator = OrderHypothesisValidator(UNCONSTRAINED, cv=halves, random_state=0)
    return table(validator.fit(frame, groups=people))


def run(quick=False):
    halvings = 3 if quick else 30
    parts = [METHOD.format(halvings=halvings), FISHER, fisher(halvings)]
    parts += [
        RAMSAY.format(noise=NOISE),
        simulated_q(halvings),
        HELM,
        colours(halvings),
    ]
    return "\n\n".join(parts)
