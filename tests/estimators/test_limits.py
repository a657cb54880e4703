"""Cells such as <0.5, in frames."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from uelm import MixtureImputer, UELMClassifier, UELMRegressor, load

nan = np.nan


def assay(n, seed=0):
    """A third of a log-normal column lies below one of two limits, and a little above 6."""
    rng = np.random.default_rng(seed)
    level, limits = rng.lognormal(size=n), rng.choice([0.5, 0.8], n)
    cells = np.where(
        level < limits,
        [f"<{limit}" for limit in limits],
        np.where(level > 6, ">6", level.astype(str)),
    )
    table = pd.DataFrame({"level": cells, "other": np.log(level) + rng.normal(0, 2, n)})
    return table, level, limits, np.log(level) + rng.normal(0, 0.3, n)


def impute(X, **arguments):
    return MixtureImputer(n_estimators=6, random_state=0, **arguments).fit(X)


def test_fills_and_draws_keep_their_limits_and_the_truth():
    table, level, limits, y = assay(3000)
    imputer = impute(table := table.assign(y=y))
    draws, is_low = imputer.sample(table, 6), level < limits
    for filled in (frame["level"] for frame in (imputer.transform(table), *draws)):
        assert ((filled[is_low] > 0) & (filled[is_low] < limits[is_low])).all()
        assert (filled[level > 6] > 6).all()
        assert_allclose(filled[~is_low & (level < 6)], level[~is_low & (level < 6)], rtol=1e-15)
    logs = [np.log(draw["level"]) for draw in draws]
    assert np.mean(logs) == pytest.approx(np.log(level).mean(), abs=0.015)
    slopes = [np.polyfit(log_level, y, 1)[0] for log_level in logs]
    assert np.mean(slopes) == pytest.approx(1, abs=0.02)
    misses = (imputer.transform(table)["level"] - level)[is_low], (limits / 2 - level)[is_low]
    assert np.mean(misses[0] ** 2) < 0.5 * np.mean(misses[1] ** 2)


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        pa.Table.from_pandas,
        lambda frame: frame.astype(object),
        pd.DataFrame.to_numpy,
    ],
)
def test_every_kind_of_table_gets_the_same_floats(convert):
    table = assay(200)[0]
    filled = np.asarray(impute(X := convert(table)).transform(X))
    assert_allclose(filled[:, 0].astype(float), impute(table).transform(table)["level"])
    assert not isinstance(filled[0, 0], str)


@pytest.mark.parametrize(
    "spell", [lambda cell: cell.replace(".", ","), lambda cell: cell.replace("<", " < ")]
)
def test_other_spellings_mean_the_same(spell):
    table = assay(200)[0]
    other = table.assign(level=table["level"].map(spell))
    assert_allclose(impute(other).transform(other), impute(table).transform(table))


def test_limits_may_be_new_and_lie_beyond_all_training():
    table, level, _, _ = assay(300)
    imputer = impute(table.assign(level=level + 5))
    new = pd.DataFrame({"level": ["<0.01", ">500", "≤6"], "other": 0.0})
    for filled in (imputer.transform(new), *imputer.sample(new)):
        low, high, near = filled["level"]
        assert 0 < low < 0.01
        assert 500 < high < 1000
        assert 4 < near <= 6


def test_whole_numbers_stay_whole_and_strictly_within():
    ages = np.random.default_rng(0).normal(75, 10, 500).round().astype(int)
    table = pd.DataFrame({"age": np.where(ages > 89, ">89", ages.astype(str))})
    drawn = pd.concat(impute(table).sample(table[ages > 89]))["age"]
    assert drawn.min() == 90
    assert not (drawn % 1).any()


def test_a_log_keeps_its_limits():
    rng = np.random.default_rng(0)
    level = np.exp(np.convolve(rng.normal(size=615), np.ones(16) / 4, "valid"))
    cells = pd.Series(level, dtype=object).mask(level < 0.6, "<0.6").mask(rng.random(600) < 0.1)
    log, y = pd.DataFrame({"t": np.arange(600.0), "level": cells}), np.roll(np.log(level), 2)
    imputer = impute(log, time="t")
    for filled in imputer.transform(log), *imputer.sample(log, 2):
        assert filled["level"][cells == "<0.6"].between(0, 0.6, inclusive="neither").all()
        assert filled.notna().all(axis=None)
    model = UELMRegressor("fast", time="t", random_state=0).fit(log[:450], y[:450])
    assert np.std(model.predict(log[450:]) - y[450:]) < 0.6 * y.std()


@pytest.mark.parametrize("preset", ["balanced", "fast", "paper"])
def test_a_model_averages_over_what_lies_beyond_a_limit(preset):
    (train, _, _, y), (test, level, limits, truth) = assay(1500), assay(3000, seed=1)
    model, is_low = UELMRegressor(preset, random_state=0).fit(train, y), level < limits
    for limit in 0.5, 0.8:
        rows = is_low & (limits == limit)
        assert model.predict(test[rows]).mean() == pytest.approx(truth[rows].mean(), abs=0.08)
    lower, upper = model.predict_interval(test, 0.9).T
    assert np.mean(((lower <= truth) & (truth <= upper))[is_low]) == pytest.approx(0.9, abs=0.04)
    assert np.mean((upper - lower)[is_low]) > 1.3 * np.mean((upper - lower)[~is_low])


def test_a_model_that_met_no_limit_takes_one_and_explains_it():
    table, level, _, y = assay(1500)
    model = UELMRegressor("fast", random_state=0).fit(table.assign(level=level), y)
    new = pd.DataFrame({"level": ["<0.5", "<2", None, ">2"], "other": 0.0})
    answers, (values, bases) = model.predict(new), model.explain(new)
    assert (np.diff(answers) > 0.1).all()
    assert np.sign(values[:, 0]).tolist() == [-1, -1, 0, 1]
    assert_allclose(values.sum(axis=1) + bases, answers, atol=1e-5)
    assert (model.value_of_measuring(new)[:, 0] > 0).tolist() == [False, False, True, False]


def test_a_logs_censored_target_is_refused_with_a_way_out():
    table = assay(100)[0]
    with pytest.raises(
        ValueError, match=r"is a limit, and a time series needs exact targets.*without time="
    ):
        UELMRegressor("fast", time="other").fit(table[["other"]], table["level"])


def test_bands_stay_labels_and_other_labels_take_no_limit():
    table = pd.DataFrame(
        {"age": ["<18", "18-64", ">64"] * 30, "site": list("ab") * 45, "x": np.arange(90.0)}
    )
    model = UELMClassifier("fast", random_state=0).fit(table, ["<=50K", ">50K"] * 45)
    with pytest.warns(UserWarning, match="never saw"):
        model.predict(table[:1].assign(age="<12"))
    for method in model.predict, impute(table).transform:
        with pytest.raises(ValueError, match="'site', row 0: '<2' is a limit, which a category"):
            method(table[:1].assign(site="<2"))
    with pytest.raises(ValueError, match=r"'x', row 0: '<2' is a limit.*cyclic"):
        impute(table, periods={"x": 360}).transform(table[:1].assign(x="<2"))


@pytest.mark.parametrize("limit", [1234567.891, 0.123456789012345])
def test_a_limit_is_kept_to_its_last_digit(limit):
    """The column was always zero, so a fill is the nearest value that the limit allows."""
    imputer = impute(pd.DataFrame({"x": np.zeros(50), "other": np.arange(50.0)}))
    new = pd.DataFrame({"x": [f">={limit}"], "other": [1.0]})
    for filled in imputer.transform(new), *imputer.sample(new, 3):
        assert filled["x"][0] == limit


def test_a_late_label_finds_the_limit_that_its_row_came_with(tmp_path):
    table, _, _, y = assay(420)
    log = table.assign(step=np.arange(420))
    UELMRegressor("fast", time="step", random_state=0).fit(log[:400], y[:400]).save(tmp_path / "m")
    rows = log[400:410].assign(level="<0.5")
    at_once = load(tmp_path / "m").update(rows, y[400:410]).predict(log[410:])

    # The second batch overlaps the first, and the labels come with nothing but their times.
    load(tmp_path / "m").update(rows[:6]).update(rows[4:]).save(tmp_path / "m")
    late = load(tmp_path / "m").update(rows.assign(level=nan, other=nan), y[400:410])
    assert_allclose(late.predict(log[410:]), at_once, rtol=1e-5)
