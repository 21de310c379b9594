"""Switching nonlinear systems with known parameters."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class System:
    formula: str
    names: str
    mean: Callable  # of the parameters, y[-1], y[-2], u[-1] and u[-2]
    modes: list[tuple[float, ...]]
    noise: float
    inputs: float = 2.0  # u is uniform within this distance of 0

    def model(self, switching):
        spec = {"type": "nonlinear", "target": "y", "formula": self.formula, "parameters": self.names.split()}
        return spec | {"components": len(self.modes), "switching": switching, "presample": 2}

    def transition(self, switching):
        count = len(self.modes)
        memory = 0.94 if switching == "markov" else 0.0
        return memory * np.eye(count) + (1 - memory) / count

    def simulate(self, seed, switching, rows=1500):
        rng, cumulative = np.random.default_rng(seed), self.transition(switching).cumsum(axis=1)
        u, y = rng.uniform(-self.inputs, self.inputs, rows), self.noise * rng.standard_normal(rows)
        mode = 0
        for t, uniform in enumerate(rng.random(rows)[2:], 2):
            mode = int((cumulative[mode, :-1] < uniform).sum())
            y[t] += self.mean(*self.modes[mode], y[t - 1], y[t - 2], u[t - 1], u[t - 2])
        return {"y": y, "u": u}

    def truth(self, switching):
        """As an `init`."""
        shares = [1 / len(self.modes)] * len(self.modes)
        regime = {"initial": shares, "transition": self.transition(switching).tolist()}
        return (regime if switching == "markov" else {"weights": shares}) | {
            "coefficients": [{"y": dict(zip(self.names.split(), own, strict=True))} for own in self.modes],
            "covariances": [[[self.noise**2]]] * len(self.modes),
        }

    def curves(self, data, modes):
        """modes × rows: each one's mean along the data."""
        y, u = data["y"], data["u"]
        return np.array([self.mean(*own, y[1:-1], y[:-2], u[1:-1], u[:-2]) for own in modes])

    def recovered(self, data, modes):
        """Whether each true curve has a fitted one within half the noise. Parameters may not be unique."""
        gaps = self.curves(data, self.modes)[:, None] - self.curves(data, modes)
        return bool(np.sqrt((gaps**2).mean(axis=2)).min(axis=1).max() < self.noise / 2)


def modes_of(fit):
    return [list(own["y"].values()) for own in fit.parameters["coefficients"]]


SYSTEMS = {
    "exponential AR, input": System(
        "(a + b*exp(-c*y[-1]**2))*y[-1] + d*u[-1]",
        "a b c d",
        lambda a, b, c, d, y1, y2, u1, u2: (a + b * np.exp(-c * y1**2)) * y1 + d * u1,
        [(0.5, 0.9, 1.0, 1.0), (-0.4, -1.1, 0.5, 0.6)],
        0.1,
    ),
    "exponential AR(2)": System(
        "(a + b*exp(-g*y[-1]**2))*y[-1] + (c + d*exp(-g*y[-1]**2))*y[-2]",
        "a b c d g",
        lambda a, b, c, d, g, y1, y2, u1, u2: a * y1 + c * y2 + (b * y1 + d * y2) * np.exp(-g * y1**2),
        [(0.8, 1.1, -0.6, -0.5, 1.0), (-0.5, -1.2, 0.2, 0.4, 2.0)],
        0.2,
    ),
    "exponential AR, 3 modes": System(
        "(a + b*exp(-c*(y[-1] - m)**2))*y[-1] + d*u[-1]",
        "a b c m d",
        lambda a, b, c, m, d, y1, y2, u1, u2: (a + b * np.exp(-c * (y1 - m) ** 2)) * y1 + d * u1,
        [(0.6, -1.0, 2.0, 1.0, 1.0), (-0.5, 1.2, 1.0, -0.8, 1.0), (0.1, 0.9, 3.0, 0.5, -0.8)],
        0.1,
    ),
    "rational": System(
        "(a*y[-1] + b*u[-1])/(1 + c*y[-1]**2)",
        "a b c",
        lambda a, b, c, y1, y2, u1, u2: (a * y1 + b * u1) / (1 + c * y1**2),
        [(0.8, 1.0, 0.5), (-0.6, 1.5, 2.0)],
        0.05,
    ),
    "rational, 6 parameters": System(
        "(a*y[-1] + b*y[-1]*u[-1] + c*u[-1] + d)/(1 + e*y[-1]**2 + f*y[-2]**2)",
        "a b c d e f",
        lambda a, b, c, d, e, f, y1, y2, u1, u2: (
            (a * y1 + b * y1 * u1 + c * u1 + d) / (1 + e * y1**2 + f * y2**2)
        ),
        [(0.2, 0.1, 1.0, 0.0, 1.0, 1.0), (0.9, -0.5, 0.7, 0.4, 0.3, 2.0)],
        0.05,
    ),
    "rational, near a pole": System(
        "(a*y[-1] + b*u[-1])/(1 + c*u[-2] + d*u[-1]**2)",
        "a b c d",
        lambda a, b, c, d, y1, y2, u1, u2: (a * y1 + b * u1) / (1 + c * u2 + d * u1**2),
        [(0.4, 1.0, 0.7, 0.5), (-0.3, 0.8, -0.6, 1.5), (0.3, -1.0, 0.2, 3.0)],
        0.05,
        1.0,
    ),
    "Hammerstein, monic": System(
        "a*y[-1] + b1*(u[-1] + g2*u[-1]**2 + g3*u[-1]**3) + b2*(u[-2] + g2*u[-2]**2 + g3*u[-2]**3)",
        "a b1 b2 g2 g3",
        lambda a, b1, b2, g2, g3, y1, y2, u1, u2: (
            a * y1 + b1 * (u1 + g2 * u1**2 + g3 * u1**3) + b2 * (u2 + g2 * u2**2 + g3 * u2**3)
        ),
        [(0.6, 1.0, 0.5, 0.5, 0.25), (-0.5, -0.7, 0.9, -0.8, -0.4)],
        0.1,
    ),
    "Hammerstein, free scale": System(
        "a1*y[-1] + a2*y[-2] + b1*(g1*u[-1] + g2*u[-1]**2) + b2*(g1*u[-2] + g2*u[-2]**2)",
        "a1 a2 b1 b2 g1 g2",
        lambda a1, a2, b1, b2, g1, g2, y1, y2, u1, u2: (
            a1 * y1 + a2 * y2 + b1 * (g1 * u1 + g2 * u1**2) + b2 * (g1 * u2 + g2 * u2**2)
        ),
        [
            (0.5, -0.3, 1.0, 0.6, 1.0, 0.5),
            (-0.4, 0.2, 0.8, -0.5, -0.6, 1.0),
            (0.1, 0.4, -0.5, 1.0, 1.2, -0.3),
        ],
        0.1,
    ),
    "Hammerstein, saturation": System(
        "a*y[-1] + b1*tanh(k*u[-1] + m) + b2*tanh(k*u[-2] + m)",
        "a b1 b2 k m",
        lambda a, b1, b2, k, m, y1, y2, u1, u2: a * y1 + b1 * np.tanh(k * u1 + m) + b2 * np.tanh(k * u2 + m),
        [(0.7, 1.0, -0.5, 2.0, 0.5), (0.3, 1.5, 0.8, 0.7, -0.4)],
        0.1,
    ),
}
