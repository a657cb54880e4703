"""Models that remember new rows, and learn from the labels that arrive."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import uelm
from tests.tables import plant, rmse
from uelm import UELMClassifier, UELMRegressor

N, N_LATER, STEP = 1000, 3200, 8


@pytest.fixture(scope="module")
def log():
    """After training, the level moves and the noise grows."""
    X, y = plant(rng := np.random.default_rng(0), 7000, delay=2, drift=0.3)
    return X, y + (np.arange(len(y)) > N + 50) * rng.normal(1.5, 0.4, len(y))


@pytest.fixture(scope="module")
def fitted(log):
    return UELMRegressor("fast", time="time", random_state=0).fit(log[0][:N], log[1][:N])


@pytest.fixture
def model(fitted):
    return copy.copy(fitted)


def follow(model, X, y, question):
    """Answer a few rows, and then be told the label of the last."""
    answers = []
    for start in range(N, N + N_LATER, STEP):
        rows = slice(start, start + STEP)
        answers.append(question(model, X[rows]))
        model.update(X[rows], np.where(np.arange(STEP) == STEP - 1, y[rows], np.nan))
    return np.concatenate(answers), y[N : N + N_LATER]


def test_labels_keep_predictions_and_intervals_true_under_drift(log, model, fitted):
    bounds, truth = follow(model, *log, UELMRegressor.predict_interval)
    frozen = fitted.predict_interval(log[0][N : N + len(truth)])
    covered = [np.mean((ends[:, 0] <= truth) & (truth <= ends[:, 1])) for ends in (frozen, bounds)]
    assert covered[0] < 0.4 < 0.85 < covered[1] < 0.93
    assert rmse(bounds.mean(axis=1), truth) < 0.45 * rmse(frozen.mean(axis=1), truth)


def test_labels_keep_sets_true_under_drift(log):
    X, y = log[0], 1.0 * (log[1] > 0.7)
    model = UELMClassifier("fast", time="time", random_state=0).fit(X[:N], y[:N])
    frozen = model.predict_set(X[N : N + N_LATER])
    sets, truth = follow(model, X, y, UELMClassifier.predict_set)
    covered = [
        members[np.arange(len(truth)), truth.astype(int)].mean() for members in (frozen, sets)
    ]
    assert covered[0] < 0.7 < 0.85 < covered[1] < 0.96


def test_remembered_rows_answer_as_given_ones_do(log, model):
    X = log[0]
    together = model.predict(X[N : N + 300])[-50:]
    assert_allclose(model.update(X[N : N + 250]).predict(X[N + 250 : N + 300]), together, atol=1e-5)


def test_rows_given_twice_count_once(log, model):
    X, y = log
    once = model.update(X[N:1300], y[N:1300]).predict_interval(X[1300:1350])
    model.update(X[N:1300], y[N:1300]).update(X[900:1100], y[900:1100]).update(X[1200:1300])
    assert_allclose(model.predict_interval(X[1300:1350]), once, atol=1e-9)


def test_late_labels_count_as_prompt_ones(log, model, fitted):
    X, y = log
    model.update(X[N:1300])
    without = model.predict(X[1300:1350])
    late = model.update(X[N:1300].assign(a=np.nan, b=np.nan, c=np.nan, d=np.nan), y[N:1300])
    prompt = copy.copy(fitted).update(X[N:1300], y[N:1300])
    assert_allclose(
        late.predict_interval(X[1300:1350]), prompt.predict_interval(X[1300:1350]), atol=1e-5
    )
    assert np.mean(late.predict(X[1300:1350]) - without) > 1


def test_a_row_is_never_answered_with_its_own_label(log, model):
    X, y = log
    before = model.predict(X[N : N + 1])
    assert_allclose(model.update(X[N : N + 1], y[N : N + 1] + 1).predict(X[N : N + 1]), before)


def test_the_state_is_bounded(log, model, tmp_path):
    (X, y), sizes = log, []
    for end in 5000, 7000:
        model.update(X[N:end], y[N:end]).save(tmp_path / "m.uelm")
        sizes.append((tmp_path / "m.uelm").stat().st_size)
    assert sizes[1] < 1.03 * sizes[0]
    assert_array_equal(uelm.load(tmp_path / "m.uelm").predict(X[-9:]), model.predict(X[-9:]))
    with pytest.warns(UserWarning, match="5 labels came for rows older than any remembered"):
        model.update(X[N : N + 5], y[N : N + 5])


def test_a_typo_in_a_label_does_no_harm(log, model):
    X = log[0]
    before = model.update(X[N : N + 1]).predict(X[N + 1 : N + 9])
    with pytest.warns(UserWarning, match="row 0"):
        model.update(X[N : N + 1], [1e6])
    assert_allclose(model.predict(X[N + 1 : N + 9]), before)


def test_a_failed_update_changes_nothing(log, model):
    X, y = log
    before = model.predict(X[N : N + 9])
    with pytest.raises(ValueError, match="no time"):
        model.update(X.assign(time=X["time"].mask(X.index == N + 5))[N:], y[N:])
    assert_array_equal(model.predict(X[N : N + 9]), before)


def test_a_respelt_series_keeps_its_memory(log):
    X, y = log[0].assign(unit="007"), log[1]
    model = UELMRegressor("fast", time="time", series="unit").fit(X[:N], y[:N])
    assert_array_equal(model.predict(X[N : N + 5].assign(unit=7.0)), model.predict(X[N : N + 5]))


def test_a_model_without_time_points_to_recalibrate(log):
    X, y = log
    with pytest.raises(ValueError, match="use recalibrate"):
        UELMRegressor("fast").fit(X[:100], y[:100]).update(X[100:110], y[100:110])
