"""Praat's TextGrids, in the long and the short text form."""

import re
from pathlib import Path

from bayesord.errors import InputError
from bayesord.io.naming import Place
from bayesord.io.request import Request
from bayesord.io.text import read_text
from bayesord.io.tiers import Tier, tier_traces
from bayesord.ratings.raw import RawTrace

# Praat reads quoted texts and free-standing numbers, and takes all else for comments. praatio,
# which writes our TextGrids, drops the sign of a negative time and cannot read 5e-05.
TOKEN = re.compile(r'"((?:[^"]|"")*)"|![^\n]*|(?<![^\s=])([+-]?\d+\.?\d*(?:[eE][+-]?\d+)?)(?!\S)')
ENTRIES = {"IntervalTier": (float, float, str), "TextTier": (float, str)}


def read(path: Path, place: Place, request: Request) -> list[RawTrace]:
    tokens = (
        float(found[2]) if found[2] else found[1].replace('""', '"')
        for found in TOKEN.finditer(read_text(path))
        if found.lastindex
    )

    def take(*kinds: type) -> tuple:
        found = tuple(next(tokens, None) for _ in kinds)
        if not kinds or not all(map(isinstance, found, kinds)):
            raise InputError(
                f"{path} cannot be read as a TextGrid. In Praat, save it as a text file."
            )
        return found

    tiers = []
    for _ in range(int(min(take(str, str, float, float, float)[-1], 1e9))):
        kind, name, _, _, size = take(str, str, float, float, float)
        entries = [take(*ENTRIES.get(kind, ())) for _ in range(int(min(size, 1e9)))]
        tiers.append(Tier(name, entries if kind == "IntervalTier" else []))
    return tier_traces(tiers, "", place, request)
