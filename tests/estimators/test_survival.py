"""Survival against known curves, and against scikit-survival's measures."""

import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import uelm
from uelm import UELMSurvival

pytestmark = pytest.mark.filterwarnings("ignore::uelm.messages.InputWarning")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def true_survival(X, times):
    return np.exp(-np.outer(np.exp(X[:, 0]), times) / 100)


def records(events, times):
    return np.rec.fromarrays([np.asarray(events, bool), times], names="died,days")


def cohort(n_rows, seed=0):
    """The hazard goes by the first column, of which the second is a noisy copy."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3))
    X[:, 1] = X[:, 0] + 0.3 * X[:, 1]
    lives = rng.exponential(100 * np.exp(-X[:, 0]))
    ends = rng.uniform(0, 300, n_rows)
    return X, records(lives <= ends, np.minimum(lives, ends))


def fast(**arguments):
    return UELMSurvival("fast", random_state=0, **arguments)


@pytest.fixture(scope="module")
def model():
    X, y = cohort(2000)
    return fast().fit(uelm.ampute(X, 0.2, random_state=0), y)


def test_curves_are_near_the_truth_even_where_the_cause_is_a_hole(model):
    X, _ = cohort(500, seed=1)
    times = [10, 50, 100, 200]
    truth = true_survival(X, times)
    assert np.abs(model.predict_survival(X, times) - truth).mean() < 0.04
    X[:, 0] = np.nan
    assert np.abs(model.predict_survival(X, times) - truth).mean() < 0.07


def test_curves_never_rise_for_any_row(model):
    X = uelm.ampute(
        cohort(300, seed=1)[0] * np.geomspace(1, 1e4, 300)[:, None], 0.3, random_state=0
    )
    curves = model.predict_survival(X, np.linspace(0, model.unique_times_[-1], 500))
    assert (np.diff(curves) <= 0).all()
    assert (curves[:, 0] == 1).all()
    assert curves.min() >= 0


def test_an_effect_may_turn_round_with_time(rng):
    operated = rng.random(3000) < 0.5
    early = np.where(rng.random(3000) < 0.25, rng.uniform(0, 10, 3000), rng.exponential(600, 3000))
    lives = np.where(operated, early, rng.exponential(120, 3000))
    X = np.column_stack([operated, rng.normal(size=3000)])
    model = fast().fit(X, records(lives < 300, np.minimum(lives, 300)))
    found = model.predict_survival([[1, 0], [0, 0]], [10, 250])
    assert_allclose(found, [[0.74, 0.49], [0.92, 0.12]], atol=0.06)


def test_follow_up_may_depend_on_an_input(rng):
    """The high risks are lost early, so that the cohort's own curve flatters them."""
    X = rng.normal(size=(4000, 2))
    lives = rng.exponential(100 * np.exp(-X[:, 0]))
    ends = rng.exponential(100 * np.exp(-X[:, 0]))
    model = fast().fit(X, records(lives <= ends, np.minimum(lives, ends)))
    rows = np.array([[-1.0, 0], [0, 0], [1, 0]])
    truth = true_survival(rows, [30, 100])
    is_followed = truth**2 > 0.05  # the share of such rows that is still at risk
    errors = model.predict_survival(rows, [30, 100]) - truth
    assert np.abs(errors[is_followed]).max() < 0.05


def test_ties_and_zero_times(rng):
    X = rng.normal(size=(1500, 2))
    lives = np.floor(rng.exponential(3, 1500))
    model = fast().fit(X, records(lives < 5, np.minimum(lives, 4)))
    found = model.predict_survival(X, [0, 0.5, 1, 4]).mean(axis=0)
    assert_allclose(found, [np.mean(lives > time) for time in (0, 0, 1, 4)], atol=0.01)


