"""Words for limits, bands and lettered ids among numbers, in files and in frames."""

import io
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest

from uelm import MixtureImputer, read_table
from uelm.cli import main

AMOUNTS = [f"{n}.25" for n in range(1, 31)]
HOURS = ["5", "6", "7", "8", "9"] * 6


def csv(**columns):
    frame = pl.DataFrame(columns).with_row_index("n")
    return frame.write_csv(separator=";").encode()


def read(cells, **options):
    return read_table(io.BytesIO(csv(x=cells)), **options)["x"]


def impute_frame(cells):
    """The imputer's answer for the cells and one more, which is a hole."""
    frame = pd.DataFrame({"x": [*cells, None]})
    return MixtureImputer(n_estimators=1, random_state=0).fit_transform(frame)["x"].to_list()


@pytest.mark.parametrize(
    ("word", "limits", "limit"),
    [
        ("ND", {"ND": "<0.5"}, "<0.5"),
        ("nd", {"ND": "<= .5"}, "<=0.5"),
        ("n.d.", "N.D.=<5e-1", "<0.5"),
        ("<LOD", ["<LOD=<0.5"], "<0.5"),
        ("<=LOD", ["X=<=LOD=<=0.5"], "<=0.5"),
        ("TNTC", {"TNTC": ">300"}, ">300"),
        ("-", {"-": "<1"}, "<1"),
        ("ND", {"x=ND": "<0.1", "ND": "<0.5"}, "<0.1"),
    ],
)
def test_a_word_is_read_as_its_limit(word, limits, limit):
    assert read(["1", "2", word, "NA", "3"], limits=limits).to_list() == [
        "1",
        "2",
        limit,
        None,
        "3",
    ]


def test_a_limit_keeps_its_point_among_decimal_commas():
    column = read(["1,5", "1.200", "ND", "<0,25"], limits={"ND": "<1.125"})
    assert column.to_list() == ["1.5", "1200", "<1.125", "<0.25"]


def test_words_stay_as_they_are_among_labels():
    columns = {"state": ["SD", "ND", "-"], "wet": ["F", "T", "T"], "rain": ["1.5", "T", "ND"]}
    frame = read_table(io.BytesIO(csv(**columns)), limits={"ND": "<1", "T": "<2", "-": "<3"})
    assert frame.drop("n").rows() == [("SD", "F", "1.5"), ("ND", "T", "<2"), (None, "T", "<1")]


def test_a_word_beyond_the_sample_is_a_limit_and_no_hole(small_parts, tmp_path):
    cells = AMOUNTS * 20
    cells[5] = cells[300] = "-"
    (tmp_path / "lab.csv").write_bytes(csv(x=cells))
    column = read_table(tmp_path / "lab.csv", limits={"-": "<0.5"})["x"]
    assert column.gather([5, 300]).to_list() == ["<0.5", "<0.5"]


@pytest.mark.parametrize(
    "entry", ["ND", "ND=0.5", "=<0.5", "ND=<", "ND=<low", "ND=<0,5", "ND=<1e999", "0=<0.5"]
)
def test_a_malformed_entry_is_an_error(entry):
    with pytest.raises(ValueError, match=r"limits cannot be .* as in limits='ND=<0\.5'"):
        read(AMOUNTS, limits=entry)


def test_an_entry_for_no_column_is_an_error():
    with pytest.raises(ValueError, match="limits 'lead' is not a column"):
        read(AMOUNTS, limits={"lead=ND": "<0.5"})


@pytest.mark.parametrize("word", ["ND", "BDL", "<LOD", "T"])
@pytest.mark.parametrize(("n_numbers", "n_words"), [(30, 1), (30, 100), (4, 100)])
def test_the_advice_names_limits_and_works(word, n_numbers, n_words):
    cells = AMOUNTS[:n_numbers] + [word] * n_words
    with pytest.raises(ValueError, match="is not a number") as caught:
        read(cells)
    [advice] = re.findall("limits='(.*?)'", str(caught.value))
    assert read(cells, limits=advice).to_list() == AMOUNTS[:n_numbers] + ["<0.5"] * n_words
    with pytest.raises(ValueError, match=r"'x'.*write the cell as that limit, such as '<0\.5'"):
        impute_frame(cells)


@pytest.mark.parametrize("n_words", [5, 100])
def test_few_numbers_and_a_recurring_word_get_the_advice(tmp_path, capsys, n_words):
    cells = HOURS + ["ND"] * n_words
    (tmp_path / "lab.csv").write_bytes(csv(x=cells))
    assert main(["inspect", str(tmp_path / "lab.csv")]) == 0
    assert "the numbers in 'x' are labels (--limit, --na-values)" in capsys.readouterr().err
    with pytest.warns(UserWarning, match=r"are labels.*limits='ND=<0\.5'"):
        read(cells)
    with pytest.warns(UserWarning, match=r"are labels.*such as '<0\.5'"):
        impute_frame(cells)
    assert read(cells, limits="ND=<0.5")[-1] == "<0.5"


@pytest.mark.parametrize("form", ["ND<{}", "nd < {}", "ND (<{})", "BDL(<{})", "Not detected, <{}"])
def test_a_non_detect_may_carry_its_limit(form):
    limits = [0.001, 0.002, 0.005, 0.01, 0.02] * 8
    cells = AMOUNTS + [form.format(limit) for limit in limits]
    assert read(cells).to_list() == AMOUNTS + [f"<{limit}" for limit in limits]
    assert (np.array(impute_frame(cells)[30:-1]) < limits).all()


def test_a_non_detect_follows_its_columns_decimal_comma():
    assert read(["1,5", "ND (<0,001)"]).to_list() == ["1.5", "<0.001"]


def test_an_open_band_among_many_numbers_is_a_limit():
    cells = [*map(str, range(50, 90)), "90+", "90+"]
    assert read(cells).to_list()[-3:] == ["89", ">=90", ">=90"]
    assert min(impute_frame(cells)[-3:-1]) >= 90


@pytest.mark.parametrize(
    "cells",
    [
        [*HOURS, "<5", "<5", "10+", "10+"],
        [*HOURS, "3-4", "3-4", "10 to 12"],
        ["0", "0", "1+", "1+", "2+"],
        ["age<18", "age<65", "age>=65", "18"] * 3,
        [*map(str, range(200, 240)), "207a", "207b"] * 3,
        [*map(str, range(100, 200)), "136A"] * 3,
    ],
    ids=["hours", "ranges", "dipstick", "conditions", "subjects", "families"],
)
def test_bands_and_lettered_ids_are_labels(cells):
    column = read(cells)
    assert (column.dtype, column.to_list()) == (pl.Categorical, cells)
    *seen, filled = impute_frame(cells)
    assert seen == cells
    assert filled in cells


@pytest.mark.parametrize(
    "strays", [["12kg"] * 2, ["5k"] * 2, ["3O"] * 2, ["12A"], ["5k", "2m", "1b"], ["3-5"] * 2]
)
def test_a_unit_or_a_slip_among_amounts_is_an_error(strays):
    cells = [*map(str, range(100))] * 2 + strays
    with pytest.raises(ValueError, match=f"'{strays[0]}' is not a number"):
        read(cells)
    with pytest.raises(ValueError, match=f"'{strays[0]}' is not a usable number"):
        impute_frame(cells)
