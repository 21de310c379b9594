"""Components that are mixtures themselves. The family sees K·M components, and the regime sees K."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self
from zlib import crc32

import numpy as np

from emcore.arrays import Array, Parameters, Statistics
from emcore.data.rows import Chunk, Rows
from emcore.families.base.emission import Emission, Review, Revisit, Step
from emcore.kernels.kmeans import kmeans
from emcore.kernels.mixture import normalise, proportions
from emcore.kernels.simd import aligned
from emcore.model.nested import WEIGHTS, NestedBlock
from emcore.notes import Note
from emcore.parameters.blocks import Block, probability_block
from emcore.parameters.groups import Groups, sharing_caches
from emcore.parameters.held import Held
from emcore.parameters.states import States

_BLANK = 1e-9
"""How far the weights of blank parameters are from equal. Those digits are what varies a start."""
_FRESH_SHARE = 0.25
"""Of the components in a move, those that are cut up anew."""


class _Prepared(NamedTuple):
    inner: Any
    weights: Array


def _own(parameters: Parameters) -> Parameters:
    return {name: value for name, value in parameters.items() if name != WEIGHTS}


@dataclass(frozen=True, eq=False)
class Submixture(Emission):
    """The weights are K×M. Along axis 0 of the `inner` parameters, subcomponent m of k is at k·M + m."""

    inner: Emission
    size: int = field(kw_only=True)

    @classmethod
    def of(cls, inner: Emission, size: int) -> "Submixture":
        return cls(inner.rows, inner, size=size, notes=inner.notes)

    @property
    def subcomponents(self) -> int:
        return self.size

    def on(self, rows: Rows) -> Self:
        return replace(self, rows=rows, inner=self.inner.on(rows))

    def with_covariance(self, name: str) -> Self:
        return replace(self, inner=self.inner.with_covariance(name))

    def coarsened(self) -> Self | None:
        inner = self.inner.coarsened()
        return None if inner is None else replace(self, inner=inner, notes=inner.notes)

    def holding(self, held: Mapping[str, Held]) -> Self:
        theirs = {name: own for name, own in held.items() if name != WEIGHTS}
        return sharing_caches(self, held=held, inner=self.inner.holding(theirs))

    @property
    def holds(self) -> frozenset[str]:  # type: ignore[override]
        return self.inner.holds | {WEIGHTS}

    @property
    def may_overshoot(self) -> bool:  # type: ignore[override]
        return self.inner.may_overshoot

    def blocks(self, components: int) -> list[Block]:
        states = States.of(components, self.size)
        nested = (NestedBlock.of(own, states) for own in self.inner.blocks(states.count))
        return [probability_block(WEIGHTS, components, self.size, least=1e-300), *nested]

    def part(self, parameters: Parameters, components: Array | list[int] | slice) -> Parameters:
        weights = parameters[WEIGHTS]
        states = States.of(len(weights), self.size).of_components(np.arange(len(weights))[components])
        return {WEIGHTS: weights[components]} | self.inner.part(_own(parameters), states)

    # EM.

    def prepare(self, parameters: Parameters) -> _Prepared:
        return _Prepared(self.inner.prepare(_own(parameters)), parameters[WEIGHTS])

    def _split(
        self, prepared: _Prepared, chunk: Chunk, responsibilities: Array, log_densities: Array
    ) -> tuple[Array, Array]:
        """The subcomponents' responsibilities and masses. It also fills the components' `log_densities`."""
        lines, masses = aligned(prepared.weights.size, chunk.size), np.empty(prepared.weights.shape)
        self.inner.log_density(prepared.inner, chunk, lines)
        np.maximum(lines, -1e300, out=lines)
        for k, own in enumerate(lines.reshape(*masses.shape, -1)):
            masses[k] = normalise(own, prepared.weights[k], responsibilities[k], 0, log_densities[k])[1]
        return lines, masses

    def log_density(self, prepared: _Prepared, chunk: Chunk, out: Array) -> None:
        self._split(prepared, chunk, np.zeros(out.shape), out)

    def _shared_out(self, prepared: _Prepared, chunk: Chunk, responsibilities: Array) -> tuple[Array, Array]:
        return self._split(prepared, chunk, responsibilities, np.empty(responsibilities.shape))

    def collect(self, prepared: _Prepared, chunk: Chunk, responsibilities: Array) -> Statistics:
        lines, masses = self._shared_out(prepared, chunk, responsibilities)
        return masses, self.inner.collect(prepared.inner, chunk, lines)

    def _revisit(self, parameters: Parameters, revisit: Revisit) -> Revisit:
        def again(step_of: Callable[[Emission], Step]) -> Statistics:
            def of_whole(whole: Submixture) -> Step:
                prepared, step = whole.prepare(parameters), step_of(whole.inner)
                return lambda chunk, own: step(chunk, whole._shared_out(prepared, chunk, own)[0])

            return revisit(of_whole)

        return again

    def _weights(self, statistics: Statistics, parameters: Parameters) -> Parameters:
        return {WEIGHTS: proportions(statistics[0], parameters[WEIGHTS])}

    def maximize(self, statistics: Statistics, parameters: Parameters) -> Parameters:
        return self._weights(statistics, parameters) | self.inner.maximize(statistics[1], _own(parameters))

    def step(self, statistics: Statistics, parameters: Parameters, revisit: Revisit) -> Parameters:
        own = self.inner.step(statistics[1], _own(parameters), self._revisit(parameters, revisit))
        return self._weights(statistics, parameters) | own

    def retry(
        self, statistics: Statistics, parameters: Parameters, share: float, revisit: Revisit
    ) -> Parameters:
        own = self.inner.retry(statistics[1], _own(parameters), share, self._revisit(parameters, revisit))
        return self._weights(statistics, parameters) | own

    def slack(self, statistics: Statistics, parameters: Parameters, revisit: Revisit) -> float:
        return self.inner.slack(statistics[1], _own(parameters), self._revisit(parameters, revisit))

    def gradients(self, statistics: Statistics, parameters: Parameters) -> Parameters:
        return {WEIGHTS: statistics[0]} | self.inner.gradients(statistics[1], _own(parameters))

    def rounding(self, parameters: Parameters) -> float:
        return self.inner.rounding(_own(parameters))

    # The search.

    @property
    def cost(self) -> float:
        return self.size * (1.5 * self.inner.cost + 1.2)

    @property
    def is_concave(self) -> bool:
        return False

    @property
    def has_inputs(self) -> bool:
        return self.inner.has_inputs

    @property
    def can_pool(self) -> bool:
        return self.inner.can_pool

    @property
    def has_evidence(self) -> bool:
        return self.inner.has_evidence

    @property
    def level_counts(self) -> list[int] | None:
        return self.inner.level_counts

    def features(self) -> Array:
        return self.inner.features()

    def _groups(self, groups: Groups) -> Groups:
        return Groups([own * self.size for own in groups.sizes])

    def stacked(self, groups: Groups, prior_rows: float = 0.0) -> Self | None:
        inner = self.inner.stacked(self._groups(groups), prior_rows)
        return None if inner is None else sharing_caches(self, inner=inner)

    def blank(self, components: int, rng: np.random.Generator) -> Parameters:
        weights = 1 / self.size + _BLANK * rng.random((components, self.size))
        return {WEIGHTS: weights} | self.inner.blank(components * self.size, rng)

    def start(self, responsibilities: Array, near: Parameters) -> Parameters:
        """A component's rows go to the subcomponents that it has `near`, or are cut up anew."""
        weights, totals = near[WEIGHTS], responsibilities.sum(axis=1)
        rng = np.random.default_rng(crc32(weights.tobytes() + totals.tobytes()))
        fresh = (np.ptp(weights, axis=1) <= _BLANK) | (rng.random(len(weights)) < _FRESH_SHARE)
        fresh |= weights.min(axis=1) * totals < 1  # an empty subcomponent would stay so
        lines = np.empty((*weights.shape, self.rows.width))
        if not fresh.all():
            lines[:] = self._whole(near, responsibilities).reshape(lines.shape)
        for k in np.flatnonzero(fresh):
            lines[k] = self._cut(responsibilities[k], rng)
        lines = 0.999 * lines + 0.001 / self.size * responsibilities[:, None]  # so that none is empty
        masses = lines.sum(axis=2) + 1e-3
        own = self.inner.start(lines.reshape(weights.size, -1), _own(near))
        return {WEIGHTS: masses / masses.sum(axis=1, keepdims=True)} | own

    def _cut(self, weights: Array, rng: np.random.Generator) -> Array:
        """A component's weights dealt out by place, by distance from the middle, or at random."""
        features, kind, weights = self.features(), rng.random(), weights + 1e-12 * self.rows.weights
        if kind < 0.2:
            return (rng.integers(self.size, size=len(weights)) == np.arange(self.size)[:, None]) * weights
        if kind < 0.4:
            offsets = features - (features @ weights / weights.sum())[:, None]
            features = np.einsum("jn,jn->n", offsets, offsets)[None] ** 0.25
        return kmeans(np.ascontiguousarray(features), weights, rng.random((self.size, 2)), 5)

    def _whole(self, parameters: Parameters, responsibilities: Array) -> Array:
        """The subcomponents' responsibilities in all the slots."""
        prepared = self.prepare(parameters)
        parts = (np.ascontiguousarray(responsibilities[:, chunk.span]) for chunk in self.rows.chunks)
        return np.hstack(
            [self._shared_out(prepared, *pair)[0] for pair in zip(self.rows.chunks, parts, strict=True)]
        )

    def deviations(self, parameters: Parameters, component: int, weights: Array) -> Array:
        largest = component * self.size + int(parameters[WEIGHTS][component].argmax())
        return self.inner.deviations(_own(parameters), largest, weights)

    def review(self, parameters: Parameters, sizes: Array, groups: Groups) -> Review:
        shares = sizes[:, None] * parameters[WEIGHTS]
        own = self.inner.review(_own(parameters), shares.ravel(), self._groups(groups))
        health, excess, occam = (each.reshape(shares.shape) for each in own)
        return Review(health.max(axis=1), excess.sum(axis=1), occam.sum(axis=1))

    # The result.

    @property
    def solver(self) -> str:
        return self.inner.solver

    def _keys(self, parameters: Parameters, shares: Array) -> Array:
        weights = parameters[WEIGHTS]
        return self.inner.sort_key(_own(parameters), (shares[:, None] * weights).ravel()).reshape(
            weights.shape
        )

    def sort_key(self, parameters: Parameters, shares: Array) -> Array:
        return np.einsum("km,km->k", self._keys(parameters, shares), parameters[WEIGHTS])

    def sorted_within(self, parameters: Parameters, shares: Array) -> Parameters:
        order = self._keys(parameters, shares).argsort(axis=1, kind="stable")
        states = (order + self.size * np.arange(len(order))[:, None]).ravel()
        own = {block.name: parameters[block.name] for block in self.inner.blocks(1) if not block.derive}
        weights = np.take_along_axis(parameters[WEIGHTS], order, axis=1)
        return parameters | {WEIGHTS: weights} | self.inner.part(own, states)

    def warnings(self, parameters: Parameters, statistics: Callable[[], Statistics]) -> list[Note]:
        counting = f" Subcomponents count here as components: {self.size}·component + subcomponent."
        found = self.inner.warnings(_own(parameters), lambda: statistics()[1])
        return [
            own | {"message": own["message"] + counting * ("component" in own["message"].lower())}
            for own in found
        ]

    def means(self, parameters: Parameters) -> Array | None:
        if (means := self.inner.means(_own(parameters))) is None:
            return None
        weights = parameters[WEIGHTS]
        return np.einsum("km,kmtn->ktn", weights, means.reshape(*weights.shape, *means.shape[1:]))

    def imputed(self, parameters: Parameters, probabilities: Array) -> dict[str, Array]:
        """A row that is skipped says nothing of its subcomponent."""
        shares = self._whole(parameters, probabilities)
        if self.rows.counted is not None:
            priors = (parameters[WEIGHTS][:, :, None] * probabilities[:, None]).reshape(shares.shape)
            shares = np.where(self.rows.counted > 0, shares, priors)
        return self.inner.imputed(_own(parameters), shares)

    def unseen(self) -> Array | None:
        return self.inner.unseen()
