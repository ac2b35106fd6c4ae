"""The meta-estimator that chooses a map and tests it on held-out data."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    MetaEstimatorMixin,
    TransformerMixin,
)
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from cvms.order import OrderHypothesis, check_binning, check_test
from cvms.proximity import by_object, index_labels
from cvms.search import (
    SearchResults,
    draw_seeds,
    forget_fit,
    run_search,
    summarized_warnings,
)
from cvms.strategies import (
    Complexity,
    Plan,
    ScoreTable,
    Selection,
    Strategy,
)
from cvms.validation._choice import FinalMap, choose_sound_map, refit
from cvms.validation._counts import Individuals
from cvms.validation._design import Design
from cvms.validation._estimators import list_candidates, measure
from cvms.validation._features import Objects, score_features
from cvms.validation._findings import Findings
from cvms.validation._folds import Judge, Scoring
from cvms.validation._problem import MapProblem
from cvms.validation._proximities import proximity_design
from cvms.validation._rule import DimensionSignificance

# Twice the smallest p-value that these can give is 0.008, for any number of candidates.
AUTO_PERMUTATIONS = 249
_METRIC = "E-bar-squared"


class OrderHypothesisValidator(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, MetaEstimatorMixin, BaseEstimator
):
    """Choose a map by how well it predicts the order of held-out dissimilarities.

    Each candidate is fitted to part of the data. Its distances sort the pairs into
    ordered classes, and its score is the share of the held-out variance that rising
    class means explain: Heiser and Meulman's (1984) E-bar-squared.

    Parameters
    ----------
    estimator : estimator, dict of estimators by name, or None
        None is `SMACOF`, ratio and ordinal, in 1 to 5 dimensions, or in 2 on counts.
        An ordinal map that collapses is then passed over for the ratio one.
        On features it is ``PCA`` in 2, unless `metric` or `param_grid` needs `SMACOF`.
    param_grid : dict or list of dicts, optional
        As in ``GridSearchCV``; it applies to every estimator of a dict. With
        ``estimator=None``, "n_components" and "scale" keep their defaults unless named.
    hypotheses : dict of OrderHypothesis by name, optional
        Scored beside the candidates, tested once on all the data, and never chosen.
    input : {"dissimilarity", "similarity", "counts", "features"}
        What X holds. Several matrices hold out subjects and one holds out pairs; a
        contingency table holds out individuals, and features hold out objects.
    metric : str or callable, default="euclidean"
        The distance between rows of features, as in SciPy's ``pdist``.
    n_classes : int, default=20
        The most classes; there is at most one per three held-out observations.
    binning : {"quantile", "kmeans"}, default="quantile"
    normalize : bool, default=True
        Give each subject or replicate table the same mean square.
    cv : int, splitter or iterable of splits, default=5
        An integer gives shuffled folds, fewer if the data are few; on counts, that
        many random halvings.
    strategy : str, strategy object, or a list of them, default="significance"
        See `cvms.strategies`. Here "significance" also corrects its t-test when
        subjects are held out in more than two splits, and ignores a small gain that a
        bent rating scale would explain.
    complexity : str or callable, optional
        As in `CVArchitectureSelector`; the default is ``n_components``.
    method : {"permutation", "beta"}, default="permutation"
        See `order_test`. On features, "permutation" shuffles each held-out column.
    n_permutations : int or "auto", default="auto"
        For each split. "auto" is 249, with which `pvalue_` can reach 0.008.
    refit : bool, default=True
        Fit the chosen candidate to all the data.
    n_jobs : int, optional
        As in joblib, whose configured backend is used. It changes no result.
    memory : path or joblib.Memory, optional
        A folder for finished fits, from which an interrupted run resumes.
    random_state : int or RandomState, optional
    verbose : int, default=0
        Show a progress bar.

    Attributes
    ----------
    verdict_ : str
        The dimension, the p-value and their caveats, in plain words.
    selection_ : cvms.strategies.Selection
        ``str()`` explains the choice, and ``.table`` has a row per tier.
    pvalue_ : float
        For "the chosen map predicts no better than chance", allowing for the choice.
    summary_ : DataFrame
        A row per candidate, hypothesis and baseline, with means over the splits.
    cv_results_, best_index_, best_params_, best_score_, n_splits_
        As in ``GridSearchCV``. A dict's names appear as the parameter "estimator".
    held_out_ : cvms.validation.HeldOut
        The chosen candidate's test on the first split.
    labels_ : tuple
        The objects' names, or their positions.
    n_rows_ : int or None
        For counts, how many of the objects are rows; they come first.
    best_estimator_ : estimator
        This and the following need ``refit=True``.
    embedding_ : ndarray of shape (n_objects, n_components)
        NaN for a category in which nobody was counted.
    hypothesis_ : OrderHypothesis
    dissimilarities_ : ndarray of shape (n_objects, n_objects) or None
        The mean matrix behind the map; None for over 2,000 rows of features.

    Examples
    --------
    >>> import numpy as np
    >>> from scipy.spatial.distance import pdist, squareform
    >>> from cvms import OrderHypothesisValidator
    >>> rng = np.random.default_rng(0)
    >>> distances = pdist(rng.normal(size=(20, 2)))
    >>> subjects = [squareform(abs(rng.normal(distances, 0.5))) for _ in range(10)]
    >>> validator = OrderHypothesisValidator(random_state=0).fit(subjects)
    >>> validator.best_params_["n_components"], validator.pvalue_
    (2, 0.008)
    """

    def __init__(
        self,
        estimator: Any = None,
        param_grid: Any = None,
        *,
        hypotheses: Mapping[Any, OrderHypothesis] | None = None,
        input: str = "dissimilarity",
        metric: Any = "euclidean",
        n_classes: int = 20,
        binning: str = "quantile",
        normalize: bool = True,
        cv: Any = 5,
        strategy: Strategy = "significance",
        complexity: Complexity = None,
        method: str = "permutation",
        n_permutations: int | str = "auto",
        refit: bool = True,
        n_jobs: int | None = None,
        memory: Any = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.param_grid = param_grid
        self.hypotheses = hypotheses
        self.input = input
        self.metric = metric
        self.n_classes = n_classes
        self.binning = binning
        self.normalize = normalize
        self.cv = cv
        self.strategy = strategy
        self.complexity = complexity
        self.method = method
        self.n_permutations = n_permutations
        self.refit = refit
        self.n_jobs = n_jobs
        self.memory = memory
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None, *, groups: Any = None) -> Self:
        """Score the candidates, choose one, test it and refit it.

        Parameters
        ----------
        X : array-like, data frame, list or dict
            Proximities in any layout that `cvms.proximity.as_proximities` takes, a
            contingency table, or objects by features, as `input` says.
        y : ignored
        groups : array-like or dict, optional
            A label per matrix, per row of features or of a long frame, or by subject.
            A group is held out whole.

        Returns
        -------
        self
        """
        forget_fit(self)
        scoring, design = self._check_scoring(), self._design(X)
        seed, root = draw_seeds(self.random_state, 2, self.memory)
        splits = design.split(self.cv, groups, seed)
        seeds = draw_seeds(root, len(splits))
        plan = self._plan(corrected=design.folds_share_errors(splits))
        problem, complexity = self._problem(design, scoring, splits, plan)

        with summarized_warnings():
            options = {k: getattr(self, k) for k in ("n_jobs", "memory", "verbose")}
            search = run_search(problem, splits, seeds, **options, title="Validating")
            params = problem.map_params
            maps = SearchResults(params, search.outcomes[: len(params)])
            maps.check()
            overlap = design.overlap(splits)
            table = ScoreTable(maps.scores(), params, complexity, _METRIC, **overlap)
            selection, final = self._choose(problem, table, plan, seed)
        findings = Findings(problem, search, selection, seed)

        self.cv_results_, self.n_splits_ = maps.cv_results(), len(splits)
        self.selection_, self.best_index_ = selection, selection.index
        self.best_params_ = params[selection.index]
        self.best_score_ = float(self.cv_results_["mean_test_score"][selection.index])
        self.pvalue_, self.summary_ = findings.pvalue, findings.summary()
        self.held_out_ = findings.held_out(splits, seeds)
        self.verdict_ = findings.verdict(collapsed=bool(final and final.collapsed))
        self.labels_ = design.labels or tuple(range(design.n_objects))
        self.n_rows_ = design.n_rows
        self._scoring, self._labels, self._top = scoring, design.labels, design.top
        if self.refit and final:
            self._keep(final)
        return self

    def _check_scoring(self) -> Scoring:
        auto = self.n_permutations == "auto"
        count: Any = AUTO_PERMUTATIONS if auto else self.n_permutations
        check_binning(self.n_classes, self.binning)
        check_test(self.method, count)
        return Scoring(self.n_classes, self.binning, self.normalize, self.method, count)

    def _plan(self, corrected: bool) -> Plan:
        listed = isinstance(self.strategy, list | tuple)
        steps: Any = self.strategy if listed else [self.strategy]
        rule = DimensionSignificance(corrected=corrected or "auto")
        return Plan([rule if step == "significance" else step for step in steps])

    def _design(self, X: Any) -> Design:
        if self.input in ("dissimilarity", "similarity"):
            return proximity_design(X, self.input)
        if self.input == "counts":
            return Individuals(X)
        if self.input == "features":
            rows = validate_data(self, X, dtype=np.float64, order="C")
            return Objects(rows, index_labels(X), self.metric)
        raise ValueError(
            f"input={self.input!r} is unknown; use 'dissimilarity', 'similarity', "
            "'counts' or 'features'."
        )

    def _problem(
        self, design: Design, scoring: Scoring, splits: list[Any], plan: Plan
    ) -> tuple[MapProblem, np.ndarray | None]:
        """Return the shortlisted work, and the complexity of its maps."""
        params, models = list_candidates(
            self.estimator, self.param_grid, design, splits
        )
        complexity = measure(self.complexity, params, models)
        kept = np.flatnonzero(plan.shortlist(complexity, len(params)))
        params, models = [params[i] for i in kept], [models[i] for i in kept]
        problem = MapProblem(design, scoring, params, models, self._classes(design))
        if complexity is None:
            return problem, None
        if len(set(complexity[kept])) > 1:
            plan.check_splits(len(splits))
        return problem, complexity[kept]

    def _classes(self, design: Design) -> dict[Any, np.ndarray]:
        given = {} if self.hypotheses is None else self.hypotheses
        if not isinstance(given, Mapping) or not all(
            isinstance(each, OrderHypothesis) for each in given.values()
        ):
            raise TypeError(
                "hypotheses must be a dict of OrderHypothesis by name, such as "
                "{'theory': OrderHypothesis.from_configuration(points)}."
            )
        objects = design.labels, design.n_objects
        return {name: each.classes_for(*objects) for name, each in given.items()}

    def _choose(
        self, problem: MapProblem, table: ScoreTable, plan: Plan, seed: int
    ) -> tuple[Selection, FinalMap | None]:
        """Choose; the user's own estimators compete on their scores alone."""
        if self.estimator is None:
            return choose_sound_map(problem, table, plan, seed)
        selection = plan.choose(table)
        return selection, refit(problem, selection.index, seed) if self.refit else None

    def _keep(self, final: FinalMap) -> None:
        self.best_estimator_, self.embedding_ = final.model, final.points
        self.dissimilarities_ = final.training.matrix
        self._n_features_out = final.points.shape[1]
        features = self.input == "features"
        self._rows = final.training.anchors(final.model) if features else None

    @property
    def hypothesis_(self) -> OrderHypothesis:
        """The order that the final map predicts; built on request, being n x n."""
        self._check_refitted()
        classes = self._scoring.n_classes, self._scoring.binning
        return OrderHypothesis.from_configuration(
            self.embedding_, *classes, labels=self._labels
        )

    def fit_transform(self, X: Any, y: Any = None, *, groups: Any = None) -> np.ndarray:
        """Fit as `fit` does, and return the coordinates of the final map."""
        self.fit(X, groups=groups)._check_refitted()
        return self.embedding_.copy()

    def transform(self, X: Any) -> np.ndarray:
        """Place new objects on the final map.

        Parameters
        ----------
        X : array-like of shape (n_new, n_features) or (n_new, n_objects)
            Their features, or their (dis)similarities to the mapped objects.

        Returns
        -------
        ndarray of shape (n_new, n_components)
        """
        self._check_refitted()
        if self._rows is not None:
            rows = validate_data(self, X, dtype=np.float64, reset=False)
            return self._rows.place(self.best_estimator_, rows)
        if self.input == "counts" or not hasattr(self.best_estimator_, "transform"):
            raise ValueError(
                "Placing new objects needs features or proximities, and an estimator "
                "with transform, such as SMACOF. The map is in embedding_."
            )
        if self._top is not None:
            similarities = by_object(X, self.labels_, "X", axes=(1,))
            X = np.maximum(self._top - similarities, 0)
        return self.best_estimator_.transform(X)

    def score(self, X: Any, y: Any = None) -> float:
        """Return the final map's E-bar-squared on fresh data of the same kind.

        Proximities and counts are about the mapped objects; features describe new ones.
        """
        self._check_refitted()
        if self._rows is not None:
            rows = validate_data(self, X, dtype=np.float64, reset=False)
            return score_features(self._rows, self.best_estimator_, rows, self._scoring)
        fresh = self._design(X)
        judge = Judge(fresh.dissimilarities(), self._scoring)
        hypothesis = OrderHypothesis(judge.classes_of(self.embedding_), self._labels)
        classes = hypothesis.classes_for(fresh.labels, fresh.n_objects)
        return judge.observations.fit(classes).statistic

    @available_if(lambda self: self.input == "features")
    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the dimensions of the map, for ``set_output`` and pipelines."""
        self._check_refitted()
        return super().get_feature_names_out(input_features)

    def _check_refitted(self) -> None:
        message = "This %(name)s has no final map; fit it with refit=True."
        check_is_fitted(self, "embedding_", msg=message)
