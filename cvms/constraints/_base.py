"""What a map needs to know of a constraint."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

Projection = Callable[[np.ndarray], np.ndarray]


class Constraint(ABC):
    """The base of all constraints. The allowed maps stay allowed when resized.

    Examples
    --------
    >>> class Flat(Constraint):
    ...     def prepare(self, start, labels):
    ...         return start, lambda x: x * [[1], [0]]
    >>> from cvms import SMACOF
    >>> SMACOF(constraint=Flat()).fit_transform([3, 4, 5])[:, 1].any()
    np.False_
    """

    @abstractmethod
    def prepare(
        self, start: np.ndarray, labels: tuple
    ) -> tuple[np.ndarray, Projection]:
        """Check the constraint against a map that is about to be fitted.

        Parameters
        ----------
        start : ndarray of shape (n_components, n)
            The starting map, with an axis in each row.
        labels : tuple of length n
            The names of the objects.

        Returns
        -------
        start : ndarray of shape (n_components, n)
            The start, turned to suit the constraint.
        project : callable
            From a map of that shape to the nearest one that is allowed.
        """
