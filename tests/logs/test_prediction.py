"""The regressor and the classifier on logs."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import TimeSeriesSplit

import uelm
from tests.tables import hours, plant, rmse, wandering
from uelm import UELMClassifier, UELMRegressor
from uelm.cli import main
from uelm.logs import rows as log_rows

N = 1000  # rows to learn from


def fit(X, y, **arguments):
    return UELMRegressor(**{"preset": "fast", "time": "time", "random_state": 0, **arguments}).fit(
        X, y
    )


@pytest.fixture(scope="module")
def log():
    return plant(np.random.default_rng(0), delay=7)


@pytest.fixture(scope="module")
def model(log):
    return fit(log[0][:N], log[1][:N])


@pytest.fixture
def history_of(tmp_path, capsys):
    """What `uelm inspect` tells of a model's past."""

    def history_of(model):
        model.save(tmp_path / "inspected.uelm")
        assert main(["inspect", str(tmp_path / "inspected.uelm"), "--json"]) == 0
        return json.loads(capsys.readouterr().out)["history"]

    return history_of


def test_a_delay_is_found(log, model, history_of):
    X, y = log
    by_rows = fit(X[:N], y[:N], time=None)
    assert rmse(model.predict(X[N:]), y[N:]) < 0.3 < 0.8 < rmse(by_rows.predict(X[N:]), y[N:])
    delayed = {entry["column"] for entry in history_of(model)["inputs"] if entry["delay"] == 7}
    assert delayed & {"c", "d"}


def test_a_slow_average_is_found():
    X, _ = plant(np.random.default_rng(1), holes=0)
    y = X["c"].ewm(alpha=1 / 30).mean()
    assert rmse(fit(X[:N], y[:N]).predict(X[N:]), y[N:]) < 0.3 * y.std()


def test_history_that_does_not_help_is_left_out(history_of):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(N, 4)), columns=list("abcd")).assign(time=hours(N))
    y = X["a"] * X["b"] + X["c"] + rng.normal(0, 0.3, N)
    assert history_of(fit(X, y))["inputs"] == []


def test_no_later_row_changes_an_answer(log, model):
    X = log[0][N:]
    for count in 1, 70, 200:
        assert_allclose(
            model.predict_interval(X[:count]), model.predict_interval(X)[:count], atol=1e-5
        )


def test_a_training_row_is_answered_without_the_rows_after_it(log):
    X, y = log
    early = fit(X[:600], y[:600])
    before = early.predict(X[550:600])
    assert_allclose(early.update(X[600:N], y[600:N]).predict(X[550:600]), before, atol=1e-9)


def test_questions_change_no_state(log, model):
    X = log[0][N : N + 20]
    before = model.predict_interval(X)
    model.predict(log[0][N:]), model.check(X), model.explain(X), model.value_of_measuring(X)
    assert_array_equal(model.predict_interval(X), before)


def test_rows_may_come_in_any_order(log, model):
    (X, y), rng = log, np.random.default_rng(0)
    train, test = rng.permutation(N), rng.permutation(len(X) - N)
    shuffled = fit(X.iloc[train], y[train]).predict(X[N:].iloc[test])
    assert_allclose(shuffled, model.predict(X[N:])[test], atol=1e-4)


def test_intervals_widen_as_an_outage_lasts():
    X, y = plant(np.random.default_rng(0), holes=0.3)
    later = X[N : N + 80].fillna(0.0)
    later.loc[N + 20 :, ["a", "b"]] = np.nan
    deviations = fit(X[:N], y[:N], preset="balanced").predict(later, return_std=True)[1]
    assert deviations[:20].mean() < deviations[22:30].mean() < 0.85 * deviations[60:].mean()


def test_explanations_add_up(log, model):
    why = model.explain(X := log[0][N : N + 10])
    assert_allclose(why.base_values + why.values.sum(axis=1), model.predict(X), atol=1e-6)


