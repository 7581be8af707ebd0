"""From the traces that readers found to Ratings."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain, pairwise

import numpy as np
import pandas as pd

from bayesord.errors import InputError
from bayesord.ratings import segments
from bayesord.ratings.grid import on_grid
from bayesord.ratings.ratings import KEYS, Ratings
from bayesord.ratings.raw import RawTrace

type Scale = tuple[float, float]
type ByDimension[T] = T | Mapping[str, T] | None

LARGEST_VALUE = 1e100  # Squares must stay finite.
MOST_CATEGORIES = 12


def assemble(
    raw: list[RawTrace],
    notes: list[str],
    scale: ByDimension[Scale] = None,
    categories: ByDimension[Sequence[str]] = None,
    neutral: float | None = None,
    zero_time: bool = False,
    drop_conflicts: bool = False,
) -> Ratings:
    if not raw:
        raise InputError("The input holds no ratings.")
    for kind, trait in ("segment", lambda t: t.end is not None), ("relative", lambda t: t.relative):
        if odd := [trace for trace in raw if trait(trace) != trait(raw[0])]:
            raise InputError(
                f"{raw[0].origin} and {odd[0].origin} cannot be read together: only one of them "
                f"holds {kind} ratings."
            )
    by_dimension = defaultdict(list)
    for trace in raw:
        by_dimension[trace.dimension].append(trace)
    scales, words = {}, {}
    for name, members in by_dimension.items():
        if any(trace.value.dtype.kind != "f" for trace in members):
            members[:], words[name] = _ranked_words(members, _for_dimension(categories, name))
            scales[name] = (0.0, len(words[name]) - 1.0)
        elif found := _scale(members, _for_dimension(scale, name), neutral):
            scales[name] = found
            if raw[0].end is not None and (points := _likert_points(members, found)):
                words[name] = points

    traces, unrated = _one_for_each_key(chain(*by_dimension.values()))
    if not traces:
        raise InputError(f"{raw[0].origin} holds no ratings: every value is missing.")
    if zero_time:
        traces = [_from_zero(trace) for trace in traces]
    spans = None
    if traces[0].end is None:
        _refuse_own_clocks(traces)
        step, starts, values = on_grid(traces)
    else:
        step, starts, values, spans = _segments(traces, drop_conflicts, notes)
    table = pd.DataFrame([trace.key for trace in traces], columns=KEYS).assign(
        source=[trace.source or trace.recording for trace in traces], start=np.array(starts, float)
    )
    blank = Ratings(
        table,
        np.empty(0),
        step,
        scales,
        categories=words,
        stated=tuple(
            name
            for name, own in by_dimension.items()
            if _for_dimension(scale, name) or own[0].scale
        ),
        neutral=neutral,
        relative=traces[0].relative,
        unrated=tuple(unrated),
        notes=tuple(dict.fromkeys(notes)),
    )
    return blank.rebuilt(table, values, spans)


def _for_dimension[T](setting: ByDimension[T], dimension: str) -> T | None:
    return setting.get(dimension) if isinstance(setting, Mapping) else setting


def _ranked_words(
    traces: list[RawTrace], declared: Sequence[str] | None
) -> tuple[list[RawTrace], list[str]]:
    """The traces with each word replaced by its rank, and the words in order."""

    def as_words(trace: RawTrace) -> RawTrace:
        texts = ["" if np.isnan(v) else f"{v:g}" for v in trace.value]
        return replace(trace, value=np.array(texts, object))

    def as_ranks(trace: RawTrace) -> RawTrace:
        codes, distinct = pd.factorize(trace.value)
        ranks = [rank.get(segments.word_key(word), np.nan) for word in distinct]
        return replace(trace, value=np.array(ranks)[codes])

    traces = [as_words(trace) if trace.value.dtype.kind == "f" else trace for trace in traces]
    words = segments.ordered_words(traces, declared)
    rank = {segments.word_key(word): float(position) for position, word in enumerate(words)}
    return list(map(as_ranks, traces)), words


def _scale(traces: list[RawTrace], declared: Scale | None, neutral: float | None) -> Scale | None:
    """The user's scale, else the files' own, else the range of the whole dimension."""
    stated = {trace.scale: trace.origin for trace in traces if trace.scale}
    if declared is None and len(stated) > 1:
        (one, here), (other, there), *_ = stated.items()
        raise InputError(
            f"{here} states the scale {one} and {there} states {other}. Read them apart, or "
            "declare one scale with scale= (--scale)."
        )
    if declared is not None and not (
        len(declared) == 2 and -np.inf < declared[0] < declared[1] < np.inf
    ):
        raise InputError(f"A scale is a low end and then a higher end, not {declared}.")
    known = declared or next(iter(stated), None)
    low, high = known or (-LARGEST_VALUE, LARGEST_VALUE)
    slack = 0.01 * (high - low)  # Joysticks overshoot a little.
    lowest = np.array([trace.survey.lowest for trace in traces])
    highest = np.array([trace.survey.highest for trace in traces])
    for row in np.flatnonzero((lowest < low - slack) | (highest > high + slack)):
        trace = traces[row]
        sample = ((trace.value < low - slack) | (trace.value > high + slack)).argmax()
        cause = f"lies outside the scale {low:g} to {high:g}" if known else "cannot be a rating"
        raise InputError(f"{trace.place(sample)}: the value {trace.value[sample]:g} {cause}.")
    if lowest.min() > highest.max():
        return None
    low, high = known or (lowest.min(), highest.max())
    if neutral is not None and not low <= neutral <= high:
        raise InputError(
            f"The neutral value {neutral:g} lies outside the scale {low:g} to {high:g}."
        )
    return float(low), float(high)


def _likert_points(traces: list[RawTrace], scale: Scale) -> list[str] | None:
    values = np.concatenate([scale, *(trace.value for trace in traces)])
    if np.nansum(values % 1) == 0 and 0 < scale[1] - scale[0] < MOST_CATEGORIES:
        return [str(point) for point in range(int(scale[0]), int(scale[1]) + 1)]
    return None


def _one_for_each_key(raw: Iterable[RawTrace]) -> tuple[list[RawTrace], list[tuple[str, str, str]]]:
    """Traces in time order, with parts from several files joined; and the keys with no rating."""
    parts: dict[tuple[str, str, str], list[RawTrace]] = defaultdict(list)
    for trace in raw:
        pieces = parts[trace.key]
        if trace.survey.shortest < 0:
            trace = trace.take(np.argsort(trace.time, kind="stable"))
        if trace.survey.rated == len(trace.value) > 0:
            pieces.append(trace)
        elif trace.survey.rated:
            rated = np.flatnonzero(~np.isnan(trace.value))
            inside = np.arange(rated[0], rated[-1] + 1) if trace.end is None else rated
            pieces.append(trace.take(inside))
    return [_joined(p) for p in parts.values() if p], [key for key, p in parts.items() if not p]


def _joined(pieces: list[RawTrace]) -> RawTrace:
    if len(pieces) == 1:
        return pieces[0]
    pieces.sort(key=lambda piece: piece.time[0])
    for earlier, later in pairwise(pieces):
        if later.time[0] < earlier.time[-1] or later.time[0] == earlier.time[0]:
            raise InputError(
                f"{earlier.origin} and {later.origin} both hold rater {later.rater}'s "
                f"{later.dimension} for {later.recording} at the same "
                "times. Leave one out, or tell "
                "them apart with a path pattern such as '{dimension}/{recording}_{rater}.csv'."
            )
    ends = [piece.end for piece in pieces if piece.end is not None]
    return replace(
        pieces[0],
        time=np.concatenate([piece.time for piece in pieces]),
        value=np.concatenate([piece.value for piece in pieces]),
        end=np.concatenate(ends) if ends else None,
        origin=" and ".join(piece.origin for piece in pieces),
        rows=None,
    )


def _from_zero(trace: RawTrace) -> RawTrace:
    end = None if trace.end is None else trace.end - trace.time[0]
    return replace(trace, time=np.round(trace.time - trace.time[0], 9), end=end)


def _refuse_own_clocks(traces: list[RawTrace]) -> None:
    """Raters who were timed by the wall clock would never be compared with each other."""
    by_panel = defaultdict(list)
    for trace in traces:
        by_panel[trace.recording, trace.dimension].append((trace.time[0], trace.time[-1]))
    shared = [sorted(spans) for spans in by_panel.values() if len(spans) > 1]
    if shared and all(a[1] < b[0] and b[0] > 1e6 for spans in shared for a, b in pairwise(spans)):
        raise InputError(
            f"{traces[0].origin}: no two raters of a recording overlap in time, and the times look "
            "like a wall clock's. Pass zero_time=True (--zero-time) to start each trace at 0."
        )


def _segments(
    traces: list[RawTrace], drop_conflicts: bool, notes: list[str]
) -> tuple[float, list[float], list[np.ndarray], list[np.ndarray]]:
    given = sum(len(trace.time) for trace in traces)
    if drop_conflicts:
        traces = [trace.take(segments.undisputed(trace)) for trace in traces]
    kept = sum(len(trace.time) for trace in traces)
    if not kept:
        raise InputError("Every segment overlaps another that conflicts with it.")
    nothing = np.empty((0, 2)), np.empty(0)
    parts = [segments.without_overlaps(t) if len(t.time) else nothing for t in traces]
    spans, values = [part[0] for part in parts], [part[1] for part in parts]
    if kept < given:
        notes.append(f"Left out {given - kept} ratings of segments that overlap and conflict.")
    if joined := kept - sum(map(len, values)):
        notes.append(f"Joined {joined} ratings to an overlapping segment with the same value.")
    step = float(np.median(np.diff(np.concatenate(spans))))
    return step, [part[0, 0] if len(part) else 0.0 for part in spans], values, spans
