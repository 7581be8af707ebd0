"""Each rater's reaction lag, from the shift that correlates best with a template."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from bayesord.errors import InputError, listed, require_positive
from bayesord.hmm.jit import kernel
from bayesord.ratings.ratings import Ratings

RATE = 10.0  # Hertz. Reaction times are not known more finely than this.
FOLDS, FOLD_SECONDS = 16, 10.0
SWEEPS = 4

type Reference = Ratings | pd.DataFrame | Mapping[str, pd.DataFrame]


def estimate_lag(
    ratings: Ratings, reference: Reference | None = None, longest: float = 6.0
) -> pd.Series:
    """Seconds by which each rater is late, for `Ratings.shift`.

    Traces alone show only the lag between raters, so the median rater gets 0. A `reference`
    gives the absolute lag: Ratings, a table of `recording, time, value`, or a mapping from
    recording to `time, value`. A lag that does not clearly improve the match is reported as 0.
    """
    require_positive("The longest lag", longest)
    if ratings.spans is not None:
        raise InputError("Segment ratings have no reaction lag to estimate.")
    if ratings.rate > RATE * 1.001:
        ratings = ratings.resample(RATE)
    reach = max(round(longest / ratings.step), 1)
    signals = None if reference is None else _signals(reference, ratings)
    slots, scores, truth = _on_one_axis(ratings, signals, 2 * reach)
    total, count = np.zeros(len(truth)), np.zeros(len(truth))
    lags = np.zeros(len(slots), int)

    def place(rater: int, sign: int) -> None:
        total[slots[rater] - lags[rater]] += sign * scores[rater]
        count[slots[rater] - lags[rater]] += sign

    def match(rater: int) -> np.ndarray:
        template = (total, count) if signals is None else (truth, present)
        fold = round(FOLD_SECONDS / ratings.step) or 1
        return _products(slots[rater], scores[rater], *template, reach, fold)

    present = np.isfinite(truth) * 1.0
    for rater in range(len(slots)):
        place(rater, 1)
    # One rater moves at a time: two who chased each other at once would only swap places.
    for _ in range(SWEEPS if signals is None else 0):
        before = lags.copy()
        for rater in range(len(slots)):
            place(rater, -1)
            lags[rater] = _clear_lag(match(rater), reach + lags[rater]) - reach
            place(rater, 1)
        if (lags == before).all():
            break
    centre = int(np.median(lags))
    found = np.zeros(len(slots))
    for rater in range(len(slots)):
        place(rater, -1)
        found[rater] = _clear_lag(match(rater), reach + centre) - reach - centre
        place(rater, 1)
    return pd.Series(
        np.round(found * ratings.step, 9), pd.Index(ratings.raters, name="rater"), name="lag"
    )


def _signals(reference: Reference, ratings: Ratings) -> dict[tuple[str, str], pd.DataFrame]:
    """The reference for each recording and dimension that has one."""
    if isinstance(reference, Ratings):
        table = reference.to_frame().astype({"recording": str, "dimension": str})
        for key in "recording", "dimension":
            if table[key].nunique() == 1 and (key == "dimension" or len(ratings.recordings) == 1):
                if key == "recording" or table[key].iloc[0] not in ratings.dimensions:
                    table = table.drop(columns=key)
    elif isinstance(reference, pd.DataFrame):
        table = reference
    else:
        table = pd.concat([part.assign(recording=name) for name, part in reference.items()])
    if not {"time", "value"} <= set(table):
        raise InputError("The reference needs the columns time and value.")
    for key, names in ("recording", ratings.recordings), ("dimension", ratings.dimensions):
        if key not in table and len(names) > 1:
            raise InputError(f"The reference must say which {key} it is for: {listed(names)}.")
        table = table.assign(**{key: table[key].astype(str) if key in table else names[0]})
    means = table.dropna(subset="value").groupby(["recording", "dimension", "time"])["value"].mean()
    signals = dict(list(means.reset_index().groupby(["recording", "dimension"])))
    if not set(signals) & set(
        zip(ratings.traces["recording"], ratings.traces["dimension"], strict=True)
    ):
        raise InputError(
            f"The reference covers none of the recordings: {listed(ratings.recordings)}."
        )
    return signals


def _on_one_axis(
    ratings: Ratings, signals: dict[tuple[str, str], pd.DataFrame] | None, margin: int
) -> tuple[list[np.ndarray], list[np.ndarray], np.ndarray]:
    """Lay the panels end to end: each rater's slots and scores there, and the reference."""
    slots: list[list[np.ndarray]] = [[np.empty(0, int)] for _ in ratings.raters]
    scores: list[list[np.ndarray]] = [[np.empty(0)] for _ in ratings.raters]
    truth, offset, rater = [np.full(margin, np.nan)], margin, ratings.codes("rater")
    for panel in ratings.panels():
        for row, frames in zip(panel.traces, panel.frame, strict=True):
            if not ratings.flat[row]:
                rated = np.flatnonzero(frames >= 0)
                slots[rater[row]].append(offset + rated)
                scores[rater[row]].append(_standard(ratings.values[frames[rated]]))
        signal = np.full(len(panel.time) + margin, np.nan)
        if signals and (known := signals.get((panel.recording, panel.dimension))) is not None:
            values = _standard(known["value"].to_numpy(float))
            signal[:-margin] = np.interp(panel.time, known["time"], values, np.nan, np.nan)
        truth.append(signal)
        offset += len(signal)
    return [*map(np.concatenate, slots)], [*map(np.concatenate, scores)], np.concatenate(truth)


def _standard(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / (values.std() or 1)


@kernel
def _products(
    slots: np.ndarray,
    scores: np.ndarray,
    total: np.ndarray,
    count: np.ndarray,
    reach: int,
    fold: int,
) -> np.ndarray:
    """(folds, 3, lags): sums of xy, xx and yy, x being the rater and y the earlier template."""
    sums = np.zeros((FOLDS, 3, 2 * reach + 1))
    for sample in range(len(slots)):
        x, part, latest = scores[sample], sums[sample // fold % FOLDS], slots[sample] + reach
        for lag in range(2 * reach + 1):
            if count[latest - lag] > 0:
                y = total[latest - lag] / count[latest - lag]
                part[0, lag] += x * y
                part[1, lag] += x * x
                part[2, lag] += y * y
    return sums


def _clear_lag(sums: np.ndarray, otherwise: int) -> int:
    """The best lag, if it beats `otherwise` by more than its jackknife standard error."""

    def correlation(sums: np.ndarray) -> np.ndarray:
        return sums[..., 0, :] / np.sqrt(np.maximum(sums[..., 1, :] * sums[..., 2, :], 1e-12))

    sums = sums[sums[:, 1].any(1)]
    whole = correlation(sums.sum(0))
    best = int(whole.argmax())
    # A best lag at the edge of the search is no peak: the rater follows something else.
    if len(sums) < 2 or whole[best] <= 0 or best in (0, len(whole) - 1):
        return otherwise
    without_each = correlation(sums.sum(0) - sums)
    error = (without_each[:, best] - without_each[:, otherwise]).std() * np.sqrt(len(sums) - 1)
    return best if whole[best] - whole[otherwise] > error else otherwise
