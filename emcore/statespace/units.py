"""The standard units in which a fit works, so that nothing in it depends on those of the columns."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from emcore.arrays import Array
from emcore.statespace.smoother import Signals
from emcore.statespace.system import System


def _size(values: Array) -> float:
    """The root mean square, without overflow or underflow."""
    peak = float(np.abs(values).max(initial=0))
    return peak and peak * float(np.sqrt(np.mean((values / peak) ** 2)))


def _step_size(column: Array) -> float:
    """Of the changes from one value to the next, which unlike the spread does not grow with a trend."""
    return _size(np.diff(column[~np.isnan(column)])) or 1.0


def _state_scales(given: System, outputs: Array) -> Array:
    """A given loading or variance ties a state to the data's units. Other states follow those."""
    loadings = np.abs(np.nan_to_num(given.loadings) / outputs[:, None]).max(axis=0)
    scales = np.where(loadings > 0, 1 / loadings, np.sqrt(np.nan_to_num(np.diag(given.state_noise))))
    links = np.abs(np.nan_to_num(given.dynamics))
    for _ in scales:
        for i, j in zip(*np.nonzero(links * np.not_equal.outer(scales > 0, scales > 0)), strict=True):
            scales[i], scales[j] = scales[i] or scales[j] * links[i, j], scales[j] or scales[i] / links[i, j]
    return np.where(scales > 0, scales, 1.0)


@dataclass(frozen=True, eq=False)
class Units:
    """Each entry of a system changes on its own, so one that is fixed stays fixed. Only centring the inputs
    mixes two, the drift and the inputs' effects, so they are not centred if a drift is given."""

    output_centres: Array
    output_scales: Array
    input_centres: Array
    input_scales: Array
    state_scales: Array

    @classmethod
    def of(cls, signals: Signals, given: System, spherical: bool) -> Self:
        scales = np.array([_step_size(column) for column in signals.outputs.T])
        if spherical:
            scales[:] = _size(scales)
        centres = signals.inputs.mean(axis=0) * np.isnan(given.drift).all()
        spreads = np.array([_size(column) or 1.0 for column in (signals.inputs - centres).T])
        return cls(
            np.nanmean(signals.outputs, axis=0), scales, centres, spreads, _state_scales(given, scales)
        )

    def signals(self, raw: Signals) -> Signals:
        outputs = (raw.outputs - self.output_centres) / self.output_scales
        return Signals(outputs, (raw.inputs - self.input_centres) / self.input_scales, raw.firsts)

    def log_jacobian(self, signals: Signals) -> float:
        """What a log-likelihood gains on the way back to the data's units."""
        return -float(signals.observed.sum(axis=0) @ np.log(self.output_scales))

    def _factors(self, full: bool) -> System:
        x, y = self.state_scales, self.output_scales
        transition = x[:, None] / np.concatenate([x, self.input_scales, [1.0]])
        return System(
            transition, np.outer(x, x), y[:, None] / np.append(1.0, x), np.outer(y, y) if full else y * y, x
        )

    def standard(self, system: System) -> System:
        system = system.map(np.copy)
        system.offsets[:] -= self.output_centres
        system.drift[:] += np.nan_to_num(system.input_effects) @ self.input_centres
        return system.map(np.divide, self._factors(system.noise.ndim == 2))

    def original(self, system: System) -> System:
        system = system.map(np.multiply, self._factors(system.noise.ndim == 2))
        system.offsets[:] += self.output_centres
        system.drift[:] -= system.input_effects @ self.input_centres
        return system
