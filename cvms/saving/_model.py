"""A fitted model, with all that it takes to use it on next week's rows."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, is_classifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from cvms._description import Described, Description
from cvms._messages import argument
from cvms._spelling import name_key, positive_class, respell, spell
from cvms.io import Format, read_table
from cvms.io._files import StrPath
from cvms.io._tables import NewRows, Schema
from cvms.network import CGMLPClassifier, CGMLPRegressor, CGNetwork
from cvms.preprocessing import Meaning, TablePreprocessor, as_grid
from cvms.selection import CVArchitectureSelector, FoldEnsemble

Rows = Any  # an array, a sparse matrix, or a frame of any library


class Member(NamedTuple):
    """One network of a model."""

    preprocessor: TablePreprocessor | None
    network: CGNetwork
    weight: float

    @property
    def has_several_outputs(self) -> bool:
        """Whether a row has several numbers to predict, or several labels."""
        return self.network.n_outputs_ > 1 and self.network.out_activation_ != "softmax"


def members(
    model: BaseEstimator, first: TablePreprocessor | None = None
) -> Iterator[Member]:
    """Take a model apart, or raise if any part is not cvms's own."""
    if type(model) is CVArchitectureSelector:
        check_is_fitted(model)
        if not hasattr(model, "best_estimator_"):
            raise ValueError("The selector has no model; fit it with refit=True.")
        yield from members(model.best_estimator_, first)
    elif type(model) is FoldEnsemble:
        size = len(model.estimators)
        weights = np.ones(size) if model.weights is None else np.asarray(model.weights)
        for each, share in zip(model.estimators, weights / weights.sum(), strict=True):
            for member in members(each, first):
                yield member._replace(weight=float(member.weight * share))
    elif type(model) is Pipeline:
        *steps, last = (step for _, step in model.steps if step not in _IDLE)
        for step in steps:
            if first or type(step) is not TablePreprocessor:
                _refuse(step)
            first = step
        yield from members(last, first)
    elif type(model) is CGMLPClassifier or type(model) is CGMLPRegressor:
        check_is_fitted(model)
        yield Member(first, model, 1.0)
    else:
        _refuse(model)


_IDLE = (None, "passthrough")
_NEW_RULE = "Now a row is called"


def _refuse(part: object) -> NoReturn:
    raise TypeError(
        "cvms.save keeps a TablePreprocessor, a cvms network after at most one of "
        f"those, and their selectors and blends, but not this {type(part).__name__}. "
        "Use joblib.dump, and load only files that you trust."
    )


_if_classifier: Callable = available_if(lambda self: self.labels is not None)


