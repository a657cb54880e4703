"""The boosted trees, on a table of many small steps, which a small network cannot hold."""

from dataclasses import replace

import dask.array as da
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import uelm
from uelm import UELMClassifier, UELMRegressor, UELMSurvival
from uelm.training import members
from uelm.training.presets import PRESETS

ROWS = 5000
SMALL = {"preset": "fast", "n_neurons": 32, "random_state": 0}


def patches(n_rows, seed=0, missing=0.1):
    """Two columns place a row on a board of random levels. The third hints at the first."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(0, 6, (n_rows, 4))
    X[:, 2] = X[:, 0] + rng.normal(0, 0.5, n_rows)
    levels = np.random.default_rng(7).normal(size=(6, 6))[tuple(X[:, :2].astype(int).T)]
    return np.where(rng.random(X.shape) < missing, np.nan, X), levels


def noisy(levels):
    return levels + np.random.default_rng(len(levels)).normal(0, 0.3, len(levels))


def rmse(errors):
    return np.sqrt(np.mean(errors**2))


def has_trees(model):
    return [member.boost is not None for member in model._model.ensemble.members]


X, LEVELS = patches(ROWS)
Y = noisy(LEVELS)
NEW_X, NEW_LEVELS = patches(3000, seed=1)
NEW_Y = noisy(NEW_LEVELS)


@pytest.fixture(scope="module")
def model():
    model = UELMRegressor(**SMALL, n_estimators=5, n_jobs=1).fit(X, Y)
    assert all(has_trees(model))  # the fifth network holds no rows out
    return model


def quantities():
    model = UELMRegressor(**SMALL).fit(X, np.c_[Y, noisy(LEVELS**2)])
    return rmse(model.predict(NEW_X) - np.c_[NEW_LEVELS, NEW_LEVELS**2])


def counts():
    y = np.random.default_rng(0).poisson(np.exp(LEVELS))
    model = UELMRegressor(**SMALL, loss="poisson").fit(X, y)
    return rmse(model.predict(NEW_X) - np.exp(NEW_LEVELS))


def limits():
    y = np.array(["<-0.5" if value < -0.5 else value for value in Y], object)
    return rmse(UELMRegressor(**SMALL).fit(X, y).predict(NEW_X) - NEW_LEVELS)


def classes():
    model = UELMClassifier(**SMALL).fit(X, np.digitize(Y, [-1, 0]))
    return 1 - model.score(NEW_X, np.digitize(NEW_LEVELS, [-1, 0]))


def survival():
    times, ends = np.random.default_rng(0).exponential(size=(2, ROWS))
    times *= np.exp(-1.5 * LEVELS)
    model = UELMSurvival(**SMALL).fit(X, np.c_[times < 4 * ends, np.minimum(times, 4 * ends)])
    return rmse(model.predict_survival(NEW_X, [1])[:, 0] - np.exp(-np.exp(1.5 * NEW_LEVELS)))


@pytest.mark.parametrize("error", [quantities, counts, limits, classes, survival])
def test_every_kind_of_target_gains(error, monkeypatch):
    with_trees = error()
    monkeypatch.setitem(PRESETS, "fast", replace(PRESETS["fast"], most_trees=(0, 0)))
    assert with_trees < 0.9 * error()


def test_noise_a_straight_line_and_a_small_table_get_no_trees():
    complete, _ = patches(ROWS, missing=0)
    assert not any(has_trees(UELMRegressor(**SMALL).fit(X, noisy(0 * LEVELS))))
    assert not any(has_trees(UELMRegressor(**SMALL).fit(complete, noisy(complete[:, 0]))))
    assert not any(has_trees(UELMRegressor(**SMALL).fit(X[:1000], Y[:1000])))


def test_the_trees_come_in_without_a_cliff():
    sizes = 1000, 1020, 4000
    fits = [UELMRegressor(**SMALL, n_estimators=4).fit(X[:n], Y[:n]) for n in sizes]
    before, after, whole = (rmse(fit.predict(NEW_X) - NEW_Y) for fit in fits)
    assert abs(after - before) < 0.25 * (before - whole)


def test_held_out_errors_and_intervals_include_the_trees(model):
    assert model.held_out_.rmse == pytest.approx(rmse(model.predict(NEW_X) - NEW_Y), rel=0.12)
    lower, upper = model.predict_interval(NEW_X, 0.9).T
    is_covered = (lower <= NEW_Y) & (upper >= NEW_Y)
    has_hole = np.isnan(NEW_X[:, 1])
    assert 0.88 < is_covered.mean() < 0.94
    assert is_covered[has_hole].mean() > 0.84
    assert np.mean((upper - lower)[has_hole]) > 1.5 * np.mean((upper - lower)[~has_hole])


def test_noise_that_the_trees_learn_does_not_narrow_the_intervals(data_dir):
    table = pl.read_csv(data_dir / "categories" / "bike_sharing.csv")
    table = table.sample(fraction=1, shuffle=True, seed=0)
    X, y = table.drop("target"), table["target"].to_numpy()
    model = UELMRegressor(loss="poisson", random_state=0).fit(X[:6000], y[:6000])
    lower, upper = model.predict_interval(X[6000:], 0.9).T
    assert np.mean((lower <= y[6000:]) & (y[6000:] <= upper)) > 0.885


def test_trees_cannot_learn_held_out_groups_by_heart():
    rng = np.random.default_rng(0)
    groups = rng.integers(200, size=ROWS)
    traits = rng.normal(size=(200, 3))[groups] + rng.normal(0, 0.01, (ROWS, 3))
    y = rng.normal(size=200)[groups] + rng.normal(0, 0.1, ROWS)
    assert UELMRegressor(**SMALL).fit(traits, y).held_out_.rmse < 0.5
    assert UELMRegressor(**SMALL).fit(traits, y, groups=groups).held_out_.rmse > 0.8


def test_reasons_follow_the_trees(model):
    values, bases = model.explain(NEW_X[:20])
    assert_allclose(bases + values.sum(axis=1), model.predict(NEW_X[:20]), atol=1e-9)
    assert np.abs(values[:, 3]).mean() < 0.2 * np.abs(values[:, 1]).mean()
    assert model.feature_importances_[:2].min() > 4 * model.feature_importances_[3]
    worths = model.value_of_measuring([[x, np.nan, x, np.nan] for x in np.arange(0.5, 6)])
    assert worths[:, 1].mean() > 20 * worths[:, 3].mean()
    board = model.effect([[0.5, 0, 0.5, 3]], 1, grid=np.arange(0.5, 6))
    assert_allclose(board.mean, np.random.default_rng(7).normal(size=(6, 6))[0], atol=0.35)


def test_a_trend_goes_on_past_the_training_rows():
    model = UELMRegressor(**SMALL).fit(X[:, :2], Y + 2 * np.nan_to_num(X[:, 0], nan=3))
    at_edge, beyond = (model.predict([[x, z] for z in np.arange(0.5, 6)]) for x in (6, 8))
    assert model._model.ensemble.members[0].boost.network_share < 0.6
    assert np.mean(beyond - at_edge) > 3


@pytest.mark.filterwarnings("ignore:.x3")
@pytest.mark.parametrize("informative", [False, True])
def test_a_hole_tells_the_trees_nothing_unless_it_may(informative):
    rng = np.random.default_rng(0)
    is_hole = rng.random(ROWS) < 0.3
    holed = np.c_[X[:, :3], np.where(is_hole, np.nan, rng.normal(size=ROWS))]
    model = UELMRegressor(**SMALL, informative_holes=informative).fit(holed, Y + is_hole)
    seen, lost = (model.predict(np.c_[NEW_X[:, :3], np.full(3000, x)]) for x in (0.0, np.nan))
    assert all(has_trees(model))
    assert np.mean(lost - seen) == pytest.approx(float(informative), abs=0.15)


def test_threads_batches_and_files_change_no_answer(model, tmp_path):
    expected = model.predict(NEW_X)
    threaded = UELMRegressor(**SMALL, n_estimators=5, n_jobs=3).fit(X, Y)
    assert_array_equal(threaded.predict(NEW_X), expected)
    assert_allclose(model.predict(NEW_X[70:71]), expected[70:71], atol=1e-9)
    model.save(tmp_path / "model.uelm")
    assert_array_equal(uelm.load(tmp_path / "model.uelm").predict(NEW_X), expected)


def test_a_bounded_share_of_the_rows_is_the_same_in_memory_and_on_dask(monkeypatch):
    monkeypatch.setattr(members, "_MOST_BOOSTED_ROWS", 6000)
    many, levels = patches(18_000)
    in_memory = UELMRegressor(**SMALL).fit(many, noisy(levels))
    on_dask = UELMRegressor(**SMALL).fit(da.from_array(many, (5000, 4)), noisy(levels))
    assert_allclose(on_dask.predict(NEW_X), in_memory.predict(NEW_X), atol=1e-5)
    n_splits = in_memory._model.ensemble.members[0].boost.trees.columns.shape[1]
    assert 5000 < n_splits**2 < 6000  # a tree has the root of its rows' number
