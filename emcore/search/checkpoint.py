"""A fit's state as bytes: a line of JSON, and then its arrays. Reading one runs none of its content."""

import json
from dataclasses import fields
from math import prod
from typing import Any, TypeVar

import numpy as np

from emcore.driver.em import Run
from emcore.errors import InputError

Class = TypeVar("Class", bound=type)

_CLASSES: dict[str, type] = {"Run": Run}


def stored(kind: Class) -> Class:
    """Marks a dataclass as one that a checkpoint may hold."""
    _CLASSES[kind.__name__] = kind
    return kind


def array_bytes(value: Any) -> int:
    if isinstance(value, dict | list):
        return sum(map(array_bytes, value.values() if isinstance(value, dict) else value))
    return value.nbytes if isinstance(value, np.ndarray) else 0


def encoded(state: Any) -> bytes:
    """Tuples come back as lists. An array that occurs several times is written once."""
    arrays, places, size = list[bytes](), dict[int, int](), 0

    def plain(value: Any) -> Any:
        nonlocal size
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray):
            return {"@": type(value).__name__} | {own.name: getattr(value, own.name) for own in fields(value)}
        if id(value) not in places:
            arrays.append(value.tobytes())
            places[id(value)], size = size, size + value.nbytes
        return {"@": "array", "dtype": value.dtype.str, "shape": value.shape, "offset": places[id(value)]}

    return b"".join([json.dumps(state, default=plain).encode(), b"\n", *arrays])


def decoded(checkpoint: bytes) -> Any:
    def built(value: dict[str, Any]) -> Any:
        kind = value.pop("@", None)
        if kind != "array":
            return value if kind is None else _CLASSES[kind](**value)
        flat = np.frombuffer(checkpoint, value["dtype"], prod(value["shape"]), end + 1 + value["offset"])
        return flat.reshape(value["shape"]).copy()

    try:
        end = checkpoint.index(b"\n")
        identity, reported, frames = json.loads(checkpoint[:end], object_hook=built)
    except (ValueError, TypeError, KeyError, AttributeError):
        raise InputError("`resume` is not a checkpoint of this version of emcore.", "resume") from None
    return identity, reported, frames
