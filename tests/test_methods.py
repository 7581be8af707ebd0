"""What all three methods promise."""

import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_all_start_methods, get_context
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import METHODS, each_method, likert_table, long_table
from hypothesis import given
from hypothesis import strategies as st

import bayesord as bo

STEPS = np.repeat([1.0, 5.0, 9.0, 5.0], 60) + np.random.default_rng(0).normal(0, 0.2, 240)
AWKWARD = {
    "flat": np.full(100, 5.0),
    "pinned": np.full(100, 10.0),
    "two values": np.repeat([1.0, 9.0], 50),
    "spike": np.where(np.arange(100) == 40, 9.9, 5.0),
    "state seen once": np.append(STEPS[:120], 9.0),
    "one frame": [3.0],
    "two frames": [3.0, 8.0],
    "gaps": np.where(np.arange(240) % 80 > 50, np.nan, STEPS),
}


def assert_sound(fit, table):
    labels = fit.labels()
    assert len(labels) == table["value"].notna().sum()
    np.testing.assert_allclose(labels.filter(like="p_").sum(axis=1), 1, atol=1e-5)
    for result in labels, fit.levels(), fit.transitions(), fit.consensus(), fit.status():
        assert not result.isna().any().any()
    assert (fit.levels()["mean"].to_numpy().reshape(-1, fit.states).T.tolist()) == np.sort(
        fit.levels()["mean"].to_numpy().reshape(-1, fit.states)
    ).T.tolist()
    traces = labels.groupby(["recording", "rater"])
    assert (traces["state"].nunique()[traces["value"].nunique() == 1] == 1).all()


@each_method
@pytest.mark.parametrize("name", AWKWARD)
def test_an_awkward_trace_alone(method, name):
    table = long_table({("a", "b"): AWKWARD[name]})
    assert_sound(METHODS[method](bo.read_ratings(table)), table)


@each_method
def test_awkward_traces_do_not_stop_a_batch(method):
    traces = {("film", name): values for name, values in AWKWARD.items()}
    traces |= {
        ("film", "good"): STEPS,
        ("rest", "good"): np.full(50, 9.0),
        ("film", "silent"): [np.nan] * 9,
    }
    table = long_table(traces)
    fit = METHODS[method](bo.read_ratings(table, scale=(0, 10)))
    assert_sound(fit, table)
    labels, status = fit.labels(), fit.status().groupby("rater")["status"].first()
    assert labels.query("rater == 'good'")["state"].tolist() == [
        *np.repeat([0, 1, 2, 1], 60),
        *[2] * 50,
    ]
    assert labels.groupby("rater")["label"].first()[["flat", "pinned"]].tolist() == [
        "medium",
        "high",
    ]
    assert "flat" in status["flat"] and "no ratings" in status["silent"]


@given(
    st.lists(
        st.lists(st.sampled_from([0, 0, 1, 2.5, -7, 1e6, 1e-9, np.nan]), min_size=1, max_size=30),
        min_size=1,
        max_size=4,
    ),
    st.sampled_from(["em", "paper"]),
    st.sampled_from([2, 3, 5]),
)
def test_any_small_corpus_gets_a_sound_result(traces, method, states):
    table = long_table({(at // 2, at % 2): [*values, 1.0] for at, values in enumerate(traces)})
    assert_sound(METHODS[method](bo.read_ratings(table), states), table)


@each_method
def test_labels_ignore_units_order_and_threads(method, simulated):
    table = simulated.ratings.to_frame()
    first = METHODS[method](bo.read_ratings(table))
    moved = table.assign(value=table["value"] * 0.0137 + 1000).sample(frac=1, random_state=0)
    try:
        bo.set_threads(1)
        np.testing.assert_array_equal(
            METHODS[method](bo.read_ratings(table)).probabilities, first.probabilities
        )
    finally:
        bo.set_threads(None)
    np.testing.assert_array_equal(METHODS[method](bo.read_ratings(moved)).state, first.state)
    renamed = METHODS[method](
        bo.read_ratings(table.assign(rater=table["rater"].astype(str).replace("rater1", "z")))
    )
    both = first.labels().merge(
        renamed.labels().astype({"rater": str}).replace("z", "rater1"),
        on=["recording", "rater", "dimension", "time"],
    )
    assert len(both) == len(table)
    assert (both["state_x"] == both["state_y"]).mean() >= (0.99 if method == "posterior" else 1)


@each_method
def test_a_saved_fit_reloads_whole_in_a_new_process(method, fits, tmp_path):
    fit = fits[method]
    fit.save(tmp_path / "fit.nc")
    assert bo.load(tmp_path / "fit.nc").tree.identical(fit.tree)
    script = (
        "import sys, bayesord as bo; "
        "bo.load('fit.nc').labels().to_parquet('labels'); assert 'pymc' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "labels"), fit.labels())


@each_method
def test_fits_saved_in_format_1_still_open(method):
    folder = Path(__file__).parent / "saved"
    fit = bo.load(folder / f"format1_{method}.nc")
    assert (fit.labels()["state"] == pd.read_csv(folder / "format1_states.csv")[method]).all()
    assert method == "paper" or (fit.predict(fit.ratings).state == fit.state).all()
    assert (
        len(fit.checks()) and len(fit.levels()) and fit.settings["versions"]["bayesord"] == "0.1.0"
    )


@each_method
def test_segments_come_back_by_segment(method):
    table = likert_table()
    labels = (
        METHODS[method](bo.read_ratings(table, scale=(-3, 3)))
        .labels()
        .query("dimension == 'arousal'")
    )
    np.testing.assert_array_equal(
        labels[["start", "end", "value"]], table[["start", "end", "arousal"]]
    )
    assert labels.groupby("state")["value"].mean().is_monotonic_increasing


@each_method
def test_few_categories_stay_the_labels(method):
    table = likert_table().assign(
        arousal=lambda t: np.where(t["arousal"] > 0, "HIGH", "LOW"),
        valence=lambda t: np.array(["NEG", "NEU", "POS"])[t["valence"].clip(0, 2)],
    )
    labels = METHODS[method](bo.read_ratings(table)).labels()
    assert labels["label"].tolist() == [*table["arousal"], *table["valence"]]
    assert (labels["p_HIGH"] == (labels["label"] == "HIGH")).all()


def _states(seed):
    return bo.fit_em(bo.simulate(seconds=600, seed=seed).ratings).state


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("start", sorted({"fork", "spawn"} & {*get_all_start_methods()}))
def test_fits_work_in_a_process_pool(start):
    expected = _states(0)
    with ProcessPoolExecutor(1, get_context(start)) as pool:
        np.testing.assert_array_equal(pool.submit(_states, 0).result(120), expected)


def test_editing_the_labels_leaves_the_fit_alone():
    fit = bo.fit_em(bo.read_ratings(long_table({("a", "b"): STEPS})))
    table, before = fit.labels(), fit.labels().copy()
    for name in table:
        table.loc[:, name] = table[name].iloc[0]
    pd.testing.assert_frame_equal(fit.labels(), before)
