"""Long traces as pieces that run side by side, with the result of running them whole.

All that a piece needs from the rest of its trace is alpha just before it and beta at its end.
A chain soon forgets where it began, so a few frames around each seam give both. They are then
checked against what the whole pieces give, and a piece that was told wrong is run again.
"""

import numpy as np

from bayesord.hmm.arrays import Traces
from bayesord.hmm.forward_backward import BLOCK, Sums, empty_sums
from bayesord.hmm.group import FLOOR
from bayesord.hmm.running import Batch

SEAM_SPACING = BLOCK // 2  # Frames.
MARGIN = 48  # Frames on each side of a seam.
# On the ratio of any two states' weights. No later frame can enlarge an error in that.
TOLERANCE = 1e-11
ROUNDS = 6  # A trace whose chain forgets more slowly than this is run whole.


def smooth_in_pieces(batch: Batch, probabilities: np.ndarray | None, wanted: int) -> Sums:
    """What `batch.smooth` gives."""
    spans, trace = batch.traces.in_pieces(
        np.where(batch.traces.length > BLOCK, SEAM_SPACING, BLOCK)
    )
    pieces = Batch(spans, batch.models.take(trace), batch.power[trace])
    left = np.flatnonzero(trace[1:] == trace[:-1])  # The piece before each seam.
    right, links = left + 1, np.maximum(pieces.models.transition[left], FLOOR)
    opening, closing = pieces.models.initial, np.ones(pieces.models.initial.shape)

    before, after = _first_guess(pieces, left)
    sums, stale = empty_sums(*closing.shape), np.ones(len(trace), bool)
    for attempt in range(ROUNDS + 1):
        stale[_corrected(opening, right, np.einsum("si,sij->sj", before, links))] = True
        stale[_corrected(closing, left, np.einsum("sij,sj->si", links, after))] = True
        if attempt == ROUNDS or not stale.any():
            break
        pieces.smooth(probabilities, wanted, closing, np.flatnonzero(stale), sums)
        before, after, stale[:] = sums.ending[left], sums.initial_slope[right], False

    sums.transition_slope[left] += before[:, :, None] * after[:, None, :]  # Moves across seams.
    whole = _joined(sums, trace)
    if stale.any():
        batch.smooth(probabilities, wanted, rows=np.unique(trace[stale]), sums=whole)
    return whole


def _first_guess(pieces: Batch, left: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Alpha before each seam and b * beta / c after it, from the nearest frames alone."""
    seam, twice = pieces.traces.first[left + 1], np.tile(left, 2)
    margins = Traces(pieces.traces.values, np.r_[seam - MARGIN, seam], np.full(len(twice), MARGIN))
    models = pieces.models.take(twice)
    models.initial[:] = 1 / models.initial.shape[1]
    found = Batch(margins, models, pieces.power[twice]).smooth()
    return found.ending[: len(left)], found.initial_slope[len(left) :]


def _corrected(told: np.ndarray, rows: np.ndarray, due: np.ndarray) -> np.ndarray:
    """Replace those rows that are not proportional to what is due, and return them."""
    ratio = due / told[rows].clip(FLOOR)
    wrong = (abs(ratio / ratio[:, :1] - 1) > TOLERANCE).any(1)
    told[rows[wrong]] = due[wrong]
    return rows[wrong]


def _joined(sums: Sums, trace: np.ndarray) -> Sums:
    opens = np.flatnonzero(np.diff(trace, prepend=-1))
    return Sums(
        np.add.reduceat(sums.log_likelihood, opens),
        np.add.reduceat(sums.moments, opens),
        np.add.reduceat(sums.transition_slope, opens),
        sums.initial_slope[opens],
        sums.ending[np.append(opens[1:], len(trace)) - 1],
    )
