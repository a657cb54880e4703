"""``uelm fit`` and ``uelm predict`` with ``--scheduler``."""

import socket
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import uelm
from benchmarks.synthetic import table
from uelm.cli import main
from uelm.engine import cluster as cluster_module
from uelm.files import limits

N_ROWS = 20_000
FIT = ("--target", "y", "--preset", "fast")


def run(*arguments):
    return main(list(map(str, arguments)))


@pytest.fixture(scope="module")
def frame():
    X, y = table(N_ROWS, 3)
    site = np.random.default_rng(0).choice(["north", "south", "east"], N_ROWS)
    rows = pl.DataFrame(X, list("abc"), orient="row").fill_nan(None)
    return rows.with_columns(site=site, y=y).sort("y")


@pytest.fixture(autouse=True)
def _files_in_a_folder_that_is_not_the_workers(frame, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(limits, "PART_BYTES", 2**18)
    frame.write_csv("rows.csv")
    Path("rows").mkdir()
    for number, part in enumerate(frame.iter_slices(7000)):
        part.write_parquet(f"rows/part-{number}.parquet")


@pytest.fixture
def on_cluster(cluster):
    return "--scheduler", cluster.scheduler_address


@pytest.fixture(scope="module")
def model_path(frame, tmp_path_factory):
    path = tmp_path_factory.mktemp("threads") / "model.uelm"
    uelm.UELMRegressor("fast", random_state=0).fit(frame.drop("y"), frame["y"]).save(path)
    return path


@pytest.mark.parametrize("source", ["rows.csv", "rows"])
def test_a_cluster_gives_the_predictions_of_threads(source, frame, model_path, on_cluster):
    assert run("fit", source, *FIT, "-o", "model.uelm", *on_cluster) == 0
    assert run("predict", "model.uelm", source, "-o", "out.parquet", *on_cluster) == 0
    written = pl.read_parquet("out.parquet")
    assert_allclose(written["y"].cast(float), frame["y"])
    assert_allclose(
        written["prediction"], uelm.load(model_path).predict(frame.drop("y")), atol=1e-6
    )


def assert_both_commands_fail(source, model_path, options, message, capsys):
    before = set(Path().iterdir())
    for command in (
        ("fit", source, *FIT, "-o", "model.uelm"),
        ("predict", model_path, source, "-o", "out.csv"),
    ):
        assert run(*command, *options) != 0
        errors = capsys.readouterr().err
        assert message in errors
        assert "Traceback" not in errors
        assert set(Path().iterdir()) == before


def test_a_bad_part_file_is_named_and_nothing_is_written(model_path, on_cluster, capsys):
    last = Path("rows/part-2.parquet")
    last.write_bytes(last.read_bytes()[:-100])
    assert_both_commands_fail("rows", model_path, on_cluster, "part-2.parquet", capsys)


def test_a_bad_row_on_a_worker_is_placed_and_nothing_is_written(model_path, on_cluster, capsys):
    with Path("rows.csv").open("a") as file:
        file.write("1,2,3,north,4,5,6\n")
    assert_both_commands_fail("rows.csv", model_path, on_cluster, str(N_ROWS + 2), capsys)


def test_an_unreachable_scheduler_is_named_and_nothing_is_written(model_path, monkeypatch, capsys):
    monkeypatch.setattr(cluster_module, "CONNECT_SECONDS", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        assert_both_commands_fail("rows", model_path, ("--scheduler", address), address, capsys)
