import numpy as np
import pytest

from uelm import ampute
from uelm.training.relevance import afforded_inputs, useful_inputs


@pytest.fixture
def X():
    return np.random.default_rng(0).normal(size=(1500, 40))


def kept(X, y):
    noise = np.random.default_rng(1).normal(size=len(y))
    return useful_inputs(ampute(X, 0.1, random_state=0), (y + 0.3 * noise)[:, None])


def test_lines_curves_and_products_stay_and_most_noise_goes(X):
    found = kept(X, X[:, 0] + X[:, 1] ** 2 + np.sign(X[:, 2] * X[:, 3]))
    assert found[:4].all()
    assert found[4:].sum() < 10


def test_a_column_that_only_fills_anothers_holes_stays(X):
    X[:, 7] = 0.6 * X[:, 0] + 0.8 * X[:, 7]
    assert kept(X, X[:, 0])[7]


def test_many_weak_effects_all_stay(X):
    assert kept(X, X[:, 0] + 0.02 * X.sum(axis=1)).all()


def test_a_table_wider_than_long_keeps_the_telling_inputs_and_draws_the_rest():
    X = np.random.default_rng(0).normal(size=(200, 700))
    Y = (X[:, 5] + X[:, 650])[:, None]
    first, second = (afforded_inputs(X, Y, np.random.default_rng(seed)) for seed in (0, 1))
    assert first.sum() == second.sum() == 256
    assert (first & second)[[5, 650]].all()
    assert (first & second).sum() < 160


def test_a_table_longer_than_wide_affords_every_input():
    X = np.random.default_rng(0).normal(size=(300, 290))
    assert afforded_inputs(X, X[:, :1], np.random.default_rng(0)).all()
