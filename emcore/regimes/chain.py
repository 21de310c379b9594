"""What all hidden Markov chains share. Their statistics are the expected number of series that start in each
state, and whatever the kind of chain keeps of the expected steps."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from emcore.arrays import Array, Parameters, Statistics
from emcore.data.rows import Chunk, Rows
from emcore.kernels.mixture import proportions
from emcore.kernels.simd import LANES
from emcore.kernels.viterbi import viterbi
from emcore.parameters.given import Given
from emcore.parameters.groups import sharing_caches
from emcore.regimes.base import (
    Decoding,
    Entries,
    Inference,
    LogDensity,
    Regime,
    Visit,
    constant_logits,
    keeping,
)
from emcore.regimes.forward_backward import Lattice, forward_backward

STRETCH = 256
"""Rows in each piece of a subsample."""
AROUND_A_LABEL = np.arange(-8, 8)


def _padded_logs(probabilities: Array) -> Array:
    *leading, components = probabilities.shape
    padded = np.zeros((*leading, -(-components // LANES) * LANES))
    padded[..., :components] = np.log(probabilities)
    return padded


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
    """Those of the last `infer`, kept so that the next need not allocate."""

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

    @abstractmethod
    def _steps(self, parameters: Parameters, lattice: Lattice, transition: Array) -> Statistics:
        """What the M-step needs of a chunk's expected steps."""

    @abstractmethod
    def _collected(self, parameters: Parameters, steps: Array) -> Statistics:
        """The same for all the rows, from K×K×(1, or slots where transitions vary) expected steps."""

    def infer(
        self,
        parameters: Parameters,
        components: int,
        log_density: LogDensity,
        visit: Visit,
        collect: bool = False,
    ) -> Inference:
        return self._infer(self.initial(parameters), parameters, log_density, visit, collect)

    def for_another_thread(self) -> Self:
        return sharing_caches(self, lattices=[])

    def _lattices(self, components: int) -> list[Lattice]:
        if not self.lattices or len(self.lattices[0].posterior) != components:
            self.lattices.clear()
            self.lattices.extend(Lattice.for_rows(self.rows, components))
        return self.lattices

    def _infer(
        self, initial: Array, parameters: Parameters, log_density: LogDensity, visit: Visit, collect: bool
    ) -> Inference:
        return self._smoothed(self._filtered(initial, parameters, log_density), parameters, visit, collect)

    def _filtered(self, initial: Array, parameters: Parameters, log_density: LogDensity) -> list[Array]:
        """Fills the lattices, and returns each chunk's transitions."""
        lattices = self._lattices(len(initial))
        return forward_backward(lattices, log_density, lambda own: self.transition(parameters, own), initial)

    def _smoothed(
        self, transitions: list[Array], parameters: Parameters, visit: Visit, collect: bool
    ) -> Inference:
        lattices, weights = self.lattices, self.rows.regime_weights

        def step(chunk: Chunk) -> Statistics:
            lattice = lattices[chunk.number]
            log_likelihood, first = lattice.smooth(weights)
            own = (first, self._steps(parameters, lattice, transitions[chunk.number])) if collect else None
            return log_likelihood, own, visit(chunk, lattice.posterior, lattice.row_terms)

        return Inference(*self.rows.reduce(step))

    def priors(self, parameters: Parameters) -> Array:
        """At the first row of a series they are `initial`."""

        def predicted(lattice: Lattice) -> Array:
            before, transition = lattice.filtered[:, :-LANES], self.transition(parameters, lattice.chunk)
            stepped = (
                transition.T @ before if transition.ndim == 2 else np.einsum("in,ijn->jn", before, transition)
            )
            return np.where(lattice.links > 0, stepped, self.initial(parameters)[:, None])

        return np.concatenate([predicted(lattice) for lattice in self.lattices], axis=1)

    def decode(
        self, parameters: Parameters, components: int, log_density: LogDensity, entries: Entries
    ) -> Decoding:
        """Each series' own start goes into the density of its first row, under a uniform `initial`."""
        rows = self.rows
        starts = entries.written_into(np.tile(entries.fresh[:, None], len(rows.last_slots)))
        densities, posterior = np.empty((components, rows.width)), np.empty((components, rows.width))
        row_terms, uniform = np.empty(rows.width), np.full(components, 1 / components)
        firsts, offsets = np.asarray(rows.slots)[rows.opens], np.log(starts * components)

        def density(chunk: Chunk, out: Array) -> None:
            log_density(chunk, out)
            inside = (firsts >= chunk.start) & (firsts < chunk.stop)
            out[:, firsts[inside] - chunk.start] += offsets[:, inside]
            densities[:, chunk.span] = out

        def priors() -> Array:
            predicted = self.priors(parameters)
            predicted[:, firsts] = starts
            return predicted

        self._infer(uniform, parameters, density, keeping(posterior, row_terms), collect=False)
        path = self._likeliest_path(uniform, parameters, densities)
        return Decoding(path, posterior, row_terms, self._all_filtered(), priors)

    def _likeliest_path(self, initial: Array, parameters: Parameters, densities: Array) -> Array:
        """Viterbi's, for log-densities by slot; an entry for each row."""
        assert self.rows.opens is not None
        steps = [self.transition(parameters, chunk) for chunk in self.rows.chunks]
        by_slot = steps[0][None] if steps[0].ndim == 2 else np.concatenate(steps, axis=2).transpose(2, 0, 1)
        return viterbi(
            densities,
            _padded_logs(by_slot),
            _padded_logs(initial),
            np.asarray(self.rows.slots),
            self.rows.opens,
        )

    def last_filtered(self, parameters: Parameters, components: int, log_density: LogDensity) -> Array:
        self.infer(parameters, components, log_density, lambda *_: None)
        return self._all_filtered()[:, self.rows.last_slots]

    def _all_filtered(self) -> Array:
        return np.concatenate([lattice.filtered[:, LANES:] for lattice in self.lattices], axis=1)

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
