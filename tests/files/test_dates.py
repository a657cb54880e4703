"""Dates in a given format, years of two digits and mixed zones, in files and in frames."""

import io
from datetime import UTC, date, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

from uelm import MixtureImputer, UELMRegressor, read_table
from uelm.cli import main

LOG = pd.date_range("2024-07-20 21:00", periods=40, freq="12h")
LOGGER = "%y/%m/%d %H:%M"
MIXED = ["2024-01-01 12:00", "2024-01-01 13:00-05:00", "2024-01-01 14:00"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, cells):
    pl.DataFrame({"t": list(cells), "y": np.arange(len(cells)) / 2}).write_csv(name)
    return name


def read(cells, **options):
    return read_table(write("t.csv", cells), **options)["t"].to_list()


def fit_frame(cells):
    return MixtureImputer(n_estimators=1).fit(pd.DataFrame({"t": list(cells)}))


def random_days(first, last, n_rows):
    return pd.DatetimeIndex(np.random.default_rng(0).choice(pd.date_range(first, last), n_rows))


@pytest.mark.parametrize(
    ("date_format", "cell", "value"),
    [
        (LOGGER, "24/07/20 21:00", datetime(2024, 7, 20, 21)),
        ("%Y%m%d", "20240131", date(2024, 1, 31)),
        ("%y%m%d", "050131", date(2005, 1, 31)),
        ("%Y%m%d%H%M", "202401010030", datetime(2024, 1, 1, 0, 30)),
        ("%Y-%d-%m", "2024-01-02", date(2024, 2, 1)),
        ("%Y%m%d %H%M%S.%f", "20240131 120000.5", datetime(2024, 1, 31, 12, 0, 0, 500_000)),
        ("%Y%m%dT%H%M%z", "20240131T1200-0500", datetime(2024, 1, 31, 17, tzinfo=UTC)),
    ],
)
def test_cells_in_the_given_format_are_dates(date_format, cell, value):
    assert read([cell, "NA", cell], date_format=date_format) == [value, None, value]


def test_stored_whole_numbers_may_be_dates():
    pl.DataFrame({"t": [20240131, None], "n": [20241399, 7]}).write_parquet("t.parquet")
    frame = read_table("t.parquet", date_format="%Y%m%d")
    assert frame.rows() == [(date(2024, 1, 31), 20241399), (None, 7)]


def test_other_columns_are_read_as_usual():
    text = b"t,born,seen,n\n24/07/20,1/13/85,2024-01-31,5\n2024-07-21,1/2/90,2024-02-01,6\n"
    frame = read_table(io.BytesIO(text), date_format="%y/%m/%d")
    assert frame.row(0) == (date(2024, 7, 20), date(1985, 1, 13), date(2024, 1, 31), 5)
    assert frame.row(1) == (date(2024, 7, 21), date(1990, 1, 2), date(2024, 2, 1), 6)


def test_a_cell_outside_the_format_is_not_read_in_another_order():
    with pytest.raises(ValueError, match=r"row 4.*'24/07/22' is not a date in the format"):
        read(["24/07/20 21:00", "24/07/21 09:00", "24/07/22"], date_format=LOGGER)


@pytest.mark.parametrize(
    ("date_format", "problem"),
    [
        ("%Y%m%d", "fits no column"),
        ("%Y/%m/%d %H:%M", "fits no column"),
        ("yy/mm/dd", "cannot be"),
        ("%y/%m/%d %H", "cannot be"),
    ],
)
def test_a_useless_format_is_an_error(date_format, problem):
    with pytest.raises(ValueError, match=f"date_format.* {problem}"):
        read(LOG.strftime(LOGGER), date_format=date_format)


def test_a_model_remembers_the_format_and_still_reads_iso(capsys):
    write("logger.csv", LOG.strftime(LOGGER))
    fit = ["fit", "logger.csv", "--target", "y", "--preset", "fast", "-o", "m.uelm"]
    assert main(fit) == 1
    assert "--date-format" in capsys.readouterr().err
    assert main([*fit, "--date-format", LOGGER]) == 0
    assert main(["predict", "m.uelm", "logger.csv", "-o", "a.csv"]) == 0
    assert main(["predict", "m.uelm", write("iso.csv", LOG.astype(str)), "-o", "b.csv"]) == 0
    assert pl.read_csv("a.csv")["prediction"].equals(pl.read_csv("b.csv")["prediction"])
    assert main(["predict", "m.uelm", write("one.csv", ["24/07/22 09:00:30"])]) == 1
    assert "is not a date in the format" in capsys.readouterr().err


@pytest.mark.parametrize("separator", "/-.")
@pytest.mark.parametrize(
    "times",
    [
        LOG,
        LOG[:2],
        LOG[::-1],
        LOG[np.random.default_rng(0).permutation(len(LOG))],
        pd.date_range("2021-01-01", "2024-01-01", freq="W"),
        pd.date_range("2020-01-01", "2024-01-01", freq="MS"),
    ],
    ids=["log", "two rows", "newest first", "shuffled", "weekly", "monthly"],
)
def test_a_year_that_seems_to_come_first_is_refused(times, separator):
    date_format = LOGGER.replace("/", separator)
    cells = times.strftime(date_format)
    for reader in read, fit_frame:
        with pytest.raises(ValueError, match=r"'t'.*year comes first.*date_format"):
            reader(cells)
    assert pd.to_datetime(read(cells, date_format=date_format)).to_list() == times.to_list()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("separator", "/-.")
