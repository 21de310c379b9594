"""EM for a mixture of factor analysers (Ghahramani and Hinton 1996). Nothing here is D×D."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Self

import numpy as np

from emcore.arrays import Array, Parameters, Statistics
from emcore.covariance.collapse import diagnose, excess
from emcore.covariance.diagonal import Diagonal
from emcore.covariance.registry import factors_of
from emcore.covariance.spread import Spread
from emcore.data.matrix import Matrix
from emcore.data.rows import Chunk, Rows
from emcore.families.base.emission import Review
from emcore.families.base.normal_columns import discrete_notes, normal_sort_key, uneven_notes
from emcore.families.base.retried import RetriedSteps
from emcore.families.factor.blocks import NoiseVariances, canonical, factor_blocks
from emcore.kernels.factor_step import factor_step
from emcore.kernels.factors import factor_pass
from emcore.kernels.simd import aligned
from emcore.notes import Note, listing, note
from emcore.parameters.blocks import Block
from emcore.parameters.groups import Groups, sharing_caches

_LEAST_NOISE = 1e-8
"""As a share of a column's variance. Below it, V loses too many digits."""
_STARTING_STEPS = 5
_NAMES = ("means", "loadings", "noise_variances")


@dataclass(frozen=True, eq=False)
class FactorEmission(RetriedSteps):
    """`means` is K×D, `loadings` K×D×q, and `noise_variances` K×D, the same for every component."""

    matrix: Matrix
    spread: Spread
    factors: int
    groups: Groups | None = field(default=None, kw_only=True)  # in a stack of runs

    def on(self, rows: Rows) -> Self:
        return replace(self, rows=rows, matrix=self.matrix.on(rows))

    def with_covariance(self, name: str) -> Self:
        return replace(self, factors=factors_of(name) or self.factors)

    @cached_property
    def _floors(self) -> Array:
        return self.spread.floors(_LEAST_NOISE)

    @cached_property
    def _cells(self) -> Array:
        return self.matrix.with_gaps() if self.matrix.missing else self.matrix.values

    @cached_property
    def _offsets(self) -> Array:
        return -np.log(np.sqrt(2 * np.pi) * self.matrix.scales)

    def blocks(self, components: int) -> list[Block]:
        return factor_blocks(components, self.factors, self.matrix.centres, self.matrix.scales, self._floors)

    def prepare(self, parameters: Parameters) -> tuple[Array, ...]:
        noise = parameters["noise_variances"]
        return parameters["means"], parameters["loadings"], 1 / noise, self._offsets - 0.5 * np.log(noise)

    def log_density(self, prepared: tuple[Array, ...], chunk: Chunk, out: Array) -> None:
        factor_pass(self._cells, chunk.start, bool(self.matrix.missing), *prepared, out, False)

    def collect(self, prepared: tuple[Array, ...], chunk: Chunk, responsibilities: Array) -> Statistics:
        return factor_pass(
            self._cells, chunk.start, bool(self.matrix.missing), *prepared, responsibilities, True
        )

    def stepped(self, statistics: Statistics, parameters: Parameters, share: float) -> Parameters:
        """EM moves a noise variance by the square of the share of it that the rows reveal, and so never gets
        to a Heywood case. With a `share` of 1 the step is longer by one such factor (MacKay 1992)."""
        means, loadings, _, sums = factor_step(*statistics, *(parameters[name] for name in _NAMES))
        sums = self.groups.totals(sums) if self.groups else sums.sum(axis=0, keepdims=True)
        noise, (best, revealed) = parameters["noise_variances"], (sums[:, :2] / sums[:, 2:]).swapaxes(0, 1)
        longer = noise + (best - noise) / np.maximum(revealed, 1e-9)
        longer = np.minimum(np.maximum(longer, np.minimum(best, noise / 3)), np.maximum(best, 3 * noise))
        return {
            "means": means,
            "loadings": loadings if self.groups else canonical(loadings),
            "noise_variances": np.maximum(best + share * (longer - best), self._floors),
        }

    def gradients(self, statistics: Statistics, parameters: Parameters) -> Parameters:
        _, _, products, sums = factor_step(*statistics, *(parameters[name] for name in _NAMES))
        noise = parameters["noise_variances"]
        slopes = products / noise[:, None]
        return {
            "means": slopes[:, 0],
            "loadings": slopes[:, 1:].transpose(0, 2, 1),
            "noise_variances": 0.5 * (statistics[1] / noise - sums[:, 1]) / noise,
        }

    def rounding(self, parameters: Parameters) -> float:
        return float(1e-14 * (100 + 1 / parameters["noise_variances"][0]).sum())

    @property
    def cost(self) -> float:
        return nanoseconds(len(self.matrix.terms), self.factors, bool(self.matrix.missing))

    @property
    def is_concave(self) -> bool:
        return False

    def stacked(self, groups: Groups, prior_rows: float = 0.0) -> Self:
        return sharing_caches(self, groups=groups)

    def blank(self, components: int, rng: np.random.Generator) -> Parameters:
        """Random loadings and noise. Starts of a single component can differ in nothing else, so two times in
        three a few columns get little noise, and become the factors."""
        shape = components, len(self.matrix.terms)
        noise = rng.uniform(0.3, 1, shape[1])
        if components == 1 and rng.random() < 2 / 3:
            noise[rng.choice(shape[1], self.factors)] = 0.01
        return {
            "means": np.zeros(shape),
            "loadings": rng.normal(size=(*shape, self.factors)) / np.sqrt(shape[1]),
            "noise_variances": np.tile(np.maximum(noise, self._floors), (components, 1)),
        }

    def start(self, responsibilities: Array, near: Parameters) -> Parameters:
        """From random loadings, the first steps are the power method for each component's widest axes. They
        keep the noise, since optima differ in which columns have little of it."""
        masses = responsibilities.sum(axis=1, keepdims=True)
        near = near | {"means": responsibilities @ self.matrix.values.T / (masses + 1e-50)}
        kept = {"noise_variances": near["noise_variances"]}
        for _ in range(_STARTING_STEPS):
            near = self.stepped(self.gather(responsibilities, near | kept), near | kept, 0.0)
        return near

    def features(self) -> Array:
        return self.matrix.values

    def _variances(self, parameters: Parameters) -> Array:
        return parameters["noise_variances"] + (parameters["loadings"] ** 2).sum(axis=2)

    def review(self, parameters: Parameters, sizes: Array, groups: Groups) -> Review:
        """A noise variance on its floor is no collapse: only a column's whole variance there is."""
        means, variances = parameters["means"], self._variances(parameters)

        def residuals(k: int) -> Array:
            return self._cells - means[k, :, None]

        structure, weights = Diagonal(self.spread), self.rows.weights
        health = diagnose(
            structure, variances[:, :, None], sizes, groups, 1 + self.factors, residuals, weights
        )
        return Review(health, sizes * excess(self.spread, means, variances), np.zeros(len(sizes)))

    def coarsened(self) -> Self | None:
        notes = uneven_notes(self.spread, self.matrix.names)
        return replace(self, spread=self.spread.coarsened(), notes=notes) if notes else None

    def sort_key(self, parameters: Parameters, shares: Array) -> Array:
        return normal_sort_key(parameters["means"][:, 0], self._variances(parameters)[:, 0], shares)

    def warnings(self, parameters: Parameters, statistics: Callable[[], Statistics]) -> list[Note]:
        noise, notes = parameters["noise_variances"], discrete_notes(self.spread, self.matrix.names)
        (components, columns), q = noise.shape, self.factors
        gradient = self.gradients(statistics(), parameters)["noise_variances"]
        if (floored := NoiseVariances(components, self._floors).boundary(noise, gradient)[0]).any():
            names = listing(list(compress(self.matrix.names, floored)))
            message = (
                f"The factors explain column {names} wholly, or but for its rounding, so its noise variance "
                "rests on the floor. Try fewer factors, and leave out a column that repeats another."
            )
            notes.append(note("heywood_case", message))
        if components * (columns - q) * (columns - q + 1) < 2 * columns:
            message = (
                f"The covariances of {columns} columns cannot determine {q} factor{'s' * (q > 1)} and the "
                "noise. Other estimates fit just as well."
            )
            notes.append(note("not_identified", message))
        return notes

    def imputed(self, parameters: Parameters, probabilities: Array) -> dict[str, Array]:
        if not (gappy := sorted(self.matrix.missing)):
            return {}
        scores, filled = aligned(1 + self.factors, self.rows.width), np.zeros((len(gappy), self.rows.width))
        for k, shares in enumerate(probabilities):
            own = self.prepare({name: parameters[name][k : k + 1] for name in _NAMES})
            factor_pass(self._cells, 0, True, *own, scores, False)
            filled += shares * (own[0][0, gappy, None] + own[1][0, gappy] @ scores[1:])
        filled = filled * self.matrix.scales[gappy, None] + self.matrix.centres[gappy, None]
        return {self.matrix.names[j]: values for j, values in zip(gappy, filled, strict=True)}


def nanoseconds(columns: int, factors: int, gappy: bool) -> float:
    """The time of an iteration, for each row and component."""
    return 1 + 0.12 * columns * (2 + factors + gappy * (1 + factors**2)) + 0.3 * gappy * factors**3
