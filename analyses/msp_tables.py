"""Tables 1 to 4 of Wu et al., from folders in the layout of the MSP corpora.

python analyses/msp_tables.py MSP-CONVERSATION MSP-PODCAST [paper|em|posterior]
"""

import sys
from pathlib import Path

import bayesord as bo

METHODS = {
    "paper": lambda ratings, groups: bo.fit_paper(ratings),
    "em": lambda ratings, groups: bo.fit_em(ratings),
    "posterior": lambda ratings, groups: bo.fit_posterior(ratings, groups=groups),
}


def tables(conversation, podcast, method="paper"):
    ratings = bo.read_ratings(Path(conversation, "Annotations"), dimensions=["arousal", "valence"])
    ratings = bo.keep_agreeing(ratings.resample(59).smooth(1.0), 4)
    categories = bo.read_msp_categories(Path(podcast, "Labels/labels_detailed.csv"))
    turns = bo.read_msp_turns(Path(conversation, "Time_Labels")).merge(categories, how="left")
    return bo.evaluate_turns(ratings, turns, METHODS[method])


if __name__ == "__main__":
    found = tables(*sys.argv[1:])
    found["ks_tests"] = found["ks_tests"].query(
        "first == 'neutral to neutral' and second == 'neutral to happy'"
    )
    print(found)
