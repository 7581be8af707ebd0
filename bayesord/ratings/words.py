"""Timed words into short segments that are ready to be rated."""

from itertools import pairwise

import numpy as np
import pandas as pd

from bayesord.errors import InputError, require_positive


def split_words(words: pd.DataFrame, longest: float = 3.0, pause: float = 0.75) -> pd.DataFrame:
    """Segments from a table of `start, end, word`, with optional `recording` and `speaker`.

    A new speaker or a silence of `pause` seconds always ends a segment. One that still lasts
    over `longest` seconds is split at its longest silence, and so on; a word is never split.
    """
    require_positive("The longest segment", longest)
    if not {"start", "end", "word"} <= set(words) or not (words["end"] >= words["start"]).all():
        raise InputError(
            "Each word needs the columns word, start and end, and must not end before it starts."
        )
    keys = [key for key in ("recording", "speaker") if key in words]
    words = words[words["word"].fillna("").astype(str).str.strip() != ""]
    words = words.sort_values(
        [*(key for key in keys if key == "recording"), "start"], ignore_index=True
    )
    start, end = words["start"].to_numpy(float), words["end"].to_numpy(float)
    if len(words) and np.median(end - start) > 20:
        raise InputError(
            "The words last too long for their times to be in seconds. Name the columns "
            "start_ms and end_ms, or divide by 1000."
        )
    silence = np.append(np.inf, start[1:] - end[:-1])[: len(words)]
    opens = (silence >= pause) | (words[keys] != words[keys].shift()).any(axis=1).to_numpy()
    edges = [*np.flatnonzero(opens), len(words)]
    waiting = list(pairwise(edges))
    while waiting:
        first, stop = waiting.pop()
        if stop - first > 1 and end[first:stop].max() - start[first] > longest + 1e-9:
            # Among silences within 10 ms of the longest, the one nearest the middle.
            inside = silence[first + 1 : stop]
            off_centre = abs(start[first + 1 : stop] - (start[first] + end[stop - 1]) / 2)
            cut = first + 1 + np.where(inside >= inside.max() - 0.01, off_centre, np.inf).argmin()
            opens[cut] = True
            waiting += [(first, cut), (cut, stop)]
    segments = words.astype({"word": str}).groupby(np.cumsum(opens))
    table = segments.agg(
        **{key: (key, "first") for key in keys},
        start=("start", "min"),
        end=("end", "max"),
        text=("word", " ".join),
    )
    return table.reset_index(drop=True)
