"""A trained network with its scaling: apply it, save it, load it."""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from safetensors import safe_open
from safetensors.torch import save
from torch import nn

from bayesord.errors import InputError
from bayesord.io.cells import opening
from bayesord.io.writing import staged
from bayesord.speech.clips import checked
from bayesord.speech.encoder import device
from bayesord.speech.features import FRAMES, Features, extract
from bayesord.speech.networks import NETWORKS

FORMAT = "2"  # Models without it learnt from wav2vec features of padded clips.


class SpeechModel(nn.Module):
    """Predicts a rating, or, if it has `classes`, their probabilities and the expected level."""

    feature_scale: torch.Tensor  # (2, channels): mean and SD
    target_scale: torch.Tensor  # (2,)

    def __init__(self, kind: str, encoder: str, channels: int, classes: list[str]) -> None:
        super().__init__()
        self.about = {"kind": kind, "encoder": encoder, "channels": channels, "classes": classes}
        self.kind, self.encoder, self.classes = kind, encoder, classes
        self.network = NETWORKS[kind](FRAMES[kind], channels, len(classes) or 1)
        self.register_buffer("feature_scale", torch.ones(2, channels))
        self.register_buffer("target_scale", torch.tensor([0.0, 1.0]))

    def forward(self, features: Features, rows: np.ndarray) -> torch.Tensor:
        """Logits, or standardised ratings, of these clips."""
        mean, sd = self.feature_scale
        batch = torch.zeros(len(rows), FRAMES[self.kind], len(mean))
        mask = torch.zeros(batch.shape[:2])
        for at, row in enumerate(rows):
            frames = torch.from_numpy(features[row])
            batch[at, : len(frames)], mask[at, : len(frames)] = frames, 1
        batch, mask = batch.to(mean.device), mask.to(mean.device)
        return self.network((batch - mean) / sd * mask[..., None], mask)

    @torch.no_grad()
    def outputs(self, features: Features, rows: np.ndarray) -> torch.Tensor:
        self.eval()
        return torch.cat([self(features, rows[at : at + 64]) for at in range(0, len(rows), 64)])

    def predictions(self, features: Features, rows: np.ndarray) -> pd.DataFrame:
        outputs = self.outputs(features, rows)
        if not self.classes:
            ratings = self.target_scale[0] + self.target_scale[1] * outputs[:, 0]
            return pd.DataFrame({"prediction": ratings.cpu().numpy()}, rows)
        soft = outputs.softmax(1).cpu().numpy()
        table = pd.DataFrame(soft, rows, [f"predicted_{name}" for name in self.classes])
        return table.assign(prediction=soft @ np.arange(len(self.classes)))

    def predict(
        self, clips: pd.DataFrame, cache: str | os.PathLike[str] | None = None
    ) -> pd.DataFrame:
        """The clips with a `prediction` column added."""
        clips = checked(clips)
        features = extract(clips, self.kind, self.encoder, cache)
        return clips.assign(**self.predictions(features, np.arange(len(clips))))

    def save(self, path: str | os.PathLike[str]) -> None:
        """One safetensors file. It names the wav2vec encoder, but does not hold it."""
        tensors = {name: tensor.cpu().contiguous() for name, tensor in self.state_dict().items()}
        header = {"bayesord": json.dumps(self.about), "format": FORMAT}
        with staged(Path(path).parent) as folder:
            (folder / Path(path).name).write_bytes(save(tensors, header))


def load_model(path: str | os.PathLike[str]) -> SpeechModel:
    with opening(path, "a saved speech model"), safe_open(path, "pt") as file:
        model = SpeechModel(**json.loads(file.metadata()["bayesord"]))
        if model.kind == "wav2vec" and "format" not in file.metadata():
            raise InputError(
                f"{path} learnt from wav2vec features that depended on padding, and would "
                "misread the corrected ones. Train it again."
            )
        model.load_state_dict({name: file.get_tensor(name) for name in file.keys()})  # noqa: SIM118
    return model.to(device())
