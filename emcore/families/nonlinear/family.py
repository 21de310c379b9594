"""The spec of a regression whose mean is a formula."""

from dataclasses import replace
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field

from emcore.covariance.spread import Spread
from emcore.data.matrix import Matrix
from emcore.data.rows import Rows
from emcore.data.table import Table
from emcore.data.terms import Term, plain_terms
from emcore.errors import InputError, suggestion
from emcore.families.base.emission import Emission
from emcore.families.base.family import Footprint, Needs, Place, Settings, Taken, require_free
from emcore.families.base.law import Law, Predictor
from emcore.families.base.normal import normal_footprint
from emcore.families.base.targets import TargetFamily
from emcore.families.nonlinear.curve import Curve
from emcore.families.nonlinear.emission import NonlinearEmission
from emcore.families.nonlinear.guesses import Guesses, extreme_rows, stratified
from emcore.formula.parser import Formula, formula_error, parse
from emcore.parameters.given import Given
from emcore.parameters.quantities import by_term
from emcore.solvers.solver import Solver
from emcore.spec import SomeNames, expecting

_TYPICAL_ROWS = 512


class Nonlinear(TargetFamily):
    type: Literal["nonlinear"]
    target: Annotated[str | Annotated[SomeNames, Field(max_length=1)], expecting("one column name")]
    formula: Annotated[str, Field(description="The target's mean, such as 'a*exp(-b*x)'.")]
    parameters: Annotated[
        SomeNames | Annotated[dict[str, float], Field(min_length=1)],
        expecting("a list of names without repeats, or a map from name to a first guess"),
        Field(description="The formula's parameters, with first guesses or not."),
    ]

    title = "Nonlinear regression"
    purpose = "a target that follows your formula"
    examples = ({"target": "y", "formula": "a*tanh(y[-1] - b)", "parameters": ["a", "b"]},)

    def _parsed(self) -> Formula:
        return parse(self.formula, list(self.parameters))

    def _terms(self, formula: Formula) -> list[Term]:
        return [*((variable,) for variable in formula.variables), *plain_terms(self.targets)]

    def named_columns(self) -> list[str]:
        """Only the target. The formula's columns are among the inputs of `needs`."""
        return self.targets

    def chooses_columns(self) -> bool:
        return False

    def footprint(self, table: Table, taken: Taken, settings: Settings) -> Footprint:
        formula = self._parsed()
        own = normal_footprint(table, self.targets, len(formula.names), self._structures())
        held = 2 * len(formula.variables) + len(Curve(formula, 0.0, 1.0).fixed) + 3
        names = sum(map(len, [*formula.names, *self.targets])) * 4
        return replace(
            own,
            row_numbers=held,
            lagged=len({own.column for own in formula.variables if own.lag})
            * max((own.lag for own in formula.variables), default=0),
            features=own.features + len(formula.variables),
            result_bytes=own.result_bytes + names,
            nanoseconds=own.nanoseconds + 0.3 * len(formula.graph.nodes),
        )

    def resolved(self, table: Table, taken: Taken, place: Place) -> Self:
        (target,), formula = self.targets, self._parsed()
        require_free(table, target, taken, *place, "target")
        for column, lag in formula.variables:
            if column not in table:
                hint = suggestion(column, [*table.names, *formula.names])
                raise formula_error(f"{column!r:.60} is neither a column nor among the `parameters`. {hint}")
            require_free(table, column, taken, *place, "formula")
            if column == target and not lag:
                raise formula_error(f"The target {target!r} cannot predict itself; only its lags can.")
        for name in formula.names:
            if name in table:
                raise InputError(
                    f"{name!r} is both a parameter and a column. Rename one.", *place, "parameters"
                )
        return self.model_copy(update={"target": [target]})

    def needs(self) -> Needs:
        return Needs(
            self.targets, inputs=self._parsed().variables, has_targets=True, presample=self.presample
        )

    def rows_needed(self, components: int) -> int:
        return components * len(self.parameters) + self._noise_rows(components)

    def emission(self, rows: Rows, settings: Settings) -> tuple[Self, Emission]:
        formula = self._parsed()
        matrix = Matrix.standardised(rows, self._terms(formula))
        if matrix.constant[-1]:
            raise InputError(f"The target {self.targets[0]!r} never varies.", "model", "target")
        curve = Curve(formula, float(matrix.centres[-1]), float(matrix.scales[-1]))
        inputs = curve.inputs(rows, matrix.values[-1], rows.weights > 0)
        typical = stratified(rows.weights, _TYPICAL_ROWS, np.random.default_rng(0).random(_TYPICAL_ROWS))
        given = np.array([*self.parameters.values()]) if isinstance(self.parameters, dict) else None
        guesses = Guesses(curve, inputs.take(typical, axis=1), extreme_rows(curve, inputs), given)
        noise = self._noise(Spread.measured(matrix, 1))
        method = Solver.named(settings.solver, settings.inner_steps)
        emission = NonlinearEmission(rows, matrix, noise, curve, inputs, method, guesses)
        if not settings.has_init:
            emission.anchor  # noqa: B018  (it raises if there is none)
        return self, emission

    def law(self, given: Given, components: int) -> Law:
        formula = self._parsed()
        fitted = given["coefficients"].labelled(components, self.targets, formula.names)[:, 0]

        def emission(rows: Rows) -> Emission:
            curve, gaps = Curve(self._parsed(), 0.0, 1.0), rows.lacking(formula.variables)
            matrix = Matrix.raw(rows, self._terms(formula))
            usable = rows.lay(1.0 if gaps is None else ~gaps) > 0
            inputs = curve.inputs(rows, matrix.values[-1], usable)
            emission = NonlinearEmission(rows, matrix, self._noise(), curve, inputs, Solver())
            if (where := emission.undefined_at(fitted, usable)) is not None:
                raise InputError(
                    f"{where.capitalize()} lies outside the domain of the fitted formula, or overflows it.",
                    "data",
                )
            return emission

        def predictor() -> Predictor:
            own = self._parsed()
            return Predictor(own.graph, [own.mean], own.parameters, fitted)

        return Law(
            emission,
            lambda: (*by_term(self.targets, formula.names), *self._noise_quantities(given)),
            lambda: [self._noise_distribution(given, components)],
            predictor,
        )
