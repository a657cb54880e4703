import numpy as np
import polars as pl
import pytest

from uelm import ampute

METHODS = ["fast", "HistGradientBoosting", "mean-filling", "deletion", "constant"]
QUICK = ["--preset", "fast", "--folds", "2"]


@pytest.fixture(scope="module")
def visits(tmp_path_factory):
    """Each patient has an offset that a model can learn only from the same patient's rows."""
    rng, patient = np.random.default_rng(0), np.arange(240) % 12
    x, offset = rng.normal(size=(2, 240)), 5 * rng.normal(size=12)
    inputs = pl.DataFrame({"a": x[0], "b": x[1], "ward": [f"ward {p}" for p in patient]})
    table = ampute(inputs, 0.1, random_state=0).with_columns(
        patient=patient, day=np.arange(240), y=x[0] + offset[patient], z=x[1]
    )
    path = tmp_path_factory.mktemp("evaluate") / "visits.csv"
    table.write_csv(path)
    return path


@pytest.fixture
def scores(visits, succeed):
    def run(*flags):
        return succeed("evaluate", visits, *QUICK, "-o", "-", *flags).table.filter(holes="all")

    return run


def test_the_table_has_every_method_overall_and_by_holes(visits, succeed):
    lines = succeed("evaluate", visits, "--target", "y", "--folds", 2).out.splitlines()
    assert lines[0] == "y: 240 unseen rows in 2 random folds"
    assert lines[2].split() == ["method", "RMSE", "against", "balanced", "MAE"]
    assert [line.split()[0] for line in lines[3:10]] == ["balanced", "fast", "paper", *METHODS[1:]]
    assert lines[11].split()[:3] == ["RMSE", "0", "missing"]
    assert "mean-filling: the fast preset, with missing values filled beforehand" in lines


@pytest.mark.usefixtures("few_methods")
def test_groups_take_away_what_leaks_between_a_patients_rows(scores):
    leaky, honest = (scores("--target", "y", flag, "patient") for flag in ("--drop", "--group"))
    assert honest["error"][0] > 2 * leaky["error"][0]


@pytest.mark.usefixtures("few_methods")
def test_time_tests_the_later_rows_only(scores):
    assert scores("--target", "z", "--time", "day")["rows"].unique().to_list() == [160]


def test_several_targets_weights_and_the_seed(scores):
    flags = "--target", "y", "--target", "z", "--weight", "day"
    first = scores(*flags)
    assert first["target"].unique(maintain_order=True).to_list() == ["y", "z"]
    assert first["rows"][0] == 239  # day 0 weighs nothing
    assert first.equals(scores(*flags))
    assert not first.equals(scores(*flags, "--seed", "1"))


def test_classes_are_written_to_a_file_from_a_sample(visits, tmp_path, succeed):
    output = tmp_path / "scores.parquet"
    said = succeed("evaluate", visits, *QUICK, "--target", "ward", "--max-rows", 150, "-o", output)
    written = pl.read_parquet(output).filter(holes="all")
    assert written["method"].to_list() == METHODS * 5
    metrics = ["log_loss", "error_rate", "brier", "auc", "average_precision"]
    assert written["metric"].unique(maintain_order=True).to_list() == metrics
    assert written["rows"][0] == 150
    assert said.out == ""
    assert "using a random 150 of" in said.err


def test_deletion_without_a_complete_row_is_reported(tmp_path, succeed):
    path = tmp_path / "holed.csv"
    path.write_text("a,b,y\n" + "".join(f"{i},,{i}\n,{i},{i}\n" for i in range(30)))
    said = succeed("evaluate", path, "--target", "y", *QUICK)
    assert "deletion: could not run (no training row is complete)" in said.out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--folds", "1"], "--folds"),
        (["--folds", "200"], "visits.csv: 240 rows are too few for 200 folds"),
        (["--folds", "13", "--group", "patient"], "Too few groups (12)"),
        (["--weight", "z"], "data row"),
        (["-o", "scores.pdf"], "end the name in .csv"),
    ],
)
def test_a_mistake_is_one_line(visits, refuse, flags, message):
    assert message in refuse("evaluate", visits, "--target", "y", *flags)
