"""The meta-estimator that users fit."""

from copy import deepcopy
from numbers import Integral
from time import perf_counter
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.model_selection import GroupKFold
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    process_routing,
)
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from cvms.search import (
    SearchResults,
    configure,
    draw_seeds,
    forget_fit,
    summarized_warnings,
)
from cvms.selection._candidates import default_estimator
from cvms.selection._experiment import Experiment
from cvms.selection._scoring import Scoring
from cvms.strategies import Complexity, Plan, Strategy


def _delegated(name: str) -> Any:
    """Make a method that the selector has if its chosen estimator has it."""

    def present(self: "CVArchitectureSelector") -> bool:
        if not (self.refit or self.ensemble):
            raise AttributeError(f"{name} needs refit=True or ensemble=True.")
        fitted = hasattr(self, "best_estimator_")
        return hasattr(self.best_estimator_ if fitted else self._estimator(), name)

    def method(self: "CVArchitectureSelector", X: Any) -> Any:
        if not hasattr(self, "best_estimator_"):  # the check costs more than one row
            check_is_fitted(self)
        return getattr(self.best_estimator_, name)(X)

    method.__name__ = name
    method.__doc__ = f"Call ``{name}`` on the chosen estimator."
    return available_if(present)(method)


class CVArchitectureSelector(MetaEstimatorMixin, BaseEstimator):
    """Choose a network's size, or any learner's complexity, by cross-validation.

    The best of many similar scores is mostly luck (Andersen and Martinez). By default
    a more complex candidate is therefore chosen only if it beats every simpler one in
    a paired t-test. It stands in for ``GridSearchCV``.

    Parameters
    ----------
    estimator : estimator, optional
        By default, `TablePreprocessor` then `CGMLPClassifier`, with parameter names
        unprefixed. Any other gets the data untouched. Pipeline steps that no
        candidate varies are fitted once inside each fold.
    param_grid : dict or list of dicts, optional
        As in ``GridSearchCV``. For a cvms network, None tunes ``alpha`` over 0.1, 1,
        3 and 10.
    architectures : iterable of int or tuple, optional
        Hidden layer sizes (6 means ``(6,)``), crossed with `param_grid`. For a cvms
        network they are 2, 6 and 20 if neither argument names any.
    strategy : str, strategy object, or a list of them, default="significance"
        The rules "significance", "one_se" and "best", after any of the shortlists
        "simplest" and "dissimilar". A list without a rule ends in "best".
    complexity : str or callable, optional
        What makes a candidate complex: by default a network's count of weights; else
        a parameter name (``"-alpha"`` if smaller is more complex; a value of None is
        the most complex), "listed" for grid order, or a function of the parameters.
    scoring : str, callable, list, dict or None, default="auto"
        As in ``GridSearchCV``. "auto" chooses on log loss if the last step is
        `CGMLPClassifier` and on ``estimator.score`` otherwise, and leaves `score` as
        the estimator's own.
    cv : int, splitter or iterable, default=10
        An integer is shuffled, is stratified for classifiers, keeps ``groups`` whole
        and shrinks to what the data allow.
    refit : bool, str or callable, default=True
        Fit the chosen candidate on all rows. With several metrics, the name of the
        one to choose by. A function of ``cv_results_`` replaces `strategy`.
    ensemble : bool, default=False
        Instead of refitting, let the chosen candidate's fold models vote.
    n_jobs : int, optional
        Workers, as in joblib. The result does not depend on it.
    memory : path or joblib.Memory, optional
        A folder for finished fits, from which a run that was killed resumes.
    error_score : float or "raise", default=nan
        What ``cv_results_`` shows for a fit that raised. Such a candidate never wins.
    return_train_score : bool, default=False
    random_state : int or RandomState, optional
        Seeds the folds, and each ``random_state`` of the estimator that is None.
        With `memory`, None counts as 0.
    verbose : int, default=0
        Show a progress bar on standard error.

    Attributes
    ----------
    selection_ : cvms.strategies.Selection
        The tiers' ``table``, the ``metric``, and as ``str()`` the reason.
    best_estimator_, best_params_, best_score_, best_index_
        The chosen candidate, which need not have the best mean score.
    cv_results_, scorer_, n_splits_, refit_time_, multimetric_, classes_
        As in ``GridSearchCV``.
    n_features_in_ : int
    feature_names_in_ : ndarray of str

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from cvms import CVArchitectureSelector
    >>> X, y = load_iris(return_X_y=True)
    >>> CVArchitectureSelector(random_state=0).fit(X, y).predict(X[[0, 50, 100]])
    array([0, 1, 2])
    >>> CVArchitectureSelector(
    ...     DecisionTreeClassifier(),
    ...     {"max_depth": [1, 3, None]},
    ...     complexity="max_depth",
    ...     random_state=0,
    ... ).fit(X, y).best_params_
    {'max_depth': 3}
    """

    def __init__(
        self,
        estimator: Any = None,
        param_grid: Any = None,
        *,
        architectures: Any = None,
        strategy: Strategy = "significance",
        complexity: Complexity = None,
        scoring: Any = "auto",
        cv: Any = 10,
        refit: Any = True,
        ensemble: bool = False,
        n_jobs: int | None = None,
        memory: Any = None,
        error_score: float | str = np.nan,
        return_train_score: bool = False,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.param_grid = param_grid
        self.architectures = architectures
        self.strategy = strategy
        self.complexity = complexity
        self.scoring = scoring
        self.cv = cv
        self.refit = refit
        self.ensemble = ensemble
        self.n_jobs = n_jobs
        self.memory = memory
        self.error_score = error_score
        self.return_train_score = return_train_score
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Score every candidate on the same folds, choose one and train it.

        Parameters
        ----------
        X : array-like, sparse matrix, or pandas or polars frame
        y : array-like, optional
        **params
            ``sample_weight`` reaches training and scoring, ``groups`` the splitter,
            and the rest the estimator. With metadata routing on, requests decide.

        Returns
        -------
        self
        """
        forget_fit(self)
        with summarized_warnings():
            self._fit(Experiment(self, X, y, params))
        return self

    def _fit(self, experiment: Experiment) -> None:
        validate_data(self, experiment.X, skip_check_array=True)
        plan = Plan("best" if callable(self.refit) else self.strategy)
        experiment.shortlist(plan)
        experiment.metric(list(experiment.scoring.scorers))  # fail before the work
        split_seed, fit_seed = draw_seeds(self.random_state, 2, self.memory)
        splits = experiment.splits(split_seed)
        if experiment.complexity is not None and len(set(experiment.complexity)) > 1:
            plan.check_splits(len(splits))
        results = experiment.search(
            splits,
            draw_seeds(fit_seed, len(splits)),
            keep_models=self.ensemble,
            n_jobs=self.n_jobs,
            memory=self.memory,
            verbose=self.verbose,
        )
        metric = experiment.metric(results.metrics)
        results.check(metric or results.metrics[0])

        scoring = experiment.scoring
        self.scorer_ = scoring.scorers if scoring.several else scoring.scorers["score"]
        self.multimetric_ = results.metrics != ["score"]
        self.n_splits_ = len(splits)
        self.cv_results_ = results.cv_results()
        if callable(self.refit):
            self.best_index_ = int(self.refit(self.cv_results_))
        elif metric is not None:
            complexity = experiment.measured_complexity(results)
            table = experiment.table(results, splits, metric, complexity)
            self.selection_ = plan.choose(table)
            self.best_index_ = self.selection_.index
            self.best_score_ = self.cv_results_[f"mean_test_{metric}"][self.best_index_]
        else:
            return
        self.best_params_ = results.params[self.best_index_]
        if self.refit or self.ensemble:
            start = perf_counter()
            self.best_estimator_ = self._train(experiment, results, fit_seed)
            self.refit_time_ = perf_counter() - start

    def _train(self, experiment: Experiment, results: SearchResults, seed: int) -> Any:
        if self.ensemble:
            return experiment.ensemble(results.outcomes[self.best_index_])
        settings = experiment.candidates[self.best_index_].settings
        model = configure(experiment.estimator, settings, seed)
        data = (experiment.X,) if experiment.y is None else (experiment.X, experiment.y)
        model.fit(*data, **experiment.fit_params)
        return model

    predict = _delegated("predict")
    predict_proba = _delegated("predict_proba")
    predict_log_proba = _delegated("predict_log_proba")
    decision_function = _delegated("decision_function")
    score_samples = _delegated("score_samples")
    transform = _delegated("transform")
    inverse_transform = _delegated("inverse_transform")

    def score(self, X: Any, y: Any = None, **params: Any) -> float:
        """Score the chosen estimator: by `scoring`, or its own way under "auto"."""
        check_is_fitted(self)
        if not hasattr(self, "best_estimator_"):
            raise AttributeError("score needs refit=True or ensemble=True.")
        if get_config()["enable_metadata_routing"]:
            params = process_routing(self, "score", **params).scorer.score
        scoring = Scoring(
            None if self.scoring == "auto" else self.scoring, self._estimator()
        )
        scores = scoring.of(self.best_estimator_, X, y, params)
        return scores[self.refit if self.refit in scores else next(iter(scores))]

    @property
    def classes_(self) -> np.ndarray:
        """The classes, in the order of `predict_proba`'s columns."""
        return self.best_estimator_.classes_

    def get_metadata_routing(self) -> MetadataRouter:
        """Return where the metadata of `fit` and `score` go."""
        estimator = self._estimator()
        own_folds = self.cv is None or isinstance(self.cv, Integral)
        scored = MethodMapping().add(caller="fit", callee="score")
        return (
            MetadataRouter(owner=type(self).__name__)
            .add(
                estimator=estimator,
                method_mapping=MethodMapping().add(caller="fit", callee="fit"),
            )
            .add(
                splitter=GroupKFold() if own_folds else self.cv,
                method_mapping=MethodMapping().add(caller="fit", callee="split"),
            )
            .add(
                scorer=Scoring(self.scoring, estimator),
                method_mapping=scored.add(caller="score", callee="score"),
            )
        )

    def _estimator(self) -> Any:
        return default_estimator() if self.estimator is None else self.estimator

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "cv_results_")

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), deepcopy(get_tags(self._estimator()))
        tags.estimator_type, tags.target_tags = inner.estimator_type, inner.target_tags
        tags.classifier_tags = inner.classifier_tags
        tags.regressor_tags = inner.regressor_tags
        tags.input_tags = inner.input_tags
        first = self._estimator()  # a pipeline does not say what its input may hold
        while hasattr(first, "steps"):
            first = first.steps[0][1]
        if hasattr(first, "__sklearn_tags__"):
            tags.input_tags.allow_nan = get_tags(first).input_tags.allow_nan
        return tags
