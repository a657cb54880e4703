import re

import polars as pl
import pytest
from numpy.random import default_rng

from uelm.paper import experiment

METHODS = ["deletion", "CMI", "U-ELM", "Monte Carlo", "balanced"]


@pytest.fixture(autouse=True)
def _one_rate(monkeypatch):
    monkeypatch.setattr(experiment, "RATES", (0.5,))


def test_without_data_the_synthetic_sets_run(tmp_path, succeed):
    folder = tmp_path / "new" / "results"
    said = succeed("reproduce", "--rounds", 2, "-o", folder)
    assert "UCI Machine Learning Repository" in said.err
    assert said.out.startswith("On the two synthetic sets together")
    armse, times = (pl.read_csv(folder / name) for name in ("armse.csv", "fit_times.csv"))
    assert armse.filter(test_rows="incomplete")["method"].to_list() == METHODS * 2
    assert (armse["armse_se"] > 0).all()
    assert times["method"].to_list() == METHODS * 2
    assert pl.read_csv(folder / "cutoffs.csv")["cutoff"].n_unique() == 5
    assert pl.read_csv(folder / "rounds.csv").height == 2 * armse.height
    assert [path.read_bytes()[:4] for path in folder.glob("figure*.png")] == [b"\x89PNG"] * 4
    sinc = armse.filter(dataset="sinc", test_rows="complete", method="balanced")
    summary = (folder / "summary.md").read_text(encoding="utf-8")
    assert f"| balanced | {sinc['scaled_armse'].item():.3f} ± " in summary


def test_balanced_is_well_below_u_elm_on_the_real_sets(data_dir, tmp_path, succeed, monkeypatch):
    # Only for the sake of timing does the experiment repeat its fits, and its first case.
    run_case, runs = experiment._run_case, {}

    def run_once(case):
        if case.seed not in runs:
            runs[case.seed] = run_case(case)
        return runs[case.seed]

    monkeypatch.setattr(experiment, "_run_case", run_once)
    monkeypatch.setattr(experiment, "_timed", lambda work, seed: (work(default_rng(seed)), 1.0))
    headline = succeed("reproduce", "--data", data_dir, "--rounds", 1, "-o", tmp_path).out
    gains = re.findall(r"([\d.]+)% below", headline)
    assert headline.startswith("On the four real sets together")
    assert [float(gain) > 15 for gain in gains] == [True, True]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--data", "absent", "-o", "out"], "absent: is not a folder"),
        (["--data", ".", "-o", "out"], "lacks stocks.csv, housing.csv, concrete.csv"),
        (["-o", "bank.csv"], "-o names a folder"),
        (["--rounds", "0", "-o", "out"], "--rounds"),
    ],
)
def test_a_mistake_is_one_line_and_writes_nothing(tmp_path, monkeypatch, refuse, flags, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bank.csv").touch()
    assert message in refuse("reproduce", *flags)
    assert [path.name for path in tmp_path.iterdir()] == ["bank.csv"]
