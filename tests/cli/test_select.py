from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cvms import CVArchitectureSelector, nested_cv

QUICK = "--architectures 2,4 --alpha 0.1 --folds 3"


def quick_selector(**options):
    return CVArchitectureSelector(
        None, {"alpha": [0.1]}, architectures=[2, 4], cv=3, random_state=0, **options
    )


def test_the_demo_explains_its_choice(cvms):
    outcome = cvms("select")
    assert "569 rows" in outcome.text
    assert "Classification of 'diagnosis'" in outcome.text
    assert "chosen" in outcome.text
    assert "Chose" in outcome.text
    assert outcome.err == ""
    assert max(map(len, outcome.out.splitlines())) <= 80


@pytest.mark.parametrize(
    ("words", "options"),
    [
        ("", {}),
        ("--scoring roc_auc", {"scoring": "roc_auc"}),
        ("--strategy dissimilar,best", {"strategy": ["dissimilar", "best"]}),
    ],
)
def test_the_result_is_the_library_s(cvms, table, words, options):
    result = cvms(f"select train.csv {QUICK} --json {words}").json
    selector = quick_selector(**options).fit(table[["size", "colour"]], table["class"])
    means = [tier["mean"] for tier in result["tiers"]]
    assert means == pytest.approx(selector.selection_.table["mean"].tolist())
    assert result["reason"] == selector.selection_.reason
    assert result["tiers"][0]["p_value"] is None


def test_the_seed_is_fixed_and_the_jobs_do_not_matter(cvms, table):
    first = cvms(f"select train.csv {QUICK} --json --jobs 1").json
    assert cvms(f"select train.csv {QUICK} --json --jobs 2").json == first
    other = cvms(f"select train.csv {QUICK} --json --seed 1").json
    assert other["best_score"] != first["best_score"]


def test_architectures(cvms, table):
    result = cvms("select train.csv --architectures 0,2-3,4x3 --folds 2 --json").json
    sizes = [tier["params"]["hidden_layer_sizes"] for tier in result["tiers"]]
    assert sizes == [[], [2], [3], [4, 3]]


def test_groups_set_the_folds_and_are_no_feature(cvms, table):
    table.assign(site=np.arange(60) % 4).to_csv("sites.csv", index=False)
    result = cvms("select sites.csv --groups site --architectures 2 --json").json
    assert result["folds"] == 4
    assert list(result["features"]) == ["size", "colour"]


def test_nested(cvms, table):
    result = cvms(f"select train.csv {QUICK} --nested --json").json
    truth = nested_cv(quick_selector(), table[["size", "colour"]], table["class"], cv=3)
    assert result["nested"]["scores"] == truth.scores.iloc[:, 0].tolist()
    assert (
        "repeats the whole search, gives accuracy"
        in cvms(f"select train.csv {QUICK} --nested").text
    )


@pytest.mark.parametrize("words", ["", "--ensemble"])
def test_predicting_classes(cvms, table, words):
    Path("new.csv").write_text("id;COLOUR;Size\n007;red;1,5\n008;blue;-2\n")
    outcome = cvms(f"select train.csv {QUICK} --predict new.csv --out out.csv {words}")
    assert "Wrote 2 predictions to out.csv" in outcome.text
    out = pd.read_csv("out.csv", dtype={"id": str})
    assert out["id"].tolist() == ["007", "008"]
    assert out["prediction"].tolist() == ["large", "small"]
    assert out["probability_large"].round().tolist() == [1, 0]


def test_predicting_numbers(cvms, table):
    Path("new.csv").write_text("size,colour,prediction\n0.5,red,old\n")
    outcome = cvms(f"select prices.csv {QUICK} --predict new.csv --out out.csv")
    assert "Regression of 'price'" in outcome.text
    assert pd.read_csv("out.csv").iloc[0].to_dict() == {
        "prediction (input)": "old",
        "prediction": pytest.approx(105, abs=1),
    }


def test_the_task_can_be_overridden(cvms, table):
    table.assign(**{"class": table["size"].gt(0) + 1}).to_csv("codes.csv", index=False)
    assert cvms(f"select codes.csv {QUICK} --json").json["task"] == "classification"
    result = cvms(f"select codes.csv {QUICK} --json --task regression").json
    assert (result["task"], result["metric"]) == ("regression", "r2")


