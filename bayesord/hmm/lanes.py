"""A numba type that holds one float for each of several traces, in vector registers.

The forward recursion is serial in time, so the only way to fill a CPU's vector units is
to run traces side by side. Arithmetic on `Lanes` acts on each lane alone, and LLVM splits
the vectors to suit the CPU. These functions exist only inside compiled code.
"""

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

from bayesord.hmm.jit import inlined

intrinsic: Any = extending.intrinsic  # Its stubs count the typing context as an argument.

WIDTH = 8
_FLOATS = ir.VectorType(ir.DoubleType(), WIDTH)
_INTEGERS = ir.VectorType(ir.IntType(64), WIDTH)
_FUSABLE = ("contract",)  # Allows fused multiply-add, and nothing that mistreats NaN.
# 2 ** x from -1/2 to 1/2: exact at 0, and the rest interpolated at Chebyshev's points.
_POINTS = np.cos(np.pi * (np.arange(10) + 0.5) / 10) / 2
_EXP2 = [1.0, *np.polyfit(_POINTS, np.expm1(_POINTS * math.log(2)) / _POINTS, 8)[::-1].tolist()]


class Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


lanes = Lanes()


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Lanes) -> None:
        super().__init__(manager, numba_type, _FLOATS)


def _each(number: float, kind: ir.VectorType = _FLOATS) -> ir.Constant:
    return ir.Constant(kind, [number] * WIDTH)


