"""A mean given by a formula, with normal noise. The M-step is a damped Gauss-Newton step."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from emcore import threads
from emcore.arrays import Array, Parameters, summed
from emcore.covariance.structure import Covariance
from emcore.data.matrix import Matrix
from emcore.data.rows import Chunk, Rows
from emcore.data.table import Table
from emcore.errors import InputError
from emcore.families.base.columns import Place, Taken
from emcore.families.base.emission import Needs, Pieces
from emcore.families.base.normal import Noisy
from emcore.families.gaussian import rows_for_noise
from emcore.families.nonlinear.curve import Curve
from emcore.families.nonlinear.family import formula_of, resolved, terms
from emcore.families.nonlinear.guesses import Guesses, extreme_rows, stratified
from emcore.families.regression.linear import most_varied, pulls
from emcore.formula.expression import evaluated
from emcore.formula.parser import formula_error
from emcore.kernels.formula import Program, evaluate, moments, squares
from emcore.kernels.polish import Fitting, damped
from emcore.model.design import lacking
from emcore.options import Options, as_list
from emcore.parameters.coordinates import Coordinates, Free
from emcore.parameters.given import Given
from emcore.solvers.problem import OWN, LeastSquares
from emcore.solvers.solver import Solver

_DAMPINGS = (0.0, 1e-6, 1e-4, 1e-3, 1e-2, 0.1, 1.0, 10.0, 1e2, 1e4, 1e6)
_IMPOSSIBLE = -1e308
"""The log-density where the formula is undefined. Its sum over rows is -∞, which the driver rejects."""
_MOST_FEATURES = 40


class _Prepared(NamedTuple):
    raw: Array  # the parameters in the data's units
    density: Program
    arguments: Array  # the density's parameters


class _Piece(NamedTuple):
    moments: Array  # of (the mean's slopes, the residual)
    weights: Array
    masses: Array


@dataclass(frozen=True, eq=False)
class Nonlinear(Noisy):
    """`coefficients` is K×P: the formula's parameters, each in its natural unit."""

    curve: Curve
    lines: Array
    method: Solver
    guesses: Guesses | None = None  # None when predicting, in the data's own units
    partial: bool = False  # whether these are only some of the rows

    @classmethod
    def resolve(cls, spec: Any, table: Table, taken: Taken, place: Place) -> Any:
        return resolved(spec, table, taken, place)

    @classmethod
    def needs(cls, spec: Any) -> Needs:
        return Needs(numbers=as_list(spec.target), inputs=formula_of(spec).variables)

    @classmethod
    def rows_needed(cls, spec: Any, components: int) -> int:
        return components * len(spec.parameters) + rows_for_noise(spec.covariance, components, 1)

    @classmethod
    def for_fitting(cls, spec: Any, rows: Rows, options: Options) -> Self:
        formula = formula_of(spec)
        matrix = Matrix.standardised(rows, terms(spec, formula))
        if matrix.constant[-1]:
            raise InputError(f"The target {spec.target[0]!r} never varies.", "model", "target")
        curve = Curve(formula, float(matrix.centres[-1]), float(matrix.scales[-1]))
        lines = curve.lines(rows, matrix.values[-1], rows.weights > 0)
        typical = lines.take(stratified(rows.weights, 512, np.random.default_rng(0).random(512)), axis=1)
        given = np.array([*spec.parameters.values()]) if isinstance(spec.parameters, dict) else None
        guesses = Guesses(curve, typical, extreme_rows(curve, lines), given)
        covariance = Covariance.measured(matrix, 1).of_kind(as_list(spec.covariance)[0])
        method = Solver.named(options.solver, options.inner_steps)
        emission = cls(spec, rows, matrix, covariance, curve, lines, method, guesses)
        if options.init is None:
            emission._anchor  # noqa: B018  (it raises if there is none)
        return emission

    @classmethod
    def for_predicting(cls, spec: Any, rows: Rows, given: Given) -> Self:
        curve = Curve(formula_of(spec), 0.0, 1.0)
        matrix, gaps = Matrix.raw(rows, terms(spec, curve.formula)), lacking(rows, curve.formula.variables)
        usable = rows.lay(1.0 if gaps is None else ~gaps) > 0
        lines = curve.lines(rows, matrix.values[-1], usable)
        emission = cls(
            spec, rows, matrix, Covariance.unbounded(1).of_kind(spec.covariance), curve, lines, Solver()
        )
        if (row := emission._undefined_row(emission._read(given, spec.components), usable)) is not None:
            where = rows.table.layout.place(row).capitalize()
            raise InputError(
                f"{where} lies outside the domain of the fitted formula, or overflows it.",
                "data",
            )
        return emission

    def on(self, rows: Rows) -> Self:
        matrix = self.matrix.on(rows)
        lines = self.curve.lines(rows, matrix.values[-1], rows.weights > 0)
        return replace(self, rows=rows, matrix=matrix, lines=lines, partial=True)

    def _undefined_row(self, parameters: Array, usable: Array) -> int | None:
        undefined = (self.curve.undefined(self.lines, parameters).any(axis=0) & usable)[self.rows.slots]
        rows = self.rows.pick(np.arange(self.rows.table.rows))[undefined]
        return int(rows[0]) if len(rows) else None

    @property
    def _guesses(self) -> Guesses:
        assert self.guesses is not None
        return self.guesses

    @cached_property
    def _fitting(self) -> Fitting:
        return self.guesses.fitting if self.guesses else self.curve.fitting(np.ones(self.own_terms))

    @cached_property
    def _anchor(self) -> Array:
        """Coefficients at which the formula is defined in every row."""
        guesses, units, counted = self._guesses, self._fitting.units, self.rows.weights > 0
        firsts = [] if guesses.given is None else [guesses.given / units]
        for count in (32, 2000):
            drawn = guesses.screened(guesses.typical[:, ::16], count, np.random.default_rng(0))
            for own in (*firsts, *drawn[:8]):
                if self._undefined_row((own * units)[None], counted) is None:
                    return own
        row = self._undefined_row(guesses.given[None] if guesses.given is not None else units[None], counted)
        where = "all rows" if row is None else self.rows.table.layout.place(row)
        raise formula_error(
            f"The formula has no finite value in {where}, for any "
            "parameters tried. Look for a log or root of a negative number, or a division by 0; "
            "or give first guesses in `parameters`."
        )

    @property
    def solver(self) -> str:
        return self.method.name

    @property
    def own_terms(self) -> int:
        return len(self.spec.parameters)

    @property
    def cost(self) -> float:
        return (
            2
            + 0.1 * len(self._fitting.slopes.steps)
            + 0.25 * len(self.curve.mean.steps)
            + 0.02 * self.own_terms**2
        )

    def prepare(self, parameters: Parameters) -> _Prepared:
        whiteners, offsets = self.covariance.whiten(parameters["covariances"])
        raw = parameters["coefficients"] * self._fitting.units
        offsets = offsets + self._beyond(raw)
        arguments = np.concatenate([raw, offsets[:, None], -0.5 * whiteners[:, 0] ** 2], axis=1)
        return _Prepared(raw, self.curve.density, arguments)

    def _beyond(self, raw: Array) -> Array | float:
        """0, or NaN for a component that is defined in these rows but not in the extremes of the others."""
        if not self.partial:
            return 0.0
        lines = self._guesses.extremes
        return squares(
            self._fitting.residual, lines, 0, lines.shape[1], raw, np.zeros((len(raw), lines.shape[1]))
        )

    def log_density(self, prepared: _Prepared, chunk: Chunk, out: Array) -> None:
        evaluate(prepared.density, self.lines, chunk.start, chunk.stop, prepared.arguments, out)
        if self.guesses and not np.isfinite(out.sum()):
            out[:] = _IMPOSSIBLE

    def collect(self, prepared: _Prepared, chunk: Chunk, responsibilities: Array) -> _Piece:
        fitting, weights = self._fitting, responsibilities.copy()
        sums = moments(
            fitting.slopes, self.lines, chunk.start, chunk.stop, prepared.raw, fitting.factors, weights
        )
        return _Piece(sums, weights, weights.sum(axis=1))

    def _losses(self, coefficients: Array, weights: list[Array]) -> Array:
        """Each line's sum of squares, under the `weights` of each chunk; not finite where it is undefined."""
        raw, program = coefficients * self._fitting.units, self._fitting.residual

        def part(chunk: Chunk) -> Array:
            return squares(program, self.lines, chunk.start, chunk.stop, raw, weights[chunk.number])

        return summed(threads.each(part, self.rows.chunks)) + self._beyond(raw)

    def _problem(self, sums: Array, parameters: Parameters, damping: float) -> tuple[LeastSquares, Array]:
        gram, gradient, scales = damped(sums, parameters["coefficients"], damping)
        return LeastSquares(
            gram, gradient, 1 / parameters["covariances"], np.full(self.own_terms, OWN)
        ), scales

    def _improved(self, method: Solver, pieces: Pieces, parameters: Parameters) -> tuple[Array, Array]:
        """The coefficients and their sums of squares. A step is damped until it gains near its promise."""
        sums, weights = summed([piece.moments for piece in pieces]), [piece.weights for piece in pieces]
        old, before = parameters["coefficients"], sums[:, -1, -1]
        best, losses, pending = old.copy(), before.copy(), np.ones(len(old), bool)
        for damping in _DAMPINGS:
            problem, scales = self._problem(sums, parameters, damping)
            step = method.step(problem)[:, 0]
            promised = (step * problem.gradient[:, 0]).sum(axis=1)
            trial = old + step * scales
            after = self._losses(trial, weights)
            better = pending & (after <= losses)
            best[better], losses[better] = trial[better], after[better]
            pending &= ~(before - losses >= 0.2 * promised - 1e-13 * before)
            if not pending.any():
                break
        return best, losses

    def maximize(self, pieces: Pieces, parameters: Parameters) -> Parameters:
        coefficients, losses = self._improved(self.method, pieces, parameters)
        masses = summed([piece.masses for piece in pieces])
        covariances = self.covariance.estimate(losses.reshape(-1, 1, 1), masses, parameters["covariances"])
        return {"coefficients": coefficients, "covariances": covariances}

    def slack(self, pieces: Pieces, parameters: Parameters) -> float:
        """At a kink or at the edge of the domain the linear model promises gains that no step can get."""
        sums = summed([piece.moments for piece in pieces])
        promised = self.method.slack(self._problem(sums, parameters, 0.0)[0])
        if promised < 1e-9:
            return promised
        gains = sums[:, -1, -1] - self._improved(Solver(), pieces, parameters)[1]
        return min(promised, float(gains @ (0.5 / parameters["covariances"][:, 0, 0])))

    def coordinates(self, components: int) -> dict[str, Coordinates]:
        return {
            "coefficients": Free.where(np.ones((components, self.own_terms), bool)),
            "covariances": self.covariance.coordinates(components),
        }

    def gradients(self, pieces: Pieces, parameters: Parameters) -> Parameters:
        sums, masses = summed([piece.moments for piece in pieces]), summed([piece.masses for piece in pieces])
        return {
            "coefficients": sums[:, -1, :-1] / parameters["covariances"][:, 0],
            "covariances": self.covariance.gradient(sums[:, -1:, -1:], masses, parameters["covariances"]),
        }

    def describe(self, parameters: Parameters) -> dict[str, Any]:
        lines, names = (parameters["coefficients"] * self._fitting.units).tolist(), self.curve.formula.names
        return {
            "coefficients": [{self.spec.target[0]: dict(zip(names, own, strict=True))} for own in lines],
            "covariances": self.covariance.describe(parameters["covariances"]),
        }

    def _read(self, given: Given, components: int) -> Array:
        lines = given["coefficients"].items(components)
        return np.array([own[self.spec.target[0]].named(self.curve.formula.names) for own in lines])

    def parse(self, given: Given, components: int) -> Parameters:
        raw = self._read(given, components)
        if self.guesses and (row := self._undefined_row(raw, self.rows.weights > 0)) is not None:
            where = self.rows.table.layout.place(row)
            raise given["coefficients"].error(f"with these the formula has no finite value in {where}.")
        covariances = self.covariance.parse(given["covariances"], components)
        return {"coefficients": raw / self._fitting.units, "covariances": covariances}

    def sort_key(self, parameters: Parameters, shares: Array) -> Array:
        return most_varied(parameters["coefficients"], parameters["covariances"][:, 0, 0])

    def blank(self, components: int, rng: np.random.Generator) -> Parameters:
        drawn = self._guesses.draw(components, rng)
        zeros = [np.zeros((components, chunk.size)) for chunk in self.rows.chunks]
        defined = np.isfinite(self._losses(drawn, zeros))
        coefficients = drawn if defined.all() else np.where(defined[:, None], drawn, self._anchor)
        return {"coefficients": coefficients, "covariances": self.covariance.blank(components)}

    def start(self, responsibilities: Array, near: Parameters) -> Parameters:
        """Each component takes the best of several local optima; of nearly equal ones, the first."""
        chosen = []
        for weights, own in zip(responsibilities, near["coefficients"], strict=True):
            candidates = np.vstack([self._guesses.fitted(self.lines, weights, own), own])
            tiled = [np.tile(weights[chunk.span], (len(candidates), 1)) for chunk in self.rows.chunks]
            losses = np.nan_to_num(self._losses(candidates, tiled), nan=np.inf)
            chosen.append(candidates[(losses <= 1.001 * losses.min()).argmax()])
        fresh = near | {"coefficients": np.array(chosen)}
        return replace(self, method=Solver()).maximize(self.gather(responsibilities, fresh), fresh)

    def standard_means(self, parameters: Parameters) -> Array:
        return evaluated(self.curve.mean, self.lines, parameters["coefficients"] * self._fitting.units)

    def features(self) -> Array:
        return self.matrix.values[-_MOST_FEATURES:]

    def deviations(self, parameters: Parameters, component: int, weights: Array) -> Array:
        """Residual × slope: the rows' pulls on the parameters."""
        raw, fitting = parameters["coefficients"][[component]] * self._fitting.units, self._fitting
        lines = np.nan_to_num(evaluated(fitting.slopes, self.lines, raw)[0], posinf=0, neginf=0)
        slopes = lines[:-1][:_MOST_FEATURES]
        return pulls(lines[-1:], slopes / (np.abs(slopes).max(axis=1, keepdims=True) + 1e-300), weights)
