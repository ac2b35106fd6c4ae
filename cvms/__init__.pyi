# The names of `cvms`: __init__.py loads each on first use.
from . import constraints as constraints
from . import datasets as datasets
from . import io as io
from . import network as network
from . import order as order
from . import plotting as plotting
from . import preprocessing as preprocessing
from . import proximity as proximity
from . import report as report
from . import scaling as scaling
from . import selection as selection
from . import strategies as strategies
from . import studies as studies
from . import validation as validation
from .network import CGMLPClassifier as CGMLPClassifier
from .network import CGMLPRegressor as CGMLPRegressor
from .order import OrderHypothesis as OrderHypothesis
from .order import level_probabilities as level_probabilities
from .order import order_test as order_test
from .order import ordered_means_test as ordered_means_test
from .preprocessing import TablePreprocessor as TablePreprocessor
from .scaling import INDSCAL as INDSCAL
from .scaling import SMACOF as SMACOF
from .scaling import CorrespondenceAnalysis as CorrespondenceAnalysis
from .selection import CVArchitectureSelector as CVArchitectureSelector
from .strategies import Best as Best
from .strategies import Dissimilar as Dissimilar
from .strategies import OneStandardError as OneStandardError
from .strategies import Significance as Significance
from .strategies import Simplest as Simplest
from .strategies import refit_rule as refit_rule
from .studies import compare as compare
from .studies import nested_cv as nested_cv
from .validation import OrderHypothesisValidator as OrderHypothesisValidator

__version__: str
