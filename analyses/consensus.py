"""How good the consensus is, on real ratings. Name studies to run only those.

Panels are drawn at random. They are scored against the true signal where there is one, and else
against the mean of the standardised traces of a disjoint half of the raters.
"""

from collections import defaultdict
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from common import DATA, bo, case, green, main, show

from bayesord.consensus.track import Track
from bayesord.measures import panels as scoring

RATE = 4  # Hertz, to save time. The consensus learns at this rate in any case.
PANELS = 50
LEVELS = ["low", "medium", "high"]


class Corpus(NamedTuple):
    ratings: bo.Ratings  # of one dimension
    moments: object
    truth: np.ndarray | None

    def panels(self, size=4, count=PANELS):
        """A panel, the raters outside it, and the reference at each moment."""
        rng, names = np.random.default_rng(0), self.ratings.raters
        for _ in range(count):
            order = list(rng.permutation(names))
            truth = self.truth
            if truth is None:
                half = self.ratings.select(raters=order[len(order) // 2 :])
                truth = self.at(half, scoring.reference(half))
            yield self.ratings.select(raters=order[:size]), order[size:], truth

    def at(self, ratings, by_slot):
        return scoring.at(self.moments, ratings, by_slot)

    def fused(self, ratings):
        track = Track.of(ratings, ratings.dimensions[0], 3, 0, None)
        return self.at(ratings, track.value), track


@cache
def ceap():
    """Xue, El Ali, Zhang, Ding and Cesar (2021)."""
    return bo.read_ratings(DATA / "ceap/ratings.csv.gz")


def green_truth(task):
    table = pd.read_csv(DATA / f"green/truth/Task{task}_normalized_10hz.csv")
    return table.set_axis(["time", "value"], axis=1)


def pagan_truth(_):
    pitch = pd.read_csv(DATA / "pagan/Pitch_values.csv")
    return pd.DataFrame({"time": (pitch["Frame"] - 1) / 60, "value": pitch["Value"]})


def corpus(ratings, signal=None):
    ratings = ratings.resample(RATE)
    moments, truth = scoring.moments_of(ratings), None
    if signal:
        truth = np.empty(len(moments.seconds))
        for name, rows in moments.table.groupby("recording").indices.items():
            time = moments.seconds[rows, 0] - ratings.step / 2
            truth[rows] = np.interp(time, *signal(name).to_numpy().T, np.nan, np.nan)
    return Corpus(ratings, moments, truth)


@cache
def sets():
    found = {
        f"{name}, {dimension}": corpus(ratings.select(dimensions=[dimension]))
        for name, ratings in (("case", case()), ("ceap", ceap()))
        for dimension in ratings.dimensions
    }
    # A quarter of pagan's participants never touched the control, and are no panel's members.
    pagan = bo.read_ratings(DATA / "pagan/Raw_Audio_Logs.csv")
    return found | {
        "green": corpus(green(), green_truth),
        "pagan": corpus(pagan.take(np.flatnonzero(~pagan.flat)), pagan_truth),
    }


def with_average(rows):
    table = pd.DataFrame(rows).T
    return pd.concat([table, table.mean().to_frame("average").T]).reset_index(names="set")


def mean_scores(data, size, count=PANELS):
    each = [
        scoring.scores(panel, data.moments, truth) for panel, _, truth in data.panels(size, count)
    ]
    return sum(each) / len(each)


def accuracy():
    rows = {}
    for name, data in sets().items():
        four, five = mean_scores(data, 4), mean_scores(data, 5)
        rows[name] = {
            **four["value"],
            "mean of five": five["value"]["mean"],
            "label": four["label"]["consensus"],
            "mean's thirds": four["label"]["mean"],
        }
    show("Panels of four", with_average(rows), 4)


def sizes():
    rows = {
        size: sum(mean_scores(data, size, 20) for data in sets().values())["value"] / len(sets())
        for size in (2, 3, 4, 6, 10)
    }
    show("The six sets' average, by the panel's size", pd.DataFrame(rows).reset_index())


def calm_videos():
    labels = bo.fit_em(ceap()).consensus().query("dimension == 'arousal'")
    shares = pd.crosstab(labels["recording"], labels["label"], normalize="index")
    afterwards = pd.read_csv(DATA / "ceap/afterwards.csv").query("dimension == 'arousal'")
    shares["rated afterwards"] = afterwards.groupby("recording")["sam"].mean()
    low = [
        (fit := bo.fit_em(panel)).consensus(fit.ratings.windows(1))
        for panel, _, _ in sets()["ceap, arousal"].panels(4, 20)
    ]
    shares["low, panels of four"] = (
        pd.concat(low).groupby("recording")["label"].agg(lambda label: (label == "low").mean())
    )
    show("ceap's arousal, all raters", shares.reset_index())


def other_designs():
    rows = {}
    for name, data in list(sets().items())[:4]:
        rng, ratings, each = np.random.default_rng(0), data.ratings, []
        rater, recording = ratings.codes("rater"), ratings.codes("recording")
        for _ in range(PANELS):
            hired = (rng.permutation(rater.max() + 1) < (rater.max() + 1) // 2)[rater]
            half = ratings.take(np.flatnonzero(~hired))
            order = pd.Series(rng.random(len(rater)) + ~hired).groupby(recording).rank()
            panel = ratings.take(np.flatnonzero(order <= 3))
            each.append(scoring.scores(panel, data.moments, data.at(half, scoring.reference(half))))
        rows[name] = (sum(each) / len(each))["value"]
    show("Three different raters for each clip", with_average(rows))
    violence = bo.read_ratings(DATA / "violence/logs.csv.gz").resample(1)
    show("violence, by split panels", bo.measures.split_panels(violence))


def spoilt(ratings, rater, kind, rng):
    """The ratings with one rater's made bad."""
    values, own = ratings.values.copy(), np.flatnonzero(ratings.traces["rater"] == rater)
    frames = np.r_[tuple(map(ratings.frames, own))]
    given = values[frames]
    mean, sd = np.nanmean(given), np.nanstd(given)
    walk = np.cumsum(rng.normal(size=len(frames)))
    late = [np.pad(values[ratings.frames(row)], (8 * RATE, 0), "edge")[: -8 * RATE] for row in own]
    values[frames] = {
        "flat": mean + 0 * given,
        "inverted": 2 * mean - given,
        "random walk": mean + sd * (walk - walk.mean()) / walk.std(),
        "white noise": rng.normal(mean, sd, len(frames)),
        "tenfold": 10 * given,
        "late": np.concatenate(late),
    }[kind]
    scales = dict.fromkeys(ratings.scales, (np.nanmin(values), np.nanmax(values)))
    return replace(ratings, values=values, scales=scales)


def bad_raters():
    """An ordinary rater correlates 0.3 or more with the reference. The fifth is made from one."""
    words = {"flat": "flat", "inverted": "reversed", "random walk": "noisy"}
    words |= {"white noise": "noisy", "late": "late", "tenfold": "keep"}
    costs, named, flagged = (defaultdict(dict) for _ in range(3))
    for name, data in sets().items():
        rng, found = np.random.default_rng(0), defaultdict(list)
        alone = {}
        for rater in data.ratings.raters:
            own = data.ratings.select(raters=[rater])
            alone[rater] = data.at(own, scoring.averages(own)["mean"])
        for panel, others, truth in data.panels():
            ordinary = [r for r in alone if scoring.correlation(alone[r], truth) >= 0.3]
            value, track = data.fused(panel)
            score, advice = scoring.correlation(value, truth), track.model.fusion.raters["advice"]
            found["ordinary"] += list(advice[advice.index.isin(ordinary)] != "keep")
            fifth = next(rater for rater in others if rater in ordinary)
            five = data.ratings.select(raters=[*panel.raters, fifth])
            for kind, word in words.items():
                value, track = data.fused(spoilt(five, fifth, kind, rng))
                advice = track.model.fusion.raters["advice"][fifth]
                cost = score - scoring.correlation(value, truth)
                found[kind].append((cost, advice == word, advice != "keep"))
        for kind in words:
            costs[name][kind], named[name][kind], flagged[name][kind] = np.mean(found[kind], 0)
        flagged[name]["ordinary"] = np.mean(found["ordinary"])
    show("What a bad fifth rater costs", with_average(costs))
    show("How often they get the right word", with_average(named), 2)
    show("How often they get any word but keep", with_average(flagged), 2)


def calibration_error(chance, outcome):
    """Over ten bins of the top probability."""
    top, right = chance.max(1), chance.argmax(1) == outcome
    return abs(np.bincount(np.minimum(top * 10, 9).astype(int), top - right)).sum() / len(top)


def probabilities():
    """Against the label of all the raters outside the panel; on green those are only six."""
    rows, pooled = {}, []
    for name, data in sets().items():
        times, tables = data.moments.table.assign(time=data.moments.seconds[:, 0]), []
        for panel, others, _ in data.panels():
            large = data.ratings.select(raters=others)
            outcome = data.at(large, data.fused(large)[1].state * 1.0)
            tables.append(bo.fit_em(panel).consensus(at=times).assign(outcome=outcome))
        table = pd.concat(tables).query("state >= 0 and outcome >= 0")
        pooled.append(table.sample(2000, random_state=0))
        rows[name] = probability_scores(table)
    show("Probabilities", with_average(rows))
    show("All six sets in equal parts", [probability_scores(pd.concat(pooled))])


def probability_scores(table):
    outcome, row = table["outcome"].to_numpy(int), {}
    for kind in "p", "share":
        chance = table[[f"{kind}_{level}" for level in LEVELS]].to_numpy()
        row[f"{kind}: calibration error"] = calibration_error(chance, outcome)
        row[f"{kind}: Brier"] = ((chance - np.eye(3)[outcome]) ** 2).sum(1).mean()
    return row


def reliability():
    rows = {}
    for name, data in sets().items():
        rng, each = np.random.default_rng(0), []
        for panel, others, _ in data.panels(4, 30):
            value, track = data.fused(panel)
            seconds = (data.ratings.select(raters=rng.permutation(others)[:4]) for _ in range(5))
            shown = np.mean([scoring.correlation(value, data.fused(s)[0]) for s in seconds])
            stated, (lower, upper) = track.agreement.reliability(), track.agreement.interval(0.9)
            if not np.isnan(stated):
                each.append((stated, shown, abs(stated - shown), lower <= shown <= upper))
        columns = ["stated", "second panels", "one panel's miss", "90% interval covers"]
        rows[name] = dict(zip(columns, np.mean(each, 0), strict=True))
    show("Reliability of four raters", with_average(rows))


def random_walks():
    rng, verdicts = np.random.default_rng(0), defaultdict(list)
    for recordings in 1, 8:
        names = [range(recordings), range(32), np.arange(600) / 10]
        table = pd.MultiIndex.from_product(names, names=["recording", "rater", "time"]).to_frame()
        for _ in range(40):
            walks = rng.normal(size=(recordings * 32, 600)).cumsum(1).ravel()
            ratings = bo.read_ratings(table.reset_index(drop=True).assign(value=walks))
            some = {"all 32": ratings, "4 chosen": bo.keep_agreeing(ratings, 4)}
            for name, own in (some | {"any 4": ratings.select(raters=range(4))}).items():
                track = Track.of(own, own.dimensions[0], 3, 0, None)
                verdicts[recordings, name].append(track.agreement.verdict)
    table = pd.DataFrame(verdicts).apply(pd.Series.value_counts).fillna(0).T
    show("Verdicts on simulated random walks", table.reset_index(names=["recordings", "raters"]))


def changes():
    """A true move is one of over 0.05. Raters' lags in each task are taken off first."""
    truths = {task: green_truth(task) for task in "AB"}
    tasks = {task: green().select(recordings=[task]) for task in "AB"}
    moved = [own.shift(bo.estimate_lag(own, truths[task])) for task, own in tasks.items()]
    ratings = bo.read_ratings([own.to_frame() for own in moved], scale=(0, 1))
    rng, rows = np.random.default_rng(0), []

    def true_at(table, time):
        values = [np.interp(time, *truths[task].to_numpy().T) for task in "AB"]
        return np.where(table["recording"] == "A", *values)

    def true_mean(table, side):
        start, end = table[f"{side}_start"], table[f"{side}_end"]
        return np.mean(
            [true_at(table, start + part * (end - start)) for part in np.arange(50) / 50], 0
        )

    for size in 4, 10:
        found = defaultdict(list)
        for _ in range(20 if size == 4 else 1):
            fit = bo.fit_em(ratings.select(raters=rng.permutation(ratings.raters)[:size]))
            table, pairs = fit.changes(3, hop=1), fit.pairs(3, within=3)
            table["true"] = true_at(table, table["end"]) - true_at(table, table["start"])
            pairs["true"] = true_mean(pairs, "second") - true_mean(pairs, "first")
            found["changes"].append(table), found["pairs"].append(pairs)
        for name, tables in found.items():
            table = pd.concat(tables).dropna(subset="direction")
            said, moves = table["direction"].cat.codes - 1, abs(table["true"]) > 0.05
            rows.append(
                {
                    "raters": size,
                    "table": name,
                    "right": (said == np.sign(table["true"]))[moves].mean(),
                    "opposite": (said == -np.sign(table["true"]))[moves].mean(),
                    "same, where the truth is still": (said == 0)[
                        table["true"].abs() < 1e-3
                    ].mean(),
                }
            )
    show("Directions on green", rows)


if __name__ == "__main__":
    main(
        accuracy,
        sizes,
        calm_videos,
        other_designs,
        bad_raters,
        probabilities,
        reliability,
        random_walks,
        changes,
    )
