"""A point mass at 0 beside any family of independent columns: p(y) = π·[y = 0] + (1 - π)·f(y).

The base family f sees a cell of 0 as missing. Where f has zeros of its own, as counts do, it gets their
share of those cells back in its statistics.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, StrictBool

from emcore.arrays import Array, Parameters, Statistics
from emcore.data.rows import Chunk, Rows
from emcore.families.base.emission import Review, Revisit
from emcore.families.base.independent import FittedColumns, IndependentEmission, IndependentFamily, updated
from emcore.families.base.inflated_law import InflatedDistribution
from emcore.kernels.products import affine, cross
from emcore.kernels.simd import aligned
from emcore.notes import Note, note
from emcore.parameters.blocks import Block
from emcore.parameters.bounded import LEAST_SHARE, MOST_SHARE, share_block, shares
from emcore.parameters.given import Given
from emcore.parameters.groups import Groups, sharing_caches
from emcore.parameters.held import Held, imposed

_KEY = "zero_probabilities"


class _NonzeroRows(Rows):
    """The same rows, in which a 0 reads as missing."""

    @classmethod
    def of(cls, rows: Rows) -> Self:
        """Any partition may have zeros, so there all the columns are `gappy`."""
        nonzero = cls(**{own.name: getattr(rows, own.name) for own in fields(rows)})
        if rows.gappy is None:
            return nonzero
        return replace(
            nonzero, gappy=frozenset(rows.table.names), whole=rows.whole and rows.whole.changed(cls.of)
        )

    def numbers(self, name: str, lag: int = 0) -> Array:
        cells = super().numbers(name, lag)
        return np.where(cells == 0, np.nan, cells)


class InflatableFamily(IndependentFamily):
    zero_inflated: Annotated[
        StrictBool | None, Field(description="Whether each component has a point mass at 0.")
    ] = None

    def name(self, sequential: bool) -> str:
        plain = super().name(sequential)
        if not self.zero_inflated:
            return plain
        return f"Zero-inflated {plain if plain.startswith('Poisson') else plain[0].lower() + plain[1:]}"

    def _refused(self, cells: Array) -> Array:
        return self.outside(cells) & (cells != 0) if self.zero_inflated else self.outside(cells)

    def advice(self, cells: Array) -> str:
        if (cells[self.outside(cells)] == 0).all():
            return "With `zero_inflated` this type takes zeros too. The type 'gaussian' takes any number."
        return super().advice(cells)

    def _labels(self) -> Sequence[tuple[str, str]]:
        return [*super()._labels(), *[(_KEY, "zero mass")] * bool(self.zero_inflated)]

    def _inflated(self, base: Callable[[Rows], IndependentEmission], rows: Rows) -> IndependentEmission:
        return InflatedEmission(rows, self.values(rows), base(_NonzeroRows.of(rows)))

    def _emission(self, rows: Rows) -> IndependentEmission:
        return self._inflated(self.for_fitting, rows) if self.zero_inflated else self.for_fitting(rows)

    def _fitted(self, given: Given, shape: tuple[int, int]) -> FittedColumns:
        base = self.fitted(given, shape)
        if not self.zero_inflated:
            return base
        zeros = shares(given[_KEY].array(*shape), given[_KEY])
        return FittedColumns(
            InflatedDistribution.of(base.distribution, zeros),
            lambda rows: self._inflated(base.emission, rows),
        )


@dataclass(frozen=True, eq=False)
class InflatedEmission(IndependentEmission):
    """Its statistics are the base's, and the weights of each column's zeros and of its other cells."""

    base: IndependentEmission

    @property
    def may_overshoot(self) -> bool:  # type: ignore[override]
        return self.base.may_overshoot

    @property
    def holds(self) -> frozenset[str]:  # type: ignore[override]
        return self.base.holds | {_KEY}

    def holding(self, held: Mapping[str, Held]) -> Self:
        return sharing_caches(self, held=held, base=self.base.holding(held))

    def on(self, rows: Rows) -> Self:
        return replace(super().on(rows), base=self.base.on(_NonzeroRows.of(rows)))

    def blocks(self, components: int) -> list[Block]:
        zeros = share_block(_KEY, self.shape(components), self.margin)
        patterns = 1 if len(self.matrix.terms) == 1 else None
        return [*self.base.blocks(components), replace(zeros, zero_patterns=patterns)]

    @cached_property
    def _indicators(self) -> Array:
        """For each column whether a cell is 0, and then for each whether it is any other number."""
        cells = self.matrix.with_gaps()
        return np.concatenate([cells == 0, cells > 0], out=aligned(2 * len(cells), self.rows.width))

    def _own_zeros(self, parameters: Parameters) -> Array | float:
        own = self.base.zero_chances(parameters)
        return 0.0 if own is None else own

    def prepare(self, parameters: Parameters) -> Any:
        zeros = parameters[_KEY]
        in_all = zeros + (1 - zeros) * self._own_zeros(parameters)
        logs = np.concatenate([np.zeros((len(zeros), 1)), np.log(in_all), np.log1p(-zeros)], axis=1)
        return self.base.prepare(parameters), logs

    def log_density(self, prepared: Any, chunk: Chunk, out: Array) -> None:
        self.base.log_density(prepared[0], chunk, out)
        own = np.empty_like(out)
        affine(prepared[1], self._indicators, chunk.start, chunk.stop, own)
        out += own

    def collect(self, prepared: Any, chunk: Chunk, responsibilities: Array) -> Statistics:
        weights = cross(responsibilities, self._indicators, chunk.start, chunk.stop)
        return self.base.collect(prepared[0], chunk, responsibilities), weights

    def _masses(self, statistics: Statistics) -> tuple[Array, Array]:
        """K×D each: the weight of the cells that are 0, and that of all the cells."""
        weights, columns = statistics[1], len(self.matrix.terms)
        return weights[:, :columns], weights[:, :columns] + weights[:, columns:]

    def _split(self, statistics: Statistics, parameters: Parameters) -> tuple[Statistics, Array]:
        """The base's statistics with its share of the zeros, and the weight of the structural zeros."""
        own, (zeros, _) = statistics[0], self._masses(statistics)
        if (chances := self.base.zero_chances(parameters)) is None:
            return own, zeros
        extra, usual = parameters[_KEY], (1 - parameters[_KEY]) * chances
        zeros = zeros / (extra + usual)
        return self.base.with_zeros(own, zeros * usual, parameters), zeros * extra

    def _completed(self, stepped: Parameters, zeros: Array, masses: Array, old: Parameters) -> Parameters:
        """The base's new parameters, with the best π for them. Unlike EM's, this π can reach or leave 0."""
        own = self._own_zeros(imposed(self.held, stepped))
        best = (zeros / masses - own) / np.maximum(1 - own, 1e-15)
        return stepped | updated({_KEY: np.clip(best, LEAST_SHARE, MOST_SHARE)}, masses, old)

    def maximize(self, statistics: Statistics, parameters: Parameters) -> Parameters:
        stepped = self.base.maximize(self._split(statistics, parameters)[0], parameters)
        return self._completed(stepped, *self._masses(statistics), parameters)

    def retry(
        self, statistics: Statistics, parameters: Parameters, share: float, revisit: Revisit
    ) -> Parameters:
        stepped = self.base.retry(self._split(statistics, parameters)[0], parameters, share, revisit)
        return self._completed(stepped, *self._masses(statistics), parameters)

    def gradients(self, statistics: Statistics, parameters: Parameters) -> Parameters:
        (own, extra), (_, masses) = self._split(statistics, parameters), self._masses(statistics)
        return self.base.gradients(own, parameters) | {_KEY: extra - masses * parameters[_KEY]}

    def rounding(self, parameters: Parameters) -> float:
        return self.base.rounding(parameters)

    @property
    def cost(self) -> float:
        return self.base.cost + 0.3 * len(self.matrix.terms) + 0.3

    def blank(self, components: int, rng: np.random.Generator) -> Parameters:
        return self.base.blank(components, rng) | {_KEY: np.full(self.shape(components), 0.1)}

    def start(self, responsibilities: Array, near: Parameters) -> Parameters:
        """π counts half an average row more in each component, so that each can take both kinds of cell."""
        weights = cross(responsibilities, self._indicators, 0, self.rows.width)
        overall = weights.sum(axis=0) / max(float(responsibilities.sum()), 1e-50)
        zeros, others = np.split(weights + 0.5 * overall, 2, axis=1)
        return self._completed(self.base.start(responsibilities, near), zeros, zeros + others, near)

    def stabilised(self) -> Array:
        """A 0 lies a little below the least of the other values."""
        values = self.base.stabilised()
        for j, column in enumerate(values):
            if len(others := column[self.base.matrix.observed(j)]):
                column[self._indicators[j] > 0] = others.min() - (0.5 * others.std() or 1.0)
        return values

    def column_means(self, parameters: Parameters) -> Array:
        return (1 - parameters[_KEY]) * self.base.column_means(parameters)

    def review(self, parameters: Parameters, sizes: Array, groups: Groups) -> Review:
        """Only the cells that are not 0 bear on the base's spread."""
        return self.base.review(parameters, sizes * (1 - parameters[_KEY]).mean(axis=1), groups)

    def coarsened(self) -> Self | None:
        base = self.base.coarsened()
        return replace(self, base=base, notes=base.notes) if base else None

    def warnings(self, parameters: Parameters, statistics: Callable[[], Statistics]) -> list[Note]:
        notes = self.base.warnings(parameters, lambda: self._split(statistics(), parameters)[0])
        vanished = parameters[_KEY] <= self.margin
        if self.base.zero_chances(parameters) is None or not vanished.any():
            return notes
        message = (
            f"{self.in_entries(vanished)} has no more zeros than its counts explain, so its point mass at 0 "
            "is 0."
        )
        return [*notes, note("no_excess_zeros", message)]
