"""The consensus as datasets, for a saved fit. Each dimension has its own, numbered in order."""

from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesord import dims, hmm
from bayesord.consensus.agreement import Agreement
from bayesord.consensus.learning import Fusion
from bayesord.consensus.levels import Levels
from bayesord.consensus.spectrum import Spectrum
from bayesord.consensus.timeline import Timeline
from bayesord.consensus.track import ConsensusModel, Track
from bayesord.ratings import Ratings

GROUP = "consensus_"
NUMBERS = [field.name for field in fields(Fusion) if field.type is float]
CHAIN_AXES = (dims.STATE,), (dims.STATE,), dims.MATRIX, (dims.STATE,)
BY_SLOT = ("value", "error", "state")


def to_datasets(
    models: dict[str, ConsensusModel], tracks: dict[str, Track]
) -> dict[str, xr.Dataset]:
    return {
        f"{GROUP}{number}": xr.Dataset(
            _of_model(model) | (_of_track(tracks[name]) if name in tracks else {}),
            attrs={"dimension": name},
        )
        for number, (name, model) in enumerate(models.items())
    }


def _of_spectrum(spectrum: Spectrum, prefix: str) -> dict[str, Any]:
    parts = spectrum._asdict().items()
    return {prefix + name: ([prefix + "band"] * np.ndim(part), part) for name, part in parts}


def _of_model(model: ConsensusModel) -> dict[str, Any]:
    fusion, levels = model
    chain = zip(hmm.Parameters._fields, CHAIN_AXES, levels.chain, strict=True)
    raters = fusion.raters.reset_index().items()
    return (
        {f"rater_{name}": ("member", column.to_numpy()) for name, column in raters}
        | {name: getattr(fusion, name) for name in NUMBERS}
        | _of_spectrum(fusion.spectrum, "fitted_")
        | {f"level_{name}": (axes, values[0]) for name, axes, values in chain}
        | {"level_step": levels.step}
    )


def _of_track(track: Track) -> dict[str, Any]:
    return (
        {f"slot_{name}": ("slot", getattr(track, name)) for name in BY_SLOT}
        | _of_spectrum(track.agreement.spectrum, "measured_")
        | {"panel_sizes": ("quantile", track.agreement.sizes), "panel": track.agreement.raters}
    )


def from_datasets(
    datasets: dict[str, xr.Dataset], ratings: Ratings | None
) -> tuple[dict[str, ConsensusModel], dict[str, Track]]:
    models, tracks = {}, {}
    for saved in (dataset for name, dataset in datasets.items() if name.startswith(GROUP)):
        name, parts = (
            saved.attrs["dimension"],
            {key: part.values[()] for key, part in saved.items()},
        )
        models[name] = _model(parts)
        if ratings is not None and "panel" in parts:
            tracks[name] = Track(
                model=models[name],
                agreement=Agreement(
                    Spectrum(**_named(parts, "measured_")),
                    parts["panel_sizes"],
                    float(parts["panel"]),
                ),
                timeline=Timeline.of(ratings, name),
                **_named(parts, "slot_"),
            )
    return models, tracks


def _named(parts: dict[Any, Any], prefix: str) -> dict[str, Any]:
    return {k.removeprefix(prefix): part for k, part in parts.items() if k.startswith(prefix)}


def _model(parts: dict[Any, Any]) -> ConsensusModel:
    fusion = Fusion(
        raters=pd.DataFrame(_named(parts, "rater_")).set_index("rater"),
        spectrum=Spectrum(**_named(parts, "fitted_")),
        **{name: float(parts[name]) for name in NUMBERS},
    )
    levels = _named(parts, "level_")
    chain = hmm.Parameters(*(levels[name][None] for name in hmm.Parameters._fields))
    return ConsensusModel(fusion, Levels(chain, float(levels["step"])))
