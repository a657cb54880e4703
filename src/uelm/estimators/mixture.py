"""A Gaussian mixture for rows with holes."""

import sys
import warnings
from collections.abc import Iterator
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils._param_validation import Interval
from sklearn.utils.validation import check_is_fitted

from uelm._typing import Floats, Ints, Seed
from uelm.columns.schema import Column, Schema
from uelm.columns.table import Table, as_table
from uelm.density.belief import Mixture, find_holes, responsibilities
from uelm.density.conditioning import condition, rows_per_belief
from uelm.density.em import EMRun, Prior, run_em, split_rows
from uelm.density.fitting import (
    Units,
    default_start,
    given_parameters,
    in_units,
    measure_units,
    split_gaussian,
)
from uelm.engine.rows import rows_that_count
from uelm.engine.threads import ordered_map, row_slices, threads
from uelm.estimators.arguments import check_not_empty, check_weights, seed_from
from uelm.estimators.base import SHARED_CONSTRAINTS, checked_table, remember_columns
from uelm.messages import InputError, warn_about


class IncompleteGaussianMixture(DensityMixin, BaseEstimator):
    """Gaussians with full covariances, fitted by EM to the observed cells of each row.

    Arguments and attributes follow `sklearn.mixture.GaussianMixture`, in the data's own units.

    Parameters
    ----------
    n_components : int, default=1
    tol : float, default=1e-3
        EM stops once a step changes the mean log-likelihood of a row by less than this.
    reg_covar : float, default=1e-6
        This share of each column's variance is added to every covariance's diagonal, so that no
        component can collapse. 0 gives plain maximum likelihood.
    max_iter : int, default=100
    n_init : int, default=1
        Runs from different k-means starts; the likeliest is kept.
    weights_init : array of shape (n_components,), optional
    means_init : array of shape (n_components, n_columns), optional
    precisions_init : array of shape (n_components, n_columns, n_columns), optional
    random_state : int, Generator or RandomState, optional
    n_jobs : int, default=-1
        Threads; -1 is the cores that the process may use. It never changes a result.
    verbose : int, default=0
        If not 0, report each run on standard error.

    Attributes
    ----------
    weights_ : array of shape (n_components,)
    means_ : array of shape (n_components, n_columns)
    covariances_, precisions_, precisions_cholesky_ : arrays of (n_components, n_columns, n_columns)
        A column without any value holds an independent standard normal as a placeholder.
    converged_ : bool
    n_iter_ : int
    lower_bounds_ : list of float
        The mean log-likelihood of the observed cells at the start of each step.
    lower_bound_ : float
        The last of them.
    n_features_in_ : int
    feature_names_in_ : array of str, if X had string column names

    Examples
    --------
    >>> X = [[0.0, 0.1], [1.0, 1.9], [2.0, 3.9], [3.0, 6.1], [9.0, np.nan]]
    >>> IncompleteGaussianMixture(tol=1e-9, max_iter=999).fit(X).means_.round(1)
    array([[3., 6.]])
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = SHARED_CONSTRAINTS | {
        "n_components": [Interval(Integral, 1, None, closed="left")],
        "tol": [Interval(Real, 0, None, closed="left")],
        "reg_covar": [Interval(Real, 0, None, closed="left")],
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "n_init": [Interval(Integral, 1, None, closed="left")],
        "weights_init": ["array-like", None],
        "means_init": ["array-like", None],
        "precisions_init": ["array-like", None],
        "verbose": ["verbose"],
    }

    def __init__(
        self,
        n_components: int = 1,
        *,
        tol: float = 1e-3,
        reg_covar: float = 1e-6,
        max_iter: int = 100,
        n_init: int = 1,
        weights_init: Any = None,
        means_init: Any = None,
        precisions_init: Any = None,
        random_state: Seed = None,
        n_jobs: int | None = -1,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Estimate the parameters.

        Parameters
        ----------
        X : array or data frame of shape (n_rows, n_columns)
            Numbers. NaN, None, ``pd.NA`` and masked cells are holes.
        y : ignored
        sample_weight : array of shape (n_rows,), optional
            A weight of 2 counts as two copies of the row.
        """
        self._validate_params()
        table = check_not_empty(as_table(X))
        cells, weights = _weighted_rows(_read(table), sample_weight, self.n_components)
        units = measure_units(cells, weights)
        _check_columns(table, units)
        with threads(self.n_jobs):
            runs = self._runs(units.z_scores(cells), weights, units)
            self._keep(max(runs, key=lambda run: run.log_likelihoods[-1]), units)
        remember_columns(self, _as_numbers(table), table.names is not None)
        if not self.converged_:
            warnings.warn(
                f"EM did not converge in {self.max_iter} steps. Raise max_iter or tol.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self

    def _runs(self, Z: Floats, weights: Floats, units: Units) -> Iterator[EMRun[Mixture]]:
        size, prior = self.n_components, Prior(self.reg_covar)
        given = given_parameters(
            self.weights_init, self.means_init, self.precisions_init, size, units
        )
        chunks, gaussian = split_rows(Z, weights, size), default_start(Z, units, self.reg_covar)
        rng = np.random.default_rng(seed_from(self.random_state))
        for index in range(self.n_init if size > 1 else 1):  # one component's start is not random
            start = split_gaussian(gaussian, chunks, size, rng) if size > 1 else gaussian
            run = run_em(
                replace(start, **given), chunks, prior, max_iter=self.max_iter, tol=self.tol
            )
            if self.verbose:
                reached = run.log_likelihoods[-1] + units.log_jacobian(units.shares)
                steps = len(run.log_likelihoods)
                print(f"Run {index}: log-likelihood {reached:.6f}, {steps} steps", file=sys.stderr)
            yield run

    def _keep(self, run: EMRun[Mixture], units: Units) -> None:
        self.precisions_cholesky_ = run.mixture.precisions_cholesky / units.scales[:, None]
        self.precisions_ = self.precisions_cholesky_ @ self.precisions_cholesky_.mT
        own = in_units(run.mixture, units)
        self.weights_, self.means_, self.covariances_ = own.weights, own.means, own.covariances
        self.lower_bounds_ = (run.log_likelihoods + units.log_jacobian(units.shares)).tolist()
        self.lower_bound_, self.n_iter_ = self.lower_bounds_[-1], len(self.lower_bounds_)
        self.converged_, self._mixture, self._units = run.converged, run.mixture, units

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Ints:
        """Fit, and return each row's likeliest component."""
        return self.fit(X, sample_weight=sample_weight).predict(X)

    def predict(self, X: Any) -> Ints:
        """Each row's likeliest component."""
        return np.asarray(self.predict_proba(X).argmax(axis=1))

    def predict_proba(self, X: Any) -> Floats:
        """Each component's probability given a row's observed cells: (n_rows, n_components)."""
        return self._evaluate(X)[0]

    def score_samples(self, X: Any) -> Floats:
        """The log-density of each row's observed cells; 0 for a row of holes only."""
        return self._evaluate(X)[1]

    def score(self, X: Any, y: Any = None) -> float:
        """The mean of `score_samples`."""
        return float(self.score_samples(X).mean())

    def bic(self, X: Any) -> float:
        """The Bayesian information criterion on X; lower is better."""
        scores = self.score_samples(X)
        return float(-2 * scores.sum() + self._n_parameters() * np.log(len(scores)))

    def aic(self, X: Any) -> float:
        """The Akaike information criterion on X; lower is better."""
        return float(-2 * self.score_samples(X).sum() + 2 * self._n_parameters())

    def sample(self, n_samples: int = 1) -> tuple[Floats, Ints]:
        """Draw new rows, (n_samples, n_columns), and their components. An empty column stays so."""
        check_is_fitted(self)
        if not isinstance(n_samples, Integral) or n_samples < 1:
            raise ValueError(f"n_samples must be a whole number, 1 or more; got {n_samples!r}.")
        mixture, units = self._mixture, self._units
        rng = np.random.default_rng(seed_from(self.random_state))
        counts = rng.multinomial(n_samples, mixture.weights)
        parts = zip(mixture.means, mixture.covariances, counts, strict=True)
        Z = np.vstack([rng.multivariate_normal(*part, method="cholesky") for part in parts])
        rows = np.where(units.is_empty, np.nan, Z * units.scales + units.centres)
        return rows, np.repeat(np.arange(len(counts)), counts)

    def _evaluate(self, X: Any) -> tuple[Floats, Floats]:
        cells = _read(checked_table(self, X))
        size, p = self.means_.shape

        def evaluate(rows: slice) -> tuple[Floats, Floats]:
            Z = self._units.z_scores(cells[rows])
            belief, scores = condition(self._mixture, find_holes(Z))
            return responsibilities(belief, size), scores + self._units.log_jacobian(~np.isnan(Z))

        with threads(self.n_jobs):
            parts = list(ordered_map(evaluate, row_slices(len(cells), rows_per_belief(p, size))))
        return np.vstack([part[0] for part in parts]), np.concatenate([part[1] for part in parts])

    def _n_parameters(self) -> int:
        size, p = len(self.weights_), int(np.count_nonzero(~self._units.is_empty))
        return size * (p * (p + 3) // 2 + 1) - 1

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _as_numbers(table: Table) -> Schema:
    return Schema(tuple(Column(table.name(j), "number") for j in range(len(table.columns))))


def _read(table: Table) -> Floats:
    try:
        return _as_numbers(table).read(table)
    except InputError as error:  # a mixture takes no categories
        raise replace(error, remedy="correct it, or make it a hole") from None


def _weighted_rows(cells: Floats, sample_weight: Any, n_components: int) -> tuple[Floats, Floats]:
    """The rows that count, and their weights."""
    weights = check_weights(1.0 if sample_weight is None else sample_weight, len(cells))
    if len(rows := rows_that_count(weights)) < len(cells):
        cells, weights = cells[rows], weights[rows]
    if len(cells) < max(n_components, 2):
        raise ValueError(
            f"Found {len(cells)} sample(s), while n_components={n_components} needs "
            f"{max(n_components, 2)} or more."
        )
    return cells, weights / weights.max()


def _check_columns(table: Table, units: Units) -> None:
    if (huge := ~np.isfinite(units.deviations)).any():
        name = table.name(int(huge.argmax()))
        raise ValueError(f"The variance of column {name!r} overflows; rescale or correct it.")
    empty = tuple(Column(table.name(j), "empty") for j in np.flatnonzero(units.is_empty).tolist())
    warn_about(Schema(empty).unused_warnings(), depth=2)
