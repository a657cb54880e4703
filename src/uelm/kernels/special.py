"""Special functions of lanes, as polynomials good to the lanes' own precision."""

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


def _interpolant(
    function: Callable[[Floats], Floats], degree: int, low: float, high: float
) -> tuple[float, ...]:
    series = Chebyshev.interpolate(function, degree, domain=[low, high])
    return tuple(float(c) for c in series.convert(kind=Polynomial).coef[::-1])


def _scaled_tail(t: Floats) -> Floats:
    """Φ(-x) exp(x² / 2) at x = 4 / (t + 0.6) - 4, which is nearly a polynomial in t."""
    return np.asarray(0.5 * erfcx((4 / (t + 0.6) - 4) / math.sqrt(2)))


def _fourth_root_of_tail(degree: int) -> tuple[float, ...]:
    """Nearly a polynomial. Its errors are weighted as they count in the tail itself."""
    x = np.linspace(0, _LAST_TAIL, 200)
    roots = ndtr(-x) ** 0.25
    return tuple(np.polyfit(x, roots, degree, w=roots**3).tolist())


_EXP2_32, _EXP2_64 = (_interpolant(np.exp2, n, -0.5, 0.5) for n in (5, 11))
_TAIL = _interpolant(_scaled_tail, 16, -0.3, 0.4)
_LAST_TAIL = 5.5  # standard deviations, past which a single is 0 or 1
_TAIL_ROOT = _fourth_root_of_tail(8)
_LOG = _interpolant(lambda square: 2 * np.arctanh(square**0.5) / square**0.5, 9, 0, 1 / 9)
_COS_32, _COS_64 = (
    _interpolant(lambda square: np.cos(2 * np.pi * np.sqrt(square)), n, 0, 0.25) for n in (6, 10)
)
_LOG2_E = math.log2(math.e)


@inlined
def decay(x: Lanes) -> Lanes:
    """exp(-x) for x >= 0. It stops at 2^-60, so that products never turn slowly denormal."""
    power = maximum(x * -_LOG2_E, -60.0)
    whole = rint(power)
    part = power - whole
    mantissa = by_precision(polynomial(part, _EXP2_32), polynomial(part, _EXP2_64))
    return mantissa * power_of_two(whole)


@inlined
def cos(x: Lanes) -> Lanes:
    turns = x * (0.5 / math.pi)
    part = turns - rint(turns)
    return by_precision(polynomial(part * part, _COS_32), polynomial(part * part, _COS_64))


@inlined
def sigmoid(x: Lanes) -> Lanes:
    return 0.5 + copysign(1.0 / (1.0 + decay(absolute(x))) - 0.5, x)


@inlined
def log(x: Lanes) -> Lanes:
    whole = exponent(x)
    mantissa = x * power_of_two(-whole)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    return whole * math.log(2) + ratio * polynomial(ratio * ratio, _LOG)


@inlined
def normal_cdf(x: Lanes) -> Lanes:
    """Most of a network's time goes here, so singles do without an exponential or a division."""
    size = absolute(x)
    root = polynomial(minimum(_LAST_TAIL, size), _TAIL_ROOT)
    exact = decay(0.5 * x * x) * polynomial(4.0 / (4.0 + size) - 0.6, _TAIL)
    return 0.5 + copysign(0.5 - by_precision((root * root) * (root * root), exact), x)


@inlined
def normal_pdf(x: Lanes) -> Lanes:
    return decay(0.5 * x * x) * (1 / math.sqrt(2 * math.pi))
