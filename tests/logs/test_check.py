"""Sensors that lie, with and without a log's order."""

import copy
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import uelm
from tests.model_files.make import FOLDER, plant_log
from tests.tables import hours, wandering
from uelm import UELMClassifier, UELMRegressor

N = 2000


@pytest.fixture(scope="module")
def X():
    """Six sensors of unit variance, which follow two causes."""
    rng, angles = np.random.default_rng(0), np.arange(6) * np.pi / 6
    cells = wandering(rng, (3000, 2), 6) @ [np.cos(angles), np.sin(angles)]
    cells += rng.normal(0, 0.2, cells.shape) + 10
    cells[rng.random(cells.shape) < 0.05] = np.nan
    return pd.DataFrame(cells, columns=list("abcdef")).assign(time=hours(len(cells)))


@pytest.fixture(scope="module", params=[None, "time"])
def model(request, X):
    return UELMRegressor("fast", time=request.param, random_state=0).fit(
        X[:N], X["a"].fillna(10)[:N]
    )


def test_healthy_rows_raise_few_alarms_and_no_warning(model, X):
    health = model.check(X[N:])
    assert health.suspect.shape == health.surprise.shape == health.expected.shape == X[N:].shape
    assert health.suspect.any(axis=1).mean() < 0.02
    assert not health.warnings
    assert not health.suspect[X[N:].isna()].any()


def test_an_offset_is_named_with_what_was_expected(model, X):
    health, seen = model.check(X[N:].assign(c=X["c"] + 3)), X["c"][N:].notna()
    assert health.suspect[seen, 2].mean() > 0.95 > 0.05 > np.delete(health.suspect, 2, 1).mean()
    assert np.abs(health.expected[:, 2] - X["c"][N:]).mean() < 0.3
    [warning] = [text for text in health.warnings if "far outside" not in text]
    assert "'c' seems to have drifted" in warning


def test_one_row_is_judged_as_among_many(model, X):
    faulty = X[N:].assign(c=X["c"].fillna(10) + 3)
    one, many = model.check(faulty[:1]), model.check(faulty)
    assert_array_equal(one.suspect, [[0, 0, 1, 0, 0, 0, 0]])
    assert_allclose(one.expected, many.expected[:1])


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda X: X.assign(c=10.25), "'c' seems stuck on 10.25"),
        (lambda X: X.assign(c=0.0), "'c' seems stuck on 0"),
        (lambda X: X.assign(c=X["c"].mask(X.index > 2900, 0)), "'c' seems stuck on 0"),
        (lambda X: X.assign(a=X["d"], d=X["a"]), "'[ad]' and '[ad]' seem swapped"),
        (lambda X: X.assign(c=np.nan), "'c' is missing in 100"),
        (lambda X: X.assign(c=X["c"] * 1000), "'c' lies far outside"),
    ],
)
def test_a_failed_sensor_is_reported(model, X, fault, message):
    assert pd.Series(model.check(fault(X[N:])).warnings).str.contains(message).sum() == 1


def test_a_jump_in_a_lone_sensor_shows_only_in_time():
    lone = pd.DataFrame({"time": hours(3000), "a": wandering(np.random.default_rng(0), 3000, 50)})
    later = lone[N:].assign(a=lone["a"] - 2 * np.sign(lone["a"]) * (lone.index == N + 30))
    models = (
        UELMClassifier("fast", time=time).fit(lone[:N], lone["a"][:N] > 0)
        for time in ("time", None)
    )
    assert [model.check(later).suspect[30, 1] for model in models] == [True, False]


def test_a_model_of_the_first_format_can_check():
    X = plant_log()[0].drop_nulls()
    model = uelm.load(FOLDER / "format_1_regressor.uelm")
    shares = [
        model.check(table).suspect.any(axis=1).mean()
        for table in (X, X.with_columns(heat=X["heat"] + 6))
    ]
    assert shares[0] < 0.03 < 0.9 < shares[1]


@pytest.fixture(scope="module")
def watching(X):
    return UELMRegressor("fast", time="time", random_state=0).fit(X[:N], X["a"].fillna(10)[:N])


def problems(warnings):
    """Each warning, without the numbers that count its rows."""
    return [re.match("'.' seems (stuck on [0-9.]+|to have drifted)", text)[0] for text in warnings]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("fault", ["frozen", "creeping"])
def test_rows_one_at_a_time_draw_the_warning_of_a_batch(watching, X, fault):
    later = X[N : N + 300].copy()
    if fault == "frozen":
        later = later[:60].copy()
        later.loc[N + 40 :, "c"] = 10.25
    else:
        later["c"] += np.linspace(0, 3, len(later))
    batch = watching.check(later)
    model = copy.copy(watching)
    singly = []
    for row in range(len(later)):
        singly.append(model.check(later[row : row + 1]))
        model.update(later[row : row + 1])
    told = [text for health in singly for text in problems(health.warnings)]
    assert problems(batch.warnings) == list(set(told))
    assert told[0].startswith("'c' seems " + ("stuck" if fault == "frozen" else "to have drifted"))
    assert_array_equal(np.vstack([health.suspect for health in singly])[:, 2], batch.suspect[:, 2])
    if fault == "creeping":
        assert len(told) == 1
        assert batch.suspect.any(axis=1).mean() < 0.05


def test_an_update_tells_of_a_frozen_sensor(watching, X):
    with pytest.warns(UserWarning, match="'c' seems stuck on 10.25"):
        copy.copy(watching).update(X[N : N + 30].assign(c=10.25))
