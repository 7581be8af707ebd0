"""A finished tape, and the memory in which one thread runs it."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from bayesord.errors import InputError
from bayesord.hmm.lanes import WIDTH
from bayesord.posterior.tape.machine import ARGUMENTS, Code, run
from bayesord.posterior.tape.passes import PIECE, Step, in_passes, needed_for
from bayesord.posterior.tape.writing import ZERO, Instruction, Writer

MOST_AXES = 8  # Of a call's array. Its entry in the table is its address, then this many lengths.


class Tape:
    """The instructions that the outputs need, with blocks that are done with used again."""

    def __init__(self, writer: Writer, inputs: np.ndarray, outputs: Sequence[np.ndarray]) -> None:
        firsts = np.array([writer.contiguous(array) for array in (inputs, *outputs)])
        self._starts = np.array(writer.starts)
        kept = set(self._block(np.r_[ZERO, firsts]).tolist())
        steps = needed_for(kept, writer.instructions, self._block)
        passes, used = list(in_passes(steps)), kept.union(*(step.reads for step in steps))
        self._place(passes, kept, used)
        self.constants = {
            int(self._moved(start)): numbers
            for start, numbers in writer.constants.items()
            if self._block(start) in used
        }
        self.inputs, *self.outputs = (
            slice(start, start + array.size)
            for start, array in zip(self._moved(firsts).tolist(), (inputs, *outputs), strict=True)
        )
        self.shapes = [output.shape for output in outputs]
        instructions = (step.instruction for step in steps)
        self.functions = [each.function for each in instructions if each.code == Code.CALL]
        self._encode(passes)

    def _block(self, addresses: np.ndarray | int) -> np.ndarray:
        return np.searchsorted(self._starts, addresses, "right") - 1

    def _moved(self, addresses: np.ndarray | int) -> np.ndarray:
        return addresses + self._shift[self._block(addresses)]

    def _place(self, passes: list[list[Step]], kept: set[int], used: set[int]) -> None:
        """Reusing memory keeps a large model's working numbers in the processor's cache."""
        sizes, self._shift = np.diff(self._starts), np.zeros(len(self._starts), np.int64)
        self.size = 0
        self._one_piece: set[int] = set()  # Blocks that are done with inside their own pass.
        free: dict[int, list[int]] = defaultdict(list)
        steps = [step for together in passes for step in together]
        readers = Counter(block for step in steps for block in step.reads) + Counter(kept)
        made = {block for step in steps for block in step.writes}

        def place(block: int) -> None:
            if not free[sizes[block]]:
                free[sizes[block]].append(self.size)
                self.size += int(sizes[block])
            self._shift[block] = free[sizes[block]].pop() - self._starts[block]

        def release(blocks: set[int]) -> None:
            for block in sorted(blocks):
                if not readers[block]:
                    free[sizes[block]].append(self._starts[block] + self._shift[block])

        for block in sorted(used - made):
            place(block)
        for together in passes:
            here = Counter(block for step in together for block in step.reads)
            written = [block for step in together for block in step.writes]
            brief = {block for block in written if 0 < here[block] == readers[block]}
            self._one_piece |= brief
            sizes[list(brief)] = PIECE
            for step in together:
                for block in step.writes:
                    place(block)
                readers.subtract(step.reads)
                release(step.reads & brief)
            # Only now, since later pieces still read what the first ones were done with.
            release(made.intersection([*here, *written]) - brief)

    def _encode(self, passes: list[list[Step]]) -> None:
        if self.size >= 2**32:
            raise InputError("The model is too large: one evaluation takes over 32 GB.")
        rows, table, used = [], [], 0
        for together in passes:
            whole = np.zeros((len(together), 3 + 2 * ARGUMENTS), np.int64)
            for row, (step, *_) in zip(whole, together, strict=True):
                pairs = [(int(self._moved(address)), stride) for address, stride in step.operands]
                for numbers in self._lists(step):
                    pairs.append((used, len(numbers)))
                    table.append(numbers.astype(np.uint32))
                    used += len(numbers)
                count = step.function.address if step.code == Code.CALL else step.size
                row[:3] = step.code, count, int(self._moved(step.results[0]))
                row[3 : 3 + 2 * len(pairs)] = np.ravel(pairs)
            rows.append(whole if len(together) == 1 else self._by_piece(whole, together))
        self.table = np.concatenate([*table, np.zeros(1, np.uint32)])
        header = [sum(map(len, rows)), self.table.ctypes.data]
        self.rows = np.concatenate([header, *(part.ravel() for part in rows)])

    def _lists(self, step: Instruction) -> list[np.ndarray]:
        """What an instruction has in the table."""
        lists = [self._moved(addresses) for addresses in step.reads]
        if step.ends is not None:
            lists.insert(1, step.ends)
        if step.code != Code.CALL:
            return lists
        places = np.zeros((len(step.shapes), 1 + MOST_AXES), int)
        places[:, 0] = np.r_[lists[0], self._moved(np.array(step.results))]
        for place, shape in zip(places, step.shapes, strict=True):
            place[1 : 1 + len(shape)] = shape
        return [places.ravel()]

    def _by_piece(self, whole: np.ndarray, together: list[Step]) -> np.ndarray:
        """A pass's rows for its first piece, then for its second, and so on."""
        advance = np.zeros_like(whole)
        for row, (step, _, writes) in zip(advance, together, strict=True):
            row[2], row[3] = writes[0] not in self._one_piece, step.code == Code.GATHER
            for number, (address, stride) in enumerate(step.operands):
                row[3 + 2 * number] = stride and self._block(address) not in self._one_piece
        size = together[0].instruction.size
        begins = np.arange(0, size, PIECE)[:, None]
        rows = whole + advance * begins[..., None]
        rows[..., 1] = np.minimum(size - begins, PIECE)
        return rows.reshape(-1, whole.shape[1])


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
