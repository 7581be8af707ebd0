"""ELAN and Praat TextGrid files: tiers of labelled intervals."""

from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesord.errors import listed
from bayesord.io.cells import NUMBER, Table, opening
from bayesord.io.numbers import numbers
from bayesord.io.request import NotRatings, Place, Request, split_dimension
from bayesord.ratings.raw import RawTrace
from bayesord.ratings.segments import is_ordered_word

type Interval = tuple[float, float, str]


class Tier(NamedTuple):
    name: str
    intervals: list[Interval]
    annotator: str = ""


def _elan_tiers(path: Path) -> tuple[list[Tier], str]:
    from pympi import Eaf

    with opening(path, "an ELAN file"):
        eaf = Eaf(str(path), suppress_version_warning=True)
        tiers = []
        for name in eaf.get_tier_names():
            # A subdivision of another tier's annotation may have no times of its own.
            timed = [a for a in eaf.get_annotation_data_for_tier(name) if None not in a[:2]]
            intervals = [(start / 1000, end / 1000, text) for start, end, text, *_ in timed]
            tiers.append(
                Tier(name, intervals, eaf.get_parameters_for_tier(name).get("ANNOTATOR") or "")
            )
    media = next((entry.get("MEDIA_URL") or "" for entry in eaf.media_descriptors), "")
    return tiers, PureWindowsPath(media).stem


def _praat_tiers(path: Path) -> list[Tier]:
    from praatio import textgrid

    with opening(path, "a TextGrid"):
        grid = textgrid.openTextgrid(str(path), False, "silence", duplicateNamesMode="rename")
    return [
        Tier(t.name, [tuple(entry) for entry in t.entries if len(entry) == 3]) for t in grid.tiers
    ]


def read(path: Path, place: Place, request: Request) -> list[RawTrace]:
    """Each tier of numbers or ordered words, named `dimension@rater`, or by either alone."""
    tiers, media = _elan_tiers(path) if path.suffix.lower() == ".eaf" else (_praat_tiers(path), "")
    traces, others = [], []
    for tier in tiers:
        frame = pd.DataFrame(tier.intervals, columns=["start", "end", "value"]).dropna()
        frame = frame[frame["value"].astype(str).str.strip() != ""]
        rated = [
            bool(NUMBER.fullmatch(text.strip().replace("\u2212", "-")))
            or is_ordered_word(text, request.words)
            for text in frame["value"]
        ]
        if not rated or np.mean(rated) <= 0.5:
            others.append(tier.name)
            continue
        origin = f"{path}, tier {tier.name!r}"
        dimension, at, rater = tier.name.partition("@")
        if not at and tier.name not in request.dimensions:
            dimension, rater = split_dimension(tier.name)
        recording = (
            place.given.get("recording")
            or media
            or (None if place.given else split_dimension(place.stem)[1])
        )
        rater = place.given.get("rater") or rater or tier.annotator or (place.stem if media else "")
        names = place.names(recording, rater, dimension)
        values = numbers(Table(frame.set_axis(frame.index + 1), origin), "value", words=True)
        start, end = frame["start"].to_numpy(float), frame["end"].to_numpy(float)
        traces.append(RawTrace(*names, start, values, origin, end=end))
    if not traces:
        raise NotRatings(
            f"{path} has no rating tier: none of {listed(map(repr, others)) or 'its tiers'} holds "
            "intervals labelled with numbers or ordered words. For words of your own, pass "
            "categories= (--categories)."
        )
    request.notes.extend(f"Left out the tier {name!r}: it holds no ratings." for name in others)
    return traces
