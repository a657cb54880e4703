"""Targets that are limits, and rows that have no target."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import uelm
from uelm import UELMClassifier, UELMRegressor

pytestmark = pytest.mark.filterwarnings("ignore::uelm.messages.InputWarning")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def fast(kind=UELMRegressor, **arguments):
    return kind("fast", random_state=0, **arguments)


def censored(y, sign, share=1 / 3):
    limit = np.quantile(y, share if sign == "<" else 1 - share)
    return np.where(y < limit if sign == "<" else y > limit, np.array(f"{sign}{limit}", object), y)


def rmse(errors):
    return np.sqrt(np.mean(errors**2))


def line(rng, n_rows=3000):
    X = rng.normal(size=(n_rows, 3))
    return X, 2 * X[:, 0] + 0.5 * rng.normal(size=n_rows)


def coverage(model, X, y):
    lower, upper = model.predict_interval(X).T
    return np.mean((lower <= y) & (y <= upper))


@pytest.mark.parametrize(("sign", "level"), [("<", 0), ("<", 500), (">", 0), (">", 20)])
def test_a_line_goes_on_past_the_limit(sign, level, rng):
    X, y = line(rng)
    y += level
    model = fast().fit(X[:1000], censored(y[:1000], sign))
    assert rmse(model.predict(X[1000:]) - y[1000:]) < 0.58
    assert model.held_out_.rmse == pytest.approx(0.5, abs=0.07)
    assert 0.87 < coverage(model, X[1000:], y[1000:]) < 0.93


@pytest.mark.parametrize("sign", "<>")
def test_a_skewed_target_gets_its_link_and_keeps_its_mean(sign, rng):
    X, y = line(rng)
    y = np.exp(0.3 * y)
    model = fast().fit(X[:1000], censored(y[:1000], sign))
    assert model.loss_ != "squared_error"
    assert model.predict(X).mean() == pytest.approx(y.mean(), rel=0.05)
    assert 0.86 < coverage(model, X[1000:], y[1000:]) < 0.94


def test_one_of_several_targets_may_have_limits(rng, tmp_path):
    X, y = line(rng, 800)
    frame = pd.DataFrame({"cut": censored(y, "<"), "whole": X[:, 1]})
    frame.loc[:9, "whole"] = np.nan
    with pytest.warns(UserWarning, match="Some targets are missing in 10 rows"):
        model = fast().fit(X, frame)
    model.save(tmp_path / "m.uelm")
    found = uelm.load(tmp_path / "m.uelm").predict([[-1.2, 1, 0]])
    assert_allclose(found, [[-2.4, 1]], atol=0.4)


def test_recalibrating_and_scoring_take_limits(rng):
    X, y = line(rng)
    model = fast().fit(X[:1000], y[:1000])
    noisier = y + 1.5 * rng.normal(size=len(y))
    model.recalibrate(X[1000:2000], censored(noisier[1000:2000], "<"))
    assert 0.86 < coverage(model, X[2000:], noisier[2000:]) < 0.94
    rows = [[-2, 0, 0], [0, 0, 0], [2, 0, 0]]
    assert model.score(rows, ["<-1", 0, ">1"]) > 0.95
    assert model.score(rows, [">-1", 0, "<1"]) < 0


def test_limits_alone_are_refused(rng):
    with pytest.raises(ValueError, match="only limits"):
        fast().fit(rng.normal(size=(30, 2)), ["<1", "<2"] * 15)


def test_a_study_takes_limits_and_unlabelled_rows(rng):
    X, y = line(rng, 300)
    y = censored(y, "<")
    y[:50] = None
    report = uelm.study(X, y, presets=["fast"], folds=2)
    assert report.scores["rows"].unique().to_list() == [250]
    assert report.scores["error"][0] < 0.6
    assert "actual values are limits" in report._repr_html_()


def curve(rng, n_rows):
    """Inputs along a winding curve, which a few rows cannot trace."""
    along = rng.uniform(-3, 3, n_rows)
    X = np.column_stack([np.sin(k * along + k) for k in (0.5, 1, 1.5, 2, 2.5, 3)])
    return uelm.ampute(X + 0.02 * rng.normal(size=X.shape), 0.45, random_state=0), along


def test_unlabelled_rows_teach_the_mixture(rng):
    X, y = curve(rng, 2500)
    given = np.where(np.arange(1500) < 80, y[:1500], np.nan)
    with pytest.warns(UserWarning, match="1,420 rows without a target"):
        taught = fast(n_components=24).fit(X[:1500], given)
    alone = fast(n_components=24).fit(X[:80], y[:80])
    errors = [rmse(model.predict(X[1500:]) - y[1500:]) for model in (taught, alone)]
    assert errors[0] < 0.85 * errors[1]
    assert taught.held_out_.rows == 80


@pytest.mark.parametrize("classes", [["no", "yes"], [0, 1], [False, True]])
@pytest.mark.parametrize("arguments", [{}, {"cv": 3}, {"preset": "paper", "n_neurons": 8}])
def test_a_hole_is_no_class(classes, arguments, rng):
    X, y = line(rng, 200)
    labels = np.array(classes, object)[(y > 0).astype(int)]
    given = np.where(np.arange(200) % 2, labels, None)
    model = fast(UELMClassifier).set_params(**arguments).fit(X, given)
    assert model.classes_.tolist() == classes
    assert model.score(X, labels) > 0.8


def test_rare_labels_are_all_found_wherever_the_rows_live(rng):
    X, y = line(rng, 20_000)
    y[:-60] = np.nan
    model = fast().fit(X, y)
    assert model.held_out_.rows == 60
    lazy = fast().fit(da.from_array(X, chunks=(7000, 3)), da.from_array(y, chunks=9000))
    assert_array_equal(lazy.predict(X[:50]), model.predict(X[:50]))


def test_rows_keep_their_numbers_among_unlabelled_ones(rng):
    X, y = line(rng, 200)
    y[:100] = np.nan
    X[[5, 150], [0, 1]] = 1e6
    with pytest.warns(UserWarning, match="row 5 in 'x0', row 150 in 'x1'"):
        fast().fit(X, y)
    y[170] = np.inf
    with pytest.raises(ValueError, match="row 170"):
        fast().fit(X, y)
