"""Explicit vector arithmetic for numba kernels.

A `Lanes` value is 16 doubles or 64 singles that LLVM keeps in registers of whatever width the
processor has. It supports ``+ - * /`` with its own kind and with scalars, which
take the lanes' precision. Left to itself numba keeps `exp` scalar, and vectorises short loops only
behind run-time checks that cost more than the loop.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike

from uelm._typing import Floats

Lanes: TypeAlias = Any  # exists only in compiled code
# Polynomials in singles need many lanes to hide latency, while the matrix sweeps in doubles keep
# several values at once and would run out of registers.
_SINGLES, _DOUBLES = 64, 16
_FLAGS = ("contract", "nsz")
_CACHE_LINE = 64  # bytes


def lane_count(dtype: DTypeLike) -> int:
    return _SINGLES if np.dtype(dtype).itemsize == 4 else _DOUBLES


def aligned_lanes(shape: tuple[int, ...], dtype: DTypeLike) -> Floats:
    """Room for lanes, along a last axis, from a cache line on: loads across two cost double."""
    shape, size = (*shape, lane_count(dtype)), np.dtype(dtype).itemsize
    room = np.empty(math.prod(shape) + _CACHE_LINE // size, dtype)
    skip = -room.__array_interface__["data"][0] % _CACHE_LINE // size
    return room[skip : skip + math.prod(shape)].reshape(shape)


def as_lanes(rows: Floats) -> Floats:
    """A matrix's columns as rows of singles, padded with zeros to a whole number of lanes."""
    result = aligned_lanes((rows.shape[1], -(-len(rows) // _SINGLES)), np.float32)
    result = result.reshape(len(result), result.shape[1] * _SINGLES)
    result[:, : len(rows)], result[:, len(rows) :] = rows.T, 0
    return result


class _LanesType(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype, self.count = dtype, lane_count(dtype.name)
        super().__init__(f"Lanes({dtype})")


class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _LanesType) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


register_model(_LanesType)(_LanesModel)


def _repeat(builder: Any, scalar: Any, count: int) -> Any:
    empty = ir.VectorType(scalar.type, count)(ir.Undefined)
    first = builder.insert_element(empty, scalar, cgutils.int32_t(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(cgutils.int32_t, count)(None))


def _broadcast(context: Any, builder: Any, value: Any, source: Any, lanes: _LanesType) -> Any:
    if source == lanes:
        return value
    return _repeat(builder, context.cast(builder, value, source, lanes.dtype), lanes.count)


def _elementwise(function: Callable[..., Any], arity: int, emit: Callable[..., Any]) -> None:
    """Teach numba a function of lanes and scalars, given the LLVM code for vectors."""

    def result_type(*arguments: Any) -> _LanesType | None:
        return next((argument for argument in arguments if isinstance(argument, _LanesType)), None)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        lanes = signature.return_type
        return emit(builder, *(_broadcast(context, builder, *pair, lanes) for pair in pairs))

    if arity == 1:
        type_callable(function)(lambda _: lambda a: result_type(a))
        lower_builtin(function, _LanesType)(lower)
        return
    type_callable(function)(lambda _: lambda a, b: result_type(a, b))
    for pair in (_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType):
        lower_builtin(function, *pair)(lower)


def _instruction(name: str) -> Callable[..., Any]:
    return lambda builder, *vectors: getattr(builder, name)(*vectors, flags=_FLAGS)


def _llvm_function(name: str, flags: tuple[str, ...] = ()) -> Callable[..., Any]:
    def emit(builder: Any, *vectors: Any) -> Any:
        kind = vectors[0].type
        full_name = f"llvm.{name}.v{kind.count}{kind.element.intrinsic_name}"
        signature = ir.FunctionType(kind, [kind] * len(vectors))
        function = cgutils.get_or_insert_function(builder.module, signature, full_name)
        return builder.call(function, vectors, fastmath=flags)

    return emit


def _select(comparison: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


def _emit_fill_nan(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("==", a, a), a, b)


def _emit_inverse_sqrt(builder: Any, a: Any) -> Any:
    """The flags allow an estimate and a Newton step, several times quicker and nearly as good."""
    return builder.fdiv(a.type(1.0), _llvm_function("sqrt", ("fast",))(builder, a), flags=("fast",))


def _layout(vector: Any) -> tuple[Any, int, int]:
    """Of a float: the integers of its size, the bits of its mantissa and its exponent's bias."""
    bits, *rest = (64, 52, 1023) if vector.type.element == ir.DoubleType() else (32, 23, 127)
    return ir.VectorType(ir.IntType(bits), vector.type.count), rest[0], rest[1]


def _emit_power_of_two(builder: Any, k: Any) -> Any:
    """Adding 2^mantissa leaves k + bias in the low bits, and a shift makes those the exponent."""
    integers, mantissa, bias = _layout(k)
    low = builder.bitcast(builder.fadd(k, k.type(2.0**mantissa + bias)), integers)
    return builder.bitcast(builder.shl(low, integers(mantissa)), k.type)


def _emit_exponent(builder: Any, a: Any) -> Any:
    """The same steps backwards, which round a positive number's binary logarithm down."""
    integers, mantissa, bias = _layout(a)
    low = builder.lshr(builder.bitcast(a, integers), integers(mantissa))
    shifted = builder.bitcast(builder.or_(low, integers(mantissa + bias << mantissa)), a.type)
    return builder.fsub(shifted, a.type(2.0**mantissa + bias))


def _define(arity: int, emit: Callable[..., Any]) -> Callable[..., Lanes]:
    def function(*_: Lanes) -> Lanes:
        raise TypeError("Functions of lanes run only inside a kernel.")

    _elementwise(function, arity, emit)
    return function


for _name, _llvm in ("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv"):
    _elementwise(getattr(operator, _name), 2, _instruction(_llvm))
    _elementwise(getattr(operator, f"i{_name}"), 2, _instruction(_llvm))
_elementwise(operator.neg, 1, _instruction("fneg"))

absolute = _define(1, _llvm_function("fabs"))
copysign = _define(2, _llvm_function("copysign"))
exponent = _define(1, _emit_exponent)
fill_nan = _define(2, _emit_fill_nan)
inverse_sqrt = _define(1, _emit_inverse_sqrt)
maximum = _define(2, _select(">"))
minimum = _define(2, _select("<"))
power_of_two = _define(1, _emit_power_of_two)
rint = _define(1, _llvm_function("rint"))
sqrt = _define(1, _llvm_function("sqrt"))


def _cell(context: Any, builder: Any, array_type: Any, index_type: Any, *values: Any) -> Any:
    array = context.make_array(array_type)(context, builder, values[0])
    pairs = zip(cgutils.unpack_tuple(builder, values[1]), index_type, strict=True)
    index = [context.cast(builder, *pair, types.intp) for pair in pairs]
    return cgutils.get_item_pointer(context, builder, array_type, array, index)


def _address(context: Any, builder: Any, signature: Any, values: Any, first: int = 0) -> Any:
    """A pointer to the lanes that start at ``array[index]``, given as arguments from ``first``."""
    pointer = _cell(context, builder, *signature.args[first : first + 2], *values[first:])
    vector = context.get_value_type(_LanesType(signature.args[first].dtype))
    return builder.bitcast(pointer, vector.as_pointer())


def _load(_: Any, array: Any, index: Any) -> Any:
    """``load(array, (i, j))`` reads a C-ordered array from that cell on, with no bounds check."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=1)

    return (_LanesType(array.dtype)(array, index), emit) if array.layout == "C" else None


def _store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """``store(array, (i, j), lanes)`` is the inverse of `load`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values), align=1)

    return (types.void(array, index, lanes), emit) if array.layout == "C" else None


def _gather(_: Any, array: Any, index: Any, offsets: Any, row: Any) -> Any:
    """``gather(array, (i, j), offsets, (k, 0))``: each lane reads so many cells past that one."""
    lanes = _LanesType(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        steps = builder.load(_address(context, builder, signature, values, 2), align=1)
        start = builder.ptrtoint(_cell(context, builder, array, index, *values), cgutils.intp_t)
        starts = _repeat(builder, start, lanes.count)
        places = builder.add(starts, builder.mul(steps, steps.type(array.dtype.bitwidth // 8)))
        vector = context.get_value_type(lanes)
        pointers = builder.inttoptr(places, ir.VectorType(cgutils.voidptr_t, lanes.count))
        every = ir.VectorType(cgutils.bool_t, lanes.count)(1)
        arguments = [pointers, cgutils.int32_t(1), every, vector(None)]
        name = f"llvm.masked.gather.v{lanes.count}{vector.element.intrinsic_name}.v{lanes.count}p0"
        kind = ir.FunctionType(vector, [own.type for own in arguments])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)

    return lanes(array, index, offsets, row), emit


def _splat(_: Any, like: Any, value: Any) -> Any:
    """``splat(like, value)`` repeats a scalar, in the precision of an array or of other lanes."""
    lanes = _LanesType(like.dtype)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return _broadcast(context, builder, values[1], value, lanes)

    return lanes(like, value), emit


def _lane_sum(_: Any, lanes: Any) -> Any:
    """``lane_sum(lanes)`` adds them up, in any order."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        element = values[0].type.element
        name = f"llvm.vector.reduce.fadd.v{lanes.count}{element.intrinsic_name}"
        kind = ir.FunctionType(element, [element, values[0].type])
        function = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.call(function, [element(0.0), *values], fastmath=("reassoc", *_FLAGS))

    return lanes.dtype(lanes), emit


def _by_precision(_: Any, single: Any, double: Any) -> Any:
    """``by_precision(single, double)`` keeps the lanes that suit; the others are not computed."""

    def emit(_context: Any, _builder: Any, _signature: Any, values: Any) -> Any:
        return values[single.dtype != types.float32]

    return single(single, double), emit


def _polynomial(_: Any, x: Any, coefficients: Any) -> Any:
    """``polynomial(x, coefficients)`` takes a tuple, with the highest power first."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        scalars = cgutils.unpack_tuple(builder, values[1])
        total, *rest = (_broadcast(context, builder, c, coefficients.dtype, x) for c in scalars)
        for coefficient in rest:
            product = builder.fmul(total, values[0], flags=_FLAGS)
            total = builder.fadd(product, coefficient, flags=_FLAGS)
        return total

    return x(x, coefficients), emit


load: Callable[..., Lanes] = intrinsic(_load)
store: Callable[..., None] = intrinsic(_store)
gather: Callable[..., Lanes] = intrinsic(_gather)
splat: Callable[..., Lanes] = intrinsic(_splat)
lane_sum: Callable[..., float] = intrinsic(_lane_sum)
by_precision: Callable[..., Lanes] = intrinsic(_by_precision)
polynomial: Callable[..., Lanes] = intrinsic(_polynomial)
