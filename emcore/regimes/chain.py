"""What all hidden Markov chains share. Their statistics are the expected number of series that start in each
state, and whatever the kind of chain keeps of the expected steps."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from emcore.arrays import Array, Parameters, Statistics
from emcore.data.rows import Chunk, Rows
from emcore.kernels.mixture import proportions
from emcore.parameters.given import Given
from emcore.regimes.base import Inference, Regime, constant_logits
from emcore.regimes.chain_decoding import ChainDecoding
from emcore.regimes.decoding import Decoding, Entries
from emcore.regimes.forward_backward import ForwardBackward, Lattice, Smoothed
from emcore.regimes.passes import LogDensity, Visit

STRETCH = 256
"""Rows in each piece of a subsample."""
AROUND_A_LABEL = np.arange(-8, 8)


def lifted(old: Array, new: Array) -> Array | None:
    """`new` with its small and growing probabilities raised, or None if it has none."""
    growing = (new < 1e-4) & (new > 1.01 * old)
    if not growing.any():
        return None
    raised = np.where(growing, 1e-3, new)
    return raised / raised.sum(axis=-1, keepdims=True)


@dataclass(frozen=True, eq=False)
class Chain(Regime):
    lattices: list[Lattice] = field(default_factory=list, init=False, repr=False)
    """Those that no pass is using, kept so that the next need not allocate."""

    sequential = True
    lasting_zeros = ("transition",)

    @classmethod
    def first_logits(cls, given: Given, components: int, terms: Sequence[str], fresh: Array) -> Array:
        return constant_logits(fresh[None], len(terms))

    def cost(self, components: int) -> float:
        return 2 * components + 0.1 * components**2

    @abstractmethod
    def transition(self, parameters: Parameters, chunk: Chunk) -> Array:
        """K×K, or K×K×slots for the step into each row."""

    def initial(self, parameters: Parameters) -> Array:
        return parameters["initial"]

    def _collect(self, parameters: Parameters, chunk: Chunk, steps: Array) -> Statistics:
        """What the M-step needs of a chunk's expected steps, which have the shape of its `transition`."""
        return steps

    def _passes(self, parameters: Parameters, log_density: LogDensity) -> ForwardBackward:
        transition = partial(self.transition, parameters)
        return ForwardBackward(self.rows, log_density, transition, self.initial(parameters), self.lattices)

    def infer(
        self,
        parameters: Parameters,
        components: int,
        log_density: LogDensity,
        visit: Visit,
        collect: bool = False,
    ) -> Inference:
        def step(own: Smoothed) -> Statistics:
            counts = (own.first, self._collect(parameters, own.chunk, own.steps())) if collect else None
            return own.log_likelihood, counts, visit(own.chunk, own.posterior, own.row_terms)

        return Inference(*self._passes(parameters, log_density).smooth(step))

    def decode(
        self, parameters: Parameters, components: int, log_density: LogDensity, entries: Entries
    ) -> Decoding:
        return ChainDecoding(self.rows, log_density, partial(self.transition, parameters), entries)

    def last_filtered(self, parameters: Parameters, components: int, log_density: LogDensity) -> Array:
        lasts = self.rows.lasts
        found = np.empty((components, len(lasts)))

        def keep(chunk: Chunk, filtered: Array, _: Array) -> None:
            series, slots = self.rows.within(chunk, lasts)
            found[:, series] = filtered[:, slots]

        self._passes(parameters, log_density).filter(keep)
        return found

    def _first_transition(self, responsibilities: Array) -> Array:
        """How often labels follow each other, drawn towards staying and away from 0."""
        components = len(responsibilities)
        in_time = responsibilities[:, self.rows.slots]
        counts = in_time[:, :-1] @ in_time[:, 1:].T + 1e-3
        return (
            0.78 * counts / counts.sum(axis=1, keepdims=True) + 0.2 * np.eye(components) + 0.02 / components
        )

    def _better_initial(self, statistics: Statistics, parameters: Parameters) -> Array:
        return proportions(statistics[0][None], parameters["initial"][None])[0]

    def subsample(self, size: int, rng: np.random.Generator, row_terms: Array | None) -> Rows:
        """Stretches spread evenly over time, each from a row that counts, and the two that fit worst."""
        rows = self.rows
        counted = np.flatnonzero(rows.weights[rows.slots])
        number = -(-size // STRETCH)
        firsts = counted[((np.arange(number) + rng.random(number)) / number * len(counted)).astype(np.intp)]
        if row_terms is not None:
            misfit = np.minimum(row_terms - np.median(row_terms[firsts]), 0)
            worst = np.add.reduceat(misfit, np.arange(0, rows.count, STRETCH)).argsort()[:2]
            firsts = np.append(firsts, worst * STRETCH)
        chosen = np.unique(np.minimum(firsts[:, None] + np.arange(STRETCH), rows.count - 1))
        beside = self._rare_labels(chosen, rng)[:, None] + AROUND_A_LABEL
        return rows.subset(np.union1d(chosen, beside.clip(0, rows.count - 1)))
