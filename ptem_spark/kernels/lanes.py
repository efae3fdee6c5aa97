"""Sixteen 32-bit numbers as one value in a kernel, with the usual operators.

LLVM vectorises a loop over topics only when the loop is long, and keeps its running values in
memory. Written with these, a kernel holds them in registers for any number of topics, and gives
the same bits whatever the processor's vector width. A scalar operand stands for all sixteen.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from ptem_spark.common.arrays import Array

WIDTH = 16

Lanes = Any
"""What annotations call a value of this kind."""


def padded(count: int) -> int:
    return -(-count // WIDTH) * WIDTH


def aligned_zeros(rows: int, width: int, kind: type = np.int32) -> Array:
    """Of 32-bit numbers, starting on a cache line, so that no block of lanes straddles two."""
    spare: Array = np.zeros(rows * width + WIDTH, kind)
    start = -spare.ctypes.data % 64 // 4
    return spare[start : start + rows * width].reshape(rows, width)


class LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, element: types.Number) -> None:
        self.element = element
        super().__init__(name=f"Lanes({element})")


class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: LanesType) -> None:
        element = manager.lookup(kind.element).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, WIDTH))


register_model(LanesType)(_LanesModel)
FLOATS, INTEGERS = LanesType(types.float32), LanesType(types.int32)


def _operation(result_of: Callable[..., Any], emit: Callable[..., Any]) -> Any:
    """An intrinsic of one to three arguments. `emit` gets the arguments' values and types."""

    def define(*kinds: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return emit(context, builder, signature, *values)

        return result_of(*kinds)(*kinds), generate

    by_arity = {
        1: lambda _, a: define(a),
        2: lambda _, a, b: define(a, b),
        3: lambda _, a, b, c: define(a, b, c),
    }
    return intrinsic(by_arity[result_of.__code__.co_argcount])


def _as_lanes(context: Any, builder: Any, value: Any, kind: Any, wanted: LanesType) -> Any:
    if kind == wanted:
        return value
    vector = context.get_value_type(wanted)(ir.Undefined)
    scalar = context.cast(builder, value, kind, wanted.element)
    first = builder.insert_element(vector, scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, vector, ir.VectorType(ir.IntType(32), WIDTH)(None))


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    vector = context.get_value_type(LanesType(array_type.dtype))
    return builder.bitcast(builder.gep(data, [index]), vector.as_pointer())


def _load(context: Any, builder: Any, signature: Any, array: Any, index: Any) -> Any:
    address = _address(context, builder, signature.args[0], array, index)
    return builder.load(address, align=4, typ=context.get_value_type(signature.return_type))


def _store(context: Any, builder: Any, signature: Any, array: Any, index: Any, lanes: Any) -> Any:
    builder.store(lanes, _address(context, builder, signature.args[0], array, index), align=4)
    return context.get_dummy_value()


def _prefetch(context: Any, builder: Any, signature: Any, array: Any, index: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, array).data
    address, flag = builder.bitcast(builder.gep(data, [index]), cgutils.voidptr_t), ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [address.type, flag, flag, flag])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [address, flag(0), flag(3), flag(1)])
    return context.get_dummy_value()


def _binary(on_integers: str | None, on_floats: str | None, select: str | None = None) -> Any:
    def emit(context: Any, builder: Any, signature: Any, *values: Any) -> Any:
        kind = signature.return_type
        a, b = (
            _as_lanes(context, builder, value, given, kind)
            for value, given in zip(values, signature.args, strict=True)
        )
        instruction = getattr(builder, (on_floats if kind == FLOATS else on_integers) or "")
        if select == "==":
            return builder.sext(instruction(select, a, b), a.type)
        return builder.select(instruction(select, a, b), a, b) if select else instruction(a, b)

    return _operation(lambda a, b: a if isinstance(a, LanesType) else b, emit)


def _conversion(result: LanesType, instruction: str) -> Any:
    def emit(context: Any, builder: Any, signature: Any, lanes: Any) -> Any:
        return getattr(builder, instruction)(lanes, context.get_value_type(result))

    return _operation(lambda _: result, emit)


