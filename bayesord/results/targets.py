"""The consensus of each frame as a table, and runs of one label."""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesord.consensus.track import Track
from bayesord.hmm.jit import kernel
from bayesord.ratings import KEYS
from bayesord.results.labelled import Labelled
from bayesord.results.tables import entropy, label_columns
from bayesord.threads import in_threads

SLOTS_AT_ONCE = 100_000  # Few enough to stay in the processor's cache.
GAP_DIGITS = 7  # Tables give ratings to a ten-millionth of the gap between levels, or finer.
TIE = 0.01  # A split this close to even is a tie between raters.


def median_state(probabilities: np.ndarray) -> np.ndarray:
    """The ordinal hard label. Raters split evenly between low and high give medium."""
    below = np.zeros(len(probabilities))
    lower, upper = np.zeros((2, len(probabilities)), np.int8)
    for column in probabilities.T[:-1]:
        below += column
        lower += below < 0.5 - TIE
        upper += below <= 0.5 + TIE
    # Between neighbours, a tie goes to the one nearer the middle of the scale.
    return (lower + upper + (lower + upper < probabilities.shape[1] - 1)) // 2


class Votes(NamedTuple):
    """Sums over the raters of each row."""

    probabilities: np.ndarray  # (rows, states)
    entropy: np.ndarray
    raters: np.ndarray


class Rated(NamedTuple):
    """The fused rating of each row, as a Track has it for each slot."""

    value: np.ndarray
    error: np.ndarray
    state: np.ndarray


def _rounded(ratings: np.ndarray, track: Track) -> np.ndarray:
    """The fused rating's last digits are noise, and would be a sixth of its CSV file."""
    gap = track.model.levels.gap
    return ratings.round(GAP_DIGITS - math.floor(math.log10(gap))) if gap > 0 else ratings


def consensus_columns(fit: Labelled, dimension: str, fused: Rated, votes: Votes) -> dict[str, Any]:
    """Every column after the times. A row with no raters is blank."""
    track, states = fit.tracks[dimension], len(fit.names[dimension])
    with np.errstate(invalid="ignore"):
        share = np.divide(votes.probabilities[:, :states], votes.raters[:, None], dtype=np.float32)
        uncertainty = np.divide(votes.entropy, votes.raters, dtype=np.float32)
    if fit.votes(dimension):
        state, chance = median_state(share), share
    else:
        state = np.minimum(fused.state, states - 1)
        chance = track.model.levels.probabilities(fused.value, fused.error, states)
    state = np.where(votes.raters > 0, state, np.int8(-1))
    code, whole = np.full(len(state), fit.ratings.dimensions.index(dimension)), entropy(share)
    shares = label_columns(fit, code, state, share).items()
    sd = track.sd(fused.value, fused.error)
    return (
        {"value": _rounded(fused.value, track), "sd": _rounded(sd, track)}
        | label_columns(fit, code, state, chance)
        | {f"share_{name[2:]}": column for name, column in shares if name.startswith("p_")}
        | {
            "expected": share @ np.arange(states, dtype=np.float32),
            "raters": votes.raters,
            "entropy": whole,
            "disagreement": np.maximum(whole - uncertainty, 0),
            "uncertainty": uncertainty,
        }
    )


class Piece(NamedTuple):
    """Some of one dimension's slots."""

    dimension: str
    low: int
    high: int


def pieces(fit: Labelled, size: int) -> list[Piece]:
    return [
        Piece(name, low, min(low + size, track.timeline.size))
        for name, track in fit.tracks.items()
        for low in range(0, track.timeline.size, size)
    ]


@kernel
def _add_votes(
    probabilities: np.ndarray,
    state: np.ndarray,
    frame: np.ndarray,
    runs: np.ndarray,
    wanted: np.ndarray,
    votes: Votes,
) -> None:
    """A row of `runs` is a run's first entry, its first row of `votes`, and its length. Entries
    are frames, or else places in `frame`. Only the `wanted` rows are filled."""
    for first, row, length in runs:
        for t in range(length):
            at = frame[first + t] if len(frame) else first + t
            if wanted[row + t] and at >= 0 and state[at] >= 0:
                votes.raters[row + t] += 1
                for k in range(probabilities.shape[1]):
                    chance = probabilities[at, k]
                    votes.probabilities[row + t, k] += chance
                    if 1e-12 < chance < 1:
                        votes.entropy[row + t] -= chance * np.log2(chance)


