"""Explicit vector arithmetic for numba kernels.

Left to itself numba keeps `exp` scalar, and vectorises short loops only behind run-time checks that
cost more than the loop. So kernels compute with `Lanes`: 16 doubles or 64 singles, which LLVM keeps
in registers of whatever width the processor has. Lanes support ``+ - * /`` with their own kind and
with scalars, which take the lanes' precision. This doubles an array from `aligned_lanes`::

    for i in range(len(array)):
        store(array, (i, 0), 2.0 * load(array, (i, 0)))

The module has four parts:

1. Python functions that allocate arrays for lanes.
2. The numba type of lanes.
3. Elementwise functions, each defined by an *emitter*, which writes its LLVM instructions.
4. Intrinsics, which move lanes to and from memory or combine them. numba calls each with its
   arguments' types, and it returns a signature and an emitter.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike

from uelm._typing import Floats

Lanes: TypeAlias = Any  # exists only in compiled code

_SINGLE_LANES = 64  # polynomials in singles need many lanes to hide latency
_DOUBLE_LANES = 16  # the matrix sweeps keep several values at once, and would run out of registers
_FAST_MATH = ("contract", "nsz")
_CACHE_LINE = 64  # bytes


# Arrays for lanes.


def lane_count(dtype: DTypeLike) -> int:
    """Return how many numbers of this precision make one `Lanes` value."""
    return _SINGLE_LANES if np.dtype(dtype).itemsize == 4 else _DOUBLE_LANES


def aligned_lanes(shape: tuple[int, ...], dtype: DTypeLike) -> Floats:
    """Allocate an empty array of shape (*shape, lanes) that starts on a cache line.

    A load across two cache lines costs double.
    """
    shape = (*shape, lane_count(dtype))
    size = math.prod(shape)
    itemsize = np.dtype(dtype).itemsize
    room = np.empty(size + _CACHE_LINE // itemsize, dtype)
    address = room.__array_interface__["data"][0]
    start = (-address % _CACHE_LINE) // itemsize
    return room[start : start + size].reshape(shape)


def as_lanes(rows: Floats) -> Floats:
    """Transpose (n, p) to aligned singles (p, n), with n padded by zeros to whole lanes."""
    n, p = rows.shape
    n_blocks = math.ceil(n / _SINGLE_LANES)
    result = aligned_lanes((p, n_blocks), np.float32).reshape(p, n_blocks * _SINGLE_LANES)
    result[:, :n] = rows.T
    result[:, n:] = 0
    return result


# The type of lanes.


class _LanesType(types.Type):
    """The numba type of lanes of one precision."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.count = lane_count(dtype.name)
        super().__init__(f"Lanes({dtype})")


class _LanesModel(models.PrimitiveModel):
    """Tells numba to hold lanes as one LLVM vector."""

    def __init__(self, manager: Any, lanes: _LanesType) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


register_model(_LanesType)(_LanesModel)


def _repeat(builder: Any, scalar: Any, count: int) -> Any:
    """Emit a vector that holds a scalar ``count`` times."""
    empty = ir.VectorType(scalar.type, count)(ir.Undefined)
    first = builder.insert_element(empty, scalar, cgutils.int32_t(0))
    zeros = ir.VectorType(cgutils.int32_t, count)(None)
    return builder.shuffle_vector(first, empty, zeros)


def _broadcast(context: Any, builder: Any, value: Any, value_type: Any, lanes: _LanesType) -> Any:
    """Emit a value as lanes of this type: a scalar is cast and repeated, and lanes are kept."""
    if value_type == lanes:
        return value
    return _repeat(builder, context.cast(builder, value, value_type, lanes.dtype), lanes.count)


# Elementwise functions.


def _register_elementwise(
    function: Callable[..., Any], arity: int, emit: Callable[..., Any]
) -> None:
    """Teach numba a function of one or two arguments, of which at least one is lanes.

    ``emit(builder, *vectors)`` receives every argument as a vector.
    """

    def result_type(*argument_types: Any) -> _LanesType | None:
        for argument_type in argument_types:
            if isinstance(argument_type, _LanesType):
                return argument_type
        return None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = [
            _broadcast(context, builder, value, value_type, signature.return_type)
            for value, value_type in zip(values, signature.args, strict=True)
        ]
        return emit(builder, *vectors)

    # numba reads the typing function's parameters, so each arity needs one of its own.
    if arity == 1:
        type_callable(function)(lambda _: lambda a: result_type(a))
        lower_builtin(function, _LanesType)(lower)
    else:
        type_callable(function)(lambda _: lambda a, b: result_type(a, b))
        lower_builtin(function, _LanesType, _LanesType)(lower)
        lower_builtin(function, _LanesType, types.Number)(lower)
        lower_builtin(function, types.Number, _LanesType)(lower)


