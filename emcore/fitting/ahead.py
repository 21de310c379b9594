"""Compiling on several cores, by processes that fill the kernels' cache ahead of a fit.

Numba compiles one kernel at a time, and learns its argument types only at its first call. So
`signatures.jsonl` lists them, in the order of their first use, and `make signatures` rewrites it. The other
processes start from its end. The list is only a hint: what it lacks or has wrong, the fit compiles itself.
"""

import gc
import json
import os
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from numba import types
from numba.core import event

from emcore.threads import available_cores

SIGNATURES = Path(__file__).with_name("signatures.jsonl")
_MOST_PROCESSES = 3
"""Beside the fit's own. Each takes some 250 MB, and compiles the kernels' shared pieces for itself."""


def to_json(kind: Any) -> Any:
    """An array as "float64 2 C", a number as "int64", a tuple as a list, a named one as {class: list}."""
    if isinstance(kind, types.Array):
        return f"{kind.dtype} {kind.ndim} {kind.layout}" + " readonly" * (not kind.mutable)
    if isinstance(kind, types.NamedTuple | types.NamedUniTuple):
        return {f"{kind.instance_class.__module__}:{kind.instance_class.__name__}": to_json(kind.types)}
    if isinstance(kind, types.Tuple | types.UniTuple | tuple):
        return [to_json(item) for item in kind]
    return str(kind)


def from_json(value: Any) -> Any:
    if isinstance(value, list):
        return types.BaseTuple.from_types([from_json(item) for item in value])
    if isinstance(value, dict):
        ((name, items),) = value.items()
        return types.BaseTuple.from_types([from_json(item) for item in items], resolve_name(name))
    name, *array = value.split()
    element = vars(types)[name]
    return types.Array(element, int(array[0]), array[1], readonly="readonly" in array) if array else element


def kind_of(model: Mapping[str, Any]) -> str:
    """Such as "gaussian/markov", of a model's spec whose `switching`, if any, is an object."""
    return f"{model['type']}/{(model.get('switching') or {}).get('type', 'iid')}"


def listed() -> list[dict[str, Any]]:
    """Each has a `kernel`, its `arguments`, and the kinds of model whose usual fits it is `for`."""
    return [json.loads(line) for line in SIGNATURES.read_text().splitlines()]


class _AtFirstCompilation(event.Listener):
    def __init__(self, kind: str, cleanup: ExitStack) -> None:
        self.kind, self.cleanup, self.started = kind, cleanup, False

    def on_start(self, _: Any) -> None:
        if self.started:
            return
        self.started = True
        with suppress(OSError):  # a machine that allows no more processes compiles on one core
            for _ in range(min(available_cores() - 1, _MOST_PROCESSES)):
                process = subprocess.Popen(
                    [sys.executable, "-P", "-m", __name__, self.kind],
                    env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                )
                self.cleanup.enter_context(process)
                self.cleanup.callback(process.kill)

    def on_end(self, _: Any) -> None:
        pass


@contextmanager
def compiling_ahead(model: Mapping[str, Any] | None = None) -> Iterator[None]:
    """Once anything compiles in this block, other processes compile what such a `model` usually needs, or
    without one, every kernel. They end with the block."""
    with ExitStack() as cleanup:
        listener = _AtFirstCompilation(kind_of(model) if model else "", cleanup)
        with event.install_listener("numba:compile", listener):
            yield


def _compile_listed(kind: str) -> None:
    for entry in reversed(listed()):
        if not kind or kind in entry["for"]:
            with suppress(Exception):  # the entry is out of date, or the fit will meet the same error
                kernel = resolve_name(entry["kernel"])
                if not kernel.is_being_compiled():
                    kernel.compile(tuple(map(from_json, entry["arguments"])))


def _end_with_parent() -> None:
    """However that ends, its end of the pipe closes."""
    os.read(0, 1)
    os._exit(0)


if __name__ == "__main__":
    gc.disable()
    threading.Thread(target=_end_with_parent, daemon=True).start()
    _compile_listed(sys.argv[1])
