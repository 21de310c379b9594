"""An interpreter of arithmetic. Each step runs over a block of rows, so choosing it costs next to nothing.

Registers hold the inputs, the parameters, the constants, and then the result of each step.
Outside a function's domain the result is NaN, and nothing is raised.
"""

from typing import NamedTuple

import numpy as np

from emcore.arrays import Array
from emcore.kernels.compile import inline, kernel, subroutine
from emcore.kernels.elementary import exp, log
from emcore.kernels.products import add_gram, mirror
from emcore.kernels.simd import (
    BLOCK,
    STRIP,
    Vector,
    aligned,
    any_less,
    if_less,
    load_strip,
    spread_strip,
    store,
    total,
)

ADD, SUBTRACT, MULTIPLY, DIVIDE, CHAIN, EXP, LOG, TANH = range(8)
SQRT, SIN, COS, TAN, ABS, MIN, MAX, POWER, LESS = range(8, 17)
"""CHAIN is the product in the chain rule, where 0·∞ is 0. LESS is 1 if a < b, else 0."""


class Program(NamedTuple):
    steps: Array  # n×3: the operation, and the registers of its operands
    constants: Array
    outputs: Array  # registers


@inline
def _operate(operation: int, a: float, b: float) -> float:
    if operation == MULTIPLY:
        return a * b
    if operation == ADD:
        return a + b
    if operation == SUBTRACT:
        return a - b
    if operation == DIVIDE:
        return a / b
    if operation == CHAIN:
        return 0.0 if np.isnan(a * b) else a * b
    if operation == EXP:
        return np.exp(a)
    if operation == LOG:
        return np.log(a)
    if operation == TANH:
        return np.tanh(a)
    if operation == SQRT:
        return np.sqrt(a)
    if operation == SIN:
        return np.sin(a)
    if operation == COS:
        return np.cos(a)
    if operation == TAN:
        return np.tan(a)
    if operation == ABS:
        return abs(a)
    if operation == LESS:
        return 1.0 if a < b else 0.0
    if np.isnan(a) or np.isnan(b):
        return np.nan
    if operation == MIN:
        return min(a, b)
    return max(a, b) if operation == MAX else a**b


@inline
def _within(x: Vector, least: float, most: float) -> bool:
    return not any_less(if_less(least, x, if_less(x, most, 1.0, 0.0), 0.0), 0.5)


@inline
def _tanh(x: Vector) -> Vector:
    """Near 0 the quotient loses its digits, and the series has them all."""
    square = x * x
    series = x + x * square * (-1 / 3 + square * (2 / 15 - square * (17 / 315)))
    return if_less(square, 4e-4, series, 1.0 - 2.0 / (exp(if_less(x, 25.0, x + x, 50.0), -708.0) + 1.0))


@inline
def _operate_on_strip(operation: int, registers: Array, a: int, b: int, out: int, r: int) -> None:
    x, y = load_strip(registers, (a, r)), load_strip(registers, (b, r))
    if operation == SUBTRACT:
        store(registers, (out, r), x - y)
    elif operation == DIVIDE:
        store(registers, (out, r), x / y)
    elif operation == CHAIN:
        product = x * y
        store(registers, (out, r), if_less(-1.0, product * product, product, 0.0))
    elif operation == EXP and _within(x, -np.inf, 709.0):
        store(registers, (out, r), exp(x, -708.0))
    elif operation == LOG and _within(x, 1e-300, 1e300):
        store(registers, (out, r), log(x))
    elif operation == TANH and _within(x, -np.inf, np.inf):
        store(registers, (out, r), _tanh(x))
    else:
        for i in range(r, r + STRIP):
            registers[out, i] = _operate(operation, registers[a, i], registers[b, i])


