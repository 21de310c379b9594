"""Chains for an emission that depends on the components of earlier rows too, as in Hamilton's form.

The emission has a line for each history (`parameters/states.py`). The chain begins `depth` rows before the
first row that counts, so `initial` is the distribution of that oldest component. With predictors, those of
the first row govern the steps before it too.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import NamedTuple

import numpy as np

from emcore import threads
from emcore.arrays import Array, Parameters, Statistics
from emcore.kernels.histories import (
    IMPOSSIBLE,
    filter_histories,
    in_logs,
    likeliest_histories,
    smooth_histories,
)
from emcore.parameters.groups import Groups
from emcore.parameters.states import States
from emcore.regimes.base import Inference, Regime
from emcore.regimes.chain import Chain
from emcore.regimes.decoding import Decoding, Entries
from emcore.regimes.gated_markov import GatedMarkov
from emcore.regimes.markov import Markov
from emcore.regimes.passes import LogDensity, Visit, all_densities, visit_chunks
from emcore.regimes.stacks import RegimeStack
from emcore.regimes.stationary import StationaryMarkov


class _Lattice(NamedTuple):
    """The arguments of the kernels."""

    densities: Array
    log_steps: Array
    log_entries: Array
    slots: Array
    opens: Array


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

    def lattice(self, parameters: Parameters, initial: Array, densities: Array) -> _Lattice:
        rows, size, slots = self.rows, len(initial), np.asarray(self.rows.slots)
        assert rows.opens is not None
        first, *others = (self.transition(parameters, chunk) for chunk in rows.chunks)
        steps = np.concatenate([first, *others], axis=2) if first.ndim == 3 and others else first
        histories = self.states(size).histories
        log_steps, entries = in_logs(initial, steps.reshape(size, size, -1), slots[rows.firsts], histories)
        return _Lattice(densities, log_steps, entries, slots, rows.opens)

    def smooth(self, lattice: _Lattice, oldest: Array, shares: Array, out: Array) -> tuple[Array, Array]:
        """Fills `out` with weight·posterior by slot. Returns the expected first components and steps."""
        steps, histories = np.zeros(lattice.log_steps.shape), self.states(len(lattice.log_steps)).histories
        marks = lattice.slots, lattice.opens, self.rows.regime_weights
        return smooth_histories(oldest, shares, histories, *marks, out, steps), steps

    def infer(
        self,
        parameters: Parameters,
        components: int,
        log_density: LogDensity,
        visit: Visit,
        collect: bool = False,
    ) -> Inference:
        lines = all_densities(self.rows, self.states(components).count, log_density)
        log_likelihood, statistics, row_terms = self._inferred(parameters, lines, collect, by_row=True)
        return Inference(log_likelihood, statistics, visit_chunks(self.rows, lines, row_terms, visit))

    def infer_in_place(
        self, parameters: Parameters, components: int, lines: Array, collect: bool
    ) -> tuple[float, Statistics]:
        """A skipped row's term has no weight, so it must then be exact."""
        return self._inferred(parameters, lines, collect, by_row=self.rows.skipped is not None)[:2]

    def _inferred(
        self, parameters: Parameters, lines: Array, collect: bool, by_row: bool
    ) -> tuple[float, Statistics, Array]:
        lattice = self.lattice(parameters, self.initial(parameters), lines)
        oldest, shares, row_terms = filter_histories(*lattice, by_row)
        first, steps = self.smooth(lattice, oldest, shares, lines)
        statistics = (first, self._collect_all(parameters, steps)) if collect else None
        return float(row_terms @ self.rows.regime_weights), statistics, row_terms

    def _collect_all(self, parameters: Parameters, steps: Array) -> Statistics:
        """From the expected steps of all the rows, K×K×(1 or slots)."""
        if steps.shape[2] == 1:
            return steps[:, :, 0]
        return self.rows.reduce(
            lambda chunk: self._collect(parameters, chunk, np.ascontiguousarray(steps[:, :, chunk.span]))
        )

    def last_filtered(self, parameters: Parameters, components: int, log_density: LogDensity) -> Array:
        lines, lasts = all_densities(self.rows, self.states(components).count, log_density), self.rows.lasts
        oldest, shares, _ = filter_histories(*self.lattice(parameters, self.initial(parameters), lines), True)
        return _filtered(oldest[lasts], shares[lasts], len(lines))

    def decode(
        self, parameters: Parameters, components: int, log_density: LogDensity, entries: Entries
    ) -> Decoding:
        return _HistoryDecoding(self, parameters, log_density, entries)


def _filtered(oldest: Array, shares: Array, states: int) -> Array:
    """states × rows, from the filter's two factors."""
    size = states // oldest.shape[1]
    return (oldest[:, :, :size] * shares[:, None, :size]).reshape(len(oldest), states).T


class _HistoryDecoding(Decoding):
    def __init__(
        self, chain: Histories, parameters: Parameters, log_density: LogDensity, entries: Entries
    ) -> None:
        super().__init__(chain.rows, log_density)
        self._chain, self._parameters, self._entries = chain, parameters, entries
        self._states = chain.states(len(entries.fresh))

    @threads.cached
    def _lattice(self) -> _Lattice:
        densities = all_densities(self.rows, self._states.count, self.relative_density)
        lattice = self._chain.lattice(self._parameters, self._entries.fresh, densities)
        for series, probabilities in self._entries.resumed.items():
            lattice.log_entries[series] = np.maximum(np.log(probabilities), IMPOSSIBLE)
        return lattice

    @threads.cached
    def _filter(self) -> tuple[Array, Array, Array]:
        return filter_histories(*self._lattice, True)

    def path(self) -> Array:
        return likeliest_histories(*self._lattice)

    def posterior(self) -> Array:
        by_slot = np.empty(self._lattice.densities.shape)
        self._chain.smooth(self._lattice, *self._filter[:2], by_slot)
        return self.rows.by_row(by_slot)

    def row_terms(self) -> Array:
        return self.rows.by_row(self._filter[2] + self._peaks)

    def filtered(self) -> Array:
        return _filtered(*self._filter[:2], self._states.count)

    def priors(self) -> Array:
        (_, log_steps, log_entries, slots, _), size = self._lattice, self._states.components
        before = np.roll(self._filter[1][:, : self._states.count // size], 1, axis=0).T
        steps = np.exp(log_steps[:, :, slots] if log_steps.shape[2] > 1 else log_steps)
        priors = (before.reshape(len(before) // size, size, 1, len(slots)) * steps).reshape(
            self._states.count, len(slots)
        )
        priors[:, self.rows.firsts] = np.exp(log_entries.T)
        return priors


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
