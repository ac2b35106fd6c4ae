"""Choose models by cross-validation without fooling yourself."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from cvms.network import CGMLPClassifier, CGMLPRegressor
    from cvms.order import (
        OrderHypothesis,
        level_probabilities,
        order_test,
        ordered_means_test,
    )
    from cvms.preprocessing import TablePreprocessor
    from cvms.scaling import INDSCAL, SMACOF, CorrespondenceAnalysis
    from cvms.selection import CVArchitectureSelector
    from cvms.strategies import (
        Best,
        Dissimilar,
        OneStandardError,
        Significance,
        Simplest,
        refit_rule,
    )
    from cvms.studies import compare, nested_cv
    from cvms.validation import OrderHypothesisValidator

__all__ = [
    "INDSCAL",
    "SMACOF",
    "Best",
    "CGMLPClassifier",
    "CGMLPRegressor",
    "CVArchitectureSelector",
    "CorrespondenceAnalysis",
    "Dissimilar",
    "OneStandardError",
    "OrderHypothesis",
    "OrderHypothesisValidator",
    "Significance",
    "Simplest",
    "TablePreprocessor",
    "compare",
    "level_probabilities",
    "nested_cv",
    "order_test",
    "ordered_means_test",
    "refit_rule",
]

# Names load on first use, so `cvms --help` never waits for scikit-learn or numba.
_PACKAGES = {
    "constraints": "",
    "datasets": "",
    "io": "",
    "network": "CGMLPClassifier CGMLPRegressor",
    "order": "OrderHypothesis level_probabilities order_test ordered_means_test",
    "plotting": "",
    "preprocessing": "TablePreprocessor",
    "proximity": "",
    "report": "",
    "scaling": "CorrespondenceAnalysis INDSCAL SMACOF",
    "selection": "CVArchitectureSelector",
    "strategies": "Best Dissimilar OneStandardError Significance Simplest refit_rule",
    "studies": "compare nested_cv",
    "validation": "OrderHypothesisValidator",
}


def __getattr__(name: str) -> Any:
    for package, names in _PACKAGES.items():
        if name == package:
            return import_module(f"cvms.{package}")
        if name in names.split():
            return getattr(import_module(f"cvms.{package}"), name)
    raise AttributeError(f"module 'cvms' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_PACKAGES]
