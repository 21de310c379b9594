"""First guesses for a formula's parameters, in whatever units the data has."""

from dataclasses import dataclass
from functools import cached_property
from zlib import crc32

import numpy as np

from emcore.arrays import Array
from emcore.families.base.distributions import Random
from emcore.families.nonlinear.curve import Curve
from emcore.formula.expression import evaluated
from emcore.kernels import formula as op
from emcore.kernels.formula import Program
from emcore.kernels.polish import Fitting, polish
from emcore.kernels.simd import STRIP

_ROWS = 6 * STRIP
_SCREENED, _POLISHED, _ROUNDS = 32, 4, 40


def _log_size(value: float) -> float | None:
    return float(np.log(abs(value))) if 0 < abs(value) < np.inf else None


def natural_units(curve: Curve, sizes: Array) -> Array:
    """Each parameter's likely size, by dimensional analysis from the `sizes` of the inputs.

    The log of an expression's size is affine in the logs of the units. Terms of a sum should be of one size,
    the argument of a function about 1, and the whole as large as the target: least squares settles the rest.
    """
    graph, parameters = curve.formula.graph, curve.formula.parameters
    basis = np.eye(len(parameters) + 1)
    logs = dict(zip(parameters, basis, strict=False))
    logs |= {own: basis[-1] * (_log_size(size) or 0.0) for own, size in zip(curve.fixed, sizes, strict=False)}
    zeros = [1e-3 * row for row in basis[:-1]]
    for node in graph.reached([curve.formula.mean], curve.fixed):
        operation, operands, value = graph.nodes[node]
        if node in logs:
            continue
        if not operands:
            logs[node] = basis[-1] * (_log_size(value) or 0.0)
            continue
        own = [logs[operand] for operand in operands if operand != graph.zero] or [0 * basis[-1]]
        a, b = own[0], own[-1]
        if operation in (op.ADD, op.SUBTRACT, op.MIN, op.MAX, op.ABS):
            logs[node], wanted = (a + b) / 2, a - b
        elif operation in (op.MULTIPLY, op.DIVIDE, op.SQRT):
            logs[node], wanted = {op.MULTIPLY: a + b, op.DIVIDE: a - b, op.SQRT: a / 2}[operation], 0 * a
        elif operation == op.POWER:
            logs[node], wanted = a * (graph.number(operands[1]) or 1.0), 10 * b
        else:
            logs[node], wanted = 0 * a, a * (0.01 if operation == op.LOG else 10)
        zeros.append(wanted)
    zeros.append(0.1 * (logs[curve.formula.mean] - basis[-1] * (_log_size(sizes[-1]) or 0.0)))
    system = np.array(zeros)
    return np.exp(np.clip(np.linalg.lstsq(system[:, :-1], -system[:, -1], rcond=None)[0], -600, 600))


