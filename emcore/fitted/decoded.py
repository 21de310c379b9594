"""New rows, bound to a fitted model: from its regime's `Decoding` to the fields of the predictions."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from emcore import threads
from emcore.arrays import Array, Parameters
from emcore.data.rows import Chunk, Rows
from emcore.data.slots import new_slots
from emcore.data.table import Table
from emcore.fitted.continuation import Continuation
from emcore.fitted.state import series_ends
from emcore.model.design import Design
from emcore.model.model import Model
from emcore.notes import Note
from emcore.parameters.groups import sharing_caches
from emcore.regimes.decoding import Decoding, Entries


@dataclass(eq=False)
class Decoded:
    """The rows have passed every check. Nothing is worked out until it is asked for."""

    result: Mapping[str, Any]
    design: Design
    by_state: Callable[[Array], Array]  # from the probabilities of the regime's states to those of the law's
    table: Table  # the new rows, with an empty column for each one that is left out
    absent: list[str]  # those columns
    count: int  # of the rows that want an answer, which come first
    joined: Continuation
    moved_on: Callable[
        [list[dict[str, Any]]], dict[str, Any]
    ]  # the state, once series have reached these ends
    model: Model
    parameters: Parameters
    prepared: Any  # by the emission
    entries: Entries
    kept: dict[str, Any]  # copies of the columns that ride along
    notes: list[Note]

    @property
    def rows(self) -> Rows:
        return self.model.rows

    def with_values(self, stack: Array, count: int) -> "Decoded | None":
        """The same for other complete rows, outcomes × rows and padded. None if the family cannot.

        Nothing may have been asked of this one.
        """
        model, rows = self.model, self.rows
        values = stack if rows.opens is None else rows.lay(stack, out=new_slots(len(stack), rows.width))
        if (emission := model.emission.with_values(values)) is None:
            return None
        return sharing_caches(self, model=sharing_caches(model, emission=emission), count=count)

    # By row, in the order of time.

    @threads.cached
    def decoding(self) -> Decoding:
        model, prepared, counted = self.model, self.prepared, self.rows.counted

        def log_density(chunk: Chunk, out: Array) -> None:
            model.emission.log_density(prepared, chunk, out)
            if counted is not None:
                out[:, counted[chunk.span] == 0] = 0.0

        return model.regime.decode(self.parameters, model.components, log_density, self.entries)

    @threads.cached
    def priors(self) -> Array:
        """The probabilities of the law's states, given the rows before."""
        return self.by_state(self.decoding.priors())

    def row_terms(self) -> Array:
        """With the charge for levels that the fit never saw."""
        terms, unseen = self.decoding.row_terms(), self.model.emission.unseen()
        if unseen is None:
            return terms
        return terms + self.rows.by_row(unseen) * np.log(0.5 / max(self.result["observations"], 1))

    # The fields, in the table's order. The caller may write to them, so none shares what another needs.

    def _placed(self, by_row: Array, unanswered: Array | None = None) -> Array:
        return self.rows.in_table_order(by_row, unanswered)[..., : self.count]

    def _by_component(self, by_state: Array) -> Array:
        return (
            self.model.states.by_component(by_state) if by_state.size else by_state[: self.model.components]
        )

    @property
    def _blind(self) -> Array | None:
        """A chain stands in for the predictors of its switching. Without them a mixture has no answer."""
        return None if self.design.chain else self.rows.lacking(self.design.gating)

    @threads.cached
    def _likeliest(self) -> tuple[Array, Array | None]:
        components = self._placed(self.decoding.path(), self._blind)
        if not (labels := self.result.get("labels")):
            return components, None
        names = [*labels, *[None] * (1 + self.model.components - len(labels))]
        return components, np.array(names, object)[components]

    def component(self) -> Array:
        return self._likeliest[0]

    def label(self) -> Array | None:
        return self._likeliest[1] if self.result.get("labels") else None

    def probabilities(self) -> Array:
        posterior = self._by_component(self.decoding.posterior())
        return self._placed(posterior.copy() if self._gaps else posterior, self._blind).T

    def filtered(self) -> Array | None:
        if (filtered := self.decoding.filtered()) is None:
            return None
        return self._placed(self._by_component(filtered).copy()).T

    def log_likelihood(self) -> Array:
        return self._placed(self.row_terms(), self.rows.skipped)

    def expected(self) -> dict[str, Array]:
        if not self.design.targets or (means := self.model.emission.means(self.parameters)) is None:
            return {}
        mixed = np.einsum("kn,ktn->tn", self.priors, self.rows.by_row(means))
        placed = self._placed(mixed, self.rows.lacking(self.design.inputs))
        return dict(zip(self.design.targets, placed, strict=True))

    @threads.cached
    def _gaps(self) -> dict[str, Array]:
        """For each outcome that lacks some cells, which. A target that was left out is not imputed."""
        table, needs = self.table, self.design.needs
        numbers = () if table.has_whole(needs.numbers) else needs.numbers
        gaps = {name: table.missing(name) for name in numbers}
        gaps |= {name: table.labels(name)[0] < 0 for name in needs.labels}
        unasked = self.absent if needs.has_targets else ()
        return {
            name: own for name, own in gaps.items() if own is not None and own.any() and name not in unasked
        }

    def imputed(self) -> dict[str, Array]:
        if not self._gaps:
            return {}
        rows, posterior = self.rows, self.decoding.posterior()
        by_slot = rows.lay(posterior, out=np.empty((len(posterior), rows.width)))
        guesses, unknown = (
            self.model.emission.imputed(self.parameters, by_slot),
            rows.lacking(self.design.inputs),
        )
        return {
            name: self._filled(name, self._placed(rows.by_row(own), unknown))
            for name, own in guesses.items()
            if name in self._gaps
        }

    def _filled(self, name: str, guesses: Array) -> Array:
        if guesses.dtype != object:
            return np.where(self._gaps[name], guesses, self.table.numbers(name))
        codes, levels = self.table.labels(name)
        return np.where(self._gaps[name], guesses, np.array([*levels, None], object)[codes])

    def state(self) -> dict[str, Any] | None:
        if not self.design.ordered:
            return None
        rows, filtered = self.rows, self.decoding.filtered()
        last = None if filtered is None or not rows.count else filtered[:, rows.lasts]
        return self.moved_on(series_ends(self.design, rows, last, self.joined.unlisted))
