import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from uelm import MixtureImputer
from uelm.cli import main


@pytest.fixture(scope="module")
def table():
    """Three visits of a random walk. The first 100 rows lack two, and the next 100 one."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(1000, 3)).cumsum(axis=1), columns=["v1", "v2", "v3"])
    table["relapsed"] = rng.integers(2, size=1000).astype(float)
    table["points"] = rng.integers(20, 80, size=1000).astype(float)
    table["site"] = rng.choice(["a", "b", "c"], 1000)
    table.loc[:99, "v3"] = table.loc[:199, "v2"] = np.nan
    table.loc[600:, ["relapsed", "points"]] = np.nan
    return table


@pytest.fixture(scope="module")
def imputer(table):
    return MixtureImputer(n_estimators=1, random_state=0).fit(table)


def change(imputer, table, delta):
    [plain], [shifted] = (imputer.sample(table, 1, delta=each) for each in (None, delta))
    return shifted.select_dtypes("number") - plain.select_dtypes("number")


def test_holes_are_shifted_by_row_and_later_ones_follow(imputer, table):
    shifts = np.linspace(1, 3, len(table))
    moved = change(imputer, table, {"v2": shifts})
    assert_allclose(moved["v2"], shifts * table["v2"].isna())
    assert_allclose(moved["v3"][:100], shifts[:100], rtol=0.15)
    assert not moved[200:].any(axis=None)


def test_earlier_holes_do_not_follow(imputer, table):
    moved = change(imputer, table, {"v3": 2})
    assert_allclose(moved["v3"][:100], 2)
    assert not moved["v2"].any()


def test_a_row_beyond_the_training_range_is_shifted_too():
    celsius = np.linspace(0, 30, 100)
    table = pd.DataFrame({"c": celsius, "f": 1.8 * celsius + 32 + np.cos(np.arange(100))})
    imputer = MixtureImputer(n_estimators=1, random_state=0).fit(table)
    hot = pd.DataFrame({"c": [45.0], "f": [np.nan]})
    assert change(imputer, hot, {"f": 2})["f"][0] == pytest.approx(2)


def test_a_small_shift_survives_rounding(imputer, table):
    moved = change(imputer, table, {"points": 0.3})["points"][600:]
    assert set(moved) == {0, 1}
    assert moved.mean() == pytest.approx(0.3, abs=0.07)
    moved = change(imputer, table, {"relapsed": 0.4})["relapsed"][600:]
    assert moved.mean() == pytest.approx(0.2, abs=0.07)


@pytest.mark.parametrize("name", ["total", "part"])
def test_an_identity_follows_whichever_column_is_shifted(table, name):
    sums = pd.DataFrame({"total": table["v1"] + table["v2"], "v1": table["v1"]})
    sums["part"] = table["v2"]
    imputer = MixtureImputer(n_estimators=1, random_state=0).fit(sums)
    assert_allclose(change(imputer, sums, {name: 2})[["total", "part"]][:200], 2, atol=1e-3)


@pytest.mark.parametrize(
    ("delta", "message"),
    [
        ({"v4": 1}, "'v4' is not a column"),
        ({"site": 1}, "'site' is a category"),
        ({"v2": [1, 2]}, "one for each row"),
        ({"v2": np.nan}, "a finite number"),
        (2.0, "maps columns to shifts"),
    ],
)
def test_a_faulty_delta_is_named(imputer, table, delta, message):
    with pytest.raises(ValueError, match=message):
        imputer.sample(table, 1, delta=delta)


def test_the_command_shifts_by_a_number_or_by_a_column(table, tmp_path, capsys):
    given = table[["v1", "v2"]].assign(shift=np.arange(len(table)) % 2 * 3)
    given.to_csv(tmp_path / "in.csv", index=False)
    command = ["impute", str(tmp_path / "in.csv"), "--drop", "shift"]

    def drawn(*flags):
        assert main([*command, "--draws", "1", "-o", str(tmp_path / "out.csv"), *flags]) == 0
        return pd.read_csv(tmp_path / "out.csv")["v2"][:200]

    plain = drawn()
    assert_allclose(drawn("--delta", "v2=-1.5") - plain, -1.5, atol=1e-3)
    assert_allclose(drawn("--delta", "v2=shift") - plain, given["shift"][:200], atol=1e-3)
    assert main([*command, "--delta", "v2=1"]) != 0
    assert "pass --draws too" in capsys.readouterr().err
