"""Features of clips: MFCCs, or frozen wav2vec 2.0 activations that are cached on disk."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import librosa
import numpy as np
import pandas as pd
import torch

from bayesord.errors import require_choice
from bayesord.io.cells import opening
from bayesord.io.writing import staged
from bayesord.progress import progress
from bayesord.speech.clips import RATE, SECONDS, waveform

DEFAULT_ENCODER = "facebook/wav2vec2-large-xlsr-53"
FRAMES = {"mfcc": 120, "wav2vec": 150}
BATCH = 8


def device() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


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
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        return Features(_activations(spans, encoder, Path(cache or home / "bayesord")))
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
    identity = repr((encoder, stamps, "middle layer")).encode()
    paths, missing = [], {}
    with progress("Reading audio", len(spans)) as advance:
        for span in spans:
            digest = hashlib.sha256(identity + waveform(*span).tobytes()).hexdigest()
            paths.append(cache / f"{digest[:32]}.npy")
            if not paths[-1].exists():
                missing[paths[-1]] = span
            advance(len(paths))
    if not missing:
        return paths

    from transformers import AutoConfig, AutoModel, logging

    logging.set_verbosity_error()
    with opening(encoder, "a wav2vec 2.0 model"):
        # The last layers specialise in the pretraining task; prosody is clearest midway.
        config = AutoConfig.from_pretrained(encoder)
        config.num_hidden_layers = max(config.num_hidden_layers // 2, 1)
        network = AutoModel.from_pretrained(encoder, config=config).to(device()).eval()
    todo = list(missing)
    with progress("Running wav2vec 2.0", len(todo)) as advance, torch.inference_mode():
        for done in range(0, len(todo), BATCH):
            waves = [waveform(*missing[path]) for path in todo[done : done + BATCH]]
            # Always padded to 3 s, so that a clip's features do not depend on its batch.
            batch = np.zeros((len(waves), int(RATE * SECONDS)), np.float32)
            for row, wave in zip(batch, waves, strict=True):
                row[: len(wave)] = (wave - wave.mean()) / np.sqrt(wave.var() + 1e-7)
            hidden = network(torch.from_numpy(batch).to(device())).last_hidden_state.cpu().numpy()
            with staged(cache) as folder:
                for path, wave, frames in zip(todo[done:], waves, hidden, strict=False):
                    np.save(
                        folder / path.name,
                        frames[: max(len(wave) * 50 // RATE, 1)].astype(np.float16),
                    )
            advance(done + BATCH)
    return paths
