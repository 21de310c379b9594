"""Covariances as volume, shape and orientation (Banfield and Raftery 1993; Celeux and Govaert 1995).

Σ = volume·axes·diag(shape)·axesᵀ, where the entries of the shape multiply to 1. mclust's three letters say of
each in turn whether it is Equal in all components, Variable, or the Identity. Here a covariance is in units
in which no variance along an axis may go below 1.
"""

from typing import NamedTuple

import numpy as np

from emcore.arrays import Array
from emcore.kernels.volumes import shared_variances, turn_axes
from emcore.parameters.groups import Groups

_WORDS = {"E": "equal", "V": "own"}


def _copies(letter: str, components: int) -> int:
    return {"I": 0, "E": 1, "V": components}[letter]


def eigenvectors(matrices: Array) -> Array:
    """One in each row, from the least eigenvalue up. A matrix that is not finite counts as zero."""
    vectors = np.linalg.eigh(np.where(np.isfinite(matrices), matrices, 0.0))[1]
    return np.ascontiguousarray(vectors.transpose(0, 2, 1))


class Geometry(NamedTuple):
    volume: str
    shape: str
    orientation: str

    @property
    def description(self) -> str:
        if self.shape == "I":
            return f"spheres of {_WORDS[self.volume]} volume"
        axes = "no correlations" if self.orientation == "I" else f"{_WORDS[self.orientation]} orientation"
        return f"{_WORDS[self.volume]} volume, {_WORDS[self.shape]} shape, {axes}"

    @property
    def depends_on_units(self) -> bool:
        """Whether rescaling one column changes the model, so that it must work in the data's own units."""
        return self.shape == "I" or self.orientation not in ("I", self.shape)

    def free(self, components: int, size: int) -> int:
        each = (1, size - 1, size * (size - 1) // 2)
        return sum(_copies(letter, components) * count for letter, count in zip(self, each, strict=True))

    def variances(self, squares: Array, masses: Array, groups: Groups) -> Array:
        """The likeliest, K×T, for these sums of squared residuals along the axes."""
        if self.shape == "I":
            squares = squares.mean(axis=1, keepdims=True).repeat(squares.shape[1], axis=1)
        if self.volume == "E" and self.shape != "V":
            return np.maximum(groups.totals(squares) / groups.totals(masses)[:, None], 1.0)
        if self.volume == "V" and self.shape != "E":
            return np.maximum(squares / masses[:, None], 1.0)
        return shared_variances(squares, masses, groups.bounds, self.volume == "E")

    def axes(self, covariances: Array, groups: Groups) -> Array:
        """Of covariances that have this geometry: for each run if they are shared, or else for each."""
        if self.orientation == "V":
            return eigenvectors(covariances)
        # Unequal weights keep two axes apart whose variances are the same but in other components.
        weights = np.sqrt(2.0 + groups.places) / np.einsum("kii->k", covariances)
        return eigenvectors(np.add.reduceat(covariances * weights[:, None, None], groups.bounds[:-1]))

    def matrices(self, scatter: Array, masses: Array, old: Array, groups: Groups) -> Array:
        """The M-step for whole matrices. Shared axes have no closed form: they improve on the `old` ones."""
        if self.orientation == "V":
            axes, bounds = eigenvectors(scatter), np.arange(len(masses) + 1)
        elif self.shape == "E":  # the best axes for the old volumes
            scaled = scatter / np.einsum("kii->k", old)[:, None, None]
            axes, bounds = eigenvectors(np.add.reduceat(scaled, groups.bounds[:-1])), groups.bounds
        else:
            axes, bounds = self.axes(old, groups), groups.bounds
        own = axes.repeat(counts := bounds[1:] - bounds[:-1], axis=0)
        turned = own @ scatter @ own.transpose(0, 2, 1)
        variances = self.variances(np.maximum(turned.diagonal(axis1=1, axis2=2), 0.0), masses, groups)
        # Eigenvectors need this sweep too: where columns differ much in scale, the least are inexact.
        turn_axes(axes, turned, variances, bounds)
        roots = axes.repeat(counts, axis=0) * np.sqrt(variances)[:, :, None]
        return roots.transpose(0, 2, 1) @ roots

    def allowed_stretch(self, change: Array) -> Array:
        """The part of a change in the log-variances, K×T, that keeps this geometry."""
        volumes = change.mean(axis=1, keepdims=True)
        shapes = change - volumes
        shapes = {"I": 0 * shapes, "E": shapes.mean(axis=0), "V": shapes}[self.shape]
        return np.broadcast_to(shapes + (volumes if self.volume == "V" else volumes.mean()), change.shape)

    def allowed_change(self, change: Array, variances: Array) -> Array:
        """The same for whole matrices, along their axes and in units of their standard deviations there."""
        size, allowed = variances.shape[1], change.copy()
        if self.orientation == "E":
            ratios = np.sqrt(variances[:, :, None] / variances[:, None, :])
            turns = ratios - 1 / ratios  # what turning a pair of axes does to each component
            allowed = turns * (turns * change).sum(axis=0) / ((turns**2).sum(axis=0) + 1e-300)
        allowed[:, range(size), range(size)] = self.allowed_stretch(change.diagonal(axis1=1, axis2=2))
        return allowed
