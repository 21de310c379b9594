"""Mixtures: each row chooses its component alone."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from emcore import threads
from emcore.arrays import Array, Parameters, summed
from emcore.data.rows import Chunk, Rows
from emcore.kernels.mixture import normalise, proportions
from emcore.kernels.scratch import scratch
from emcore.parameters.coordinates import Coordinates, Simplex
from emcore.parameters.given import Given
from emcore.regimes.base import Inference, LogDensity, Regime, Visit


@dataclass(frozen=True, eq=False)
class Mixture(Regime):
    """A chunk goes through densities, posteriors and statistics while it is in cache: no N×K array exists."""

    def on(self, rows: Rows) -> Self:
        return replace(self, rows=rows)

    @property
    def is_plain_mixture(self) -> bool:
        return True

    def cost(self, components: int) -> float:
        return 0.6 * components

    def infer(
        self, parameters: Parameters, components: int, log_density: LogDensity, visit: Visit
    ) -> Inference:
        priors, weights = parameters["weights"], self.rows.weights

        def one(chunk: Chunk) -> tuple[float, Array, Any]:
            scores, row_terms = scratch(components, chunk.size)
            log_density(chunk, scores)
            return *normalise(scores, priors, weights, chunk.start, row_terms), visit(
                chunk, scores, row_terms
            )

        terms, masses, visits = zip(*threads.each(one, self.rows.chunks), strict=True)
        return Inference(sum(terms), summed(masses), list(visits))

    def priors(self, parameters: Parameters) -> Array:
        return parameters["weights"][:, None]

    def maximize(self, statistics: Array, parameters: Parameters) -> Parameters:
        return {"weights": proportions(statistics[None], parameters["weights"][None])[0]}

    def start(self, responsibilities: Array) -> Parameters:
        masses = responsibilities.sum(axis=1) + 1e-3
        return {"weights": masses / masses.sum()}

    def coordinates(self, components: int) -> dict[str, Coordinates]:
        return {"weights": Simplex((components,), (components,))}

    def gradients(self, statistics: Array, parameters: Parameters) -> Parameters:
        return {"weights": statistics}

    def reordered(self, parameters: Parameters, order: Array) -> Parameters:
        return {"weights": parameters["weights"][order]}

    def describe(self, parameters: Parameters) -> dict[str, Any]:
        return {"weights": parameters["weights"].tolist()}

    def parse(self, given: Given, components: int) -> Parameters:
        return {"weights": np.maximum(given["weights"].probabilities(components), 1e-300)}