def _votes(fit: Labelled, track: Track, low: int, high: int, slots: np.ndarray | None) -> Votes:
    line, size = track.timeline, high - low
    opens, stops = np.maximum(line.slot, low), np.minimum(line.slot + line.length, high)
    first, frame = np.cumsum(line.length) - line.length + opens - line.slot, line.frames
    if isinstance(frame, slice):
        first, frame = first + frame.start, np.empty(0, np.int64)
    votes = Votes(np.zeros((size, fit.states)), np.zeros(size), np.zeros(size, np.int64))
    runs = np.column_stack([first, opens - low, stops - opens])[stops > opens]
    wanted = np.zeros(size, bool)
    wanted[slice(None) if slots is None else slots - low] = True
    _add_votes(fit.probabilities, fit.state, frame, runs, wanted, votes)
    return votes


def piece_table(
    fit: Labelled, piece: Piece, spans: bool = False, slots: np.ndarray | None = None
) -> pd.DataFrame:
    """A row for each of the piece's rated slots, or else for each of `slots`, rated or not."""
    track = fit.tracks[piece.dimension]
    line, votes = track.timeline, _votes(fit, track, piece.low, piece.high, slots)
    if slots is None:
        slots = piece.low + np.flatnonzero(votes.raters)
    if len(slots) < len(votes.raters):
        votes = Votes(*(part[slots - piece.low] for part in votes))
    trace = line.first_trace[line.recording_of(slots)]
    columns: dict[str, Any] = {k: fit.ratings.keys[k][trace] for k in ("recording", "dimension")}
    columns["time"], end = line.edges(slots)
    if spans or line.spans is not None:
        columns |= {"start": columns["time"].copy(), "end": end}
    fused = Rated(track.value[slots], track.error[slots], track.state[slots])
    return pd.DataFrame(columns | consensus_columns(fit, piece.dimension, fused, votes), copy=False)


def consensus(fit: Labelled, spans: bool = False) -> pd.DataFrame:
    tables = in_threads(lambda piece: piece_table(fit, piece, spans), pieces(fit, SLOTS_AT_ONCE))
    return pd.concat(tables, ignore_index=True)


def runs(fit: Labelled, of_consensus: bool) -> pd.DataFrame:
    if of_consensus:
        return _joined(consensus(fit, spans=True), ["recording", "dimension"])
    ratings, parts = fit.ratings, []
    for _, frames in ratings.pieces():
        table = ratings.to_frame(frames)
        if ratings.spans is None:
            table = table.assign(start=table["time"], end=np.round(table["time"] + ratings.step, 9))
        state = fit.state[table.index]
        label = label_columns(
            fit, table["dimension"].array.codes, state, fit.probabilities[table.index]
        )["label"]
        parts.append(_joined(table.assign(state=state, label=label), KEYS))
    return pd.concat(parts, ignore_index=True)


def _joined(table: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    start, end = table["start"].to_numpy(), table["end"].to_numpy()
    breaks = start[1:] - end[:-1] > 1e-6
    for column in (*(table[key].array.codes for key in keys), table["state"].to_numpy()):
        breaks |= column[1:] != column[:-1]
    opens = np.flatnonzero(np.append(True, breaks))
    closes = end[np.append(opens[1:], len(end)) - 1]
    # Rounded times must not make neighbours overlap, which Praat refuses.
    closes[:-1] = np.where(
        abs(closes[:-1] - start[opens[1:]]) < 1e-6, start[opens[1:]], closes[:-1]
    )
    joined = table.iloc[opens].assign(end=closes)
    return joined[[*keys, "start", "end", "state", "label"]].reset_index(drop=True)
