"""The loop that runs a tape. Every number lies in one flat memory, and is known by its address."""

import math
from enum import IntEnum
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from bayesord.hmm.jit import inlined, kernel
from bayesord.hmm.lanes import WIDTH, exp2, if_above, intrinsic, lanes, log2

ARGUMENTS = (
    4  # The most that an instruction has. A row is: code, count, result, and a pair for each.
)
TABLE_BYTES = 4  # Of each entry.
LARGEST_POWER = 1020.0  # Of 2. Past this, exp gives 0 or infinity.
FUNCTION = types.intp(types.intp, types.intp)  # Of `run`, and of what it calls. 0 is success.
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)


class Code(IntEnum):
    """What an instruction does to make `count` numbers at the address `result`."""

    # Element by element, from operands a to d. An operand's pair is its address and its stride.
    ADD = 0
    SUBTRACT = 1
    MULTIPLY = 2
    DIVIDE = 3
    IF_ABOVE = 4  # c if a > b else d
    EXP = 5
    LOG = 6
    SQRT = 7
    LOG1P = 8
    EXPM1 = 9
    POWER = 10
    # From lists in the tape's table. A list's pair is its place there and its length.
    GATHER = 11  # memory[a[i]]
    SUM = 12  # the sum of memory[a[j]], for j from b[i] up to b[i + 1]
    DOT = 13  # likewise, of memory[a[j]] * memory[c[j]]
    CALL = 14  # the C function at `count`, given the memory and a: its arrays' addresses and shapes


@intrinsic
def _load(_: Any, memory: Any, address: Any, stride: Any, element: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = builder.gep(arguments[0], [builder.add(arguments[1], builder.mul(*arguments[2:]))])
        return builder.load(builder.bitcast(start, _VECTOR.as_pointer()), align=8)

    return lanes(memory, types.intp, types.intp, types.intp), generate


@intrinsic
def _store(_: Any, memory: Any, address: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        start = builder.gep(arguments[0], [arguments[1]])
        builder.store(arguments[2], builder.bitcast(start, _VECTOR.as_pointer()), align=8)

    return types.void(memory, types.intp, lanes), generate


@intrinsic
def pointer(_: Any, location: Any, kind: Any) -> Any:
    """The numbers of this kind at a place in the process's memory, to be indexed as in C."""
    result = types.CPointer(kind.instance_type)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(result))

    return result(types.intp, kind), generate


@intrinsic
def call(_: Any, function: Any, first: Any, second: Any) -> Any:
    """Call the C function at this place with two integers."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        whole = arguments[0].type
        target = builder.inttoptr(arguments[0], ir.FunctionType(whole, [whole] * 2).as_pointer())
        return builder.call(target, arguments[1:])

    return types.intp(types.intp, types.intp, types.intp), generate


@inlined
def _exp(x: Any) -> Any:
    power = x * (1 / math.log(2))
    inside = if_above(power, -LARGEST_POWER, exp2(power), if_above(0.0, power, 0.0, np.nan))
    return if_above(power, LARGEST_POWER, np.inf, inside)


@inlined
def _log(x: Any) -> Any:
    at_zero = if_above(x, -5e-324, -np.inf, np.nan)  # No float lies between that and 0.
    return if_above(x, 1.79e308, np.inf, if_above(x, 0.0, log2(x) * math.log(2), at_zero))


@inlined
def _term(memory: Any, table: Any, a: int, c: int | None, j: int) -> float:
    return memory[table[a + j]] if c is None else memory[table[a + j]] * memory[table[c + j]]


@inlined
def _add_up(memory: Any, table: Any, count: int, result: int, a: int, b: int, c: Any) -> None:
    j = 0
    for i in range(count):
        total, stop = 0.0, np.int64(table[b + i + 1])
        while j + 4 <= stop:  # Only one addition in four then waits for the last.
            first = _term(memory, table, a, c, j) + _term(memory, table, a, c, j + 1)
            second = _term(memory, table, a, c, j + 2) + _term(memory, table, a, c, j + 3)
            total += first + second
            j += 4
        while j < stop:
            total += _term(memory, table, a, c, j)
            j += 1
        memory[result + i] = total


@kernel
def run(memory_location: int, tape_location: int) -> int:
    """Run the tape: its number of rows, the location of its table, and then the rows.

    Blocks of memory are padded, so that a loop may run on to a multiple of `WIDTH`.
    """
    memory, tape = pointer(memory_location, np.float64), pointer(tape_location, np.int64)
    table = pointer(tape[1], np.uint32)
    for number in range(tape[0]):
        row = 2 + number * (3 + 2 * ARGUMENTS)
        code, count, result = tape[row], tape[row + 1], tape[row + 2]
        a, b, c, d = tape[row + 3], tape[row + 5], tape[row + 7], tape[row + 9]
        a_by, b_by, c_by, d_by = tape[row + 4], tape[row + 6], tape[row + 8], tape[row + 10]
        # A loop for each: one loop that chose at every element would take nearly twice as long.
        if code == Code.MULTIPLY:
            for i in range(0, count, WIDTH):
                _store(memory, result + i, _load(memory, a, a_by, i) * _load(memory, b, b_by, i))
        elif code == Code.ADD:
            for i in range(0, count, WIDTH):
                _store(memory, result + i, _load(memory, a, a_by, i) + _load(memory, b, b_by, i))
        elif code == Code.SUBTRACT:
            for i in range(0, count, WIDTH):
                _store(memory, result + i, _load(memory, a, a_by, i) - _load(memory, b, b_by, i))
        elif code == Code.DIVIDE:
            for i in range(0, count, WIDTH):
                _store(memory, result + i, _load(memory, a, a_by, i) / _load(memory, b, b_by, i))
        elif code == Code.IF_ABOVE:
            for i in range(0, count, WIDTH):
                x, y = _load(memory, a, a_by, i), _load(memory, b, b_by, i)
                then, otherwise = _load(memory, c, c_by, i), _load(memory, d, d_by, i)
                _store(memory, result + i, if_above(x, y, then, otherwise))
        elif code == Code.EXP:
            for i in range(0, count, WIDTH):
                _store(memory, result + i, _exp(_load(memory, a, a_by, i)))
        elif code == Code.LOG:
            for i in range(0, count, WIDTH):
                _store(memory, result + i, _log(_load(memory, a, a_by, i)))
        elif code <= Code.POWER:
            for i in range(count):
                one = memory[a + i * a_by]
                if code == Code.SQRT:
                    memory[result + i] = math.sqrt(one)
                elif code == Code.LOG1P:
                    memory[result + i] = math.log1p(one)
                elif code == Code.EXPM1:
                    memory[result + i] = math.expm1(one)
                else:
                    memory[result + i] = one ** memory[b + i * b_by]
        elif code == Code.GATHER:
            for i in range(count):
                memory[result + i] = memory[table[a + i]]
        elif code == Code.SUM:
            _add_up(memory, table, count, result, a, b, None)
        elif code == Code.DOT:
            _add_up(memory, table, count, result, a, b, c)
        elif call(count, memory_location, tape[1] + a * TABLE_BYTES):
            return 1
    return 0
