"""Special functions of lanes, as polynomials good to the lanes' own precision.

Each function reduces its argument to a short interval, and evaluates a polynomial there. The
coefficients are fitted when the module is imported, with the highest power first. Where singles do
with a shorter polynomial than doubles, `by_precision` compiles only the one that is needed.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import erfcx, ndtr

from uelm._typing import Floats
from uelm.kernels.compiler import inlined
from uelm.kernels.lanes import (
    Lanes,
    absolute,
    by_precision,
    copysign,
    exponent,
    maximum,
    minimum,
    polynomial,
    power_of_two,
    rint,
)

_LOG2_E = math.log2(math.e)
_LAST_TAIL = 5.5  # standard deviations, past which the normal distribution in singles is 0 or 1


def _interpolant(
    function: Callable[[Floats], Floats], degree: int, low: float, high: float
) -> tuple[float, ...]:
    """Return the coefficients of the polynomial through a function's Chebyshev points."""
    series = Chebyshev.interpolate(function, degree, domain=[low, high])
    return tuple(float(c) for c in series.convert(kind=Polynomial).coef[::-1])


def _scaled_tail(t: Floats) -> Floats:
    """Return Φ(-x) exp(x² / 2) at x = 4 / (t + 0.6) - 4, which is nearly a polynomial in t."""
    return np.asarray(0.5 * erfcx((4 / (t + 0.6) - 4) / math.sqrt(2)))


def _fourth_root_of_tail(degree: int) -> tuple[float, ...]:
    """Return the coefficients of a least-squares fit to Φ(-x)^¼, which is nearly a polynomial.

    Its errors are weighted as they count in the tail itself.
    """
    x = np.linspace(0, _LAST_TAIL, 200)
    roots = ndtr(-x) ** 0.25
    return tuple(np.polyfit(x, roots, degree, w=roots**3).tolist())


def _log_quotient(square: Floats) -> Floats:
    """Return log((1 + r) / (1 - r)) / r, as a function of r²."""
    return np.asarray(2 * np.arctanh(square**0.5) / square**0.5)


def _cosine_of_turns(square: Floats) -> Floats:
    """Return cos(2πt), as a function of t²."""
    return np.asarray(np.cos(2 * np.pi * np.sqrt(square)))


_EXP2_SINGLE = _interpolant(np.exp2, 5, -0.5, 0.5)
_EXP2_DOUBLE = _interpolant(np.exp2, 11, -0.5, 0.5)
_COS_SINGLE = _interpolant(_cosine_of_turns, 6, 0, 0.25)
_COS_DOUBLE = _interpolant(_cosine_of_turns, 10, 0, 0.25)
_LOG_QUOTIENT = _interpolant(_log_quotient, 9, 0, 1 / 9)
_SCALED_TAIL = _interpolant(_scaled_tail, 16, -0.3, 0.4)
_TAIL_ROOT = _fourth_root_of_tail(8)


@inlined
def decay(x: Lanes) -> Lanes:
    """Return exp(-x) for x >= 0, as 2^whole · 2^part with the part between -½ and ½.

    It stops at 2^-60, so that products never turn denormal, which is slow.
    """
    power = maximum(x * -_LOG2_E, -60.0)
    whole = rint(power)
    part = power - whole
    mantissa = by_precision(polynomial(part, _EXP2_SINGLE), polynomial(part, _EXP2_DOUBLE))
    return mantissa * power_of_two(whole)


@inlined
def cos(x: Lanes) -> Lanes:
    turns = x * (0.5 / math.pi)
    part = turns - rint(turns)
    return by_precision(polynomial(part * part, _COS_SINGLE), polynomial(part * part, _COS_DOUBLE))


@inlined
def sigmoid(x: Lanes) -> Lanes:
    """Return 1 / (1 + exp(-x)), from its value at |x| and its symmetry about a half."""
    return 0.5 + copysign(1.0 / (1.0 + decay(absolute(x))) - 0.5, x)


@inlined
def log(x: Lanes) -> Lanes:
    """Return the natural logarithm of a positive x = 2^whole · mantissa.

    The mantissa lies between 1 and 2, and equals (1 + r) / (1 - r) for a ratio r below a third.
    """
    whole = exponent(x)
    mantissa = x * power_of_two(-whole)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    return whole * math.log(2) + ratio * polynomial(ratio * ratio, _LOG_QUOTIENT)


@inlined
def normal_cdf(x: Lanes) -> Lanes:
    """Return Φ(x), from the tail Φ(-|x|).

    In doubles the tail is exp(-x² / 2) times a polynomial. Most of a network's time goes here, so
    singles do without an exponential or a division: their tail is a polynomial's fourth power.
    """
    magnitude = absolute(x)
    root = polynomial(minimum(_LAST_TAIL, magnitude), _TAIL_ROOT)
    double_tail = decay(0.5 * x * x) * polynomial(4.0 / (4.0 + magnitude) - 0.6, _SCALED_TAIL)
    single_tail = (root * root) * (root * root)
    return 0.5 + copysign(0.5 - by_precision(single_tail, double_tail), x)


@inlined
def normal_pdf(x: Lanes) -> Lanes:
    return decay(0.5 * x * x) * (1 / math.sqrt(2 * math.pi))
