"""A model is a regime times an emission. This is the one E-step."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from emcore.arrays import Array, Parameters, summed
from emcore.data.rows import Chunk, Rows
from emcore.families.base.emission import Emission, Pieces
from emcore.kernels.mixture import posterior_sums
from emcore.parameters.coordinates import Space
from emcore.parameters.given import Given
from emcore.regimes.base import Inference, LogDensity, Regime, Visit

_OVERHEAD_NANOSECONDS = 25_000


class Statistics(NamedTuple):
    regime: Any
    emission: Pieces


class Posterior(NamedTuple):
    responsibilities: Array  # components × slots, times the row weights
    row_terms: Array


@dataclass(frozen=True, eq=False)
class Model:
    regime: Regime
    emission: Emission
    components: int

    @property
    def rows(self) -> Rows:
        return self.emission.rows

    def on(self, rows: Rows) -> "Model":
        return replace(self, regime=self.regime.on(rows), emission=self.emission.on(rows))

    def with_covariance(self, kind: str) -> "Model":
        return replace(self, emission=self.emission.with_covariance(kind))

    @cached_property
    def row_cost(self) -> float:
        """Nanoseconds of an iteration for each row, roughly. Effort is set by this, and never by a clock."""
        return self.regime.cost(self.components) + self.components * self.emission.cost

    @property
    def iteration_seconds(self) -> float:
        return (_OVERHEAD_NANOSECONDS + self.rows.count * self.row_cost) * 1e-9

    @cached_property
    def space(self) -> Space:
        return Space(self.regime.coordinates(self.components) | self.emission.coordinates(self.components))

    @property
    def free_for_each(self) -> float:
        """A component's number of parameters: about what adding one gains by chance."""
        return self.space.free / self.components

    @cached_property
    def _emission_names(self) -> list[str]:
        return list(self.emission.coordinates(self.components))

    def log_density(self, prepared: Any) -> LogDensity:
        """The emission's, with 0 for the rows that add nothing to the likelihood."""
        counted = self.rows.counted

        def fill(chunk: Chunk, out: Array) -> None:
            self.emission.log_density(prepared, chunk, out)
            if counted is not None:
                out *= counted[chunk.span]

        return fill

    def _infer(self, parameters: Parameters, visit: Visit) -> Inference:
        density = self.log_density(self.emission.prepare(parameters))
        return self.regime.infer(parameters, self.components, density, visit)

    def expect(self, parameters: Parameters) -> tuple[Statistics, float]:
        prepared = self.emission.prepare(parameters)
        log_likelihood, statistics, pieces = self.regime.infer(
            parameters,
            self.components,
            self.log_density(prepared),
            lambda chunk, responsibilities, _: self.emission.collect(prepared, chunk, responsibilities),
        )
        return Statistics(statistics, pieces), log_likelihood

    def maximize(self, statistics: Statistics, parameters: Parameters) -> Parameters:
        own = self.regime.maximize(statistics.regime, parameters)
        return own | self.emission.maximize(statistics.emission, parameters)

    def gradients(self, statistics: Statistics, parameters: Parameters) -> Parameters:
        own = self.regime.gradients(statistics.regime, parameters)
        return own | self.emission.gradients(statistics.emission, parameters)

    def posterior(self, parameters: Parameters) -> Posterior:
        whole = Posterior(np.empty((self.components, self.rows.width)), np.empty(self.rows.width))

        def keep(chunk: Chunk, responsibilities: Array, row_terms: Array) -> None:
            whole.responsibilities[:, chunk.span], whole.row_terms[chunk.span] = responsibilities, row_terms

        self._infer(parameters, keep)
        return whole

    def row_terms(self, parameters: Parameters) -> Array:
        """Each slot's own log-likelihood."""
        whole = np.empty(self.rows.width)
        self._infer(parameters, lambda chunk, _, row_terms: np.copyto(whole[chunk.span], row_terms))
        return whole

    def posterior_sums(self, parameters: Parameters) -> Array:
        """3×K: over the weighted rows, the sums of p, -p·ln p and p², where p is the posterior."""
        weights = self.rows.weights
        return summed(
            self._infer(parameters, lambda chunk, own, _: posterior_sums(own, weights, chunk.start)).visits
        )

    def start(self, responsibilities: Array, near: Parameters) -> Parameters:
        return self.regime.start(responsibilities) | self.emission.start(responsibilities, near)

    def emission_part(self, parameters: Parameters, components: Array | list[int]) -> Parameters:
        """The emission's parameters of these components, which may repeat."""
        return {name: parameters[name][components] for name in self._emission_names}

    def reordered(self, parameters: Parameters, order: Array) -> Parameters:
        return self.regime.reordered(parameters, order) | self.emission_part(parameters, order)

    def describe(self, parameters: Parameters) -> dict[str, Any]:
        return self.regime.describe(parameters) | self.emission.describe(parameters)

    def parse(self, given: Given) -> Parameters:
        return self.regime.parse(given, self.components) | self.emission.parse(given, self.components)
