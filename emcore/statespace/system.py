"""The parameters of a linear Gaussian system, with n states, m inputs and p outputs:

x[t] = A·x[t-1] + B·u[t] + c + N(0, Q)
y[t] = C·x[t] + d + N(0, R)
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from emcore.arrays import Array
from emcore.search.checkpoint import stored


@stored
@dataclass(frozen=True, eq=False)
class System:
    """Each equation is a regression: a matrix of coefficients, and the covariance of its noise.

    Whatever else has one number for each parameter, such as a gradient, takes this form too.
    """

    transition: Array  # [A B c]: n × (n + m + 1)
    state_noise: Array  # Q
    measurement: Array  # [d C]: p × (1 + n)
    noise: Array  # R, or only its diagonal unless it is `full`
    initial: Array  # x one step before a series' first row

    @classmethod
    def filled(cls, value: float, states: int, inputs: int, outputs: int, full: bool) -> "System":
        noise = (outputs,) * (1 + full)
        shapes = (states, states + inputs + 1), (states, states), (outputs, 1 + states), noise, (states,)
        return cls(*(np.full(shape, value) for shape in shapes))

    def __iter__(self) -> Iterator[Array]:
        return iter((self.transition, self.state_noise, self.measurement, self.noise, self.initial))

    def map(self, function: Callable[..., Any], *others: "System") -> "System":
        return System(*map(function, self, *others))

    def flat(self) -> Array:
        return np.concatenate([own.ravel() for own in self])

    @property
    def states(self) -> int:
        return len(self.initial)

    @property
    def dynamics(self) -> Array:
        return self.transition[:, : self.states]

    @property
    def input_effects(self) -> Array:
        return self.transition[:, self.states : -1]

    @property
    def drift(self) -> Array:
        return self.transition[:, -1]

    @property
    def loadings(self) -> Array:
        return self.measurement[:, 1:]

    @property
    def offsets(self) -> Array:
        return self.measurement[:, 0]

    @property
    def noise_variances(self) -> Array:
        return self.noise if self.noise.ndim == 1 else np.diag(self.noise)

    def named(self) -> dict[str, Array]:
        """Under the keys of a result's `parameters`. All but a diagonal R are views."""
        return {
            "dynamics": self.dynamics,
            "input_effects": self.input_effects,
            "drift": self.drift,
            "state_covariance": self.state_noise,
            "loadings": self.loadings,
            "offsets": self.offsets,
            "noise_covariance": np.diag(self.noise) if self.noise.ndim == 1 else self.noise,
            "initial_state": self.initial,
        }

    def to_json(self) -> dict[str, Any]:
        """With null for NaN."""
        return {name: np.where(np.isnan(own), None, own).tolist() for name, own in self.named().items()}  # type: ignore[call-overload]

    def under(self, other: "System") -> "System":
        """With the entries of `other` that are not NaN."""
        return self.map(lambda own, given: np.where(np.isnan(given), own, given), other)

    def in_basis(self, basis: Array, shift: Array) -> "System":
        """The same law of the outputs, with basis·x + shift as the state."""
        inverse, transition = np.linalg.inv(basis), basis @ self.transition
        transition[:, : self.states] = dynamics = transition[:, : self.states] @ inverse
        transition[:, -1] += shift - dynamics @ shift
        loadings, root = self.loadings @ inverse, basis @ square_root(self.state_noise)
        return replace(
            self,
            transition=transition,
            state_noise=root @ root.T,
            measurement=np.column_stack([self.offsets - loadings @ shift, loadings]),
            initial=basis @ self.initial + shift,
        )

    def with_noise_as_states(self) -> "System":
        """The filter takes outputs one at a time, so correlated noise becomes p states without dynamics."""
        if self.noise.ndim == 1:
            return self
        n, p = self.states, len(self.noise)
        wider = System.filled(0.0, n + p, self.input_effects.shape[1], p, full=False)
        wider.transition[:n, :n], wider.transition[:n, n + p :] = self.dynamics, self.transition[:, n:]
        wider.state_noise[:n, :n], wider.state_noise[n:, n:] = self.state_noise, self.noise
        wider.measurement[:, : 1 + n], wider.measurement[:, 1 + n :] = self.measurement, np.eye(p)
        wider.initial[:n] = self.initial
        return wider


def symmetric(matrix: Array) -> Array:
    return (matrix + matrix.T) / 2


def square_root(covariance: Array) -> Array:
    """S with S·Sᵀ = `covariance`, or a stack of them. It may have any units, and be singular to rounding."""
    scales = np.sqrt(np.maximum(np.diagonal(covariance, axis1=-2, axis2=-1), 0))[..., None]
    bounds = scales * scales.mT
    correlations = np.divide(covariance, bounds, out=np.zeros(bounds.shape), where=bounds > 0)
    values, vectors = np.linalg.eigh(np.clip(np.nan_to_num(correlations), -1, 1))
    return scales * (vectors * np.sqrt(np.maximum(values, 0))[..., None, :]) @ vectors.mT
