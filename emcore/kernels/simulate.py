"""Drawing rows. Arrays by steps × paths hold many futures side by side, or one long one."""

import numpy as np

from emcore.arrays import Array
from emcore.kernels.compile import inline, kernel, summing_kernel
from emcore.kernels.formula import Program, operate


@inline
def _drawn(cumulative: Array, line: int, uniform: float) -> int:
    chosen = 0
    for k in range(cumulative.shape[1] - 1):
        chosen += cumulative[line, k] <= uniform
    return chosen


@kernel
def walk(cumulative: Array, uniforms: Array, last: Array) -> Array:
    """Components under constant switching, whose rows are summed in `cumulative`. Moves `last` on."""
    components = np.empty(uniforms.shape, np.int64)
    for path in range(len(last)):
        current = last[path]
        for step in range(len(uniforms)):
            current = components[step, path] = _drawn(cumulative, current, uniforms[step, path])
        last[path] = current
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
    """out[:, row] = centres[k] + roots[k] @ white[row], for the row's component k. Roots are triangular."""
    for row in range(np.uint64(len(components))):
        k = np.uint64(components[row])
        for i in range(np.uint64(white.shape[1])):
            noise = 0.0
            for j in range(i + np.uint64(1)):
                noise += roots[k, i, j] * white[row, j]
            out[i, row] = centres[k, i] + noise


@inline
def _gated(
    gating: Array, source: int, predictors: Array, registers: Array, uniform: float, work: Array
) -> int:
    top, mass = -np.inf, 0.0
    for k in range(gating.shape[1]):
        score = gating[source, k, 0]
        for j in range(len(predictors)):
            score += gating[source, k, 1 + j] * registers[predictors[j]]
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
    uniforms: Array,
    noise: Array,
    last: Array,
    components: Array,
    shifts: Array,
) -> None:
    """Take each path through the steps from `first` on, writing each outcome's mean to `shifts`.

    `known` is variables × steps. Each line of `fed` is (variable, outcome, lag) for a variable that is in time
    read from `memory`: outcomes × a ring of steps × paths. With `predictors`, `gating` chooses the
    `components` and `noise` has a draw for each; without, they are given and it has that one.
    """
    variables, size, ring = len(known), coefficients.shape[1], memory.shape[1] - 1
    steps, outputs = program.steps, program.outputs
    results = variables + size + len(program.constants)
    registers, work = np.empty(results + len(steps)), np.empty((1, gating.shape[1]))
    for j in range(len(program.constants)):
        registers[variables + size + j] = program.constants[j]
    for step in range(len(components)):
        for j in range(variables):
            registers[j] = known[j, step]
        for path in range(len(last)):
            for j in range(len(fed)):
                if first + step >= fed[j, 2]:
                    registers[fed[j, 0]] = memory[fed[j, 1], (first + step - fed[j, 2]) & ring, path]
            if len(predictors):
                last[path] = _gated(gating, last[path], predictors, registers, uniforms[step, path], work)
                components[step, path] = last[path]
            k = components[step, path]
            for j in range(size):
                registers[variables + j] = coefficients[k, j]
            for i in range(len(steps)):
                a, b = registers[np.uint64(steps[i, 1])], registers[np.uint64(steps[i, 2])]
                registers[np.uint64(results + i)] = operate(steps[i, 0], a, b)
            for d in range(len(outputs)):
                shift = shifts[d, step, path] = registers[outputs[d]]
                memory[d, (first + step) & ring, path] = (
                    shift + noise[k if len(noise) > 1 else 0, d, step, path]
                )
