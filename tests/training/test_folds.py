import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.tables import sensors
from uelm import UELMRegressor
from uelm.training.folds import MOST_HELD_ROWS, deal_folds


def dealt(n, n_networks, target=None, groups=None, enough=4000):
    rows = np.arange(n)
    rng = np.random.default_rng(0)
    target = rng.normal(size=n) if target is None else target
    folds = deal_folds(rows, target, groups, n_networks=n_networks, enough=enough, rng=rng)
    return folds.of(rows, groups)


def test_a_small_table_is_held_out_whole_and_a_rare_class_spread():
    holders = dealt(400, 1, target=np.arange(400) < 8)
    assert_array_equal(np.bincount(holders), [100] * 4)
    assert_array_equal(np.bincount(holders[:8]), [2] * 4)


def test_a_large_table_gives_up_a_bounded_number_of_rows():
    assert_array_equal(np.bincount(dealt(50_000, 2) + 1)[1:], [MOST_HELD_ROWS] * 2)


def test_once_enough_rows_are_held_out_further_networks_learn_from_all():
    assert_array_equal(np.bincount(dealt(50_000, 6) + 1)[1:], [MOST_HELD_ROWS] * 2)


def test_a_group_is_never_split():
    groups = np.arange(600) % 17
    assert (dealt(600, 4, groups=groups) == dealt(600, 4, groups=groups)[groups]).all()
    with pytest.raises(ValueError, match="one group"):
        dealt(600, 4, groups=np.zeros(600))


@pytest.mark.parametrize("preset", ["balanced", "fast", "paper"])
def test_the_error_estimate_is_not_flattered_by_a_target_of_pure_noise(preset):
    rng = np.random.default_rng(0)
    X = sensors(rng, 500, 12)[0]
    held_out = UELMRegressor(preset, random_state=0).fit(X, rng.normal(size=500)).held_out_
    assert held_out.rows == 500
    assert held_out.constant
    for measure, baseline in held_out.constant.items():
        assert held_out[measure] >= 0.995 * baseline
