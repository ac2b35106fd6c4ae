"""Choose models by cross-validation without fooling yourself."""

import pkgutil

import lazy_loader

__version__ = "0.3.0"

# __init__.pyi lists the names. They load on first use, so `cvms --help` never waits for
# scikit-learn or numba.
__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
# Without the packages: `from cvms import *` must not hide the standard library's io.
__all__ = sorted({*_names} - {each.name for each in pkgutil.iter_modules(__path__)})
