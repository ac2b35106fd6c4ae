"""``cvms predict``: apply a saved model to new rows."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cvms.cli import _options as options
from cvms.cli._options import FileOptions, misuse, option

if TYPE_CHECKING:
    from numpy import ndarray

    from cvms._description import Description
    from cvms.io._schema import NewRows
    from cvms.saving import FinalModel


def predict(
    saved: Annotated[
        Path,
        typer.Argument(help="From cvms select --save, or cvms.save.", metavar="MODEL"),
    ],
    file: Annotated[
        Path, typer.Argument(help="A CSV, Excel or Parquet table.", metavar="FILE")
    ],
    *,
    out: Annotated[Path, option("Where to write the predictions.", "FILE")],
    threshold: options.Threshold = None,
    positive: Annotated[
        str | None, option("The class that --threshold is for.", "CLASS")
    ] = None,
    target: Annotated[
        str | None,
        option("Score against this column. By default, the one in training.", "COLUMN"),
    ] = None,
    json: options.Json = False,
    reading: FileOptions,
) -> None:
    """Predict new rows with a saved model, and score them if they have the target."""
    if positive is not None and threshold is None:
        raise misuse("--positive", "it needs --threshold.")

    from cvms import io, saving
    from cvms._description import Description
    from cvms._spelling import respell, spell

    io.check_output(out, [saved, file], table=True)
    model = saving.load(saved)
    if not isinstance(model, saving.FinalModel):
        raise ValueError(f"{saved} holds only a preprocessor, which predicts nothing.")
    said = list(model.notes)
    if threshold is not None:
        classes = {spell(x): x for x in getattr(model, "classes_", ())}
        named = positive and respell([positive], classes)[0]
        model = model.with_threshold(threshold, classes.get(named or "", named))
        said.append(
            f"Now a row is called {str(model.positive)!r} from a probability of "
            f"{threshold:g} up, for which those scores do not hold."
        )
    new = model.read(file, target, **reading.given())
    data = {"model": str(saved), "data": str(file), "estimate": model.estimate}
    result = Description("Predictions", [*said], data | {"notes": model.notes})
    result.sections.append(" ".join(write_predictions(model, new, out, result)))
    if json:
        print(result.json())
    else:
        result.show()


def write_predictions(
    model: "FinalModel", new: "NewRows", out: Path, result: "Description"
) -> list[str]:
    """Write them after the file's other columns, and say so: in `result`'s data too."""
    import pandas as pd

    from cvms import io
    from cvms._description import counted

    predicted = model.predict(new.X)
    ours = pd.DataFrame(predicted).add_prefix("prediction_")
    if not model.has_several_outputs:
        ours.columns = ["prediction"]
    if model.labels is not None:
        chances = pd.DataFrame(model.predict_proba(new.X), columns=model.classes_)
        ours = ours.join(chances.astype("float32").add_prefix("probability_"))
    kept = new.rest.rename(columns=lambda x: f"{x} (input)" if x in ours else x)
    io.write_table(out, kept.join(ours))
    said = [f"Wrote {counted(len(ours), 'prediction')} to {out}."]
    result.data["predictions"] = {"file": str(out), "rows": len(ours)}
    if new.y is not None and not model.has_several_outputs:
        n_rows, scores = _scores(model, new.y, predicted)
        result.data["predictions"] |= {"scored": n_rows, "scores": scores}
        said += [_in_a_sentence(n_rows, scores)] if scores else []
    return said


def _scores(
    model: "FinalModel", y: "ndarray", predicted: "ndarray"
) -> tuple[int, dict[str, float]]:
    """Score the rows that have a target."""
    import numpy as np
    from sklearn import metrics

    from cvms._spelling import NO_VALUE, respell, spell

    if model.labels is None:
        known = ~np.isnan(y)
        scorers = {
            "r2": metrics.r2_score,
            "neg_root_mean_squared_error": lambda *x: (
                -metrics.root_mean_squared_error(*x)
            ),
            "neg_mean_absolute_error": lambda *x: -metrics.mean_absolute_error(*x),
        }
        if np.ptp(y[known]) == 0 if known.any() else True:
            del scorers["r2"]
    else:
        classes = list(map(spell, model.classes_.tolist()))
        y = np.array(respell(y.tolist(), classes), object)
        predicted = np.array(list(map(spell, predicted.tolist())), object)
        missing = NO_VALUE.union(model.schema.format.missing if model.schema else ())
        known = ~np.isin(y, list(missing.difference(classes)))
        scorers = {
            "accuracy": metrics.accuracy_score,
            "balanced_accuracy": lambda y, p: metrics.recall_score(
                y, p, labels=np.unique(y), average="macro"
            ),
        }
    if not known.any():
        return 0, {}
    pair = y[known], predicted[known]
    return int(known.sum()), {name: float(f(*pair)) for name, f in scorers.items()}


def _in_a_sentence(n_rows: int, scores: dict[str, float]) -> str:
    from cvms._description import counted, figure, in_words

    figures = []
    for metric, score in scores.items():
        name, sign = in_words(metric)
        figures.append(f"{name} {figure(sign * score, 3)}")
    return f"Against the target, in {counted(n_rows, 'row')}: {', '.join(figures)}."
