"""Labels and exactly recurring values, beyond their mean target."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import uelm
from tests.tables import rmse
from uelm import UELMRegressor
from uelm.encoding.indicators import Indicators
from uelm.kernels.lanes import as_lanes

N_TRAIN, NOISE = 2000, 0.1


def error_of(X, signal, rng):
    y = signal + NOISE * rng.normal(size=len(X))
    model = UELMRegressor("fast", random_state=0).fit(X[:N_TRAIN], y[:N_TRAIN])
    return rmse(model.predict(X[N_TRAIN:]), signal[N_TRAIN:]) / signal.std(), model


def labels(codes):
    return [f"label {code}" for code in codes]


def test_a_label_changes_a_slope_and_no_mean():
    rng = np.random.default_rng(0)
    x, codes = rng.normal(size=3000), rng.integers(6, size=3000)
    X = pd.DataFrame({"x": x, "kind": labels(codes)})
    assert error_of(X, x * (-1.0) ** codes, rng)[0] < 0.3


def test_two_labels_tell_together_what_neither_does_alone(tmp_path):
    rng = np.random.default_rng(0)
    (a, b), effects = rng.integers(12, size=(2, 3000)), rng.normal(size=(12, 12))
    X = pd.DataFrame({"a": labels(a), "b": labels(b), "idle": rng.normal(size=3000)})
    error, model = error_of(X, effects[a, b], rng)
    assert error < 0.3
    X.loc[::3, "a"], X.loc[1, "b"] = None, "unseen"
    model.save(tmp_path / "m.uelm")
    with pytest.warns(UserWarning, match="unseen"):
        kept = model.predict(X[:9])
    with pytest.warns(UserWarning, match="unseen"):
        loaded = uelm.load(tmp_path / "m.uelm").predict(X[:9])
    assert np.isfinite(kept).all()
    assert (kept == loaded).all()
    assert model.value_of_measuring(X[:1])[0, 0] > 0.2


def test_a_threshold_inside_a_column_that_is_mostly_zero():
    rng = np.random.default_rng(0)
    gain = np.where(rng.random(6000) < 0.92, 0, rng.uniform(1, 100, 6000))
    X = pd.DataFrame({"gain": gain, "idle": rng.normal(size=6000)})
    assert error_of(X, 3.0 * (gain // 12.5 % 2), rng)[0] < 0.45


def test_amounts_that_recur_act_as_labels():
    rng = np.random.default_rng(0)
    codes = rng.integers(30, size=3000) * (rng.random(3000) < 0.3)
    X = pd.DataFrame({"amount": 37.0 * codes, "idle": rng.normal(size=3000)})
    assert error_of(X, rng.normal(size=30)[codes], rng)[0] < 0.2


def test_at_a_hole_a_columns_indicators_are_its_labels_chances():
    bands = np.array([[-np.inf, 0.0], [0.0, np.inf]])
    indicators = Indicators(np.zeros(2, int), np.array([3.0, 7.0]), np.zeros(2, int), bands)
    cells, means, variances = np.array([[7, np.nan, np.nan], [1, 0, -1], [0, 1, 1]])[..., None]
    chances = indicators.expected(cells, as_lanes(means), as_lanes(variances)).T[:3]
    assert_allclose(chances, [[0, 1], [0.5, 0.5], [0.8413, 0.1587]], atol=1e-4)


@pytest.mark.parametrize("trained_on", [np.float64, np.float32])
def test_a_setting_has_its_own_effect_in_floats_of_either_width(trained_on):
    rng = np.random.default_rng(0)
    which, effects = rng.integers(30, size=2000), 3 * rng.normal(size=30)
    X = np.column_stack([0.1 * (which + 1), rng.normal(size=2000)])
    y = effects[which] + 0.1 * rng.normal(size=2000)
    model = UELMRegressor(random_state=0).fit(X[:1500].astype(trained_on), y[:1500])
    for width in np.float64, np.float32:
        assert np.std(model.predict(X[1500:].astype(width)) - y[1500:]) < 0.15
