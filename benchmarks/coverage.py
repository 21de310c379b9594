"""How often an estimate ± 1.96 standard errors covers the true value, over many simulated data sets."""

import numpy as np

import emcore
from benchmarks.table import Group, Line, Row
from tests.emcore.checks import swapped
from tests.emcore.derivatives import flat
from tests.emcore.simulate import case

SIMULATIONS, ROWS = 1000, 1000


def covered(own):
    """{parameter: whether its interval covers}. A null standard error counts as a miss."""
    fit = emcore.fit(own.data, **own.spec, starts=3, standard_errors=True)
    estimates, errors = flat(fit.parameters), flat(fit.standard_errors)
    truth = min(
        map(flat, (own.truth, swapped(own.truth))),
        key=lambda values: sum(abs(values[path] - estimates[path]) for path in values),
    )
    return {
        path: errors[path] is not None and abs(estimates[path] - value) <= 1.959964 * errors[path]
        for path, value in truth.items()
        if value != 0  # the first component's gating is 0 by definition
    }


def coverage(family, regime):
    def measure(scale):
        seeds = range(max(round(SIMULATIONS * scale), 20))
        hits = [covered(case.__wrapped__(family, regime, rows=ROWS, series=1, seed=seed)) for seed in seeds]
        rates = np.mean([list(own.values()) for own in hits], axis=0)
        yield Line(
            f"{rates.min():.1%} to {rates.max():.1%}",
            "95%",
            target="92% to 98%",
            met=bool(rates.min() >= 0.92 and rates.max() <= 0.98),
            notes=f"the least and the most of {len(rates)} parameters, in {len(hits)} fits of 3 starts",
        )

    return Row(f"{family}, {regime}, {ROWS} rows, K=2", measure)


GROUP = Group(
    "Coverage of 95% intervals",
    [coverage("gaussian", "iid"), coverage("regression", "stationary"), coverage("poisson", "gated")],
)