@pytest.mark.parametrize(
    "days",
    [
        pd.date_range("2024-07-01", periods=400),
        pd.date_range("2005-01-01", "2024-01-01", freq="ME"),
        pd.DatetimeIndex([*pd.date_range("2015-01-01", "2024-01-01", freq="SMS")[1::2]] * 3),
        random_days("2010-01-01", "2024-01-01", 200),
        random_days("1975-01-01", "2010-01-01", 200),
    ],
    ids=["daily", "monthly", "panel", "visits", "births"],
)
def test_ordinary_short_years_come_last(days, separator):
    cells = days.strftime("%d/%m/%y".replace("/", separator))
    assert read(cells) == list(days.date)
    fit_frame(cells)


def test_day_first_settles_it_and_is_remembered():
    year_ends = [f"31/12/{year}" for year in range(10, 30)]
    assert read(year_ends, day_first=True)[:2] == [date(2010, 12, 31), date(2011, 12, 31)]
    assert main(["impute", "t.csv"]) == 1
    assert main(["impute", "t.csv", "--day-first", "--save", "i.uelm"]) == 0
    assert main(["impute", "t.csv", "--imputer", "i.uelm"]) == 0


@pytest.mark.parametrize("spelling", ["%m/%d/%y", "%d-%b-%y"])
def test_years_on_both_sides_of_the_pivot_draw_a_warning(spelling):
    cells = random_days("1950-01-01", "2005-01-01", 500).strftime(spelling)
    for reader in read, fit_frame:
        with pytest.warns(UserWarning, match="'t'.*70 is read as 1970 and 69 as 2069"):
            reader(cells)


@pytest.mark.filterwarnings("error")
def test_years_of_four_digits_draw_none():
    assert read(["1/13/1900", "1/13/1970", "1/13/2069"])[0] == date(1900, 1, 13)


@pytest.mark.parametrize(
    "cells",
    [MIXED, [cell.replace("2024-01-01", "1/31/2024") for cell in MIXED]],
    ids=["ISO", "American"],
)
def test_text_with_and_without_a_zone_is_refused(cells):
    for reader in read, fit_frame:
        with pytest.raises(ValueError, match=r"13:00-05:00' has a time zone, unlike.*or none"):
            reader(cells)


def test_objects_with_and_without_a_zone_are_refused():
    times = pd.Series([datetime.fromisoformat(cell) for cell in MIXED], dtype=object)
    with pytest.raises(ValueError, match=r"'t', row 1.*has a time zone, unlike.*or none"):
        fit_frame(times)


@pytest.mark.parametrize(("usual", "odd"), [("", "-05:00"), ("Z", "")])
def test_an_odd_zone_beyond_the_sample_is_refused(small_parts, usual, odd):
    cells = [f"2024-01-01 12:00{usual}"] * 400
    cells[200] = f"2024-01-01 12:00{odd}"
    with pytest.raises(ValueError, match=r"row 202, column 't'.*time zone, unlike"):
        read(cells)


def test_mixed_zones_are_refused_in_rows_to_predict(capsys):
    model = UELMRegressor("fast").fit(pd.DataFrame({"t": LOG}), np.arange(len(LOG)))
    with pytest.raises(ValueError, match="has a time zone, unlike"):
        model.predict(pd.DataFrame({"t": MIXED}))
    model.save("m.uelm")
    assert main(["predict", "m.uelm", write("later.csv", MIXED)]) == 1
    assert "has a time zone, unlike" in capsys.readouterr().err


def test_parquet_parts_with_and_without_a_zone_are_refused():
    Path("parts").mkdir()
    for number, cell in enumerate(MIXED):
        pl.DataFrame({"t": [datetime.fromisoformat(cell)]}).write_parquet(f"parts/{number}.parquet")
    with pytest.raises(ValueError, match=r"1\.parquet, column 't'.*have a time zone"):
        read_table("parts")


@pytest.mark.parametrize(
    ("cells", "stray"),
    [
        ([f"{n}.5" for n in range(40)], "1_000"),
        ([f"{n}.5" for n in range(40)], "<1_000"),
        ([f"{n}.5" for n in range(40)], "\u0661\u0662"),
        (LOG.strftime("%Y-%m-%d"), "2024-W05-3"),
        (LOG.strftime("%Y-%m-%d"), "20240131"),
        (LOG.strftime("%H:%M"), "1230"),
    ],
)
def test_what_only_python_would_read_is_refused_in_frames_as_in_files(cells, stray):
    for reader in read, fit_frame:
        with pytest.raises(ValueError, match=f"'{stray}' is not a"):
            reader([*cells, stray])


@pytest.mark.parametrize("separator", "/-.")
def test_a_single_day_does_not_show_where_its_year_is(separator):
    times = pd.date_range("2024-07-20 21:00", periods=12, freq="10min")
    date_format = LOGGER.replace("/", separator)
    cells = times.strftime(date_format)
    for reader in read, fit_frame:
        with pytest.raises(ValueError, match=r"'t'.*only day.*year comes first.*date_format"):
            reader(cells)
    assert read(cells, date_format=date_format)[0] == datetime(2024, 7, 20, 21)
    assert read(cells, day_first=True)[0] == datetime(2020, 7, 24, 21)


@pytest.mark.parametrize("day", ["24/07/24", "07/24/24", "24/07/85", "24/07/2020"])
def test_a_single_day_with_one_reading_is_read(day):
    assert read([f"{day} 21:00", f"{day} 21:10"])[0].day == 24


def test_a_comma_in_the_seconds_is_not_taken_for_the_separator(parse):
    rows = "".join(f"2024-01-01 12:00:00,{k};{k},5\n" for k in range(10))
    assert parse(f"t;a\n{rows}").frame.row(1) == (datetime(2024, 1, 1, 12, 0, 0, 100_000), 1.5)
    assert parse("t,a\n12:00:00,1\n12:00:01,2\n").frame["a"].to_list() == [1, 2]
    assert parse("12:00:00,1\n12:00:01,2\n").frame[:, 1].to_list() == [1, 2]
