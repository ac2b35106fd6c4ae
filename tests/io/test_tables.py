import datetime as dt
import unicodedata

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from openpyxl import Workbook
from pandas.testing import assert_frame_equal

from cvms.io import FileWarning, Format, read_table

CLEAN = """\
age,height,joined,town
34,1.75,2024-01-15,Köln
-51,1200.5,2023-11-02,Bad Ems
29,,2022-06-30,
"""
LATE = 1000  # rows, so that the next one lies beyond the head of the file


def as_lists(frame):
    filled = frame.astype(object).where(frame.notna(), None)
    return {name: column.tolist() for name, column in filled.items()}


def column(save, cells, format=None, separator=";"):
    text = f"x{separator}y\n" + "".join(f"{cell}{separator}a\n" for cell in cells)
    return as_lists(read_table(save(text), format))["x"]


def test_clean_file(save):
    assert as_lists(read_table(save(CLEAN))) == {
        "age": [34, -51, 29],
        "height": [1.75, 1200.5, None],
        "joined": list(pd.to_datetime(["2024-01-15", "2023-11-02", "2022-06-30"])),
        "town": ["Köln", "Bad Ems", None],
    }


SAME = {
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands points": CLEAN.replace(",", ";")
    .replace(".", ",")
    .replace("1200", "1.200"),
    "thousands commas": CLEAN.replace("1200.5", '"1,200.5"'),
    "quoted decimal commas": CLEAN.replace("1.75", '"1,75"').replace(
        "1200.5", '"1200,5"'
    ),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "empty rows": "\n" + CLEAN.replace("Köln\n", "Köln\n\n,,,\n  \n") + ",,,\n\n",
    "spaces": CLEAN.replace(",", " , ").replace("\n", " \n"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "question marks": CLEAN.replace(",,", ",?,").replace(",\n", ",?\n"),
    "NA": CLEAN.replace(",,", ",NA,").replace(",\n", ",NA\n"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "minus sign": CLEAN.replace("-51", "\u221251"),
    "brackets": CLEAN.replace("-51", "(51)"),
}


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_habits_change_nothing(save, text):
    assert_frame_equal(read_table(save(text)), read_table(save(CLEAN)))


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("Members,,,\n,,,\n" + CLEAN, "line 3 starts the table; 'Members'"),
        ("# Exported today\nsep=,\n" + CLEAN, "line 3 starts the table"),
        ("Exported,on,Monday\nBy,the,club\n" + CLEAN, "line 3 starts the table"),
        ("Body,,Club,Home\n" + CLEAN, "line 2 starts the table"),
        (CLEAN.replace("town\n", "town\nyears,m,,\n"), "line 2 .* units"),
        (CLEAN + "12,1202.25,,Total\n", "line 5 .* totals"),
        (
            "".join(f"{i or ''},{x}\n" for i, x in enumerate(CLEAN.splitlines())),
            "no name",
        ),
    ],
)
def test_what_is_left_out_is_named(save, text, note):
    with pytest.warns(FileWarning, match=note):
        table = read_table(save(text))
    assert_frame_equal(table, read_table(save(CLEAN)))


def test_a_table_written_by_r(save):
    with pytest.warns(FileWarning, match="column 1 has no name"):
        table = read_table(save('"x" "y"\n"1" 2.5 "a b"\n"2" 3 "c"\n'))
    assert as_lists(table) == {"x": [2.5, 3], "y": ["a b", "c"]}


@pytest.mark.parametrize("rows_before", [3, LATE])
@pytest.mark.parametrize(
    "word", ["about 3", "#DIV/0!", "inf", "<5", "3 kg", "True", "-"]
)
def test_a_stray_word_is_refused(save, word, rows_before):
    cells = [*range(rows_before), word, 1]
    with pytest.raises(ValueError, match=f"line {rows_before + 2}: '{word}' in 'x'"):
        column(save, cells)
    assert column(save, cells, Format(missing=[word]))[-3:] == [
        rows_before - 1,
        None,
        1,
    ]
    assert column(save, cells, Format(text=["X"]))[-2:] == [word, "1"]


def test_a_common_word_does_not_make_categories_either(save):
    with pytest.raises(ValueError, match="'unknown' in 'x'"):
        column(save, [*np.arange(20) / 2] + ["unknown"] * 80)


