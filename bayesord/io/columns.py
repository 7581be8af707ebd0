"""What a table's column names mean."""

import re
from collections.abc import Mapping, Sequence

from bayesord.errors import InputError, listed
from bayesord.io.cells import Expected, Row

# For each role, the usual names in order of preference.
ROLES = {
    "recording": "recording clip video file filename stimulus movie song audio media excerpt "
    "conversation interview item",
    "rater": "rater annotator coder observer judge worker listener labeler labeller evaluator "
    "participant subject user",
    "dimension": "dimension attribute dim trait",
    "time": "time videotime centraltime jstime frametime timestamp timestamps times elapsed t",
    "start": "start starttime begin begintime onset tmin from",
    "end": "end endtime stop stoptime offset tmax to",
    "duration": "duration dur length",
    "value": "value rating score data annotation response label level values ratings",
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
COUNTERS = set("index idx id row n no nr number frame sample segment unnamed level".split()) | {""}
COUNTED = set("frame frames sample session trial block order".split())


def words_of(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def unit_of(name: str) -> str | None:
    if name.casefold() == "jstime":
        return "ms"
    return next((UNIT_WORDS[word] for word in words_of(name) if word in UNIT_WORDS), None)


def _core(name: str) -> str:
    """The name without its unit, or a trailing "id", "name" or "number"."""
    words = [word for word in words_of(name) if word not in {*UNIT_WORDS, "in", "hh", "mm", "ss"}]
    if not words and unit_of(name) and len(name) > 3:
        return "time"
    return re.sub(r"(?<=...)(?<!file)(id|name|number|nr)$", "", "".join(words))


def find_roles(header: Sequence[str], named: Mapping[str, str]) -> dict[str, str]:
    """The column for each role: the user's choice, else the most usual name."""
    by_text = {name.strip().casefold(): name for name in header}
    roles = {
        role: by_text[n.strip().casefold()]
        for role, n in named.items()
        if n.strip().casefold() in by_text
    }
    cores = {name: _core(name) for name in header}
    for role, usual in ROLES.items():
        free = [name for name in header if name not in roles.values()]
        matches = (name for alias in usual.split() for name in free if cores[name] == alias)
        if role not in named and (match := next(matches, None)) is not None:
            roles[role] = match
    return roles


def require_named(header: Sequence[str], named: Mapping[str, str], origin: str) -> None:
    for name in named.values():
        if name.strip().casefold() not in (column.casefold() for column in header):
            raise InputError(f"{origin} has no column {name!r}. It has: {listed(header, 16)}.")


def ratings_header(named: Mapping[str, str], split_by: Sequence[str]) -> Expected:
    def is_header(row: Row) -> bool:
        roles = find_roles(row, named)
        timed = "time" in roles or ("start" in roles and bool(roles.keys() & {"end", "duration"}))
        return timed and sum(bool(cell.strip()) for cell in row) > 1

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
