from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from uelm import UELMRegressor
from uelm.density.points import exact
from uelm.paper import experiment, results
from uelm.paper.datasets import PARITY, REAL_SIZES, SINC, RealSet, load_datasets, parity, sinc
from uelm.paper.experiment import MATLAB, METHODS, RATES, Setup, Treatment, draw_case, solve


@pytest.fixture(scope="module")
def dataset():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(700, 6)) @ rng.normal(size=(6, 6)) + 10
    y = np.sin(X[:, 0]) + X[:, 1] + 0.1 * rng.normal(size=700)
    return RealSet("made up", 500, 150, np.column_stack([X, y]))


@pytest.fixture(scope="module")
def case(dataset):
    return draw_case(dataset, 0.5, turn=0, seed=0)


@pytest.fixture(scope="module")
def setup(case):
    return Setup.fit(case.train.X, case.train.y, np.random.default_rng(0))


def predictions(method, setup, X, cutoff=None):
    rng = np.random.default_rng(0)
    return method.predict(setup, solve(method.summarise(setup, rng), cutoff), X, rng)[:, 0]


@pytest.mark.parametrize(("name", "expectation"), [("U-ELM", "unscented"), ("CMI", "mean")])
def test_a_line_equals_the_paper_preset_with_the_same_weights(case, setup, name, expectation):
    model = UELMRegressor("paper", expectation=expectation, random_state=1)
    (member,) = model.fit(case.train.X, case.train.y)._model.ensemble.members
    alike = replace(setup, network=replace(setup.network, blocks=member.network.blocks))
    for X in case.tests.values():
        assert_allclose(predictions(METHODS[name], alike, X), model.predict(X), atol=1e-7)


@pytest.mark.parametrize("cutoff", [None, 1e-3])
def test_deletion_is_a_plain_elm_on_the_complete_rows(case, setup, cutoff):
    X, y, neurons = case.train.X, case.train.y, setup.network.blocks["smooth"].neurons

    def hidden(rows):
        Z = np.nan_to_num((rows - np.nanmean(X, axis=0)) / np.nanstd(X, axis=0))
        return expit(Z @ neurons.weights + neurons.biases)

    complete, test = ~np.isnan(X).any(axis=1), case.tests["incomplete"]
    readout = np.linalg.pinv(hidden(X[complete]), cutoff or 1e-13) @ (y[complete] - y.mean())
    found = predictions(METHODS["deletion"], setup, test, cutoff)
    assert_allclose(found, hidden(test) @ readout + y.mean(), atol=1e-6)


def test_monte_carlo_approaches_the_exact_expectation(case, setup, monkeypatch):
    monkeypatch.setattr(experiment, "MONTE_CARLO_DRAWS", 4000)
    closed_form = Treatment(lambda network, Z, rng: exact(network.source.believe(Z)))
    X, rng = case.tests["incomplete"][:40], np.random.default_rng(0)
    each_neuron = np.eye(101, 100) / setup.reader.target.scales
    sampled, wanted, filled = (
        method.predict(setup, each_neuron, X, rng)
        for method in (METHODS["Monte Carlo"], closed_form, METHODS["CMI"])
    )
    assert np.abs(sampled - wanted).max() < 0.02 < np.abs(filled - wanted).max()


def test_the_methods_agree_without_holes(dataset):
    case = draw_case(dataset, 0.0, turn=0, seed=0)
    setup = Setup.fit(case.train.X, case.train.y, np.random.default_rng(0))
    first, *others = (predictions(m, setup, case.tests["complete"]) for m in METHODS.values())
    assert_allclose(others, [first] * 3, atol=1e-8)


@pytest.mark.parametrize("rate", RATES)
def test_a_case_has_the_rate_and_one_column_that_stays(dataset, rate):
    case = draw_case(dataset, rate, turn=0, seed=0)
    train, test = np.isnan(case.train.X), np.isnan(case.tests["incomplete"])
    assert_allclose([train.any(axis=1).mean(), test.any(axis=1).mean()], rate)
    assert not np.vstack([train, test]).any(axis=0).all()
    assert not np.isnan(case.tests["complete"]).any()


def test_a_round_keeps_its_split_at_every_rate_and_its_sides_apart(dataset, case):
    same, other = draw_case(dataset, 0.1, turn=0, seed=0), draw_case(dataset, 0.5, turn=1, seed=0)
    assert_array_equal(same.truth, case.truth)
    assert same.seed == case.seed != other.seed
    assert not np.array_equal(other.truth, case.truth)
    assert not np.intersect1d(case.train.y, case.truth).size


def test_the_synthetic_functions():
    assert_allclose(sinc(np.array([0.0, 3.0]), np.array([0.0, 4.0])), [1, np.sin(5) / 5])
    assert_allclose(parity(np.array([0.25, 0.75]), np.array([0.25, 0.25])), [1, -1])
    assert load_datasets(None) == [SINC, PARITY]


@pytest.mark.parametrize("inside", ["", "paper"])
def test_the_real_sets_load_from_their_folder_or_its_parent(data_dir, inside):
    real = load_datasets(data_dir / inside)[:4]
    assert [s.values.shape for s in real] == [(4499, 9), (950, 10), (506, 14), (1030, 9)]


@pytest.mark.parametrize(
    ("rows", "message"),
    [("1,2,3\n" * 10, "has 10 rows"), ("1,2,3\n" * 4499 + "1,,3\n", "'b' must hold a number")],
    ids=["short", "holed"],
)
def test_an_unfit_file_is_named(tmp_path, rows, message):
    for name in REAL_SIZES:
        (tmp_path / f"{name}.csv").write_text("a,b,y\n" + rows)
    with pytest.raises(ValueError, match=rf"bank\.csv.*{message}"):
        load_datasets(tmp_path)


def test_averages_and_claims_on_runs_worked_by_hand():
    errors = {"deletion": [7, 8, 9], "CMI": [3.1, 4, 4.9], "U-ELM": [1, 2, 3]}
    place = {"dataset": "a", "rate": 0.1, "test_rows": "complete"}
    runs = pl.DataFrame(
        place | {"method": m, "round": r, "cutoff": c, "rmse": e * k, "scaled_rmse": e * k / 2}
        for m, by_round in errors.items()
        for r, e in enumerate(by_round)
        for c, k in ((MATLAB, 1.0), ("1e-3", 100.0))
    )
    line = results.armse(runs).filter(method="U-ELM")
    assert_allclose(line.select("armse", "armse_se", "scaled_armse").row(0), [2, 3**-0.5, 1])
    assert results.error_ratio(runs, "U-ELM", "deletion") == pytest.approx(0.25)
    assert [results.places(runs, method).item() for method in errors] == [3, 2, 1]
    assert results.clear_wins(runs, "U-ELM", "CMI") == 1
    assert results.clear_wins(runs, "CMI", "U-ELM") == 0
    assert results.clear_wins(runs.filter(round=0), "U-ELM", "CMI") is None
