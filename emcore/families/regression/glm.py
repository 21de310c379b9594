"""Generalised linear regression: a `Response` around a linear predictor, perhaps with structural zeros."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from threading import get_ident
from typing import NamedTuple, Self

import numpy as np

from emcore import threads
from emcore.arrays import Array, Parameters, Statistics
from emcore.data.matrix import Matrix
from emcore.data.rows import Chunk, Rows
from emcore.families.base.emission import Revisit
from emcore.families.base.retried import RetriedSteps
from emcore.families.base.targets import most_varied
from emcore.families.regression.coefficients import Coefficients
from emcore.families.regression.limits import limit_notes
from emcore.families.regression.newton import Newton
from emcore.families.regression.response import Response
from emcore.families.regression.zeros import Zeros, fingerprints
from emcore.kernels.glm import inflate, newton_sums
from emcore.kernels.products import affine
from emcore.kernels.simd import aligned
from emcore.notes import Note
from emcore.parameters.blocks import Block
from emcore.parameters.held import Held
from emcore.solvers.solver import Solver

_NO_DERIVATIVES = np.empty((0, 0, 0, 0))


class _Prepared(NamedTuple):
    coefficients: Array  # K×(1+P)
    dispersions: Array  # K, and unused by a response that has none
    logits: Array | None  # the coefficients of a structural zero's logit
    latest: dict[int, tuple[Chunk, Array]]  # for each thread, the derivatives that `log_density` left


@dataclass(frozen=True, eq=False)
class GeneralisedSteps(RetriedSteps):
    """The two steps, and what a result asks. The statistics are those of its `Newton` step."""

    matrix: Matrix  # the mean's terms, and then any that only the zeros have
    coefficients: Coefficients
    response: Response
    offset: str | None
    zeros: Zeros | None
    method: Solver
    fitting: bool = True  # false for a fitted model, which needs no derivatives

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
        if self.zeros:
            blocks.append(replace(self.zeros.block(components, self.matrix), zero_patterns=self._patterns))
        return blocks

    @cached_property
    def _patterns(self) -> int | None:
        return self.zeros.patterns(self.matrix) if self.zeros and self.fitting else None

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
        """Where the coefficients of the mean, the dispersion and the zeros begin and end in `newton_sums`.
        There a linear predictor has every term of the matrix."""
        width, zeros = 1 + len(self.matrix.terms), self.zeros
        sizes = [
            width,
            *[1] * bool(self.response.dispersion),
            *([width if zeros.terms else 1] if zeros else []),
        ]
        return np.cumsum([0, *sizes])

    @cached_property
    def _used(self) -> Array | None:
        """The places of the model's own coefficients among those. None if it has them all."""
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
        """Turns `predictors` from η into log-densities, in place. Returns each row's derivatives."""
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

    def stepped(self, statistics: Statistics, parameters: Parameters, share: float) -> Parameters:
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
        patterns, members = np.unique(fingerprints(inputs, self.rows.width)[counted], return_inverse=True)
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
