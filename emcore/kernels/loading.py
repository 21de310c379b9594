"""Loading a kernel from Numba's cache with the least work, and the lock on its files there."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import numba
from llvmlite.binding import parse_bitcode
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.runtime import rtsys


class _LoadedCode(JITCodeLibrary):
    """A cached kernel has machine code, and bitcode for kernels that call it. Few need the latter read."""

    _bitcode: bytes

    @classmethod
    def _unserialize(cls, codegen: Any, state: Any) -> Self:
        name, _, (machine_code, bitcode) = state
        code = cls(codegen, name)
        code._bitcode = bitcode
        code.enable_object_caching()
        code._set_compiled_object(machine_code)
        code._finalize_final_module()
        return code

    def _get_module_for_linking(self) -> Any:
        return parse_bitcode(self._bitcode)

    def get_pointer_to_function(self, name: str) -> int:
        return self._codegen._engine.get_function_address(name)


class KernelCache(FunctionCache):
    def __init__(self, function: Callable[..., Any], folder: Path) -> None:
        """Numba reads its setting only here, so other code keeps its own folder."""
        with replaced(numba.config, "CACHE_DIR", str(folder)):
            super().__init__(function)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Loading needs Numba's runtime, but not its compiler, which takes half a second to import."""
        rtsys.initialize(context)
        with replaced(context.codegen(), "_library_class", _LoadedCode):  # under Numba's compiler lock
            return self._load_overload(signature, context)


@contextmanager
def replaced(owner: object, name: str, value: object) -> Iterator[None]:
    """An attribute has another value within the block."""
    usual = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, usual)


@contextmanager
def locked(path: Path | None, wait: bool) -> Iterator[bool]:
    """Yields whether another process has the lock. Where files cannot be locked, work goes on without."""
    with ExitStack() as stack:
        taken = False
        if path and sys.platform != "win32":
            import fcntl

            with suppress(OSError):
                file = stack.enter_context(path.open("a"))
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
                except BlockingIOError:
                    taken = True
                stack.callback(fcntl.flock, file, fcntl.LOCK_UN)  # a fork may have shared the open file
        yield taken