def _filling(result: LanesType) -> Any:
    def emit(context: Any, builder: Any, signature: Any, scalar: Any) -> Any:
        return _as_lanes(context, builder, scalar, signature.args[0], result)

    return _operation(lambda _: result, emit)


def _total(context: Any, builder: Any, signature: Any, lanes: Any) -> Any:
    width = WIDTH
    while width > 1:
        width //= 2
        halves = (list(range(start, start + width)) for start in (0, width))
        low, high = (
            builder.shuffle_vector(lanes, lanes, ir.VectorType(ir.IntType(32), width)(half))
            for half in halves
        )
        lanes = builder.fadd(low, high)
    return builder.extract_element(lanes, ir.IntType(32)(0))


def _running_totals(context: Any, builder: Any, signature: Any, lanes: Any) -> Any:
    for distance in (1, 2, 4, 8):
        earlier = [lane - distance if lane >= distance else WIDTH for lane in range(WIDTH)]
        order = ir.VectorType(ir.IntType(32), WIDTH)(earlier)
        lanes = builder.fadd(lanes, builder.shuffle_vector(lanes, lanes.type(None), order))
    return lanes


def _count_at_most(context: Any, builder: Any, signature: Any, lanes: Any, limit: Any) -> Any:
    limits = _as_lanes(context, builder, limit, signature.args[1], FLOATS)
    bits = builder.bitcast(builder.fcmp_ordered("<=", lanes, limits), ir.IntType(WIDTH))
    return builder.ctpop(builder.zext(bits, ir.IntType(64)))


def _bits_where_not_zero(context: Any, builder: Any, signature: Any, lanes: Any) -> Any:
    bits = builder.bitcast(builder.icmp_signed("!=", lanes, lanes.type(None)), ir.IntType(WIDTH))
    return builder.zext(bits, ir.IntType(64))


def _largest(context: Any, builder: Any, signature: Any, lanes: Any) -> Any:
    kind = ir.FunctionType(lanes.type.element, [lanes.type])
    name = f"llvm.vector.reduce.smax.v{WIDTH}i32"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [lanes])


# `load` and `store` index a contiguous array as if it were flat, and check no bounds.
load = _operation(lambda array, index: LanesType(array.dtype), _load)
store = _operation(lambda array, index, lanes: types.none, _store)
prefetch = _operation(lambda array, index: types.none, _prefetch)
floats, integers = _filling(FLOATS), _filling(INTEGERS)
to_floats = _conversion(FLOATS, "sitofp")
from_bits, to_bits = _conversion(FLOATS, "bitcast"), _conversion(INTEGERS, "bitcast")
maximum = _binary("icmp_signed", "fcmp_ordered", ">")
mask_where_equal = _binary("icmp_signed", None, "==")
total = _operation(lambda _: types.float32, _total)
running_totals = _operation(lambda _: FLOATS, _running_totals)
count_at_most = _operation(lambda lanes, limit: types.int64, _count_at_most)
bits_where_not_zero = _operation(lambda _: types.int64, _bits_where_not_zero)
largest = _operation(lambda _: types.int32, _largest)


def _overload(symbol: Callable[..., Any], operation: Any) -> None:
    def choose(a: Any, b: Any) -> Any:
        def apply(a: Any, b: Any) -> Any:
            return operation(a, b)

        return apply if isinstance(a, LanesType) or isinstance(b, LanesType) else None

    overload(symbol, jit_options={"forceinline": True})(choose)


_overload(operator.add, _binary("add", "fadd"))
_overload(operator.sub, _binary("sub", "fsub"))
_overload(operator.mul, _binary("mul", "fmul"))
_overload(operator.truediv, _binary(None, "fdiv"))
_overload(operator.and_, _binary("and_", None))
_overload(operator.or_, _binary("or_", None))
_overload(operator.xor, _binary("xor", None))
_overload(operator.rshift, _binary("ashr", None))
