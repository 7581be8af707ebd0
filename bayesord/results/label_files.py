"""A fit's labels or consensus as files."""

import os
import shutil
from pathlib import Path

from bayesord.errors import require_choice
from bayesord.io import tier_writing
from bayesord.io.writing import staged, write_pieces
from bayesord.results import tables, targets
from bayesord.results.labelled import Labelled

SUFFIXES = {"csv": ".csv", "parquet": ".parquet", "eaf": ".eaf", "textgrid": ".TextGrid"}
PIECE = 200_000  # Frames made into a table at a time, so that memory does not grow with the corpus.


def write_labels(fit: Labelled, path: str | os.PathLike[str], consensus: bool) -> None:
    path = Path(path)
    require_choice("label format", kind := path.suffix.lower().lstrip("."), SUFFIXES)
    with staged(path.parent, fit.ratings.files) as folder:
        if kind in ("eaf", "textgrid"):
            runs = targets.runs(fit, consensus)
            tier_writing.write(
                runs.assign(rater="consensus") if consensus else runs,
                folder / path.stem,
                SUFFIXES[kind],
            )
            if len(fit.ratings.recordings) == 1:
                shutil.move(next((folder / path.stem).iterdir()), folder / path.name)
        elif consensus:
            pieces = targets.pieces(fit, targets.SLOTS_AT_ONCE)
            write_pieces(lambda piece: targets.piece_table(fit, piece), pieces, folder / path.name)
        else:
            starts = range(0, len(fit.state), PIECE)
            write_pieces(
                lambda at: tables.labels(fit, slice(at, at + PIECE)), starts, folder / path.name
            )
