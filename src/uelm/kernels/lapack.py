"""BLAS and LAPACK routines, called so that other threads run meanwhile.

SciPy's own wrappers hold the GIL, which would put the pool's threads in a queue.
"""

import ctypes
from functools import cache
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address

from uelm._typing import Floats, Ints


@cache
def _routine(library: str, name: str, n_arguments: int) -> Any:
    address = get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * n_arguments)(address)


def _call(library: str, name: str, *arguments: bytes | int | Floats | Ints) -> None:
    """Pass everything by reference, as Fortran does."""
    held = [np.array(a, np.intc) if isinstance(a, int) else np.asarray(a) for a in arguments]
    _routine(library, name, len(held))(*(array.ctypes.data for array in held))


def _fails(name: str, *arguments: bytes | int | Floats) -> bool:
    _call("lapack", name, *arguments, status := np.zeros((), np.intc))
    return bool(status)


def upper_products(matrix: Floats) -> Floats:
    """The upper triangle of AᵀA, with zeros below. The other would double NumPy's time."""
    (m, n), size = matrix.shape, matrix.itemsize
    by_rows, by_columns = (
        matrix.strides[k] == size and matrix.strides[1 - k] >= size * matrix.shape[k]
        for k in (1, 0)
    )
    if not (by_rows or by_columns) or not matrix.size:
        return np.triu(matrix.T @ matrix)
    result, one = np.zeros((n, n), matrix.dtype), np.ones((), matrix.dtype)
    layout, stride = (b"N", matrix.strides[0]) if by_rows else (b"T", matrix.strides[1])
    name = "ssyrk" if size == 4 else "dsyrk"
    _call("blas", name, b"L", layout, n, m, one, matrix, stride // size, one, result, n)
    return result


def solve_shifted(symmetric: Floats, shift: float, right: Floats) -> Floats | None:
    """Solve (A + shift·I) x = right from the upper triangle; None unless it is definite."""
    matrix, n = _shifted(symmetric, shift), len(right)
    solution = np.array(right, np.float64, order="F")
    failed = n and _fails("dposv", b"L", n, solution.shape[1], matrix, n, solution, n)
    return None if failed else solution


def is_definite(symmetric: Floats, shift: float) -> bool:
    """Whether A + shift·I is positive definite."""
    n = len(symmetric)
    return not (n and _fails("dpotrf", b"L", n, _shifted(symmetric, shift), n))


def _shifted(symmetric: Floats, shift: float) -> Floats:
    matrix = np.array(symmetric, np.float64, order="C")
    matrix.flat[:: len(matrix) + 1] += shift
    return matrix


def triangular_factor(matrix: Floats) -> Floats:
    """R of a QR factorisation, with at most as many rows as columns."""
    work, (m, n) = np.array(matrix, np.float64, order="F"), matrix.shape
    if m:
        block = min(24, m, n)
        _fails("dgeqrt", m, n, block, work, m, np.empty(block * n), block, np.empty(block * n))
    return np.triu(work[:n])
