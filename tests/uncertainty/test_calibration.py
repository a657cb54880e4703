import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from uelm.targets.classes import fit_link
from uelm.uncertainty.calibration import Conformal
from uelm.uncertainty.inputs import Layout
from uelm.uncertainty.spread import VarianceParts, fit_spread


def test_the_threshold_has_the_finite_sample_correction():
    conformal = Conformal(np.arange(1.0, 20)[:, None], np.zeros(19, int))
    assert_array_equal(conformal.thresholds(np.array([0, 5]), 0.9), [[18], [18]])


def test_rows_with_many_holes_get_their_own_threshold():
    n_holes = np.repeat([0, 1, 2], 300)
    conformal = Conformal(1.0 + n_holes[:, None], n_holes)
    assert_array_equal(conformal.thresholds(np.array([0, 1, 2, 9]), 0.9)[:, 0], [1, 2, 3, 3])


def test_the_spread_finds_each_part_of_the_variance():
    rng = np.random.default_rng(0)
    parts = VarianceParts(
        rng.uniform(0, 1, (20_000, 1)), *rng.exponential(size=(2, 20_000, 1)) ** 2
    )
    variance = 0.1 + parts.outputs + 2 * parts.over_holes + 0.5 * parts.disagreement
    errors = np.sqrt(variance) * rng.normal(size=variance.shape)
    parts = parts._replace(cells=rng.normal(size=(20_000, 2)))
    numbers = np.ones(2, bool)
    layout = Layout(~numbers, numbers, numbers, np.array([[-9.0, -9], [9, 9]]))
    spread, _ = fit_spread(parts, errors, np.ones(20_000), np.arange(20_000) % 5, layout)
    assert_allclose(spread.deviations(parts) ** 2, variance, rtol=0.3)


@pytest.mark.parametrize("n_models", [1, 2])
def test_the_link_keeps_the_order_even_if_the_held_rows_say_otherwise(n_models):
    positive = np.linspace(0, 0.05, 200)
    estimates, codes = np.column_stack([1 - positive, positive]), (np.arange(200) < 2).astype(int)
    estimates = np.stack([estimates] * n_models, axis=1)
    link = fit_link(estimates, codes, np.ones(200), np.array([0.99, 0.01]))
    assert (np.diff(link(estimates)[:, 1]) > 0).all()
