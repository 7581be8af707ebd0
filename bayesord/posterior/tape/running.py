"""A finished tape, and the memory in which one thread runs it."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from bayesord.errors import InputError
from bayesord.hmm.lanes import WIDTH
from bayesord.posterior.tape.machine import ARGUMENTS, Code, run
from bayesord.posterior.tape.writing import ZERO, Instruction, Writer

MOST_AXES = 8  # Of a call's array. Its entry in the table is its address, then this many lengths.


class Tape:
    """The instructions that the outputs need, with blocks that are done with used again."""

    def __init__(self, writer: Writer, inputs: np.ndarray, outputs: Sequence[np.ndarray]) -> None:
        firsts = np.array([writer.contiguous(array) for array in (inputs, *outputs)])
        self._starts = np.array(writer.starts)
        kept = np.r_[ZERO, firsts]
        needed, last_read = self._needed(writer.instructions, kept)
        self._place(needed, last_read)
        self.constants = {
            int(self._moved(start)): numbers
            for start, numbers in writer.constants.items()
            if self._block(start) in last_read
        }
        self.inputs, *self.outputs = (
            slice(start, start + array.size)
            for start, array in zip(self._moved(firsts).tolist(), (inputs, *outputs), strict=True)
        )
        self.shapes = [output.shape for output in outputs]
        self.functions = [step.function for step in needed if step.code == Code.CALL]
        self._encode(needed)

    def _block(self, addresses: np.ndarray | int) -> np.ndarray:
        return np.searchsorted(self._starts, addresses, "right") - 1

    def _moved(self, addresses: np.ndarray | int) -> np.ndarray:
        return addresses + self._shift[self._block(addresses)]

    def _needed(
        self, instructions: list[Instruction], kept: np.ndarray
    ) -> tuple[list[Instruction], dict[int, int]]:
        """The instructions that matter, and for each block the last to read it, from the end."""
        needed: list[Instruction] = []
        last_read = dict.fromkeys(self._block(kept).tolist(), -1)
        for step in reversed(instructions):
            if any(int(self._block(start)) in last_read for start in step.results):
                addresses = [
                    [operand.address for operand in step.operands],
                    *step.reads,
                    step.results,
                ]
                for block in np.flatnonzero(np.bincount(self._block(np.concatenate(addresses)))):
                    last_read.setdefault(int(block), len(needed))
                needed.append(step)
        return needed[::-1], last_read

    def _place(self, needed: list[Instruction], last_read: dict[int, int]) -> None:
        """Reusing memory keeps a large model's working numbers in the processor's cache."""
        sizes, self._shift = np.diff(self._starts), np.zeros(len(self._starts), np.int64)
        self.size = 0
        free: dict[int, list[int]] = defaultdict(list)

        def place(block: int) -> None:
            if not free[sizes[block]]:
                free[sizes[block]].append(self.size)
                self.size += int(sizes[block])
            self._shift[block] = free[sizes[block]].pop() - self._starts[block]

        written = [self._block(np.array(step.results)).tolist() for step in needed]
        for block in sorted(set(last_read).difference(*written)):
            place(block)
        done_after = defaultdict(list)
        for from_end, blocks in zip(range(len(needed) - 1, -1, -1), written, strict=True):
            for block in blocks:
                place(block)
                done_after[last_read[block]].append(block)
            for block in done_after[from_end]:
                free[sizes[block]].append(self._starts[block] + self._shift[block])

    def _encode(self, needed: list[Instruction]) -> None:
        if self.size >= 2**32:
            raise InputError("The model is too large: one evaluation takes over 32 GB.")
        rows, table, used = np.zeros((len(needed), 3 + 2 * ARGUMENTS), np.int64), [], 0
        for row, step in zip(rows, needed, strict=True):
            lists, count = [self._moved(addresses) for addresses in step.reads], step.size
            if step.ends is not None:
                lists.insert(1, step.ends)
            if step.code == Code.CALL:
                count, places = (
                    step.function.address,
                    np.zeros((len(step.shapes), 1 + MOST_AXES), int),
                )
                places[:, 0] = np.r_[lists[0], self._moved(np.array(step.results))]
                for place, shape in zip(places, step.shapes, strict=True):
                    place[1 : 1 + len(shape)] = shape
                lists = [places.ravel()]
            pairs = [(int(self._moved(address)), stride) for address, stride in step.operands]
            for numbers in lists:
                pairs.append((used, len(numbers)))
                table.append(numbers.astype(np.uint32))
                used += len(numbers)
            row[:3] = step.code, count, int(self._moved(step.results[0]))
            row[3 : 3 + 2 * len(pairs)] = np.ravel(pairs)
        self.table = np.concatenate([*table, np.zeros(1, np.uint32)])
        self.rows = np.r_[len(rows), self.table.ctypes.data, rows.ravel()]


class Runner:
    """One thread's memory for a tape."""

    def __init__(self, tape: Tape) -> None:
        self.tape = tape
        # Whole vectors then lie within one line of the cache, and reading past the end is safe.
        room = np.zeros(tape.size + 2 * WIDTH)
        self.memory = room[-room.ctypes.data // room.itemsize % WIDTH :]
        for start, numbers in tape.constants.items():
            self.memory[start : start + numbers.size] = numbers
        self._locations = self.memory.ctypes.data, tape.rows.ctypes.data
        self.inputs = self.memory[tape.inputs]
        places = zip(tape.outputs, tape.shapes, strict=True)
        self._outputs = [self.memory[place].reshape(shape) for place, shape in places]

    def __call__(self, inputs: np.ndarray | None = None) -> list[np.ndarray]:
        """From all inputs end to end, or `self.inputs`. The next call overwrites the outputs."""
        if inputs is not None:
            self.inputs[:] = inputs
        if run(*self._locations):
            self.raise_failure()
        return self._outputs

    def raise_failure(self) -> None:
        """Raise whatever an Op's Python code has raised."""
        for function in self.tape.functions:
            if function.failure is not None:
                raise function.failure
