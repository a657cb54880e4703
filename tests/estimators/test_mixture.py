from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture
from sklearn.utils import estimator_checks

from tests import reference
from uelm import IncompleteGaussianMixture, ampute

PARAMETERS = ("weights_", "means_", "covariances_")


def clusters(n=300, rate=0.2, seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.integers(2, size=n)
    X = rng.normal(size=(n, 3)) @ [[1, 0.5, 0], [0, 1, 0.5], [0, 0, 1]] + 7 * labels[:, None]
    return ampute(X, rate, random_state=rng), labels


def fit(X, n_components=2, sample_weight=None, **arguments):
    model = IncompleteGaussianMixture(n_components, random_state=0, **arguments)
    return model.fit(X, sample_weight=sample_weight)


def assert_same_parameters(first, second, rtol=0.0):
    for name in PARAMETERS:
        assert_allclose(getattr(first, name), getattr(second, name), rtol=rtol)


@estimator_checks.parametrize_with_checks([IncompleteGaussianMixture(random_state=0)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_feature_names_are_checked():
    check = estimator_checks.check_dataframe_column_names_consistency
    check("IncompleteGaussianMixture", IncompleteGaussianMixture())


def test_complete_rows_give_scikit_learns_mixture():
    X, _ = clusters(rate=0)
    start = {"weights_init": [0.3, 0.7], "means_init": X[:2], "precisions_init": [np.eye(3)] * 2}
    ours, theirs = fit(X, reg_covar=0, **start), GaussianMixture(2, reg_covar=0, **start).fit(X)
    for name in (*PARAMETERS, "precisions_", "precisions_cholesky_", "lower_bounds_", "n_iter_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-7, atol=1e-10)
    for method in "predict", "predict_proba", "score_samples", "score", "bic", "aic":
        assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-7)


def test_scores_are_densities_of_the_observed_cells():
    X = clusters(60, rate=0.4)[0] * [1, 100, 0.01]
    model = fit(X)
    mixture = SimpleNamespace(
        weights=model.weights_, means=model.means_, covariances=model.covariances_
    )
    expected = [reference.posterior(mixture, row) for row in X]
    assert_allclose(model.score_samples(X), [e.log_likelihood for e in expected], atol=1e-9)
    assert_allclose(model.predict_proba(X), [e.weights for e in expected], atol=1e-9)


@settings(max_examples=20)
@given(seed=st.integers(0, 999), size=st.integers(1, 2), rate=st.floats(0, 0.5))
def test_the_likelihood_never_falls(seed, size, rate):
    with pytest.warns(ConvergenceWarning):
        model = fit(clusters(rate=rate, seed=seed)[0], size, reg_covar=0, tol=0, max_iter=30)
    assert np.diff(model.lower_bounds_).min() > -1e-11


def test_clusters_are_found_and_counted():
    X, labels = clusters()
    found = IncompleteGaussianMixture(2, random_state=0).fit_predict(X)
    assert adjusted_rand_score(labels, found) > 0.93
    assert np.argmin([fit(X, size).bic(X) for size in (1, 2, 3)]) == 1


def test_the_likeliest_run_is_kept(capsys):
    model = fit(clusters()[0], 5, n_init=4, verbose=1)
    reached = [float(line.split()[3][:-1]) for line in capsys.readouterr().err.splitlines()]
    assert len(set(reached)) == 4
    assert model.lower_bound_ == pytest.approx(max(reached), abs=1e-6)


def test_a_weight_counts_as_copies_of_the_row():
    X, _ = clusters()
    weights = np.arange(len(X)) % 4
    weighted, repeated = fit(X, 1, weights, tol=1e-14), fit(X.repeat(weights, 0), 1, tol=1e-14)
    assert_same_parameters(weighted, repeated, rtol=1e-6)
    assert weighted.lower_bound_ == pytest.approx(repeated.lower_bound_)


def test_samples_follow_the_parameters():
    model = fit(clusters()[0] * [1, 10, 100])
    rows, components = model.sample(40_000)
    assert_allclose(np.bincount(components) / len(rows), model.weights_, atol=0.01)
    for k in range(2):
        whitened = (rows[components == k] - model.means_[k]) @ model.precisions_cholesky_[k]
        assert_allclose(whitened.T @ whitened / len(whitened), np.eye(3), atol=0.04)


def test_units_do_not_matter():
    X, scales = clusters()[0], np.array([1e-9, 1, 1e9])
    plain, scaled = fit(X), fit(X * scales)
    assert_allclose(scaled.means_, plain.means_ * scales, rtol=1e-8)
    assert_allclose(scaled.covariances_, plain.covariances_ * np.outer(scales, scales), rtol=1e-8)


def test_single_precision_readings_on_a_large_offset():
    X = (clusters()[0] / 4 + 101_325).astype(np.float32)
    assert_same_parameters(fit(X), fit(X.astype(np.float64)))
    assert_allclose(fit(X).covariances_, fit(X - np.float64(101_325)).covariances_, rtol=1e-8)


def test_no_component_collapses_onto_equal_values():
    X, _ = clusters()
    X[::2, 0] = 3.0
    model = fit(X, 4, reg_covar=1e-4)
    scales = np.nanstd(X, axis=0)
    assert np.linalg.eigvalsh(model.covariances_ / np.outer(scales, scales)).min() > 0.999e-4
    assert np.isfinite(fit(X, 4).score_samples(X)).all()


def test_collinear_columns_need_the_floor():
    celsius = np.random.default_rng(0).normal(15, 8, 100)
    X = np.column_stack([celsius, 1.8 * celsius + 32, celsius])
    X[0, 0] = X[1, 1] = np.nan
    covariance = fit(X, 1).covariances_[0]
    assert covariance[0, 1] / covariance[0, 0] == pytest.approx(1.8, rel=1e-4)
    with pytest.raises(ValueError, match="Raise reg_covar"):
        fit(np.column_stack([celsius, np.full(100, 5.0)]), 1, reg_covar=0)


def test_an_empty_column_has_no_effect():
    X, _ = clusters()
    frame = pd.DataFrame(X, columns=["a", "b", "c"]).assign(dead=np.nan)
    with pytest.warns(UserWarning, match="'dead' has no value"):
        model = fit(frame)
    later = model.score_samples(frame.assign(dead=99.0))
    assert_allclose(later, fit(X).score_samples(X), atol=1e-12)
    assert model.bic(frame) == pytest.approx(fit(X).bic(X))
    assert np.isnan(model.sample(3)[0][:, 3]).all()


def test_a_stuck_column_that_later_moves():
    model = fit([[5, 1], [5, 2], [np.nan, 4], [5, 3]], 1)
    assert model.means_[0, 0] == 5
    stuck, moved = model.score_samples([[5, 2], [6, 2]])
    assert -np.inf < moved < stuck < np.inf


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("shape", [(2, 2), (10, 30), (500, 70)])
def test_few_rows_and_no_complete_one(shape):
    X = np.random.default_rng(0).normal(size=shape)
    X[np.arange(len(X)), np.arange(len(X)) % shape[1]] = np.nan
    assert np.isfinite(fit(X, max_iter=20).score_samples(X)).all()


def test_a_rows_answer_ignores_its_batch():
    X, _ = clusters()
    model, batch = fit(X), np.vstack([X[:40], [1e300, -1e300, np.nan], [np.nan] * 3])
    probabilities, scores = model.predict_proba(batch), model.score_samples(batch)
    assert np.isfinite(probabilities).all()
    assert np.isfinite(scores).all()
    assert_array_equal(probabilities[:40], np.vstack([model.predict_proba([x]) for x in X[:40]]))
    assert_allclose(probabilities[-1], model.weights_)
    assert scores[-1] == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize(
    "convert",
    [
        pd.DataFrame,
        lambda X: pd.DataFrame(X).astype("Float64"),
        lambda X: pd.DataFrame(X).astype("double[pyarrow]"),
        lambda X: pd.DataFrame(np.where(np.isnan(X), pd.NA, X)),
        lambda X: pl.DataFrame(X).fill_nan(None),
        lambda X: pa.table(dict(zip("abc", X.T, strict=True))),
        lambda X: np.ma.array(np.nan_to_num(X), mask=np.isnan(X)),
        lambda X: np.where(np.isnan(X), None, X).tolist(),
        np.asfortranarray,
    ],
)
def test_every_kind_of_hole_gives_the_same_fit(convert):
    X, _ = clusters()
    assert_same_parameters(fit(convert(X)), fit(X))


def test_threads_never_change_the_result():
    X, _ = clusters(13_000)
    assert_same_parameters(fit(X, n_jobs=1), fit(X, n_jobs=2))


def test_one_step_warns():
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = fit(clusters()[0], max_iter=1)
    assert (model.converged_, model.n_iter_) == (False, 1)


@pytest.mark.parametrize(
    ("X", "arguments", "message"),
    [
        (pd.DataFrame({"a": [1, 2], "b": [0, np.inf]}), {}, "'b', row 1: 'infinity'"),
        (pd.DataFrame({"a": [1, 2], "b": ["0", "x"]}), {}, "'b', row 1: 'x'"),
        ([[1e300], [-1e300]], {}, "'x0' overflows"),
        (np.empty((0, 2)), {}, "no rows"),
        (np.eye(2), {"n_components": 3}, "needs 3 or more"),
        (np.eye(2), {"sample_weight": [1, -1]}, "weight is -1 in row 1"),
        (np.eye(2), {"weights_init": [0.5, 0.6]}, "sum to 1"),
        (np.eye(2), {"means_init": [0, 0]}, r"expected \(2, 2\)"),
        (np.eye(2), {"means_init": np.full((2, 2), np.nan)}, "finite"),
        (np.eye(2), {"precisions_init": -np.ones((2, 2, 2))}, "positive definite"),
    ],
)
def test_bad_input_is_named(X, arguments, message):
    with pytest.raises(ValueError, match=message):
        fit(X, **arguments)
