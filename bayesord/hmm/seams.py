"""Long traces as pieces that run side by side, with the result of running them whole.

All that a piece needs from the rest of its trace is alpha just before it and beta at its end.
A chain soon forgets where it began, so a few frames around each seam give both. They are then
checked against what the whole pieces give, and a piece that was told wrong is run again.
"""

import numpy as np

from bayesord.hmm.arrays import Parameters, Traces
from bayesord.hmm.forward_backward import BLOCK, Sums, empty_sums, forward_backward
from bayesord.hmm.group import FLOOR
from bayesord.hmm.running import run

PIECE = BLOCK // 2  # Frames.
MARGIN = 48  # Frames on each side of a seam.
# On the ratio of any two states' weights. No later frame can enlarge an error in that.
TOLERANCE = 1e-11
ROUNDS = 6  # A trace whose chain forgets more slowly than this is run whole.


def in_pieces(
    traces: Traces, models: Parameters, power: np.ndarray, probabilities: np.ndarray, filtered: bool
) -> Sums:
    """What `forward_backward` gives for these traces."""
    pieces, trace = traces.in_pieces(np.where(traces.length > BLOCK, PIECE, BLOCK))
    own, own_power = models.take(trace), power[trace]
    count, states = own.mean.shape
    left = np.flatnonzero(trace[1:] == trace[:-1])
    right = left + 1
    links = np.maximum(own.transition[left], FLOOR)
    nothing, closing = np.empty((0, states)), np.ones((count, states))

    edges = empty_sums(2 * len(left), states)
    seam, twice = pieces.first[right], np.tile(left, 2)
    margins = Traces(traces.values, np.r_[seam - MARGIN, seam], np.full(len(twice), MARGIN))
    guess = own.take(twice)._replace(initial=np.full((len(twice), states), 1 / states))
    run(
        forward_backward,
        np.arange(len(twice)),
        margins,
        guess,
        own_power[twice],
        nothing,
        edges,
        nothing,
        False,
    )
    before, after = edges.ending[: len(left)], edges.initial_slope[len(left) :]

    sums, stale = empty_sums(count, states), np.ones(count, bool)
    for attempt in range(ROUNDS + 1):
        for rows, told, message in (
            (right, own.initial, np.einsum("si,sij->sj", before, links)),
            (left, closing, np.einsum("sij,sj->si", links, after)),
        ):
            ratio = message / told[rows].clip(FLOOR)
            wrong = (abs(ratio / ratio[:, :1] - 1) > TOLERANCE).any(1)
            told[rows[wrong]], stale[rows[wrong]] = message[wrong], True
        if attempt == ROUNDS or not stale.any():
            break
        run(
            forward_backward,
            np.flatnonzero(stale),
            pieces,
            own,
            own_power,
            closing,
            sums,
            probabilities,
            filtered,
        )
        before, after, stale[:] = sums.ending[left], sums.initial_slope[right], False

    sums.transition_slope[left] += before[:, :, None] * after[:, None, :]
    opens = np.flatnonzero(np.diff(trace, prepend=-1))
    whole = Sums(
        np.add.reduceat(sums.log_likelihood, opens),
        np.add.reduceat(sums.moments, opens),
        np.add.reduceat(sums.transition_slope, opens),
        sums.initial_slope[opens],
        sums.ending[np.append(opens[1:], count) - 1],
    )
    if stale.any():
        run(
            forward_backward,
            np.unique(trace[stale]),
            traces,
            models,
            power,
            nothing,
            whole,
            probabilities,
            filtered,
        )
    return whole
