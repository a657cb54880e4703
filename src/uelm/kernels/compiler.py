"""The numba settings that every kernel shares."""

from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import njit
from numba.core import caching
from numba.core.runtime import rtsys
from numba.core.types import Array
from numba.core.types.containers import BaseTuple

from uelm._version import __version__

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels are serial and release the GIL: numba's own thread layers survive neither a fork nor two
# calling threads. Full fastmath would erase the NaN tests that find the holes.
_OPTIONS: dict[str, object] = {
    "nogil": True,
    "no_cfunc_wrapper": True,
    "error_model": "numpy",
    "fastmath": {"contract", "nsz"},
}


def _digest_of_sources() -> str:
    """Of this package, and of every module that uses it."""
    here = Path(__file__).parent
    texts = ((path, path.read_bytes()) for path in sorted(here.parent.rglob("*.py")))
    kept = (text for path, text in texts if path.parent == here or b"uelm.kernels" in text)
    return sha256(b"".join(kept)).hexdigest()


class _NamedFolder(caching.UserProvidedCacheLocator):
    """`NUMBA_CACHE_DIR`, even if it is read-only, as in a container that its build warmed up."""

    def ensure_cache_path(self) -> None:
        if not Path(self.get_cache_path()).is_dir():
            super().ensure_cache_path()


class _KernelFiles(caching.CompileResultCacheImpl):
    _locator_classes = (_NamedFolder, *caching.CompileResultCacheImpl._locator_classes)


class _KernelCache(caching.FunctionCache):
    """numba watches a kernel's own file only, although the code that it calls is compiled in."""

    _impl_class, sources = _KernelFiles, _digest_of_sources()

    def _index_key(self, signature: Any, codegen: Any) -> tuple[Any, ...]:
        return (*super()._index_key(signature, codegen), self.sources, __version__)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """numba would first import its whole compiler, though kept code needs only the runtime."""
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)

    def save_overload(self, signature: Any, code: Any) -> None:
        with suppress(OSError):  # the kernel serves this process all the same
            super().save_overload(signature, code)


def _as_writable(kind: Any) -> Any:
    if isinstance(kind, BaseTuple):
        members = [_as_writable(member) for member in kind]
        return BaseTuple.from_types(members, getattr(kind, "instance_class", None))
    return kind.copy(readonly=False) if isinstance(kind, Array) else kind


def _compile(function: Function, options: dict[str, object]) -> Function:
    """Kernels only read their inputs, so a memory-mapped model needs no second compiling."""
    compiled = njit(**options)(function)
    for_types = compiled.compile
    compiled.compile = lambda kinds: for_types(tuple(map(_as_writable, kinds)))
    with suppress(RuntimeError):  # no folder is writable
        compiled._cache = _KernelCache(function)
    return cast(Function, compiled)


def kernel(function: Function) -> Function:
    """Compile on first call, and keep the result on disk."""
    return _compile(function, _OPTIONS)


def reduction(function: Function) -> Function:
    """A kernel whose sums may be reordered, which lets the compiler vectorise them."""
    return _compile(function, _OPTIONS | {"fastmath": {"contract", "nsz", "reassoc"}})


def inlined(function: Function) -> Function:
    """Compile a helper into the kernels that call it. Python cannot call the result."""
    options = {"forceinline": True, "no_cpython_wrapper": True}
    return cast(Function, njit(**options, **_OPTIONS)(function))
