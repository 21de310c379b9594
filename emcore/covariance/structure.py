"""What a covariance structure must do. Everything that depends on the structure is asked of it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from emcore.arrays import Array
from emcore.covariance.spread import Spread
from emcore.kernels.matrices import whiten
from emcore.parameters.blocks import Block
from emcore.parameters.given import Given
from emcore.parameters.groups import Groups
from emcore.parameters.quantities import COMPONENT, Quantity

AT_FLOOR = 1.05
"""A variance below this multiple of its floor rests on it."""
LEAST_VARIANCE = 1e-20
"""The floor of a variance that is not rounded, as a share of its column's."""
_LOG_2PI = float(np.log(2 * np.pi))


@dataclass(frozen=True, eq=False)
class Covariance(ABC):
    """Covariances Σ of T standardised outcomes. Σ - diag(floors) has no negative eigenvalue.

    It stores them as K×T×T or, if it is `diagonal`, as K×T×1.
    """

    spread: Spread
    groups: Groups | None = None  # in a stack of runs
    prior_rows: float = 0.0
    """For each outcome, how many rows of its run's pooled covariance a component of a stack gets."""

    name: ClassVar[str]
    description: ClassVar[str]
    diagonal: ClassVar[bool] = False
    pooled: ClassVar[bool] = False  # whether all components have the same one
    has_evidence: ClassVar[bool] = True  # whether `occam` applies
    simpler: ClassVar[tuple[str, ...]] = ()  # structures to suggest where the rows are too few

    @classmethod
    def fitted(cls, outcomes: int) -> "Covariance":
        """For a fitted model, which works in the data's own units and needs no floors."""
        return cls(Spread.unbounded(outcomes))

    @classmethod
    @abstractmethod
    def rows_needed(cls, components: int, outcomes: int) -> int:
        """Beyond those that fix the means, for covariances that are not singular."""

    @property
    def scales(self) -> Array:
        return self.spread.scales

    @property
    @abstractmethod
    def floors(self) -> Array: ...

    @property
    @abstractmethod
    def free_for_each(self) -> int:
        """The number of parameters in one covariance."""

    # The E-step.

    @cached_property
    def column_offsets(self) -> Array:
        """Each outcome's constant in a normal log-density."""
        return -0.5 * _LOG_2PI - np.log(self.scales)

    @cached_property
    def offset(self) -> float:
        return float(self.column_offsets.sum())

    @abstractmethod
    def whiten(self, covariances: Array) -> tuple[Array, Array]:
        """Each L⁻¹ of Σ = L·Lᵀ, in the stored form, and each normal log-density's value at its mean."""

    @abstractmethod
    def roots(self, covariances: Array) -> Array:
        """Each L, in the stored form."""

    @abstractmethod
    def whole(self, stored: Array) -> Array:
        """As K×T×T."""

    @abstractmethod
    def stored(self, matrices: Array) -> Array:
        """From K×T×T or K×T×1."""

    def precisions(self, covariances: Array) -> Array:
        whiteners = self.whole(self.whiten(covariances)[0])
        return whiteners.transpose(0, 2, 1) @ whiteners

    def solve(self, covariances: Array, right: Array) -> Array:
        return self.precisions(covariances) @ right

    # The M-step.

    @property
    def step_nanoseconds(self) -> float:
        """What `estimate` takes for each component, roughly, where that is not next to nothing."""
        return 0.0

    def estimate(self, scatter: Array, masses: Array, old: Array) -> Array:
        """The maximum-likelihood covariances within the structure and above the floors."""
        if self.prior_rows and self.groups:
            rows, scatter = self.prior_rows * len(self.scales), self.stored(scatter)
            scatter = (
                scatter + self.groups.totals(scatter) * (rows / self.groups.totals(masses))[:, None, None]
            )
            masses = masses + rows
        return self._estimate(scatter, masses, old)

    @abstractmethod
    def _estimate(self, scatter: Array, masses: Array, old: Array) -> Array: ...

    def conform(self, covariances: Array) -> Array:
        """The nearest that the structure and the floors allow."""
        return self._estimate(covariances, np.ones(len(covariances)), covariances)

    def identity(self, components: int) -> Array:
        return self.conform(self.stored(np.ones((components, len(self.scales), 1))))

    @abstractmethod
    def gradient(self, scatter: Array, masses: Array, covariances: Array) -> Array:
        """∂/∂Σ = ½·Σ⁻¹·(scatter - mass·Σ)·Σ⁻¹"""

    # Degenerate fits.

    @abstractmethod
    def below(self, stored: Array, share: float) -> Array:
        """For each, whether it is no more than this share of the floors in some direction."""

    def at_floor(self, covariances: Array) -> Array:
        return self.below(covariances, AT_FLOOR)

    @abstractmethod
    def floor_directions(self, covariance: Array) -> Array:
        """The directions × T in which one component rests on the floors, in units of the floors."""

    @abstractmethod
    def variances(self, covariances: Array) -> Array:
        """components × outcomes"""

    @abstractmethod
    def occam(self, covariances: Array, pooled: Array, sizes: Array) -> Array:
        """Each component's evidence less its likelihood, under a prior centred on its `pooled` covariance."""

    @abstractmethod
    def rounding_error(self, covariances: Array) -> float:
        """How far rounding may move a row's log-density."""

    # In the result.

    @abstractmethod
    def block(self, key: str, components: int) -> Block:
        """It is stored as `covariances`, and reported under `key`."""

    def parse(self, given: Given, key: str, components: int) -> Array:
        """From whole matrices under `key`, from `variances`, or from both if they agree."""
        size, variances = len(self.scales), None
        if "variances" in given:
            variances = given["variances"].positive(given["variances"].array(components, size))
        if variances is not None and key not in given:
            return self.conform(self.stored((variances / self.scales**2)[:, :, None]))
        matrices = given[key].array(components, size, size)
        if variances is not None and not np.allclose(np.einsum("kii->ki", matrices), variances, 1e-9, 0):
            raise given["variances"].error(
                f"they disagree with the diagonals of {key!r}. Give only one of the two."
            )
        matrices /= np.outer(self.scales, self.scales)
        lopsided = np.abs(matrices - matrices.transpose(0, 2, 1)).max() > 1e-6 * np.abs(matrices).max()
        if lopsided or np.isnan(whiten(matrices, 0.0)[1]).any():
            raise given[key].error("each matrix must be symmetric and positive definite.")
        return self.conform(self.stored(matrices))

    @classmethod
    def quantities(
        cls, given: Given, key: str, columns: Sequence[str], label: str, pair: str
    ) -> Iterator[Quantity]:
        """`label` names the root of a diagonal entry, and `pair` any other entry."""
        for d, name in enumerate(columns):
            path = (key, COMPONENT, d, d) if key in given else ("variances", COMPONENT, d)
            yield Quantity(f"{label} {name}", path, "variance")


@dataclass(frozen=True, eq=False, kw_only=True)
class CovarianceBlock(Block):
    structure: Covariance

    def parse(self, given: Given) -> Array:
        components = self.axes[0]
        assert isinstance(components, int)
        return self.structure.parse(given, self.key, components)
