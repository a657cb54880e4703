"""Activations, at a point and in expectation over a normal input."""

from uelm._typing import Floats
from uelm.engine.compiler import kernel
from uelm.engine.lanes import load, maximum, splat, sqrt, store
from uelm.engine.special import cos, decay, normal_cdf, normal_pdf, sigmoid

SIGMOID, PROBIT, COSINE, RELU = range(4)
ACTIVATIONS = {"sigmoid": SIGMOID, "probit": PROBIT, "cosine": COSINE, "relu": RELU}

# sigmoid(x) = Σ share · Φ(slope · x) to within 1.1e-7; a least-squares fit on 0 <= x <= 30.
_SIGMOID_AS_PROBITS = (
    (0.008779785631, 0.268812792703),
    (0.106001103229, 0.365238885838),
    (0.312336287243, 0.492860111264),
    (0.375415265118, 0.664229946948),
    (0.177863807356, 0.891999473188),
    (0.019603751423, 1.205144099187),
)


@kernel
def activate(kind: int, inputs: Floats, n: int) -> None:
    """Replace each of the first n rows of lanes a by φ(a)."""
    if kind == SIGMOID:
        for i in range(n):
            store(inputs, (i, 0), sigmoid(load(inputs, (i, 0))))
    elif kind == PROBIT:
        for i in range(n):
            store(inputs, (i, 0), normal_cdf(load(inputs, (i, 0))))
    elif kind == COSINE:
        for i in range(n):
            store(inputs, (i, 0), cos(load(inputs, (i, 0))))
    else:
        for i in range(n):
            store(inputs, (i, 0), maximum(load(inputs, (i, 0)), 0.0))


@kernel
def expect(kind: int, means: Floats, variances: Floats, n: int) -> None:
    """Replace each of the first n means a by E[φ(u)], for u normal with mean a and variance v."""
    if kind == SIGMOID:
        for i in range(n):
            a, v, total = load(means, (i, 0)), load(variances, (i, 0)), splat(means, 0.0)
            for share, slope in _SIGMOID_AS_PROBITS:
                total += share * normal_cdf(a / sqrt(v + 1 / slope**2))
            store(means, (i, 0), total)
    elif kind == PROBIT:
        for i in range(n):
            a, v = load(means, (i, 0)), load(variances, (i, 0))
            store(means, (i, 0), normal_cdf(a / sqrt(1.0 + v)))
    elif kind == COSINE:
        for i in range(n):
            a, v = load(means, (i, 0)), load(variances, (i, 0))
            store(means, (i, 0), cos(a) * decay(0.5 * v))
    else:
        for i in range(n):
            s = sqrt(load(variances, (i, 0)) + 1e-16)
            z = load(means, (i, 0)) / s
            store(means, (i, 0), s * (z * normal_cdf(z) + normal_pdf(z)))
