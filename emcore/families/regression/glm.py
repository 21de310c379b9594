"""Generalised linear regression: a `Response` around a linear predictor, perhaps with structural zeros."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from threading import get_ident
from typing import NamedTuple, Self

import numpy as np

from emcore import threads
from emcore.arrays import Array, Parameters, Statistics
from emcore.covariance.collapse import Health, diagnose
from emcore.covariance.diagonal import Diagonal
from emcore.data.matrix import Matrix
from emcore.data.rows import Chunk, Rows
from emcore.families.base.dispersion import MOST_SHAPE
from emcore.families.base.emission import Emission, Review, Revisit
from emcore.families.base.family import Footprint
from emcore.families.base.targets import MOST_FEATURES, most_varied, row_scores
from emcore.families.regression.coefficients import Coefficients
from emcore.families.regression.limits import limit_notes
from emcore.families.regression.newton import Newton
from emcore.families.regression.response import Response
from emcore.families.regression.zeros import Zeros
from emcore.kernels.glm import inflate, newton_sums
from emcore.kernels.products import affine
from emcore.kernels.simd import aligned
from emcore.notes import Note
from emcore.parameters.blocks import Block
from emcore.parameters.groups import Groups, sharing_caches
from emcore.parameters.held import Held
from emcore.solvers.problem import OWN
from emcore.solvers.solver import Solver

_STARTING_STEPS = 2
_NO_DERIVATIVES = np.empty((0, 0, 0, 0))


class _Prepared(NamedTuple):
    coefficients: Array  # K×(1+P)
    dispersions: Array  # K, and unused by a response that has none
    logits: Array | None  # the coefficients of a structural zero's logit
    latest: dict[int, tuple[Chunk, Array]]  # for each thread, the derivatives that `log_density` left


@dataclass(frozen=True, eq=False)
class GeneralisedRegression(Emission):
    """The statistics are those of its `Newton` step."""

    matrix: Matrix  # the mean's terms, and then any that only the zeros have
    coefficients: Coefficients
    response: Response
    offset: str | None
    zeros: Zeros | None
    method: Solver
    floors: Diagonal | None = None  # of a continuous target, by which a collapse is told
    fitting: bool = True

    may_overshoot = True

    @staticmethod
    def footprint(linear: Footprint, response: Response, zero_terms: int) -> Footprint:
        """From that of a linear model with the terms of both the mean and the zeros."""
        return replace(
            linear,
            row_numbers=linear.row_numbers + 10 + 3 * bool(zero_terms),
            statistics=linear.statistics * (7 if zero_terms > 1 else 2),
            nanoseconds=linear.nanoseconds + response.nanoseconds * (2 if zero_terms else 1),
        )

    def on(self, rows: Rows) -> Self:
        return replace(self, rows=rows, matrix=self.matrix.on(rows))

    def holding(self, held: Mapping[str, Held]) -> Self:
        return replace(self, held=held)

    @property
    def holds(self) -> frozenset[str]:  # type: ignore[override]
        return frozenset(self._newton.sizes)

    def blocks(self, components: int) -> list[Block]:
        blocks = [self.coefficients.block(components, self.matrix, np.zeros(1), np.ones(1))]
        if self.response.dispersion:
            blocks.append(self.response.dispersion.block(components))
        return [*blocks, self.zeros.block(components, self.matrix)] if self.zeros else blocks

    @cached_property
    def _data(self) -> Array:
        return self.response.laid_out(self.rows)

    @cached_property
    def _offsets(self) -> Array | None:
        return None if self.offset is None else self.rows.lay(np.nan_to_num(self.rows.numbers(self.offset)))

    @cached_property
    def _newton(self) -> Newton:
        dispersion, zeros = self.response.dispersion, self.zeros
        sizes = {"coefficients": len(self.coefficients.roles)}
        sizes |= {dispersion.key: 1} if dispersion else {}
        sizes |= {zeros.key: len(zeros.places)} if zeros else {}
        scalars = [own for own in (dispersion, zeros.scalar if zeros else None) if own]
        return Newton(
            self.coefficients.roles, sizes, scalars, not (zeros and self.response.discrete), self.held
        )

    @cached_property
    def _edges(self) -> Array:
        """Of each predictor's coefficients in `newton_sums`, where a linear one has every term."""
        width, zeros = 1 + len(self.matrix.terms), self.zeros
        sizes = [
            width,
            *[1] * bool(self.response.dispersion),
            *([width if zeros.terms else 1] if zeros else []),
        ]
        return np.cumsum([0, *sizes])

    @cached_property
    def _used(self) -> Array | None:
        """Which of those the model has. None if it has them all."""
        if not (self.zeros and self.zeros.terms):
            return None
        between = np.arange(self._edges[1], self._edges[-2])
        return np.concatenate(
            [np.arange(len(self.coefficients.roles)), between, self._edges[-2] + self.zeros.places]
        )

    # The E-step.

    def _linear(self, coefficients: Array, chunk: Chunk, out: Array | None = None) -> Array:
        out = aligned(len(coefficients), chunk.size) if out is None else out
        affine(coefficients, self.matrix.values, chunk.start, chunk.stop, out)
        return out

    def _predictors(self, coefficients: Array, chunk: Chunk, out: Array | None = None) -> Array:
        out = self._linear(coefficients, chunk, out)
        if self._offsets is not None:
            out += self._offsets[chunk.span]
        return out

    @property
    def _whole(self) -> Chunk:
        return Chunk(0, 0, self.rows.width)

    def prepare(self, parameters: Parameters) -> _Prepared:
        coefficients, dispersion, zeros = parameters["coefficients"], self.response.dispersion, self.zeros
        return _Prepared(
            coefficients.reshape(len(coefficients), -1),
            parameters[dispersion.key] if dispersion else np.empty(0),
            zeros.logits(parameters[zeros.key]) if zeros else None,
            {},
        )

    def _evaluate(
        self, prepared: _Prepared, chunk: Chunk, predictors: Array, differentiate: bool = True
    ) -> Array:
        """In place, from η to the log-density. Returns each row's derivatives."""
        data, response, out = self._data, self.response, _NO_DERIVATIVES
        if differentiate:
            count = len(self._edges) - 1
            out = aligned(count * (count + 1) * len(predictors), chunk.size).reshape(
                count, count + 1, -1, chunk.size
            )
        response.log_density(data, chunk.start, predictors, prepared.dispersions, out)
        if prepared.logits is not None:
            inflate(
                data, chunk.start, response.discrete, self._linear(prepared.logits, chunk), predictors, out
            )
        return out

    @cached_property
    def _collects_at_once(self) -> bool:
        """Whether a chunk's `collect` tends to follow its `log_density`, and can share its exponentials."""
        return self.fitting and (self.rows.opens is None or len(self.rows.chunks) == 1)

    def log_density(self, prepared: _Prepared, chunk: Chunk, out: Array) -> None:
        self._predictors(prepared.coefficients, chunk, out)
        derivatives = self._evaluate(prepared, chunk, out, self._collects_at_once)
        if self._collects_at_once:
            prepared.latest[get_ident()] = chunk, derivatives

    def collect(self, prepared: _Prepared, chunk: Chunk, responsibilities: Array) -> Statistics:
        known, derivatives = prepared.latest.pop(get_ident(), (None, _NO_DERIVATIVES))
        if known != chunk:
            derivatives = self._evaluate(prepared, chunk, self._predictors(prepared.coefficients, chunk))
        information, gradient = newton_sums(
            self.matrix.values, chunk.start, self._edges, derivatives, responsibilities
        )
        if (used := self._used) is None:
            return information, gradient
        return information.take(used, axis=1).take(used, axis=2), gradient.take(used, axis=1)

    # The M-step.

    def maximize(self, statistics: Statistics, parameters: Parameters) -> Parameters:
        return self._newton.stepped(self.method, statistics, parameters, 1.0)

    def retry(
        self, statistics: Statistics, parameters: Parameters, share: float, revisit: Revisit
    ) -> Parameters:
        return self._newton.stepped(self.method, statistics, parameters, share)

    def slack(self, statistics: Statistics, parameters: Parameters, revisit: Revisit) -> float:
        return self.method.slack(self._newton.problem(statistics, parameters))

    def gradients(self, statistics: Statistics, parameters: Parameters) -> Parameters:
        return self._newton.gradients(statistics, parameters)

    def rounding(self, parameters: Parameters) -> float:
        """η has its last digit wrong, and the density's slope in η is about the root of its information."""
        if self.response.discrete:
            return 1e-12 + 1e-13 * self._largest**0.5
        return 1e-12 + 1e-13 * float(self.prepare(parameters).dispersions.max()) ** 0.5

    @cached_property
    def _largest(self) -> float:
        return float(self._data[0].max())

    @property
    def solver(self) -> str:
        return self.method.name

    # Hints for the search.

    @property
    def cost(self) -> float:
        size, zeros = 1 + len(self.matrix.terms), self.zeros
        grams = 3 if zeros and zeros.terms else 1
        return self.response.nanoseconds * (2 if zeros else 1) + 0.3 * size + 0.012 * grams * size**2

    @property
    def has_inputs(self) -> bool:
        return bool(self.matrix.terms)

    @property
    def is_concave(self) -> bool:
        return self._newton.concave

    def stacked(self, groups: Groups, prior_rows: float = 0.0) -> Self | None:
        if not self.method.keeps_apart(self._newton.roles):
            return None
        return sharing_caches(self, _newton=sharing_caches(self._newton, groups=groups))

    def blank(self, components: int, rng: np.random.Generator) -> Parameters:
        blank = self._blank_response(components)
        return (
            blank | {self.zeros.key: self.zeros.constant(np.full(components, 0.1))} if self.zeros else blank
        )

    def _blank_response(self, components: int) -> Parameters:
        blank, dispersion = {"coefficients": self.coefficients.zeros(components)}, self.response.dispersion
        return blank | {dispersion.key: np.ones(components)} if dispersion else blank

    @cached_property
    def _plain(self) -> Self:
        """Without structural zeros."""
        if self.zeros is None:
            return self
        size = len(self.coefficients.terms)
        return replace(self, zeros=None, matrix=self.matrix.leading(size))

    @cached_property
    def _linked(self) -> Array:
        """By slot, what the terms should add up to for that row alone."""
        return self.response.linked(self._data) - (0.0 if self._offsets is None else self._offsets)

    def start(self, responsibilities: Array, near: Parameters) -> Parameters:
        """Structural zeros begin as a share of the zeros, and the response begins on the other rows."""
        weights, softening = self.rows.weights, self.response.softening
        shares = responsibilities.mean(axis=1, keepdims=True) * (softening / weights.mean())
        softened = (1 - softening) * responsibilities + shares * weights
        if self.zeros is None:
            return self._fitted_to(softened, self._newton.groups)
        structural = (self._data[0] == 0) * (0.5 if self.response.discrete else 1.0)
        probabilities = np.clip(softened @ structural / (softened.sum(axis=1) + 1e-100), 0.01, 0.9)
        fresh = self._plain._fitted_to(softened * (1 - structural), self._newton.groups)
        return fresh | {self.zeros.key: self.zeros.constant(probabilities)}

    def _fitted_to(self, weights: Array, groups: Groups | None) -> Parameters:
        """The first step regresses the linked target on the terms, so it needs no coefficients."""
        fresh, exact, newton = (
            self._blank_response(len(weights)),
            Solver(),
            sharing_caches(self._newton, groups=groups),
        )
        prepared, linked = self.prepare(fresh), self.response.linked(self._data)

        def about_each_row(chunk: Chunk, own: Array) -> Statistics:
            predictors = aligned(len(own), chunk.size)
            predictors[:] = linked[chunk.span]
            derivatives = self._evaluate(prepared, chunk, predictors)
            derivatives[0, 0] += derivatives[0, 1] * self._linked[chunk.span]
            return newton_sums(self.matrix.values, chunk.start, self._edges, derivatives, own)

        steps = newton.steps(exact, self.revisiting(weights)(about_each_row), fresh)
        coefficients = np.ascontiguousarray(steps[:, newton.spans["coefficients"]])
        fresh["coefficients"] = coefficients[:, None]
        if dispersion := self.response.dispersion:
            predictors = self._predictors(coefficients, self._whole)
            fresh[dispersion.key] = self.response.rough_dispersions(self._data, predictors, weights)
        for _ in range(_STARTING_STEPS):
            fresh = newton.stepped(exact, self.gather(weights, fresh), fresh, 0.9)
        return fresh

    @cached_property
    def _features(self) -> Array:
        weights = self.rows.weights / self.rows.observations
        centred = (self._linked - self._linked @ weights) * (weights > 0)
        target = centred / (np.sqrt(centred**2 @ weights) + 1e-100)
        terms = self.matrix.values[-MOST_FEATURES + 1 :]
        return np.concatenate([terms, target[None]], out=aligned(len(terms) + 1, len(target)))

    def features(self) -> Array:
        return self._features

    def deviations(self, parameters: Parameters, component: int, weights: Array) -> Array:
        own = self.prepare(
            {name: value[[component]] for name, value in parameters.items() if name in self._newton.sizes}
        )
        scores = self._evaluate(own, self._whole, self._predictors(own.coefficients, self._whole))[0, 0]
        scores = np.where(weights > 0, np.clip(scores, -1e20, 1e20), 0.0)
        return row_scores(scores, self.matrix.values[:MOST_FEATURES], weights)

    def review(self, parameters: Parameters, sizes: Array, groups: Groups) -> Review:
        """A probability is at most 1, so only a continuous target lets a component collapse."""
        review = super().review(parameters, sizes, groups)
        if (floors := self.floors) is None:
            return review
        prepared, values, scale = self.prepare(parameters), self._data[0], floors.scales[0]
        positive = self.rows.weights * (values > 0)
        if self.zeros:
            shares = 1 - self._zero_probabilities(prepared) @ self.rows.weights / self.rows.observations
            sizes = sizes * shares + 1e-100

        def residuals(k: int) -> Array:
            predictors = self._predictors(prepared.coefficients[[k]], self._whole)
            return np.where(values > 0, values - self.response.means(self._data, predictors), np.nan) / scale

        shapes, typical = prepared.dispersions, (values / scale) ** 2 @ positive / positive.sum()
        variances = floors.conform((typical / shapes * (shapes < MOST_SHAPE))[:, None, None])
        fixing = 1 + int((self.coefficients.roles == OWN).sum())
        health = diagnose(floors, variances, sizes, groups, fixing, residuals, self.rows.weights)
        unfloored = Health.HEAPED * ((health == Health.SOUND) & floors.at_floor(variances))
        return review._replace(health=np.maximum(health, unfloored))

    # The result.

    def sort_key(self, parameters: Parameters, shares: Array) -> Array:
        prepared = self.prepare(parameters)
        return most_varied(
            prepared.coefficients, -prepared.dispersions if self.response.dispersion else shares
        )

    @cached_property
    def level_counts(self) -> list[int] | None:
        """Rows with the same inputs share one distribution, which has one parameter fewer than outcomes."""
        counted, outcomes = self.rows.weights > 0, self.response.outcomes(self._data)
        if outcomes is None:
            return None
        inputs = [*self.matrix.values, *([] if self._offsets is None else [self._offsets])]
        marks = sum((np.sqrt(j + 2.5) * own for j, own in enumerate(inputs)), np.zeros(self.rows.width))
        patterns, members = np.unique(marks[counted], return_inverse=True)
        most = np.zeros(len(patterns))
        np.maximum.at(most, members, outcomes[counted])
        return [int((most - 1).sum()) + 1]

    def warnings(self, parameters: Parameters, statistics: Callable[[], Statistics]) -> list[Note]:
        return limit_notes(self._newton, statistics(), parameters, self.response, self.zeros, self._extremes)

    def _extremes(self, coefficients: Array) -> Array:
        """2×K: the least and the greatest value of a linear function of the terms, in the rows that count."""

        def of_chunk(chunk: Chunk) -> Array:
            values = self._linear(np.ascontiguousarray(coefficients), chunk)[
                :, self.rows.weights[chunk.span] > 0
            ]
            return np.array([values.min(axis=1, initial=np.inf), values.max(axis=1, initial=-np.inf)])

        each = np.array(threads.each(of_chunk, self.rows.chunks))
        return np.array([each[:, 0].min(axis=0), each[:, 1].max(axis=0)])

    def _zero_probabilities(self, prepared: _Prepared) -> Array:
        assert prepared.logits is not None
        return 1 / (1 + np.exp(np.minimum(-self._linear(prepared.logits, self._whole), 700.0)))

    def means(self, parameters: Parameters) -> Array:
        prepared = self.prepare(parameters)
        means = self.response.means(self._data, self._predictors(prepared.coefficients, self._whole))
        return (means * (1 - self._zero_probabilities(prepared)) if self.zeros else means)[:, None]

    def imputed(self, parameters: Parameters, probabilities: Array) -> dict[str, Array]:
        if self.rows.table.missing(self.response.target) is None:
            return {}
        return {self.response.target: (probabilities * self.means(parameters)[:, 0]).sum(axis=0)}