@inline
def run_steps(steps: Array, count: int, registers: Array) -> None:
    """On the first `count` columns of the registers: whole strips, or a single column."""
    for i in range(len(steps)):
        operation, a, b, out = steps[i, 0], steps[i, 1], steps[i, 2], len(registers) - len(steps) + i
        if count == 1:
            registers[out, 0] = _operate(operation, registers[a, 0], registers[b, 0])
        elif operation == MULTIPLY:
            for r in range(0, count, STRIP):
                store(registers, (out, r), load_strip(registers, (a, r)) * load_strip(registers, (b, r)))
        elif operation == ADD:
            for r in range(0, count, STRIP):
                store(registers, (out, r), load_strip(registers, (a, r)) + load_strip(registers, (b, r)))
        else:
            for r in range(0, count, STRIP):
                _operate_on_strip(operation, registers, a, b, out, r)


@subroutine
def _run(steps: Array, values: Array, at: int, count: int, registers: Array) -> None:
    for j in range(len(values)):
        for r in range(0, count, STRIP):
            store(registers, (j, r), load_strip(values, (j, at + r)))
    run_steps(steps, count, registers)


@inline
def _broadcast(numbers: Array, registers: Array, first: int) -> None:
    for j in range(len(numbers)):
        for r in range(0, registers.shape[1] - STRIP, STRIP):
            store(registers, (first + j, r), spread_strip(numbers[j]))


@subroutine
def new_registers(program: Program, inputs: int, parameters: int, rows: int) -> Array:
    size = inputs + parameters + len(program.constants) + len(program.steps)
    registers = aligned(size, min(rows, BLOCK) + STRIP)
    _broadcast(program.constants, registers, inputs + parameters)
    return registers


@kernel
def evaluate(program: Program, values: Array, start: int, stop: int, parameters: Array, out: Array) -> None:
    """out[k·outputs + o, row - start] = output o under parameters[k]."""
    registers, outputs = (
        new_registers(program, len(values), parameters.shape[1], stop - start),
        program.outputs,
    )
    for k in range(len(parameters)):
        _broadcast(parameters[k], registers, len(values))
        for at in range(start, stop, BLOCK):
            count = min(BLOCK, stop - at)
            _run(program.steps, values, at, count, registers)
            for o in range(len(outputs)):
                for r in range(0, count, STRIP):
                    line = k * len(outputs) + o
                    store(out, (line, at - start + r), load_strip(registers, (outputs[o], r)))


@kernel
def squares(
    program: Program, values: Array, start: int, stop: int, parameters: Array, weights: Array
) -> Array:
    """For each parameters[k], Σ weights[k]·output². It is not finite if any row is not, even of weight 0."""
    registers, out = (
        new_registers(program, len(values), parameters.shape[1], stop - start),
        np.empty(len(parameters)),
    )
    for k in range(len(parameters)):
        _broadcast(parameters[k], registers, len(values))
        sums = spread_strip(0.0)
        for at in range(start, stop, BLOCK):
            count = min(BLOCK, stop - at)
            _run(program.steps, values, at, count, registers)
            for r in range(0, count, STRIP):
                x = load_strip(registers, (program.outputs[0], r))
                sums += load_strip(weights, (k, at - start + r)) * (x * x)
        out[k] = total(sums)
    return out


@kernel
def moments(
    program: Program, values: Array, start: int, stop: int, parameters: Array, factors: Array, weights: Array
) -> Array:
    """For each parameters[k], Σ weights[k]·z·zᵀ with z = factors·outputs. An infinite z counts as 0."""
    registers, size = (
        new_registers(program, len(values), parameters.shape[1], stop - start),
        len(program.outputs),
    )
    lines, out = aligned(size, BLOCK + STRIP), np.zeros((len(parameters), size, size))
    for k in range(len(parameters)):
        _broadcast(parameters[k], registers, len(values))
        for at in range(start, stop, BLOCK):
            count = min(BLOCK, stop - at)
            _run(program.steps, values, at, count, registers)
            for o in range(size):
                for r in range(0, count, STRIP):
                    z = load_strip(registers, (program.outputs[o], r)) * factors[o]
                    store(lines, (o, r), if_less(z * z, np.inf, z, 0.0))
            add_gram(lines, count, weights[k], at - start, out[k])
    mirror(out)
    return out
