"""Pool the analyses of several imputed tables by Rubin's rules, as `pool` does in R's mice."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy.special import fdtrc, stdtr, stdtrit

from uelm._typing import Floats
from uelm.imputation.fitted_models import read_fitted_model

_UPPER_TAIL = 0.975  # the quantile at the upper end of a 95% interval


class WaldTest(NamedTuple):
    """The result of `Pooled.test`: an F statistic, its degrees of freedom and its p-value."""

    statistic: float
    df_numerator: int
    df_denominator: float
    p_value: float
    variance_increase: float  # that the holes cause, relative to none; mice calls it riv


class _Analyses(NamedTuple):
    """The analyses of m draws, with k coefficients each."""

    estimates: Floats  # (m, k)
    covariances: Floats  # (m, k, k)
    df: float  # that each would have with no holes


@dataclass(frozen=True)
class Pooled:
    """The result of `pool`.

    Each attribute has an entry for each coefficient. It is a pandas Series if the estimates had
    names, a single number if they had the shape (n_draws,), and otherwise an array.

    Attributes
    ----------
    estimate : array of shape (n_coefficients,)
        The mean of the draws' estimates.
    std_error : array of shape (n_coefficients,)
        The square root of the total variance, within and between the draws.
    df : array of shape (n_coefficients,)
        Barnard and Rubin's degrees of freedom, of the t distribution behind the interval and the
        p-value.
    lower, upper : array of shape (n_coefficients,)
        The ends of the 95% confidence interval.
    p_value : array of shape (n_coefficients,)
        The two-sided p-value against a coefficient of zero.
    missing_information : array of shape (n_coefficients,)
        The fraction of missing information, which mice calls ``fmi``. As there, it is taken at the
        result's ``df``. SAS reports the one that ``pool(..., df=None)`` gives.

    Examples
    --------
    >>> pooled = pool([1.0, 1.2, 1.4], [0.04, 0.04, 0.04])
    >>> print(f"{pooled.estimate:.2f} ({pooled.lower:.2f} to {pooled.upper:.2f})")
    1.20 (0.46 to 1.94)
    """

    estimate: Any
    std_error: Any
    df: Any
    lower: Any
    upper: Any
    p_value: Any
    missing_information: Any
    _analyses: _Analyses | None = field(default=None, repr=False, compare=False)

    def summary(self, *, exponentiate: bool = False) -> Any:
        """Give the results as a pandas frame, with a row for each coefficient.

        Parameters
        ----------
        exponentiate : bool, default=False
            Give the odds ratios of a logistic model, or the hazard ratios of a Cox model, with
            their intervals. The column ``ratio`` then replaces ``estimate`` and ``std_error``.

        Returns
        -------
        pandas.DataFrame
            With a column for each of the attributes.

        Examples
        --------
        >>> pooled = pool([1.0, 1.2, 1.4], [0.04, 0.04, 0.04])
        >>> pooled.summary(exponentiate=True).round(2)
           ratio  lower  upper    df  p_value  missing_information
        0   3.32   1.58   6.99  6.13     0.01                 0.67
        """
        import pandas as pd

        columns = {"estimate": self.estimate, "std_error": self.std_error}
        interval = {"lower": self.lower, "upper": self.upper}
        if exponentiate:
            columns = {"ratio": np.exp(self.estimate)}
            interval = {name: np.exp(end) for name, end in interval.items()}
        columns |= interval
        columns |= {"df": self.df, "p_value": self.p_value}
        columns["missing_information"] = self.missing_information
        arrays = {name: np.atleast_1d(values) for name, values in columns.items()}
        return pd.DataFrame(arrays, index=getattr(self.estimate, "index", None))

    def test(self, coefficients: str | Sequence[Any]) -> WaldTest:
        """Test that several coefficients are all zero, as ``D1`` does in R's mice.

        It needs their covariances, so `pool` must have been given fitted models.

        Parameters
        ----------
        coefficients : str or list
            Their names, as in `summary`.

        Returns
        -------
        named tuple
            The F ``statistic``, ``df_numerator``, ``df_denominator``, ``p_value``, and the relative
            ``variance_increase`` that the missing values cause.

        Notes
        -----
        For m draws of k coefficients, let Q be the estimates' mean, B their covariance, and W the
        mean of the draws' covariances. Then::

            r = (1 + 1/m) trace(B inv(W)) / k
            statistic = Q' inv(W) Q / (k (1 + r))

        The test is that of Li, Raghunathan and Rubin (1991), with the degrees of freedom of Reiter
        (2007) where those of the complete data are finite.

        Examples
        --------
        >>> import numpy as np
        >>> from statsmodels.api import OLS
        >>> X = np.random.default_rng(0).normal(size=(50, 3))
        >>> noises = np.random.default_rng(1).normal(size=(5, 50))
        >>> pooled = pool([OLS(2 * X[:, 0] + noise, X).fit() for noise in noises])
        >>> pooled.test(["x1", "x2"]).p_value < 0.01 < pooled.test(["x2", "x3"]).p_value
        True
        """
        if self._analyses is None:
            raise ValueError("test needs the coefficients' covariances, so pool the fitted models.")
        known = list(self.estimate.index)
        names = [coefficients] if isinstance(coefficients, str) else list(coefficients)
        unknown = [name for name in names if name not in known]
        if unknown or not names:
            found = repr(unknown[0]) if unknown else "none"
            raise ValueError(f"test takes some of the coefficients {known}; got {found}.")
        chosen = sorted({known.index(name) for name in names})
        estimates, covariances, df = self._analyses
        return _wald_test(estimates[:, chosen], covariances[:, chosen][:, :, chosen], df)


def pool(estimates: Any, variances: Any = None, df: float | None = None) -> Pooled:
    """Combine one analysis of several imputed tables by Rubin's rules.

    Parameters
    ----------
    estimates : list of fitted models, or array of shape (n_draws, n_coefficients) or (n_draws,)
        A result of statsmodels or a fitted model of lifelines for each of at least two draws, or
        else a row of estimates for each. A list of pandas Series, or a pandas frame, lends its
        names to the result. Give estimates on a scale on which they are about normal, such as log
        odds ratios and not odds ratios.
    variances : array of the same shape, optional
        The squares of the estimates' standard errors. Fitted models bring their own.
    df : float, optional
        The degrees of freedom that the analysis would have on complete data, such as the rows less
        the coefficients; mice calls them ``dfcom``. None takes those of fitted models, and is
        infinite for plain estimates, so give them for a small table.

    Returns
    -------
    Pooled
        ``estimate``, ``std_error``, ``df`` (Barnard and Rubin's), ``lower`` and ``upper`` of the
        95% interval, the two-sided ``p_value``, and the fraction of ``missing_information``. Its
        ``summary()`` gives them as a table, and ``test(names)`` tests several coefficients at once.

    Raises
    ------
    ValueError
        If there are fewer than two draws, a value is not finite, a variance is negative, the shapes
        or the coefficients' names disagree, or ``df`` is not positive.

    See Also
    --------
    MixtureImputer.sample : Draw the imputed tables.

    Notes
    -----
    For m draws, let W be the mean of a coefficient's variances, and B the sample variance of its
    estimates. Then::

        T = W + (1 + 1/m) B                          the total variance
        L = (1 + 1/m) B / T                          the share that missing values cause
        df_old = (m - 1) / L²
        df_observed = df (1 - L) (df + 1) / (df + 3)
        df_pooled = 1 / (1 / df_old + 1 / df_observed)
        missing_information = L + (1 - L) 2 / (df_pooled + 3)

    References
    ----------
    Rubin, D. B. (1987). Multiple Imputation for Nonresponse in Surveys. Wiley.

    Barnard, J. and Rubin, D. B. (1999). Small-sample degrees of freedom with multiple imputation.
    Biometrika, 86, 948-955.

    Examples
    --------
    An intercept and a slope, from each of three imputed tables of 50 rows:

    >>> estimates = [[1.0, 0.50], [1.2, 0.52], [1.4, 0.48]]
    >>> variances = [[0.04, 0.01], [0.04, 0.01], [0.04, 0.01]]
    >>> pooled = pool(estimates, variances, df=48)
    >>> pooled.estimate.round(2), pooled.std_error.round(2)
    (array([1.2, 0.5]), array([0.31, 0.1 ]))
    >>> pooled.missing_information.round(2)
    array([0.68, 0.09])
    """
    if df is not None and not (isinstance(df, Real) and df > 0):
        raise ValueError(f"df must be a positive number, or None; got {df!r}.")
    covariances = None
    if variances is None:
        fits = [read_fitted_model(fit) for fit in estimates]
        estimates = [fit.estimates for fit in fits]
        covariances = [fit.covariance for fit in fits]
        variances = [covariance.diagonal() for covariance in covariances]
        df = df or min((fit.df for fit in fits), default=None)
    complete_df = np.inf if df is None else float(df)

    names = _coefficient_names(estimates, "estimates")
    if names is not None:
        other_names = _coefficient_names(variances, "variances")
        if other_names is not None and not names.equals(other_names):
            raise ValueError(
                "estimates and variances must name the same coefficients, in one order."
            )
    estimates = _checked(estimates, "estimates")
    variances = _checked(variances, "variances")
    have_one_shape = estimates.shape == variances.shape
    if not have_one_shape or (variances < 0).any():
        found = "a negative one" if have_one_shape else f"the shape {variances.shape}"
        raise ValueError(
            "variances must hold a squared standard error for each of the estimates, "
            f"{estimates.shape}; got {found}."
        )

    results = _rubins_rules(estimates, variances, complete_df)
    if names is not None:
        series_type = type(names.to_series())  # pandas.Series, without importing pandas
        results = {name: series_type(values, names) for name, values in results.items()}
    analyses = _Analyses(estimates, np.array(covariances), complete_df) if covariances else None
    return Pooled(**results, _analyses=analyses)


def _rubins_rules(estimates: Floats, variances: Floats, complete_df: float) -> dict[str, Any]:
    """Apply the equations in the notes of `pool` to checked arrays, for `Pooled`'s attributes."""
    m = len(estimates)
    mean = estimates.mean(axis=0)
    # Less the first draw, equal estimates have a variance of exactly zero.
    between = (1 + 1 / m) * (estimates - estimates[0]).var(axis=0, ddof=1)
    total = variances.mean(axis=0) + between
    with np.errstate(divide="ignore", invalid="ignore"):
        share = np.nan_to_num(between / total)
        observed_df = np.inf
        if complete_df < np.inf:
            observed_df = complete_df * (1 - share) * (complete_df + 1) / (complete_df + 3)
        df = 1 / (share**2 / (m - 1) + 1 / observed_df)
        std_error = np.sqrt(total)
        half_width = stdtrit(df, _UPPER_TAIL) * std_error
        p_value = 2 * stdtr(df, -abs(mean) / std_error)
    return {
        "estimate": mean,
        "std_error": std_error,
        "df": df,
        "lower": mean - half_width,
        "upper": mean + half_width,
        "p_value": p_value,
        "missing_information": share + (1 - share) * 2 / (df + 3),
    }


def _wald_test(estimates: Floats, covariances: Floats, complete_df: float) -> WaldTest:
    """Apply the equations in the notes of `Pooled.test` to estimates (m, k) and (m, k, k)."""
    m, k = estimates.shape
    mean = estimates.mean(axis=0)
    within = covariances.mean(axis=0)
    between = np.atleast_2d(np.cov(estimates - estimates[0], rowvar=False))
    increase = float((1 + 1 / m) * np.trace(np.linalg.solve(within, between)) / k)
    statistic = float(mean @ np.linalg.solve(within, mean) / (k * (1 + increase)))
    df = _denominator_df(k, m, increase, complete_df)
    return WaldTest(statistic, k, df, float(fdtrc(k, df, statistic)), increase)


def _denominator_df(k: int, m: int, increase: float, complete_df: float) -> float:
    """The Wald test's degrees of freedom, for k coefficients and m draws.

    Reiter's expansion needs t = k (m - 1) over 4, and enough rows. Elsewhere the result is the
    lesser of the degrees of freedom for large samples and of those without holes.
    """
    t = k * (m - 1)
    increase = max(increase, 1e-8)
    observed_df = complete_df * (1 - 2 / (complete_df + 3))
    if t <= 4:
        return min(t * (1 + 1 / k) * (1 + 1 / increase) ** 2 / 2, observed_df)
    a = increase * t / (t - 2)
    c1 = observed_df - 2 * (1 + a)
    c2 = observed_df - 4 * (1 + a)
    if not 0 < c2 < np.inf:
        return min(4 + (t - 4) * (1 + 1 / a) ** 2, observed_df)
    terms = (
        c1 / ((1 + a) ** 2 * c2),
        8 * c1 / ((1 + a) * c2**2),
        4 / ((1 + a) * c2),
        4 / (c1 * c2),
        16 * c1 / c2**3,
        8 / c2**2,
    )
    return 4 + 1 / (1 / c2 + a**2 * sum(terms) / (t - 4))


def _coefficient_names(values: Any, argument: str) -> Any:
    """The coefficients' names if ``values`` is a pandas frame or a list of Series, or else None."""
    if hasattr(values, "iloc"):
        return getattr(values, "columns", None)
    if not isinstance(values, list | tuple) or not values:
        return None
    if not all(hasattr(draw, "iloc") for draw in values):
        return None
    names = values[0].index
    if not all(draw.index.equals(names) for draw in values):
        raise ValueError(f"The draws' {argument} must name the same coefficients, in one order.")
    return names


def _checked(values: Any, argument: str) -> Floats:
    """The values as an array of finite floats, with a row for each of at least two draws."""
    try:
        array = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError):
        raise ValueError(f"{argument} must hold equally many numbers for each draw.") from None
    if array.ndim not in (1, 2):
        raise ValueError(
            f"{argument} must have the shape (draws, coefficients); got {array.shape}."
        )
    if len(array) < 2:
        raise ValueError(
            f"Pooling needs at least two draws, one in each row of {argument}; got {len(array)}."
        )
    if not np.isfinite(array).all():
        draw = np.argwhere(~np.isfinite(array))[0, 0]
        raise ValueError(f"{argument} is not finite in draw {draw}; did that analysis converge?")
    return array
