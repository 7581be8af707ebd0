"""Transitions that change from step to step. The step of frame t leads to frame t + 1.

Each kind gives the kernels the same methods, which exist only inside compiled code:

    room       make lanes for whatever it keeps while it runs
    load       new traces have been put in the lanes
    set_moves  set `group.moves` to the matrix of `group.frame`
    add        take the log-likelihood's `slope` in that matrix
    store      the traces are done; leave in `sums` the slope in each trace's own matrix
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import extending, types

from bayesord.hmm.group import FLOOR, FLOOR_LOG2, Group
from bayesord.hmm.jit import inlined
from bayesord.hmm.lanes import at_least, empty, exp2, fill, gather, if_above, local, scatter


class Matrices(NamedTuple):
    """A matrix for each step."""

    transition: np.ndarray  # (frames, states, states)
    slope: np.ndarray  # the same shape, to fill

    def room(self, states: int) -> None:
        pass

    def load(self, room: Any, group: Group) -> None:
        pass

    def set_moves(self, room: None, group: Group, each: tuple[int, ...]) -> None:
        for i in range(len(each)):
            for j in range(len(each)):
                group.moves[i, j] = at_least(gather(self.transition, group.frame, (i, j)), FLOOR)

    def add(
        self, room: None, group: Group, slope: np.ndarray, sums: np.ndarray, each: tuple[int, ...]
    ) -> None:
        # Lanes past their end write zeros at their last frame, which is visited afterwards.
        for i in range(len(each)):
            for j in range(len(each)):
                scatter(self.slope, group.frame, (i, j), slope[i, j])

    def store(self, room: Any, group: Group, sums: np.ndarray) -> None:
        pass


class _Room(NamedTuple):
    usual: np.ndarray  # (states, states) the matrix where all covariates are 0
    effects: np.ndarray  # (covariates, states, states) on log2 of the odds against staying
    slope: np.ndarray  # (covariates, states, states)


class Covariates(NamedTuple):
    """A[t, i, j] in proportion to transition[i, j] * exp(values[t] @ effects[:, i, j]).

    The matrices are made as they are needed, so that none is written to an array of all frames.
    """

    values: np.ndarray  # (frames, covariates)
    effects: np.ndarray  # (traces, covariates, states, states)
    slope: np.ndarray  # in the effects, to fill

    def room(self, states: int) -> _Room:
        shape = self.values.shape[1], states, states
        return _Room(empty((states, states)), empty(shape), empty(shape))

    def load(self, room: Any, group: Group) -> None:
        for i in range(len(room.usual)):
            for j in range(len(room.usual)):
                room.usual[i, j] = group.moves[i, j]
                for c in range(len(room.effects)):
                    move = gather(self.effects, group.rows, (c, i, j))
                    stay = gather(self.effects, group.rows, (c, i, i))
                    room.effects[c, i, j] = (move - stay) / math.log(2)
                    room.slope[c, i, j] = fill(0.0)

    def set_moves(self, room: _Room, group: Group, each: tuple[int, ...]) -> None:
        states, moves, shift = len(each), group.moves, local(each, each)
        for i in range(states):
            for j in range(states):
                shift[i, j] = fill(0.0)
        for c in range(len(room.effects)):
            value = gather(self.values, group.frame, (c,))
            for i in range(states):
                for j in range(states):
                    shift[i, j] += value * room.effects[c, i, j]
        for i in range(states):
            total = fill(0.0)
            for j in range(states):
                power = at_least(shift[i, j], FLOOR_LOG2)
                power = if_above(power, -FLOOR_LOG2, -FLOOR_LOG2, power)
                moves[i, j] = room.usual[i, j] * (fill(1.0) if i == j else exp2(power))
                total += moves[i, j]
            inverse = 1.0 / total
            for j in range(states):
                moves[i, j] = at_least(moves[i, j] * inverse, FLOOR)

    def add(
        self, room: _Room, group: Group, slope: np.ndarray, sums: np.ndarray, each: tuple[int, ...]
    ) -> None:
        states, moves = len(each), group.moves
        for i in range(states):  # From the slope in the matrix to that in its log odds.
            typical = fill(0.0)
            for j in range(states):
                typical += moves[i, j] * slope[i, j]
            for j in range(states):
                slope[i, j] = moves[i, j] * (slope[i, j] - typical)
                sums[i, j] += slope[i, j]
        for c in range(len(room.effects)):
            value = gather(self.values, group.frame, (c,))
            for i in range(states):
                for j in range(states):
                    room.slope[c, i, j] += value * slope[i, j]

    def store(self, room: Any, group: Group, sums: np.ndarray) -> None:
        for i in range(len(room.usual)):
            for j in range(len(room.usual)):
                sums[i, j] = sums[i, j] / room.usual[i, j]
                for c in range(len(room.effects)):
                    scatter(self.slope, group.rows, (c, i, j), room.slope[c, i, j])


type Steps = Matrices | Covariates


def _compile_method(name: str) -> None:
    methods = {kind: inlined(getattr(kind, name)) for kind in (Matrices, Covariates)}
    overload_method: Any = extending.overload_method  # Its stubs lack `jit_options`.

    @overload_method(types.BaseNamedTuple, name, jit_options={"forceinline": True})
    def choose(steps, *arguments):  # type: ignore[no-untyped-def]  # numba wants equal signatures
        method = methods.get(steps.instance_class)
        return method and (lambda steps, *arguments: method(steps, *arguments))


for _name in "room", "load", "set_moves", "add", "store":
    _compile_method(_name)
