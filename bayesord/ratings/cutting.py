"""Which frames of each trace are left when it is moved in time, or cut into turns."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesord.errors import InputError, listed


class Excerpts(NamedTuple):
    """New traces, each a stretch of an old one."""

    table: pd.DataFrame  # as Ratings.traces, with the start of the whole old trace
    rows: np.ndarray  # each one's old trace
    opens: np.ndarray  # seconds
    ends: np.ndarray


def shifted(traces: pd.DataFrame, step: float, lags: dict[str, float]) -> Excerpts:
    """Each trace moved earlier by its rater's lag, and kept within its recording."""
    table = traces.assign(end=traces["start"] + traces["length"] * step)
    moved = np.rint(table["rater"].map(lags).fillna(0) / step) * step
    recording = table.groupby("recording")
    opens = np.minimum(recording["start"].transform("min"), table["start"].clip(lower=0))
    return Excerpts(
        traces.assign(start=table["start"] - moved),
        np.arange(len(table)),
        opens.to_numpy(),
        recording["end"].transform("max").to_numpy(),
    )


def in_turns(traces: pd.DataFrame, ends: np.ndarray, turns: pd.DataFrame) -> Excerpts:
    """Each trace once for every turn that it reaches into. `ends` is when each trace ends."""
    if "turn" not in turns:
        number = (turns.groupby("recording").cumcount() + 1).astype(str)
        turns = turns.assign(turn=turns["recording"] + "/" + number)
    if (again := turns["turn"].duplicated()).any():
        raise InputError(f"Turn names must differ; repeated: {listed(turns['turn'][again])}.")
    bounds = turns[["recording", "turn", "start", "end"]].rename(columns={"start": "opens"})
    pairs = traces.assign(stops=ends).reset_index(names="row").merge(bounds, on="recording")
    pairs = pairs[(pairs["start"] < pairs["end"]) & (pairs["stops"] > pairs["opens"])]
    return Excerpts(
        pairs.assign(recording=pairs["turn"].astype(str))[traces.columns],
        *(pairs[name].to_numpy() for name in ("row", "opens", "end")),
    )


def frames_of(
    excerpts: Excerpts, first: np.ndarray, step: float, spans: np.ndarray | None
) -> tuple[list[float], list[slice]]:
    """When each excerpt starts, and its frames. `first` is each old trace's first frame."""
    starts, kept, table = [], [], excerpts.table
    for opening, start, length, *edges in zip(
        first[excerpts.rows],
        table["start"],
        table["length"],
        excerpts.opens,
        excerpts.ends,
        strict=True,
    ):
        if spans is None:
            edge = np.ceil((np.array(edges) - start) / step - 1e-6)
            low, high = np.clip(edge, 0, length).astype(int)
            starts.append(round(start + low * step, 9))
        else:
            times = spans[opening : opening + length, 0]
            low, high = np.searchsorted(times, edges)
            starts.append(times[min(low, length - 1)])
        kept.append(slice(opening + low, opening + high))
    return starts, kept
