"""Evidence worked out beforehand, for traces that are run many times with other transitions."""

import math
from typing import NamedTuple

import numpy as np

from bayesord.hmm.arrays import Parameters, Traces
from bayesord.hmm.group import empty_group, load, read_relative
from bayesord.hmm.jit import kernel
from bayesord.hmm.lanes import WIDTH, fill, local, scatter, store_row


class Prepared(NamedTuple):
    relative: np.ndarray  # (groups, frames, states, WIDTH) each frame's evidence over its largest
    left_out: np.ndarray  # (traces,) what that division takes from the log-likelihood


@kernel
def _fill(traces: Traces, models: Parameters, each: tuple[int, ...], prepared: Prepared) -> None:
    count, group, evidence = len(traces.first), empty_group(each), local(each)
    every, power = np.arange(count), np.ones(count)
    for number, table in enumerate(prepared.relative):
        load(group, traces, models, power, every[number * WIDTH :])
        left_out = fill(0.0)
        for t in range(len(table)):
            left_out += read_relative(traces.values, group, t, evidence, each)[1]
            for k in range(len(each)):
                store_row(table, (t, k), evidence[k])
        scatter(prepared.left_out, group.rows, (), left_out * math.log(2))


def prepare(values: np.ndarray, length: np.ndarray, mean: np.ndarray, sd: np.ndarray) -> Prepared:
    """For ratings (traces, frames), and Gaussians (traces, states)."""
    (count, frames), states = values.shape, mean.shape[1]
    values, mean, sd = (np.array(part, float, order="C") for part in (values, mean, sd))
    traces = Traces(values.ravel(), np.arange(count) * frames, np.array(length, np.int64))
    models = Parameters(mean, sd, np.empty((0, states, states)), np.ones((count, states)))
    prepared = Prepared(np.empty((-(-count // WIDTH), frames, states, WIDTH)), np.empty(count))
    _fill(traces, models, tuple(range(states)), prepared)
    return prepared
