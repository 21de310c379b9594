"""One number of states on one set of signals: its units, its constraints, and the way back to a result."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from emcore.statespace.canonical import choose_pivots, in_echelon_form
from emcore.statespace.constraints import Constraints
from emcore.statespace.identification import Identification
from emcore.statespace.newton import state_spread, whitener
from emcore.statespace.smoother import Signals, Smoother
from emcore.statespace.system import System
from emcore.statespace.units import Units


@dataclass(frozen=True, eq=False)
class Candidate:
    """`fixed` and `init` are in the data's units, with NaN for what they leave out."""

    raw: Signals
    fixed: System
    init: System | None
    spherical: bool

    @property
    def states(self) -> int:
        return self.fixed.states

    @cached_property
    def _given(self) -> System:
        return self.fixed if self.init is None else self.init.under(self.fixed)

    @cached_property
    def units(self) -> Units:
        return Units.of(self.raw, self._given, self.spherical)

    @cached_property
    def given(self) -> System:
        """What a start must have, in standard units."""
        return self.units.standard(self._given)

    @cached_property
    def constraints(self) -> Constraints:
        return Constraints(self.units.standard(self.fixed), self.spherical)

    @cached_property
    def identification(self) -> Identification:
        return Identification(self.constraints)

    def smoother(self) -> Smoother:
        """Its tables are large, so a candidate does not keep one. Its likelihoods are in the data's units."""
        signals, full = self.units.signals(self.raw), self.fixed.noise.ndim == 2
        return Smoother(signals, self.states, full, self.units.log_jacobian(self.raw))

    def balanced(self, system: System, smoother: Smoother) -> System:
        """If the basis is free, with a state of mean 0 and covariance I, where rounding does least harm."""
        if not self.identification.is_basis_free or (statistics := smoother.expect(system)[0]) is None:
            return system
        mean, covariance = state_spread(statistics)
        basis = whitener(covariance + 1e-6 * np.diag(np.diag(covariance)))
        shift = -basis @ mean * self.identification.is_shift_free
        moved = self.constraints.imposed(system.in_basis(basis, shift))
        return moved if smoother.filter(moved) > smoother.filter(system) - 1e-7 else system

    def in_data_units(self, system: System) -> System:
        return self.units.original(system).under(self.fixed)

    def canonical(self, system: System, smoother: Smoother) -> Callable[[System], System] | None:
        """What takes this system, and those near it, to the canonical basis in the data's units.

        None if the basis is not free, or if some state is too hidden from the outputs for that form.
        """
        statistics, log_likelihood = smoother.expect(system)
        if not self.identification.is_basis_free or statistics is None:
            return None
        spreads = np.nanstd(smoother.signals.outputs, axis=0) + 1e-12
        pivots = choose_pivots(system, state_spread(statistics)[1], spreads)
        shifted = self.identification.is_shift_free

        def convert(own: System) -> System:
            return in_echelon_form(self.units.original(own), pivots, shifted).under(self.fixed)

        try:
            back = replace(self.units, state_scales=np.ones(self.states)).standard(convert(system))
        except np.linalg.LinAlgError:
            return None
        return (
            convert
            if abs(smoother.filter(back) - log_likelihood) < 1e-3 + 1e-10 * abs(log_likelihood)
            else None
        )