def _define(arity: int, emit: Callable[..., Any]) -> Callable[..., Lanes]:
    """Make a new elementwise function, which only a kernel can call."""

    def function(*_: Lanes) -> Lanes:
        raise TypeError("Functions of lanes run only inside a kernel.")

    _register_elementwise(function, arity, emit)
    return function


def _instruction(name: str) -> Callable[..., Any]:
    """Return the emitter of one LLVM instruction, such as ``fadd``."""
    return lambda builder, *vectors: getattr(builder, name)(*vectors, flags=_FAST_MATH)


def _llvm_function(name: str, flags: tuple[str, ...] = ()) -> Callable[..., Any]:
    """Return the emitter of a call to the vector form of ``llvm.<name>``."""

    def emit(builder: Any, *vectors: Any) -> Any:
        vector_type = vectors[0].type
        full_name = f"llvm.{name}.v{vector_type.count}{vector_type.element.intrinsic_name}"
        function_type = ir.FunctionType(vector_type, [vector_type] * len(vectors))
        function = cgutils.get_or_insert_function(builder.module, function_type, full_name)
        return builder.call(function, vectors, fastmath=flags)

    return emit


def _select(comparison: str) -> Callable[..., Any]:
    """Return the emitter of ``a if a <comparison> b else b``, which is b if either is NaN."""
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


def _emit_fill_nan(builder: Any, a: Any, b: Any) -> Any:
    """Emit a, with b in place of its NaNs."""
    return builder.select(builder.fcmp_ordered("==", a, a), a, b)


def _emit_inverse_sqrt(builder: Any, a: Any) -> Any:
    """Emit 1 / √a.

    The flags allow an estimate and a Newton step, several times quicker and nearly as good.
    """
    root = _llvm_function("sqrt", ("fast",))(builder, a)
    return builder.fdiv(a.type(1.0), root, flags=("fast",))


class _FloatLayout(NamedTuple):
    """How IEEE 754 lays out the numbers of a vector."""

    integers: Any  # the LLVM type of a vector of integers of the same size
    mantissa_bits: int
    bias: int  # of the exponent

    @classmethod
    def of(cls, vector: Any) -> "_FloatLayout":
        count = vector.type.count
        if vector.type.element == ir.DoubleType():
            return cls(ir.VectorType(ir.IntType(64), count), mantissa_bits=52, bias=1023)
        return cls(ir.VectorType(ir.IntType(32), count), mantissa_bits=23, bias=127)


def _emit_power_of_two(builder: Any, k: Any) -> Any:
    """Emit 2^k, for floats k that are whole numbers.

    Adding 2^mantissa_bits + bias leaves k + bias in the low bits, and a shift makes those the
    exponent.
    """
    integers, mantissa_bits, bias = _FloatLayout.of(k)
    low_bits = builder.bitcast(builder.fadd(k, k.type(2.0**mantissa_bits + bias)), integers)
    return builder.bitcast(builder.shl(low_bits, integers(mantissa_bits)), k.type)


def _emit_exponent(builder: Any, a: Any) -> Any:
    """Emit the binary logarithm of a positive number, rounded down, as a float.

    The exponent's bits are shifted into the low bits of 2^mantissa_bits. Subtracting that power
    and the bias leaves the exponent.
    """
    integers, mantissa_bits, bias = _FloatLayout.of(a)
    low_bits = builder.lshr(builder.bitcast(a, integers), integers(mantissa_bits))
    power_bits = integers((mantissa_bits + bias) << mantissa_bits)
    shifted = builder.bitcast(builder.or_(low_bits, power_bits), a.type)
    return builder.fsub(shifted, a.type(2.0**mantissa_bits + bias))


def _register_operators() -> None:
    for plain, in_place, instruction in (
        (operator.add, operator.iadd, "fadd"),
        (operator.sub, operator.isub, "fsub"),
        (operator.mul, operator.imul, "fmul"),
        (operator.truediv, operator.itruediv, "fdiv"),
    ):
        _register_elementwise(plain, 2, _instruction(instruction))
        _register_elementwise(in_place, 2, _instruction(instruction))
    _register_elementwise(operator.neg, 1, _instruction("fneg"))


_register_operators()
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


# Intrinsics. Their parameters are numba types, and their emitters' `values` the LLVM values.


def _cell_pointer(context: Any, builder: Any, signature: Any, values: Any, first: int = 0) -> Any:
    """Emit a pointer to ``array[index]``, which are the call's arguments from ``first`` on."""
    array_type, index_type = signature.args[first : first + 2]
    array = context.make_array(array_type)(context, builder, values[first])
    entries = cgutils.unpack_tuple(builder, values[first + 1])
    index = [
        context.cast(builder, entry, entry_type, types.intp)
        for entry, entry_type in zip(entries, index_type, strict=True)
    ]
    return cgutils.get_item_pointer(context, builder, array_type, array, index)


