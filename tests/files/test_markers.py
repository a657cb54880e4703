"""Cells such as NA among labels: labels where the format has nulls, and else holes with a note."""

import io
from pathlib import Path

import pandas as pd
import polars as pl
import pytest

from uelm import MixtureImputer, read_table
from uelm.cli import main

REGIONS = ["NA", "EMEA", "APAC", "APAC"] * 10
SALES = pl.DataFrame({"region": [*REGIONS, None], "sales": range(41)})


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "write",
    [
        SALES.write_parquet,
        SALES.cast({"region": pl.Categorical}).write_parquet,
        SALES.write_ndjson,
    ],
    ids=["Parquet", "typed", "JSON"],
)
def test_impute_keeps_a_label_where_the_format_has_nulls(write):
    write("sales")
    assert main(["impute", "sales", "-o", "out.parquet"]) == 0
    *seen, filled = pl.read_parquet("out.parquet")["region"]
    assert seen == REGIONS
    assert filled in REGIONS


def test_a_frames_typed_category_keeps_it():
    frame = pd.DataFrame(SALES.to_dict(as_series=False)).astype({"region": "category"})
    filled = MixtureImputer(random_state=0).fit_transform(frame)
    assert filled["region"].to_list()[:-1] == REGIONS


def test_a_saved_imputer_keeps_one_that_it_never_saw():
    SALES.filter(pl.col("region") != "NA").write_parquet("first.parquet")
    SALES.write_parquet("later.parquet")
    assert main(["impute", "first.parquet", "--save", "i.uelm"]) == 0
    assert main(["impute", "later.parquet", "--imputer", "i.uelm", "-o", "out.parquet"]) == 0
    assert pl.read_parquet("out.parquet")["region"].to_list()[:-1] == REGIONS


def test_one_beyond_the_sample_is_a_label(small_parts):
    regions = ["EMEA", "APAC"] * 200
    regions[200] = "N/A"
    pl.DataFrame({"region": regions}).write_parquet("sales.parquet")
    assert read_table("sales.parquet")["region"].to_list() == regions


def test_among_numbers_or_when_named_it_is_a_hole():
    pl.DataFrame({"x": ["1.5", "NA"], "region": ["EMEA", "NA"]}).write_parquet("sales.parquet")
    assert read_table("sales.parquet").row(1) == (None, "NA")
    assert read_table("sales.parquet", na_values="NA").row(1) == (None, None)


def test_pythons_bare_nan_in_json_is_a_hole():
    frame = read_table(io.BytesIO(b'{"region": "EMEA"}\n{"region": NaN}\n'))
    assert frame["region"].to_list() == ["EMEA", None]


def test_text_gets_one_note_with_the_count(capsys):
    Path("sales.csv").write_text("region,site,x\nNA,?,NA\nEMEA,north,1\nNA,,2\nAPAC,south,3\n")
    assert main(["inspect", "sales.csv"]) == 0
    note = "took 'NA', '?' for missing values in 3 cells of 'region', 'site' (--not-na)"
    assert note in capsys.readouterr().err
    assert main(["inspect", "sales.csv", "--not-na", "region=NA", "--na-values", "?"]) == 0
    assert "--not-na" not in capsys.readouterr().err
