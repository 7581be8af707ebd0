"""A Fit as a DataTree and as one netCDF file, and its labels as files."""

from __future__ import annotations

import json
import os
import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesord.errors import InputError, require_choice
from bayesord.io import tier_writing
from bayesord.io.cells import opening
from bayesord.io.writing import staged, write_pieces
from bayesord.ratings import Ratings
from bayesord.results import tables, targets

if TYPE_CHECKING:
    from bayesord.results.fit import Fit

FORMAT = 1
TRACE_COLUMNS = ["recording", "rater", "dimension", "source", "start", "length"]
DESCRIPTION = (
    "step",
    "scales",
    "categories",
    "neutral",
    "relative",
    "unrated",
    "notes",
    "history",
    "stated",
)
SUFFIXES = {"csv": ".csv", "parquet": ".parquet", "eaf": ".eaf", "textgrid": ".TextGrid"}
PIECE = 200_000  # Frames made into a table at a time.


def to_tree(fit: Fit) -> xr.DataTree:
    ratings = fit.ratings
    frames: dict[str, tuple] = {
        name: ("trace", ratings.traces[name].to_numpy()) for name in TRACE_COLUMNS
    }
    frames["value"] = "frame", ratings.values
    if ratings.spans is not None:
        frames["span"] = ("frame", "edge"), ratings.spans
    labels = {"label": ("frame", fit.state), "probability": (("frame", "state"), fit.probabilities)}
    header = {
        "format": FORMAT,
        "method": fit.method,
        "names": fit.names,
        "settings": fit.settings,
        "ratings": {name: getattr(ratings, name) for name in DESCRIPTION},
    }
    root = xr.Dataset(attrs={"bayesord": json.dumps(header, default=lambda number: number.item())})
    groups = {"/": root, "ratings": xr.Dataset(frames), "labels": xr.Dataset(labels)}
    return xr.DataTree.from_dict(groups | fit.parts)


def save(fit: Fit, path: str | os.PathLike[str]) -> None:
    path = Path(path)
    with staged(path.parent, fit.ratings.files) as folder:
        fit.tree.to_netcdf(folder / path.name, engine="h5netcdf")


def read(path: str | os.PathLike[str]) -> tuple[Any, ...]:
    """The fields of a Fit."""
    path = Path(path, "fit.nc") if Path(path).is_dir() else path
    if not Path(path).is_file():
        raise InputError(f"{path}: no such file. A saved fit is a file such as fit.nc.")
    with opening(path, "a saved fit"), xr.open_datatree(path, engine="h5netcdf") as tree:
        if "bayesord" not in tree.attrs:
            raise InputError(f"{path} is a netCDF file, but not a fit saved by bayesord.")
        header = json.loads(tree.attrs["bayesord"])
        if header["format"] > FORMAT:
            raise InputError(
                f"{path} has format {header['format']}, from a later bayesord. Upgrade to open it."
            )
        parts = {
            name: node.to_dataset().load().drop_encoding() for name, node in tree.children.items()
        }
        frames, labels, about = parts.pop("ratings"), parts.pop("labels"), header["ratings"]
        ratings = Ratings(
            pd.DataFrame({name: frames[name].to_numpy() for name in TRACE_COLUMNS}),
            frames["value"].to_numpy(),
            about["step"],
            {name: (low, high) for name, (low, high) in about["scales"].items()},
            frames["span"].to_numpy() if "span" in frames else None,
            about["categories"],
            about["neutral"],
            about["relative"],
            tuple(map(tuple, about["unrated"])),
            tuple(about["notes"]),
            tuple(about["history"]),
            tuple(about["stated"]),
        )
        state, probabilities = labels["label"].to_numpy(), labels["probability"].to_numpy()
        return (
            header["method"],
            ratings,
            header["names"],
            header["settings"],
            parts,
            state,
            probabilities,
        )


def write_labels(fit: Fit, path: str | os.PathLike[str], consensus: bool) -> None:
    path = Path(path)
    require_choice("label format", kind := path.suffix.lower().lstrip("."), SUFFIXES)
    with staged(path.parent, fit.ratings.files) as folder:
        if kind in ("eaf", "textgrid"):
            runs = fit.runs(consensus)
            tier_writing.write(
                runs.assign(rater="consensus") if consensus else runs,
                folder / path.stem,
                SUFFIXES[kind],
            )
            if len(fit.ratings.recordings) == 1:
                shutil.move(next((folder / path.stem).iterdir()), folder / path.name)
        elif consensus:
            panels = list(fit.ratings.panels())
            sizes = np.cumsum([panel.frame.size for panel in panels])
            batches = np.split(
                np.arange(len(panels)), np.flatnonzero(np.diff(sizes // (2 * PIECE))) + 1
            )
            write_pieces(
                lambda rows: targets.consensus(fit, [panels[r] for r in rows]),
                batches,
                folder / path.name,
            )
        else:
            starts = range(0, len(fit.state), PIECE)
            write_pieces(
                lambda at: tables.labels(fit, slice(at, at + PIECE)), starts, folder / path.name
            )
