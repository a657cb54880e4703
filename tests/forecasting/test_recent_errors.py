"""A forecast's intervals follow the errors that its series has had of late."""

import numpy as np
import pandas as pd
import pytest

from uelm import UELMForecaster

HORIZON = 8


def panel(values):
    """A log of the rows of ``values``, each of which is a series."""
    unit, time = np.indices(values.shape).reshape(2, -1)
    return pd.DataFrame({"unit": unit, "time": time, "y": values.ravel()})


def noise(n_series, n_steps):
    return np.random.default_rng(n_series).normal(size=(n_series, n_steps))


@pytest.fixture(scope="module")
def fitted():
    forecaster = UELMForecaster("y", HORIZON, time="time", series="unit", random_state=0)
    return forecaster.fit(panel(noise(2, 200)))


def covered(fitted, values):
    forecast = fitted.predict(panel(values[:, :-HORIZON]))
    truths = values[:, -HORIZON:].ravel()
    return np.mean((forecast.lower <= truths) & (truths <= forecast.upper))


def test_intervals_hold_on_a_trend_that_training_never_showed(fitted):
    trend = 0.05 * np.arange(-200, 100).clip(min=0)
    assert covered(fitted, noise(60, 300) + trend) > 0.8


def test_intervals_are_not_much_wider_where_nothing_has_changed(fitted):
    assert 0.87 < covered(fitted, noise(60, 300)) < 0.95


def test_one_series_errors_leave_the_intervals_of_another_alone(fitted):
    values = noise(2, 300)
    values[1, -30:] *= 20
    alone = fitted.predict(panel(values[:1]))
    pd.testing.assert_frame_equal(fitted.predict(panel(values))[:HORIZON], alone, rtol=1e-5)
