"""Arithmetic on arrays of addresses, which writes the instructions that it stands for."""

from collections.abc import Callable, Sequence
from hashlib import sha1
from typing import Any, NamedTuple

import numpy as np

from bayesord.hmm.lanes import WIDTH
from bayesord.posterior.tape.machine import Code

ZERO, ONE = 0, 2 * WIDTH  # The addresses of those two numbers, in the first blocks of any tape.


class Operand(NamedTuple):
    address: int
    stride: int  # 1, or 0 for one number that is repeated `WIDTH` times


class Instruction(NamedTuple):
    code: Code
    size: int  # how many numbers it makes
    results: Sequence[int]  # the first address of each block that it writes
    operands: Sequence[Operand] = ()
    reads: Sequence[np.ndarray] = ()  # lists of addresses
    ends: np.ndarray | None = None  # of each sum's terms
    function: Any = None  # for a call; `reads` then holds its inputs' first addresses
    shapes: Sequence[tuple[int, ...]] = ()  # of a call's inputs and results


class Writer:
    """Each result gets a new block of addresses; `Tape` later lets blocks share memory."""

    def __init__(self) -> None:
        self.starts = [0]  # Of each block, and of the next.
        self.constants: dict[int, np.ndarray] = {}
        self.instructions: list[Instruction] = []
        self._done: dict[tuple, Any] = {}
        self._logs: dict[Operand, int] = {}  # Where each exponential's power lies.
        for number in 0.0, 1.0:
            self.constant(number)

    def block(self, size: int) -> int:
        """There is always a gap after it, so that a run of addresses stays in one block."""
        self.starts.append(self.starts[-1] + (size // WIDTH + 1) * WIDTH)
        return self.starts[-2]

    def _once(self, key: tuple, make: Callable[[], int]) -> int:
        key = tuple(
            sha1(np.ascontiguousarray(part)).digest() if isinstance(part, np.ndarray) else part
            for part in key
        )
        if key not in self._done:
            self._done[key] = make()
        return self._done[key]

    def _stored(self, numbers: np.ndarray) -> int:
        def store() -> int:
            self.constants[start := self.block(numbers.size)] = numbers
            return start

        return self._once(("constant", numbers), store)

    def constant(self, numbers: Any) -> np.ndarray:
        numbers = np.asarray(numbers, float)
        if numbers.size and (numbers == numbers.flat[0]).all():
            return np.broadcast_to(self._stored(np.full(WIDTH, numbers.flat[0])), numbers.shape)
        distinct = _without_repeats([numbers])[0]
        return np.broadcast_to(
            run_of(self._stored(distinct.ravel()), distinct.shape), numbers.shape
        )

    def _write(self, code: Code, count: int, **parts: Any) -> int:
        def write() -> int:
            self.instructions.append(Instruction(code, count, [self.block(count)], **parts))
            return self.instructions[-1].results[0]

        key = code, count, *parts.get("operands", ()), *parts.get("reads", ()), parts.get("ends")
        return self._once(key, write)

    def _constant_at(self, addresses: np.ndarray) -> np.ndarray | None:
        """Their numbers, if they all lie in one block of constants."""
        start = self.starts[np.searchsorted(self.starts, addresses.min(), "right") - 1]
        numbers = self.constants.get(start)
        if numbers is None or addresses.max() >= start + numbers.size:
            return None
        return numbers[addresses - start]

    def contiguous(self, addresses: np.ndarray) -> int:
        """The first address of a run that holds these numbers."""
        flat = addresses.ravel()
        if not flat.size:
            return ZERO
        if (np.diff(flat) == 1).all():
            return int(flat[0])
        if (numbers := self._constant_at(flat)) is not None:
            return self._stored(numbers)
        return self._write(Code.GATHER, flat.size, reads=[flat])

    def _operand(self, addresses: np.ndarray) -> Operand:
        if addresses.size > WIDTH and (addresses == addresses.flat[0]).all():
            return Operand(self.contiguous(np.full(WIDTH, addresses.flat[0])), 0)
        return Operand(self.contiguous(addresses), 1)

    def each(self, code: Code, *arguments: np.ndarray | float) -> np.ndarray:
        """An operation on each element. A float stands for that number, not for an address."""
        arrays = np.broadcast_arrays(
            *(self.constant(part) if isinstance(part, float) else part for part in arguments)
        )
        shape, a, b = arrays[0].shape, arrays[0], arrays[-1]
        # Gradients are full of sums with 0 and products with 1.
        if code == Code.ADD and ((a == ZERO) | (b == ZERO)).all():
            return np.where(a == ZERO, b, a)
        if code == Code.MULTIPLY and (a == ONE).all():
            return b
        neutral = {Code.SUBTRACT: ZERO, Code.MULTIPLY: ONE, Code.DIVIDE: ONE}
        if not a.size or (code in neutral and (b == neutral[code]).all()):
            return a
        distinct = _without_repeats(arrays)
        operands = [*map(self._operand, distinct)]
        # A normal's density takes the log of its SD, which is usually an exponential.
        result = self._logs.get(operands[0]) if code == Code.LOG else None
        if result is None:
            result = self._write(code, distinct[0].size, operands=operands)
        if code == Code.EXP and operands[0].stride:
            self._logs[Operand(result, 1)] = operands[0].address
        return np.broadcast_to(run_of(result, distinct[0].shape), shape)

    def sums(self, size: int, target: np.ndarray, *factors: np.ndarray) -> np.ndarray:
        """`size` totals: each term, or product of two factors, is added to its target's."""
        target, *parts = (part.ravel() for part in np.broadcast_arrays(target, *factors))
        matters = np.logical_and.reduce([factor != ZERO for factor in parts])
        order = np.flatnonzero(matters)[np.argsort(target[matters], kind="stable")]
        target, reads = target[order], [factor[order] for factor in parts]
        terms = np.bincount(target, minlength=size)
        if terms.max(initial=0) <= 1:
            moved = np.full(size, ZERO)
            moved[target] = reads[0] if len(reads) == 1 else self.each(Code.MULTIPLY, *reads)
            return moved
        code, ends = Code.SUM if len(reads) == 1 else Code.DOT, np.r_[0, terms.cumsum()]
        return run_of(self._write(code, size, reads=reads, ends=ends), (size,))

    def call(
        self, function: Any, inputs: Sequence[np.ndarray], shapes: Sequence[tuple[int, ...]]
    ) -> list[np.ndarray]:
        reads = np.array([self.contiguous(array) for array in inputs])
        results = [self.block(int(np.prod(shape))) for shape in shapes]
        every = [*(array.shape for array in inputs), *shapes]
        self.instructions.append(
            Instruction(Code.CALL, 0, results, (), [reads], None, function, every)
        )
        return [run_of(start, shape) for start, shape in zip(results, shapes, strict=True)]


def run_of(start: int, shape: tuple[int, ...]) -> np.ndarray:
    return np.arange(start, start + int(np.prod(shape))).reshape(shape)


def _without_repeats(arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Arrays of one shape, cut to length 1 on each axis along which all are broadcast."""
    axes = zip(*(array.strides for array in arrays), strict=True)
    index = tuple(slice(None if any(strides) else 1) for strides in axes)
    return [array[(*index, ...)] for array in arrays]
