"""Describe a model as docs/saving.md sets out, and build one from that description.

Files outlive these classes: whatever changes in them, an older file must predict as it
always did. What is read is checked, since the kernels trust their arguments.
"""

import re
from collections.abc import Callable, Collection
from dataclasses import replace
from itertools import pairwise
from typing import Any
from zoneinfo import available_timezones

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from cvms.io import Format
from cvms.io._tables import Schema
from cvms.network import CGMLPClassifier, CGMLPRegressor, CGNetwork
from cvms.preprocessing import Meaning, TablePreprocessor
from cvms.preprocessing._encoders import CategoryEncoder, CycleEncoder, NumberEncoder
from cvms.saving._model import FinalModel, Member
from cvms.selection import FoldEnsemble

Json = dict[str, Any]
Arrays = dict[str, np.ndarray]
Fetch = Callable[[str], np.ndarray]

_NULL = type(None)
_KINDS = ("number", "date", "time", "text")
_ORDERS = (None, "day-first", "month-first", "year-first", "minutes-first")
_CYCLES = ("hour", "weekday", "season")
_OPTIONS = {
    "encoding": (str,),
    "separator": (str, _NULL),
    "decimal": (str, _NULL),
    "dates": (str, _NULL),
    "header_line": (int, _NULL),
    "sheet": (str, _NULL),
}


def document_of(model: FinalModel | TablePreprocessor, arrays: Arrays) -> Json:
    """Return the description, and put the arrays that it names into `arrays`."""
    if isinstance(model, TablePreprocessor):
        return {"preprocessors": [_preprocessor_as_json(model)], "networks": []}
    if model.labels is not None and model.labels.dtype.kind not in "biufUO":
        raise ValueError("Only text and numbers can be saved as classes.")
    places = {id(each): i for i, each in enumerate(model.preprocessors)}
    return {
        "notes": model.notes,
        "estimate": model.estimate,
        "classes": model.labels,
        "positive": model.positive,
        "threshold": model.threshold,
        "file": model.schema and _schema_as_json(model.schema, model),
        "preprocessors": list(map(_preprocessor_as_json, model.preprocessors)),
        "networks": [
            {"preprocessor": places.get(id(member.preprocessor))}
            | _member_as_json(member, model, f"network{i}", arrays)
            for i, member in enumerate(model.members)
        ],
    }


def model_from(document: Json, fetch: Fetch) -> FinalModel | TablePreprocessor:
    """Undo `document_of`."""
    preprocessors = list(map(_preprocessor, document["preprocessors"]))
    if not document["networks"] and "classes" not in document:
        (preprocessor,) = preprocessors
        return preprocessor
    labels = _labels(document["classes"])
    members = [_member(x, preprocessors, labels, fetch) for x in document["networks"]]
    model = FinalModel(
        _joined(members, labels),
        labels,
        document["positive"],
        schema=document["file"] and _schema(document["file"], labels),
        notes=_list(document["notes"], str),
        estimate=_typed(document["estimate"], dict),
    )
    _check(
        not model.schema or len(model.schema.meanings) == model.n_features_in_, "file"
    )
    if document["threshold"] is None:
        return model
    return replace(model.with_threshold(document["threshold"]), notes=model.notes)


def _check(is_sound: object, part: str) -> None:
    if not is_sound:
        raise ValueError(f"wrong {part}")


def _typed(value: Any, *types: type) -> Any:
    if type(value) not in types:
        raise TypeError(f"{value!r:.40} stands where a {types[0].__name__} belongs")
    return value


def _list(values: Any, *types: type) -> list[Any]:
    return [_typed(each, *types) for each in _typed(values, list)]


def _numbers(values: Any, part: str, positive: bool = False) -> np.ndarray:
    numbers = np.array(_list(values, float, int), float)
    _check(np.isfinite(numbers).all() and (not positive or (numbers > 0).all()), part)
    return numbers


