"""Special functions of lanes, as polynomials good to the lanes' own precision."""

import math
from collections.abc import Callable

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import erfcx

from uelm._typing import Floats
from uelm.kernels.compiler import inlined
from uelm.kernels.lanes import Lanes, absolute, copysign, maximum, polynomial, power_of_two, rint


def _interpolant(
    function: Callable[[Floats], Floats], degree: int, low: float, high: float
) -> tuple[float, ...]:
    series = Chebyshev.interpolate(function, degree, domain=[low, high])
    return tuple(float(c) for c in series.convert(kind=Polynomial).coef[::-1])


def _scaled_tail(t: Floats) -> Floats:
    """Φ(-x) exp(x² / 2) at x = 4 / (t + 0.6) - 4, which is nearly a polynomial in t."""
    return np.asarray(0.5 * erfcx((4 / (t + 0.6) - 4) / math.sqrt(2)))


_EXP2_32, _EXP2_64 = (_interpolant(np.exp2, n, -0.5, 0.5) for n in (5, 11))
_TAIL_32, _TAIL_64 = (_interpolant(_scaled_tail, n, -0.3, 0.4) for n in (7, 16))
_COS_32, _COS_64 = (
    _interpolant(lambda square: np.cos(2 * np.pi * np.sqrt(square)), n, 0, 0.25) for n in (6, 10)
)
_LOG2_E = math.log2(math.e)


@inlined
def decay(x: Lanes) -> Lanes:
    """exp(-x) for x >= 0. It stops at 2^-60, so that products never turn slowly denormal."""
    power = maximum(x * -_LOG2_E, -60.0)
    whole = rint(power)
    return polynomial(power - whole, _EXP2_32, _EXP2_64) * power_of_two(whole)


@inlined
def cos(x: Lanes) -> Lanes:
    turns = x * (0.5 / math.pi)
    part = turns - rint(turns)
    return polynomial(part * part, _COS_32, _COS_64)


@inlined
def sigmoid(x: Lanes) -> Lanes:
    return 0.5 + copysign(1.0 / (1.0 + decay(absolute(x))) - 0.5, x)


@inlined
def normal_cdf(x: Lanes) -> Lanes:
    tail = decay(0.5 * x * x) * polynomial(4.0 / (4.0 + absolute(x)) - 0.6, _TAIL_32, _TAIL_64)
    return 0.5 + copysign(0.5 - tail, x)


@inlined
def normal_pdf(x: Lanes) -> Lanes:
    return decay(0.5 * x * x) * (1 / math.sqrt(2 * math.pi))
