"""Features of clips: MFCCs, or frozen wav2vec 2.0 activations that are cached on disk."""

import hashlib
import inspect
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import librosa
import numpy as np
import pandas as pd

from bayesord.caches import cache_folder
from bayesord.errors import require_choice
from bayesord.io.writing import staged
from bayesord.progress import progress
from bayesord.speech.clips import RATE, waveform
from bayesord.speech.encoder import Encoder

DEFAULT_ENCODER = "facebook/wav2vec2-large-xlsr-53"
FRAMES = {"mfcc": 120, "wav2vec": 150}
BATCH = 8


@dataclass(frozen=True)
class Features:
    """One (frames, channels) array for each clip. Cached ones stay on disk until needed."""

    items: Sequence[np.ndarray | Path]

    def __getitem__(self, clip: int) -> np.ndarray:
        item = self.items[clip]
        return (np.load(item) if isinstance(item, Path) else item).astype(np.float32)


def extract(
    clips: pd.DataFrame, model: str, encoder: str, cache: str | os.PathLike[str] | None
) -> Features:
    require_choice("speech model", model, FRAMES)
    spans = list(clips[["file", "start", "end"]].itertuples(index=False, name=None))
    if model == "wav2vec":
        return Features(_activations(spans, encoder, Path(cache or cache_folder())))
    items = []
    with progress("Computing MFCCs", len(spans)) as advance:
        for span in spans:
            samples = waveform(*span)
            samples = np.pad(samples, (0, max(1024 - len(samples), 0)))
            mfcc = librosa.feature.mfcc(
                y=samples, sr=RATE, n_mfcc=13, n_fft=1024, hop_length=RATE // 40
            )
            items.append(mfcc.T[: FRAMES["mfcc"]])
            advance(len(items))
    return Features(items)


def _activations(spans: list[tuple], encoder: str, cache: Path) -> list[Path]:
    """Each clip's file in the cache, named by its samples and the encoder, and made if missing."""
    stamps = [(f.name, f.stat().st_mtime_ns) for f in sorted(Path(encoder).glob("*"))]
    # With the code that makes them, so that an upgrade cannot be served the old features.
    code = [Path(inspect.getfile(part)).read_bytes() for part in (Encoder, extract)]
    identity = hashlib.sha256(repr((encoder, stamps, code)).encode()).digest()
    paths, waiting, network = [], {}, None
    with progress("Running wav2vec 2.0", len(spans)) as advance:
        for span in spans:
            samples = waveform(*span)
            digest = hashlib.sha256(identity + samples.tobytes()).hexdigest()
            paths.append(cache / f"{digest[:32]}.npy")
            if not paths[-1].exists():
                waiting[paths[-1].name] = samples
            if len(waiting) == BATCH or (waiting and len(paths) == len(spans)):
                network = network or Encoder(encoder)
                found = network.hidden_states(list(waiting.values()))
                with staged(cache) as folder:
                    for name, frames in zip(waiting, found, strict=True):
                        np.save(folder / name, frames.astype(np.float16))
                waiting.clear()
            advance(len(paths))
    return paths
