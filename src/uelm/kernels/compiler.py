"""The decorators that compile kernels, with the numba settings and the cache that they share.

`kernel` is for a function that Python calls, `reduction` for one whose sums may be reordered, and
`inlined` for a helper that only compiled code calls. The rest of the module adapts numba's cache on
disk, and relies on numba's private names to do so.
"""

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
    """Hash the source of this package, and of every module that uses it."""
    here = Path(__file__).parent
    digest = sha256()
    for path in sorted(here.parent.rglob("*.py")):
        source = path.read_bytes()
        if path.parent == here or b"uelm.kernels" in source:
            digest.update(source)
    return digest.hexdigest()


class _NamedFolder(caching.UserProvidedCacheLocator):
    """The folder that `NUMBA_CACHE_DIR` names, which is used even if it is read-only.

    It is so in a container whose build compiled the kernels.
    """

    def ensure_cache_path(self) -> None:
        if not Path(self.get_cache_path()).is_dir():
            super().ensure_cache_path()


class _KernelFiles(caching.CompileResultCacheImpl):
    """numba's cache files, which are first looked for in the `_NamedFolder`."""

    _locator_classes = (_NamedFolder, *caching.CompileResultCacheImpl._locator_classes)


class _KernelCache(caching.FunctionCache):
    """A cache whose entries expire when any module that has to do with kernels changes.

    numba watches a kernel's own file only, although the code that it calls is compiled in.
    """

    _impl_class = _KernelFiles
    sources_digest = _digest_of_sources()

    def _index_key(self, signature: Any, codegen: Any) -> tuple[Any, ...]:
        return (*super()._index_key(signature, codegen), self.sources_digest, __version__)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Load cached code, which needs only the runtime; numba would import its whole compiler."""
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)

    def save_overload(self, signature: Any, code: Any) -> None:
        with suppress(OSError):  # the kernel serves this process all the same
            super().save_overload(signature, code)


def _as_writable(numba_type: Any) -> Any:
    """Return a numba type with every array in it, inside tuples too, marked as writable."""
    if isinstance(numba_type, BaseTuple):
        members = [_as_writable(member) for member in numba_type]
        return BaseTuple.from_types(members, getattr(numba_type, "instance_class", None))
    if isinstance(numba_type, Array):
        return numba_type.copy(readonly=False)
    return numba_type


def _compile(function: Function, options: dict[str, object]) -> Function:
    """Make a cached kernel, in which read-only arrays share the code of writable ones.

    Kernels only read their inputs, so a memory-mapped model needs no second compiling.
    """
    compiled = njit(**options)(function)
    compile_for = compiled.compile

    def compile_as_writable(argument_types: Any) -> Any:
        return compile_for(tuple(map(_as_writable, argument_types)))

    compiled.compile = compile_as_writable
    with suppress(RuntimeError):  # no folder is writable
        compiled._cache = _KernelCache(function)
    return cast(Function, compiled)


def kernel(function: Function) -> Function:
    """Compile a function on its first call, and keep the result on disk."""
    return _compile(function, _OPTIONS)


def reduction(function: Function) -> Function:
    """Compile a kernel whose sums may be reordered, which lets the compiler vectorise them."""
    return _compile(function, _OPTIONS | {"fastmath": {"contract", "nsz", "reassoc"}})


def inlined(function: Function) -> Function:
    """Compile a helper into the kernels that call it. Python cannot call the result."""
    options = {"forceinline": True, "no_cpython_wrapper": True}
    return cast(Function, njit(**options, **_OPTIONS)(function))
