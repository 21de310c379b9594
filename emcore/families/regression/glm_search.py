"""How the search starts, splits and judges the components of a generalised linear model."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from emcore.arrays import Array, Parameters, Statistics
from emcore.covariance.collapse import Health, diagnose
from emcore.covariance.diagonal import Diagonal
from emcore.data.rows import Chunk
from emcore.families.base.dispersion import MOST_SHAPE
from emcore.families.base.emission import Review
from emcore.families.base.targets import MOST_FEATURES, row_scores
from emcore.families.regression.glm import GeneralisedSteps
from emcore.kernels.glm import newton_sums
from emcore.kernels.simd import aligned
from emcore.parameters.groups import Groups, sharing_caches
from emcore.solvers.problem import OWN
from emcore.solvers.solver import Solver

_STARTING_STEPS = 2
_FINE_ROUNDING = 1e-6
"""Its variance, over the target's mean square."""


@dataclass(frozen=True, eq=False)
class GeneralisedRegression(GeneralisedSteps):
    floors: Diagonal | None = field(default=None, kw_only=True)
    """Of a continuous target's variance, by which a collapse is told."""

    @property
    def cost(self) -> float:
        size, zeros = 1 + len(self.matrix.terms), self.zeros
        grams = 3 if zeros and zeros.terms else 1
        return self.response.nanoseconds + 4 * bool(zeros) + 0.3 * size + 0.012 * grams * size**2

    @property
    def has_inputs(self) -> bool:
        return bool(self.matrix.terms)

    @property
    def is_concave(self) -> bool:
        return self._newton.concave

    def stacked(self, groups: Groups, prior_rows: float = 0.0) -> Self | None:
        if not self.method.keeps_apart(self._newton.roles):
            return None
        return sharing_caches(self, _newton=sharing_caches(self._newton, groups=groups))

    def blank(self, components: int, rng: np.random.Generator) -> Parameters:
        blank = self._blank_response(components)
        return (
            blank | {self.zeros.key: self.zeros.constant(np.full(components, 0.1))} if self.zeros else blank
        )

    def _blank_response(self, components: int) -> Parameters:
        blank, dispersion = {"coefficients": self.coefficients.zeros(components)}, self.response.dispersion
        return blank | {dispersion.key: np.ones(components)} if dispersion else blank

    @cached_property
    def _plain(self) -> Self:
        """The same regression without structural zeros."""
        if self.zeros is None:
            return self
        size = len(self.coefficients.terms)
        return replace(self, zeros=None, matrix=self.matrix.leading(size))

    @cached_property
    def _linked(self) -> Array:
        """By slot, what the terms should add up to for that row alone."""
        return self.response.linked(self._data) - (0.0 if self._offsets is None else self._offsets)

    def start(self, responsibilities: Array, near: Parameters) -> Parameters:
        """Structural zeros begin as a share of the zeros, and the response begins on the other rows."""
        weights, softening = self.rows.weights, self.response.softening
        shares = responsibilities.mean(axis=1, keepdims=True) * (softening / weights.mean())
        softened = (1 - softening) * responsibilities + shares * weights
        if self.zeros is None:
            return self._fitted_to(softened, self._newton.groups)
        structural = (self._data[0] == 0) * (0.5 if self.response.discrete else 1.0)
        probabilities = np.clip(softened @ structural / (softened.sum(axis=1) + 1e-100), 0.01, 0.9)
        fresh = self._plain._fitted_to(softened * (1 - structural), self._newton.groups)
        return fresh | {self.zeros.key: self.zeros.constant(probabilities)}

    def _fitted_to(self, weights: Array, groups: Groups | None) -> Parameters:
        """Parameters for these weights. The first step regresses the linked target on the terms, so it needs
        no coefficients to begin from."""
        fresh = self._blank_response(len(weights))
        exact = Solver()
        newton = sharing_caches(self._newton, groups=groups)
        prepared, linked = self.prepare(fresh), self.response.linked(self._data)

        def about_each_row(chunk: Chunk, own: Array) -> Statistics:
            predictors = aligned(len(own), chunk.size)
            predictors[:] = linked[chunk.span]
            derivatives = self._evaluate(prepared, chunk, predictors)
            derivatives[0, 0] += derivatives[0, 1] * self._linked[chunk.span]
            return newton_sums(self.matrix.values, chunk.start, self._edges, derivatives, own)

        steps = newton.steps(exact, self.summed(weights, about_each_row), fresh)
        coefficients = np.ascontiguousarray(steps[:, newton.spans["coefficients"]])
        fresh["coefficients"] = coefficients[:, None]
        if dispersion := self.response.dispersion:
            predictors = self._predictors(coefficients, self._whole)
            fresh[dispersion.key] = self.response.rough_dispersions(self._data, predictors, weights)
        for _ in range(_STARTING_STEPS):
            fresh = newton.stepped(exact, self.gather(weights, fresh), fresh, 0.9)
        return fresh

    @cached_property
    def _features(self) -> Array:
        weights = self.rows.weights / self.rows.weights.sum()
        centred = (self._linked - self._linked @ weights) * (weights > 0)
        target = centred / (np.sqrt(centred**2 @ weights) + 1e-100)
        terms = self.matrix.values[-MOST_FEATURES + 1 :]
        return np.concatenate([terms, target[None]], out=aligned(len(terms) + 1, len(target)))

    def features(self) -> Array:
        return self._features

    def deviations(self, parameters: Parameters, component: int, weights: Array) -> Array:
        own = self.prepare(
            {name: value[[component]] for name, value in parameters.items() if name in self._newton.sizes}
        )
        scores = self._evaluate(own, self._whole, self._predictors(own.coefficients, self._whole))[0, 0]
        scores = np.where(weights > 0, np.clip(scores, -1e20, 1e20), 0.0)
        return row_scores(scores, self.matrix.values[:MOST_FEATURES], weights)

    def review(self, parameters: Parameters, sizes: Array, groups: Groups) -> Review:
        """A probability is at most 1, so only a continuous target lets a component collapse."""
        review = super().review(parameters, sizes, groups)
        if (floors := self.floors) is None:
            return review
        prepared, values, scale = self.prepare(parameters), self._data[0], floors.scales[0]
        positive = self.rows.weights * (values > 0)
        if self.zeros:
            shares = 1 - self._zero_probabilities(prepared) @ self.rows.weights / self.rows.weights.sum()
            sizes = sizes * shares + 1e-100

        def residuals(k: int) -> Array:
            predictors = self._predictors(prepared.coefficients[[k]], self._whole)
            return np.where(values > 0, values - self.response.means(self._data, predictors), np.nan) / scale

        shapes, typical = prepared.dispersions, (values / scale) ** 2 @ positive / positive.sum()
        variances = floors.conform((typical / shapes * (shapes < MOST_SHAPE))[:, None, None])
        fixing = 1 + int((self.coefficients.roles == OWN).sum())
        health = diagnose(floors, variances, sizes, groups, fixing, residuals, self.rows.weights)
        # No floor holds the shape, so on coarse values a spike would beat any sound fit, even a class's.
        spikes = (health == Health.SOUND) | (floors.floors[0] > _FINE_ROUNDING * typical)
        health = np.maximum(health, Health.HEAPED * (spikes & floors.at_floor(variances)))
        if held := self.held.get("shapes"):  # a shape that is fixed cannot collapse
            health[np.resize(held.mask, len(health))] = Health.SOUND
        return review._replace(health=health)
