"""The arrays that the model is built on, and a point to start from.

All of them become pm.Data, so that one compiled graph serves any corpus.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesord.em.levels import Levels
from bayesord.em.uncertainty import UNKNOWN, standard_errors
from bayesord.errors import InputError
from bayesord.hmm import expectations
from bayesord.hmm.chains import normalised
from bayesord.ratings import Ratings
from bayesord.ratings.names import categorical

MOST_CELLS = 100_000_000
USUAL_STAY = 15.0  # Seconds; the prior's centre.


@dataclass(frozen=True)
class Design:
    fits: dict[str, Levels]
    coords: dict[str, list]
    data: dict[str, np.ndarray]
    start: dict[str, np.ndarray]
    order: np.ndarray  # for each of the model's traces, its row of Ratings.traces
    effects: tuple[str, ...]
    adjust: bool
    shared_sd: bool

    @property
    def states(self) -> int:
        return len(self.coords["state"])

    @classmethod
    def of(
        cls, ratings: Ratings, fits: dict[str, Levels], group: pd.Series, adjust: bool, seed: int
    ) -> "Design":
        any_fit = next(iter(fits.values()))
        states, shared_sd = len(any_fit.population.share), any_fit.anchor.shared_sd
        length = np.concatenate([levels.sample.traces.length for levels in fits.values()])
        if len(length) * length.max() > MOST_CELLS:
            raise InputError(
                f"{len(length):,} traces of up to {length.max():,} steps are "
                "past the posterior's limit "
                f"of {MOST_CELLS:,} cells. Use a longer step, or cut the "
                "longest recordings into turns."
            )
        # The kernel runs neighbouring traces side by side, so they should be of like length.
        order = np.argsort(-length, kind="stable")
        values = np.full((len(length), length.max()), np.nan)
        inside = np.arange(length.max()) < length[:, None]
        values[inside] = np.concatenate([levels.sample.traces.values for levels in fits.values()])

        groups = categorical(group)
        members = {"rater": ratings.keys["rater"], "recording": ratings.keys["source"]}
        if len(ratings.recordings) > len(ratings.keys["source"].categories):
            members["turn"] = ratings.keys["recording"]
        dimension = ratings.codes("dimension")
        coords: dict[str, list] = {"dimension": ratings.dimensions, "state": list(range(states))}
        by_trace = {
            "values": np.nan_to_num(values),
            "rated": ~np.isnan(values),
            "trace_dimension": dimension,
        }
        for name, codes in (members | {"group": groups}).items():
            coords[name] = list(codes.categories)
            by_trace[f"trace_{name}"] = dimension * len(codes.categories) + codes.codes.astype(
                np.int64
            )

        data, start = _level_arrays(ratings, fits, adjust, shared_sd, seed)
        sizes = {name: len(coords[name]) for name in (*members, "group")}
        _transition_arrays(fits, by_trace, sizes, data, start)
        data |= _blocks(members["recording"], groups)
        coords["block"] = list(range(len(data["block_size"])))
        data |= {name: array[order] for name, array in by_trace.items()}
        return cls(fits, coords, data, start, order, tuple(members), adjust, shared_sd)


def _level_arrays(
    ratings: Ratings, fits: dict[str, Levels], adjust: bool, shared_sd: bool, seed: int
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """Arrays of shape (dimension, rater, ...). A rater who skipped a dimension is a
    typical one there."""
    sds = slice(1 if shared_sd else None)
    rows: list[dict[str, np.ndarray]] = []
    for levels in fits.values():
        population, estimate = levels.population, levels.parameters
        own = {
            "offset": (levels.offset, population.offset),
            "gain": (levels.gain, population.gain),
            "mean_estimate": (estimate.mean, population.parameters.mean),
            "log_sd_estimate": (
                np.log(estimate.sd[:, sds]),
                np.log(population.parameters.sd[:, sds]),
            ),
        }
        if adjust:
            errors = standard_errors(levels, seed)
            count = errors.visits + levels.anchor.frames + 1
            for_sd = errors.visits.sum(1, keepdims=True) if shared_sd else errors.visits
            plain = {"mean": estimate.sd / np.sqrt(count), "log_sd": 1 / np.sqrt(2 * for_sd + 2)}
            for name, error in ("mean", errors.mean), ("log_sd", errors.log_sd[:, sds]):
                # The likelihood and an equally firm tether leave half the plain variance.
                wobble = np.sqrt(np.maximum(error, plain[name]) ** 2 - plain[name] ** 2 / 2)
                own[f"{name}_tether"], own[f"{name}_wobble"] = (plain[name], 1.0), (wobble, UNKNOWN)
        present = pd.Index(ratings.raters).get_indexer(levels.sample.raters)
        rows.append({"pinned": population.pinned})
        for name, (values, typical) in own.items():
            rows[-1][name] = np.full((len(ratings.raters), *values.shape[1:]), typical, float)
            rows[-1][name][present] = values
    data = {name: np.array([row[name] for row in rows]) for name in rows[0]}

    mean, log_sd = data["mean_estimate"], data["log_sd_estimate"]
    states = mean.shape[-1]
    data["firmness"] = normalised(data["mean_wobble"] ** -2.0 if adjust else np.ones(mean.shape))
    start = {
        "centre": (data["firmness"] * mean).sum(-1),
        "log_gap": np.log(np.maximum(np.diff(mean), 0.05) / usual_gap(states)),
        "log_sd": log_sd,
    }
    start |= {f"population_{name}": values.mean(1) for name, values in start.items()}
    return data, start | {"seen_mean": mean, "seen_log_sd": log_sd}


def _blocks(source: pd.Categorical, group: pd.Categorical) -> dict[str, np.ndarray]:
    """The recordings of each group, with those whose turns span groups in a block of their own."""
    by_source = pd.Series(group.codes).groupby(source.codes).agg(["min", "max"])
    block = pd.factorize(by_source["min"].where(by_source["min"] == by_source["max"], -1))[0]
    return {"block_of": block.astype(np.int64), "block_size": np.bincount(block) * 1.0}


def usual_gap(states: int) -> float:
    """The gap between evenly spaced, evenly used levels whose SD is 1."""
    return float(np.sqrt(12 / (states**2 - 1)))


def _transition_arrays(
    fits: dict[str, Levels],
    by_trace: dict[str, np.ndarray],
    sizes: dict[str, int],
    data: dict[str, np.ndarray],
    start: dict[str, np.ndarray],
) -> None:
    """Add the prior's centre, and weights that shape the sampler's geometry but not the
    posterior."""
    moves = np.concatenate(
        [
            expectations(f.sample.traces, f.parameters.take(f.sample.rater)).moves
            for f in fits.values()
        ]
    )
    states, dimension = moves.shape[-1], by_trace["trace_dimension"]
    distance = abs(np.subtract.outer(*[np.arange(states)] * 2))
    leaves = distance > 0
    sample = next(iter(fits.values())).sample
    odds = 0.5 if sample.spans is not None else np.expm1(min(sample.step / USUAL_STAY, 1))
    data["usual_logit"] = np.log(odds * normalised(0.3**distance * leaves)[leaves])

    def totals(name: str, by_move: np.ndarray) -> np.ndarray:
        sums = np.zeros((len(fits) * sizes.get(name, 1), by_move.shape[1]))
        np.add.at(sums, by_trace[f"trace_{name}"], by_move)
        return sums

    made = moves[:, leaves]
    stays = np.einsum("tii->ti", moves).repeat(states - 1, axis=1) + 1e-3
    rate = (totals("dimension", made) + 0.5) / (
        totals("dimension", stays) + 0.5 / np.exp(data["usual_logit"])
    )
    expected = rate[dimension] * stays
    by_trace["trace_weight"] = expected / totals("group", expected)[by_trace["trace_group"]]
    seen = np.bincount(by_trace["trace_group"], minlength=len(fits) * sizes["group"]).reshape(
        len(fits), -1
    )
    data["group_share"] = normalised(seen * 1.0)
    start["population_logit"] = np.log(rate) - data["usual_logit"]
    start["group_baseline"] = start["population_logit"][:, None].repeat(sizes["group"], 1)
    for name in (name for name in sizes if name != "group"):
        shape = len(fits), sizes[name], -1
        due, came = totals(name, expected).reshape(shape), totals(name, made).reshape(shape)
        excess = (((came - due) ** 2 - due) / (1 + due) ** 2).sum((1, 2))
        variance = np.clip(excess / (((due / (1 + due)) ** 2).sum((1, 2)) + 1), 0.02, 1.5)
        information = (due + came) / 2 * variance[:, None, None]
        data[f"{name}_centring"] = information / (1 + information) * (sizes[name] > 2)
        start[f"{name}_scale"] = np.sqrt(variance)
        start[f"{name}_raw"] = np.zeros(due.shape)
