"""A formula made ready for rows. What does not depend on the parameters is computed once, as `inputs`."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from emcore.arrays import Array
from emcore.data.matrix import Matrix
from emcore.data.rows import Rows
from emcore.formula.expression import evaluated
from emcore.formula.parser import Formula
from emcore.kernels import formula as op
from emcore.kernels.formula import Program
from emcore.kernels.polish import Fitting
from emcore.kernels.simd import aligned


@dataclass(frozen=True, eq=False)
class Curve:
    """Its programs read `inputs` and the parameters in the data's units, and give standardised values."""

    formula: Formula
    centre: float  # of the target
    scale: float

    @cached_property
    def _slopes(self) -> list[int]:
        return self.formula.graph.gradient(self.formula.mean, self.formula.parameters)

    @cached_property
    def fixed(self) -> list[int]:
        """The largest expressions without a parameter."""
        graph, outputs = self.formula.graph, [self.formula.mean, *self._slopes]
        involved = graph.degrees(outputs, self.formula.parameters)
        operands = [
            own for node in graph.reached(outputs) if involved[node] for own in graph.nodes[node].operands
        ]
        return sorted(
            {own for own in (*outputs, *operands) if not involved[own] and graph.number(own) is None}
        )

    def program(self, *outputs: int, more: tuple[int, ...] = ()) -> Program:
        graph = self.formula.graph
        return graph.program([*self.fixed, graph.symbol(0)], [*self.formula.parameters, *more], outputs)

    def inputs(self, rows: Rows, target: Array, usable: Array) -> Array:
        """The `fixed` expressions and the target, by slot. A slot that is not `usable` copies one that is, so
        that it lies in the formula's domain."""
        formula, out = self.formula, aligned(len(self.fixed) + 1, rows.width)
        variables = Matrix.raw(rows, [(variable,) for variable in formula.variables]).values
        program = formula.graph.program(formula.inputs, [], self.fixed)
        op.evaluate(program, variables, 0, rows.width, np.empty((1, 0)), out)
        out[-1] = target
        out[:, ~usable] = out[:, usable.argmax(), None]
        return out

    @cached_property
    def _mean(self) -> int:
        graph, mean = self.formula.graph, self.formula.mean
        centred = graph.apply(op.ADD, mean, graph.constant(-self.centre))
        return graph.apply(op.MULTIPLY, centred, graph.constant(1 / self.scale))

    @cached_property
    def _residual(self) -> int:
        return self.formula.graph.apply(op.SUBTRACT, self.formula.graph.symbol(0), self._mean)

    @cached_property
    def mean(self) -> Program:
        return self.program(self._mean)

    @cached_property
    def density(self) -> Program:
        """offset + factor·residual², where those two follow the parameters."""
        graph = self.formula.graph
        offset = graph.symbol(1)
        factor = graph.symbol(2)
        square = graph.apply(op.MULTIPLY, *[self._residual] * 2)
        return self.program(
            graph.apply(op.ADD, offset, graph.apply(op.MULTIPLY, factor, square)), more=(offset, factor)
        )

    @cached_property
    def linear(self) -> Array:
        """Whether the mean is linear in each parameter, and in all those jointly. Of two that multiply each
        other, it takes the outer one, which scales all the rest."""
        graph, mean, parameters = self.formula.graph, self.formula.mean, self.formula.parameters
        depths = {mean: 0}
        for node in reversed(graph.reached([mean])):
            summand = graph.nodes[node].operation in (op.ADD, op.SUBTRACT)
            depths |= dict.fromkeys(graph.nodes[node].operands, depths[node] + (not summand))
        chosen: set[int] = set()
        for parameter in sorted(parameters, key=lambda own: depths.get(own, 0)):
            if graph.degrees([mean], [*chosen, parameter])[mean] <= 1:
                chosen.add(parameter)
        return np.array([parameter in chosen for parameter in parameters])

    def inside(self, *operations: int) -> Array:
        """Whether each parameter occurs in an argument of one of these operations."""
        graph = self.formula.graph
        calls = [
            own for own in graph.reached([self.formula.mean]) if graph.nodes[own].operation in operations
        ]
        return np.isin(self.formula.parameters, graph.reached(calls))

    def fitting(self, units: Array) -> Fitting:
        residual, slopes = self.program(self._residual), self.program(*self._slopes, self._residual)
        return Fitting(residual, slopes, units, np.append(units / self.scale, 1.0), self.linear)

    def undefined(self, inputs: Array, parameters: Array) -> Array:
        """K × slots: where the mean is not finite, or too large to square."""
        return ~(np.abs(evaluated(self.mean, inputs, parameters)[:, 0]) < 1e150)
