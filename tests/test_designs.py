"""Formulas, covariates and what is read from them."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from conftest import QUICK, long_table
from scipy.stats import ttest_ind

import bayesord as bo
from bayesord.cli import main
from bayesord.posterior.distribution import terms_of
from bayesord.study.covariates import Steps
from bayesord.study.matrix import DesignMatrix, Request

CLIPS, RATERS, SECONDS = 8, 6, 50
FORMULA = "~ condition * diagnosis + loudness"
TRACES = pd.DataFrame(
    [(str(c), str(c), str(r)) for c in range(CLIPS) for r in range(RATERS)],
    columns=["recording", "source", "rater"],
)
TIME = np.tile(np.arange(SECONDS * 1.0), (len(TRACES), 1))
LOUDNESS = 60 + 10 * np.random.default_rng(0).normal(size=(CLIPS, SECONDS))
BY_CLIP = pd.DataFrame(
    {"recording": range(CLIPS), "condition": ["film", "music"] * 4, "tempo": np.arange(CLIPS) ** 2}
)
BY_RATER = pd.DataFrame({"rater": range(RATERS), "diagnosis": ["control", "patient"] * 3})
BY_TIME = pd.DataFrame(
    {
        "recording": np.arange(CLIPS).repeat(SECONDS),
        "time": np.tile(np.arange(SECONDS), CLIPS),
        "loudness": LOUDNESS.ravel(),
    }
)
TABLES = [BY_CLIP, BY_RATER, BY_TIME]


def matrix(formula, tables=TABLES, rater_groups=None):
    steps = Steps(TRACES, TIME, np.ones(TIME.shape, bool), 1.0)
    return DesignMatrix.of(Request.of(formula, tables, rater_groups), steps, None)


def test_the_columns_span_what_formulaic_makes():
    from formulaic import model_matrix

    formula = "~ C(third) * diagnosis + log(loudness) * condition + I(tempo**2)"
    clips = BY_CLIP.assign(third=np.arange(CLIPS) % 3)
    own = matrix(formula, [clips, BY_RATER, BY_TIME])
    signals = np.dstack([own.signals, np.ones(TIME.shape)])[..., own.signal_of]
    ours = (own.static[:, None] * signals).reshape(TIME.size, -1)
    rows = clips.merge(BY_RATER, how="cross").merge(BY_TIME)
    theirs = model_matrix(formula, rows.sort_values(["recording", "rater", "time"])).to_numpy()
    ranks = [np.linalg.matrix_rank(m) for m in (ours, theirs, np.hstack([ours, theirs]))]
    assert ranks == [theirs.shape[1]] * 3 == [ours.shape[1]] * 3


def test_slopes_vary_for_whatever_varies_within_a_unit():
    own = matrix(FORMULA + " + loudness:diagnosis")
    slopes = {unit: {*map(":".join, own.random_terms(unit))} for unit in ("rater", "recording")}
    assert slopes["rater"] == {"", "condition", "loudness"}
    assert slopes["recording"] == {"", "diagnosis", "loudness", "loudness:diagnosis"}


def test_a_step_takes_the_mean_of_a_fast_covariate_and_holds_a_slow_one():
    fast = pd.DataFrame({"time": np.arange(4 * SECONDS) / 4, "x": np.arange(4 * SECONDS)})
    slow = pd.DataFrame({"time": [0, 20, 49], "y": [1, 5, 5], "scene": ["in", "out", "in"]})
    found = matrix("~ x + y + scene", [fast.iloc[::-1], slow]).covariates
    np.testing.assert_allclose(found["x"].values, 4 * TIME + 1.5)
    np.testing.assert_allclose(found["y"].values, np.where(TIME < 20, 1, 5))
    np.testing.assert_array_equal(found["scene"].values, (TIME >= 20) & (TIME < 49))


def test_a_file_with_decimal_commas_gives_the_same_numbers(tmp_path):
    table = BY_RATER.assign(age=np.arange(RATERS) ** 2 + 20.5)
    path = tmp_path / "raters.csv"
    table.rename(columns={"rater": "Participant"}).to_csv(path, sep=";", decimal=",", index=False)
    np.testing.assert_allclose(matrix("~ age", path).static, matrix("~ age", table).static)


@pytest.mark.parametrize(
    "formula, tables, message",
    [
        ("~ pitch", TABLES, "'pitch', and no covariate.*condition, tempo"),
        ("~ tempo", BY_CLIP[:-1], "tempo is missing for recording 7"),
        ("~ diagnosis", BY_RATER.replace("patient", "NA"), "missing for rater 1, rater 3"),
        ("~ loudness", BY_TIME.query("time < 30"), "runs from 0 to 29 s"),
        ("~ loudness", BY_TIME.query("time < 9 or time > 29"), "missing from 8 s"),
        ("~ loudness", BY_TIME.replace(LOUDNESS[2, 5], np.nan), "recording 2 is missing from 5 s"),
        ("~ loudness", BY_TIME.drop(columns="time"), "two values for recording 0"),
        ("~ tempo", BY_CLIP.astype(str).replace("49", "fast"), "numbers, and also fast"),
        ("~ tempo + bpm", BY_CLIP.eval("bpm = 2 * tempo + 1"), "bpm is collinear with tempo"),
        ("~ condition * a", BY_CLIP.assign(a=[*"xxxyxyxy"]), "condition:a is collinear"),
        ("~ a", BY_RATER.assign(a=[*"xxxxxy"]), r"confounded with one rater \(5\)"),
        ("~ a", BY_RATER.assign(a=3), "a is 3 for all"),
        ("~ log(tempo)", TABLES, "does not exist where tempo is 0"),
        ("~ condition:diagnosis", TABLES, r"Write condition \* diagnosis"),
        ("~ tempo + (1 | rater)", TABLES, "added for you"),
        ("y ~ tempo", TABLES, "nothing before"),
        ("~ 0 + condition", TABLES, "keep its intercept"),
        ("~ (tempo + condition)**99", TABLES, "powers up to"),
        (None, TABLES, "Say how"),
        ("~ tempo", BY_CLIP.drop(columns="recording"), "a key"),
    ],
)
def test_mistakes_are_named(formula, tables, message):
    with pytest.raises(bo.InputError, match=message):
        matrix(formula, tables)


def test_a_formula_is_never_run(tmp_path):
    mark = (tmp_path / "ran").as_posix()
    for formula in (
        f"~ open('{mark}', 'w')",
        f"~ {{open('{mark}', 'w')}}",
        f"~ log(open('{mark}', 'w'))",
    ):
        with pytest.raises(bo.InputError, match="cannot hold"):
            matrix(formula)
    assert not list(tmp_path.iterdir())


@pytest.fixture(scope="module")
def table():
    """Loudness lifts Low to Medium by 0.1 a unit, patients rate 2 higher and leave Medium for
    Low four times as often, and films never reach High."""
    rng, traces = np.random.default_rng(1), {}
    for clip, rater in np.ndindex(CLIPS, RATERS):
        path = [rng.integers(2 + clip % 2)]
        for loudness in LOUDNESS[clip, :-1]:
            odds = np.where(np.eye(3), 1, 0.08)
            odds[0, 1] *= np.exp(0.1 * (loudness - 60))
            odds[1, 0] *= 4 ** (rater % 2)
            odds[:2, 2] *= clip % 2
            path.append(rng.choice(3, p=odds[path[-1]] / odds[path[-1]].sum()))
        offset = 2 * (rater % 2) + 0.2 * rater
        traces[clip, rater] = 10 * np.array(path) + offset + rng.normal(0, 1, SECONDS)
    return long_table(traces, 1)


@pytest.fixture(scope="module")
def written(table, tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    files = [str(folder / f"{name}.csv") for name in ("ratings", "clips", "raters", "sound")]
    for frame, path in zip([table, *TABLES], files, strict=True):
        frame.to_csv(path, index=False)
    options = [f"--{name}={number}" for name, number in QUICK.items()]
    options += ["--method", "posterior", "--transitions", FORMULA, "--covariates", *files[1:]]
    assert main(["convert", files[0], "-o", str(folder / "out"), "--no-report", *options]) == 0
    return folder / "out"


@pytest.fixture(scope="module")
def fit(written):
    return bo.load(written)


def test_posterior_effects_are_in_the_users_units(fit, written):
    effects = fit.effects(0.99).set_index(["term", "from_state", "to_state"])
    for cell, truth in {
        ("loudness", 0, 1): 0.1,
        ("diagnosis[patient - control]", 1, 0): 1.39,
    }.items():
        assert 0 < effects.loc[cell, "lower"] < truth < effects.loc[cell, "upper"]
    assert effects.loc[("loudness", 1, 0), "lower"] < 0 < effects.loc[("loudness", 1, 0), "upper"]
    assert fit.effect_tests().set_index("term").loc["loudness", "tail_probability"] < 0.02
    np.testing.assert_allclose(pd.read_csv(written / "effects.csv")["mean"], effects["mean"])
    turned = fit.effects(reference={"diagnosis": "patient"})
    np.testing.assert_allclose(abs(turned["mean"]), abs(effects["mean"]))
    width = [fit.effects(raters=who).eval("upper - lower").mean() for who in ("these", "all")]
    assert width[0] < width[1]


def test_posterior_predictions_and_contrasts_agree(fit):
    at = {"condition": "music", "diagnosis": "control"}
    along = fit.along("loudness", [50, 70], at=at)
    rising = along.transitions.query("from_state == 0 and to_state == 1")["estimate"]
    truth = 0.08 * np.exp([-1, 1])
    np.testing.assert_allclose(rising, truth / (1.08 + truth), rtol=0.5)
    for comparison in (
        fit.compare(70, 50, by="loudness", at=at),
        fit.compare(at | {"loudness": 70}, at | {"loudness": 50}),
    ):
        assert comparison.transitions["difference"][1] == pytest.approx(np.diff(rising).item())
    for draw in lambda: bo.plots.along(fit, "condition"), lambda: bo.plots.effects(fit):
        assert draw().axes


def test_a_posterior_says_where_it_has_no_data(fit, tmp_path):
    fit.save(tmp_path / "shared.nc", ratings=False)
    for own in fit, bo.load(tmp_path / "shared.nc"):
        comparison = own.compare("music", "film", by="condition")
        assert comparison.dwell["second"].isna().tolist() == [False, False, True]
        assert comparison.dwell["first"].notna().all() and "film" in comparison.notes[0]
        effects = own.effects()
        blank = effects["term"].str.contains("condition") & (effects["from_state"] == 2)
        assert effects["mean"].isna().equals(blank) and (effects["note"] != "").equals(blank)
    assert "rater" not in own.model.study.visits.cells


def test_posterior_levels_of_rater_groups_match_a_t_test(fit):
    found = fit.compare("patient", "control", by="diagnosis").levels.iloc[0]
    low = fit.levels().query("state == 0")["mean"].to_numpy()
    lower, upper = ttest_ind(low[1::2], low[::2], equal_var=False).confidence_interval(0.9)
    assert found["lower"] < 2.2 < found["upper"]
    np.testing.assert_allclose(found[["lower", "upper"]].astype(float), [lower, upper], atol=0.25)


def test_the_samplers_changes_of_variable_leave_the_prior_as_stated(table):
    scales = {"rater": 0.5, "recording": 0.8, "turn": 0.6, "rater_slope": 0.9, "group": 0.7}
    priors = {f"{name}_scale": bo.Prior("Fixed", value=sd) for name, sd in scales.items()}
    priors["population_logit"] = bo.Prior("Normal", mu=0, sigma=0.4)
    ratings = bo.read_ratings(table.query("recording < 4 and rater < 3")).cut(25)
    model = bo.build_model(
        ratings, transitions="~ condition", covariates=BY_CLIP, priors=priors, adjust=False
    )
    drawn = pm.draw(
        terms_of(model, model["rating"]).transition, 400, mode="FAST_COMPILE", random_seed=0
    )
    logits = np.log(drawn / np.einsum("...ii->...i", drawn)[..., None])[..., ~np.eye(3, dtype=bool)]
    found = np.cov(np.hstack((logits - logits.mean(0)).swapaxes(1, 2).transpose(1, 2, 0)))
    traces = model.arrays.traces
    same = {key: np.equal.outer(*[traces[key].to_numpy()] * 2) for key in traces}
    sign = (traces["source"].astype(int).to_numpy() % 2 - 0.5) * 2**0.5
    expected = (
        0.4**2 + 0.5**2 * same["rater"] + 0.8**2 * same["source"] + 0.6**2 * same["recording"]
    )
    expected += np.outer(sign, sign) * (0.7**2 + 0.9**2 * same["rater"])
    np.testing.assert_allclose(found, expected, atol=0.2)