@pytest.mark.parametrize("preset", ["balanced", "paper"])
@pytest.mark.parametrize(
    ("events", "times"),
    [
        ([1, 0], [1, 2]),
        ([0, 1], [1, 2]),
        ([1] * 30, [0] * 30),
        ([1] * 30, range(30)),
        ([0] * 29 + [1], range(30)),
    ],
)
def test_tiny_cohorts_get_chances(preset, events, times, rng):
    X = rng.normal(size=(len(events), 2))
    model = UELMSurvival(preset, random_state=0).fit(X, records(events, np.array(times, float)))
    curves = model.predict_survival_function(X, return_array=True)
    assert ((curves >= 0) & (curves <= 1)).all()


def test_the_forms_of_y_agree():
    X, y = cohort(120)
    forms = [
        y[["days", "died"]],
        np.column_stack([y.died, y.days]),
        list(zip(y.days, y.died, strict=True)),
        pd.DataFrame({"days": y.days, "died": y.died}),
        pl.DataFrame({"died": y.died.astype(int), "days": y.days}),
    ]
    expected = fast().fit(X, y).predict(X)
    for form in forms:
        assert_array_equal(fast().fit(X, form).predict(X), expected)


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("days", -1, "Row 7: the time is negative"),
        ("days", np.nan, "Row 7: the time is missing"),
        ("days", np.inf, "Row 7: the time is infinite"),
        ("days", "soon", "Row 7: the time 'soon' is not a usable number"),
        ("died", 2, "Row 7: the event is '2'; it must have two values"),
        ("died", "dead", "Row 7: the event is 'dead'"),
        ("died", np.nan, "Row 7: the event is missing"),
    ],
)
def test_a_bad_cell_of_y_is_named(column, value, message):
    X, y = cohort(40)
    y = pd.DataFrame({"days": y.days, "died": y.died.astype(int)}).astype({column: object})
    y.loc[7, column] = value
    with pytest.raises(ValueError, match=message):
        fast().fit(X, y)


def test_other_bad_targets_are_refused():
    X, y = cohort(40)
    with pytest.raises(ValueError, match="No row in use has an event"):
        fast().fit(X, records(np.zeros(40), y.days))
    with pytest.raises(ValueError, match="No row in use has an event"):
        fast().fit(X, y, sample_weight=~y.died)
    with pytest.raises(ValueError, match="the event is '2'"):
        fast().fit(X, np.column_stack([y.days, y.died + 1]))
    with pytest.raises(ValueError, match="must be a plain number"):
        fast().fit(X, pd.DataFrame({"died": y.died, "time": pd.to_timedelta(y.days, "D")}))
    with pytest.raises(ValueError, match="record array or two columns"):
        fast().fit(X, y.days)


def test_times_that_training_says_nothing_of_are_refused(model):
    row = [[0.0, 0.0, 0.0]]
    with pytest.raises(ValueError, match="301, which is past the last follow-up of training, 29"):
        model.predict_survival(row, [10, 301])
    with pytest.raises(ValueError, match="past the last follow-up"):
        model.explain(row, at=301)
    with pytest.raises(ValueError, match="past the last follow-up"):
        model.predict_survival_function(row)[0](301)
    for times in -1, [np.nan], [], "soon":
        with pytest.raises(ValueError, match="none of them negative or missing"):
            model.predict_survival(row, times)


def test_weights_undo_the_oversampling_of_events():
    X, y = cohort(4000)
    kept = y.died | (np.arange(4000) % 4 == 0)
    model = fast().fit(X[kept], y[kept], sample_weight=np.where(y.died, 1, 4)[kept])
    found = model.predict_survival(X, [50, 150]).mean(axis=0)
    assert_allclose(found, true_survival(X, [50, 150]).mean(axis=0), atol=0.025)


def test_groups_are_held_out_together(rng):
    """A patient's rows share their outcome, which the inputs only identify."""
    patients = np.arange(60).repeat(8)
    X = rng.normal(size=(60, 4))[patients] + 0.1 * rng.normal(size=(480, 4))
    y = records(np.ones(480), rng.exponential(size=60)[patients])
    assert fast().fit(X, y).held_out_.concordance > 0.7
    assert fast().fit(X, y, groups=patients).held_out_.concordance < 0.6
    assert fast(cv=GroupKFold(3)).fit(X, y, groups=patients).held_out_.concordance < 0.6


