"""Signs that ratings were misread or are not what they seem, whatever their format."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from bayesord.errors import InputError, listed
from bayesord.ratings.raw import RawTrace

SAMPLE = 30_000  # Values from which a first look is taken.
MOST_CODES = 3  # At either end of the scale.
CODE = re.compile(r"-9+(\.9+)?|99+(\.9+)?|-?(88+|77+|9+[78]|255|3276[78]|65535)")
WALL_CLOCK = 3600  # Seconds. A trace that starts later than this is timed by some other clock.
MOSTLY = 0.9
EXCERPT = 10  # Frames running. A stray time or a logged change gives fewer.
VARIED = 20  # Distinct values. Two raters do not agree on that many by chance.


def advice_on_missing(codes: Sequence[float]) -> str:
    texts = [f"{code:.10g}" for code in codes]
    return (
        f"If it means no rating, pass missing=[{', '.join(texts)}] (--missing {' '.join(texts)})."
    )


def refuse_codes(traces: list[RawTrace], missing: Sequence[float]) -> None:
    """One dimension's exact values that lie far from all the rest, as 99 does for "no rating"."""
    stride = sum(len(trace.value) for trace in traces) // SAMPLE + 1
    ends = [end for trace in traces for end in (trace.survey.lowest, trace.survey.highest)]
    codes = _far_values(np.concatenate([ends, *(trace.value[::stride] for trace in traces)]))
    if codes:
        codes = _far_values(np.concatenate([trace.value for trace in traces]))
    if codes:
        trace = next(trace for trace in traces if codes[0] in trace.value)
        raise InputError(
            f"{trace.place((trace.value == codes[0]).argmax())}: the value {codes[0]:.10g} lies "
            f"far from all other ratings. {advice_on_missing([*missing, *codes])} If it is a "
            "rating, declare the scale with scale= (--scale)."
        )


def _far_values(values: np.ndarray) -> list[float]:
    points, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    trims = [(low, high) for low in range(MOST_CODES + 1) for high in range(MOST_CODES + 1)]
    for low, high in sorted(trims, key=sum, reverse=True)[:-1]:
        rest = points[low : max(len(points) - high, 0)]
        outer = [*range(low), *range(len(points) - high, len(points))]
        if len(rest) > 1 and all(
            _is_code(points[at], counts[at] / counts.sum(), counts[at] > 1, rest) for at in outer
        ):
            return points[outer].tolist()
    return []


def _is_code(value: float, share: float, repeated: bool, rest: np.ndarray) -> bool:
    """The more that a value looks like a code, the less far it needs to lie."""
    distance = max(rest[0] - value, value - rest[-1]) / (rest[-1] - rest[0])
    likert = 4 <= len(rest) <= 12 and not (rest % 1).any()
    if CODE.fullmatch(f"{value:.6g}"):
        return distance >= (5 if len(rest) < 3 else 0.5 if value < 0 else 1)
    if value == 9 and likert:
        return distance >= 1
    if value == -1 and repeated and rest[0] >= 1 and 5 <= rest[-1] <= 10:
        return np.diff(rest).min() < 2  # Otherwise it is just the scale's next point.
    # Sticks are pushed to the scale's end, which is 0 or the next power of ten.
    if value == 0 or abs(value) == 10 ** np.ceil(np.log10(np.abs(rest).max(initial=1))):
        return False
    exact = repeated or value % 1 == 0
    return exact and (likert or len(rest) >= 8) and share < 0.3 and distance >= 3


def check_clocks(traces: list[RawTrace], trusted: bool, notes: list[str]) -> None:
    """Raters who were each timed by a clock of their own would be compared at the wrong times."""
    panels = defaultdict(list)
    for trace in traces:
        if len(trace.time) > 1 or trace.survey.opening > 24 * WALL_CLOCK:
            panels[trace.recording, trace.dimension].append(trace)
    for (recording, _), panel in panels.items():
        if len({trace.survey.opening for trace in panel}) == 1:
            continue
        spans = [(t.time[0], t.time[-1] if t.end is None else t.end.max(), t) for t in panel]
        spans.sort(key=lambda span: span[0])
        reach, longest = spans[0][1], max(last - first for first, last, _ in spans)
        # A clock that starts with the recording, whose parts went to teams or follow on at once.
        in_parts = spans[0][0] < min(longest, WALL_CLOCK)
        teams = min(Counter(round(first) for first, *_ in spans).values()) > 1
        for (opens, closes, earlier), (first, last, later) in pairwise(spans):
            who = f"{earlier.rater} and {later.rater}, who both rated {recording},"
            shared = earlier.shared_clock and later.shared_clock
            far = first - reach > longest * (1 if later.end is None else 3)
            slack = max(1, 2 * (last - first) / len(later.time))
            # Traces of one length that start and end apart by the same few seconds.
            staggered = (
                first <= reach
                and opens > max(WALL_CLOCK, longest)
                and first - opens > slack
                and abs((last - closes) / (first - opens) - 1) < 0.5
            )
            apart = first > reach and (far or not (shared or later.end is not None))
            apart = apart and not (in_parts and (teams or first - reach <= slack))
            if (apart or staggered) and not trusted:
                how = "never overlap in time" if apart else f"start {first - opens:g} s apart"
                advice = (
                    "If each was timed by the wall clock or a clock of their own, pass "
                    "zero_time=True (--zero-time) to start each trace at 0."
                )
                if staggered or opens < WALL_CLOCK:
                    advice += " If the times are right, pass zero_time=False (--no-zero-time)."
                raise InputError(f"{later.place(0)}: {who} {how}. {advice}")
            if first > reach:
                notes.append("Some raters of one recording never overlap in time.")
            reach = max(reach, last)