def test_labels_stay_text(cvms, table):
    labels = ["<b>x</b>", "[red]", "$a_b$", "=1+1", ":smile:", "\x1b[2J"]
    table["class"] = pd.qcut(table["size"], 6, labels)
    table.to_csv("odd.csv", index=False)
    outcome = cvms(
        f"select odd.csv {QUICK} --predict odd.csv --out o.csv --report r.html"
    )
    for label in [*labels[:-1], r"\x1b[2J"]:
        assert f"{label} (10)" in outcome.text
    predicted = set(pd.read_csv("o.csv")["prediction"])
    assert "'=1+1" in predicted
    assert "=1+1" not in predicted
    assert "<b>x</b>" not in Path("r.html").read_text()


def test_a_cache_is_filled_and_changes_nothing(cvms, table):
    plain = cvms(f"select train.csv {QUICK} --json").json
    for _ in range(2):
        assert cvms(f"select train.csv {QUICK} --json --cache fits").json == plain
    assert any(Path("fits").iterdir())


def test_notes_go_to_standard_error(cvms, table):
    Path("titled.csv").write_text("Sizes\n\n" + table.to_csv(index=False))
    outcome = cvms(f"select titled.csv {QUICK} --json")
    assert outcome.json["rows"] == 60
    assert outcome.err.startswith("Note: titled.csv, line 3 starts the table; 'Sizes'")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("absent.csv", "absent.csv: No such file"),
        ("train.csv --target clas", "Did you mean 'class'?"),
        (
            "train.csv --strategy luck",
            "--strategy: 'luck' is unknown; use significance",
        ),
        ("train.csv --scoring acc", "Try --scoring accuracy"),
        ("train.csv --architectures wide", "--architectures: 'wide'"),
        ("train.csv --architectures 1-999999999", "limit is 1,000"),
        ("train.csv --architectures 99999999", "smaller --architectures"),
        ("train.csv --alpha nan", "--alpha"),
        ("train.csv --folds 1", "--folds"),
        ("train.csv --jobs 0", "--jobs 0 must be a whole number"),
        ("train.csv --task regression", "line 2: 'large' in 'class'"),
        ("train.csv --decimal ;", "--decimal ';' is unknown"),
        ("train.csv --predict prices.csv", "--predict and --out"),
        ("train.csv --predict prices.csv --out train.csv", "would be overwritten"),
        ("train.csv --predict prices.csv --out ./prices.csv", "would be overwritten"),
        ("train.csv --predict prices.csv --out a --report a", "would be overwritten"),
        ("train.csv --report train.csv", "would be overwritten"),
        ("train.csv --report absent/r.html", "folder does not exist"),
        ("--target class", "FILE"),
        ("--no-such-option", "No such option"),
    ],
)
def test_errors_are_one_line_and_leave_the_files_alone(cvms, table, words, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in cvms(f"select {words}").error
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    ("old", "new", "cure"),
    [
        ("0.13,", "n. d.,", ["--missing", "n. d."]),
        (",large\n", ",\n", ["--drop-unlabelled"]),
        ("red", "rød", ["--encoding", "cp1252"]),
        ("size,colour,class\n", "", ["--header-line", "0"]),
    ],
)
def test_the_option_that_an_error_names_settles_it(cvms, table, old, new, cure):
    text = table.to_csv(index=False).replace(old, new, 1)
    Path("messy.csv").write_text(text, encoding="cp1252")
    assert " ".join(cure) in cvms(f"select messy.csv {QUICK}").error.replace("'", "")
    assert cvms(f"select messy.csv {QUICK} --json", *cure).json["rows"] in (59, 60)


SELECT = "select train.csv --architectures 2 --alpha 1 --folds 2 --jobs 1 --json"


@pytest.mark.parametrize(
    "scoring",
    ["f1", "precision", "recall", "jaccard", "average_precision", "d2_brier_score"],
)
def test_scorers_of_one_class_look_for_the_rarer(cvms, table, scoring):
    result = cvms(SELECT, "--scoring", scoring).json
    assert result["positive"] == table["class"].value_counts().idxmin()
    assert result["best_score"] > 0.6


