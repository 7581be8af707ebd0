"""Saved fits: the earlier format, and fits without their ratings."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from conftest import each_method, long_table

import bayesord as bo

SAVED = Path(__file__).parent / "saved"
TABLES = {
    "levels": lambda fit: fit.levels(),
    "transitions": lambda fit: fit.transitions(),
    "dwell_times": lambda fit: fit.dwell_times(),
    "checks": lambda fit: fit.checks().query("not finding"),
    "probabilities": lambda fit: fit.labels().filter(like="p_").mean().to_frame("mean"),
    "groups": lambda fit: fit.compare_transitions("a", "b"),
    "raters": lambda fit: fit.compare_transitions("rater1", "rater2", by="rater"),
}


@each_method
def test_format_1_gives_the_numbers_that_its_release_gave(method, tmp_path):
    """format1_tables.csv holds TABLES as release 0.1.0 computed them from the same files."""
    old = bo.load(SAVED / f"format1_{method}.nc")
    old.save(tmp_path / "again.nc")
    expected = pd.read_csv(SAVED / "format1_tables.csv").query("method == @method")
    for fit in old, bo.load(tmp_path / "again.nc"):
        for (table, column), rows in expected.groupby(["table", "column"]):
            np.testing.assert_allclose(TABLES[table](fit)[column], rows["number"], rtol=1e-6)
    assert json.loads(fit.tree.attrs["bayesord"])["format"] == 2


FORMAT_2_TABLES = {
    "levels": lambda fit: fit.levels(),
    "transitions": lambda fit: fit.transitions(),
    "raters": lambda fit: fit.raters(),
    "labels": lambda fit: fit.labels()[::40],
    "consensus": lambda fit: fit.consensus()[::20],
    "reliability": lambda fit: fit.reliability(),
    "groups": lambda fit: fit.compare_transitions("a", "b"),
    "effects": lambda fit: fit.effects(),
}


@pytest.mark.parametrize("kind", ["em", "paper", "posterior", "custom", "without_ratings"])
def test_format_2_gives_the_numbers_that_it_was_saved_with(kind):
    """Fits of simulated ratings. format2_tables.csv holds their tables from before saving."""
    fit = bo.load(SAVED / f"format2_{kind}.nc")
    expected = pd.read_csv(SAVED / "format2_tables.csv").query("kind == @kind")
    assert len(expected)
    for name, rows in expected.groupby("table"):
        table = FORMAT_2_TABLES[name](fit)
        for column, numbers in rows.groupby("column")["number"]:
            np.testing.assert_allclose(table[column], numbers, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("method", ["em", "posterior"])
def test_a_fit_without_ratings_predicts_and_holds_nothing_of_a_recording(method, tmp_path):
    fit, path = bo.load(SAVED / f"format1_{method}.nc"), tmp_path / "shared.nc"
    fit.save(path, ratings=False)
    with xr.open_datatree(path, engine="h5netcdf") as tree:
        axes = {axis for node in tree.subtree for axis in node.dims}
    assert not axes & {"frame", "trace", "recording"}
    assert not any(name.encode() in path.read_bytes() for name in fit.ratings.recordings)

    bare = bo.load(path)
    np.testing.assert_array_equal(
        bare.predict(fit.ratings).probabilities, fit.predict(fit.ratings).probabilities
    )
    pd.testing.assert_frame_equal(bare.levels(), fit.levels())
    assert "without its ratings" in repr(bare) and bare.settings["seed"] == 0
    for call in (
        *(bare.labels, bare.consensus, bare.runs, bare.pairs, bare.status, bare.baseline),
        lambda: bare.write_labels(tmp_path / "labels.csv"),
        lambda: bo.evaluate(bare),
        lambda: bo.write_report(bare, tmp_path / "report.html"),
    ):
        with pytest.raises(bo.InputError, match="ratings=False"):
            call()


def test_no_single_rating_survives_as_a_scale_or_a_level(tmp_path):
    moving = np.repeat([1.0, 5.0, 9.0], 60) + np.random.default_rng(0).normal(0, 0.2, 180)
    table = long_table({("film", "busy"): moving, ("film", "still"): np.full(180, 4.321)})
    bo.fit_em(bo.read_ratings(table)).save(tmp_path / "fit.nc", ratings=False)
    bare = bo.load(tmp_path / "fit.nc")
    kept = np.array([*np.ravel([*bare.training.scales.values()]), *bare.levels()["mean"]])
    assert abs(kept[:, None] - [moving.min(), moving.max(), 4.321]).min() > 1e-3


def test_a_fit_without_ratings_does_not_replace_the_whole_one(tmp_path):
    bo.load(SAVED / "format1_em.nc").save(path := tmp_path / "fit.nc")
    fit = bo.load(path)
    for call in lambda: fit.save(path, ratings=False), lambda: fit.predict(fit.ratings).save(path):
        with pytest.raises(bo.InputError):
            call()
    assert not bo.load(path).settings["predicted"]
    with pytest.raises(bo.InputError, match="model for each trace"):
        bo.load(SAVED / "format1_paper.nc").save(tmp_path / "paper.nc", ratings=False)
