"""A chain that starts from its own stationary distribution π, which the M-step must then allow for."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from emcore.arrays import Array, Parameters
from emcore.kernels.stationary import effective_counts, improve_transition, stationary
from emcore.parameters.coordinates import Coordinates, Simplex
from emcore.parameters.given import Given
from emcore.regimes.markov import Counts, Markov


@dataclass(frozen=True, eq=False)
class StationaryMarkov(Markov):
    """Its only parameter is `transition`."""

    def initial(self, parameters: Parameters) -> Array:
        return stationary(parameters["transition"])

    def completed(self, parameters: Parameters) -> Parameters:
        return parameters | {"initial": self.initial(parameters)}

    def maximize(self, statistics: Counts, parameters: Parameters) -> Parameters:
        return {
            "transition": improve_transition(
                self._counted(statistics), statistics.first, parameters["transition"]
            )
        }

    def start(self, responsibilities: Array) -> Parameters:
        return {"transition": self._first_transition(responsibilities)}

    def coordinates(self, components: int) -> dict[str, Coordinates]:
        return {"transition": Simplex((components, components), (components,), self.impossible)}

    def gradients(self, statistics: Counts, parameters: Parameters) -> Parameters:
        return {
            "transition": effective_counts(
                self._counted(statistics), statistics.first, parameters["transition"]
            )
        }

    def reordered(self, parameters: Parameters, order: Array) -> Parameters:
        return {"transition": np.ascontiguousarray(parameters["transition"][order[:, None], order])}

    def describe(self, parameters: Parameters) -> dict[str, Any]:
        return super().describe(parameters if "initial" in parameters else self.completed(parameters))

    def parse(self, given: Given, components: int) -> Parameters:
        return {"transition": given["transition"].probabilities(components, components)}
