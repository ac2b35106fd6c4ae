"""The result of ``cvms select``, as plain data and as text."""

from typing import Any

import pandas as pd
from rich.text import Text

from cvms.cli import _output as output
from cvms.cli._output import counted, prose
from cvms.io import Dataset

SHOWN_CLASSES = 6


def summarize(name: str, data: Dataset, selector: Any, nested: Any) -> dict[str, Any]:
    """Gather what a fitted selector found."""
    selection, classifying = selector.selection_, data.task == "classification"
    candidates = selector.cv_results_["params"]
    result = {
        "data": name,
        "rows": len(data.X),
        "features": {column: _kind(values) for column, values in data.X.items()},
        "target": data.target,
        "task": data.task,
        "classes": pd.Series(data.y).value_counts().to_dict() if classifying else None,
        "folds": selector.n_splits_,
        "seed": selector.random_state,
        "metric": output.metric_name(selection.metric, data.task),
        "best_params": _unprefixed(selector.best_params_),
        "best_score": selector.best_score_,
        "reason": selection.reason,
        "tiers": [
            tier | {"params": _unprefixed(candidates[index])}
            for index, tier in selection.table.to_dict("index").items()
        ],
    }
    if nested:
        scores = nested.scores.iloc[:, 0]
        result["nested"] = {
            "metric": output.metric_name(nested.metric, data.task),
            "mean": scores.mean(),
            "standard_error": scores.sem(),
            "scores": scores.tolist(),
        }
    return result


def show(result: dict[str, Any], as_json: bool) -> None:
    """Print the tiers, which one won and why."""
    if as_json:
        return output.show_json(result)
    rows = [tier | _network(tier["params"]) for tier in result["tiers"]]
    score = output.score_format(row["mean"] for row in rows)
    columns: output.Formats = {
        "hidden": ("Hidden units", "s"),
        "complexity": ("Weights", ",.0f"),
        "alpha": ("Alpha", "g"),
        "mean": (result["metric"], score),
        "standard_error": ("Std. error", score),
        "p_value": ("p", output.probability),
        "verdict": ("Verdict", ""),
    }
    chosen = [i for i, row in enumerate(rows) if row["verdict"] == "chosen"]
    legend = (
        f"Means over {result['folds']} folds; higher is better. A small p means a "
        "tier beats all simpler ones."
    )
    return output.show(
        _introduction(result),
        output.table(rows, columns, chosen),
        prose(legend, "dim"),
        _conclusion(result),
    )


def _introduction(result: dict[str, Any]) -> list[Text]:
    kinds = pd.Series(result["features"]).value_counts()
    size = f"{counted(result['rows'], 'row')}, {counted(kinds.sum(), 'feature')}"
    mix = ", ".join(f"{n} {kind}" for kind, n in kinds.items())
    task = f"{result['task'].capitalize()} of {result['target']!r}"
    if classes := result["classes"]:
        shown = [f"{label} ({count:,})" for label, count in classes.items()]
        rest = len(shown) - SHOWN_CLASSES
        task += f": {', '.join(shown[:SHOWN_CLASSES])}" + f" and {rest} more" * (
            rest > 0
        )
    return [
        prose(result["data"], "bold"),
        prose(f"{size} ({mix})"),
        prose(task),
    ]


def _conclusion(result: dict[str, Any]) -> list[Text]:
    network = _network(result["best_params"])
    size = (
        "no hidden layer"
        if network["hidden"] == "0"
        else f"{network['hidden']} hidden units"
    )
    choice = prose(f"Chose {size} with alpha {network['alpha']:g}. ", "bold")
    lines = [Text.assemble(choice, prose(result["reason"]))]
    if nested := result.get("nested"):
        form = output.score_format([nested["mean"]])
        estimate = (
            f"On new rows, expect {nested['metric']} {nested['mean']:{form}}, with a "
            f"standard error of {nested['standard_error']:{form}} (nested folds)."
        )
        lines += [Text(), prose(estimate)]
    if written := result.get("predictions"):
        rows = counted(written["rows"], "prediction")
        lines += [Text(), prose(f"Wrote {rows} to {written['file']}.")]
    return lines


def _kind(values: pd.Series) -> str:
    if values.isna().all():
        return "empty"
    return {"f": "numeric", "M": "date"}.get(values.dtype.kind, "text")


def _unprefixed(params: dict[str, Any]) -> dict[str, Any]:
    return {name.rpartition("__")[2]: value for name, value in params.items()}


def _network(params: dict[str, Any]) -> dict[str, Any]:
    hidden = "x".join(map(str, params["hidden_layer_sizes"])) or "0"
    return {"hidden": hidden, "alpha": params["alpha"]}
