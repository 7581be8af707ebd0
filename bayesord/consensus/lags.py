"""Each rater's reaction lag: the shift at which their moves best match a template's."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayesord.consensus.bands import smoothed
from bayesord.consensus.survey import Survey, ratio
from bayesord.hmm.jit import kernel

LONGEST = 15.0  # Seconds.
# Moves are what lies between these two smoothings, in seconds. Slower drift is much the same at
# any lag, and quicker jitter is each rater's own.
QUICKEST, SLOWEST = 0.75, 4.0
FOLDS, FOLD_SECONDS = 16, 5.0  # Stretches are dealt into folds, whose spread gives an error.
NEAR = 1.5  # Seconds: the lags that any attentive rater may have.
# Standard errors. Moving a rater by a wrong lag does harm, so that takes a clear one. Late raters
# are common and worth a look on less, while nobody is far ahead but by a fault of a clock.
CLEAR, LIKELY_LATE, CLEAR_EARLY = 1.5, 0.6, 3.0
SWEEPS = 4  # Over all raters; lags seldom change after the second.


class Moves(NamedTuple):
    """Each rater's moves, on an axis where a lag never reaches from one recording to the next."""

    slots: list[np.ndarray]
    values: list[np.ndarray]
    size: int

    @classmethod
    def of(
        cls, surveys: list[Survey], raters: list[str], reach: int, alone: bool = False
    ) -> "Moves":
        """Only moves made in company count, unless `alone`. Otherwise any lag that made two
        traces overlap for longer would look better."""
        margin = 2 * reach + 1
        number, parts, size = {name: at for at, name in enumerate(raters)}, [], 0
        for survey in surveys:
            line = survey.timeline
            slot = size + survey.moment + margin * (line.recording[survey.trace] + 1)
            rater = np.array([number[name] for name in line.raters])[survey.rater]
            counted = alone | (survey.total(np.ones(len(slot))) > 1)
            parts.append((rater[counted], slot[counted], moves(survey)[counted]))
            size += survey.bounds[-1] + margin * len(survey.bounds)
        rater, slot, value = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(rater, kind="stable")
        cuts = np.searchsorted(rater[order], np.arange(1, len(raters)))
        return cls(np.split(slot[order], cuts), np.split(value[order], cuts), size)


def moves(survey: Survey) -> np.ndarray:
    """Each point's quick departure from its trace's course, evened out so that a few large
    jumps cannot decide a match alone."""
    quick, slow = (
        smoothed(survey.value, survey.runs, max(seconds / survey.step, least))
        for seconds, least in ((QUICKEST, 0.1), (SLOWEST, 2))
    )
    move = quick - slow
    size = np.sqrt(ratio(survey.by_rater(move**2), survey.by_rater(survey.duration)))
    return np.arcsinh(ratio(move, 2 * size[survey.rater]))


def reach_of(longest: float, surveys: list[Survey]) -> int:
    """The steps searched on each side: a little past `longest`, so that a peak there is one, but
    no more than a third of the longest recording, past which too little overlaps."""
    steps = max(np.diff(survey.bounds).max() for survey in surveys)
    return round(min(1.1 * longest / surveys[0].step, steps / 3)) + 1


class Lags(NamedTuple):
    """In steps, for each rater."""

    clear: np.ndarray  # 0 unless the lag is clear
    likely: np.ndarray  # the same, with raters who are probably late as well


