"""The result of ``cvms validate``, as plain data and as text."""

from typing import Any

import pandas as pd
from rich.text import Text

from cvms.cli import _output as output
from cvms.cli._output import counted, prose
from cvms.proximity import Counts, Proximities


def summarize(names: list[str], data: Any, validator: Any) -> dict[str, Any]:
    """Gather what a fitted validator found."""
    chosen = validator.best_estimator_
    scale = getattr(chosen, "scale", "classical")  # which is what PCA does
    best = {"n_components": chosen.n_components, "scale": scale}
    rows = validator.summary_.reset_index().to_dict("records")
    for row, params in zip(rows, validator.cv_results_["params"], strict=False):
        row["params"] = best | params
    return {
        "data": names,
        "input": validator.input,
        "size": _size(data),
        "folds": validator.n_splits_,
        "seed": validator.random_state,
        "best_params": best,
        "best_score": validator.best_score_,
        "pvalue": validator.pvalue_,
        "reason": validator.selection_.reason,
        "verdict": " ".join(validator.verdict_.split()),
        "summary": rows,
        "labels": validator.labels_,
        "coordinates": validator.embedding_,
    }


def coordinates(result: dict[str, Any]) -> pd.DataFrame:
    """Return a row for each object."""
    axes = enumerate(result["coordinates"].T, start=1)
    return pd.DataFrame(
        {"object": result["labels"]} | {f"dimension_{i}": axis for i, axis in axes}
    )


def show(result: dict[str, Any], as_json: bool) -> None:
    """Print the candidates, which one won and whether it holds up."""
    if as_json:
        return output.show_json(result)
    rows = [row | _describe(row) for row in result["summary"]]
    columns: output.Formats = {
        "n_components": ("Dimensions", "d"),
        "scale": ("Scale", ""),
        "e_bar_squared": ("Held-out fit", ".3f"),
        "std_error": ("Std. error", ".3f"),
        "null_mean": ("By chance", ".3f"),
        "pvalue": ("p", output.probability),
        "mark": ("", ""),
    }
    legend = (
        f"Fit is E-bar-squared, from 0 to 1, over {result['folds']} splits. Each p is "
        "for its row alone."
    )
    best = result["best_params"]
    choice = (
        f"Chose {counted(best['n_components'], 'dimension')}, {best['scale']} scale. "
    )
    ending = [
        Text.assemble(prose(choice, "bold"), prose(result["reason"])),
        prose(result["verdict"]),
    ]
    if "out" in result:
        ending.append(prose(f"Wrote the coordinates to {result['out']}."))
    return output.show(
        _introduction(result),
        output.table(rows, columns, [i for i, row in enumerate(rows) if row["chosen"]]),
        prose(legend, "dim"),
        *ending,
    )


def _size(data: Any) -> dict[str, int]:
    if isinstance(data, Proximities):
        return {"objects": data.n_objects, "subjects": data.n_subjects}
    if isinstance(data, Counts):
        rows, columns = data.values.shape
        return {"rows": rows, "columns": columns, "individuals": int(data.values.sum())}
    return dict(zip(["objects", "features"], data.shape, strict=True))


def _introduction(result: dict[str, Any]) -> list[Text]:
    first, *others = result["data"]
    sizes = (f"{n:,} {things}" for things, n in result["size"].items() if n > 1)
    return [
        prose(first + f" and {len(others)} more" * bool(others), "bold"),
        prose(f"{result['input'].capitalize()} data: {', '.join(sizes)}"),
    ]


def _describe(row: dict[str, Any]) -> dict[str, Any]:
    mark = (
        "chosen" if row["chosen"] else "failed" if pd.isna(row["e_bar_squared"]) else ""
    )
    return row.get("params", {"scale": row["name"]}) | {"mark": mark}
