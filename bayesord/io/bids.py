"""BIDS: names in the file's name, and the rate and columns in a JSON file beside it or above."""

import json
import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bayesord.errors import InputError, listed, require_positive
from bayesord.io.cells import read_tables
from bayesord.io.columns import find_roles
from bayesord.io.layout import Expected
from bayesord.io.naming import Place
from bayesord.io.request import Request
from bayesord.io.tables import table_traces, without_ignored
from bayesord.io.text import opening, read_text
from bayesord.ratings.raw import RawTrace

NAME = re.compile(r"(?:[a-z]+-[^_]+_)+(stim|physio|beh|events)")
SAMPLED = ("stim", "physio")  # These have no header and no times.


def _entities(stem: str) -> dict[str, str]:
    return dict(re.findall(r"([a-z]+)-([^_]+)_", stem))


def _kind(place: Place) -> str:
    found = NAME.fullmatch(place.stem)
    return found[1] if found and {"sub", "task"} <= _entities(place.stem).keys() else ""


def is_sampled(place: Place) -> bool:
    return _kind(place) in SAMPLED


def named(places: dict[Path, Place], notes: list[str]) -> dict[Path, Place]:
    """Fill in what BIDS names say. Beside `_stim` files, a folder's others are not ratings."""
    own = {path: _entities(place.stem) for path, place in places.items() if _kind(place)}
    if any(_kind(places[path]) == "stim" for path in own):
        others = {path for path in own if places[path].searched and _kind(places[path]) != "stim"}
        notes.extend(f"Passed over BIDS files of the kind _{_kind(places[p])}." for p in others)
        places = {path: place for path, place in places.items() if path not in others}
        own = {path: found for path, found in own.items() if path not in others}
    taken = defaultdict(set)
    for found in own.values():
        for key in "ses", "acq", "run":
            taken[found["task"], key, found["sub"], found.get("recording")].add(found.get(key))
    # A session or run divides a recording only if some rater has several.
    divides = {(task, key) for (task, key, *_), values in taken.items() if len(values) > 1}
    for path, found in own.items():
        parts = [f"{key}-{name}" for key, name in found.items() if (found["task"], key) in divides]
        given = {"recording": "/".join([found["task"], *parts]), "rater": found["sub"]}
        place = places[path]
        places[path] = replace(
            place, given=given | dict(place.given), dimension=found.get("recording", "")
        )
    return places


def _sidecar(path: Path, place: Place) -> dict[str, Any]:
    """A JSON file applies to all below it whose names include its own; the nearest wins."""
    entities = _entities(place.stem).items()
    merged: dict[str, Any] = {}
    for folder in reversed(path.absolute().parents[:4]):  # beh, ses-, sub- and the data set
        for other in sorted(folder.glob(f"*{_kind(place)}.json"), key=lambda p: len(p.name)):
            if _entities(other.stem).items() <= entities:
                text = read_text(other)
                with opening(other, "JSON"):
                    merged |= dict(json.loads(text))
    return merged


def read(path: Path, place: Place, request: Request) -> list[RawTrace]:
    about = _sidecar(path, place)
    names, rate = about.get("Columns"), about.get("SamplingFrequency", request.rate)
    start = about.get("StartTime", 0)
    if not isinstance(names, list) or rate is None or not isinstance(start, int | float):
        raise InputError(
            f"{path} needs {place.stem}.json beside it, with SamplingFrequency, StartTime and "
            "Columns."
        )
    require_positive(f"{path}: SamplingFrequency", rate)
    names = [str(name) for name in names]
    table = read_tables(path, Expected(bool, lambda name: False, "", headerless=True), [])[0]
    if table.frame.shape[1] > len(names) or len({*names}) < len(names):
        raise InputError(
            f"{path} has {table.frame.shape[1]} columns, but its JSON file names {listed(names)}."
        )
    frame = table.frame.rename(columns=lambda number: names[int(number) - 1])
    if len(frame) and list(map(str, frame.iloc[0])) == list(
        frame
    ):  # A header, against the standard.
        frame = frame[1:]
    if "time" not in find_roles(names, request.columns):
        frame = frame.assign(time_s=np.round(start + np.arange(len(frame)) / rate, 9))
    table = without_ignored(replace(table, frame=frame, headed=True), request)
    return table_traces(table, place, replace(request, rate=None))
