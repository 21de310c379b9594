"""The covariance structures, by the name that a spec gives."""

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import AfterValidator, Field

from emcore.covariance.dense import Full, Tied
from emcore.covariance.diagonal import Diagonal, Spherical
from emcore.covariance.geometry import Geometry
from emcore.covariance.shared import SharedDense, SharedDiagonal
from emcore.covariance.structure import Covariance
from emcore.spec import distinct, expecting

Structure = type[Covariance]

COMMON: dict[str, Structure] = {own.name: own for own in (Full, Tied, Diagonal, Spherical)}
"""Those that every family with normal noise has."""
MCLUST = ("EII", "VII", "EEI", "VEI", "EVI", "VVI", "EEE", "VEE", "EVE", "VVE", "EEV", "VEV", "EVV", "VVV")
_SAME_AS = {"VII": Spherical, "VVI": Diagonal, "EEE": Tied, "VVV": Full}


def _structure(name: str) -> Structure:
    geometry = Geometry(*name)
    fields = {"name": name, "description": geometry.description}
    if name in _SAME_AS:
        return type(name, (_SAME_AS[name],), fields)
    stored = SharedDiagonal if geometry.orientation == "I" else SharedDense
    return type(name, (stored,), fields | {"geometry": geometry, "pooled": "V" not in name})


STRUCTURES = COMMON | {name: _structure(name) for name in MCLUST}


def applicable(rows: int, columns: int) -> list[str]:
    """What `auto` chooses among. One column has no shape, and few rows leave the orientation open."""
    if columns == 1:
        return list(MCLUST[:2])
    return [name for name in MCLUST if rows > columns or STRUCTURES[name].diagonal]


def factor_kind(factors: int) -> str:
    """Among the candidates of a fit, each number of factors is a structure of its own."""
    return f"{factors}-factor"


def factors_of(kind: str | None) -> int | None:
    return int(kind.partition("-")[0]) if kind and kind.endswith("-factor") else None


def spec_fields(kind: str | None) -> dict[str, str | int | None]:
    """A candidate's structure, as a spec states it."""
    return {"covariance": "factor", "factors": count} if (count := factors_of(kind)) else {"covariance": kind}


def simpler(kind: str | None) -> tuple[str, ...]:
    """Structures to suggest where the rows are too few."""
    return STRUCTURES[kind].simpler if kind in STRUCTURES else ()


if TYPE_CHECKING:
    CommonName = str
    Name = str
else:
    CommonName, Name = Literal[*COMMON], Literal[*STRUCTURES, "factor"]

_COMMON_NAMES = ", ".join(map(repr, COMMON))
Covariances = Annotated[
    CommonName | Annotated[list[CommonName], Field(min_length=1), AfterValidator(distinct)],
    expecting(f"one of {_COMMON_NAMES}, or a list of them without repeats"),
]
GaussianCovariances = Annotated[
    Name | Literal["auto"] | Annotated[list[Name], Field(min_length=1), AfterValidator(distinct)],
    expecting(
        f"one of {_COMMON_NAMES}, 'factor' or mclust's {', '.join(MCLUST)}, a list of them without "
        "repeats, or 'auto'"
    ),
]
