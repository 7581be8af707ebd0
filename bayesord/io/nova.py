"""NOVA's continuous annotations: an XML header with the scores beside it, or a CSV export."""

import io
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd

from bayesord.errors import InputError, require_positive
from bayesord.io.cells import Table
from bayesord.io.naming import Place, without
from bayesord.io.numbers import numbers
from bayesord.io.request import NotRatings, Request
from bayesord.io.tables import table_traces
from bayesord.io.text import opening, read_bytes, read_text
from bayesord.ratings.raw import RawTrace

CONFIDENCE = "Left out NOVA's confidence column."


def read_annotation(path: Path, place: Place, request: Request) -> list[RawTrace]:
    text = read_text(path)  # NOVA writes in the Windows code page, and does not say so.
    with opening(path, "a NOVA annotation"):
        root = ElementTree.fromstring(text)
    scheme, meta, info = (
        next((e.attrib for e in root.iter(tag)), {}) for tag in ("scheme", "meta", "info")
    )
    if scheme.get("type", "").upper() != "CONTINUOUS":
        raise NotRatings(f"{path} holds no CONTINUOUS scheme.")
    settings = Table(pd.DataFrame([scheme], [1]).reindex(columns=["sr", "min", "max"]), str(path))
    rate, low, high = (float(numbers(settings, key)[0]) for key in settings.frame)
    require_positive(f"{path}: the sample rate", rate)
    require_positive(f"{path}: the scale's width", high - low)
    scores = path.with_name(path.name + "~")
    values = _binary(scores) if info.get("ftype", "").upper() == "BINARY" else _ascii(scores)
    request.notes.append(CONFIDENCE)

    # NOVA keeps a folder for each session, with files named after role, scheme and annotator.
    role, annotator, dimension = meta.get("role", ""), meta.get("annotator", ""), scheme.get("name")
    rest = without(without(without(place.stem, dimension or ""), annotator), role)
    if rest and place.stem.casefold().startswith(f"{rest}.{dimension}".casefold()) and not role:
        role, rest = rest, ""
    recording = "/".join(filter(None, [rest or path.resolve().parent.name, role]))
    stated = {"recording": recording, "rater": annotator, "dimension": dimension}
    names = place.names(**{**stated, **place.given})
    rows = np.arange(1, len(values) + 1)
    return [RawTrace(*names, (rows - 1) / rate, values, str(scores), rows, scale=(low, high))]


def _ascii(path: Path) -> np.ndarray:
    lines = io.StringIO(read_text(path))
    with opening(path, "NOVA's scores"):
        frame = pd.read_csv(
            lines, sep=";", header=None, usecols=[0], dtype=str, skip_blank_lines=False
        )
    frame = frame.set_axis(["score"], axis=1).set_axis(frame.index + 1)
    return numbers(Table(frame, str(path), delimiter=";"), "score")


def _binary(path: Path) -> np.ndarray:
    content = read_bytes(path)
    if len(content) % 8:
        raise InputError(f"{path} is cut short: it does not hold whole pairs of 32-bit numbers.")
    # By way of the shortest decimals, so that 0.1 is what the ASCII form would give.
    return np.frombuffer(content, "<f4")[::2].astype(str).astype(float)


def recognises(table: Table, place: Place) -> bool:
    """NOVA exports `time;score;confidence` from 0 s, with no header."""
    if table.headed or table.delimiter != ";" or table.frame.shape[1] != 3:
        return False
    try:
        time, _, confidence = (numbers(table, name) for name in table.frame)
    except InputError:
        return False
    steps = np.diff(time[~np.isnan(time)])
    even = len(steps) > 0 and steps.min() > 0.6 * steps.max()
    return bool(even and not ((confidence < 0) | (confidence > 1)).any())


def read(table: Table, place: Place, request: Request) -> list[RawTrace]:
    request.notes.append(f"Took {table.name} for NOVA's time, score and confidence. {CONFIDENCE}")
    frame = table.frame.iloc[:, :2].set_axis(["time", "value"], axis=1)
    return table_traces(replace(table, frame=frame, headed=True), place, request)
