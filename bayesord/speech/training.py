"""Training, and cross-validation that leaves out one recording or speaker."""

import copy
import os
from dataclasses import dataclass
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch.nn import functional

from bayesord.errors import InputError, require_choice, require_positive, require_seed
from bayesord.progress import progress
from bayesord.speech.clips import checked
from bayesord.speech.encoder import device
from bayesord.speech.features import DEFAULT_ENCODER, Features, extract
from bayesord.speech.model import SpeechModel

BATCH = 16
EPOCHS = 40
PATIENCE = 5  # Epochs without a better validation loss.
VALIDATION_SHARE = 0.2

type Cache = str | os.PathLike[str] | None


@dataclass(frozen=True, repr=False)
class CrossValidation:
    predictions: pd.DataFrame  # the clips, with fold, target, prediction and training_mean
    folds: pd.DataFrame  # fold predictor rmse mse mae

    @property
    def scores(self) -> pd.DataFrame:
        """Table 2 of the paper: the mean and SD over folds, beside predicting the training mean."""
        table = self.folds.groupby("predictor", sort=False)[["rmse", "mse", "mae"]].agg(
            ["mean", "std"]
        )
        table.columns = [name if kind == "mean" else f"{name}_sd" for name, kind in table.columns]
        return table.reset_index()

    def __repr__(self) -> str:
        return self.scores.round(3).to_string(index=False)


@dataclass(frozen=True)
class _Task:
    """Checked clips and their features, from which any number of models are trained."""

    clips: pd.DataFrame  # with a `target` and a `fold`
    classes: list[str]
    wanted: np.ndarray  # (clips, outputs) what the network should give
    features: Features
    kind: str
    encoder: str
    epochs: int
    seed: int


def _task(
    clips: pd.DataFrame,
    fewest_folds: int,
    model: str,
    encoder: str,
    by: str | None,
    epochs: int,
    cache: Cache,
    seed: int,
) -> _Task:
    require_positive("epochs", epochs)
    require_seed(seed)
    clips = checked(clips)
    by = by or next(name for name in ("speaker", "recording", "file") if name in clips)
    require_choice("column of the clips", by, clips.columns)
    columns = [name for name in clips if str(name).startswith("p_")]
    if not columns and "target" not in clips:
        raise InputError("The clips need a target column, or p_ columns of soft labels.")
    wanted = clips[columns or ["target"]].apply(pd.to_numeric, errors="coerce").to_numpy(float)
    if (lacking := ~np.isfinite(wanted).all(1) | clips[by].isna().to_numpy()).any():
        raise InputError(
            f"Clip {lacking.argmax() + 1} ({clips['file'][lacking.argmax()]}) "
            f"needs a numeric target and a {by}."
        )
    level = wanted @ np.arange(len(columns)) if columns else wanted[:, 0]
    clips = clips.assign(target=level, fold=clips[by].astype(str))
    if clips["fold"].nunique() < fewest_folds:
        raise InputError("Cross-validation needs at least two recordings or speakers.")
    classes, features = [name[2:] for name in columns], extract(clips, model, encoder, cache)
    return _Task(clips, classes, wanted, features, model, encoder, epochs, seed)


def _trained(task: _Task, rows: np.ndarray) -> SpeechModel:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(task.seed)
        blank = SpeechModel(task.kind, task.encoder, task.features[0].shape[1], task.classes)
        return _learn(blank, task, rows)