def _lanes_pointer(context: Any, builder: Any, signature: Any, values: Any, first: int = 0) -> Any:
    """Emit a pointer to the lanes that start at the cell which `_cell_pointer` points to."""
    pointer = _cell_pointer(context, builder, signature, values, first)
    vector_type = context.get_value_type(_LanesType(signature.args[first].dtype))
    return builder.bitcast(pointer, vector_type.as_pointer())


def _load(_: Any, array: Any, index: Any) -> Any:
    """``load(array, (i, j))`` reads a C-ordered array from that cell on, with no bounds check."""
    if array.layout != "C":
        return None

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_lanes_pointer(context, builder, signature, values), align=1)

    return _LanesType(array.dtype)(array, index), emit


def _store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """``store(array, (i, j), lanes)`` writes a C-ordered array from that cell on, unchecked."""
    if array.layout != "C":
        return None

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        _, _, vector = values
        builder.store(vector, _lanes_pointer(context, builder, signature, values), align=1)

    return types.void(array, index, lanes), emit


def _gather(_: Any, array: Any, index: Any, offsets: Any, row: Any) -> Any:
    """``gather(array, (i, j), offsets, (k, 0))`` reads a different cell into each lane.

    Lane l gets the cell that lies ``offsets[k, l]`` cells past ``array[i, j]`` in memory.
    """
    lanes = _LanesType(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        steps = builder.load(_lanes_pointer(context, builder, signature, values, first=2), align=1)
        start = builder.ptrtoint(_cell_pointer(context, builder, signature, values), cgutils.intp_t)
        starts = _repeat(builder, start, lanes.count)
        itemsize = steps.type(array.dtype.bitwidth // 8)
        addresses = builder.add(starts, builder.mul(steps, itemsize))
        pointers = builder.inttoptr(addresses, ir.VectorType(cgutils.voidptr_t, lanes.count))

        vector_type = context.get_value_type(lanes)
        alignment = cgutils.int32_t(1)
        every_lane = ir.VectorType(cgutils.bool_t, lanes.count)(1)
        arguments = [pointers, alignment, every_lane, vector_type(None)]
        element = vector_type.element.intrinsic_name
        name = f"llvm.masked.gather.v{lanes.count}{element}.v{lanes.count}p0"
        function_type = ir.FunctionType(vector_type, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(builder.module, function_type, name)
        return builder.call(function, arguments)

    return lanes(array, index, offsets, row), emit


def _splat(_: Any, like: Any, value: Any) -> Any:
    """``splat(like, value)`` repeats a scalar, in the precision of an array or of other lanes."""
    lanes = _LanesType(like.dtype)

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        _, scalar = values
        return _broadcast(context, builder, scalar, value, lanes)

    return lanes(like, value), emit


def _lane_sum(_: Any, lanes: Any) -> Any:
    """``lane_sum(lanes)`` adds the lanes up to one scalar, in any order."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        (vector,) = values
        element = vector.type.element
        name = f"llvm.vector.reduce.fadd.v{lanes.count}{element.intrinsic_name}"
        function_type = ir.FunctionType(element, [element, vector.type])
        function = cgutils.get_or_insert_function(builder.module, function_type, name)
        return builder.call(function, [element(0.0), vector], fastmath=("reassoc", *_FAST_MATH))

    return lanes.dtype(lanes), emit


def _by_precision(_: Any, single: Any, double: Any) -> Any:
    """``by_precision(single, double)`` is the first for lanes of singles, and else the second.

    The compiler drops the code that computes the other.
    """

    def emit(_context: Any, _builder: Any, _signature: Any, values: Any) -> Any:
        for_singles, for_doubles = values
        return for_singles if single.dtype == types.float32 else for_doubles

    return single(single, double), emit


def _polynomial(_: Any, x: Any, coefficients: Any) -> Any:
    """``polynomial(x, coefficients)`` applies Horner's rule to a tuple, highest power first."""

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        vector, coefficient_tuple = values
        total, *rest = [
            _broadcast(context, builder, scalar, coefficients.dtype, x)
            for scalar in cgutils.unpack_tuple(builder, coefficient_tuple)
        ]
        for coefficient in rest:
            product = builder.fmul(total, vector, flags=_FAST_MATH)
            total = builder.fadd(product, coefficient, flags=_FAST_MATH)
        return total

    return x(x, coefficients), emit


load: Callable[..., Lanes] = intrinsic(_load)
store: Callable[..., None] = intrinsic(_store)
gather: Callable[..., Lanes] = intrinsic(_gather)
splat: Callable[..., Lanes] = intrinsic(_splat)
lane_sum: Callable[..., float] = intrinsic(_lane_sum)
by_precision: Callable[..., Lanes] = intrinsic(_by_precision)
polynomial: Callable[..., Lanes] = intrinsic(_polynomial)
