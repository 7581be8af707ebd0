"""Who rated what, as far as the names of files, folders, columns and tiers tell.

What the user or the file states comes first. Words are the last resort, and count for as
little as they are ambiguous: "arousal" is always a dimension, but "fear" may be a clip.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from bayesord.errors import InputError, listed
from bayesord.io.request import Request

SURE = frozenset("arousal valence dominance activation".split())
LIKELY = frozenset(
    "power intensity expectation liking engagement pleasure tension satisfaction trustworthiness "
    "stress".split()
)
EMOTIONS = frozenset("joy happiness anger fear sadness disgust surprise amusement".split())
UNNAMED = "recording"  # What a recording is called when nothing names it.
DIMENSIONS = SURE | LIKELY | EMOTIONS
SEPARATORS = "_-. /@:"


class Heading(NamedTuple):
    """What the name of a column or tier says."""

    rater: str | None = None
    dimension: str | None = None


@dataclass(frozen=True)
class Place:
    """Where a table came from."""

    origin: str  # for messages
    stem: str = ""
    given: Mapping[str, str] = field(default_factory=dict)  # by a path pattern
    dimension: str = ""  # guessed from the folder or the stem
    alone: bool = True  # no other file is being read
    sheet: bool = False  # the stem is a sheet's name
    searched: bool = False  # found in a folder rather than named
    whole_stem: bool = False  # the stem recurs under other dimensions, so it names none

    def names(
        self, recording: str | None = None, rater: str | None = None, dimension: str | None = None
    ) -> tuple[str, str, str]:
        """A trace's names. The path supplies those that the file lacks."""
        recording = recording or self.given.get("recording")
        rater = rater or self.given.get("rater")
        dimension = dimension or self.given.get("dimension") or self.dimension or "rating"
        folded, stem = dimension.casefold(), self.stem
        named = folded if folded in DIMENSIONS else dimension
        if recording and rater:
            return recording, rater, named
        if not self.whole_stem and folded == self.dimension.casefold():
            stem = without(stem, dimension)
        if self.given.keys() & {"recording", "rater"}:
            stem = stem if self.sheet else ""
        elif not (recording or rater or self.alone):
            advice = (
                "Say which the file's name is, with the pattern '{recording}.xlsx' or "
                "'{rater}.xlsx'; the sheets' names are then the other."
                if self.sheet
                else "Say where they are in the path, with a pattern such as "
                "'folder/{recording}_{rater}.csv'."
            )
            raise InputError(f"{self.origin} names neither its recording nor its rater. {advice}")
        if not recording:
            recording, stem = stem or UNNAMED, ""
        return recording, rater or stem or "rater", named


@lru_cache
def without(name: str, part: str) -> str:
    """The name less `part`, where that stands in it as whole words."""
    if not part:
        return name
    opens = r"(?<!\d)" if part[0].isdigit() else r"(?<![^\W\d_])"
    closes = r"(?!\d)" if part[-1].isdigit() else r"(?![^\W\d_])"
    if not (found := re.search(opens + re.escape(part) + closes, name, re.IGNORECASE)):
        return name
    return (name[: found.start()].rstrip(SEPARATORS) + name[found.end() :]).strip(SEPARATORS)


def dimension_in(name: str, *choices: Collection[str]) -> str:
    """The word of `name` that is in the earliest of these sets, or ""."""
    words = re.findall(r"[^\W\d_]+", name)
    return next((word for among in choices for word in words if word.casefold() in among), "")


def certain_dimensions(request: Request) -> frozenset[str]:
    return SURE | {name.casefold() for name in request.dimensions}


def path_dimensions(paths: Sequence[tuple[str, str]], request: Request) -> list[str]:
    """For each (folder, stem), the dimension that it names, or ""."""
    certain = certain_dimensions(request)
    in_stem = [dimension_in(stem, certain, LIKELY) for _, stem in paths]
    rests = [without(stem, word) for (_, stem), word in zip(paths, in_stem, strict=True)]
    words_beside, folders_with = defaultdict(set), defaultdict(set)
    for (folder, stem), word, rest in zip(paths, in_stem, rests, strict=True):
        words_beside[rest].add(word.casefold())
        folders_with[stem].add(folder)
    all_alike = len(paths) > 1 and len({word.casefold() for word in in_stem}) == 1
    found = []
    for (folder, stem), word, rest in zip(paths, in_stem, rests, strict=True):
        # A doubtful word is a dimension where it alone tells two files apart.
        tells_apart = folder.casefold() in EMOTIONS and len(folders_with[stem]) > 1
        if folder.casefold() in certain | LIKELY or tells_apart:
            word = folder
        elif word.casefold() not in certain and rest and not all_alike:
            word = word if len(words_beside[rest] - {""}) > 1 and not rest.isdigit() else ""
        found.append(word)
    return found


def read_headings(names: Sequence[str], place: Place, request: Request) -> dict[str, Heading]:
    """Whether columns or tiers are named for raters, dimensions or both, when nothing else says."""
    certain = certain_dimensions(request)
    stated = place.given.get("dimension") or place.dimension
    usual = certain if stated else certain | LIKELY
    emotions = [] if stated else [name for name in names if name.casefold() in EMOTIONS]
    if any(name.casefold() in usual for name in names) or len(emotions) >= min(2, len(names)):
        return {name: Heading(dimension=name) for name in names}
    if emotions:
        request.notes.append(
            f"Took {listed(names)} for raters. If they are dimensions, list them in dimensions= "
            "(--dimensions)."
        )
    if not stated and len(names) > 1 and all(dimension_in(name, DIMENSIONS) for name in names):
        usual = certain | DIMENSIONS
    words = {name: dimension_in(name, certain, usual) for name in names}
    raters = [without(name, word) for name, word in words.items() if word]
    headings = {}
    for name, word in words.items():
        # Beside "Arousal - Rater 1", "Warmth - Rater 1" is that rater's too.
        rests = (without(name, rater) for rater in raters)
        word = word or next((rest for rest in rests if rest != name), "")
        headings[name] = Heading(without(name, word) or None, word or None)
    return headings
