"""However a locale or Excel writes a column, it never quietly becomes other values."""

import datetime as dt
import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest
from babel import dates, numbers

from cvms import TablePreprocessor
from cvms.io import Format, read_table
from cvms.preprocessing import as_table

SEED = 0
LOCALES = {
    "en_US": "USD",
    "en_GB": "GBP",
    "en_IN": "INR",
    "en_ZA": "ZAR",
    "de_DE": "EUR",
    "de_CH": "CHF",
    "fr_FR": "EUR",
    "fr_CA": "CAD",
    "es_ES": "EUR",
    "it_IT": "EUR",
    "nl_NL": "EUR",
    "pt_BR": "BRL",
    "sv_SE": "SEK",
    "fi_FI": "EUR",
    "pl_PL": "PLN",
    "hu_HU": "HUF",
    "ru_RU": "RUB",
    "tr_TR": "TRY",
    "he_IL": "ILS",
    "ar_EG": "EGP",
    "ms_MY": "MYR",
    "ja_JP": "JPY",
    "ko_KR": "KRW",
    "zh_CN": "CNY",
}
# Excel's built-in formats, and the digits that each shows. Babel shares their syntax.
EXCEL_NUMBERS = {
    "0": 0,
    "0.00": 2,
    "#,##0": 0,
    "#,##0.00": 2,
    "$#,##0;($#,##0)": 0,
    "$#,##0.00;($#,##0.00)": 2,
    "0.0000000E+00": 2,
    "#,##0 ;(#,##0)": 0,
    "#,##0.00;(#,##0.00)": 2,
    " $ #,##0.00 ; $ (#,##0.00)": 2,
}
EXCEL_DATES = {
    "M/d/yyyy": "D",
    "MM-dd-yy": "D",
    "d-MMM-yy": "D",
    "MMM-yy": "M",
    "M/d/yy H:mm": "m",
}
EXCEL_TIMES = {"h:mm a": 60, "h:mm:ss a": 1, "H:mm": 60, "H:mm:ss": 1}


def as_file(cells, path, separator):
    pd.DataFrame({"x": cells, "y": "a"}).to_csv(path, sep=separator, index=False)
    return read_table(path)["x"].to_numpy()


def as_frame(cells):
    table = as_table(pd.DataFrame({"x": cells}))
    TablePreprocessor(n_steps=0).fit(table)  # which warns
    return table.numbers[:, 0] if table.is_number[0] else np.array(cells, object)


def seconds(values):
    if values.dtype.kind not in "mM":
        return values
    return (values - values.dtype.type(0, "s")) / np.timedelta64(1, "s")


def outcomes(cells, expected, path, locale):
    """Yield whether a file and a frame were read, having checked how."""
    separator = ";" if numbers.get_decimal_symbol(locale) == "," else ","
    for read in partial(as_file, path=path, separator=separator), as_frame:
        with warnings.catch_warnings(record=True, action="always") as notes:
            try:
                found, said = seconds(read(cells)), [str(x.message) for x in notes]
            except ValueError as error:
                found, said = np.array(cells, object), [str(error)]
        if found.dtype == object:
            assert "'x'" in "".join(said), cells[:5]
        else:
            gaps = np.isnan(found)  # a frame's strays
            assert not gaps.any() or "'x'" in "".join(said), cells[:5]
            assert found[~gaps] == pytest.approx(seconds(expected)[~gaps], rel=1e-12), (
                cells[:5]
            )
        yield found.dtype != object


def percent(x, **options):
    return numbers.format_percent(x / 100, **options)


def amounts(rng, digits):
    size, n = 10.0 ** rng.integers(1, 6), rng.integers(8, 60)
    values = rng.uniform(-size * rng.integers(2), size, n)
    return values.round(digits) + 0.0


def moments(rng, tick):
    start = np.datetime64("1985") + np.timedelta64(rng.integers(14_000), "D")
    span = rng.choice([12, 400, 5000]) * 86_400 * (30 if tick == "M" else 1)
    since = rng.integers(min(span, 4e8), size=rng.integers(8, 60)).astype("m8[s]")
    return (start + since).astype(f"M8[{tick}]").astype("M8[s]")


