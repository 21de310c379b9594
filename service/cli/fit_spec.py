"""From the flags of `emservice fit`, and its `--spec` file, to a job spec."""

import json
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from emcore.errors import InputError
from emcore.model.catalogue import FieldEntry, catalogue
from service.files.options import items

OPTIONS = (
    *("time", "sequence", "weights", "weight_kind", "solver", "ranking", "criterion", "starts", "seed"),
    *("tolerance", "max_iterations", "acceleration", "inner_steps", "standard_errors", "labels", "name"),
    *("folds", "replicates"),
)
MAX_RANGE = 100_000


def job_spec(flags: Mapping[str, Any]) -> dict[str, Any]:
    """The spec without its data. Only what the user gave is in it, so that the engine's defaults hold."""
    given = {name: value for name, value in flags.items() if value is not None and value != []}
    spec = _loaded(given["spec"]) if "spec" in given else {}
    spec.pop("data", None)
    spec |= {name: given[name] for name in OPTIONS if name in given}
    if "keep" in given:
        spec["keep"] = items(given["keep"])
    model = spec.setdefault("model", {})
    known = catalogue()
    model |= {name: _value(name, field, given[name]) for name, field in known.fields.items() if name in given}
    if "zero_predictors" in given:
        model["zero_inflated"] = {"predictors": items(given["zero_predictors"])}
    if "components" in given:
        model["components"] = _single(
            _whole_numbers(given["components"], ",", "--components 3, 1-6 or 2,4,8")
        )
    if switching := _switching(model.get("switching"), given):
        model["switching"] = switching
    fields = set(model).intersection(known.fields)
    suited = [name for name, family in known.families.items() if fields <= set(family.fields)]
    model["type"] = given.get("type") or model.get("type") or [*suited, *known.families][0]
    if "subcomponents" in given:
        model["subcomponents"] = given["subcomponents"]
    if model["type"] == "state_space" and "states" not in model:
        raise InputError("Say how many states to fit: --states 2, or --states 1-4 to choose.")
    if "components" not in model and "states" not in model:
        raise InputError("Say how many components to fit: --components 3, or --components 1-6 to choose.")
    return spec


def _value(name: str, field: FieldEntry, given: Any) -> Any:
    """A flag's text in the form that the field takes."""
    if isinstance(given, list):
        if name in FORMS:
            return FORMS[name].read(items(given))
        return _single(items(given)) if "string" in field.types else items(given)
    return int(given) if "integer" in field.types and re.fullmatch(r"-?[0-9]{1,18}", given) else given


def _loaded(path: Path) -> dict[str, Any]:
    try:
        spec = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from None
    if not isinstance(spec, dict) or not isinstance(spec.get("model", {}), dict):
        raise InputError(f'{path} must hold a job spec, such as {{"model": {{"type": "gaussian", ...}}}}.')
    return spec


def _single(values: list[Any]) -> Any:
    return values[0] if len(values) == 1 else values


def _whole_numbers(text: str, joiner: str, example: str) -> list[int]:
    numbers: list[int] = []
    for piece in text.split(joiner):
        ends = re.fullmatch(r"\s*(\d{1,9})(?:\s*(?:-|\.\.|:)\s*(\d{1,9}))?\s*", piece)
        if not ends or not 0 <= int(ends[2] or ends[1]) - int(ends[1]) <= MAX_RANGE:
            raise InputError(f"Cannot read {text!r}. Write it as in {example}.")
        numbers += range(int(ends[1]), int(ends[2] or ends[1]) + 1)
    return numbers


def _lag(item: str) -> tuple[str, int | list[int]]:
    name, _, value = item.rpartition("=")
    lags = _whole_numbers(value if name else item + "=?", "+", "--lags y=2,u=0-3")
    return name.strip(), lags[0] if value.strip().isdecimal() and lags[0] else lags


def _parameters(names: list[str]) -> list[str] | dict[str, float]:
    if not any("=" in item for item in names):
        return names
    try:
        return {name.strip(): float(guess) for name, _, guess in (item.partition("=") for item in names)}
    except ValueError:
        raise InputError("Give --parameters as a,b or with a guess for each, as in a=1,b=0.5.") from None


class Form(NamedTuple):
    example: str
    read: Callable[[list[str]], Any]


FORMS = {
    "lags": Form("y=2,u=0-3", lambda pairs: dict(map(_lag, pairs))),
    "factors": Form("2 or 1-3", lambda given: _single(_whole_numbers(",".join(given), ",", "--factors 1-3"))),
    "states": Form("2 or 1-4", lambda given: _single(_whole_numbers(",".join(given), ",", "--states 1-4"))),
    "parameters": Form("a=1,b=2", _parameters),
}
"""The fields that have a spelling of their own on the command line."""


def _switching(stated: Any, given: Mapping[str, Any]) -> dict[str, Any]:
    switching = stated if isinstance(stated, dict) else {} if stated is None else {"type": stated}
    if "switching" in given:
        switching["type"] = given["switching"]
    if "initial" in given:
        switching["initial"] = given["initial"]
    if "switching_predictors" in given:
        switching["predictors"] = items(given["switching_predictors"])
    if switching:
        switching.setdefault("type", "markov" if "initial" in switching else "iid")
    return switching
