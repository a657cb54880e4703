"""Read what pooling needs from a fitted model of statsmodels or lifelines, and import neither."""

from typing import Any, NamedTuple

import numpy as np

from uelm._typing import Floats


class FittedModel(NamedTuple):
    """One analysis of one imputed table, with k coefficients."""

    estimates: Any  # a pandas Series of k, by name
    covariance: Floats  # (k, k)
    df: float  # that it would have with no holes


def read_fitted_model(fit: Any) -> FittedModel:
    """The coefficients, their covariance and the degrees of freedom.

    As in R's mice, the degrees of freedom are the residual ones or, for a survival model, the
    events less the coefficients. With clustered errors, they are the clusters less one.
    """
    if hasattr(fit, "variance_matrix_"):  # lifelines
        estimates = fit.params_
        covariance = np.asarray(fit.variance_matrix_)
        df = np.count_nonzero(fit.event_observed) - len(estimates)
    elif hasattr(fit, "cov_params"):  # statsmodels
        estimates = _statsmodels_estimates(fit)
        covariance = np.asarray(fit.cov_params())[: len(estimates), : len(estimates)]
        if hasattr(fit.model, "status"):
            df = np.count_nonzero(fit.model.status) - len(estimates)
        else:
            df = getattr(fit, "df_resid_inference", getattr(fit, "df_resid", np.inf))
    else:
        raise ValueError(
            "pool takes fitted models of statsmodels or lifelines, or else both estimates and "
            f"variances; got a {type(fit).__name__} for each draw, and no variances."
        )
    return FittedModel(estimates, covariance, max(float(df), 1.0))


def _statsmodels_estimates(fit: Any) -> Any:
    """The coefficients as a Series, in the order of their covariance matrix.

    A mixed model gives only its fixed effects, which come first there.
    """
    import pandas as pd  # which statsmodels needs too

    estimates = getattr(fit, "fe_params", fit.params)
    if estimates.ndim == 2:  # a multinomial model has a column for each outcome but the first
        names = getattr(fit.cov_params(), "index", None)
        return pd.Series(np.ravel(estimates, order="F"), names)
    if isinstance(estimates, pd.Series):
        return estimates
    return pd.Series(estimates, fit.model.exog_names[: len(estimates)])
