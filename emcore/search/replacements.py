"""Moves that drop one component and give its place to the best of many newcomers.

The best optimum often has a small or narrow component that a random move seldom meets. A newcomer is tried
alone, beside the rest of a fit held still (Verbeek, Vlassis and Kröse 2003), so hundreds cost as much as a
few runs.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from emcore.arrays import Array, Parameters
from emcore.covariance.collapse import Health
from emcore.kernels.simd import aligned
from emcore.model.model import Model
from emcore.parameters.groups import Groups, joined
from emcore.search import policy
from emcore.search.geometry import Random, draw_rows
from emcore.search.moves import Moves
from emcore.search.optima import Optimum, Standing
from emcore.search.race import Race
from emcore.search.stack import Stack, can_stack, stacked, started
from emcore.search.starts import Draw, Entry, Start

_STILL = 1e4
"""The fit's own rows count so many times, so that newcomers do not move what all components share."""
_BATCH_CELLS = 100_000
_STAGES = ((1, 4), (3, 4), (6, 1))
"""The steps that newcomers take, and then one in how many goes on."""
_FEWEST_KEPT = 12
_DROP_STEPS = 6
_ALIKE = 0.85
"""The cosine between two components' responsibilities, from which they are one and the same."""


class Newcomers(NamedTuple):
    parameters: Parameters  # the emission's
    lines: Array  # each one's responsibilities, beside the fit alone
    gains: Array


