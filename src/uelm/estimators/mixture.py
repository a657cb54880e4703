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
from uelm.cells import Cells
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
from uelm.estimators.checks import SHARED_CONSTRAINTS, checked_table, remember_columns
from uelm.messages import InputError, warn_about


class IncompleteGaussianMixture(DensityMixin, BaseEstimator):
    """Gaussians with full covariances, fitted by EM to the observed cells of each row.

    Arguments and attributes follow `sklearn.mixture.GaussianMixture`, in the data's own units.

    Parameters
    ----------
    n_components : int, default=1
        The number of Gaussians.
    tol : float, default=1e-3
        EM stops once a step changes the mean log-likelihood of a row by less than this.
    reg_covar : float, default=1e-6
        This share of each column's variance is added to every covariance's diagonal, so that no
        component can collapse. 0 gives plain maximum likelihood.
    max_iter : int, default=100
        The most steps of EM in one run.
    n_init : int, default=1
        Runs from different k-means starts; the likeliest is kept.
    weights_init : array of shape (n_components,), optional
        The weights to start from.
    means_init : array of shape (n_components, n_columns), optional
        The means to start from.
    precisions_init : array of shape (n_components, n_columns, n_columns), optional
        The inverse covariances to start from.
    random_state : int, Generator or RandomState, optional
        Seeds the starts, and `sample`.
    n_jobs : int, default=-1
        The number of threads; -1 uses every available core. It never changes a result.
    verbose : int, default=0
        If not 0, report each run on standard error.

    Attributes
    ----------
    weights_ : array of shape (n_components,)
        The components' probabilities.
    means_ : array of shape (n_components, n_columns)
        Their means.
    covariances_ : array of shape (n_components, n_columns, n_columns)
        Their covariances. A column without any value holds an independent standard normal as a
        placeholder.
    precisions_ : array of shape (n_components, n_columns, n_columns)
        The inverses of the covariances.
    precisions_cholesky_ : array of shape (n_components, n_columns, n_columns)
        The Cholesky factors of the precisions.
    converged_ : bool
        Whether the best run stopped by ``tol``.
    n_iter_ : int
        Its number of steps.
    lower_bounds_ : list of float
        The mean log-likelihood of the observed cells at the start of each step.
    lower_bound_ : float
        The last of them.
    n_features_in_ : int
        The number of columns in training.
    feature_names_in_ : array of str
        The columns' names, if X had strings for names.

    Examples
    --------
    >>> import numpy as np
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
        """Estimate the weights, means and covariances by EM.

        Parameters
        ----------
        X : array or data frame of shape (n_rows, n_columns)
            Numbers. NaN, None, ``pd.NA`` and masked cells are missing.
        y : None
            Ignored.
        sample_weight : array of shape (n_rows,), optional
            A weight of 2 counts as two copies of the row.

        Returns
        -------
        self
            The fitted mixture.

        Examples
        --------
        >>> import numpy as np
        >>> from uelm import IncompleteGaussianMixture
        >>> X = np.random.default_rng(0).normal(size=(200, 2)) + np.repeat([[0], [9]], 100, axis=0)
        >>> mixture = IncompleteGaussianMixture(2, random_state=0).fit(X)
        >>> mixture.weights_.round(1)
        array([0.5, 0.5])
        """
        self._validate_params()
        table = check_not_empty(as_table(X))
        cells, weights = _weighted_rows(_read(table), sample_weight, self.n_components)
        units = measure_units(cells.values, weights)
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

    def _runs(self, Z: Cells, weights: Floats, units: Units) -> Iterator[EMRun[Mixture]]:
        """Run EM on the z-scores from each start in turn."""
        size = self.n_components
        prior = Prior(self.reg_covar)
        given = given_parameters(
            self.weights_init, self.means_init, self.precisions_init, size, units
        )
        chunks = split_rows(Z, weights, size)
        gaussian = default_start(Z, units, self.reg_covar)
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
        """Set the fitted attributes from a run on z-scores, in the data's own units."""
        self.precisions_cholesky_ = run.mixture.precisions_cholesky / units.scales[:, None]
        self.precisions_ = self.precisions_cholesky_ @ self.precisions_cholesky_.mT
        mixture = in_units(run.mixture, units)
        self.weights_ = mixture.weights
        self.means_ = mixture.means
        self.covariances_ = mixture.covariances
        self.lower_bounds_ = (run.log_likelihoods + units.log_jacobian(units.shares)).tolist()
        self.lower_bound_ = self.lower_bounds_[-1]
        self.n_iter_ = len(self.lower_bounds_)
        self.converged_ = run.converged
        self._mixture = run.mixture
        self._units = units

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Ints:
        """Fit the mixture, and return each row's likeliest component.

        Parameters
        ----------
        X : array or data frame of shape (n_rows, n_columns)
            Numbers. NaN, None, ``pd.NA`` and masked cells are missing.
        y : None
            Ignored.
        sample_weight : array of shape (n_rows,), optional
            A weight of 2 counts as two copies of the row.

        Returns
        -------
        array of shape (n_rows,)
            The components' numbers.

        Examples
        --------
        >>> from uelm import IncompleteGaussianMixture
        >>> X = [[0.0], [0.1], [0.2], [9.0], [9.1], [9.2]]
        >>> found = IncompleteGaussianMixture(2, random_state=0).fit_predict(X)
        >>> (found == found[0]).tolist()
        [True, True, True, False, False, False]
        """
        return self.fit(X, sample_weight=sample_weight).predict(X)

    def predict(self, X: Any) -> Ints:
        """Return each row's likeliest component.

        Parameters
        ----------
        X : array or data frame of shape (n_rows, n_columns)
            Rows with the columns of training, in the same order. Cells may be missing.

        Returns
        -------
        array of shape (n_rows,)
            The components' numbers.

        Examples
        --------
        >>> import numpy as np
        >>> from uelm import IncompleteGaussianMixture
        >>> X = np.random.default_rng(0).normal(size=(200, 2)) + np.repeat([[0], [9]], 100, axis=0)
        >>> mixture = IncompleteGaussianMixture(2, random_state=0).fit(X)
        >>> mixture.means_[mixture.predict([[np.nan, 8.5]])].round()
        array([[9., 9.]])
        """
        return np.asarray(self.predict_proba(X).argmax(axis=1))

    def predict_proba(self, X: Any) -> Floats:
        """Compute each component's probability, given a row's observed cells.

        Parameters
        ----------
        X : array or data frame of shape (n_rows, n_columns)
            Rows with the columns of training, in the same order. Cells may be missing.

        Returns
        -------
        array of shape (n_rows, n_components)
            The responsibilities.

        Examples
        --------
        >>> import numpy as np
        >>> from uelm import IncompleteGaussianMixture
        >>> X = np.random.default_rng(0).normal(size=(200, 2)) + np.repeat([[0], [9]], 100, axis=0)
        >>> mixture = IncompleteGaussianMixture(2, random_state=0).fit(X)
        >>> mixture.predict_proba([[np.nan, np.nan]]).round(1)
        array([[0.5, 0.5]])
        """
        return self._evaluate(X)[0]

    def score_samples(self, X: Any) -> Floats:
        """Compute the log-density of each row's observed cells.

        Parameters
        ----------
        X : array or data frame of shape (n_rows, n_columns)
            Rows with the columns of training, in the same order. Cells may be missing.

        Returns
        -------
        array of shape (n_rows,)
            The log-densities. A row with no observed cell has 0.

        Examples
        --------
        >>> import numpy as np
        >>> from uelm import IncompleteGaussianMixture
        >>> X = np.random.default_rng(0).normal(size=(200, 2)) + np.repeat([[0], [9]], 100, axis=0)
        >>> mixture = IncompleteGaussianMixture(2, random_state=0).fit(X)
        >>> mixture.score_samples([[0, 0], [0, np.nan]]).round().shape
        (2,)
        """
        return self._evaluate(X)[1]

    def score(self, X: Any, y: Any = None) -> float:
        """Compute the mean log-density of the rows' observed cells.

        Parameters
        ----------
        X : array or data frame of shape (n_rows, n_columns)
            Rows with the columns of training, in the same order. Cells may be missing.
        y : None
            Ignored.

        Returns
        -------
        float
            The mean of `score_samples`.

        Examples
        --------
        >>> import numpy as np
        >>> from uelm import IncompleteGaussianMixture
        >>> X = np.random.default_rng(0).normal(size=(200, 2)) + np.repeat([[0], [9]], 100, axis=0)
        >>> mixture = IncompleteGaussianMixture(2, random_state=0).fit(X)
        >>> round(mixture.score(X))
        -4
        """
        return float(self.score_samples(X).mean())

    def bic(self, X: Any) -> float:
        """Compute the Bayesian information criterion.

        Parameters
        ----------
        X : array or data frame of shape (n_rows, n_columns)
            Rows with the columns of training, in the same order. Cells may be missing.

        Returns
        -------
        float
            The criterion; lower is better.

        Examples
        --------
        >>> import numpy as np
        >>> from uelm import IncompleteGaussianMixture
        >>> X = np.random.default_rng(0).normal(size=(200, 2)) + np.repeat([[0], [9]], 100, axis=0)
        >>> mixture = IncompleteGaussianMixture(2, random_state=0).fit(X)
        >>> mixture.bic(X) < IncompleteGaussianMixture(1).fit(X).bic(X)
        True
        """
        scores = self.score_samples(X)
        return float(-2 * scores.sum() + self._n_parameters() * np.log(len(scores)))

    def aic(self, X: Any) -> float:
        """Compute the Akaike information criterion.

        Parameters
        ----------
        X : array or data frame of shape (n_rows, n_columns)
            Rows with the columns of training, in the same order. Cells may be missing.

        Returns
        -------
        float
            The criterion; lower is better.

        Examples
        --------
        >>> import numpy as np
        >>> from uelm import IncompleteGaussianMixture
        >>> X = np.random.default_rng(0).normal(size=(200, 2)) + np.repeat([[0], [9]], 100, axis=0)
        >>> mixture = IncompleteGaussianMixture(2, random_state=0).fit(X)
        >>> mixture.aic(X) < IncompleteGaussianMixture(1).fit(X).aic(X)
        True
        """
        return float(-2 * self.score_samples(X).sum() + 2 * self._n_parameters())

    def sample(self, n_samples: int = 1) -> tuple[Floats, Ints]:
        """Draw new rows from the mixture.

        Parameters
        ----------
        n_samples : int, default=1
            The number of rows.

        Returns
        -------
        rows : array of shape (n_samples, n_columns)
            The draws. A column that had no value in training is missing.
        components : array of shape (n_samples,)
            The component that each row came from.

        Examples
        --------
        >>> import numpy as np
        >>> from uelm import IncompleteGaussianMixture
        >>> X = np.random.default_rng(0).normal(size=(200, 2)) + np.repeat([[0], [9]], 100, axis=0)
        >>> mixture = IncompleteGaussianMixture(2, random_state=0).fit(X)
        >>> rows, components = mixture.sample(5)
        >>> rows.shape
        (5, 2)
        """
        check_is_fitted(self)
        if not isinstance(n_samples, Integral) or n_samples < 1:
            raise ValueError(f"n_samples must be a whole number, 1 or more; got {n_samples!r}.")
        mixture = self._mixture
        units = self._units
        rng = np.random.default_rng(seed_from(self.random_state))
        counts = rng.multinomial(n_samples, mixture.weights)
        parts = zip(mixture.means, mixture.covariances, counts, strict=True)
        Z = np.vstack([rng.multivariate_normal(*part, method="cholesky") for part in parts])
        rows = np.where(units.is_empty, np.nan, Z * units.scales + units.centres)
        return rows, np.repeat(np.arange(len(counts)), counts)

    def _evaluate(self, X: Any) -> tuple[Floats, Floats]:
        """Each row's responsibilities, and the log-density of its observed cells."""
        cells = _read(checked_table(self, X))
        size, p = self.means_.shape

        def evaluate(rows: slice) -> tuple[Floats, Floats]:
            Z = self._units.z_scores(cells[rows])
            belief, scores = condition(self._mixture, find_holes(Z))
            return responsibilities(belief, size), scores + self._units.log_jacobian(
                ~np.isnan(Z.values)
            )

        with threads(self.n_jobs):
            parts = list(ordered_map(evaluate, row_slices(len(cells), rows_per_belief(p, size))))
        return np.vstack([part[0] for part in parts]), np.concatenate([part[1] for part in parts])

    def _n_parameters(self) -> int:
        """The number of free parameters, leaving out columns without any value."""
        size = len(self.weights_)
        p = int(np.count_nonzero(~self._units.is_empty))
        return size * (p * (p + 3) // 2 + 1) - 1

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _as_numbers(table: Table) -> Schema:
    return Schema(tuple(Column(table.name(j), "number") for j in range(len(table.columns))))


def _read(table: Table) -> Cells:
    try:
        return _as_numbers(table).read(table)
    except InputError as error:  # a mixture takes no categories
        raise replace(error, remedy="correct it, or make it a missing value") from None


def _weighted_rows(cells: Cells, sample_weight: Any, n_components: int) -> tuple[Cells, Floats]:
    """The rows that count, and their weights."""
    weights = check_weights(1.0 if sample_weight is None else sample_weight, len(cells))
    rows = rows_that_count(weights)
    if len(rows) < len(cells):
        cells, weights = cells[rows], weights[rows]
    if len(cells) < max(n_components, 2):
        raise ValueError(
            f"Found {len(cells)} sample(s), while n_components={n_components} needs "
            f"{max(n_components, 2)} or more."
        )
    return cells, weights / weights.max()


def _check_columns(table: Table, units: Units) -> None:
    huge = ~np.isfinite(units.deviations)
    if huge.any():
        name = table.name(int(huge.argmax()))
        raise ValueError(f"The variance of column {name!r} overflows; rescale or correct it.")
    empty = tuple(Column(table.name(j), "empty") for j in np.flatnonzero(units.is_empty).tolist())
    warn_about(Schema(empty).unused_warnings(), depth=2)
