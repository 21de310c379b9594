"""Labels, independent within a component: latent class analysis."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np

from emcore.arrays import Array, Parameters
from emcore.data.cells import positions
from emcore.data.defaults import LABELS, NUMERIC, check_labels
from emcore.data.levels import counted_levels, ordered_levels
from emcore.data.rows import Chunk, Rows
from emcore.data.table import Table
from emcore.errors import InputError
from emcore.families.base.columns import ColumnFamily
from emcore.families.base.distributions import Levels
from emcore.families.base.emission import Emission
from emcore.families.base.family import NUMBER_BYTES, Footprint, Needs, Settings, Taken
from emcore.families.base.law import Law
from emcore.kernels.counts import look_up, tally
from emcore.kernels.mixture import LEAST_PROBABILITY
from emcore.kernels.simd import LANES, aligned
from emcore.notes import listing, note
from emcore.parameters.blocks import Block, probability_block
from emcore.parameters.coordinates import Simplex
from emcore.parameters.given import Given
from emcore.parameters.quantities import COMPONENT, Quantity

MOST_LEVELS = 10_000
_MOST_FEATURES = 100


class Categorical(ColumnFamily):
    type: Literal["categorical"]

    title = "Categorical"
    purpose = "latent classes"
    column_kinds = (*NUMERIC, *LABELS)
    examples = ({"columns": ["count"]},)

    def needs(self) -> Needs:
        return Needs(labels=self.named_columns())

    def footprint(self, table: Table, taken: Taken, settings: Settings) -> Footprint:
        names = (name for name in self.likely_columns(table, taken) if name in table)
        levels = {name: table.labels(name)[1][:MOST_LEVELS] for name in names}
        count = sum(map(len, levels.values()))
        return Footprint(
            variables=len(levels),
            row_numbers=1.5 * len(levels) + 5,
            features=min(count, _MOST_FEATURES),
            parameters=count,
            statistics=2 * count,
            result_bytes=len(json.dumps(levels, ensure_ascii=False).encode()) + NUMBER_BYTES * count,
            nanoseconds=1 + 0.25 * len(levels) + 20 * count / table.rows,
        )

    def emission(self, rows: Rows, settings: Settings) -> tuple[Self, Emission]:
        levels = {}
        for name in self.named_columns():
            check_labels(rows.table, name, settings.weighted)
            seen = counted_levels(rows, name)
            if not 1 <= len(seen) <= MOST_LEVELS:
                message = f"Column {name!r} has {len(seen)} levels; a categorical one has 1 to {MOST_LEVELS}."
                raise InputError(message, "data", "columns", name)
            levels[name] = ordered_levels(rows.table, name, seen)
        return self, CategoricalEmission(rows, levels)

    def law(self, given: Given, components: int) -> Law:
        tables = given["probabilities"]
        levels = {name: list(tables.items(components)[0][name].value) for name in self.named_columns()}

        def emission(rows: Rows) -> Emission:
            notes = []
            for name, known in levels.items():
                if unseen := sorted(set(rows.table.labels(name)[1]).difference(positions(known))):
                    message = (
                        f"Column {name!r} has levels that the fit never saw: {listing(unseen)}. They say "
                        "nothing of the component, and each counts as rarer than any level seen."
                    )
                    notes.append(note("unseen_level", message))
            return CategoricalEmission(rows, levels, notes=notes)

        def quantities() -> Iterator[Quantity]:
            for name, own in levels.items():
                for level in own:
                    yield Quantity(
                        f"P({name} = {level})", ("probabilities", COMPONENT, name, level), "probability"
                    )

        def distributions() -> list[Levels]:
            whole = probability_block("probabilities", components, levels).parse(given)
            split = np.split(whole, np.cumsum([len(own) for own in levels.values()])[:-1], axis=1)
            return [Levels([name], levels[name], own) for name, own in zip(levels, split, strict=True)]

        return Law(emission, quantities, distributions)


@dataclass(frozen=True, eq=False)
class CategoricalEmission(Emission):
    """`probabilities` is K × the levels of all columns, end to end. One more code stands for missing."""

    levels: Mapping[str, list[str]]

    holds = frozenset({"probabilities"})

    def blocks(self, components: int) -> list[Block]:
        return [probability_block("probabilities", components, self.levels, least=LEAST_PROBABILITY)]

    def on(self, rows: Rows) -> Self:
        return replace(self, rows=rows)

    @cached_property
    def _spans(self) -> dict[str, slice]:
        stops = np.cumsum([len(levels) for levels in self.levels.values()]).tolist()
        return {
            name: slice(stop - len(self.levels[name]), stop)
            for name, stop in zip(self.levels, stops, strict=True)
        }

    @cached_property
    def _simplex(self) -> Simplex:
        groups = tuple(len(levels) for levels in self.levels.values())
        return Simplex((1, sum(groups)), groups)

    @property
    def _absent(self) -> int:
        return self._simplex.shape[1]

    @cached_property
    def _codes(self) -> Array:
        codes = np.empty((len(self.levels), self.rows.width), np.uint32)
        for row, (name, levels) in zip(codes, self.levels.items(), strict=True):
            own, names = self.rows.table.labels(name)
            position = positions(levels, self._spans[name].start)
            recoding = np.array(
                [*(position.get(level, self._absent) for level in names), self._absent], np.uint32
            )
            self.rows.lay(recoding[self.rows.pick(own)], self._absent, row)
        return codes

    @property
    def cost(self) -> float:
        return 1 + 0.25 * len(self.levels) + 20 * self._absent / self.rows.count

    def prepare(self, parameters: Parameters) -> Array:
        probabilities = parameters["probabilities"]
        table = aligned(self._absent + 1, -(-len(probabilities) // LANES) * LANES)
        table[:] = 0.0
        table[:-1, : len(probabilities)] = np.log(probabilities.T)
        return table

    def log_density(self, prepared: Array, chunk: Chunk, out: Array) -> None:
        look_up(self._codes, chunk.start, prepared, out)

    def collect(self, prepared: Array, chunk: Chunk, responsibilities: Array) -> Array:
        return tally(self._codes, chunk.start, self._absent + 1, responsibilities)[:, :-1]

    def maximize(self, counts: Array, parameters: Parameters) -> Parameters:
        sums = self._simplex.sums(counts)
        shares = np.maximum(counts / sums, LEAST_PROBABILITY)
        return {"probabilities": np.where(sums > 1e-50, shares, parameters["probabilities"])}

    def start(self, responsibilities: Array, near: Parameters) -> Parameters:
        """An M-step drawn towards the overall frequencies, since EM is slow to leave a probability of 0."""
        counts = self.gather(responsibilities, near)
        overall = counts.sum(axis=0, keepdims=True) + 1e-3
        prior = overall / self._simplex.sums(overall) * (0.1 * self._simplex.sums(counts) + 0.1)
        return self.maximize(counts + prior, near)

    @property
    def level_counts(self) -> list[int]:
        return list(self._simplex.groups)

    def gradients(self, counts: Array, parameters: Parameters) -> Parameters:
        return {"probabilities": counts}

    def sort_key(self, parameters: Parameters, shares: Array) -> Array:
        return shares

    def blank(self, components: int, rng: np.random.Generator) -> Parameters:
        ones = np.ones((components, self._absent))
        return {"probabilities": ones / self._simplex.sums(ones)}

    @cached_property
    def _indicators(self) -> Array:
        """levels × slots: the centred indicator of each of the commonest levels."""
        counts = tally(self._codes, 0, self._absent + 1, self.rows.weights[None])[0, :-1]
        commonest = np.sort(np.argsort(-counts, kind="stable")[:_MOST_FEATURES])
        codes = self._codes[np.repeat(np.arange(len(self.levels)), self._simplex.groups)[commonest]]
        shares = (counts / np.maximum(self._simplex.sums(counts), 1e-9))[commonest]
        return ((codes == commonest[:, None]) - shares[:, None]) * (codes != self._absent) * np.sqrt(2)

    def features(self) -> Array:
        return self._indicators

    def imputed(self, parameters: Parameters, probabilities: Array) -> dict[str, Array]:
        """Labels have no mean, so a gap gets its most likely level."""
        filled = {}
        for name, span in self._spans.items():
            gaps = self.rows.lay(self.rows.pick(self.rows.table.labels(name)[0]) < 0) > 0
            if gaps.any():
                likeliest = (parameters["probabilities"][:, span].T @ probabilities[:, gaps]).argmax(axis=0)
                filled[name] = np.full(self.rows.width, None, object)
                filled[name][gaps] = np.array(self.levels[name], object)[likeliest]
        return filled

    def unseen(self) -> Array | None:
        if not self.notes:
            return None
        present = [
            self.rows.lay(self.rows.pick(self.rows.table.labels(name)[0]) >= 0) for name in self.levels
        ]
        return ((self._codes == self._absent) * np.array(present)).sum(axis=0)
