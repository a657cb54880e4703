"""Twelve files, as their owners published them."""

import json

import pytest

from uelm.columns.names import resolve_column
from uelm.files.options import ReadOptions
from uelm.files.reading import scan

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
    table = scan(data_dir / "raw" / name, ReadOptions(na_values=sentinels))
    frame = table.frame
    target = frame.columns[expected["target_index"]]
    texts = [frame.columns[c] if isinstance(c, int) else c for c in expected["text_columns"]]

    assert frame.shape == (expected["rows"], expected["columns"])
    assert sum(frame.null_count().row(0)) == expected["missing_cells"]
    assert frame[target].null_count() == expected["missing_in_target"]
    assert [column for column, kind in table.kinds.items() if kind != "number"] == texts
    assert (frame.columns[0] != "column_1") == expected["has_header"]
    assert resolve_column(expected["target"] or target, frame.columns, "target") == target
    assert table.warnings == []


def test_air_quality_sentinel_is_suspected_but_left_alone(data_dir):
    table = scan(data_dir / "raw" / "AirQualityUCI.csv")
    assert sum(table.frame.null_count().row(0)) == 0
    assert (table.kinds["Date"], table.kinds["Time"]) == ("date", "time")
    assert len(table.warnings) == 1
    assert "na_values=-200" in str(table.warnings[0])
