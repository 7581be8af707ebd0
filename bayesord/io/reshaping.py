"""Tables in other shapes, made into ones with a row for each time."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesord.errors import InputError
from bayesord.io import columns, matrices
from bayesord.io.cells import Table
from bayesord.io.mixing import hint
from bayesord.io.naming import Place
from bayesord.io.numbers import distinct, rating_values
from bayesord.io.request import NotRatings, Request
from bayesord.io.times import read_times
from bayesord.io.timing import is_blank
from bayesord.ratings import KEYS

STAMPED = re.compile(r"(\D*?)(-?\d+(?:[:.,]\d+)*(?:[eE][+-]\d+)?|-?\d+ days [\d:.]+)(\D*)")
LEAST_STAMPS = 3


def with_header(table: Table, request: Request) -> Table:
    """Name the columns of a table that has no header: times and values, or segments."""
    frame = table.frame.dropna(how="all")
    width, times = frame.shape[1], []
    numeric = all(dtype.kind in "iuf" for dtype in frame.dtypes)
    if numeric and width > max(2 * len(frame), matrices.FEW):  # A matrix, with a row a rater.
        frame = matrices.as_frame(frame.to_numpy(float), table.origin, request)
        return replace(table, frame=frame, headed=frame.columns[0] != "1")
    for name in frame.columns[:2]:
        try:
            times.append(read_times(replace(table, frame=frame), name, Request()).values)
        except InputError:
            break
    steps = np.diff(times[0]) if times else np.array([-1])
    # Ratings hold still for long, and fall as often as they rise. Times do neither.
    timed = (steps < 0).sum() <= 0.05 * len(steps) and (steps > 0).sum() >= 0.3 * len(steps)
    if width == 2 and timed:
        return replace(table, frame=table.frame.set_axis(["time", "value"], axis=1), headed=True)
    if width == 3 and timed and len(times) == 2 and (times[1] > times[0]).all():
        if (times[1][:-1] <= times[0][1:] + 0.01).all():
            names = ["start", "end", "value"]
            return replace(table, frame=table.frame.set_axis(names, axis=1), headed=True)
    if (timed and width > 1) or len(times) < min(width, 2) or any(map(any, table.title)):
        raise NotRatings(
            f"{table.origin} has no header row that fits its {width} columns. Add one that names "
            "them, such as time,ann,bob. If commas mark decimals, save the file with semicolons "
            "between cells."
        )
    return table


def times_as_rows(table: Table, place: Place, request: Request) -> tuple[Table, Request] | None:
    """The long form of a table with a row for each trace and a column for each time."""
    header = list(table.frame)
    by_form: dict[tuple[str, str], dict[str, str]] = {}
    for name in header:
        if (found := STAMPED.fullmatch(name)) and not name.startswith("Unnamed"):
            by_form.setdefault((found[1], found[3]), {})[name] = found[2]
    form, stamps = max(by_form.items(), key=lambda pair: len(pair[1]), default=(("", ""), {}))
    labels = [name for name in header if name not in stamps]
    roles = columns.find_roles(labels, request.columns)
    if len(stamps) < max(LEAST_STAMPS, len(labels) / 2) or columns.is_timed(roles):
        return None
    frame = table.frame[~is_blank(table.frame)]
    unit = columns.unit_of(" ".join(form))
    keys = [roles[key] for key in KEYS if key in roles]
    split_by = [name for name in labels if name in request.split_by]
    texts = [name for name in labels if re.search(r"[^\W\d]", distinct(frame[name])[1][0])]
    # A spreadsheet may write the rater 501 as 501.0, but times start near 0.
    counts = pd.to_numeric(pd.Series(list(stamps.values())), errors="coerce")
    whole = all(map(str.isdigit, stamps.values())) or ((counts % 1 == 0).all() and counts[0] > 1)
    # Columns called 1, 2, 3 are raters, unless each row has a name of its own.
    named_rows = bool(keys or texts) and not frame.duplicated(keys or texts).any()
    words = {*columns.words_of(" ".join(form))}
    if words & {*columns.ROLES["rater"].split()} or (
        whole and not (unit or named_rows or words & {"t", "time"})
    ):
        return None

    first, *_, last = map(header.index, stamps)
    for name in header[first:last]:
        if name not in stamps and not is_blank(frame[[name]]).all():
            raise InputError(
                f"{table.origin}: the column {name!r} stands among the times, but is not written "
                f"like {header[first]!r}. Correct its header, or leave it out with ignore= "
                "(--ignore)."
            )
    frame = _without_summaries(frame, labels, list(stamps), request)
    heads = Table(pd.DataFrame({"time": list(stamps.values())}), f"{table.origin}, in the header")
    unit = request.time_unit or unit
    time = read_times(heads, "time", replace(request, time_unit=unit))
    if time.kind == "bare" and whole and np.median(np.diff(time.values)) == 1:
        rate = request.frame_rate(
            f"{table.origin} has a column for each frame",
            " If they are seconds, pass time_unit='s' (--time-unit).",
        )
        time = time._replace(values=np.round(time.values / rate, 9), kind="frames")
    if "rater" not in roles and "rater" not in place.given:
        frame = _with_raters(frame, labels, texts, [*keys, *split_by], request)
        labels = [name for name in frame if name not in stamps]
    wide = replace(table, frame=frame)
    values = [rating_values(wide, name, request) for name in stamps]
    if any(column.dtype.kind != "f" for column in values):
        values = [frame[name].to_numpy(object) for name in stamps]
    long = frame[labels].astype("category").iloc[np.arange(len(frame)).repeat(len(stamps))]
    long = long.assign(time=np.tile(time.values, len(frame)), value=np.column_stack(values).ravel())
    request = replace(request, time_unit=None if time.kind == "bare" else "s", rate=None)
    return replace(table, frame=long), request


def _without_summaries(
    frame: pd.DataFrame, labels: list[str], stamps: list[str], request: Request
) -> pd.DataFrame:
    """Spreadsheets end in rows such as "Total" and "SD"."""
    for name in labels:
        codes, texts = distinct(frame[name])
        summary = np.array([columns.is_summary(text) for text in texts])[codes]
        sd = np.array([text.casefold() == "sd" for text in texts])[codes]
        if sd.any():  # A rater's initials, unless the numbers are the others' spread.
            values = frame[stamps].astype(object).apply(pd.to_numeric, errors="coerce")
            spread = values[~(summary | sd)].std()
            summary |= sd & ((values - spread).abs().mean(axis=1) < spread.mean() / 3).to_numpy()
        if summary.any() and not summary.all():
            notes = (f"Left out the row {texts[at]!r}: it is a summary." for at in codes[summary])
            request.notes.extend(notes)
            frame = frame[~summary]
    return frame


def _with_raters(
    frame: pd.DataFrame, labels: list[str], texts: list[str], keys: list[str], request: Request
) -> pd.DataFrame:
    """Where the known columns leave several rows to a trace, those rows are its raters."""
    rows = frame.groupby(keys or np.zeros(len(frame)), dropna=False)
    if rows.ngroups == len(frame):
        return frame
    spare = [name for name in labels if name not in keys and frame[name].nunique() > 1]
    spare = [name for name in spare if name in texts or not name.startswith("Unnamed")]
    if not spare:
        request.notes.append("Took each row for a rater, and numbered them from 1.")
        return frame.assign(rater=rows.cumcount() + 1)
    if hint(spare[0]) in ("", "rater") and not frame.duplicated([*keys, spare[0]]).any():
        request.notes.append(f"Took each row for a rater, named by the column {spare[0]!r}.")
        return frame.rename(columns={spare[0]: "rater"})
    return frame
