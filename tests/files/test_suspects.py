"""Values that read well but may mislead, and column names that are misspelt."""

import io
import json

import polars as pl
import pytest

from tests.files.conftest import read, refused
from uelm import MixtureImputer, read_table
from uelm.cli import main


@pytest.fixture
def inspect(tmp_path, capsys):
    """What `uelm inspect --json` finds in a file of these columns."""

    def inspect(columns):
        path = tmp_path / "table.csv"
        pl.DataFrame(columns).write_csv(path)
        assert main(["inspect", str(path), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return inspect


@pytest.mark.parametrize(
    ("values", "suspects"),
    [
        ([5, 80, 1200, -200], ["-200"]),
        ([-5.5, 20.0, -999.0, 9999.0, 3.0], ["-999", "9999"]),
        ([1, 2, 5, 99], ["99"]),
        ([*range(20), -1, -1], ["-1"]),
        ([-1, 0, 1, -1], []),
        ([18, 60, 99], []),
        ([-200, -150, 300], []),
        ([999, 999], []),
    ],
)
def test_sentinels(inspect, values, suspects):
    assert inspect({"x": values})["suspected_sentinels"] == {text: ["x"] for text in suspects}


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        ([*range(1, 16), 77, 99], ["77", "99"]),
        ([1, 2, 3, 4, -1, -1], ["-1"]),
        ([1, 2, 3, 4, 5, 97, 98, 99], ["97", "98", "99"]),
        ([*range(18, 99), 998, 999], ["998", "999"]),
        ([0, 1, 2, -9, -8, -8], ["-9", "-8"]),
        ([*range(18, 100)], []),
        ([*range(-9, 10)] * 2, []),
        ([-2, -1, 1, 2] * 2, []),
        ([-1, 0, 1, 2, 3] * 2, []),
        ([0, 1, 2, 5, 30, 77], []),
    ],
)
def test_survey_codes_draw_a_warning(recwarn, values, codes):
    frame = pl.DataFrame({"answer": values})
    expected = [f"{code} may stand for a missing value in 'answer'" for code in codes]
    read_table(io.BytesIO(frame.write_csv().encode()))
    MixtureImputer(n_estimators=1).fit(frame)
    problems = [warning.message.problem for warning in recwarn]
    assert [problem for problem in problems if "may stand" in problem] == expected * 2


def test_ids(inspect):
    rows = range(30)
    columns = {
        "row": rows,
        "PatientID": [n * n for n in rows],
        "name": [f"p{n}" for n in rows],
        "paid": [n * n for n in rows],
        "site_id": [n % 3 for n in rows],
    }
    assert inspect(columns)["suspected_ids"] == ["row", "PatientID", "name"]


def test_read_table_warns():
    text = b"x,site\n1,North\n2,north.\n-999,South\n"
    with pytest.warns(UserWarning, match="na_values=-999|different labels") as caught:
        read_table(io.BytesIO(text))
    assert len(caught) == 2


def test_dates_saved_as_counts_of_days_are_suspected(parse):
    (warning,) = parse("date,pay\n45306,45306\n45325,45325\n").warnings
    assert "'date' seems to hold a spreadsheet's counts of days" in str(warning)


def test_read_table_leaves_out_dropped_columns():
    frame = read_table(io.BytesIO(b"a,b\n1,2\n2,<3\n-9,4\n"), drop="B", na_values=-9)
    assert frame.to_dict(as_series=False) == {"a": [1, 2, None]}


def test_column_names_resolve():
    assert read("A,a\n1,2\n", drop="a").columns == ["A"]
    with refused(r"drop 'yeild'.*did you mean 'yield'"):
        read("rain,yield\n1,2\n", drop="yeild")
    with refused("the columns are 'rain'"):
        read("rain\n1\n", drop="zzz")
    with refused("could be 'Ab', 'AB'"):
        read("Ab,AB\n1,2\n", drop="ab")