def test_questions_are_about_the_risk_by_a_time(model):
    X = np.array([[1.0, 1.0, 0.0], [np.nan, np.nan, np.nan]])
    values, bases = model.explain(X, at=50)
    assert_allclose(bases + values.sum(axis=1), 1 - model.predict_survival(X, 50)[:, 0])
    values, bases = model.explain(X)
    assert_allclose(bases + values.sum(axis=1), model.predict(X))
    effect = model.effect(X[:1], 0, at=50, grid=[1.0])
    assert_allclose(effect.mean, 1 - model.predict_survival(X[:1], 50)[0])
    early, later = (model.value_of_measuring(X, at=time)[1] for time in (2, 50))
    assert later[0] > 10 * max(later[2], early[0])


def test_saving_and_pickling(model, tmp_path):
    X, _ = cohort(20, seed=1)
    model.save(tmp_path / "m.uelm")
    for copy in uelm.load(tmp_path / "m.uelm"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(copy.predict_survival(X, [9, 99]), model.predict_survival(X, [9, 99]))
        assert copy.held_out_ == model.held_out_
        assert copy.get_params() == model.get_params()


def test_dask_gives_the_same_model():
    X, y = cohort(9000)
    small = fast(n_neurons=32, n_components=1)
    expected = clone(small).fit(X, y)
    lazy_X = da.from_array(X, chunks=(4000, 3))
    frame = dd.from_pandas(pd.DataFrame({"days": y.days, "died": y.died}), npartitions=2)
    for lazy_y in frame, da.from_array(np.asarray(y), chunks=5000):
        model = clone(small).fit(lazy_X, lazy_y)
        found = model.predict_survival(lazy_X, [9, 99]).compute()
        assert_allclose(found, expected.predict_survival(X, [9, 99]), atol=1e-9)
    values, _ = model.explain(lazy_X[:3], at=9)
    assert_allclose(values.compute(), expected.explain(X[:3], at=9).values, atol=1e-9)


def test_scikit_survival_agrees_and_its_tools_work(model):
    metrics = pytest.importorskip("sksurv.metrics")
    X, y = cohort(300, seed=1)
    X = X.round()
    y = np.asarray(records(y.died, y.days.round(-1)))
    expected = metrics.concordance_index_censored(y["died"], y["days"], model.predict(X))[0]
    assert model.score(X, y) == pytest.approx(expected)
    copies = np.arange(300) % 3
    repeated = np.arange(300).repeat(copies)
    assert model.score(X, y, copies) == pytest.approx(model.score(X[repeated], y[repeated]))

    y["days"] = np.minimum(y["days"], 150)
    scorer = metrics.as_integrated_brier_score_scorer(fast(), times=[20, 50, 100])
    search = GridSearchCV(scorer, {"estimator__alpha": [None, 0.0]}, cv=2, error_score="raise")
    assert search.fit(X, y).best_score_ > -0.2
    pipeline = make_pipeline(StandardScaler(), fast()).fit(X, y)
    assert pipeline.score(X, y) > 0.7


def test_a_study_scores_as_scikit_survival_does():
    metrics = pytest.importorskip("sksurv.metrics")
    X, y = cohort(300)
    y = np.asarray(y)
    report = uelm.study(X, y, presets=["fast"], folds=2, at=[30, 90])
    comparison = report._comparison
    _, expected = metrics.brier_score(y, y[comparison.tested], 1 - comparison.answers, [30, 90])
    scores = dict(report.scores.filter(metric="brier")["method", "error"].rows())
    assert list(scores) == ["fast", "mean-filling", "deletion", "Kaplan-Meier"]
    assert scores["fast"] == pytest.approx(expected.mean())
    assert scores["fast"] < 0.9 * scores["Kaplan-Meier"]
