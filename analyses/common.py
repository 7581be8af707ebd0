"""What the analyses share: the real corpora, simulated ones, and printing."""

import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import bayesord as bo

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
warnings.simplefilter("ignore", bo.CheckWarning)

# An SD for each state, frames taken as independent, no effect of the recording and no slopes.
TEXTBOOK = {
    "sd": "state",
    "adjust": False,
    "priors": {
        name: bo.Prior("Fixed", value=0)
        for name in ("recording_scale", "turn_scale", "rater_slope_scale")
    },
}
# Studies of the posterior fit this model. On real traces the textbook one runs into any limit on
# tree depth, so its trees are cut short.
MODEL = TEXTBOOK | {"max_depth": 7} if "--textbook" in sys.argv else {}


def case():
    """Sharma et al. (2019)."""
    return bo.read_ratings(DATA / "case/ratings.csv.gz", scale=(0.5, 9.5))


def green():
    """Booth, Mundnich and Narayanan."""
    return bo.read_ratings(DATA / "green/raw/Task{recording}_ann{rater}.csv", scale=(0, 1))


def ceap():
    """Xue et al. (2021)."""
    return bo.read_ratings(DATA / "ceap/ratings.csv.gz", scale=(1, 9))


def violence():
    """Booth and Narayanan."""
    return bo.read_ratings(DATA / "violence/logs.csv.gz")


def chain(rng, transition, frames, initial=None):
    """A state path, drawn without the package's own kernels."""
    cumulative = np.cumsum(transition, axis=1)
    path = [rng.choice(len(transition), p=initial)]
    for uniform in rng.random(frames - 1):
        path.append(min(np.searchsorted(cumulative[path[-1]], uniform), len(transition) - 1))
    return np.array(path)


def from_rates(rates, step):
    """The transition matrix over `step` seconds, for these rates of each move."""
    from scipy.linalg import expm

    rates = rates * (1 - np.eye(len(rates)))
    return expm((rates - np.diag(rates.sum(1))) * step)


def correlated_noise(rng, frames, sd, seconds, rate):
    """AR(1) noise whose correlation falls to 1/e in `seconds`."""
    rho = np.exp(-1 / (seconds * rate))
    shocks = rng.normal(0, sd * np.sqrt(1 - rho**2), frames)
    shocks[0] = rng.normal(0, sd)
    return lfilter([1], [1, -rho], shocks)


def as_ratings(traces, rate):
    """Ratings and the true state of each frame, from {(recording, rater): (values, states)}."""
    table = pd.concat(
        pd.DataFrame(
            {"recording": recording, "rater": rater, "time": np.arange(len(v)) / rate, "value": v}
        )
        for (recording, rater), (v, _) in traces.items()
    )
    ratings = bo.read_ratings(table)
    states = {(str(recording), str(rater)): s for (recording, rater), (_, s) in traces.items()}
    keys = zip(ratings.traces["recording"], ratings.traces["rater"], strict=True)
    return ratings, np.concatenate([states[key] for key in keys])


def show(title, rows, digits=3):
    print(
        f"\n### {title}\n\n{pd.DataFrame(rows).round(digits).to_markdown(index=False)}", flush=True
    )


def main(*studies):
    """Run the studies named on the command line, or all of them."""
    by_name = {study.__name__: study for study in studies}
    for name in [word for word in sys.argv[1:] if not word.startswith("--")] or by_name:
        began = time.process_time()
        by_name[name]()
        print(f"\n{name}: {time.process_time() - began:.0f} s of CPU", flush=True)
