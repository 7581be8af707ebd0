"""Write a small simulated corpus in the layout of MSP-Conversation and MSP-Podcast."""

import json
import sys
from pathlib import Path

import numpy as np

import bayesord as bo

HEADER = (
    "Time of Rating,2020-01-01 00:00:00\nMultimedia File,{part}.wav\nLower Label,low\n"
    "Upper Label,high\nMinimum Value,-100\nMaximum Value,100\nNumber of Steps,9\n"
    "Second,Rating\n%%%%%%,%%%%%%\n"
)
CATEGORY_OF_STATE = ["Sad", "Neutral", "Happy"]


def write(folder, conversations=3, seconds=150, seed=0):
    """Each conversation has two parts, and starts 100 s into its podcast."""
    rng, folder = np.random.default_rng(seed), Path(folder)
    simulated = bo.simulate(
        2 * conversations, 6, seconds, 50, dimensions=("arousal", "valence"), seed=seed
    )
    part = {
        name: f"MSP-Conversation_{at // 2 + 1:04}_{at % 2 + 1}"
        for at, name in enumerate(simulated.ratings.recordings)
    }
    for (recording, rater, dimension), trace in simulated.ratings.to_frame().groupby(
        ["recording", "rater", "dimension"]
    ):
        kept = trace[rng.random(len(trace)) < rng.uniform(0.1, 1)]
        kept = kept.assign(time=(kept["time"] + rng.uniform(0, 0.015, len(kept))).round(4))
        path = folder / "Annotations" / dimension.title() / f"{part[recording]}_00{rater[-1]}.csv"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(
            HEADER.format(part=part[recording])
            + kept[["time", "value"]].to_csv(header=False, index=False)
        )

    wholes, parts, turns, votes = [], [], {}, ["FileName,EmoDetail"]
    for at, (recording, name) in enumerate(part.items()):
        conversation, opens = name[:-2], at % 2 * seconds
        wholes += [f"{conversation};100;{100 + 2 * seconds}"] * (at % 2)
        parts.append(f"{name};{100 + opens};{100 + opens + seconds}")
        states = simulated.stimulus.query(f"recording == '{recording}' and dimension == 'arousal'")[
            "state"
        ].to_numpy()
        for start in range(1, seconds - 8, 9):
            turn = f"MSP-PODCAST_{at:04}_{start:04}"
            turns[turn] = {
                "Conversation": conversation,
                "Start_Time": opens + start,
                "End_Time": opens + start + 8,
            }
            heard = np.where(
                rng.random(5) < 0.85, CATEGORY_OF_STATE[states[(start + 4) * 50]], "Angry"
            )
            votes += [
                f'{turn}.wav,"WORKER{n}; {c}; {c},Other; A:4; V:4; D:4;"'
                for n, c in enumerate(heard)
            ]
    files = {
        "Time_Labels/conversations.txt": "\n".join(wholes),
        "Time_Labels/conversation_parts.txt": "\n".join(parts),
        "Time_Labels/segments.json": json.dumps(turns),
        "Labels/labels_detailed.csv": "\n".join(votes),
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text + "\n")


if __name__ == "__main__":
    write(sys.argv[1])
