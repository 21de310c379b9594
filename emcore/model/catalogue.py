"""The families and their fields, as the command's flags and the dashboard's form need them."""

from collections.abc import Iterator
from dataclasses import dataclass
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from emcore.covariance.registry import COMMON
from emcore.families.registry import families
from emcore.regimes.spec import PURPOSES

_JSON_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string", list: "array", dict: "object"}


@dataclass(frozen=True)
class FieldEntry:
    description: str
    types: list[str]  # JSON's names for the forms that it may take
    choices: list[str]  # if it has a fixed set of them


@dataclass(frozen=True)
class FamilyEntry:
    title: str
    purpose: str
    fields: list[str]
    column_kinds: list[str]  # what its default columns hold


@dataclass(frozen=True)
class Catalogue:
    """All that a model's spec may choose among, the commonest first."""

    families: dict[str, FamilyEntry]
    fields: dict[str, FieldEntry]
    switchings: dict[str, str]
    covariances: dict[str, str]


def _alternatives(annotation: Any) -> Iterator[Any]:
    """The members of a union, without their constraints. A literal gives its values."""
    origin, members = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        yield from members
    elif origin in (Annotated, Union, UnionType):
        for member in members[:1] if origin is Annotated else members:
            yield from _alternatives(member)
    else:
        yield origin or annotation


def _entry(description: str, annotation: Any) -> FieldEntry:
    found = list(_alternatives(annotation))
    choices = [own for own in found if isinstance(own, str)]
    types = [name for kind, name in _JSON_TYPES.items() if kind in found or (kind is str and choices)]
    return FieldEntry(description, types, choices)


def catalogue() -> Catalogue:
    """A field is listed if it has a description."""
    entries, fields = {}, {}
    for name, family in families().items():
        own = [field for field in family.model_fields if field != "type"]
        entries[name] = FamilyEntry(family.title, family.purpose, own, list(family.column_kinds))
        for field, info in family.model_fields.items():
            if info.description and field not in fields:
                fields[field] = _entry(info.description, info.annotation)
    covariances = {name: structure.description for name, structure in COMMON.items()}
    return Catalogue(entries, fields, {str(name): purpose for name, purpose in PURPOSES.items()}, covariances)