def test_a_saved_or_pickled_model_remembers(log, model, tmp_path):
    model.save(tmp_path / "m.uelm")
    for copy in uelm.load(tmp_path / "m.uelm"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(copy.predict_interval(log[0][N:]), model.predict_interval(log[0][N:]))
        assert copy.time == "time"


def test_a_target_may_be_mostly_missing(log):
    X, y = log
    sparse = np.where(np.arange(N) % 6, np.nan, y[:N])
    assert rmse(fit(X[:N], sparse).predict(X[N:]), y[N:]) < 0.55


def test_columns_may_be_sampled_at_different_rates():
    X, _ = plant(np.random.default_rng(0), holes=0)
    y, X = X["a"], X[["time", "c"]].assign(a=X["a"].mask(X.index % 4 > 0))
    both = [rmse(fit(X[:N], y[:N], time=time).predict(X[N:]), y[N:]) for time in ("time", None)]
    assert both[0] < 0.55 * both[1]


@pytest.mark.parametrize("clock", ["absent rows", "uneven", "a long pause", "repeated", "numbers"])
def test_real_clocks(log, clock):
    (X, y), rng = log, np.random.default_rng(0)
    rows, times = np.arange(len(X)), X["time"]
    if clock == "absent rows":
        rows = rows[rng.random(len(X)) > 0.1]
    elif clock == "uneven":
        times = times + pd.to_timedelta(rng.integers(-300, 300, len(X)), "s")
    elif clock == "a long pause":
        times = times + pd.to_timedelta((rows > 500) * 3000, "D")
    elif clock == "repeated":
        rows = np.sort(np.r_[rows, rows[::5]])
    else:
        times = 0.25 * rows
    X, y = X.assign(time=times).iloc[rows], y[rows]
    assert rmse(fit(X[:-400], y[:-400]).predict(X[-400:]), y[-400:]) < 0.45


def test_parallel_logs_without_a_series_draw_a_warning(log):
    X, y = log[0][:300].assign(time=hours(100).repeat(3)), log[1][:300]
    for call in lambda: fit(X, y), lambda: uelm.MixtureImputer(time="time").fit(X):
        with pytest.warns(UserWarning, match="300 rows have only 100 different times.*series"):
            call()


def test_a_change_of_the_clocks_is_no_gap_and_no_repeat(log, history_of):
    X, y = log
    utc = pd.Series(hours(len(X), "2024-09-10")).dt.tz_localize("UTC")
    local = X.assign(time=utc.dt.tz_convert("Europe/Berlin"))
    model = fit(local[:N], y[:N])
    assert_allclose(model.predict(local[N:]), model.predict(X.assign(time=utc)[N:]))
    assert np.abs(model.predict(local[N:]) - y[N:])[125:145].mean() < 0.3
    history = history_of(model.update(local[N:]))
    assert (history["step"], history["remembered_rows"]) == (3600, len(X) - N + 1)
    # In UTC the rows are an hour apart, and each of them is one that the model already has.
    assert history_of(model.update(X.assign(time=utc))) == history


def test_a_date_and_a_time_of_day_make_one_clock(log):
    X, y = log
    apart = X.assign(time=X["time"].dt.date, hour=X["time"].dt.time)
    assert rmse(fit(apart[:N], y[:N]).predict(apart[N:]), y[N:]) < 0.3


def test_a_series_first_seen_at_prediction():
    rng = np.random.default_rng(0)
    logs = [plant(rng, 40, delay=2) for _ in range(80)]
    X = pd.concat([inputs.assign(unit=k, time=np.arange(40)) for k, (inputs, _) in enumerate(logs)])
    y = np.concatenate([target for _, target in logs])
    model, settled = fit(X[:2400], y[:2400], series="unit"), X["time"][2400:] > 2
    assert rmse(model.predict(X[2400:])[settled], y[2400:][settled]) < 0.4
    assert_allclose(model.predict(X[-40:]), model.predict(X[2400:])[-40:], atol=1e-5)


def test_a_series_draws_on_those_beside_it():
    rng, n = np.random.default_rng(0), 600
    weather = wandering(rng, n, 6).repeat(3)
    X = pd.DataFrame({"time": hours(n).repeat(3), "site": np.tile(list("xyz"), n)})
    X["a"] = np.where(
        wandering(rng, (n, 3), 20).ravel() > 0.8, np.nan, weather + rng.normal(0, 0.1, 3 * n)
    )
    model = fit(X[:1200], weather[:1200], series="site")
    later = X[1200:].assign(a=np.where(X["site"] == "x", np.nan, weather)[1200:])
    assert rmse(model.predict(later)[::3], weather[1200::3]) < 0.35


def test_an_angle_wraps_round(tmp_path):
    wind = np.random.default_rng(0).uniform(0, 360, (500, 1))
    model = UELMRegressor("fast", periods={0: 360}).fit(wind, np.cos(np.radians(wind[:, 0])))
    model.save(tmp_path / "m.uelm")
    assert_allclose(uelm.load(tmp_path / "m.uelm").predict([[0], [360], [-720]]), 1, atol=0.05)


def test_classes_with_few_labels(log):
    X, y = log
    labels = np.where(np.arange(len(y)) % 2, None, np.where(y > 0, "high", "low"))
    model = UELMClassifier("fast", time="time", random_state=0).fit(X[:N], labels[:N])
    assert np.mean(model.predict(X[N:]) == np.where(y[N:] > 0, "high", "low")) > 0.85


@pytest.mark.parametrize("arguments", [{"preset": "paper"}, {"cv": TimeSeriesSplit(2)}, {"cv": 3}])
def test_other_arguments_go_with_time(arguments):
    X, y = plant(np.random.default_rng(0))
    assert rmse(fit(X[:N], y[:N], **arguments).predict(X[N:]), y[N:]) < 0.35


def test_several_targets_and_arrays(log):
    X, y = log
    cells, Y = X.assign(time=np.arange(len(X))).to_numpy(), np.column_stack([y, X["a"].fillna(0)])
    assert rmse(fit(cells[:N], Y[:N], time=4).predict(cells[N:]), Y[N:]) < 0.35


def test_a_log_of_labels_alone():
    X = pl.DataFrame({"time": hours(300), "mode": np.tile(list("xyz"), 100)})
    y = np.tile([0.0, 1.0, 5.0], 100)
    assert_allclose(fit(X[:240], y[:240]).predict(X[240:]), y[240:], atol=0.2)


@pytest.mark.parametrize("n_rows", [2, 3, 10])
def test_a_tiny_log(log, n_rows):
    X, y = log
    assert np.isfinite(fit(X[:n_rows], y[:n_rows]).update(X[:50], y[:50]).predict(X[50:60])).all()


def test_a_log_too_long_for_memory_is_learnt_from_stretches(monkeypatch):
    X, y = plant(np.random.default_rng(0), 6000, delay=3)
    monkeypatch.setattr(log_rows, "_MOST_CELLS", 10_000)
    with pytest.warns(UserWarning, match="learnt from 2,000 of its 5,500 rows"):
        model = fit(X[:5500], y[:5500])
    assert rmse(model.predict(X[5500:]), y[5500:]) < 0.35


def test_a_row_without_a_time_is_named(log, model):
    X, y = log
    bad = X.assign(time=X["time"].mask(X.index == 7))
    for call in lambda: fit(bad, y), lambda: model.predict(bad), lambda: model.check(bad):
        with pytest.raises(ValueError, match="'time', row 7: the row has no time"):
            call()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"time": "tme"}, "did you mean 'time'"),
        ({"time": None, "series": "a"}, "pass time too"),
        ({"time": "site"}, "needs dates or numbers"),
        ({"time": 9}, "none of the 6 columns"),
        ({"periods": {"a": 0}}, "positive number for 'a'"),
        ({"periods": {"site": 7}}, "'site' is a category"),
    ],
)
def test_wrong_roles_are_named(log, arguments, message):
    with pytest.raises(ValueError, match=message):
        fit(log[0].assign(site="north"), log[1], **arguments)


