"""The covariance structures, by the name that a spec gives."""

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import AfterValidator, Field

from emcore.covariance.dense import Full, Tied
from emcore.covariance.diagonal import Diagonal, Spherical
from emcore.covariance.structure import Covariance
from emcore.spec import distinct, expecting

STRUCTURES: dict[str, type[Covariance]] = {own.name: own for own in (Full, Tied, Diagonal, Spherical)}

if TYPE_CHECKING:
    Name = str
else:
    Name = Literal[*STRUCTURES]

_NAMES = ", ".join(map(repr, STRUCTURES))
Covariances = Annotated[
    Name | Annotated[list[Name], Field(min_length=1), AfterValidator(distinct)],
    expecting(f"one of {_NAMES}, or a list of them without repeats"),
]