@dataclass(frozen=True, eq=False, repr=False)
class FinalModel(Described):
    """A model that predicts, but is trained no further; `cvms.load` returns one.

    It has the usual ``predict``, ``predict_proba`` and ``score``. ``print()`` shows
    its notes.

    Attributes
    ----------
    classes_ : ndarray
        Sorted, as the columns of `predict_proba` are.
    positive, threshold
        If they are set, that class is predicted from that probability up.
    notes : list of str
        What was said of the model when it was trained: its estimate and any cautions.
    estimate : dict
        Its ``metric``, ``score``, ``low``, ``high``, ``baseline`` and ``table``, if a
        selector made it.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from cvms import CVArchitectureSelector
    >>> X, y = load_iris(return_X_y=True)
    >>> model = FinalModel.of(CVArchitectureSelector(cv=3).fit(X, y))
    >>> print(model)
    On new rows, expect accuracy ...
    """

    estimator: BaseEstimator
    labels: np.ndarray | None = None  # for each of the estimator's own classes
    positive: object = None
    threshold: float | None = None
    schema: Schema | None = None  # if it was trained on a file
    notes: list[str] = field(default_factory=list)
    estimate: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, model: BaseEstimator) -> Self:
        """Wrap a fitted selector, ensemble, pipeline or network."""
        list(members(model))  # or it says why not
        labels = model.classes_ if is_classifier(model) else None
        if not isinstance(model, CVArchitectureSelector):
            return cls(model, labels)
        notes = [model.estimate_.sentence, *(f"Caution: {x}" for x in model.cautions_)]
        figures = model.estimate_.description.data
        return cls(
            model.best_estimator_,
            labels,
            model.positive_,
            notes=notes,
            estimate=figures,
        )

    def with_threshold(self, threshold: float, positive: object = None) -> Self:
        """Return a model that predicts the `positive` class from `threshold` up.

        That is by default the model's own, or a yes or a 1, or the last of `classes_`.
        A note is added to say that the scores from training no longer hold.
        """
        if self.labels is None or len(self.labels) != 2 or self.has_several_outputs:
            raise ValueError(argument("threshold") + " is for two classes.")
        if not 0 <= threshold <= 1:
            raise ValueError(argument("threshold", threshold) + " is no probability.")
        classes = {str(label): label for label in self.labels.tolist()}
        if positive is None:
            usual = classes[positive_class(list(classes))]
            positive = usual if self.positive is None else self.positive
        if str(positive) not in classes:
            raise ValueError(argument("positive", positive) + " is not a class.")
        positive = classes[str(positive)]
        if (threshold, positive) == (self.threshold, self.positive):
            return self
        notes = [note for note in self.notes if not note.startswith(_NEW_RULE)]
        notes.append(
            f"{_NEW_RULE} {str(positive)!r} from a probability of {threshold:g} up, "
            "so any scores above do not hold."
        )
        return replace(self, threshold=float(threshold), positive=positive, notes=notes)

    @property
    def classes_(self) -> np.ndarray:
        """The classes, sorted."""
        if self.labels is None:
            raise AttributeError("A regressor has no classes_.")
        return np.sort(self.labels)

    @cached_property
    def members(self) -> list[Member]:
        """The networks."""
        return list(members(self.estimator))

    @property
    def has_several_outputs(self) -> bool:
        """Whether its networks have."""
        return self.members[0].has_several_outputs

    def predict(self, X: Rows) -> np.ndarray:
        """Return each row's class or number."""
        if self.threshold is not None:
            j = self.classes_.tolist().index(self.positive)
            is_positive = self.predict_proba(X)[:, j] >= self.threshold
            return self.classes_[np.where(is_positive, j, 1 - j)]
        predicted = self.estimator.predict(self._conformed(X))
        if self.labels is None or self.has_several_outputs:
            return predicted
        return self.labels[np.searchsorted(self.estimator.classes_, predicted)]

    @_if_classifier
    def predict_proba(self, X: Rows) -> np.ndarray:
        """Return a column of probabilities for each of `classes_`."""
        return self._sorted(self.estimator.predict_proba(self._conformed(X)))

    @_if_classifier
    def predict_log_proba(self, X: Rows) -> np.ndarray:
        """Return their logarithms."""
        return self._sorted(self.estimator.predict_log_proba(self._conformed(X)))

    def score(
        self, X: Rows, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the accuracy, or R-squared."""
        if self.schema and self.labels is not None:  # a file's labels are text
            y = respell(list(map(spell, np.ravel(y).tolist())), self.labels.tolist())
        metric = r2_score if self.labels is None else accuracy_score
        return metric(y, self.predict(X), sample_weight=sample_weight)

    def fit(self, X: Rows, y: ArrayLike | None = None) -> NoReturn:
        """Refuse: only what prediction needs is kept."""
        raise TypeError("A saved model cannot be trained again; fit a new one.")

    def read(self, path: StrPath, target: str | None = None, **format: Any) -> NewRows:
        """Read a file as ``cvms predict`` does, into ``(X, rest, y)``.

        ``rest`` holds its IDs and other columns, and ``y`` any `target`, which is by
        default the training file's. `format` overrules fields of `cvms.io.Format`.
        """
        if schema := self.schema or self._schema_of_frame():
            schema = replace(
                schema,
                target=target or schema.target,
                format=replace(schema.format, **format),
            )
            new = schema.read(path, self.unused)
            if target and name_key(target) not in map(name_key, new.rest):
                raise ValueError(f"{path} has no column {target!r} to score against.")
            return new
        X = read_table(path, Format(**format))
        if target or X.shape[1] != self.n_features_in_:
            raise ValueError(
                "The model was trained on columns without names, so "
                f"{path} must have just those {self.n_features_in_}, in their order."
            )
        has_preprocessor = self.members[0].preprocessor is not None
        return NewRows(X if has_preprocessor else X.to_numpy(), X.iloc[:, :0], None)

    @property
    def n_features_in_(self) -> int:
        """How many columns it takes."""
        preprocessor, network, _ = self.members[0]
        return (preprocessor or network).n_features_in_

    @property
    def description(self) -> Description:
        """The notes."""
        return Description("Model", [*self.notes] or ["A model with no estimate."])

    def _sorted(self, by_class: np.ndarray) -> np.ndarray:
        return by_class[:, np.argsort(np.asarray(self.labels))]

    def _conformed(self, X: Rows) -> Rows:
        if self.schema and isinstance(frame := as_grid(X), pd.DataFrame):
            return self.schema.conform(frame, self.unused)
        return X

    @cached_property
    def preprocessors(self) -> list[TablePreprocessor]:
        """The networks' preprocessors, each once."""
        return list({id(p): p for p, *_ in self.members if p is not None}.values())

    def levels(self, column: int) -> tuple[str, ...]:
        """Return the values of a text column that any network tells apart."""
        known = (level for each in self.preprocessors for level in each.levels(column))
        return tuple(sorted(set(known)))

    @cached_property
    def unused(self) -> set[Any]:
        """The columns that no network looks at."""
        unused = [set(each.unused_) for each in self.preprocessors]
        return set.intersection(*unused) if unused else set()

    def _schema_of_frame(self) -> Schema | None:
        """Have the file's reader take plain numbers and dates, and pass on the rest."""
        preprocessor, network, _ = self.members[0]
        names = getattr(preprocessor or network, "feature_names_in_", None)
        if names is None:
            return None
        meanings: dict[str, Meaning | None] = dict.fromkeys(names, Meaning("number"))
        for j, name in enumerate(names if preprocessor else ()):
            own, *others = {each._meanings[j] for each in self.preprocessors}
            strays = any(each._strays.get(j) for each in self.preprocessors)
            is_plain = not (others or strays or own.unit or own.kind == "text")
            meanings[name] = own if is_plain else None
        task = "regression" if self.labels is None else "classification"
        return Schema(meanings, None, task, Format(), ",")

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.estimator)
