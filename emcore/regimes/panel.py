"""Panels: each series is one subject, and all its rows belong to one component.

That is a mixture of the subjects, in which a subject's log-density is the sum of those of its rows.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from emcore import threads
from emcore.arrays import Array, Parameters, Statistics
from emcore.data.matrix import Matrix
from emcore.data.rows import Chunk, Rows
from emcore.kernels.scratch import scratch
from emcore.kernels.sparse_chain import filter_in_logs, possible_steps
from emcore.kernels.subjects import add_by_subject, spread_to_rows
from emcore.parameters.blocks import Block
from emcore.parameters.given import Given
from emcore.parameters.groups import Groups
from emcore.parameters.held import Held
from emcore.parameters.quantities import Quantity
from emcore.regimes.base import Inference, Regime, RegimeFootprint, constant_logits
from emcore.regimes.decoding import Decoding, Entries
from emcore.regimes.gated_mixture import GatedMixture
from emcore.regimes.mixture import Mixture
from emcore.regimes.passes import LogDensity, Visit, all_densities, keeping
from emcore.regimes.stacks import RegimeStack
from emcore.regimes.subjects import Subjects, some_subjects


@dataclass(frozen=True, eq=False)
class Panel(Regime):
    subjects: Subjects
    mixture: Regime  # on a row for each subject

    mixing: ClassVar[type[Regime]] = Mixture
    sequential = grouped = True

    @classmethod
    def of(cls, rows: Rows, predictors: Callable[[], Matrix]) -> Self:
        subjects = Subjects.checked(rows)
        return cls(rows, subjects, Mixture(subjects.heads))

    def on(self, rows: Rows) -> Self:
        subjects = Subjects(rows, self.subjects.predictors)
        return replace(self, rows=rows, subjects=subjects, mixture=self.mixture.on(subjects.heads))

    def holding(self, held: Mapping[str, Held]) -> Self:
        return replace(self, held=held, mixture=self.mixture.holding(held))

    # The parameters are those of the mixture.

    @classmethod
    def logits(cls, given: Given, components: int, terms: Sequence[str]) -> Array:
        return constant_logits(np.eye(components), len(terms))

    @classmethod
    def first_logits(cls, given: Given, components: int, terms: Sequence[str], fresh: Array) -> Array:
        return cls.mixing.logits(given, components, terms)

    @classmethod
    def quantities(cls, components: int, terms: Sequence[str]) -> Iterator[Quantity]:
        return cls.mixing.quantities(components, terms)

    @classmethod
    def footprint(cls, components: int, terms: int) -> RegimeFootprint:
        own = cls.mixing.footprint(components, terms)
        return own._replace(row_numbers=own.row_numbers + 2 * components + 10)

    def blocks(self, components: int) -> list[Block]:
        return self.mixture.blocks(components)

    def maximize(self, statistics: Statistics, parameters: Parameters, share: float = 1.0) -> Parameters:
        return self.mixture.maximize(statistics, parameters, share)

    def gradients(self, statistics: Statistics, parameters: Parameters) -> Parameters:
        return self.mixture.gradients(statistics, parameters)

    def cost(self, components: int) -> float:
        return components + self.mixture.cost(components) * self.mixture.rows.width / self.rows.width

    def start(self, responsibilities: Array) -> Parameters:
        return self.mixture.start(self.subjects.sums(responsibilities * self.rows.fractions))

    def stacked(self, runs: Sequence[Parameters], groups: Groups) -> RegimeStack:
        return _PanelStack(self.subjects, self.mixture.stacked(runs, groups))

    def subsample(self, size: int, rng: np.random.Generator, row_terms: Array | None) -> Rows:
        return some_subjects(self.rows, size, rng, row_terms, lambda drawn: self._rare_labels(drawn, rng))

    # Inference.

    def _mixed(
        self, parameters: Parameters, components: int, log_density: LogDensity, collect: bool
    ) -> tuple[Inference, Array, Array]:
        """With each subject's weight·posterior, and its log-likelihood."""
        owners, width = self.subjects.owners, self.mixture.rows.width

        def summed(chunk: Chunk) -> tuple[slice, Array]:
            densities, among = scratch(components, chunk.size)[0], self.subjects.in_chunks[chunk.number]
            log_density(chunk, densities)
            part = np.zeros((components, among.stop - among.start))
            add_by_subject(densities, owners[chunk.span], among.start, part)
            return among, part

        sums, terms = np.zeros((components, width)), np.empty(width)
        for among, part in threads.each(summed, self.rows.chunks):
            sums[:, among] += part
        inference = self.mixture.infer(
            *(parameters, components, lambda chunk, out: np.copyto(out, sums[:, chunk.span])),
            *(keeping(sums, terms), collect),
        )
        return inference, sums, terms

    def infer(
        self,
        parameters: Parameters,
        components: int,
        log_density: LogDensity,
        visit: Visit,
        collect: bool = False,
    ) -> Inference:
        """Each row's term is an equal part of its subject's log-likelihood."""
        inference, shares, terms = self._mixed(parameters, components, log_density, collect)
        subjects, fractions = self.subjects, self.rows.fractions

        def step(chunk: Chunk) -> Statistics:
            (own, row_terms), owners = scratch(components, chunk.size), subjects.owners[chunk.span]
            spread_to_rows(shares, owners, subjects.counted[chunk.span], own)
            return visit(chunk, own, np.multiply(terms[owners], fractions[chunk.span], row_terms))

        return inference._replace(visited=self.rows.reduce(step))

    @cached_property
    def _unweighted(self) -> "Panel":
        """In which a subject without weight has a posterior too."""
        heads = replace(self.subjects.heads, row_weights=None, skipped=None)
        return replace(self, mixture=self.mixture.on(heads))

    def last_filtered(self, parameters: Parameters, components: int, log_density: LogDensity) -> Array:
        return self._unweighted._mixed(parameters, components, log_density, False)[1][
            :, : self.subjects.count
        ]

    def priors(self, parameters: Parameters) -> Array:
        """Before any row, components × subjects."""
        priors = self.mixture.priors(parameters)
        return np.broadcast_to(priors, (len(priors), self.mixture.rows.width))[:, : self.subjects.count]

    def decode(
        self, parameters: Parameters, components: int, log_density: LogDensity, entries: Entries
    ) -> Decoding:
        return _PanelDecoding(self.rows, log_density, entries.written_into(self.priors(parameters)))


