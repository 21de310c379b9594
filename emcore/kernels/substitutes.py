"""What kernels get for `np.empty`, `np.zeros`, `np.ones` and `np.full`, and for `min` and `max` of two.

Numba's own compile up to three functions for each kind of argument. These are a few instructions.
"""

import operator
from typing import Any

from numba import extending, types
from numba.core import cgutils
from numba.cpython.builtins import do_minmax
from numba.np import arrayobj

intrinsic: Any = extending.intrinsic  # its own annotations count the typing context as an argument


def new_array(context: Any, builder: Any, kind: Any, shape_type: Any, shape: Any) -> Any:
    """Raises as NumPy does if the shape is negative or too large."""
    sizes = arrayobj._parse_shape(context, builder, shape_type, shape)
    return arrayobj._empty_nd_impl(context, builder, kind, sizes)


def _array_type(shape: Any, dtype: Any, usual: Any) -> Any:
    element = usual if dtype in (None, types.none, types.Omitted(None)) else dtype.dtype
    return types.Array(element, len(shape) if isinstance(shape, types.BaseTuple) else 1, "C")


def _fill(context: Any, builder: Any, array: Any, kind: Any, value: Any, value_type: Any) -> None:
    element = context.cast(builder, value, value_type, kind.dtype)
    with cgutils.for_range(builder, array.nitems) as loop:
        arrayobj.store_item(context, builder, kind, element, builder.gep(array.data, [loop.index]))


def _filled_with(number: int | None) -> Any:
    @intrinsic
    def allocate(_: Any, shape: Any, dtype: Any = None) -> Any:
        kind = _array_type(shape, dtype, types.float64)

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            array = new_array(context, builder, kind, shape, values[0])
            if number == 0:
                cgutils.memset(builder, array.data, builder.mul(array.itemsize, array.nitems), 0)
            elif number is not None:
                _fill(context, builder, array, kind, context.get_constant(types.intp, number), types.intp)
            return array._getvalue()

        return kind(shape, dtype or types.none), generate

    return allocate


@intrinsic
def _full(_: Any, shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    kind = _array_type(shape, dtype, fill_value)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array = new_array(context, builder, kind, shape, values[0])
        _fill(context, builder, array, kind, values[1], fill_value)
        return array._getvalue()

    return kind(shape, fill_value, dtype or types.none), generate


def _extreme(beats: Any) -> Any:
    @intrinsic
    def choose(typing: Any, a: Any, b: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return do_minmax(context, builder, signature.args, values, beats)

        return typing.unify_types(a, b)(a, b), generate

    return choose


EXTREMES = {"min": _extreme(operator.lt), "max": _extreme(operator.gt)}
ALLOCATORS = {"empty": _filled_with(None), "zeros": _filled_with(0), "ones": _filled_with(1), "full": _full}
