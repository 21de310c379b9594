"""The families and their fields, as the command's flags and the dashboard's form need them."""

from collections.abc import Iterator
from dataclasses import dataclass
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from emcore.covariance.registry import STRUCTURES
from emcore.families.base.family import Family
from emcore.families.registry import column_families, families
from emcore.families.regression.family import LINEAR, RESPONSES
from emcore.model.state_space import StateSpace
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
    covariances: list[str]
    is_part: bool  # whether a `mixed` model may have it as a part


@dataclass(frozen=True)
class Catalogue:
    """All that a model's spec may choose among, the commonest first."""

    families: dict[str, FamilyEntry]
    fields: dict[str, FieldEntry]
    switchings: dict[str, str]
    covariances: dict[str, str]
    variants: dict[str, list[str]]
    """For each `family` of regression, which of the fields that only some of them have."""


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
    kinds: dict[str, type[Family | StateSpace]] = {**families(), "state_space": StateSpace}
    for name, family in kinds.items():
        own = [field for field in family.model_fields if field != "type"]
        structures = (
            _entry("", family.model_fields["covariance"].annotation).choices if "covariance" in own else []
        )
        columns, is_part = list(map(str, family.column_kinds)), name in column_families()
        entries[name] = FamilyEntry(family.title, family.purpose, own, columns, structures, is_part)
        for field, info in family.model_fields.items():
            if info.description and field not in fields:
                fields[field] = _entry(info.description, info.annotation)
    covariances = {name: structure.description for name, structure in STRUCTURES.items()}
    covariances |= {"factor": "a few factors, for many columns", "auto": "choose the best of mclust's"}
    variants = {name: ["covariance"] for name in LINEAR} | {
        name: [*own.fields] for name, own in RESPONSES.items()
    }
    switchings = {str(name): purpose for name, purpose in PURPOSES.items()}
    return Catalogue(entries, fields, switchings, covariances, variants)
