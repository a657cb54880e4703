"""Rare classes, holes that tell something, and what a fitted model says about itself."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import shap
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.exceptions import NotFittedError
from sklearn.metrics import average_precision_score, brier_score_loss, roc_auc_score

import uelm
from tests.model_files.make import FOLDER
from tests.tables import sensors
from uelm import UELMClassifier, UELMRegressor

N_TRAIN = 5000


@pytest.fixture(scope="module")
def loans():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(15_000, 3)), columns=["debt", "income", "idle"])
    X["home"] = rng.choice(["own", "rent", "other"], len(X))
    y = np.where(rng.random(len(X)) < expit(X["debt"] - 0.4 * X["income"] - 3.4), "bad", "good")
    model = UELMClassifier("fast", random_state=0).fit(X[:N_TRAIN], y[:N_TRAIN])
    return model, X[N_TRAIN:], y[N_TRAIN:]


def test_only_sets_by_class_hold_a_rare_class(loans):
    model, X, y = loans
    plain = model.predict_set(X, 0.9, per_class=False)
    each = model.predict_set(X, 0.9)
    assert plain[y == "bad", 0].mean() < 0.2
    assert 0.87 < each[y == "bad", 0].mean() < 0.97
    assert each[y == "good", 1].mean() > 0.9 > 0.75 > each[y == "good", 0].mean()


def test_held_out_figures_foretell_those_of_new_rows(loans):
    model, X, y = loans
    held, chances = model.held_out_, model.predict_proba(X)[:, 0]
    assert held.auc == pytest.approx(roc_auc_score(y == "bad", chances), abs=0.05)
    assert held.brier == pytest.approx(brier_score_loss(y == "bad", chances), rel=0.2)
    precision = average_precision_score(y == "bad", chances)
    assert held.average_precision == pytest.approx(precision, abs=0.07)
    assert held.constant.auc == 0.5
    assert 1000 < held.rows <= N_TRAIN


def test_several_targets_have_an_error_each():
    X, y = sensors(np.random.default_rng(0))
    held = UELMRegressor("fast", random_state=0).fit(X, np.column_stack([y, 10 * y])).held_out_
    assert held.rmse[1] / held.rmse[0] == pytest.approx(10, rel=0.05)
    assert (held.rmse < held.constant.rmse).all()


def test_importances_rank_the_columns_and_are_saved(loans, tmp_path):
    loans[0].save(tmp_path / "m.uelm")
    debt, income, idle, home = found = uelm.load(tmp_path / "m.uelm").feature_importances_
    assert found.sum() == pytest.approx(1)
    assert debt > income > 1.5 * max(idle, home)


@pytest.mark.parametrize("name", ["held_out_", "feature_importances_", "loss_"])
def test_an_unfitted_model_has_no_figures(name):
    with pytest.raises(NotFittedError):
        getattr(UELMRegressor(), name)


@pytest.mark.filterwarnings("error:.*no better than a constant")
def test_class_weights_do_not_make_a_good_model_seem_useless():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 2))
    y = X[:, 0] + rng.normal(size=1000) > 2
    model = uelm.UELMClassifier("fast", class_weight="balanced", random_state=0).fit(X, y)
    assert model.held_out_.auc > 0.8
    assert model.held_out_.log_loss > model.held_out_.constant.log_loss


def test_a_format_1_model_says_what_it_lacks():
    model = uelm.load(FOLDER / "format_1_classifier.uelm")
    assert set(model.held_out_.constant) == {"log_loss", "error_rate"}
    assert not hasattr(model, "feature_importances_")
    holes = pd.DataFrame(np.nan, [0], model.feature_names_in_)
    with pytest.warns(UserWarning, match="far more missing values"):
        assert model.predict_set(holes).all()  # its rows' classes are not known, nor anything here


@pytest.mark.parametrize("plot", [shap.plots.beeswarm, shap.plots.bar, shap.plots.waterfall])
def test_explanations_go_into_shaps_plots(loans, plot):
    model, X, _ = loans
    values, bases = why = pickle.loads(pickle.dumps(model.explain(X[:20])))
    assert why.feature_names == list(X)
    assert_allclose(bases + values.sum(axis=1), model.predict_proba(X[:20]), atol=1e-6)
    bad = why.to_shap()[:, :, "bad"]
    assert_allclose(bad.values, values[..., 0])
    plot(bad[0] if plot is shap.plots.waterfall else bad, show=False)
    names = " ".join(text.get_text() for text in plt.gcf().axes[0].get_yticklabels())
    plt.close("all")
    assert "debt" in names
    assert (f"{X['home'].iloc[0]} = home" in names) == (plot is shap.plots.waterfall)


@pytest.fixture(scope="module")
def ward():
    """Ten labs, each skipped more often for the gravely ill, and an age."""
    rng = np.random.default_rng(0)
    is_grave, X = rng.random(6000) < 0.15, rng.normal(size=(6000, 11))
    X[:, 1:3][rng.random((6000, 2)) < np.where(is_grave, 0.7, 0.08)[:, None]] = np.nan
    X[:, 3:][rng.random((6000, 8)) < 0.03] = np.nan
    return X, is_grave


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_hole_tells_only_in_rows_like_trainings(ward):
    model = UELMClassifier("fast", random_state=0).fit(*ward)
    usual, unordered = np.zeros((2, 1, 11))
    usual[:, 1:3], unordered[:, 1:] = np.nan, np.nan
    assert model.predict_proba(usual)[0, 1] > 0.8
    assert model.predict_proba(unordered)[0, 1] == pytest.approx(0.15, abs=0.04)
    assert model.feature_importances_[1:3].sum() > 0.6


def test_holes_can_be_told_to_tell_nothing(ward):
    X, is_grave = ward
    chances = UELMClassifier("fast", informative_holes=False, random_state=0).fit(X, is_grave)
    chances, holed = chances.predict_proba(X)[:, 1], np.isnan(X[:, 1:3]).all(axis=1)
    assert is_grave[holed].mean() > 0.8
    assert_allclose([chances[holed].mean(), chances[~holed].mean()], 0.15, atol=0.04)
