"""What Hamilton's form asks of a regression's spec, its size, and its fitted law."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from emcore.covariance.structure import Covariance
from emcore.data.matrix import Matrix
from emcore.data.rows import Rows
from emcore.data.terms import INTERCEPT, plain_terms
from emcore.errors import InputError
from emcore.families.base.emission import Emission
from emcore.families.base.family import Footprint
from emcore.families.base.law import Law, Predictor
from emcore.families.base.normal_law import Normal
from emcore.families.regression.coefficients import Coefficients
from emcore.families.regression.mean_form import MeanRegression, MeanTerms
from emcore.families.regression.terms import LinearTerms
from emcore.parameters.given import Given
from emcore.parameters.quantities import Quantity, by_term
from emcore.parameters.states import MOST_STATES, States
from emcore.solvers.solver import Solver


def check_mean_form(spec: LinearTerms, family: str) -> None:
    faults = {
        "family": family != "gaussian" and "normal noise, the family 'gaussian'",
        "target": len(spec.targets) > 1 and "one target",
        "lags": not spec.lags.get(spec.targets[0]) and "lags of its target",
        "degree": spec.degree > 1 and "a `degree` of 1",
        "offset": spec.offset is not None and "no `offset`. Subtract it from the target",
    }
    for field, need in faults.items():
        if need:
            raise InputError(f"The form 'mean' needs {need}.", field)


def mean_footprint(linear: Footprint, lags: Sequence[int], components: int) -> Footprint:
    """The size of the form 'mean', from that of the form 'intercept'. Too many states are refused later."""
    states = min(States(components, depth=max(lags)).count, MOST_STATES)
    terms, each = (1 + len(lags)) * (linear.terms - len(lags)), -(-states // components)
    return replace(
        linear,
        variables=terms + 1,
        row_numbers=linear.row_numbers + terms + 8,
        row_numbers_each=6 * each + 8 + 2 * components,
        statistics=each * (terms + 1) * (terms + 1 + components * linear.terms),
        nanoseconds=each * (4 + 0.012 * (terms + 1) ** 2),
        lagged=linear.lagged * 2 + states,
    )


def mean_law(
    given: Given,
    components: int,
    coefficients: Coefficients,
    noise: Covariance,
    noise_quantities: Callable[[], Iterable[Quantity]],
) -> Law:
    targets = list(coefficients.targets)
    form = MeanTerms(targets[0], coefficients.terms)
    states = form.states(components)

    def emission(rows: Rows) -> Emission:
        matrix = Matrix.raw(rows, form.expanded + plain_terms(targets))
        return MeanRegression(rows, matrix, noise, coefficients, Solver(), form)

    def quantities() -> Iterator[Quantity]:
        for own in by_term(targets, coefficients.names):
            yield (
                own._replace(label=f"mean {targets[0]}")
                if own.path[-1] == INTERCEPT and not form.of_mean
                else own
            )
        yield from noise_quantities()

    def distributions() -> list[Normal]:
        variances = noise.parse(given, "covariances", components)[states.owners]
        return [Normal.of(targets, np.zeros((states.count, 1)), noise, variances)]

    def predictor() -> Predictor:
        values = form.by_history(coefficients.fitted(given, components).swapaxes(0, 1))[0]
        return Coefficients(targets, form.expanded, True, ()).predictor(values.swapaxes(0, 1), None)

    return Law(emission, quantities, distributions, predictor)
