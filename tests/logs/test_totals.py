"""Totals over long gaps, which the sums of draws must bracket."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from uelm import MixtureImputer


def test_sums_allow_for_a_slow_level_beneath_quick_changes_that_persist():
    rng = np.random.default_rng(0)
    quick = lfilter([0.6], [1, -0.8], rng.normal(size=8000))
    slow = lfilter([0.14], [1, -0.99], rng.normal(size=8000))
    in_gap = np.arange(8000) % 250 >= 100
    truth = quick + slow
    log = pd.DataFrame({"time": np.arange(8000), "y": np.where(in_gap, np.nan, truth)})
    draws = MixtureImputer(time="time", random_state=0).fit(log).sample(log, 40)
    errors = np.array([draw.y - truth for draw in draws])[:, in_gap]
    sums = errors.reshape(40, -1, 150).sum(axis=2)
    scores = sums.mean(axis=0) / sums.std(axis=0)
    assert 0.7 < np.sqrt(np.mean(scores**2)) < 1.3
