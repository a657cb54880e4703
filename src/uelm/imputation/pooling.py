"""Pool the analyses of several imputed tables by Rubin's rules, as `pool` does in R's mice."""

from dataclasses import dataclass, fields
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import stdtr, stdtrit

from uelm._typing import Floats

_UPPER_TAIL = 0.975  # the quantile at the upper end of a 95% interval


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


def pool(estimates: Any, variances: Any, df: float | None = None) -> Pooled:
    """Combine one analysis of several imputed tables by Rubin's rules.

    Parameters
    ----------
    estimates : array of shape (n_draws, n_coefficients), or (n_draws,)
        The analysis's estimates, with a row for each of at least two draws. A list of pandas
        Series, or a pandas frame, lends its names to the result. Give them on a scale on which
        they are about normal, such as log odds ratios and not odds ratios.
    variances : array of the same shape
        The squares of the estimates' standard errors.
    df : float, optional
        The degrees of freedom that the analysis would have with no holes, such as the rows less
        the coefficients; mice calls them ``dfcom``. None takes them to be infinite, so give them
        for a small table.

    Returns
    -------
    Pooled
        ``estimate``, ``std_error``, ``df`` (Barnard and Rubin's), ``lower`` and ``upper`` of the
        95% interval, the two-sided ``p_value``, and the fraction of ``missing_information``.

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
        L = (1 + 1/m) B / T                          the share of it that the holes cause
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
    if df is not None and not (isinstance(df, Real) and df > 0):
        raise ValueError(f"df must be a positive number, or None; got {df!r}.")

    pooled = _rubins_rules(estimates, variances, np.inf if df is None else float(df))
    if names is None:
        return pooled
    series_type = type(names.to_series())  # pandas.Series, without importing pandas
    return Pooled(*(series_type(getattr(pooled, field.name), names) for field in fields(pooled)))


def _rubins_rules(estimates: Floats, variances: Floats, complete_df: float) -> Pooled:
    """Apply the equations in the notes of `pool` to checked arrays."""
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
    return Pooled(
        estimate=mean,
        std_error=std_error,
        df=df,
        lower=mean - half_width,
        upper=mean + half_width,
        p_value=p_value,
        missing_information=share + (1 - share) * 2 / (df + 3),
    )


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
