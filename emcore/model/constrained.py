"""A model in which some parameters are fixed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from emcore.arrays import Array, Parameters
from emcore.data.rows import Rows
from emcore.families.base.emission import Emission, Revisit
from emcore.model.ascent import Ascent
from emcore.model.model import Expectations, Model
from emcore.parameters.blocks import Block, Blocks
from emcore.parameters.fixing import fixed_block, trial_vectors
from emcore.parameters.held import Held, HeldCoefficients
from emcore.parameters.partial import Entries

_QUICK_ASCENT, _WHOLE_ASCENT = (8, 0.01), (60, 1e-4)
"""The most steps, and the share of their gain below which they end."""
_ASCENT_PASSES = 6


def constrained(model: Model, entries: Sequence[Entries]) -> Model:
    """The model with these entries fixed. Those of a derived block must follow from the others."""
    fixed = {own.block.name: fixed_block(own) for own in entries if not own.block.derive}
    if fixed:
        model = ConstrainedModel.of(model, fixed)
    for own in (own for own in entries if own.block.derive):
        for vector in trial_vectors(model.blocks.size):
            derived = own.block.to_data(own.block.value(model.blocks.unpack(vector)))
            if not np.allclose(
                own.written_into(derived), derived, rtol=1e-6, atol=1e-12 * abs(derived).max()
            ):
                raise own.error("these follow from the model's other parameters. Fix those instead.")
    return model


def _held(blocks: Mapping[str, Block]) -> dict[str, Held]:
    return {name: own for name, block in blocks.items() if isinstance(own := block.coordinates, Held)}


@dataclass(frozen=True, eq=False)
class ConstrainedModel(Model):
    """Its regime and emission are told what is `held`. Where the emission's own M-step cannot allow for that,
    an `Ascent` takes its place. Unlike other models, this one has only its own number of components."""

    fixed: Mapping[str, Block]

    @classmethod
    def of(cls, model: Model, fixed: Mapping[str, Block]) -> "ConstrainedModel":
        held, emitted = _held(fixed), model.emission_names
        regime = model.regime.holding({name: own for name, own in held.items() if name not in emitted})
        emission = model.emission.holding({name: own for name, own in held.items() if name in emitted})
        return cls(regime, emission, model.components, fixed)

    def on(self, rows: Rows) -> Model:
        return self.of(self.unfixed.on(rows), self.fixed)

    @property
    def unfixed(self) -> Model:
        return Model(self.regime.holding({}), self._unfixed_emission, self.components)

    @cached_property
    def _unfixed_emission(self) -> Emission:
        return self.emission.holding({})

    @cached_property
    def blocks(self) -> Blocks:
        return Blocks([self.fixed.get(own.name, own) for own in self.unfixed.blocks.reported])

    @cached_property
    def held(self) -> Mapping[str, Held]:
        return _held(self.fixed)

    @cached_property
    def kinds(self) -> Array:
        """Two components can change places if the fixed entries are then still where they belong."""
        kinds, trial = self.unfixed.kinds.copy(), self.blocks.unpack(trial_vectors(self.blocks.size)[0])

        def are_alike(one: int, other: int) -> bool:
            order = np.arange(self.components)
            order[[one, other]] = other, one
            swapped = self.blocks.reordered(trial, order)
            return all(
                np.allclose(own.imposed(swapped[name]), swapped[name], rtol=1e-11, atol=1e-14)
                for name, own in self.held.items()
            )

        for k in range(self.rows.levels + 1, self.components):
            firsts = np.unique(kinds[self.rows.levels : k])
            kinds[k] = next((first for first in firsts if are_alike(first, k)), k)
        return kinds

    @property
    def is_determined(self) -> bool:
        return super().is_determined or self.blocks.free == 0

    # The M-step.

    @cached_property
    def _ascending(self) -> Blocks | None:
        """The blocks of those parts of the emission whose own M-step would not be exact."""
        emitted = [block for block, _ in self.blocks.spans if block.name in self.emission_names]
        parts = {own.part for own in emitted if own.name in self.held and own.name not in self.emission.holds}
        return Blocks([own for own in emitted if own.part in parts]) if parts else None

    @property
    def steps_in_one_pass(self) -> bool:
        return self._ascending is None

    @cached_property
    def row_cost(self) -> float:
        return self.unfixed.row_cost * (1 if self.steps_in_one_pass else _ASCENT_PASSES)

    def _revisit(self, parameters: Parameters) -> Revisit:
        """An ascent makes many passes, so the responsibilities of a small table are kept."""
        if self.steps_in_one_pass or len(self.rows.chunks) > 1 or self.rows.whole:
            return super()._revisit(parameters)
        return self.emission.revisiting(self.posterior(parameters).responsibilities)

    def _completed(self, proposal: Parameters, parameters: Parameters, revisit: Revisit) -> Parameters:
        """The emission's own step with the fixed entries written in, and then any ascent: from there, or from
        the old parameters if those are better."""
        proposal = self.imposed(proposal)
        if self._ascending is None:
            return proposal
        ascent = Ascent(self.emission, self._ascending, revisit)
        staying = proposal | {block.name: parameters[block.name] for block in self._ascending.reported}
        better = max(ascent.at(staying), ascent.at(proposal), key=lambda point: point.value)
        return ascent.climb(better, *_QUICK_ASCENT).parameters

    def maximize(self, statistics: Expectations, parameters: Parameters) -> Parameters:
        own, revisit = self.regime.maximize(statistics.regime, parameters), self._revisit(parameters)
        return own | self._completed(
            self.emission.step(statistics.emission, parameters, revisit), parameters, revisit
        )

    def retries(self, statistics: Expectations, parameters: Parameters) -> Iterator[Parameters]:
        revisit = self._revisit(parameters)
        return (self._completed(own, parameters, revisit) for own in super().retries(statistics, parameters))

    def slack(self, statistics: Expectations, parameters: Parameters) -> float:
        if self._ascending is None:
            return super().slack(statistics, parameters)
        ascent = Ascent(self.emission, self._ascending, self._revisit(parameters))
        return ascent.climb(here := ascent.at(parameters), *_WHOLE_ASCENT).value - here.value

    # Starts.

    def start(self, responsibilities: Array, near: Parameters) -> Parameters:
        return self.settled(self.unfixed.start(responsibilities, near), responsibilities)

    def settled(self, parameters: Parameters, responsibilities: Array) -> Parameters:
        """A component whose mean is moved off its rows takes a step, so that its spread reaches them."""
        parameters, emission = self.imposed(parameters), self.emission
        if self.steps_in_one_pass and not any(
            isinstance(own, HeldCoefficients) for own in emission.held.values()
        ):
            return parameters
        revisit = emission.revisiting(responsibilities)
        proposal = emission.step(emission.gather(responsibilities, parameters), parameters, revisit)
        return parameters | self._completed(proposal, parameters, revisit)
