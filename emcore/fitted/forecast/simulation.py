"""Seeded paths of a process, a stretch of steps at a time, so that memory does not grow with the steps."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from emcore import threads
from emcore.arrays import Array
from emcore.families.base.distributions import Numeric, Random
from emcore.fitted.forecast.origin import blocks
from emcore.fitted.forecast.process import Process
from emcore.kernels.simulate import advance, walk

_ROWS_A_TASK = 2**16


class Script(Protocol):
    """All that is settled before a simulation: by an `Origin` for the future, or by a `Replay` of a table."""

    @property
    def process(self) -> Process: ...

    @property
    def sources(self) -> Array:
        """The probabilities of the state before the first step, and last that there was none."""

    def known(self, span: slice) -> Array:
        """variables × steps. Of earlier outcomes, only those before their series' first step are read."""

    def ages(self, span: slice) -> Array:
        """For each step, how many of the same series come before it."""

    def given(self, span: slice, uniforms: Array) -> Array:
        """steps × paths: the states that do not follow from the switching, and -1 for the others."""


class Stretch(NamedTuple):
    span: slice
    components: Array  # steps × paths
    effects: Array  # what the inputs add to the means: outcomes × steps × paths, or a single 0
    values: Array


def _generator(*key: int) -> Random:
    return np.random.Generator(np.random.SFC64(list(key)))


def _noise(process: Process, components: Array, main: Random, *key: int) -> Array:
    """The predictor's outputs × the shape of `components`, and 0 where a draw is not additive.

    Each task has its own stream, whichever thread takes it.
    """
    flat, shape = components.ravel(), (len(process.predictor.outputs), components.size)
    out = np.empty(shape) if process.additive else np.zeros(shape)
    size = max(256, _ROWS_A_TASK // len(out))

    def fill(first: int) -> None:
        rng, rows = _generator(*key, first) if first else main, slice(first, first + size)
        for law, span in process.spans():
            if law.additive:
                out[span, rows] = law.draw(flat[rows], rng)

    threads.each(fill, range(0, len(flat), size))
    return out.reshape(-1, *components.shape)


def _as_lags_read(process: Process, noise: Array) -> Array:
    """A text predictor reads a drawn level as its position."""
    if len(noise) > len(process.outcomes):
        return noise
    parts = [
        noise[own] if law.columns[0] in process.levels else law.numbers(noise[own])
        for law, own in process.spans()
    ]
    return np.concatenate(parts) if len(parts) > 1 else parts[0]


def simulate(origin: Script, steps: int, paths: int, seed: int, paired: bool = False) -> Iterator[Stretch]:
    """A gated row's component depends on the rows before it, so noise is then drawn for each in advance.

    If `paired`, the second half of the paths has the first half's noise with the opposite sign, so that it
    cancels in their mean. That takes noise which is symmetric about 0.
    """
    process, rng = origin.process, _generator(seed)
    count, outcomes, gated = process.components, len(process.outcomes), len(process.predictors) > 0
    drawn = paths // (1 + paired)
    last = origin.sources.cumsum()[:-1].searchsorted(rng.random(drawn), "right")
    last = np.tile(last, 2) if paired else last
    memory = np.empty((len(process.predictor.outputs), 1 << min(process.depth, steps).bit_length(), paths))
    cells = paths * len(memory) * (count if gated else 1) + len(process.variables)
    # An outcome that is not additive is drawn outside the kernel, so its lags allow only one step at a time.
    stepwise = process.depth and not process.additive
    for span in (slice(step, step + 1) for step in range(steps)) if stepwise else blocks(steps, cells):
        known, uniforms = origin.known(span), rng.random((span.stop - span.start, drawn))
        uniforms = np.concatenate([uniforms, uniforms], axis=1) if paired else uniforms
        components = origin.given(span, uniforms)
        if gated:
            options = np.arange(count).repeat(uniforms.size).reshape(count, *uniforms.shape)
        else:
            components = walk(process.cumulative, uniforms, last, components)
            options = components[None]
        noise = _noise(process, options[..., :drawn], rng, seed, 1 + span.start)
        noise = np.concatenate([noise, -noise], axis=-1) if paired else noise
        if process.additive and not (gated or process.variables or process.predictor.parameters):
            yield Stretch(span, components, np.zeros((1, 1, 1)), noise[:, 0])
            continue
        predictors = np.empty((len(noise), *uniforms.shape))
        advance(
            *(process.program, process.predictor.coefficients, process.gating, process.predictors),
            *(known, process.fed, memory, span.start, origin.ages(span)),
            *(uniforms, _as_lags_read(process, noise), last, components, predictors),
        )
        chosen = np.take_along_axis(noise, components[None, None], 1) if gated else noise
        effects = predictors[:outcomes]
        values = effects + chosen[:outcomes, 0]
        for law, own in process.spans():
            if isinstance(law, Numeric) and not law.additive:
                inputs = process.law_inputs(predictors, 0, own, process.columns(known))
                values[own] = law.draw(components, rng, inputs)
                effects[own] = law.drawn_effect(components, inputs)
                memory[own, span.start % memory.shape[1]] = values[own, 0]
        yield Stretch(span, components, effects, values)
