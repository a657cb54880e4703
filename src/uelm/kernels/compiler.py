"""The numba settings that every kernel shares."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels are serial and release the GIL: numba's own thread layers survive neither a fork nor two
# calling threads. Full fastmath would erase the NaN tests that find the holes.
_OPTIONS: dict[str, object] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"contract", "nsz"},
}


def _compile(function: Function, options: dict[str, object]) -> Function:
    try:
        return cast(Function, njit(cache=True, **options)(function))
    except RuntimeError:  # no folder is writable
        return cast(Function, njit(**options)(function))


def kernel(function: Function) -> Function:
    """Compile on first call, and keep the result on disk."""
    return _compile(function, _OPTIONS)


def reduction(function: Function) -> Function:
    """A kernel whose sums may be reordered, which lets the compiler vectorise them."""
    return _compile(function, _OPTIONS | {"fastmath": {"contract", "nsz", "reassoc"}})


def inlined(function: Function) -> Function:
    """Compile a helper into the kernels that call it. Python cannot call the result."""
    options = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, njit(**options, **_OPTIONS)(function))
