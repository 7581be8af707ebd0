"""Saved fits of an earlier format, rewritten in the present one before they are read."""

from typing import Any

import numpy as np

from bayesord import dims
from bayesord.fitted.convergence import with_arviz_names
from bayesord.fitted.model import Datasets
from bayesord.ratings.steps import from_history

type Header = dict[str, Any]


def from_format_1(header: Header, datasets: Datasets) -> tuple[Header, Datasets]:
    """Format 1 has one dict of settings, and no record of the training ratings but themselves."""
    settings, datasets = dict(header["settings"]), dict(datasets)
    ratings = header["ratings"] | {
        "rests": {},
        "preparation": from_history(header["ratings"]["history"]),
    }
    sharpening = np.ones(datasets["ratings"].sizes[dims.TRACE])
    if "decoding" in datasets:
        sharpening = datasets.pop("decoding")["sharpening"].to_numpy()
    datasets["labels"] = datasets["labels"].assign(sharpening=(dims.TRACE, sharpening))
    if header["method"] == "paper":
        ones = np.ones(datasets["estimates"].sizes[dims.MODEL])
        columns = {"offset": 0 * ones, "gain": ones, "rival_margin": np.inf * ones}
        datasets["estimates"] = datasets["estimates"].assign(
            {name: (dims.MODEL, column) for name, column in columns.items()}
        )
    if header["method"] == "posterior":
        datasets["sample_stats"] = with_arviz_names(datasets["sample_stats"])
        posterior, population = datasets["posterior"], datasets["population"]
        # It was on the common scale, and took no notice of pinned levels.
        level = posterior["population_level"]
        middle = {dims.STATE: level.sizes[dims.STATE] // 2}
        pinned, given = population["pinned"] > 0, population["level_mean"]
        level = level + ((given - level) * pinned).isel(middle, drop=True)
        level = level.where(~pinned, given) * population["gain"] + population["offset"]
        datasets["posterior"] = posterior.assign(population_level=level)
    remembered = ("relative", "scales", "stated", "categories", "neutral", "preparation")
    return {
        "format": 2,
        "model": "hierarchical" if header["method"] == "posterior" else header["method"],
        "versions": settings.pop("versions"),
        "labels": {
            "rule": settings.pop("decoder", "marginal"),
            "predicted": settings.pop("predicted", False),
        },
        "settings": settings | {"additions": []},
        "training": {"names": header["names"], "segments": "span" in datasets["ratings"]}
        | {name: ratings[name] for name in remembered},
        "ratings": ratings,
    }, datasets
