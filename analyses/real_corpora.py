"""What the methods give on CASE, green and pagan. Name studies to run only those."""

import numpy as np
import pandas as pd
from common import DATA, bo, case, green, main, show
from scipy.stats import spearmanr

METHODS = {"paper": bo.fit_paper, "em": bo.fit_em, "posterior": bo.fit_posterior}


def case_tables():
    """Prepared as in the paper. CASE has no turns, so clips of 38 s carry their video's
    category."""
    clips = bo.keep_agreeing(case().smooth(1.0), 4).cut(38)
    groups = bo.read_groups(DATA / "case/groups.csv")
    found = {
        method: bo.evaluate(
            fit(clips, groups=groups) if method == "posterior" else fit(clips), groups
        )
        for method, fit in METHODS.items()
    }
    sizes = clips.traces.groupby(clips.groups(groups).rename("group"))["recording"].nunique()
    show("Clips", sizes.reset_index())
    for name in "quantisation", "change_consensus", "inter_rater_agreement", "rejection_ratio":
        table = pd.concat(
            {method: tables[name] for method, tables in found.items()}, names=["method"]
        )
        show(name, table.reset_index(level=0).drop(columns="reason", errors="ignore"))
    cells = {
        method: tables["ks_tests"]
        .query("first == 'boring' and second == 'scary' and dimension == 'arousal'")
        .set_index(["from_state", "to_state"])
        for method, tables in found.items()
    }
    table = pd.DataFrame({method: rows["p_value"] for method, rows in cells.items()})
    show(
        "KS p-values, boring against scary, arousal",
        table.assign(differs=cells["posterior"]["posterior_differs"]).reset_index(),
    )


def follows(table, column, truth):
    signal = np.interp(table["time"], truth["time"], truth["value"], np.nan, np.nan)
    return spearmanr(table[column], signal, nan_policy="omit").statistic


def each_method(ratings, truth):
    return {
        name: follows(fit(ratings).consensus(), "expected", truth) for name, fit in METHODS.items()
    }


def green_truth():
    rows = []
    for task in "AB":
        ratings = green().select(recordings=[task])
        truth = pd.read_csv(DATA / f"green/truth/Task{task}_normalized_10hz.csv").set_axis(
            ["time", "value"], axis=1
        )
        lags = bo.estimate_lag(ratings, truth)
        for lag, prepared in (
            ("none", ratings),
            (f"{lags.min():g} to {lags.max():g} s", ratings.shift(lags)),
        ):
            frames = prepared.to_frame().assign(
                third=lambda table: np.minimum(table["value"] * 3 // 1, 2)
            )
            means = frames.groupby("time")[["value", "third"]].mean().reset_index()
            row = {
                "task": task,
                "lag": lag,
                "mean trace": follows(means, "value", truth),
                "fixed thirds": follows(means, "third", truth),
            }
            rows.append(row | each_method(prepared, truth))
    show("Spearman correlation with the true signal", rows)


def pagan_truth():
    ratings = bo.read_ratings(DATA / "pagan/Raw_Audio_Logs.csv")
    pitch = pd.read_csv(DATA / "pagan/Pitch_values.csv")
    truth = pd.DataFrame({"time": (pitch["Frame"] - 1) / 60, "value": pitch["Value"]})
    rows = []
    for lag, prepared in (
        ("none", ratings),
        ("from the pitch", ratings.shift(bo.estimate_lag(ratings, truth))),
    ):
        means = (
            pd.DataFrame({"time": prepared.times(), "value": prepared.comparable})
            .groupby("time")
            .mean()
            .reset_index()
        )
        row = {"lag": lag, "mean trace": follows(means, "value", truth)}
        rows.append(row | each_method(prepared, truth))
    show("Spearman correlation with the true pitch", rows)


if __name__ == "__main__":
    main(case_tables, green_truth, pagan_truth)