def test_the_positive_class_can_be_named(cvms):
    y = ["no"] * 10 + ["yes"] * 30  # with nothing to learn, all are called yes
    pd.DataFrame({"x": 1, "class": y}).to_csv("train.csv", index=False)
    assert cvms(SELECT, "--scoring", "recall").json["best_score"] == 1
    more = "--scoring recall --positive NO --predict train.csv --out p.parquet"
    result = cvms(f"{SELECT} {more}").json
    assert (result["positive"], result["best_score"]) == ("no", 0)
    predicted = pd.read_parquet("p.parquet")
    assert set(predicted["prediction"]) == {"yes"}
    assert predicted["probability_no"][0] == pytest.approx(0.25, abs=0.02)
    assert "use 'no' or 'yes'" in cvms(SELECT, "--positive", "maybe").error


def test_many_classes_have_no_positive_one(cvms, table):
    table.assign(**{"class": list("abc") * 20}).to_csv("train.csv", index=False)
    assert "Try --scoring f1_macro" in cvms(SELECT, "--scoring", "f1").error


def test_weights_reach_training_and_scoring(cvms):
    rows = {"x": 1, "class": ["a", "b"] * 20, "w": [9, 1] * 20}
    pd.DataFrame(rows).to_csv("train.csv", index=False)
    result = cvms(f"{SELECT} --weights w --scoring accuracy --nested").json
    assert [result["best_score"], result["nested"]["mean"]] == pytest.approx([0.9, 0.9])
    result = cvms(f"{SELECT} --weights w --positive b --threshold 0 --nested").json
    assert result["nested"]["mean"] == pytest.approx(0.1)


def test_the_summary_counts_the_columns_that_are_used(cvms, table):
    more = table.assign(No=range(60), name=[f"p{i}" for i in range(60)], site="Ulm")
    more.to_csv("train.csv", index=False)
    text = cvms(SELECT.removesuffix(" --json")).text
    assert "60 rows, 2 features" in text
    assert "Not used: 'No' (numbers the rows)" in text
    assert list(cvms(SELECT).json["unused"]) == ["No", "name", "site"]


def test_the_estimate_leads_then_cautions_then_the_choice(cvms, table):
    leaky = table.assign(told=table["class"].str.upper())
    leaky.to_csv("train.csv", index=False)
    text = cvms(f"select train.csv {QUICK}").text
    marks = ["On new rows, expect accuracy", "A constant guess", "Caution:", "Chose"]
    assert sorted(marks, key=text.index) == marks
    assert "log loss" in text
    assert "neg_" not in text
    assert "did not run" not in text
    result = cvms(f"select train.csv {QUICK} --json").json
    assert "told" in result["cautions"][0]["columns"]
    assert result["estimate"]["baseline"] == table["class"].value_counts().max() / 60


def test_rows_in_date_order_get_both_figures_and_time_settles_it(cvms):
    noise = np.random.default_rng(0).normal(size=120)
    days = pd.date_range("2024-01-01", periods=120)
    pd.DataFrame({"Day": days, "y": noise.cumsum()}).to_csv("d.csv", index=False)
    (caution,) = cvms(f"select d.csv {QUICK} --json").json["cautions"]
    assert caution["message"].endswith("give --time Day.")
    by_day, by_row = (
        cvms(f"select d.csv {QUICK} --json --time {x}").json for x in ("day", "rows")
    )
    assert "time" not in [each["kind"] for each in by_day["cautions"]]
    assert by_day["estimate"] == by_row["estimate"]
    assert "--time dya is not" in cvms(f"select d.csv {QUICK} --time dya").error


def test_a_blend_has_its_own_folds(cvms, table):
    result = cvms("select train.csv --architectures 2,3 --blend --json").json
    selector = CVArchitectureSelector(
        architectures=[2, 3], ensemble="blend", random_state=0
    ).fit(table[["size", "colour"]], table["class"])
    assert result["folds"] == selector.n_splits_
    assert result["best_score"] == pytest.approx(selector.best_score_)


def test_a_race_and_a_time_limit_drop_candidates(cvms, table):
    words = "select prices.csv --architectures 2 --alpha 0.1,1000,2000 --json"
    assert cvms(f"{words} --race --report r.html").json["dropped"] == 2
    assert ">dropped<" in Path("r.html").read_text()
    assert cvms(f"{words} --max-time 1000").json["best_params"]["alpha"] == 0.1
    assert "--max-time" in cvms(f"{words} --max-time 0").error


