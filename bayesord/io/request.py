"""What the user asked of the readers, and what a file's path says."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from bayesord.errors import InputError

DIMENSIONS = frozenset(
    "arousal valence dominance activation power intensity expectation liking engagement "
    "pleasure tension satisfaction trustworthiness joy "
    "happiness anger fear sadness disgust surprise amusement stress".split()
)


class NotRatings(InputError):
    """A file of some other kind, which is passed over when it was found in a folder."""


@dataclass(frozen=True)
class Request:
    columns: Mapping[str, str] = field(default_factory=dict)  # role: the user's column
    time_unit: str | None = None
    split_by: Sequence[str] = ()
    dimensions: Sequence[str] = ()
    words: frozenset[str] = frozenset()  # declared categories, as word keys
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Place:
    """Where a table came from."""

    origin: str  # for messages
    stem: str = ""
    given: Mapping[str, str] = field(default_factory=dict)  # by a path pattern
    folder: str = ""  # the dimension, if the folder names one
    alone: bool = True  # no other file is being read
    sheet: bool = False  # the stem is a sheet's name
    searched: bool = False  # found in a folder rather than named

    def names(
        self, recording: str | None = None, rater: str | None = None, dimension: str | None = None
    ) -> tuple[str, str, str]:
        """A trace's names. The path supplies those that the file lacks."""
        in_stem, stem = split_dimension(self.stem)
        recording = recording or self.given.get("recording")
        rater = rater or self.given.get("rater")
        dimension = dimension or self.given.get("dimension") or in_stem or self.folder or "rating"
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
            recording, stem = stem or "recording", ""
        known = dimension.casefold() in DIMENSIONS
        return recording, rater or stem or "rater", dimension.casefold() if known else dimension


@lru_cache
def split_dimension(name: str) -> tuple[str, str]:
    """A usual dimension that stands as a word in `name`, and the rest of the name."""
    for word in re.finditer(r"[^\W\d_]+", name):
        if word[0].casefold() in DIMENSIONS:
            rest = name[: word.start()].rstrip("_-. /") + name[word.end() :]
            return word[0].casefold(), rest.strip("_-. /")
    return "", name
