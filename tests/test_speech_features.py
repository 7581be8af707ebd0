"""wav2vec features against the whole model, on small models with random weights."""

import numpy as np
import pandas as pd
import pytest

import bayesord as bo
from bayesord.cli import main

pytestmark = pytest.mark.speech
LENGTHS = [48_000, 9_000, 20_011, 9_000]


@pytest.fixture
def clips(tmp_path):
    import soundfile

    rng, files = np.random.default_rng(0), [str(tmp_path / f"{at}.wav") for at in range(4)]
    for file, length in zip(files, LENGTHS, strict=True):
        soundfile.write(file, rng.normal(0.05, 0.1, length), 16_000, "FLOAT")
    return pd.DataFrame({"file": files, "start": 0.0, "end": 3.0, "target": range(4)})


@pytest.mark.parametrize("norm", ["layer", "group"])
def test_features_are_the_whole_models_middle_layer_in_any_batch(clips, tmp_path, norm):
    import soundfile
    import torch
    from transformers import Wav2Vec2Config, Wav2Vec2FeatureExtractor, Wav2Vec2Model

    from bayesord.speech.features import extract

    torch.manual_seed(0)
    config = Wav2Vec2Config(
        hidden_size=32,
        num_hidden_layers=4,
        num_attention_heads=2,
        intermediate_size=32,
        conv_dim=[16] * 7,
        feat_extract_norm=norm,
        do_stable_layer_norm=norm == "layer",
    )
    whole, encoder = Wav2Vec2Model(config).eval(), str(tmp_path / "encoder")
    whole.save_pretrained(encoder)
    together = extract(clips, "wav2vec", encoder, tmp_path / "together")
    for at, file in enumerate(clips["file"]):
        prepared = Wav2Vec2FeatureExtractor()(
            soundfile.read(file)[0], sampling_rate=16_000, return_tensors="pt"
        )
        with torch.no_grad():
            middle = whole(prepared.input_values, output_hidden_states=True).hidden_states[2][0]
        alone = extract(clips[at : at + 1], "wav2vec", encoder, tmp_path / "alone")
        for found in together[at], alone[0]:  # They are cached as float16.
            np.testing.assert_allclose(found, middle, rtol=1e-3, atol=1e-4)


def test_a_run_reads_each_clip_once_and_applying_spares_its_results(clips, tmp_path, monkeypatch):
    from bayesord.speech import features

    read, waveform = [], features.waveform
    monkeypatch.setattr(features, "waveform", lambda *span: read.append(span) or waveform(*span))
    monkeypatch.chdir(tmp_path)
    bo.write_table(clips, "clips.csv")
    for _ in range(2):
        assert main("speech clips.csv -o out --epochs 1".split()) == 0
    assert len(read) == 2 * len(clips)
    bo.speech.load_model("out/model.safetensors").save("copy")
    bo.speech.load_model("copy").save("copy")
    assert main("speech clips.csv --apply copy -o out".split()) == 2
    assert main("speech clips.csv --apply copy -o new".split()) == 0
    with pytest.raises(bo.InputError, match="would be lost"):
        bo.speech.load_model("copy").save("clips.csv")
