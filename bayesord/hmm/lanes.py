"""A numba type that holds one float for each of several traces, in vector registers.

The forward recursion is serial in time, so the only way to fill a CPU's vector units is
to run traces side by side. Arithmetic on `Lanes` acts on each lane alone, and LLVM splits
the vectors to suit the CPU. These functions exist only inside compiled code.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

intrinsic: Any = extending.intrinsic  # Its stubs count the typing context as an argument.

WIDTH = 8
_FLOATS = ir.VectorType(ir.DoubleType(), WIDTH)
_INTEGERS = ir.VectorType(ir.IntType(64), WIDTH)
_FUSABLE = ("contract",)  # Allows fused multiply-add, and nothing that mistreats NaN.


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


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    indices = [*cgutils.unpack_tuple(builder, arguments[1]), ir.IntType(64)(0)]
    pointer = cgutils.get_item_pointer(context, builder, signature.args[0], array, indices)
    return builder.bitcast(pointer, _FLOATS.as_pointer())


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """`array[*index, :]`, for a contiguous array whose last axis has `WIDTH` floats."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=8)

    return lanes(array, types.UniTuple(types.int64, len(index))), generate


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """`array[*index, :] = value`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)

    return types.void(array, types.UniTuple(types.int64, len(index)), lanes), generate


@intrinsic
def fill(_: Any, number: Any) -> Any:
    return lanes(number), _generator(lambda builder, value: value)


@intrinsic
def if_above(_: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """`then if left > right else otherwise`; NaN is never above."""

    def build(builder: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", left, right), then, otherwise)

    return lanes(left, right, then, otherwise), _generator(build)


@intrinsic
def exp2(_: Any, power: Any) -> Any:
    """2 ** power for powers from -1000 to 1000, to a relative error near 1e-14."""

    def build(builder: Any, power: Any) -> Any:
        # Adding 1.5 * 2**52 rounds to a whole number and leaves it in the lowest bits.
        rounder = _each(1.5 * 2**52)
        rounded = builder.fadd(power, rounder)
        fraction = builder.fsub(power, builder.fsub(rounded, rounder))
        terms = [math.log(2) ** order / math.factorial(order) for order in range(12)]
        series = _each(terms.pop())
        for term in reversed(terms):
            product = builder.fmul(series, fraction, flags=_FUSABLE)
            series = builder.fadd(product, _each(term), flags=_FUSABLE)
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
