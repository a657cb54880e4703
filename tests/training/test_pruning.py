"""Pruning of the smooth neurons, which starts above 4,000 rows."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import uelm
from uelm import UELMRegressor
from uelm.options import Options
from uelm.training.presets import PRESETS, Savings, recipe_for
from uelm.training.pruning import _forward_selection

X = np.random.default_rng(0).normal(size=(5000, 4))
NOISE = np.random.default_rng(1).normal(size=5000)


def fit(monkeypatch, X, y, pruning):
    recipe = replace(PRESETS["fast"], savings=Savings(pruning=pruning), most_trees=(0, 0))
    monkeypatch.setitem(PRESETS, "fast", recipe)
    return UELMRegressor("fast", random_state=0).fit(X, y)


def n_smooth(model):
    return model._model.ensemble.members[0].network.blocks["smooth"].neurons.size


def test_each_term_is_the_best_addition_to_those_before_it():
    rng = np.random.default_rng(0)
    H = rng.normal(size=(60, 9)) @ rng.normal(size=(9, 9))
    gram, cross = H.T @ H + 2 * np.eye(9), H.T @ rng.normal(size=(60, 2))
    order, gains = _forward_selection(gram, cross, 7)

    def explained(terms):
        return np.sum(cross[terms] * np.linalg.solve(gram[np.ix_(terms, terms)], cross[terms]))

    assert order[:2].tolist() == [7, 8]  # the linear terms
    for k in range(2, 9):
        assert order[k] == max(order[k:], key=lambda term: explained([*order[:k], term]))
        assert gains[: k + 1].sum() == pytest.approx(explained(order[: k + 1]))


def test_far_fewer_neurons_predict_nearly_as_well(monkeypatch):
    truth = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2]
    y = truth + 0.3 * NOISE
    whole, pruned = (fit(monkeypatch, X, y, pruning) for pruning in (0, 0.06))
    assert 0 < n_smooth(pruned) < 0.7 * n_smooth(whole)
    errors = [np.std(model.predict(X) - y) for model in (whole, pruned)]
    assert errors[1] < 1.01 * errors[0]


def test_a_network_that_needs_no_neuron_explains_and_is_saved(monkeypatch, tmp_path):
    model = fit(monkeypatch, X, X[:, 0] + NOISE, pruning=1)
    assert n_smooth(model) == 0
    rows = np.where(np.eye(4), np.nan, X[:4])
    explanation = model.explain(rows)
    assert_allclose(explanation.values.sum(axis=1) + explanation.base_values, model.predict(rows))
    model.save(tmp_path / "m.uelm")
    assert_array_equal(uelm.load(tmp_path / "m.uelm").predict(rows), model.predict(rows))


@pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")
def test_constant_inputs_give_the_mean(monkeypatch):
    model = fit(monkeypatch, np.ones((5000, 2)), NOISE, pruning=0.06)
    assert_allclose(model.predict(np.ones((1, 2))), NOISE.mean(), atol=0.01)


@pytest.mark.parametrize(
    ("arguments", "counts"),
    [
        ({}, [6, 4, 3, 2]),
        ({"preset": "fast"}, [2, 2, 2, 1]),
        ({"n_estimators": 5}, [5, 5, 5, 5]),
        ({"time": "time"}, [6, 4, 4, 4]),
        ({"activation": "relu"}, [6, 4, 4, 4]),
    ],
)
def test_only_trees_take_the_place_of_networks(arguments, counts):
    recipe = recipe_for(Options(**arguments))
    assert [recipe.n_networks(n_rows) for n_rows in (3000, 6000, 12_000, 10**6)] == counts
