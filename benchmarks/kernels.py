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
from uelm.cells import Cells
from uelm.density import conditioning, em
from uelm.density.belief import Inputs, find_holes
from uelm.density.fitting import pairwise_start
from uelm.engine.threads import threads
from uelm.network import neurons
from uelm.network.readout import Gram, QRFactor
from uelm.training.box_growth import grow_boxes
from uelm.training.relevance import draw_projections

ROWS = 2048
NEURONS = 512
SIDE = 768  # of the square matrices whose product sets the standard
QR_COLUMNS = 102  # the paper's 100 neurons, the ones and a target
PROBIT_FLOPS = 24  # its polynomial, and the arithmetic around it
# An x86 arithmetic instruction. The group is "p" if it is packed, and "s" if it is scalar.
_X86_ARITHMETIC = re.compile(r"\bv?(?:fn?m(?:add|sub)\d+|add|sub|mul|div|sqrt)([ps])[sd]\b")


class Kernel(NamedTuple):
    """A call to time, and how many floating-point operations it takes."""

    name: str
    dtype: type
    flops: float
    run: Callable[[], object]
    compiled: Any = None  # None for BLAS and LAPACK


def kernels() -> Iterator[Kernel]:
    """Set up each kernel on one synthetic table with holes."""
    X, y = table(ROWS)
    rng = np.random.default_rng(0)
    weights = np.ones(ROWS)
    rows = find_holes(Cells(X))
    gaussian = pairwise_start(Cells(X))
    p = X.shape[1]
    d = rows.n_holes

    yield Kernel(
        "Conditioning",
        np.float64,
        flops=np.sum(2 * p * p + d * (d + 1) * (d + 2)),
        run=partial(conditioning.condition, gaussian, rows),
        compiled=conditioning._condition,
    )
    belief, log_likelihood = conditioning.condition(gaussian, rows)
    yield Kernel(
        "E-step sums",
        np.float64,
        flops=ROWS * 2 * (p + 1) ** 2,
        run=partial(em.summarise, gaussian, belief, log_likelihood, weights),
        compiled=em._add_moments,
    )

    inputs = Inputs(belief)
    means, _ = inputs.moments
    smooth = draw_projections(means, np.eye(p), NEURONS, "probit", rng)
    yield Kernel(
        "Smooth neurons",
        np.float32,
        flops=NEURONS * np.sum(2 * p + d * (d + 5) + PROBIT_FLOPS),
        run=partial(smooth.expected, inputs),
        compiled=neurons._expected_of_projections,
    )
    boxes = grow_boxes(means, y[:, None], weights, NEURONS, rng)
    yield Kernel(
        "Box neurons",
        np.float32,
        flops=ROWS * boxes.size * (PROBIT_FLOPS + 9),
        run=partial(boxes.expected, inputs),
        compiled=neurons._expected_of_boxes,
    )

    H = smooth.expected(inputs)
    yield Kernel("Gram matrix", np.float32, ROWS * NEURONS**2, partial(Gram.of, H, 1))
    narrow = H[:, :QR_COLUMNS].astype(np.float64)
    yield Kernel("QR factor", np.float64, 2 * ROWS * QR_COLUMNS**2, partial(QRFactor.of, narrow, 1))


def vector_share(compiled: Any) -> str:
    """Say how many of a kernel's floating-point instructions work on vectors.

    The kernel is compiled afresh, since one from the cache keeps no assembly to read.
    """
    options = {key: value for key, value in compiled.targetoptions.items() if key != "nopython"}
    fresh = numba.njit(**options)(compiled.py_func)
    signature = compiled.signatures[0]
    fresh.compile(signature)
    kinds = _X86_ARITHMETIC.findall(fresh.inspect_asm(signature))
    return f"{kinds.count('p')} of {len(kinds)}" if kinds else "not x86"


def measure(kernel: Kernel, rounds: int) -> list[object]:
    """Race a kernel against a matrix product of its precision, and return its row of the table."""
    square = np.random.default_rng(0).random((SIDE, SIDE)).astype(kernel.dtype)
    kernel.run()
    seconds, product_seconds = race(kernel.run, lambda: square @ square, rounds=rounds, calls=10)
    rate = kernel.flops / seconds / 1e9
    product_rate = 2 * SIDE**3 / product_seconds / 1e9
    vectors = vector_share(kernel.compiled) if kernel.compiled else "BLAS"
    precision = np.dtype(kernel.dtype).name
    return [kernel.name, precision, f"{rate:.0f}", f"{rate / product_rate:.0%}", vectors]


def report(rounds: int) -> None:
    header = ["Kernel", "Type", "GFLOP/s", "Of a matrix product", "Vector instructions"]
    with threads(1):
        print_table(header, (measure(kernel, rounds) for kernel in kernels()))
