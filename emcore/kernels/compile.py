"""The decorators of compiled functions."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numba
from llvmlite.binding import ffi
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

from emcore.kernels.cache import cache_folder
from emcore.kernels.loading import KernelCache, locked, replaced
from emcore.kernels.pipeline import KernelCompiler, PieceCompiler

Decorator = Callable[[Callable[..., Any]], Any]

_CONFIG: Any = numba.config  # its attributes are made at run time
_FOLDER = cache_folder(_CONFIG.CACHE_DIR)


class _Compiled(CPUDispatcher):
    def get_call_template(self, arguments: Any, named: Any) -> Any:
        """One version serves all constant arguments. Numba would compile another for each value."""
        return super().get_call_template(tuple(map(numba.types.unliteral, arguments)), named)


class _Piece(_Compiled):
    def add_overload(self, compiled: Any) -> None:
        """For kernels alone: there is nothing that Python could call."""
        self.overloads[tuple(compiled.signature.args)] = compiled

    def __call__(self, *arguments: Any) -> None:
        raise TypeError(f"Only a kernel can call {self.py_func.__name__}.")


class Kernel(_Compiled):
    """One process at a time compiles a kernel, and the others then load it.

    Numba's cache has no lock: two processes that save different signatures at once can swap their code.
    """

    _lock: Path | None = None

    def keep_in(self, folder: Path) -> None:
        self._cache = KernelCache(self.py_func, folder)
        self._lock = Path(self._cache.cache_path, f"{self.py_func.__module__}.{self.py_func.__name__}.lock")

    def compile(self, signature: Any) -> Any:
        with global_compiler_lock, locked(self._lock, wait=True), _without_bookkeeping():
            return super().compile(signature)

    def is_being_compiled(self) -> bool:
        with locked(self._lock, wait=False) as taken:
            return taken


@contextmanager
def _without_bookkeeping() -> Iterator[None]:
    """No search for garbage among the compiler's millions of objects, and no timing of each call to LLVM."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        with replaced(ffi.lib._lock, "_cblist", []):
            yield
    finally:
        if collecting:
            gc.enable()


_COMMON = {"nopython": True, "error_model": "numpy", "fastmath": {"contract"}, "no_cfunc_wrapper": True}
_SUMMING = {"fastmath": {"contract", "reassoc"}}


def _kernel(**options: Any) -> Decorator:
    def decorate(function: Callable[..., Any]) -> Kernel:
        compiled = Kernel(function, {}, _COMMON | {"nogil": True} | options, KernelCompiler)
        if _FOLDER:
            compiled.keep_in(_FOLDER)
        return compiled

    return decorate


def _piece(**options: Any) -> Decorator:
    return lambda function: _Piece(
        function, {}, _COMMON | {"no_cpython_wrapper": True} | options, PieceCompiler
    )


kernel = _kernel()
"""Called from Python. Serial and free of the GIL, so that a thread pool can run many at once."""

summing_kernel = _kernel(**_SUMMING)
"""A kernel of plain loops whose sums the compiler may reorder, and so vectorise."""

subroutine = _piece(_nrt=True)
"""Called from kernels alone, which makes it cheaper to compile than a kernel."""

inline = _piece(forceinline=True, _nrt=False)
"""A piece of a kernel. It allocates nothing, and so needs no reference counts."""
