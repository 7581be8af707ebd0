"""Traces from tiers of labelled intervals, as ELAN and Praat keep them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesord.errors import InputError, listed
from bayesord.io import naming
from bayesord.io.cells import Table
from bayesord.io.layout import NUMBER
from bayesord.io.naming import Heading, Place
from bayesord.io.numbers import rating_values
from bayesord.io.request import NotRatings, Request
from bayesord.ratings.raw import RawTrace
from bayesord.ratings.segments import is_ordered_word, word_key

type Interval = tuple[float, float, str]


class Tier(NamedTuple):
    name: str
    intervals: list[Interval]
    annotator: str = ""
    participant: str = ""  # who was rated


def tier_traces(tiers: list[Tier], media: str, place: Place, request: Request) -> list[RawTrace]:
    """Each tier of numbers or ordered words, named `dimension@rater`, or by either alone."""
    ignored = {name.casefold() for name in request.ignore}
    rated = [t for t in tiers if t.name.casefold() not in ignored and _holds_ratings(t, request)]
    others = [tier.name for tier in tiers if tier not in rated]
    if not rated:
        raise NotRatings(
            f"{place.origin} has no rating tier: none of "
            f"{listed(map(repr, others)) or 'its tiers'} holds intervals labelled with numbers or "
            "ordered words. For words of your own, pass categories= (--categories)."
        )
    request.notes.extend(f"Left out the tier {name!r}: it holds no ratings." for name in others)
    stem = naming.without(place.stem, place.dimension)
    recording = place.given.get("recording") or media or (None if place.given else stem)
    traces = []
    for tier, heading in zip(rated, _headings(rated, place, request), strict=True):
        origin = f"{place.origin}, tier {tier.name!r}"
        frame = pd.DataFrame(tier.intervals, columns=["start", "end", "value"])
        frame = frame[frame["value"].str.strip() != ""]
        start, end = frame["start"].to_numpy(float), frame["end"].to_numpy(float)
        if not np.isfinite([start, end]).all():
            raise InputError(f"{origin} has annotations with no time. Align them in ELAN.")
        rater = place.given.get("rater") or heading.rater or (stem if media else "")
        source, rater, dimension = place.names(recording, rater, heading.dimension)
        values = rating_values(Table(frame.set_axis(frame.index + 1), origin), "value", request)
        trace = RawTrace(source, rater, dimension, start, values, origin, end=end, source=source)
        if tier.participant not in ("", rater):
            trace = replace(trace, recording=f"{source}/{tier.participant}")
        traces.append(replace(trace, shared_clock=True))
    return traces


def _holds_ratings(tier: Tier, request: Request) -> bool:
    labels = [text.strip() for *_, text in tier.intervals]
    labels = [text for text in labels if text and word_key(text) not in request.missing_words]
    rated = sum(
        bool(NUMBER.fullmatch(text.replace("\u2212", "-"))) or is_ordered_word(text, request.words)
        for text in labels
    )
    return 2 * rated > len(labels)


def _headings(tiers: list[Tier], place: Place, request: Request) -> list[Heading]:
    """Who a tier says its annotator and participant are outranks what its name suggests."""
    names = [naming.without(naming.without(t.name, t.participant), t.annotator) for t in tiers]
    unclaimed = [
        name
        for name, tier in zip(names, tiers, strict=True)
        if name and "@" not in name and not tier.annotator and "rater" not in place.given
    ]
    guessed = naming.read_headings(unclaimed, place, request) if unclaimed else {}
    # Tiers "coder A" and "coder B", one for each annotator, are not two dimensions.
    one_each = 1 < len(tiers) == len({*names}) == len({tier.annotator for tier in tiers})
    headings = []
    for name, tier in zip(names, tiers, strict=True):
        dimension, at, rater = name.partition("@")
        word = naming.dimension_in(name, naming.certain_dimensions(request), naming.DIMENSIONS)
        if at:
            headings.append(Heading(rater, dimension))
        elif name in guessed and not tier.annotator:
            headings.append(guessed[name])
        elif one_each or (len(tiers) == 1 and "dimension" in place.given) or name == "default":
            headings.append(Heading(tier.annotator, word))
        else:
            headings.append(
                Heading(tier.annotator, word if word.casefold() in naming.SURE else name)
            )
    return headings
