"""Test an order hypothesis on proximities."""

from numbers import Integral

import numpy as np

from cvms._messages import argument, check_choice
from cvms.order._hypothesis import OrderHypothesis, Seed, generator
from cvms.order._statistic import Observations, OrderTestResult
from cvms.proximity import Layout, as_proximities

MAX_PERMUTATIONS = 1_000_000


def check_test(method: str, n_permutations: object) -> int:
    """Refuse settings that an order test cannot work with; return the permutations."""
    check_choice("method", method, ["permutation", "beta"])
    count = int(n_permutations) if isinstance(n_permutations, Integral) else 0
    if not 1 <= count <= MAX_PERMUTATIONS:
        raise ValueError(
            argument("n_permutations", n_permutations)
            + f" must be a whole number from 1 to {MAX_PERMUTATIONS:,}."
        )
    return count


def assess(
    data: Observations, classes: np.ndarray, method: str, count: int, seed: Seed
) -> OrderTestResult:
    """Test condensed classes, by `count` permutations of the objects or by "beta"."""
    fit = data.fit(classes[data.pairs])
    if method == "beta":
        return fit.against_beta_mixture()
    null = data.permuted(classes, count, generator(seed))
    return fit.against(np.concatenate(list(null)))


def order_test(
    hypothesis: OrderHypothesis,
    data: Layout,
    *,
    method: str = "permutation",
    n_permutations: int = 999,
    normalize: bool = True,
    random_state: Seed = None,
) -> OrderTestResult:
    """Test whether dissimilarities rise from each class of pairs to the next.

    The data are regressed on the classes, and E-bar-squared is the share of their
    variance that the isotonic class means explain. The hypothesis must not come
    from the same data; `OrderHypothesisValidator` holds data out for you.

    Parameters
    ----------
    hypothesis : OrderHypothesis
    data : matrix, stack of matrices or long frame
        Dissimilarities, in any layout that `cvms.proximity.as_proximities` takes.
        NaN is missing, and values may be negative.
    method : {"permutation", "beta"}, default="permutation"
        "permutation" shuffles the objects, so its null hypothesis is that the
        prediction is unrelated to the data, however they are structured. "beta" is
        Heiser and Meulman's mixture, which assumes independent cells with equal
        means; it rejects far too often when pairs differ in unpredicted ways.
    n_permutations : int, default=999
        At most a million.
    normalize : bool, default=True
        Scale each matrix to a mean square of 1 first. Incomplete ones with under ten
        values cannot show their own scale, and share one.
    random_state : int, Generator or RandomState, optional

    Returns
    -------
    OrderTestResult

    Examples
    --------
    >>> import numpy as np
    >>> from scipy.spatial.distance import pdist
    >>> from cvms import OrderHypothesis, order_test
    >>> points = np.random.default_rng(0).normal(size=(12, 2))
    >>> hypothesis = OrderHypothesis.from_configuration(points, n_classes=5)
    >>> result = order_test(hypothesis, np.sqrt(pdist(points)), random_state=0)
    >>> round(result.statistic, 1), result.pvalue
    (0.9, 0.001)
    """
    check_test(method, n_permutations)
    if not isinstance(hypothesis, OrderHypothesis):
        raise TypeError(
            f"hypothesis must be an OrderHypothesis, not {type(hypothesis).__name__}; "
            "build one with OrderHypothesis.from_configuration or its siblings."
        )
    proximities = as_proximities(data, signed=True)
    classes = hypothesis.classes_for(proximities.labels, proximities.n_objects)
    observations = Observations.of(proximities, normalize)
    result = assess(observations, classes, method, n_permutations, random_state)
    if not result.n_classes:
        raise ValueError("The hypothesis predicts nothing of any pair that has data.")
    return result