def check_panels(traces: list[RawTrace], notes: list[str]) -> None:
    """Files named for recording and rater may each have been taken for a recording."""
    raters = {trace.recording: trace.rater for trace in traces}
    if len({*raters.values()}) > 1 and all(raters[t.recording] == t.rater for t in traces):
        if all(rater in recording for recording, rater in raters.items()):
            notes.append(
                "No recording has two raters. If the files' names hold the rater too, say where "
                "with a pattern such as 'folder/{recording}_{rater}.csv'."
            )


def check_identical(traces: list[RawTrace], notes: list[str]) -> None:
    """A copied file or column would count one rater twice, and pass for perfect agreement."""
    alike = defaultdict(list)
    for trace in traces:
        size = len(trace.value)
        if trace.survey.lowest < trace.survey.highest and size >= VARIED:
            alike[size, trace.survey.lowest, trace.value[size // 2 :][:8].tobytes()].append(trace)
    twins = []
    for members in (members for members in alike.values() if len(members) > 1):
        seen: dict[bytes, RawTrace] = {}
        for trace in members:
            first = seen.setdefault(trace.value.tobytes(), trace)
            if first is trace or len(np.unique(np.diff(trace.value).round(9))) < VARIED:
                continue
            same_panel = (first.recording, first.dimension) == (trace.recording, trace.dimension)
            if same_panel and first.origin != trace.origin:
                raise InputError(
                    f"{first.origin} and {trace.origin} hold identical ratings, as {first.rater}'s "
                    f"and as {trace.rater}'s. Leave out the one that is a copy."
                )
            twins.append(f"{' '.join(first.key)} and {' '.join(trace.key)}")
    if twins:
        notes.append(f"These traces are identical, so one may be a copy: {listed(twins, 3)}.")


def check_coverage(
    traces: list[RawTrace], values: list[np.ndarray], trusted: bool, notes: list[str]
) -> None:
    """Traces on their grid that are nearly all gaps, or single frames."""
    single = [trace for trace, own in zip(traces, values, strict=True) if len(own) == 1]
    if len(traces) >= 8 and len(single) > MOSTLY * len(traces):
        raise InputError(
            f"{single[0].origin}: {len(single):,} of {len(traces):,} traces are a single frame, "
            f"such as {single[0].rater}'s of {single[0].recording}. Name the columns that hold the "
            "time, rater and recording with columns= (--column), or leave out one that numbers "
            "the rows with ignore= (--ignore)."
        )
    if 0 < len(single) < len(traces):
        notes.append(f"Traces of a single frame: {listed((' '.join(t.key) for t in single), 3)}.")
    gaps = np.array(
        [
            0 if own is trace.value and trace.survey.rated == len(own) else np.isnan(own).sum()
            for trace, own in zip(traces, values, strict=True)
        ]
    )
    frames = np.array([len(own) for own in values])
    empty = gaps.sum() > max(MOSTLY * frames.sum(), 200)
    if empty and not trusted and not _is_in_excerpts(values[gaps.argmax()]):
        worst = traces[gaps.argmax()]
        intervals = np.diff(worst.time[~np.isnan(worst.value)], prepend=worst.time[0])
        after = np.flatnonzero(~np.isnan(worst.value))[intervals.argmax()]
        advice = "If each value holds until the next, pass hold=True (--hold)."
        if intervals.max() > worst.survey.span / 2:
            advice = "If a time there is mistyped, correct it."
        raise InputError(
            f"{worst.place(after)}: this follows a gap of {intervals.max():g} s, and "
            f"{gaps.sum() / frames.sum():.0%} of all frames would be gaps. {advice} If the gaps "
            "are real, pass hold=False (--no-hold)."
        )
    if len(sparse := np.flatnonzero(gaps > MOSTLY * frames)):
        names = (" ".join(traces[at].key) for at in sparse)
        notes.append(f"Traces that are nearly all gaps: {listed(names, 3)}.")


def _is_in_excerpts(values: np.ndarray) -> bool:
    edges = np.flatnonzero(np.diff(~np.isnan(values), prepend=False, append=False))
    return bool((edges[1::2] - edges[::2]).min() >= EXCERPT)
