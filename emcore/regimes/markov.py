"""Hidden Markov chains: what all kinds share, and the plain one with constant transitions."""

from abc import abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from emcore import threads
from emcore.arrays import Array, Parameters, summed
from emcore.data.rows import Chunk, Rows
from emcore.kernels.mixture import proportions
from emcore.kernels.products import cross
from emcore.kernels.simd import LANES
from emcore.kernels.viterbi import viterbi
from emcore.parameters.coordinates import Coordinates, Simplex
from emcore.parameters.given import Given
from emcore.regimes.base import Inference, LogDensity, Regime, Visit, lifted
from emcore.regimes.forward_backward import Lattice, forward_backward, forward_backward_exactly


def _padded_logs(probabilities: Array) -> Array:
    *leading, components = probabilities.shape
    padded = np.zeros((*leading, -(-components // LANES) * LANES))
    padded[..., :components] = np.log(probabilities)
    return padded


class Counts(NamedTuple):
    first: Array  # the expected number of series that start in each state
    steps: Any  # for each chunk, the expected transitions


@dataclass(frozen=True, eq=False)
class Chain(Regime):
    lattices: list[Lattice] = field(default_factory=list, init=False, repr=False)
    """Those of the last `infer`, kept so that the next need not allocate."""

    def on(self, rows: Rows) -> Self:
        return replace(self, rows=rows)

    def cost(self, components: int) -> float:
        return 2 * components + 0.1 * components**2

    @abstractmethod
    def transition(self, parameters: Parameters, chunk: Chunk) -> Array:
        """K×K, or K×K×slots for the step into each row."""

    def initial(self, parameters: Parameters) -> Array:
        return parameters["initial"]

    @abstractmethod
    def _steps(self, lattice: Lattice, transition: Array) -> Array: ...

    def infer(
        self, parameters: Parameters, components: int, log_density: LogDensity, visit: Visit
    ) -> Inference:
        return self.infer_from(self.initial(parameters), parameters, log_density, visit)

    def infer_from(
        self, initial: Array, parameters: Parameters, log_density: LogDensity, visit: Visit
    ) -> Inference:
        if not self.lattices or len(self.lattices[0].posterior) != len(initial):
            self.lattices[:] = Lattice.for_rows(self.rows, len(initial))
        return self._infer(initial, parameters, log_density, visit)

    def _infer(
        self, initial: Array, parameters: Parameters, log_density: LogDensity, visit: Visit
    ) -> Inference:
        weights = self.rows.weights

        def finish(lattice: Lattice, transition: Array) -> tuple[float, Array, Array, Any]:
            term, first = lattice.smooth(weights)
            visited = visit(lattice.chunk, lattice.posterior, lattice.row_terms)
            return term, first, self._steps(lattice, transition), visited

        parts = forward_backward(
            self.lattices, log_density, lambda c: self.transition(parameters, c), initial, finish
        )
        terms, firsts, steps, visits = zip(*parts, strict=True)
        return Inference(sum(terms), Counts(summed(firsts), steps), list(visits))

    def priors(self, parameters: Parameters) -> Array:
        """At the first row of a series they are `initial`."""

        def predicted(lattice: Lattice) -> Array:
            before, transition = lattice.filtered[:, :-LANES], self.transition(parameters, lattice.chunk)
            stepped = (
                transition.T @ before if transition.ndim == 2 else np.einsum("in,ijn->jn", before, transition)
            )
            return np.where(lattice.links > 0, stepped, self.initial(parameters)[:, None])

        return np.concatenate([predicted(lattice) for lattice in self.lattices], axis=1)

    def likeliest_path(self, initial: Array, parameters: Parameters, densities: Array) -> Array:
        """Viterbi's, for log-densities by slot; an entry for each row."""
        assert self.rows.opens is not None
        steps = [self.transition(parameters, chunk) for chunk in self.rows.chunks]
        by_slot = steps[0][None] if steps[0].ndim == 2 else np.concatenate(steps, axis=2).transpose(2, 0, 1)
        return viterbi(
            densities,
            _padded_logs(by_slot),
            _padded_logs(initial),
            np.asarray(self.rows.slots),
            self.rows.opens,
        )

    def filtered(self) -> Array:
        """From the last `infer`, components × slots."""
        return np.concatenate([lattice.filtered[:, LANES:] for lattice in self.lattices], axis=1)

    def _first_transition(self, responsibilities: Array) -> Array:
        """How often labels follow each other, drawn towards staying and away from 0."""
        components = len(responsibilities)
        in_time = responsibilities[:, self.rows.slots]
        counts = in_time[:, :-1] @ in_time[:, 1:].T + 1e-3
        return (
            0.78 * counts / counts.sum(axis=1, keepdims=True) + 0.2 * np.eye(components) + 0.02 / components
        )

    def _better_initial(self, statistics: Counts, parameters: Parameters) -> Array:
        return proportions(statistics.first[None], parameters["initial"][None])[0]


@dataclass(frozen=True, eq=False)
class Markov(Chain):
    impossible: Array | None = None
    """K×K: the steps that the user's `init` gave a probability of exactly 0, where it stays."""

    def started_at(self, init: Parameters) -> Self:
        return replace(self, impossible=init["transition"] == 0)

    def transition(self, parameters: Parameters, chunk: Chunk) -> Array:
        return parameters["transition"]

    def _steps(self, lattice: Lattice, transition: Array) -> Array:
        return transition * cross(lattice.filtered, lattice.evidence, 0, lattice.chunk.size)

    def _infer(
        self, initial: Array, parameters: Parameters, log_density: LogDensity, visit: Visit
    ) -> Inference:
        """Only a user's `init` can make a step impossible, and EM then keeps it so."""
        if parameters["transition"].all():
            return super()._infer(initial, parameters, log_density, visit)
        first, steps = forward_backward_exactly(
            self.rows, self.lattices, log_density, parameters["transition"], initial
        )
        visits = threads.each(lambda own: visit(own.chunk, own.posterior, own.row_terms), self.lattices)
        log_likelihood = sum(
            float(own.row_terms @ self.rows.weights[own.chunk.span]) for own in self.lattices
        )
        return Inference(log_likelihood, Counts(first, [steps]), visits)

    def _counted(self, statistics: Counts) -> Array:
        return summed(statistics.steps)

    def maximize(self, statistics: Counts, parameters: Parameters) -> Parameters:
        transition = proportions(self._counted(statistics), parameters["transition"])
        return {"initial": self._better_initial(statistics, parameters), "transition": transition}

    def start(self, responsibilities: Array) -> Parameters:
        components = len(responsibilities)
        return {
            "initial": np.full(components, 1 / components),
            "transition": self._first_transition(responsibilities),
        }

    def revived(self, statistics: Counts, parameters: Parameters) -> Parameters | None:
        following = self.maximize(statistics, parameters)
        raised = {name: lifted(parameters[name], value) for name, value in following.items()}
        return {name: value for name, value in raised.items() if value is not None} or None

    def coordinates(self, components: int) -> dict[str, Coordinates]:
        groups = (components,)
        return {
            "initial": Simplex(groups, groups),
            "transition": Simplex((components, components), groups, self.impossible),
        }

    def gradients(self, statistics: Counts, parameters: Parameters) -> Parameters:
        return {"initial": statistics.first, "transition": self._counted(statistics)}

    def reordered(self, parameters: Parameters, order: Array) -> Parameters:
        transition = np.ascontiguousarray(parameters["transition"][order[:, None], order])
        return {"initial": self.initial(parameters)[order], "transition": transition}

    def describe(self, parameters: Parameters) -> dict[str, Any]:
        return {"initial": parameters["initial"].tolist(), "transition": parameters["transition"].tolist()}

    def parse(self, given: Given, components: int) -> Parameters:
        transition = given["transition"].probabilities(components, components)
        return {"initial": given["initial"].probabilities(components), "transition": transition}
