import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import (
    average_precision_score,
    brier_score_loss,
    log_loss,
    mean_absolute_error,
    roc_auc_score,
    root_mean_squared_error,
)

from uelm.estimators.arguments import make_batch
from uelm.evaluation.comparison import Comparison, Outcome
from uelm.evaluation.scores import ALL_ROWS, hole_bands, holes_table, overall_table, score
from uelm.evaluation.study import Split, Study
from uelm.options import Options

N = 200


def scores_of(y, answers, *, X=None, names=("y",), classify=False, **extras):
    """Score made-up answers, one array for each method."""
    X = np.arange(len(y) * 1.0)[:, None] if X is None else X
    task = "classification" if classify else "regression"
    study = Study.of(make_batch(X, y, classify=classify, **extras), names, Options(task=task))
    outcomes = {str(m): Outcome([], values.reshape(len(y), -1)) for m, values in enumerate(answers)}
    return score(Comparison(study, [Split(np.arange(0), np.arange(len(y)))], [], outcomes, {}))


def test_weighted_errors_of_two_targets_match_scikit_learn():
    rng = np.random.default_rng(0)
    (y, answers), weights = rng.normal(size=(2, N, 2)), rng.random(N)
    found = scores_of(y, [answers], names=("a", "b"), weights=weights)
    wanted = [
        metric(y[:, t], answers[:, t], sample_weight=weights)
        for t in range(2)
        for metric in (root_mean_squared_error, mean_absolute_error)
    ]
    assert [s.target for s in found] == ["a", "a", "b", "b"]
    assert_allclose([s.error for s in found], wanted)


def test_errors_of_classes_match_scikit_learn():
    rng = np.random.default_rng(0)
    y, answers = rng.integers(3, size=N), rng.dirichlet([2, 2, 2], N)
    loss, rate, brier, auc, precision = scores_of(y, [answers], classify=True)
    assert brier.error == pytest.approx(brier_score_loss(y, answers))
    assert auc.error == pytest.approx(roc_auc_score(y, answers, multi_class="ovr"))
    assert precision.error == pytest.approx(average_precision_score(y, answers))
    wrong = answers.argmax(axis=1) != y
    assert_allclose([loss.error, rate.error], [log_loss(y, answers), wrong.mean()])
    assert rate.error_se == pytest.approx(wrong.std(ddof=1) / np.sqrt(N))


@pytest.mark.parametrize("role", [None, "groups", "times"])
def test_standard_errors_match_the_spread_over_repeated_tables(role):
    rng, unit = np.random.default_rng(0), np.arange(N) // (5 if role else 1)

    def once():
        y, other = rng.normal(size=(2, N))[:, unit]  # the rows of a unit err together
        return scores_of(y, [0 * y, 0.3 * other], **({role: unit} if role else {}))[1]

    repeats = np.array([once()[-4:] for _ in range(200)])
    assert_allclose(repeats[:, 1::2].mean(axis=0), repeats[:, ::2].std(axis=0), rtol=0.2)


@pytest.mark.parametrize(
    ("counts", "names"),
    [
        ({0: 100}, []),
        ({0: 97, 1: 3}, []),
        ({0: 50, 1: 50}, ["0", "1"]),
        ({0: 50, 1: 200, 2: 10, 5: 10}, ["0", "1", "2 to 5"]),
        ({0: 2, 1: 50, 2: 50}, ["0 to 1", "2"]),
        (dict.fromkeys(range(3, 11), 20), ["3", "4 to 5", "6 to 7", "8 to 10"]),
    ],
)
def test_bands_cover_each_row_once(counts, names):
    bands = hole_bands(np.repeat(list(counts), list(counts.values())))
    assert list(bands) == [ALL_ROWS, *names]
    assert (sum(bands.values()) == 1 + bool(names)).all()


def test_tables_put_each_error_under_its_band():
    y, holed = np.arange(N * 1.0), np.arange(N) < 50
    X = np.column_stack([y % 7, np.where(holed, np.nan, y)])
    scores = scores_of(y, [y + 1, y + np.where(holed, 4, 2)], X=X)
    assert holes_table(scores, "y") == (
        ["RMSE", "0 missing", "1 missing"],
        [["0", "1", "1"], ["1", "2", "4"], ["rows", "150", "50"]],
    )
    assert overall_table(scores, "y") == (
        ["method", "RMSE", "against 0", "MAE"],
        [["0", "1", "", "1"], ["1", "2.646 ± 0.070", "+1.646 ± 0.070", "2.500 ± 0.061"]],
    )
