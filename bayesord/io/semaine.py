"""SEMAINE's traces, whose file names hold the rater, session and dimension."""

import re
from dataclasses import replace
from pathlib import Path

from bayesord.io.naming import Place

NAME = re.compile(r"R(\d+)S(\d+)T([A-Z])C([A-Z][a-z]?)D([A-Za-z]+)(\d*)")
DIMENSIONS = {"A": "arousal", "V": "valence", "P": "power", "E": "expectation", "I": "intensity"}


def named(places: dict[Path, Place], notes: list[str]) -> dict[Path, Place]:
    """Fill in what SEMAINE's names say, and keep only a rater's last attempt."""
    kept: dict[object, tuple[int, Path, Place]] = {}
    for path, place in places.items():
        if not (match := NAME.fullmatch(place.stem)):
            kept[path] = 0, path, place
            continue
        rater, session, target, character, dimension, attempt = match.groups()
        given = {
            "recording": f"S{session}T{target}C{character}",
            "rater": f"R{rater}",
            "dimension": DIMENSIONS.get(dimension, dimension),
            **place.given,
        }
        key = tuple(given.values())
        attempts = [(int(attempt or 0), path, replace(place, given=given))]
        if key in kept:
            attempts = sorted([kept[key], *attempts], key=lambda entry: entry[0])
            notes.append(f"Passed over {attempts[0][1].name}: there is a later attempt.")
        kept[key] = attempts[-1]
    return {path: place for _, path, place in kept.values()}
