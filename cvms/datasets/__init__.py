"""The data of the two papers that cvms implements."""

from cvms.datasets._fisher import load_fisher
from cvms.datasets._uci import UCI_TAGS, fetch_uci

__all__ = ["UCI_TAGS", "fetch_uci", "load_fisher"]