def test_codes_are_text(save):
    with pytest.warns(FileWarning, match="'007'.*leading zeros"):
        assert column(save, ["007", "12"]) == ["007", "12"]
    assert column(save, ["007", "12"], Format(numeric=["x"])) == [7, 12]
    tickets = [*map(str, range(100, 140)), *(f"PC {i}" for i in range(15))]
    with pytest.warns(FileWarning, match="'PC 0' in 'x' is not a number, so"):
        assert column(save, tickets) == tickets


def test_categories_that_look_missing(save):
    assert column(save, ["None", "Na", "?", "K"]) == ["None", "Na", None, "K"]
    assert column(save, ["EU", "NA", ""]) == ["EU", "NA", None]


def test_spellings_of_one_category(save):
    cells = ["No", "no", "no", "no.", "yes"]
    with pytest.warns(FileWarning, match="line 2: 'No' in 'x' is read as 'no'"):
        assert column(save, cells) == ["no"] * 4 + ["yes"]
    assert column(save, cells, Format(text=["x"])) == cells
    for distinct in (["a", "A"], ["AA", "Aa", "aa"], ["-", "-.", "-..."]):
        assert column(save, distinct) == distinct


@pytest.mark.parametrize("rows_before", [0, LATE])
def test_thousands_or_fraction(save, rows_before):
    cells = [1] * rows_before + ["1.000", "2.500"]
    with pytest.raises(ValueError, match=f"line {rows_before + 2}: '1.000'.*decimal="):
        column(save, cells)
    assert column(save, cells, Format(decimal=","))[-2:] == [1000, 2500]
    assert column(save, cells, Format(decimal="."))[-2:] == [1, 2.5]
    assert column(save, cells, separator=",")[-2:] == [1, 2.5]
    assert column(save, [*cells, "0.25"])[-2:] == [2.5, 0.25]
    with pytest.raises(ValueError, match="'1,000' in 'x' is ambiguous"):
        column(save, [1] * rows_before + ['"1,000"'], separator=",")


def test_two_decimal_marks(save):
    with pytest.raises(ValueError, match=r"line 4: '3\.5'.*one mark"):
        column(save, ["1,5", "2,5", "3.5"])


def test_units_and_missing_codes(save):
    assert column(save, ["$1,200.50", "-$3.25", "$-999"], Format(missing="-999")) == [
        1200.5,
        -3.25,
        None,
    ]
    assert column(save, ["12 %", "7%"]) == [12, 7]
    assert column(save, ["1.5", "-999.0"], Format(missing=["-999"])) == [1.5, None]
    with pytest.raises(ValueError, match="'300 g' in 'x' is not a number of 'kg'"):
        column(save, ["1 kg", "2 kg", "300 g"])


@pytest.mark.parametrize(
    "form",
    [
        "%d/%m/%Y",
        "%d.%m.%Y",
        "%Y/%m/%d",
        "%d %b %Y",
        "%B %d, %Y",
        "%Y-%m-%dT%H:%M:%SZ",
        "%m/%d/%Y %I:%M %p",
    ],
)
def test_dates(save, form):
    days = [dt.datetime(2024, 2, 1), dt.datetime(2023, 1, 31)]
    assert column(save, [day.strftime(form) for day in days] + ["NA"]) == [*days, None]


def test_unclear_dates(save):
    with pytest.raises(ValueError, match=r"line 2: '01/02/2024'.*dates='day-first'"):
        column(save, ["01/02/2024"])
    assert column(save, ["01/02/2024"], Format(dates="day-first"))[0].month == 2
    for wrong in ["01/31/2024", "30/02/2024", "soon"]:
        with pytest.raises(ValueError, match=f"line 4: '{wrong}' in 'x' is not a date"):
            column(save, ["31/01/2024", "01/02/2024", wrong])


@pytest.mark.parametrize("rows_before", [3, LATE])
@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1,2", "has 2 fields where the table has 3"),
        ("1,2,5,a", "has 4 fields"),
        ("1,2,5,", "has 4 fields"),
        ('1,2,"a', "quotation mark"),
        ('1,2,"5 inch\n1,2,"6 inch', "quotation mark"),
    ],
)
def test_damaged_lines(save, line, message, rows_before):
    text = "x,y,z\n" + "1,2,a\n" * rows_before + line + "\n1,2,a\n" * 2
    with pytest.raises(ValueError, match=f"line {rows_before + 2}.*{message}"):
        read_table(save(text))


def test_a_short_line_is_found_among_empty_last_cells(save):
    rows = "x,y,z\n" + "1,2,a\n3,4,\n" * LATE
    assert read_table(save(rows + "\n,,\n"))["z"].isna().tolist() == [0, 1] * LATE
    with pytest.raises(ValueError, match=f"line {2 * LATE + 2} has 2 fields"):
        read_table(save(rows + '"5,5",6\n7,8,'))


