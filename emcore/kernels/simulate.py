"""Drawing rows. Arrays by steps × paths hold many futures side by side, or one long one."""

import math

import numpy as np

from emcore.arrays import Array
from emcore.kernels.compile import inline, kernel, summing_kernel
from emcore.kernels.elementary import log
from emcore.kernels.formula import Program, new_registers, run_steps
from emcore.kernels.simd import BLOCK, STRIP, load_strip, spread_strip, store

_SINE_SERIES = tuple((-1) ** n / math.factorial(2 * n + 1) for n in range(10, -1, -1))
_COSINE_SERIES = tuple((-1) ** n / math.factorial(2 * n) for n in range(10, -1, -1))


@kernel
def to_normal(numbers: Array) -> None:
    """Turn 2 × whole strips of uniforms on [0, 1) into standard normals in place, by Box and Muller."""
    for r in range(0, numbers.shape[1], STRIP):
        store(numbers, (0, r), -2.0 * log(1.0 - load_strip(numbers, (0, r))))
    for r in range(np.uint64(numbers.shape[1])):
        numbers[0, r] = np.sqrt(numbers[0, r])
    for r in range(0, numbers.shape[1], STRIP):
        radius, half_angle = load_strip(numbers, (0, r)), (load_strip(numbers, (1, r)) - 0.5) * math.pi
        square, sine, cosine = half_angle * half_angle, spread_strip(0.0), spread_strip(0.0)
        for n in range(len(_SINE_SERIES)):
            sine, cosine = sine * square + _SINE_SERIES[n], cosine * square + _COSINE_SERIES[n]
        sine = sine * half_angle
        store(numbers, (0, r), radius * (cosine * cosine - sine * sine))
        store(numbers, (1, r), radius * (2.0 * sine * cosine))


@inline
def _drawn(cumulative: Array, line: int, uniform: float) -> int:
    chosen = 0
    for k in range(np.uint64(cumulative.shape[1] - 1)):
        chosen += cumulative[np.uint64(line), k] <= uniform
    return chosen


@kernel
def walk(cumulative: Array, uniforms: Array, last: Array, given: Array) -> Array:
    """Components under constant switching, whose rows are summed in `cumulative`. Moves `last` on. Only those
    that are `given` as -1 are drawn.

    With one row for all sources no draw waits for the one before it, and `last` does not matter.
    """
    components = np.zeros(uniforms.shape, np.int64)
    if len(cumulative) == 1:
        chosen, flat = components.reshape(-1), uniforms.reshape(-1)
        for edge in cumulative[0, :-1]:
            for row in range(np.uint64(len(flat))):
                chosen[row] += edge <= flat[row]
        preset = given.reshape(-1)
        for row in range(np.uint64(len(flat))):
            chosen[row] = chosen[row] if preset[row] < 0 else preset[row]
        return components
    for step in range(np.uint64(len(uniforms))):
        for path in range(np.uint64(len(last))):
            drawn = _drawn(cumulative, last[path], uniforms[step, path])
            last[path] = components[step, path] = drawn if given[step, path] < 0 else given[step, path]
    return components


@kernel
def pick(cumulative: Array, components: Array, uniforms: Array, out: Array) -> None:
    """For each row, a level from its component's line of `cumulative`."""
    for row in range(len(components)):
        low, high = 0, cumulative.shape[1] - 1
        while low < high:
            middle = (low + high) // 2
            above = cumulative[components[row], middle] <= uniforms[row]
            low, high = (middle + 1 if above else low), (high if above else middle)
        out[row] = low


@summing_kernel
def colour(centres: Array, roots: Array, components: Array, white: Array, out: Array) -> None:
    """out[:, row] = centres[k] + roots[k] @ white[row], for the row's component k. Roots are triangular, or
    D×1 if diagonal."""
    diagonal = roots.shape[2] == 1
    for row in range(np.uint64(len(components))):
        k = np.uint64(components[row])
        for i in range(np.uint64(white.shape[1])):
            noise = roots[k, i, 0] * white[row, i] if diagonal else 0.0
            for j in range(np.uint64(0) if diagonal else i + np.uint64(1)):
                noise += roots[k, i, j] * white[row, j]
            out[i, row] = centres[k, i] + noise


@inline
def _gated(
    gating: Array, source: int, predictors: Array, registers: Array, lane: int, uniform: float, work: Array
) -> int:
    top, mass = -np.inf, 0.0
    for k in range(gating.shape[1]):
        score = gating[source, k, 0]
        for j in range(len(predictors)):
            score += gating[source, k, 1 + j] * registers[predictors[j], lane]
        work[0, k], top = score, max(top, score)
    for k in range(gating.shape[1]):
        mass += np.exp(work[0, k] - top)
        work[0, k] = mass
    return _drawn(work, 0, uniform * mass)


@kernel
def advance(
    program: Program,
    coefficients: Array,
    gating: Array,
    predictors: Array,
    known: Array,
    fed: Array,
    memory: Array,
    first: int,
    ages: Array,
    uniforms: Array,
    noise: Array,
    last: Array,
    components: Array,
    shifts: Array,
) -> None:
    """Take each path through the steps from `first` on, writing each outcome's mean to `shifts`.

    `known` is variables × steps. Each line of `fed` is (variable, outcome, lag, level) for an earlier
    outcome or, with a level from 0 up, for whether it was that level. Once simulated, an outcome is in
    `memory`: outcomes × a ring of steps × paths. `ages` counts the steps of the same series before each.
    With `predictors`, `gating` chooses the `components` that are -1, and `noise` has a draw for each;
    without, they are all given and it has that one.
    The paths are one, or whole strips.
    """
    variables, size, ring, paths = len(known), coefficients.shape[1], memory.shape[1] - 1, len(last)
    registers = new_registers(program, variables, size, max(paths, STRIP))
    outputs, work = program.outputs, np.empty((1, gating.shape[1]))
    for step in range(len(components)):
        for at in range(0, paths, BLOCK):
            count, now = min(BLOCK, paths - at), first + step
            lanes, offset = range(np.uint64(count)), np.uint64(at)
            for j in range(variables):
                for r in range(0, count, STRIP):
                    store(registers, (j, r), spread_strip(known[j, step]))
            for j in range(len(fed)):
                if ages[step] >= fed[j, 2]:
                    variable, outcome, then = fed[j, 0], fed[j, 1], (now - fed[j, 2]) & ring
                    for r in lanes:
                        registers[variable, r] = memory[outcome, then, offset + r]
                    for r in range(count if fed[j, 3] >= 0 else 0):
                        registers[variable, r] = registers[variable, r] == fed[j, 3]
            for path in range(at, at + count if len(predictors) else at):
                if components[step, path] < 0:
                    components[step, path] = _gated(
                        gating, last[path], predictors, registers, path - at, uniforms[step, path], work
                    )
                last[path] = components[step, path]
            for j in range(size):
                for r in lanes:
                    registers[variables + j, r] = coefficients[np.uint64(components[step, offset + r]), j]
            run_steps(program.steps, count, registers)
            for d in range(len(outputs)):
                for r in lanes:
                    k = np.uint64(components[step, offset + r] if noise.shape[1] > 1 else 0)
                    shift = shifts[d, step, offset + r] = registers[outputs[d], r]
                    memory[d, now & ring, offset + r] = shift + noise[d, k, step, offset + r]
