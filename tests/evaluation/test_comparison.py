import datetime as dt
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import HistGradientBoostingRegressor
from threadpoolctl import threadpool_limits

import uelm
from uelm import UELMRegressor, ampute
from uelm.cells import Cells
from uelm.columns.table import as_table
from uelm.engine.threads import threads
from uelm.estimators.arguments import make_batch
from uelm.evaluation import insight, methods
from uelm.evaluation.comparison import cross_validate
from uelm.evaluation.methods import BASELINES, fit_trees, methods_for
from uelm.evaluation.scores import score
from uelm.evaluation.study import Study, make_splits
from uelm.options import Options
from uelm.training import tables

N = 240
RNG = np.random.default_rng(0)
FULL = RNG.normal(size=(N, 3))
X = ampute(FULL, 0.2, random_state=0)
Y = 3 * FULL[:, 0] + FULL[:, 1] + 0.3 * RNG.normal(size=N)


def study_of(X=X, y=Y, *, classify=False, **extras):
    task = "classification" if classify else "regression"
    return Study.of(make_batch(X, y, classify=classify, **extras), ("y",), Options(task=task))


def compare(study, chosen=None):
    return cross_validate(study, make_splits(study, 3), chosen or methods_for(["fast"]))


def test_random_folds_test_each_row_once_and_share_out_a_rare_class():
    y = np.arange(N) % 40 == 0
    splits = make_splits(study_of(y=y, classify=True), 3)
    assert_array_equal(np.sort(np.concatenate([split.test for split in splits])), np.arange(N))
    for train, test in splits:
        assert (len(train), y[test].sum(), np.intersect1d(train, test).size) == (160, 2, 0)


def test_no_group_is_on_both_sides():
    groups = np.array([f"patient {i % 17}" for i in range(N)])
    splits = make_splits(study_of(groups=groups), 4)
    assert [set(groups[train]) & set(groups[test]) for train, test in splits] == [set()] * 4


def test_training_rows_come_before_test_rows():
    times = np.random.default_rng(1).permutation(N) // 4
    splits = make_splits(study_of(times=times), 4)
    assert [times[train].max() < times[test].min() for train, test in splits] == [True] * 4


def test_too_few_groups_or_rows_are_refused():
    with pytest.raises(ValueError, match=r"Too few groups \(3\) for 5 folds"):
        uelm.study(X, Y, groups=np.arange(N) % 3, folds=5)
    with pytest.raises(ValueError, match="8 rows are too few for 5 folds"):
        uelm.study(X[:8], Y[:8], folds=5)


def test_the_calibration_inside_a_fold_predicts_later_rows(monkeypatch):
    gaps, try_split = [], tables._try_split

    def spy(sample, reader, plan, train, test):
        gaps.append(sample.batch.times[test].min() - sample.batch.times[train].max())
        return try_split(sample, reader, plan, train, test)

    monkeypatch.setattr(tables, "_try_split", spy)
    compare(study_of(times=np.arange(N)[::-1]), methods_for(["fast"])[:1])
    assert len(gaps) >= 3
    assert min(gaps) > 0


def test_the_calibration_inside_a_fold_keeps_groups_whole():
    study = study_of(groups=np.arange(N) % 12)
    wanted = UELMRegressor("fast", random_state=0).fit(X, Y, groups=study.rows.groups)
    with threads(3):
        found = methods.fit_preset("fast", study, study.rows).model.region(Cells(X), 0.9)
    assert_array_equal(found[..., 0], wanted.predict_interval(X))


def test_test_rows_do_not_touch_any_fit():
    study = study_of()
    first = make_splits(study, 3)[:1]
    watched, *others = first[0].test
    X_changed, y_changed = X.copy(), Y.copy()
    X_changed[others] += 2
    y_changed[[watched, *others]] -= 5
    before, after = (
        cross_validate(version, first, methods_for(["fast", "paper"]))
        for version in (study, study_of(X_changed, y_changed))
    )
    assert len(before.outcomes) == 6
    for name, outcome in before.outcomes.items():
        assert_allclose(after.outcomes[name].answers[0], outcome.answers[0], atol=1e-9)
    assert_allclose(insight.intervals(after)[0], insight.intervals(before)[0], atol=1e-9)


@pytest.mark.parametrize("deletes", [False, True])
def test_filling_and_deletion_are_the_fast_preset_on_a_cleaned_table(deletes):
    kept = ~np.isnan(X).any(axis=1) if deletes else np.ones(N, bool)
    filled, study = np.where(np.isnan(X), np.nanmean(X[kept], axis=0), X), study_of()
    wanted = UELMRegressor("fast", random_state=0).fit(filled[kept], Y[kept]).predict(filled)
    predict = (methods.fit_deletion if deletes else methods.fit_mean_filling)(study, study.rows)
    assert_allclose(predict(study.rows.X)[:, 0], wanted, atol=1e-4)


