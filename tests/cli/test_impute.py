import polars as pl
import pytest

pytestmark = pytest.mark.usefixtures("workspace")


def test_holes_are_filled_and_other_cells_kept(succeed):
    before = pl.read_csv("last_week.csv").drop("time")
    result = succeed("impute", "last_week.csv")
    after = result.table.drop("time")
    assert after.null_count().sum_horizontal().item() == 0
    assert all((after[column.name] == column).all() for column in before)
    assert set(after["catalyst"]) == {"cobalt", "nickel", "platinum"}
    assert f"filled {before.null_count().sum_horizontal().item()} holes" in result.err


def test_draws_are_stacked_and_differ_only_at_holes(succeed):
    holes = pl.read_csv("last_week.csv")["flow"].is_null()
    flags = ["impute", "last_week.csv", "--draws", 3]
    result = succeed(*flags)
    draws = result.table.partition_by("draw")
    assert [draw["draw"][0] for draw in draws] == [1, 2, 3]
    assert (draws[0]["flow"] != draws[1]["flow"]).equals(holes)
    assert succeed(*flags).out == result.out != succeed(*flags, "--seed", 1).out


def test_dropped_and_empty_columns_pass_through(succeed, today):
    today.with_columns(spare=None).write_csv("t.csv")
    result = succeed("impute", "t.csv", "--drop", "moisture")
    assert result.table.columns == [*today.columns, "spare"]
    assert result.table["moisture"].equals(today["moisture"])
    assert "holes remain in 'spare'" in result.warnings[-1]


def test_declared_codes_get_a_code(succeed):
    codes = pl.Series([10, 50] * 40).scatter([0, 1, 2], None)
    pl.DataFrame({"code": codes, "x": range(80)}).write_csv("t.csv")
    assert set(succeed("impute", "t.csv", "--categorical", "code").table["code"]) == {10, 50}


def test_impossible_draws_are_refused(refuse, today):
    today.with_columns(draw=1).write_csv("t.csv")
    assert "1 or more" in refuse("impute", "today.csv", "--draws", 0)
    assert "t.csv: --draws adds a column 'draw'" in refuse("impute", "t.csv", "--draws", 2)
