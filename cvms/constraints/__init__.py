"""Restrictions on a map, for ``SMACOF(constraint=...)``."""

from cvms.constraints._base import Constraint
from cvms.constraints._external import Direction, Linear
from cvms.constraints._shape import Shape

__all__ = ["Constraint", "Direction", "Linear", "Shape"]
