"""The ways in which a log writes its times, and where it keeps them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import uelm
from uelm import MixtureImputer, UELMClassifier, UELMRegressor
from uelm.columns.schema import infer_schema
from uelm.columns.table import as_table
from uelm.logs.clock import find_clock
from uelm.messages import InputWarning
from uelm.options import Options

pytestmark = pytest.mark.usefixtures("small_imputers")

N = 300
TIMES = pd.date_range("2023-12-31 20:00", periods=N, freq="10min")
HOUR = 3600


def instants(time="t", series=None, **columns):
    table = as_table(pd.DataFrame(columns))
    options = Options(time=time, series=series)
    schema = infer_schema(table, options)
    return find_clock(schema, table, options).stamps(schema, table).instants


def seconds(times):
    return (times - pd.Timestamp(0)).total_seconds().to_numpy()


def regressor(**arguments):
    return UELMRegressor("fast", random_state=0, **arguments)


def imputer(**arguments):
    return MixtureImputer(n_estimators=2, n_components=1, random_state=0, **arguments)


@pytest.fixture(scope="module")
def log():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(N, 2)).cumsum(axis=0), columns=["a", "b"])
    y = (X["a"] + X["b"].shift(1).fillna(0)).to_numpy()
    return X.mask(rng.random(X.shape) < 0.1), y


@pytest.mark.parametrize("dtype", [int, float, str])
@pytest.mark.parametrize(
    ("form", "step"),
    [
        ("%Y%m", "MS"),
        ("%Y%m%d", "D"),
        ("%Y%m%d%H", "h"),
        ("%Y%m%d%H%M", "30min"),
        ("%Y%m%d%H%M%S", "15s"),
    ],
)
def test_compact_stamps_are_dates(form, step, dtype):
    times = pd.date_range("2023-12-31 23:00", periods=N, freq=step)
    expected = seconds(pd.to_datetime(times.strftime(form), format=form))
    assert_array_equal(instants(t=times.strftime(form).astype(dtype)), expected)


def test_hour_24_is_the_next_midnight():
    assert np.diff(instants(t=[2024013123, 2024013124, 2024020101])).tolist() == [HOUR, HOUR]


@pytest.mark.parametrize(
    "numbers",
    [
        np.arange(N),
        np.arange(1900, 2025),
        np.arange(200001, 200014),
        np.arange(20240101, 20240101 + N),
        1_704_067_200 + 600 * np.arange(N),
        1_901_010_100 + np.arange(N),
        1_704_067_200_000 + 100 * np.arange(N),
        202401 + np.arange(10) / 10,
    ],
)
def test_counters_years_and_unix_times_stay_numbers(numbers):
    assert_array_equal(instants(t=numbers), numbers)


def test_an_impossible_stamp_is_named():
    stamps = TIMES.strftime("%Y%m%d%H%M").astype(int).to_list()
    stamps[7] = 202402300000
    with pytest.raises(
        ValueError, match=r"row 7.*202402300000 is not a date of the form YYYYMMDDhhmm"
    ):
        instants(t=stamps)


@pytest.mark.parametrize("named", ["day", "t"])
def test_a_compact_date_joins_a_time_of_day(named):
    days = TIMES.strftime("%Y%m%d").astype(int)
    assert_array_equal(instants(named, day=days, t=TIMES.strftime("%H:%M")), seconds(TIMES))


def test_a_saved_model_reads_one_compact_stamp_as_training_did(log, tmp_path):
    X, y = log
    dated = X.assign(t=TIMES)
    compact = X.assign(t=TIMES.strftime("%Y%m%d%H%M").astype(int))
    expected = regressor(time="t").fit(dated[:-1], y[:-1]).predict(dated[-1:])
    regressor(time="t").fit(compact[:-1], y[:-1]).save(tmp_path / "m.uelm")
    model = uelm.load(tmp_path / "m.uelm")
    for row in compact[-1:], compact[-1:].astype({"t": str}), dated[-1:]:
        assert_array_equal(model.predict(row), expected)
    with pytest.raises(ValueError, match="20240103 is not a date of the form YYYYMMDDhhmm"):
        model.predict(compact[-1:].assign(t=20240103))


@pytest.mark.parametrize("order", [1, -1], ids=["oldest first", "newest first"])
def test_times_of_day_run_past_midnight(order):
    found = instants(t=TIMES[::order].strftime("%H:%M"))
    assert_array_equal(np.diff(found), 600 * order)


@pytest.mark.parametrize(
    ("times", "hours"),
    [
        (["23:00", "00:00"], [23, 24]),
        (["08:00", "21:00"], [8, 21]),
        (["08:00", "20:00", "08:00"], [8, 20, 32]),
        (["10:00", "08:00", "12:00", "09:00"], [10, 8, 12, 9]),
    ],
)
def test_short_runs_of_times_of_day(times, hours):
    assert (instants(t=times) / HOUR).tolist() == hours


def test_series_side_by_side_share_their_midnights():
    rows = pd.DataFrame({"when": [*TIMES, *TIMES[30:]], "s": ["a"] * N + ["b"] * (N - 30)})
    late = pd.DataFrame({"when": TIMES[200:], "s": "c"})
    for table in rows, pd.concat([rows, late]).sort_values("when"):
        found = instants(series="s", t=table["when"].dt.strftime("%H:%M"), s=table["s"])
        assert np.ptp(found - seconds(pd.DatetimeIndex(table["when"]))) == 0


@pytest.mark.parametrize(
    "times",
    [TIMES[np.random.default_rng(0).permutation(N)], TIMES[(TIMES.hour > 8) & (TIMES.hour < 17)]],
    ids=["shuffled", "working hours"],
)
def test_times_of_day_whose_days_are_unclear_are_refused(times):
    with pytest.raises(ValueError, match=r"time of day goes back.*add the date"):
        instants(t=times.strftime("%H:%M"))


def test_gaps_at_midnight_are_filled_from_both_sides():
    level = np.arange(N) + np.random.default_rng(0).normal(0, 0.01, N)
    X = pd.DataFrame({"t": TIMES.strftime("%H:%M"), "a": np.where(TIMES.hour, level, np.nan)})
    filled = imputer(time="t").fit_transform(X)
    assert_allclose(filled["a"], level, atol=1)
    assert filled["t"].equals(X["t"])


def test_later_times_of_day_follow_the_remembered_rows(log, tmp_path):
    X, y = log
    X = X.assign(t=TIMES.strftime("%H:%M"))
    midnight = 168
    regressor(time="t").fit(X[:midnight], y[:midnight]).save(tmp_path / "m.uelm")
    model = uelm.load(tmp_path / "m.uelm")
    together = model.predict(X[midnight:])
    assert_allclose(model.update(X[midnight:-1]).predict(X[-1:]), together[-1:])
    late = model._model.stamps(as_table(X[-20:-19])).instants
    assert late.tolist() == [20 * HOUR + 600 * (N - 20)]
    with pytest.warns(InputWarning, match="no date, and are taken to start 9 hours after"):
        model.predict(X[-1:].assign(t="07:00"))


@pytest.mark.parametrize("mark", ".,")
@pytest.mark.parametrize("day", ["%Y-%m-%d", "%d.%m.%Y"])
@pytest.mark.parametrize("clock", ["%H:%M:%S{}%f", "%I:%M:%S{}%f %p"])
def test_tenths_of_a_second(day, clock, mark):
    times = pd.date_range("2024-01-01 23:59:50", periods=N, freq="100ms")
    days = times.strftime(day)
    clocks = times.strftime(clock.format(mark)).str.replace(r"(?<=[.,]\d)0{5}", "", regex=True)
    for found in instants(day=days, t=clocks), instants(t=days + " " + clocks):
        assert_allclose(found, seconds(times), rtol=0, atol=1e-5)


@pytest.mark.parametrize(
    ("index", "name"),
    [(TIMES, "index"), (TIMES.tz_localize("Europe/Paris").rename("t"), "t")],
)
def test_an_index_answers_as_a_column_does(log, index, name, tmp_path):
    X, y = log
    indexed = X.set_index(index)
    plain = X.assign(**{name: index})
    regressor(time=name).fit(indexed[:280], y[:280]).save(tmp_path / "m.uelm")
    model = uelm.load(tmp_path / "m.uelm").update(indexed[280:290], y[280:290])
    twin = regressor(time=name).fit(plain[:280], y[:280]).update(plain[280:290], y[280:290])
    later = indexed[290:]
    assert_array_equal(model.predict(later), twin.predict(plain[290:]))
    assert_array_equal(model.check(later).surprise, twin.check(plain[290:]).surprise[:, :2])
    assert model.value_of_measuring(later).shape == later.shape
    assert model.feature_names_in_.tolist() == ["a", "b"]
    assert model.feature_importances_.shape == (2,)
    explanation = model.explain(later)
    assert explanation.feature_names == ["a", "b", name]
    assert_array_equal(explanation.values, twin.explain(plain[290:]).values)
    assert explanation.to_shap().data.shape == (len(later), 3)
    assert_array_equal(model.effect(later, "a").mean, twin.effect(plain[290:], "a").mean)
    assert_allclose(explanation.base_values + explanation.values.sum(axis=1), model.predict(later))
    with pytest.raises(ValueError, match=f"reads '{name}' from a pandas index"):
        model.predict(X[290:])


@pytest.mark.parametrize("columns", [["a", "b"], [0, 1]])
def test_levels_of_a_multiindex_are_time_and_series(log, columns):
    X, y = log
    index = pd.MultiIndex.from_product([["p", "q"], TIMES[: N // 2]], names=["unit", "t"])
    indexed = X.set_index(index).set_axis(columns, axis=1)
    plain = X.assign(t=index.get_level_values("t"), unit=index.get_level_values("unit"))
    fitted = imputer(time="t", series="unit").fit(indexed)
    expected = imputer(time="t", series="unit").fit_transform(plain)[["a", "b"]]
    assert_array_equal(fitted.transform(indexed), expected)
    for filled in fitted.transform(indexed), *fitted.sample(indexed, 1):
        assert filled.index.equals(index)
        assert filled.columns.tolist() == columns
    classifier = UELMClassifier("fast", time="t", series="unit").fit(indexed, y > y.mean())
    assert classifier.predict_proba(indexed[-3:]).shape == (3, 2)


def test_a_column_goes_before_the_index(log):
    X = log[0].set_index(TIMES).assign(index=np.arange(N))
    assert imputer(time="index").fit(X)._model.schema.index_names == ()


def test_an_unknown_name_is_told_of_the_index(log):
    with pytest.raises(ValueError, match="'when' is not a column; the index goes by 'index'"):
        imputer(time="when").fit(log[0].set_index(TIMES))


@pytest.mark.parametrize("index", [TIMES.to_period(), TIMES.strftime("%H:%M")])
@pytest.mark.usefixtures("few_methods")
def test_a_study_tests_on_the_latest_rows(log, index):
    X, y = log
    y = np.where(np.arange(N) % 3, y, np.nan)
    X = X.set_index(index.rename("t"))
    report = uelm.study(X, y, time="t", history=True, presets=["fast"], folds=2)
    assert "fast" in report.scores["method"]
    assert (np.diff(report._comparison.study.rows.times) > 0).all()


def test_a_dask_frame_brings_its_index_to_a_prediction(log):
    dd = pytest.importorskip("dask.dataframe")
    X = log[0].set_index(TIMES.rename("t"))
    model = regressor(time="t").fit(X[:200], log[1][:200])
    lazy = model.predict(dd.from_pandas(X[200:], npartitions=2))
    assert_allclose(lazy.compute(scheduler="sync"), model.predict(X[200:]))
