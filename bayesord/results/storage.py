"""A fit as a DataTree, and as one netCDF file with a JSON header."""

import json
import os
from collections.abc import Callable
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from bayesord import dims
from bayesord.consensus import saving
from bayesord.errors import InputError
from bayesord.fitted.custom import CustomPosterior
from bayesord.fitted.em import EMModel
from bayesord.fitted.hierarchical import HierarchicalPosterior
from bayesord.fitted.labelling import Labelling
from bayesord.fitted.model import Datasets, FittedModel
from bayesord.fitted.paper import PaperModel
from bayesord.io.cells import opening
from bayesord.io.writing import staged, write_netcdf
from bayesord.ratings import Ratings
from bayesord.ratings.steps import Step
from bayesord.results.labelled import Labelled
from bayesord.results.migration import Header, from_format_1
from bayesord.results.training import Training

FORMAT = 2
MODELS: dict[str, type[FittedModel]] = {
    model.kind: model for model in (EMModel, PaperModel, HierarchicalPosterior, CustomPosterior)
}
TRACE_COLUMNS = ["recording", "rater", "dimension", "source", "start", "length"]
NOT_IN_HEADER = ("traces", "values", "spans", "files")  # Of Ratings; its other fields are JSON.
# JSON has no tuples. These restore the fields of Ratings and Training that hold them.
RESTORE: dict[str, Callable[[Any], Any]] = {
    "scales": lambda scales: {name: tuple(ends) for name, ends in scales.items()},
    "unrated": lambda traces: tuple(map(tuple, traces)),
    "preparation": lambda steps: tuple(Step(*step) for step in steps),
    "notes": tuple,
    "history": tuple,
    "stated": tuple,
}


def _as_json(record: Ratings | Training) -> Header:
    names = (field.name for field in fields(record) if field.name not in NOT_IN_HEADER)
    return {name: getattr(record, name) for name in names}


def _from_json(saved: Header) -> dict[str, Any]:
    return {name: RESTORE[name](item) if name in RESTORE else item for name, item in saved.items()}


def to_tree(fit: Labelled) -> xr.DataTree:
    datasets = fit.fitted.to_datasets()
    header = {
        "format": FORMAT,
        "model": fit.fitted.kind,
        "settings": fit.fitted.settings(),
        "versions": fit.versions,
        "training": _as_json(fit.training),
    }
    if (labelling := fit.labelling) is not None:
        header["ratings"] = _as_json(labelling.ratings)
        header["labels"] = {"rule": labelling.rule, "predicted": labelling.predicted}
        datasets = _labelling_datasets(labelling) | datasets
    datasets |= saving.to_datasets(fit.consensus_models, fit.tracks if fit.has_ratings else {})
    root = xr.Dataset(attrs={"bayesord": json.dumps(header, default=lambda number: number.item())})
    return xr.DataTree.from_dict({"/": root} | datasets)


def _labelling_datasets(labelling: Labelling) -> Datasets:
    ratings = labelling.ratings
    frames: dict[str, tuple] = {
        name: (dims.TRACE, ratings.traces[name].to_numpy()) for name in TRACE_COLUMNS
    }
    frames["value"] = dims.FRAME, ratings.values
    if ratings.spans is not None:
        frames["span"] = (dims.FRAME, "edge"), ratings.spans
    labels = {
        "label": (dims.FRAME, labelling.state),
        "probability": ((dims.FRAME, dims.STATE), labelling.probabilities),
        "sharpening": (dims.TRACE, labelling.sharpening),
    }
    return {"ratings": xr.Dataset(frames), "labels": xr.Dataset(labels)}


def _labelling(header: Header, datasets: Datasets, training: Training) -> Labelling:
    frames, labels = datasets["ratings"], datasets["labels"]
    ratings = Ratings(
        traces=pd.DataFrame({name: frames[name].to_numpy() for name in TRACE_COLUMNS}),
        values=frames["value"].to_numpy(),
        spans=frames["span"].to_numpy() if "span" in frames else None,
        **_from_json(header["ratings"]),
    )
    return Labelling(
        ratings=ratings,
        names={name: training.names[name] for name in ratings.dimensions},
        state=labels["label"].to_numpy(),
        probabilities=labels["probability"].to_numpy(),
        sharpening=labels["sharpening"].to_numpy(),
        **header["labels"],
    )


def save(fit: Labelled, path: str | os.PathLike[str], with_ratings: bool) -> None:
    path, protected = Path(path), fit.ratings.files if fit.has_ratings else ()
    if fit.has_ratings and not with_ratings:
        protected += fit.origin  # It may hold the only copy of the ratings.
        fit = fit.relabelled(fit.fitted.for_sharing(), None)
        fit = replace(fit, training=fit.training.for_sharing())
    with staged(path.parent, protected) as folder:
        write_netcdf(to_tree(fit), folder / path.name)


def read[Result: Labelled](path: str | os.PathLike[str], result: type[Result]) -> Result:
    path = Path(path, "fit.nc") if Path(path).is_dir() else Path(path)
    if not path.is_file():
        raise InputError(f"{path}: no such file. A saved fit is a file such as fit.nc.")
    with opening(path, "a saved fit"), xr.open_datatree(path, engine="h5netcdf") as tree:
        if "bayesord" not in tree.attrs:
            raise InputError(f"{path} is a netCDF file, but not a fit saved by bayesord.")
        header = json.loads(tree.attrs["bayesord"])
        if header["format"] > FORMAT:
            raise InputError(
                f"{path} has format {header['format']}, from a later bayesord. Upgrade to open it."
            )
        datasets = {
            name: node.to_dataset().load().drop_encoding() for name, node in tree.children.items()
        }
        if header["format"] == 1:
            header, datasets = from_format_1(header, datasets)
        model, training = MODELS[header["model"]], Training(**_from_json(header["training"]))
        labelling = _labelling(header, datasets, training) if "labels" in header else None
        models, tracks = saving.from_datasets(datasets, labelling.ratings if labelling else None)
        return result(
            fitted=model(**model.saved_fields(datasets, header["settings"])),
            training=training,
            labelling=labelling,
            given_models=models,
            given_tracks=tracks,
            versions=header["versions"],
            origin=(path.resolve(),),
        )