def extreme_rows(curve: Curve, inputs: Array) -> Array:
    """The inputs of the rows that are first to leave a domain, in whole strips."""
    finite = np.nan_to_num(inputs[:-1], posinf=0, neginf=0)
    found = [0, *finite.argmin(axis=1), *finite.argmax(axis=1)]
    if len(finite) > 1 and curve.inside(op.LOG, op.SQRT, op.POWER).any():
        finite /= finite.std(axis=1, keepdims=True) + 1e-300
        found += [
            (direction @ finite).argmax()
            for direction in np.random.default_rng(0).normal(size=(64, len(finite)))
        ]
    distinct = np.unique(found)
    return inputs.take(np.resize(distinct, -(-len(distinct) // STRIP) * STRIP), axis=1)


def stratified(weights: Array, count: int, offsets: Array | float) -> Array:
    """Slots drawn in proportion to their weights, one from each of `count` equal shares."""
    cumulative = weights.cumsum()
    points = (np.arange(count) + offsets) / count * cumulative[-1]
    return np.minimum(np.searchsorted(cumulative, points), len(weights) - 1)


@dataclass(frozen=True, eq=False)
class Guesses:
    """A source of first guesses. Each is a vector of coefficients: parameters in their natural units."""

    curve: Curve
    typical: Array  # inputs of rows from all over the data
    extremes: Array
    given: Array | None  # the user's, in the data's units

    def _units(self, sizes: Array, target: float) -> Array:
        return natural_units(self.curve, np.append(sizes[:-1], target))

    @cached_property
    def _finite(self) -> Array:
        return np.nan_to_num(self.typical, posinf=0, neginf=0)

    @cached_property
    def fitting(self) -> Fitting:
        curve, sizes = self.curve, np.abs(self._finite).mean(axis=1)
        return curve.fitting(self._units(sizes, float(np.hypot(curve.centre, curve.scale))))

    @cached_property
    def _local_sizes(self) -> Array:
        """Each parameter's likely size, in natural units, if an input's spread matters and not its level."""
        spreads = np.abs(self._finite - self._finite.mean(axis=1, keepdims=True)).mean(axis=1)
        return self._units(spreads, self.curve.scale) / self.fitting.units

    @cached_property
    def _locations(self) -> tuple[list[int], Program]:
        """The parameters that are added to or taken from an expression, and the values that cancel it."""
        graph, parameters, found = self.curve.formula.graph, self.curve.formula.parameters, {}
        varying = graph.degrees([self.curve.formula.mean], self.curve.formula.inputs)
        for node in graph.reached([self.curve.formula.mean], self.curve.fixed):
            operation, operands, _ = graph.nodes[node]
            for own, other in (operands, operands[::-1]) if operation in (op.ADD, op.SUBTRACT) else ():
                if own in parameters and varying[other]:
                    found[parameters.index(own)] = graph.negated(other) if operation == op.ADD else other
        return list(found), self.curve.program(*found.values())

    @cached_property
    def _periodic(self) -> Array:
        """Which parameters may be frequencies. One may lie far above its unit, and needs a close guess."""
        return self.curve.inside(op.SIN, op.COS, op.TAN)

    def draw(self, count: int, rng: Random) -> Array:
        units, (located, program) = self.fitting.units, self._locations
        shape, local = (count, len(units)), rng.random((count, 1)) < 0.5
        drawn = np.exp(1.2 * rng.standard_normal(shape)) * np.where(rng.random(shape) < 0.7, 1.0, -1.0)
        drawn *= np.where(local, self._local_sizes, 1.0)
        if self._periodic.any():
            drawn[:, self._periodic] *= np.exp(3.5 * rng.random(shape)[:, self._periodic])
        if located:
            rows = self.typical[:, rng.integers(self.typical.shape[1], size=STRIP)]
            one_row = rng.integers(STRIP, size=(count, len(located), 1))
            values = np.take_along_axis(evaluated(program, rows, drawn * units), one_row, 2)
            cancelling = values[:, :, 0] / units[located]
            taken = rng.random(cancelling.shape) < np.where(local, 0.9, 0.2)
            drawn[:, located] = np.where(taken, cancelling, drawn[:, located])
        if self.given is not None:
            near = self.given / units * np.exp(0.3 * rng.standard_normal(shape))
            drawn = np.where(rng.random((count, 1)) < 0.5, near, drawn)
        return drawn

    def _sample(self, inputs: Array) -> tuple[Array, Array]:
        """Inputs and weights for `polish`. The extreme rows, with no weight, keep it in the domain."""
        weights = np.append(np.ones(inputs.shape[1]), np.zeros(self.extremes.shape[1]))
        return np.ascontiguousarray(np.concatenate([inputs, self.extremes], axis=1)), weights[None]

    def screened(self, inputs: Array, count: int, rng: Random) -> Array:
        """Draws with their linear parameters fitted to the inputs, the best first."""
        drawn = self.draw(count, rng)
        return drawn[np.argsort(polish(self.fitting, *self._sample(inputs), drawn, 0), kind="stable")]

    def fitted(self, inputs: Array, weights: Array, near: Array) -> Array:
        """Local optima on a sample of the weighted rows: from the user's guess, `near`, and afar."""
        rng = np.random.default_rng([crc32(near.astype(np.float32).tobytes()), int(weights.argmax())])
        rows = max(_ROWS, len(near) // 2 * STRIP)
        sample = inputs.take(stratified(weights, rows, rng.random(rows)), axis=1)
        firsts = [near] if self.given is None else [self.given / self.fitting.units, near]
        if not self.curve.linear.all():
            firsts += list(
                self.screened(sample, _SCREENED * (8 if self._periodic.any() else 1), rng)[:_POLISHED]
            )
        candidates = np.array(firsts)
        polish(self.fitting, *self._sample(sample), candidates, _ROUNDS)
        return candidates
