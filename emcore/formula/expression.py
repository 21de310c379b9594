"""Arithmetic as a graph: each distinct expression once, its exact derivatives, and programs to compute it."""

from collections.abc import Collection, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from emcore.arrays import Array
from emcore.kernels import formula as op
from emcore.kernels.formula import Program
from emcore.kernels.simd import STRIP, aligned

SYMBOL, CONSTANT = -1, -2


class Node(NamedTuple):
    operation: int
    operands: tuple[int, ...] = ()
    value: Any = None  # a symbol's key, or a constant's number


class Graph:
    """An expression is its position in `nodes`, where operands come before what is made of them."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._positions: dict[Node, int] = {}
        self.zero, self.one = self.constant(0.0), self.constant(1.0)

    def _add(self, node: Node) -> int:
        if node not in self._positions:
            self._positions[node] = len(self.nodes)
            self.nodes.append(node)
        return self._positions[node]

    def symbol(self, key: Hashable) -> int:
        return self._add(Node(SYMBOL, value=key))

    def constant(self, number: float) -> int:
        return self._add(Node(CONSTANT, value=float(number)))

    def number(self, expression: int) -> float | None:
        node = self.nodes[expression]
        return node.value if node.operation == CONSTANT else None

    def apply(self, operation: int, *operands: int) -> int:
        neutral = {op.ADD: self.zero, op.MULTIPLY: self.one, op.CHAIN: self.one}.get(operation)
        if neutral in operands:
            return operands[operands[0] == neutral]
        power = self.number(operands[1]) if operation == op.POWER else None
        if power is not None and power.is_integer() and abs(power) <= 16:
            return self._whole_power(operands[0], int(power))
        return self._add(Node(operation, operands))

    def negated(self, expression: int) -> int:
        if (number := self.number(expression)) is not None:
            return self.constant(-number)
        return self.apply(op.MULTIPLY, self.constant(-1), expression)

    def _whole_power(self, base: int, power: int) -> int:
        if power <= 0:
            return self.apply(op.DIVIDE, self.one, self._whole_power(base, -power)) if power else self.one
        half = self._whole_power(base, power // 2)
        return self.apply(op.MULTIPLY, self.apply(op.MULTIPLY, half, half), base if power % 2 else self.one)

    def reached(self, outputs: Sequence[int], leaves: Collection[int] = ()) -> list[int]:
        """What the outputs are made of, operands first, without looking inside the `leaves`."""
        found, waiting = set(outputs), list(outputs)
        while waiting:
            if (position := waiting.pop()) not in leaves:
                waiting += (fresh := set(self.nodes[position].operands) - found)
                found |= fresh
        return sorted(found)

    def degrees(self, outputs: Sequence[int], symbols: Sequence[int]) -> dict[int, int]:
        """For each part of the outputs: 0 if it is free of the symbols, 1 if affine in them all, else 2."""
        degrees = dict.fromkeys(symbols, 1)
        for position in self.reached(outputs):
            operation, operands, _ = self.nodes[position]
            own = [degrees[operand] for operand in operands]
            if operation in (op.ADD, op.SUBTRACT):
                degrees[position] = max(own)
            elif operation in (op.MULTIPLY, op.CHAIN) or (operation == op.DIVIDE and not own[1]):
                degrees[position] = min(sum(own), 2)
            else:
                degrees.setdefault(position, 2 * any(own))
        return degrees

    def _partial(self, expression: int, side: int) -> int:
        """The derivative of an operation in one of its operands."""
        (operation, operands, _), apply, one = self.nodes[expression], self.apply, self.one
        a, b = operands[0], operands[-1]
        match operation:
            case op.ADD | op.SUBTRACT:
                return self.constant(-1) if side and operation == op.SUBTRACT else one
            case op.MULTIPLY:
                return a if side else b
            case op.DIVIDE:
                inverse = apply(op.DIVIDE, one, b)
                return self.negated(apply(op.CHAIN, expression, inverse)) if side else inverse
            case op.POWER if side:
                return apply(op.CHAIN, expression, apply(op.LOG, a))
            case op.POWER:
                return apply(op.CHAIN, b, apply(op.POWER, a, apply(op.SUBTRACT, b, one)))
            case op.EXP:
                return expression
            case op.LOG:
                return apply(op.DIVIDE, one, a)
            case op.SQRT:
                return apply(op.DIVIDE, self.constant(0.5), expression)
            case op.SIN:
                return apply(op.COS, a)
            case op.COS:
                return self.negated(apply(op.SIN, a))
            case op.TAN | op.TANH:
                square = apply(op.MULTIPLY, expression, expression)
                return apply(op.ADD if operation == op.TAN else op.SUBTRACT, one, square)
            case op.ABS:
                return apply(op.SUBTRACT, apply(op.LESS, self.zero, a), apply(op.LESS, a, self.zero))
        second_wins = apply(op.LESS, *{op.MIN: (b, a), op.MAX: (a, b)}[operation])
        return second_wins if side else apply(op.SUBTRACT, one, second_wins)

    def gradient(self, output: int, symbols: Sequence[int]) -> list[int]:
        """The output's derivative in each symbol, by the chain rule from the outside in."""
        involved, pulls = self.degrees([output], symbols), {output: self.one}
        for position in reversed(self.reached([output])):
            for side, operand in enumerate(self.nodes[position].operands):
                if involved[operand]:
                    pull = self.apply(op.CHAIN, pulls[position], self._partial(position, side))
                    pulls[operand] = self.apply(op.ADD, pulls.get(operand, self.zero), pull)
        return [pulls.get(symbol, self.zero) for symbol in symbols]

    def program(self, inputs: Sequence[int], parameters: Sequence[int], outputs: Sequence[int]) -> Program:
        """`inputs` have a value in each row, and may be any expressions. `parameters` have one for all."""
        given = {*inputs, *parameters}
        needed = [position for position in self.reached(outputs, given) if position not in given]
        constants = [position for position in needed if not self.nodes[position].operands]
        results = [position for position in needed if self.nodes[position].operands]
        register = {position: i for i, position in enumerate([*inputs, *parameters, *constants, *results])}
        nodes = [self.nodes[position] for position in results]
        steps = [(node.operation, register[node.operands[0]], register[node.operands[-1]]) for node in nodes]
        return Program(
            np.array(steps, np.int64).reshape(-1, 3),
            np.array([self.nodes[position].value for position in constants], np.float64),
            np.array([register[position] for position in outputs], np.int64),
        )


def evaluated(program: Program, values: Array, parameters: Array) -> Array:
    """The outputs (K × outputs × rows), for `values` of shape inputs × rows and K sets of parameters."""
    rows = values.shape[1]
    if spare := -rows % STRIP:
        values = np.concatenate([values, np.zeros((len(values), spare))], axis=1)
    out = aligned(len(parameters) * len(program.outputs), rows + spare)
    op.evaluate(program, np.ascontiguousarray(values), 0, rows + spare, np.ascontiguousarray(parameters), out)
    return out.reshape(len(parameters), len(program.outputs), rows + spare)[:, :, :rows]
