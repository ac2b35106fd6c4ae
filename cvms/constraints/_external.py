"""Constraints that tie a map to variables measured on its objects."""

from collections.abc import Sized
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import orth

from cvms.constraints._base import Constraint, Projection
from cvms.proximity import by_object


@dataclass(frozen=True, eq=False, repr=False)
class Linear(Constraint):
    """Every axis is a linear combination of outside variables: the map is ``Z @ C``.

    Parameters
    ----------
    Z : array-like or data frame of shape (n, n_variables)
        The variables, in any units. A frame is matched by label: its index, or a
        first column of names.

    Examples
    --------
    >>> from cvms import SMACOF
    >>> Z = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> SMACOF(constraint=Linear(Z)).fit([3, 4, 5, 5, 4, 3]).stress_ < 1e-6
    True
    """

    Z: Any

    def __repr__(self) -> str:
        return f"Linear({' x '.join(map(str, np.shape(self.Z)))})"

    def prepare(
        self, start: np.ndarray, labels: tuple
    ) -> tuple[np.ndarray, Projection]:
        """Return the start and the projection, as `Constraint.prepare` describes."""
        Z = by_object(self.Z, labels, "Z").reshape(len(labels), -1)
        basis = _basis(Z, "Z")
        return start, lambda x: x @ basis @ basis.T


@dataclass(frozen=True, eq=False, repr=False)
class Direction(Constraint):
    """The first axis is a linear function of an outside variable; the others are free.

    Parameters
    ----------
    z : array-like, series or dict, of shape (n,)
        The variable, in any units. A series or a dict is matched by label. An
        object whose value is NaN, as a purple's wavelength is, is free on every axis.

    Examples
    --------
    >>> from cvms import SMACOF
    >>> model = SMACOF(constraint=Direction([0, 0, 1, 1])).fit([3, 4, 5, 5, 4, 3])
    >>> model.embedding_[:, 0].round(3)
    array([-2., -2.,  2.,  2.])
    """

    z: Any

    def __repr__(self) -> str:
        size = len(self.z) if isinstance(self.z, Sized) else 1
        return f"Direction({size} values)"

    def prepare(
        self, start: np.ndarray, labels: tuple
    ) -> tuple[np.ndarray, Projection]:
        """Return the start and the projection, as `Constraint.prepare` describes."""
        z = by_object(self.z, labels, "z").reshape(len(labels), -1)
        if z.shape[1] != 1:
            raise ValueError(
                f"Direction takes one variable, not {z.shape[1]}; Linear takes more."
            )
        known = ~np.isnan(z[:, 0])
        unit = _basis(z[known], "z")[:, 0]
        unit *= np.sign(unit @ (z[known, 0] - z[known].mean()))

        def project(x: np.ndarray) -> np.ndarray:
            x = x.copy()
            x[0] *= np.copysign(1, x[0, known] @ unit)  # the axis rises with z
            x[0, known] = x[0, known].mean() + x[0, known] @ unit * unit
            return x

        rotation = np.linalg.svd(start[:, known] @ unit[:, None])[0]
        start = rotation.T @ start
        start[0] *= np.copysign(1, start[0, known] @ unit)
        return start, project


def _basis(Z: np.ndarray, name: str) -> np.ndarray:
    """Return orthonormal columns that span the centred variables."""
    if not np.isfinite(Z).all():
        raise ValueError(f"{name} holds a value that is missing or infinite.")
    if not (len(Z) and (spread := np.ptp(Z, axis=0)).any()):
        raise ValueError(f"{name} is the same for all objects, so it spans no axis.")
    varying = Z[:, spread > 0]
    return orth((varying - varying.mean(axis=0)) / spread[spread > 0], rcond=1e-10)
