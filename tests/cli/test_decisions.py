"""The flags for skewed targets, rare classes and holes that tell something."""

import json

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import uelm
from uelm.workflow.problem import holds_classes

RNG = np.random.default_rng(0)
X = RNG.normal(size=(2000, 2))
TABLE = pl.DataFrame(X, ["a", "b"], orient="row")
CLAIMS = TABLE.with_columns(y=RNG.poisson(np.exp(0.5 * X[:, 0] - 1.5)))
COSTS = TABLE.with_columns(y=RNG.lognormal(X.mean(axis=1), 0.3))
LOANS = TABLE.with_columns(y=np.where(X[:, 0] + RNG.normal(size=2000) > 2.2, "default", "paid"))


@pytest.fixture
def predict(succeed):
    return lambda *flags: succeed("predict", "m.uelm", "train.csv", *flags)


@pytest.mark.parametrize("mean", [0.05, 0.3, 1.0, 2.0])
@pytest.mark.parametrize("n", [500, 5000])
def test_counts_are_seldom_taken_for_classes(mean, n):
    samples = [np.random.default_rng(seed).poisson(mean, n) for seed in range(20)]
    assert sum(holds_classes(pl.Series(counts)) for counts in samples if counts.max() > 1) <= 1


@pytest.mark.parametrize(
    "rows", [[50, 50, 50], [700, 200, 100], [164, 55, 36, 35, 13], [90, 400, 10, 300, 3], [990, 10]]
)
def test_codes_are_classes(fit_fast, rows):
    codes = np.repeat(np.arange(len(rows)), rows)
    frame = TABLE.head(len(codes)).with_columns(y=codes)
    assert "task: classification of 'y'" in fit_fast(frame, "--target", "y").err


def test_fit_takes_counts_for_a_quantity(fit_fast):
    assert "task: regression of 'y' (or pass --task" in fit_fast(CLAIMS, "--target", "y").err


def test_fit_says_when_it_chose_a_log_link(fit_fast, succeed):
    chosen = fit_fast(COSTS, "--target", "y")
    assert "loss: gamma, with a log link" in chosen.err
    assert "deviance of y" in chosen.out
    assert json.loads(succeed("inspect", "m.uelm", "--json").out)["loss"] == "gamma"
    assert "log link" not in fit_fast(COSTS, "--target", "y", "--loss", "squared_error").err
    assert uelm.load("m.uelm").loss_ == "squared_error"


def test_quantiles_and_bounds_are_the_librarys(fit_fast, predict):
    fit_fast(COSTS, "--target", "y", "--bounds", "Y=0.001:", "--no-informative-holes")
    model, table = uelm.load("m.uelm"), predict("--quantile", 0.95, "--quantile", 0.5).table
    assert (model.bounds, model.informative_holes) == ((0.001, None), False)
    expected = model.predict_quantiles(TABLE, [0.95, 0.5])
    assert_allclose(table["quantile_0.95", "quantile_0.5"].to_numpy(), expected, rtol=1e-6)


def test_evaluate_scores_a_given_loss_by_its_deviance(succeed, workspace):
    CLAIMS.write_csv("t.csv")
    flags = "--target y --loss poisson --preset fast --folds 2 -o -"
    scores = succeed("evaluate", "t.csv", *flags.split()).table
    errors = dict(scores.filter(metric="deviance", holes="all")["method", "error"].rows())
    assert scores["metric"][0] == "deviance"
    assert errors["fast"] < min(errors["constant"], errors["HistGradientBoosting"])


def test_classes_get_their_ranking_in_fit_and_evaluate(fit_fast, succeed):
    flags = "--target", "y", "--preset", "fast", "--folds", 2
    for out in fit_fast(LOANS, "--target", "y").out, succeed("evaluate", "train.csv", *flags).out:
        assert all(name in out for name in ("Brier score", "AUC", "average precision"))


