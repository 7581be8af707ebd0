"""NOVA's continuous annotations: an XML header, with the scores in a file beside it."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd

from bayesord.errors import InputError, require_positive
from bayesord.io.cells import Table, opening
from bayesord.io.numbers import numbers
from bayesord.io.request import NotRatings, Place, Request
from bayesord.ratings.raw import RawTrace


def read(path: Path, place: Place, request: Request) -> list[RawTrace]:
    with opening(path, "a NOVA annotation"):
        root = ElementTree.parse(path).getroot()
        scheme, meta, info = (
            next((e.attrib for e in root.iter(t)), {}) for t in ("scheme", "meta", "info")
        )
        if scheme.get("type", "").upper() != "CONTINUOUS":
            raise NotRatings(f"{path} holds no CONTINUOUS scheme.")
        if info.get("ftype", "ASCII").upper() != "ASCII":
            raise InputError(f"{path} keeps its scores in binary. Save them from NOVA as ASCII.")
        rate, low, high = (float(scheme[key].replace(",", ".")) for key in ("sr", "min", "max"))
    require_positive(f"{path}: the sample rate", rate)
    require_positive(f"{path}: the scale's width", high - low)
    scores = path.with_name(path.name + "~")
    with opening(scores, "NOVA's scores"):
        frame = pd.read_csv(
            scores, sep=";", header=None, usecols=[0], dtype=str, skip_blank_lines=False
        )
    rows = np.arange(1, len(frame) + 1)
    values = numbers(
        Table(frame.set_axis(["score"], axis=1).set_axis(rows), str(scores), delimiter=";"), "score"
    )
    request.notes.append("Left out NOVA's confidence column.")
    # NOVA keeps a folder for each session, with files named after role, scheme and annotator.
    by_scheme = scheme.get("name", "\0").casefold() in place.stem.casefold()
    recording = path.resolve().parent.name if by_scheme else place.stem
    if by_scheme and meta.get("role"):
        recording += f"/{meta['role']}"
    stated = {
        "recording": recording,
        "rater": meta.get("annotator"),
        "dimension": scheme.get("name"),
    }
    names = place.names(**{**stated, **place.given})
    return [RawTrace(*names, (rows - 1) / rate, values, str(scores), rows, scale=(low, high))]
