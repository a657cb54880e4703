"""BLAS and LAPACK routines, called so that other threads run meanwhile.

SciPy's own wrappers hold the GIL, which would put the pool's threads in a queue. So the routines
that SciPy exports to Cython are called through ctypes, which releases it.

Fortran sees a C-ordered matrix transposed. That is why the upper triangle is asked for as "L".
"""

import ctypes
from functools import cache
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address

from uelm._typing import Floats, Ints

_QR_BLOCK = 24  # columns that dgeqrt reflects at once


def upper_products(matrix: Floats) -> Floats:
    """Return the upper triangle of AᵀA, with zeros below, in the precision of A.

    NumPy would fill in the other triangle too, which doubles the time.
    """
    n_rows, n_columns = matrix.shape
    row_stride, column_stride = matrix.strides
    itemsize = matrix.itemsize
    # BLAS takes contiguous rows or contiguous columns, with or without gaps between them.
    is_by_rows = column_stride == itemsize and row_stride >= itemsize * n_columns
    is_by_columns = row_stride == itemsize and column_stride >= itemsize * n_rows
    if not (is_by_rows or is_by_columns) or not matrix.size:
        return np.triu(matrix.T @ matrix)

    name = "ssyrk" if itemsize == 4 else "dsyrk"
    transpose = b"N" if is_by_rows else b"T"
    stride = (row_stride if is_by_rows else column_stride) // itemsize
    one = np.ones((), matrix.dtype)
    out = np.zeros((n_columns, n_columns), matrix.dtype)
    _call(
        "blas", name, b"L", transpose, n_columns, n_rows, one, matrix, stride, one, out, n_columns
    )
    return out


def solve_shifted(symmetric: Floats, shift: float, right: Floats) -> Floats | None:
    """Solve (A + shift·I) X = right by Cholesky, from the upper triangle of A.

    Return None if that matrix is not positive definite.
    """
    n = len(right)
    matrix = _shifted(symmetric, shift)
    solution = np.array(right, np.float64, order="F")
    if n == 0:
        return solution
    status = _call_lapack("dposv", b"L", n, solution.shape[1], matrix, n, solution, n)
    return solution if status == 0 else None


def is_definite(symmetric: Floats, shift: float) -> bool:
    """Tell whether A + shift·I is positive definite, from the upper triangle of A."""
    n = len(symmetric)
    return n == 0 or _call_lapack("dpotrf", b"L", n, _shifted(symmetric, shift), n) == 0


def triangular_factor(matrix: Floats) -> Floats:
    """Return R of a QR factorisation, with at most as many rows as columns."""
    m, n = matrix.shape
    factored = np.array(matrix, np.float64, order="F")
    if m:
        block = min(_QR_BLOCK, m, n)
        reflectors = np.empty(block * n)
        workspace = np.empty(block * n)
        _call_lapack("dgeqrt", m, n, block, factored, m, reflectors, block, workspace)
    return np.triu(factored[:n])


def _shifted(symmetric: Floats, shift: float) -> Floats:
    """Return A + shift·I as a new C-ordered matrix of doubles, which LAPACK may overwrite."""
    matrix = np.array(symmetric, np.float64, order="C")
    matrix.flat[:: len(matrix) + 1] += shift
    return matrix


def _call_lapack(name: str, *arguments: bytes | int | Floats) -> int:
    """Call a LAPACK routine, and return its last argument, INFO, which is 0 on success."""
    status = np.zeros((), np.intc)
    _call("lapack", name, *arguments, status)
    return int(status)


def _call(library: str, name: str, *arguments: bytes | int | Floats | Ints) -> None:
    """Call a routine of "blas" or "lapack" with every argument by reference, as Fortran does."""
    arrays = [
        np.array(argument, np.intc) if isinstance(argument, int) else np.asarray(argument)
        for argument in arguments
    ]
    routine = _routine(library, name, len(arrays))
    routine(*(array.ctypes.data for array in arrays))


@cache
def _routine(library: str, name: str, n_arguments: int) -> Any:
    address = get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    prototype = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * n_arguments)
    return prototype(address)
