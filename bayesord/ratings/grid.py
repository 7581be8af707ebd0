"""From time stamps, regular or not, to one grid for the whole corpus."""

from typing import NamedTuple

import numpy as np

from bayesord.errors import InputError
from bayesord.limits import require_room
from bayesord.ratings.raw import RawTrace

LONGEST_GAP = 86_400.0  # Seconds. A longer silence is taken for a mistyped time stamp.
LONGEST_HOLD = 1.0  # Seconds for which an irregular logger's last value still stands.
ROUND_RATES = np.array([1 / 60, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100])


class Clock(NamedTuple):
    """How a trace was sampled."""

    step: float  # the usual time between distinct stamps
    regular: bool
    jitter: float  # seconds by which a regular trace's stamps miss their own grid
    complete: bool = False  # no stamp is repeated or skipped


def clock_of(trace: RawTrace) -> Clock:
    """Measure a trace whose stamps are in order."""
    time, survey = trace.time, trace.survey
    if survey.longest == 0:
        return Clock(trace.held or np.nan, False, 0)
    if survey.longest > LONGEST_GAP:
        after = np.diff(time).argmax() + 1
        stray = after if after >= len(time) / 2 else after - 1
        raise InputError(
            f"{trace.place(stray)}: the time {time[stray]:g} s lies over a day from the rest of "
            "its trace. Correct or remove that row."
        )
    if trace.held:
        return Clock(trace.held, False, 0)
    step = survey.span / (len(time) - 1)
    if survey.shortest > 0.6 * survey.longest and survey.jitter < step / 4:
        return Clock(step, True, survey.jitter, True)
    intervals = np.diff(time)
    intervals = intervals[intervals > 0]
    usual = np.quantile(intervals, 0.5, method="lower")
    single = abs(intervals - usual) < usual / 2
    counts = np.rint(intervals / intervals[single].mean())
    step = intervals.sum() / counts.sum()
    jitter = abs(np.cumsum(intervals - counts * step)).max()
    if jitter < 1e-4 * step or (jitter < step / 4 and single.mean() >= 0.9):
        return Clock(step, True, float(jitter))
    return Clock(intervals[intervals <= max(LONGEST_HOLD, 5 * usual)].mean(), False, 0)


def common_step(traces: list[RawTrace], clocks: list[Clock]) -> float:
    """The finest regular step, or a round rate near the usual one if most are irregular."""
    if all(trace.held for trace in traces):
        return min(trace.held for trace in traces)
    timed = [(t, clock) for t, clock in zip(traces, clocks, strict=True) if clock.step > 0]
    timed = [(t, clock) for t, clock in timed if len(t.time) >= 10] or timed
    if not timed:
        return 1.0
    regular = [(t, clock) for t, clock in timed if clock.regular]
    if 2 * len(regular) < len(timed):
        usual = np.median([clock.step for _, clock in timed])
        return float(1 / ROUND_RATES[abs(np.log(ROUND_RATES * usual)).argmin()])
    finest = min(clock.step for _, clock in regular)
    alike = [(t.survey.span, c) for t, c in regular if c.step < finest * 1.02]
    span, clock = max(alike)
    # Stamps are often rounded, so take the simplest step or rate that explains them.
    tolerance = clock.step * (2 * clock.jitter / span + 1e-9)
    for digits in range(1, 12):
        for step in float(f"{clock.step:.{digits}g}"), 1 / float(f"{1 / clock.step:.{digits}g}"):
            if abs(step - clock.step) <= tolerance:
                return step
    return clock.step


def on_grid(traces: list[RawTrace]) -> tuple[float, list[float], list[np.ndarray]]:
    """The step, and each trace's first time and values. Stamps must be in order."""
    clocks = [clock_of(trace) for trace in traces]
    step = common_step(traces, clocks)
    require_room(sum(trace.survey.span for trace in traces) / step)

    # A recording's grid passes through its earliest regular stamp, so stamps stay as given.
    phases: dict[str, float] = {}
    reached: dict[str, float] = {}
    for trace, clock in sorted(
        zip(traces, clocks, strict=True), key=lambda pair: pair[0].survey.opening
    ):
        opening = trace.survey.opening
        if opening - reached.get(trace.recording, opening) > LONGEST_GAP:
            raise InputError(
                f"{trace.place(0)}: the time {opening:g} s lies over a day from the other traces "
                f"of {trace.recording}. If each trace has its own clock, pass zero_time=True "
                "(--zero-time)."
            )
        reached[trace.recording] = max(
            opening + trace.survey.span, reached.get(trace.recording, -np.inf)
        )
        if trace.recording not in phases and (clock.regular or np.isnan(clock.step)):
            phase = opening - round(opening / step) * step
            phases[trace.recording] = phase if abs(phase) > clock.jitter + 1e-9 else 0

    own_phase = np.array([phases.get(trace.recording, 0.0) for trace in traces])
    openings = np.array([trace.survey.opening for trace in traces])
    frames = np.floor((openings - own_phase) / step + 0.5 - 1e-6)
    starts = np.round(own_phase + frames * step, 9).tolist()
    values = [
        trace.value
        if clock.complete and abs(clock.step - step) * len(trace.time) < step / 4
        else _binned(trace, clock, start, step)
        for trace, clock, start in zip(traces, clocks, starts, strict=True)
    ]
    return step, starts, values


def _binned(trace: RawTrace, clock: Clock, start: float, step: float) -> np.ndarray:
    """Average the samples nearest each frame, and hold the last one across short pauses."""
    time, value = trace.time, trace.value
    frame = np.maximum(np.floor((time - start) / step + 0.5 - 1e-6), 0).astype(int)
    frames = np.arange(frame[-1] + 1)
    latest = np.searchsorted(frame, frames, "right") - 1
    if trace.held:
        return value[latest]

    def averaged(opens: np.ndarray) -> np.ndarray:
        rated = ~np.isnan(value)
        with np.errstate(invalid="ignore"):
            mean = np.add.reduceat(np.where(rated, value, 0), opens) / np.add.reduceat(
                1 * rated, opens
            )
        # Clipping undoes rounding, so that equal samples keep exactly their value.
        return mean.clip(np.fmin.reduceat(value, opens), np.fmax.reduceat(value, opens))

    new_stamp = np.diff(time, prepend=-np.inf) > 0
    at_stamp = averaged(np.flatnonzero(new_stamp))[np.cumsum(new_stamp) - 1]
    hold = 1.5 * clock.step if clock.regular else max(LONGEST_HOLD, 3 * clock.step)
    pause = np.diff(time, append=time[-1])
    result = np.where(pause[latest] <= hold + 1e-9, at_stamp[latest], np.nan)
    opens = np.flatnonzero(np.diff(frame, prepend=-1))
    result[frame[opens]] = averaged(opens)
    return result
