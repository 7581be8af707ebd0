"""The speech baselines of Cauzinille et al.: can these labels be learnt from audio?"""

from importlib.util import find_spec

if _lacking := [name for name in ("torch", "transformers", "librosa") if not find_spec(name)]:
    raise ModuleNotFoundError(
        f"The speech baselines need {', '.join(_lacking)}. In a clone of bayesord, run: "
        'pip install ".[speech]"',
        name="bayesord.speech",
    )

from bayesord.speech.clips import clips_from_fit, read_clips
from bayesord.speech.model import SpeechModel, load_model
from bayesord.speech.training import (
    CrossValidation,
    cross_validate,
    cross_validate_and_train,
    train,
)

__all__ = [
    "CrossValidation",
    "SpeechModel",
    "clips_from_fit",
    "cross_validate",
    "cross_validate_and_train",
    "load_model",
    "read_clips",
    "train",
]
