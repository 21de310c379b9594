"""All the rows of a Dask frame, as one design sees them: totals over them, and subsamples of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from hashlib import sha256
from typing import Any

import cloudpickle
import numpy as np

from emcore.arrays import Array, Statistics, added
from emcore.cluster.claims import Spans
from emcore.cluster.excerpt import Excerpt
from emcore.cluster.partition import Partition, Schema
from emcore.cluster.partitions import Partitions
from emcore.data.rows import UNKNOWN, Rows
from emcore.data.series import Series
from emcore.data.table import Table
from emcore.data.whole import Census
from emcore.model.arrangement import arranged
from emcore.model.design import Design
from emcore.options import Options
from emcore.regimes.chain import AROUND_A_LABEL, STRETCH
from emcore.regimes.subjects import FEWEST_SUBJECTS

_WORST_SHARE, _WORST_STRETCHES = 0.05, 2


@dataclass(frozen=True)
class Recipe:
    """How the table of a partition, or of an excerpt, becomes `Rows`."""

    design: Design
    options: Options
    weight_factor: float = 1.0
    gappy: frozenset[str] | None = None
    changes: tuple[Callable[[Rows], Rows], ...] = ()

    def rows(self, table: Table) -> Rows:
        return self.finished(arranged(table, self.design, self.options.sequence, self.options.time)[0])

    def excerpt_rows(self, excerpt: Excerpt, schema: Schema) -> Rows:
        table = excerpt.table(schema)
        series = excerpt.series() if self.design.ordered else Series.of(table, None)
        return self.finished(self.design.rows(table, series))

    def finished(self, rows: Rows) -> Rows:
        if self.options.weights is not None:
            rows = replace(rows, row_weights=rows.numbers(self.options.weights) * self.weight_factor)
        return reduce(lambda own, change: change(own), self.changes, replace(rows, gappy=self.gappy))

    @property
    def stretch(self) -> int:
        """The rows that are drawn together. With lags, each draw brings the rows before it too."""
        return STRETCH if self.design.chain else max(self.design.presample, 1)


@dataclass(frozen=True)
class _Draw:
    """Each partition's part in a subsample."""

    recipe: bytes
    seed: int
    share: float  # of the spans
    length: int  # of a span, or the most that is taken of a panel's series
    presample: int
    worst: int
    row_terms: Callable[[Partition], Array] | None

    def __call__(self, partition: Partition) -> Excerpt:
        rows, rng = partition.rows(self.recipe), np.random.default_rng([self.seed, partition.place.number])
        spans = (
            Spans.of_series(rows, self.length, rng) if rows.grouped else Spans.of_length(rows, self.length)
        )
        counted = rows.weights[rows.slots] > 0
        claims = [spans.drawn(counted, self.share, rng)]
        if rows.known is not None:
            short = Spans.of_length(rows, min(self.length, len(AROUND_A_LABEL)))
            claims.append((spans if rows.grouped else short).labelled(rows.known, counted))
        if self.row_terms is not None:
            terms = self.row_terms(partition)
            unlabelled = terms if rows.known is None else np.where(rows.known == UNKNOWN, terms, np.inf)
            claims.append(spans.worst(unlabelled, self.worst))
        return Excerpt.of(partition, rows, claims, self.presample)


def _applied(
    function: Callable[[Any], Any], recipe: bytes, subject: bytes | None, partition: Partition
) -> Any:
    return function(partition.rows(recipe) if subject is None else partition.subject(recipe, subject))


@dataclass(frozen=True, eq=False)
class FrameRows:
    """The `Whole` of a Dask frame."""

    partitions: Partitions
    recipe: Recipe
    census: Census
    smallest: Excerpt  # with a row that counts

    @cached_property
    def checksum(self) -> str:
        return sha256(repr(self.partitions.places).encode()).hexdigest()

    @cached_property
    def few_rows(self) -> Rows:
        return self.recipe.excerpt_rows(self.smallest, self.partitions.schema)

    @cached_property
    def _pickled_recipe(self) -> bytes:
        return cloudpickle.dumps(self.recipe)

    def _on_partitions(self, function: Callable[[Any], Any], subject: Any) -> Callable[[Partition], Any]:
        pickled = None if subject is None else cloudpickle.dumps(subject)
        return partial(_applied, function, self._pickled_recipe, pickled)

    def total(self, function: Callable[[Any], Statistics], subject: Any = None) -> Statistics:
        return self.partitions.reduce(self._on_partitions(function, subject), partial(reduce, added))

    def changed(self, change: Callable[[Rows], Rows]) -> "FrameRows":
        return replace(self, recipe=replace(self.recipe, changes=(*self.recipe.changes, change)))

    def subsample(
        self, size: int, rng: np.random.Generator, subject: Any, row_terms: Callable[[Any], Array] | None
    ) -> Rows:
        """The spans that fit worst compete across the partitions, since a rare group may lie in one."""
        recipe, census, grouped = self.recipe, self.census, self.recipe.design.grouped
        length, available = recipe.stretch, census.effective
        if grouped:
            length = -(-size // min(census.effective_units, FEWEST_SUBJECTS))
            available = min(available, census.effective_units * length)
        share, is_chain = min(size / available, 1.0), recipe.design.chain and not grouped
        spans = share * (census.effective_units if grouped else census.effective / length)
        draw = _Draw(
            *(self._pickled_recipe, int(rng.integers(2**63)), share, length, recipe.design.presample),
            _WORST_STRETCHES if is_chain else int(_WORST_SHARE * spans),
            None if row_terms is None else self._on_partitions(row_terms, subject),
        )
        excerpt = Excerpt.merged([self.partitions.reduce(draw, Excerpt.merged)])
        excerpt = excerpt.under(excerpt.claims[excerpt.claims["reason"] != "first"])
        rows = replace(recipe, gappy=None).excerpt_rows(excerpt, self.partitions.schema)
        if row_terms is None or is_chain:
            return rows.subset(np.arange(rows.count))
        is_worst = np.isin(rows.pick(excerpt.places["position"].to_numpy()), excerpt.positions_for("worst"))
        return rows.subset(np.arange(rows.count), np.where(is_worst, share, 1.0))
