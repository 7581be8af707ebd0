import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings

import bayesord as bo

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

QUICK = {"draws": 150, "tune": 150, "chains": 2}
METHODS = {
    "em": bo.fit_em,
    "paper": bo.fit_paper,
    "posterior": lambda ratings, **options: bo.fit_posterior(ratings, **QUICK | options),
}
each_method = pytest.mark.parametrize("method", METHODS)


def missing(reason):
    """Skip on a user's machine what must never be skipped in CI."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def long_table(traces, rate=10):
    """From {(recording, rater): values}."""
    return pd.concat(
        pd.DataFrame(
            {
                "recording": recording,
                "rater": rater,
                "time": np.arange(len(values)) / rate,
                "value": values,
            }
        )
        for (recording, rater), values in traces.items()
    )


def likert_table(seed=0, recordings=3, segments=40):
    rng, rows = np.random.default_rng(seed), []
    for recording in range(recordings):
        edges = np.cumsum(rng.uniform(1, 3.3, segments + 1)).round(2)
        true = np.repeat(rng.integers(-1, 3, (segments // 4, 2)), 4, axis=0)
        for rater in "007", "b":
            heard = np.clip(true + rng.choice([-1, 0, 0, 0, 0, 0, 1], true.shape), -3, 3)
            rows += [
                (f"talk{recording}", rater, *row)
                for row in zip(edges, edges[1:], *heard.T, strict=False)
            ]
    return pd.DataFrame(rows, columns=["recording", "rater", "start", "end", "arousal", "valence"])


@pytest.fixture(scope="session")
def data():
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        missing("../shared/data is not here")
    return folder


@pytest.fixture(scope="session")
def case(data):
    return bo.read_ratings(data / "case/ratings.csv.gz")


@pytest.fixture(scope="session")
def simulated():
    return bo.simulate(
        recordings=6, raters=3, seconds=90, rate=5, dimensions=("arousal", "valence"), seed=1
    )


@pytest.fixture(scope="session")
def groups(simulated):
    return {name: "ab"[at % 2] for at, name in enumerate(simulated.ratings.recordings)}


@pytest.fixture(scope="session")
def fits(simulated, groups):
    ratings = simulated.ratings
    return {
        "em": bo.fit_em(ratings),
        "paper": bo.fit_paper(ratings),
        "posterior": bo.fit_posterior(ratings, groups=groups),
    }
