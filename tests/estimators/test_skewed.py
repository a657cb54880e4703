"""Counts, rates and costs: the log link, bounds and quantiles."""

import copy

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import mean_gamma_deviance

import uelm
from tests.tables import hours, plant, sensors
from uelm import UELMRegressor, ampute

N_TRAIN = 3000


def fitted(X, y, weights=None, **arguments):
    return UELMRegressor("fast", random_state=0, **arguments).fit(X, y, weights)


@pytest.fixture(scope="module")
def costs():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(13_000, 4))
    y = 100 * rng.lognormal(X[:, 0] + 0.5 * X[:, 1], 0.6)
    X = ampute(X, 0.15, random_state=rng)
    return UELMRegressor(random_state=0).fit(X[:N_TRAIN], y[:N_TRAIN]), X[N_TRAIN:], y[N_TRAIN:]


def test_a_log_normal_target_gets_a_log_link_and_its_mean(costs):
    model, X, y = costs
    means, holed = model.predict(X), np.isnan(X[:, 0])
    assert model.loss_ == "gamma"
    assert means.min() > 0
    assert np.mean(y / means) == pytest.approx(1, abs=0.06)
    assert np.mean((y / means)[holed]) == pytest.approx(1, abs=0.12)
    assert model.held_out_.deviance == pytest.approx(mean_gamma_deviance(y, means), rel=0.15)


def test_its_intervals_have_equal_tails_and_hold_the_largest_rows(costs):
    model, X, y = costs
    means, (lower, upper) = model.predict(X), model.predict_interval(X).T
    assert_allclose([np.mean(y < lower), np.mean(y > upper)], 0.05, atol=0.02)
    largest = means > np.quantile(means, 0.9)
    assert 0.85 < np.mean(((lower <= y) & (y <= upper))[largest]) < 0.95
    assert lower.min() > 0
    assert np.median((upper - means) / (means - lower)) > 1.5


def test_its_quantiles_are_calibrated_in_the_order_asked_and_never_cross(costs):
    model, X, y = costs
    levels = [0.9, 0.05, 0.5, 0.25, 0.95]
    found = model.predict_quantiles(X, levels)
    assert_allclose((y[:, None] <= found).mean(axis=0), levels, atol=0.03)
    assert_allclose(found[:, [1, 4]], model.predict_interval(X))
    assert (np.diff(model.predict_quantiles(X[:500], np.arange(1, 100) / 100)) >= 0).all()


def test_a_log_link_survives_its_file_and_its_explanations_add_up(costs, tmp_path):
    model, X, _ = costs
    model.save(tmp_path / "m.uelm")
    loaded = uelm.load(tmp_path / "m.uelm")
    assert (loaded.predict_quantiles(X[:50]) == model.predict_quantiles(X[:50])).all()
    values, bases = loaded.explain(X[:5])
    assert_allclose(bases + values.sum(axis=1), model.predict(X[:5]), rtol=1e-5)


def test_only_a_loss_that_was_asked_for_refuses_a_later_label(costs):
    model, X, y = costs
    later = np.r_[0, -5, y[2:500]]
    renewed = copy.copy(model).recalibrate(X[:500], later)
    assert np.isfinite(renewed.held_out_.deviance)
    assert np.median(renewed.predict_interval(X) / model.predict_interval(X)) == pytest.approx(
        1, abs=0.1
    )
    with pytest.raises(ValueError, match="gamma needs targets above 0"):
        fitted(X[500:900], y[500:900], loss="gamma").recalibrate(X[:500], later)


def test_dask_gives_the_same_log_link_and_quantiles(costs):
    _, X, y = costs
    parts = da.from_array(X, chunks=(3000, -1))
    spread, whole = fitted(parts, da.from_array(y, chunks=3000)), fitted(X, y)
    assert spread.loss_ == whole.loss_ == "gamma"
    found = spread.predict_quantiles(parts[:50]).compute()
    assert_allclose(found, whole.predict_quantiles(X[:50]), rtol=1e-3)


@pytest.mark.parametrize("levels", [[0.0], [0.5, 1.0], [], [[0.5]], ["a"], [np.nan], 5])
def test_levels_that_are_no_probabilities_are_refused(costs, levels):
    with pytest.raises(ValueError, match="quantiles must lie between 0 and 1"):
        costs[0].predict_quantiles(costs[1][:2], levels)


