"""All that the form offers. Fields, choices and defaults come from the classes that check a job's spec."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from functools import cache
from typing import Any, get_args

from pydantic import BaseModel

from emcore.model.catalogue import Catalogue, catalogue
from emcore.options import Options
from emcore.regimes.spec import Switching
from emcore.report.palette import PALETTE
from service.bodies import JobSpec
from service.dashboard.wording import COMMON, FURTHER, READING, Control, Words
from service.files.options import DATE_ORDERS, SEPARATOR_NAMES, ReadOptions
from worker.jobs.records import Status

#: Fields that the table of columns fills in.
BY_COLUMNS = {
    "columns",
    "target",
    "predictors",
    "lags",
    "offset",
    "time",
    "sequence",
    "weights",
    "labels",
    "keep",
}
#: Where the spec has no default, or leaves it to be resolved.
SUGGESTED = {
    "model/components": "1-4",
    "model/states": "1-3",
    "model/switching/type": "iid",
    "model/switching/initial": "estimated",
    "model/covariance": "full",
    "model/form": "intercept",
}
SEVERAL = "several"

SPECS = {
    get_args(own.model_fields["type"].annotation)[0]: own
    for own in get_args(Options.model_fields["model"].annotation)
}
_WORDS = COMMON | FURTHER
_CONTROLS: dict[str, Control] = {
    "boolean": "flag",
    "object": "json",
    "array": "names",
    "integer": "number",
    "number": "number",
}


@dataclass(frozen=True)
class Field:
    id: str  # its place in the spec
    label: str
    hint: str
    control: Control
    default: str | bool = ""
    choices: list[tuple[str, str]] = field(default_factory=list)  # each with its text
    is_stated: bool = False  # whether the spec must have it even at its default
    is_common: bool = False
    when: dict[str, list[str | bool]] = field(default_factory=dict)  # the values of others that it needs


@dataclass(frozen=True)
class Model:
    title: str
    purpose: str
    kinds: list[str]  # of the columns that it fits unasked
    is_part: bool
    has: list[str]  # the names of all its fields
    fields: list[Field]  # with the options beside the model


@dataclass(frozen=True)
class Choices:
    models: dict[str, Model]
    reading: list[Field]
    statuses: list[str]
    colours: list[str]


def _field(place: str, schema: dict[str, Any], is_required: bool) -> Field:
    words = _WORDS.get(place) or Words(place.split("/")[-1].replace("_", " ").capitalize())
    forms = schema.get("anyOf", [schema])
    names = [name for form in forms for name in form.get("enum", [form["const"]] if "const" in form else [])]
    types = [form.get("type") for form in forms]
    typed: Control = next((control for name, control in _CONTROLS.items() if name in types), "text")
    control: Control = words.control or ("choice" if names and typed != "number" else typed)
    default = SUGGESTED.get(place) if schema.get("default") is None else schema["default"]
    default = bool(default) if control == "flag" else "" if default in (None, [], {}) else str(default)
    choices = [("", "tell from the data")] * (not default) + _described(names, words.choices or {})
    hint = words.hint if place in _WORDS else schema.get("description", "")
    return Field(
        place, words.label, hint, control, default, choices if names else [], is_required, place in COMMON
    )


def _described(names: list[str], meanings: dict[str, str]) -> list[tuple[str, str]]:
    return [(name, f"{name}: {meanings[name]}" if name in meanings else name) for name in names]


def _fields_of(spec: type[BaseModel], prefix: str, but: set[str]) -> dict[str, Field]:
    schema = spec.model_json_schema()
    return {
        prefix + name: _field(prefix + name, own, name in schema["required"])
        for name, own in schema["properties"].items()
        if name not in but
    }


def _needs(known: Catalogue, has_variants: bool) -> dict[str, dict[str, list[str | bool]]]:
    """The fields that have a meaning only beside certain values of another."""
    needs: dict[str, dict[str, list[str | bool]]] = {
        "model/covariance/list": {"model/covariance": [SEVERAL]},
        "model/factors": {"model/covariance": ["factor", SEVERAL]},
        "model/switching/initial": {"model/switching/type": ["markov"]},
        "model/subcomponents": {"model/switching/type": ["markov", "panel"]},
        "model/zero_inflated/predictors": {"model/zero_inflated": [True]},
        "folds": {"criterion": ["cv"]},
        "replicates": {"criterion": ["bootstrap"]},
    }
    for variant, names in known.variants.items() if has_variants else ():
        for name in names:
            needs.setdefault(f"model/{name}", {"model/family": []})["model/family"].append(variant)
    return needs


def _tailored(own: Field, known: Catalogue, spec: Any) -> Iterator[Field]:
    """The controls for one field of a model's spec, where its type does not tell all."""
    names = [name for name, _ in own.choices]
    match own.id:
        case "model/covariance" if "components" in spec.model_fields:
            yield replace(
                own, choices=_described([*names, SEVERAL], known.covariances | {SEVERAL: "choose the best"})
            )
            listed = _field(f"{own.id}/list", {"type": "array"}, True)
            yield replace(listed, default=", ".join(names[:4]))  # the common ones
        case "model/switching/type":
            yield replace(own, choices=list(known.switchings.items()))
        case "solver" if not spec.has_solvers:
            yield replace(own, choices=[pair for pair in own.choices if pair[0] in ("auto", "em")])
        case "inner_steps" if not spec.has_solvers:
            pass
        case _:
            yield own


def _model(name: str, known: Catalogue, beside: dict[str, Field], switching: dict[str, Field]) -> Model:
    spec, entry = SPECS[name], known.families[name]
    has = list(spec.model_fields)
    found = _fields_of(spec, "model/", {"type", "switching", *BY_COLUMNS}) | beside
    if "switching" in has:
        found |= switching
    if "zero_inflated" in has and "predictors" in has:
        found["model/zero_inflated/predictors"] = _field(
            "model/zero_inflated/predictors", {"type": "array"}, False
        )
    if "parts" in has:  # for those that are binomial
        found["model/trials"] = _field("model/trials", {}, False)
    needs, order = _needs(known, "family" in has), list(_WORDS)
    controls = [
        replace(control, when=needs.get(control.id, {}))
        for own in found.values()
        for control in _tailored(own, known, spec)
    ]
    controls.sort(key=lambda own: order.index(own.id) if own.id in order else len(order))
    return Model(entry.title, entry.purpose, entry.column_kinds, entry.is_part, has, controls)


def _reading(name: str) -> Field:
    words = READING.get(name) or Words(name.capitalize())
    listed = {"decimal": [".", ","], "date_order": [*DATE_ORDERS], "separator": [*",;:|", *SEPARATOR_NAMES]}
    choices = [(own, (words.choices or {}).get(own, own)) for own in listed.get(name, [])]
    return Field(
        name,
        words.label,
        words.hint,
        "choice" if choices else "text",
        "",
        choices,
        is_common=name in ("decimal", "sheet"),
    )


@cache
def choices() -> Choices:
    known = catalogue()
    beside = _fields_of(JobSpec, "", {"model", "data", *BY_COLUMNS})
    switching = _fields_of(Switching, "model/switching/", set())
    models = {name: _model(name, known, beside, switching) for name in known.families}
    reading = [_reading(own.name) for own in fields(ReadOptions)]
    return Choices(models, reading, list(get_args(Status)), list(PALETTE))
