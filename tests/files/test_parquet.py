"""Parquet as other programs write it."""

import io
import json
import os
import pickle
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.files.conftest import noted, read
from tests.files.test_formats import parquet
from tests.files.test_workbooks import raw_columns
from uelm import read_table
from uelm.files.formats import open_table
from uelm.files.formats.raw import Request, Shortcut
from uelm.files.options import ReadOptions
from uelm.files.reading import scan
from uelm.files.source import open_source
from uelm.messages import InputError


def arrow(table):
    pq.write_table(pa.table(table), buffer := io.BytesIO())
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("names", "kept"),
    [([None, None], []), (["time", None], ["time"]), (["__null_dask_index__", "id"], ["id"])],
)
def test_only_an_index_with_a_name_is_a_column(parse, names, kept):
    index = pd.MultiIndex.from_arrays([[7, 3], [1, 9]], names=names)
    found = parse(pd.DataFrame({"x": [1.5, 2.5]}, index).to_parquet())
    assert found.frame.columns == ["x", *kept]
    assert "skipped the index" in noted(found)


def test_the_metadata_name_the_index():
    about = {"index_columns": ["idx"], "columns": [{"name": None, "field_name": "idx"}]}
    table = pa.table({"x": [1], "idx": [5]}, metadata={"pandas": json.dumps(about)})
    assert read(arrow(table)).columns == ["x"]
    assert read(arrow(table.replace_schema_metadata({"pandas": "{"}))).width == 2


@pytest.mark.parametrize(
    "frequency", ["Y", "Y-JUN", "Q", "Q-MAR", "M", "2M", "W", "W-WED", "D", "h", "15min", "s"]
)
@pytest.mark.parametrize("start", ["1955-03-09", "2024-11-30"])
def test_a_period_is_its_start(frequency, start):
    periods = pd.period_range(start, periods=5, freq=frequency)
    frame = read(pd.DataFrame({"when": [*periods, None]}).to_parquet())
    assert frame["when"].cast(pl.Datetime).to_list() == [*periods.start_time, None]


def test_other_extensions_are_what_they_store(capfd):
    table = pa.Table.from_pandas(pd.DataFrame({"range": pd.interval_range(0, 1)}))
    table = table.append_column("json", pa.array(['{"a": 1}'], pa.json_()))
    table = table.append_column("flag", pa.array([1], pa.bool8()))
    assert read(arrow(table)).rows() == [('{"left": 0, "right": 1}', '{"a": 1}', True)]
    assert capfd.readouterr().err == ""


@pytest.mark.usefixtures("small_parts")
@pytest.mark.parametrize("zone", ["+05:30", "-09:45", "tzoffset(None, 19800)"])
def test_a_zone_that_polars_lacks_keeps_its_instants(tmp_path, capfd, zone):
    stamp = pa.timestamp("ms", zone)
    millis = range(0, 300_000, 1000)
    columns = {"t": pa.array(millis, stamp), "l": pa.array([[0]] * 300, pa.list_(stamp))}
    (path := tmp_path / "log.parquet").write_bytes(data := arrow(columns))
    before = dict(os.environ)
    found = scan(path)
    assert found.frame["t"].dt.epoch("ms").to_list() == list(millis)
    assert pickle.loads(pickle.dumps(found.parts[1])).load().height == 50
    assert raw_columns(data)["t"].dtype == pl.Datetime("ms", "UTC")
    assert "converted 't', 'l' to UTC" in noted(found)
    assert (capfd.readouterr().err, dict(os.environ)) == ("", before)


def test_wide_integers():
    columns = {"small": [1, 2], "id": [1, 2**100]}
    frame = pl.DataFrame(columns, dict.fromkeys(columns, pl.Int128))
    assert read(parquet(frame)).rows() == [(1, "1"), (2, str(2**100))]


TYPED = pl.DataFrame(
    {
        "zoned": pl.Series([datetime(2024, 1, 2, tzinfo=UTC)]).dt.convert_time_zone("Asia/Kolkata"),
        "money": pl.Series([Decimal("1.50")], dtype=pl.Decimal(9, 2)),
        "wait": pl.Series([timedelta(hours=30)], dtype=pl.Duration("ms")),
        "half": pl.Series([2.25], dtype=pl.Float16),
        "wide": pl.Series([2**100], dtype=pl.Int128),
        "^day.*$": [date(2024, 1, 2)],
    }
)


def folder_columns(folder):
    table = open_table(Request(open_source(folder), ReadOptions()))
    return [chunk.cells(Shortcut()).columns for chunk in table.chunks]


@pytest.mark.parametrize("files", [1, 3])
def test_stored_types_are_handed_over(tmp_path, files):
    for number in range(files):
        TYPED.write_parquet(tmp_path / f"{number}.parquet")
    expected = [(column.dtype, column[0]) for column in TYPED]
    found = [[(c.dtype, c[0]) for c in columns] for columns in folder_columns(tmp_path)]
    assert found == [expected] * files


@pytest.mark.parametrize(
    ("one", "other", "common"),
    [
        (pl.Datetime("ms", "CET"), pl.Datetime("ns", "CET"), pl.Datetime("us", "CET")),
        (pl.Datetime("ms", "CET"), pl.Datetime("ms", "EST"), pl.Datetime("us", "UTC")),
        (pl.Decimal(5, 1), pl.Decimal(9, 2), pl.Decimal(38, 2)),
        (pl.Duration("ms"), pl.Duration("ns"), pl.Duration("us")),
    ],
)
def test_files_that_differ_a_little_keep_their_kind_of_type(tmp_path, one, other, common):
    for name, dtype in ("a", one), ("b", other):
        pl.DataFrame({"x": [0]}).cast(dtype).write_parquet(tmp_path / f"{name}.parquet")
    assert [columns[0].dtype for columns in folder_columns(tmp_path)] == [common, common]


def put(folder, **parts):
    for number, path in enumerate(parts.values()):
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        pl.DataFrame({"x": [list(parts)[number]]}).write_parquet(folder / path)


def test_parts_are_known_by_their_content(tmp_path):
    put(tmp_path, a="000000_0", b="1.parquet", c="2.snappy", d="1.parquet.bak", e="_temporary/3")
    (tmp_path / "README").write_text("Readings")
    assert read_table(tmp_path)["x"].to_list() == ["a", "b", "c"]


def test_links_give_each_row_once(tmp_path):
    put(tmp_path, a="table/_y=1/0.parquet", b="elsewhere/0.parquet", c="beside/0.parquet")
    table = tmp_path / "table"
    (table / "_y=2").symlink_to(tmp_path / "elsewhere")
    (table / "_y=0").symlink_to(table / "_y=1")
    (table / "_y=1" / "up").symlink_to(tmp_path)
    assert read_table(table).rows() == [("a", 1), ("b", 2)]
    (table / "_y=3").symlink_to(tmp_path / "lost")
    with pytest.raises(InputError, match="broken link '_y=3'"):
        read_table(table)


@pytest.mark.parametrize(
    "log", ["_delta_log/0.json", ".hoodie/hoodie.properties", "metadata/v1.metadata.json"]
)
@pytest.mark.parametrize("named", ["", "table", "table/data", "table/data/y=1"])
def test_a_table_with_a_log_is_refused(tmp_path, log, named):
    put(tmp_path, old="table/data/y=1/0.parquet", new="table/data/y=1/1.parquet")
    (tmp_path / "table" / log).parent.mkdir()
    (tmp_path / "table" / log).touch()
    with pytest.raises(InputError, match=f"log, '{log.split('/')[0]}.*export its current rows"):
        read_table(tmp_path / named)
