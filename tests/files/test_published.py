"""Twelve files, as their owners published them."""

import json
import warnings

import polars as pl
import pytest

from uelm import read_table

FILES = [
    "API_SP.POP.TOTL_DS2_en_csv_v2.csv",
    "AirQualityUCI.csv",
    "BWGHT.raw",
    "Concrete_Data.xls",
    "ENB2012_data.xlsx",
    "airquality.csv",
    "auto-mpg.data",
    "hepatitis.arff",
    "horse-colic.data",
    "imports-85.csv",
    "titanic.csv",
    "winequality-red.csv",
]


@pytest.mark.parametrize("name", FILES)
def test_published_file_reads_as_expected(data_dir, name):
    expected = json.loads((data_dir / "raw" / "EXPECTED.json").read_text())[name]
    sentinels = ("-200",) if name == "AirQualityUCI.csv" else ()
    path = data_dir / "raw" / name
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        frame = read_table(path, na_values=sentinels)
    target = frame.columns[expected["target_index"]]
    texts = [frame.columns[c] if isinstance(c, int) else c for c in expected["text_columns"]]

    assert frame.shape == (expected["rows"], expected["columns"])
    assert sum(frame.null_count().row(0)) == expected["missing_cells"]
    assert frame[target].null_count() == expected["missing_in_target"]
    assert [column.name for column in frame if not column.dtype.is_numeric()] == texts
    assert (frame.columns[0] != "column_1") == expected["has_header"]
    inputs = read_table(path, na_values=sentinels, drop=expected["target"] or target)
    assert inputs.columns == frame.drop(target).columns


def test_air_quality_sentinel_is_suspected_but_left_alone(data_dir):
    with pytest.warns(UserWarning, match="na_values=-200") as caught:
        frame = read_table(data_dir / "raw" / "AirQualityUCI.csv")
    assert sum(frame.null_count().row(0)) == 0
    assert (frame["Date"].dtype, frame["Time"].dtype) == (pl.Date, pl.Time)
    assert len(caught) == 1
