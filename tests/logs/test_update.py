"""Models that remember new rows, and learn from the labels that arrive."""

import copy
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import r2_score

import uelm
from tests.tables import hours, plant, rmse, wandering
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
    with pytest.warns(UserWarning, match="5 target values came for rows older than any remembered"):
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


@pytest.fixture(scope="module")
def steady():
    """A plant whose target is about 17, with a noise of 0.3, and a model of it."""
    rng = np.random.default_rng(0)
    cells = wandering(rng, (1500, 2), 10)
    X = pd.DataFrame(cells * [3, 10] + [20, 50], columns=["a", "b"]).assign(time=hours(1500))
    y = 17 + cells[:, 0] + np.sin(cells[:, 1]) + 0.3 * wandering(rng, 1500, 2)
    return X, y, UELMRegressor("fast", time="time", random_state=0).fit(X[:N], y[:N])


@pytest.mark.filterwarnings("ignore:A target value that lies")
@pytest.mark.parametrize("step", [3, 30, 300, -300])
def test_a_step_is_followed_past_any_range_that_training_saw(steady, step):
    X, y, model = steady[0], steady[1] + 0.3 * step, copy.copy(steady[2])
    model.update(X[N : N + 100], y[N : N + 100])
    bounds = []
    for row in range(N + 100, len(X)):
        bounds.append(model.predict_interval(X[row : row + 1])[0])
        model.update(X[row : row + 1], y[row : row + 1])
    lower, upper = np.transpose(bounds)
    assert 0.87 <= np.mean((lower <= y[N + 100 :]) & (y[N + 100 :] <= upper)) <= 0.93
    assert np.mean(upper - lower) < 1.3


def test_coverage_holds_where_the_errors_size_misleads(steady):
    """One label in five is far off, and never two in a row, so none is ever believed."""
    X, y, model = steady[0], steady[1].copy(), copy.copy(steady[2])
    y[N::5] += 5
    with pytest.warns(UserWarning, match="held back"):
        model.update(X[N:1400], y[N:1400])
    lower, upper = model.predict_interval(X[1400:]).T
    assert np.mean((lower <= y[1400:]) & (y[1400:] <= upper)) > 0.85


def test_a_slipped_digit_is_held_back_until_it_is_corrected(steady):
    X, y, fitted = steady
    unlabelled, labelled = (
        copy.copy(fitted).update(X[N : N + 1], label).predict(X[N + 1 : N + 3])
        for label in (None, y[N : N + 1])
    )
    with pytest.warns(UserWarning, match="is held back, in row 0"):
        model = copy.copy(fitted).update(X[N : N + 1], y[N : N + 1] / 10)
    assert_allclose(model.predict(X[N + 1 : N + 3]), unlabelled)
    model.update(X[["time"]][N : N + 1], y[N : N + 1])
    assert_allclose(model.predict(X[N + 1 : N + 3]), labelled)


def test_a_bound_that_the_user_gave_never_gives_way(steady):
    X, y, _ = steady
    model = UELMRegressor("fast", time="time", bounds=(0, None)).fit(X[:N], y[:N])
    assert model.update(X[N:1100], y[N:1100] - 50).predict(X[1100:]).min() == 0


@pytest.mark.parametrize("fault", [lambda b: b * 3.6, lambda b: b * 1000, lambda b: 0 * b - 9999])
def test_a_broken_input_is_named_and_not_learnt_from(steady, fault):
    X, y, fitted = steady
    with pytest.warns(UserWarning, match="'b' seems broken"):
        model = copy.copy(fitted).update(X[N:1100].assign(b=fault(X["b"])), y[N:1100])
    after, frozen = (rmse(each.predict(X[1100:]), y[1100:]) for each in (model, fitted))
    assert after < 1.15 * frozen


def test_a_label_of_trainings_last_rows_may_come_late(steady):
    X, y, _ = steady
    awaited = np.where(np.arange(N) < N - 20, y[:N], np.nan)
    model = UELMRegressor("fast", time="time", random_state=0).fit(X[:N], awaited)
    before = model.predict(X[N : N + 1])
    model.update(X[["time"]][N - 20 : N], y[N - 20 : N] + 1)
    assert model.predict(X[N : N + 1]) > before + 0.5


def test_older_rows_in_a_question_do_not_cost_the_later_ones_their_memory(steady):
    X, _, model = steady
    assert_allclose(model.predict(X)[N:], model.predict(X[N:]), atol=1e-5)


def test_a_file_holds_no_earlier_row_and_after_forget_no_row_or_name(steady, tmp_path):
    X, y, _ = steady
    X = X.assign(unit=np.tile(["Ada Lovelace", "Emmy Noether"], len(X) // 2))
    model = UELMRegressor("fast", time="time", series="unit").fit(X[:N], y[:N])

    def saved():
        model.save(tmp_path / "m.uelm")
        with zipfile.ZipFile(tmp_path / "m.uelm") as archive:
            return b"".join(map(archive.read, archive.namelist()))

    def rows_in(content):
        cells = X[["a", "b"]].to_numpy()
        return [row for row in range(N) if cells[row].tobytes() in content]

    assert rows_in(saved()) == [N - 2, N - 1]
    with pytest.warns(UserWarning, match="takes them all for new"):
        model.forget()
    assert b"Lovelace" not in saved()
    assert not rows_in(saved())
    assert rmse(uelm.load(tmp_path / "m.uelm").predict(X[N:]), y[N:]) < 0.4


def test_a_target_with_holes_is_scored_where_it_is_known(steady):
    X, y, model = steady
    sparse = np.where(np.arange(len(y)) % 3, np.nan, y)[N:]
    known = ~np.isnan(sparse)
    assert model.score(X[N:], sparse) == r2_score(sparse[known], model.predict(X[N:])[known])