def fleet(n_machines, n_steps, seed=0):
    """Machines with a level and a constant size each, whose target has a noise of 0.2."""
    rng = np.random.default_rng(seed)
    cells = np.vstack([wandering(rng, (n_steps, 3), 10) for _ in range(n_machines)])
    X = pd.DataFrame(cells, columns=list("abc")).assign(
        unit=np.char.add(f"m{seed} ", np.arange(n_machines).astype(str)).repeat(n_steps),
        time=np.tile(np.arange(n_steps), n_machines),
        size=rng.uniform(1, 10, n_machines).repeat(n_steps),
    )
    X["a"] += X["size"] / 2
    X["b"] = 0.8 * X["a"] + 0.6 * X["b"]
    levels = rng.normal(size=n_machines).repeat(n_steps)
    return X, X["a"] + np.sin(X["c"]) + rng.normal(0, 0.2, len(X)), levels


def test_a_column_that_never_moves_leaves_the_dynamics_stable():
    X, y, _ = fleet(20, 100)
    early = X["time"] < 70
    later = X.assign(a=X["a"].mask(X["time"].between(76, 87)))[~early]
    both = fit(X[early], y[early], series="unit"), fit(X[early], y[early], time=None)
    with_time, by_rows = (rmse(model.predict(later), y[~early]) for model in both)
    assert with_time < 1.05 * by_rows


@pytest.mark.parametrize("n_machines", [4, 11, 12, 40])
def test_a_fleet_of_any_size_has_its_levels_and_a_new_machine_honest_intervals(n_machines):
    X, y, levels = fleet(n_machines, 200)
    early = X["time"] < 150
    model = fit(X[early], (y + levels)[early], series="unit")
    assert rmse(model.predict(X[~early]), (y + levels)[~early]) < 0.3
    new, y, levels = fleet(60, 20, seed=1)
    lower, upper = model.predict_interval(new).T
    assert np.mean((lower <= y + levels) & (y + levels <= upper)) > 0.8


def test_intervals_stay_honest_through_a_blackout_of_any_length(model, log):
    X, y = plant(np.random.default_rng(1), n=N + 4000)
    X, y = X[N:], y[N:]
    lower, upper = model.predict_interval(X.assign(**dict.fromkeys("abcd", np.nan))).T
    assert np.mean((lower <= y) & (y <= upper)) > 0.85
    assert np.mean(upper - lower) < 2 * np.ptp(np.quantile(log[1][:N], [0.05, 0.95]))
