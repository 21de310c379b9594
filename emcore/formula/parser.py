"""From a formula's text to a graph. The text is only parsed, and each piece must be on a short list."""

import ast
import keyword
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

from emcore.data.cells import LARGEST
from emcore.data.terms import Variable
from emcore.errors import InputError, suggestion
from emcore.formula.expression import Graph
from emcore.kernels import formula as op

LONGEST = 4000
DEEPEST = 100
MOST_PARAMETERS = 200
_LARGEST_LAG = 100_000

_OPERATORS: dict[type, int] = {
    ast.Add: op.ADD,
    ast.Sub: op.SUBTRACT,
    ast.Mult: op.MULTIPLY,
    ast.Div: op.DIVIDE,
    ast.Pow: op.POWER,
}
_FUNCTIONS = {
    "exp": op.EXP,
    "log": op.LOG,
    "sqrt": op.SQRT,
    "sin": op.SIN,
    "cos": op.COS,
    "tan": op.TAN,
    "tanh": op.TANH,
    "abs": op.ABS,
    "min": op.MIN,
    "max": op.MAX,
}
_RESERVED = (*_FUNCTIONS, "col", "True", "False", "None")
_KEYWORD = "|".join(word for word in keyword.kwlist if word not in _RESERVED)
_TEXT_OR_KEYWORD = re.compile(rf"""("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|\b(?:{_KEYWORD})\b""")
_TOO_DEEP = f"The formula is nested more than {DEEPEST} deep. Each term of a sum counts as one level."


def formula_error(message: str) -> InputError:
    return InputError(message, "model", "formula")


@dataclass(frozen=True)
class Formula:
    """The graph's symbols have the `variables` and the parameters' `names` as keys."""

    graph: Graph
    mean: int
    variables: Sequence[Variable]
    names: Sequence[str]

    @property
    def inputs(self) -> list[int]:
        return [self.graph.symbol(variable) for variable in self.variables]

    @property
    def parameters(self) -> list[int]:
        return [self.graph.symbol(name) for name in self.names]


class _Reader:
    def __init__(self, source: str, names: Sequence[str]) -> None:
        self.source, self.names, self.graph = source.encode(), names, Graph()
        self.variables: dict[Variable, None] = {}
        self.used: set[str] = set()

    def _text(self, node: ast.expr) -> str:
        """A node as it was written. Python's own names are normalised, so that µ becomes μ."""
        return self.source[node.col_offset : node.end_col_offset].decode()

    def _refusal(self, node: ast.expr, reason: str) -> InputError:
        return formula_error(f"The formula cannot contain {self._text(node)!r:.80}. {reason}")

    def read(self, node: ast.expr, depth: int) -> int:
        if depth > DEEPEST:
            raise formula_error(_TOO_DEEP)
        match node:
            case ast.Constant(value=int(number) | float(number)) if not isinstance(number, bool):
                if not number <= LARGEST**2:
                    raise self._refusal(node, "The number is too large.")
                return self.graph.constant(number)
            case ast.Name() if self._text(node) in self.names:
                self.used.add(self._text(node))
                return self.graph.symbol(self._text(node))
            case ast.Name() | ast.Call(func=ast.Name(id="col")):
                return self._variable(node, 0)
            case ast.Subscript(value=column, slice=index):
                return self._variable(column, self._lag(node, index))
            case ast.UnaryOp(op=ast.UAdd(), operand=operand):
                return self.read(operand, depth + 1)
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return self.graph.negated(self.read(operand, depth + 1))
            case ast.BinOp(op=ast.BitXor()):
                raise self._refusal(node, "Write a power with **, not ^.")
            case ast.BinOp(left=left, op=operator, right=right) if type(operator) in _OPERATORS:
                operands = self.read(left, depth + 1), self.read(right, depth + 1)
                return self.graph.apply(_OPERATORS[type(operator)], *operands)
            case ast.Call(func=ast.Name(), keywords=[]):
                return self._call(node, self._text(node.func), depth)
        allowed = f"numbers, columns, their lags, parameters, + - * / ** and {', '.join(_FUNCTIONS)}"
        raise self._refusal(node, f"It may have {allowed}.")

    def _call(self, node: ast.Call, name: str, depth: int) -> int:
        if name not in _FUNCTIONS:
            raise self._refusal(node, f"There is no function {name!r:.60}. {suggestion(name, _FUNCTIONS)}")
        operation, operands = _FUNCTIONS[name], [self.read(argument, depth + 1) for argument in node.args]
        if operation not in (op.MIN, op.MAX):
            if len(operands) != 1:
                raise self._refusal(node, f"{name} takes one argument.")
            return self.graph.apply(operation, operands[0])
        if len(operands) < 2:
            raise self._refusal(node, f"{name} takes two arguments or more.")
        return reduce(lambda a, b: self.graph.apply(operation, a, b), operands)

    def _lag(self, node: ast.expr, index: ast.expr) -> int:
        match index:
            case ast.Constant(value=0 as lag) | ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=lag)):
                if type(lag) is int and lag <= _LARGEST_LAG:
                    return lag
        raise self._refusal(node, f"A lag is written as in y[-1], and goes back at most {_LARGEST_LAG} rows.")

    def _variable(self, node: ast.expr, lag: int) -> int:
        match node:
            case ast.Name() if self._text(node) not in self.names:
                column = self._text(node)
            case ast.Call(func=ast.Name(id="col"), args=[ast.Constant(value=str(name))], keywords=[]):
                column = name
            case ast.Call(func=ast.Name(id="col")):
                raise self._refusal(node, 'Name one column in quotes, as in col("flow rate").')
            case _:
                raise formula_error(f"Only a column has lags, and {self._text(node)!r:.80} is not one.")
        self.variables[Variable(column, lag)] = None
        return self.graph.symbol(Variable(column, lag))


