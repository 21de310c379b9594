"""Chains for an emission that depends on the components of earlier rows too, as in Hamilton's form.

The emission has a line for each history (`parameters/states.py`). The chain begins `depth` rows before the
first row that counts, so `initial` is the distribution of that oldest component. With predictors, those of
the first row govern the steps before it too.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import NamedTuple

import numpy as np

from emcore import threads
from emcore.arrays import Array, Parameters, Statistics
from emcore.data.rows import Chunk
from emcore.kernels.histories import (
    IMPOSSIBLE,
    filter_histories,
    in_logs,
    likeliest_histories,
    smooth_histories,
)
from emcore.kernels.simd import aligned
from emcore.parameters.groups import Groups
from emcore.parameters.states import States
from emcore.regimes.base import Decoding, Entries, Inference, LogDensity, Regime, Visit
from emcore.regimes.chain import Chain
from emcore.regimes.gated_markov import GatedMarkov
from emcore.regimes.markov import Markov
from emcore.regimes.stacks import RegimeStack
from emcore.regimes.stationary import StationaryMarkov


class _Lattice(NamedTuple):
    """The arguments of the kernels."""

    densities: Array
    log_steps: Array
    log_entries: Array
    slots: Array
    opens: Array


def _side_by_side(parts: Sequence[Array]) -> Array:
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)


@dataclass(frozen=True, eq=False)
class Histories(Chain):
    """To be mixed into a chain, whose parameters and M-step stay as they are."""

    depth: int = field(default=1, kw_only=True)

    def states(self, components: int) -> States:
        return States.of(components, depth=self.depth)

    def cost(self, components: int) -> float:
        return super().cost(components) + 1.5 * self.states(components).count

    def stacked(self, runs: Sequence[Parameters], groups: Groups) -> RegimeStack:
        return Chain.stacked(self, runs, groups)  # not that of the plain chain

    @cached_property
    def _firsts(self) -> Array:
        """The slot of each series' first row."""
        return np.asarray(self.rows.slots)[self.rows.opens]

    @cached_property
    def _slots(self) -> Array:
        return np.asarray(self.rows.slots)

    def _densities(self, components: int, log_density: LogDensity) -> Array:
        def of_chunk(chunk: Chunk) -> Array:
            log_density(chunk, out := aligned(self.states(components).count, chunk.size))
            return out

        return _side_by_side(threads.each(of_chunk, self.rows.chunks))

    def _lattice(self, parameters: Parameters, initial: Array, densities: Array) -> _Lattice:
        assert self.rows.opens is not None
        each = [self.transition(parameters, chunk) for chunk in self.rows.chunks]
        steps = _side_by_side(each) if each[0].ndim == 3 else each[0]
        histories, size = self.states(len(initial)).histories, len(initial)
        log_steps, entries = in_logs(initial, steps.reshape(size, size, -1), self._firsts, histories)
        return _Lattice(densities, log_steps, entries, self._slots, self.rows.opens)

    def _smooth(self, lattice: _Lattice, oldest: Array, shares: Array) -> tuple[Array, Array]:
        """Its densities become weight·posterior. Returns the expected first components and steps."""
        steps, histories = np.zeros(lattice.log_steps.shape), self.states(len(lattice.log_steps)).histories
        marks = lattice.slots, lattice.opens, self.rows.regime_weights
        return smooth_histories(oldest, shares, histories, *marks, lattice.densities, steps), steps

    def infer(
        self,
        parameters: Parameters,
        components: int,
        log_density: LogDensity,
        visit: Visit,
        collect: bool = False,
    ) -> Inference:
        lines = self._densities(components, log_density)
        log_likelihood, statistics, row_terms = self._inferred(parameters, lines, by_row=True)

        def step(chunk: Chunk) -> Statistics:
            return visit(chunk, np.ascontiguousarray(lines[:, chunk.span]), row_terms[chunk.span])

        return Inference(log_likelihood, statistics, self.rows.reduce(step))

    def infer_in_place(
        self, parameters: Parameters, components: int, lines: Array, collect: bool
    ) -> tuple[float, Statistics]:
        """A skipped row's term has no weight, so it must then be exact."""
        return self._inferred(parameters, lines, by_row=self.rows.skipped is not None)[:2]

    def _inferred(
        self, parameters: Parameters, lines: Array, by_row: bool
    ) -> tuple[float, Statistics, Array]:
        lattice = self._lattice(parameters, self.initial(parameters), lines)
        oldest, shares, row_terms = filter_histories(*lattice, by_row)
        first, steps = self._smooth(lattice, oldest, shares)
        return (
            float(row_terms @ self.rows.regime_weights),
            (first, self._collected(parameters, steps)),
            row_terms,
        )

    def last_filtered(self, parameters: Parameters, components: int, log_density: LogDensity) -> Array:
        lattice = self._lattice(
            parameters, self.initial(parameters), self._densities(components, log_density)
        )
        (oldest, shares, _), last = filter_histories(*lattice, True), np.roll(lattice.opens, -1)
        return _filtered(oldest[last], shares[last], len(lattice.densities))

    def decode(
        self, parameters: Parameters, components: int, log_density: LogDensity, entries: Entries
    ) -> Decoding:
        lattice = self._lattice(parameters, entries.fresh, self._densities(components, log_density))
        for series, probabilities in entries.resumed.items():
            lattice.log_entries[series] = np.maximum(np.log(probabilities), IMPOSSIBLE)
        path, (oldest, shares, row_terms) = likeliest_histories(*lattice), filter_histories(*lattice, True)
        self._smooth(lattice, oldest, shares)
        filtered, width = np.zeros(lattice.densities.shape), self.rows.width
        filtered[:, lattice.slots] = _filtered(oldest, shares, len(filtered))

        def priors() -> Array:
            before = np.zeros((len(filtered) // components, width))
            before[:, lattice.slots[1:]] = shares[:-1, : len(before)].T
            stepped = (before.reshape(-1, components, 1, width) * np.exp(lattice.log_steps)).reshape(
                -1, width
            )
            stepped[:, self._firsts] = np.exp(lattice.log_entries.T)
            return stepped

        return Decoding(path, lattice.densities, row_terms, filtered, priors)


def _filtered(oldest: Array, shares: Array, states: int) -> Array:
    """states × rows, from the filter's two factors."""
    size = states // oldest.shape[1]
    return (oldest[:, :, :size] * shares[:, None, :size]).reshape(len(oldest), states).T


@dataclass(frozen=True, eq=False)
class MarkovHistories(Histories, Markov):
    pass


@dataclass(frozen=True, eq=False)
class StationaryHistories(Histories, StationaryMarkov):
    pass


@dataclass(frozen=True, eq=False)
class GatedHistories(Histories, GatedMarkov):
    pass


_KINDS: dict[type, type[Histories]] = {
    Markov: MarkovHistories,
    StationaryMarkov: StationaryHistories,
    GatedMarkov: GatedHistories,
}


def with_histories(chain: Regime, depth: int) -> Regime:
    own = {each.name: vars(chain)[each.name] for each in fields(chain) if each.init}
    return _KINDS[type(chain)](**own, depth=depth)
