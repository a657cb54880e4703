"""LAPACK routines, called so that other threads run meanwhile.

SciPy's own wrappers hold the GIL, which would put the pool's threads in a queue.
"""

import ctypes
from functools import cache
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address

from uelm._typing import Floats


@cache
def _routine(name: str, n_arguments: int) -> Any:
    address = get_cython_function_address("scipy.linalg.cython_lapack", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * n_arguments)(address)


def _call(name: str, *arguments: bytes | int | Floats) -> int:
    """Pass everything by reference, as Fortran does, and return the routine's status."""
    held = [np.array(a, np.intc) if isinstance(a, int) else np.asarray(a) for a in (*arguments, 0)]
    _routine(name, len(held))(*(array.ctypes.data for array in held))
    return int(held[-1])


def solve_shifted(symmetric: Floats, shift: float, right: Floats) -> Floats | None:
    """Solve (A + shift·I) x = right, or return None if that matrix is not positive definite."""
    matrix, solution, n = (
        _shifted(symmetric, shift),
        np.array(right, np.float64, order="F"),
        len(right),
    )
    failed = n and _call("dposv", b"L", n, solution.shape[1], matrix, n, solution, n)
    return None if failed else solution


def is_definite(symmetric: Floats, shift: float) -> bool:
    """Whether A + shift·I is positive definite."""
    n = len(symmetric)
    return not (n and _call("dpotrf", b"L", n, _shifted(symmetric, shift), n))


def _shifted(symmetric: Floats, shift: float) -> Floats:
    matrix = np.array(symmetric, np.float64, order="C")
    matrix.flat[:: len(matrix) + 1] += shift
    return matrix


def triangular_factor(matrix: Floats) -> Floats:
    """R of a QR factorisation, with at most as many rows as columns."""
    work, (m, n) = np.array(matrix, np.float64, order="F"), matrix.shape
    if m:
        block = min(24, m, n)
        _call("dgeqrt", m, n, block, work, m, np.empty(block * n), block, np.empty(block * n))
    return np.triu(work[:n])
