"""Rubin's rules."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import stdtr, stdtrit

from uelm._typing import Floats

_UPPER_TAIL = 0.975


@dataclass(frozen=True)
class Pooled:
    """Each has an entry for each coefficient, and is a pandas Series if the estimates were."""

    estimate: Any
    std_error: Any
    df: Any
    lower: Any  # of the 95% interval
    upper: Any
    p_value: Any  # two-sided, against zero
    missing_information: Any


def pool(estimates: Any, variances: Any, df: float | None = None) -> Pooled:
    """Combine one analysis of several imputed tables by Rubin's rules.

    Parameters
    ----------
    estimates : array of shape (n_draws, n_coefficients), or (n_draws,)
        A list of pandas Series, or a pandas frame, lends its names to the result.
    variances : array of the same shape
        The squares of the standard errors.
    df : float, optional
        The degrees of freedom that the analysis would have with no holes, such as the rows less
        the coefficients. None takes them for endless; give them for a small table.

    Returns
    -------
    Pooled
        ``estimate``, ``std_error``, ``df`` (Barnard and Rubin's), ``lower`` and ``upper`` of the
        95% interval, the two-sided ``p_value``, and the fraction of ``missing_information``.

    Examples
    --------
    >>> pooled = pool([[1.0], [1.2], [1.4]], [[0.04], [0.04], [0.04]])
    >>> pooled.estimate.round(2), pooled.std_error.round(2)
    (array([1.2]), array([0.31]))
    """
    names = _names(estimates, "estimates")
    if (
        names is not None
        and (other := _names(variances, "variances")) is not None
        and not names.equals(other)
    ):
        raise ValueError("estimates and variances must name the same coefficients, in one order.")
    Q, U = _checked(estimates, "estimates"), _checked(variances, "variances")
    if Q.shape != U.shape or (U < 0).any():
        raise ValueError(
            f"variances must hold a squared standard error for each of the estimates, {Q.shape}; "
            f"got {'a negative one' if Q.shape == U.shape else f'the shape {U.shape}'}."
        )
    if df is not None and not (isinstance(df, Real) and df > 0):
        raise ValueError(f"df must be a positive number, or None; got {df!r}.")
    fields = _rubin(Q, U, np.inf if df is None else float(df))
    if names is None:
        return Pooled(*fields)
    series = names.to_series()
    return Pooled(*(type(series)(own, names) for own in fields))


def _rubin(Q: Floats, U: Floats, df: float) -> tuple[Floats, ...]:
    m, mean = len(Q), Q.mean(axis=0)
    between = (1 + 1 / m) * (Q - Q[0]).var(axis=0, ddof=1)
    total = U.mean(axis=0) + between
    with np.errstate(divide="ignore", invalid="ignore"):
        share = np.nan_to_num(between / total)
        observed = df * (1 - share) * (df + 1) / (df + 3) if df < np.inf else np.inf
        freedom = 1 / (share**2 / (m - 1) + 1 / observed)
        error = np.sqrt(total)
        reach, p_value = (
            stdtrit(freedom, _UPPER_TAIL) * error,
            2 * stdtr(freedom, -abs(mean) / error),
        )
    missing = share + (1 - share) * 2 / (freedom + 3)
    return mean, error, freedom, mean - reach, mean + reach, p_value, missing


def _names(values: Any, what: str) -> Any:
    """The coefficients' names, if pandas holds them."""
    if hasattr(values, "iloc"):
        return getattr(values, "columns", None)
    if not (
        isinstance(values, list | tuple) and values and all(hasattr(v, "iloc") for v in values)
    ):
        return None
    if not all(own.index.equals(values[0].index) for own in values):
        raise ValueError(f"The draws' {what} must name the same coefficients, in one order.")
    return values[0].index


def _checked(values: Any, what: str) -> Floats:
    try:
        array = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError):
        raise ValueError(f"{what} must hold equally many numbers for each draw.") from None
    if array.ndim not in (1, 2):
        raise ValueError(f"{what} must have the shape (draws, coefficients); got {array.shape}.")
    if len(array) < 2:
        raise ValueError(
            f"Pooling needs at least two draws, one in each row of {what}; got {len(array)}."
        )
    if not np.isfinite(array).all():
        draw = np.argwhere(~np.isfinite(array))[0, 0]
        raise ValueError(f"{what} is not finite in draw {draw}; did that analysis converge?")
    return array
