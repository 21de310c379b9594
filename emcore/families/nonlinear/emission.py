"""A mean given by a formula, with normal noise. The M-step is a Gauss-Newton step, damped if it loses."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from emcore.arrays import Array, Parameters, Statistics
from emcore.data.rows import Chunk, Rows
from emcore.families.base.emission import Revisit, Step
from emcore.families.base.normal import NormalNoise
from emcore.families.base.targets import MOST_FEATURES, most_varied, row_scores
from emcore.families.nonlinear.curve import Curve
from emcore.families.nonlinear.guesses import Guesses
from emcore.formula.expression import evaluated
from emcore.formula.parser import formula_error
from emcore.kernels.formula import Program, evaluate, moments, squares
from emcore.kernels.polish import Fitting, damped
from emcore.parameters.blocks import Block
from emcore.parameters.coordinates import Free
from emcore.parameters.given import Given
from emcore.parameters.groups import Groups
from emcore.solvers.directions import directions_of
from emcore.solvers.problem import OWN, LeastSquares
from emcore.solvers.solver import Solver

_DAMPINGS = (0.0, 1e-6, 1e-4, 1e-3, 1e-2, 0.1, 1.0, 10.0, 1e2, 1e4, 1e6)
_IMPOSSIBLE = -1e308
"""The log-density where the formula is undefined. Its sum over rows is -∞, which the driver rejects."""
_TRUSTED_DROP = 0.003
_MOST_DROP = 0.25
"""The linear model's sum of squares is believed down to this share of the present one."""


class _Prepared(NamedTuple):
    raw: Array  # the parameters in the data's units
    density: Program
    arguments: Array  # the density's parameters


