"""Quick trials of what splitting or merging a fit's components would do. They tell when to stop searching."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from emcore.arrays import Array, Parameters
from emcore.covariance.collapse import Health
from emcore.model.model import Model
from emcore.search import policy
from emcore.search.moves import Moves
from emcore.search.optima import Optimum
from emcore.search.starts import Start

_STEPS = 3


def _stepped(model: Model, start: Start) -> Parameters:
    assert start.near is not None
    parameters = model.start(start.responsibilities, start.near)
    for _ in range(_STEPS):
        parameters = model.maximize(model.expect(parameters)[0], parameters)
    return parameters


@dataclass(frozen=True)
class Trials:
    model: Model
    fit: Optimum

    @cached_property
    def moves(self) -> Moves:
        return Moves(self.model, self.fit.run.parameters, self.fit.standing.health >= Health.HEAPED)

    @cached_property
    def _gains(self) -> Array:
        """cuts × components: what each component's rows gain when all are split at once."""
        model, moves = self.model.unfixed, self.moves
        if model.states.depth:  # twice the components would have far too many histories
            return self.fit.standing.sizes[None]
        doubled, gains = replace(model, components=2 * model.components), []
        for cut in range(min(2, len(model.emission.features()))):
            row_terms = doubled.row_terms(_stepped(doubled, moves.halved(cut)))
            gains.append(moves.responsibilities @ np.nan_to_num(row_terms - moves.row_terms))
        return np.array(gains)

    @property
    def split_gains(self) -> Array:
        return self._gains.max(axis=0)

    @property
    def wanted_splits(self) -> list[tuple[int, int]]:
        """(component, cut), the best first. With any, the fit is a poor optimum or has too few components."""
        beyond_chance = self.split_gains - 2 * self.model.free_for_each - 0.03 * self.fit.standing.sizes
        order = np.argsort(-beyond_chance, kind="stable")[: np.count_nonzero(beyond_chance > 0)]
        return list(zip(order.tolist(), self._gains.argmax(axis=0)[order].tolist(), strict=True))

    def _merge_loss(self, pair: tuple[int, int]) -> float:
        smaller = replace(self.model, components=self.model.components - 1)
        return self.fit.run.log_likelihood - smaller.expect(_stepped(smaller, self.moves.merged(pair)))[1]

    @cached_property
    def is_conclusive(self) -> bool:
        """Whether each component holds one group of rows and all of it, so that no move can gain."""
        model, standing = self.model, self.fit.standing
        if model.rows.levels or model.has_fixed:  # its components may be in the wrong places
            return False
        if model.emission.subcomponents > 1 or model.states.depth:  # the trials see only components
            return False
        if model.emission.has_heap:  # no trial split would set it apart
            return False
        rows_for_each_parameter = model.rows.effective_units / max(model.blocks.free, 1)
        if not (self.fit.run.converged and standing.sound) or standing.sizes.min() < 2 * min(
            model.free_for_each, 10
        ):
            return False
        if standing.clarity > 0.97 and rows_for_each_parameter > 4:
            return not self.wanted_splits
        # With few rows, chance makes optima that differ by less than a split or a merge.
        if standing.clarity < 0.65 or rows_for_each_parameter < policy.PLENTY_OF_ROWS or self.wanted_splits:
            return False
        bar = 2 * max(self.split_gains.max(), 0) + 2 * model.free_for_each
        return all(self._merge_loss(pair) > bar for pair in self.moves.pairs[:2])
