"""Every family, in the order of a menu. A new one adds its line here, and is then known everywhere."""

from functools import cache
from pkgutil import resolve_name
from typing import get_args

from emcore.families.base.family import Family

_OF_COLUMNS = (
    "gaussian:Gaussian",
    "student_t:StudentT",
    "poisson:Poisson",
    "negative_binomial:NegativeBinomial",
    "binomial:Binomial",
    "gamma:Gamma",
    "lognormal:Lognormal",
    "beta:Beta",
    "von_mises:VonMises",
    "categorical:Categorical",
)
_OTHERS = (
    "mixed:Mixed",
    "regression.family:Regression",
    "nonlinear.family:Nonlinear",
)


@cache
def _loaded(homes: tuple[str, ...]) -> dict[str, type[Family]]:
    classes = [resolve_name(f"emcore.families.{home}") for home in homes]
    return {get_args(own.model_fields["type"].annotation)[0]: own for own in classes}


def column_families() -> dict[str, type[Family]]:
    """By `type`: those that may be a part of a `mixed` model."""
    return _loaded(_OF_COLUMNS)


def families() -> dict[str, type[Family]]:
    return _loaded(_OF_COLUMNS + _OTHERS)
