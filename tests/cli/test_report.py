import html

import numpy as np
import polars as pl
import pytest

from uelm import ampute
from uelm.cli import main


@pytest.fixture
def command(tmp_path):
    X = np.random.default_rng(0).normal(size=(120, 3))
    table = pl.DataFrame(X, ["a", "b", "c"], orient="row").with_columns(y=X[:, 0] + X[:, 1])
    ampute(table, 0.1, random_state=0).write_csv(tmp_path / "plant.csv")
    return ["report", tmp_path / "plant.csv", "--target", "y", "--preset", "fast"]


@pytest.mark.usefixtures("few_methods")
def test_the_page_goes_to_a_file_or_to_a_pipe(command, tmp_path, succeed):
    command += ["--folds", "2", "--max-rows", "80"]
    assert succeed(*command, "-o", tmp_path / "report.html").out == ""
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<title>Predicting y · plant.csv</title>" in page
    assert "80 × 3" in page  # noqa: RUF001
    assert "of 120 rows in the table" in page
    assert str(tmp_path) not in page
    assert html.unescape(succeed(*command).out) == html.unescape(page)


def test_a_failed_run_leaves_the_old_page(command, tmp_path, refuse):
    (old := tmp_path / "report.html").write_text("old")
    assert "too few for 100 folds" in refuse(*command, "--folds", 100, "-o", old)
    assert old.read_text() == "old"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["plant.csv", "report.html"]


def test_the_page_does_not_replace_its_input(command, refuse):
    assert "is also an input" in refuse(*command, "-o", command[1])


def test_the_page_does_not_flood_a_terminal(command, capsys, monkeypatch):
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    assert main(list(map(str, command))) == 1
    assert "-o report.html" in capsys.readouterr().err
