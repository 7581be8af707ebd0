"""Labels that follow the ratings' order.

An HMM's reluctance to change can leave a trace that hovers near a boundary with its lower
stretch labelled higher. Such a trace is decoded again with more weight on its values.
"""

from dataclasses import replace

import numpy as np

from bayesord.fitted.decoding import Decoder
from bayesord.fitted.labelling import Labelling, Names
from bayesord.hmm import Traces
from bayesord.hmm.jit import kernel

MOST_WRONG = 0.05  # Of pairs. Ordinary noise about a boundary stays under this.
SHARPENING = 4.0  # A round's factor on the evidence: few rounds, with little overshoot.
MOST_ROUNDS = 24  # By 4 ** 24 no transition outweighs a difference in value.
BANDS = 64  # Fine enough that the bound clears nearly every trace without a sort.


def wrong_way_round(values: np.ndarray, state: np.ndarray) -> float:
    """The share of differently labelled pairs of frames in which the higher label has
    the lower value."""
    lowest, highest = state.min(), state.max()
    if lowest == highest:
        return 0.0
    wrong = pairs = 0
    below = np.empty(0)
    for label in range(max(lowest, 0), highest + 1):
        own = np.sort(values[state == label])
        wrong += int(np.searchsorted(own, below).sum())
        pairs += len(own) * len(below)
        below = np.concatenate([below, own])
    return wrong / max(pairs, 1)


@kernel
def at_most_wrong(
    traces: Traces, low: np.ndarray, high: np.ndarray, state: np.ndarray, states: int
) -> np.ndarray:
    """A bound on each trace's `wrong_way_round` that needs no sorting.

    Values from `low` to `high` fall into bands, and any pair within one band counts as wrong.
    """
    bound = np.empty(len(low))
    for trace in range(len(low)):
        counts, zero = np.zeros((states, BANDS + 1)), low[trace]
        stretch = BANDS / max(high[trace] - zero, 1e-300)
        for t in range(traces.first[trace], traces.first[trace] + traces.length[trace]):
            if state[t] >= 0:
                counts[state[t], int((traces.values[t] - zero) * stretch)] += 1
        # `lower[band]` counts the frames with lower labels, in that band or above.
        wrong, pairs, lower = 0.0, 0.0, np.zeros(BANDS + 1)
        for label in range(states):
            own, below = 0.0, lower[0]
            for band in range(BANDS, -1, -1):
                wrong += counts[label, band] * lower[band]
                own += counts[label, band]
                lower[band] += own
            pairs += own * below
        bound[trace] = wrong / max(pairs, 1)
    return bound


def decode_in_order(decoder: Decoder, names: Names, only_discounted: bool = False) -> Labelling:
    """Label the decoder's ratings. `only_discounted` spares traces whose frames count in full."""
    ratings = decoder.ratings
    state, probabilities = decoder.decode()
    sharpening = np.ones(len(decoder.power))
    # Only with one SD is the order of the values also the order of their evidence.
    one_sd = (np.ptp(decoder.draws.sd[0], axis=1) == 0)[decoder.model]
    rows = np.flatnonzero(one_sd & ((decoder.power < 1) | (not only_discounted)))
    traces = Traces(ratings.values, ratings.first, ratings.length).take(rows)
    low, high = (end[rows] for end in ratings.extremes)
    rows = rows[at_most_wrong(traces, low, high, state, probabilities.shape[1]) > MOST_WRONG]
    for _ in range(MOST_ROUNDS):
        frames = [ratings.frames(row) for row in rows]
        rows = rows[
            np.array([wrong_way_round(ratings.values[f], state[f]) for f in frames]) > MOST_WRONG
        ]
        if not len(rows):
            break
        sharpening[rows] *= SHARPENING
        power = (decoder.power * sharpening)[rows]
        again = replace(decoder, ratings=ratings.take(rows), model=decoder.model[rows], power=power)
        index = np.r_[tuple(ratings.frames(row) for row in rows)]
        state[index], probabilities[index] = again.decode()
    return Labelling(
        ratings=ratings,
        names=names,
        state=state,
        probabilities=probabilities,
        sharpening=sharpening,
    )