def _tree(source: str) -> ast.expr:
    """A keyword of Python, such as `yield` or `lambda`, is a name like any other here. So Python's parser
    gets as many underscores in its place, and the reader takes each name from the source itself."""
    masked = _TEXT_OR_KEYWORD.sub(lambda found: found[1] or "_" * len(found[0]), source)
    try:
        tree = ast.parse(masked, mode="eval").body
    except (RecursionError, MemoryError):
        raise formula_error(_TOO_DEEP) from None
    except (SyntaxError, ValueError) as error:
        reason, offset = getattr(error, "msg", "it is not valid text"), getattr(error, "offset", None)
        where = f" at character {offset}" if offset else ""
        hint = "Write the right-hand side alone, as in a*exp(-b*x) + c*y[-1]."
        raise formula_error(f"The formula cannot be read{where}: {reason}. {hint}") from None
    if b"#" in source.encode()[tree.end_col_offset :]:
        raise formula_error("The formula cannot contain a comment.")
    return tree


def _check_names(names: Sequence[str]) -> None:
    if len(names) > MOST_PARAMETERS:
        raise InputError(f"A formula has at most {MOST_PARAMETERS} parameters.", "model", "parameters")
    for name in names:
        if not name.isidentifier() or name in _RESERVED:
            message = (
                f"{name!r:.60} cannot name a parameter. Use letters, digits and _, and no reserved word."
            )
            raise InputError(message, "model", "parameters")


def parse(text: str, names: Sequence[str]) -> Formula:
    """A name that is not among the parameters' `names` is taken for a column."""
    if len(text) > LONGEST:
        raise formula_error(f"The formula has {len(text)} characters, and may have {LONGEST}.")
    _check_names(names)
    source = text.replace("\r", " ").replace("\n", " ").strip()
    tree, reader = _tree(source), _Reader(source, names)
    mean = reader.read(tree, 1)
    for name in names:
        if name not in reader.used:
            raise InputError(f"The formula does not use the parameter {name!r:.60}.", "model", "parameters")
    return Formula(reader.graph, mean, list(reader.variables), list(names))
