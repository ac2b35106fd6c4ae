"""The data and the usual scikit-learn preprocessing that several benchmarks share."""

import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.harness import shared_folder


def uci(tag):
    frame = pd.read_csv(shared_folder() / "data" / "uci" / f"{tag}.csv")
    return frame.drop(columns="class"), frame["class"].to_numpy(str)


def column_transformer():
    imputer = SimpleImputer(add_indicator=True, keep_empty_features=True)
    one_hot = OneHotEncoder(
        drop="if_binary", handle_unknown="ignore", sparse_output=False
    )
    return make_column_transformer(
        (
            make_pipeline(imputer, StandardScaler()),
            make_column_selector(dtype_include="number"),
        ),
        (one_hot, make_column_selector(dtype_exclude="number")),
    )


def real_tables():
    """Return the UCI sets, the suite and the field by name; classes are objects."""
    tables = {}
    for folder in ("uci", "suite", "field"):
        for path in sorted((shared_folder() / "data" / folder).glob("*.csv")):
            X = pd.read_csv(path).drop(columns="fold", errors="ignore")
            if "target" in X:
                y = X.pop("target")
                y = y.to_numpy(float if y.dtype.kind in "fi" else object)
                tables[f"{folder}/{path.stem}"] = X, y
            elif "class" in X:
                y = X.pop("class").astype(str).to_numpy(object)
                tables[f"{folder}/{path.stem}"] = X, y
    return tables
