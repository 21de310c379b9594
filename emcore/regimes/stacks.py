"""The regimes of several runs side by side, on rows that are one chunk."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np

from emcore.arrays import Array, Parameters
from emcore.data.rows import Rows
from emcore.kernels.stacks import step_chains, step_mixtures
from emcore.parameters.groups import Groups
from emcore.parameters.held import Held


class RegimeStack(Protocol):
    calls_for_each: ClassVar[int] = 0
    """A step's Python for each run, in units of the search's `CALL_SECONDS`."""

    def step(self, densities: Array, update: bool) -> Array:
        """In place, turn all runs' log-densities (components × slots) into responsibilities, and return each
        run's log-likelihood. With `update`, also take the regimes' M-step."""

    def parameters(self) -> Sequence[Parameters]:
        """Each run's."""


@dataclass(frozen=True)
class MixtureStack(RegimeStack):
    rows: Rows
    groups: Groups
    weights: Array
    held: Mapping[str, Held]

    def step(self, densities: Array, update: bool) -> Array:
        heights = step_mixtures(densities, self.groups.bounds, self.rows.regime_weights, self.weights, update)
        if update and self.held:
            self.weights[:] = self.held["weights"].imposed(self.weights)
        return heights

    def parameters(self) -> list[Parameters]:
        return [{"weights": self.weights[span].copy()} for span in self.groups.spans]


class MarkovStack(RegimeStack):
    def __init__(
        self, rows: Rows, groups: Groups, runs: Sequence[Parameters], held: Mapping[str, Held]
    ) -> None:
        assert rows.opens is not None
        self._groups, self._marks = groups, (rows.lay(~rows.opens), rows.lay(rows.opens), rows.regime_weights)
        self._initial = np.concatenate([own["initial"] for own in runs])
        self._transitions = np.concatenate([own["transition"].ravel() for own in runs])
        self._held = held

    def step(self, densities: Array, update: bool) -> Array:
        values = {"initial": self._initial, "transition": self._transitions}
        heights = step_chains(densities, self._groups.bounds, *self._marks, *values.values(), update)
        for name, own in self._held.items() if update else ():
            values[name][:] = own.imposed(values[name])
        return heights

    def parameters(self) -> list[Parameters]:
        runs, first = [], 0
        for span in self._groups.spans:
            size = span.stop - span.start
            transition = self._transitions[first : first + size**2].reshape(size, size)
            runs.append({"initial": self._initial[span].copy(), "transition": transition.copy()})
            first += size**2
        return runs