def _meaning_as_json(name: object, meaning: Meaning) -> Json:
    plain = {
        "unit": meaning.unit,
        "order": meaning.order,
        "last_year": meaning.last_year,
        "remark": meaning.kind != "text" and meaning.remark,  # or it quotes a cell
        "levels": meaning.levels,
        "zone": meaning.kind == "date" and meaning.zone,
    }
    always = {"name": name, "kind": meaning.kind, "decimal": meaning.decimal}
    return always | {k: v for k, v in plain.items() if v}


def _meaning(column: Json, kinds: Collection[str] = _KINDS) -> Meaning:
    meaning = Meaning(
        kind=column["kind"],
        unit=_typed(column.get("unit", ""), str),
        decimal=column.get("decimal"),
        order=column.get("order"),
        last_year=_typed(column.get("last_year"), int, _NULL),
        # Up to version 2, a preprocessor listed its rare levels too.
        levels=tuple(
            filter(
                None, _list(column.get("levels", column.get("rare", [])), str, _NULL)
            )
        ),
        remark=_typed(column.get("remark", ""), str),
        zone=_typed(column.get("zone", Meaning.zone), str),
    )
    known = meaning.order in _ORDERS and meaning.decimal in (None, ".", ",")
    is_plain = re.fullmatch(r"local|(?:[-+]\d\d:[0-5]\d ?)+", meaning.zone)
    _check(is_plain or meaning.zone in available_timezones(), "zone")
    _check(known and meaning.kind in kinds, "column")
    return meaning


def _schema_as_json(schema: Schema, model: FinalModel) -> Json:
    options = {
        name: getattr(schema.format, name) for name in (*_OPTIONS, "missing", "drop")
    }
    return {
        "target": schema.target,
        "separator": schema.separator,
        "units": schema.units,
        "options": options,
        # Values that the model does not tell apart are no business of the file's.
        "columns": [
            _meaning_as_json(name, replace(each, levels=model.levels(j)))
            for j, (name, each) in enumerate(schema.meanings.items())
            if each
        ],
    }


def _schema(file: Json, labels: np.ndarray | None) -> Schema:
    given = file["options"]
    options = {name: _typed(given[name], *types) for name, types in _OPTIONS.items()}
    options |= {name: _list(given[name], str) for name in ("missing", "drop")}
    return Schema(
        {
            _typed(x["name"], str): _meaning(x, (*_KINDS, "empty"))
            for x in file["columns"]
        },
        _typed(file["target"], str, _NULL),
        "regression" if labels is None else "classification",
        Format(**options),
        _typed(file["separator"], str),
        tuple(_list(file.get("units", []), str)),
    )


def _preprocessor_as_json(fitted: TablePreprocessor) -> Json:
    check_is_fitted(fitted)
    if fitted._scales is not None:
        return {"scales": fitted._scales}
    names = fitted._names or [None] * fitted.n_features_in_
    columns = list(map(_meaning_as_json, names, fitted._meanings))
    for j, strays in fitted._strays.items():  # such a word may be a private note
        columns[j]["strays"] = [""] if strays else []
    measured = [column for column in columns if column["kind"] != "text"]
    texts = [column for column in columns if column["kind"] == "text"]
    numbers, categories = fitted._numbers, fitted._categories
    for j, rank, step in zip(
        numbers.columns, numbers.ranks, numbers.steps, strict=True
    ):
        measured[j].setdefault("steps", []).append([rank, *step])
    for j in numbers.flagged:
        measured[j]["flag"] = True
    for j, reach in zip(numbers.columns[numbers.tails], numbers.reaches, strict=True):
        measured[j]["tail"] = reach
    for j, cycle, harmonic in fitted._cycles.waves:
        measured[j].setdefault("waves", []).append([cycle, harmonic])
    for j in np.flatnonzero(fitted._counters).tolist():
        measured[j]["counter"] = True
    for j, column in enumerate(texts):
        column["common"], column["n_rare"] = categories.common[j], categories.n_rare[j]
        column["rare_share"] = categories.rare_shares[j]
    return {"columns": columns}


