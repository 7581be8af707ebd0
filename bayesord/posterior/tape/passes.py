"""The order of a tape's instructions: those that matter, in passes.

An array of a large model does not fit in the processor's cache. So a run of instructions that work
element by element is taken a piece at a time, and each piece stays in the cache for the whole pass.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from bayesord.posterior.tape.machine import Code
from bayesord.posterior.tape.writing import Instruction

PIECE = 1024  # Numbers. Anything from a quarter of this to four times it is as quick.


class Step(NamedTuple):
    """An instruction, and the numbers of the blocks that it uses."""

    instruction: Instruction
    reads: set[int]
    writes: list[int]


def needed_for(
    outputs: set[int], instructions: list[Instruction], block_of: Callable[[np.ndarray], np.ndarray]
) -> list[Step]:
    steps, wanted = [], set(outputs)
    for instruction in reversed(instructions):
        writes = block_of(np.array(instruction.results)).tolist()
        if not wanted.isdisjoint(writes):
            operands = np.array([operand.address for operand in instruction.operands], int)
            blocks = block_of(np.concatenate([operands, *instruction.reads]))
            steps.append(
                Step(instruction, set(np.flatnonzero(np.bincount(blocks)).tolist()), writes)
            )
            wanted |= steps[-1].reads
    return steps[::-1]


def in_passes(steps: list[Step]) -> Iterator[list[Step]]:
    """Most steps are alone in a pass. One that does not need the open pass goes before it."""
    together: list[Step] = []
    for step in steps:
        code, size, *_ = step.instruction
        divisible = code <= Code.GATHER and size > PIECE
        follows = any(other.writes[0] in step.reads for other in together)
        if together and (divisible or follows):
            # Arithmetic on arrays of one size goes piece for piece, but a gather reads anywhere.
            in_step = size == together[0].instruction.size and not (follows and code == Code.GATHER)
            if not (divisible and in_step):
                yield together
                together = []
        if divisible:
            together.append(step)
        else:
            yield [step]
    if together:
        yield together
