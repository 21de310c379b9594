"""How kernels are compiled."""

from collections.abc import Callable
from typing import Any

import numba

Decorator = Callable[[Callable[..., Any]], Any]

njit: Any = numba.njit  # its annotations leave out the options for internal functions
_COMMON: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}, "no_cfunc_wrapper": True}

kernel: Decorator = njit(cache=True, nogil=True, **_COMMON)
"""Called from Python. Serial and free of the GIL, so that a thread pool can run many at once."""

summing_kernel: Decorator = njit(cache=True, nogil=True, **_COMMON | {"fastmath": {"contract", "reassoc"}})
"""A kernel of plain loops whose sums the compiler may reorder, and so vectorise."""

inline: Decorator = njit(forceinline=True, no_cpython_wrapper=True, _nrt=False, **_COMMON)
"""A piece of a kernel. It allocates nothing, and so needs no reference counts."""
