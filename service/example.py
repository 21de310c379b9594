"""The bundled example: simulated eruptions of a geyser, which are either short or long."""

from typing import Any

import numpy as np
from pydantic_core import from_json

from worker.jobs.records import Job
from worker.jobs.settings import DEFAULT_OWNER
from worker.jobs.store import Store, Submission

NAME = "example: geyser"
MODEL = {"type": "gaussian", "components": 2}


def geyser(rows: int = 272, seed: int = 7) -> dict[str, list[float]]:
    """Minutes of each eruption and of the wait after it. A third are short, with a short wait."""
    random = np.random.default_rng(seed)
    long = random.random(rows) > 1 / 3
    duration = np.where(long, random.normal(4.3, 0.4, rows), random.normal(2.0, 0.3, rows))
    wait = 32 + 11 * duration + random.normal(0, 5, rows)
    return {"duration": duration.round(2).tolist(), "wait": wait.round().tolist()}


def job(rows: int = 272) -> dict[str, Any]:
    return {"name": NAME, "data": {"columns": geyser(rows)}, "model": MODEL}


def _owner(store: Store) -> str:
    keys = store.settings.api_keys
    return keys[0].owner if keys else DEFAULT_OWNER


def submit_if_empty(store: Store) -> None:
    if not any(count for name, count in store.census().counters.items() if name.startswith("jobs:")):
        spec = job()
        columns = spec.pop("data")["columns"]
        store.submit(Submission(_owner(store), spec, {"model": MODEL}, "short", columns, name=NAME))


def find(store: Store) -> Job | None:
    """The example's job, from this start or an earlier one."""
    jobs, _ = store.page(_owner(store), status=None, name=NAME, limit=1, cursor=None)
    return next((found for found in jobs if found.spec.get("model") == MODEL), None)


def report(store: Store, example: Job) -> str:
    """A few lines on the example's fit."""
    if example.status != "succeeded":
        return f"Example: {example.status}."
    result = from_json(store.result(example))
    parameters, columns = result["parameters"], result["model"]["columns"]
    lines = [
        f"Example: a Gaussian mixture for {result['observations']:.0f} simulated eruptions of a geyser.",
        f"log-likelihood {result['log_likelihood']:.2f} ({result['stop_reason']})",
        f"{'component':>9}{'weight':>10}" + "".join(f"{'mean ' + name:>16}" for name in columns),
    ]
    for component, (weight, means) in enumerate(zip(parameters["weights"], parameters["means"], strict=True)):
        lines.append(f"{component:>9}{weight:>10.3f}" + "".join(f"{mean:>16.2f}" for mean in means))
    return "\n".join(lines)
