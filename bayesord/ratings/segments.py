"""Ratings given to segments: ordered words, and one rater's overlaps."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesord.errors import InputError, listed
from bayesord.ratings.raw import RawTrace

TOUCHING = 0.002  # Seconds. Annotation tools round boundaries to milliseconds.

SIGNS = ["---", "--", "-", "0", "+", "++", "+++"]
LADDERS = [SIGNS] + [
    ladder.split(", ")
    for ladder in (
        "extremely low, very low, low, medium, med, mid, middle, moderate, neutral, high, "
        "very high, extremely high",
        "very negative, negative, neg, neutral, neu, positive, pos, very positive",
        "very calm, calm, neutral, excited, very excited",
        "none, weak, mild, moderate, strong, very strong",
    )
]


def word_key(word: str) -> str:
    return " ".join(str(word).replace("_", " ").replace("\u2212", "-").casefold().split())


def is_ordered_word(word: str, declared: frozenset[str]) -> bool:
    return any(word_key(word) in known for known in (declared, *LADDERS))


def with_dashes_settled(traces: list[RawTrace], declared: Sequence[str] | None) -> list[RawTrace]:
    """One dimension's traces. A dash is a rating if declared or beside a plus, else a blank."""
    worded = [trace for trace in traces if trace.value.dtype.kind != "f"]
    words = {word for trace in worded for word in pd.unique(trace.value)}
    dashes = {"-", "--", "---"} & words - {*map(word_key, declared or ())}
    if not dashes or (words & {"+", "++", "+++"} and declared is None):
        return traces

    def blanked(trace: RawTrace) -> RawTrace:
        value = np.where(np.isin(trace.value, list(dashes)), "", trace.value)
        if words - dashes <= {"", "0"}:
            value = np.where(value == "0", 0, np.nan)
        return replace(trace, value=value)

    return [trace if trace.value.dtype.kind == "f" else blanked(trace) for trace in traces]


def ordered_words(traces: list[RawTrace], declared: Sequence[str] | None) -> list[str]:
    """One dimension's words from lowest to highest, each in its commonest spelling."""
    words, counts = np.unique(
        np.concatenate([t.value.astype(str) for t in traces]), return_counts=True
    )
    spelling = {word_key(w): str(w) for w in words[np.argsort(counts, kind="stable")] if w}
    if declared is not None:
        unknown = set(spelling) - set(map(word_key, declared))
        found, advice = (
            list(declared),
            (
                f"is not among the categories {listed(declared)}. If it means no rating, pass it "
                "as missing= (--missing)"
            ),
        )
    else:
        ladder = min(LADDERS, key=lambda ladder: len(set(spelling) - set(ladder)))
        unknown = set(spelling) - set(ladder)
        found = [spelling[word] for word in ladder if word in spelling]
        advice = (
            "is neither a number nor a word whose order is known. For ordered words, list them "
            "from lowest to highest with categories= (--categories)"
        )
    for trace in traces if unknown else ():
        for sample, word in enumerate(trace.value.astype(str)):
            if word_key(word) in unknown:
                raise InputError(f"{trace.place(sample)}: {str(word)!r} {advice}.")
    return found


def without_empty(trace: RawTrace, notes: list[str]) -> RawTrace:
    assert trace.end is not None
    if (backwards := trace.end < trace.time).any():
        raise InputError(
            f"{trace.place(backwards.argmax())}: the segment does not end after it starts."
        )
    if not (empty := np.flatnonzero(trace.end == trace.time)).size:
        return trace
    places = (trace.place(at).replace("\\", "/").rpartition("/")[2] for at in empty)
    notes.append(f"Left out empty segments, which end as they start: {listed(places, 3)}.")
    return trace.take(np.flatnonzero(trace.end > trace.time))


def without_overlaps(trace: RawTrace) -> tuple[np.ndarray, np.ndarray]:
    """Spans and values of segments sorted by start. Overlapping ones that agree are joined."""
    assert trace.end is not None
    reach = np.maximum.accumulate(trace.end)
    reaching = np.maximum.accumulate(np.where(trace.end == reach, np.arange(len(reach)), 0))
    later = np.flatnonzero(trace.time[1:] < reach[:-1] - TOUCHING) + 1
    later_clashing = later[trace.value[later] != trace.value[reaching[later - 1]]]
    if len(later_clashing):
        earlier = reaching[later_clashing - 1]
        column = trace.separating_column(earlier, later_clashing)
        advice = (
            f"The column {column!r} tells them apart: pass split_by={column!r} (--split-by)."
            if column
            else "No other column tells them apart."
        )
        raise InputError(
            f"{trace.place(later_clashing[0])}: rater {trace.rater}'s segment overlaps the one "
            f"starting at {trace.time[earlier[0]]:g} s and has another {trace.dimension}. {advice} "
            "To leave disputed segments out, pass drop_conflicts=True (--drop-conflicts)."
        )
    opens = np.setdiff1d(np.arange(len(reach)), later)
    spans = np.column_stack([trace.time[opens], np.maximum.reduceat(trace.end, opens)])
    spans[:-1, 1] = np.minimum(spans[:-1, 1], spans[1:, 0])
    return spans, trace.value[opens]


def undisputed(trace: RawTrace) -> np.ndarray:
    """Which segments, sorted by start, overlap none with another value."""
    assert trace.end is not None
    keep = np.ones(len(trace.time), bool)
    for one, stop in enumerate(np.searchsorted(trace.time, trace.end - TOUCHING)):
        others = one + 1 + np.flatnonzero(trace.value[one + 1 : stop] != trace.value[one])
        if len(others):
            keep[one] = keep[others] = False
    return keep
