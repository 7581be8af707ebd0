"""The middle layer of a frozen wav2vec 2.0 model.

The last layers specialise in the pretraining task, and prosody is clearest midway.
"""

from collections import defaultdict

import numpy as np
import torch

from bayesord.io.cells import opening

SHORTEST = 400  # Samples: the 25 ms that the convolutions need for one frame.
ADDED_VARIANCE = 1e-7  # As in transformers' Wav2Vec2FeatureExtractor.


def device() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


class Encoder:
    def __init__(self, name: str) -> None:
        from transformers import AutoConfig, AutoModel, logging

        logging.set_verbosity_error()
        with opening(name, "a wav2vec 2.0 model"):
            config = AutoConfig.from_pretrained(name)
            config.num_hidden_layers = max(config.num_hidden_layers // 2, 1)
            config.add_adapter = False
            network = AutoModel.from_pretrained(name, config=config)
        if getattr(config, "do_stable_layer_norm", False):
            # In these models that norm follows the last layer; in the others it precedes the first.
            network.encoder.layer_norm = torch.nn.Identity()
        self.network = network.float().to(device()).eval()

    @torch.inference_mode()
    def hidden_states(self, waves: list[np.ndarray]) -> list[np.ndarray]:
        """A (frames, channels) array for each wave, the same as if it had been run alone.

        Only waves of one length share a batch, so none is padded. An attention mask would hide
        padding from models with feat_extract_norm="layer", but the others normalise over it.
        """
        by_length = defaultdict(list)
        found: dict[int, np.ndarray] = {}
        for at, wave in enumerate(waves):
            by_length[len(wave)].append(at)
        for length, members in by_length.items():
            batch = np.array([waves[at] for at in members], np.float32)
            batch -= batch.mean(1, keepdims=True)
            batch /= np.sqrt(batch.var(1, keepdims=True) + ADDED_VARIANCE)
            batch = np.pad(batch, [(0, 0), (0, max(SHORTEST - length, 0))])
            hidden = self.network(torch.from_numpy(batch).to(device())).last_hidden_state
            found.update(zip(members, hidden.cpu().numpy(), strict=True))
        return [found[at] for at in range(len(waves))]
