"""What a way of switching must do. It sees only log-densities, never the family that gave them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import ClassVar, NamedTuple, Self

import numpy as np

from emcore.arrays import Array, Parameters, Statistics
from emcore.data.matrix import Matrix
from emcore.data.rows import UNKNOWN, Rows
from emcore.parameters.blocks import Block
from emcore.parameters.given import Given
from emcore.parameters.groups import Groups
from emcore.parameters.held import Held
from emcore.parameters.quantities import Quantity
from emcore.parameters.states import States
from emcore.regimes.decoding import Decoding, Entries, IndependentDecoding
from emcore.regimes.passes import LogDensity, Visit
from emcore.regimes.stacks import RegimeStack

_LABELS_IN_A_SAMPLE = 40
"""Of each level, if the data has so many."""


class Inference(NamedTuple):
    log_likelihood: float
    statistics: Statistics  # the regime's own, if they were asked for
    visited: Statistics  # the sum of what the visits returned


class RegimeFootprint(NamedTuple):
    """In float64 numbers."""

    row_numbers: int  # for each row
    parameters: int
    statistics: int


@dataclass(frozen=True, eq=False)
class Regime(ABC):
    """Unless a subclass says otherwise, rows choose their components independently."""

    rows: Rows
    held: Mapping[str, Held] = field(default_factory=dict, kw_only=True)
    """By name, the blocks that have `fixed` entries. `maximize` and `revived` must keep those."""

    lasting_zeros: ClassVar[tuple[str, ...]] = ()
    """The blocks in which the exact zeros of an `init` count as fixed."""
    sequential: ClassVar[bool] = False
    """Whether a row's component depends on that of the row before."""
    grouped: ClassVar[bool] = False
    """Whether all the rows of a series have one component, as in a panel."""
    identical_rows: ClassVar[bool] = False
    """Whether rows are independent, and all have the same mixing weights."""
    may_overshoot: ClassVar[bool] = False
    """Whether `maximize` takes a Newton step, which can lose."""

    @classmethod
    def of(cls, rows: Rows, predictors: Callable[[], Matrix]) -> Self:
        return cls(rows)

    def on(self, rows: Rows) -> Self:
        return replace(self, rows=rows)

    def holding(self, held: Mapping[str, Held]) -> Self:
        return replace(self, held=held)

    def states(self, components: int) -> States:
        """Log-densities and visits have a line for each."""
        return States.of(components)

    # The fitted law, from a result's `parameters`.

    @classmethod
    @abstractmethod
    def logits(cls, given: Given, components: int, terms: Sequence[str]) -> Array:
        """(K or 1) × K × terms: the coefficients of each step's logit, the intercept first."""

    @classmethod
    def first_logits(cls, given: Given, components: int, terms: Sequence[str], fresh: Array) -> Array:
        """1 × K × terms, for the first row of a series. A chain starts from the probabilities `fresh`."""
        return cls.logits(given, components, terms)

    @classmethod
    @abstractmethod
    def quantities(cls, components: int, terms: Sequence[str]) -> Iterator[Quantity]: ...

    @classmethod
    @abstractmethod
    def footprint(cls, components: int, terms: int) -> RegimeFootprint: ...

    # EM.

    @abstractmethod
    def blocks(self, components: int) -> list[Block]: ...

    @abstractmethod
    def infer(
        self,
        parameters: Parameters,
        components: int,
        log_density: LogDensity,
        visit: Visit,
        collect: bool = False,
    ) -> Inference:
        """One pass over the rows. It gives its own statistics if `collect` asks for them."""

    @abstractmethod
    def maximize(self, statistics: Statistics, parameters: Parameters, share: float = 1.0) -> Parameters:
        """Where that takes a Newton step, only this `share` of it."""

    @abstractmethod
    def gradients(self, statistics: Statistics, parameters: Parameters) -> Parameters: ...

    def revived(self, statistics: Statistics, parameters: Parameters) -> Parameters | None:
        """With probabilities lifted that are near 0 but growing, which EM would take long to raise."""
        return None

    # The search.

    @abstractmethod
    def cost(self, components: int) -> float:
        """Nanoseconds of an iteration for each row, roughly."""

    @abstractmethod
    def start(self, responsibilities: Array) -> Parameters: ...

    def stacked(self, runs: Sequence[Parameters], groups: Groups) -> RegimeStack:
        return _OneByOne(self, groups, list(runs))

    def infer_in_place(
        self, parameters: Parameters, components: int, lines: Array, collect: bool
    ) -> tuple[float, Statistics]:
        """For rows that are one chunk: `lines` go from log-densities to responsibilities."""
        return self.infer(
            parameters,
            components,
            lambda _, out: np.copyto(out, lines),
            lambda _, shares, __: np.copyto(lines, shares),
            collect,
        )[:2]

    def subsample(self, size: int, rng: np.random.Generator, row_terms: Array | None) -> Rows:
        """About `size` rows. Those with the lowest `row_terms` are all taken, so that a rare group is there.

        They get a small weight, so that they still count for what they are.
        """
        rows = self.rows
        drawn = rng.choice(rows.count, size * rows.count // rows.effective, replace=False, shuffle=False)
        plain = np.union1d(drawn, self._rare_labels(drawn, rng))
        if row_terms is None:
            return rows.subset(plain)
        suspects = np.flatnonzero(row_terms <= np.quantile(row_terms[drawn], 0.05, method="lower"))
        worst = suspects[np.argsort(row_terms[suspects])[: size // 20]]
        worst = worst if rows.known is None else worst[rows.known[worst] == UNKNOWN]
        chosen = np.union1d(plain, worst)
        return rows.subset(chosen, np.where(np.isin(chosen, worst), len(drawn) / rows.count, 1.0))

    def _rare_labels(self, drawn: Array, rng: np.random.Generator) -> Array:
        """Rows of the levels of which a subsample has `drawn` too few to tell their components apart."""
        rows, added = self.rows, [np.empty(0, np.intp)]
        if rows.known is not None:
            known = np.where(rows.weights[rows.slots] > 0, rows.known, UNKNOWN)
            counts = np.bincount(known[drawn] + 1, minlength=rows.levels + 1)[1:]
            for level in np.flatnonzero(counts < _LABELS_IN_A_SAMPLE):
                added.append(rng.permutation(np.flatnonzero(known == level))[:_LABELS_IN_A_SAMPLE])
        return np.concatenate(added)

    # The result, and predictions.

    def stand_ins(self) -> dict[str, float] | None:
        """What takes the place of each predictor in a row that lacks it, if such rows need an answer."""
        return None

    def durations(self, parameters: Parameters) -> list[float | None] | None:
        """Each component's expected stay, if that is the same at all times."""
        return None

    def last_filtered(self, parameters: Parameters, components: int, log_density: LogDensity) -> Array | None:
        """states × series: the probabilities at each one's last row, if they bear on its next row."""
        return None

    def priors(self, parameters: Parameters) -> Array:
        """The probabilities before any row is seen, components × (slots or 1). A chain has no such thing."""
        raise NotImplementedError

    def decode(
        self, parameters: Parameters, components: int, log_density: LogDensity, entries: Entries
    ) -> Decoding:
        infer, priors = partial(self.infer, parameters, components), partial(self.priors, parameters)
        return IndependentDecoding(self.rows, log_density, components, infer, priors)


@dataclass(frozen=True)
class _OneByOne(RegimeStack):
    """A stack for any regime. Its runs still share the emission's calls."""

    regime: Regime
    groups: Groups
    runs: list[Parameters]

    calls_for_each = 1

    @cached_property
    def _spans(self) -> list[slice]:
        """Of each run's states."""
        return Groups([self.regime.states(size).count for size in self.groups.sizes]).spans

    def step(self, densities: Array, update: bool) -> Array:
        return np.array([self._step(g, densities[span], update) for g, span in enumerate(self._spans)])

    def _step(self, g: int, own: Array, update: bool) -> float:
        log_likelihood, statistics = self.regime.infer_in_place(
            self.runs[g], self.groups.sizes[g], own, update
        )
        if update:
            self.runs[g] = self.regime.maximize(statistics, self.runs[g])
        return log_likelihood

    def parameters(self) -> list[Parameters]:
        return self.runs


def constant_logits(probabilities: Array, terms: int) -> Array:
    logits = np.zeros((*probabilities.shape, terms))
    logits[..., 0] = np.log(probabilities)
    return logits
