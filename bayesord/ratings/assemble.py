"""From the traces that readers found to Ratings."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain, pairwise
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from bayesord.errors import InputError
from bayesord.ratings import plausibility, segments
from bayesord.ratings.grid import on_grid
from bayesord.ratings.holding import with_holds
from bayesord.ratings.ratings import KEYS, Ratings
from bayesord.ratings.raw import RawTrace
from bayesord.ratings.resting import find_rests

type Scale = tuple[float, float]
type ByDimension[T] = T | Mapping[str, T] | None

LARGEST_VALUE = 1e100  # Squares must stay finite.
MOST_CATEGORIES = 12


class Settings(NamedTuple):
    """As `read_ratings` describes them."""

    scale: ByDimension[Scale]
    categories: ByDimension[Sequence[str]]
    neutral: float | Literal[False] | None
    zero_time: bool | None
    hold: bool | None
    drop_conflicts: bool
    missing: Sequence[float]  # already gaps; advice that adds a code must keep these


def assemble(raw: list[RawTrace], settings: Settings, notes: list[str]) -> Ratings:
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
    neutral = None if settings.neutral is False else settings.neutral
    scales, words = {}, {}
    for name, members in by_dimension.items():
        order = _for_dimension(settings.categories, name) or _stated_order(members)
        members[:] = segments.with_dashes_settled(members, order)
        if any(trace.value.dtype.kind != "f" for trace in members):
            members[:], words[name] = _ranked_words(members, order)
            scales[name] = (0.0, len(words[name]) - 1.0)
        elif found := _scale(
            members, _for_dimension(settings.scale, name), neutral, settings.missing
        ):
            scales[name] = found
            if raw[0].end is not None and (points := _likert_points(members, found)):
                words[name] = points

    traces, unrated = _one_for_each_key(chain(*by_dimension.values()), notes)
    if not traces:
        raise InputError(f"{raw[0].origin} holds no ratings: every value is missing.")
    plausibility.check_identical(traces, notes)
    plausibility.check_panels(traces, notes)
    traces = _on_one_clock(traces, settings, notes)
    spans = None
    if traces[0].end is None:
        step, starts, values = on_grid(traces)
        plausibility.check_coverage(traces, values, settings.hold is not None, notes)
    else:
        step, starts, values, spans = _segments(traces, settings.drop_conflicts, notes)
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
            if _for_dimension(settings.scale, name) or own[0].scale
        ),
        neutral=neutral,
        relative=traces[0].relative,
        unrated=tuple(unrated),
        notes=tuple(dict.fromkeys(notes)),
    )
    ratings = blank.rebuilt(table, values, spans)
    if settings.neutral is None and (rests := find_rests(ratings)):
        shared, *others = {rests.get(name) for name in ratings.dimensions}
        return replace(ratings, rests=rests, neutral=None if others else shared)
    return ratings


def _stated_order(traces: list[RawTrace]) -> Sequence[str] | None:
    stated = {trace.categories: trace.origin for trace in traces if trace.categories}
    if len(stated) > 1:
        raise InputError(
            f"{traces[0].origin}: the ordered categories differ between columns or tables. List "
            "them all from lowest to highest with categories= (--categories)."
        )
    return next(iter(stated), None)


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


def _scale(
    traces: list[RawTrace], declared: Scale | None, neutral: float | None, missing: Sequence[float]
) -> Scale | None:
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
        value = f"{trace.value[sample]:.10g}"
        advice = " " + plausibility.advice_on_missing([*missing, trace.value[sample]])
        raise InputError(f"{trace.place(sample)}: the value {value} {cause}.{advice * bool(known)}")
    if lowest.min() > highest.max():
        return None
    if not known and not traces[0].session:  # PAGAN's unbounded traces may go anywhere.
        plausibility.refuse_codes(traces, missing)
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


def _one_for_each_key(
    raw: Iterable[RawTrace], notes: list[str]
) -> tuple[list[RawTrace], list[tuple[str, str, str]]]:
    """Traces in time order, with parts from several files joined; and the keys with no rating."""
    parts: dict[tuple[str, str, str], list[RawTrace]] = defaultdict(list)
    for trace in raw:
        pieces = parts[trace.key]
        if trace.end is not None:
            trace = segments.without_empty(trace, notes)
        if trace.survey.shortest < 0:
            trace = trace.take(np.argsort(trace.time, kind="stable"))
        if trace.survey.rated == len(trace.value) > 0:
            pieces.append(trace)
        elif trace.survey.rated:
            rated = np.flatnonzero(~np.isnan(trace.value))
            inside = np.arange(rated[0], rated[-1] + 1) if trace.end is None else rated
            pieces.append(trace.take(inside))
    return [_joined(p, notes) for p in parts.values() if p], [
        key for key, p in parts.items() if not p
    ]


def _joined(pieces: list[RawTrace], notes: list[str]) -> RawTrace:
    if len(pieces) > 1:
        distinct = {(p.time.tobytes(), p.value.tobytes()): p for p in pieces}
        if len(distinct) < len(pieces):
            notes.append("A trace that is given twice, with the same ratings, counts once.")
        pieces = list(distinct.values())
    if len(pieces) == 1:
        return pieces[0]
    pieces.sort(key=lambda piece: piece.time[0])
    for earlier, later in pairwise(pieces):
        if later.time[0] < earlier.time[-1] or later.time[0] == earlier.time[0]:
            raise InputError(
                f"{earlier.origin} and {later.origin} both hold rater {later.rater}'s "
                f"{later.dimension} for {later.recording} at the same "
                "times. Leave one out, or tell them apart with a path pattern such as "
                "'{rater}/{recording}.csv' or '{dimension}/{recording}_{rater}.csv'."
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


def _on_one_clock(traces: list[RawTrace], settings: Settings, notes: list[str]) -> list[RawTrace]:
    if settings.zero_time:
        traces = [trace.since(trace.time[0]) for trace in traces]
    else:
        plausibility.check_clocks(traces, settings.zero_time is False, notes)
        zeros: dict[str, float] = {}
        for trace in traces:
            if trace.dated:
                zeros[trace.recording] = min(trace.time[0], zeros.get(trace.recording, np.inf))
        if zeros:
            notes.append("The times are dates, so each recording starts at its first stamp.")
            traces = [t.since(zeros[t.recording]) if t.dated else t for t in traces]
    return with_holds(traces, settings.hold, notes) if traces[0].end is None else traces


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
