"""The paper's two networks. Both take (clips, frames, channels) and a mask of real frames."""

import torch
from torch import nn


class Convolutional(nn.Module):
    """Three 3x3 convolutions and three linear layers.

    The paper gives two filter counts and two poolings for three convolutions. Here the third
    repeats the second's 128 filters, and is not pooled.
    """

    def __init__(self, frames: int, channels: int, outputs: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *(nn.Conv2d(1, 64, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
            *(nn.Conv2d(64, 128, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
            *(nn.Conv2d(128, 128, 3, padding=1), nn.ReLU(), nn.Flatten()),
            *(nn.Dropout(0.3), nn.Linear(128 * (frames // 4) * (channels // 4), 128), nn.ReLU()),
            *(nn.Dropout(0.3), nn.Linear(128, 64), nn.ReLU()),
            nn.Linear(64, outputs),
        )

    def forward(self, features: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        return self.layers(features[:, None].to(memory_format=torch.channels_last))


class Recurrent(nn.Module):
    """One GRU layer of 128 units, averaged over the clip's real frames."""

    def __init__(self, frames: int, channels: int, outputs: int) -> None:
        super().__init__()
        self.recurrent = nn.GRU(channels, 128, batch_first=True)
        self.head = nn.Sequential(nn.Dropout(0.1), nn.Linear(128, outputs))

    def forward(self, features: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        hidden, _ = self.recurrent(features)
        return self.head((hidden * mask[..., None]).sum(1) / mask.sum(1, keepdim=True))


NETWORKS: dict[str, type[nn.Module]] = {"mfcc": Convolutional, "wav2vec": Recurrent}
