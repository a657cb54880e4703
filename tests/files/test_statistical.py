"""Stata, SPSS and SAS."""

import gzip
import io
import sys
from datetime import date, datetime, time

import pandas as pd
import polars as pl
import pyreadstat
import pytest

from tests.files.conftest import noted, read, refused
from uelm import read_table

WRITERS = {
    "dta": pyreadstat.write_dta,
    "sav": pyreadstat.write_sav,
    "zsav": lambda *given, **settings: pyreadstat.write_sav(*given, compress=True, **settings),
    "xpt": pyreadstat.write_xport,
}


@pytest.fixture
def saved(tmp_path):
    def saved(format, columns, **settings):
        WRITERS[format](pd.DataFrame(columns), tmp_path / "table", **settings)
        return (tmp_path / "table").read_bytes()

    return saved


@pytest.mark.parametrize("format", WRITERS)
def test_plain_columns(parse, saved, format):
    columns = {
        "n": [1, 2, 3],
        "x": [1.25, None, -2.5],
        "site": ["Süd", "", "North"],
        "day": [date(2024, 2, 29), None, date(1950, 1, 1)],
        "stamp": [datetime(2024, 1, 2, 3, 4, 5), None, datetime(1999, 1, 1)],
        "clock": [time(18, 30), None, time(0, 0)],
    }
    data = saved(format, columns)
    for found in parse(data), parse(data, format=format), parse(gzip.compress(data)):
        assert found.frame.to_dict(as_series=False) == columns | {"site": ["Süd", None, "North"]}
        assert found.frame.schema["n"] == pl.Int64


@pytest.mark.parametrize("format", ["dta", "sav", "zsav"])
def test_value_labels(parse, saved, format):
    columns = {"sex": [1, 2, 2, 1, 1], "mood": [1, 2, 3, 4, 5], "land": [1, 2, 3, 4, 7]}
    labels = {
        "sex": {1: "male", 2: "female"},
        "mood": {1: "low", 3: "middle", 5: "high"},
        "land": {1: "NA", 2: "other", 3: "other", 4: "Peru"},
    }
    found = parse(saved(format, columns, variable_value_labels=labels))
    assert found.frame.dtypes == [pl.Categorical, pl.Int64, pl.Categorical]
    assert found.frame.to_dict(as_series=False) == {
        "sex": ["male", "female", "female", "male", "male"],
        "mood": [1, 2, 3, 4, 5],
        "land": ["NA", "other (2)", "other (3)", "Peru", "7"],
    }
    assert "kept the numbers in 'mood'" in noted(found)


@pytest.mark.parametrize("format", ["dta", "sav"])
@pytest.mark.parametrize("rows", [[0], [1], [0, 4], [1, 4]])
def test_a_few_rows_are_labelled_like_the_whole_file(saved, format, rows):
    labels = {"land": {1: "Chad", 2: "other", 3: "other", 4: "Peru"}}
    codes, texts = [1, 2, 3, 4, 7], ["Chad", "other (2)", "other (3)", "Peru", "7"]
    data = saved(format, {"land": [codes[row] for row in rows]}, variable_value_labels=labels)
    assert read_table(io.BytesIO(data))["land"].to_list() == [texts[row] for row in rows]


def test_labels_of_missing_codes_do_not_make_a_scale_labels(saved):
    labels = {"mood": {1: "low", 3: "middle", 5: "high", 7: "absent", 8: "unsure", 9: "refused"}}
    missing = {"mood": [{"lo": 7, "hi": 9}]}
    columns = {"mood": [1, 2, 3, 4, 5, 9]}
    data = saved("sav", columns, variable_value_labels=labels, missing_ranges=missing)
    assert read_table(io.BytesIO(data))["mood"].to_list() == [1, 2, 3, 4, 5, None]


def test_missing_codes_of_spss(saved):
    data = saved(
        "sav",
        {"age": [30, 98, -1, 41], "vote": [1, 9, 2, 1], "town": ["a", "zz", "b", "a"]},
        missing_ranges={"age": [{"lo": 97, "hi": 99}, -1], "vote": [9], "town": ["zz"]},
        variable_value_labels={"age": {98: "refused"}, "vote": {1: "yes", 2: "no", 9: "refused"}},
    )
    rows = [(30, "yes", "a"), (None, None, None), (None, "no", "b"), (41, "yes", "a")]
    assert read(data).rows() == rows


def test_missing_codes_of_stata(saved):
    labels = {"age": {"a": "refused"}}
    data = saved(
        "dta",
        {"age": [30, "a", 41]},
        missing_user_values={"age": ["a"]},
        variable_value_labels=labels,
    )
    assert read(data)["age"].to_list() == [30, None, 41]


@pytest.mark.parametrize(
    ("format", "display", "stored", "value"),
    [
        ("dta", "%tdDD/NN/CCYY", 23_376, date(2024, 1, 1)),
        ("dta", "%tm", 770, date(2024, 3, 1)),
        ("dta", "%tq", -1, date(1959, 10, 1)),
        ("dta", "%tw", 53, date(1961, 1, 8)),
        ("dta", "%ty", 2024, 2024),
        ("sav", "MOYR8", 86_400 * 18, date(1582, 11, 1)),
        ("sav", "TIME8", 91_800, 91_800),
        ("xpt", "MONYY7.", 23_376, date(2024, 1, 1)),
        ("xpt", "DOLLAR8.", 23_376, 23_376),
    ],
)
def test_display_formats_mark_dates(saved, format, display, stored, value):
    data = saved(format, {"x": [float(stored)]}, variable_format={"x": display})
    assert read(data).rows() == [(value,)]


@pytest.mark.parametrize("version", [114, 117, 118])
def test_stata_files_from_pandas(tmp_path, version):
    frame = pd.DataFrame({"x": [1.5, None], "c": pd.Categorical(["Süd", "b"])})
    frame.astype({"x": "float32"}).to_stata(tmp_path / "t", write_index=False, version=version)
    assert read((tmp_path / "t").read_bytes()).rows() == [(1.5, "Süd"), (None, "b")]


@pytest.mark.parametrize("format", ["dta", "sav", "zsav"])
def test_a_file_cut_short_is_named(saved, format):
    data = saved(format, {"x": [n / 7 for n in range(500)]})
    with refused("cannot be read as S"):
        read(data[: len(data) // 2])


def test_a_sas_table_is_known_by_its_content():
    start = bytes(12) + bytes.fromhex("c2ea8160b31411cfbd92080009c7318c181f1011")
    with refused("cannot be read as SAS"):
        read(start + bytes(100))


def test_the_missing_extra_is_named(saved, monkeypatch):
    data = saved("sav", {"x": [1]})
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with refused(r"SPSS.*uelm\[stats\]"):
        read(data)