def against_each_other(moves: Moves, step: float, reach: int) -> Lags:
    """The median rater gets 0."""
    total, count = np.zeros((2, moves.size))
    lags = np.zeros(len(moves.slots))
    moving = [rater for rater, own in enumerate(moves.values) if own.any()]
    doubtful: set[int] = set()

    def place(rater: int, sign: int) -> None:
        slots = moves.slots[rater] - round(lags[rater])
        sign *= rater not in doubtful or lags[rater] != 0
        total[slots] += sign * moves.values[rater]
        count[slots] += sign

    def each_in_turn() -> Iterator[tuple[int, np.ndarray]]:
        for rater in moving:
            place(rater, -1)
            yield rater, _matches(moves, rater, total, count, step, reach)
            place(rater, 1)

    for rater in moving:
        place(rater, 1)
    found, as_given = {}, {}
    for rater, sums in each_in_turn():
        found[rater], as_given[rater] = _best_lag(sums, 0, step), sums[:, reach].sum()
    # Those who do not match as they are stay out of the template, until a lag explains it.
    for rater in sorted(moving, key=as_given.__getitem__)[: (len(moving) - 1) // 2]:
        if as_given[rater] < 0:
            place(rater, -1)
            doubtful.add(rater)
    # One rater moves at a time: two who chased each other at once would only swap places.
    # The one with most to gain goes first, so that names cannot matter.
    moving.sort(key=lambda rater: (-found[rater].gain, as_given[rater]))
    if not doubtful and not any(lag.gain for lag in found.values()):
        return Lags(lags, lags)
    for _ in range(SWEEPS):
        before = np.rint(lags)
        for rater, sums in each_in_turn():
            if (lag := _best_lag(sums, round(lags[rater]), step)).clear:
                lags[rater] = lag.steps
        if (np.rint(lags) == before).all():
            break
    middle = np.sort(lags[moving])[[(len(moving) - 1) // 2, len(moving) // 2]]
    # Where two halves of the panel lie far apart, it is the later half that is off.
    centre = middle.mean() if np.ptp(middle) * step <= 2 * NEAR else middle[0]
    result = Lags(*np.zeros((2, len(lags))))
    for rater, sums in each_in_turn():
        if (lag := _best_lag(sums, round(centre), step)).gain:
            result.likely[rater] = lag.steps - centre
            result.clear[rater] = result.likely[rater] * lag.clear
    return result


def against_template(moves: Moves, template: Moves, step: float, reach: int) -> np.ndarray:
    """Lags in steps behind a known signal on the same axis."""
    slots, values = np.concatenate(template.slots), np.concatenate(template.values)
    total, count = np.zeros((2, moves.size))
    total[slots], count[slots] = values, 1
    matches = (
        _matches(moves, rater, total, count, step, reach) for rater in range(len(moves.slots))
    )
    found = (_best_lag(sums, 0, step) for sums in matches)
    return np.array([lag.steps * lag.clear for lag in found])


def _matches(
    moves: Moves, rater: int, total: np.ndarray, count: np.ndarray, step: float, reach: int
) -> np.ndarray:
    """(folds, lags): the sums of products of the rater's moves and the earlier template."""
    fold, sums = max(round(FOLD_SECONDS / step), 1), np.zeros((FOLDS, 2 * reach + 1))
    _products(moves.slots[rater], moves.values[rater], total, count, fold, sums)
    return sums[: -(-len(moves.slots[rater]) // fold), ::-1]


@kernel
def _products(
    slots: np.ndarray,
    values: np.ndarray,
    total: np.ndarray,
    count: np.ndarray,
    fold: int,
    sums: np.ndarray,
) -> None:
    leads, at = sums.shape[1], 0
    template = np.empty(fold + leads)
    while at < len(slots):
        part, opens, stop = sums[at // fold % FOLDS], slots[at] - leads // 2, at + 1
        while stop % fold and stop < len(slots) and slots[stop] == slots[stop - 1] + 1:
            stop += 1
        for t in range(stop - at + leads - 1):
            template[t] = total[opens + t] / count[opens + t] if count[opens + t] > 0 else 0.0
        for t in range(stop - at):
            move, ahead = values[at + t], template[t:]
            for lead in range(leads):
                part[lead] += move * ahead[lead]
        at = stop


class Lag(NamedTuple):
    steps: float
    gain: float  # in the sum of products; 0 if no lag is even likely
    clear: bool = False


def _best_lag(sums: np.ndarray, otherwise: int, step: float) -> Lag:
    """The best lag, if it beats `otherwise`. A far one must beat all near ones too."""
    if len(sums) < 3:  # Two folds agree half of the time.
        return Lag(otherwise, 0)
    whole, reach = sums.sum(0), sums.shape[1] // 2
    usual = otherwise + reach
    seconds = (np.arange(len(whole)) - usual) * step

    def beats(one: int, other: int, errors: float) -> bool:
        # Few folds give a poor estimate of the error, so it is taken as if there were them all.
        lead = sums[:, one] - sums[:, other]
        return lead.sum() > errors * lead.std(ddof=1) * np.sqrt(FOLDS) + 1e-6

    # A periodic stimulus matches again a period later, and then the nearer peak is meant.
    best = int((whole * (1 - 0.1 * abs(seconds) / abs(seconds).max())).argmax())
    near = int(np.where(abs(seconds) <= NEAR, whole, -np.inf).argmax())
    errors = LIKELY_LATE if seconds[best] > 0 else CLEAR_EARLY
    if abs(seconds[best]) <= 2 * NEAR:
        errors = CLEAR
    elif not beats(best, near, errors):
        best, errors = near, CLEAR
    # The edge of the search is no peak. Nor is the side lobe of a rater who is upside down.
    is_peak = 0 < best < 2 * reach and whole[best] > max(-whole[usual], 0)
    if not (is_peak and beats(best, usual, errors)):
        return Lag(otherwise, 0)
    before, peak, after = whole[best - 1 : best + 2]
    between = np.clip((after - before) / max(2 * (2 * peak - before - after), 1e-12), -0.5, 0.5)
    clear = beats(best, usual, CLEAR)
    return Lag(best - reach + between, peak - whole[usual], clear)
