"""Both speech baselines on EmoDB (Burkhardt et al., 2005), leaving one speaker out.

EmoDB has acted categories and no arousal ratings, so the target is a stand-in.
"""

import numpy as np
import pandas as pd
from common import DATA, bo, show

STAND_IN = {"anger": 1.0, "happiness": 1.0, "neutral": 0.0, "sadness": -1.0}

if __name__ == "__main__":
    clips = pd.read_csv(DATA / "emodb/labels.csv", dtype=str)
    clips["file"] = [str(DATA / "emodb" / name) for name in clips["file"]]
    target = clips["acted_emotion"].map(STAND_IN).to_numpy()
    for model in "mfcc", "wav2vec":
        for labels, values in (
            ("stand-in", target),
            ("shuffled", np.random.default_rng(0).permutation(target)),
        ):
            result = bo.speech.cross_validate(
                clips.assign(target=values), model, encoder="facebook/wav2vec2-base-960h"
            )
            scores = result.scores
            show(
                f"{model}, {labels} labels",
                scores.assign(ratio=scores["rmse"] / scores["rmse"].iloc[1]),
            )