def _spread(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == lanes:
        return value
    number = context.cast(builder, value, kind, types.float64)
    first = builder.insert_element(_each(0.0), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _each(0, ir.VectorType(ir.IntType(32), WIDTH)))


def _generator(build: Callable[..., Any]) -> Callable[..., Any]:
    """Code for an operation whose arguments are lanes, or numbers to repeat in every lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(arguments, signature.args, strict=True)
        return build(builder, *(_spread(context, builder, *pair) for pair in pairs))

    return generate


def _array(context: Any, builder: Any, kind: Any, data: Any, shape: list, owner: Any) -> Any:
    """A contiguous array of lanes over memory that `owner`, a numba allocation, keeps alive."""
    size = context.get_constant(types.intp, 8 * WIDTH)
    strides = [size]
    for extent in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], extent))
    array = context.make_array(kind)(context, builder)
    data = builder.bitcast(data, _FLOATS.as_pointer())
    context.populate_array(
        array, data=data, shape=shape, strides=strides, itemsize=size, meminfo=owner
    )
    return array._getvalue()


@intrinsic
def local(_: Any, *each: Any) -> Any:
    """An empty array of lanes on the stack, which LLVM can keep in registers.

    Its extents are the lengths of the tuples given, since those are known when compiling.
    """
    extents, kind = [len(axis) for axis in each], types.Array(lanes, len(each), "C")

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = cgutils.alloca_once(builder, ir.ArrayType(_FLOATS, math.prod(extents)))
        shape = [context.get_constant(types.intp, extent) for extent in extents]
        return _array(context, builder, kind, data, shape, None)

    return kind(types.StarArgTuple.from_types(each)), generate


@intrinsic
def _as_lanes(_: Any, floats: Any, shape: Any) -> Any:
    kind = types.Array(lanes, len(shape), "C")

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source = context.make_array(floats)(context, builder, arguments[0])
        context.nrt.incref(builder, floats, arguments[0])
        extents = cgutils.unpack_tuple(builder, arguments[1])
        return _array(context, builder, kind, source.data, extents, source.meminfo)

    return kind(floats, types.UniTuple(types.intp, len(shape))), generate


@inlined
def empty(shape: tuple[int, ...]) -> Any:
    """An empty array of lanes on the heap, aligned as vector loads require."""
    size = WIDTH
    for extent in shape:
        size *= extent
    room = np.empty(size + WIDTH)
    return _as_lanes(room[-np.int64(room.ctypes.data) // 8 % WIDTH :], shape)


@intrinsic
def in_lane(_: Any, vector: Any, lane: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.extract_element(*arguments)

    return types.float64(lanes, types.intp), generate


@intrinsic
def total_of(_: Any, vector: Any) -> Any:
    """The sum of the lanes, by halves."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, whole = arguments[0], ir.IntType(32)
        for half in (WIDTH >> n for n in range(1, WIDTH.bit_length())):
            swap = ir.Constant(ir.VectorType(whole, WIDTH), [n ^ half for n in range(WIDTH)])
            vector = builder.fadd(vector, builder.shuffle_vector(vector, vector, swap))
        return builder.extract_element(vector, whole(0))

    return types.float64(lanes), generate


@intrinsic
def with_lane(_: Any, vector: Any, lane: Any, number: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.insert_element(arguments[0], arguments[2], arguments[1])

    return lanes(lanes, types.intp, types.float64), generate


@intrinsic
def fill(_: Any, number: Any) -> Any:
    return lanes(number), _generator(lambda builder, value: value)


@intrinsic
def if_above(_: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """`then if left > right else otherwise`; NaN is never above."""

    def build(builder: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", left, right), then, otherwise)

    return lanes(left, right, then, otherwise), _generator(build)


def _polynomial(builder: Any, terms: list[float], x: Any) -> Any:
    """The sum of terms[n] * x ** n. Odd and even terms go apart, to halve the wait."""

    def add_product(left: Any, right: Any, term: Any) -> Any:
        return builder.fadd(builder.fmul(left, right, flags=_FUSABLE), term, flags=_FUSABLE)

    square = builder.fmul(x, x)
    even, odd = (
        reduce(lambda total, term: add_product(total, square, term), map(_each, half[::-1]))
        for half in (terms[::2], terms[1::2])
    )
    return add_product(odd, x, even)


@intrinsic
def exp2(_: Any, power: Any) -> Any:
    """2 ** power for powers from -1000 to 1000, to a relative error near 1e-14."""

    def build(builder: Any, power: Any) -> Any:
        # Adding 1.5 * 2**52 rounds to a whole number and leaves it in the lowest bits.
        rounder = _each(1.5 * 2**52)
        rounded = builder.fadd(power, rounder)
        fraction = builder.fsub(power, builder.fsub(rounded, rounder))
        series = _polynomial(builder, _EXP2, fraction)
        whole = builder.shl(builder.bitcast(rounded, _INTEGERS), _each(52, _INTEGERS))
        return builder.bitcast(builder.add(builder.bitcast(series, _INTEGERS), whole), _FLOATS)

    return lanes(power), _generator(build)


@intrinsic
def exponent(_: Any, positive: Any) -> Any:
    """floor(log2(positive))."""

    def build(builder: Any, positive: Any) -> Any:
        biased = builder.lshr(builder.bitcast(positive, _INTEGERS), _each(52, _INTEGERS))
        offset = builder.or_(biased, builder.bitcast(_each(2.0**52), _INTEGERS))
        return builder.fsub(builder.bitcast(offset, _FLOATS), _each(2.0**52 + 1023))

    return lanes(positive), _generator(build)


@intrinsic
def mantissa(_: Any, positive: Any) -> Any:
    """positive / 2 ** exponent(positive)."""

    def build(builder: Any, positive: Any) -> Any:
        digits = builder.and_(builder.bitcast(positive, _INTEGERS), _each(2**52 - 1, _INTEGERS))
        return builder.bitcast(builder.or_(digits, _each(1023 << 52, _INTEGERS)), _FLOATS)

    return lanes(positive), _generator(build)


@inlined
def at_least(vector: Any, floor: Any) -> Any:
    return if_above(vector, floor, vector, floor)


@inlined
def sum_of(vector: Any) -> float:
    total = 0.0
    for lane in range(WIDTH // 2):
        total += in_lane(vector, lane) + in_lane(vector, lane + WIDTH // 2)
    return total


@inlined
def log2(positive: Any) -> Any:
    """By the series for artanh. Anything but a finite, positive number gives NaN."""
    digits, whole = mantissa(positive), exponent(positive)
    whole = if_above(digits, math.sqrt(2), whole + 1, whole)
    digits = if_above(digits, math.sqrt(2), digits * 0.5, digits)
    x, series = (digits - 1) / (digits + 1), fill(0.0)
    for order in range(19, 0, -2):
        series = series * (x * x) + 2 / (order * math.log(2))
    return if_above(positive, 0, whole + series * x + positive * 0, np.nan)


def _index(index: Any) -> Any:
    return types.Tuple([types.intp] * len(index))


def _addresses(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """Of `array[rows[lane], *index]` for each lane, given array, rows and index."""
    array, rows = (
        context.make_array(signature.args[n])(context, builder, arguments[n]) for n in (0, 1)
    )
    index = cgutils.unpack_tuple(builder, arguments[2])
    each_row = (builder.load(cgutils.gep(builder, rows.data, lane)) for lane in range(WIDTH))
    return [
        cgutils.get_item_pointer(context, builder, signature.args[0], array, [row, *index])
        for row in each_row
    ]


@intrinsic
def gather(_: Any, array: Any, rows: Any, index: Any) -> Any:
    """`array[rows, *index]`, for `WIDTH` contiguous rows."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = _each(0.0)
        for lane, address in enumerate(_addresses(context, builder, signature, arguments)):
            number = context.cast(builder, builder.load(address), array.dtype, types.float64)
            vector = builder.insert_element(vector, number, ir.IntType(32)(lane))
        return vector

    return lanes(array, rows, _index(index)), generate


@intrinsic
def scatter(_: Any, array: Any, rows: Any, index: Any, vector: Any) -> Any:
    """`array[rows, *index] = vector`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        for lane, address in enumerate(_addresses(context, builder, signature, arguments)):
            builder.store(builder.extract_element(arguments[3], ir.IntType(32)(lane)), address)

    return types.void(array, rows, _index(index), lanes), generate


@intrinsic
def prefetch(_: Any, array: Any, place: Any) -> Any:
    """Ask the cache for `array.flat[place]` ahead of its use. Any place is safe."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        to_read, keep_close, as_data = map(cgutils.int32_t, (0, 3, 1))
        builder.call(function, [address, to_read, keep_close, as_data])

    return types.void(array, types.intp), generate


def _row(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """The address of `array[*index, :]`, given array and index."""
    kind = signature.args[0]
    array = context.make_array(kind)(context, builder, arguments[0])
    indices = [*cgutils.unpack_tuple(builder, arguments[1]), ir.IntType(64)(0)]
    address = cgutils.get_item_pointer(context, builder, kind, array, indices)
    return builder.bitcast(
        address, ir.VectorType(context.get_data_type(kind.dtype), WIDTH).as_pointer()
    )


@intrinsic
def load_row(_: Any, array: Any, index: Any) -> Any:
    """`array[*index, :]`, for contiguous floats whose last axis is `WIDTH` long."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_row(context, builder, signature, arguments), align=8)

    return lanes(array, _index(index)), generate


@intrinsic
def store_row(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """`array[*index, :] = vector`, for contiguous floats or integers, as in `load_row`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector, kind = arguments[2], ir.VectorType(context.get_data_type(array.dtype), WIDTH)
        if isinstance(array.dtype, types.Integer):
            vector = builder.fptosi(vector, kind)
        builder.store(vector, _row(context, builder, signature, arguments), align=1)

    return types.void(array, _index(index), lanes), generate


def _define_operator(symbols: tuple[Any, ...], instruction: str) -> None:
    def build(builder: Any, left: Any, right: Any) -> Any:
        return getattr(builder, instruction)(left, right, flags=_FUSABLE)

    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        return lanes(left, right), _generator(build)

    def choose(left, right):  # type: ignore[no-untyped-def]  # numba wants equal signatures
        return (lambda left, right: apply(left, right)) if lanes in (left, right) else None

    for symbol in symbols:
        overload(symbol)(choose)


_define_operator((operator.add, operator.iadd), "fadd")
_define_operator((operator.sub,), "fsub")
_define_operator((operator.mul,), "fmul")
_define_operator((operator.truediv,), "fdiv")
