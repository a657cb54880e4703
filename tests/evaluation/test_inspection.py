import json

import numpy as np
import polars as pl
import pytest
from scipy import stats

from uelm.cli import main
from uelm.evaluation import inspection
from uelm.files.reading import scan


@pytest.fixture
def inspect(capsys):
    """What `uelm inspect` finds in a file."""

    def inspect(path, *flags):
        assert main(["inspect", str(path), "--json", *flags]) == 0
        return json.loads(capsys.readouterr().out)

    return inspect


@pytest.fixture
def little_test(inspect, tmp_path):
    """Little's test on an array, as the command reports it."""

    def little_test(X):
        pl.DataFrame(X, orient="row", nan_to_null=True).write_parquet(tmp_path / "t.parquet")
        return inspect(tmp_path / "t.parquet")["little"]

    return little_test


def correlated(n_rows, rng):
    return rng.normal(size=(n_rows, 1)) + rng.normal(size=(n_rows, 3))


def test_holes_and_patterns_are_counted(inspect, tmp_path):
    (tmp_path / "t.csv").write_bytes(b"a,b,c,note\n1,,x,\n2,,x,\n3,5,y,\n,,,z\n4,,y,\n5,6,x,\n")
    found = inspect(tmp_path / "t.csv", "--drop", "note")
    columns = [(column["name"], column["kind"], column["missing"]) for column in found["columns"]]
    assert columns == [("a", "number", 1), ("b", "number", 4), ("c", "category", 1)]
    assert (found["rows"], found["missing_cells"], found["complete_rows"]) == (6, 6, 2)
    patterns = [(pattern["missing"], pattern["rows"]) for pattern in found["patterns"]]
    assert patterns == [(["b"], 3), ([], 2), (["a", "b", "c"], 1)]


def test_counts_cover_every_part(inspect, tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    X = np.where(rng.random((3000, 3)) < [0.1, 0.3, 0.6], np.nan, correlated(3000, rng))
    pl.DataFrame(X, schema=list("abc")).write_csv(tmp_path / "t.csv")
    whole = inspect(tmp_path / "t.csv")
    monkeypatch.setattr("uelm.files.limits.PART_BYTES", 2**13)
    assert len(scan(tmp_path / "t.csv").parts) > 5
    cut = inspect(tmp_path / "t.csv")
    assert [column["missing"] for column in cut["columns"]] == np.isnan(X).sum(axis=0).tolist()
    assert cut["patterns"] == whole["patterns"]


def test_little_with_holes_in_one_column_is_an_analysis_of_variance(little_test):
    """Then d² = n r², where r is the correlation of the full column with being missing."""
    rng = np.random.default_rng(0)
    X = correlated(200, rng)[:, :2]
    missing = X[:, 0] + 3 * rng.normal(size=200) > 1
    X[missing, 1] = np.nan
    expected = 200 * np.corrcoef(X[:, 0], missing)[0, 1] ** 2
    test = little_test(X)
    assert test["statistic"] == pytest.approx(expected, rel=1e-4)
    assert test["degrees_of_freedom"] == 1
    assert test["p_value"] == pytest.approx(stats.chi2.sf(expected, 1), rel=1e-3)


def test_little_gives_uniform_p_values_for_random_holes():
    """The routine is called directly, as 200 runs of the command would take too long."""
    rng = np.random.default_rng(0)
    tables = (
        np.where(rng.random((300, 3)) < 0.2, np.nan, correlated(300, rng)) for _ in range(200)
    )
    assert (
        stats.kstest([inspection.little_test(X).p_value for X in tables], "uniform").pvalue > 0.01
    )


def test_little_ignores_units_and_columns_that_say_nothing(little_test):
    rng = np.random.default_rng(0)
    X = np.where(rng.random((300, 3)) < 0.2, np.nan, correlated(300, rng))
    padded = np.column_stack([X * [1e200, 1e-9, 1], np.full(300, np.nan), np.full(300, 5.0)])
    assert little_test(padded)["statistic"] == pytest.approx(little_test(X)["statistic"])


def test_little_survives_a_column_that_follows_from_another(little_test):
    rng = np.random.default_rng(0)
    celsius = correlated(300, rng)
    X = np.column_stack([celsius, 1.8 * celsius[:, 0] + 32])
    assert 0.01 < little_test(np.where(rng.random(X.shape) < 0.1, np.nan, X))["p_value"] <= 1


@pytest.mark.parametrize(
    "X",
    [np.eye(4)[:, :2], [[1], [np.nan], [3]], [[1, 2, 3], [2, 1, 4], [0, np.nan, 1]], [[1, np.nan]]],
    ids=["no holes", "one column", "too few rows", "one row"],
)
def test_little_may_not_apply(little_test, X):
    assert little_test(np.array(X, dtype=float)) is None