def test_several_targets_have_quantiles_and_bounds_each():
    X, y = sensors(np.random.default_rng(0))
    model = fitted(X, np.column_stack([y, -y]).clip(-1, 1), bounds=[(-1, 1), (None, 5)])
    found = model.predict_quantiles(X, [0.05, 0.95])
    assert found.shape == (len(X), 2, 2)
    assert found[..., 0].max() == 1 < found[..., 1].max()


def test_a_skewed_target_with_even_noise_keeps_the_squared_error():
    rng = np.random.default_rng(0)
    X = rng.exponential(size=(1500, 2))
    assert fitted(X, 3 + 4 * X.sum(axis=1) + rng.uniform(-1, 1, 1500)).loss_ == "squared_error"


@pytest.mark.parametrize("seed", range(6))
def test_a_few_huge_costs_do_not_outvote_a_much_lower_deviance(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(2000, 2))
    assert fitted(X, rng.lognormal(X[:, 0], 0.6)).loss_ != "squared_error"


def test_a_rate_is_weighted_by_its_exposure():
    rng = np.random.default_rng(0)
    X, years = rng.normal(size=(6000, 2)), rng.choice([0.02, 4.0], 6000)
    rates = np.exp(0.6 * X[:, 0] - 1)
    y = rng.poisson(rates * years) / years
    errors = [
        np.abs(np.log(fitted(X, y, weights, loss="poisson").predict(X) / rates)).mean()
        for weights in (years, None)
    ]
    assert errors[0] < min(0.08, errors[1])


def test_the_quantiles_of_counts_are_counts():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 2))
    y = rng.poisson(np.exp(0.3 * X[:, 0] - 2))
    upper = fitted(X[:N_TRAIN], y[:N_TRAIN], loss="poisson").predict_quantiles(X[N_TRAIN:], 0.95)
    assert (upper == upper.round()).all()
    assert np.mean(y[N_TRAIN:] > upper[:, 0]) < 0.05
    assert np.median(upper) == 1


def test_a_log_with_a_log_link_follows_its_labels():
    rng = np.random.default_rng(0)
    X, y = plant(rng, 1500)
    y = np.exp(0.5 * y) * np.where(X["time"] < hours(1500)[1000], 1, 2)
    model = fitted(X[:1000], y[:1000], loss="gamma", time="time")
    before = np.mean(y[1400:1420] / model.predict(X[1000:1420])[400:])
    model.update(X[1000:1400], y[1000:1400])
    assert before > 1.7
    assert np.mean(y[1400:1420] / model.predict(X[1400:1420])) == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize(
    ("arguments", "y", "message"),
    [
        ({"loss": "poisson"}, [1, 2, -3, 4], "poisson needs targets of 0 or more, unlike -3"),
        ({"loss": "gamma"}, [1, 2, 0, 4], "for zeros, pass loss='poisson'"),
        ({"loss": "poisson"}, [0, 0, 0, 0], "not always 0"),
        ({"loss": "gamma"}, [[1, 2]] * 4, "takes one target"),
        ({"bounds": (0, 3)}, [1, 2, 0, 4], "bounds excludes 4"),
        ({"bounds": (5, 0)}, [1, 2, 0, 4], "a low end and a higher one"),
        ({"bounds": (0, "a")}, [1, 2, 0, 4], "a low end and a higher one"),
        ({"bounds": (0, 5, 9)}, [1, 2, 0, 4], "a low end and a higher one"),
    ],
)
def test_a_target_that_does_not_suit_is_refused(arguments, y, message):
    with pytest.raises(ValueError, match=message):
        fitted(np.arange(4.0)[:, None], y, **arguments)


def test_a_ceiling_is_kept_where_the_targets_pile_up_or_where_it_is_given():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(800, 1))
    y, far = 100 * X[:, 0] + rng.normal(size=800), [[1.25]]

    def highest(y, **arguments):
        return fitted(X, y, **arguments).predict_interval(far).max()

    assert highest(y) > 110
    assert highest(y, bounds=(None, 105)) == 105
    assert highest(np.minimum(y, 90)) == 90


def test_a_link_that_the_fit_chose_predicts_no_more_than_the_greatest_target():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 2))
    y = np.exp(X.sum(axis=1) / 2) * rng.gamma(10, size=2000)
    chosen = UELMRegressor("fast", random_state=0).fit(X, y)
    asked = UELMRegressor("fast", loss=chosen.loss_, random_state=0).fit(X, y)
    assert chosen.loss_ == "gamma"
    assert chosen.predict([[4.5, 4.5]]) <= y.max() * (1 + 1e-9) < asked.predict([[4.5, 4.5]])
