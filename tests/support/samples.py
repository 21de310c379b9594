"""Small simulated tables, one for each kind of model, as the docs' examples name them."""

from pathlib import Path

import numpy as np
import pandas as pd

from service.example import geyser


def regimes(random: np.random.Generator, rows: int, stay: float = 0.95) -> np.ndarray:
    return np.cumsum(random.random(rows) > stay) % 2


def tables() -> dict[str, pd.DataFrame]:
    random = np.random.default_rng(3)
    noise = random.normal
    state, u, y = regimes(random, 400), noise(size=400), np.zeros(400)
    for t in range(1, 400):
        y[t] = (0.7, -0.4)[state[t]] * y[t - 1] + (1.0, 2.0)[state[t]] * u[t - 1] + noise(0, 0.2)
    group, x = random.integers(2, size=300), random.uniform(0, 4, 300)
    answers = {
        question: np.where(random.random(300) < np.where(group, high, 0.15), "yes", "no")
        for question, high in (("price", 0.9), ("speed", 0.8), ("support", 0.7), ("design", 0.85))
    }
    return {
        "geyser": pd.DataFrame(geyser()),
        "growth": pd.DataFrame(
            {"month": pd.date_range("1990-01", periods=400, freq="MS"), "growth": noise(2 - 3 * state, 0.8)}
        ),
        "plant": pd.DataFrame({"u": u, "y": y}),
        "decay": pd.DataFrame({"x": x, "y": (2 + 4 * group) * np.exp(-0.7 * x) + noise(0, 0.08, 300)}),
        "customers": pd.DataFrame(
            {
                "customer_id": [f"{number:05}" for number in range(300)],
                "spend": noise(40 + 50 * group, 12).round(2),
                "visits": random.poisson(2 + 7 * group),
                "returns": random.poisson(2 - 1.5 * group),
                **answers,
            }
        ),
    }


def write_samples(folder: Path) -> Path:
    for name, table in tables().items():
        table.to_csv(folder / f"{name}.csv", index=False)
    return folder


def slow_table() -> pd.DataFrame:
    """Overlapping clusters, on which plain EM with `tolerance` 0 keeps a worker busy for minutes."""
    random = np.random.default_rng(0)
    return pd.DataFrame({"y": random.normal(random.integers(3, size=100_000), 1).round(4)})


SLOW_OPTIONS = {"tolerance": 0, "max_iterations": 1_000_000, "acceleration": "none", "starts": 1}