def _preprocessor(described: Json) -> TablePreprocessor:
    fitted = TablePreprocessor()
    if "scales" in described:
        fitted._scales = _numbers(described["scales"], "scales", positive=True)
        fitted.n_features_in_ = len(fitted._scales)
        return fitted
    columns = described["columns"]
    measured = [column for column in columns if column["kind"] != "text"]
    texts = [column for column in columns if column["kind"] == "text"]
    fitted._scales, fitted.n_features_in_ = None, len(columns)
    # Before version 3, a number without a decimal mark was read with a point.
    marks = ({"decimal": "."} if x["kind"] == "number" else {} for x in columns)
    fitted._meanings = [_meaning(a | b) for a, b in zip(marks, columns, strict=True)]
    names = [column["name"] for column in columns]
    fitted._names = _list(names, str, int, float) if set(names) != {None} else []
    _name(fitted, fitted._names)
    fitted._strays = {
        j: _list(x["strays"], str) for j, x in enumerate(columns) if "strays" in x
    }
    fitted._counters = np.array([bool(x.get("counter")) for x in measured], bool)
    fitted._numbers = _number_encoder(measured)
    waves = [
        (j, cycle, n) for j, x in enumerate(measured) for cycle, n in x.get("waves", [])
    ]
    _check(all(cycle in _CYCLES and _typed(n, int) for _, cycle, n in waves), "waves")
    fitted._cycles = CycleEncoder(waves)
    fitted._categories = CategoryEncoder(
        [_list(x["common"], str, _NULL) for x in texts],
        [_typed(x.get("n_rare", len(x.get("rare", []))), int) for x in texts],
        _numbers([x["rare_share"] for x in texts], "levels").tolist(),
    )
    levels = zip(fitted._categories.common, fitted._categories.rare_shares, strict=True)
    _check(
        all(share > 0 or (common and not share) for common, share in levels), "levels"
    )
    return fitted


def _number_encoder(measured: list[Json]) -> NumberEncoder:
    columns: list[int] = []
    ranks, tails, reaches = [], [], []
    steps: list[float] = []
    for j, column in enumerate(measured):
        if "tail" in column:
            _check(column["steps"], "tail")
            tails.append(len(columns))
            reaches.append(column["tail"])
        for rank, centre, width, height in column.get("steps", []):
            _check(width > 0, "step")
            columns.append(j)
            ranks.append(_typed(rank, int))
            steps += [centre, width, height]
    return NumberEncoder(
        columns=np.array(columns, np.intp),
        ranks=np.array(ranks, np.intp),
        steps=_numbers(steps, "step").reshape(-1, 3),
        flagged=np.flatnonzero([bool(column.get("flag")) for column in measured]),
        tails=np.array(tails, np.intp),
        reaches=_numbers(reaches, "tail", positive=True),
    )


def _name(fitted: BaseEstimator, names: list[Any]) -> None:
    if names and all(isinstance(name, str) for name in names):
        fitted.feature_names_in_ = np.array(names, object)


def _member_as_json(
    member: Member, model: FinalModel, stem: str, arrays: Arrays
) -> Json:
    preprocessor, network, weight = member
    layers = {
        f"{stem}/layer{i}.npy": np.vstack(layer)
        for i, layer in enumerate(zip(network.coefs_, network.intercepts_, strict=True))
    }
    arrays |= layers
    described = {
        "weight": weight,
        "layers": list(layers),
        "activation": network.activation,
        "output": network.out_activation_,
    }
    if preprocessor is None and hasattr(network, "feature_names_in_"):
        described["inputs"] = network.feature_names_in_
    if isinstance(network, CGMLPClassifier):
        described["classes"] = np.searchsorted(
            model.estimator.classes_, network.classes_
        )
    elif isinstance(network, CGMLPRegressor) and network.out_activation_ == "exp":
        described["largest"] = network.largest_
    elif isinstance(network, CGMLPRegressor) and network.keep_sign:
        described["lowest"], described["highest"] = network.bounds_
    return described


