"""How kernels are compiled."""

from collections.abc import Callable
from typing import Any

import numba

from emcore.kernels.cache import cache_folder

Decorator = Callable[[Callable[..., Any]], Any]

njit: Any = numba.njit  # its annotations leave out the options for internal functions
_COMMON: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}, "no_cfunc_wrapper": True}
_CONFIG: Any = numba.config  # its attributes are made at run time
_FOLDER = cache_folder(_CONFIG.CACHE_DIR)


def _cached(**options: Any) -> Decorator:
    """Numba fixes a function's cache folder as it decorates it, so other code keeps its own folder."""

    def decorate(function: Callable[..., Any]) -> Any:
        usual, _CONFIG.CACHE_DIR = _CONFIG.CACHE_DIR, str(_FOLDER or "")
        try:
            return njit(cache=_FOLDER is not None, nogil=True, **options)(function)
        finally:
            _CONFIG.CACHE_DIR = usual

    return decorate


kernel: Decorator = _cached(**_COMMON)
"""Called from Python. Serial and free of the GIL, so that a thread pool can run many at once."""

summing_kernel: Decorator = _cached(**_COMMON | {"fastmath": {"contract", "reassoc"}})
"""A kernel of plain loops whose sums the compiler may reorder, and so vectorise."""

inline: Decorator = njit(forceinline=True, no_cpython_wrapper=True, _nrt=False, **_COMMON)
"""A piece of a kernel. It allocates nothing, and so needs no reference counts."""
