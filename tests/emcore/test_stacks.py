"""Runs that go through the kernels side by side must step as each does alone."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from emcore.data.table import as_table
from emcore.fitting.preparation import prepare
from emcore.options import Options
from emcore.search.stack import Stack, can_stack, started
from emcore.search.starts import Starts
from emcore.spec import validated

LINE = {"type": "regression", "target": "y", "predictors": ["x"], "components": 2}
HAMILTON = LINE | {"lags": {"y": 2}, "form": "mean"}
SWITCHINGS = {
    "iid": "iid",
    "markov": "markov",
    "stationary": {"type": "markov", "initial": "stationary"},
    "gated": {"type": "markov", "predictors": ["g"]},
    "panel": "panel",
    "gated panel": {"type": "panel", "predictors": ["g"]},
}
MODELS = {
    **{name: LINE | {"switching": own} for name, own in SWITCHINGS.items()},
    **{
        f"mean {name}": HAMILTON | {"switching": SWITCHINGS[name]}
        for name in ("markov", "stationary", "gated")
    },
    **{f"sub {name}": LINE | {"switching": name, "subcomponents": 2} for name in ("markov", "panel")},
    "shared": HAMILTON | {"switching": "markov", "shared": "lags", "covariance": "tied"},
}


@pytest.mark.parametrize("labels", [None, "name"])
@pytest.mark.parametrize("name", MODELS)
def test_a_stack_steps_as_its_runs_do(name, labels):
    rng, unit = np.random.default_rng(0), np.arange(300) // 10
    names = np.where(np.arange(300) % 70 == 5, np.array(["a", "b"])[unit % 2], None)
    data = {"unit": unit, "g": rng.normal(size=30)[unit], "x": rng.normal(size=300), "name": names}
    data["y"] = 3 * (unit % 2) + data["x"] + rng.normal(size=300)
    options = validated(Options, {"model": MODELS[name], "sequence": "unit", "labels": labels})
    model, sizes = prepare(as_table(data), options).base, [2, 2, 3, 2]
    assert can_stack(model)
    starts = [Starts(model).entries(size, [index], 0)[0].draw(rng) for index, size in enumerate(sizes)]
    runs = started(model, starts, False, rng)
    stack = Stack(model, runs, sizes)
    for run, size, height, stepped in zip(runs, sizes, stack.step(), stack.runs(), strict=True):
        alone = replace(model, components=size)
        statistics, wanted = alone.expect(run)
        assert height == pytest.approx(wanted, rel=1e-11)
        for key, value in alone.maximize(statistics, run).items():
            assert_allclose(stepped[key], value, rtol=1e-6, atol=1e-9)