@pytest.mark.parametrize("locale", LOCALES)
def test_numbers(locale, tmp_path):
    rng, money = np.random.default_rng([SEED, *locale.encode()]), LOCALES[locale]
    currency = partial(numbers.format_currency, currency=money)
    places = numbers.get_currency_precision(money)
    forms = [
        *((numbers.format_decimal, digits) for digits in range(4)),
        (currency, places),
        (partial(currency, format_type="accounting"), places),
        (percent, 0),
        (partial(percent, format="0.00%"), 2),
        (numbers.format_scientific, 0),
        *(
            (partial(numbers.format_decimal, format=k), x)
            for k, x in EXCEL_NUMBERS.items()
        ),
    ]
    read = []
    for form, digits in forms:
        values = amounts(rng, digits)
        if form is numbers.format_scientific:
            form = partial(form, decimal_quantization=False)
        cells = [form(x, locale=locale) for x in values]
        read += outcomes(cells, values, tmp_path / "a.csv", locale)
    assert np.mean(read) > 0.6


@pytest.mark.parametrize("locale", LOCALES)
def test_dates(locale, tmp_path):
    rng, read = np.random.default_rng([SEED, *locale.encode()]), []
    for style in ("short", "medium", "long", "full") * 2:
        values = moments(rng, "D")
        cells = [dates.format_date(x, style, locale) for x in values.tolist()]
        read += outcomes(cells, values, tmp_path / "a.csv", locale)
    for style, tick in ("short", "m"), ("medium", "s"), ("long", "s"):
        values = moments(rng, tick)
        cells = [
            dates.format_datetime(x, style, locale=locale) for x in values.tolist()
        ]
        read += outcomes(cells, values, tmp_path / "a.csv", locale)
    assert np.mean(read) > 0.6 or not locale.startswith("en")


@pytest.mark.parametrize(("form", "tick"), EXCEL_DATES.items())
def test_excel_s_dates(form, tick, tmp_path):
    rng, read = np.random.default_rng(0), []
    for _ in range(8):
        values = moments(rng, tick)
        cells = [dates.format_datetime(x, form, locale="en") for x in values.tolist()]
        read += outcomes(cells, values, tmp_path / "a.csv", "en")
    assert any(read)


@pytest.mark.parametrize(("form", "tick"), [*EXCEL_TIMES.items(), ("mm:ss.S", 1)])
def test_excel_s_times(form, tick, tmp_path):
    longest = 3600 if form.startswith("m") else 86_400
    values = np.random.default_rng(0).integers(longest, size=40) // tick * tick
    times = (dt.datetime(2000, 1, 1) + dt.timedelta(seconds=int(x)) for x in values)
    cells = [dates.format_datetime(x, form, locale="en") for x in times]
    assert all(outcomes(cells, values, tmp_path / "a.csv", "en"))


def test_excel_s_fractions_days_without_years_and_long_minutes_are_named(tmp_path):
    for form in "{} 3/4", "{}-Aug", "{} Aug":
        cells = [form.format(i + 1) for i in range(30)]
        assert not any(outcomes(cells, None, tmp_path / "a.csv", "en"))
    with pytest.warns(UserWarning, match="'58:10' in 'x' .* .hours and minutes"):
        as_file(["58:10", "07:30"], tmp_path / "a.csv", ",")


@pytest.mark.parametrize(
    "cells",
    [
        [f"RM{x}.68" for x in range(900, 930)],
        [f"{x:03}" for x in range(30)],
        [*map(str, range(30)), *"abcdefgh"],
        [*(f"{x} kg" for x in range(30)), *(f"{x} g" for x in range(8))],
        [*(f"2024-01-{x:02}" for x in range(1, 31)), *"abcdefgh"],
    ],
)
def test_the_advice_for_a_column_taken_as_text_works(cells, save):
    path = save("\n".join(["x,y", *(f"{cell},a" for cell in cells)]))
    with pytest.warns(UserWarning, match="in 'x' .* read as text") as notes:
        assert read_table(path)["x"].tolist() == cells
    named = [part for part in parts(notes[0].message.args[0]) if hasattr(part, "name")]
    *advice, quiet = named
    assert read_table(path, Format(**dict(advice)))["x"].count() == 30
    assert read_table(path, Format(**dict([quiet])))["x"].tolist() == cells


def parts(message):
    for part in getattr(message, "parts", ()):
        yield from parts(part) if isinstance(part, str) else [part]
