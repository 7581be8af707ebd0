"""Tables of clips: `file`, optional `start` and `end`, and a `target` or `p_` columns."""

import glob
import os
from pathlib import Path

import librosa
import numpy as np
import pandas as pd
import soundfile

from bayesord.errors import InputError, listed, require_choice
from bayesord.io.cells import Table, opening
from bayesord.io.numbers import numbers
from bayesord.io.side_tables import read_side_table
from bayesord.ratings import Ratings
from bayesord.results.fit import Fit

RATE = 16_000
SECONDS = 3.0
SHORTEST = 0.5  # Seconds of ratings that the last window of a recording needs.
SUFFIXES = (".wav", ".flac", ".ogg", ".mp3", ".aiff", ".aif", ".opus")


def read_clips(path: str | os.PathLike[str], target: str | None = "target") -> pd.DataFrame:
    """A table of clips from a file. Audio paths are relative to its folder."""
    required = ["file", target.casefold()] if target else ["file"]
    clips = read_side_table(path, required, ["start", "end", "speaker", "recording"])
    clips["file"] = [str(Path(path).parent / name) for name in clips["file"]]
    if target:
        clips["target"] = numbers(
            Table(clips.set_axis(clips.index + 2), str(path)), target.casefold()
        )
    return clips


def clips_from_fit(
    fit: Fit,
    audio: str | os.PathLike[str],
    target: str = "soft",
    dimension: str | None = None,
    windows: pd.DataFrame | float | None = None,
) -> pd.DataFrame:
    """Clips with a fit's consensus as their target.

    Args:
        audio: a folder with a file named after each recording, or a pattern with {recording}.
        target: the consensus's "soft" or "hard" label or its "fused" value; or "merged", the
            raters' plain mean rating.
        windows: by default the rated segments, or 3 s windows of continuous ratings.
    """
    require_choice("target", target, ["soft", "hard", "fused", "merged"])
    ratings = fit.ratings
    dimension = dimension or ("arousal" if "arousal" in fit.names else ratings.dimensions[0])
    require_choice("dimension", dimension, fit.names)
    if windows is None and ratings.spans is not None:
        windows = fit.consensus().query("dimension == @dimension")[["recording", "start", "end"]]
    elif not isinstance(windows, pd.DataFrame):
        windows = _rated_windows(ratings, windows or SECONDS)
    windows = ratings.windows(windows).assign(window=lambda table: table.index)
    table = fit.consensus(windows).query("dimension == @dimension and raters > 0")
    table = table.reset_index(drop=True)
    sources = dict(zip(ratings.traces["recording"], ratings.traces["source"], strict=True))
    clips = table[["start", "end", *table.columns.intersection(["speaker"])]]
    clips = clips.assign(recording=table["recording"].astype(str).map(sources))
    clips["file"] = clips["recording"].map(
        {name: _audio_file(audio, name) for name in set(sources.values())}
    )
    if target == "fused":
        return clips.assign(target=table["value"])
    if target == "merged":
        each_rater = fit.labels(windows).query("dimension == @dimension")
        return clips.assign(
            target=table["window"].map(each_rater.groupby("window")["value"].mean())
        )
    for state, name in enumerate(fit.names[dimension]):
        clips[f"p_{name}"] = (
            table[f"p_{name}"] if target == "soft" else 1.0 * (table["state"] == state)
        )
    return clips


def _rated_windows(ratings: Ratings, seconds: float) -> pd.DataFrame:
    windows = ratings.windows(seconds)
    length = windows["end"] - windows["start"]
    whole = length.groupby(windows["recording"]).transform("sum")
    return windows[length >= np.minimum(SHORTEST, whole)]


def _audio_file(audio: str | os.PathLike[str], recording: str) -> str:
    if not os.path.isdir(audio):
        return str(audio).replace("{recording}", recording)
    stem = os.path.join(audio, recording)
    found = (
        name
        for name in sorted(glob.glob(glob.escape(stem) + "*"))
        if name.lower().endswith(SUFFIXES)
    )
    return next(
        (name for name in found if stem in (name, os.path.splitext(name)[0])), stem + ".wav"
    )


def checked(clips: pd.DataFrame) -> pd.DataFrame:
    """The clips with `start` and `end` filled in, once every file is known to be readable."""
    if "file" not in clips or not len(clips):
        raise InputError("The table of clips needs a file column and at least one row.")
    durations, faults = {}, []
    for name in clips["file"].unique():
        try:
            durations[name] = soundfile.info(name).duration
        except (soundfile.SoundFileError, OSError, TypeError):
            faults.append(f"{name} ({'unreadable' if os.path.exists(str(name)) else 'missing'})")
    if faults:
        raise InputError(f"These audio files cannot be used: {listed(faults)}.")
    duration = clips["file"].map(durations)
    clips = clips.assign(start=clips.get("start", 0.0), end=clips.get("end", duration))
    clips = clips.fillna({"start": 0.0, "end": duration}).reset_index(drop=True)
    outside = (clips["start"] < 0) | (
        clips["start"] >= np.minimum(duration.to_numpy(), clips["end"])
    )
    for clip in clips[outside].itertuples():
        raise InputError(
            f"{clip.file} lasts {durations[clip.file]:g} s, and has nothing from "
            f"{clip.start:g} to {clip.end:g} s."
        )
    return clips


def waveform(file: str, start: float, end: float) -> np.ndarray:
    """At most the first 3 s, in mono at 16 kHz."""
    with opening(file, "audio"):
        samples, _ = librosa.load(file, sr=RATE, offset=start, duration=min(end - start, SECONDS))
    return samples[: int(RATE * SECONDS)]
