"""ELAN's own files, and its tab-delimited export with no header."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np
import pandas as pd

from bayesord.errors import InputError
from bayesord.io.cells import Table
from bayesord.io.naming import Place
from bayesord.io.numbers import distinct
from bayesord.io.request import Request
from bayesord.io.text import opening, read_bytes
from bayesord.io.tiers import Tier, tier_traces
from bayesord.io.times import read_times
from bayesord.ratings.raw import RawTrace

type Span = tuple[float, float]

UNTIMED = np.nan, np.nan
# The export writes each time in any of these forms, in this order.
FORMS = {"clock": r"\d+:\d\d:\d\d\.\d+", "s": r"\d+\.\d+", "ms": r"\d+", "frames": r"[\d:]{11}"}


def read_eaf(path: Path, place: Place, request: Request) -> list[RawTrace]:
    # pympi, which writes our ELAN files, refuses valid ones and drops unaligned annotations.
    content = read_bytes(path)
    with opening(path, "an ELAN file"):
        root = ElementTree.fromstring(content)
    slots = {}
    for slot in root.iter("TIME_SLOT"):
        if (value := slot.get("TIME_VALUE")) is not None:
            if not re.fullmatch(r"-?\d+(\.\d*)?", value):
                raise InputError(f"{path}: the time {value[:40]!r} is not a number.")
            slots[slot.get("TIME_SLOT_ID", "")] = float(value) / 1000
    spans: dict[str, Span] = {}
    tiers = []
    for tier in _parents_first(root):
        spans |= _aligned(tier, slots) | _referring(tier, spans)
        intervals = [
            (*spans.get(note.get("ANNOTATION_ID", ""), UNTIMED), note.findtext("*") or "")
            for note in tier.iterfind("ANNOTATION/*")
        ]
        about = (tier.get(key, "").strip() for key in ("ANNOTATOR", "PARTICIPANT"))
        tiers.append(Tier(tier.get("TIER_ID", ""), intervals, *about))
    media = next((entry.get("MEDIA_URL", "") for entry in root.iter("MEDIA_DESCRIPTOR")), "")
    return tier_traces(tiers, PureWindowsPath(unquote(media)).stem, place, request)


def _parents_first(root: Element) -> list[Element]:
    parents = {tier.get("TIER_ID"): tier.get("PARENT_REF") for tier in root.iter("TIER")}

    def depth(tier: Element) -> int:
        above: list[str | None] = [tier.get("TIER_ID")]
        while (parent := parents.get(above[-1])) and parent not in above:
            above.append(parent)
        return len(above)

    return sorted(root.iter("TIER"), key=depth)


def _aligned(tier: Element, slots: dict[str, float]) -> dict[str, Span]:
    """Slots with no time are spread evenly between the timed ones around them, in `slots`."""
    ends = {
        note.get("ANNOTATION_ID", ""): (
            note.get("TIME_SLOT_REF1", ""),
            note.get("TIME_SLOT_REF2", ""),
        )
        for note in tier.iter("ALIGNABLE_ANNOTATION")
    }
    following = dict(ends.values())
    for first in [slot for slot in following if slot in slots]:
        chain = [first, following.pop(first)]
        while chain[-1] not in slots and chain[-1] in following:
            chain.append(following.pop(chain[-1]))
        if len(chain) > 2 and chain[-1] in slots:
            slots |= zip(
                chain, np.linspace(slots[first], slots[chain[-1]], len(chain)), strict=True
            )
    return {key: (slots.get(a, np.nan), slots.get(b, np.nan)) for key, (a, b) in ends.items()}


def _referring(tier: Element, known: dict[str, Span]) -> dict[str, Span]:
    """Annotations that refer to one parent share its span evenly, each after its predecessor."""
    siblings = defaultdict(list)
    for note in tier.iter("REF_ANNOTATION"):
        siblings[note.get("ANNOTATION_REF", "")].append(note)
    spans = {}
    for parent, notes in siblings.items():
        after = {n.get("PREVIOUS_ANNOTATION", ""): n.get("ANNOTATION_ID", "") for n in notes}
        edges, key = np.linspace(*known.get(parent, UNTIMED), len(notes) + 1), ""
        for at, note in enumerate(notes):
            key = after.get(key, "") if len(after) == len(notes) else note.get("ANNOTATION_ID", "")
            spans[key] = edges[at], edges[at + 1]
    return spans


def _texts(table: Table) -> pd.DataFrame:
    frame = table.frame.dropna(how="all")
    coded = {name: distinct(cells) for name, cells in frame.items()}
    return pd.DataFrame({n: np.array(t, object)[c] for n, (c, t) in coded.items()}, frame.index)


def _form(cells: pd.Series) -> str:
    if cells.dtype.kind in "iuf":
        return "s" if cells.dtype.kind == "f" and cells.notna().all() else "ms"
    text = str(cells.iloc[0]).strip()
    return next((form for form, pattern in FORMS.items() if re.fullmatch(pattern, text)), "")


def recognises(table: Table, place: Place) -> bool:
    """A tier, perhaps a participant, the times, and the annotation."""
    if table.headed or table.delimiter != "\t" or not len(table.frame):
        return False
    forms = [_form(cells) for _, cells in table.frame.items()]
    return len(forms) >= 4 and not forms[0] and all(forms[1:3] if forms[1] else forms[2:4])


def read(table: Table, place: Place, request: Request) -> list[RawTrace]:
    texts = _texts(table)
    forms = {name: _form(cells) for name, cells in table.frame.items()}
    files = [name for name in texts if texts[name].str.casefold().str.endswith(".eaf").all()]
    *before, label = (name for name in texts if name not in files)
    timing = [name for name in before if forms[name]]
    about = [texts[name] for name in before if not forms[name]]
    again = [name for name in timing[1:] if forms[name] == forms[timing[0]]]
    if not again:
        raise InputError(f"{table.origin} lacks end times. Export begin and end times from ELAN.")
    timed = replace(table, frame=table.frame.loc[texts.index])
    start, end = (read_times(timed, name, request) for name in (timing[0], again[0]))
    fractions = (np.r_[start.values, end.values] % 1 > 0).any()
    unit = 1000 if start.kind == "bare" and forms[timing[0]] == "ms" and not fractions else 1
    rows = pd.DataFrame(
        {"start": start.values / unit, "end": end.values / unit, "label": texts[label]}
    )
    traces = []
    for file, own in rows.groupby(texts[files[0]] if files else np.full(len(rows), ""), sort=False):
        tiers = [
            Tier(name, list(members.itertuples(False, None)), participant="".join(who[:1]))
            for (name, *who), members in own.groupby([c[own.index] for c in about], sort=False)
        ]
        stem = PureWindowsPath(str(file)).stem or place.stem
        traces += tier_traces(tiers, "", replace(place, stem=stem), request)
    return traces
