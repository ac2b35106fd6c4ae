"""The results of ``cvms benchmark``, as JSON and as text."""

from typing import Any

import pandas as pd
from rich.table import Table

from cvms.cli import _output as output
from cvms.cli._output import counted, prose
from cvms.io import Dataset
from cvms.studies import Comparison, PaperStudy

BAR = 40  # characters, for the whole range of Figure 1


def show_comparison(
    result: Comparison,
    datasets: dict[str, Dataset],
    settings: dict[str, Any],
    as_json: bool,
) -> None:
    """Print each learner's scores, its rank and its time, and who leads."""
    task = next(iter(datasets.values())).task
    metric = output.metric_name(result.metric, task)
    if as_json:
        return output.show_json(
            _described(datasets, settings)
            | {
                "metric": metric,
                "scores": result.scores.to_dict("index"),
                "seconds": result.times.to_dict("index"),
                "ranks": result.ranks.to_dict(),
                "test": result.test._asdict(),
                "pairwise": result.pairwise.to_dict("index"),
                "failures": [
                    {"dataset": name, "learner": learner, "cause": cause}
                    for (name, learner), cause in result.failures.items()
                ],
                "verdict": result.verdict,
            }
        )
    score = output.score_format(result.scores.to_numpy().ravel())
    rows = [
        {"name": name, "target": datasets[name].target, **scores}
        for name, scores in result.scores.to_dict("index").items()
    ]
    columns = {"name": ("Data set", ""), "target": ("Target", "")}
    grid = output.table(rows, columns | {name: (name, score) for name in result.scores})
    grid.add_section()
    for name, figures in {
        "Mean rank": result.ranks,
        "Seconds a fit": result.times.mean(),
    }.items():
        grid.add_row(name, "", *(f"{figure:.2f}" for figure in figures))
    heading = (
        f"{task.capitalize()} of {counted(len(datasets), 'data set')}: {metric} over "
        f"{settings['folds']} folds"
    )
    return output.show(prose(heading, "bold"), grid, prose(result.verdict))


def show_paper(
    study: PaperStudy,
    datasets: dict[str, Dataset],
    settings: dict[str, Any],
    as_json: bool,
) -> None:
    """Print the paper's tables and figure, measured beside published."""
    table2 = study.table2
    if as_json:
        tables = {"table3": study.table3, "table4": study.table4, "tests": study.tests}
        return output.show_json(
            _described(datasets, settings)
            | {"networks": study.n_networks, "verdict": study.verdict}
            | {
                "table2": {
                    s: table2[s].to_dict("index") for s in ("measured", "published")
                }
            }
            | {name: table.to_dict("index") for name, table in tables.items()}
            | {"figure1": study.figure1.to_dict()}
        )
    paired = table2["measured"].map("{:.1f}".format) + table2["published"].map(
        lambda figure: "" if pd.isna(figure) else f" ({figure:.1f})"
    )
    claims = study.tests.rename(columns={"confidence_by_fold": "by fold"})
    return output.show(
        prose("Table 2. Accuracy in per cent (published in brackets)", "bold"),
        _frame(paired, "Data set", "s"),
        prose("Table 3. Ways of choosing", "bold"),
        _frame(study.table3, "Rule", ".2f"),
        prose(
            "Table 4. Other learners (CART stands in for c4.5, 1-NN for ib1)", "bold"
        ),
        _frame(study.table4, "Learner", ".2f"),
        prose("Figure 1. Accuracy by hidden units", "bold"),
        _bars(study.figure1),
        prose("The paper's claims, by one-sided paired t-tests", "bold"),
        _frame(claims, "Claim", ".2f"),
        prose(study.verdict),
    )


def _described(
    datasets: dict[str, Dataset], settings: dict[str, Any]
) -> dict[str, Any]:
    return settings | {
        "datasets": {
            name: {"rows": len(data.X), "target": data.target, "task": data.task}
            for name, data in datasets.items()
        }
    }


def _frame(frame: pd.DataFrame, corner: str, form: str) -> Table:
    rows = [{corner: name, **row} for name, row in frame.to_dict("index").items()]
    return output.table(rows, {corner: (corner, "")} | {c: (c, form) for c in frame})


def _bars(accuracy: pd.Series) -> Table:
    low, span = accuracy.min(), accuracy.max() - accuracy.min() or 1
    rows = [
        {
            "units": units,
            "mean": mean,
            "dot": " " * round(BAR * (mean - low) / span) + "*",
        }
        for units, mean in accuracy.items()
    ]
    scale = f"{low:.2f}".ljust(BAR - 4) + f"{accuracy.max():.2f}"
    return output.table(
        rows, {"units": ("Units", "d"), "mean": ("Mean", ".2f"), "dot": (scale, "")}
    )