def test_filling_gives_a_hole_the_commonest_label_and_leaves_a_new_label():
    labels = ["a", "a", "b", "c"] * 30
    study = study_of(pl.DataFrame({"label": labels}), 10.0 * (np.array(labels) == "a"))
    new = as_table(pl.DataFrame({"label": [None, "a", "new"]}))
    answers = methods.fit_mean_filling(study, study.rows)(new)[:, 0]
    assert_allclose(answers, [10, 10, 5], atol=2)


def test_a_table_without_a_usable_column_is_refused():
    with pytest.raises(ValueError, match="No col"):
        uelm.study(np.full((N, 1), np.nan), Y)


def test_the_trees_are_scikit_learns_with_the_rows_weights():
    weights = np.arange(N) % 3 + 1.0
    study = study_of(weights=weights)
    with threadpool_limits(1):
        wanted = HistGradientBoostingRegressor().fit(X, Y, weights).predict(X)
    assert_allclose(fit_trees(study, study.rows)(study.rows.X)[:, 0], wanted)


def test_every_method_takes_mixed_columns_and_a_class_that_training_lacks():
    start, rows = dt.datetime(2024, 1, 1), range(N)
    frame = pl.DataFrame(
        {
            "number": FULL[:, 0],
            "count": list(rows),
            "label": ["abc"[i % 3] for i in rows],
            "flag": [i % 5 == 0 for i in rows],
            "stamp": [start + dt.timedelta(hours=7 * i) for i in rows],
            "day": [start.date() + dt.timedelta(days=i) for i in rows],
            "clock": [dt.time(i % 24) for i in rows],
        }
    )
    y = np.array(["alone", *np.where(FULL[1:, 0] > 0, "up", "down")], dtype=object)
    comparison = compare(study_of(ampute(frame, 0.1, random_state=0), y, classify=True))
    assert comparison.failures == {}
    for name, (_, answers) in comparison.outcomes.items():
        right = comparison.study.target.classes[answers.argmax(axis=1)] == y[comparison.tested]
        assert_allclose(answers.sum(axis=1), 1)
        assert answers[comparison.tested == 0, 0] == 0
        assert (right.mean() > 0.8) == (name != "constant")


def test_the_trees_are_not_overconfident_on_noise_even_with_a_lone_class():
    y = np.r_[2, np.random.default_rng(0).integers(2, size=N - 1)]
    trees, *_, constant = BASELINES
    losses = score(compare(study_of(y=y, classify=True), [constant, trees]))
    assert losses[1].difference < 0.15


def test_the_trees_take_more_categories_than_their_limit():
    frame = pl.DataFrame({"town": [f"town {i % 300}" for i in range(900)], "x": np.arange(900.0)})
    study = study_of(frame, np.arange(900.0))
    assert np.abs(fit_trees(study, study.rows)(study.rows.X)[:, 0] - np.arange(900)).mean() < 10


def test_a_baseline_that_cannot_run_is_reported_and_the_first_method_raises():
    holed = FULL.copy()
    holed[np.arange(N), np.arange(N) % 3] = np.nan
    *_, deletion, constant = BASELINES
    comparison = compare(study_of(holed), [constant, deletion])
    assert comparison.failures == {"deletion": "no training row is complete"}
    with pytest.raises(ValueError, match="one fold: no training row"):
        compare(study_of(holed), [deletion, constant])


def test_an_empty_column_is_warned_of_and_makes_no_holes():
    study = study_of(np.column_stack([X, np.full(N, np.nan)]))
    assert ["has no value" in str(warning) for warning in study.warnings] == [True]
    assert_array_equal(study.holes, np.isnan(X))
    assert compare(study, BASELINES[-2:]).failures == {}


def test_a_sample_keeps_rows_whole_and_weightless_rows_go():
    study = study_of(weights=np.arange(N) % 2, times=np.arange(N))
    sample = study.at_most(50).rows
    assert (len(study.rows), len(sample), sample.weights.min()) == (N // 2, 50, 1)
    assert_array_equal(sample.y, Y[sample.times])
    reseeded = replace(study, options=replace(study.options, seed=1))
    assert not np.array_equal(reseeded.at_most(50).rows.times, sample.times)


def test_importance_and_the_cost_of_holes_match_a_linear_model():
    comparison = compare(study_of(), methods_for(["fast"])[:1])
    missing = np.isnan(X).mean(axis=0)
    effects = np.abs(np.nan_to_num(X) * [3, 1, 0]).mean(axis=0)
    assert_allclose(insight.importance(comparison).values[:, 0], effects, atol=0.3)
    costs = insight.cost_of_holes(comparison).values[:, 0]
    assert_allclose(costs, missing * [9, 1, 0], rtol=0.4, atol=0.1)
