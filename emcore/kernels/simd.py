"""A vector of floats as a Numba type, so that kernels say what stays in registers.

The compiler's own vectoriser neither tiles nested loops nor vectorises a recursion over time.
Vectors take `+ - * /` with each other and with numbers. LLVM maps them onto any processor.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import lower_builtin, models, register_model, type_callable

from emcore.arrays import Array
from emcore.kernels.substitutes import intrinsic, new_array

_CONFIG: Any = config  # its attributes are made at run time

LANES = 8
"""Floats in a vector."""
STRIP = 4 * LANES
"""Floats in a strip: four vectors, which hide each other's latency. Row counts are padded to this."""
_FEATURES = get_host_cpu_features() if _CONFIG.CPU_FEATURES is None else _CONFIG.CPU_FEATURES
TILE = STRIP if "+avx512f" in _FEATURES else LANES
"""Floats of which a kernel can keep four sums in registers. Numba's cache is keyed by the same features."""
REGISTER = LANES if TILE == STRIP else LANES // 2
"""Floats in one register."""
BLOCK = 8 * STRIP
"""Rows that a kernel takes through all its stages while they are in the first-level cache."""

Vector = Any


class _VectorType(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        self.llvm = ir.VectorType(ir.DoubleType(), width)
        super().__init__(name=f"Vector{width}")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _VectorType) -> None:
        super().__init__(manager, vector, vector.llvm)


def _vector_among(*operands: Any) -> Any:
    return next((operand for operand in operands if isinstance(operand, _VectorType)), None)


def _spread(context: Any, builder: Any, value: Any, given: Any, vector: _VectorType) -> Any:
    if given == vector:
        return value
    number = context.cast(builder, value, given, types.float64)
    first = builder.insert_element(vector.llvm(None), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), vector.width)(None))


def _emit(operands: tuple[Any, ...], build: Callable[..., Any], returns: Any = None) -> Any:
    """The typing and code of an intrinsic whose operands are vectors, or numbers spread over one."""
    vector = _vector_among(*operands)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return build(builder, *(_spread(context, builder, *pair, vector) for pair in pairs))

    return (returns or vector)(*operands), generate


def _address(context: Any, builder: Any, signature: Any, values: Any, vector: _VectorType) -> Any:
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, values[0])
    pairs = zip(cgutils.unpack_tuple(builder, values[1]), index_type, strict=True)
    index = [context.cast(builder, value, given, types.intp) for value, given in pairs]
    pointer = cgutils.get_item_pointer(context, builder, array_type, array, index)
    return builder.bitcast(pointer, vector.llvm.as_pointer())


def _makers(width: int) -> tuple[Any, Any]:
    vector = _VectorType(width)

    @intrinsic
    def load(_: Any, array: Any, index: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            address = _address(context, builder, signature, values, vector)
            return builder.load(address, align=8, typ=vector.llvm)

        return vector(array, index), generate

    @intrinsic
    def spread(_: Any, number: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return _spread(context, builder, values[0], signature.args[0], vector)

        return vector(number), generate

    return load, spread


load, spread = _makers(LANES)  # load(array, (i, j)) is array[i, j : j + LANES], unchecked
load_strip, spread_strip = _makers(STRIP)
load_tile, spread_tile = _makers(TILE)
load_register, spread_register = _makers(REGISTER)


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values, vector), align=8)

    return types.void(array, index, vector), generate


def _define_operator(instruction: str, *functions: Any) -> None:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        x, y = (_spread(context, builder, *pair, signature.return_type) for pair in pairs)
        return getattr(builder, instruction)(x, y, flags=["contract"])

    for function in functions:
        type_callable(function)(lambda _: lambda a, b: _vector_among(a, b))
        for operands in (
            (_VectorType, _VectorType),
            (_VectorType, types.Number),
            (types.Number, _VectorType),
        ):
            lower_builtin(function, *operands)(generate)


_define_operator("fadd", operator.add, operator.iadd)
_define_operator("fsub", operator.sub, operator.isub)
_define_operator("fmul", operator.mul, operator.imul)
_define_operator("fdiv", operator.truediv)


@intrinsic
def if_less(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """In each lane, `then` if a < b, else `otherwise`."""
    return _emit(
        (a, b, then, otherwise),
        lambda builder, x, y, yes, no: builder.select(builder.fcmp_ordered("<", x, y), yes, no),
    )


@intrinsic
def any_less(_: Any, a: Any, b: Any) -> Any:
    def build(builder: Any, x: Any, y: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("<", x, y), ir.IntType(x.type.count))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return _emit((a, b), build, types.boolean)


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum over lanes, by halves."""

    def build(builder: Any, x: Any) -> Any:
        while (half := x.type.count // 2) >= 1:
            lanes = ir.VectorType(ir.IntType(32), half)
            low, high = (builder.shuffle_vector(x, x, lanes(list(range(i, i + half)))) for i in (0, half))
            x = builder.fadd(low, high)
        return builder.extract_element(x, ir.IntType(32)(0))

    return _emit((vector,), build, types.float64)


def _integers(vector: Any) -> Any:
    return ir.VectorType(ir.IntType(64), vector.type.count)


@intrinsic
def add_to_exponent(_: Any, vector: Any, low_bits: Any) -> Any:
    """`vector` · 2ⁿ, where the integer n stands in the last bits of the float `low_bits`."""

    def build(builder: Any, x: Any, n: Any) -> Any:
        bits = _integers(x)
        shifted = builder.shl(builder.bitcast(n, bits), bits([52] * bits.count))
        return builder.bitcast(builder.add(builder.bitcast(x, bits), shifted), x.type)

    return _emit((vector, low_bits), build)


@intrinsic
def exponent(_: Any, vector: Any) -> Any:
    """⌊log₂ x⌋ of positive, normal floats."""

    def build(builder: Any, x: Any) -> Any:
        bits = _integers(x)
        biased = builder.lshr(builder.bitcast(x, bits), bits([52] * bits.count))
        return builder.sitofp(builder.sub(biased, bits([1023] * bits.count)), x.type)

    return _emit((vector,), build)


def aligned(rows: int, columns: int) -> Array:
    """An uninitialised matrix that starts on a cache line, so that no vector straddles two."""
    flat = np.empty(rows * columns + LANES)
    skip = -flat.ctypes.data // 8 % LANES
    return flat[skip : skip + rows * columns].reshape((rows, columns))


type_callable(aligned)(lambda _: lambda rows, columns: types.float64[:, ::1])


@lower_builtin(aligned, types.Integer, types.Integer)
def _aligned_in_kernels(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    pairs = zip(values, signature.args, strict=True)
    rows, columns = (context.cast(builder, *pair, types.intp) for pair in pairs)
    number = rows.type
    size = builder.add(builder.mul(rows, columns), number(LANES))
    flat = new_array(context, builder, types.float64[::1], types.intp, size)
    skip = builder.and_(
        builder.lshr(builder.neg(builder.ptrtoint(flat.data, number)), number(3)), number(LANES - 1)
    )
    matrix = context.make_array(signature.return_type)(context, builder)
    context.populate_array(
        matrix,
        data=builder.gep(flat.data, [skip]),
        shape=[rows, columns],
        strides=[builder.mul(columns, number(8)), number(8)],
        itemsize=number(8),
        meminfo=flat.meminfo,
    )
    return matrix._getvalue()
