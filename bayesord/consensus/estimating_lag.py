"""Each rater's lag over all dimensions, behind the other raters or behind a known signal."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesord.consensus import lags
from bayesord.consensus.material import material_of
from bayesord.consensus.survey import Survey
from bayesord.errors import InputError, listed, require_positive
from bayesord.ratings import Ratings

SECONDS = 0.1  # Reaction times are not known more finely than this.

type Reference = Ratings | pd.DataFrame | Mapping[str, pd.DataFrame]
type Signals = dict[tuple[str, str], pd.DataFrame]


def estimate_lag(
    ratings: Ratings, reference: Reference | None = None, longest: float = lags.LONGEST
) -> pd.Series:
    """Seconds by which each rater is late, for `Ratings.shift`.

    Traces alone show only the lag between raters, so the median rater gets 0. A `reference`
    gives the absolute lag: Ratings, a table of `recording, time, value`, or a mapping from
    recording to `time, value`. A lag that does not clearly improve the match is reported as 0.
    """
    require_positive("The longest lag", longest)
    if ratings.spans is not None:
        raise InputError("Segment ratings have no reaction lag to estimate.")
    surveys = [material_of(ratings, name)[0].survey(seconds=SECONDS) for name in ratings.dimensions]
    step = surveys[0].step
    reach = lags.reach_of(longest, surveys)
    moves = lags.Moves.of(surveys, ratings.raters, reach, alone=reference is not None)
    if reference is None:
        found = lags.against_each_other(moves, step, reach).clear
    else:
        signals = _signals(reference, ratings)
        known = [_surveyed(signals, ratings, survey) for survey in surveys]
        template = lags.Moves.of(known, ratings.raters, reach, alone=True)
        found = lags.against_template(moves, template, step, reach)
    seconds = np.round(np.rint(found) * step, 9) + 0.0
    return pd.Series(seconds, pd.Index(ratings.raters, name="rater"), name="lag")


def _surveyed(signals: Signals, ratings: Ratings, survey: Survey) -> Survey:
    """The reference at the survey's moments, in the place of each recording's first trace."""
    line, parts = survey.timeline, []
    names = ratings.traces[["recording", "dimension"]].iloc[line.first_trace]
    for recording, key in enumerate(names.itertuples(index=False, name=None)):
        time = np.arange(survey.bounds[recording + 1] - survey.bounds[recording], dtype=float)
        value = np.full(len(time), np.nan)
        if (known := signals.get(key)) is not None:
            seconds = line.opening[recording] + time * survey.step
            value = np.interp(seconds, known["time"], known["value"], np.nan, np.nan)
        trace = np.full(len(time), line.first_trace[recording] - line.rows.start)
        parts.append((value, trace, time))
    value, trace, time = map(np.concatenate, zip(*parts, strict=True))
    moment = np.flatnonzero(~np.isnan(value))
    return replace(
        survey,
        value=value[moment],
        trace=trace[moment],
        moment=moment,
        time=time[moment],
        duration=np.ones(len(moment)),
    )


def _signals(reference: Reference, ratings: Ratings) -> Signals:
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
