"""A buffer for each thread, reused so that it stays in that core's cache."""

import threading

from emcore.arrays import Array
from emcore.kernels.simd import aligned


class _Buffer(threading.local):
    def __init__(self) -> None:
        self.flat = aligned(1, 0)[0]


_buffer = _Buffer()


def scratch(components: int, slots: int) -> tuple[Array, Array]:
    """A components × slots matrix and one more line, valid until this thread asks again."""
    size = components * slots
    if len(_buffer.flat) < size + slots:
        _buffer.flat = aligned(1, size + slots)[0]
    return _buffer.flat[:size].reshape(components, slots), _buffer.flat[size : size + slots]
