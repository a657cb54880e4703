"""Each kernel's rate beside a matrix product's, and how much of its assembly is vector code."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numba
import numpy as np

from benchmarks.common import print_table
from benchmarks.synthetic import table
from benchmarks.timing import race
from uelm.density import conditioning, em
from uelm.density.belief import Inputs, find_holes
from uelm.density.fitting import pairwise_start
from uelm.engine.threads import threads
from uelm.network import neurons
from uelm.network.readout import Gram, QRFactor
from uelm.training.box_growth import grow_boxes
from uelm.training.relevance import draw_projections

ROWS, NEURONS, SIDE = 2048, 512, 768
PROBIT_FLOPS = 24  # its polynomial, and the arithmetic around them
_X86 = re.compile(r"\bv?(?:fn?m(?:add|sub)\d+|add|sub|mul|div|sqrt)([ps])[sd]\b")


class Kernel(NamedTuple):
    name: str
    dtype: type
    flops: float
    run: Callable[[], object]
    compiled: Any = None  # None for BLAS and LAPACK


def kernels() -> Iterator[Kernel]:
    (X, y), rng, ones = table(ROWS), np.random.default_rng(0), np.ones(ROWS)
    rows, gaussian, p = find_holes(X), pairwise_start(X), X.shape[1]
    condition, d = partial(conditioning.condition, gaussian, rows), rows.n_holes
    flops = np.sum(2 * p * p + d * (d + 1) * (d + 2))
    yield Kernel("Conditioning", np.float64, flops, condition, conditioning._condition)
    inputs = Inputs(condition()[0])
    run = partial(em.summarise, gaussian, *condition(), ones)
    yield Kernel("E-step sums", np.float64, ROWS * 2 * (p + 1) ** 2, run, em._moments)
    smooth = draw_projections(inputs.moments[0], np.eye(p), NEURONS, "probit", rng)
    flops, run = NEURONS * np.sum(2 * p + d * (d + 5) + PROBIT_FLOPS), smooth.expected
    yield Kernel("Smooth neurons", np.float32, flops, partial(run, inputs), neurons._expected)
    grown = grow_boxes(inputs.moments[0], y[:, None], ones, NEURONS, rng)
    flops, run = ROWS * grown.size * (PROBIT_FLOPS + 9), grown.expected
    yield Kernel("Box neurons", np.float32, flops, partial(run, inputs), neurons._expected_of_boxes)
    H = smooth.expected(inputs)
    yield Kernel("Gram matrix", np.float32, ROWS * NEURONS**2, partial(Gram.of, H, 1))
    narrow = H[:, :102].astype(np.float64)
    yield Kernel("QR factor", np.float64, 2 * ROWS * 102**2, partial(QRFactor.of, narrow, 1))


def vector_share(compiled: Any) -> str:
    """Of the floating-point instructions. A kernel from the cache keeps no assembly to read."""
    options = {key: value for key, value in compiled.targetoptions.items() if key != "nopython"}
    fresh, signature = numba.njit(**options)(compiled.py_func), compiled.signatures[0]
    fresh.compile(signature)
    kinds = _X86.findall(fresh.inspect_asm(signature))
    return f"{kinds.count('p')} of {len(kinds)}" if kinds else "not x86"


def measure(kernel: Kernel, rounds: int) -> list[object]:
    square = np.random.default_rng(0).random((SIDE, SIDE)).astype(kernel.dtype)
    kernel.run()
    ours, product = race(kernel.run, lambda: square @ square, rounds=rounds, calls=10)
    rate, best = kernel.flops / ours / 1e9, 2 * SIDE**3 / product / 1e9
    vectors = vector_share(kernel.compiled) if kernel.compiled else "BLAS"
    return [kernel.name, np.dtype(kernel.dtype).name, f"{rate:.0f}", f"{rate / best:.0%}", vectors]


def report(rounds: int) -> None:
    header = ["Kernel", "Type", "GFLOP/s", "Of a matrix product", "Vector instructions"]
    with threads(1):
        print_table(header, (measure(kernel, rounds) for kernel in kernels()))
