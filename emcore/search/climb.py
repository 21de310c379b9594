"""A model as the driver's problem, with the ways off a saddle."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from emcore.arrays import Array, Parameters
from emcore.driver.em import Problem
from emcore.model.model import Expectations, Model
from emcore.search.moves import Moves

_ALIKE = 0.02
_PATIENCE = 25


@dataclass(frozen=True)
class ModelProblem(Problem):
    model: Model

    def expect(self, parameters: Parameters) -> tuple[Expectations, float]:
        return self.model.expect(parameters)

    def maximize(self, statistics: Expectations, parameters: Parameters) -> Parameters:
        return self.model.maximize(statistics, parameters)

    def pack(self, parameters: Parameters) -> Array:
        return self.model.blocks.pack(parameters)

    def unpack(self, vector: Array) -> Parameters:
        return self.model.blocks.unpack(vector)

    def score(self, statistics: Expectations, parameters: Parameters, vector: Array) -> Array:
        return self.model.blocks.score(vector, self.model.gradients(statistics, parameters))

    def slack(self, statistics: Expectations, parameters: Parameters) -> float:
        return self.model.slack(statistics, parameters)

    def retries(self, statistics: Expectations, parameters: Parameters) -> Iterator[Parameters]:
        return self.model.retries(statistics, parameters)

    def rounding(self, parameters: Parameters, log_likelihood: float) -> float:
        by_row = self.model.emission.rounding(parameters)
        return 1e-12 * abs(log_likelihood) + by_row * self.model.rows.observations

    def escapes(
        self, statistics: Expectations, parameters: Parameters, log_likelihood: float
    ) -> Iterator[Parameters]:
        if revived := self.model.regime.revived(statistics.regime, parameters):
            yield self._overtaking(parameters | revived, log_likelihood)
        if twins := self._twins(parameters):
            moves = Moves(self.model, parameters)
            for cut in range(2):
                yield self._overtaking(moves.parted(twins, cut), log_likelihood)

    def _twins(self, parameters: Parameters) -> tuple[int, int] | None:
        """Two components so alike that EM barely tells them apart."""
        components = self.model.components
        own = self.model.emission_part(parameters, np.arange(components)).values()
        lines = np.concatenate([value.reshape(components, -1) for value in own], axis=1)
        for k in range(1, components):
            gaps = np.abs(lines[:k] - lines[k]).max(axis=1)
            if gaps.min() < _ALIKE:
                return int(gaps.argmin()), k
        return None

    def _overtaking(self, parameters: Parameters, rival: float) -> Parameters:
        """After a few plain steps, or as soon as they pass the rival."""
        for _ in range(_PATIENCE):
            statistics, log_likelihood = self.expect(parameters)
            if not log_likelihood <= rival + 1e-3:
                break
            parameters = self.maximize(statistics, parameters)
        return parameters