class _PanelDecoding(Decoding):
    """As a chain that never moves, so that each row's term is given its subject's rows before it."""

    def __init__(self, rows: Rows, log_density: LogDensity, starts: Array) -> None:
        super().__init__(rows, log_density)
        self._starts = starts  # components × subjects

    @threads.cached
    def _filter(self) -> tuple[Array, Array]:
        """The filtered probabilities and the row terms."""
        rows, size, slots = self.rows, len(self._starts), np.asarray(self.rows.slots)
        densities = all_densities(rows, size, self.relative_density)
        densities[:, slots[rows.firsts]] += np.log(self._starts)
        logs, terms = filter_in_logs(
            densities, possible_steps(np.eye(size)), np.zeros(size), slots, rows.opens
        )
        return np.exp(logs, out=logs).T, terms + self._peaks[slots]

    def path(self) -> Array:
        return self.filtered()[:, self.rows.lasts].argmax(axis=0)[self.rows.members]

    def posterior(self) -> Array:
        return self.filtered()[:, self.rows.lasts[self.rows.members]]

    def row_terms(self) -> Array:
        return self._filter[1]

    def filtered(self) -> Array:
        return self._filter[0]

    def priors(self) -> Array:
        before = np.roll(self.filtered(), 1, axis=1)
        before[:, self.rows.firsts] = self._starts
        return before


@dataclass(frozen=True, eq=False)
class GatedPanel(Panel):
    mixture: GatedMixture

    mixing = GatedMixture
    may_overshoot = True

    @classmethod
    def of(cls, rows: Rows, predictors: Callable[[], Matrix]) -> Self:
        matrix = predictors()
        subjects = Subjects.checked(rows, [own for (own,) in matrix.terms])
        return cls(rows, subjects, GatedMixture.of(subjects.heads, lambda: matrix.on(subjects.heads)))

    def stand_ins(self) -> dict[str, float]:
        return self.mixture.logit.centres


@dataclass(frozen=True)
class _PanelStack(RegimeStack):
    subjects: Subjects
    mixtures: RegimeStack

    def step(self, densities: Array, update: bool) -> Array:
        sums = self.subjects.sums(densities)
        log_likelihoods = self.mixtures.step(sums, update)
        spread_to_rows(sums, self.subjects.owners, self.subjects.counted, densities)
        return log_likelihoods

    def parameters(self) -> Sequence[Parameters]:
        return self.mixtures.parameters()