def test_a_threshold_is_for_the_rarer_class_unless_one_is_named(fit_fast, predict):
    fit_fast(LOANS, "--target", "y")
    for given, label, least in ("0.1", "default", 0.1), ("paid=0.99", "paid", 0.99):
        run = predict("--threshold", given)
        called = run.table["prediction"] == label
        assert 0 < called.sum() < len(called)
        assert called.to_list() == (run.table[f"probability_{label}"] >= least).to_list()
        assert f"predicting {label!r} at a probability of" in run.err


def test_sets_by_class_hold_the_rare_one(fit_fast, predict):
    fit_fast(LOANS, "--target", "y")
    sets = predict("--interval", 0.9).table
    assert sets.filter(y="default")["prediction_set"].str.contains("default").mean() > 0.85
    assert predict("--interval", 0.9, "--per-class").table.equals(sets)
    smaller = predict("--interval", 0.9, "--no-per-class").table["prediction_set"]
    overall = uelm.load("m.uelm").predict_set(TABLE, 0.9, per_class=False)
    assert smaller.str.contains("default").to_list() == overall[:, 0].tolist()
    assert overall[:, 0].sum() < sets["prediction_set"].str.contains("default").sum()


def test_a_cost_changes_what_is_suggested(fit_fast, succeed, workspace):
    fit_fast(TABLE.with_columns(y=2 * X[:, 0] + X[:, 1]), "--target", "y")
    (workspace / "new.csv").write_text("id,a,b\nx,,\n")
    for costs, best in ((), "a"), (("--cost", "a=2"), "a"), (("--cost", "A=10"), "b"):
        table = succeed("predict", "m.uelm", "new.csv", "--suggest", *costs).table
        assert table["measure_next"].to_list() == [best]


@pytest.fixture(scope="module")
def models(succeed, tmp_path_factory):
    """A folder with a table of costs and one of loans, and a model of each."""
    folder = tmp_path_factory.mktemp("models")
    for name, table in ("costs", COSTS), ("loans", LOANS):
        table[:400].write_csv(folder / f"{name}.csv")
        flags = "--target", "y", "--preset", "fast", "-o", folder / name
        succeed("fit", folder / f"{name}.csv", *flags)
    return folder


@pytest.mark.parametrize(
    ("name", "flags", "message"),
    [
        ("costs", "--quantile 95", "between 0 and 1"),
        ("costs", "--quantile 0.999999", "calibration rows"),
        ("costs", "--threshold 0.2", "--threshold is for classes"),
        ("costs", "--interval 0.9 --per-class", "--per-class is for classes"),
        ("costs", "--interval 0.9 --no-per-class", "--no-per-class is for classes"),
        ("costs", "--cost a=2", "add --suggest"),
        ("costs", "--suggest --cost a=0", "a cost above 0"),
        ("costs", "--suggest --cost c=1", "--cost"),
        ("loans", "--quantile 0.5", "--quantile is for a numeric target"),
        ("loans", "--per-class", "add --interval"),
        ("loans", "--no-per-class", "--no-per-class changes only"),
        ("loans", "--threshold 20", "takes a probability"),
        ("loans", "--threshold late=0.2", "one of the classes 'default', 'paid'"),
    ],
)
def test_predict_refuses_what_the_model_cannot_answer(models, refuse, name, flags, message):
    assert message in refuse("predict", models / name, models / f"{name}.csv", *flags.split())


@pytest.mark.parametrize(
    ("table", "flags", "message"),
    [
        (CLAIMS, "--loss gamma", "pass --loss poisson"),
        (CLAIMS, "--bounds y=0:1", "--bounds excludes"),
        (CLAIMS, "--bounds y=9:1", "a range, such as"),
        (CLAIMS, "--bounds 0:9", "a column and a range"),
        (CLAIMS, "--bounds a=0:9", "--bounds"),
        (CLAIMS, "--loss poisson --task classification", "--loss is for a numeric target"),
        (LOANS, "--loss poisson", "'y'"),
    ],
)
def test_fit_refuses_a_loss_or_bounds_that_do_not_suit(workspace, refuse, table, flags, message):
    table.write_csv("t.csv")
    assert message in refuse("fit", "t.csv", "--target", "y", *flags.split(), "-o", "m.uelm")
