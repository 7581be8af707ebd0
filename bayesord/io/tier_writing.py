"""Runs of labels written as ELAN and Praat TextGrid tiers."""

import re
from pathlib import Path

import pandas as pd

from bayesord.io.tiers import Tier

# XML 1.0 cannot hold most of these, not even escaped, and the rest break a name across lines.
CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
NOT_IN_FILE_NAMES = re.compile(rf'{CONTROL.pattern}|[/\\:*?"<>|]|^\.')
LONGEST_STEM = 60  # Characters of up to 4 bytes, and a suffix, within the usual 255 bytes.


def _printable(name: object) -> str:
    """Control characters are spelt out, so that names that differ in one stay apart."""
    return CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), str(name))


def _write_elan(tiers: list[Tier], path: Path) -> None:
    from pympi import Eaf

    eaf = Eaf(author="bayesord")
    eaf.remove_tier("default")
    for tier in tiers:
        eaf.add_tier(tier.name)
        for start, end, label in tier.intervals:
            if round(end * 1000) > max(round(start * 1000), 0):
                eaf.add_annotation(tier.name, max(round(start * 1000), 0), round(end * 1000), label)
    eaf.to_file(str(path))


def _write_praat(tiers: list[Tier], path: Path) -> None:
    from praatio import textgrid

    start = min(0, *(tier.intervals[0][0] for tier in tiers))
    end = max(tier.intervals[-1][1] for tier in tiers)
    grid = textgrid.Textgrid(start, end)
    for tier in tiers:
        grid.addTier(textgrid.IntervalTier(tier.name, tier.intervals, start, end))
    grid.save(str(path), "long_textgrid", includeBlankSpaces=True)


def write(runs: pd.DataFrame, folder: Path, suffix: str) -> None:
    """A file for each recording in `runs`, with a `dimension@rater` tier for each trace."""
    folder.mkdir(exist_ok=True)
    runs = runs.assign(label=runs["label"].astype("category").map(_printable))
    taken: set[str] = set()
    for recording, rows in runs.groupby("recording", observed=True):
        stem = safe = NOT_IN_FILE_NAMES.sub("_", str(recording))[:LONGEST_STEM]
        while stem.casefold() in taken:
            stem = f"{safe}_{len(taken)}" if stem == safe else stem + "_"
        taken.add(stem.casefold())
        tiers = [
            Tier(
                _printable(f"{dimension}@{rater}"),
                list(own[["start", "end", "label"]].itertuples(False, None)),
            )
            for (dimension, rater), own in rows.groupby(
                ["dimension", "rater"], observed=True, sort=False
            )
        ]
        (_write_elan if suffix == ".eaf" else _write_praat)(tiers, folder / f"{stem}{suffix}")
