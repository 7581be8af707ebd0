"""MSP-Conversation's traces and turn times, and MSP-Podcast's categories."""

import json
import os
import re
from dataclasses import replace
from pathlib import Path

import pandas as pd

from bayesord.errors import InputError
from bayesord.io.cells import Table
from bayesord.io.naming import Place
from bayesord.io.request import Request
from bayesord.io.tables import table_traces
from bayesord.io.text import opening
from bayesord.ratings.raw import RawTrace

CLASSES = {
    "A": "angry", "S": "sad", "H": "happy", "N": "neutral", "U": "surprise", "F": "fear",
    "D": "disgust", "C": "contempt", "O": "other",
}  # fmt: skip
ANNOTATION = re.compile(r"(MSP-Conversation_\d+_\d+)_(\w+)")
SLACK = 0.05  # Seconds by which a turn may overhang its part.


def recognises(table: Table, place: Place) -> bool:
    return bool(ANNOTATION.fullmatch(place.stem)) or "central_time" in map(
        str.casefold, table.frame
    )


def read(table: Table, place: Place, request: Request) -> list[RawTrace]:
    """One worker's annotation, or all workers' traces in overlapping windows."""
    if not (name := ANNOTATION.fullmatch(place.stem)):
        columns = {"time": "Central_Time", **request.columns}
        return table_traces(table, place, replace(request, columns=columns))
    if table.frame.shape[1] < 2:
        raise InputError(f"{table.origin} needs rows of seconds and a value.")
    request.notes.extend(f"Left out the column {other!r}." for other in table.frame.columns[2:])
    frame = table.frame.iloc[:, :2].set_axis(["seconds", "value"], axis=1)
    place = replace(place, given={"recording": name[1], "rater": name[2], **place.given})
    traces = table_traces(replace(table, frame=frame, headed=True, overflow=()), place, request)
    return [replace(trace, scale=(-100.0, 100.0), shared_clock=True) for trace in traces]


def read_msp_turns(folder: str | os.PathLike[str]) -> pd.DataFrame:
    """`turn, recording, start, end` from a Time_Labels folder, timed from the start of each part.

    A turn that straddles two parts has no one trace, and is left out.
    """
    path = Path(folder, "segments.json")
    with opening(path, "MSP-Conversation's turn times"):
        table = pd.DataFrame.from_dict(json.loads(path.read_bytes()), orient="index")
        start, end = table[["Start_Time", "End_Time"]].to_numpy(float).T
    turns = pd.DataFrame({"turn": table.index.str.removesuffix(".wav"), "start": start, "end": end})
    if "Conversation_Part" in table:
        turns["recording"] = table["Conversation_Part"].to_numpy()
    elif "Conversation" in table:
        turns["conversation"] = table["Conversation"].to_numpy()
    else:
        raise InputError(f"{path} gives its turns no Conversation or Conversation_Part.")
    if "conversation" in turns:
        whole = _spans(Path(folder, "conversations.txt"))
        parts = _spans(Path(folder, "conversation_parts.txt"))
        parts["conversation"] = parts.index.str.replace(r"_\d+$", "", regex=True)
        origin = whole["opens"].reindex(parts["conversation"]).to_numpy()
        parts[["opens", "closes"]] -= origin[:, None]
        turns = turns.merge(parts.reset_index(), on="conversation")
        turns = turns[
            (turns["start"] >= turns["opens"] - SLACK) & (turns["end"] <= turns["closes"] + SLACK)
        ]
        turns = turns.assign(
            start=turns["start"] - turns["opens"], end=turns["end"] - turns["opens"]
        )
    turns = turns[["turn", "recording", "start", "end"]].drop_duplicates("turn")
    return turns.sort_values(["recording", "start"], ignore_index=True)


def _spans(path: Path) -> pd.DataFrame:
    with opening(path, "name;start;end"):
        names = ["recording", "opens", "closes"]
        return pd.read_csv(path, sep=";", names=names, index_col=0).astype(float)


def read_msp_categories(path: str | os.PathLike[str]) -> pd.DataFrame:
    """`turn, category, agreement` from MSP-Podcast's labels_detailed.csv or labels_consensus.csv.

    `agreement` is the share of votes for the category; a consensus file does not give it.
    """
    with opening(path, "MSP-Podcast's labels"):
        table = pd.read_csv(path, dtype=str, keep_default_na=False)
    columns = [name for name in ("EmoClass_Major", "EmoDetail", "EmoClass") if name in table]
    if "FileName" not in table or not columns:
        raise InputError(f"{path} needs FileName and one of EmoClass_Major, EmoDetail or EmoClass.")
    cells = table[columns[0]]
    if columns[0] == "EmoDetail":
        cells = cells.map(lambda cell: re.findall(r"WORKER\w*;([^;]*);", cell)).explode().dropna()
    category = (
        cells.str.strip()
        .replace(CLASSES)
        .str.casefold()
        .str.replace(r"^other.*", "other", regex=True)
    )
    votes = pd.DataFrame(
        {"turn": table["FileName"].str.removesuffix(".wav")[cells.index], "category": category}
    )
    if columns[0] == "EmoClass":
        return votes[votes["category"] != "x"].assign(agreement=float("nan")).reset_index(drop=True)
    shares = votes.groupby("turn")["category"].value_counts(normalize=True)
    return shares.rename("agreement").reset_index().drop_duplicates("turn", ignore_index=True)