def test_lines_are_counted_past_breaks_in_text(save):
    with pytest.raises(ValueError, match="line 6: 'four'"):
        read_table(save('x,y\n1,"two\nlines"\n\n3,a\nfour,b\n5,c'))


def test_a_file_without_names(save):
    path = save("1.5,a,yes\n2.5,b,no\n3.5,a,yes")
    with pytest.raises(ValueError, match=r"line 1 looks like data.*header_line=0"):
        read_table(path)
    assert read_table(path, Format(header_line=0))["column1"].tolist() == [
        1.5,
        2.5,
        3.5,
    ]
    assert list(read_table(save("400,410,class\n1,2,a\n3,4,b"))) == [
        "400",
        "410",
        "class",
    ]
    numbered = read_table(save("a,b\n1,2\n3,4\n5,6"), Format(header_line=2))
    assert as_lists(numbered) == {"1": [3, 5], "2": [4, 6]}


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "is empty"),
        ("x,y\n", {}, "no rows"),
        ("x,y\n1,2\n3,2\x000", {}, "line 3 has a NUL byte"),
        ("x,y,x\n1,2,3", {}, "'x' is used twice"),
        (CLEAN, {"drop": ["hieght"]}, "Did you mean 'height'"),
        (CLEAN, {"encoding": "klingon"}, "encoding='klingon' is unknown"),
        (CLEAN, {"dates": "iso"}, "'month-first' or 'year-first'"),
        (CLEAN, {"header_line": 9}, "line 9"),
    ],
)
def test_other_errors(save, text, options, message):
    with pytest.raises(ValueError, match=message):
        read_table(save(text), Format(**options))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_encodings_are_never_guessed(save, encoding):
    path = save(CLEAN, "other.csv", encoding)
    with pytest.raises(ValueError, match=r"line \d: byte .* not utf-8.*encoding="):
        read_table(path)
    assert_frame_equal(
        read_table(path, Format(encoding=encoding)), read_table(save(CLEAN))
    )


def test_workbook(save, tmp_path):
    book, path = Workbook(), tmp_path / "book.XLSX"
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Members")
    sheet.append([])
    sheet.append([None, "age", "height", "joined", "town"])
    sheet.append([None, 34, 1.75, dt.date(2024, 1, 15), "Köln"])
    sheet.append([None, "-51", 1200.5, dt.date(2023, 11, 2), "Bad Ems"])
    sheet.append([None, 29, None, dt.date(2022, 6, 30)])
    book.save(path)
    with pytest.warns(FileWarning, match="sheet 'Members'"):
        assert_frame_equal(read_table(path), read_table(save(CLEAN)))

    book.copy_worksheet(sheet)
    sheet["B3"].number_format = "000"
    sheet["C4"] = "#DIV/0!"
    book.save(path)
    with pytest.raises(ValueError, match="sheet='Members'"):
        read_table(path)
    with pytest.raises(ValueError, match="row 4: '#DIV/0!' in 'height'"):
        read_table(path, Format(sheet="members", text=["age"], numeric=["height"]))
    table = read_table(path, Format(sheet="members", text=["age"], drop=["height"]))
    assert table["age"][0] == "034"
    with pytest.raises(ValueError, match="not a readable Excel workbook"):
        read_table(save(CLEAN, "fake.xlsx"))


@given(
    st.lists(st.floats(-1e9, 1e9).map(lambda x: round(x, 6)), min_size=1, max_size=8),
    st.sampled_from([(",", "."), (";", ","), ("\t", "."), ("\t", ",")]),
)
def test_what_pandas_writes_comes_back(tmp_path_factory, numbers, marks):
    frame = pd.DataFrame({"x": [*numbers, 0.5, np.nan], "y": 'a "b", c; d'})
    path = tmp_path_factory.mktemp("io") / "data.csv"
    frame.to_csv(path, index=False, sep=marks[0], decimal=marks[1])
    table = read_table(path)
    assert_allclose(table["x"], frame["x"], rtol=1e-14)
    assert_array_equal(table["y"], frame["y"])


def test_real_files_agree_with_pandas(shared):
    for path in sorted((shared / "data" / "uci").glob("*.csv")):
        if path.stem == "paper_table2":  # it ends in a row of means
            continue
        assert as_lists(read_table(path)) == as_lists(pd.read_csv(path)), path.name


