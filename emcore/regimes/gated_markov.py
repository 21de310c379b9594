"""Chains with time-varying transitions: a row's predictors govern the step into that row."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from emcore.arrays import Array, Parameters
from emcore.data.rows import Chunk, Rows
from emcore.parameters.coordinates import Coordinates, Free, Simplex
from emcore.parameters.given import Given
from emcore.regimes.base import lifted
from emcore.regimes.forward_backward import Lattice
from emcore.regimes.logit import Logit, rebased
from emcore.regimes.markov import Chain, Counts


@dataclass(frozen=True, eq=False)
class GatedMarkov(Chain):
    logit: Logit

    def on(self, rows: Rows) -> Self:
        return replace(self, rows=rows, logit=self.logit.on(rows))

    def cost(self, components: int) -> float:
        return super().cost(components) + components * self.logit.cost(components)

    def transition(self, parameters: Parameters, chunk: Chunk) -> Array:
        return self.logit.probabilities(parameters["gating"], chunk, logs=False)

    def _steps(self, lattice: Lattice, transition: Array) -> Array:
        steps = transition * lattice.evidence
        steps *= lattice.filtered[:, None, : lattice.chunk.size]
        return steps

    def maximize(self, statistics: Counts, parameters: Parameters) -> Parameters:
        gating = self.logit.improved(parameters["gating"], statistics.steps)
        return {"initial": self._better_initial(statistics, parameters), "gating": gating}

    def start(self, responsibilities: Array) -> Parameters:
        components = len(responsibilities)
        gating = self.logit.constant(self._first_transition(responsibilities))
        return {"initial": np.full(components, 1 / components), "gating": gating}

    def revived(self, statistics: Counts, parameters: Parameters) -> Parameters | None:
        initial = lifted(parameters["initial"], self._better_initial(statistics, parameters))
        return None if initial is None else {"initial": initial}

    def coordinates(self, components: int) -> dict[str, Coordinates]:
        gating = Free.where(self.logit.free_entries(components, components))
        return {"initial": Simplex((components,), (components,)), "gating": gating}

    def gradients(self, statistics: Counts, parameters: Parameters) -> Parameters:
        return {
            "initial": statistics.first,
            "gating": self.logit.gradient(parameters["gating"], statistics.steps),
        }

    def reordered(self, parameters: Parameters, order: Array) -> Parameters:
        return {
            "initial": parameters["initial"][order],
            "gating": rebased(parameters["gating"][order[:, None], order]),
        }

    def stand_ins(self) -> dict[str, float]:
        return dict(zip(self.logit.matrix.names, self.logit.matrix.centres.tolist(), strict=True))

    def describe(self, parameters: Parameters) -> dict[str, Any]:
        return {
            "initial": parameters["initial"].tolist(),
            "gating": self.logit.describe(parameters["gating"]),
        }

    def parse(self, given: Given, components: int) -> Parameters:
        gating = self.logit.parse(given["gating"].items(components), components)
        return {"initial": given["initial"].probabilities(components), "gating": gating}