@dataclass(frozen=True, eq=False)
class NonlinearEmission(NormalNoise):
    """`coefficients` is K×P: the formula's parameters, each in its natural unit. The statistics are the
    moments of (the mean's derivatives, the residual), and the masses."""

    curve: Curve
    inputs: Array  # what the curve's programs read, by slot
    method: Solver
    guesses: Guesses | None = None  # None when predicting, in the data's own units
    partial: bool = False  # whether these are only some of the rows

    may_overshoot = True
    holds = frozenset({"coefficients", "covariances"})

    def on(self, rows: Rows) -> Self:
        matrix = self.matrix.on(rows)
        inputs = self.curve.inputs(rows, matrix.values[-1], rows.weights > 0)
        return replace(self, rows=rows, matrix=matrix, inputs=inputs, partial=True)

    def blocks(self, components: int) -> list[Block]:
        def from_data(array: Array, given: Given) -> Array:
            if self.guesses and (where := self.undefined_at(array[:, 0], self.rows.weights > 0)) is not None:
                raise given.error(f"with these the formula has no finite value in {where}.")
            return array[:, 0] / self._fitting.units

        coefficients = Block(
            "coefficients",
            (components, self.matrix.names[-1:], self.curve.formula.names),
            Free.everywhere(components, self.own_terms),
            to_data=lambda value: (value * self._fitting.units)[:, None],
            from_data=from_data,
        )
        return [coefficients, self.covariance.block("covariances", components)]

    def undefined_at(self, parameters: Array, usable: Array) -> str | None:
        """The place of the first usable row in which one of these sets of parameters gives no finite mean."""
        undefined = (self.curve.undefined(self.inputs, parameters).any(axis=0) & usable)[self.rows.slots]
        rows = self.rows.pick(np.arange(self.rows.table.rows))[undefined]
        return self.rows.table.layout.place(int(rows[0])) if len(rows) else None

    @property
    def _guesses(self) -> Guesses:
        assert self.guesses is not None
        return self.guesses

    @cached_property
    def _fitting(self) -> Fitting:
        return self.guesses.fitting if self.guesses else self.curve.fitting(np.ones(self.own_terms))

    @cached_property
    def anchor(self) -> Array:
        """Coefficients at which the formula is defined in every row."""
        guesses, units, counted = self._guesses, self._fitting.units, self.rows.weights > 0
        firsts = [] if guesses.given is None else [guesses.given / units]
        for count in (32, 2000):
            drawn = guesses.screened(guesses.typical[:, ::16], count, np.random.default_rng(0))
            for own in (*firsts, *drawn[:8]):
                if self.undefined_at((own * units)[None], counted) is None:
                    return own
        where = self.undefined_at((units if guesses.given is None else guesses.given)[None], counted)
        raise formula_error(
            f"The formula has no finite value in {where or 'all rows'}, for any "
            "parameters tried. Look for a log or root of a negative number, or a division by 0; "
            "or give first guesses in `parameters`."
        )

    @property
    def solver(self) -> str:
        return self.method.name

    @property
    def own_terms(self) -> int:
        return len(self.curve.formula.names)

    @property
    def is_concave(self) -> bool:
        return False

    @property
    def cost(self) -> float:
        return (
            2
            + 0.1 * len(self._fitting.slopes.steps)
            + 0.25 * len(self.curve.mean.steps)
            + 0.02 * self.own_terms**2
        )

    def stacked(self, groups: Groups, prior_rows: float = 0.0) -> None:
        """None, since its steps often need a retry, which only the driver gives."""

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
        inputs = self._guesses.extremes
        return squares(
            self._fitting.residual, inputs, 0, inputs.shape[1], raw, np.zeros((len(raw), inputs.shape[1]))
        )

    def log_density(self, prepared: _Prepared, chunk: Chunk, out: Array) -> None:
        evaluate(prepared.density, self.inputs, chunk.start, chunk.stop, prepared.arguments, out)
        if self.guesses and not np.isfinite(out.sum()):
            out[:] = _IMPOSSIBLE

    def collect(self, prepared: _Prepared, chunk: Chunk, responsibilities: Array) -> Statistics:
        slopes, factors = self._fitting.slopes, self._fitting.factors
        sums = moments(slopes, self.inputs, chunk.start, chunk.stop, prepared.raw, factors, responsibilities)
        return sums, responsibilities.sum(axis=1)

    def _losses(self, trials: Array, revisit: Revisit) -> Array:
        """The weighted sums of squares for trials × K × P coefficients; not finite where undefined."""
        raw = trials * self._fitting.units

        def step_of(emission: NonlinearEmission) -> Step:
            program, inputs = emission._fitting.residual, emission.inputs
            return lambda chunk, weights: np.array(
                [squares(program, inputs, chunk.start, chunk.stop, own, weights) for own in raw]
            )

        return revisit(step_of) + np.array([np.zeros(len(own)) + self._beyond(own) for own in raw])

    def _problem(self, sums: Array, parameters: Parameters, damping: float) -> tuple[LeastSquares, Array]:
        gram, gradient, scales = damped(sums, parameters["coefficients"], damping)
        roles, directions = np.full(self.own_terms, OWN), directions_of(self.held.get("coefficients"))
        return LeastSquares(gram, gradient, 1 / parameters["covariances"], roles, directions), scales

    def _with_noise(self, coefficients: Array, losses: Array, masses: Array, old: Parameters) -> Parameters:
        covariances = self.covariance.estimate(losses.reshape(-1, 1, 1), masses, old["covariances"])
        return {"coefficients": coefficients, "covariances": covariances}

    def _newton(self, sums: Array, parameters: Parameters) -> tuple[Array, Array]:
        """The coefficients after a Gauss-Newton step, and the drop that it promises in each loss."""
        problem, scales = self._problem(sums, parameters, 0.0)
        step = self.method.step(problem)
        promised = (step * (2 * problem.gradient - step @ problem.gram)).sum(axis=(1, 2))
        return parameters["coefficients"] + step[:, 0] * scales, promised

    def maximize(self, statistics: Statistics, parameters: Parameters) -> Parameters:
        sums, masses = statistics
        (coefficients, promised), before = self._newton(sums, parameters), sums[:, -1, -1]
        return self._with_noise(
            coefficients, np.maximum(before - promised, _MOST_DROP * before), masses, parameters
        )

    def step(self, statistics: Statistics, parameters: Parameters, revisit: Revisit) -> Parameters:
        """A step that promises much leaves the region where the curve is nearly linear, so it is checked."""
        sums, masses = statistics
        (coefficients, promised), before = self._newton(sums, parameters), sums[:, -1, -1]
        if (promised <= _TRUSTED_DROP * before).all():
            return self._with_noise(coefficients, before - promised, masses, parameters)
        if ((losses := self._losses(coefficients[None], revisit)[0]) <= before).all():
            return self._with_noise(coefficients, losses, masses, parameters)
        return self.retry(statistics, parameters, 1.0, revisit)

    def _best_damped(
        self, method: Solver, sums: Array, parameters: Parameters, revisit: Revisit
    ) -> tuple[Array, Array]:
        """Each component's best coefficients among the old ones and ever more damped steps; and losses."""
        old = parameters["coefficients"]
        problems = (self._problem(sums, parameters, damping) for damping in _DAMPINGS)
        trials = np.array([old, *(old + method.step(problem)[:, 0] * scales for problem, scales in problems)])
        losses = np.vstack([sums[:, -1, -1], np.nan_to_num(self._losses(trials[1:], revisit), nan=np.inf)])
        return trials[losses.argmin(axis=0), np.arange(len(old))], losses.min(axis=0)

    def retry(
        self, statistics: Statistics, parameters: Parameters, share: float, revisit: Revisit
    ) -> Parameters:
        """A damped step, whatever the `share`: in a curved valley a shorter step is a poor remedy."""
        sums, masses = statistics
        return self._with_noise(
            *self._best_damped(self.method, sums, parameters, revisit), masses, parameters
        )

    def slack(self, statistics: Statistics, parameters: Parameters, revisit: Revisit) -> float:
        """At a kink or at the edge of the domain the linear model promises gains that no step can get."""
        sums = statistics[0]
        promised = self.method.slack(self._problem(sums, parameters, 0.0)[0])
        if promised < 1e-9:
            return promised
        gains = sums[:, -1, -1] - self._best_damped(Solver(), sums, parameters, revisit)[1]
        return min(promised, float(gains @ (0.5 / parameters["covariances"][:, 0, 0])))

    def gradients(self, statistics: Statistics, parameters: Parameters) -> Parameters:
        sums, masses = statistics
        return {
            "coefficients": sums[:, -1, :-1] / parameters["covariances"][:, 0],
            "covariances": self.covariance.gradient(sums[:, -1:, -1:], masses, parameters["covariances"]),
        }

    def sort_key(self, parameters: Parameters, shares: Array) -> Array:
        return most_varied(parameters["coefficients"], parameters["covariances"][:, 0, 0])

    def blank(self, components: int, rng: np.random.Generator) -> Parameters:
        drawn = self._guesses.draw(components, rng)
        defined = np.isfinite(
            self._losses(drawn[None], self.revisiting(np.zeros((components, self.rows.width))))[0]
        )
        coefficients = drawn if defined.all() else np.where(defined[:, None], drawn, self.anchor)
        return {"coefficients": coefficients, "covariances": self.covariance.identity(components)}

    def start(self, responsibilities: Array, near: Parameters) -> Parameters:
        """Each component takes the best of several local optima; of nearly equal ones, the first."""
        chosen = []
        for weights, own in zip(responsibilities, near["coefficients"], strict=True):
            candidates = np.vstack([self._guesses.fitted(self.inputs, weights, own), own])
            losses = np.nan_to_num(
                self._losses(candidates[:, None], self.revisiting(weights[None]))[:, 0], nan=np.inf
            )
            chosen.append(candidates[(losses <= 1.001 * losses.min()).argmax()])
        fresh = near | {"coefficients": np.array(chosen)}
        statistics, exact = self.gather(responsibilities, fresh), replace(self, method=Solver())
        return exact.retry(statistics, fresh, 1.0, self.revisiting(responsibilities))

    def standard_means(self, parameters: Parameters) -> Array:
        return evaluated(self.curve.mean, self.inputs, parameters["coefficients"] * self._fitting.units)

    def features(self) -> Array:
        return self.matrix.values[-MOST_FEATURES:]

    def deviations(self, parameters: Parameters, component: int, weights: Array) -> Array:
        raw, fitting = parameters["coefficients"][[component]] * self._fitting.units, self._fitting
        outputs = np.nan_to_num(evaluated(fitting.slopes, self.inputs, raw)[0], posinf=0, neginf=0)
        slopes = outputs[:-1][:MOST_FEATURES]
        return row_scores(
            outputs[-1:], slopes / (np.abs(slopes).max(axis=1, keepdims=True) + 1e-300), weights
        )
