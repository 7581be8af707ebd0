"""What a table's column names mean."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

from bayesord.errors import InputError, listed
from bayesord.io.layout import Expected, Row

# For each role, the usual names in order of preference.
ROLES = {
    "recording": "recording clip video file filename stimulus movie song audio media excerpt "
    "conversation interview item",
    "rater": "rater annotator coder observer judge worker listener labeler labeller evaluator "
    "participant subject user",
    "dimension": "dimension attribute dim trait",
    "time": "time videotime frametime timestamp timestamps times elapsed t "
    "timecode datetime frame sample",
    "start": "start starttime begin begintime onset tmin from",
    "end": "end endtime stop stoptime offset tmax to",
    "duration": "duration dur length",
    "value": "value rating score data annotation response label level values ratings",
}
RANKS = {
    name: (role, rank) for role, usual in ROLES.items() for rank, name in enumerate(usual.split())
}
SECONDS_IN = {"s": 1.0, "ms": 0.001, "min": 60.0}
UNIT_WORDS = {
    **dict.fromkeys("s sec secs second seconds".split(), "s"),
    **dict.fromkeys("ms msec millis millisecond milliseconds".split(), "ms"),
    **dict.fromkeys("min mins minute minutes".split(), "min"),
}
SUMMARIES = set(
    "mean avg average median mode gold goldstandard ewe consensus std sd stdev var variance sum "
    "total count confidence".split()
)
# Whole names, since "Total Recall" is a recording. SD is not here, since it may be initials.
MEANS = set("mean average avg median consensus goldstandard ewe total grandtotal".split())
SPREADS = set("sum totals subtotal std stdev stddev standarddeviation variance".split())
COUNTERS = set("index idx id row n no nr number frame sample segment unnamed level".split()) | {""}
COUNTED = set("frame frames sample session trial block order".split())
FRAME_WORDS = {"frame", "frames", "sample", "samples"}
NUMBERING = {"id", "idx", "index", "n", "no", "nr", "num", "number"}
TIME_WORDS = {"time", "timestamp", "start", "begin", "end", "onset", "offset", "duration"}


def words_of(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def is_summary(name: str) -> bool:
    return "".join(words_of(name)) in MEANS | SPREADS


def unit_of(name: str) -> str | None:
    """A key of SECONDS_IN, or "frames"."""
    words = words_of(name)
    if "ss" in words:  # As in ELAN's "ss.msec": seconds, with their fraction.
        return "s"
    counted = "frames" if FRAME_WORDS & {*words} and "time" not in "".join(words) else None
    return next((UNIT_WORDS[word] for word in words if word in UNIT_WORDS), counted)


@lru_cache(maxsize=4096)
def _core(name: str) -> str:
    """The name without its unit, or a trailing "id", "name" or "number"."""
    words = [word for word in words_of(name) if word not in {*UNIT_WORDS, "in", "hh", "mm", "ss"}]
    if not words and unit_of(name) and (len(name) > 3 or name.casefold() == "sec"):
        return "time"
    if unit_of(name) == "frames":
        return "".join(word for word in words if word not in FRAME_WORDS | NUMBERING) or "frame"
    return re.sub(r"(?<=...)(?<!file)(id|name|number|nr)$", "", "".join(words))


def find_roles(header: Sequence[str], named: Mapping[str, str]) -> dict[str, str]:
    """The column for each role: the user's choice, else the most usual name."""
    by_text = {name.strip().casefold(): name for name in header}
    roles = {
        role: by_text[n.strip().casefold()]
        for role, n in named.items()
        if n.strip().casefold() in by_text
    }
    usual = [name for name in header if _core(name) in RANKS and name not in roles.values()]
    for name in sorted(usual, key=lambda name: (unit_of(name) == "frames", RANKS[_core(name)][1])):
        if (role := RANKS[_core(name)][0]) not in named:
            roles.setdefault(role, name)
    return roles


def require_named(header: Sequence[str], named: Mapping[str, str], origin: str) -> None:
    for name in named.values():
        if name.strip().casefold() not in (column.casefold() for column in header):
            raise InputError(f"{origin} has no column {name!r}. It has: {listed(header, 16)}.")


def is_timed(roles: Mapping[str, str]) -> bool:
    return "time" in roles or ("start" in roles and bool(roles.keys() & {"end", "duration"}))


def ratings_header(named: Mapping[str, str], split_by: Sequence[str]) -> Expected:
    def is_header(row: Row) -> bool:
        roles = find_roles(row, named)
        return is_timed(roles) and sum(bool(cell.strip()) for cell in row) > 1

    def is_text(name: str) -> bool:
        return name in split_by or bool(
            find_roles([name], named).keys() & {"recording", "rater", "dimension"}
        )

    wanted = (
        f"the column {named['time']!r}."
        if "time" in named
        else (
            "a time column, or start and end columns. If it has another name, pass "
            "columns={'time': NAME} (--column time=NAME)."
        )
    )
    return Expected(is_header, is_text, wanted)
