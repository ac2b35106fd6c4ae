"""Run a benchmark and write its page in benchmarks/results."""

import argparse
import os
from importlib import import_module
from pathlib import Path

RESULTS = Path(__file__).parent / "results"
SECTIONS = {
    "speed": "Speed",
    "kernel_peak": "The network kernel against the core's peak",
    "accuracy": "Accuracy of the default selector",
    "suite": "Accuracy against CatBoost",
    "field": "Business tables, and large ones",
    "growth": "Prose, many levels and a million rows",
    "features": "Tails and cycles in raw tables",
    "estimate": "The estimate and the cautions",
    "traps": "Traps, and clean tables",
    "coverage": "The estimate's interval on real tables",
    "predictions": "Ranges, checks, reasons and thresholds",
    "racing": "Racing",
    "shipping": "Saved models, and the columns that matter",
    "andersen_martinez": "Andersen and Martinez's study",
    "comparisons": "False claims in comparisons of learners",
    "calibration": "Calibration and power of the validator",
    "nulls": "Maps claimed in correlations, species tables and computed distances",
    "order_tests": "Tests of ordered means, between hypotheses and of rescaled tables",
    "dimension": "Finding the dimension",
    "real_maps": "The validator on real data",
    "embeddings": "Pictures of tables",
    "ellipses": "Confidence ellipses and outside variables",
    "heiser_meulman": "Heiser and Meulman's tables",
}


def store(name, body):
    command = f"`python -m benchmarks {name}`"
    text = f"## {SECTIONS[name]}\n\n{command}\n\n{body.strip()}\n"
    (RESULTS / f"{name}.md").write_text(text, encoding="utf-8")


def main():
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("name", choices=SECTIONS)
    parser.add_argument(
        "--quick", action="store_true", help="a short run, only printed"
    )
    parser.add_argument("-k", default="", help="speed: only rows that match this regex")
    options = parser.parse_args()
    for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(variable, None)  # they would slow the peers' BLAS

    module = import_module(f"benchmarks.{options.name}")
    body = module.run(options.quick, *([options.k] if options.k else []))
    print(body)
    if not options.quick:
        store(options.name, body)


if __name__ == "__main__":
    main()