@pytest.mark.parametrize(
    "form", ["{}kg", "{} m/s", "{}km/h", "₹{}", "R$ {}", "USD {}", "{} EUR", "{}°C"]
)
def test_a_unit_may_stand_on_either_side(save, form):
    assert column(save, [form.format(x) for x in (76.51, 5, 0.25)]) == [76.51, 5, 0.25]


@pytest.mark.parametrize(
    "cells",
    [
        ["1st", "3rd", "2nd"],
        ["A11", "A12", "A13"],
        ["Week 1", "Week 2", "Week 3"],
        ["2012-13", "2013-14", "2014-15"],
    ],
)
def test_names_with_digits_stay_names(save, cells):
    assert column(save, cells * 3) == cells * 3


@pytest.mark.parametrize("cells", [["3G", "4G", "LTE"], ["1.2.10", "1.3.10", "2.0.11"]])
def test_names_that_look_like_numbers_or_dates_stay_names_with_a_note(save, cells):
    with pytest.warns(FileWarning, match="so the column is read as text"):
        assert column(save, cells * 3) == cells * 3


@pytest.mark.parametrize("form", ["%Y-%m", "%m/%Y", "%b %Y", "%a, %d %B %Y"])
def test_months(save, form):
    days = [dt.datetime(2005, 3, 1), dt.datetime(2016, 10, 1)]
    assert column(save, [day.strftime(form) for day in days]) == days


def test_the_century_is_chosen_for_the_whole_column(save):
    years = [*range(1938, 2005, 3)]
    with pytest.warns(FileWarning, match="1938-03-14.*years 1922 to 2021"):
        dates = column(save, [f"03/14/{year % 100:02}" for year in years])
    assert [date.year for date in dates] == years


@pytest.mark.parametrize(
    ("cells", "seconds"),
    [
        (["11:28:07", "0:05"], [41287, 300]),
        (["12:30 AM", "1:00 pm"], [1800, 46800]),
        (["58:10", "1:02:30"], [3490, 3750]),
    ],
)
def test_times(save, cells, seconds):
    assert [time.total_seconds() for time in column(save, cells)] == seconds


def test_a_list_of_codes_does_not_set_the_decimal_mark(save):
    with pytest.raises(ValueError, match="'7,250' in 'pay' is ambiguous"):
        read_table(save('picks,pay\n"1,4","7,250"\n2,800'))
    with pytest.raises(ValueError, match=r"'7\.250' in 'pay' is ambiguous"):
        read_table(save("version;area;pay\n1.1;2,5;7.250\n1.2;3;800"))


@pytest.mark.parametrize(
    "rows", [['",1,a', '",2,b'], ['1,",a', '2,",b'], ['1,a,"', '2,b,"']]
)
def test_ditto_marks_swallow_no_row(save, rows):
    with pytest.raises(ValueError, match=r"line 3: .*ditto"):
        read_table(save("\n".join(["x,y,z", "0,0,0", *rows, "3,3,3"])))


@pytest.mark.parametrize("n_rows", [LATE, 4 * LATE])
def test_what_lies_beyond_the_head_counts(save, n_rows):
    cells = [*range(n_rows)]
    assert column(save, [*cells, "N/A", "1,5"])[-3:] == [n_rows - 1, None, 1.5]
    with pytest.warns(FileWarning, match="leading zeros"):
        assert column(save, [*cells, "007"])[-1] == "007"
    assert column(save, ["EU"] * n_rows + ["NA", ""])[-2:] == ["NA", None]


def test_ordinary_rows_are_not_taken_for_units_or_totals(save):
    text = "a,b,who\nlost,lost,few\n0,2,few\n1,9,some\n1,4,all"
    assert len(read_table(save(text), Format(missing=["lost"]))) == 4


def test_dates_as_statistical_packages_write_them(save):
    dates = column(save, ["31JAN2024", "01/Feb/2024"])
    assert [str(date.date()) for date in dates] == ["2024-01-31", "2024-02-01"]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (
            ["34,-", "87,90", "1.200,--", "-5,\u2013", "7,50-"],
            [34, 87.9, 1200, -5, -7.5],
        ),
        (["CHF 917.-", "CHF 1'200.\u2014", "CHF 3.50"], [917, 1200, 3.5]),
        (["34,- €", "8,- €"], [34, 8]),
    ],
)
def test_a_dash_for_the_cents_is_no_minus_sign(save, cells, values):
    assert column(save, cells) == values