@pytest.mark.parametrize("positive", ["", "--positive a"])
def test_a_threshold_rules_the_estimate_and_the_predictions(cvms, positive):
    y = ["a"] * 12 + ["b"] * 28  # so that a has a probability near 0.3 everywhere
    pd.DataFrame({"x": 1, "class": y}).to_csv("train.csv", index=False)
    result = cvms(
        f"{SELECT} --threshold 0.2 {positive} --predict train.csv --out o.csv"
    )
    assert set(pd.read_csv("o.csv")["prediction"]) == {"a"}
    assert result.json["estimate"]["score"] == pytest.approx(0.3)
    assert result.json["predictions"]["scores"]["accuracy"] == pytest.approx(0.3)
    rule = {"value": 0.2, "positive": "a", "recall": 1, "precision": 0.3}
    assert result.json["threshold"] == rule


@pytest.mark.parametrize(
    ("words", "score"),
    [("", 0.3), ("--positive b", 0.7), ("--scoring recall", 1), ("--blend", 0.3)],
)
def test_a_threshold_rules_the_nested_score(cvms, words, score):
    pd.DataFrame({"x": 1, "class": [*"aaabbbbbbb"] * 4}).to_csv(
        "train.csv", index=False
    )
    result = cvms(f"{SELECT} --threshold 0.2 --nested {words}").json
    assert result["nested"]["metric"] == result["estimate"]["metric"]
    assert result["nested"]["mean"] == pytest.approx(score)


def test_the_threshold_is_for_one_class_throughout(cvms):
    y = [*"aaaab"] * 4 + [*"aabbb"] * 8  # b is the rarer, but not in the later rows
    pd.DataFrame({"x": 1, "class": y}).to_csv("train.csv", index=False)
    words = "--time rows --threshold 0 --predict train.csv --out o.csv"
    assert cvms(f"{SELECT} {words}").json["threshold"]["positive"] == "b"
    assert set(pd.read_csv("o.csv")["prediction"]) == {"b"}


def test_a_threshold_needs_two_classes_and_a_probability(cvms, table):
    assert "is a quantity" in cvms("select prices.csv --threshold 0.2").error
    assert "from 0 to 1" in cvms("select train.csv --threshold nan").error


def test_predictions_keep_ids_and_are_scored_where_they_can_be(cvms, table):
    prices = pd.read_csv("prices.csv")
    prices.assign(No=range(60), shop_id=[7, 8] * 30).to_csv("p.csv", index=False)
    Path("new.csv").write_text(
        "No,shop_id,size,colour,price\nA1,07,0,red,103\nA2,08,1,red,\nA3,07,1,red,107\n"
    )
    command = (
        f"select p.csv --target price {QUICK} --predict new.csv --out o.csv --json"
    )
    result = cvms(command).json["predictions"]
    out = pd.read_csv("o.csv", dtype={"shop_id": str})
    assert list(out) == ["No", "shop_id", "price", "prediction"]
    assert out["shop_id"].tolist() == ["07", "08", "07"]
    error = (out["price"] - out["prediction"]).abs().mean()
    assert result["scored"] == 2
    assert result["scores"]["neg_mean_absolute_error"] == pytest.approx(-error)
    Path("new.csv").write_text("shop_id,size,colour,price\n7,0,red,soon\n")
    outcome = cvms(command)
    assert "not scored" in outcome.err
    assert outcome.json["predictions"]["rows"] == 1


def test_a_dose_can_be_kept_and_a_small_count_gets_a_hint(cvms):
    rng = np.random.default_rng(0)
    dose = np.arange(1, 121)
    table = {"Dose": dose, "x": rng.normal(size=120), "visits": dose // 31}
    pd.DataFrame(table).to_csv("doses.csv", index=False)
    guessed = cvms(f"select doses.csv {QUICK}").text
    assert "--keep Dose" in guessed
    assert "give --task regression" in guessed
    told = cvms(f"select doses.csv {QUICK} --keep dose --task classification").text
    assert "120 rows, 2 features" in told
    assert "numbers the rows" not in told
    assert "--task regression" not in told
