"""What a process does once, before it forks, so that its children are ready at once and share its memory."""

import gc
from functools import cache

import pyarrow as pa

import emcore


@cache
def warm_up() -> None:
    """It does nothing in a fork of a process that has already called it."""
    emcore.warm_up()
    pa.array([0.0]).to_numpy()  # its first call imports pandas, where that is installed
    gc.freeze()  # a collection would write to every page that the forks share
