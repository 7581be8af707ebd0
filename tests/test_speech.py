"""Run with `pytest -m speech`, after installing the speech extra."""

import numpy as np
import pandas as pd
import pytest
from conftest import long_table

import bayesord as bo
from bayesord.cli import main

pytestmark = pytest.mark.speech
ENCODER = "facebook/wav2vec2-base-960h"


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """Simulated stereo tones whose pitch follows the rated level, at several sample rates."""
    import soundfile

    folder, rng, traces = tmp_path_factory.mktemp("speech"), np.random.default_rng(0), {}
    for number, rate in enumerate([8000, 16000, 22050, 44100]):
        levels = rng.permutation(np.arange(15) % 3)
        phase = np.cumsum(np.repeat(150 * 2.0**levels, 3 * rate)) * 2 * np.pi / rate
        soundfile.write(
            folder / f"talk{number}.flac",
            0.3 * np.sin(phase)[:, None] + rng.normal(0, 0.01, (len(phase), 2)),
            rate,
        )
        traces |= {
            (f"talk{number}", rater): rater + np.repeat(levels, 30) + rng.normal(0, 0.1, 450)
            for rater in (0, 1)
        }
    bo.write_table(long_table(traces), folder / "ratings.csv")
    assert main(["convert", str(folder / "ratings.csv"), "-o", str(folder), "--no-report"]) == 0
    return folder


@pytest.fixture
def clips(corpus):
    return bo.speech.clips_from_fit(bo.load(corpus / "fit.nc"), corpus, "merged")


@pytest.mark.parametrize("target", ["soft", "hard", "merged"])
def test_from_ratings_to_predictions(corpus, target):
    out = corpus / target
    assert (
        main(
            [
                "speech",
                str(corpus / "fit.nc"),
                "--audio",
                str(corpus),
                "--target",
                target,
                "--epochs",
                "8",
                "-o",
                str(out),
            ]
        )
        == 0
    )
    ours, mean = pd.read_csv(out / "scores.csv")["rmse"]
    assert ours < 0.7 * mean
    table = pd.read_csv(out / "predictions.csv")
    again = bo.speech.load_model(out / "model.safetensors").predict(table[["file", "start", "end"]])
    assert np.corrcoef(again["prediction"], table["target"])[0, 1] > 0.9


def test_the_test_folds_targets_and_audio_are_never_seen(clips):
    def first_clip(table):
        return bo.speech.cross_validate(table, epochs=2).predictions["prediction"][0]

    changed = clips.copy()
    changed.loc[changed["recording"] == "talk0", "target"] += 100
    changed.loc[1:14, "file"] = clips["file"].iloc[-1]
    assert first_clip(changed) == pytest.approx(first_clip(clips), abs=1e-5)


def test_wav2vec_features_are_cached_and_resume(clips, tmp_path):
    options = {"model": "wav2vec", "encoder": ENCODER, "cache": tmp_path / "cache", "epochs": 15}
    some = clips[::3]
    model = bo.speech.train(some, **options)
    files = sorted((tmp_path / "cache").iterdir())
    made = [file.stat().st_mtime_ns for file in files[1:]]
    assert len(files) == 20 and np.load(files[0]).shape == (149, 768)
    files[0].unlink()
    model.save(tmp_path / "model")
    predicted = bo.speech.load_model(tmp_path / "model").predict(some, tmp_path / "cache")
    assert files[0].exists() and made == [file.stat().st_mtime_ns for file in files[1:]]
    assert np.corrcoef(predicted["prediction"], predicted["target"])[0, 1] > 0.8


def test_bad_audio_is_named_before_training(clips, tmp_path):
    (tmp_path / "broken.wav").write_text("no audio")
    clips.loc[:1, "file"] = [str(tmp_path / "broken.wav"), "gone.wav"]
    with pytest.raises(bo.InputError, match=r"broken.wav \(unreadable\), gone.wav \(missing\)"):
        bo.speech.train(clips)