def _learn(model: SpeechModel, task: _Task, rows: np.ndarray) -> SpeechModel:
    """Train on `rows` alone. Some of their recordings or speakers decide when to stop."""
    features, wanted, fold = task.features, task.wanted, task.clips["fold"].to_numpy()
    rng = np.random.default_rng(task.seed)
    unit = fold[rows] if len(set(fold[rows])) > 1 else rows
    units = rng.permutation(np.unique(unit))
    if len(units) < 2:
        raise InputError("Training needs at least two clips.")
    held = np.isin(unit, units[: max(round(VALIDATION_SHARE * len(units)), 1)])
    learning, validation = rows[~held], rows[held]

    sums = sum(
        np.array([np.full(f.shape[1], len(f)), f.sum(0), (f**2).sum(0)], float)
        for f in map(features.__getitem__, learning)
    )
    mean, square = np.asarray(sums)[1:] / np.asarray(sums)[0]
    model.feature_scale[:] = torch.tensor(
        np.array([mean, np.sqrt(np.maximum(square - mean**2, 1e-8))])
    )
    if not model.classes:
        centre, spread = wanted[rows].mean(), wanted[rows].std() or 1.0
        model.target_scale[:] = torch.tensor([centre, spread])
        wanted = (wanted - centre) / spread
    model.to(device())
    targets = torch.tensor(wanted, dtype=torch.float32, device=device())
    loss = functional.cross_entropy if model.classes else functional.mse_loss
    optimiser = torch.optim.Adam(model.parameters(), 5e-4, fused=True)
    best, best_loss, best_epoch = model.state_dict(), np.inf, 0
    for epoch in range(task.epochs):
        model.train()
        for batch in np.array_split(rng.permutation(learning), -(-len(learning) // BATCH)):
            optimiser.zero_grad()
            loss(model(features, batch), targets[batch]).backward()
            optimiser.step()
        if (
            reached := loss(model.outputs(features, validation), targets[validation]).item()
        ) < best_loss:
            best, best_loss, best_epoch = copy.deepcopy(model.state_dict()), reached, epoch
        if epoch - best_epoch >= PATIENCE:
            break
    model.load_state_dict(best)
    return model


def _trained_on_all(task: _Task) -> SpeechModel:
    with progress("Training"):
        return _trained(task, np.arange(len(task.clips)))


def _cross_validated(task: _Task) -> CrossValidation:
    clips, parts = task.clips, []
    with progress("Training", clips["fold"].nunique()) as advance:
        for name in clips["fold"].unique():
            left_out = (clips["fold"] == name).to_numpy()
            model = _trained(task, np.flatnonzero(~left_out))
            found = model.predictions(task.features, np.flatnonzero(left_out))
            parts.append(found.assign(training_mean=clips["target"][~left_out].mean()))
            advance(len(parts))
    table = clips.assign(**pd.concat(parts))
    rows = []
    for predictor, column in (task.kind, "prediction"), ("training mean", "training_mean"):
        for fold, error in (table[column] - table["target"]).groupby(table["fold"], sort=False):
            square = (error**2).mean()
            rows.append((fold, predictor, square**0.5, square, error.abs().mean()))
    return CrossValidation(
        table, pd.DataFrame(rows, columns=["fold", "predictor", "rmse", "mse", "mae"])
    )


def train(
    clips: pd.DataFrame,
    model: str = "mfcc",
    *,
    encoder: str = DEFAULT_ENCODER,
    by: str | None = None,
    epochs: int = EPOCHS,
    cache: Cache = None,
    seed: int = 0,
) -> SpeechModel:
    """Train one model on all the clips. Arguments are those of `cross_validate`."""
    return _trained_on_all(_task(clips, 1, model, encoder, by, epochs, cache, seed))


def cross_validate(
    clips: pd.DataFrame,
    model: str = "mfcc",
    *,
    encoder: str = DEFAULT_ENCODER,
    by: str | None = None,
    epochs: int = EPOCHS,
    cache: Cache = None,
    seed: int = 0,
) -> CrossValidation:
    """Predict each speaker or recording from the others.

    Args:
        model: "mfcc" for MFCCs and a CNN, or "wav2vec" for frozen wav2vec 2.0 and a GRU.
        encoder: the wav2vec 2.0 model, by hub name or local folder.
        by: the column to leave out; by default speaker, else recording, else file.
        cache: where wav2vec features are kept; by default ~/.cache/bayesord.
    """
    return _cross_validated(_task(clips, 2, model, encoder, by, epochs, cache, seed))


def cross_validate_and_train(
    clips: pd.DataFrame, **settings: Any
) -> tuple[CrossValidation, SpeechModel]:
    """Both results from one extraction of features. Settings are those of `cross_validate`."""
    arguments = signature(cross_validate).bind(clips, **settings)
    arguments.apply_defaults()
    task = _task(fewest_folds=2, **arguments.arguments)
    return _cross_validated(task), _trained_on_all(task)
