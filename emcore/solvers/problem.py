"""The M-step of a regression, as a quadratic in the step Δ of the coefficients."""

from dataclasses import dataclass

import numpy as np

from emcore.arrays import Array
from emcore.kernels.sweeps import FIXED, OWN, SHARED
from emcore.parameters.groups import Groups

__all__ = ["FIXED", "OWN", "SHARED", "LeastSquares", "pooled"]


@dataclass(frozen=True)
class LeastSquares:
    """Maximise Σₖ tr Λₖ·(Δₖ·gₖᵀ - ½·Δₖ·Gₖ·Δₖᵀ), with g = (XᵀW·r)ᵀ and G = XᵀWX."""

    gram: Array  # K×P×P
    gradient: Array  # K×T×P
    precisions: Array  # K×T×T
    roles: Array  # P: FIXED at 0, OWN to each component, or SHARED by all
    directions: Array | None = None  # with `fixed` entries: K×T×P×free, the only ways in which Δ may go
    groups: Groups | None = None  # in a stack, a term is shared only within each run

    @property
    def is_settled(self) -> bool:
        """Whether no coefficient is free: all are fixed, or there is no term, not even the intercept."""
        return self.roles[-1] == FIXED or (self.directions is not None and not self.directions.size)

    @classmethod
    def from_moments(
        cls,
        moments: Array,
        precisions: Array,
        roles: Array,
        directions: Array | None = None,
        groups: Groups | None = None,
    ) -> "LeastSquares":
        """`moments` are those of (terms, residuals)."""
        terms = len(roles)
        return cls(
            moments[:, :terms, :terms].copy(),
            moments[:, terms:, :terms].copy(),
            precisions,
            roles,
            directions,
            groups,
        )


def pooled(values: Array, roles: Array) -> Array:
    """A K×T×P gradient with the shared terms summed over components, and the fixed ones 0."""
    return np.where(roles == SHARED, values.sum(axis=0), values) * (roles != FIXED)