@dataclass(frozen=True)
class Background:
    """A fit, beside which newcomers are tried."""

    model: Model
    parameters: Parameters
    standing: Standing

    @cached_property
    def _posterior(self) -> tuple[Array, Array]:
        return self.model.posterior(self.parameters)

    @cached_property
    def _own(self) -> Parameters:
        return self.model.emission_part(self.parameters, np.arange(self.model.components))

    def _neighbourhoods(self, count: int, rng: Random) -> Newcomers:
        """Around any rows and badly explained ones, of any size, and each with a scale of its own for each
        feature. So some are thin slices, and some hold the rows that share a value."""
        features, weights = self.model.emission.features(), self.model.rows.weights
        responsibilities, row_terms = self._posterior
        ranks = np.where(weights > 0, row_terms, np.inf).argsort().argsort()
        seeds = draw_rows(weights / (ranks + 3), count, rng)
        seeds[count // 3 :] = draw_rows(weights, count - count // 3, rng)
        scales = np.exp(rng.standard_normal((count, len(features))) * rng.choice([0.5, 2.0, 6.0], (count, 1)))
        distances = scales @ (features * features) - 2 * (scales * features.T[seeds]) @ features
        distances = np.where(weights > 0, distances, np.inf)
        rows = np.count_nonzero(weights)
        fewest = min(3 + len(features), rows / 2) if self.model.emission.can_pool else 0.5
        sizes = fewest * max(rows / self.model.components / fewest, 1) ** rng.random(count) ** 1.5
        radii = np.sort(distances)[np.arange(count), np.minimum(sizes.astype(int), rows - 1)]
        near = self.model.emission.part(self._own, responsibilities[:, seeds].argmax(axis=0))
        return Newcomers(near, weights * (distances <= radii[:, None]), np.zeros(count))

    def _stepped(self, newcomers: Newcomers, steps: int, is_first: bool) -> Newcomers:
        model, first, (chunk,) = self.model, self.model.components, self.model.rows.chunks
        responsibilities, row_terms = self._posterior
        weights, count = model.rows.weights, len(newcomers.gains)
        emission = stacked(model, Groups([first + count]))
        parameters = joined([self._own, newcomers.parameters], model.emission_names)
        lines, densities = aligned(first + count, chunk.size), aligned(first + count, chunk.size)
        lines[:first], lines[first:] = _STILL * responsibilities, newcomers.lines
        prepared = None if is_first else emission.prepare(parameters)
        for _ in range(steps):
            if prepared is None:
                parameters = emission.start(lines, parameters)
            else:
                parameters = emission.maximize(emission.collect(prepared, chunk, lines), parameters)
            emission.log_density(prepared := emission.prepare(parameters), chunk, densities)
            shares = np.minimum(lines[first:].sum(axis=1, keepdims=True) / weights.sum(), 0.9)
            # Single precision is three times quicker, and enough to choose by.
            odds = (densities[first:] - row_terms).astype(np.float32)
            np.exp(odds.clip(-40, 60, odds), odds)
            odds *= (shares / (1 - shares)).astype(np.float32)
            np.multiply(odds / (1 + odds), weights, lines[first:])
        gains = np.log(1 + odds) @ weights + np.log1p(-shares[:, 0]) * weights.sum()
        return Newcomers(emission.part(parameters, slice(first, None)), lines[first:], gains)

    def _in_batches(self, newcomers: Newcomers, steps: int, is_first: bool) -> Newcomers:
        size = max(_BATCH_CELLS // self.model.rows.width, 4 * self.model.components)
        parts = [
            self._stepped(self._part(newcomers, slice(first, first + size)), steps, is_first)
            for first in range(0, len(newcomers.gains), size)
        ]
        parameters, lines, gains = zip(*parts, strict=True)
        return Newcomers(
            joined(parameters, self.model.emission_names), np.concatenate(lines), np.concatenate(gains)
        )

    def _part(self, newcomers: Newcomers, chosen: Array | slice) -> Newcomers:
        parameters, lines, gains = newcomers
        return Newcomers(self.model.emission.part(parameters, chosen), lines[chosen], gains[chosen])

    def _ranked(self, newcomers: Newcomers, by_evidence: bool) -> Newcomers:
        """The sound ones, each once and the best first. The largest component stands for the whole fit."""
        model, standing = self.model, self.standing
        distinct = np.unique(newcomers.gains.round(2), return_index=True)[1]
        newcomers = self._part(newcomers, distinct[np.isfinite(newcomers.gains[distinct])])
        if not (count := len(newcomers.gains)):
            return newcomers
        largest = (standing.sizes * (standing.health == Health.SOUND)).argmax()
        pairs = np.column_stack([np.full(count, largest), model.components + np.arange(count)]).ravel()
        parameters = model.emission.part(
            joined([self._own, newcomers.parameters], model.emission_names), pairs
        )
        sizes, groups = newcomers.lines.sum(axis=1), Groups([2] * count)
        sizes = np.column_stack([standing.sizes.sum() - sizes, sizes]).ravel()
        health, excess, occam = (
            own[1::2] for own in stacked(model, groups).review(parameters, sizes, groups)
        )
        order = np.argsort(excess - newcomers.gains - occam * by_evidence, kind="stable")
        return self._part(newcomers, order[health[order] < Health.HEAPED])

    def _with(self, line: Array, rng: Random) -> Start:
        weights, others = self.model.rows.weights, self._posterior[0]
        near = self.model.emission.part(self._own, [*range(len(others)), int((others @ line).argmax())])
        return Start(np.vstack([others * (1 - line / np.where(weights > 0, weights, 1.0)), line]), near)

    def best_starts(self, tried: int, known: Array, by_evidence: bool, rng: Random) -> list[Draw]:
        """The fit with each of the best newcomers, which are unlike one another and the `known` lines."""
        newcomers = self._neighbourhoods(tried, rng)
        for stage, (steps, ratio) in enumerate(_STAGES):
            if not len(newcomers.gains):
                return []
            tried = max(tried // ratio, _FEWEST_KEPT)
            newcomers = self._ranked(self._in_batches(newcomers, steps, stage == 0), by_evidence)
            newcomers = self._part(newcomers, slice(4 * tried))
            newcomers = self._part(newcomers, _unlike(newcomers.lines, known, tried))
        return [partial(self._with, line) for line in newcomers.lines]


def _unlike(lines: Array, known: Array, count: int) -> Array:
    """The first lines that are like no known one, and like none before them."""
    every = np.concatenate([known, lines], dtype=np.float32)
    every[every < 1e-9] = 0.0  # whose products would be slow subnormal numbers
    every /= np.linalg.norm(every, axis=1, keepdims=True) + 1e-30
    repeats = np.tril(every @ every.T > _ALIKE, -1)[len(known) :].any(axis=1)
    return np.flatnonzero(~repeats)[:count]


def _with_one_dropped(race: Race, moves: Moves, count: int, rng: Random) -> Sequence[Background]:
    """The fit after each component is merged with the one that it overlaps most, the best first."""
    components = moves.model.components
    model = race.model_of(components - 1)
    nearest = {next(pair for pair in moves.pairs if k in pair) for k in range(components)}
    starts = [moves.merged(pair) for pair in moves.pairs if pair in nearest][:count]
    stack = Stack(model, started(model, starts, False, rng), [model.components] * len(starts))
    for _ in range(_DROP_STEPS):
        stack.step()
    fits = [
        (not own.sound, own.excess - height - own.occam * race.by_evidence, Background(model, run, own))
        for height, own, run in zip(stack.evaluate(), stack.standings(), stack.runs(), strict=True)
        if np.isfinite(height)
    ]
    race.spent += (_DROP_STEPS + 4) * (len(starts) * model.arithmetic_seconds + policy.CALL_SECONDS)
    return [own[2] for own in sorted(fits, key=lambda own: own[:2])]


def can_replace(model: Model) -> bool:
    """Whether any component could take any place, and each row chooses for itself."""
    plain = model.states.count == model.components and model.emission.subcomponents == 1
    return plain and can_stack(model) and not (model.has_fixed or model.rows.levels or model.rows.grouped)


def replacements(
    race: Race, moves: Moves, parent: Optimum, heat: int, width: int, rng: Random
) -> list[Entry]:
    """For the component that is missed least, and for one of the others, who take turns."""
    model, fits = moves.model, _with_one_dropped(race, moves, width, rng)
    turn = 1 + parent.failures % max(len(fits) - 1, 1)
    tried, entries = policy.NEWCOMERS_FOR_EACH_MOVE * width, []
    origin = parent.origins[parent.failures % len(parent.origins)]
    wanted = -(-width // 8)
    for fit, visits in zip([*fits[:1], *fits[turn : turn + 1]], (parent.failures, 0), strict=False):
        draws = fit.best_starts(tried, moves.responsibilities, race.by_evidence, rng)
        first = visits * wanted % max(len(draws), 1)  # those that failed before would come first again
        entries += [Entry(model.components, draw, heat, origin) for draw in draws[first : first + wanted]]
        race.spent += 6 * tried * model.arithmetic_seconds / model.components + 20 * policy.CALL_SECONDS
    return entries
