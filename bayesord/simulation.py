"""Simulated joystick ratings with a known truth."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesord import hmm
from bayesord.errors import InputError, require_positive
from bayesord.hmm.chains import normalised, restep, stationary
from bayesord.io import read_ratings
from bayesord.limits import require_room
from bayesord.ratings import Ratings


@dataclass(frozen=True)
class Simulation:
    ratings: Ratings
    states: np.ndarray  # what each frame's rater perceived, in the order of Fit.labels()
    stimulus: pd.DataFrame  # recording dimension time state, before any lag
    levels: pd.DataFrame  # rater dimension state mean
    lags: pd.Series  # seconds, for each rater
    transition: np.ndarray  # over one second


def simulate(
    recordings: int = 8,
    raters: int = 4,
    seconds: float = 120,
    rate: float = 10,
    states: int = 3,
    dimensions: Sequence[str] = ("arousal",),
    stay: float = 15.0,
    noise: float = 0.15,
    lag: tuple[float, float] = (0.0, 1.5),
    seed: int = 0,
) -> Simulation:
    """Raters who follow the same states on a scale of -100 to 100, each in their own way.

    A rater notices a change after their `lag`, eases the stick to a spot near their own level
    (`noise` is the SD, in gaps between levels), and holds it still until a change or a whim.
    States last `stay` seconds on average.
    """
    sizes = {"recordings": recordings, "raters": raters, "seconds": seconds, "rate": rate}
    for name, number in (sizes | {"stay": stay, "states - 1": states - 1}).items():
        require_positive(name, number)
    if seed < 0:
        raise InputError(f"The seed must be a whole number from 0, not {seed}.")
    rng = np.random.default_rng(seed)
    frames = max(round(seconds * rate), 1)
    require_room(frames * recordings * raters * len(dimensions))
    distance = abs(np.subtract.outer(*[np.arange(states)] * 2))
    leave = 1 / max(stay, 1.0)
    transition = leave * normalised(0.2**distance * (distance > 0)) + (1 - leave) * (distance == 0)
    blank = np.ones((1, states))
    chain = hmm.Parameters(
        blank, blank, restep(transition, 1 / rate)[None], stationary(transition)[None]
    )
    recording_names = [f"clip{number + 1}" for number in range(recordings)]
    rater_names = [f"rater{number + 1}" for number in range(raters)]
    delays = np.rint(rng.uniform(*lag, raters) * rate).astype(int)
    time = np.round(np.arange(frames) / rate, 9)

    def rows(values: np.ndarray, **names: str) -> pd.DataFrame:
        recording = pd.Categorical(recording_names).repeat(frames)
        keys = {key: pd.Categorical([name]).repeat(values.size) for key, name in names.items()}
        return pd.DataFrame(
            {
                "recording": recording,
                **keys,
                "time": np.tile(time, recordings),
                "value": values.ravel(),
            }
        )

    tables, stimuli, levels = [], [], []
    perceived: dict[tuple[str, str, str], np.ndarray] = {}
    for dimension in dimensions:
        path, _ = hmm.draw_traces(
            np.full(recordings, frames), chain.take(np.zeros(recordings, int)), rng
        )
        path = path.reshape(recordings, frames)
        stimuli.append(rows(path, dimension=dimension).rename(columns={"value": "state"}))
        for rater, delay in zip(rater_names, delays, strict=True):
            gap = rng.uniform(50, 120) / (states - 1)
            own = rng.uniform(-20, 20) + gap * (
                np.arange(states) - (states - 1) / 2 + rng.normal(0, 0.05, states)
            )
            seen = path[:, np.clip(np.arange(frames) - delay, 0, frames - 1)]
            tables.append(
                rows(_joystick(own[seen], noise * gap, rate, rng), rater=rater, dimension=dimension)
            )
            levels += [(rater, dimension, state, mean) for state, mean in enumerate(own)]
            perceived |= {
                (name, rater, dimension): row
                for name, row in zip(recording_names, seen, strict=True)
            }
    ratings = read_ratings(tables, scale=(-100, 100), time_unit="s")
    keys = ratings.traces[["recording", "rater", "dimension"]].itertuples(index=False, name=None)
    return Simulation(
        ratings,
        np.concatenate([perceived[key] for key in keys]),
        pd.concat(stimuli, ignore_index=True),
        pd.DataFrame(levels, columns=["rater", "dimension", "state", "mean"]),
        pd.Series(delays / rate, pd.Index(rater_names, name="rater"), name="lag"),
        transition,
    )


def _joystick(aim: np.ndarray, error: float, rate: float, rng: np.random.Generator) -> np.ndarray:
    moves = (np.diff(aim, prepend=np.inf) != 0) | (rng.random(aim.shape) < 1 / (4 * rate))
    misses = rng.normal(0, error, moves.sum())
    target = aim + misses[np.cumsum(moves).reshape(aim.shape) - 1]
    ease = max(round(0.5 * rate), 1)
    padded = np.pad(target, ((0, 0), (ease // 2, ease - 1 - ease // 2)), "edge")
    eased = np.lib.stride_tricks.sliding_window_view(padded, ease, axis=1).mean(-1)
    return eased.clip(-100, 100).round(1)
