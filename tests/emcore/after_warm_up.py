"""Prints each kernel signature that some fit or prediction needs and that `warm_up` did not load."""

import gc
import itertools
import threading

import numpy as np
from numba.core.dispatcher import Dispatcher

import emcore
from tests.emcore.checks import take
from tests.emcore.simulate import FAMILIES, REGIMES, VARIANTS, case, clusters, regression_mixture
from tests.emcore.systems import model_for, random_system, simulate


def signatures():
    kernels = [item for item in gc.get_objects() if issubclass(type(item), Dispatcher)]
    return {
        f"{kernel.py_func.__qualname__}{signature}" for kernel in kernels for signature in kernel.signatures
    }


def use(data, **spec):
    fit = emcore.fit(data, **{"starts": 2, "max_iterations": 3} | spec)
    fit.predict(data).to_dict()
    fit.predict(take(data, slice(1)), "end").to_dict()
    return fit


def use_state_spaces():
    for shape in ((1, 0, 1, "diag"), (2, 1, 3, "full"), (8, 0, 8, "spherical")):
        data = simulate(random_system(0, *shape), 60, missing=0.05)
        model = model_for(data, shape[0], covariance=shape[-1])
        fit = use(data, model=model, starts=3, max_iterations=30, standard_errors=shape[0] < 8)
        fit.forecast(1, data=data)
        fit.sample(5, data=data)
        fit.evaluate(data)


def use_everything():
    for family, regime, gaps in itertools.product(FAMILIES, REGIMES, (False, True)):
        own = case(family, regime, gaps, rows=200, series=1 + 3 * gaps)
        fit = use(own.data, **own.spec, standard_errors=gaps and regime in ("iid", "gated_markov"))
        if not gaps:
            fit.sample(5, data=take(own.data, slice(5)))
        if not gaps and "initial" in own.truth:
            fit.forecast(2, data=take(own.data, slice(2)))
    for family, solver in itertools.product([*VARIANTS, "nonlinear"], ("em", "gd-em", "do-em", "aa-do-em")):
        own = case(family, "iid", solver == "em", rows=200)
        if solver == "em" or "target" in own.model:
            use(own.data, **own.spec, solver=solver)
    for rows, columns, components in ((40_000, 1, 2), (3000, 40, 3), (3000, 2, 20), (100, 1, 1)):
        data = dict(
            zip(map(str, range(columns)), clusters(0, rows, columns, max(components, 2)).T, strict=True)
        )
        for switching in ("iid", "markov"):
            model = {"type": "gaussian", "components": components, "switching": switching}
            use(data, model=model, starts="auto" if components == 2 else 1)
    data, model, _ = regression_mixture(0, 1500, 200, 2)
    for solver in ("auto", "em", "gd-em", "aa-do-em"):
        use(data, model=model, solver=solver, starts=1)
    values = np.random.default_rng(0).poisson(5, 100)
    for column, family in itertools.product(
        (
            values,
            values.astype(np.float32),
            np.broadcast_to(values * 1.0, 100),
            np.repeat(values * 1.0, 2)[::2],
        ),
        ("gaussian", "poisson", "categorical"),
    ):
        use({"y": column, "n": column}, model={"type": family, "components": 2}, weights="n")


if __name__ == "__main__":
    emcore.warm_up()
    assert threading.active_count() == 1
    loaded = signatures()
    assert loaded
    use_everything()
    use_state_spaces()
    for signature in sorted(signatures() - loaded):
        print(signature)