def _labels(classes: Any) -> np.ndarray | None:
    if classes is None:
        return None
    labels = _list(classes, type(_typed(classes[0], str, int, float, bool)))
    _check(len(set(labels)) == len(labels), "classes")
    # NumPy would pad every prediction to the longest label.
    return np.array(labels, object if max(map(len, map(str, labels))) > 50 else None)


def _member(
    described: Json,
    preprocessors: list[TablePreprocessor],
    labels: np.ndarray | None,
    fetch: Fetch,
) -> Member:
    network = _network(described, labels, list(map(fetch, described["layers"])))
    (weight,) = _numbers([described["weight"]], "weight")
    if (place := described["preprocessor"]) is None:
        _name(network, names := _list(described.get("inputs", []), str))
        _check(len(names) in (0, network.n_features_in_), "inputs")
        return Member(None, network, weight)
    return Member(preprocessors[place], network, weight)


def _network(
    described: Json, labels: np.ndarray | None, layers: list[np.ndarray]
) -> CGNetwork:
    _check(
        all(x.ndim == 2 and x[1:].size and x.dtype.char in "fd" for x in layers),
        "layers",
    )
    _check(all(a.shape[1] + 1 == len(b) for a, b in pairwise(layers)), "layers")
    _check(all(np.isfinite(each).all() for each in layers), "weights")
    *hidden, n_outputs = (each.shape[1] for each in layers)
    dtype, output = layers[0].dtype.type, described["output"]
    kind = CGMLPRegressor if labels is None else CGMLPClassifier
    network = kind(tuple(hidden), described["activation"], dtype=dtype)
    network.check_params()
    network.coefs_ = [each[:-1].astype(dtype) for each in layers]
    network.intercepts_ = [each[-1].astype(dtype) for each in layers]
    network.n_features_in_, network.n_outputs_ = len(layers[0]) - 1, n_outputs
    network.n_layers_, network.out_activation_ = len(layers) + 1, output
    if labels is not None:
        codes = _list(described["classes"], int)
        _check(codes == sorted(set(codes) & set(range(len(labels)))), "classes")
        outputs = ["logistic"] if n_outputs == 1 else ["logistic", "softmax"]
        _check(output in outputs, "output")
        _check(len(codes) == max(n_outputs, 2), "classes")
        network.classes_ = np.array(codes)
        return network
    _check(output in ("identity", "exp"), "output")
    if output == "exp":
        largest = _numbers(described["largest"], "largest")
        _check(len(largest) == n_outputs and largest.min() >= 0, "largest")
        network.loss, network.largest_ = "poisson", largest
    if "lowest" in described:
        bounds = np.array([described["lowest"], described["highest"]], float)
        bounds = np.where(np.isnan(bounds), [[-np.inf], [np.inf]], bounds)  # from null
        network.keep_sign, network.bounds_ = True, bounds.reshape(2, n_outputs)
    return network


def _joined(members: list[Member], labels: np.ndarray | None) -> BaseEstimator:
    """Put the networks together, if they agree on their inputs and outputs."""
    shared = {id(each.preprocessor): each.preprocessor for each in members}
    widths = {key: len(x.get_feature_names_out()) for key, x in shared.items() if x}
    models, shapes = [], set()
    for member in members:
        first, network, weight = member
        width = network.n_features_in_
        _check(widths.get(id(first), width) == width and weight >= 0, "network")
        n_outputs = network.n_outputs_ if member.has_several_outputs else 1
        shapes.add(((first or network).n_features_in_, n_outputs))
        steps = [("preprocessor", first), ("network", network)]
        models.append(Pipeline(steps) if first else network)
    weights = np.array([member.weight for member in members])
    _check(len(shapes) == 1 and weights.any(), "networks")
    codes = None if labels is None or n_outputs > 1 else np.arange(len(labels))
    if len(models) == 1 and (codes is None or len(codes) == len(network.classes_)):
        return models[0]
    # Equal weights are left out, so that rounding breaks no tie in a vote.
    return FoldEnsemble(models, codes, weights if np.ptp(weights) else None)
